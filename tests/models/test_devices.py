from studio.jobs import Job
from studio.models.training_options import TrainingOptions
from studio.train.supervisor import train_detector
from tests.models.torch_checks import call_in_torch_process

# Lists a GPU whose first use fails, as with a driver that is too old.
UNUSABLE_GPU = """
import os
if "YOLO_CONFIG_DIR" in os.environ:
    import torch
    def fail(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old. Please update it.")
    torch.cuda.device_count, torch.cuda.is_available, torch.cuda._lazy_init = lambda: 1, lambda: True, fail
"""
CROPS_PX, FULL_HD_PX = 4 * 128**2, 1920 * 1088
BATCH_SIZES = {
    (80, 132, CROPS_PX, None): 132,
    (80, 132, CROPS_PX, 2000): 62,
    (80, 132, CROPS_PX, 100): 16,
    (8, 24, CROPS_PX, None): 24,
    (80, 132, FULL_HD_PX, 46_000): 16,
    (24, 128, FULL_HD_PX, 46_000): 5,
    (4, 14, FULL_HD_PX, 46_000): 2,
}


def test_the_first_device_that_passes_the_probe_is_selected_and_determines_the_batch_size():
    (
        (
            first_gpu_result,
            second_gpu_result,
            mps_result,
            broken_gpu_result,
            cpu_only_result,
            requested_gpu_result,
            multi_gpu_result,
        ),
        batch_sizes,
    ) = call_in_torch_process(
        "select_with_simulated_devices",
        [
            (2, True, [], None),
            (2, False, ["cuda:0"], None),
            (0, True, [], None),
            (1, True, ["cuda:0", "mps"], None),
            (0, False, [], None),
            (1, False, ["cuda:0"], "0"),
            (2, False, [], "0, 1"),
        ],
        list(BATCH_SIZES),
    )
    assert batch_sizes == list(BATCH_SIZES.values())
    assert [first_gpu_result, second_gpu_result, mps_result, multi_gpu_result] == [
        ("0", None),
        ("1", None),
        ("mps", None),
        ("0,1", None),
    ]
    assert (
        broken_gpu_result[0] == "cpu"
        and "no kernel image is available. Update the NVIDIA driver" in broken_gpu_result[1]
    )
    assert (
        cpu_only_result[0] == "cpu"
        and "RTX 4060" in cpu_only_result[1]
        and "pip install" in cpu_only_result[1]
    )
    assert requested_gpu_result[0] == "error" and requested_gpu_result[1].startswith("CUDA GPU 0 fails")


def test_training_and_detection_fall_back_to_the_cpu_with_a_warning(drawn, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(UNUSABLE_GPU)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    job = Job()
    run = train_detector(drawn, TrainingOptions("compact", minutes=0.01), job)
    assert (run.status, run.settings["trained_on"]) == ("finished", "cpu") and run.scores
    assert job.warnings == [run.settings["device_warning"]]
    assert (
        job.warnings[0].startswith("Using the CPU.") and "driver on your system is too old" in job.warnings[0]
    )
