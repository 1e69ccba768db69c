"""Checks of this machine's prerequisites. Probes that can crash run in a child process."""

import importlib.metadata
import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from studio.capture.airsim.address import Address
from studio.capture.plans.plan import Plan
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.worker import RenderWorkers, WorkerIdle
from studio.errors import StudioError
from studio.jobs import Job
from studio.models.process import start_ultralytics_process
from studio.processes import ProcessGroup, WorkerResult, count_usable_cores
from studio.workflows.airsim_check import check_airsim
from studio.workflows.display import require_display

LOW_DISK_GB = 2
_CONFLICTING_PACKAGES = (
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
    "ultralytics",
)


@dataclass(frozen=True)
class CheckResult:
    """The result of one prerequisite check.

    `state` is "ok", "note" for a limitation, or "problem" if capture or training cannot run.
    """

    subject: str
    state: Literal["ok", "note", "problem"]
    detail: str

    def to_dict(self) -> dict[str, str]:
        return {"subject": self.subject, "state": self.state, "detail": self.detail}


ProbeResult = tuple[str, list[str]]  # a description, and limitations


def check_prerequisites(
    simulator: str = "builtin",
    plan: Plan | None = None,
    job: Job | None = None,
    project_directory: Path | None = None,
) -> list[CheckResult]:
    """Check this machine's prerequisites, and return the results.

    If `simulator` is an AirSim address, that server is checked instead of OpenGL, with the rig of `plan` and
    the AirSim roles of `project_directory`.
    """
    job = job or Job()
    rendering_probe: dict[str, Callable[[], ProbeResult]] = {"OpenGL": _check_opengl}
    if simulator != "builtin":
        address = Address.parse(simulator)
        rendering_probe = {
            "AirSim": partial(check_airsim, address, plan or load_plan(), project_directory, job)
        }
    probes: dict[str, Callable[[], ProbeResult]] = {
        "Python": _check_python,
        "Packages": _check_packages,
        **rendering_probe,
        "Training": _check_training,
        "Window": _check_window,
        "Disk": _check_disk,
    }
    results: list[CheckResult] = []
    for check_name, probe in probes.items():
        job.raise_if_stopping()
        job.report_progress("Checking", len(results), len(probes), check_name)
        try:
            description, limitations = probe()
        except (StudioError, RuntimeError) as error:
            results.append(
                CheckResult(check_name, "note" if check_name in ("Window", "Disk") else "problem", str(error))
            )
        else:
            detail = f"{description}. {' '.join(limitations)}" if limitations else description
            results.append(CheckResult(check_name, "note" if limitations else "ok", detail))
    return results


def _check_python() -> ProbeResult:
    return f"{platform.python_version()} on {platform.system()}, {count_usable_cores()} cores", []


def _check_packages() -> ProbeResult:
    for name in _CONFLICTING_PACKAGES:
        if any(importlib.metadata.distributions(name=name)):
            raise StudioError(
                f"{name} overwrites the studio's own packages. Install the studio in a fresh environment."
            )
    return f"one OpenCV, headless {importlib.metadata.version('opencv-python-headless')}", []


def _check_opengl() -> ProbeResult:
    with RenderWorkers() as pool:
        pool.start_worker()
        return pool.wait_for_message(WorkerIdle, Job()).renderer, []


def _check_training() -> ProbeResult:
    job = Job(on_warning=lambda _: None)
    try:
        with start_ultralytics_process("training", "studio.models.network.devices:describe_hardware") as (
            processes,
            _,
        ):
            return processes.wait_for_message(WorkerResult, job).result, list(job.warnings)
    except RuntimeError as error:
        raise StudioError(f"Ultralytics does not start ({error}). Reinstall the studio with pip.") from error


def _check_window() -> ProbeResult:
    require_display()
    try:
        with ProcessGroup("window") as processes:
            processes.start("studio.ui.application:describe_display")
            return processes.wait_for_message(WorkerResult, Job()).result, []
    except (StudioError, RuntimeError) as error:
        raise StudioError(
            "Qt cannot open the display. On Debian or Ubuntu, scripts/install adds the libraries it needs."
        ) from error


def _check_disk() -> ProbeResult:
    free_gb = shutil.disk_usage(Path.cwd()).free / 1e9
    if free_gb < LOW_DISK_GB:
        raise StudioError(
            f"Only {free_gb:.1f} GB is free here, and 3,000 images take about 1 GB. Free some space."
        )
    return f"{free_gb:,.0f} GB free here", []
