"""Commands on the selected boxes of a review session, and its clipboard."""

from collections.abc import Sequence

from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.database.review import find_adjacent_ids, find_gap_proposals
from studio.dataset.records import Box, Corners
from studio.review.geometry import Edges
from studio.review.session import ReviewSession, StatusMessage
from studio.review.tracks import MAX_KEYFRAME_DISTANCE


class BoxCommands:
    def __init__(self, session: ReviewSession) -> None:
        self._session, self._editor, self._project = session, session.editor, session.project
        self._clipboard: list[Box] = []

    def draw_box(self, corners: Corners) -> None:
        session = self._session
        session.select_box(
            self._editor.add_box(session.require_image().id, session.drawing_class, corners).id
        )

    def move_box(self, box: Box, corners: Corners) -> None:
        self._session.select_box(self._editor.place_box(box.id, corners, expected_corners=box.corners))

    def nudge_box(self, edges: Edges, dx: float, dy: float) -> None:
        self._session.select_box(self._editor.nudge_box(self._session.require_box().id, edges, dx, dy))

    def apply_tight_corners(self, box: Box, corners: Corners | None) -> StatusMessage:
        """Move `box` to `corners`, a result of `compute_tight_corners`, and return a status message.

        The result arrives asynchronously, so `box` may have been edited or deselected since.
        """
        if corners is None:
            return "The object's outline is uncertain, so the box was not changed."
        if corners == box.corners:
            return "The box is already tight."
        stored_boxes = self._project.find_boxes([box.id])
        if box.id not in stored_boxes or stored_boxes[box.id][1].corners != box.corners:
            return None
        new_id = self._editor.place_box(box.id, corners, expected_corners=box.corners)
        if self._session.box_id == box.id:
            self._session.select_box(new_id)
        return "Tightened the box."

    def set_class(self, class_id: int) -> None:
        """Assign `class_id` to the selected boxes, and make it the class of newly drawn boxes."""
        self._session.drawing_class = class_id
        self._editor.reclassify(self._selected_ids, class_id)

    def toggle_ignored(self) -> None:
        all_ignored = all(box.ignored and not box.unsure for box in self._session.selected_boxes)
        self._editor.ignore(self._selected_ids, not all_ignored)

    def toggle_unsure(self) -> None:
        self._editor.mark_unsure(
            self._selected_ids, not all(box.unsure for box in self._session.selected_boxes)
        )

    def delete_boxes(self) -> None:
        self._editor.delete(self._selected_ids)
        self._session.finding = None

    def accept_boxes(self) -> None:
        self._editor.accept(self._selected_ids)
        self._session.finding = None

    def accept_box_and_advance(self) -> StatusMessage:
        """Accept the selected box, select the next one, and return a status message or None.

        After an interpolated proposal, the next proposal between the same keyframes is selected if there is
        one.
        """
        session, box = self._session, self._session.box
        gap_proposals = (
            dict(find_gap_proposals(self._project, [box])) if isinstance(box, InterpolatedProposal) else {}
        )
        self.accept_boxes()
        if gap_proposals:
            for image_id in find_adjacent_ids(self._project, session.require_image(), MAX_KEYFRAME_DISTANCE):
                if image_id in gap_proposals:
                    session.open_image(image_id, gap_proposals[image_id].id)
                    return None
        return session.go_to_next_box(1)

    def copy_boxes(self) -> StatusMessage:
        self._clipboard = self._filter_copyable(self._session.selected_boxes or self._session.boxes)
        return f"Boxes copied: {len(self._clipboard)}."

    def paste_boxes(self) -> StatusMessage:
        """Paste the clipboard's boxes into the current image, and return a status message or None.

        If the clipboard is empty, paste the previous frame's boxes.
        """
        image = self._session.require_image()
        previous_ids = find_adjacent_ids(self._project, image, -1)
        previous_boxes = self._project.boxes(previous_ids[0]) if previous_ids else []
        return self._paste_into(image.id, self._clipboard or self._filter_copyable(previous_boxes))

    def copy_to_next_frame(self) -> StatusMessage:
        """Copy the selected boxes to the next frame, open it, and return a status message or None.

        If no box is selected, copy the image's labels.
        """
        session, cursor = self._session, self._session.cursor
        next_ids = find_adjacent_ids(self._project, session.require_image(), 1)
        if not next_ids and cursor.position + 1 == len(cursor.image_ids):
            return "This is the last image."
        image_id = next_ids[0] if next_ids else int(cursor.image_ids[cursor.position + 1])
        return self._paste_into(image_id, self._filter_copyable(session.selected_boxes or session.boxes))

    def _filter_copyable(self, boxes: Sequence[Box]) -> list[Box]:
        return [box for box in boxes if box.id > 0 and (box == self._session.box or not box.ignored)]

    def _paste_into(self, image_id: int, boxes: Sequence[Box]) -> StatusMessage:
        if not boxes:
            return "There are no boxes to copy."
        copies = self._editor.copy_boxes(boxes, image_id)
        self._session.open_image(image_id, copies[0].id if len(copies) == 1 else None)
        skipped_count = len(boxes) - len(copies)
        return (
            f"Boxes skipped, since this image already has them: {skipped_count}." if skipped_count else None
        )

    @property
    def _selected_ids(self) -> list[int]:
        return [box.id for box in self._session.selected_boxes]
