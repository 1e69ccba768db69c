"""The keys that commands print with --json, and the keys of the JSON in project.db.

`demo`, `doctor` and `experiment` are too slow to run here.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import cv2
import pytest
import trimesh

from studio import api
from studio.models.pretrained import BACKBONES
from tests.compatibility.database import query_database
from tests.compatibility.json_keys import assert_keys
from tests.compatibility.sky_image import draw_sky_image
from tests.samples import SMALL_PLAN_TOML, write_files

WEIGHTS_PATH = Path(__file__).parent / "data" / "c3b-a.pt"
WEATHER_PLAN_TOML = f"""label_faint = true
{SMALL_PLAN_TOML}
[parts.study]
images = 6
series = [{{}}, {{ fog = 0.02 }}, {{ snow = 0.05 }}]
"""
AIRSIM_SETUP = {"roles": [{"name": "SM_Gull", "kind": "bird"}], "sites": {"Pier": {"ground_m": -2}}}


@pytest.fixture
def check_command(simd3):
    """Return a function that runs a command with --json, checks its keys and returns the document.

    The expected keys are the table `name` in data/json_keys.toml. `name` defaults to the command's name.
    """

    def check(*arguments, name=None):
        document = simd3(*arguments, "--json")
        assert_keys(name or arguments[0], document)
        return document

    return check


def assert_column_keys(project_directory, table, column, variant=""):
    rows = query_database(project_directory, f"SELECT {column} FROM {table} WHERE {column} NOT NULL")
    assert_keys(f"{table}.{column} {variant}".strip(), [json.loads(text) for (text,) in rows])


def write_labelled_images():
    """Write a two-image YOLO dataset to `photos`: a.txt has a duplicate box, and b.txt an invalid row."""
    row = "0 .5 .5 .1 .1\n"
    labels = {"a.txt": f"{row}0 .501 .5 .1 .1", "b.txt": f"{row}0 .5", "classes.txt": "drone"}
    write_files(Path("photos"), {"a.jpg": None, "b.jpg": None, **labels})


def write_results_file(project_directory, min_size=0):
    """Write COCO results that equal the boxes of at least `min_size` pixels."""
    with api.Project(project_directory) as project:
        results = [
            {
                "image_id": image.id,
                "category_id": box.class_id,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": 1,
            }
            for image in project.images()
            for box in project.boxes(image.id)
            for x1, y1, x2, y2 in [box.corners]
            if box.size >= min_size
        ]
    path = Path(f"results-{min_size}.json")
    path.write_text(json.dumps(results))
    return path


def test_capture_keys(check_command):
    Path("plan.toml").write_text(WEATHER_PLAN_TOML)
    check_command("capture", "p", "--plan", "plan.toml", "--estimate", name="capture --estimate")
    campaign = check_command("capture", "p", "--plan", "plan.toml", "--workers", 1)["campaign"]
    check_command("weather", "p", write_results_file("p"), "--source", campaign)
    assert_column_keys("p", "sources", "details", "of a campaign")
    assert_column_keys("p", "sequences", "scenario")
    assert_column_keys("p", "sequences", "cursor")
    trimesh.creation.box((3, 2, 1)).export("parcel.stl")
    check_command("add", "p", "payload", "parcel.stl")


def test_airsim_keys(simd3, standin):
    write_files(Path(), {"plan.toml": SMALL_PLAN_TOML, "setup.json": AIRSIM_SETUP})
    assert_keys("airsim-setup", json.loads(simd3("airsim-setup", "p", "setup.json")))
    address = f"airsim://127.0.0.1:{standin('airsim').port}"
    simd3("capture", "p", "--plan", "plan.toml", "--images", 2, "--simulator", address)
    [(setup_json,)] = query_database("p", "SELECT value FROM settings WHERE key = 'airsim'")
    assert_keys("airsim-setup", json.loads(setup_json))
    assert_column_keys("p", "sequences", "scenario", "of AirSim")
    assert_column_keys("p", "sequences", "measured")


def test_dataset_keys(check_command):
    write_labelled_images()
    check_command("import", "p", "photos")
    assert_column_keys("p", "sources", "details", "of an import")
    check_command("stats", "p")
    check_command("export", "p", "exported")
    check_command("check", "p")
    check_command("backup", "p")
    check_command("remove", "p", "photos")


def test_split_and_recovery_keys(simd3, check_command):
    write_labelled_images()
    simd3("import", "p", "photos")
    check_command("split", "p", "photos", name="split SOURCE")
    check_command("split", "p", "photos", "test")
    check_command("split", "p", "--undo")
    simd3("remove", "p", "photos")
    check_command("trash", "p")
    check_command("trash", "p", "--restore", "photos", name="trash --restore")
    simd3("remove", "p", "photos")
    check_command("trash", "p", "--empty", name="trash --empty")
    check_command("restore", "p", "--list", name="restore --list")
    check_command("restore", "p")


def test_review_keys(simd3, check_command):
    write_labelled_images()
    simd3("import", "p", "photos")
    check_command("suspects", "p")
    assert_column_keys("p", "suspects", "findings")
    check_command("handover", "p", "batch", "--to", "annotator")
    with api.Project("p") as project, api.Project("batch") as handover:
        api.Editor(project).reclassify([1], api.BIRD)
        api.Editor(handover).delete([1])
    check_command("merge", "p", "batch")
    check_command("conflicts", "p")
    check_command("history", "p")


def test_prelabel_keys_and_stored_predictions(simd3, check_command):
    cv2.imwrite("sky.png", draw_sky_image())
    simd3("import", "p", "sky.png", "--missing", "unlabelled")
    assert check_command("prelabel", "p", "--model", WEIGHTS_PATH)["images"] == 1
    [(detections_json,)] = query_database("p", "SELECT detections FROM predictions")
    class_name, confidence, corners = json.loads(detections_json)[0]
    assert class_name in ("drone", "bird") and 0 < confidence <= 1 and len(corners) == 4


def test_evaluation_keys(simd3, check_command, captured):
    directory = captured.directory
    complete_path, partial_path = write_results_file(directory), write_results_file(directory, min_size=16)
    check_command("evaluate", directory, partial_path)
    check_command("compare", directory, complete_path, partial_path)
    check_command("weakest", directory, partial_path)
    write_labelled_images()
    simd3("import", directory, "photos", "--split", "val")
    check_command("evaluate", directory, write_results_file(directory), name="evaluate on both domains")


def test_run_keys(check_command, trained):
    check_command("runs", trained.directory)
    for column in ("settings", "curve", "scores"):
        assert_column_keys(trained.directory, "runs", column)
    check_command("thresholds", "run1", "--project", trained.directory)
    check_command("train", trained.directory, "--queue", name="train --queue")


def test_model_keys(simd3, check_command):
    assert_keys("models", {"models": simd3("models", "compact", "--json")})
    check_command("onnx", WEIGHTS_PATH, "model.onnx")


def test_download_keys(check_command, tmp_path, monkeypatch):
    Path("model.safetensors").write_bytes(b"weights")
    backbone = replace(BACKBONES["resnet18"], sha256=hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setitem(BACKBONES, "resnet18", backbone)
    monkeypatch.setenv("SIMD3_PRETRAINED", str(tmp_path))
    check_command("download", "--from", "model.safetensors")
