"""Contingency tables of counts. A click on a cell opens its images in the Review tab."""

from dataclasses import replace

from PySide6.QtCore import QModelIndex, Signal

from studio.dataset.database.selection import Selection
from studio.dataset.database.statistics import CrossCounts
from studio.ui.widgets import TextTable

TOTAL_HEADING = "All"


class CrossTable(TextTable):
    """A table of counts grouped by the `Selection` fields `row_field` and `column_field`. Hidden if empty."""

    review_requested = Signal(object)

    def __init__(self, title: str, row_field: str, column_field: str, selectable: bool = False) -> None:
        super().__init__([title], selectable=selectable)
        self._title, self._fields = title, (row_field, column_field)
        self._names: tuple[list[str], list[str]] = [], []
        self.setToolTip("Click a number to review its images")
        self.activated.connect(self._request_review)
        self.clicked.connect(self._handle_click)

    def show_counts(self, counts: CrossCounts) -> None:
        columns = list(next(iter(counts.values()), ()))
        selected_name, self._names = self.get_current_name(), (list(counts), columns)
        column_totals = {
            column: sum(row_counts[column] for row_counts in counts.values()) for column in columns
        }
        rows = [*counts.items(), *([(TOTAL_HEADING, column_totals)] if len(counts) > 1 else [])]
        self.setVisible(bool(counts))
        self.set_headings([self._title, *columns, TOTAL_HEADING])
        self.set_rows(
            (
                [name, *(f"{count:,}" for count in (*row_counts.values(), sum(row_counts.values())))]
                for name, row_counts in rows
            ),
            list(counts).index(selected_name) if selected_name in counts else None,
        )

    def get_current_name(self) -> str | None:
        row, names = self.currentIndex().row(), self._names[0]
        return names[row] if 0 <= row < len(names) else None

    def _handle_click(self, index: QModelIndex) -> None:
        if index.column() > 0:  # a click on a name only selects its row
            self._request_review(index)

    def _request_review(self, index: QModelIndex) -> None:
        selection = Selection()
        for field, names, name_index in zip(
            self._fields, self._names, (index.row(), index.column() - 1), strict=True
        ):
            if 0 <= name_index < len(names):
                field_values: dict = {field: (names[name_index],)}
                selection = replace(selection, **field_values)
        self.review_requested.emit(selection)
