"""Widgets and widget factories that the tabs share."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import zip_longest

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSignalBlocker, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QFocusEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QSlider,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolButton,
    QToolTip,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from studio.ui.value_formats import ValueFormat

# In a dark theme, Fusion draws checked and unchecked buttons almost identically.
_CHECKED_BUTTON_STYLE = """QToolButton:checked {
    background: palette(highlight); color: palette(highlighted-text); border: none; border-radius: 2px
}"""


def create_label(text: str = "", *, wrap: bool = False, font_scale: float = 1, bold: bool = False) -> QLabel:
    """Return a label that never interprets `text` as HTML. A `font_scale` other than 1 implies `bold`."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    if bold or font_scale != 1:
        font = label.font()
        font.setPointSizeF(font.pointSizeF() * font_scale)
        font.setBold(True)
        label.setFont(font)
    return label


def format_local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")


def create_action(
    parent: QWidget,
    text: str,
    callback: Callable[[], object],
    *shortcuts: str | QKeySequence.StandardKey,
    button_text: str = "",
) -> QAction:
    """Return an action that calls `callback`. Tool buttons show `button_text`, if given, or `text`."""
    action = QAction(text, parent)
    action.setIconText(button_text)
    action.setMenuRole(QAction.MenuRole.NoRole)  # otherwise macOS infers a role from the text
    bindings = (
        QKeySequence.keyBindings(key) if not isinstance(key, str) else [QKeySequence(key)]
        for key in shortcuts
    )
    action.setShortcuts(list({key.toString(): key for group in bindings for key in group}.values()))
    if shortcuts:
        shortcut_text = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(f"{text.replace('&', '')} ({shortcut_text})")
    action.triggered.connect(lambda: callback())
    return action


def create_tool_button(action: QAction, min_width_text: str = "") -> QToolButton:
    """Return a tool button for `action`, with room for `min_width_text` in case its text changes."""
    button = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    button.setDefaultAction(action)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if action.isCheckable():
        button.setStyleSheet(_CHECKED_BUTTON_STYLE)
    metrics = button.fontMetrics()
    if action.icon().isNull():
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
    button.setMinimumSize(
        metrics.horizontalAdvance(f"MM{min_width_text or action.iconText()}"), 2 * metrics.height()
    )
    return button


def create_push_button(text: str, callback: Callable[[], object]) -> QPushButton:
    button = QPushButton(text, autoDefault=False)
    button.clicked.connect(lambda: callback())
    return button


def create_combo_box(accessible_name: str, items: Iterable[str] = ()) -> QComboBox:
    combo_box = QComboBox()
    combo_box.setAccessibleName(accessible_name)
    combo_box.addItems(list(items))
    # Long names, such as a level's assets, must not widen the panel.
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setMinimumContentsLength(10)
    return combo_box


def set_combo_items(combo_box: QComboBox, items: list[str]) -> None:
    """Replace the items of `combo_box` if they differ, keeping the current text where possible.

    If only one item's text differs, that item was renamed, and it stays current.
    """
    old_items = [combo_box.itemText(index) for index in range(combo_box.count())]
    changed_indices = [index for index, (old, new) in enumerate(zip_longest(old_items, items)) if old != new]
    if len(items) == len(old_items) and len(changed_indices) == 1:
        combo_box.setItemText(changed_indices[0], items[changed_indices[0]])
    elif changed_indices:
        current_text = combo_box.currentText()
        combo_box.clear()
        combo_box.addItems(items)
        combo_box.setCurrentText(current_text)


def create_row(*items: QWidget | QLayout | None) -> QHBoxLayout:
    """Return a horizontal layout of `items`. Each None adds a stretch."""
    layout = QHBoxLayout()
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


class Throttle(QTimer):
    """A timer that calls `callback` once, `delay_ms` after the first of a series of `schedule` calls."""

    def __init__(self, parent: QWidget, delay_ms: int, callback: Callable[[], object]) -> None:
        super().__init__(parent, singleShot=True, interval=delay_ms)
        self.timeout.connect(callback)

    def schedule(self) -> None:
        if not self.isActive():
            self.start()


class Dialog(QDialog):
    """A dialog whose `button_box` holds Cancel and the default `submit_button`, which calls `submit`."""

    def __init__(self, parent: QWidget, title: str, submit_text: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.button_box = QDialogButtonBox(self)
        self.button_box.addButton(QDialogButtonBox.StandardButton.Cancel).setAutoDefault(False)
        self.submit_button = self.button_box.addButton(submit_text, QDialogButtonBox.ButtonRole.AcceptRole)
        self.submit_button.setDefault(True)
        self.button_box.accepted.connect(self._commit_and_submit)
        self.button_box.rejected.connect(self.reject)

    def submit(self) -> None:
        self.accept()

    def _commit_and_submit(self) -> None:
        # A spin box commits its text on losing focus, and on macOS clicking a button does not move the focus.
        self.submit_button.setFocus()
        if self.submit_button.isEnabled():
            self.submit()


class EmptyState(QWidget):
    """A placeholder page with a title, an explanation and a button for the next step."""

    def __init__(self, title: str, text: str, button_text: str, callback: Callable[[], object]) -> None:
        super().__init__()
        self.title_label = create_label(title, font_scale=1.4)
        self.text_label = create_label(text)
        self.button = create_push_button(button_text, callback)
        layout = QVBoxLayout(self)
        layout.setSpacing(12)
        layout.addStretch()
        self.text_label.setWordWrap(True)
        for label in (self.title_label, self.text_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            layout.addWidget(label)
        self._button_row = create_row(None, self.button, None)
        layout.addLayout(self._button_row)
        layout.addStretch()

    def add_button(self, text: str, callback: Callable[[], object]) -> None:
        self._button_row.insertWidget(self._button_row.count() - 1, create_push_button(text, callback))


class _ValueEdit(QLineEdit):
    """A field that selects its text when clicked, so that typing replaces the value."""

    cancelled = Signal()

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        QTimer.singleShot(0, self, self.selectAll)  # after the click has moved the cursor

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.isModified():
            self.cancelled.emit()
        else:
            super().keyPressEvent(event)


class ValueSlider(QWidget):
    """A slider for float values, with a text field. A typed value is clamped, but not rounded to `step`."""

    changed = Signal(float)

    def __init__(self, minimum: float, maximum: float, step: float, value_format: ValueFormat) -> None:
        super().__init__()
        self._bounds, self._step, self._format, self._value = (minimum, maximum), step, value_format, minimum
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(round(minimum / step), round(maximum / step))
        self.slider.valueChanged.connect(lambda position: self._change_value(round(position * step, 6)))
        self.value_edit = edit = _ValueEdit(
            alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        )
        metrics = self.fontMetrics()
        edit.setFixedSize(metrics.horizontalAdvance("00.0 m/s__"), metrics.height() + 4)
        edit.editingFinished.connect(self._apply_text)
        edit.cancelled.connect(lambda: self.set_value(self._value))
        self.setLayout(layout := create_row(self.slider, edit))
        layout.setContentsMargins(0, 0, 0, 0)

    def set_accessible_name(self, name: str) -> None:
        for widget in (self.slider, self.value_edit):
            widget.setAccessibleName(name)

    def set_value(self, value: float) -> None:
        """Move the slider to `value` and update its text, without emitting `changed`."""
        self._value = value
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(value / self._step))
        self.value_edit.setText(self._format.format_value(value))

    def _change_value(self, value: float) -> None:
        self.set_value(value)
        self.changed.emit(value)

    def _apply_text(self) -> None:
        edit, (minimum, maximum) = self.value_edit, self._bounds
        if not edit.isModified():
            return
        try:
            value = self._format.parse_text(edit.text())
        except ValueError:
            value = math.nan
            self.set_value(self._value)
        else:
            self._change_value(min(max(value, minimum), maximum))
        if not minimum <= value <= maximum:
            text = "Type a value from {} to {}".format(*map(self._format.format_value, self._bounds))
            QToolTip.showText(edit.mapToGlobal(edit.rect().bottomLeft()), text, edit)
        if edit.hasFocus():
            edit.selectAll()


class _PaddedItemDelegate(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return super().sizeHint(option, index) + QSize(16, 4)


class TextTable(QTreeWidget):
    """A read-only table. Columns after the first `text_column_count` are numeric and right-aligned."""

    def __init__(self, headings: Sequence[str], text_column_count: int = 1, selectable: bool = False) -> None:
        super().__init__()
        self.setRootIsDecorated(False)
        self.setAlternatingRowColors(True)
        self._text_column_count = text_column_count
        self._rows: list[Sequence[str]] = []
        self.set_headings(headings)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setItemDelegate(_PaddedItemDelegate(self))
        self.header().setStretchLastSection(False)
        self.header().setMinimumSectionSize(4 * self.fontMetrics().height())
        if not selectable:
            self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)

    def set_headings(self, headings: Sequence[str]) -> None:
        self.setHeaderItem(self._create_item(headings))
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def get_rows(self) -> list[Sequence[str]]:
        return self._rows

    def set_rows(self, rows: Iterable[Sequence[str]], current_row: int | None = None) -> None:
        """Replace the rows and select `current_row`, keeping the scroll position and emitting no signals."""
        self.blockSignals(True)
        if (rows := list(rows)) != self._rows:
            self._rows, scroll_position = rows, self.verticalScrollBar().value()
            self.clear()
            self.addTopLevelItems([self._create_item(cells) for cells in rows])
            self.verticalScrollBar().setValue(scroll_position)
        self.setCurrentIndex(self.model().index(-1 if current_row is None else current_row, 0))
        self.blockSignals(False)

    def _create_item(self, cells: Sequence[str]) -> QTreeWidgetItem:
        item = QTreeWidgetItem(list(cells))
        for column in range(self._text_column_count, len(cells)):
            item.setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return item
