"""Commands on the current image of a review session, and undo and redo."""

from collections.abc import Callable

from studio.dataset.records import ReviewStatus
from studio.review import weather_variants
from studio.review.changes import Change
from studio.review.editor import needs_review
from studio.review.label_issues.findings import apply_correction
from studio.review.session import ReviewSession, StatusMessage


class ImageCommands:
    def __init__(self, session: ReviewSession) -> None:
        self._session, self._editor, self._journal = session, session.editor, session.editor.journal

    def set_status(self, status: ReviewStatus) -> StatusMessage:
        """Set the current image's review status to `status`, and return a status message or None.

        Accepting or rejecting also goes to the next image.
        """
        self._editor.set_status(self._session.require_image().id, status)
        return None if status == "unreviewed" else self._go_to_next_image()

    def mark_empty(self) -> StatusMessage:
        self._editor.mark_empty(self._session.require_image().id)
        deleted_count = sum(map(needs_review, self._session.boxes))
        message = self._go_to_next_image()
        if deleted_count:
            return f"Marked as empty. Boxes deleted (Undo restores them): {deleted_count}."
        return message

    def restore_original(self) -> StatusMessage:
        """Revert the edits to the selected box, or to the whole image if no box is selected.

        Return a status message if there was nothing to revert, and None otherwise.
        """
        box_id = self._session.box.id if self._session.box else None
        if self._editor.restore_original(self._session.require_image().id, box_id):
            return None
        return f"This {'box' if box_id else 'image'} has not been changed."

    def correct_weather_variants(self) -> StatusMessage:
        image_count = weather_variants.correct_weather_variants(self._editor, self._session.require_image())
        return f"Weather variants corrected: {image_count}."

    def apply_finding(self) -> StatusMessage:
        """Apply the active finding's correction, or activate the next finding if it has no correction.

        Return a status message if neither is possible, and None otherwise.
        """
        session, finding, findings = self._session, self._session.finding, self._session.findings
        if finding and finding.correction and finding in findings:
            session.select_box(apply_correction(self._editor, session.require_image().id, finding))
            session.finding = None
        elif findings and findings != [finding]:
            next_index = findings.index(finding) + 1 if finding in findings else 0
            session.activate_finding(findings[next_index % len(findings)])
        else:
            return "There is no suggestion for this image."
        return None

    def undo(self) -> StatusMessage:
        return self._replay_step("Undid", self._journal.get_undo_action(), self._journal.undo)

    def redo(self) -> StatusMessage:
        return self._replay_step("Redid", self._journal.get_redo_action(), self._journal.redo)

    def _replay_step(
        self, verb: str, action: str | None, replay: Callable[[], list[Change]]
    ) -> StatusMessage:
        """Call `replay`, an undo or redo, and open an image that it changed, preferring the current one.

        Return a status message made of `verb` and `action`, or None if there was no step.
        """
        if not (changes := replay()):
            return action and f"{verb}: {action}."
        current_id = self._session.cursor.image_id
        change = max(
            changes,
            key=lambda change: (change.image_id == current_id, change.box_id is not None, bool(change.after)),
        )
        self._session.open_image(change.image_id, change.box_id)
        self._session.finding = None
        return f"{verb}: {action}."

    def _go_to_next_image(self) -> StatusMessage:
        if self._session.cursor.position + 1 == len(self._session.cursor.image_ids):
            return "That was the last image."
        self._session.move_by(1)
        return None
