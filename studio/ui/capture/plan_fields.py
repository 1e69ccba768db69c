"""The input widgets of the plan form."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtGui import QValidator
from PySide6.QtWidgets import QDoubleSpinBox, QMenu, QPushButton, QSizePolicy, QWidget

from studio.ui.value_formats import format_hour
from studio.ui.widgets import create_label, create_row

WEATHER_NAMES = ("clear", "fog", "snow", "rain")


class NumberField(QWidget):
    """A row of `value_count` spin boxes: one for a number, or two for a range.

    Values are multiplied by `display_scale` for display.
    """

    edited = Signal(object)
    spin_box_class = QDoubleSpinBox

    def __init__(
        self,
        value_count: int,
        minimum: float,
        maximum: float,
        unit: str = "",
        decimals: int = 0,
        display_scale: int = 1,
    ) -> None:
        super().__init__()
        self._display_scale, self._is_integer = display_scale, not decimals and display_scale == 1
        self.spin_boxes = [
            self.spin_box_class(minimum=minimum, maximum=maximum, suffix=unit, decimals=decimals)
            for _ in range(value_count)
        ]
        for spin_box in self.spin_boxes:
            spin_box.setKeyboardTracking(False)
            spin_box.setSingleStep(0.1 if decimals == 2 else 1)
            spin_box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            spin_box.setMinimumWidth(4 * self.fontMetrics().height())
            spin_box.valueChanged.connect(partial(self._emit_edited, spin_box))
        self.setLayout(layout := create_row(*self.spin_boxes))
        if value_count == 2:
            layout.insertWidget(1, create_label("to"))
        layout.setContentsMargins(0, 0, 0, 0)
        for spin_box in self.spin_boxes:
            layout.setStretchFactor(spin_box, 1)

    def set_value(self, value: Any) -> None:
        for spin_box, number in zip(
            self.spin_boxes, value if isinstance(value, tuple) else [value], strict=False
        ):
            with QSignalBlocker(spin_box):
                spin_box.setValue(number * self._display_scale)

    def _get_values(self) -> list[float]:
        return [
            round(spin_box.value()) if self._is_integer else spin_box.value() / self._display_scale
            for spin_box in self.spin_boxes
        ]

    def _emit_edited(self, spin_box: QDoubleSpinBox, _: float) -> None:
        values = self._get_values()
        if values != sorted(values):  # the edited bound passed the other, so move both
            values = [values[self.spin_boxes.index(spin_box)]] * 2
        self.edited.emit(values if values[1:] else values[0])


class _ClockSpinBox(QDoubleSpinBox):
    """A spin box that displays hours as HH:MM. Unlike QTimeEdit, it can hold 24:00."""

    def textFromValue(self, value: float) -> str:
        return format_hour(value)

    def valueFromText(self, text: str) -> float:
        hours, _, minutes = text.partition(":")
        return int(hours or 0) + int(minutes or 0) / 60

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        if not re.fullmatch("[0-9]{0,2}(:[0-9]{0,2})?", text):
            return QValidator.State.Invalid, text, position
        is_complete = (
            re.fullmatch("[0-9]+(:[0-5][0-9])?", text) and self.valueFromText(text) <= self.maximum()
        )
        return QValidator.State.Acceptable if is_complete else QValidator.State.Intermediate, text, position


class ClockRangeField(NumberField):
    spin_box_class = _ClockSpinBox

    def __init__(self) -> None:
        super().__init__(2, 0, 24, decimals=4)
        for spin_box in self.spin_boxes:
            spin_box.setSingleStep(0.25)


class ClutterShareField(NumberField):
    """A percentage of targets. The step below 0 % is the plan's value "any"."""

    def __init__(self) -> None:
        super().__init__(1, -1, 100, " %", display_scale=100)
        self.spin_boxes[0].setSpecialValueText("any")

    def set_value(self, value: Any) -> None:
        super().set_value(-1 if value == "any" else value)

    def _emit_edited(self, spin_box: QDoubleSpinBox, _: float) -> None:
        [fraction] = self._get_values()
        self.edited.emit("any" if fraction < 0 else fraction)


class WeatherWeightsField(NumberField):
    def __init__(self) -> None:
        super().__init__(len(WEATHER_NAMES), 0, 100, display_scale=100)
        for spin_box, name in zip(self.spin_boxes, WEATHER_NAMES, strict=True):
            spin_box.setPrefix(f"{name} ")

    def set_value(self, value: Any) -> None:
        super().set_value(tuple(value.get(name, 0) / max(1, *value.values()) for name in WEATHER_NAMES))

    def _emit_edited(self, spin_box: QDoubleSpinBox, _: float) -> None:
        self.edited.emit(dict(zip(WEATHER_NAMES, self._get_values(), strict=True)))


class MultiSelectField(QPushButton):
    """A button with a menu of checkable `names`. It shows `empty_text` when none is checked."""

    edited = Signal(object)

    def __init__(self, names: Sequence[str], empty_text: str = "all") -> None:
        super().__init__(autoDefault=False)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMenu(menu := QMenu(self))
        self._empty_text = empty_text
        self.item_actions = {name: menu.addAction(name.replace("&", "&&")) for name in names}
        for action in self.item_actions.values():
            action.setCheckable(True)
            action.triggered.connect(lambda: self.edited.emit(self._get_selected_names()))

    def set_value(self, value: Any) -> None:
        requested_names = {name.casefold() for name in value}
        for name, action in self.item_actions.items():
            action.setChecked(name.casefold() in requested_names)
        selected_names = self._get_selected_names()
        text = ", ".join(selected_names).replace("&", "&&")
        self.setText(
            f"{len(selected_names)} of {len(self.item_actions)}"
            if len(text) > 24
            else text or self._empty_text
        )

    def _get_selected_names(self) -> list[str]:
        return [name for name, action in self.item_actions.items() if action.isChecked()]
