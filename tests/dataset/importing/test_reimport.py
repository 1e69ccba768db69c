"""Tests that images keep their identity, and options persist, when a dataset is imported again."""

import shutil
import zipfile

import cv2
import numpy as np
import pytest

from studio.dataset.check import check_project
from studio.dataset.database.project import Project
from studio.dataset.database.sources import list_sources
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.fingerprints import compute_legacy_file_fingerprint
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.importing.scan import DatasetScan
from studio.errors import StudioError
from studio.review.collaboration.handover import create_handover
from studio.review.collaboration.merging import merge_handover
from studio.review.editor import Editor
from tests.samples import read_named_boxes, write_files

CLASS_LIST = {"classes.txt": "drone\nbird"}
DRONE_ROW, BIRD_ROW = "0 0.2 0.25 0.2 0.3\n", "1 0.7 0.7 0.2 0.2\n"


@pytest.fixture
def dataset_directory(tmp_path):
    return tmp_path / "dåta set"


def create_samples(*stems):
    return CLASS_LIST | {
        f"{s}{suffix}": text for s in stems for suffix, text in ((".jpg", None), (".txt", DRONE_ROW))
    }


def encode_bmp(centre_value, size=(100, 200)):
    """Return the bytes of a black BMP image of `size` that has a square of `centre_value`.

    Images of the same `size` differ only in that square, so their first and last bytes are equal.
    """
    pixels = np.zeros((*size, 3), np.uint8)
    pixels[40:50, 40:50] = centre_value
    return cv2.imencode(".bmp", pixels)[1].tobytes()


def get_field(project, field):
    return {image.name: getattr(image, field) for image in project.images()}


def downgrade_rows(project, dataset_directory):
    """Convert the image fingerprints and source details of `project` to database formats 1 to 4."""
    with project.transaction():
        for image in project.images():
            fingerprint = compute_legacy_file_fingerprint(dataset_directory / image.name)
            sql = "UPDATE images SET fingerprint = ?, file_fingerprint = NULL WHERE id = ?"
            project.db.execute(sql, [fingerprint, image.id])
        project.db.execute("UPDATE sources SET details = json_remove(details, '$.options')")


def test_boxes_keep_ids_when_reordered_moved_or_reclassified(import_files, project):
    import_files({**CLASS_LIST, "a.jpg": None, "a.txt": DRONE_ROW + BIRD_ROW + "0 .9 .1 .1 .1"})
    [image_id] = project.list_image_ids()
    drone, bird, _ = project.boxes(image_id)
    assert import_files({"a.txt": "0 .9 .1 .1 .1\n" + BIRD_ROW + DRONE_ROW}).relabelled == 0

    import_files({"a.txt": "1 .4 .8 .1 .1\n0 .71 .7 .2 .2\n" + DRONE_ROW})

    unchanged_box, moved_box, added_box = project.boxes(image_id)
    assert unchanged_box == drone
    assert (moved_box.id, moved_box.class_id, moved_box.x1) == (bird.id, 0, pytest.approx(122))
    assert added_box.id == bird.id + 2


@pytest.mark.parametrize("is_legacy", [False, True])
def test_handover_deletion_merges_after_reimport(
    import_files, project, dataset_directory, tmp_path, is_legacy
):
    import_files({**CLASS_LIST, "a.jpg": None, "a.txt": DRONE_ROW + BIRD_ROW})
    if is_legacy:
        downgrade_rows(project, dataset_directory)
    create_handover(project, tmp_path / "batch")
    with Project(tmp_path / "batch") as batch_project:
        Editor(batch_project).delete([batch_project.boxes(batch_project.list_image_ids()[0])[0].id])
    import_files({"a.txt": DRONE_ROW + "1 0.75 0.7 0.2 0.2"})

    assert merge_handover(project, tmp_path / "batch").conflict_count == 0
    assert read_named_boxes(project) == {"a.jpg": [("bird", 130, 60, 170, 80)]}


@pytest.mark.parametrize("is_legacy", [False, True])
def test_options_persist_until_overridden(import_files, project, dataset_directory, is_legacy):
    import_files({**create_samples("a"), "empty.jpg": None}, split="test", link=True, missing="background")
    if is_legacy:
        downgrade_rows(project, dataset_directory)

    report = import_files({"b.jpg": None})

    image = next(image for image in project.images() if image.name == "b.jpg")
    assert (image.split, image.status, image.path) == ("test", "unreviewed", str(dataset_directory / "b.jpg"))
    assert report.images == 1 and "--split test --link --missing background" in report.summary
    import_files(create_samples("val/c"), split="own", link=False)
    import_files(create_samples("val/d"))
    assert get_field(project, "split")["val/d.jpg"] == "val"
    assert get_field(project, "path")["val/d.jpg"].startswith("images/")


def test_moved_video_keeps_its_source_and_stride(import_files, project, dataset_directory, tmp_path):
    dataset_directory.mkdir()
    video = cv2.VideoWriter(str(dataset_directory / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for index in range(12):
        video.write(np.full((48, 64, 3), 20 * index, np.uint8))
    video.release()
    import_files({}, stride=4)
    report = import_dataset(project, dataset_directory.rename(tmp_path / "moved"))
    assert (report.images, report.already_present) == (0, 3)


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("is_legacy", [False, True])
def test_moved_dataset_with_renamed_file_keeps_ids(
    import_files, project, dataset_directory, tmp_path, link, is_legacy
):
    import_files(create_samples("a", "b", "c"), link=link)
    if is_legacy:
        downgrade_rows(project, dataset_directory)
    assert check_project(project).ok
    ids, fingerprints = get_field(project, "id"), get_field(project, "fingerprint")
    moved_directory = write_files(dataset_directory.rename(tmp_path / "moved"), create_samples("new"))
    for suffix in (".jpg", ".txt"):
        (moved_directory / f"c{suffix}").rename(moved_directory / f"z{suffix}")

    report = import_dataset(project, moved_directory)

    assert (report.images, report.already_present, len(list_sources(project))) == (1, 3, 1)
    assert get_field(project, "id")["z.jpg"] == ids["c.jpg"]
    assert get_field(project, "fingerprint")["a.jpg"] == fingerprints["a.jpg"]
    assert check_project(project).ok


def test_same_images_with_other_classes_are_another_source(
    import_files, project, dataset_directory, tmp_path
):
    import_files({**create_samples("a"), "classes.txt": "drone"})
    import_dataset(project, write_files(dataset_directory.rename(tmp_path / "b"), {"classes.txt": "kite"}))
    assert [project.boxes(image_id)[0].class_id for image_id in project.list_image_ids()] == [0, 2]


def test_second_directory_under_one_name_replaces_no_image(
    import_files, project, dataset_directory, tmp_path
):
    import_files({"1.bmp": encode_bmp(1)}, name="survey")
    shutil.rmtree(dataset_directory)
    second_directory = write_files(tmp_path / "second", {"1.bmp": encode_bmp(2)})
    assert import_dataset(project, second_directory, ImportOptions(name="survey")).images == 1
    assert len(project.images()) == 2


def test_copy_of_legacy_image_gets_its_fingerprint(import_files, project, dataset_directory, tmp_path):
    import_files({"a.bmp": encode_bmp(1)})
    downgrade_rows(project, dataset_directory)
    import_dataset(project, write_files(tmp_path / "other", {"b.bmp": encode_bmp(1), "c.bmp": encode_bmp(2)}))
    fingerprints = get_field(project, "fingerprint")
    assert fingerprints["a.bmp"] == fingerprints["b.bmp"] != fingerprints["c.bmp"]
    assert check_project(project).ok


@pytest.mark.parametrize(("link", "is_legacy"), [(True, False), (False, False), (False, True)])
def test_edited_image_is_updated_in_place(import_files, project, dataset_directory, link, is_legacy):
    import_files({**CLASS_LIST, "a.bmp": encode_bmp(1), "a.txt": DRONE_ROW}, link=link)
    if is_legacy:
        downgrade_rows(project, dataset_directory)
    [original_image] = project.images()

    report = import_files({"a.bmp": encode_bmp(2)})

    [reimported_image] = project.images()
    assert (report.images, report.replaced, reimported_image.id) == (0, 1, original_image.id)
    assert (
        project.file_of(reimported_image).read_bytes() == encode_bmp(2)
        and reimported_image.fingerprint != original_image.fingerprint
    )
    assert check_project(project).ok


@pytest.mark.parametrize(
    ("link", "expected_status", "expected_box"),
    [(True, "flagged", ("drone", 5, 5, 100, 50)), (False, "accepted", ("drone", 10, 10, 200, 100))],
)
def test_editing_reviewed_image_loses_no_work(import_files, project, link, expected_status, expected_box):
    import_files({**CLASS_LIST, "a.bmp": encode_bmp(1), "a.txt": DRONE_ROW}, link=link)
    [image_id], editor = project.list_image_ids(), Editor(project)
    editor.place_box(project.boxes(image_id)[0].id, (10, 10, 200, 100))
    editor.set_status(image_id, "accepted")

    report = import_files({"a.bmp": encode_bmp(2, size=(50, 100))})

    assert (project.get_image(image_id).status, read_named_boxes(project)["a.bmp"]) == (
        expected_status,
        [expected_box],
    )
    assert [problem.file for problem in report.problems] == ["a.bmp"] and check_project(project).ok


@pytest.mark.parametrize("link_export", [False, True])
def test_replaced_linked_image_fails_check_and_export(
    import_files, project, dataset_directory, tmp_path, link_export
):
    import_files({**CLASS_LIST, "a.bmp": encode_bmp(1), "a.txt": DRONE_ROW}, link=True)
    (dataset_directory / "a.bmp").write_bytes(encode_bmp(2))
    assert "a.bmp: changed" in check_project(project).problems[0]
    with pytest.raises(StudioError, match=r"a\.bmp is changed"):
        export_dataset(project, tmp_path / "out", ExportOptions(link=link_export))


def test_resized_images_replace_copies_and_unrelated_ones_are_added(
    import_files, dataset_directory, tmp_path
):
    names = [f"{letter}.png" for letter in "abcde"]
    import_files(dict.fromkeys(names))
    images = {name: cv2.imdecode(np.fromfile(dataset_directory / name, np.uint8), 1) for name in names}
    resized_report = import_files(
        {n: cv2.imencode(".png", cv2.resize(i, (160, 80)))[1].tobytes() for n, i in images.items()}
    )
    assert (resized_report.images, resized_report.replaced) == (0, 5)

    write_files(tmp_path, {f"card/{name}": None for name in names})
    reused_names_report = import_files({name: (tmp_path / "card" / name).read_bytes() for name in names})
    assert (reused_names_report.images, reused_names_report.replaced) == (5, 0)
    assert import_files({}).already_present == 5


def test_corrupted_label_file_keeps_boxes_and_flags_until_repaired(import_files, project):
    import_files(create_samples("a"))
    expected_boxes = project.boxes(1)
    for text, expected_status in (("0 x", "flagged"), ("0 x", "flagged"), (DRONE_ROW, "unreviewed")):
        import_files({"a.txt": text})
        assert (project.get_image(1).status, project.boxes(1)) == (expected_status, expected_boxes)


def test_damaged_copy_is_restored(import_files, project):
    import_files({"a.bmp": encode_bmp(1)})
    project.file_of(project.images()[0]).write_bytes(encode_bmp(2))
    assert not check_project(project).ok
    assert import_files({}).replaced == 0 and check_project(project).ok


def test_import_deletes_abandoned_but_not_active_unpack_directories(import_files, project, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("a.bmp", encode_bmp(1))
    with DatasetScan(tmp_path / "set.zip", project.directory) as active_scan:
        abandoned_directory = shutil.copytree(
            active_scan.file_index.root, project.directory / ".unpacked-killed"
        )
        import_files({"b.jpg": None})
        assert (active_scan.file_index.root / "a.bmp").is_file() and not abandoned_directory.exists()
    assert not list(project.directory.glob(".unpacked-*"))
