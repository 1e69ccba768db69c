import shutil
from pathlib import Path

import pytest

from studio.dataset.database.snapshots import get_snapshot_image_ids
from studio.dataset.splits.assignment import finalize_splits
from studio.errors import StudioError
from studio.models.metadata import read_metadata
from studio.models.registry import find_model
from studio.models.run_management import delete_run, rename_run
from studio.models.runs import add_run, create_activity_lock, find_run, list_runs, update_run
from studio.models.training_options import TrainingOptions
from studio.train.spec import build_training_request
from studio.train.supervisor import create_run

WEIGHTS_PATH = Path(__file__).parents[1] / "compatibility" / "data" / "transfer.pt"


@pytest.fixture
def run(drawn):
    finalize_splits(drawn)
    run = add_run(drawn, drawn.list_image_ids(), TrainingOptions(model="compact").to_settings(), "finished")
    shutil.copy(WEIGHTS_PATH, run.weights)
    return run


def test_references_to_a_run_survive_renaming(drawn, run, simd3):
    assert simd3("rename", drawn.directory, "run1", "best yet", "--json") == {
        "renamed": "run1",
        "name": "best-yet",
    }
    child = create_run(drawn, TrainingOptions(model="best-yet"))
    rename_run(drawn, "best-yet", "old")
    rename_run(drawn, child.name, "best-yet")
    child = find_run(drawn, "run2")
    assert (child.name, child.model) == ("best-yet", "from old")
    assert build_training_request(drawn, child).initial_weights_path == run.weights
    assert {find_model(drawn, name).name for name in ("old", "run1", run.weights)} == {"old"}


@pytest.mark.parametrize("name", ["starter", "AUTO", "yolov5m", "run2", "run9", "Second", "../", ""])
def test_reserved_and_duplicate_names_are_rejected(drawn, run, name):
    rename_run(drawn, create_run(drawn, TrainingOptions(model="compact")).name, "second")
    with pytest.raises(StudioError, match="name"):
        rename_run(drawn, "run1", name)
    assert [run.name for run in list_runs(drawn)] == ["second", "run1"]


def test_deletion_needs_confirmation_and_never_frees_the_name(drawn, run, simd3):
    assert "--yes" in simd3("remove", drawn.directory, "run1", status=1)
    assert simd3("remove", drawn.directory, "run1", "--yes", "--json") == {"removed": "run1"}
    assert not (
        list_runs(drawn) or run.directory.exists() or get_snapshot_image_ids(drawn, run.snapshot_id, "train")
    )
    assert create_run(drawn, TrainingOptions(model="compact")).name == "run2"


def test_run_in_use_is_not_deleted(drawn, run):
    child = create_run(drawn, TrainingOptions(model="run1"))
    with pytest.raises(StudioError, match="run2 starts from the weights of run1"):
        delete_run(drawn, "run1")
    update_run(drawn, child, status="training")
    with create_activity_lock(child.directory), pytest.raises(StudioError, match="run2 is training"):
        delete_run(drawn, "run2")
    assert run.weights.is_file() and len(list_runs(drawn)) == 2


def test_run_of_an_earlier_format_keeps_the_training_record_of_its_deleted_parent(drawn, run):
    child = add_run(drawn, [], TrainingOptions(model="run1").to_settings(), "finished")
    shutil.copy(WEIGHTS_PATH, child.weights)
    assert read_metadata(child.weights).training_data is None
    delete_run(drawn, "run1")
    assert len(read_metadata(child.weights).training_data.contents)
