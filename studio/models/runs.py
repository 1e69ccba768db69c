"""Training runs: their records, directories and status changes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from filelock import FileLock, Timeout

from studio.dataset.database.classes import get_current_class_names
from studio.dataset.database.project import Project
from studio.dataset.database.runs import (
    RunChanges,
    RunRow,
    get_run_key,
    get_stored_status,
    insert_run_row,
    list_run_rows,
    update_run_row,
)
from studio.dataset.database.selection import Selection
from studio.dataset.database.snapshots import get_snapshot_image_ids, have_labels_changed, save_snapshot_ids
from studio.dataset.records import get_timestamp
from studio.errors import StudioError
from studio.models.architectures import ARCHITECTURES

ACTIVE_STATUSES = ("training", "pausing", "stopping")
WEIGHTS_NAME, ONNX_NAME = "weights.pt", "weights.onnx"
MIN_USEFUL_STEPS = 50  # optimizer steps; the default run takes about a thousand on two CPU cores


@dataclass(frozen=True)
class Run(RunRow):
    """A training run. `scores` holds the metrics of its latest evaluation.

    `status` is queued, one of `ACTIVE_STATUSES`, paused, finished, stopped, failed, or interrupted if its
    process was killed.
    """

    labels_changed: bool | None  # None if they were not compared
    directory: Path
    # The current names of the project's renamed and merged classes, keyed by former name.
    current_class_names: dict[str, str] = field(default_factory=dict)
    parent_name: str | None = None  # the current name of the run that it starts from, if that still exists

    @property
    def key(self) -> str:
        """The initial name, which a rename does not change. Stored references to the run use it."""
        return get_run_key(self.id)

    @property
    def weights(self) -> Path:
        return self.directory / WEIGHTS_NAME

    @property
    def onnx_path(self) -> Path:
        return self.directory / ONNX_NAME

    @property
    def is_undertrained(self) -> bool:
        """Whether the run ended after fewer than MIN_USEFUL_STEPS optimizer steps."""
        steps = self.settings.get("steps", MIN_USEFUL_STEPS)
        return self.status in ("finished", "stopped") and steps < MIN_USEFUL_STEPS

    @property
    def status_text(self) -> str:
        if self.status == "finished" and self.is_undertrained:
            return f"ended after only {self.format_steps()}"
        return self.status

    def format_steps(self) -> str:
        return f"{self.settings['steps']:,} step" + "s" * (self.settings["steps"] != 1)

    @property
    def checkpoint_path(self) -> Path:
        """The file from which training resumes. It is deleted when the run finishes or is stopped."""
        return self.directory / "checkpoint.pt"

    @property
    def model(self) -> str:
        name = self.settings.get("architecture") or self.settings["model"]
        return name if name in ARCHITECTURES else f"from {self.parent_name or Path(name).name}"

    @property
    def selection(self) -> Selection:
        return Selection.from_dict(self.settings["selection"])

    @property
    def is_resumable(self) -> bool:
        """Whether training can start or continue.

        A run with weights but no checkpoint is not resumable, because a restart would overwrite the weights.
        """
        is_waiting = self.status in ("queued", "paused", "interrupted", "failed")
        return is_waiting and (self.checkpoint_path.is_file() or not self.weights.is_file())


def create_activity_lock(directory: Path) -> FileLock:
    """Return the file lock that is held while a run trains. The system releases it when its process exits."""
    return FileLock(directory / ".training.lock", timeout=3)


def add_run(project: Project, image_ids: Sequence[int], settings: dict[str, Any], status: str) -> Run:
    """Store and return a new run with a dataset snapshot of `image_ids`, and create its directory."""
    with project.transaction():
        # A database that was restored from a backup lacks the later runs, whose directories remain.
        matches = (re.fullmatch(r"run(\d{1,9})", path.name) for path in project.directory.glob("runs/*"))
        run_id = 1 + max([project.get_last_id("runs"), *(int(match[1]) for match in matches if match)])
        name, snapshot_id = get_run_key(run_id), save_snapshot_ids(project, image_ids)
        insert_run_row(
            project, RunRow(run_id, name, get_timestamp(), status, settings, [], None, snapshot_id)
        )
        (project.directory / "runs" / name).mkdir(parents=True, exist_ok=True)
    return find_run(project, name)


def update_run(project: Project, run: Run, **changes: Unpack[RunChanges]) -> None:
    update_run_row(project, run.id, changes)


def list_runs(project: Project, name: str | None = None, compare_labels: bool = True) -> list[Run]:
    """Return all runs, newest first, or only the run whose name or key is `name`.

    `compare_labels` sets each run's `labels_changed`, which is slow in a large project.
    """
    runs, current_class_names = [], get_current_class_names(project)
    for row in list_run_rows(project, name):
        directory, status = project.directory / "runs" / get_run_key(row.id), row.status
        if status in ACTIVE_STATUSES and (project.read_only or not _is_locked(directory)):
            # The run may have ended normally since the row was read.
            status = get_stored_status(project, row.id)
            status = "interrupted" if status in ACTIVE_STATUSES else status
        labels_changed = have_labels_changed(project, row.snapshot_id) if compare_labels else None
        parent_rows = list_run_rows(project, key) if (key := row.settings.get("parent")) else []
        parent_name = parent_rows[0].name if parent_rows else None
        runs.append(
            Run(
                **vars(replace(row, status=status)),
                labels_changed=labels_changed,
                directory=directory,
                current_class_names=current_class_names,
                parent_name=parent_name,
            )
        )
    return runs


def find_run(project: Project, name: str) -> Run:
    if runs := list_runs(project, name):
        return runs[0]
    names = ", ".join(run.name for run in list_runs(project)) or "none"
    raise StudioError(f"'{name}' is not among this project's runs: {names}.")


def pause_run(project: Project, name: str) -> None:
    """Pause the training or queued run `name`, which may belong to another process."""
    with project.transaction():
        run = find_run(project, name)
        if run.status not in ("training", "queued"):
            raise StudioError(f"{name} is {run.status}, so it cannot be paused.")
        update_run(project, run, status="pausing" if run.status == "training" else "paused")


def stop_run(project: Project, name: str) -> None:
    """End the run `name` permanently, and keep its weights."""
    with project.transaction():
        run = find_run(project, name)
        if run.status in ("finished", "stopped"):
            raise StudioError(f"{name} is already {run.status}.")
        update_run(project, run, status="stopping" if run.status in ACTIVE_STATUSES else "stopped")
    if run.status not in ACTIVE_STATUSES:
        run.checkpoint_path.unlink(missing_ok=True)


def get_trained_image_ids(project: Project, run: Run | None) -> set[int]:
    """Return the train image ids in the snapshots of `run` and of the runs that it was fine-tuned from."""
    image_ids: set[int] = set()
    while run:
        image_ids |= get_snapshot_image_ids(project, run.snapshot_id, "train")
        parents = list_runs(project, run.settings.get("parent") or run.settings["model"])
        run = next((parent for parent in parents if parent.id < run.id), None)
    return image_ids


def _is_locked(directory: Path) -> bool:
    try:
        with create_activity_lock(directory).acquire(blocking=False):
            return False
    except Timeout:
        return True
