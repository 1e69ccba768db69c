"""The change history, and the original state of an image's labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from studio.dataset.database.journal import HistoryRow, iterate_history, list_image_changes
from studio.dataset.database.journal_format import (
    REIMPORT_BOX_ID,
    Attribution,
    ChangeValue,
    CorruptJournalError,
    decode_attribution,
    decode_state,
)
from studio.dataset.database.project import Project
from studio.dataset.records import Box, Proposal
from studio.review.changes import Change, ChangeTarget, describe_change
from studio.review.journal import NUDGE_ACTION


@dataclass(frozen=True)
class HistoryEvent:
    """One change, formatted for display."""

    author: str
    timestamp: str
    action: str
    image_name: str
    description: str
    image_id: int
    box_id: int | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "author": self.author,
            "made": self.timestamp,
            "action": self.action,
            "image": self.image_name,
            "change": self.description,
            "image_id": self.image_id,
            "box_id": self.box_id,
        }


def list_events(
    project: Project,
    *,
    image_id: int | None = None,
    image_name: str | None = None,
    author: str | None = None,
    limit: int | None = None,
) -> list[HistoryEvent]:
    """Return up to `limit` history events that match `image_id`, `image_name` and `author`, newest first.

    `image_name` is a substring. Consecutive nudges of a box are one event. A row that cannot be decoded is
    listed as damaged.
    """

    def get_group_key(row: HistoryRow) -> object:
        return (row.author, row.action, row.box_id) if row.action.endswith(NUDGE_ACTION) else row.change_id

    classes = project.classes()
    groups = groupby(iterate_history(project, image_id, image_name, author), get_group_key)
    return [_build_event(list(rows), classes) for _, rows in islice(groups, limit)]


def _build_event(rows: Sequence[HistoryRow], classes: Mapping[int, str]) -> HistoryEvent:
    """Return one event that combines `rows`, the consecutive changes of one box or status, newest first."""
    row = rows[0]
    attribution = Attribution(row.author, row.timestamp, row.action)
    try:
        if row.attribution:
            attribution = decode_attribution(row.attribution)
        if row.box_id == REIMPORT_BOX_ID:
            description = "took the dataset's new labels"
        else:
            change = Change.from_row(row.image_id, row.box_id, rows[-1].before, row.after)
            description = describe_change(change, classes)
    except CorruptJournalError as error:
        description = f"damaged journal row ({error.cause}); run `simd3 check`"
    author, timestamp, action = attribution.author, attribution.timestamp, attribution.action
    return HistoryEvent(
        author, timestamp, action, row.image_name, description, row.image_id, row.box_id or None
    )


def read_original_states(
    project: Project, image_ids: Sequence[int], *, skip_corrupt: bool = False
) -> dict[ChangeTarget, ChangeValue]:
    """Return the captured or imported state of each edited box and status of `image_ids`.

    The state is None for a box that a user drew. A corrupt journal row raises `CorruptJournalError` unless
    `skip_corrupt` is true.
    """
    original_json_by_image: dict[int, dict[int | None, str]] = defaultdict(dict)
    for image_id, box_id, state_json, _ in list_image_changes(project, image_ids):
        if box_id == REIMPORT_BOX_ID:
            original_json_by_image[image_id].clear()
        else:
            original_json_by_image[image_id].setdefault(box_id, state_json)
    states = {}
    for image_id, json_by_box_id in original_json_by_image.items():
        for box_id, state_json in json_by_box_id.items():
            with suppress(*[CorruptJournalError] * skip_corrupt):
                states[image_id, box_id] = decode_state(state_json, box_id)
    return states


def read_original_boxes(project: Project, image_id: int) -> list[Box]:
    """Return the boxes that the image was captured or imported with, regardless of later edits."""
    current_states: dict[ChangeTarget, ChangeValue] = {
        (image_id, box.id): box for box in project.boxes(image_id)
    }
    states = (current_states | read_original_states(project, [image_id])).values()
    return [box for box in states if isinstance(box, Box) and not isinstance(box, Proposal)]


def read_label_changes(project: Project, image_id: int) -> dict[int, list[Change]]:
    """Return the label changes of `image_id` since its last import, keyed by box id, oldest first.

    A box with a corrupt journal row is omitted.
    """
    rows_by_box: dict[int, list[tuple[str, str]]] = {}
    for _, box_id, before, after in list_image_changes(project, [image_id]):
        if box_id == REIMPORT_BOX_ID:
            rows_by_box.clear()
        elif box_id and box_id > 0:
            rows_by_box.setdefault(box_id, []).append((before, after))
    changes = {}
    for box_id, rows in rows_by_box.items():
        with suppress(CorruptJournalError):
            changes[box_id] = [Change.from_row(image_id, box_id, *row) for row in rows]
    return changes
