"""Three-way merge of a hand-over's journal into the project it came from, as one undo step.

Edits to different field groups of a box are both applied. Where both sides changed the same one, or an
edit's box or image cannot be identified with certainty, the project's version stays and a conflict is
stored. Edits of an image that the project lacks are deferred to a later merge.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from studio.dataset.boxes import box_iou
from studio.dataset.database.classes import add_class
from studio.dataset.database.handovers import (
    HandoverRecord,
    MergeRecord,
    NewConflict,
    find_box_image_id,
    find_handover,
    find_last_merge,
    insert_merge,
)
from studio.dataset.database.journal_format import ChangeValue
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.records import Box
from studio.errors import StudioError
from studio.review.changes import Change, copy_field_groups, diff_field_groups, read_current_states
from studio.review.collaboration.conflicts import are_equivalent, list_open_conflicts
from studio.review.collaboration.handover import RESERVED_ID_COUNT
from studio.review.collaboration.handover_reader import ReturnedHandover, read_handover
from studio.review.collaboration.matching import BoxMatch, ImageMatch, match_boxes, match_images
from studio.review.geometry import SAME_OBJECT_IOU, is_same_object
from studio.review.journal import Journal
from studio.review.proposals import reconcile_proposals


@dataclass(frozen=True)
class MergeReport:
    """The result of merging a hand-over.

    `conflict_count` is the number of new conflicts, and `deferred_names` are the names of the edited images
    that the project lacks.
    """

    annotators: list[str]
    change_count: int
    image_count: int
    conflict_count: int
    deferred_names: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "annotators": self.annotators,
            "changes": self.change_count,
            "images": self.image_count,
            "conflicts": self.conflict_count,
            "left_out": self.deferred_names,
        }

    @property
    def summary(self) -> str:
        names = ", ".join(self.annotators)
        lines = [
            f"Merged the work of {names}. Changes: {self.change_count:,}. "
            f"Images changed: {self.image_count:,}."
        ]
        if not self.change_count and not self.conflict_count:
            cause = "." if self.deferred_names else ": the hand-over has no edits that this project lacks."
            lines = [f"Nothing to merge{cause}"]
        if self.conflict_count:
            lines.append(
                f"Conflicts, where this project's version is kept until you choose: {self.conflict_count:,}."
            )
        if self.deferred_names:
            lines.append(
                f"Edited images that this project lacks: {len(self.deferred_names):,}, "
                f"such as {self.deferred_names[0]}. Restore or import them, and merge again."
            )
        return "\n".join(lines)


def merge_handover(project: Project, source: Path | str, author: str | None = None) -> MergeReport:
    """Merge the not yet merged edits of the hand-over at `source` into `project`, and return a report."""
    handover = read_handover(source)
    with project.transaction():
        record, last_merge = _read_merge_state(project, handover)
        pending_changes: dict[int, list[Change]] = defaultdict(list)
        for entry_id, change in handover.changes:
            if entry_id > last_merge.get_last_entry_id(change.image_id):
                pending_changes[change.image_id].append(change)
        matches = match_images(project, handover, pending_changes)
        deferred_images = {
            image_id: last_merge.get_last_entry_id(image_id)
            for image_id in pending_changes
            if image_id not in matches
        }
        merger = _Merger(project, handover, record.last_box_id)
        for image_id, image_changes in pending_changes.items():
            if image_id in matches:
                merger.merge_image(matches[image_id], image_changes)
        changes = [*merger.changes, *reconcile_proposals(project, merger.changes)]
        if changes or merger.conflicts:
            # A no-op change on each image in conflict lists the merge in that image's history.
            images = project.list_images_by_id([conflict.image_id for conflict in merger.conflicts])
            placeholders = [Change(image.id, None, image.status, image.status) for image in images]
            entry_id = Journal(project, author).record_entry("merge hand-over", [*placeholders, *changes])
            last_entry_id = handover.changes[-1][0]
            merge = MergeRecord(last_entry_id, handover.compute_digest(last_entry_id), deferred_images)
            insert_merge(project, entry_id, record.id, merge, merger.conflicts)
    return MergeReport(
        annotators=sorted(
            {
                change.attribution.author
                for edits in pending_changes.values()
                for change in edits
                if change.attribution
            }
        ),
        change_count=len(changes),
        image_count=len({change.image_id for change in changes}),
        conflict_count=len(merger.conflicts),
        deferred_names=sorted({handover.images[image_id].name for image_id in deferred_images}),
    )


def _read_merge_state(project: Project, handover: ReturnedHandover) -> tuple[HandoverRecord, MergeRecord]:
    """Return the project's record of `handover`, and the record of its last merge.

    Raise `StudioError` if `handover` is from another project, or lacks edits that were merged before.
    """
    if not (record := find_handover(project, handover.key)):
        raise StudioError(
            f"{handover.path} was not handed over from {project.directory}. Merge it where it came from."
        )
    if not (last_merge := find_last_merge(project, record.id)):
        return record, MergeRecord(0, "", {})
    if last_merge.digest != handover.compute_digest(last_merge.last_entry_id):
        raise StudioError(
            f"{handover.path} lacks edits that were merged from this hand-over before, so it is an older or "
            "a separate copy. Merge the latest one, and make a hand-over for each annotator."
        )
    return record, last_merge


class _Merger:
    """Collects the `changes` to apply and the `conflicts` to store, image by image."""

    def __init__(self, project: Project, handover: ReturnedHandover, last_box_id: int) -> None:
        self._project, self._handover, self._max_box_id = project, handover, last_box_id + RESERVED_ID_COUNT
        self._conflicting_targets = {conflict.target for conflict in list_open_conflicts(project)}
        self._proposal_ids = count(-project.get_last_id("proposals") - 1, -1)
        self._get_class_id = cache(self._find_or_add_class)
        self._originals: dict[int | None, ChangeValue] = {}
        for _, change in handover.changes:
            self._originals.setdefault(change.box_id, change.before)
        self.changes: list[Change] = []
        self.conflicts: list[NewConflict] = []

    def merge_image(self, match: ImageMatch, changes: Sequence[Change]) -> None:
        """Merge `changes` into `match.image`, appending to `self.changes` and `self.conflicts`.

        `changes` are the hand-over's unmerged changes to that image, oldest first.
        """
        image_id, steps_by_box = match.image.id, defaultdict[int | None, list[Change]](list)
        for change in changes:
            steps_by_box[change.box_id].append(change)
        box_matches = self._match_boxes(image_id, changes[0].image_id, steps_by_box)
        for box_id, steps in steps_by_box.items():
            box_match = box_matches.get(box_id or 0)
            self._require_valid_box_id(box_id, image_id)
            steps = [self._translate_change(step, image_id, box_matches) for step in steps]
            if steps[0].before == steps[-1].after:
                continue
            if (box_id or 0) < 0:
                self._merge_proposal(steps)
            else:
                is_certain = not match.is_modified and (not box_match or box_match.is_certain)
                self._merge_target(steps, is_certain, {match.box_id for match in box_matches.values()})

    def _match_boxes(
        self, image_id: int, their_image_id: int, steps_by_box: dict[int | None, list[Change]]
    ) -> dict[int, BoxMatch]:
        """Return the boxes of `image_id` that replaced those of `their_image_id`, by hand-over box id.

        Unedited boxes are matched too, so that an edited box is not matched to the replacement of a
        neighbouring box.
        """
        states: dict[int, list[ChangeValue]] = {
            box.id: [box] for box in self._handover.boxes[their_image_id] if box.id not in steps_by_box
        }
        states |= {
            box_id: [steps[0].before] for box_id, steps in steps_by_box.items() if box_id and box_id > 0
        }
        versions = {
            box_id: [
                replace(box, class_id=self._get_class_id(box.class_id))
                for box in (state, self._originals.get(box_id))
                if isinstance(box, Box)
            ]
            for box_id, [state] in states.items()
            if state
        }
        return match_boxes(self._project, self._handover, image_id, versions)

    def _merge_target(self, steps: Sequence[Change], is_certain: bool, matched_ids: set[int]) -> None:
        """Merge `steps`, the edits of one label or image status, or record them as a conflict."""
        last_change = steps[-1]
        base_state, their_state = steps[0].before, last_change.after
        our_state = read_current_states(self._project, [last_change.target])[last_change.target]
        conflicting_box = None
        if base_state is None and our_state is None and isinstance(their_state, Box):
            conflicting_box = self._find_concurrent_box(last_change.image_id, their_state, matched_ids)
        if (conflicting_box or not is_certain) and are_equivalent(conflicting_box or our_state, their_state):
            return
        if (
            conflicting_box
            or not is_certain
            or last_change.target in self._conflicting_targets
            or _is_conflict(base_state, our_state, their_state)
        ):
            conflicting_id = conflicting_box.id if conflicting_box else None
            author = last_change.attribution.author if last_change.attribution else None
            self.conflicts.append(NewConflict(*last_change.target, conflicting_id, their_state, author))
            return
        state = our_state
        for step in steps:
            previous_state, state = state, _merge_states(base_state, our_state, step.after)
            if previous_state != state:
                self.changes.append(replace(step, before=previous_state, after=state))

    def _merge_proposal(self, steps: Sequence[Change]) -> None:
        """Merge `steps`, the edits of one proposal, appending the result to `self.changes`.

        Proposals are matched by content, because the project and the hand-over assign the same ids to new
        ones.
        """
        last_change, base_state = steps[-1], steps[0].before
        stored_proposals = self._project.list_proposals(last_change.image_id)
        our_proposal = None
        if isinstance(base_state, Box):
            our_proposal = next(
                (
                    proposal
                    for proposal in stored_proposals
                    if (proposal.origin, proposal.corners) == (base_state.origin, base_state.corners)
                ),
                None,
            )
        elif isinstance(their_proposal := last_change.after, InterpolatedProposal):
            labels = [] if their_proposal.target_box_id else self._project.boxes(last_change.image_id)
            if not any(is_same_object(their_proposal, box) for box in (*stored_proposals, *labels)):
                new_proposal = replace(their_proposal, id=next(self._proposal_ids))
                self.changes.append(
                    replace(last_change, box_id=new_proposal.id, before=None, after=new_proposal)
                )
        if our_proposal:
            new_state = (
                replace(last_change.after, id=our_proposal.id) if isinstance(last_change.after, Box) else None
            )
            self.changes.append(
                replace(last_change, box_id=our_proposal.id, before=our_proposal, after=new_state)
            )

    def _find_concurrent_box(self, image_id: int, drawn_box: Box, matched_ids: set[int]) -> Box | None:
        """Return a box of `image_id` that is on the same object as the annotator's `drawn_box`, or None.

        Boxes that occur in the hand-over or in `matched_ids` are excluded.
        """
        for box in self._project.boxes(image_id):
            is_concurrent = box.id not in self._handover.box_ids and box.id not in matched_ids
            if is_concurrent and box_iou(box.corners, drawn_box.corners) >= SAME_OBJECT_IOU:
                return box
        return None

    def _require_valid_box_id(self, box_id: int | None, image_id: int) -> None:
        owner_id = find_box_image_id(self._project, box_id)
        if (box_id or 0) > self._max_box_id or owner_id not in (None, image_id):
            raise StudioError(
                f"{self._handover.path} is damaged (invalid box id {box_id}). Request a new copy."
            )

    def _translate_change(self, change: Change, image_id: int, box_matches: dict[int, BoxMatch]) -> Change:
        """Return `change` with the hand-over's image, box and class ids replaced by the project's."""

        def translate_id(box_id: int) -> int:
            return box_matches[box_id].box_id if box_id in box_matches else box_id

        def translate_state(state: ChangeValue) -> ChangeValue:
            if not isinstance(state, Box):
                return state
            if isinstance(state, InterpolatedProposal) and state.target_box_id:
                state = replace(state, target_box_id=translate_id(state.target_box_id))
            return replace(state, id=translate_id(state.id), class_id=self._get_class_id(state.class_id))

        box_id = change.box_id and translate_id(change.box_id)
        old_state, new_state = translate_state(change.before), translate_state(change.after)
        return Change(image_id, box_id, old_state, new_state, change.attribution)

    def _find_or_add_class(self, their_class_id: int) -> int:
        """Return the project's id for the hand-over's class `their_class_id`, adding the class if needed.

        Classes are matched by name, because either side may have added some.
        """
        return add_class(self._project, self._handover.classes[their_class_id])


def _is_conflict(base: ChangeValue, ours: ChangeValue, theirs: ChangeValue) -> bool:
    if ours in (base, theirs):
        return False
    if isinstance(base, Box) and isinstance(ours, Box) and isinstance(theirs, Box):
        changed_by_both = diff_field_groups(base, ours) & diff_field_groups(base, theirs)
        return bool(changed_by_both & diff_field_groups(ours, theirs))
    return True


def _merge_states(base: ChangeValue, ours: ChangeValue, theirs: ChangeValue) -> ChangeValue:
    if ours != base and isinstance(base, Box) and isinstance(ours, Box) and isinstance(theirs, Box):
        box = copy_field_groups(ours, theirs, diff_field_groups(base, theirs))
        return replace(box, checked=ours.checked or theirs.checked)
    return theirs
