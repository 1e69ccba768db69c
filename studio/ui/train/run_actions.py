"""Actions on the selected runs: evaluation, reports, studies, ONNX export, renaming and deletion."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.evaluation.evaluator import evaluate_model, evaluate_run
from studio.evaluation.metrics.slices import SliceKey
from studio.evaluation.reports.comparison import build_comparison_report
from studio.evaluation.reports.elements import Report
from studio.evaluation.reports.evaluation import build_evaluation_report
from studio.evaluation.reports.studies import build_weather_report
from studio.evaluation.studies.comparison import compare_models
from studio.evaluation.validation import find_validation_selection
from studio.inference.files import export_onnx
from studio.jobs import Job
from studio.models.architectures import STARTER
from studio.models.registry import find_model
from studio.models.run_management import delete_run, rename_run
from studio.models.runs import ACTIVE_STATUSES, Run
from studio.models.training_options import TrainingOptions
from studio.ui.directories import open_directory
from studio.ui.messages import prompt_for_name, request_confirmation
from studio.ui.scheduling import run_in_background
from studio.ui.tasks import ProjectFunction, TaskBar
from studio.ui.train.report_dialog import ReportDialog
from studio.ui.train.run_summary import has_final_weights
from studio.ui.widgets import create_action, create_combo_box
from studio.workflows.weak_slice_plan import WeakSlicePlan, create_weak_slice_plan
from studio.workflows.weather_study import run_weather_study

_SPLITS_BY_TEXT = {"on val images": "val", "on test images": "test"}


class RunActions(QObject):
    error_activated = Signal(object)
    plan_written = Signal(str, int)  # the plan's name and seed
    exported = Signal()
    review_requested = Signal(object)  # a Selection

    def __init__(self, parent: QWidget, project_directory: Path, tasks: TaskBar) -> None:
        super().__init__(parent)
        self._parent_widget, self._project_directory, self._tasks = parent, project_directory, tasks
        self._runs: list[Run] = []
        self._is_busy = False
        self.split_combo = create_combo_box("Split", _SPLITS_BY_TEXT)
        self.split_combo.setToolTip("The split for Report and Compare. Reserve test for the final evaluation")
        self.evaluate_action = create_action(parent, "E&valuate Again", self._evaluate_run)
        self.evaluate_action.setToolTip(
            "Evaluate this run on all its validation images, with the current labels"
        )
        self.report_action = create_action(parent, "&Report", self._create_report)
        self.report_action.setToolTip("Metrics and error analysis on one page, which can be saved as HTML")
        self.compare_action = create_action(
            parent, "C&ompare Runs", self._compare_runs, button_text="Compare"
        )
        self.compare_action.setToolTip(
            "Compare one run with the starter, or several, selected with Ctrl or Shift, with the oldest"
        )
        self.weakest_plan_action = create_action(
            parent,
            "Capture &More of What It Misses…",
            self._plan_weakest_slices,
            button_text="Capture more of what it misses…",
        )
        self.weakest_plan_action.setToolTip(
            "Write a capture plan from the false alarms and misses of this run"
        )
        self.weather_study_action = create_action(parent, "&Weather Study…", self._confirm_weather_study)
        self.export_onnx_action = create_action(parent, "Export O&NNX", self._export_onnx)
        self.open_directory_action = create_action(
            parent, "Open the Run's &Folder", lambda: open_directory(self._runs[0].directory)
        )
        self.rename_action = create_action(parent, "Ren&ame Run…", self._prompt_for_name, "F2")
        self.delete_action = create_action(
            parent, "De&lete Run…", self._confirm_deletion, QKeySequence.StandardKey.Delete
        )
        for action in (self.rename_action, self.delete_action):  # the keys apply only in the run list
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.set_selected_runs([])

    def set_selected_runs(self, runs: list[Run]) -> None:
        self._runs = runs
        is_ready = not self._is_busy and all(map(has_final_weights, runs))
        for action in (
            self.evaluate_action,
            self.report_action,
            self.weakest_plan_action,
            self.weather_study_action,
            self.export_onnx_action,
        ):
            action.setEnabled(is_ready and len(runs) == 1)
        self.compare_action.setEnabled(is_ready and bool(runs))
        self.open_directory_action.setEnabled(len(runs) == 1)
        are_inactive = not (self._is_busy or any(run.status in ACTIVE_STATUSES for run in runs))
        self.rename_action.setEnabled(are_inactive and len(runs) == 1)
        self.delete_action.setEnabled(are_inactive and bool(runs))
        self.delete_action.setText("De&lete Runs…" if len(runs) > 1 else "De&lete Run…")
        self.evaluate_action.setText("E&valuate Again" if runs and runs[0].scores else "E&valuate")

    def show_report(self, report: Report) -> None:
        dialog = ReportDialog(self._parent_widget, report, self._project_directory, self._tasks)
        dialog.error_activated.connect(self.error_activated)
        dialog.slice_activated.connect(lambda key: self._review_slice(key, None))
        dialog.show()

    def review_run_slice(self, key: SliceKey) -> None:
        """Open the images of the slice `key` of the selected run's stored metrics in Review."""
        self._review_slice(key, self._runs[0])

    def _review_slice(self, key: SliceKey, run: Run | None) -> None:
        """Request a review of the slice `key` within the validation images of `run`, or of the project."""

        def build_selection(project: Project) -> Selection:
            if run and key.split == "val":
                options = TrainingOptions.from_settings(run.settings)
                return key.build_selection(project, find_validation_selection(project, options))
            return key.build_selection(project, run.selection if run else Selection())

        run_in_background(
            self._parent_widget, self._project_directory, build_selection, self.review_requested.emit
        )

    def _prompt_for_name(self) -> None:
        run = self._runs[0]

        def start_rename(name: str) -> None:
            self._start_task(
                lambda project, _: rename_run(project, run.key, name),
                lambda renamed_run: self._tasks.message_posted.emit(
                    f"Renamed {run.name} to {renamed_run.name}"
                ),
            )

        question = f"New name. The weights stay in runs/{run.key}."
        prompt_for_name(self._parent_widget, "Rename Run", question, run.name, start_rename)

    def _confirm_deletion(self) -> None:
        runs = sorted(self._runs, key=lambda run: -run.id)  # a queued run before the one that it starts from
        names = ", ".join(run.name for run in runs)

        def delete_runs(project: Project, job: Job) -> None:
            for run in runs:
                job.report_progress(f"Deleting {run.name}")
                delete_run(project, run.key)

        request_confirmation(
            self._parent_widget,
            f"Delete {names} permanently? Weights, ONNX exports and metrics are deleted. Images are kept.",
            "Delete",
            lambda: self._start_task(
                delete_runs, lambda _: self._tasks.message_posted.emit(f"Deleted {names}")
            ),
        )

    def _start_task(self, function: ProjectFunction, on_success: Callable[[Any], object]) -> None:
        self._set_busy(True)
        self._tasks.start(function, on_success, lambda: self._set_busy(False))

    def _set_busy(self, is_busy: bool) -> None:
        self._is_busy = is_busy
        self.set_selected_runs(self._runs)

    def _evaluate_run(self) -> None:
        run = self._runs[0]
        self._start_task(
            lambda project, job: evaluate_run(project, run, job=job),
            lambda _: self._tasks.message_posted.emit(f"Evaluated {run.name}"),
        )

    def _create_report(self) -> None:
        name, split = self._runs[0].name, _SPLITS_BY_TEXT[self.split_combo.currentText()]

        def build_report(project: Project, job: Job) -> Report:
            return build_evaluation_report(project, evaluate_model(project, name, split, job=job))

        self._start_task(build_report, self.show_report)

    def _compare_runs(self) -> None:
        names = [run.name for run in sorted(self._runs, key=lambda run: run.id)]
        names = names if names[1:] else [STARTER, *names]
        split = _SPLITS_BY_TEXT[self.split_combo.currentText()]

        def build_report(project: Project, job: Job) -> Report:
            return build_comparison_report(project, compare_models(project, names, split, job=job))

        self._start_task(build_report, self.show_report)

    def _plan_weakest_slices(self) -> None:
        name = self._runs[0].name

        def confirm_plan(plan: WeakSlicePlan) -> None:
            request_confirmation(
                self._parent_widget,
                plan.summary,
                "Run Plan…",
                lambda: self.plan_written.emit(plan.name, plan.seed),
            )

        self._start_task(lambda project, job: create_weak_slice_plan(project, name, job), confirm_plan)

    def _confirm_weather_study(self) -> None:
        name = self._runs[0].name

        def build_report(project: Project, job: Job) -> Report:
            return build_weather_report(project, run_weather_study(project, name, job=job))

        question = (
            f"This evaluates {name} on the same flights at each fog and snow level. The first time, it "
            "captures them beside the dataset, in about a gigabyte. Without a GPU it can take half an hour."
        )
        request_confirmation(
            self._parent_widget, question, "Start", lambda: self._start_task(build_report, self.show_report)
        )

    def _export_onnx(self) -> None:
        run = self._runs[0]

        def export_model(project: Project, job: Job) -> Path:
            return export_onnx(find_model(project, run.name), run.onnx_path, job, project)

        def show_result(path: Path) -> None:
            self._tasks.message_posted.emit(f"Exported {path}")
            self.exported.emit()

        self._start_task(export_model, show_result)
