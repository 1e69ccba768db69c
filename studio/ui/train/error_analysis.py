"""Error analysis of a run: precision-recall curves, error counts and examples at its thresholds."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QStackedLayout, QVBoxLayout, QWidget

from studio.evaluation.evaluator import Evaluation, load_cached_evaluation
from studio.evaluation.reports.elements import Chart, Gallery, Table
from studio.evaluation.reports.evaluation import build_precision_recall_chart
from studio.evaluation.reports.gallery import GALLERIES, build_error_gallery
from studio.evaluation.reports.tables import build_error_tables
from studio.models.runs import Run
from studio.ui.tasks import BackgroundQuery, TaskBar
from studio.ui.train.report_views import ChartView, GalleryView, TableView
from studio.ui.train.threshold_editor import ThresholdEditor
from studio.ui.widgets import create_combo_box, create_label, create_row, set_combo_items


class ErrorAnalysisPage(QWidget):
    def __init__(self, project_directory: Path, tasks: TaskBar) -> None:
        super().__init__()
        self._run: Run | None = None
        self._evaluation: Evaluation | None = None
        self._is_stale = True
        self.threshold_editor = ThresholdEditor(tasks)
        self.domain_combo = create_combo_box("Images")
        self.error_type_combo = create_combo_box("Error type", GALLERIES)
        self.error_type_combo.setSizeAdjustPolicy(self.error_type_combo.SizeAdjustPolicy.AdjustToContents)
        self.chart = ChartView(Chart("Precision against recall", "Recall", []))
        self.false_positive_table, self.confusion_table = (
            TableView(Table("", [""], []), fit_to_rows=True) for _ in range(2)
        )
        self.gallery, self._placeholder = GalleryView(), create_label(wrap=True)
        self._hint_label = create_label()
        self._build_layout()

        self._evaluation_query = BackgroundQuery(self, project_directory)
        self._gallery_query = BackgroundQuery(self, project_directory)
        self._evaluation_query.result_ready.connect(self._set_evaluation)
        self._gallery_query.result_ready.connect(self._show_gallery)
        self.threshold_editor.changed.connect(self._show_counts)
        for combo_box in (self.domain_combo, self.error_type_combo):
            combo_box.activated.connect(lambda: self._show_counts())

    def _build_layout(self) -> None:
        counts_layout = QVBoxLayout()
        counts_layout.addLayout(create_row(self.threshold_editor, self.domain_combo))
        counts_layout.addWidget(self.false_positive_table)
        counts_layout.addWidget(self.confusion_table)
        counts_layout.addStretch()
        self.chart.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._page = QWidget()
        grid = QGridLayout(self._page)
        grid.addWidget(self.chart, 0, 0)
        grid.addLayout(counts_layout, 0, 1)
        grid.addLayout(create_row(self.error_type_combo, self._hint_label, None), 1, 0, 1, 2)
        grid.addWidget(self.gallery, 2, 0, 1, 2)
        grid.setColumnStretch(0, 2)
        grid.setColumnStretch(1, 3)
        grid.setRowStretch(2, 1)
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._placeholder.setMargin(self.fontMetrics().height())
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self._placeholder)
        self._stack.addWidget(self._page)

    def set_run(self, run: Run | None) -> None:
        if run != self._run:
            if not (run and self._run and run.id == self._run.id):
                self._stack.setCurrentWidget(self._placeholder)
            self._run, self._is_stale = run, True
        if self._is_stale and self.isVisible():
            self._is_stale = False
            self._placeholder.setText("Loading the error analysis…" if run and run.scores else "")
            self._evaluation_query.submit(lambda project: (run, run and load_cached_evaluation(project, run)))

    def showEvent(self, event: QShowEvent) -> None:
        self._is_stale = True  # labels may have been corrected in Review
        self.set_run(self._run)

    def _set_evaluation(self, result: tuple[Run | None, Evaluation | None]) -> None:
        if result[0] == self._run:
            self._evaluation = evaluation = result[1]
            self._placeholder.setText("Error analysis is available once the run has been evaluated.")
            self._stack.setCurrentWidget(self._page if evaluation else self._placeholder)
            set_combo_items(self.domain_combo, list(evaluation.domains) if evaluation else [])
            self.domain_combo.setVisible(self.domain_combo.count() > 1)
            if evaluation:
                class_names = [
                    name
                    for domain in evaluation.domains.values()
                    for name in domain.error_analysis.classes.values()
                ]
                self.threshold_editor.show_thresholds(
                    evaluation.model.name, evaluation.thresholds, class_names
                )
            self._show_counts()

    def _show_counts(self) -> None:
        thresholds = self.threshold_editor.thresholds
        if evaluation := self._evaluation:
            analysis = evaluation.domains[self.domain_combo.currentText()].error_analysis
            error_type = self.error_type_combo.currentText()
            error_counts = analysis.count_errors(thresholds)
            self.chart.set_chart(build_precision_recall_chart(analysis, error_counts))
            for view, table in zip(
                (self.false_positive_table, self.confusion_table),
                build_error_tables(error_counts),
                strict=True,
            ):
                view.set_table(table)
            self._gallery_query.submit(
                lambda project: build_error_gallery(project, evaluation, analysis, error_type, thresholds)
            )

    def _show_gallery(self, gallery: Gallery) -> None:
        self.gallery.set_tiles(list(gallery.tiles))
        if evaluation := self._evaluation:
            image_count = len(evaluation.domains[self.domain_combo.currentText()].images)
            scope_text = f"{image_count:,} {evaluation.split} images"
            hint = f"From {scope_text}. White boxes are labels. Double-click an image to open it in Review."
            self._hint_label.setText(hint if gallery.tiles else f"None in {scope_text} at these thresholds.")
