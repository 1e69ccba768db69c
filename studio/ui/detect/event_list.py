"""The list of events, with a thumbnail for each."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QRect, QSize, Qt, Signal
from PySide6.QtGui import QFont, QImage, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from studio.ui.painting import BACKGROUND_COLOUR
from studio.ui.track_painting import get_track_colour
from studio.workflows.monitoring.events import Event

ModelIndex = QModelIndex | QPersistentModelIndex

PADDING_PX, CLASS_STRIPE_WIDTH_PX = 4, 5


@lru_cache(maxsize=64)
def _decode_thumbnail(jpeg: bytes) -> QImage:
    return QImage.fromData(jpeg)


class _EventModel(QAbstractListModel):
    """The display text of an event has one line each for its title, its time and its status."""

    def __init__(self, describe_event: Callable[[Event], str]) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._describe_event = describe_event

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.events)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return self._describe_event(self.events[index.row()]) if role == Qt.ItemDataRole.DisplayRole else None

    def set_events(self, events: list[Event]) -> None:
        if [event.id for event in events] == [event.id for event in self.events]:
            self.events = events
        else:
            self.beginResetModel()
            self.events = events
            self.endResetModel()


class _EventDelegate(QStyledItemDelegate):
    def __init__(self, model: _EventModel) -> None:
        super().__init__(model)
        self._model = model

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(0, 4 * option.fontMetrics.height() + 2 * PADDING_PX)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        event, palette = self._model.events[index.row()], option.palette
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.save()
        if is_selected:
            painter.fillRect(option.rect, palette.highlight())
        rect = option.rect.adjusted(PADDING_PX, PADDING_PX, -PADDING_PX, -PADDING_PX)
        stripe_rect = QRect(rect.left(), rect.top(), CLASS_STRIPE_WIDTH_PX, rect.height())
        thumbnail_rect = QRect(stripe_rect.right() + 1, rect.top(), rect.height(), rect.height())
        painter.fillRect(stripe_rect, get_track_colour(event.class_name))
        painter.fillRect(thumbnail_rect, BACKGROUND_COLOUR)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(thumbnail_rect, _decode_thumbnail(event.thumbnail))
        painter.setPen((palette.highlightedText() if is_selected else palette.text()).color())
        lines, line_height = index.data().splitlines(), option.fontMetrics.height() + 2
        rect.setLeft(thumbnail_rect.right() + 3 * PADDING_PX)
        rect.setTop(rect.center().y() - len(lines) * line_height // 2 + 2)
        for line_index, line in enumerate(lines):
            font = QFont(option.font)
            font.setBold(line_index == 0)
            font.setItalic(line_index == 2)
            painter.setFont(font)
            text = painter.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, rect.width())
            painter.drawText(rect.translated(0, line_index * line_height), text)
        painter.restore()


class EventList(QListView):
    """Keeps its selection and scroll position when the events change, and follows new ones at the end."""

    selection_changed = Signal()
    event_activated = Signal(object)  # the user selected or clicked an event

    def __init__(self, describe_event: Callable[[Event], str]) -> None:
        super().__init__()
        self.setAccessibleName("Events")
        self.setUniformItemSizes(True)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self._model, self._is_updating = _EventModel(describe_event), False
        self._placeholder = ""
        self.setModel(self._model)
        self.setItemDelegate(_EventDelegate(self._model))
        self.clicked.connect(lambda: self.event_activated.emit(self.selected_event))

    @property
    def events(self) -> list[Event]:
        return self._model.events

    @property
    def selected_event(self) -> Event | None:
        return next((self.events[index.row()] for index in self.selectedIndexes()), None)

    def set_placeholder(self, text: str) -> None:
        """Set the `text` that is shown while the list is empty."""
        if text != self._placeholder:
            self._placeholder = text
            self.viewport().update()

    def set_events(self, events: list[Event]) -> None:
        selected_event, scroll_bar = self.selected_event, self.verticalScrollBar()
        position, is_at_end = scroll_bar.value(), scroll_bar.value() == scroll_bar.maximum()
        self._model.set_events(events)
        if selected_event and not self.selected_event:
            self.select_event(selected_event.id)
        self.executeDelayedItemsLayout()
        scroll_bar.setValue(scroll_bar.maximum() if is_at_end and not selected_event else position)
        self.viewport().update()

    def select_event(self, event_id: int | None) -> None:
        """Select the event with `event_id`, or none if it is not listed, without `event_activated`."""
        row = next((row for row, event in enumerate(self.events) if event.id == event_id), -1)
        self._is_updating = True
        self.setCurrentIndex(self._model.index(row))
        self._is_updating = False
        self.selection_changed.emit()

    def move_selection(self, offset: int) -> None:
        """Select and activate the event `offset` rows from the selected one, or the first or last event."""
        rows = [index.row() + offset for index in self.selectedIndexes()]
        row = rows[0] if rows else 0 if offset > 0 else len(self.events) - 1
        if 0 <= row < len(self.events):
            self.select_event(self.events[row].id)
            self.event_activated.emit(self.events[row])

    def selectionChanged(self, selected: Any, deselected: Any) -> None:
        super().selectionChanged(selected, deselected)
        if not self._is_updating:
            self.selection_changed.emit()

    def keyboardSearch(self, search: str) -> None:
        """Do nothing, because a letter must not change the event that the next key acts on."""

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.events:
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().color(QPalette.ColorRole.PlaceholderText))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(16, 0, -16, 0), flags, self._placeholder)
