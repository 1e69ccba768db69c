"""The rate and GPU utilization of a short run, and the agreement of its loss and gradient with the CPU's."""

import time
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.support.gpu.common import GpuMonitor, Setup, compute_rate
from studio.dataset.database.project import Project
from studio.jobs import Job, Progress
from studio.models.runs import Run, list_runs
from studio.models.training_options import TrainingOptions
from studio.train.data.samples import TrainingSample
from studio.train.supervisor import train_detector

CASES = {
    "default": TrainingOptions(),
    "paper": TrainingOptions("yolov5m", "paper"),
    "c3b-a": TrainingOptions("yolov5m-c3b-a", "paper"),
    "c3b-b": TrainingOptions("yolov5m-c3b-b", "paper"),
}
COMPARED_IMAGE_COUNT, COMPARED_CROP_PX = 4, 128


def measure_run(setup: Setup, project: Project, options: TrainingOptions) -> Run:
    samples: list[tuple[float, float]] = []

    def record_step(progress: Progress) -> None:
        if progress.stage == "Training":
            samples.append((time.monotonic(), len(samples)))

    start_time = time.monotonic()
    try:
        with GpuMonitor() as monitor:
            run = train_detector(project, options, Job(record_step), final_evaluation=False)
    except Exception:
        print((list_runs(project)[0].directory / "training.log").read_text(errors="replace")[-1500:])
        raise
    warm_samples, settings = samples[len(samples) // 5 :], run.settings
    step_rate, crop_px = compute_rate(warm_samples), settings["window_px"]
    print(
        f"  {settings['model']} on device {settings['trained_on']}, "
        f"{f'{crop_px} px crops' if crop_px else 'whole images'}, batch {settings['frames_per_batch']}: "
        f"{settings['loader_workers']} loader workers, "
        f"first step after {samples[0][0] - start_time:.0f} s, {len(samples)} steps, "
        f"{step_rate:.1f} steps/s, {step_rate * settings['frames_per_batch']:.0f} images/s; "
        f"{monitor.describe(warm_samples[0][0], warm_samples[-1][0])}"
    )
    losses = [point["loss"] for point in run.curve]
    print(f"  loss by epoch {np.round(losses, 2)}, mAP50 {run.curve[-1]['map50']:.3f}")
    setup.check("epochs with a non-finite loss", (~np.isfinite(losses)).sum(), maximum=0)
    if not setup.is_cpu:
        setup.check("runs on the CPU", settings["trained_on"] == "cpu", maximum=0)
    return run


def build_batch(project: Project) -> dict:
    from studio.train.data.config import NO_AUGMENTATION
    from studio.train.data.dataset import CropDataset

    images = project.images()
    samples = [
        TrainingSample(project.file_of(image), project.boxes(image.id), project.classes())
        for image in images[:: len(images) // COMPARED_IMAGE_COUNT]
    ]
    dataset = CropDataset(samples, COMPARED_CROP_PX, len(project.classes()), NO_AUGMENTATION, training=False)
    return dataset.collate_fn([dataset[index] for index in range(COMPARED_IMAGE_COUNT)])


def compute_gradient(model: Any, batch: dict, device: str, dtype: Any = None) -> tuple[float, Any]:
    """Return the loss of `batch` and its flattened gradient, with autocast to `dtype` if that is given."""
    import torch

    from studio.models.network.devices import get_memory_format
    from studio.train.network.loss import MaskedLoss

    model = deepcopy(model).to(device, memory_format=get_memory_format(device)).train().requires_grad_()
    batch = {key: value.to(device) for key, value in batch.items() if torch.is_tensor(value)}
    with torch.autocast(torch.device(device).type, dtype) if dtype else nullcontext():
        predictions = model.predict(batch["img"] / 255)
    (loss := MaskedLoss(model)(predictions, batch)[0].sum()).backward()
    gradients = [tensor.grad.flatten() for tensor in model.parameters() if tensor.grad is not None]
    return loss.item(), torch.cat(gradients).cpu().double()


def compare_gradients(setup: Setup, weights_path: Path, batch: dict) -> None:
    import torch
    from ultralytics.cfg import get_cfg

    from studio.models.network.devices import select_hardware
    from studio.models.network.weights import load_weights

    model, hardware = load_weights(weights_path)[0], select_hardware()
    model.args = get_cfg()
    torch.backends.cudnn.allow_tf32 = False
    expected_loss, expected_gradient = compute_gradient(model, batch, "cpu")
    loss, gradient = compute_gradient(model, batch, hardware.torch_device)
    setup.check("relative error of the float32 loss", abs(loss / expected_loss - 1), maximum=0.005)
    gradient_error = ((gradient - expected_gradient).norm() / expected_gradient.norm()).item()
    setup.check("relative error of the float32 gradient", gradient_error, maximum=0.05)
    if dtype := hardware.autocast_dtype:
        loss = compute_gradient(model, batch, hardware.torch_device, dtype)[0]
        setup.check(f"relative error of the {dtype} loss", abs(loss / expected_loss - 1), maximum=0.1)


def run_check(setup: Setup, case_name: str) -> None:
    options = replace(CASES[case_name], minutes=setup.training_s / 60)
    if setup.is_cpu:
        options = replace(options, model=options.model.replace("v5m", "v5n"), minutes=0.05, batch=2)
    with setup.open_project() as project:
        run = measure_run(setup, project, options)
        compare_gradients(setup, run.weights, build_batch(project))
