"""The edits that an annotator can make. Each is validated, journalled as one step and committed at once.

A box id may be a proposal's. An edit rereads the box and changes only its own fields, so it preserves
concurrent edits from another window.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from studio.dataset.database.journal import get_image_status
from studio.dataset.database.journal_format import ChangeValue
from studio.dataset.database.project import Project
from studio.dataset.database.review import list_open_proposals
from studio.dataset.records import Box, Corners, Proposal, ReviewStatus
from studio.errors import StudioError
from studio.review.changes import Change, read_current_states
from studio.review.geometry import (
    Edges,
    clip_to_image,
    is_same_object,
    require_inside_image,
    shift_edges,
    with_corners,
)
from studio.review.history import read_original_states
from studio.review.journal import NUDGE_ACTION, Journal
from studio.review.proposals import (
    copy_box,
    find_duplicate_proposals,
    is_confirmed,
    promote_proposal,
    reconcile_proposals,
)

_STATUS_ACTIONS = {"accepted": "accept image", "rejected": "reject image", "unreviewed": "reopen image"}


class Editor:
    def __init__(self, project: Project, author: str | None = None) -> None:
        self.project = project
        self.journal = Journal(project, author)

    def add_box(self, image_id: int, class_id: int, corners: Corners) -> Box:
        with self.project.transaction():
            clipped_corners = require_inside_image(corners, self.project.get_image(image_id))
            box = Box(self._require_class(class_id), *clipped_corners, id=next(self.generate_box_ids()))
            self.record_changes("draw box", [Change(image_id, box.id, None, box)])
        return box

    def copy_boxes(self, boxes: Iterable[Box], image_id: int) -> list[Box]:
        """Copy `boxes` to `image_id` and return the copies. Objects that have a box there are skipped."""
        with self.project.transaction():
            image, existing_boxes = self.project.get_image(image_id), self.project.boxes(image_id)
            new_ids = self.generate_box_ids()
            copies = [
                copy_box(box, clipped_corners, next(new_ids))
                for box in boxes
                if (clipped_corners := clip_to_image(box.corners, image))
                and not any(is_same_object(box, other_box) for other_box in existing_boxes)
            ]
            self.record_changes("copy boxes", [Change(image_id, box.id, None, box) for box in copies])
        return copies

    def place_box(self, box_id: int, corners: Corners, expected_corners: Corners | None = None) -> int:
        """Move or resize the box `box_id` to `corners`, and return its id.

        `corners` may be in any order, and are clipped to the image. The id changes when an interpolated
        proposal becomes a label. Raise `StudioError` if the box is no longer at `expected_corners`.
        """
        with self.project.transaction():
            image_id, box = self.get_box(box_id)
            if expected_corners and expected_corners != box.corners:
                raise StudioError("Someone else has just moved this box. Check its new position first.")
            clipped_corners = require_inside_image(corners, self.project.get_image(image_id))
            return self._set_corners("adjust box", box_id, clipped_corners)

    def nudge_box(self, box_id: int, edges: Edges, dx: float, dy: float) -> int:
        """Shift the `edges` of the box `box_id` by (`dx`, `dy`), unless the box would become empty.

        Return the box's id, which changes when an interpolated proposal becomes a label.
        """
        with self.project.transaction():
            image_id, box = self.get_box(box_id)
            image = self.project.get_image(image_id)
            x1, y1, x2, y2 = corners = shift_edges(box.corners, edges, dx, dy, image)
            if x1 < x2 and y1 < y2 and (clipped_corners := clip_to_image(corners, image)):
                return self._set_corners(NUDGE_ACTION, box_id, clipped_corners)
        return box_id

    def reclassify(self, box_ids: Sequence[int], class_id: int) -> None:
        """Assign `class_id` to the boxes with `box_ids`. An unsure box becomes a label again."""
        self._require_class(class_id)

        def set_class(box: Box) -> Box:
            return _edit_box(box, class_id=class_id, unsure=False, ignored=box.ignored and not box.unsure)

        self._update_boxes("change class", box_ids, set_class)

    def ignore(self, box_ids: Sequence[int], ignored: bool = True) -> None:
        self._set_fields("ignore box" if ignored else "restore label", box_ids, ignored=ignored, unsure=False)

    def mark_unsure(self, box_ids: Sequence[int], unsure: bool = True) -> None:
        self._set_fields("mark unsure" if unsure else "restore label", box_ids, ignored=unsure, unsure=unsure)

    def delete(self, box_ids: Sequence[int]) -> None:
        self._update_boxes("delete box", box_ids, lambda _: None)

    def accept(self, box_ids: Sequence[int]) -> None:
        """Mark the boxes with `box_ids` as checked, converting proposals to labels.

        An unreviewed image that has no box left to review is accepted too.
        """
        with self.project.transaction():
            changes = self._build_changes(box_ids, lambda box: replace(box, checked=True))
            changed_ids = {change.box_id for change in changes}
            images = self.project.list_images_by_id([change.image_id for change in changes])
            unreviewed_ids = (image.id for image in images if image.status == "unreviewed")
            for image_id, labels in self.project.get_boxes_by_image(unreviewed_ids).items():
                boxes = [*labels, *self.project.list_proposals(image_id)]
                if all(box.checked or box.id in changed_ids for box in boxes if needs_review(box)):
                    changes.append(Change(image_id, None, "unreviewed", "accepted"))
            self.record_changes(_format_action("accept box", len(box_ids)), changes)

    def set_status(self, image_id: int, status: ReviewStatus) -> None:
        """Set the review status of `image_id` to `status`.

        Accepting an image also accepts its proposals, and deletes those that duplicate another box.
        """
        self.set_statuses([image_id], status)

    def set_statuses(self, image_ids: Sequence[int], status: ReviewStatus) -> None:
        """Apply `set_status` to each of `image_ids`, as one undo step."""
        if status not in _STATUS_ACTIONS:
            raise StudioError(
                f"'{status}' is not a review status. Choose from: {', '.join(_STATUS_ACTIONS)}."
            )
        with self.project.transaction():
            proposal_ids, duplicate_ids = [], set()
            if status == "accepted":
                for image_id, proposals in list_open_proposals(self.project, image_ids).items():
                    proposal_ids += [proposal.id for proposal in proposals]
                    duplicate_ids |= find_duplicate_proposals(proposals, self.project.boxes(image_id))
            changes = self._build_changes(
                proposal_ids, lambda box: None if box.id in duplicate_ids else replace(box, checked=True)
            )
            changes += self._build_status_changes(image_ids, status)
            self.record_changes(_format_image_action(_STATUS_ACTIONS[status], len(image_ids)), changes)

    def mark_empty(self, image_id: int) -> None:
        """Delete the labels, unsure boxes and proposals of `image_id`, and set its status to accepted."""
        self.mark_images_empty([image_id])

    def mark_images_empty(self, image_ids: Sequence[int]) -> int:
        """Apply `mark_empty` to each of `image_ids` as one undo step. Return the number of boxes deleted."""
        with self.project.transaction():
            proposals = list_open_proposals(self.project, image_ids)
            deletions = [
                Change(image_id, box.id, box, None)
                for image_id, labels in self.project.get_boxes_by_image(image_ids).items()
                for box in (*labels, *proposals.get(image_id, ()))
                if needs_review(box)
            ]
            changes = [*deletions, *self._build_status_changes(image_ids, "accepted")]
            self.record_changes(_format_image_action("mark empty", len(image_ids)), changes)
        return len(deletions)

    def restore_original(self, image_id: int, box_id: int | None = None) -> int:
        """Restore the box `box_id` to its captured or imported state, and return the number of changes.

        If `box_id` is None, restore all boxes and the status of `image_id`.
        """
        with self.project.transaction():
            original_states = {
                target: state
                for target, state in read_original_states(self.project, [image_id]).items()
                if box_id in (None, target[1])
            }
            current_states = read_current_states(self.project, original_states)
            changes = [
                Change(*target, current_states[target], state) for target, state in original_states.items()
            ]
            return self.journal.record_changes("restore original", changes)

    def get_box(self, box_id: int) -> tuple[int, Box]:
        """Return (image id, box) for `box_id`, or raise `StudioError` if the box does not exist."""
        if result := self.project.find_boxes([box_id]).get(box_id):
            return result
        raise StudioError(f"Box {box_id} is no longer in the project.")

    def generate_box_ids(self) -> Iterator[int]:
        """Return an iterator over unused box ids, which are valid until the current transaction ends."""
        return count(self.project.get_last_id("boxes") + 1)

    def record_changes(self, action: str, changes: Sequence[Change]) -> int:
        """Apply `changes` and the changes they imply as one undo step, and return the number applied.

        The step is named `action`. Interpolated proposals follow the labels, and an unlabelled image that is
        left with boxes and no proposals becomes unreviewed, or accepted if its boxes are all checked.
        """
        changes = [change for change in changes if change.before != change.after]
        changes += reconcile_proposals(self.project, changes)
        states_by_image: dict[int, dict[int | None, ChangeValue]] = {}
        for change in changes:
            states_by_image.setdefault(change.image_id, {})[change.box_id] = change.after
        for image_id, states in states_by_image.items():
            if None not in states and get_image_status(self.project, image_id) == "unlabelled":
                changes.append(
                    Change(image_id, None, "unlabelled", self._get_labelled_status(image_id, states))
                )
        return self.journal.record_changes(action, changes)

    def _get_labelled_status(self, image_id: int, new_states: dict[int | None, ChangeValue]) -> ReviewStatus:
        """Return the status that the unlabelled image `image_id` has after its boxes take `new_states`."""
        stored_boxes = (*self.project.boxes(image_id), *self.project.list_proposals(image_id))
        boxes = [
            *(box for box in stored_boxes if box.id not in new_states),
            *(state for state in new_states.values() if isinstance(state, Box)),
        ]
        if not boxes or any(isinstance(box, Proposal) for box in boxes):
            return "unlabelled"
        checked_flags = [box.checked for box in boxes if needs_review(box)]
        return "accepted" if checked_flags and all(checked_flags) else "unreviewed"

    def _build_status_changes(self, image_ids: Sequence[int], status: ReviewStatus) -> list[Change]:
        return [
            Change(image_id, None, self.project.get_image(image_id).status, status) for image_id in image_ids
        ]

    def _set_corners(self, action: str, box_id: int, corners: Corners) -> int:
        changes = self._build_changes([box_id], lambda box: _update_origin(box, with_corners(box, corners)))
        self.record_changes(action, changes)
        return changes[-1].box_id or box_id

    def _set_fields(self, action: str, box_ids: Sequence[int], **values: Any) -> None:
        self._update_boxes(action, box_ids, lambda box: _edit_box(box, **values))

    def _update_boxes(self, action: str, box_ids: Sequence[int], update: Callable[[Box], Box | None]) -> None:
        with self.project.transaction():
            self.record_changes(_format_action(action, len(box_ids)), self._build_changes(box_ids, update))

    def _build_changes(self, box_ids: Sequence[int], update: Callable[[Box], Box | None]) -> list[Change]:
        """Return the changes that result from applying `update` to each box in `box_ids`.

        Boxes that no longer exist are skipped. Raise `StudioError` if none of them exists.
        """
        boxes, new_ids, changes = self.project.find_boxes(box_ids), self.generate_box_ids(), []
        if box_ids and not boxes:
            raise StudioError(f"Box {box_ids[0]} is no longer in the project.")
        for image_id, box in boxes.values():
            updated_box = update(box)
            if isinstance(box, Proposal) and updated_box and is_confirmed(box, updated_box):
                changes += promote_proposal(self.project, image_id, box, updated_box, new_ids)
            else:
                changes.append(Change(image_id, box.id, box, updated_box))
        return changes

    def _require_class(self, class_id: int) -> int:
        if class_id not in self.project.classes():
            raise StudioError(f"The project has no class {class_id}.")
        return class_id


def needs_review(box: Box) -> bool:
    """Return whether `box` is subject to review: it is either unsure or not ignored."""
    return box.unsure or not box.ignored


def _edit_box(box: Box, **values: Any) -> Box:
    return _update_origin(box, replace(box, **values))


def _update_origin(box: Box, edited: Box) -> Box:
    # A label keeps the origin 'interpolation' until it is moved, so that it does not become a keyframe.
    is_interpolated = box.origin == "interpolation" and edited.corners == box.corners
    keeps_origin = edited == box or is_interpolated or isinstance(box, Proposal)
    return edited if keeps_origin else replace(edited, origin="person")


def _format_action(action: str, box_count: int) -> str:
    return action if box_count == 1 else f"{action} ({box_count:,} boxes)".replace(" box ", " ", 1)


def _format_image_action(action: str, image_count: int) -> str:
    return action if image_count == 1 else f"{action.removesuffix(' image')} ({image_count:,} images)"
