"""The row of selection filters."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection, list_choices
from studio.ui.filters import NO_FILTER_TEXTS, SelectionFilters
from studio.ui.review.dialogs.ranges import RangesDialog
from studio.ui.widgets import create_action, create_row, create_tool_button

_SIMULATOR_FIELDS = ("subsets", "environments", "weathers", "payloads")


class FilterBar(QWidget):
    """A row of selection filters. Those in `_SIMULATOR_FIELDS` are hidden if no image is simulated."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self.filters = SelectionFilters(project, list(NO_FILTER_TEXTS))
        self.ranges = create_tool_button(
            create_action(self, "Ranges…", self._show_ranges_dialog, button_text="Ranges…")
        )
        self.clear = create_tool_button(create_action(self, "Clear", self.filters.clear))
        self.setLayout(layout := create_row(self.filters, self.ranges, self.clear, None))
        layout.setContentsMargins(8, 0, 0, 0)
        layout.setSpacing(2)
        self.filters.grid_layout.setSpacing(2)
        for widget in (
            *self.filters.combo_boxes.values(),
            self.filters.extra_filter_button,
            self.ranges,
            self.clear,
        ):
            widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for box in self.filters.combo_boxes.values():
            box.setMinimumWidth(3 * self.fontMetrics().height())  # so that all fit a small screen
        # Their choices need a full table scan, so they are loaded after the first image.
        self.show_choices(
            {
                name: [] if name in _SIMULATOR_FIELDS else list_choices(project.db, name)
                for name in NO_FILTER_TEXTS
            }
        )
        self.filters.changed.connect(self._update_clear_button)
        self._update_clear_button()

    def show_choices(self, values: Mapping[str, Sequence[str]]) -> None:
        self.filters.set_choices(values)
        for field in _SIMULATOR_FIELDS:
            box = self.filters.combo_boxes[field]
            box.setVisible(bool(values["environments"] and values[field]) or box.currentIndex() > 0)

    def _show_ranges_dialog(self) -> None:
        RangesDialog(self, self.filters).open()

    def _update_clear_button(self) -> None:
        self.clear.setEnabled(is_filtered := self.filters.get_selection() != Selection())
        self.clear.setVisible(is_filtered)  # on a small screen, the filters need its room
