"""Child processes that run models offline, isolated from the user's Ultralytics settings."""

import os
import pkgutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from studio.errors import StudioError
from studio.jobs import Job, suspend_garbage_collection
from studio.processes import (
    ParentConnection,
    ProcessGroup,
    WorkerProcess,
    WorkerResult,
    count_usable_cores,
    lower_priority,
)

OUT_OF_MEMORY_MESSAGE = (
    "The {task_name} process ran out of memory. "
    "Close other programs, or choose a smaller model, batch or image."
)
MODEL_ENVIRONMENT = {
    "YOLO_OFFLINE": "true",  # no analytics, name look-ups or update checks
    "YOLO_AUTOINSTALL": "false",
    "ULTRALYTICS_SAFE_LOAD": "true",  # opening a weights file runs no code
    "ULTRALYTICS_API_KEY": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",  # operators that MPS lacks run on the CPU
    # By default an OpenMP thread spins for milliseconds at a barrier, which is very slow on shared cores.
    "GOMP_SPINCOUNT": "5000",
    "NO_COLOR": "1",
}
_DISABLED_SETTINGS = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune", "tensorboard", "wandb")
# There is no common exception type. These are torch's messages (GPU, POSIX CPU, Windows CPU) and OpenCV's.
_OUT_OF_MEMORY_PATTERNS = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "Insufficient memory",
)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="simd3-", ignore_cleanup_errors=True) as temporary_directory:
        yield Path(temporary_directory)


@contextmanager
def start_model_process(
    task_name: str,
    function: str,
    *arguments: object,
    log_path: Path | None = None,
    directory: Path | None = None,
    is_low_priority: bool = True,
) -> Iterator[tuple[ProcessGroup, WorkerProcess]]:
    """Call `function` in a child process, by default at low priority, and yield (process group, worker).

    The child's working directory is `directory`, or a temporary directory if that is None. `function` must
    call `configure_ultralytics` before it imports Ultralytics.
    """
    with create_temporary_directory() as temporary_directory:
        environment = {
            "YOLO_CONFIG_DIR": str(directory or temporary_directory),
            "OMP_NUM_THREADS": str(count_usable_cores()),
        }
        with ProcessGroup(task_name, MODEL_ENVIRONMENT | environment, log_path) as processes:
            entry_point = f"{__name__}:run_entry_point"
            yield processes, processes.start(entry_point, task_name, function, arguments, is_low_priority)


def start_ultralytics_process(
    task_name: str,
    function: str,
    *arguments: object,
    log_path: Path | None = None,
    directory: Path | None = None,
) -> AbstractContextManager[tuple[ProcessGroup, WorkerProcess]]:
    """Return a `start_model_process` context that configures Ultralytics before importing `function`."""
    entry_point = f"{__name__}:call_with_ultralytics"
    return start_model_process(
        task_name, entry_point, function, *arguments, log_path=log_path, directory=directory
    )


def run_in_ultralytics_process(task_name: str, function: str, *arguments: object, job: Job) -> Any:
    with start_ultralytics_process(task_name, function, *arguments) as (processes, _):
        return processes.wait_for_message(WorkerResult, job).result


def is_out_of_memory_message(text: str) -> bool:
    return any(pattern in text for pattern in _OUT_OF_MEMORY_PATTERNS)


def run_entry_point(
    parent: ParentConnection,
    task_name: str,
    function: str,
    arguments: tuple[object, ...],
    is_low_priority: bool = True,
) -> object:
    """Call `function` with `arguments` in the child process, and return its result.

    An out-of-memory error is raised as a `StudioError` that names `task_name`.
    """
    os.chdir(os.environ["YOLO_CONFIG_DIR"])
    parent.cleanup = _kill_descendants
    if is_low_priority:  # the preview and the annotator must stay responsive
        lower_priority()
    try:
        with suspend_garbage_collection():
            entry_point = pkgutil.resolve_name(function)
        return entry_point(parent, *arguments)
    except Exception as error:
        if is_out_of_memory_message(str(error)):
            raise StudioError(OUT_OF_MEMORY_MESSAGE.format(task_name=task_name)) from error
        raise


def configure_ultralytics() -> None:
    """Disable Ultralytics' analytics and experiment loggers."""
    settings = import_module("ultralytics.utils").SETTINGS
    settings.update({name: False for name in _DISABLED_SETTINGS if name in settings})


def call_with_ultralytics(parent: ParentConnection, function: str, *arguments: object) -> object:
    with suspend_garbage_collection():  # it would take a seventh of the time to import torch
        configure_ultralytics()
        entry_point = pkgutil.resolve_name(function)
    return entry_point(parent, *arguments)


def _kill_descendants() -> None:
    """Kill the data loader workers and the distributed training workers."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()
