"""Tests of commands on read-only and damaged projects, and on names with special characters."""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from studio.cli.main import main
from studio.dataset.database.project import Project
from studio.review.editor import Editor
from tests.fuzzing import corrupt_bytes, generate_seeded_rngs
from tests.samples import (
    DRONE_BOX,
    add_layout,
    add_to_split,
    create_database_in_format,
    read_file_contents,
    read_named_boxes,
    write_files,
    write_results_file,
)

SPECIAL_NAMES = ["<b>&amp;", "'); DROP TABLE boxes; --", "=SUM(A1)", "{0} %s $HOME", "鳥: [ü] #1", "no"]


@pytest.fixture
def make_read_only(monkeypatch):
    """Return a function that makes a directory appear read-only and returns its file contents.

    It patches `os.access`, because file permissions do not apply to root.
    """

    def protect_directory(directory):
        def check_access(path, mode, access=os.access):
            return access(path, mode) and not (mode & os.W_OK and Path(path).is_relative_to(directory))

        monkeypatch.setattr(os, "access", check_access)
        return read_file_contents(directory)

    return protect_directory


def test_a_read_only_project_is_counted_checked_exported_and_scored_but_never_changed(
    simd3, project, make_read_only
):
    for name in "abc":  # with no splits yet
        add_layout(project, name)
    results_path = write_results_file(
        Path("found.json"), [(image, DRONE_BOX, 0.9) for image in project.list_image_ids()]
    )
    project.close()
    directory, original_contents = project.directory, make_read_only(project.directory)
    assert (
        simd3("stats", directory, "--json")["images"]
        == simd3("export", directory, "out", "--json")["images"]
        == 15
    )
    assert simd3("evaluate", directory, results_path, "--json")["classes"]["drone"]["map50"] == pytest.approx(
        1
    )
    assert simd3("check", directory, "--json")["ok"] and simd3("backup", directory, "copy.db")
    for command, *arguments in (["import", "out"], ["remove", "a"], ["train"], ["backup"]):
        assert "is read-only" in simd3(command, directory, *arguments, status=1)
    assert read_file_contents(directory) == original_contents


def test_a_read_only_project_shows_the_edits_that_are_still_in_its_log(project, make_read_only):
    add_layout(project, "a", 1)
    Editor(project).delete([1])
    make_read_only(project.directory)
    with Project(project.directory) as read_only_project:
        assert read_only_project.read_only and [box.id for box in read_only_project.boxes(1)] == [2]


def test_a_read_only_project_of_an_earlier_format_opens(simd3, tmp_path, make_read_only):
    (old_directory := tmp_path / "old").mkdir()
    create_database_in_format(old_directory, 1)
    original_contents = make_read_only(old_directory)
    assert simd3("stats", old_directory, "--json")["boxes"] == {"drone": 2, "bird": 2}
    assert read_file_contents(old_directory) == original_contents


@pytest.mark.parametrize("kept_byte_count", [None, 0, 1, 3000, 20_000])
def test_a_missing_or_truncated_database_is_not_recreated(simd3, project, kept_byte_count):
    add_layout(project, "a")
    project.close()
    database_path = project.directory / "project.db"
    database_path.unlink() if kept_byte_count is None else database_path.write_bytes(
        database_path.read_bytes()[:kept_byte_count]
    )
    original_contents = read_file_contents(project.directory)
    for command, *arguments in (["stats"], ["import", "."]):
        assert "a backup" in simd3(command, project.directory, *arguments, status=1)
    assert read_file_contents(project.directory) == original_contents


def test_check_reports_a_corrupted_database_without_a_traceback(tmp_path, capfd):
    shutil.unpack_archive(Path(__file__).parents[1] / "dataset" / "format-4.zip", tmp_path)
    valid_content, failure_count = (database_path := tmp_path / "project" / "project.db").read_bytes(), 0
    for rng in generate_seeded_rngs("store", 12):
        database_path.write_bytes(corrupt_bytes(valid_content, rng))
        status, errors = main(["check", str(database_path.parent)]), capfd.readouterr().err
        assert bool(status) == bool(errors)
        failure_count += status
    assert failure_count


def test_rejecting_lost_images_unblocks_export_and_can_be_undone(simd3, project):
    add_layout(project, "a")
    missing_path, corrupted_path, *_ = map(project.file_of, project.images())
    missing_path.unlink()
    corrupted_path.write_bytes(corrupted_path.read_bytes()[:-100] + bytes(100))
    assert "--reject" in simd3("check", project.directory, status=1)
    assert simd3("check", project.directory, "--reject", "--json")["rejected"] == 2
    assert simd3("check", project.directory, "--json")["ok"] and simd3("export", project.directory, "out")
    Editor(project).journal.undo()
    assert len(simd3("check", project.directory, "--json", status=1)["problems"]) == 2


def test_special_characters_in_names_survive_import_export_and_reports(simd3, project):
    stems = ["o'neil & <i>", "=1+1", "aux", " ", "鳥" * 83, "ü 100%"]
    coco = {
        "categories": [{"id": index, "name": name} for index, name in enumerate(SPECIAL_NAMES)],
        "images": [{"id": index, "file_name": f"{stem}.jpg"} for index, stem in enumerate(stems)],
        "annotations": [
            {"image_id": index, "category_id": index, "bbox": [10, 10, 20, 20]} for index in range(6)
        ],
    }
    coco["images"][3]["file_name"] = "set/ .jpg"
    directory = write_files(Path("set"), {"labels.json": coco, **{f"{stem}.jpg": None for stem in stems}})
    simd3("import", project.directory, directory, "--name", "<script>'ü", "--split", "val")
    expected_boxes = sorted(read_named_boxes(project).values())
    assert sorted(boxes[0][0] for boxes in expected_boxes) == sorted(SPECIAL_NAMES)
    for name in SPECIAL_NAMES:
        assert simd3("stats", project.directory, "--class", name, "--json")["images"] == 1
    for format in ("yolo", "coco", "voc"):
        simd3("export", project.directory, output_directory := f"it's {format} ü", "--format", format)
        simd3("import", f"{format} again", output_directory)
        with Project(f"{format} again") as reimported_project:
            assert sorted(read_named_boxes(reimported_project).values()) == expected_boxes
            assert {"_aux.jpg", "_.jpg"} <= {Path(name).name for name in read_named_boxes(reimported_project)}
    assert simd3("export", project.directory, "crops", "--crop", 64, "--json")["images"] == 6
    assert [*yaml.safe_load(Path("it's yolo ü/data.yaml").read_bytes())["names"].values()][
        2:
    ] == SPECIAL_NAMES
    assert all(ElementTree.parse(path) for path in Path("it's voc ü").rglob("*.xml"))
    assert "<b>" not in Path("crops/README.md").read_text(encoding="utf-8")

    rows = [(image, box, 0.9) for image in project.list_image_ids()[1:] for box in project.boxes(image)]
    simd3("evaluate", project.directory, write_results_file(Path("<u>.json"), rows), "--report", "r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;&amp;amp;" in page and not any(
        raw_markup in page for raw_markup in ("<b>&amp;", "& <i>", "<u>")
    )


def test_source_names_that_differ_only_in_case_get_a_suffix(simd3, project):
    assert [add_layout(project, name).name for name in ("Ü", "u\u0308", "हिन्दी")] == ["Ü", "ü-2", "हिन्दी"]


def test_a_zip_file_from_macos_keeps_its_names(simd3):
    labels = "filename,class,xmin,ymin,xmax,ymax\nä.jpg,drone,1,1,9,9"
    write_files(Path("set"), {"__.jpg": None, "labels.csv": labels})
    archive = Path(shutil.make_archive("set", "zip", "set"))
    archive.write_bytes(archive.read_bytes().replace(b"__.jpg", "ä.jpg".encode()))  # UTF-8, and not flagged
    assert simd3("import", "p", archive, "--json")["boxes"] == {"drone": 1}


def test_an_export_deletes_the_partial_directory_of_a_killed_one(simd3, project):
    add_to_split(project, "a", "train", 1)
    write_files(Path("exports"), {".out.partial/new/images/train/half.jpg": b"half"})
    simd3("export", project.directory, "exports/out")
    assert [path.name for path in Path("exports").iterdir()] == ["out"]
    assert not [*Path("exports").rglob("half.jpg")]
