import json

import cv2
import numpy as np
import pytest

from studio import api
from studio.dataset.database.project import Project
from studio.dataset.fingerprints import compute_legacy_file_fingerprint
from studio.errors import StudioError
from studio.evaluation.evaluator import evaluate_model
from studio.models.registry import find_model
from studio.models.runs import find_run
from studio.models.training_data import TrainingData, describe_training_data, find_training_overlap
from studio.models.training_options import TrainingOptions
from studio.train.snapshot import load_run_snapshot
from studio.train.supervisor import create_run
from tests.samples import DRONE_BOX, add_layout, add_to_split, write_results_file


def write_dataset(directory, seeds_by_name, jpeg_quality=95):
    directory.mkdir()
    (directory / "classes.txt").write_text("drone")
    for name, seed in seeds_by_name.items():
        noise = np.random.default_rng(seed).integers(256, size=(9, 16, 3), dtype=np.uint8)
        parameters = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality]
        cv2.imwrite(str(directory / f"{name}.jpg"), cv2.resize(noise, (320, 180)), parameters)
        (directory / f"{name}.txt").write_text("0 .5 .5 .1 .1")
    return directory


def get_overlap_names(project, data, images=None):
    overlap = find_training_overlap(project, data, images or project.images())
    return [
        {project.get_image(image_id).name.rpartition("/")[2] for image_id in image_ids}
        for image_ids in (overlap.same_content, overlap.same_scene)
    ]


def test_training_images_are_recognised_in_another_project(project, tmp_path):
    api.import_(project, write_dataset(tmp_path / "original", {"clip-1": 1, "pier": 2}), split="train")
    training_data = TrainingData.from_dict(describe_training_data(project, project.images()).to_dict())
    with Project(tmp_path / "other", create=True) as other_project:
        renamed_directory = write_dataset(tmp_path / "renamed", {"flight-1": 1, "flight-2": 3, "meadow": 4})
        api.import_(other_project, renamed_directory, split="val")
        api.import_(other_project, write_dataset(tmp_path / "recompressed", {"copy": 2}, 60), split="val")
        assert get_overlap_names(other_project, training_data) == [
            {"flight-1.jpg"},
            {"flight-2.jpg", "copy.jpg"},
        ]
        later_frames = [image for image in other_project.images() if image.name.endswith("flight-2.jpg")]
        assert get_overlap_names(other_project, training_data, later_frames) == [set(), {"flight-2.jpg"}]


def test_a_record_with_fingerprints_of_format_4_matches_a_new_import(project, tmp_path):
    directory = write_dataset(tmp_path / "photos", {"pier": 1, "meadow": 2})
    api.import_(project, directory, split="val")
    training_data = TrainingData(np.array([compute_legacy_file_fingerprint(directory / "pier.jpg")]))
    assert get_overlap_names(project, training_data)[0] == {"pier.jpg"}


def test_a_capture_at_a_trained_site_is_recognised_by_its_layout(project):
    seen_ids = add_to_split(project, "Park-7", "val", 2)
    add_to_split(project, "Park-8", "val", 2)
    overlap = find_training_overlap(project, TrainingData.from_layout_keys(["Park-7"]), project.images())
    assert (overlap.same_content, overlap.same_scene) == (set(), set(seen_ids))


def test_a_queued_run_gets_new_validation_images_when_its_own_move(project):
    add_layout(project, "harbour", 10)
    run = create_run(project, TrainingOptions())
    snapshot_train_ids = set(project.list_image_ids(api.select(project, splits="train")))
    add_layout(project, "meadow", 10)
    snapshot = load_run_snapshot(project, run, TrainingOptions())
    assert {image.id for image in snapshot.get_split_images("train")} == snapshot_train_ids
    assert {snapshot.sources[image.sequence_id].name for image in snapshot.get_split_images("val")} == {
        "meadow"
    }
    assert find_run(project, run.name).snapshot_id != run.snapshot_id


def test_a_new_run_skips_directories_missing_from_a_restored_database(project):
    add_layout(project, "harbour", 10)
    (orphan_path := project.directory / "runs" / "run1" / "weights.pt").parent.mkdir(parents=True)
    orphan_path.write_bytes(b"weights")
    run = create_run(project, TrainingOptions())
    assert (run.name, run.is_resumable, find_model(project, "run1").path) == ("run2", True, orphan_path)


def test_an_empty_val_split_is_named_with_its_remedy(project):
    add_to_split(project, "training", "train", 3)
    with pytest.raises(StudioError, match=r"val split has no images.*simd3 split PROJECT SOURCE val"):
        create_run(project, TrainingOptions())


def test_results_with_the_ids_of_a_crop_export_are_rejected(project, tmp_path):
    add_to_split(project, "validation", "val", 3)
    api.export(project, tmp_path / "crops", format="coco", crop_px=64)
    crop = json.loads((tmp_path / "crops" / "val.json").read_text())["images"][0]
    with pytest.raises(StudioError, match="--crop"):
        evaluate_model(project, write_results_file(tmp_path / "results.json", [(crop["id"], DRONE_BOX, 0.9)]))
