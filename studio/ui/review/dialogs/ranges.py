"""The dialog for numeric range filters."""

import math
from dataclasses import replace

from PySide6.QtCore import QLocale
from PySide6.QtWidgets import QGridLayout, QLineEdit, QWidget

from studio.dataset.database.histograms import UNBOUNDED
from studio.errors import StudioError
from studio.ui.filters import SelectionFilters
from studio.ui.widgets import Dialog, create_label

_MEASURES = {
    "size": "A box's longer side, px",
    "range": "Its range, m",
    "contrast": "Its contrast, 0 to 1",
    "x": "Its horizontal position, 0 to 1",
    "y": "Its vertical position, 0 to 1",
    "score": "Its label issue score, 0 to 1",
    "confidence": "A proposal's confidence, 0 to 1",
    "hour": "Hour of the day",
    **{name: f"{name.capitalize()}, 0 to 1" for name in ("fog", "snow", "rain", "cloud")},
}


class RangesDialog(Dialog):
    def __init__(self, parent: QWidget, filters: SelectionFilters) -> None:
        super().__init__(parent, "Filter by Ranges", "Filter")
        self._filters, self.bounds = filters, dict[str, tuple[QLineEdit, QLineEdit]]()
        self.error_label, self._locale = create_label(wrap=True, bold=True), self.locale()
        self._locale.setNumberOptions(QLocale.NumberOption.RejectGroupSeparator)  # or 0,500 would be 500
        selection = filters.get_selection()
        current_ranges = {"size": (selection.min_size, selection.max_size)}
        current_ranges |= {
            name: (lower_bound, upper_bound) for name, lower_bound, upper_bound in selection.intervals
        }
        layout = QGridLayout(self)
        for row_index, (name, text) in enumerate(_MEASURES.items()):
            self.bounds[name] = QLineEdit(placeholderText="from"), QLineEdit(placeholderText="to")
            layout.addWidget(create_label(text), row_index, 0)
            for column, field, value in zip(
                (1, 2), self.bounds[name], current_ranges.get(name, (0, 0)), strict=True
            ):
                field.setText(self._locale.toString(float(value)) if value and value < 1e6 else "")
                field.setAccessibleName(f"{text}: {field.placeholderText()}")
                layout.addWidget(field, row_index, column)
        for row_index, widget in enumerate((self.error_label, self.button_box), len(_MEASURES)):
            layout.addWidget(widget, row_index, 0, 1, 3)
        self.bounds["size"][0].setFocus()

    def submit(self) -> None:
        try:
            bounds = {name: self._parse_range(name) for name in self.bounds}
        except StudioError as error:
            self.error_label.setText(str(error))
            return
        min_size, max_size = bounds.pop("size")
        # Intervals exclude their upper bound, but a typed bound is inclusive.
        intervals = tuple(
            (
                name,
                lower_bound or 0.0,
                UNBOUNDED if upper_bound is None else math.nextafter(upper_bound, math.inf),
            )
            for name, (lower_bound, upper_bound) in bounds.items()
            if (lower_bound, upper_bound) != (None, None)
        )
        self._filters.set_selection(
            replace(self._filters.get_selection(), min_size=min_size, max_size=max_size, intervals=intervals)
        )
        self.accept()

    def _parse_range(self, name: str) -> tuple[float | None, float | None]:
        lower_bound, upper_bound = map(self._parse_number, self.bounds[name])
        if lower_bound is not None and upper_bound is not None and lower_bound > upper_bound:
            raise StudioError(f"{_MEASURES[name]}: the first number is greater than the second.")
        return lower_bound, upper_bound

    def _parse_number(self, field: QLineEdit) -> float | None:
        if not field.text().strip():
            return None
        value, is_valid = self._locale.toDouble(field.text())
        if not (is_valid and 0 <= value < UNBOUNDED):
            field.setFocus()
            raise StudioError(f"'{field.text()}' is not a number such as 12 or {self._locale.toString(0.5)}.")
        return value
