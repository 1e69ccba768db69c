"""The `exports` table, and the queries that protect an export's output directory."""

import os
from pathlib import Path
from typing import NamedTuple

from studio.dataset.database.project import Project
from studio.dataset.records import get_timestamp


class ExportRow(NamedTuple):
    directory: Path
    format: str
    created: str
    snapshot_id: int


def list_export_rows(project: Project) -> list[ExportRow]:
    """Return the recorded exports, newest first, with absolute directories."""
    rows = project.db.execute("SELECT folder, format, created, pin_id FROM exports ORDER BY id DESC")
    return [ExportRow(project.directory / directory, *values) for directory, *values in rows]


def insert_export(project: Project, directory: Path, format_name: str, snapshot_id: int) -> None:
    row = {
        "folder": _encode_directory(project, directory),
        "format": format_name,
        "created": get_timestamp(),
        "pin_id": snapshot_id,
    }
    project.insert_row("exports", row)


def delete_export(project: Project, directory: Path) -> None:
    """Delete the snapshot of any export to `directory`, which cascades to its `exports` row."""
    sql = "DELETE FROM pins WHERE id IN (SELECT pin_id FROM exports WHERE folder = ?)"
    project.db.execute(sql, [_encode_directory(project, directory)])


def has_linked_images_in(project: Project, directory: Path) -> bool:
    """Return whether the file of any linked image is under `directory`."""
    prefix = f"{directory}{os.sep}"
    sql = "SELECT 1 FROM images WHERE substr(path, 1, ?) = ? LIMIT 1"
    return bool(project.query_value(sql, len(prefix), prefix))


def _encode_directory(project: Project, directory: Path) -> str:
    """Return `directory` as the POSIX path that the `exports` table stores.

    The path is relative if `directory` is inside `project`, so that the project can be moved.
    """
    is_inside = directory.is_relative_to(project.directory)
    return (directory.relative_to(project.directory) if is_inside else directory).as_posix()
