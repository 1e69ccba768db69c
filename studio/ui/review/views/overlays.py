"""Functions that draw captions, handles and suggested boxes outside a box, so that it is never covered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QIcon, QImage, QPainter, QPen, QPixmap

from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.records import Box, Corners, Proposal
from studio.ui.painting import (
    BACKGROUND_COLOUR,
    MARKER_RADIUS_PX,
    TEXT_COLOUR,
    draw_caption,
    get_caption_size,
)

HANDLE_PX, CAPTION_GAP_PX, MAX_BRACKET_PX = 6, 5, 14
HIGHLIGHT_COLOUR = QColor("#ff9f1a")
STATUS_COLOURS = {
    "accepted": "#2ea043",
    "rejected": "#e5534b",
    "flagged": "#db8a1d",
    "unlabelled": "#6cb6ff",
    "unreviewed": "#8b919a",
}


@dataclass(frozen=True)
class PredictedBox:
    """A model's detection that is drawn over the labels. A highlighted one is also magnified in the loupe."""

    corners: Corners
    caption: str
    is_highlighted: bool = False

    @property
    def colour(self) -> QColor:
        return HIGHLIGHT_COLOUR if self.is_highlighted else QColor("white")


@dataclass(frozen=True)
class Caption:
    """A `text` for the box with the screen rectangle `outline`."""

    outline: QRectF
    text: str
    colour: QColor
    is_required: bool = False
    prefers_below: bool = False


def format_caption(box: Box, classes: Mapping[int, str]) -> str:
    name = classes.get(box.class_id, "")
    if isinstance(box, InterpolatedProposal):
        return f"{name}?"
    if isinstance(box, Proposal):
        return f"{name}? {box.confidence:.0%}"
    return name + (" (unsure)" if box.unsure else " (ignored)" if box.ignored else " ✓" * box.checked)


def create_untinted_icon(qimage: QImage) -> QIcon:
    """Return an icon of `qimage` that a list does not tint when selected, as a tint hides faint targets."""
    icon = QIcon(pixmap := QPixmap.fromImage(qimage))
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon


def draw_handles(painter: QPainter, rect: QRectF) -> None:
    margin = HANDLE_PX / 2 + 2
    outer_rect = rect.adjusted(-margin, -margin, margin, margin)
    painter.setPen(QColor("black"))
    painter.setBrush(QColor("white"))
    for corner in (
        outer_rect.topLeft(),
        outer_rect.topRight(),
        outer_rect.bottomLeft(),
        outer_rect.bottomRight(),
    ):
        painter.drawRect(QRectF(corner.x() - HANDLE_PX / 2, corner.y() - HANDLE_PX / 2, HANDLE_PX, HANDLE_PX))


def draw_suggested_box(painter: QPainter, rect: QRectF) -> QRectF:
    """Draw a dashed outline around `rect`, and return its bounds.

    The outline marks a box that is not stored: a suggested correction, or a conflicting version.
    """
    outline = rect.adjusted(-4, -4, 4, 4)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor(0, 0, 0, 170), 1.5), QPen(QColor("white"), 1.5, Qt.PenStyle.DashLine)):
        painter.setPen(pen)
        painter.drawRect(outline)
    return outline


def draw_predicted_box(painter: QPainter, rect: QRectF, colour: QColor) -> QRectF:
    """Draw corner brackets around `rect`, which leave a coinciding label visible, and return their bounds."""
    min_side_px = 2 * MARKER_RADIUS_PX + 8  # outside the circle that marks a small label
    outline = rect.adjusted(-3, -3, 3, 3)
    if max(rect.width(), rect.height()) < MARKER_RADIUS_PX:
        outline = QRectF(0, 0, min_side_px, min_side_px)
        outline.moveCenter(rect.center())
    length = min(outline.width() / 3, outline.height() / 3, MAX_BRACKET_PX)
    for pen in (QPen(QColor(0, 0, 0, 210), 4), QPen(colour, 2)):
        painter.setPen(pen)
        for x, dx in ((outline.left(), length), (outline.right(), -length)):
            for y, dy in ((outline.top(), length), (outline.bottom(), -length)):
                painter.drawPolyline([QPointF(x + dx, y), QPointF(x, y), QPointF(x, y + dy)])
    return outline


def draw_captions(painter: QPainter, captions: Sequence[Caption], outlines: Sequence[QRectF]) -> list[QRectF]:
    """Draw each of `captions` beside its box, and return the rectangles of those that were drawn.

    A caption overlaps no earlier one, and none of the `outlines` except those that contain its own box. If
    there is no such position it is omitted, unless it `is_required`, in which case it may cover an outline.
    """
    window, caption_rects = QRectF(painter.window()), list[QRectF]()
    for caption in sorted(captions, key=lambda caption: not caption.is_required):
        if not caption.outline.intersects(window):
            continue
        obstacles = [
            outline
            for outline in outlines
            if outline == caption.outline or not outline.contains(caption.outline)
        ]
        free_rects = [
            rect
            for rect in _list_caption_rects(caption, get_caption_size(painter, caption.text), window)
            if not any(map(rect.intersects, caption_rects))
        ]
        clear_rects = (rect for rect in free_rects if not any(map(rect.intersects, obstacles)))
        fallback_rects = free_rects if caption.is_required else []
        if rect := next(chain(clear_rects, fallback_rects), None):
            caption_rects.append(rect)
            draw_caption(painter, rect.topLeft(), caption.text, caption.colour)
    return caption_rects


def _list_caption_rects(caption: Caption, size: QSizeF, window: QRectF) -> list[QRectF]:
    """Return the candidate rectangles for `caption` inside `window`, in order of preference."""
    outline, width, height = caption.outline, size.width(), size.height()
    tops = [outline.top() - CAPTION_GAP_PX - height, outline.bottom() + CAPTION_GAP_PX]
    tops = tops[::-1] if caption.prefers_below else tops
    positions = [(left, top) for left in (outline.left(), outline.right() - width) for top in tops]
    positions += [
        (left, outline.center().y() - height / 2)
        for left in (outline.right() + CAPTION_GAP_PX, outline.left() - CAPTION_GAP_PX - width)
    ]
    return [
        QRectF(
            max(min(left, window.right() - width), 0),
            max(min(top, window.bottom() - height), 0),
            width,
            height,
        )
        for left, top in positions
    ]


def draw_message(painter: QPainter, text: str) -> None:
    """Draw `text` at the centre of the window of `painter`, as a substitute for an image."""
    area = QRectF(painter.window()).adjusted(30, 0, -30, 0)
    text_flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
    painter.fillRect(
        painter.boundingRect(area, text_flags, text).adjusted(-10, -10, 10, 10), BACKGROUND_COLOUR
    )
    painter.setPen(TEXT_COLOUR)
    painter.drawText(area, text_flags, text)


def draw_crosshair(painter: QPainter, point: QPointF, gap: float) -> None:
    area = QRectF(painter.window())
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    for pen in (QPen(QColor(0, 0, 0, 120), 0), QPen(QColor(255, 255, 255, 170), 0, Qt.PenStyle.DashLine)):
        painter.setPen(pen)
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            direction = QPointF(dx, dy)
            painter.drawLine(point + direction * gap, point + direction * (area.width() + area.height()))
