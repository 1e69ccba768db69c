"""The timeline of the Detect tab, which has one lane of events per class."""

import math
from collections import defaultdict
from collections.abc import Callable

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from studio.ui.track_painting import get_track_colour
from studio.workflows.monitoring.events import Event

DEFAULT_LANES = ("drone", "bird")
MAX_ROW_COUNT, MIN_BAR_WIDTH_PX, MIN_SPAN_S = 4, 4, 2
ZOOM_PER_WHEEL_STEP = 1.4
_TICK_INTERVALS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


def assign_rows(events: list[Event]) -> list[int]:
    """Return a row index for each of `events`, so that concurrent events overlap as little as possible."""
    row_ends_s, rows = [-math.inf] * MAX_ROW_COUNT, []
    for event in events:
        free_rows = (row for row, end_s in enumerate(row_ends_s) if end_s < event.start_s)
        rows.append(row := next(free_rows, row_ends_s.index(min(row_ends_s))))
        row_ends_s[row] = max(row_ends_s[row], event.end_s)
    return rows


class EventTimeline(QWidget):
    """A click or a drag seeks, a click on a bar also selects its event, and the wheel zooms."""

    seek_requested = Signal(float)
    event_clicked = Signal(int)

    def __init__(self, format_time: Callable[[float], str]) -> None:
        super().__init__()
        self.setAccessibleName("Timeline")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(7 * self.fontMetrics().height())
        self._format_time = format_time
        self._events: list[Event] = []
        self._lanes: list[str] = [*DEFAULT_LANES]
        self._selected_id: int | None = None
        self._duration_s = self._analysed_s = self._position_s = self._start_s = 0.0
        self._zoomed_span_s = math.inf
        self._bars: dict[int, tuple[Event, QRectF]] = {}
        self._rects_by_class: dict[str, list[QRectF]] = {}
        self._bars_key: object = None

    def reset_zoom(self) -> None:
        self._start_s, self._zoomed_span_s = 0, math.inf

    def set_events(self, events: list[Event]) -> None:
        self._events, self._bars_key = events, None
        self._lanes = list(dict.fromkeys([*DEFAULT_LANES, *(event.class_name for event in events)]))
        self.update()

    def set_times(self, position_s: float, analysed_s: float, duration_s: float) -> None:
        """Set the playhead, the end of the analysed part, and the length. The view follows the playhead."""
        if (position_s, analysed_s, duration_s) == (self._position_s, self._analysed_s, self._duration_s):
            return
        has_moved, self._duration_s = position_s != self._position_s, duration_s
        if has_moved and not self._start_s <= position_s <= self._start_s + self._span_s:
            self._scroll_to(position_s - self._span_s / 10)
        self._position_s, self._analysed_s = position_s, analysed_s
        self.update()

    def select_event(self, event_id: int | None) -> None:
        self._selected_id = event_id
        self.update()

    def time_to_x(self, time_s: float) -> float:
        plot_rect = self._plot_rect
        return plot_rect.left() + (time_s - self._start_s) / self._span_s * plot_rect.width()

    def get_bars(self) -> dict[int, tuple[Event, QRectF]]:
        """Return each event with its rectangle, by id. The layout is cached until the view changes."""
        if self._bars_key != (key := (self._start_s, self._span_s, self._plot_rect)):
            self._bars_key, self._bars, self._rects_by_class = key, {}, defaultdict(list)
            left, scale = self.time_to_x(0), self._plot_rect.width() / self._span_s
            for class_name in self._lanes:
                events = [event for event in self._events if event.class_name == class_name]
                rows, lane_rect = assign_rows(events), self._get_lane_rect(class_name).adjusted(0, 4, 0, -2)
                top, row_height = lane_rect.top(), lane_rect.height() / (max(rows, default=0) + 1)
                for event, row in zip(events, rows, strict=True):
                    width = max((event.end_s - event.start_s) * scale, MIN_BAR_WIDTH_PX)
                    rect = QRectF(left + event.start_s * scale, top + row * row_height, width, row_height - 2)
                    self._bars[event.id] = event, rect
                    self._rects_by_class[class_name].append(rect)
        return self._bars

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for event_id, (_, rect) in reversed(self.get_bars().items()):
            if rect.adjusted(-2, -1, 2, 1).contains(event.position()):
                self.event_clicked.emit(event_id)
                break
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.seek_requested.emit(min(max(self._x_to_time(event.position().x()), 0), self._duration_s))

    def wheelEvent(self, event: QWheelEvent) -> None:
        anchor_s, old_span_s = self._x_to_time(event.position().x()), self._span_s
        span_s = max(old_span_s / ZOOM_PER_WHEEL_STEP ** (event.angleDelta().y() / 120), MIN_SPAN_S)
        self._zoomed_span_s = span_s if span_s < self._duration_s else math.inf
        self._scroll_to(anchor_s - (anchor_s - self._start_s) * self._span_s / old_span_s)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        palette, plot_rect, bars = self.palette(), self._plot_rect, self.get_bars()
        text_colour, grid_colour = palette.text().color(), palette.text().color()
        grid_colour.setAlpha(45)
        with QPainter(self) as painter:
            painter.fillRect(plot_rect, palette.base())
            for class_name in self._lanes:
                lane_rect = self._get_lane_rect(class_name)
                painter.setPen(text_colour)
                label_rect = QRectF(0, lane_rect.top(), plot_rect.left() - 6, lane_rect.height())
                painter.drawText(
                    label_rect, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, class_name
                )
                painter.setPen(grid_colour)
                painter.drawRect(lane_rect)
            self._draw_axis(painter, text_colour, grid_colour)
            painter.setClipRect(plot_rect.adjusted(-1, -1, 2, 2))
            pending_rect = QRectF(QPointF(self.time_to_x(self._analysed_s), 0), plot_rect.bottomRight())
            if pending_rect.width() > 0:
                painter.fillRect(pending_rect, QBrush(grid_colour, Qt.BrushStyle.BDiagPattern))
            for class_name, rects in self._rects_by_class.items():
                painter.setPen(get_track_colour(class_name).darker(150))
                painter.setBrush(get_track_colour(class_name))
                painter.drawRects(rects)
            painter.setPen(QPen(text_colour, 2))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            if self._selected_id in bars:
                painter.drawRect(bars[self._selected_id][1])
            painter.setClipping(False)
            self._draw_playhead(painter)

    def _draw_axis(self, painter: QPainter, text_colour: QColor, grid_colour: QColor) -> None:
        plot_rect, metrics = self._plot_rect, self.fontMetrics()
        min_interval_s = self._span_s * metrics.horizontalAdvance("00:00:00MMM") / plot_rect.width()
        interval_s = next((s for s in _TICK_INTERVALS_S if s >= min_interval_s), math.ceil(min_interval_s))
        first_tick_s = math.ceil(self._start_s / interval_s) * interval_s
        for tick_s in range(first_tick_s, int(self._start_s + self._span_s) + 1, interval_s):
            x, text = round(self.time_to_x(tick_s)), self._format_time(tick_s)
            painter.setPen(grid_colour)
            painter.drawLine(QLineF(x, plot_rect.top(), x, plot_rect.bottom() + 4))
            painter.setPen(text_colour)
            width = metrics.horizontalAdvance(text)
            painter.drawText(QPointF(min(x - width / 2, self.width() - width), self.height() - 2), text)

    def _draw_playhead(self, painter: QPainter) -> None:
        plot_rect, x = self._plot_rect, self.time_to_x(self._position_s)
        if plot_rect.left() <= x <= plot_rect.right() + 1:
            colour = self.palette().text().color()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(colour, 1.5))
            painter.setBrush(colour)
            painter.drawLine(QLineF(x, 1, x, plot_rect.bottom()))
            painter.drawPolygon([QPointF(x - 4, 1), QPointF(x + 4, 1), QPointF(x, 7)])

    @property
    def _span_s(self) -> float:
        return min(self._zoomed_span_s, self._duration_s) or 1

    @property
    def _plot_rect(self) -> QRectF:
        metrics = self.fontMetrics()
        left = max(map(metrics.horizontalAdvance, self._lanes)) + 10
        return QRectF(left, 6, self.width() - left - 6, self.height() - metrics.height() - 10)

    def _get_lane_rect(self, class_name: str) -> QRectF:
        rect = self._plot_rect
        rect.setHeight(rect.height() / len(self._lanes))
        return rect.translated(0, self._lanes.index(class_name) * rect.height())

    def _x_to_time(self, x: float) -> float:
        return self._start_s + (x - self._plot_rect.left()) / self._plot_rect.width() * self._span_s

    def _scroll_to(self, start_s: float) -> None:
        self._start_s = max(min(start_s, self._duration_s - self._span_s), 0)
