"""Queries on the `journal` and `changes` tables, and the writes that apply a change.

States are passed as the JSON text that `journal_format` defines.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Literal, NamedTuple

from studio.dataset.database.journal_format import REIMPORT_BOX_ID, ChangeValue
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import get_proposal_row
from studio.dataset.database.rows import IN_JSON_ARRAY, get_box_row
from studio.dataset.records import Box, Proposal, ReviewStatus, get_timestamp

# A 'dropped' edit can no longer be redone, and a 'kept' one can no longer be undone.
# 'undo' and 'redo' mark the entries that those commands append.
EntryState = Literal["done", "undone", "dropped", "kept", "undo", "redo"]
APPLIED_STATES = "('done', 'kept')"  # the states of an edit that is in effect

_ATTRIBUTED_AUTHOR = "iif(json_valid(credit), json_extract(credit, '$[0]'), NULL)"
_SELECT_CHANGES = "SELECT image_id, box_id, before, after FROM changes"
_SELECT_HISTORY = "SELECT changes.id, entry_id, author, made, action, credit, image_id, box_id, before, after"


class ChangeRow(NamedTuple):
    """A row of `changes`.

    `box_id` is None for a change of the image's status, and negative for a proposal.
    """

    image_id: int
    box_id: int | None
    before: str
    after: str


class HistoryRow(NamedTuple):
    """A change joined with its journal entry. `attribution` is set on a merged change."""

    change_id: int
    entry_id: int
    author: str
    timestamp: str
    action: str
    attribution: str | None
    image_id: int
    box_id: int | None
    before: str
    after: str
    image_name: str = ""


class StackEntry(NamedTuple):
    """An entry on an undo or redo stack, with the box id of its first change."""

    entry_id: int
    action: str
    box_id: int | None


def insert_entry(project: Project, author: str, action: str, state: EntryState) -> int:
    """Insert a journal entry with the current time, and return its id."""
    row = {"author": author, "made": get_timestamp(), "action": action, "state": state}
    return project.insert_row("journal", row)


def insert_changes(project: Project, entry_id: int, changes: Iterable[tuple[ChangeRow, str | None]]) -> None:
    """Insert the (change, encoded attribution) pairs of the entry `entry_id`."""
    rows = [(entry_id, *change, attribution) for change, attribution in changes]
    target = "changes (entry_id, image_id, box_id, before, after, credit)"
    project.insert_rows(target, "(?, ?, ?, ?, ?, ?)", rows)


def set_entry_states(project: Project, entry_ids: Sequence[int], state: EntryState) -> None:
    sql = f"UPDATE journal SET state = ? WHERE id {IN_JSON_ARRAY}"
    project.db.execute(sql, [state, json.dumps(entry_ids)])


def clear_redo_stack(project: Project, author: str) -> None:
    project.db.execute("UPDATE journal SET state = 'dropped' WHERE author = ? AND state = 'undone'", [author])


def iterate_stack(project: Project, author: str, is_undo: bool) -> Iterator[StackEntry]:
    """Iterate over the undo stack of `author`, or the redo stack if `is_undo` is false, from the top."""
    order = "state = 'done' ORDER BY id DESC" if is_undo else "state = 'undone' ORDER BY id"
    sql = f"""SELECT id, action, (SELECT box_id FROM changes WHERE entry_id = journal.id)
              FROM journal WHERE author = ? AND {order}"""
    return starmap(StackEntry, project.db.execute(sql, [author]))


def list_entry_changes(project: Project, entry_ids: Sequence[int]) -> list[ChangeRow]:
    """Return the changes of `entry_ids`, oldest first."""
    return _query_changes(project, "entry_id", entry_ids)


def count_entry_changes(project: Project, entry_ids: Sequence[int]) -> int:
    sql = f"SELECT count(*) FROM changes WHERE entry_id {IN_JSON_ARRAY}"
    return project.query_value(sql, json.dumps(entry_ids))


def list_image_changes(project: Project, image_ids: Sequence[int]) -> list[ChangeRow]:
    """Return the changes to `image_ids`, oldest first."""
    return _query_changes(project, "image_id", image_ids)


def _query_changes(project: Project, column: str, ids: Sequence[int]) -> list[ChangeRow]:
    sql = f"{_SELECT_CHANGES} WHERE {column} {IN_JSON_ARRAY} ORDER BY id"
    return list(starmap(ChangeRow, project.db.execute(sql, [json.dumps(ids)])))


def iterate_history(
    project: Project, image_id: int | None, image_name: str | None, author: str | None
) -> Iterator[HistoryRow]:
    """Iterate over the changes that match each filter that is not None, newest first.

    `image_name` is a substring. `author` is compared with a merged change's original author.
    """
    filters = {
        "image_id = ?": image_id,
        "instr(lower(name), lower(?))": image_name,
        f"coalesce({_ATTRIBUTED_AUTHOR}, author) = ? COLLATE NOCASE": author,
    }
    conditions = {condition: value for condition, value in filters.items() if value is not None}
    sql = f"""{_SELECT_HISTORY}, name FROM changes CROSS JOIN journal ON journal.id = entry_id
              CROSS JOIN images ON images.id = image_id
              WHERE {" AND ".join(conditions) or "1"} ORDER BY changes.id DESC"""
    return starmap(HistoryRow, project.db.execute(sql, [*conditions.values()]))


def iterate_edits(project: Project) -> Iterator[HistoryRow]:
    """Iterate over all changes except re-imports, oldest first, without image names."""
    sql = f"""{_SELECT_HISTORY} FROM changes JOIN journal ON journal.id = entry_id
              WHERE box_id IS NOT {REIMPORT_BOX_ID} ORDER BY changes.id"""
    return starmap(HistoryRow, project.db.execute(sql))


def list_authors(project: Project) -> list[str]:
    """Return the sorted authors of journal entries and of merged changes."""
    sql = f"""SELECT author FROM journal
              UNION SELECT {_ATTRIBUTED_AUTHOR} FROM changes WHERE credit NOT NULL ORDER BY 1"""
    return [author for (author,) in project.db.execute(sql) if isinstance(author, str)]


def list_promoted_proposals(project: Project, image_id: int, box_id: int) -> list[tuple[int, str]]:
    """Return (proposal id, state JSON) for each proposal that became the label `box_id` of `image_id`.

    In the journal, the deletion of such a proposal directly precedes a change to the label.
    """
    sql = """SELECT proposal.box_id, proposal.before FROM changes AS label
             JOIN changes AS proposal ON proposal.id = label.id - 1 AND proposal.entry_id = label.entry_id
             WHERE label.image_id = ?1 AND label.box_id = ?2
             AND proposal.image_id = ?1 AND proposal.box_id < 0"""
    return project.db.execute(sql, [image_id, box_id]).fetchall()


def get_image_status(project: Project, image_id: int) -> ReviewStatus | None:
    """Return the review status of `image_id`, or None if the image does not exist."""
    return project.query_value("SELECT status FROM images WHERE id = ?", image_id)


def write_state(project: Project, image_id: int, box_id: int | None, state: ChangeValue) -> None:
    """Write `state` to the box `box_id`, or to the status of `image_id` if `box_id` is None.

    A `state` of None deletes the box.
    """
    if box_id is None:
        project.db.execute("UPDATE images SET status = ? WHERE id = ?", [state, image_id])
        return
    table = "proposals" if box_id < 0 else "boxes"
    project.db.execute(f"DELETE FROM {table} WHERE id = ?", [abs(box_id)])
    if isinstance(state, Box):
        row = get_proposal_row(state) if isinstance(state, Proposal) else get_box_row(state)
        project.insert_row(table, {**row, "id": abs(box_id), "image_id": image_id})
