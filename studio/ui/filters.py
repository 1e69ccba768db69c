"""Combo boxes that edit a `Selection`. An open popup shows the image count for each item."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QComboBox, QGridLayout, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from studio.dataset.database.id_queries import count_images_by_choice
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import create_push_button, set_combo_items

NO_FILTER_TEXTS = {
    "sources": "All sources",
    "statuses": "Any status",
    "classes": "Any class",
    "marks": "Any mark",
    "compositions": "Any content",
    "splits": "All splits",
    "subsets": "All subsets",
    "environments": "Anywhere",
    "weathers": "Any weather",
    "payloads": "Any payload",
}
COUNT_ROLE = Qt.ItemDataRole.UserRole
_MAX_CAPTION_LENGTH, _MAX_ITEM_TEXT_LENGTH = 28, 16
_ModelIndex = QModelIndex | QPersistentModelIndex


class _CountDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: _ModelIndex) -> QSize:
        return super().sizeHint(option, index) + QSize(option.fontMetrics.horizontalAdvance("MM000,000"), 6)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _ModelIndex) -> None:
        super().paint(painter, option, index)
        if (count := index.data(COUNT_ROLE)) is not None:
            is_selected = option.state & option.state.State_Selected
            painter.setPen(
                (option.palette.highlightedText() if is_selected else option.palette.text()).color()
            )
            alignment = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            painter.drawText(option.rect.adjusted(0, 0, -6, 0), alignment, f"{count:,}")


class _FilterComboBox(QComboBox):
    popup_opened = Signal()

    def __init__(self, no_filter_text: str) -> None:
        super().__init__()
        self.setAccessibleName(no_filter_text)
        self.addItem(no_filter_text)
        self.setItemDelegate(_CountDelegate(self))
        self.setMaxVisibleItems(20)
        self.currentIndexChanged.connect(self.updateGeometry)

    def sizeHint(self) -> QSize:
        """Return a size that fits the first item and the current text, rather than the longest item.

        This lets ten filters fit on a small screen.
        """
        metrics = self.fontMetrics()
        text_width = max(
            map(metrics.horizontalAdvance, (self.itemText(0), self.currentText()[:_MAX_ITEM_TEXT_LENGTH]))
        )
        return QSize(text_width + 2 * metrics.height(), super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def showPopup(self) -> None:
        self.set_counts({})
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0))
        self.popup_opened.emit()
        super().showPopup()

    def set_counts(self, counts: Mapping[str, int]) -> None:
        for index in range(1, self.count()):
            self.setItemData(index, counts.get(self.itemText(index)), COUNT_ROLE)


class SelectionFilters(QWidget):
    """A widget that edits a `Selection` with one combo box for each field name in `fields`.

    Criteria that the combo boxes cannot express are shown on `extra_filter_button`; a click on it clears
    them.
    """

    changed = Signal()

    def __init__(self, project: Project, fields: Sequence[str], column_count: int = 99) -> None:
        super().__init__()
        self._extra_selection = Selection()
        self.combo_boxes = {field: _FilterComboBox(NO_FILTER_TEXTS[field]) for field in fields}
        self.extra_filter_button = create_push_button(
            "", lambda: self.set_selection(self._apply_combo_boxes(Selection()))
        )
        self._count_query = BackgroundQuery(self, project.directory)
        self._count_query.result_ready.connect(
            lambda result: self.combo_boxes[result[0]].set_counts(result[1])
        )
        self.grid_layout = layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for index, widget in enumerate((*self.combo_boxes.values(), self.extra_filter_button)):
            layout.addWidget(widget, *divmod(index, column_count))
        for field, combo_box in self.combo_boxes.items():
            combo_box.activated.connect(lambda _, field=field: self._apply_field(field))
            combo_box.popup_opened.connect(lambda field=field: self._request_counts(field))
        self.extra_filter_button.hide()

    def get_selection(self) -> Selection:
        return self._apply_combo_boxes(self._extra_selection)

    def set_selection(self, selection: Selection) -> None:
        for field, combo_box in self.combo_boxes.items():
            values = getattr(selection, field)
            if len(values) == 1 and combo_box.findText(values[0]) < 1:
                combo_box.addItem(values[0])
            combo_box.setCurrentIndex(combo_box.findText(values[0]) if len(values) == 1 else 0)
        cleared_fields: dict = {
            field: () for field, combo_box in self.combo_boxes.items() if combo_box.currentIndex() > 0
        }
        self._extra_selection = replace(selection, **cleared_fields)
        self.extra_filter_button.setText(
            f"{str(self._extra_selection)[:_MAX_CAPTION_LENGTH]}  ✕".replace("&", "&&")
        )
        self.extra_filter_button.setToolTip(f"<p>Clear this filter: {escape(str(self._extra_selection))}</p>")
        self.extra_filter_button.setVisible(self._extra_selection != Selection())
        self._highlight_active_filters()
        self.changed.emit()

    def clear(self) -> None:
        self.set_selection(Selection())

    def set_choices(self, values: Mapping[str, Sequence[str]]) -> None:
        """Replace the items of each field's combo box with its no-filter item and `values[field]`."""
        previous_selection = self.get_selection()
        for field, combo_box in self.combo_boxes.items():
            set_combo_items(combo_box, [NO_FILTER_TEXTS[field], *values[field]])
        if self.get_selection() != previous_selection:  # a selected value no longer exists
            self.set_selection(self.get_selection())

    def _apply_combo_boxes(self, base_selection: Selection) -> Selection:
        """Return a copy of `base_selection` with each field replaced whose combo box has a value selected."""
        field_values: dict = {
            field: (combo_box.currentText(),)
            for field, combo_box in self.combo_boxes.items()
            if combo_box.currentIndex() > 0
        }
        return replace(base_selection, **field_values)

    def _apply_field(self, field: str) -> None:
        cleared_fields: dict = {field: ()}
        self.set_selection(self._apply_combo_boxes(replace(self._extra_selection, **cleared_fields)))

    def _highlight_active_filters(self) -> None:
        for combo_box in self.combo_boxes.values():
            font = combo_box.font()
            font.setBold(combo_box.currentIndex() > 0)
            combo_box.setFont(font)

    def _request_counts(self, field: str) -> None:
        selection = self.get_selection()
        self._count_query.submit(lambda project: (field, count_images_by_choice(project, selection, field)))
