"""The Dataset tab: statistics, training warnings, sources, imports and exports."""

import html
from dataclasses import dataclass

from PySide6.QtWidgets import QStackedLayout, QTabWidget, QVBoxLayout, QWidget

from studio.dataset.database.histograms import compute_distributions
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, get_source_by_name, list_sources
from studio.dataset.database.split_moves import describe_last_move
from studio.dataset.database.statistics import DatasetStatistics, compute_statistics
from studio.dataset.exporting.export import ExportRecord, list_exports
from studio.dataset.splits.moves import Clip, MoveReport, list_clips, move_to_split, undo_last_move
from studio.dataset.training_warnings import list_training_warnings
from studio.jobs import Job
from studio.ui.dataset.charts import ChartsPage
from studio.ui.dataset.import_export import ImportExportController
from studio.ui.dataset.move_dialog import MoveDialog
from studio.ui.dataset.result_panel import FollowUpAction, ResultPanel
from studio.ui.dataset.tables import CrossTable
from studio.ui.directories import open_directory
from studio.ui.renaming import prompt_for_source_name
from studio.ui.scheduling import LazyWidget, run_in_background
from studio.ui.tab import Tab
from studio.ui.tasks import BackgroundQuery, TaskBar
from studio.ui.widgets import (
    TextTable,
    create_label,
    create_push_button,
    create_row,
    create_tool_button,
    format_local_time,
)


@dataclass(frozen=True)
class _Overview:
    statistics: DatasetStatistics
    warnings: list[str]
    exports: list[ExportRecord]
    last_move: str | None
    captured_source_names: set[str]

    @classmethod
    def load(cls, project: Project) -> "_Overview":
        statistics = compute_statistics(project)
        return cls(
            statistics,
            list_training_warnings(project, statistics),
            list_exports(project),
            describe_last_move(project),
            {source.name for source in list_sources(project) if source.kind != "import"},
        )


class DatasetTab(Tab):
    def __init__(self, project: Project, tasks: TaskBar) -> None:
        super().__init__()
        self._project, self._tasks = project, tasks
        self._export_records: list[ExportRecord] = []
        self._captured_source_names: set[str] = set()
        self.import_export = ImportExportController(self, project, tasks)
        self.summary_label, self.warnings_label = (
            create_label("Counting…", font_scale=1.4),
            create_label(wrap=True),
        )
        self.result_panel = ResultPanel()
        # Keys are fields of `DatasetStatistics`. The first three tables are those of the paper.
        self.tables = {
            "subset_composition": CrossTable("Images by subset", "subsets", "compositions"),
            "weather_composition": CrossTable("Images by weather", "weathers", "compositions"),
            "environment_subsets": CrossTable("Images by environment", "environments", "subsets"),
            "split_boxes": CrossTable("Labels by split", "splits", "classes"),
            "source_splits": CrossTable("Images by source", "sources", "splits", selectable=True),
            "environment_splits": CrossTable("Images by environment", "environments", "splits"),
        }
        self.remove_button = create_push_button("Remove source…", self._remove_source)
        self.move_button = create_push_button("Move to split…", self._open_move_dialog)
        self.rename_button = create_push_button("Rename…", self._rename_source)
        self.rename_button.setToolTip("Select a recording or campaign above first")
        for button in (self.remove_button, self.move_button):
            button.setToolTip("Select a source above first")
        self.undo_button = create_push_button("Undo move", self._undo_move)
        self.exports_table = TextTable(
            ["Exports (double-click to open)", "Format", "Created", "Labels"],
            text_column_count=4,
            selectable=True,
        )
        self.charts = LazyWidget(ChartsPage)
        self.no_images = self.create_no_images_page()
        self._build_layout()

        self._overview_query, self._charts_query = (
            BackgroundQuery(self, project.directory),
            BackgroundQuery(self, project.directory),
        )
        self._overview_query.result_ready.connect(self._show_overview)
        self._charts_query.result_ready.connect(
            lambda result: self.charts.schedule_update(lambda page: page.show_charts(*result))
        )
        self.pages.currentChanged.connect(self._refresh_charts)
        self.import_export.result_ready.connect(self._show_result)
        self.import_export.review_requested.connect(self.review_requested)
        self.charts.view_created.connect(lambda page: page.review_requested.connect(self.review_requested))
        for table in self.tables.values():
            table.review_requested.connect(self.review_requested)
        self.tables["source_splits"].currentItemChanged.connect(self._enable_source_buttons)
        self.exports_table.activated.connect(
            lambda index: open_directory(self._export_records[index.row()].directory)
        )

    def _build_layout(self) -> None:
        tables = list(self.tables.values())
        counts_layout = QVBoxLayout(counts_page := QWidget())
        counts_layout.addLayout(create_row(tables[0], tables[3]))
        counts_layout.addLayout(create_row(tables[1], tables[2]))
        sources = QVBoxLayout(sources_page := QWidget())
        sources.addLayout(create_row(*tables[4:]), 3)
        sources.addLayout(
            create_row(self.move_button, self.undo_button, self.rename_button, self.remove_button, None)
        )
        sources.addWidget(self.exports_table, 2)
        self.pages = QTabWidget()
        for page, title in (
            (counts_page, "Counts"),
            (self.charts, "Plots"),
            (sources_page, "Sources, splits and exports"),
        ):
            self.pages.addTab(page, title)

        controller = self.import_export
        self._page = QWidget()
        layout = QVBoxLayout(self._page)
        buttons = map(
            create_tool_button,
            (controller.import_directory_action, controller.import_file_action, controller.export_action),
        )
        layout.addLayout(create_row(self.summary_label, None, *buttons))
        layout.addWidget(self.warnings_label)
        layout.addWidget(self.pages, 1)
        layout.addWidget(self.result_panel)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self._page)
        self._stack.addWidget(self.no_images)

    def refresh(self) -> None:
        self._overview_query.submit(_Overview.load)
        self._refresh_charts()

    def _refresh_charts(self) -> None:
        if self.pages.currentWidget() is self.charts:
            self._charts_query.submit(lambda project: (compute_distributions(project), project.classes()))

    def _show_overview(self, overview: _Overview) -> None:
        statistics, self._export_records = overview.statistics, overview.exports
        self._captured_source_names = overview.captured_source_names
        self._stack.setCurrentWidget(self._page if statistics.images else self.no_images)
        label_count, ignored_text = (
            sum(statistics.boxes.values()),
            f", {statistics.ignored:,} ignored boxes" * bool(statistics.ignored),
        )
        self.summary_label.setText(f"{statistics.images:,} images, {label_count:,} labels{ignored_text}")
        self.warnings_label.setText("\n".join(f"⚠ {line}" for line in overview.warnings))
        self.warnings_label.setVisible(bool(overview.warnings))
        for field, table in self.tables.items():
            table.show_counts(getattr(statistics, field))
        self._enable_source_buttons()
        self.undo_button.setEnabled(overview.last_move is not None)
        # Escaped inside a tag, since a tooltip guesses whether its text is HTML.
        tooltip = f"Undo the move of {overview.last_move}" if overview.last_move else "No move to undo"
        self.undo_button.setToolTip(f"<p>{html.escape(tooltip)}</p>")
        self.exports_table.setVisible(bool(self._export_records))
        self.exports_table.set_rows(
            [
                str(record.directory),
                record.format.upper(),
                format_local_time(record.created),
                "changed since" if record.labels_changed else "up to date",
            ]
            for record in self._export_records
        )

    def _enable_source_buttons(self) -> None:
        name = self.tables["source_splits"].get_current_name()
        for button in (self.remove_button, self.move_button):
            button.setEnabled(name is not None)
        self.rename_button.setEnabled(name in self._captured_source_names)

    def _open_move_dialog(self) -> None:
        name = self.tables["source_splits"].get_current_name() or ""

        def read_clips(project: Project) -> tuple[Source, list[Clip]]:
            source = get_source_by_name(project, name)
            return source, list_clips(project, source)

        def open_dialog(result: tuple[Source, list[Clip]]) -> None:
            dialog = MoveDialog(self, *result)
            dialog.submitted.connect(lambda split, clip_names: self._start_move(result[0], split, clip_names))
            dialog.open()

        run_in_background(self, self._project.directory, read_clips, open_dialog)

    def _start_move(self, source: Source, split: str, clip_names: list[str]) -> None:
        def move_clips(project: Project, job: Job) -> MoveReport:
            job.report_progress(f"Moving {source.name}")
            return move_to_split(project, source, split, clip_names)

        self._tasks.start(move_clips, lambda report: self._show_result(report.summary, None))

    def _undo_move(self) -> None:
        self._tasks.start(
            lambda project, _: undo_last_move(project), lambda report: self._show_result(report.summary, None)
        )

    def _rename_source(self) -> None:
        if name := self.tables["source_splits"].get_current_name():
            prompt_for_source_name(self, self._tasks, name)

    def _remove_source(self) -> None:
        if name := self.tables["source_splits"].get_current_name():
            self.import_export.confirm_removal(name)

    def _show_result(self, summary: str, follow_up: FollowUpAction | None) -> None:
        self.result_panel.show_result(summary, follow_up)
        self._tasks.message_posted.emit(summary.splitlines()[0])
