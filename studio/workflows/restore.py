"""Replacing a project's database with a backup. The replaced database is kept, and so are its files."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from studio.dataset.database.backups import (
    copy_database_files,
    copy_identifiers,
    is_database_open,
    list_image_paths,
)
from studio.dataset.database.connections import is_read_only
from studio.dataset.database.project import DATABASE_NAME, Project
from studio.dataset.database.sources import RESTORED_SETTING
from studio.dataset.files import require_free_space
from studio.dataset.names import resolve_path
from studio.dataset.records import get_timestamp
from studio.errors import DamagedDatabaseError, StudioError
from studio.jobs import Job
from studio.workflows.backups import REPLACED_DIRECTORY, find_dated_path, list_backups
from studio.workflows.diagnosis import require_valid_database

_TEMPORARY_PREFIX = ".restoring-"


@dataclass(frozen=True)
class RestoreReport:
    """The result of restoring a backup.

    `replaced_path` is None if the database was missing. `skipped_paths` are newer, damaged backups.
    """

    backup_path: Path
    replaced_path: Path | None
    image_count: int
    missing_file_count: int
    skipped_paths: list[Path]

    @property
    def summary(self) -> str:
        lines = [f"Skipped {path.name}, which is damaged." for path in self.skipped_paths]
        lines.append(f"Restored {self.backup_path.name}. Images: {self.image_count:,}.")
        if self.replaced_path:
            lines.append(f"The replaced database is kept as {self.replaced_path}.")
        if self.missing_file_count:
            lines.append(f"Missing image files: {self.missing_file_count:,}. `simd3 check` lists them.")
        return "\n".join(lines)


def restore_backup(
    project_directory: Path, backup_path: Path | None = None, job: Job | None = None
) -> RestoreReport:
    """Replace the database in `project_directory` with `backup_path`, and return a report.

    `backup_path` defaults to the newest valid backup. No program may have the project open.
    """
    job, project_directory = job or Job(), resolve_path(project_directory)
    database_path = project_directory / DATABASE_NAME
    if not database_path.is_file() and not (project_directory / "images").is_dir():
        raise StudioError(f"{project_directory} is not a project: it has no {DATABASE_NAME} and no images.")
    if is_read_only(database_path):
        raise StudioError(f"{project_directory} is read-only. To change it, work on a copy.")
    if backup_path:
        return _restore_file(project_directory, resolve_path(backup_path), [], job)
    skipped_paths: list[Path] = []
    for backup in list_backups(project_directory):
        if not backup.is_replaced:
            try:
                return _restore_file(project_directory, backup.path, skipped_paths, job)
            except DamagedDatabaseError:
                skipped_paths.append(backup.path)
    state = "Every backup is damaged" if skipped_paths else "There is no backup"
    raise StudioError(f"{state} in {project_directory}. Name a backup file from elsewhere.")


def _restore_file(
    project_directory: Path, backup_path: Path, skipped_paths: list[Path], job: Job
) -> RestoreReport:
    database_path = project_directory / DATABASE_NAME
    if not backup_path.is_file() or backup_path == database_path:
        raise StudioError(f"{backup_path} is not a backup file. `simd3 restore --list` lists the backups.")
    require_free_space(project_directory, backup_path.stat().st_size, "the restored database")
    job.report_progress("Verifying the backup")
    for abandoned_directory in project_directory.glob(f"{_TEMPORARY_PREFIX}*"):  # left by a killed restore
        shutil.rmtree(abandoned_directory, ignore_errors=True)
    with TemporaryDirectory(prefix=_TEMPORARY_PREFIX, dir=project_directory) as temporary_directory:
        with _open_verified_copy(backup_path, Path(temporary_directory)) as restored_project:
            job.raise_if_stopping()
            _require_closed(database_path)
            copy_identifiers(database_path, restored_project)
            restored_project.set_setting(RESTORED_SETTING, get_timestamp())
            paths = list_image_paths(restored_project)
        _require_closed(database_path)
        replaced_path = _move_to_replaced(project_directory)
        (restored_project.directory / DATABASE_NAME).replace(database_path)
    missing_count = sum(not (project_directory / path).is_file() for path in paths)
    return RestoreReport(backup_path, replaced_path, len(paths), missing_count, skipped_paths)


def _open_verified_copy(backup_path: Path, directory: Path) -> Project:
    """Copy `backup_path` into `directory`, validate the copy, and return it as an open `Project`.

    A copy is used because opening a database may migrate it.
    """
    copy_path, remedy = directory / DATABASE_NAME, "Nothing was restored. Choose another backup."
    copy_database_files(backup_path, copy_path)
    try:
        restored_project = Project(directory)
    except DamagedDatabaseError as error:
        raise DamagedDatabaseError(f"{backup_path} is damaged, or is not a database.\n{remedy}") from error
    except StudioError as error:
        raise StudioError(str(error).replace(str(copy_path), str(backup_path))) from error
    try:
        require_valid_database(restored_project.db, str(backup_path), remedy)
        restored_project.enable_wal()
    except BaseException:
        restored_project.close()
        raise
    return restored_project


def _require_closed(database_path: Path) -> None:
    if is_database_open(database_path):
        raise StudioError(
            f"{database_path.parent} is open in another window or command. Close it, then restore."
        )


def _move_to_replaced(project_directory: Path) -> Path | None:
    """Move the database and its logs to `REPLACED_DIRECTORY`, and return its new path if it existed."""
    (directory := project_directory / REPLACED_DIRECTORY).mkdir(parents=True, exist_ok=True)
    target = find_dated_path(directory, "replaced")
    for suffix in ("", "-wal", "-shm", "-journal"):
        if (path := project_directory / f"{DATABASE_NAME}{suffix}").exists():
            path.rename(f"{target}{suffix}")
    if not target.exists():
        return None
    target.touch()  # `list_backups` sorts by modification time
    return target
