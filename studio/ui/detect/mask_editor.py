"""Drawing and editing the masks of the video view."""

from PySide6.QtCore import QLineF, QObject, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QPainter, QPen, QTransform
from PySide6.QtWidgets import QWidget

from studio.dataset.records import Corners
from studio.ui.painting import to_qrect
from studio.ui.review.views.viewport import Viewport

HANDLE_RADIUS_PX, MIN_SIDE_PX = 9, 4
_BRUSHES = QBrush(QColor(0, 0, 0, 90)), QBrush(QColor(255, 255, 255, 70), Qt.BrushStyle.BDiagPattern)
_LINE_COLOUR = QColor(255, 255, 255, 210)


class MaskEditor(QObject):
    """Holds `masks` in the form of `SourceOptions.masks`. Its methods take widget coordinates."""

    masks_edited = Signal()

    def __init__(self, view: QWidget, viewport: Viewport) -> None:
        super().__init__(view)
        self._view, self._viewport = view, viewport
        self.frame_size = QSizeF(1, 1)
        self.masks: tuple[Corners, ...] = ()
        self.is_active = False
        self._drag_start: QPointF | None = None
        self._drag_end = QPointF()

    @property
    def fractions_to_screen(self) -> QTransform:
        return (
            QTransform.fromScale(self.frame_size.width(), self.frame_size.height()) * self._viewport.to_screen
        )

    def set_active(self, is_active: bool) -> None:
        self.is_active, self._drag_start = is_active, None
        self._view.setCursor(Qt.CursorShape.CrossCursor if is_active else Qt.CursorShape.ArrowCursor)
        self._view.update()

    def press_at(self, position: QPointF) -> None:
        """Delete the mask whose handle is at `position`, or start a new mask."""
        for mask in reversed(self.masks):
            if QLineF(position, self.locate_handle(mask)).length() <= HANDLE_RADIUS_PX:
                self._commit_masks(tuple(other for other in self.masks if other != mask))
                return
        self._drag_start = self._drag_end = self._to_fractions(position)

    def move_to(self, position: QPointF) -> None:
        self._drag_end = self._to_fractions(position)
        self._view.update()

    def release_at(self, position: QPointF) -> None:
        self.move_to(position)
        mask, self._drag_start = self._get_dragged_mask(), None
        if mask and min((rect := self._to_screen(mask)).width(), rect.height()) >= MIN_SIDE_PX:
            self._commit_masks((*self.masks, mask))

    def locate_handle(self, mask: Corners) -> QPointF:
        """Return the centre of the button that deletes `mask`."""
        return self._to_screen(mask).center()

    def draw_masks(self, painter: QPainter) -> None:
        rects = [self._to_screen(mask) for mask in (*self.masks, self._get_dragged_mask()) if mask]
        painter.save()
        painter.setPen(QPen(_LINE_COLOUR, 1, Qt.PenStyle.DashLine))
        for brush in _BRUSHES:
            painter.setBrush(brush)
            painter.drawRects(rects)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(_LINE_COLOUR, 1.5))
        painter.setBrush(QColor(0, 0, 0, 200))
        for centre in map(self.locate_handle, self.masks if self.is_active else ()):
            painter.drawEllipse(centre, HANDLE_RADIUS_PX, HANDLE_RADIUS_PX)
            for offset in (QPointF(3.5, 3.5), QPointF(3.5, -3.5)):
                painter.drawLine(centre - offset, centre + offset)
        painter.restore()

    def _get_dragged_mask(self) -> Corners | None:
        if self._drag_start is None:
            return None
        rect = QRectF(self._drag_start, self._drag_end).normalized()
        return round(rect.left(), 5), round(rect.top(), 5), round(rect.right(), 5), round(rect.bottom(), 5)

    def _commit_masks(self, masks: tuple[Corners, ...]) -> None:
        self.masks = masks
        self._view.update()
        self.masks_edited.emit()

    def _to_fractions(self, position: QPointF) -> QPointF:
        point = self.fractions_to_screen.inverted()[0].map(position)
        return QPointF(min(max(point.x(), 0), 1), min(max(point.y(), 0), 1))

    def _to_screen(self, mask: Corners) -> QRectF:
        transform = self.fractions_to_screen if max(mask) <= 1 else self._viewport.to_screen
        return transform.mapRect(to_qrect(mask))
