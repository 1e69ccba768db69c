"""The page that shows the camera's sky and skyline, and corrects its horizon and field of view."""

import math

import cv2
import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import (
    QBrush,
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QPolygonF,
    QTransform,
)
from PySide6.QtWidgets import QDoubleSpinBox, QFormLayout, QVBoxLayout, QWidget

from studio.ui.detect.adaptation.geometry import compute_elevation_row, compute_tilt_deg
from studio.ui.detect.adaptation.image_view import CameraImageView
from studio.ui.painting import draw_caption
from studio.ui.widgets import create_label, create_row
from studio.workflows.adaptation.records import CameraView
from studio.workflows.adaptation.store import FIELD_OF_VIEW_RANGE_DEG, HORIZON_RANGE

HANDLE_RADIUS_PX, GRAB_DISTANCE_PX = 7, 14
MAX_MASK_WIDTH_PX, SIDE_COLUMN_WIDTH_LINES = 640, 17
HORIZON_COLOUR, SKYLINE_COLOUR, SKY_COLOUR = QColor("#ffb020"), QColor("#4de3ff"), QColor(77, 227, 255, 90)
_ELEVATION_INTERVALS_DEG = (1, 2, 5, 10, 20)
_HELP_TEXT = (
    "The hatched area is the sky, down to the skyline.\n\n"
    "Drag the horizon to the camera's eye level, where a flat plain would end. "
    "Drag an edge of the wedge to the lens's horizontal field of view.\n\n"
    "They set the angle from which the simulated drones are seen. Rough values are enough."
)


def trace_sky(mask: QImage) -> QPainterPath:
    """Return the outline of the white part of `mask`, in fractions of its size."""
    path = QPainterPath()
    if mask.isNull():
        return path
    mask = mask.scaledToWidth(min(mask.width(), MAX_MASK_WIDTH_PX)).convertToFormat(
        QImage.Format.Format_Grayscale8
    )
    pixels = np.ndarray((mask.height(), mask.bytesPerLine()), np.uint8, mask.constBits())[:, : mask.width()]
    # The padding moves the outline along the frame's edges out of sight.
    is_sky = np.pad(pixels > 127, 3, "edge").astype(np.uint8)
    for contour in cv2.findContours(is_sky, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        points = (contour[:, 0] - 2.5) / (mask.width(), mask.height())
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in points.tolist()]))
        path.closeSubpath()
    return path


class HorizonView(CameraImageView):
    """A horizon outside the frame is drawn at the nearest edge, from where it can be dragged too."""

    dragged = Signal(float)
    released = Signal()

    def __init__(self) -> None:
        super().__init__("Camera view")
        self.setMouseTracking(True)
        self.sky_path = QPainterPath()
        self._grab_offset_px: float | None = None

    @property
    def is_dragging(self) -> bool:
        return self._grab_offset_px is not None

    @property
    def horizon_y(self) -> float:
        rect = self.image_rect
        y = rect.top() + (self.view.horizon if self.view else 0) * rect.height()
        return min(max(y, rect.top() + 2), rect.bottom() - 2)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        offset_px = event.position().y() - self.horizon_y
        if event.button() == Qt.MouseButton.LeftButton and abs(offset_px) <= GRAB_DISTANCE_PX:
            self._grab_offset_px = offset_px

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        y, rect = event.position().y(), self.image_rect
        if self._grab_offset_px is not None:
            self.dragged.emit((y - self._grab_offset_px - rect.top()) / rect.height())
        elif abs(y - self.horizon_y) <= GRAB_DISTANCE_PX:
            self.setCursor(Qt.CursorShape.SizeVerCursor)
        else:
            self.unsetCursor()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.is_dragging:
            self._grab_offset_px = None
            self.released.emit()

    def draw_overlay(self, painter: QPainter, view: CameraView) -> None:
        rect, line_height = self.image_rect, self.fontMetrics().height()
        sky_path = QTransform(rect.width(), 0, 0, rect.height(), rect.left(), rect.top()).map(self.sky_path)
        painter.fillPath(sky_path, QBrush(SKY_COLOUR, Qt.BrushStyle.BDiagPattern))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.strokePath(sky_path, QPen(SKYLINE_COLOUR, 1.5))
        self._draw_elevations(painter, view)
        y = self.horizon_y
        painter.setBrush(HORIZON_COLOUR)
        for pen in (QPen(QColor(0, 0, 0, 150), 4), QPen(HORIZON_COLOUR, 2)):
            painter.setPen(pen)
            painter.drawLine(QLineF(rect.left(), y, rect.right(), y))
            painter.drawEllipse(QPointF(rect.center().x(), y), HANDLE_RADIUS_PX, HANDLE_RADIUS_PX)
        position = (
            ", above the frame" if view.horizon < 0 else ", below the frame" if view.horizon > 1 else ""
        )
        top = y + 5 if y + 2 * line_height < rect.bottom() else y - line_height - 6
        draw_caption(painter, QPointF(rect.left() + 6, top), f"Horizon{position}", HORIZON_COLOUR)

    def _draw_elevations(self, painter: QPainter, view: CameraView) -> None:
        """Draw a scale of the angle above the horizon, which shows the effect of both values."""
        rect = self.image_rect
        min_interval_deg = view.field_of_view_deg * view.height / view.width / 7
        interval_deg = next((deg for deg in _ELEVATION_INTERVALS_DEG if deg >= min_interval_deg), 30)
        for elevation_deg in range(interval_deg, 91, interval_deg):
            if (row := compute_elevation_row(view, elevation_deg)) is not None:
                y = rect.top() + row * rect.height()
                painter.setPen(QPen(QColor(255, 255, 255, 150), 1, Qt.PenStyle.DotLine))
                painter.drawLine(QLineF(rect.left(), y, rect.right(), y))
                top_left = QPointF(rect.right(), max(y - self.fontMetrics().height() / 2, rect.top()))
                draw_caption(painter, top_left, f"{elevation_deg}°", QColor("white"))


class FieldOfViewWedge(QWidget):
    """The camera and its field of view from above. Dragging moves both edges."""

    dragged = Signal(float)
    released = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Field of view from above")
        self.setFixedHeight(8 * self.fontMetrics().height())
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.angle_deg, self.is_dragging = 0.0, False

    def locate_edge(self, bearing_deg: float) -> QPointF:
        """Return the end of the ray that is `bearing_deg` to the right of the optical axis."""
        return QLineF.fromPolar(self._radius_px, 90 - bearing_deg).translated(self._apex).p2()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            offset, self.is_dragging = event.position() - self._apex, True
            self.dragged.emit(round(2 * math.degrees(math.atan2(abs(offset.x()), -offset.y()))))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.is_dragging = False
        self.released.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        colour, radius_px = self.palette().highlight().color(), self._radius_px
        circle_rect = QRectF(
            self._apex.x() - radius_px, self._apex.y() - radius_px, 2 * radius_px, 2 * radius_px
        )
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(self.palette().placeholderText().color(), 1, Qt.PenStyle.DotLine))
            painter.drawArc(circle_rect, 0, 180 * 16)
            painter.setPen(QPen(colour, 2))
            painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), 70))
            painter.drawPie(circle_rect, round((90 - self.angle_deg / 2) * 16), round(self.angle_deg * 16))
            painter.setBrush(colour)
            for sign in (-1, 1):
                painter.drawEllipse(
                    self.locate_edge(sign * self.angle_deg / 2), HANDLE_RADIUS_PX, HANDLE_RADIUS_PX
                )
            painter.fillRect(QRectF(self._apex.x() - 6, self._apex.y(), 12, 9), self.palette().text())

    @property
    def _apex(self) -> QPointF:
        return QPointF(self.width() / 2, self.height() - 10)

    @property
    def _radius_px(self) -> float:
        return min(self._apex.x(), self._apex.y()) - HANDLE_RADIUS_PX - 2


def _create_spin_box(minimum: float, maximum: float, suffix: str) -> QDoubleSpinBox:
    spin_box = QDoubleSpinBox(minimum=minimum, maximum=maximum, suffix=suffix, decimals=1)
    spin_box.setKeyboardTracking(False)
    return spin_box


class ViewPage(QWidget):
    """Emits `view_edited` with the horizon and the field of view, after a drag or a typed value."""

    view_edited = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self.horizon_view, self.wedge = HorizonView(), FieldOfViewWedge()
        self.horizon_box = _create_spin_box(100 * HORIZON_RANGE[0], 100 * HORIZON_RANGE[1], "% down")
        self.field_of_view_box = _create_spin_box(*FIELD_OF_VIEW_RANGE_DEG, "°")
        self.tilt_label = create_label()
        self._image, self._mask_key = QImage(), 0
        self.horizon_view.dragged.connect(self._set_horizon)
        self.wedge.dragged.connect(self._set_field_of_view)
        self.horizon_box.valueChanged.connect(lambda percentage: self._set_horizon(percentage / 100))
        self.field_of_view_box.valueChanged.connect(self._set_field_of_view)
        for signal in (
            self.horizon_view.released,
            self.wedge.released,
            self.horizon_box.valueChanged,
            self.field_of_view_box.valueChanged,
        ):
            signal.connect(self._emit_view)

        form = QFormLayout()
        form.addRow("Field of view", self.field_of_view_box)
        form.addRow("Horizon", self.horizon_box)
        form.addRow("Tilt", self.tilt_label)
        side_layout = QVBoxLayout(side_column := QWidget())
        side_column.setFixedWidth(SIDE_COLUMN_WIDTH_LINES * self.fontMetrics().height())
        side_layout.addWidget(self.wedge)
        side_layout.addLayout(form)
        side_layout.addSpacing(self.fontMetrics().height())
        side_layout.addWidget(create_label(_HELP_TEXT, wrap=True))
        side_layout.addStretch()
        self.setLayout(create_row(self.horizon_view, side_column))

    def show_view(self, view: CameraView, image: QImage, sky_mask: QImage) -> None:
        if sky_mask.cacheKey() != self._mask_key:
            self._mask_key, self.horizon_view.sky_path = sky_mask.cacheKey(), trace_sky(sky_mask)
            self.horizon_view.update()
        is_changed = view != self.horizon_view.view or image.cacheKey() != self._image.cacheKey()
        if is_changed and not (self.horizon_view.is_dragging or self.wedge.is_dragging):
            self._image = image
            self._show_values(view)

    def _set_horizon(self, horizon: float) -> None:
        if view := self.horizon_view.view:
            self._show_values(view.replace(horizon=round(float(np.clip(horizon, *HORIZON_RANGE)), 3)))

    def _set_field_of_view(self, angle_deg: float) -> None:
        if view := self.horizon_view.view:
            self._show_values(
                view.replace(field_of_view_deg=float(np.clip(angle_deg, *FIELD_OF_VIEW_RANGE_DEG)))
            )

    def _show_values(self, view: CameraView) -> None:
        self.horizon_view.show_view(view, self._image)
        self.wedge.angle_deg = view.field_of_view_deg
        self.wedge.update()
        with QSignalBlocker(self.horizon_box), QSignalBlocker(self.field_of_view_box):
            self.horizon_box.setValue(100 * view.horizon)
            self.field_of_view_box.setValue(view.field_of_view_deg)
        tilt_deg = round(compute_tilt_deg(view))
        self.tilt_label.setText(
            f"{abs(tilt_deg)}° {'up' if tilt_deg > 0 else 'down'}" if tilt_deg else "Level"
        )

    def _emit_view(self) -> None:
        if view := self.horizon_view.view:
            self.view_edited.emit(view.horizon, view.field_of_view_deg)
