"""Verified copies of a project's database: on request, and automatically with rotation."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock

from studio.dataset.database.backups import copy_committed_pages, open_backup
from studio.dataset.database.project import DATABASE_NAME, Project
from studio.dataset.files import require_free_space
from studio.dataset.names import generate_numbered_names
from studio.errors import StudioError
from studio.jobs import Job
from studio.workflows.diagnosis import require_valid_database

MANUAL_DIRECTORY = Path("backups")
AUTOMATIC_DIRECTORY = MANUAL_DIRECTORY / "automatic"
REPLACED_DIRECTORY = MANUAL_DIRECTORY / "replaced"
KEPT_NEWEST_COUNT = 3
KEPT_DAY_COUNT = 3  # besides those, the last backup of each of this many earlier days
HOUR_S = 3600
DAY_S = 24 * HOUR_S

Reason = Literal["opening", "daily", "removal"]

_DESCRIPTIONS = {"opening": "on opening", "daily": "daily", "removal": "before a removal"}
_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"
_AUTOMATIC_NAME = re.compile(rf"(\d{{8}}T\d{{6}}\.\d{{6}}Z)-({'|'.join(_DESCRIPTIONS)})\.db")
_HEADER_BYTES = 100  # contains counters that differ between copies of the same data
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Backup:
    """A backup file of a project's database.

    `is_replaced` is true for a database that a restore replaced. Such a file was not verified.
    """

    path: Path
    created: datetime
    description: str
    is_replaced: bool = False

    @property
    def local_time(self) -> str:
        return f"{self.created.astimezone():%Y-%m-%d %H:%M:%S}"


def list_backups(project_directory: Path) -> list[Backup]:
    """Return all backups in `project_directory`, newest first, without opening the project."""
    backups = _list_automatic_backups(project_directory)
    for pattern, description in (
        (f"{MANUAL_DIRECTORY}/*.db", "manual"),
        (f"{DATABASE_NAME}.format-*.backup", "before an upgrade"),
        (f"{REPLACED_DIRECTORY.as_posix()}/*.db", "replaced by a restore"),
    ):
        for path in project_directory.glob(pattern):
            created_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            is_replaced = path.parent == project_directory / REPLACED_DIRECTORY
            backups.append(Backup(path, created_at, description, is_replaced))
    return sorted(backups, key=lambda backup: backup.created, reverse=True)


def find_dated_path(directory: Path, prefix: str) -> Path:
    paths = (
        directory / f"{stem}.db"
        for stem in generate_numbered_names(f"{prefix}-{datetime.now():%Y-%m-%d-%H%M%S}")
    )
    return next(path for path in paths if not path.exists())


def create_backup(project: Project, target: Path | None = None, job: Job | None = None) -> Path:
    """Copy the database to `target`, verify the copy, and return its path.

    If `target` is a directory, by default the project's `backups`, the copy gets a dated name.
    """
    if target is None:
        project.require_writable()
        (target := project.directory / MANUAL_DIRECTORY).mkdir(exist_ok=True)
    elif target.is_file():
        raise StudioError(f"{target} exists, and a backup replaces nothing. Give a new name, or a directory.")
    if target.is_dir():
        target = find_dated_path(target, project.directory.name)
    target.parent.mkdir(parents=True, exist_ok=True)
    job, partial_path = job or Job(), target.with_name(f"{target.name}.partial")
    try:
        _copy_database(project, partial_path, job)
        _verify_copy(project, partial_path, job)
        partial_path.replace(target)
    finally:
        partial_path.unlink(missing_ok=True)
    return target


def create_automatic_backup(
    project: Project,
    reason: Reason,
    job: Job | None = None,
    max_age_s: float = 0,
    on_snapshot: Callable[[], object] = lambda: None,
) -> Path | None:
    """Back up the database of `project`, and return the new backup's path.

    Return None if the last backup is identical or younger than `max_age_s`. Older backups are deleted only
    once the new one is verified. `on_snapshot` is called as soon as later writes no longer affect the copy. A
    read-only project and one without sources are skipped.
    """
    if project.read_only or not project.get_last_id("sources") or _is_recent(project.directory, max_age_s):
        return None
    (directory := project.directory / AUTOMATIC_DIRECTORY).mkdir(parents=True, exist_ok=True)
    job, partial_path = job or Job(), directory / "next.partial"
    with FileLock(directory / ".lock"):
        try:
            path = directory / f"{datetime.now(UTC):{_TIME_FORMAT}}-{reason}.db"
            _copy_database(project, partial_path, job, on_snapshot)
            previous_backups = _list_automatic_backups(project.directory)
            if previous_backups and _have_same_pages(partial_path, previous_backups[0].path):
                previous_backups[0].path.touch()
                return None
            _verify_copy(project, partial_path, job)
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)
        _delete_old_backups(previous_backups)
    return path


def _list_automatic_backups(project_directory: Path) -> list[Backup]:
    """Return the automatic backups, newest first."""
    return [
        Backup(path, datetime.strptime(match[1], _TIME_FORMAT).replace(tzinfo=UTC), _DESCRIPTIONS[match[2]])
        for path in sorted((project_directory / AUTOMATIC_DIRECTORY).glob("*.db"), reverse=True)
        if (match := _AUTOMATIC_NAME.fullmatch(path.name))
    ]


def _is_recent(project_directory: Path, max_age_s: float) -> bool:
    """Return whether the newest automatic backup was modified less than `max_age_s` seconds ago.

    Its modification time is the last time at which it equalled the database.
    """
    backups = _list_automatic_backups(project_directory)
    return bool(backups) and 0 <= time.time() - backups[0].path.stat().st_mtime < max_age_s


def _delete_old_backups(previous_backups: list[Backup]) -> None:
    """Delete `previous_backups` except the newest ones and one per day for `KEPT_DAY_COUNT` earlier days.

    `previous_backups` excludes the backup just created, which counts towards `KEPT_NEWEST_COUNT`.
    """
    kept_days: set[date] = set()
    today = datetime.now().date()
    for backup in previous_backups[KEPT_NEWEST_COUNT - 1 :]:
        day = backup.created.astimezone().date()
        if day != today and day not in kept_days and len(kept_days) < KEPT_DAY_COUNT:
            kept_days.add(day)
        else:
            backup.path.unlink(missing_ok=True)


def _copy_database(
    project: Project, target: Path, job: Job, on_snapshot: Callable[[], object] = lambda: None
) -> None:

    def prepare_copy(byte_count: int) -> None:
        on_snapshot()
        require_free_space(target.parent, byte_count, "the backup")

    job.report_progress("Backing up")
    copy_committed_pages(project.directory / DATABASE_NAME, target, prepare_copy, job)


def _verify_copy(project: Project, path: Path, job: Job) -> None:
    job.report_progress("Verifying the backup")
    with open_backup(path, job) as db:
        remedy = "No backup was made, and the earlier ones are kept. `simd3 restore` restores one."
        require_valid_database(db, f"{project.directory}: {DATABASE_NAME}", remedy)
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


def _have_same_pages(first_path: Path, second_path: Path) -> bool:
    with first_path.open("rb") as first_file, second_path.open("rb") as second_file:
        first_file.seek(_HEADER_BYTES)
        second_file.seek(_HEADER_BYTES)
        while (chunk := first_file.read(_CHUNK_BYTES)) == second_file.read(_CHUNK_BYTES):
            if not chunk:
                return True
    return False
