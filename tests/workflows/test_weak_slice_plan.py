"""The plan that `simd3 weakest` mines from a detector's errors. Results files stand in for detectors."""

import numpy as np
import pytest

from studio.capture.assets.catalogue import ENVIRONMENTS, load_catalogue
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.dataset.database.sources import NewImage, add_images, add_sequence, add_source
from studio.dataset.database.splits import Assigner, add_layout
from studio.dataset.media.images import encode_jpeg, read_image
from studio.dataset.records import BIRD, DRONE, IMPORTED_SUBSET, Box, Image
from studio.errors import StudioError
from studio.workflows.weak_slice_plan import create_weak_slice_plan
from tests.samples import add_to_split, write_results_file

NEAR_DRONE = Box(DRONE, 10, 10, 60, 40, actor_model="camera-quad", range_m=20)
FAR_DRONE = Box(DRONE, 100, 10, 114, 16, actor_model="mini-quad", range_m=120)
GULL = Box(BIRD, 200, 100, 240, 120, actor_model="gull", range_m=20)
LAMP = Box(DRONE, 700, 300, 716, 316)
SCENERY_COLOURS = {"train": (160, 60, 60), "val": (60, 160, 60), "test": (60, 160, 60)}  # BGR


def add_photographs(project, split):
    """Add images with a red drone, a white lamp and the scenery colour of `split`, and return their ids."""
    pixels = np.full((400, 900, 3), SCENERY_COLOURS[split], np.uint8)
    pixels[10:16, 100:114], pixels[300:316, 700:716] = (0, 0, 255), 255
    with project.transaction():
        add_layout(project, split, split, Assigner.USER)
    sequence_id = add_sequence(project, add_source(project, "import", split, {}), 0, split)
    jpeg, boxes = encode_jpeg(pixels, 95), [Box(DRONE, *FAR_DRONE.corners)]
    images = [NewImage(Image(900, 400, step=step, subset=IMPORTED_SUBSET), jpeg, boxes) for step in range(3)]
    add_images(project, sequence_id, images)
    return [image.id for image in project.images() if image.sequence_id == sequence_id]


def test_real_errors_are_captured_on_train_backgrounds_only(project, tmp_path):
    image_ids = [image_id for split in SCENERY_COLOURS for image_id in add_photographs(project, split)]
    results_path = write_results_file(
        tmp_path / "lamp.json", [(image_id, LAMP, 0.9) for image_id in image_ids]
    )

    result = create_weak_slice_plan(project, results_path)
    assert (result.miss_count, result.false_alarm_count) == (3, 3)
    catalogue = load_catalogue(project.directory)
    backgrounds = [read_image(path).astype(int) for path in catalogue.backdrops[result.name].files]
    assert len(backgrounds) == result.background_count >= 6
    assert all(
        np.abs(np.median(pixels, (0, 1)) - SCENERY_COLOURS["train"]).max() < 5 for pixels in backgrounds
    )
    assert sum((pixels.min(axis=2) > 240).any() for pixels in backgrounds) >= 3  # the lamp
    assert not any((pixels[..., 2] > pixels[..., 0] + 40).any() for pixels in backgrounds)  # the drone
    assert [site.environment for site in catalogue.build_capabilities().get_sites()] == list(ENVIRONMENTS)

    capture_campaign(project, load_plan(result.name, project.directory), 12, result.seed, workers=1)
    images = [image for image in project.images() if image.id not in image_ids]
    assert {(image.split, image.environment) for image in images} == {("train", result.name)}
    sizes_px = [box.size for image in images for box in project.boxes(image.id) if box.class_id == DRONE]
    assert np.median(sizes_px) == pytest.approx(FAR_DRONE.size, rel=0.4)
    assert create_weak_slice_plan(project, results_path).name != result.name


def test_synthetic_misses_set_the_sites_and_weather_and_the_test_split_is_ignored(project, tmp_path):
    clear_ids = add_to_split(
        project, "clear", "val", 20, [NEAR_DRONE, GULL], weather="clear", environment="Downtown"
    )
    add_to_split(project, "foggy", "val", 12, [FAR_DRONE], weather="fog", fog=0.1, environment="CityPark")
    add_to_split(project, "snowy", "test", 50, [NEAR_DRONE], weather="snow", snow=0.5, environment="Bridge")
    results_path = write_results_file(
        tmp_path / "found.json",
        [(image_id, box, 0.9) for image_id in clear_ids for box in (NEAR_DRONE, GULL)],
    )

    result = create_weak_slice_plan(project, results_path)
    plan = load_plan(result.name, project.directory)
    assert result.slices and (result.miss_count, result.background_count) == (12, 0)
    assert (plan.images, plan.parts["new_sites"].environments) == (result.image_count, {"CityPark": 12})
    assert {plan.sample_scenario(result.seed, index).conditions.fog for index in range(3)} == {0.1}
    assert plan.drones.models.count("mini-quad") > load_plan("transfer").drones.models.count("mini-quad")

    perfect_results_path = write_results_file(
        tmp_path / "all.json",
        [(image_id, box, 0.9) for image_id in project.list_image_ids() for box in project.boxes(image_id)],
    )
    with pytest.raises(StudioError, match="no errors on the synthetic val images"):
        create_weak_slice_plan(project, perfect_results_path)
