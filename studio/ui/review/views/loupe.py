"""A magnifier: a second canvas that stays zoomed to the selected box."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QResizeEvent

from studio.dataset.records import Box, Corners, Image
from studio.ui.review.views.canvas import Canvas
from studio.ui.review.views.image_cache import Placeholder
from studio.ui.review.views.overlays import PredictedBox

BOX_FRACTION = 0.6
HOVER_ZOOM = 7


class Loupe(Canvas):
    """A canvas that magnifies the selected box.

    If no box is selected, it follows the pointer. If there is no pointer position either, it shows the first
    box.
    """

    def __init__(self, classes: dict[int, str]) -> None:
        super().__init__(classes)
        self.setAccessibleName("Loupe")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFixedHeight(12 * self.fontMetrics().height())
        self.shows_captions = False
        self._target: tuple[int, int | Corners] | None = None

    def show_image(
        self, image: Image, qimage: QImage | Placeholder, boxes: list[Box], selected_box: Box | None
    ) -> None:
        super().show_image(image, qimage, boxes, selected_box)
        self._zoom_to_target()

    def show_predictions(self, predicted_boxes: list[PredictedBox]) -> None:
        if predicted_boxes != self.predicted_boxes:
            super().show_predictions(predicted_boxes)
            self._zoom_to_target()

    def centre_on_pointer(self, point: QPointF | None) -> None:
        if self.selected_box:
            return
        self._target = None
        if point is None:
            self._zoom_to_target()
        else:
            self.viewport.centre_on(point, HOVER_ZOOM)
            self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._target = None
        self._zoom_to_target()

    def _zoom_to_target(self) -> None:
        """Zoom to the selected box, or else to the first highlighted, suggested, stored or predicted box.

        Fit the whole image if it has no box. Keep the view while the same box stays fully visible, so that
        moving the box with the arrow keys does not move the view.
        """
        if not self.image or self.is_dragging:
            return
        candidates = [
            *(box.corners for box in filter(None, [self.selected_box])),
            *(box.corners for box in self.predicted_boxes if box.is_highlighted),
            *(corners for corners, _ in self.suggested_boxes),
            *(box.corners for box in sorted(self.boxes, key=lambda box: box.ignored)[:1]),
            *(box.corners for box in self.predicted_boxes[:1]),
        ]
        if not candidates:
            self._target = None
            self.fit_image()
            return
        corners = candidates[0]
        target = self.image.id, self.selected_box.id if self.selected_box else corners
        if target != self._target or not QRectF(self.rect()).contains(self.map_to_screen(corners)):
            self.zoom_to(corners, BOX_FRACTION)
        self._target = target
