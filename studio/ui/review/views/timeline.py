"""The timeline widget: a ruler, the frames' review statuses, and rows of tracks."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF, QWheelEvent
from PySide6.QtWidgets import QWidget

from studio.dataset.linking import Track
from studio.dataset.records import Box, get_class_colour
from studio.review.session import ReviewSession
from studio.review.tracks import Timeline
from studio.ui.painting import BACKGROUND_COLOUR, TEXT_COLOUR
from studio.ui.review.views.overlays import STATUS_COLOURS

MARGIN_PX, STATUS_PX, MAX_CELL_PX, MIN_TICK_SPACING_PX = 8, 6, 36, 70
DEFAULT_ROW_COUNT = 4
MIN_SPAN, DEFAULT_SPAN, MAX_SPAN = 16, 400, 20_000  # frames across the widget
_SCROLL_MARGIN_FRACTION = 0.05
_RANGE_COLOUR = QColor(108, 182, 255, 80)
_HOLLOW_COLOUR = QColor(22, 24, 28, 215)
_HELP = (
    "<p>Click or drag to go to a frame, and scroll to zoom. Shift+click selects the frames up to there, and "
    "Ctrl+click marks a track for merging.</p>"
    "<p>A diamond is a keyframe, and a hollow bar is proposed. The thin band is each frame's status.</p>"
)


class TimelineView(QWidget):
    """Draws `timeline` around the session's image. `span` is the number of frames that fit the width."""

    selected = Signal(object, object)  # an image's id, and a box's or None
    range_extended = Signal(int)  # to an image's id
    mark_toggled = Signal(object)  # a box's id
    zoomed = Signal()

    def __init__(self, session: ReviewSession, classes: Mapping[int, str]) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName("Timeline")
        self.setToolTip(_HELP)
        self._session, self._classes = session, classes
        self._row_px = self.fontMetrics().height() + 3
        self._rows_top = self._row_px + STATUS_PX + 3
        self.setMinimumHeight(self._rows_top + self._row_px)
        self.span = DEFAULT_SPAN
        self.timeline = Timeline([], [], 0, set(), set())
        self.rows: list[list[Track]] = []
        self.index: int | None = None  # of the session's image, in the frames of `timeline`
        self._indices: dict[int, int] = {}
        self._first_index = 0
        self._selected_track: Track = {}
        self._is_scrubbing = False
        self._pixmap = QPixmap()
        self._pixmap_key: object = None

    def sizeHint(self) -> QSize:
        return QSize(400, self._rows_top + DEFAULT_ROW_COUNT * self._row_px + 2)

    def set_timeline(self, timeline: Timeline) -> None:
        """Replace the timeline, without scrolling if it has the first visible frame."""
        first_ids = [frame.image_id for frame in self.timeline.frames[self._first_index :][:1]]
        self.timeline, self._pixmap_key = timeline, None
        self._indices = {frame.image_id: index for index, frame in enumerate(timeline.frames)}
        self._first_index = self._indices.get(first_ids[0], 0) if first_ids else 0
        self.show_position()

    def show_position(self) -> None:
        """Move the playhead to the session's image, scrolling if it nears the edge."""
        session = self._session
        self.index = index = self._indices.get(session.image.id) if session.image else None
        if index is not None:
            self._selected_track = self.timeline.get_track(session.box_id, index)
            count = self._visible_count
            margin = 0 if self._is_scrubbing else _SCROLL_MARGIN_FRACTION * count
            if not margin <= index - self._first_index < count - margin:
                self._first_index = index - count // 2
            self._first_index = min(max(self._first_index, 0), len(self.timeline.frames) - count)
        self.update()

    def get_cell_rect(self, index: int, row: int) -> QRectF:
        left = MARGIN_PX + (index - self._first_index) * self._cell_px
        return QRectF(left, self._rows_top + row * self._row_px, self._cell_px, self._row_px - 3)

    @property
    def _visible_count(self) -> int:
        return min(self.span, len(self.timeline.frames))

    @property
    def _cell_px(self) -> float:
        return min((self.width() - 2 * MARGIN_PX) / max(self._visible_count, 1), MAX_CELL_PX)

    def _get_index_at(self, x: float) -> int:
        offset = min(max(int((x - MARGIN_PX) // self._cell_px), 0), self._visible_count - 1)
        return self._first_index + offset

    def _find_box_at(self, point: QPointF) -> tuple[int, Box | None]:
        """Return the frame index at `point`, and the box there. A bar of a few pixels attracts the click."""
        row = int((point.y() - self._rows_top + 1) // self._row_px)
        indices = [self._get_index_at(point.x() + offset) for offset in (0, -1, 1, -2, 2, -3, 3)]
        tracks = self.rows[row] if 0 <= row < len(self.rows) else []
        hits = ((index, track[index]) for index in indices for track in tracks if index in track)
        return next(hits, (indices[0], None))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or self.index is None:
            return
        index, box = self._find_box_at(event.position())
        self._is_scrubbing = not event.modifiers() & Qt.KeyboardModifier.ControlModifier
        if not self._is_scrubbing:
            if box:
                self.mark_toggled.emit(box.id)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.range_extended.emit(self.timeline.frames[index].image_id)
        else:
            self.selected.emit(self.timeline.frames[index].image_id, box and box.id)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self._is_scrubbing or (index := self._get_index_at(event.position().x())) == self.index:
            return
        image_id = self.timeline.frames[index].image_id
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.range_extended.emit(image_id)
        else:
            box = self._selected_track.get(index)
            self.selected.emit(image_id, box and box.id)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._is_scrubbing = False

    def wheelEvent(self, event: QWheelEvent) -> None:
        steps = event.angleDelta().y() / 120
        span = (self._visible_count if steps > 0 else self.span) / 1.5**steps
        self.span = min(max(round(span), MIN_SPAN), MAX_SPAN)
        self._first_index = (self.index or 0) - self._visible_count // 2
        self.show_position()
        self.zoomed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), BACKGROUND_COLOUR)
            if self.index is None:
                return
            if len(self.timeline.frames) < 2:
                painter.setPen(TEXT_COLOUR.darker(140))
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter, "This image is not part of a clip"
                )
                return
            painter.drawPixmap(0, 0, self._get_pixmap())
            self._draw_range(painter, self.index)
            self._draw_playhead(painter, self.index)

    def _get_pixmap(self) -> QPixmap:
        """Return everything but the playhead and the range, which is drawn again only when it changes."""
        marked_ids, ratio = frozenset(self._session.marked_box_ids), self.devicePixelRatioF()
        key = self.size(), ratio, self._first_index, self.span, id(self._selected_track or None), marked_ids
        if key != self._pixmap_key:
            self._pixmap, self._pixmap_key = QPixmap(self.size() * ratio), key
            self._pixmap.setDevicePixelRatio(ratio)
            self._pixmap.fill(BACKGROUND_COLOUR)
            row_count = max((self.height() - self._rows_top) // self._row_px, 1)
            self.rows = self.timeline.pack_rows(self._selected_track, row_count)
            with QPainter(self._pixmap) as painter:
                painter.setFont(self.font())
                self._draw_ruler(painter)
                self._draw_statuses(painter)
                for row, tracks in enumerate(self.rows):
                    for track in tracks:
                        self._draw_track(
                            painter, track, row, any(box.id in marked_ids for box in track.values())
                        )
                if hidden_count := len(self.timeline.tracks) - sum(map(len, self.rows)):
                    self._draw_hidden_count(painter, hidden_count)
        return self._pixmap

    def _list_visible_indices(self) -> range:
        return range(self._first_index, self._first_index + self._visible_count)

    def _draw_ruler(self, painter: QPainter) -> None:
        steps = (factor * 10**power for power in range(6) for factor in (1, 2, 5))
        step = next(step for step in steps if step * self._cell_px >= MIN_TICK_SPACING_PX)
        painter.setPen(TEXT_COLOUR.darker(140))
        for index in self._list_visible_indices()[::step]:
            x = round(self.get_cell_rect(index, 0).center().x())
            painter.drawLine(x, 4, x, self._row_px - 1)
            painter.drawText(x + 4, self.fontMetrics().ascent() + 1, self._format_frame_number(index))

    def _format_frame_number(self, index: int) -> str:
        return f"{self.timeline.frames[index].number:.10g}"

    def _draw_statuses(self, painter: QPainter) -> None:
        frames = self.timeline.frames
        for status, group in groupby(self._list_visible_indices(), lambda index: frames[index].status):
            rect = self._get_run_rect(list(group), 0)
            painter.fillRect(
                QRectF(rect.left(), self._row_px, rect.width(), STATUS_PX), QColor(STATUS_COLOURS[status])
            )

    def _get_run_rect(self, indices: list[int], row: int) -> QRectF:
        rect = self.get_cell_rect(indices[0], row).united(self.get_cell_rect(indices[-1], row))
        rect.setWidth(max(rect.width(), 2))
        return rect

    def _list_runs(self, track: Track) -> Iterator[list[int]]:
        """Yield the frame indices of each visible run of adjacent boxes of `track` that look the same."""

        def get_style(entry: tuple[int, int]) -> tuple:
            position, index = entry
            box = track[index]
            return index - position, box.class_id, box.ignored, box.id in self.timeline.proposed_box_ids

        visible_indices = self._list_visible_indices()
        for _, group in groupby(enumerate(index for index in track if index in visible_indices), get_style):
            yield [index for _, index in group]

    def _draw_track(self, painter: QPainter, track: Track, row: int, is_marked: bool) -> None:
        if not (runs := list(self._list_runs(track))):
            return
        is_selected, longest_run = track is self._selected_track, max(runs, key=len)
        opacity = 1 if is_selected or is_marked or not self._selected_track else 0.5
        extent = self._get_run_rect([runs[0][0], runs[-1][-1]], row)
        painter.fillRect(
            QRectF(extent.left(), extent.center().y(), extent.width(), 1), TEXT_COLOUR.darker(200)
        )
        for run in runs:
            box, rect = track[run[0]], self._get_run_rect(run, row)
            colour = QColor(get_class_colour(box.class_id))
            colour.setAlphaF(opacity * (0.4 if box.ignored else 1))
            is_proposed = box.id in self.timeline.proposed_box_ids
            painter.fillRect(rect, BACKGROUND_COLOUR)
            painter.fillRect(rect, colour)
            if is_proposed and rect.width() > 3:
                painter.fillRect(rect.adjusted(1, 1, -1, -1), _HOLLOW_COLOUR)
            if run is longest_run:
                class_name, track_name = self._classes.get(box.class_id, ""), box.track or ""
                # A simulated track's name, such as "drone 1", already starts with its class.
                caption = (
                    f"{class_name} {track_name.removeprefix(f'{class_name} ')}".strip() + "?" * is_proposed
                )
                if self.fontMetrics().horizontalAdvance(caption) + 20 < rect.width():
                    painter.setPen(TEXT_COLOUR if is_proposed or colour.alphaF() < 1 else BACKGROUND_COLOUR)
                    painter.drawText(rect.adjusted(12, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, caption)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if is_selected or is_marked:
            painter.setPen(
                QPen(QColor("white"), 1, Qt.PenStyle.SolidLine if is_selected else Qt.PenStyle.DashLine)
            )
            painter.drawRect(extent.adjusted(-1, -1, 0, 0))
        self._draw_keyframes(
            painter,
            [index for run in runs for index in run if track[index].id in self.timeline.keyframe_box_ids],
            row,
        )

    def _draw_keyframes(self, painter: QPainter, indices: list[int], row: int) -> None:
        diamond = QPolygonF([QPointF(-4, 0), QPointF(0, -4), QPointF(4, 0), QPointF(0, 4)])
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(BACKGROUND_COLOUR)
        painter.setBrush(QColor("white"))
        # Of keyframes that would cover each other, only the first is drawn.
        for _, group in groupby(indices, lambda index: index * self._cell_px // 8):
            painter.drawPolygon(diamond.translated(self.get_cell_rect(next(group), row).center()))
        painter.restore()

    def _draw_hidden_count(self, painter: QPainter, track_count: int) -> None:
        alignment, text = Qt.AlignmentFlag.AlignRight, f" Tracks not shown: {track_count:,} "
        rect = painter.boundingRect(QRectF(self.rect()), alignment, text)
        painter.fillRect(rect, BACKGROUND_COLOUR)
        painter.setPen(TEXT_COLOUR)
        painter.drawText(rect, alignment, text)

    def _draw_range(self, painter: QPainter, index: int) -> None:
        if (anchor := self._session.range_anchor) and (image := self._session.image):
            outside_index = -1 if anchor.step < image.step else len(self.timeline.frames)
            rect = self._get_run_rect([self._indices.get(anchor.id, outside_index), index], 0)
            painter.fillRect(QRectF(rect.left(), 0, rect.width(), self.height()), _RANGE_COLOUR)

    def _draw_playhead(self, painter: QPainter, index: int) -> None:
        cell, text = self.get_cell_rect(index, 0), self._format_frame_number(index)
        painter.fillRect(QRectF(cell.left(), 0, cell.width(), self.height()), QColor(255, 255, 255, 45))
        painter.fillRect(QRectF(round(cell.center().x()) - 1, 0, 2, self.height()), QColor("white"))
        label = QRectF(0, 0, self.fontMetrics().horizontalAdvance(text) + 10, self._row_px - 2)
        label.moveLeft(min(round(cell.center().x()) - 1, self.width() - label.width()))
        painter.fillRect(label, QColor("white"))
        painter.setPen(BACKGROUND_COLOUR)
        painter.drawText(label, Qt.AlignmentFlag.AlignCenter, text)
