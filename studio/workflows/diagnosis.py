"""Validating a database with every layer's JSON types, to distinguish damage from a program error."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlite_utils import Database

from studio.dataset.database.checks import find_corruption, find_invalid_rows
from studio.dataset.database.project import Project
from studio.errors import DamagedDatabaseError, StudioError, describe_error, is_database_damage
from studio.jobs import Job

if TYPE_CHECKING:
    from studio.dataset.check import CheckReport

# Each function imports `JSON_COLUMNS` itself: every command loads this module, and few need those types.


class InvalidRowsError(DamagedDatabaseError):
    """Raised when SQLite can read the database, but rows contain values that the studio never writes."""


def check_whole_project(project: Project, job: Job | None = None) -> "CheckReport":
    from studio.dataset.check import check_project
    from studio.workflows.json_columns import JSON_COLUMNS

    return check_project(project, job, JSON_COLUMNS)


def require_valid_database(db: Database, description: str, remedy: str) -> None:
    """Raise `DamagedDatabaseError` if `db` is corrupt or has invalid rows, as `simd3 check` would report."""
    from studio.workflows.json_columns import JSON_COLUMNS

    def format_message(problem: str) -> str:
        cause = " ".join(
            problem.removeprefix("project.db: ").removeprefix("*** in database main ***").split()
        )
        return f"{description} is damaged: {cause[:200]}.\n{remedy}"

    try:
        if problems := find_corruption(db):
            raise DamagedDatabaseError(format_message(problems[0]))
        if problems := find_invalid_rows(db, JSON_COLUMNS):
            raise InvalidRowsError(format_message(problems[0]))
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if isinstance(error, sqlite3.Error) and not is_database_damage(error):
            raise
        raise DamagedDatabaseError(format_message(str(error))) from error


def diagnose_error(project_directory: Path, error: Exception) -> Exception:
    """Return `error`, or a `DamagedDatabaseError` if `error` is unexpected and the database is damaged."""
    if describe_error(error) is not None:
        return error
    try:
        with Project(project_directory) as project:
            remedy = "`simd3 check` lists the damage, and `simd3 restore` restores a backup."
            require_valid_database(project.db, f"{project.directory}: project.db", remedy)
    except DamagedDatabaseError as damage:
        return damage
    except (StudioError, sqlite3.Error, OSError):
        pass
    return error


@contextmanager
def diagnose_errors(project_directory: Path) -> Iterator[None]:
    """Pass each exception raised in the context through `diagnose_error`, and raise the result.

    Every exception type is checked, because reading invalid JSON from the database can raise any type.
    """
    try:
        yield
    except Exception as error:
        if (diagnosis := diagnose_error(project_directory, error)) is error:
            raise
        raise diagnosis from error
