"""Tests that import published datasets. They are skipped if those datasets, kept separately, are absent."""

from pathlib import Path

import pytest

from studio.dataset.database.statistics import compute_statistics
from studio.dataset.importing.importer import import_dataset
from tests.samples import read_named_boxes

SAMPLES_DIRECTORY = Path(__file__).parents[4] / "shared" / "wild-labels"

CASES = {
    "roboflow-yolo": (
        4,
        {"aircraft": 1, "bird": 3, "drone": 2, "hot air ballon": 1},
        "video18_1125_",
        (164.8, 247.5, 221.2, 296.5),
    ),
    "yolo-polygons": (4, {"drone": 3}, "DV (753)", (322.3, 270.8, 370.5, 304.6)),
    "windows-paths": (3, {"drone": 3}, "scene00106_", (202.0, 200.5, 553.0, 461.5)),
    "five-class-names": (
        4,
        {"Drone THREAT": 2, "drone": 1, "Drone3": 1, "Drone6": 1, "aeroplane": 3},
        "/4_jpg",
        (151.8, 96.5, 457.2, 459.5),
    ),
    "class-named-0": (3, {"0": 2}, "image_133_", (326.5, 67.5, 363.5, 97.5)),
    "flat-txt-and-xml": (3, {"QR_CODE": 3}, "v2Email", (23, 24, 269, 270)),
    "voc-labelimg": (2, {"date": 6, "fig": 3, "hazelnut": 6}, "test/10", (451, 182, 695, 359)),
    "voc-zero-area": (2, {"RBC": 20, "WBC": 2, "Platelets": 2}, "00338", (453, 81, 555, 182)),
    "roboflow-coco": (2, {"pen": 2}, "155628", (280, 936, 3672, 1575.5)),
    "labelme-polygons": (2, {"date": 6, "fig": 6, "hazelnut": 6}, "10.jpg", (261.4, 27.6, 383.2, 196.5)),
    "tensorflow-csv": (3, {"0": 3}, "video15_310_", (204, 203, 384, 393)),
    "cvat-xml": (2, {"label1": 1}, "img0", (0, 2, 4, 4)),
}


@pytest.mark.skipif(not SAMPLES_DIRECTORY.is_dir(), reason="the sample datasets are not here")
@pytest.mark.parametrize("case", CASES)
def test_published_dataset_gives_expected_counts_and_boxes(project, case):
    image_count, boxes, name_fragment, corners = CASES[case]
    import_dataset(project, SAMPLES_DIRECTORY / case)
    statistics = compute_statistics(project)
    assert (statistics.images, statistics.boxes) == (image_count, {"drone": 0, "bird": 0} | boxes)
    [image_boxes] = [boxes for name, boxes in read_named_boxes(project).items() if name_fragment in name]
    assert pytest.approx(corners, abs=0.06) in [box[1:] for box in image_boxes]
