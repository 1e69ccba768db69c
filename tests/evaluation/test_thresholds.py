import hashlib
import json
import shutil
import zipfile

import onnx
import pytest

from studio import api
from studio.dataset.database.predictions import get_predicted_image_ids, write_predictions
from studio.dataset.records import BIRD, DRONE, Box, Detection
from studio.errors import StudioError
from studio.evaluation.evaluator import evaluate_model, evaluate_run
from studio.evaluation.reports.evaluation import build_evaluation_report
from studio.evaluation.reports.tables import build_runs_table, get_summary_metrics
from studio.inference.cache import get_detector_key
from studio.models.metadata import ModelMetadata, compute_model_digest, read_metadata, write_metadata
from studio.models.registry import OVERRIDES_VARIABLE, Model, find_model, get_starter_model
from studio.models.runs import find_run, update_run
from studio.models.training_options import TrainingOptions
from studio.train.supervisor import create_run
from studio.workflows.prelabelling import prelabel_images
from tests.samples import BIRD_BOX, DRONE_BOX, add_to_split

BACKGROUND_CORNERS = Box(DRONE, 280, 10, 300, 30).corners


@pytest.fixture(autouse=True)
def isolate_user_thresholds(tmp_path, monkeypatch):
    monkeypatch.setenv(OVERRIDES_VARIABLE, str(tmp_path / "user-thresholds"))


def store_detections(project, model, drone_name="drone"):
    """Cache, for every image, one correct detection and one less confident false alarm of each class."""
    detections = [
        Detection(drone_name, 0.8, DRONE_BOX.corners),
        Detection(drone_name, 0.6, BACKGROUND_CORNERS),
        Detection("bird", 0.2, BIRD_BOX.corners),
        Detection("bird", 0.1, BACKGROUND_CORNERS),
    ]
    write_predictions(project, get_detector_key(model), [(image, detections) for image in project.images()])


@pytest.fixture
def legacy_run(project):
    """Provide a finished run whose weights have no metadata, with its detections in the database."""
    add_to_split(project, "training", "train", 3)
    add_to_split(project, "validation", "val", 6)
    add_to_split(project, "waiting", "test", 1, [], status="unlabelled")
    run = create_run(project, TrainingOptions("compact"))
    with zipfile.ZipFile(run.weights, "w") as archive:
        archive.writestr("weights/data.pkl", "network")
    update_run(project, run, status="finished")
    store_detections(project, find_model(project, run.name))
    return find_run(project, run.name)


def test_thresholds_are_calibrated_on_validation_and_keep_the_digest(project, legacy_run, tmp_path):
    original_digest = hashlib.sha256(legacy_run.weights.read_bytes()).hexdigest()
    metrics_before = evaluate_model(project, "run1").to_dict()
    assert metrics_before["thresholds"] == {"drone": 0.25, "bird": 0.25}
    assert (metrics_before["classes"]["drone"]["precision"], metrics_before["classes"]["bird"]["recall"]) == (
        0.5,
        0,
    )

    metrics_after = evaluate_run(project, legacy_run).to_dict()
    assert metrics_after["thresholds"] == {"drone": 0.71, "bird": 0.16}
    assert (metrics_after["precision"], metrics_after["recall"], metrics_after["map50"]) == (
        1,
        1,
        metrics_before["map50"],
    )
    copy = Model("copy", shutil.copyfile(legacy_run.weights, tmp_path / "copy.pt"))
    assert (copy.thresholds.by_class, copy.digest) == (metrics_after["thresholds"], original_digest)


def test_a_changed_threshold_updates_metrics_reports_and_prelabelling(simd3, project, legacy_run):
    evaluate_run(project, legacy_run)
    model_arguments = "thresholds", "run1", "--project", project.directory, "--json"
    assert simd3(*model_arguments, "Drone=0.5")["thresholds"] == {"drone": 0.5, "bird": 0.16}
    model = find_model(project, "run1")
    assert get_predicted_image_ids(project, get_detector_key(model)) == set(project.list_image_ids())
    metrics = find_run(project, "run1").scores
    assert metrics["precision"] == 0.75 and metrics["mistakes"]["classes"]["drone"]["false_alarms"] == 6
    assert metrics["slices"]["source"]["validation"]["precision"] == 0.75
    values, thresholds_text = get_summary_metrics(metrics)
    assert (values["precision"], thresholds_text) == (0.75, "confidence 0.5 for drone, 0.16 for bird")
    assert (
        f"Errors at {thresholds_text}"
        in build_evaluation_report(project, evaluate_model(project, "run1")).to_text()
    )
    report = prelabel_images(project, model)
    assert report.proposal_count == 3 and thresholds_text in report.summary

    assert evaluate_run(project, legacy_run).thresholds.get_threshold("drone") == 0.5
    assert simd3("thresholds", legacy_run.weights, "--reset", "--json")["thresholds"] == {
        "drone": 0.71,
        "bird": 0.16,
    }


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("kite=0.5", "no class 'kite'"),
        ("drone=40", "from 0 to 1"),
        ("drone=nan", "from 0 to 1"),
        ("0.4", "CLASS=C"),
    ],
)
def test_an_invalid_threshold_is_rejected(simd3, project, legacy_run, assignment, message):
    evaluate_run(project, legacy_run)
    simd3("thresholds", "run1", assignment, "--project", project.directory, status=1)
    assert message in simd3.errors


def test_setting_thresholds_does_not_modify_an_external_weights_file(simd3, project, legacy_run, tmp_path):
    evaluate_run(project, legacy_run)
    copy = shutil.copyfile(legacy_run.weights, tmp_path / "copy.pt")
    simd3("thresholds", copy, "bird=0.9")
    assert copy.read_bytes() == legacy_run.weights.read_bytes()
    assert evaluate_model(project, copy).to_dict()["thresholds"] == {"drone": 0.71, "bird": 0.9}
    assert find_model(None, legacy_run.weights).thresholds.get_threshold("bird") == 0.16
    assert simd3("thresholds", copy, "--reset", "--json")["thresholds"]["bird"] == 0.16


def test_damaged_metadata_is_reported(legacy_run):
    write_metadata(legacy_run.weights, ModelMetadata({"drone": 0.5}))
    legacy_run.weights.write_bytes(legacy_run.weights.read_bytes().replace(b'"drone": 0.5', b'"drone": 0.6'))
    with pytest.raises(StudioError, match=r"metadata in .*weights\.pt is damaged"):
        read_metadata(legacy_run.weights)


def test_metrics_of_format_4_show_precision_at_their_stated_confidence():
    counts = {"drone": {"labels": 4, "precision": 0.2, "recall": 1.0}, "bird": {"labels": 0}}
    metrics = {"precision": 1, "recall": 0.5, "map50": 0.7, "map50_95": 0.3}
    values, text = get_summary_metrics(metrics | {"mistakes": {"confidence": 0.25, "classes": counts}})
    assert (values, text) == (metrics | {"precision": 0.2, "recall": 1}, "confidence 0.25")


def test_an_undertrained_run_is_compared_with_the_starter(simd3, project, legacy_run):
    update_run(project, legacy_run, settings=legacy_run.settings | {"steps": 5})
    only_drones = [Detection("drone", 0.99, DRONE_BOX.corners)]
    write_predictions(
        project, get_detector_key(get_starter_model()), [(image, only_drones) for image in project.images()]
    )
    metrics = evaluate_run(project, legacy_run).to_dict()
    [note] = [note for note in metrics["notes"] if "only 5 steps" in note]
    assert "mAP50 is 1.000, and the starter's on the same images is 0.500" in note
    assert metrics["starter"]["map50"] == pytest.approx(0.5)
    assert note in build_evaluation_report(project, evaluate_model(project, "run1")).notes
    assert build_runs_table([find_run(project, "run1")]).rows[0][2] == "ended after only 5 steps"
    [run_record] = simd3("runs", project.directory, "--json")
    assert (run_record["status"], run_record["undertrained"]) == ("finished", True)


def test_a_class_named_uav_is_evaluated_as_drone_and_an_unknown_name_is_noted(project, legacy_run):
    model = find_model(project, "run1")
    expected_class_metrics = evaluate_model(project, "run1").to_dict()["classes"]
    store_detections(project, model, "UAV")
    assert evaluate_model(project, "run1").to_dict()["classes"] == expected_class_metrics
    store_detections(project, model, "flyer")
    assert any("no drone" in note and "flyer" in note for note in evaluate_model(project, "run1").notes)


def test_an_onnx_export_contains_thresholds_and_training_record(simd3, trained):
    run = find_run(trained, "run1")
    assert find_model(trained, "run1").thresholds.source == "validation"
    simd3("onnx", "run1", run.onnx_path, "--project", trained.directory)
    digest = compute_model_digest(run.onnx_path)
    simd3("thresholds", "run1", "drone=0.002", "bird=1", "--project", trained.directory)
    exported_path = shutil.copyfile(run.onnx_path, trained.directory.parent / "exported.onnx")
    properties = {entry.key: entry.value for entry in onnx.load(exported_path).metadata_props}
    assert json.loads(properties["thresholds"]) == {"drone": 0.002, "bird": 1}
    assert compute_model_digest(exported_path) == digest

    train_images = trained.images(api.select(trained, splits="train"))
    assert set(read_metadata(exported_path).training_data.contents) >= {
        image.fingerprint for image in train_images
    }
    two_class_images = [
        image for image in train_images if {box.class_id for box in trained.boxes(image.id)} == {DRONE, BIRD}
    ]
    detections = api.detect(exported_path, [trained.file_of(image) for image in two_class_images[:3]])
    assert {(detection["class"], detection["threshold"]) for detection in detections} == {("drone", 0.002)}
    assert min(detection["confidence"] for detection in detections) < 0.25
