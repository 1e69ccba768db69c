import json
import sqlite3
from contextlib import closing

import cv2
import pytest

from studio.dataset.database import migrations
from studio.dataset.database.project import Project
from studio.dataset.media.images import read_image
from studio.evaluation.evaluator import evaluate_model
from studio.inference.client import DetectionResult, DetectorClient
from studio.jobs import Job
from studio.models.registry import list_usable_models
from studio.models.runs import find_run
from tests.manual import run_commands
from tests.samples import write_files


def test_onnx_matches_its_weights_on_images_directories_and_videos(simd3, trained, tmp_path):
    run_commands("training", simd3, trained.directory)
    cached_detections = evaluate_model(trained, "run1").detections
    best_image_id = max(
        cached_detections,
        key=lambda image: max((item.confidence for item in cached_detections[image]), default=0),
    )
    pixels, confidence = (
        read_image(trained.file_of(trained.get_image(best_image_id))),
        cached_detections[best_image_id][0].confidence / 4,
    )
    (tmp_path / "images" / "deep").mkdir(parents=True)
    cv2.imwrite("one.png", pixels)
    cv2.imwrite("images/deep/odd size.png", cv2.copyMakeBorder(pixels, 0, 3, 0, 7, cv2.BORDER_REPLICATE))
    (tmp_path / "images" / "broken.jpg").write_text("not an image")
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, pixels.shape[1::-1])
    for _ in range(3):
        video.write(pixels)
    video.release()

    files = (
        "./one.png",
        "images",
        "clip.avi",
        "--per-frame",
        "--stride",
        2,
        "--confidence",
        confidence,
        "--json",
    )
    records = simd3("detect", next(tmp_path.glob("*.onnx")), *files, "--draw", "drawn")
    assert "broken.jpg: it is not an image" in simd3.errors
    assert {(item["image"], item.get("frame")) for item in records} == {
        ("./one.png", None),
        ("images/deep/odd size.png", None),
        ("clip.avi", 0),
        ("clip.avi", 2),
    }
    assert len(list((tmp_path / "drawn").iterdir())) == 4

    png_records = [item for item in records if item["image"] == "./one.png"]
    expected_detections = [item for item in cached_detections[best_image_id] if item.confidence >= confidence]
    for expected_detection in expected_detections[:5]:
        matches = (
            item for item in png_records if item["box"] == pytest.approx(expected_detection.corners, abs=0.05)
        )
        assert pytest.approx(expected_detection.confidence, abs=1e-4) in [
            item["confidence"] for item in matches
        ]
    assert len(png_records) == pytest.approx(
        len(expected_detections), abs=1
    )  # one at the threshold may fall either way

    # An unreadable image gets an error, and the same process answers the next ones in order.
    inputs = {"array": pixels, "broken": tmp_path / "images" / "broken.jpg", "path": tmp_path / "one.png"}
    with DetectorClient(list_usable_models(trained)[0], Job(), confidence) as client:
        assert client.poll_result() is None
        results = dict(client.detect_all(inputs.items()))
    assert list(results) == list(inputs) and "broken.jpg" in results["broken"].error
    assert results["array"] == results["path"] == DetectionResult(expected_detections)


def test_an_invalid_model_file_is_reported(simd3, tmp_path):
    write_files(tmp_path, {"model.onnx": "words", "a.jpg": None})
    assert "model.onnx is not a detector" in simd3("detect", "model.onnx", "a.jpg", status=1)


def test_saved_detections_score_the_same_as_their_model(simd3, trained, tmp_path):
    scores = simd3("evaluate", trained.directory, "run1", "--detections", tmp_path / "found.json", "--json")
    comparison_output = simd3(
        "compare",
        trained.directory,
        "run1",
        tmp_path / "found.json",
        "--report",
        tmp_path / "r.html",
        "--json",
    )
    assert comparison_output["models"][str(tmp_path / "found.json")]["map50"] == pytest.approx(
        scores["map50"]
    )
    assert comparison_output["differences"][0]["map50"] == pytest.approx(0)
    assert "run1 (from starter)" in (tmp_path / "r.html").read_text()


def test_runs_are_queued_paused_and_stopped_from_the_command_line(simd3, trained):
    for _ in range(2):
        assert simd3("train", trained.directory, "--queue", "--json")["status"] == "queued"
    simd3("pause", trained.directory, "run2")
    simd3("stop", trained.directory, "run3")
    assert [run["status"] for run in simd3("runs", trained.directory, "--json")] == [
        "stopped",
        "paused",
        "finished",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["resume", "PROJECT"], "No run is paused"),
        (["resume", "PROJECT", "run1"], "run1 is finished, and cannot be resumed"),
        (["pause", "PROJECT", "run7"], "not among this project's runs: run1"),
        (["train", "PROJECT", "--preset", "best"], "no preset 'best'"),
        (["train", "PROJECT", "--window", "100"], "multiple of 64"),
        (["train", "PROJECT", "--real-share", "0.5"], "0 imported"),
        (["experiment", "PROJECT", "--model", "yolo11n"], "C3b belongs in a YOLOv5"),
        (["compare", "PROJECT", "run1", "run1"], "two or more different models"),
        (["evaluate", "PROJECT", "run1", "--confidence", "25"], "from 0 to 1"),
        (["evaluate", "PROJECT", "run1", "--report", "/no/such/report.html"], "cannot be written"),
        (["detect", "run1", "nothing.jpg", "--project", "PROJECT"], "nothing.jpg does not exist"),
        (["detect", "run1", "nothing.jpg"], "--project"),
        (["models", "yolo99"], "no architecture 'yolo99'"),
        (["download", "--from", __file__], "is not the model.safetensors"),
    ],
)
def test_invalid_arguments_give_a_user_error(simd3, trained, arguments, expected_text):
    simd3(*(trained.directory if item == "PROJECT" else item for item in arguments), status=1)
    assert expected_text in simd3.errors


def test_a_project_of_the_first_format_keeps_its_images_and_its_run(simd3, trained, tmp_path, monkeypatch):
    old_directory = tmp_path / "old"
    with monkeypatch.context() as first_release:
        first_release.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:1])
        Project(old_directory, create=True).close()
    settings = {"model": "compact", "epochs": None, "minutes": 5, "seed": 0, "selection": {"sources": []}}
    scores = {
        "precision": 1,
        "recall": 1,
        "map50": 0.5,
        "map50_95": 0.2,
        "labels": 9,
        "split": "val",
        "images": 4,
    }
    with closing(sqlite3.connect(old_directory / "project.db")) as db, db:
        db.execute("ATTACH ? AS new", [str(trained.directory / "project.db")])
        for (table,) in db.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall():
            columns = ", ".join(row[1] for row in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"INSERT OR REPLACE INTO main.{table} SELECT {columns} FROM new.{table}")
        document = scores | {"classes": {}, "slices": {}, "notes": []}
        db.execute(
            "UPDATE main.runs SET settings = ?, scores = ?", [json.dumps(settings), json.dumps(document)]
        )
    (old_directory / "images").rmdir()
    for name in ("images", "runs"):
        (trained.directory / name).rename(old_directory / name)

    assert "run1  compact  finished  0.500" in simd3("runs", old_directory)
    assert (old_directory / "project.db.format-1.backup").is_file()
    assert simd3("check", old_directory, "--json")["ok"]
    assert simd3("stats", old_directory, "--json")["images"] == 96
    assert (
        simd3("evaluate", old_directory, "run1", "--json")["map50"]
        == find_run(trained, "run1").scores["map50"]
    )
    assert (
        simd3("train", old_directory, "--model", "run1", "--queue", "--json")["settings"]["parent"] == "run1"
    )
