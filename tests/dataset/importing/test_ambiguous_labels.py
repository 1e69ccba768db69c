"""Tests that a label with two possible interpretations flags its image. Every image is 200×100."""

import pytest

from studio.dataset.files import ParseError
from studio.dataset.formats.yolo_config import parse_yaml_config
from studio.dataset.media.integrity import find_corruption
from tests.dataset.importing.test_formats import (
    DRONE,
    HEADER,
    NAMES,
    ROW,
    build_coco,
    encode_test_image,
    format_voc,
)
from tests.samples import read_named_boxes


def get_statuses(project):
    return {image.name: image.status for image in project.images()}


def test_majority_of_csv_rows_decides_the_unit(import_files, project):
    rows = "a.jpg,drone,.1,.1,.3,.4\nb.jpg,drone,.9,.1,1.001,.4\nc.jpg,drone,20,10,60,40"
    import_files({"a.jpg": None, "b.jpg": None, "c.jpg": None, "x.csv": HEADER + rows})
    assert read_named_boxes(project) == {
        "a.jpg": [DRONE],
        "b.jpg": [("drone", 180, 10, 200, 40)],
        "c.jpg": [],
    }
    assert get_statuses(project)["c.jpg"] == "flagged"


@pytest.mark.parametrize(
    "files",
    [
        {"x.csv": HEADER + "a.jpg,drone,.1,.1,.3,.4\nb.jpg,drone,20,10,60,40\nb.jpg,drone,2,1,6,4"},
        {"a.xml": format_voc((0.1, 0.1, 0.3, 0.4))},
        {"x.json": build_coco({"bbox": [0.1, 0.1, 0.2, 0.3]})},
    ],
)
def test_fractions_in_a_pixel_format_are_flagged(import_files, project, files):
    report = import_files({"a.jpg": None, "b.jpg": None, **files})
    assert (get_statuses(project)["a.jpg"], read_named_boxes(project)["a.jpg"]) == ("flagged", [])
    assert "fractions" in report.problems[0].cause


@pytest.mark.parametrize("extra", [".87 1", ".87 2", "-1 .87", "0.87 1.0", ".87 .93", ".5 .5 2 .6 .6 2"])
def test_yolo_box_with_extra_columns_is_not_a_polygon(import_files, project, extra):
    report = import_files({**NAMES, "a.jpg": None, "a.txt": f"0 .5 .5 .1 .1 {extra}"})
    assert (report.flagged, report.boxes) == (1, {}) and "track id" in report.problems[0].cause


def test_yolo_triangle_and_polygon_on_the_edge_are_read(import_files, project):
    report = import_files({**NAMES, "a.jpg": None, "a.txt": "0 .4 .4 .6 .4 .5 .6\n0 .5 .5 1 .5 1 1 .5 1"})
    assert read_named_boxes(project)["a.jpg"] == [("drone", 80, 40, 120, 60), ("drone", 100, 50, 200, 100)]
    assert not report.problems


@pytest.mark.parametrize(
    ("yolo_text", "expected_status"),
    [
        ("0 0.205 0.26 0.2 0.3", "unreviewed"),
        ("1 0.2 0.25 0.2 0.3", "flagged"),
        ("0 0.6 0.25 0.2 0.3", "flagged"),
        (f"{ROW}\n{ROW}", "flagged"),
        (f"{ROW}\n0 broken", "flagged"),
        ("", "flagged"),
    ],
)
def test_two_formats_must_agree_on_classes_and_corners(import_files, project, yolo_text, expected_status):
    report = import_files({**NAMES, "a.jpg": None, "a.xml": format_voc(name="drone"), "a.txt": yolo_text})
    assert (get_statuses(project), read_named_boxes(project)) == (
        {"a.jpg": expected_status},
        {"a.jpg": [DRONE]},
    )
    assert ("a.txt" in report.summary) == (expected_status == "flagged")


def test_difficult_box_needs_no_yolo_counterpart(import_files):
    report = import_files(
        {**NAMES, "a.jpg": None, "a.xml": format_voc(extra_xml="<difficult>1</difficult>"), "a.txt": ""}
    )
    assert (report.flagged, report.problems) == (0, [])


@pytest.mark.parametrize("orphan", ["labels/renamed.txt", "labels/train_07.txt", "more labels/c.txt"])
def test_orphan_label_file_prevents_background_assumption(import_files, project, orphan):
    files = {"data.yaml": "train: images\nnames: [drone]", "images/a.jpg": None, "labels/a.txt": ROW}
    report = import_files({**files, "images/b.jpg": None, orphan: ROW})
    assert get_statuses(project)["images/b.jpg"] == "unlabelled"
    assert f"such as {orphan}" in report.summary


def test_png_with_corrupt_pixel_data_is_skipped(import_files):
    content = bytearray(encode_test_image()[0])
    content[len(content) // 2] ^= 1
    report = import_files({"a.png": bytes(content), "b.png": None})
    assert report.images == 1 and "a.png: it is damaged" in report.summary


def test_jpeg_with_invalid_marker_in_its_scan_is_skipped(import_files):
    content = encode_test_image("RGB", "JPEG")[0]
    report = import_files({"a.jpg": content[:-200] + b"\xff\x51" + content[-198:], "b.jpg": content})
    assert report.images == 1 and "a.jpg: it is damaged" in report.summary


@pytest.mark.parametrize("scan_length", [0, 2**18 - 6, 2**18 - 5, 2**18 - 4, 2**19])
def test_invalid_jpeg_marker_is_found_at_search_chunk_boundaries(scan_length):
    prefix = b"\xff\xd8\xff\xda\x00\x02" + b"\xff\x00\xff\xd3" + bytes(scan_length)
    assert find_corruption(prefix + b"\xff\xff\xd9") is None
    assert find_corruption(prefix + b"\xff\x51\xff\xd9").endswith(f"at byte {len(prefix):,}")


def test_yaml_aliases_are_expanded_once_and_long_paths_are_refused():
    text = "names: [drone]\nval: &p {}\ntrain: [" + ", ".join(["*p"] * 500) + "]"
    assert parse_yaml_config("data.yaml", text.format("a")).split_paths == [("train", "a"), ("val", "a")]
    with pytest.raises(ParseError, match="limit"):
        parse_yaml_config("data.yaml", text.format("a/" * 100))
