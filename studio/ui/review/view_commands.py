"""Review commands that depend on the view mode, or that change both the session and the canvas zoom."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from studio.dataset.records import ReviewStatus
from studio.review.image_commands import ImageCommands
from studio.review.navigator import Mode
from studio.review.session import StatusMessage
from studio.ui.review.context import MAX_FOREGROUND_EDIT_SIZE, ReviewContext
from studio.ui.review.tightening import BoxTightener

if TYPE_CHECKING:
    from studio.evaluation.metrics.errors import DetectionError

ZOOM_FACTOR = 1.5


class ViewCommands:
    def __init__(self, context: ReviewContext) -> None:
        self._context, self._session, self._navigator = context, context.session, context.navigator
        self._canvas, self._grid = context.canvas, context.grid
        self._tightener = BoxTightener(context)

    @property
    def _shows_thumbnails(self) -> bool:
        return self._navigator.mode == "thumbnails"

    def select_and_zoom(self, select: Callable[[], StatusMessage]) -> StatusMessage:
        """Call `select`, zoom to the box that is then selected, and return the status message of `select`."""
        message = select()
        self._context.changed.emit()
        if self._session.box:
            self._canvas.zoom_to(self._session.box.corners)
        return message

    def open_box(self, image_id: int, box_id: int | None) -> None:
        self.select_and_zoom(lambda: self._navigator.open_image(image_id, box_id))

    def open_detection_error(self, error: "DetectionError") -> None:
        """Clear the filters, open the image of `error` with its model's predictions, and zoom to `error`.

        A false alarm is highlighted. Do nothing if the image does not exist.
        """
        context, predictions = self._context, self._context.view_options.predictions
        if not context.project.find_image(error.image_id):
            return
        context.filters.clear()
        context.run_command(lambda: self._navigator.open_image(error.image_id, error.box_id))
        if error.model_name:
            predictions.select_model(error.model_name)
        label = self._session.box
        if not (label and (label.class_id, label.corners) == (error.class_id, error.corners)):  # not a miss
            predictions.show_false_alarm(error.image_id, error.corners, error.caption)
        self._canvas.zoom_to(error.corners)

    def set_status(self, status: ReviewStatus) -> StatusMessage:
        """Set the review status of the current image, or of the selected thumbnails, and advance."""
        if not self._shows_thumbnails:
            return self._context.image_commands.set_status(status)
        image_ids = self._context.image_grid.get_selected_image_ids()
        self._session.editor.set_statuses(image_ids, status)
        if status != "unreviewed":
            self._go_past(image_ids)
        return f"Images {status}: {len(image_ids):,}."

    def mark_empty(self) -> StatusMessage:
        if not self._shows_thumbnails:
            return self._context.image_commands.mark_empty()
        image_ids = self._context.image_grid.get_selected_image_ids()
        deleted_count = self._session.editor.mark_images_empty(image_ids)
        self._go_past(image_ids)
        return f"Images marked as empty: {len(image_ids):,}. Boxes deleted: {deleted_count:,}."

    def _go_past(self, image_ids: list[int]) -> None:
        if image_ids:
            self._session.open_image(image_ids[-1])
            self._session.move_by(1)

    def select_all_tiles(self) -> None:
        (self._context.image_grid if self._shows_thumbnails else self._grid).select_all()

    def open_current_thumbnail(self) -> None:
        if tile := self._context.image_grid.current_tile:
            self._session.open_image(tile.image.id)

    def accept_and_advance(self) -> StatusMessage:
        """Accept the current image, or the current page in crop mode, and return a status message."""
        if not self._navigator.is_crop_mode:
            return self.set_status("accepted")
        if not self._grid.is_loaded:
            return "Nothing was accepted, since the page was still loading."
        return self._navigator.pager.accept_page(self._session.editor, self._grid.get_loaded_tiles())

    def accept_boxes(self) -> StatusMessage:
        """Accept the selected boxes, and return a status message or None.

        In "images" mode, also select the next box and zoom to it.
        """
        if self._navigator.mode == "images":
            return self.select_and_zoom(self._context.box_commands.accept_box_and_advance)
        self._context.box_commands.accept_boxes()
        return None

    def tighten_box(self) -> StatusMessage:
        return self._tightener.tighten_selected_box()

    def replay_step(self, is_undo: bool) -> StatusMessage:
        """Undo or redo one step. In crop mode, also go to the page that contains the changed box."""
        replay = ImageCommands.undo if is_undo else ImageCommands.redo
        is_large = self._session.editor.journal.is_step_larger_than(MAX_FOREGROUND_EDIT_SIZE, is_undo)
        return self._context.run_edit(
            lambda session: replay(ImageCommands(session)), is_large, self._show_selected_crop
        )

    def _show_selected_crop(self) -> None:
        if self._navigator.is_crop_mode and self._session.box_id:
            self._navigator.pager.go_to_box(self._session.box_id)
            self.open_current_tile()

    def open_current_tile(self) -> None:
        if tile := self._grid.current_tile:
            self._session.open_image(tile.image.id, tile.box.id)

    def step_zoom(self, zoom_in: bool) -> None:
        if self._navigator.is_crop_mode:
            self._grid.step_zoom(zoom_in)
        elif self._shows_thumbnails:
            self._context.image_grid.step_zoom(zoom_in)
        else:
            self._canvas.zoom_by(ZOOM_FACTOR if zoom_in else 1 / ZOOM_FACTOR)

    def toggle_mode(self, mode: Mode) -> None:
        self.set_mode("images" if mode == self._navigator.mode else mode)

    def set_mode(self, mode: Mode) -> None:
        """Switch the view to `mode`. A switch from crops to "images" opens the current tile's image."""
        if mode == "images" and self._navigator.is_crop_mode and (tile := self._grid.current_tile):
            self.open_box(tile.image.id, tile.box.id)
        self._navigator.set_mode(mode)

    def find_label_issues(self) -> None:
        self._navigator.set_mode("label_issues")
        context = self._context
        context.jobs.find_label_issues(context.filters.get_selection(), context.model_selector.model_name)
