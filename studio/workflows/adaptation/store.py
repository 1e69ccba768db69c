"""The adaptations of a project, each in `adaptations/NAME`, and the user's corrections to them."""

import math
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from studio.capture.footage.records import MAX_HORIZON, MIN_HORIZON
from studio.capture.scene.rig import MAX_FOV_DEG, MIN_FOV_DEG
from studio.dataset.database.project import Project
from studio.dataset.files import write_atomic
from studio.errors import StudioError
from studio.workflows.adaptation.records import Adaptation, Verdict

DIRECTORY_NAME, RECORD_NAME = "adaptations", "adaptation.json"
HORIZON_RANGE, FIELD_OF_VIEW_RANGE_DEG = (MIN_HORIZON, MAX_HORIZON), (MIN_FOV_DEG, MAX_FOV_DEG)


Record = TypeVar("Record", bound=BaseModel)


def read_record(path: Path, record_type: type[Record]) -> Record:
    try:
        return record_type.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError) as error:
        raise StudioError(
            f"{path} is damaged or missing. Delete this adaptation's directory, and adapt again."
        ) from error


def write_record(path: Path, record: BaseModel) -> None:
    write_atomic(path, record.model_dump_json().encode())


def get_adaptation_directory(project: Project, name: str) -> Path:
    return project.directory / DIRECTORY_NAME / name


def list_adaptations(project: Project) -> list[Adaptation]:
    """Return the project's readable adaptations, newest first."""
    adaptations = []
    for path in (project.directory / DIRECTORY_NAME).glob(f"*/{RECORD_NAME}"):
        with suppress(StudioError):
            adaptations.append(load_adaptation(project, path.parent.name))
    return sorted(adaptations, key=lambda item: (item.created, len(item.name), item.name), reverse=True)


def load_adaptation(project: Project, name: str) -> Adaptation:
    path = get_adaptation_directory(project, name) / RECORD_NAME
    if Path(name).name != name or name == ".." or not path.is_file():
        raise StudioError(f"This project has no adaptation '{name}'.")
    return read_record(path, Adaptation).replace(name=name)


def save_adaptation(project: Project, adaptation: Adaptation) -> None:
    project.require_writable()
    directory = get_adaptation_directory(project, adaptation.name)
    directory.mkdir(parents=True, exist_ok=True)
    write_record(directory / RECORD_NAME, adaptation)


def update_adaptation(project: Project, name: str, change: Callable[[Adaptation], Adaptation]) -> Adaptation:
    """Store and return `change` of the stored record. Concurrent updates do not overwrite each other."""
    project.require_writable()
    load_adaptation(project, name)
    with FileLock(get_adaptation_directory(project, name) / ".record.lock"):
        save_adaptation(project, adaptation := change(load_adaptation(project, name)))
    return adaptation


def lock_adaptation(project: Project, name: str) -> AbstractContextManager[object]:
    """Acquire and return the lock that is held while the adaptation `name` runs."""
    project.require_writable()
    (project.directory / DIRECTORY_NAME).mkdir(exist_ok=True)
    try:
        return FileLock(project.directory / DIRECTORY_NAME / f".{name}.lock").acquire(blocking=False)
    except Timeout:
        raise StudioError(f"The adaptation {name} is running. Stop it, or wait until it ends.") from None


def delete_adaptation(project: Project, name: str) -> None:
    """Delete the record and the recording of the adaptation `name`. Its sources and runs remain."""
    load_adaptation(project, name)
    with lock_adaptation(project, name):
        shutil.rmtree(get_adaptation_directory(project, name))


def check_view(horizon: float | None, field_of_view_deg: float | None) -> None:
    for label, value, (low, high) in (
        ("horizon, as a fraction of the height,", horizon, HORIZON_RANGE),
        ("field of view, in degrees,", field_of_view_deg, FIELD_OF_VIEW_RANGE_DEG),
    ):
        if value is not None and not (math.isfinite(value) and low <= value <= high):
            raise StudioError(f"The {label} must be from {low:g} to {high:g}, not {value:g}.")


def set_view(
    project: Project, name: str, horizon: float | None, field_of_view_deg: float | None
) -> Adaptation:
    """Correct the view of the adaptation `name`, for its next run. None leaves a value unchanged."""
    check_view(horizon, field_of_view_deg)
    values = {"horizon": horizon, "field_of_view_deg": field_of_view_deg}

    def apply_correction(adaptation: Adaptation) -> Adaptation:
        if not adaptation.view:
            raise StudioError(f"The footage of {name} has not been analyzed yet. Resume it first.")
        view = adaptation.view.replace(**{key: value for key, value in values.items() if value is not None})
        return _apply_change(adaptation, adaptation.replace(view=view))

    return update_adaptation(project, name, apply_correction)


def set_verdict(project: Project, name: str, track_id: int, verdict: Verdict | None) -> Adaptation:
    """Record what the doubtful track `track_id` is, for the next run of the adaptation `name`."""

    def apply_verdict(adaptation: Adaptation) -> Adaptation:
        if all(track.id != track_id for track in adaptation.doubtful_tracks):
            raise StudioError(f"The adaptation {name} has no doubtful track {track_id}.")
        tracks = [
            track.replace(verdict=verdict) if track.id == track_id else track
            for track in adaptation.doubtful_tracks
        ]
        return _apply_change(adaptation, adaptation.replace(doubtful_tracks=tracks))

    return update_adaptation(project, name, apply_verdict)


def _apply_change(previous: Adaptation, changed: Adaptation) -> Adaptation:
    return changed if changed == previous else changed.replace(is_outdated=changed.report is not None)
