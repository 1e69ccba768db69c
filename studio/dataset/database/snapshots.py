"""Stored dataset snapshots (the `pins` tables): the images and journal position of an export or a run."""

import json
from collections.abc import Sequence

from studio.dataset.database.journal_format import MERGE_CLASSES_ACTION
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import INCOMPLETE_IMAGES_QUERY
from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.database.selection import Selection, SqlFragment
from studio.dataset.records import SPLITS, USABLE_STATUSES, Image


def build_usable_condition(selection: Selection) -> SqlFragment:
    """Return an SQL condition and parameters for the images of `selection` that training can use.

    Evaluation uses the same condition.
    """
    condition, parameters = selection.build_condition()
    # The unary plus keeps SQLite from choosing these unselective indexes.
    sql = f"""{condition} AND +images.status IN {USABLE_STATUSES} AND +images.split IN {SPLITS}
              AND images.id NOT IN ({INCOMPLETE_IMAGES_QUERY})"""
    return sql, parameters


def list_usable_images(project: Project, selection: Selection) -> list[Image]:
    return project.query_images(*build_usable_condition(selection))


def get_journal_position(project: Project) -> int:
    """Return the id of the newest journal entry, or 0."""
    return project.query_value("SELECT coalesce(max(id), 0) FROM journal")


def insert_snapshot(project: Project, journal_position: int, images: Sequence[Image]) -> int:
    """Store `journal_position` and the id and split of each of `images`. Return the snapshot's id."""
    with project.transaction():
        snapshot_id = project.insert_row("pins", {"journal_position": journal_position})
        rows = [(snapshot_id, image.id, image.split) for image in images]
        project.insert_rows("pinned_images", "(?, ?, ?)", rows)
    return snapshot_id


def save_snapshot_ids(project: Project, image_ids: Sequence[int]) -> int:
    """Store a snapshot of `image_ids` with their current splits and journal position, and return its id."""
    with project.transaction():
        snapshot_id = project.insert_row("pins", {"journal_position": get_journal_position(project)})
        sql = f"INSERT INTO pinned_images SELECT ?, id, split FROM images WHERE id {IN_JSON_ARRAY}"
        project.db.execute(sql, [snapshot_id, json.dumps(image_ids)])
    return snapshot_id


def get_snapshot_image_ids(project: Project, snapshot_id: int, split: str) -> set[int]:
    sql = "SELECT image_id FROM pinned_images WHERE pin_id = ? AND split = ?"
    return {row[0] for row in project.db.execute(sql, [snapshot_id, split])}


def have_labels_changed(project: Project, snapshot_id: int) -> bool:
    """Return whether an image of `snapshot_id` was edited, rejected or deleted after the snapshot.

    A merge of classes counts as an edit. Accepting an image or a box does not.
    """
    edited_sql = """SELECT 1 FROM changes WHERE entry_id > (SELECT journal_position FROM pins WHERE id = ?1)
                AND (after = '"rejected"'
                     OR box_id >= 0 AND json_remove(before, '$.checked') != json_remove(after, '$.checked'))
                AND EXISTS (SELECT 1 FROM pinned_images
                            WHERE pin_id = ?1 AND pinned_images.image_id = changes.image_id)"""
    deleted_sql = "SELECT 1 FROM pinned_images WHERE pin_id = ?1 AND image_id NOT IN (SELECT id FROM images)"
    merged_sql = """SELECT 1 FROM journal WHERE id > (SELECT journal_position FROM pins WHERE id = ?1)
                AND instr(action, ?2)"""
    sql = f"SELECT EXISTS ({edited_sql}) OR EXISTS ({deleted_sql}) OR EXISTS ({merged_sql})"
    return bool(project.query_value(sql, snapshot_id, MERGE_CLASSES_ACTION))
