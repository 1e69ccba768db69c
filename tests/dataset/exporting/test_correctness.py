"""Tests that an export never overwrites modified files or turns unlabelled objects into background."""

import hashlib
import json
import os
import re
from xml.etree import ElementTree

import pytest

from studio.dataset.database.project import Project
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.fingerprints import compute_legacy_file_fingerprint
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.records import Box
from studio.errors import StudioError
from tests.samples import add_layout, read_named_boxes, write_files

DRONE_ROW, BIRD_ROW = "0 0.2 0.25 0.2 0.3\n", "1 0.7 0.7 0.2 0.2\n"


def overwrite_keeping_size_and_mtime(path):
    file_stat, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink()
    path.write_bytes(content)
    os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    return content


def edit_manifest(directory, *removed_keys, **values):
    manifest = json.loads((path := directory / "simd3-export.json").read_text())
    path.write_text(json.dumps({key: manifest[key] for key in manifest.keys() - {*removed_keys}} | values))


def import_source(project, directory, class_list, rows, split):
    files = {"classes.txt": class_list, f"{directory.name}.jpg": None, f"{directory.name}.txt": rows}
    import_dataset(project, write_files(directory, files), ImportOptions(split=split))


@pytest.mark.parametrize("pattern", ["labels/*/*.txt", "images/*/*.jpg", "README.md"])
@pytest.mark.parametrize("options", [{}, {"link": True}, {"crop_px": 64}])
def test_changed_file_is_kept_whatever_its_size_and_mtime(project, tmp_path, pattern, options):
    add_layout(project, "a", 2)
    directory = export_dataset(project, tmp_path / "out", ExportOptions(**options)).folder
    content = overwrite_keeping_size_and_mtime(path := min(directory.glob(pattern)))
    with pytest.raises(StudioError, match=re.escape(f"{path.name}, which was changed")):
        export_dataset(project, directory)
    assert path.read_bytes() == content


def test_unchanged_export_with_newer_mtimes_is_replaced(project, tmp_path):
    add_layout(project, "a", 2)
    directory = export_dataset(project, tmp_path / "out").folder
    os.utime(directory / "data.yaml", (2**32, 2**32))
    assert export_dataset(project, directory).images == 2


@pytest.mark.parametrize("is_corrected", [False, True])
def test_legacy_export_is_verified_by_its_content_hash(project, tmp_path, is_corrected):
    add_layout(project, "a", 2)
    directory = export_dataset(project, tmp_path / "out").folder
    paths = json.loads((directory / "simd3-export.json").read_text())["files"]
    hash_input = repr((paths[:2], [compute_legacy_file_fingerprint(directory / path) for path in paths[:2]]))
    content = hash_input.encode() + b"".join((directory / path).read_bytes() for path in paths[2:-1])
    edit_manifest(directory, "fingerprints", content_hash=hashlib.sha256(content).hexdigest())
    if is_corrected:
        overwrite_keeping_size_and_mtime(directory / paths[2])
        with pytest.raises(StudioError, match="earlier version"):
            export_dataset(project, directory)
    else:
        assert export_dataset(project, directory).images == 2


@pytest.mark.parametrize("variant", ["unchanged", "no manifest", "no marker", "zero-based"])
def test_voc_is_one_based_and_reads_back(project, tmp_path, variant):
    add_layout(project, "a", 1, [Box(0, 0, 4, 20, 16)])
    directory = export_dataset(project, tmp_path / "out", ExportOptions("voc")).folder
    [path] = directory.glob("Annotations/*.xml")
    root = ElementTree.parse(path).getroot()
    assert [corner.text for corner in root.find("object/bndbox")] == ["1", "5", "20", "16"]
    if variant == "no manifest":
        (directory / "simd3-export.json").unlink()
    if variant in ("no marker", "zero-based"):
        root.remove(root.find("source"))
    if variant == "zero-based":
        edit_manifest(directory, "voc_origin")
        root.find(".//xmin").text, root.find(".//ymin").text = "0", "4"
    path.write_bytes(ElementTree.tostring(root))
    with Project(tmp_path / "second", create=True) as second_project:
        import_dataset(second_project, directory)
        assert list(read_named_boxes(second_project).values()) == [[("drone", 0, 4, 20, 16)]]


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [({}, 2), ({"format": "voc"}, 2), ({"format": "coco"}, 4), ({"keep_partial": True}, 4)],
)
def test_partly_labelled_images_are_excluded_and_reported(project, tmp_path, options, expected_count):
    for split in ("train", "val"):
        import_source(project, tmp_path / f"full-{split}", "drone\nbird", DRONE_ROW + BIRD_ROW, split)
        import_source(project, tmp_path / f"partial-{split}", "drone", DRONE_ROW, split)
    report = export_dataset(project, tmp_path / "out", ExportOptions(**options))
    assert report.images == expected_count
    assert "not labelled for bird (1 of partial-train, 1 of partial-val)" in report.summary
    assert export_dataset(project, tmp_path / "drones", ExportOptions(drone_only=True)).images == 4


def test_partial_labels_empty_neither_train_nor_val(project, tmp_path):
    import_source(project, tmp_path / "drones", "drone", DRONE_ROW, "train")
    import_source(project, tmp_path / "more-drones", "drone", DRONE_ROW, "val")
    assert export_dataset(project, tmp_path / "out").images == 2
    import_source(project, tmp_path / "birds", "bird", DRONE_ROW, "train")
    with pytest.raises(StudioError, match=r"train split empty.\n.*--keep-partial"):
        export_dataset(project, tmp_path / "out")
    import_source(project, tmp_path / "both", "drone\nbird", DRONE_ROW + BIRD_ROW, "train")
    assert export_dataset(project, tmp_path / "out").splits == {"train": 1, "val": 1, "test": 0}
