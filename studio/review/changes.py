"""One change to a box, a proposal or an image's status: its record, comparison and description."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from studio.dataset.database.journal import get_image_status
from studio.dataset.database.journal_format import Attribution, ChangeValue, decode_state
from studio.dataset.database.project import Project
from studio.dataset.records import Box, Proposal

ChangeTarget = tuple[int, int | None]  # an image id, and a box id or None for the image's status

# The editable attributes of a box. A merge takes each group from one version as a whole.
FIELD_GROUPS = (("x1", "y1", "x2", "y2"), ("class_id",), ("ignored", "unsure"), ("track",))
FieldGroup = tuple[str, ...]


@dataclass(frozen=True)
class Change:
    """The states of a box or an image's status `before` and `after` an edit.

    `attribution` is set if the change was made in a hand-over, not by the author of its journal entry.
    """

    image_id: int
    box_id: int | None
    before: ChangeValue
    after: ChangeValue
    attribution: Attribution | None = None

    @property
    def target(self) -> ChangeTarget:
        return self.image_id, self.box_id

    def invert(self) -> "Change":
        return Change(self.image_id, self.box_id, self.after, self.before)

    @classmethod
    def from_row(cls, image_id: int, box_id: int | None, before: str, after: str) -> "Change":
        """Create a change by decoding the JSON in `before` and `after`, or raise `CorruptJournalError`."""
        return cls(image_id, box_id, decode_state(before, box_id), decode_state(after, box_id))


def read_current_states(project: Project, targets: Iterable[ChangeTarget]) -> dict[ChangeTarget, ChangeValue]:
    targets = list(targets)
    boxes = project.find_boxes([box_id for _, box_id in targets if box_id is not None])
    return {
        (image_id, box_id): get_image_status(project, image_id)
        if box_id is None
        else boxes.get(box_id, (image_id, None))[1]
        for image_id, box_id in targets
    }


def diff_field_groups(first: Box, second: Box) -> set[FieldGroup]:
    return {
        group
        for group in FIELD_GROUPS
        if any(getattr(first, name) != getattr(second, name) for name in group)
    }


def copy_field_groups(box: Box, source: Box, groups: Iterable[FieldGroup]) -> Box:
    """Return a copy of `box` with the fields in `groups` taken from `source`.

    If any value changes, the copy also takes the `origin` of `source`.
    """
    updated_box = replace(box, **{name: getattr(source, name) for group in groups for name in group})
    return box if updated_box == box else replace(updated_box, origin=source.origin)


def describe_state(state: ChangeValue, classes: Mapping[int, str]) -> str:
    if not isinstance(state, Box):
        return state or "no box"
    mark = " (unsure)" if state.unsure else " (ignored)" * state.ignored
    name = "proposed " * isinstance(state, Proposal) + classes.get(state.class_id, "box")
    width, height, x, y = (f"{round(px, 1):g}" for px in (state.width, state.height, state.x1, state.y1))
    return f"{name}{mark}, {width}×{height} at {x}, {y}"


def describe_change(change: Change, classes: Mapping[int, str]) -> str:
    before_text, after_text = (describe_state(state, classes) for state in (change.before, change.after))
    if change.before is None or change.after is None:
        return f"added {after_text}" if change.before is None else f"removed {before_text}"
    (old_name, _, old_geometry), (_, _, new_geometry) = (
        before_text.partition(", "),
        after_text.partition(", "),
    )
    return (
        after_text
        if before_text == after_text
        else f"{old_name if old_geometry == new_geometry else before_text} → {after_text}"
    )
