import os
import pickle
import subprocess
import sys

import psutil
import pytest

from studio.dataset.database.selection import Selection
from studio.errors import StudioError
from studio.evaluation.evaluator import evaluate_model
from studio.inference.files import export_onnx
from studio.jobs import Job
from studio.models.registry import find_model
from studio.models.runs import find_run, list_runs, stop_run, update_run
from studio.models.training_options import TrainingOptions
from studio.review.editor import Editor
from studio.train.supervisor import create_run, train_detector, train_queue, train_run
from tests.models.torch_checks import call_in_torch_process
from tests.samples import add_layout, read_file_contents

NETWORK_RECORDER = """
import os, sys
log = os.environ["NETWORK_LOG"]
open(log, "a").write("recording\\n")
def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        open(log, "a").write(f"{event} {arguments}\\n")
        raise OSError("this test is offline")
sys.addaudithook(block_network)
"""


@pytest.fixture
def backbone_path(tmp_path, monkeypatch):
    """Provide the path of a ResNet-18 weights file with random values."""
    monkeypatch.setenv("SIMD3_PRETRAINED", str(tmp_path))
    call_in_torch_process("write_backbone", tmp_path / "resnet18.safetensors")
    return tmp_path / "resnet18.safetensors"


def test_training_fine_tuning_and_evaluation_are_offline_and_do_not_modify_images(
    drawn, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(NETWORK_RECORDER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("NETWORK_LOG", str(tmp_path / "network.log"))
    images = read_file_contents(drawn.directory / "images")

    run = train_detector(drawn, TrainingOptions("compact", epochs=2))
    assert (run.status, [point["epoch"] for point in run.curve]) == ("finished", [1, 2])
    assert run.scores["images"] == sum(image.split == "val" for image in drawn.images())
    fine_tuned_run = train_detector(drawn, TrainingOptions(run.name, epochs=1), final_evaluation=False)
    assert fine_tuned_run.curve[0]["loss"] < run.curve[0]["loss"]
    assert "was trained on" in evaluate_model(drawn, fine_tuned_run.weights, "train").notes[0]
    assert (run.model, run.settings["seed"], fine_tuned_run.settings["parent"]) == ("compact", 0, run.name)
    assert run.settings["ultralytics"] and run.settings["torch"] and not run.checkpoint_path.exists()

    assert set((tmp_path / "network.log").read_text().splitlines()) == {"recording"}
    assert read_file_contents(drawn.directory / "images") == images
    assert not list_runs(drawn)[0].labels_changed
    Editor(drawn).add_box(drawn.list_image_ids()[0], 0, (1, 1, 9, 9))
    assert list_runs(drawn)[0].labels_changed


def test_a_stop_keeps_weights_that_stock_ultralytics_runs_at_image_size(drawn, tmp_path):
    def request_stop(progress):
        if progress.stage == "Training" and find_run(drawn, "run1").status == "training":
            stop_run(drawn, "run1")

    job = Job(request_stop)
    run = train_detector(drawn, TrainingOptions("yolo26n-p2"), job)
    assert (run.status, run.is_resumable, run.checkpoint_path.exists()) == ("stopped", False, False)
    (tmp_path / "weights.pt").write_bytes(run.weights.read_bytes())
    script = "from ultralytics import YOLO; m = YOLO('weights.pt'); print(m.overrides['imgsz'], m.names)"
    environment = {**os.environ, "YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert output.splitlines()[-1] == "320 {0: 'drone', 1: 'bird'}"


def test_c3b_survives_a_pause_a_crash_fine_tuning_and_export(drawn, tmp_path):
    pausing_job = Job(lambda progress: "epoch 2" in progress.note and pausing_job.stop())
    run = train_detector(drawn, TrainingOptions("yolov5n-c3b-b", epochs=3, batch=4), pausing_job)
    assert (run.status, run.settings["cbam_modules"]) == ("paused", 11)
    steps, first_point = run.settings["steps"], run.curve[0]

    crashing_job = Job(lambda progress: progress.stage == "Training" and kill_children())
    with pytest.raises(StudioError, match="training process ended unexpectedly"):
        train_run(drawn, run.name, crashing_job)
    assert find_run(drawn, run.name).status == "failed"

    run = train_run(drawn, run.name, Job(), final_evaluation=False)
    assert (run.status, [point["epoch"] for point in run.curve]) == ("finished", [1, 2, 3])
    assert run.curve[0] == first_point and run.curve[-1]["loss"] < first_point["loss"]
    assert run.settings["steps"] > steps and run.settings["cbam_modules"] == 11

    paper = TrainingOptions(run.name, "paper", epochs=1, selection=Selection(min_size=20))
    fine_tuned_run = train_detector(drawn, paper, final_evaluation=False)
    assert (fine_tuned_run.settings["cbam_modules"], fine_tuned_run.settings["window_px"]) == (11, None)

    exported_path = export_onnx(find_model(drawn, run.name), tmp_path / "c3b.onnx")
    assert exported_path.read_bytes().count(b"attention.spatial.weight") >= 11


def kill_children():
    for child in psutil.Process().children():
        child.kill()


def test_the_queue_runs_in_order_and_continues_after_a_failure(drawn, backbone_path):
    create_run(drawn, TrainingOptions("compact", device="70,71"))
    create_run(drawn, TrainingOptions("compact"))
    stop_run(drawn, "run2")
    create_run(drawn, TrainingOptions("resnet18-frozen", minutes=0.01))
    job = Job(lambda progress: progress.stage == "Loading the detector" and job.stop())
    with pytest.raises(StudioError, match=r"^run1: There is no device '70,71'"):
        train_queue(drawn, job)
    assert [run.status for run in list_runs(drawn)] == ["finished", "stopped", "failed"]

    run = find_run(drawn, "run3")
    assert run.model == "resnet18-frozen"
    assert (
        call_in_torch_process("compute_backbone_difference", run.weights, backbone_path) < 0.002
    )  # the rounding error of float16


def test_fine_tuning_on_synthetic_images_changes_only_the_heads(trained):
    weights_paths = (find_model(trained, name).path for name in ("starter", "run1"))
    changed_layers = call_in_torch_process("list_changed_layers", *weights_paths)
    assert {"model.5", "proposer.model.5"} <= changed_layers
    assert not {"model.1", "proposer.model.1"} & changed_layers


def test_fine_tuning_on_synthetic_images_saves_an_average_with_the_starter(captured):
    job = Job(lambda progress: "epoch 2" in progress.note and job.stop())
    run = train_detector(captured, TrainingOptions(epochs=9), job)
    paths = find_model(None, "starter").path, run.weights, run.checkpoint_path
    assert call_in_torch_process("compute_change_ratio", *paths) == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(("second_class", "expected_shift"), [("bird", 0.25), ("kite", 1)])
def test_weights_are_interpolated_only_between_models_with_the_same_classes(second_class, expected_shift):
    path, class_names = find_model(None, "starter").path, {0: "drone", 1: second_class}
    shift = call_in_torch_process("interpolate_shifted_copy", path, 0.75, class_names)
    assert shift == pytest.approx(expected_shift, abs=1e-4)


def test_running_out_of_memory_raises_an_error_with_a_remedy():
    with pytest.raises(StudioError, match=r"ran out of memory\. Close other programs"):
        call_in_torch_process("allocate_excessive_memory")


def test_a_run_whose_process_was_killed_can_be_resumed(captured):
    run = create_run(captured, TrainingOptions())
    update_run(captured, run, status="training")
    assert (find_run(captured, run.name).status, find_run(captured, run.name).is_resumable) == (
        "interrupted",
        True,
    )


def test_network_sizes_and_zero_gradients_for_unannotated_classes():
    sizes, gradients, requested_weights = call_in_torch_process("measure_sizes_and_gradients")
    assert {name: (size["parameters"], size["cbam_modules"]) for name, size in sizes.items()} == {
        "yolov5m": (25_066_294, 0),
        "yolov5m-c3b-a": (14_995_554, 22),
        "yolov5m-c3b-b": (25_195_746, 22),
    }
    assert [size["gflops"] for size in sizes.values()] == [64.4, 38.5, 64.6]
    assert gradients["both"][0] > 0 and gradients["both"][1] > 0
    assert gradients["drone only"][0] > 0 and gradients["drone only"][1] == 0
    assert requested_weights == [None]  # an untrusted config cannot make torchvision download


def test_invalid_training_requests_raise_errors_that_name_the_cause(project):
    with pytest.raises(StudioError, match="no images to train on"):
        train_detector(project)
    add_layout(project, "sky", boxes=[])
    with pytest.raises(StudioError, match="train split has no labels"):
        train_detector(project)
    with pytest.raises(StudioError, match=r"no model 'yolo99'.*compact"):
        train_detector(project, TrainingOptions("yolo99"))
    with pytest.raises(StudioError, match="simd3 download resnet18"):
        train_detector(project, TrainingOptions("resnet18"))
    assert list_runs(project) == []


def test_opening_a_weights_file_runs_no_code(captured, tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "foreign.pt").write_bytes(pickle.dumps(DirectoryCreator(), protocol=2))
    with pytest.raises(StudioError, match=r"foreign\.pt is not an Ultralytics weights file"):
        evaluate_model(captured, tmp_path / "foreign.pt")
    assert not (tmp_path / "ran").exists()
