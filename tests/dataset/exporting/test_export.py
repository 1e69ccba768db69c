import errno
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from studio.dataset.exporting import export
from studio.dataset.exporting.export import export_dataset, list_exports
from studio.dataset.formats.yolo import format_labels
from studio.dataset.records import Box
from studio.errors import JobStoppedError, StudioError
from studio.jobs import Job
from studio.review.editor import Editor
from tests.samples import BIRD_BOX, DRONE_BOX, add_layout, add_to_split, read_file_contents

FRACTION_PAIRS = st.lists(st.floats(0, 1), min_size=2, max_size=2).map(sorted)


@given(FRACTION_PAIRS, FRACTION_PAIRS, st.integers(32, 7680), st.integers(32, 7680))
def test_yolo_text_keeps_corners(xs, ys, width, height):
    box = Box(1, xs[0] * width, ys[0] * height, xs[1] * width, ys[1] * height)
    class_id, x, y, w, h = map(float, format_labels([box], width, height).split())
    corners = (x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height
    assert class_id == 1
    assert corners == pytest.approx(box.corners, abs=0.001)


def test_ignored_boxes_and_rejected_images_are_excluded(project, tmp_path):
    add_to_split(project, "a", "train", 3, [DRONE_BOX, replace(BIRD_BOX, ignored=True)])
    add_to_split(project, "b", "val", 2, [])
    Editor(project).set_status(project.list_image_ids()[0], "rejected")
    report = export_dataset(project, tmp_path / "out")
    texts = sorted(path.read_text() for path in (tmp_path / "out" / "labels").rglob("*.txt"))
    assert texts == ["", "", *["0 0.17187500 0.22222222 0.09375000 0.11111111\n"] * 2]
    assert report.splits == {"train": 2, "val": 2, "test": 0}
    assert report.notes == ["The test split is empty."]
    assert yaml.safe_load((tmp_path / "out" / "data.yaml").read_text())["names"] == {0: "drone", 1: "bird"}


def test_modifying_exported_images_leaves_project_unchanged(project, tmp_path):
    add_layout(project, "a")
    original_contents = read_file_contents(project.directory / "images")
    assert "optimistic" in export_dataset(project, tmp_path / "out").summary
    exported_paths = list((tmp_path / "out").rglob("*.jpg"))
    assert len(exported_paths) == 4
    for path in exported_paths:
        with path.open("r+b") as stream:
            stream.write(b"rewritten in place")
    assert read_file_contents(project.directory / "images") == original_contents


def test_export_is_outdated_after_edit_until_repeated(project, tmp_path):
    add_layout(project, "a")
    export_dataset(project, tmp_path / "out")
    image_id, editor = project.list_image_ids()[0], Editor(project)
    editor.set_status(image_id, "accepted")
    assert not list_exports(project)[0].labels_changed
    editor.delete([project.boxes(image_id)[0].id])
    assert list_exports(project)[0].labels_changed
    assert export_dataset(project, tmp_path / "out").boxes == {"drone": 3, "bird": 4}
    assert [record.labels_changed for record in list_exports(project)] == [False]


@pytest.mark.parametrize("modified_name", ["notes.txt", "data.yaml"])
def test_user_files_are_never_replaced(project, tmp_path, modified_name):
    add_layout(project, "a")
    output_directory = export_dataset(project, tmp_path / "out").folder
    (output_directory / modified_name).write_text("mine")
    os.utime(output_directory / modified_name, (2**32, 2**32))
    with pytest.raises(StudioError, match=modified_name):
        export_dataset(project, output_directory)
    assert (output_directory / modified_name).read_text() == "mine"


def test_stopped_or_failed_export_keeps_previous_export(project, tmp_path, monkeypatch):
    add_layout(project, "a")
    export_dataset(project, tmp_path / "exports" / "out")
    original_contents = read_file_contents(tmp_path / "exports")
    job = Job(lambda progress: progress.stage == "Exporting" and job.stop())
    with pytest.raises(JobStoppedError):
        export_dataset(project, tmp_path / "exports" / "out", job=job)

    def fail_copy(source, target):
        Path(target).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(export, "copy_file", fail_copy)
    with pytest.raises(OSError, match="No space"):
        export_dataset(project, tmp_path / "exports" / "out")
    assert read_file_contents(tmp_path / "exports") == original_contents


def test_export_uses_snapshot_from_its_start(project, tmp_path):
    source = add_layout(project, "a")

    def add_class_during_export(progress):
        if progress.stage == "Exporting":
            project.insert_row(
                "source_classes",
                {"source_id": source.id, "class_id": project.insert_row("classes", {"name": "kite"})},
            )

    assert list(export_dataset(project, tmp_path / "out", job=Job(add_class_during_export)).boxes) == [
        "drone",
        "bird",
    ]


TRAINING_SCRIPT = """
import shutil, sys, matplotlib
from ultralytics import YOLO
from ultralytics.utils import USER_CONFIG_DIR
shutil.copy(matplotlib.get_data_path() + "/fonts/ttf/DejaVuSans.ttf", USER_CONFIG_DIR / "Arial.ttf")
model = YOLO("yolov8n.yaml")
model.train(data=sys.argv[1], epochs=1, imgsz=64, plots=False, amp=False, device="cpu", project=sys.argv[2])
labels = model.trainer.train_loader.dataset.labels + model.trainer.test_loader.dataset.labels
print("read", len(labels), sum(len(label["cls"]) for label in labels))
"""


def test_ultralytics_trains_on_moved_export_from_another_directory(captured, tmp_path):
    report = export_dataset(captured, tmp_path / "first")
    moved_directory = report.folder.rename(tmp_path / "moved here")
    (working_directory := tmp_path / "elsewhere").mkdir()
    output = subprocess.check_output(
        [sys.executable, "-c", TRAINING_SCRIPT, moved_directory / "data.yaml", working_directory],
        cwd=working_directory,
        env={**os.environ, "YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(working_directory)},
        text=True,
    )
    loaded_images = [image for image in captured.images() if image.split != "test"]
    label_count = sum(not box.ignored for image in loaded_images for box in captured.boxes(image.id))
    assert output.splitlines()[-1] == f"read {len(loaded_images)} {label_count}"


def test_failed_rename_keeps_previous_export(project, tmp_path, monkeypatch):
    add_layout(project, "field")
    export_dataset(project, tmp_path / "out")
    previous_contents, original_rename = read_file_contents(tmp_path / "out"), Path.rename

    def fail_staging_rename(path, target):
        if path.name == "new":
            raise PermissionError(errno.EACCES, "in use")
        return original_rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_staging_rename)
    with pytest.raises(PermissionError):
        export_dataset(project, tmp_path / "out")
    assert read_file_contents(tmp_path / "out") == previous_contents
