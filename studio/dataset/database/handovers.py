"""Copying rows into a hand-over, and the `handovers`, `merges` and `conflicts` tables."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

from studio.dataset.database.journal import APPLIED_STATES
from studio.dataset.database.journal_format import ChangeValue, encode_state
from studio.dataset.database.project import DATABASE_NAME, Project
from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.records import Image, get_timestamp

_IN_IMAGES = "IN (SELECT id FROM selected)"
_IN_SEQUENCES = f"IN (SELECT sequence_id FROM original.images WHERE id {_IN_IMAGES})"
_IN_SOURCES = f"IN (SELECT source_id FROM original.sequences WHERE id {_IN_SEQUENCES})"
_COPY_CONDITIONS = {
    "classes": "id NOT IN (SELECT id FROM main.classes)",
    "sources": f"id {_IN_SOURCES}",
    "source_classes": f"source_id {_IN_SOURCES}",
    "layouts": f"id IN (SELECT layout_id FROM original.sequences WHERE id {_IN_SEQUENCES})",
    "sequences": f"id {_IN_SEQUENCES}",
    "images": f"id {_IN_IMAGES}",
    **dict.fromkeys(("boxes", "proposals", "suspects"), f"image_id {_IN_IMAGES}"),
}


@dataclass(frozen=True)
class HandoverRecord:
    """A row of `handovers`. `last_box_id` is the project's highest box id when the hand-over was created."""

    id: int
    last_box_id: int


@dataclass(frozen=True)
class MergeRecord:
    """The last journal entry merged from a hand-over, and the `digest` of its changes up to that entry.

    `deferred_images` maps the id of each image that the project lacked to its own last merged entry.
    """

    last_entry_id: int
    digest: str
    deferred_images: dict[int, int]

    def get_last_entry_id(self, image_id: int) -> int:
        return self.deferred_images.get(image_id, self.last_entry_id)


@dataclass(frozen=True)
class NewConflict:
    """A merge conflict that is not stored yet.

    If a box was drawn on one object in both the project and the hand-over, `conflicting_box_id` is the id of
    the project's box.
    """

    image_id: int
    box_id: int | None
    conflicting_box_id: int | None
    theirs: ChangeValue
    author: str | None


class ConflictRow(NamedTuple):
    """A row of `conflicts`. `theirs` is the hand-over's version of the box or status, as JSON text."""

    id: int
    image_id: int
    image_name: str
    box_id: int | None
    conflicting_box_id: int | None
    theirs: str
    author: str
    handover_id: int
    is_resolved: bool | None


def copy_image_rows(project: Project, handover: Project, image_ids: Sequence[int]) -> None:
    """Copy the rows of `image_ids`, and those that they depend on, from `project` to `handover`."""
    db = handover.db
    db.execute("ATTACH ? AS original", [str(project.directory / DATABASE_NAME)])
    db.execute("CREATE TEMP TABLE selected (id INTEGER PRIMARY KEY)")
    with handover.read_transaction():  # `transaction` would also take the write lock of `project`
        db.execute("INSERT INTO selected SELECT value FROM json_each(?)", [json.dumps(image_ids)])
        for table, condition in _COPY_CONDITIONS.items():
            db.execute(f"INSERT INTO main.{table} SELECT * FROM original.{table} WHERE {condition}")
        # These contain local paths, and would let a capture in the hand-over resume a campaign.
        db.execute("UPDATE main.sources SET key = NULL, details = '{}'")
    db.execute("DETACH original")


def set_image_path(project: Project, image_id: int, path: str) -> None:
    project.db.execute("UPDATE images SET path = ? WHERE id = ?", [path, image_id])


def enable_immediate_checkpoints(project: Project) -> None:
    """Make the connection of `project` checkpoint the write-ahead log after every commit."""
    project.query_value("PRAGMA wal_autocheckpoint = 1")


def insert_handover(project: Project, handover: Project, key: str, annotator: str) -> None:
    """Record `handover` and its sources in `project`, with the current last box and image ids."""
    row = {
        "key": key,
        "annotator": annotator,
        "created": get_timestamp(),
        "last_box_id": project.get_last_id("boxes"),
        "last_image_id": project.get_last_id("images"),
    }
    handover_id = project.insert_row("handovers", row)
    for (source_id,) in handover.db.execute("SELECT id FROM sources"):
        project.insert_row("handover_sources", {"handover_id": handover_id, "source_id": source_id})


def find_handover(project: Project, key: str) -> HandoverRecord | None:
    row = project.db.execute("SELECT id, last_box_id FROM handovers WHERE key = ?", [key]).fetchone()
    return HandoverRecord(*row) if row else None


def passes_quick_check(project: Project) -> bool:
    return project.query_value("PRAGMA quick_check") == "ok"


def list_used_box_ids(project: Project) -> set[int]:
    """Return the ids of the boxes that exist in `project` or occur in its journal."""
    return {row[0] for row in project.db.execute("SELECT id FROM boxes UNION SELECT box_id FROM changes")}


def find_box_image_id(project: Project, box_id: int | None) -> int | None:
    return project.query_value("SELECT image_id FROM boxes WHERE id = ?", box_id)


def find_reimport_candidates(project: Project, handover_key: str, images: Sequence[Image]) -> list[Image]:
    """Return the images added after `handover_key` that may be re-imports of `images`.

    A candidate has the same fingerprint or name as one of `images`.
    """
    sql = f"""SELECT id FROM images WHERE id > (SELECT last_image_id FROM handovers WHERE key = ?)
              AND (fingerprint {IN_JSON_ARRAY} OR name {IN_JSON_ARRAY})"""
    fingerprints, names = [image.fingerprint for image in images], [image.name for image in images]
    rows = project.db.execute(sql, [handover_key, json.dumps(fingerprints), json.dumps(names)])
    return project.list_images_by_id([row[0] for row in rows])


def find_last_merge(project: Project, handover_id: int) -> MergeRecord | None:
    """Return the applied merge of `handover_id` with the highest `last_entry_id`, or None."""
    sql = f"""SELECT position, digest, deferred_images FROM merges JOIN journal ON journal.id = entry_id
              WHERE handover_id = ? AND state IN {APPLIED_STATES} ORDER BY position DESC, entry_id DESC"""
    if not (row := project.db.execute(sql, [handover_id]).fetchone()):
        return None
    last_entry_id, digest, deferred_json = row
    deferred_images = {int(image_id): entry_id for image_id, entry_id in json.loads(deferred_json).items()}
    return MergeRecord(last_entry_id, digest, deferred_images)


def insert_merge(
    project: Project, entry_id: int, handover_id: int, merge: MergeRecord, conflicts: Iterable[NewConflict]
) -> None:
    """Store `merge` and its `conflicts` under the project's journal entry `entry_id`."""
    merge_row = {
        "entry_id": entry_id,
        "handover_id": handover_id,
        "position": merge.last_entry_id,
        "digest": merge.digest,
        "deferred_images": json.dumps(merge.deferred_images),
    }
    project.insert_row("merges", merge_row)
    for conflict in conflicts:
        conflict_row = {
            "merge_id": entry_id,
            "image_id": conflict.image_id,
            "box_id": conflict.box_id,
            "rival_id": conflict.conflicting_box_id,
            "theirs": encode_state(conflict.theirs),
            "author": conflict.author,
        }
        project.insert_row("conflicts", conflict_row)


def list_conflict_rows(project: Project, image_id: int | None) -> list[ConflictRow]:
    """Return the conflicts of merges that have not been undone, oldest first.

    If `image_id` is not None, return only the conflicts of that image.
    """
    sql = f"""SELECT conflicts.id, image_id, name, box_id, rival_id, theirs, conflicts.author, handover_id,
                     (SELECT state IN {APPLIED_STATES} FROM journal WHERE id = settled_by)
              FROM conflicts CROSS JOIN merges ON entry_id = merge_id
              CROSS JOIN journal ON journal.id = entry_id CROSS JOIN images ON images.id = image_id
              WHERE state IN {APPLIED_STATES} AND {"image_id = ?" if image_id else "?1 IS NULL"}
              ORDER BY conflicts.id"""
    return list(starmap(ConflictRow, project.db.execute(sql, [image_id])))


def mark_conflicts_resolved(project: Project, conflict_ids: Sequence[int], entry_id: int) -> None:
    sql = f"UPDATE conflicts SET settled_by = ? WHERE id {IN_JSON_ARRAY}"
    project.db.execute(sql, [entry_id, json.dumps(conflict_ids)])
