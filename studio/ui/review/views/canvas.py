"""The image canvas. It emits edit requests for mouse and key input, and does not write to the database."""

from dataclasses import dataclass
from math import ceil, floor

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QBrush,
    QColor,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QWidget

from studio.dataset.records import Box, Corners, Image, get_class_colour
from studio.review.geometry import ALL_EDGES, Edges, clip_to_image, shift_edges
from studio.ui.painting import BACKGROUND_COLOUR, draw_box, to_qrect
from studio.ui.review.views.image_cache import Placeholder
from studio.ui.review.views.overlays import (
    Caption,
    PredictedBox,
    draw_captions,
    draw_crosshair,
    draw_handles,
    draw_message,
    draw_predicted_box,
    draw_suggested_box,
    format_caption,
)
from studio.ui.review.views.viewport import ZOOM_TO_FRACTION, Viewport

HIT_MARGIN_PX = 8
MAX_CAPTIONS = 12  # more would hide each other's targets
REPEATS_PER_SPEED_STEP, MAX_NUDGE_PX = 4, 8
PAN_FRACTION, NEW_BOX_FRACTION = 0.1, 0.15  # of the screen
ARROW_DIRECTIONS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


@dataclass
class _Drag:
    """The state of a mouse drag that moves `edges` of `box`. `box` is None while a new box is drawn."""

    box: Box | None
    edges: Edges
    start: QPointF
    corners: Corners | None = None


class Canvas(QWidget):
    drawn = Signal(object)
    moved = Signal(object, object)  # the box as it was shown, and its new corners
    nudged = Signal(object, int, int)  # which edges of the selected box, and how far
    selected = Signal(object)
    stepped = Signal(int)
    zoomed = Signal()
    image_changed = Signal(object)
    menu_requested = Signal(QPoint)
    hovered = Signal(object)  # the point of the image under the mouse, or None

    def __init__(self, classes: dict[int, str]) -> None:
        super().__init__(mouseTracking=True, focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName("Image")
        self.setMinimumSize(200, 120)
        self.viewport = Viewport()
        self.image: Image | None = None
        self.qimage: QImage | Placeholder = Placeholder()
        self.boxes: list[Box] = []
        self.selected_box: Box | None = None
        self.suggested_boxes: list[tuple[Corners, str]] = []
        self.predicted_boxes: list[PredictedBox] = []
        self.drawing_class = 0
        self.is_draw_mode = False  # the next drag draws, even over a box
        self.keeps_view, self.shows_outlines, self.shows_captions = False, True, True
        self._classes = classes
        self._repeat_count = 0  # of the arrow key that is held
        self._drag: _Drag | None = None
        self._pan_from: QPointF | None = None
        self._pressed_at = QPointF()
        self._pointer: QPointF | None = None

    def show_image(
        self, image: Image, qimage: QImage | Placeholder, boxes: list[Box], selected_box: Box | None
    ) -> None:
        is_new_image = self.image is None or image.id != self.image.id
        if is_new_image:
            self._drag, size = None, QSizeF(image.width, image.height)
            if not (self.keeps_view and self.image):
                self.viewport.fit_image(size)
            else:
                self.viewport.keep_view(size)
                if selected_box:
                    self.viewport.centre_on(to_qrect(selected_box.corners).center())
        elif selected_box and selected_box != self.selected_box and not self.is_dragging:
            self._ensure_visible(to_qrect(selected_box.corners))
        self.image, self.qimage, self.boxes, self.selected_box = image, qimage, boxes, selected_box
        self._notify_view_changed()
        if is_new_image:
            self.image_changed.emit(image)

    def show_predictions(self, predicted_boxes: list[PredictedBox]) -> None:
        self.predicted_boxes = predicted_boxes
        self.update()

    def fit_image(self) -> None:
        self.viewport.fit_image()
        self._notify_view_changed()

    def zoom_to(self, corners: Corners, fraction: float = ZOOM_TO_FRACTION) -> None:
        self.viewport.zoom_to(to_qrect(corners), fraction)
        self._notify_view_changed()

    def zoom_by(self, factor: float, screen_point: QPointF | None = None) -> None:
        self.viewport.zoom_by(factor, QRectF(self.rect()).center() if screen_point is None else screen_point)
        self._notify_view_changed()

    def start_drawing(self) -> None:
        self.is_draw_mode = True
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.update()

    def add_centred_box(self) -> None:
        """Emit `drawn` with the corners of a new square box at the centre of the view."""
        rect = QRectF(0, 0, *[NEW_BOX_FRACTION * min(self.width(), self.height())] * 2)
        rect.moveCenter(QRectF(self.rect()).center())
        rect = self.viewport.to_image.mapRect(rect)
        self.drawn.emit((floor(rect.left()), floor(rect.top()), ceil(rect.right()), ceil(rect.bottom())))

    @property
    def is_dragging(self) -> bool:
        return self._drag is not None

    def map_to_screen(self, corners: Corners) -> QRectF:
        return self.viewport.to_screen.mapRect(to_qrect(corners))

    def _ensure_visible(self, rect: QRectF) -> None:
        if not QRectF(self.rect()).intersects(self.viewport.to_screen.mapRect(rect)):
            self.viewport.centre_on(rect.center())

    def _notify_view_changed(self) -> None:
        self.update()
        self.zoomed.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.viewport.resize(QSizeF(self.size()))
        self._notify_view_changed()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.3 ** (event.angleDelta().y() / 120), event.position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._drag, self.is_draw_mode = None, False
            self.selected.emit(None)
        elif event.key() in ARROW_DIRECTIONS:
            self._repeat_count = self._repeat_count + 1 if event.isAutoRepeat() else 0
            self._handle_arrow_key(*ARROW_DIRECTIONS[Qt.Key(event.key())], event.modifiers())
        else:
            super().keyPressEvent(event)

    def _handle_arrow_key(self, dx: int, dy: int, modifiers: Qt.KeyboardModifier) -> None:
        """Move the selected box in the direction (`dx`, `dy`) by emitting `nudged`.

        With Shift in `modifiers`, only its right or bottom edge moves; with Ctrl, only its left or top edge.
        If no box is selected, pan the view if Shift is held, and otherwise emit `stepped`.
        """
        moves_end, moves_start = (
            bool(modifiers & modifiers.ShiftModifier),
            bool(modifiers & modifiers.ControlModifier),
        )
        if self.selected_box:
            step_px = min(1 + self._repeat_count // REPEATS_PER_SPEED_STEP, MAX_NUDGE_PX)
            self.nudged.emit(
                (moves_start, moves_start, moves_end, moves_end) if moves_end != moves_start else ALL_EDGES,
                dx * step_px,
                dy * step_px,
            )
        elif moves_end:
            self.viewport.pan(QPointF(dx, dy) * -PAN_FRACTION * self.height())
            self.update()
        else:
            self.stepped.emit(dx + dy)

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None
        self.hovered.emit(None)
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            self._pan_from = self._pressed_at = event.position()
        elif self.image:
            box, edges = self._hit_test(event.position())
            self._drag = _Drag(box, edges, self.viewport.to_image.map(event.position()))
            self.selected.emit(box and box.id)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.selected_box:
            self.zoom_to(self.selected_box.corners)
        else:
            self.fit_image()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        self.hovered.emit(self.viewport.to_image.map(self._pointer))
        if self._pan_from is not None:
            self.viewport.pan(event.position() - self._pan_from)
            self._pan_from = event.position()
        elif (drag := self._drag) and self.image:
            shift = self.viewport.to_image.map(event.position()) - drag.start
            # Pointer jitter during a click must not change a label.
            if drag.corners or _exceeds_drag_threshold(shift * self.viewport.zoom):
                start_corners = drag.box.corners if drag.box else (drag.start.x(), drag.start.y()) * 2
                drag.corners = shift_edges(start_corners, drag.edges, shift.x(), shift.y(), self.image)
        else:
            self.setCursor(_get_cursor_shape(*self._hit_test(event.position())))
            if not self.is_draw_mode:
                return
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            self._pan_from = None
            is_click = not _exceeds_drag_threshold(event.position() - self._pressed_at)
            if is_click and event.button() == Qt.MouseButton.RightButton and self.image and not self._drag:
                box, _ = self._hit_test(event.position())
                self.selected.emit(box and box.id)
                self.menu_requested.emit(event.globalPosition().toPoint())
            return
        drag, self._drag = self._drag, None
        if drag and drag.corners and self.image and clip_to_image(drag.corners, self.image):
            self.is_draw_mode = False
            if drag.box:
                self.moved.emit(drag.box, drag.corners)
            else:
                self.drawn.emit(drag.corners)
        self.update()

    def _hit_test(self, point: QPointF) -> tuple[Box | None, Edges]:
        """Return the (box, edges) that a drag from `point` would move. The box is None for drawing a new one.

        An edge's hit area lies mostly outside the box, and only the selected box has draggable edges.
        """
        sorted_boxes = sorted(self.boxes, key=lambda box: (box != self.selected_box, box.width * box.height))
        hits = [
            box
            for box in sorted_boxes
            if self.map_to_screen(box.corners)
            .adjusted(-HIT_MARGIN_PX, -HIT_MARGIN_PX, HIT_MARGIN_PX, HIT_MARGIN_PX)
            .contains(point)
        ]
        if self.is_draw_mode or not self.shows_outlines or not hits:
            return None, (False, False, True, True)
        if hits[0] == self.selected_box:
            rect = self.map_to_screen(self.selected_box.corners)
            inset = min(HIT_MARGIN_PX / 2, rect.width() / 8, rect.height() / 8)
            x, y = point.x(), point.y()
            edges = (
                x < rect.left() + inset,
                y < rect.top() + inset,
                x > rect.right() - inset,
                y > rect.bottom() - inset,
            )
            if any(edges):
                return self.selected_box, edges
        return min(hits, key=lambda box: box.width * box.height), ALL_EDGES

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), BACKGROUND_COLOUR)
            if self.image:
                self._draw_image(painter, self.image)
                if self.shows_outlines:
                    self._draw_boxes(painter)
                if isinstance(self.qimage, Placeholder) and self.shows_captions:
                    draw_message(painter, self.qimage.message)
                if self._pointer is not None and (self.is_draw_mode or (self._drag and not self._drag.box)):
                    draw_crosshair(painter, self._pointer, 2 * HIT_MARGIN_PX)

    def _draw_image(self, painter: QPainter, image: Image) -> None:
        area = self.map_to_screen((0, 0, image.width, image.height))
        if isinstance(self.qimage, Placeholder):
            painter.fillRect(area, QBrush(BACKGROUND_COLOUR.lighter(220), Qt.BrushStyle.BDiagPattern))
            return
        # Magnified pixels stay square, so that an edge can be placed on one.
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self.viewport.zoom < 2)
        painter.setTransform(self.viewport.to_screen)
        painter.drawImage(QRectF(0, 0, image.width, image.height), self.qimage)
        painter.resetTransform()

    def _draw_boxes(self, painter: QPainter) -> None:
        drag, visible_rect = self._drag, QRectF(self.rect()).adjusted(-20, -20, 20, 20)
        visible_boxes = [
            (box, rect)
            for box in self.boxes
            for corners in [drag.corners if drag and drag.corners and drag.box == box else box.corners]
            if (rect := self.map_to_screen(corners)).intersects(visible_rect)
        ]
        is_crowded = sum(not box.ignored for box, _ in visible_boxes) > MAX_CAPTIONS
        outlines, captions = [], list[Caption]()
        for box, rect in visible_boxes:
            is_current = box == self.selected_box
            outlines.append(
                draw_box(painter, box, rect, "", circle_small_box=not (is_current or box.ignored))
            )
            if is_current or box.unsure or not (box.ignored or is_crowded):
                text, colour = format_caption(box, self._classes), QColor(get_class_colour(box.class_id))
                captions.append(Caption(outlines[-1], text, colour, is_required=is_current))
            if is_current:
                draw_handles(painter, rect)
        for corners, text in self.suggested_boxes:
            outlines.append(draw_suggested_box(painter, self.map_to_screen(corners)))
            captions.append(
                Caption(outlines[-1], text, QColor("white"), is_required=True, prefers_below=True)
            )
        visible_predictions = [
            (prediction, rect)
            for prediction in self.predicted_boxes
            if (rect := self.map_to_screen(prediction.corners)).intersects(visible_rect)
        ]
        for index, (prediction, rect) in enumerate(visible_predictions):
            outlines.append(draw_predicted_box(painter, rect, prediction.colour))
            if index < MAX_CAPTIONS:
                text, colour, is_required = prediction.caption, prediction.colour, prediction.is_highlighted
                captions.append(Caption(outlines[-1], text, colour, is_required, prefers_below=True))
        if self.shows_captions:
            draw_captions(painter, captions, outlines)
        if drag and drag.corners and not drag.box:
            draw_box(
                painter, Box(self.drawing_class, *drag.corners), self.map_to_screen(drag.corners), "", False
            )


def _exceeds_drag_threshold(move: QPointF) -> bool:
    return move.manhattanLength() >= QApplication.startDragDistance() / 2


def _get_cursor_shape(box: Box | None, edges: Edges) -> Qt.CursorShape:
    left, top, right, bottom = edges
    if box is None:
        return Qt.CursorShape.CrossCursor
    if edges == ALL_EDGES:
        return Qt.CursorShape.SizeAllCursor
    if (left or right) and (top or bottom):
        return Qt.CursorShape.SizeFDiagCursor if left == top else Qt.CursorShape.SizeBDiagCursor
    return Qt.CursorShape.SizeHorCursor if left or right else Qt.CursorShape.SizeVerCursor
