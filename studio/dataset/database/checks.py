"""Validating a database: its pages, foreign keys, box bounds and JSON columns."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sqlite_utils import Database

from studio.dataset.database.journal_format import decode_state, find_corrupt_changes


@dataclass(frozen=True)
class JsonColumn:
    """A column of JSON text. `validate` is called for each row that matches `condition`, and may raise."""

    table: str
    column: str
    validate: Callable[[str], object] = json.loads
    condition: str = "true"


def make_setting_column(key_pattern: str, validate: Callable[[str], object]) -> JsonColumn:
    """Return the JSON column of the settings whose key matches the glob `key_pattern`, a constant."""
    return JsonColumn("settings", "value", validate, f"key GLOB '{key_pattern}'")


def find_corruption(db: Database) -> list[str]:
    """Return the errors from SQLite's integrity check. If there are any, other checks are unreliable."""
    return [f"project.db: {line}" for (line,) in db.execute("PRAGMA integrity_check") if line != "ok"]


def find_invalid_rows(db: Database, json_columns: Iterable[JsonColumn] = ()) -> list[str]:
    """Return a message for each row of `db` with a broken foreign key, an invalid box, or invalid JSON.

    The journal's JSON is always validated. `json_columns` adds the columns whose types higher layers define.
    """
    problems = [
        f"project.db: row {row_id} of {table} refers to a missing row of {parent}"
        for table, row_id, parent, _ in db.execute("PRAGMA foreign_key_check")
    ]
    for table, kind in (("boxes", "box"), ("proposals", "proposal")):
        sql = f"""SELECT path, {table}.id FROM {table} JOIN images ON images.id = image_id WHERE NOT
                  (0 <= x1 AND x1 < x2 AND x2 <= width AND 0 <= y1 AND y1 < y2 AND y2 <= height)"""
        problems += [
            f"{path}: {kind} {box_id} is empty or outside the image" for path, box_id in db.execute(sql)
        ]
    problems += [
        f"project.db: row {row_id} of changes is invalid ({cause})"
        for row_id, cause in find_corrupt_changes(db).items()
    ]
    for row_id, text, box_id in db.execute("SELECT id, theirs, box_id FROM conflicts"):
        if not _is_valid(decode_state, text, box_id):
            problems.append(f"project.db: row {row_id} of conflicts is invalid (column theirs)")
    for spec in json_columns:
        sql = (
            f"SELECT rowid, {spec.column} FROM {spec.table} WHERE {spec.column} NOT NULL AND {spec.condition}"
        )
        problems += [
            f"project.db: row {row_id} of {spec.table} is invalid (column {spec.column})"
            for row_id, text in db.execute(sql)
            if not _is_valid(spec.validate, text)
        ]
    return problems


def _is_valid(validate: Callable[..., object], *arguments: object) -> bool:
    try:
        validate(*arguments)
    except (ValueError, TypeError, LookupError, RecursionError):
        return False
    return True
