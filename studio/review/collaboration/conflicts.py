"""Merge conflicts: edits from a hand-over that are stored until a user resolves them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from studio.dataset.database.handovers import list_conflict_rows, mark_conflicts_resolved
from studio.dataset.database.journal_format import ChangeValue, decode_state
from studio.dataset.database.project import Project
from studio.dataset.records import Box
from studio.errors import StudioError
from studio.review.changes import Change, ChangeTarget, describe_state, diff_field_groups, read_current_states
from studio.review.journal import Journal


@dataclass(frozen=True)
class Conflict:
    """A box or status that differs between the project (`ours`) and a hand-over (`theirs`).

    If each side drew a box on the same object, `ours` is the box drawn in the project.
    """

    id: int
    image_id: int
    image_name: str
    box_id: int | None
    ours: ChangeValue
    theirs: ChangeValue
    author: str

    @property
    def target(self) -> ChangeTarget:
        return self.image_id, self.box_id

    def to_dict(self, classes: Mapping[int, str]) -> dict[str, Any]:
        our_description, their_description = (
            describe_state(self.ours, classes),
            describe_state(self.theirs, classes),
        )
        return {
            "id": self.id,
            "image": self.image_name,
            "author": self.author,
            "ours": our_description,
            "theirs": their_description,
        }


def are_equivalent(ours: ChangeValue, theirs: ChangeValue) -> bool:
    if isinstance(ours, Box) and isinstance(theirs, Box):
        return not diff_field_groups(ours, theirs)
    return ours == theirs


def list_open_conflicts(project: Project, image_id: int | None = None) -> list[Conflict]:
    """Return the unresolved conflicts of `image_id`, or of all images if it is None.

    Undoing a merge removes its conflicts, and undoing a resolution reopens the conflict.
    """
    # An annotator's later version replaces their earlier one.
    rows = {(row.image_id, row.box_id, row.handover_id): row for row in list_conflict_rows(project, image_id)}
    conflicts = []
    for row in rows.values():
        if not row.is_resolved:
            target, conflicting_target = (
                (row.image_id, row.box_id),
                (row.image_id, row.conflicting_box_id or row.box_id),
            )
            states = read_current_states(project, [target, conflicting_target])
            our_state, their_state = (
                states[target] or states[conflicting_target],
                decode_state(row.theirs, row.box_id),
            )
            conflicts.append(
                Conflict(row.id, row.image_id, row.image_name, row.box_id, our_state, their_state, row.author)
            )
    return [conflict for conflict in conflicts if not are_equivalent(conflict.ours, conflict.theirs)]


def resolve_conflicts_by_id(project: Project, conflict_ids: Sequence[int] | None, take_theirs: bool) -> int:
    """Resolve the conflicts with `conflict_ids`, and return the number resolved.

    If `conflict_ids` is None, resolve all open conflicts. `take_theirs` selects the hand-over's version
    instead of the project's.
    """
    conflicts_by_id = {conflict.id: conflict for conflict in list_open_conflicts(project)}
    if unknown_ids := set(conflict_ids or ()) - conflicts_by_id.keys():
        raise StudioError(
            f"There is no open conflict {min(unknown_ids)}. `simd3 conflicts PROJECT` lists them."
        )
    return resolve_conflicts(
        Journal(project),
        [
            conflicts_by_id[conflict_id]
            for conflict_id in (conflicts_by_id if conflict_ids is None else conflict_ids)
        ],
        take_theirs,
    )


def resolve_conflicts(journal: Journal, conflicts: Sequence[Conflict], take_theirs: bool) -> int:
    """Resolve the `conflicts` that are still open as one undo step, and return the number resolved.

    `take_theirs` selects the hand-over's version instead of the project's.
    """
    project, requested_ids = journal.project, {conflict.id for conflict in conflicts}
    with project.transaction():
        selected_conflicts = [
            conflict for conflict in list_open_conflicts(project) if conflict.id in requested_ids
        ]
        states: dict[ChangeTarget, ChangeValue] = {}
        changes = []
        for conflict in selected_conflicts:
            our_state, image_id = conflict.ours, conflict.image_id
            our_target = (image_id, our_state.id) if isinstance(our_state, Box) else conflict.target
            new_states = (
                {our_target: None, conflict.target: conflict.theirs}
                if take_theirs
                else {our_target: our_state}
            )
            for target, new_state in new_states.items():
                changes.append(
                    Change(
                        *target, states.get(target, our_state if target == our_target else None), new_state
                    )
                )
                states[target] = new_state
        if selected_conflicts:
            entry_id = journal.record_entry(
                "take their version" if take_theirs else "keep our version", changes
            )
            mark_conflicts_resolved(project, [conflict.id for conflict in selected_conflicts], entry_id)
    return len(selected_conflicts)
