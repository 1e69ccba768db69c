"""Drawing of images, boxes and captions, shared by the live preview and the Review tab."""

import cv2
import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Box, Corners, Proposal, get_class_colour

BACKGROUND_COLOUR = QColor("#16181c")
TEXT_COLOUR = QColor("#c9ccd3")
CAPTION_BACKGROUND_COLOUR = QColor(0, 0, 0, 200)
MARKER_RADIUS_PX = 9


def to_qimage(pixels: ImageArray) -> QImage:
    """Return a copy of the BGR array `pixels` as RGB32, the format that Qt paints fastest."""
    height, width = pixels.shape[:2]
    image = QImage(width, height, QImage.Format.Format_RGB32)
    # OpenCV converts several times as fast as Qt, and releases the GIL.
    cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA, np.ndarray((height, width, 4), np.uint8, image.bits()))
    return image


def to_qrect(corners: Corners) -> QRectF:
    return QRectF(QPointF(*corners[:2]), QPointF(*corners[2:])).normalized()


def draw_box(
    painter: QPainter, box: Box, screen_rect: QRectF, caption: str, circle_small_box: bool = True
) -> QRectF:
    """Draw the outline of `box` just outside `screen_rect`, so that it hides no target pixels.

    With `circle_small_box`, a box smaller than `MARKER_RADIUS_PX` is marked by a circle instead. Return the
    outline's bounds.
    """
    colour = QColor(get_class_colour(box.class_id))
    outline = screen_rect.adjusted(-1, -1, 1, 1)
    is_circled = circle_small_box and max(screen_rect.width(), screen_rect.height()) < MARKER_RADIUS_PX
    if is_circled:
        outline = QRectF(0, 0, 2 * MARKER_RADIUS_PX, 2 * MARKER_RADIUS_PX)
        outline.moveCenter(screen_rect.center())
    draw_shape = painter.drawEllipse if is_circled else painter.drawRect
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    if isinstance(box, Proposal):
        # Dots need a solid dark line beneath them to be visible on bright sky.
        outline.adjust(-1, -1, 1, 1)
        painter.setPen(QPen(QColor(0, 0, 0, 210), 4))
        draw_shape(outline)
        painter.setPen(QPen(colour, 2.5, get_pen_style(box)))
    else:
        painter.setPen(QPen(QColor(0, 0, 0, 110), 1))
        draw_shape(outline.adjusted(-1, -1, 1, 1))
        painter.setPen(QPen(colour, 1.5, get_pen_style(box)))
    draw_shape(outline)
    if caption and outline.intersects(_get_visible_rect(painter)):
        top_above_box = outline.top() - painter.fontMetrics().height() - 7
        top = top_above_box if top_above_box >= _get_visible_rect(painter).top() else outline.bottom() + 6
        draw_caption(painter, QPointF(outline.left() - 1, top), caption, colour)
    return outline


def get_pen_style(box: Box) -> Qt.PenStyle:
    """Return the pen style of `box`: dotted for a proposal, dashed for an ignore region, otherwise solid."""
    if isinstance(box, Proposal):
        return Qt.PenStyle.DotLine
    return Qt.PenStyle.DashLine if box.ignored else Qt.PenStyle.SolidLine


def _get_visible_rect(painter: QPainter) -> QRectF:
    return painter.clipBoundingRect() if painter.hasClipping() else QRectF(painter.window())


def get_caption_size(painter: QPainter, text: str) -> QSizeF:
    metrics = painter.fontMetrics()
    return QSizeF(metrics.horizontalAdvance(text) + 8, metrics.height() + 1)


def draw_caption(painter: QPainter, top_left: QPointF, text: str, colour: QColor) -> None:
    background_rect = QRectF(top_left, get_caption_size(painter, text))
    visible_rect = _get_visible_rect(painter)
    background_rect.moveLeft(
        max(min(background_rect.left(), visible_rect.right() - background_rect.width()), visible_rect.left())
    )
    painter.fillRect(background_rect, CAPTION_BACKGROUND_COLOUR)
    painter.setPen(colour)
    painter.drawText(background_rect, Qt.AlignmentFlag.AlignCenter, text)
