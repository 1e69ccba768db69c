import json
from unittest.mock import Mock

import pytest

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.records import BIRD, DRONE, IMPORTED_SUBSET
from studio.errors import StudioError
from studio.models.runs import get_trained_image_ids
from studio.models.training_options import TrainingOptions
from studio.train.config import select_trainer_config
from studio.train.spec import build_training_request, load_training_spec
from studio.train.supervisor import create_run
from tests.samples import BIRD_BOX, DRONE_BOX, add_to_split


@pytest.fixture
def mixed_project(project):
    add_to_split(project, "sim", "train", 88)
    add_to_split(project, "birds", "train", 10, [BIRD_BOX])
    add_to_split(project, "sim-val", "val", 30)
    add_to_split(project, "sim-test", "test", 5)
    add_to_split(
        project, "photos", "train", 2, [DRONE_BOX], annotated_classes=[DRONE], subset=IMPORTED_SUBSET
    )
    return project


def load_snapshot_samples(project, run):
    spec = load_training_spec(build_training_request(project, run))
    return spec.train_samples, spec.val_samples


def build_run_samples(project, options):
    return load_snapshot_samples(project, create_run(project, options))


def test_a_run_trains_only_on_the_train_images_of_its_snapshot(mixed_project):
    options = TrainingOptions()
    run = create_run(mixed_project, options)
    expected_paths = {
        mixed_project.file_of(image) for image in mixed_project.images(Selection(splits=("train",)))
    }
    add_to_split(mixed_project, "later", "train", 3)
    train, val = load_snapshot_samples(mixed_project, run)
    assert {sample.path for sample in train} == expected_paths
    assert len(val) == 30
    assert {frozenset(sample.annotated_class_ids) for sample in train if "photos" in sample.path.name} == {
        frozenset([DRONE])
    }
    assert {frozenset(sample.annotated_class_ids) for sample in val} == {frozenset([DRONE, BIRD])}


@pytest.mark.parametrize(("real_fraction", "expected_count"), [(0, 98), (0.3, 100), (1, 2)])
def test_real_images_are_sampled_in_the_requested_fraction(mixed_project, real_fraction, expected_count):
    train, _ = build_run_samples(mixed_project, TrainingOptions(real_share=real_fraction))
    real_weight = sum(sample.weight for sample in train if "photos" in sample.path.name)
    assert (real_weight / sum(sample.weight for sample in train), len(train)) == (
        pytest.approx(real_fraction),
        expected_count,
    )


def test_an_unsatisfiable_real_fraction_is_rejected(mixed_project):
    with pytest.raises(StudioError, match="0 imported and 88 captured"):
        create_run(mixed_project, TrainingOptions(real_share=0.5, selection=Selection(sources=("sim",))))


def test_creating_a_run_loads_no_image_records(mixed_project, monkeypatch):
    monkeypatch.setattr(Project, "query_images", Mock(side_effect=AssertionError))
    run = create_run(mixed_project, TrainingOptions(real_share=0.3))
    assert build_training_request(mixed_project, run).run == run
    assert len(get_trained_image_ids(mixed_project, run)) == 100


def test_options_are_stored_under_the_released_keys():
    options = TrainingOptions(selection=Selection(intervals=(("size", 4, 16),)), window_px=192)
    settings = json.loads(json.dumps(options.to_settings()))
    assert (
        " ".join(settings)
        == "model preset epochs minutes patience selection real_share start_from window_px batch device seed"
    )
    assert settings["selection"]["spans"] == [["size", 4, 16]]
    assert TrainingOptions.from_settings(settings) == options


def test_the_paper_preset_has_drones_in_every_image_split_88_to_12(mixed_project):
    options = TrainingOptions(preset="paper").apply_preset()
    assert (options.model, options.epochs, options.patience, options.minutes) == ("yolov5m", 170, 10, None)
    train, val = build_run_samples(mixed_project, options)
    assert (len(train), len(val)) == (90, 12)
    assert all(any(box.class_id == DRONE for box in sample.boxes) for sample in train + val)


def test_fine_tuning_on_imported_images_records_the_training_images_of_the_parent(mixed_project):
    parent = create_run(mixed_project, TrainingOptions(selection=Selection(sources=("sim",))))
    parent.weights.write_bytes(b"weights")
    options = TrainingOptions(parent.name, selection=Selection(subsets=(IMPORTED_SUBSET,)))
    child = create_run(mixed_project, options)
    assert [len(samples) for samples in load_snapshot_samples(mixed_project, child)] == [2, 30]
    assert len(get_trained_image_ids(mixed_project, child)) == 90


@pytest.mark.parametrize(
    ("real_boxes", "real_share", "expected"),
    [
        ([], None, ("backbone", True)),
        ([DRONE_BOX], 0, ("backbone", True)),
        ([DRONE_BOX], None, ("early", False)),
    ],
)
def test_the_starter_is_frozen_and_interpolated_only_without_real_labels(
    project, real_boxes, real_share, expected
):
    for split in ("train", "val"):
        add_to_split(project, f"rendered-{split}", split, 3)
        add_to_split(project, f"photos-{split}", split, 3, real_boxes, subset=IMPORTED_SUBSET)
    run = create_run(project, TrainingOptions(real_share=real_share))
    spec = load_training_spec(build_training_request(project, run))
    config = select_trainer_config(spec.options.preset, spec.options.model, spec.has_real_labels)
    assert (config.frozen_layers, config.starter_fraction > 0) == expected
