"""End-to-end test: capture from AirSim, import photographs, correct a box, export and train."""

import json
from pathlib import Path

import cv2
import pytest

from studio import api
from tests.clips import make_bird, make_drone, render_boxes
from tests.samples import HEIGHT, SMALL_PLAN_TOML, WIDTH, read_file_contents
from tests.standin.wire import DIALECTS

REAL_DATASET_DIRECTORY = Path(__file__).parents[2] / "shared" / "real-dev"
IMAGES_PER_DIALECT, PHOTOGRAPH_COUNT = 12, 6
REAL_IMAGE_STRIDE = 7


def capture_from_airsim(simd3, standin, dialect, seed):
    """Start a server with the settings that the studio prints, and capture into project p."""
    Path("plan.toml").write_text(SMALL_PLAN_TOML)
    server = standin(dialect, simd3("airsim-settings", dialect, "--plan", "plan.toml"))
    options = ("--simulator", f"airsim://127.0.0.1:{server.port}", "--plan", "plan.toml")
    report = simd3("capture", "p", *options, "--images", IMAGES_PER_DIALECT, "--seed", seed, "--json")
    stats = simd3("stats", "p", "--source", report["campaign"], "--json")
    assert report["added"] == stats["images"] == IMAGES_PER_DIALECT
    assert stats["boxes"]["drone"] > 0 and stats["boxes"]["bird"] > 0
    assert "simGetImages" in dict(server.calls)


def write_photographs(directory):
    """Write a YOLO dataset with a drone and a bird in each image to `directory`, and return `directory`."""
    directory.mkdir()
    (directory / "classes.txt").write_text("drone\nbird\n")
    for index in range(PHOTOGRAPH_COUNT):
        boxes = [make_drone(8 * index), make_bird(8 * index)]
        cv2.imwrite(str(directory / f"photo-{index}.jpg"), render_boxes(boxes, seed=index))
        rows = [
            f"{box.class_id} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
            f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
            for box in boxes
            for x1, y1, x2, y2 in [box.corners]
        ]
        (directory / f"photo-{index}.txt").write_text("".join(rows))
    return directory


def correct_first_box(source_name):
    """Set new corners on the source's first box. Return its old and new corners as COCO boxes."""
    with api.Project("p") as project:
        images = project.images(api.select(project, sources=source_name))
        box = next(box for image in images for box in project.boxes(image.id) if not box.ignored)
        api.Editor(project, author="annotator").place_box(box.id, (11, 13, 48, 42))
    x1, y1, x2, y2 = box.corners
    return [x1, y1, x2 - x1, y2 - y1], [11, 13, 37, 29]


def assert_correction_is_exported(simd3, source_name, expected_image_count):
    old_bbox, new_bbox = correct_first_box(source_name)
    assert [event["author"] for event in simd3("history", "p", "--json")] == ["annotator"]
    report = simd3("export", "p", "exported", "--format", "coco", "--link", "--json")
    assert report["images"] == expected_image_count
    assert report["boxes"] == simd3("stats", "p", "--json")["boxes"]
    documents = [
        json.loads(Path("exported", f"{split}.json").read_text())
        for split, image_count in report["splits"].items()
        if image_count
    ]
    assert sum(len(document["images"]) for document in documents) == expected_image_count
    bboxes = [annotation["bbox"] for document in documents for annotation in document["annotations"]]
    assert bboxes.count(new_bbox) == 1 and pytest.approx(old_bbox, abs=0.01) not in bboxes


def assert_training_validates_on_photographs(simd3):
    run = simd3("train", "p", "--model", "compact", "--minutes", 0.02, "--json")
    assert run["status"] == "finished" and run["settings"]["steps"] > 0
    assert Path(run["weights"]).stat().st_size > 100_000
    assert run["scores"]["kind"] == "real" and run["scores"]["labels"] > 0
    assert simd3("check", "p", "--json")["ok"]


def test_every_dialect_captures_into_a_project_that_is_corrected_exported_and_trained(simd3, standin):
    for seed, dialect in enumerate(DIALECTS):
        capture_from_airsim(simd3, standin, dialect, seed)
    photo_directory = write_photographs(Path("photos"))
    original_files = read_file_contents(photo_directory)
    report = simd3("import", "p", photo_directory, "--json")
    assert (report["images"], report["problems"]) == (PHOTOGRAPH_COUNT, [])
    assert report["boxes"] == {"drone": PHOTOGRAPH_COUNT, "bird": PHOTOGRAPH_COUNT}

    image_count = len(DIALECTS) * IMAGES_PER_DIALECT + PHOTOGRAPH_COUNT
    assert_correction_is_exported(simd3, report["source"], image_count)
    assert_training_validates_on_photographs(simd3)
    assert read_file_contents(photo_directory) == original_files


def link_real_subset(directory):
    """Link every `REAL_IMAGE_STRIDE`th real photograph and its labels into `directory`, and return it."""
    for name in ("images", "labels"):
        (directory / name).mkdir(parents=True)
    paths = [path for path in REAL_DATASET_DIRECTORY.iterdir() if path.is_file()]
    for image_path in sorted((REAL_DATASET_DIRECTORY / "images").iterdir())[::REAL_IMAGE_STRIDE]:
        paths += [image_path, *REAL_DATASET_DIRECTORY.glob(f"labels/{image_path.stem}.txt")]
    for path in paths:
        (directory / path.relative_to(REAL_DATASET_DIRECTORY)).symlink_to(path)
    return directory


@pytest.mark.skipif(not REAL_DATASET_DIRECTORY.is_dir(), reason="../shared/real-dev is absent")
def test_real_photographs_are_imported_corrected_exported_and_used_for_validation(simd3, standin):
    capture_from_airsim(simd3, standin, "airsim", seed=0)
    real_directory = link_real_subset(Path("real"))
    report = simd3("import", "p", real_directory, "--link", "--split", "auto", "--json")
    photograph_count = len(list((real_directory / "images").iterdir()))
    label_paths = (real_directory / "labels").iterdir()
    class_ids = [row.split()[0] for path in label_paths for row in path.read_text().splitlines()]
    assert (report["images"], report["problems"]) == (photograph_count, [])
    assert report["boxes"] == {"drone": class_ids.count("0"), "bird": class_ids.count("1")}

    assert_correction_is_exported(simd3, report["source"], IMAGES_PER_DIALECT + photograph_count)
    assert_training_validates_on_photographs(simd3)
