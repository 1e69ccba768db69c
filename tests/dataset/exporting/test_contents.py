import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import supervision
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.media.images import read_image
from studio.dataset.records import SPLITS, Box
from studio.errors import StudioError
from tests.samples import BIRD_BOX, DRONE_BOX, HEIGHT, WIDTH, add_layout, read_file_contents, write_files


def create_interval_strategy(limit):
    return st.tuples(st.floats(0, limit - 0.25), st.floats(0.25, limit)).map(
        lambda pair: (pair[0], min(pair[0] + pair[1], limit))
    )


BOX_STRATEGY = st.builds(
    lambda class_id, xs, ys, ignored: Box(class_id, xs[0], ys[0], xs[1], ys[1], ignored=ignored),
    *(st.integers(0, 2), create_interval_strategy(WIDTH), create_interval_strategy(HEIGHT), st.booleans()),
)


@pytest.mark.parametrize(("format", "tolerance"), [("yolo", 0.01), ("coco", 0.01), ("voc", 1)])
@settings(max_examples=25)
@given(st.lists(st.lists(BOX_STRATEGY, max_size=5), min_size=2, max_size=4))
def test_export_then_import_keeps_every_box(format, tolerance, layouts):
    with (
        tempfile.TemporaryDirectory() as directory,
        Project(Path(directory, "first"), create=True) as first_project,
        Project(Path(directory, "second"), create=True) as second_project,
    ):
        first_project.insert_row("classes", {"name": "no: <kite> & 'é'"})
        for index, layout in enumerate(layouts):
            add_layout(first_project, f"site {index}", 1, layout)
        export_dataset(first_project, Path(directory, "out"), ExportOptions(format))
        assert import_dataset(second_project, Path(directory, "out")).problems == []
        imported_by_name = {Path(image.name).name: image for image in second_project.images()}
        assert len(imported_by_name) == len(layouts)
        for image in first_project.images():
            imported_image = imported_by_name[image.name]
            exported_boxes = [
                box for box in first_project.boxes(image.id) if not (box.ignored and format == "yolo")
            ]
            assert (imported_image.split, imported_image.status) == (image.split, "unreviewed")
            for box, imported_box in zip(
                exported_boxes, second_project.boxes(imported_image.id), strict=True
            ):
                assert imported_box.corners == pytest.approx(box.corners, abs=tolerance)
                assert (second_project.classes()[imported_box.class_id], imported_box.ignored) == (
                    first_project.classes()[box.class_id],
                    box.ignored,
                )


def test_other_tools_read_each_format_with_equal_counts(captured, tmp_path):
    for format in ("yolo", "coco", "voc"):
        export_dataset(captured, tmp_path / format, ExportOptions(format))
    images = [image for image in captured.images() if image.split == "train"]
    stored_boxes = [box for image in images for box in captured.boxes(image.id)]
    label_counts = Counter(box.class_id for box in stored_boxes if not box.ignored)
    yolo, coco, voc = (tmp_path / format for format in ("yolo", "coco", "voc"))

    reference = COCO(coco / "train.json")
    assert sorted(reference.getImgIds()) == sorted(image.id for image in images)
    assert {
        class_id: len(reference.getAnnIds(catIds=[class_id], iscrowd=False)) for class_id in (0, 1)
    } == label_counts

    def count_loaded(dataset):
        assert all(Path(path).is_file() for path in dataset.image_paths)
        names = Counter(
            dataset.classes[class_id]
            for detections in dataset.annotations.values()
            for class_id in detections.class_id
        )
        return len(dataset), names["drone"], names["bird"]

    def count_expected(images, with_ignored):
        counts = Counter(
            box.class_id
            for image in images
            for box in captured.boxes(image.id)
            if with_ignored or not box.ignored
        )
        return len(images), counts[0], counts[1]

    datasets = supervision.DetectionDataset
    assert count_loaded(
        datasets.from_yolo(f"{yolo}/images/train", f"{yolo}/labels/train", f"{yolo}/data.yaml")
    ) == count_expected(images, False)
    assert count_loaded(datasets.from_coco(str(coco), f"{coco}/train.json")) == count_expected(images, True)
    assert count_loaded(
        datasets.from_pascal_voc(f"{voc}/JPEGImages", f"{voc}/Annotations")
    ) == count_expected(captured.images(), True)


def read_yolo_classes(directory):
    names = yaml.safe_load((directory / "data.yaml").read_text())["names"]
    rows = [
        [names[int(row.split()[0])] for row in path.read_text().splitlines()]
        for path in sorted(directory.rglob("labels/*/*.txt"))
    ]
    return list(names.values()), sorted(rows)


@pytest.mark.parametrize(
    ("options", "names", "rows"),
    [
        ({"drone_only": True}, ["drone"], [["drone", "drone"]]),
        (
            {"payload_class": True},
            ["drone", "bird", "drone_with_payload"],
            [["bird"], ["drone_with_payload", "drone", "bird"]],
        ),
        (
            {"drone_only": True, "payload_class": True},
            ["drone", "drone_with_payload"],
            [["drone_with_payload", "drone"]],
        ),
        ({"selection": Selection(compositions=("bird",))}, ["drone", "bird"], [["bird"]]),
    ],
)
def test_class_options_select_exported_classes(project, tmp_path, options, names, rows):
    add_layout(project, "both", 1, [DRONE_BOX, replace(DRONE_BOX, payload=None), BIRD_BOX])
    add_layout(project, "birds", 1, [BIRD_BOX])
    assert read_yolo_classes(export_dataset(project, tmp_path / "out", ExportOptions(**options)).folder) == (
        names,
        rows,
    )


def test_crops_are_unscaled_and_contain_every_label(captured, tmp_path):
    output_directory = export_dataset(captured, tmp_path / "out", ExportOptions("coco", crop_px=128)).folder
    original_images, cropped_boxes = {Path(image.name).stem: image for image in captured.images()}, set()
    for split in SPLITS:
        crops = COCO(output_directory / f"{split}.json")
        for crop in crops.imgs.values():
            stem, x, y = Path(crop["file_name"]).stem.rsplit("_", 2)
            image, x, y = original_images[stem], int(x[1:]), int(y[1:])
            original_pixels, crop_pixels = (
                read_image(captured.file_of(image)),
                read_image(output_directory / crop["file_name"]),
            )
            assert (
                image.split == split
                and np.abs(original_pixels[y : y + 128, x : x + 128].astype(int) - crop_pixels).mean() < 3
            )
            for left, top, width, height in (
                annotation["bbox"] for annotation in crops.imgToAnns[crop["id"]] if not annotation["iscrowd"]
            ):
                cropped_boxes.add((image.id, left + x, top + y, left + x + width, top + y + height))
    expected_boxes = {
        (image.id, *box.corners)
        for image in captured.images()
        for box in captured.boxes(image.id)
        if not box.ignored and box.size < 127
    }
    assert expected_boxes and expected_boxes <= cropped_boxes


def test_real_and_synthetic_are_mixed_in_train_only(project, tmp_path):
    add_layout(project, "big", 40)
    with pytest.raises(StudioError, match="cannot be mixed"):
        export_dataset(project, tmp_path / "none", ExportOptions(real_share=0.25))
    real_images = {f"{split}/photo{n}.jpg": None for split in ("train", "val") for n in range(5)}
    label_counts = {name.replace(".jpg", ".txt"): "0 0.5 0.5 0.2 0.2" for name in real_images}
    import_dataset(
        project, write_files(tmp_path / "real", real_images | label_counts | {"classes.txt": "drone\nbird"})
    )
    first_report, same_seed_report, other_seed_report = (
        export_dataset(project, tmp_path / f"out{n}", ExportOptions(real_share=0.25, seed=seed))
        for n, seed in enumerate((1, 1, 2))
    )
    counts_by_is_real = Counter(
        path.name.startswith("photo") for path in (first_report.folder / "images" / "train").iterdir()
    )
    assert (counts_by_is_real[True], counts_by_is_real[False], first_report.splits["val"]) == (5, 15, 5)
    assert first_report.content_hash == same_seed_report.content_hash != other_seed_report.content_hash


def test_manifest_and_card_describe_export(project, tmp_path):
    add_layout(project, "a", 2, weather="fog")
    add_layout(project, "b", 3, weather="rain")
    report = export_dataset(
        project, tmp_path / "out", ExportOptions("voc", Selection(weathers=("rain",)), seed=7)
    )
    manifest = json.loads((report.folder / "simd3-export.json").read_text())
    assert (manifest["selection"]["weathers"], manifest["seed"], manifest["boxes"]) == (
        ["rain"],
        7,
        {"drone": 3, "bird": 3},
    )
    assert {*manifest["files"], "simd3-export.json"} == {
        path.as_posix() for path in read_file_contents(report.folder)
    }
    assert "b (take): 3 images labelled for drone, bird" in (report.folder / "README.md").read_text()


def test_links_target_originals_and_linked_export_is_not_replaced(project, tmp_path):
    add_layout(project, "a", 2)
    linked_directory = export_dataset(project, tmp_path / "linked", ExportOptions(link=True)).folder
    assert {path.resolve() for path in linked_directory.rglob("*.jpg")} == set(
        map(project.file_of, project.images())
    )
    output_directory = export_dataset(project, tmp_path / "out").folder
    import_dataset(project, output_directory, ImportOptions(link=True))
    with pytest.raises(StudioError, match="links to images in"):
        export_dataset(project, output_directory)
