"""User settings that persist between sessions, and the list of recent projects."""

import hashlib
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QSettings

from studio.dataset.database.project import DATABASE_NAME
from studio.dataset.locations import get_default_directory, is_synced, list_default_directories
from studio.errors import StudioError

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T", bound="BaseModel")

MAX_RECENT_PROJECTS = 10


def get_settings() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "SimD3", "Studio")


def list_recent_projects() -> list[Path]:
    paths = get_settings().value("recent", [], list)
    return [Path(path) for path in paths] if isinstance(paths, list) else []


def add_recent_project(directory: Path) -> None:
    other_directories = [path for path in list_recent_projects() if path != directory]
    get_settings().setValue(
        "recent", [str(path) for path in [directory, *other_directories][:MAX_RECENT_PROJECTS]]
    )


def reset_recent_projects(current_directory: Path) -> None:
    """Remove every recent project except `current_directory`."""
    get_settings().setValue("recent", [str(current_directory)])


def set_project_setting(project_directory: Path, name: str, value: str) -> None:
    """Store the per-project setting `name` in the user's settings file, outside the project."""
    if value != get_project_setting(project_directory, name):
        get_settings().setValue(_get_project_key(project_directory, name), value)


def get_project_setting(project_directory: Path, name: str) -> str:
    return str(get_settings().value(_get_project_key(project_directory, name), ""))


def load_project_model(project_directory: Path, name: str, model_class: type[T]) -> T | None:
    """Return the per-project setting `name` as a `model_class`, or None if it is unset or invalid JSON."""
    try:
        return model_class.model_validate_json(get_project_setting(project_directory, name))
    except ValueError:
        return None


def _get_project_key(project_directory: Path, name: str) -> str:
    return f"project-{hashlib.sha256(bytes(project_directory)).hexdigest()[:16]}/{name}"


def suggest_project_directory(parent_directory: Path | None = None) -> Path:
    """Return an unused path of the form `parent_directory / "Project N"`.

    Use the default directory instead if `parent_directory` is None or is synchronized to cloud storage.
    """
    parent_directory = (
        parent_directory if parent_directory and not is_synced(parent_directory) else get_default_directory()
    )
    candidates = (parent_directory / f"Project {number}" for number in count(1))
    return next(directory for directory in candidates if not directory.exists())


def find_default_projects() -> list[Path]:
    """Return the projects in the default directories, most recently modified first."""
    paths = [
        path for directory in list_default_directories() for path in directory.glob(f"*/{DATABASE_NAME}")
    ]
    return [path.parent.resolve() for path in sorted(paths, key=lambda path: -path.stat().st_mtime)]


def require_recent_project_exists(directory: Path) -> None:
    """Raise `StudioError` if `directory` is a recent project whose database no longer exists."""
    if not (directory / DATABASE_NAME).is_file() and directory in list_recent_projects():
        raise StudioError(
            f"The project {directory} is no longer there. If it was moved, use File ▸ Open Project."
        )
