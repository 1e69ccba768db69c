"""The dialog that displays a report."""

import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QFileDialog, QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from studio.evaluation.reports.elements import Chart, Gallery, Report, Table
from studio.evaluation.reports.gallery import TILE_PX
from studio.evaluation.reports.html import write_html
from studio.ui.scheduling import IncrementalRunner
from studio.ui.tasks import TaskBar
from studio.ui.train.report_views import ChartView, GalleryView, TableView
from studio.ui.widgets import create_label, create_push_button, create_row

GALLERY_COLUMN_COUNT = 6


class ReportDialog(QDialog):
    """A dialog that displays a report. It is non-modal, so its images can be opened in the Review tab."""

    error_activated = Signal(object)
    slice_activated = Signal(object)

    def __init__(self, parent: QWidget, report: Report, project_directory: Path, tasks: TaskBar) -> None:
        super().__init__(parent)
        self.report, self._project_directory, self._tasks = report, project_directory, tasks
        self.setWindowTitle(report.title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.save_button = create_push_button("Save as HTML…", self._save_html)
        page = QWidget()
        self._page_layout = QVBoxLayout(page)
        self._page_layout.setSpacing(10)
        self._page_layout.addWidget(create_label("\n".join(report.notes), wrap=True))
        IncrementalRunner(self).run_steps(self._add_sections())
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setWidget(page)
        layout = QVBoxLayout(self)
        layout.addWidget(scroll_area)
        layout.addLayout(create_row(None, self.save_button, create_push_button("Close", self.close)))
        self.resize(GALLERY_COLUMN_COUNT * (TILE_PX + 16) + 100, round(0.92 * parent.window().height()))

    def _add_sections(self) -> Iterator[None]:
        """Add a widget for each report element, yielding after each. Consecutive charts share a row."""
        for element_type, elements in groupby(self.report.list_visible_elements(), type):
            self._page_layout.addLayout(
                group_layout := QHBoxLayout() if element_type is Chart else QVBoxLayout()
            )
            for element in elements:
                group_layout.addWidget(self._create_section_view(element))
                yield
        self._page_layout.addStretch()

    def _create_section_view(self, section: Chart | Table | Gallery) -> QWidget:
        if isinstance(section, Chart):
            (chart := ChartView(section)).setFixedHeight(18 * self.fontMetrics().height())
            return chart
        if isinstance(section, Table):
            (table := TableView(section, fit_to_rows=True)).slice_activated.connect(self.slice_activated)
            return table
        gallery, container = GalleryView(), QWidget()
        gallery.set_tiles(list(section.tiles))
        gallery.error_activated.connect(self.error_activated)
        # A row holds complete groups, so that each model's tiles stay in the same columns.
        column_count = max(GALLERY_COLUMN_COUNT // section.group_size, 1) * section.group_size
        cell_size = gallery.iconSize() + gallery.fontMetrics().size(0, "M") * 1.4
        gallery.setGridSize(cell_size)
        gallery.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        row_count = math.ceil(len(section.tiles) / column_count)
        gallery.setFixedSize(column_count * cell_size.width() + 30, row_count * cell_size.height() + 8)
        layout = QVBoxLayout(container)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_label(section.title + ("" if section.tiles else ": none"), bold=True))
        layout.addWidget(gallery)
        return container

    def _save_html(self) -> None:
        def write_report(*_: object) -> None:
            write_html(report, Path(path))

        report, tasks, default_path = self.report, self._tasks, str(self._project_directory / "report.html")
        if path := QFileDialog.getSaveFileName(self, "Save the Report", default_path, "HTML (*.html)")[0]:
            tasks.start(write_report, lambda _: tasks.message_posted.emit(f"Saved the report as {path}"))
