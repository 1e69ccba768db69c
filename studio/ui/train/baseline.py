"""The starter's baseline for the selected run: its background evaluation, table row and summary."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from studio.errors import describe_error
from studio.evaluation.reports.elements import Table
from studio.evaluation.reports.tables import METRIC_NAMES, format_metric, format_metric_cells
from studio.evaluation.studies.baseline import StarterBaseline, evaluate_starter_baseline
from studio.models.architectures import STARTER
from studio.models.runs import Run
from studio.ui.settings import get_settings
from studio.ui.tasks import ProjectTask
from studio.ui.train.run_summary import has_final_weights
from studio.ui.widgets import create_action

BASELINE_SETTING = "starter baseline"


class BaselineController(QObject):
    """Evaluates the starter on the selected run's images, in one background task at a time."""

    changed = Signal()

    def __init__(self, parent: QWidget, project_directory: Path) -> None:
        super().__init__(parent)
        self._project_directory = project_directory
        self._run: Run | None = None
        self._can_start = False
        self._task: ProjectTask | None = None
        self._result: StarterBaseline | Exception | None = None
        self.show_action = create_action(parent, "Show the Starter as a Base&line", self._save_setting)
        self.show_action.setCheckable(True)
        self.show_action.setChecked(bool(get_settings().value(BASELINE_SETTING, True, bool)))

    def set_run(self, run: Run | None, can_start: bool) -> None:
        """Select `run`. A missing baseline is evaluated only while `can_start` is true."""
        if not (self.show_action.isChecked() and run and run.scores and has_final_weights(run)):
            run = None
        if run != self._run:
            self._run, self._result = run, None
            self._stop_task()
        self._can_start = can_start
        if not can_start:
            self._stop_task()
        self._start_if_needed()

    def invalidate(self) -> None:
        """Discard the result, since the labels may have changed. The detections remain cached."""
        self._result = None

    def build_row(self) -> list[str]:
        """Return the cells of the starter's row in the run table."""
        run, result, state, map50 = self._run, self._result, "", None
        if run and run.scores and isinstance(result, StarterBaseline):
            map50 = result.starter_result.overall_metrics.map50
            run_map50 = format_metric(result.run_result.overall_metrics.map50)
            is_stored_value = run_map50 == format_metric(run.scores["map50"])
            state = f"on {run.name}'s images" if is_stored_value else f"where {run.name} has {run_map50}"
        elif run:
            state = "failed" if result else "evaluating…" if self._can_start else "waiting for training"
        return [STARTER, "baseline", state, format_metric(map50)]

    def describe_result(self) -> str:
        if not (self._run and (result := self._result)):
            return ""
        if isinstance(result, Exception):
            return f"The starter has no baseline here. {describe_error(result) or repr(result)}"
        starter_map50, run_map50 = (
            domain.overall_metrics.map50 for domain in (result.starter_result, result.run_result)
        )
        return (
            f"On the same {len(result.run_result.images):,} images, the run's mAP50 minus the starter's is "
            f"{run_map50 - starter_map50:+.3f}."
        )

    def build_tables(self) -> list[Table]:
        """Return a list with the table of both models' metrics by class, or [] if there is no result."""
        if not (self._run and isinstance(result := self._result, StarterBaseline)):
            return []
        results = {self._run.name: result.run_result, STARTER: result.starter_result}
        rows = [
            [class_name, model_name, *format_metric_cells(domain.class_metrics[class_name].to_dict())]
            for class_name in result.run_result.class_metrics
            for model_name, domain in results.items()
        ]
        title = f"Against the starter on {len(result.run_result.images):,} images, each at its own thresholds"
        return [Table(title, ["Class", "Model", "Labels", *METRIC_NAMES.values()], rows, text_column_count=2)]

    def _save_setting(self) -> None:
        get_settings().setValue(BASELINE_SETTING, self.show_action.isChecked())
        self.changed.emit()

    def _stop_task(self) -> None:
        if self._task:
            self._task.stop()

    def _start_if_needed(self) -> None:
        if self._task or self._result or not (self._can_start and (run := self._run)):
            return
        task = self._task = ProjectTask(
            self, self._project_directory, lambda project, job: evaluate_starter_baseline(project, run, job)
        )
        for signal in (task.succeeded, task.failed):
            signal.connect(partial(self._set_result, task))
        task.ended.connect(lambda: QTimer.singleShot(0, self, self._handle_task_end))  # after the result
        task.start()

    def _set_result(self, task: ProjectTask, result: StarterBaseline | Exception) -> None:
        if not task.job.is_stopping:
            self._result = result

    def _handle_task_end(self) -> None:
        self._task = None
        self.changed.emit()
