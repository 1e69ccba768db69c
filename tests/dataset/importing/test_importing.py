import shutil
import zipfile

import cv2
import numpy as np
import pytest

from studio.dataset.check import check_project
from studio.dataset.database.sources import get_annotated_classes_by_source, get_source_by_name
from studio.dataset.exporting.export import export_dataset, list_exports
from studio.dataset.importing import probing
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.trash import delete_source
from studio.errors import StudioError
from studio.review.editor import Editor
from tests.samples import add_layout, read_file_contents, read_named_boxes, write_files

ROW, OTHER_ROW = "0 0.2 0.25 0.2 0.3\n", "1 0.5 0.5 0.1 0.1\n"
NAMES = {"data.yaml": "names: [drone, bird]"}


def create_samples(*stems, row=ROW):
    return {
        name: content for stem in stems for name, content in ((f"{stem}.jpg", None), (f"{stem}.txt", row))
    }


def get_field(project, field):
    return {image.name: getattr(image, field) for image in project.images()}


def get_class_names(project):
    return {name: [box[0] for box in boxes] for name, boxes in read_named_boxes(project).items()}


def test_classes_map_by_name_and_source_records_annotated_classes(import_files, project):
    rows = "".join(f"{index} 0.5 0.5 0.1 0.1\n" for index in range(5))
    import_files(
        {"x.yaml": "names: [no, UAV, Quad, kite, KITE]", **create_samples("a", row=rows)},
        mapping={"quad": "Drone", "no": "-"},
    )
    assert get_class_names(project) == {"a.jpg": ["drone", "drone", "kite", "kite"]}
    assert list(get_annotated_classes_by_source(project).values()) == [{0, 2}]


def test_unnamed_class_ids_require_a_mapping(import_files, project):
    with pytest.raises(StudioError, match=r"does not name its classes 0, 1.*\n.*--map 0=drone"):
        import_files(create_samples("a", row=ROW + OTHER_ROW))
    with pytest.raises(StudioError, match=r"data\.yaml: it is not valid YAML"):
        import_files({"data.yaml": "names:\n\t0: drone"})
    with pytest.raises(StudioError, match="no class 'uav'"):
        import_files({}, mapping={"uav": "drone"})
    assert project.query_value("SELECT count(*) FROM sources") == 0
    import_files({}, mapping={"0": "bird", "1": "drone"})
    assert get_class_names(project) == {"a.jpg": ["bird", "drone"]}


def test_class_names_prefer_yaml_then_shallowest_class_list(import_files, project):
    report = import_files(
        {"classes.txt": "bird\ndrone", "deep/classes.txt": "drone\nbird", **create_samples("deep/a")}
    )
    assert get_class_names(project) == {"deep/a.jpg": ["bird"]}
    assert "deep/classes.txt: it lists drone, bird, which disagrees" in report.summary
    report = import_files({"config/own.yaml": "names: [drone, bird]"}, mapping={})
    assert get_class_names(project) == {"deep/a.jpg": ["drone"]} and report.problems[0].file == "classes.txt"


def test_sibling_datasets_use_their_own_class_names(import_files, project):
    import_files(
        {
            "one/data.yaml": "names: [drone]",
            "two/data.yaml": "names: [bird]",
            **create_samples("one/a", "two/a"),
        }
    )
    assert get_class_names(project) == {"one/a.jpg": ["drone"], "two/a.jpg": ["bird"]}


def test_split_directory_uses_yaml_in_parent_directory(project, tmp_path):
    write_files(
        tmp_path / "set",
        {
            "data.yaml": "test: test/images\nnames: [bird]",
            "test/images/a.jpg": None,
            "test/labels/a.txt": ROW,
        },
    )
    import_dataset(project, tmp_path / "set" / "test")
    assert (get_class_names(project), get_field(project, "split")) == (
        {"images/a.jpg": ["bird"]},
        {"images/a.jpg": "test"},
    )


ULTRALYTICS = {
    "data.yaml": "train: images\nval: images\nnames: [drone]",
    "images/a.jpg": None,
    "labels/a.txt": ROW,
}


@pytest.mark.parametrize(
    ("files", "options", "status", "expected_text"),
    [
        ({**NAMES, **create_samples("images/a")}, {}, "unlabelled", "not yet labelled"),
        (ULTRALYTICS, {}, "unreviewed", "taken as background"),
        ({**ULTRALYTICS, "images/c.jpg": None, "labels/c.txt": ""}, {}, "unlabelled", "not yet labelled"),
        (ULTRALYTICS, {"missing": "unlabelled"}, "unlabelled", "not yet labelled"),
    ],
)
def test_missing_label_policy_is_applied_and_reported(
    import_files, project, files, options, status, expected_text
):
    assert expected_text in import_files({**files, "images/b.jpg": None}, **options).summary
    assert get_field(project, "status")["images/b.jpg"] == status


@pytest.mark.parametrize(
    "files",
    [
        {
            "data.yaml": "train: C:\\x\\train\nval: ../held/out\nnames: [drone]",
            **create_samples("train/a", "held/out/b"),
        },
        {
            "data.yaml": "train: [fit.txt]\nval: check.txt\nnames: [drone]",
            "fit.txt": "./a.jpg",
            "check.txt": "/x/b.jpg",
            **create_samples("a", "b"),
        },
        {
            **NAMES,
            "ImageSets/Main/train.txt": "a",
            "ImageSets/Main/val.txt": "b\r\n",
            **create_samples("a", "b"),
        },
        {**NAMES, **create_samples("train2017/a", "Validation/b")},
    ],
)
def test_declared_splits_are_kept_after_adding_images(import_files, project, tmp_path, files):
    import_files(files)
    add_layout(project, "more", 9)
    export_dataset(project, tmp_path / "out")
    assert {
        name[-5:]: split for name, split in get_field(project, "split").items() if "more" not in name
    } == {
        "a.jpg": "train",
        "b.jpg": "val",
    }


def test_split_option_overrides_declared_splits(import_files, project):
    import_files({**NAMES, **create_samples("train/a", "val/b", "c")}, split="test")
    assert set(get_field(project, "split").values()) == {"test"}


def test_frames_of_one_clip_stay_in_one_split(import_files, project):
    clips = {
        "park_": "{:04d}",
        "video14-": "{}",
        "video15-": "{}",
        "DV (": "{})",
        "roof_": "{}_JPEG_jpg.rf.0a1b2c3d",
    }
    import_files(
        {
            **NAMES,
            **create_samples(
                *(clip + frame.format(index) for clip, frame in clips.items() for index in range(8, 12))
            ),
        }
    )
    splits = [
        {split for name, split in get_field(project, "split").items() if name.startswith(clip)}
        for clip in clips
    ]
    assert all(len(clip_splits) == 1 for clip_splits in splits) and set.union(*splits) >= {"train", "val"}


def test_single_clip_is_split_in_frame_order_without_gap(import_files, project):
    import_files({**NAMES, **create_samples(*map(str, range(1, 11)))})
    assert [(image.name, image.split) for image in project.images()] == [
        (f"{index}.jpg", "train" if index < 9 else "val") for index in range(1, 11)
    ]


def test_identical_images_are_kept_and_reported(import_files, tmp_path):
    content = (write_files(tmp_path, {"p.bmp": None}) / "p.bmp").read_bytes()
    modified_content = content[:30_000] + b"x" + content[30_001:]
    report = import_files({"train/a.bmp": content, "val/b.bmp": content, "val/c.bmp": modified_content})
    assert (report.images, report.identical) == (3, [["train/a.bmp", "val/b.bmp"]])
    assert "across splits" in report.summary


def test_reimport_adds_new_images_and_keeps_manual_corrections(import_files, project, tmp_path):
    import_files(
        {
            **NAMES,
            **create_samples("corrected", "changed", "same"),
            "later.jpg": None,
            **create_samples("repaired", row="0 x"),
        }
    )
    ids = get_field(project, "id")
    Editor(project).place_box(project.boxes(ids["corrected.jpg"])[0].id, (1, 1, 9, 9))
    export_dataset(project, tmp_path / "out")
    project.file_of(project.get_image(ids["same.jpg"])).unlink()

    report = import_files(create_samples("corrected", "changed", "later", "repaired", "new", row=OTHER_ROW))
    assert (report.images, report.already_present, report.relabelled) == (1, 5, 3)
    assert read_named_boxes(project)["corrected.jpg"] == [("drone", 1, 1, 9, 9)]
    assert [name for name, classes in get_class_names(project).items() if classes == ["drone"]] == [
        "corrected.jpg",
        "same.jpg",
    ]
    assert set(get_field(project, "status").values()) == {"unreviewed"}
    assert list_exports(project)[0].labels_changed and check_project(project).ok
    second_report = import_files({})
    assert (second_report.images, second_report.relabelled) == (0, 0)


def test_reimport_renames_class(import_files, project):
    assert "--map 0=drone" in import_files({"data.yaml": "names: ['0']", **create_samples("a")}).summary
    import_files({}, mapping={"0": "drone"})
    import_files(create_samples("b"))
    assert (get_class_names(project), len(project.classes())) == ({"a.jpg": ["drone"], "b.jpg": ["drone"]}, 2)


@pytest.mark.parametrize("link", [False, True])
def test_import_and_removal_leave_source_files_unchanged(import_files, project, tmp_path, link):
    marker = tmp_path / "ran"
    malicious_yaml = (
        f"names: [kite]\ndownload: touch {marker}\nx: !!python/object/apply:os.mkdir ['{marker}']"
    )
    source = write_files(tmp_path / "dåta set", {"data.yaml": malicious_yaml, **create_samples("a", "b")})
    original_contents = read_file_contents(source)
    report = import_files({}, link=link)
    assert len(list(project.directory.rglob("*.jpg"))) == (0 if link else 2) and check_project(project).ok
    delete_source(project, get_source_by_name(project, report.source))
    assert read_file_contents(source) == original_contents and not marker.exists()
    assert (
        not project.has_images()
        and len(project.classes()) == 2
        and not list(project.directory.rglob("*.jpg"))
    )


def test_moved_linked_dataset_is_matched_by_name(import_files, project, tmp_path):
    import_files({**NAMES, **create_samples("a")}, link=True, name="mine")
    moved_directory = shutil.move(tmp_path / "dåta set", tmp_path / "moved")
    assert not check_project(project).ok
    assert import_dataset(project, moved_directory, ImportOptions(name="mine", link=True)).images == 0
    assert check_project(project).ok


def test_zip_import_rejects_path_traversal_and_deletes_temporary_files(project, tmp_path):
    files = read_file_contents(write_files(tmp_path / "set", {**NAMES, **create_samples("val/a")}))
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"top\\{name}".replace("/", "\\"), content)
        archive.writestr("../escaped.txt", "x")
    report = import_dataset(project, tmp_path / "set.zip", ImportOptions(link=True))
    assert get_class_names(project) == {"top/val/a.jpg": ["drone"]} and check_project(project).ok
    assert "points outside" in str(report.problems[0])
    assert not list(tmp_path.rglob("escaped.txt")) and not list(project.directory.glob(".unpacked*"))


def test_truncated_zip_and_zip_bomb_are_rejected(project, tmp_path):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros.jpg", bytes(210_000_000))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "big.zip").read_bytes()[:5000])
    for name, message in (("big.zip", "past the limit"), ("cut.zip", "cannot be unpacked")):
        with pytest.raises(StudioError, match=message):
            import_dataset(project, tmp_path / name)


def test_video_is_imported_at_stride_as_one_unlabelled_clip(import_files, project, tmp_path):
    (directory := tmp_path / "dåta set").mkdir()
    video = cv2.VideoWriter(str(directory / "walk.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for frame_index in range(12):
        video.write(np.full((48, 64, 3), 20 * frame_index, np.uint8))
    video.release()
    report = import_files({"broken.mp4": "not a video"}, stride=5)
    images = project.images()
    assert [round(cv2.imread(str(project.file_of(image))).mean() / 20) for image in images] == [0, 5, 10]
    assert {(image.status, image.sequence_id) for image in images} == {("unlabelled", images[0].sequence_id)}
    assert [problem.file for problem in report.problems] == ["broken.mp4"]
    assert import_files({}, stride=5).images == 0
    with pytest.raises(StudioError, match="unlabelled"):
        export_dataset(project, tmp_path / "out")
    Editor(project).add_box(images[0].id, 0, (1, 1, 9, 9))
    assert export_dataset(project, tmp_path / "out").images == 1


def test_large_dataset_is_probed_in_worker_process(import_files, project, monkeypatch):
    monkeypatch.setattr(probing, "MIN_FILES_FOR_WORKER", 1)
    assert import_files({**NAMES, **create_samples("a", "b"), "c.jpg": b"broken"}).images == 2
    assert set(get_field(project, "width").values()) == {200}
