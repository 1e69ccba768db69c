"""The Train tab: training controls, the run list, and each run's curves, metrics and errors."""

from functools import partial

from PySide6.QtCore import QEvent, QItemSelectionModel, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QMenu,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QStackedLayout,
    QStackedWidget,
    QTabWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from studio.dataset.database.project import Project
from studio.evaluation.reports.tables import (
    METRIC_NAMES,
    build_runs_table,
    build_settings_table,
    format_metric,
    get_summary_metrics,
)
from studio.models.runs import ACTIVE_STATUSES, Run, list_runs
from studio.ui.scheduling import LazyWidget
from studio.ui.tab import Tab
from studio.ui.tasks import BackgroundQuery, TaskBar
from studio.ui.train.baseline import BaselineController
from studio.ui.train.controls import TrainingControls
from studio.ui.train.curves import TrainingCurves
from studio.ui.train.error_analysis import ErrorAnalysisPage
from studio.ui.train.report_views import TableListView
from studio.ui.train.run_actions import RunActions
from studio.ui.train.run_summary import build_metric_tables, describe_run
from studio.ui.widgets import EmptyState, TextTable, create_label, create_row, create_tool_button

_STATE_COLUMN = 2
_NO_RUNS_TEXT = (
    "Train fine-tunes the starter detector on this project's images, and then shows its metrics and "
    "errors here. Capture and Review stay usable meanwhile."
)
_MULTIPLE_RUNS_TEXT = "Compare evaluates these runs on the same images. The oldest is the baseline."


class TrainTab(Tab):
    error_activated = Signal(object)

    def __init__(self, project: Project, tasks: TaskBar) -> None:
        super().__init__()
        self._runs: list[Run] = []
        self.controls = controls = TrainingControls(project, tasks)
        self.run_actions = run_actions = RunActions(self, project.directory, tasks)
        self.baseline = BaselineController(self, project.directory)
        self.train_action, self.minutes = controls.train_action, controls.minutes
        self.menu_groups = [
            [
                controls.train_action,
                controls.options_action,
                controls.pause_action,
                controls.resume_action,
                controls.stop_action,
            ],
            [
                run_actions.report_action,
                run_actions.compare_action,
                run_actions.weakest_plan_action,
                run_actions.export_onnx_action,
            ],
            [run_actions.rename_action, run_actions.delete_action],
            [run_actions.evaluate_action, run_actions.open_directory_action, self.baseline.show_action],
            [run_actions.weather_study_action, controls.experiment_action, controls.download_action],
        ]
        self.run_table = TextTable(build_runs_table([]).headings, text_column_count=3, selectable=True)
        self.run_table.setSelectionMode(TextTable.SelectionMode.ExtendedSelection)
        header = self.run_table.header()  # a long state is elided, rather than the run's name
        header.setSectionResizeMode(0, header.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(_STATE_COLUMN, header.ResizeMode.Stretch)
        self.run_table.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.run_table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.run_table.addActions([*self.menu_groups[2], run_actions.open_directory_action])
        self.metric_labels = {key: create_label("–", font_scale=1.8) for key in METRIC_NAMES}
        self.threshold_label = create_label()
        self.threshold_label.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.threshold_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.notes_label = create_label(wrap=True)
        self.notes_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.curves_page = LazyWidget(TrainingCurves)
        self.error_analysis_page = LazyWidget(partial(ErrorAnalysisPage, project.directory, tasks))
        self.metrics_page, self.settings_page = (LazyWidget(TableListView) for _ in range(2))
        self.no_runs_page = EmptyState("No runs yet", _NO_RUNS_TEXT, "Train", controls.train_action.trigger)
        self.no_images = self.create_no_images_page()
        self._build_layout()

        self._runs_query = BackgroundQuery(self, project.directory)
        self._runs_query.result_ready.connect(self._set_runs)
        self.run_table.itemSelectionChanged.connect(self._show_selected_runs)
        self.baseline.changed.connect(self._show_selected_runs)
        controls.changed.connect(self.refresh)
        controls.report_ready.connect(run_actions.show_report)
        run_actions.review_requested.connect(self.review_requested)
        run_actions.exported.connect(self._show_selected_runs)
        run_actions.error_activated.connect(self.error_activated)
        self.metrics_page.view_created.connect(
            lambda page: page.slice_activated.connect(run_actions.review_run_slice)
        )
        self.error_analysis_page.view_created.connect(
            lambda page: page.gallery.error_activated.connect(self.error_activated)
        )
        self._show_selected_runs()

    def _build_layout(self) -> None:
        self._metric_cards = QWidget()
        self._metric_cards.setLayout(cards_layout := create_row())
        cards_layout.setContentsMargins(0, 0, 0, 0)
        for key, name in METRIC_NAMES.items():
            cards_layout.addSpacing(2 * self.fontMetrics().height())
            cards_layout.addLayout(card_layout := QVBoxLayout())
            card_layout.setSpacing(0)
            for label in (self.metric_labels[key], create_label(name)):
                card_layout.addWidget(label, alignment=Qt.AlignmentFlag.AlignCenter)
        self.pages = QTabWidget()
        pages: dict[str, QWidget] = {
            "Curves": self.curves_page,
            "Metrics": self.metrics_page,
            "Error analysis": self.error_analysis_page,
            "Settings": self.settings_page,
        }
        for title, page in pages.items():
            self.pages.addTab(page, title)
        self._splitter = QSplitter(childrenCollapsible=False)
        self._splitter.addWidget(self._create_side_panel())
        self._splitter.addWidget(self.pages)
        self._splitter.setSizes([1100, 2100])
        self._body_stack = QStackedWidget()
        for widget in (QWidget(), self.no_runs_page, self._splitter):  # blank until the runs have been read
            self._body_stack.addWidget(widget)
        self._page = QWidget()
        layout = QVBoxLayout(self._page)
        layout.addLayout(create_row(self.controls, None, self._metric_cards))
        layout.addWidget(self.threshold_label)
        layout.addWidget(self._body_stack, 1)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self._page)
        self._stack.addWidget(self.no_images)

    def _create_side_panel(self) -> QWidget:
        run_actions, more_button = self.run_actions, QPushButton("More")
        more_button.setMenu(menu := QMenu(more_button))
        for group in self.menu_groups[2:]:
            menu.addActions(group)
            menu.addSeparator()
        layout = QVBoxLayout(side_panel := QWidget())
        layout.setContentsMargins(0, 0, 4, 0)
        layout.addWidget(self.run_table)
        layout.addWidget(self.notes_label)
        layout.addLayout(
            create_row(
                create_tool_button(run_actions.report_action),
                create_tool_button(run_actions.compare_action),
                run_actions.split_combo,
                None,
                more_button,
            )
        )
        layout.addLayout(
            create_row(
                create_tool_button(run_actions.weakest_plan_action),
                None,
                create_tool_button(run_actions.export_onnx_action),
            )
        )
        return side_panel

    def refresh(self) -> None:
        def read_runs(project: Project) -> tuple[bool, list[Run]]:
            return project.has_images(), list_runs(project)

        self._runs_query.submit(read_runs)

    def showEvent(self, event: QShowEvent) -> None:
        self.baseline.invalidate()  # labels may have been corrected in Review
        super().showEvent(event)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.isVisible():
            self.refresh()  # the baseline's row stores its text colour

    def get_selected_runs(self) -> list[Run]:
        return [self._runs[index.row()] for index in self.run_table.selectionModel().selectedRows()]

    def _set_runs(self, result: tuple[bool, list[Run]]) -> None:
        has_images, runs = result
        # Select a run that has just become active; otherwise keep the selection.
        active_ids, previous_active_ids = (
            {run.id for run in run_list if run.status in ACTIVE_STATUSES} for run_list in (runs, self._runs)
        )
        retained_ids = {run.id for run in self.get_selected_runs()} & {run.id for run in runs}
        selected_ids = active_ids - previous_active_ids or retained_ids or {run.id for run in runs[:1]}
        self._runs = runs
        self._stack.setCurrentWidget(self._page if has_images or runs else self.no_images)
        self._body_stack.setCurrentWidget(self._splitter if runs else self.no_runs_page)
        row_indices = [row_index for row_index, run in enumerate(runs) if run.id in selected_ids]
        self.run_table.set_rows(build_runs_table(runs).rows, row_indices[0] if row_indices else None)
        self.run_table.blockSignals(True)
        select_flags = QItemSelectionModel.SelectionFlag.Select | QItemSelectionModel.SelectionFlag.Rows
        self.run_table.clearSelection()
        for row_index, row in enumerate(self.run_table.get_rows()):
            state_index = self.run_table.model().index(row_index, _STATE_COLUMN)
            self.run_table.model().setData(state_index, row[_STATE_COLUMN], Qt.ItemDataRole.ToolTipRole)
        for row_index in row_indices:
            self.run_table.selectionModel().select(self.run_table.model().index(row_index, 0), select_flags)
        self.run_table.blockSignals(False)
        self._show_selected_runs()

    def _show_baseline(self, run: Run | None) -> None:
        """Request the starter's baseline for `run`, and show it in a last row that cannot be selected."""
        # Training has a time limit, so a concurrent detector would cost it steps.
        is_training = any(other_run.status in ACTIVE_STATUSES for other_run in self._runs)
        self.baseline.set_run(run, can_start=self.isVisible() and not is_training)
        item = self.run_table.topLevelItem(len(self._runs)) or QTreeWidgetItem(self.run_table)
        item.setFlags(Qt.ItemFlag.NoItemFlags)
        item.setHidden(not self.baseline.show_action.isChecked())
        (font := self.font()).setItalic(True)
        for column, text in enumerate(self.baseline.build_row()):
            item.setText(column, text)
            item.setForeground(column, self.palette().text())
            item.setFont(column, font)
        item.setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

    def _show_selected_runs(self) -> None:
        selected_runs = self.get_selected_runs()
        run = selected_runs[0] if selected_runs else None
        metrics = run.scores if run and len(selected_runs) == 1 else None
        self._show_baseline(run if len(selected_runs) == 1 else None)
        self.controls.set_runs(self._runs, run)
        self.run_actions.set_selected_runs(selected_runs)
        self.curves_page.schedule_update(lambda view: view.set_runs(selected_runs))
        self.metrics_page.schedule_update(
            lambda view: view.set_tables([*build_metric_tables(run), *self.baseline.build_tables()])
        )
        self.error_analysis_page.schedule_update(lambda view: view.set_run(run))
        self.settings_page.schedule_update(
            lambda view: view.set_tables([build_settings_table(run)] if run else [])
        )
        self._metric_cards.setVisible(bool(self._runs))
        values, thresholds = get_summary_metrics(metrics) if metrics else ({}, "")
        for key, label in self.metric_labels.items():
            label.setText(format_metric(values.get(key)))
        self.threshold_label.setText(thresholds and f"Precision and recall at {thresholds}")
        self.notes_label.setText(
            f"{self.baseline.describe_result()}\n{describe_run(selected_runs[0])}".strip()
            if len(selected_runs) == 1
            else _MULTIPLE_RUNS_TEXT * bool(selected_runs)
        )
