"""Tests of the starter model, the detector that is bundled with the studio."""

from pathlib import Path

import cv2
import numpy as np

from studio import api
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.dataset.boxes import box_centres, box_iou, box_max_side
from studio.dataset.media.images import read_image
from studio.dataset.records import BIRD, DRONE
from studio.evaluation.evaluator import evaluate_model
from studio.inference.refinement import CONTEXT_RATIO, MIN_EXTENT_PX, crop_region
from studio.models.registry import get_starter_model
from studio.models.training_data import find_training_overlap
from tests.models.torch_checks import call_in_torch_process


def test_the_starter_finds_targets_at_sites_that_it_never_saw_and_leaves_distractors_unlabelled(project):
    plan = load_plan("transfer").replace(environments=["RuralAustralia"])
    plan = plan.replace(rig=plan.rig.replace(width=448, height=320, fov_deg=30, cameras=6, tilt_shift_deg=25))
    capture_campaign(project, plan, 24, seed=77, workers=1)
    boxes = [box for image in project.images() for box in project.boxes(image.id)]
    assert {box.class_id for box in boxes} == {DRONE, BIRD}
    assert not any(box.track.startswith("distractor") for box in boxes)
    assert evaluate_model(project, "starter", "train").to_dict()["map50"] > 0.6
    assert get_starter_model().path.stat().st_size < 30e6


def test_the_starter_detects_a_target_in_a_full_hd_image_as_in_a_small_one(captured, tmp_path):
    """The proposer finds the target in the large image, and the main network in the small one."""
    paths = [captured.file_of(image) for image in captured.images()[:12]]
    best = max(api.detect("starter", paths), key=lambda detection: detection["confidence"])
    image, left, top = read_image(Path(best["image"])), 864, 432
    borders = top, 1080 - top - image.shape[0], left, 1920 - left - image.shape[1]
    cv2.imwrite(str(tmp_path / "large.png"), cv2.copyMakeBorder(image, *borders, cv2.BORDER_REPLICATE))

    detections = api.detect("starter", tmp_path / "large.png")

    expected_corners = tuple(np.add(best["box"], (left, top, left, top)))
    match = max(detections, key=lambda detection: box_iou(detection["box"], expected_corners))
    assert box_iou(match["box"], expected_corners) > 0.7 and match["class"] == best["class"]


def test_the_starter_has_thresholds_and_recognizes_the_scenes_of_its_own_seed(project):
    plan = load_plan("transfer").replace(environments=["CityCreator"])
    capture_campaign(project, plan.replace(rig=plan.rig.replace(width=320, height=180)), 2, seed=1, workers=1)
    starter = get_starter_model()
    assert starter.metadata.thresholds.keys() == {"drone", "bird"}
    overlap = find_training_overlap(project, starter.metadata.training_data, project.images())
    assert overlap.same_scene == set(project.list_image_ids())


def test_the_quantized_starter_scores_targets_as_its_weights_do(captured):
    crops = [
        crop_region(
            read_image(captured.file_of(image))[..., ::-1].copy(),
            box_centres(np.array([box.corners]))[0],
            round(max(CONTEXT_RATIO * box_max_side(box.corners), MIN_EXTENT_PX)),
        )
        for image in captured.images()[:12]
        for box in captured.boxes(image.id)[:2]
    ]
    operators, actual, expected = call_in_torch_process(
        "compare_quantized_network", get_starter_model().path, np.stack(crops)
    )
    assert "MatMulInteger" in operators
    actual_scores, expected_scores = actual[:, 4:].max(axis=2), expected[:, 4:].max(axis=2)
    assert expected_scores.max() > 0.5
    assert np.abs(actual_scores - expected_scores).mean() < 0.03
