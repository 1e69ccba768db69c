"""Drawing of tracks with their trails, shared by the Detect tab and the live preview."""

import zlib
from itertools import pairwise

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from studio.dataset.records import BIRD, DRONE, get_class_colour
from studio.ui.painting import to_qrect
from studio.workflows.monitoring.events import TrackOverlay

MIN_MARKER_SIDE_PX, MARKER_MARGIN_PX = 26, 5
_SHADOW_COLOUR = QColor(0, 0, 0, 130)
_CLASS_IDS, _OTHER_COLOUR_COUNT = {"drone": DRONE, "bird": BIRD}, 4


def get_track_colour(class_name: str) -> QColor:
    other_class_id = len(_CLASS_IDS) + zlib.crc32(class_name.encode()) % _OTHER_COLOUR_COUNT
    return QColor(get_class_colour(_CLASS_IDS.get(class_name, other_class_id)))


def compute_marker_rect(track: TrackOverlay, to_screen: QTransform) -> QRectF:
    """Return the screen rectangle around `track`, which is large enough to see however small the target."""
    box_rect = to_screen.mapRect(to_qrect(track.corners))
    sides = (max(side + 2 * MARKER_MARGIN_PX, MIN_MARKER_SIDE_PX) for side in box_rect.size().toTuple())
    marker_rect = QRectF(0, 0, *sides)
    marker_rect.moveCenter(box_rect.center())
    return marker_rect


def draw_track(
    painter: QPainter, track: TrackOverlay, to_screen: QTransform, colour: QColor, line_width: float = 2
) -> QRectF:
    """Draw the trail and the corner brackets of `track`, hiding no target pixels. Return the marker."""
    marker_rect = compute_marker_rect(track, to_screen)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    points = [to_screen.map(QPointF(centre.real, centre.imag)) for centre in track.trail]
    for index, (start, end) in enumerate(pairwise(points), 1):
        if not (marker_rect.contains(start) or marker_rect.contains(end)):
            faded_colour = QColor(colour)
            faded_colour.setAlphaF(0.4 + 0.6 * index / len(points))
            painter.setPen(QPen(faded_colour, line_width, c=Qt.PenCapStyle.FlatCap))
            painter.drawLine(QLineF(start, end))
    arm_px = min(marker_rect.width(), marker_rect.height()) * 0.3
    brackets = [
        QPolygonF([QPointF(x + dx, y), QPointF(x, y), QPointF(x, y + dy)])
        for x, dx in ((marker_rect.left(), arm_px), (marker_rect.right(), -arm_px))
        for y, dy in ((marker_rect.top(), arm_px), (marker_rect.bottom(), -arm_px))
    ]
    for pen in (QPen(_SHADOW_COLOUR, line_width + 2), QPen(colour, line_width)):
        painter.setPen(pen)
        for bracket in brackets:
            painter.drawPolyline(bracket)
    return marker_rect
