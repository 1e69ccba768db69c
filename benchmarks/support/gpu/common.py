"""The inputs, tolerance checks and GPU monitoring that the parts of `gpu.check` share."""

import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from studio.dataset.database.project import Project
from studio.inference.detector import Detector
from studio.models.registry import get_starter_model

SAMPLE_INTERVAL_MS = 200


@dataclass(frozen=True)
class Setup:
    """With `is_cpu`, the CPU stands in for the GPU, and every size is tiny."""

    directory: Path
    is_cpu: bool
    image_count: int
    training_s: float
    failures: list[str] = field(default_factory=list)

    @property
    def capture_directory(self) -> Path:
        return self.directory / "capture"

    @property
    def reference_directory(self) -> Path:
        return self.directory / "reference"

    def open_project(self) -> Project:
        """Return the timed capture or, if rendering has failed or has not run, the small reference."""
        if self.capture_directory.is_dir():
            return Project(self.capture_directory)
        print("  There is no full-size capture, so this part uses the small images of `reference`.")
        return Project(self.reference_directory)

    def check(self, name: str, value: float, minimum: float = -np.inf, maximum: float = np.inf) -> None:
        """Print `value` with its limit, and record a failure if it is out of range or NaN."""
        limit = f"at least {minimum:g}" if np.isfinite(minimum) else f"at most {maximum:g}"
        is_in_range = minimum <= value <= maximum
        print(f"  {'ok' if is_in_range else 'FAILED'}: {name} {value:.4g} ({limit})")
        if not is_in_range:
            self.failures.append(name)


def load_reference_detector() -> Detector:
    """Return a detector that runs the starter with torch in float32 on the CPU."""
    from studio.inference.torch_runtime import build_torch_detector, load_for_inference

    return build_torch_detector(load_for_inference(get_starter_model().path, "cpu"))


def compute_rate(samples: Sequence[tuple[float, float]]) -> float:
    """Return the slope between the first and the last (time, count) of `samples`."""
    (start_time, start_count), (end_time, end_count) = samples[0], samples[-1]
    return (end_count - start_count) / max(end_time - start_time, 1e-9)


class GpuMonitor:
    """Samples the first GPU's utilization and memory with `nvidia-smi`, where that is installed."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, ...]] = []
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        if program := shutil.which("nvidia-smi"):
            query = "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits"
            command = [program, "--id=0", *query, f"--loop-ms={SAMPLE_INTERVAL_MS}"]
            self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            threading.Thread(target=self._read_samples, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _read_samples(self) -> None:
        for line in self._process.stdout:
            if all(value.strip().isdigit() for value in line.split(",")):
                self._samples.append((time.monotonic(), *map(float, line.split(","))))

    def describe(self, start_time: float = 0, end_time: float = np.inf) -> str:
        rows = np.array([sample[1:] for sample in self._samples if start_time <= sample[0] <= end_time])
        if not len(rows):
            return "GPU utilization not measured"
        return (
            f"GPU {rows[:, 0].mean():.0f} % busy (median {np.median(rows[:, 0]):.0f} %), "
            f"{rows[:, 1].max() / 1024:.1f} GB"
        )
