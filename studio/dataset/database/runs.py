"""The `runs` table, and the image queries with which a run's dataset snapshot is selected."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from studio.dataset.database.project import BROWSING_ORDER, Project
from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.database.selection import Selection
from studio.dataset.database.snapshots import build_usable_condition

TrainingCurve = list[dict[str, float]]  # per epoch: its number, the loss and the metrics on validation crops


@dataclass(frozen=True)
class RunRow:
    id: int
    name: str
    created: str
    status: str
    settings: dict[str, Any]
    curve: TrainingCurve
    scores: dict[str, Any] | None
    snapshot_id: int


class RunChanges(TypedDict, total=False):
    name: str
    status: str
    settings: dict[str, Any]
    curve: TrainingCurve
    scores: dict[str, Any] | None
    snapshot_id: int


def insert_run_row(project: Project, row: RunRow) -> None:
    sql = """INSERT INTO runs (id, name, created, status, settings, curve, pin_id)
             VALUES (?, ?, ?, ?, ?, ?, ?)"""
    settings, curve = json.dumps(row.settings), json.dumps(row.curve)
    with project.transaction():
        project.db.execute(sql, [row.id, row.name, row.created, row.status, settings, curve, row.snapshot_id])


def update_run_row(project: Project, run_id: int, changes: RunChanges) -> None:
    columns = {"pin_id" if key == "snapshot_id" else key: value for key, value in changes.items()}
    with project.transaction():
        project.db.table("runs").update(run_id, columns)


def list_run_rows(project: Project, name: str | None = None) -> list[RunRow]:
    """Return all runs, newest first, or only the run whose name or key is `name`."""
    sql = """SELECT id, name, created, status, settings, curve, coalesce(scores, 'null'), pin_id FROM runs
             WHERE ?1 IS NULL OR ?1 IN (name, 'run' || id) ORDER BY id DESC"""
    return [
        RunRow(
            run_id,
            run_name,
            created,
            status,
            json.loads(settings),
            json.loads(curve),
            json.loads(scores),
            snapshot_id,
        )
        for run_id, run_name, created, status, settings, curve, scores, snapshot_id in project.db.execute(
            sql, [name]
        )
    ]


def get_run_key(run_id: int) -> str:
    """Return the initial name of the run `run_id`. It remains valid, and names the run's directory."""
    return f"run{run_id}"


def delete_run_row(project: Project, run_id: int, snapshot_id: int) -> None:
    """Delete the run `run_id`, and its snapshot `snapshot_id` unless another run shares it."""
    with project.transaction():
        project.db.execute("DELETE FROM runs WHERE id = ?", [run_id])
        project.db.execute(
            "DELETE FROM pins WHERE id = ? AND id NOT IN (SELECT pin_id FROM runs)", [snapshot_id]
        )


def get_stored_status(project: Project, run_id: int) -> str:
    return project.query_value("SELECT status FROM runs WHERE id = ?", run_id)


def replace_run_snapshot(project: Project, run_id: int, old_snapshot_id: int, new_snapshot_id: int) -> None:
    """Assign `new_snapshot_id` to `run_id` and to the queued or paused runs that share `old_snapshot_id`."""
    sql = "UPDATE runs SET pin_id = ? WHERE id = ? OR pin_id = ? AND status IN ('queued', 'paused')"
    with project.transaction():
        project.db.execute(sql, [new_snapshot_id, run_id, old_snapshot_id])


def list_usable_image_ids(project: Project, selection: Selection) -> list[int]:
    """Return the ids of the images of `selection` that training can use, in browsing order."""
    condition, parameters = build_usable_condition(selection)
    rows = project.db.execute(f"SELECT id FROM images WHERE {condition} {BROWSING_ORDER}", parameters)
    return [image_id for (image_id,) in rows]


def has_usable_images(project: Project, selection: Selection, require_label: bool = False) -> bool:
    """Return whether `selection` has an image that training can use.

    If `require_label` is true, that image must have a box that is not ignored.
    """
    condition, parameters = build_usable_condition(selection)
    if require_label:
        condition += " AND EXISTS (SELECT 1 FROM boxes WHERE image_id = images.id AND +ignored = 0)"
    return bool(project.query_value(f"SELECT 1 FROM images WHERE {condition} LIMIT 1", *parameters))


def iterate_fingerprints(project: Project, sequence_ids: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Yield (sequence id, fingerprint, file fingerprint) for each image of `sequence_ids`."""
    sql = f"SELECT sequence_id, fingerprint, file_fingerprint FROM images WHERE sequence_id {IN_JSON_ARRAY}"
    yield from project.db.execute(sql, [json.dumps(sequence_ids)])
