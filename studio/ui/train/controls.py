"""The controls that start, queue, pause and stop training runs."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QWidget

from studio.dataset.database.project import Project
from studio.evaluation.reports.elements import Report
from studio.evaluation.reports.studies import build_experiment_report
from studio.jobs import Job
from studio.models.architectures import AUTO, COMMON_MODELS
from studio.models.pretrained import (
    BACKBONES,
    download_backbones,
    find_downloaded_backbones,
    format_download_prompt,
)
from studio.models.runs import ACTIVE_STATUSES, Run, pause_run, stop_run
from studio.models.training_options import DEFAULT_MINUTES, TrainingOptions
from studio.train.experiment import run_experiment
from studio.train.supervisor import create_run, queue_run, train_queue
from studio.ui.messages import request_confirmation
from studio.ui.scheduling import run_in_background
from studio.ui.tasks import ProjectFunction, TaskBar
from studio.ui.train.options_dialog import OptionChoices, OptionsDialog, read_option_choices
from studio.ui.train.run_summary import has_final_weights
from studio.ui.widgets import (
    create_action,
    create_combo_box,
    create_label,
    create_row,
    create_tool_button,
    set_combo_items,
)


class TrainingControls(QWidget):
    """The controls that start, pause, resume and stop training.

    Pause, Resume and Stop apply to the selected run, or to the active run if the selected run has ended.
    """

    changed = Signal()
    report_ready = Signal(object)

    def __init__(self, project: Project, tasks: TaskBar) -> None:
        super().__init__()
        self._project, self._tasks = project, tasks
        self._is_training = False
        self._target_run: Run | None = None
        self._models_by_text: dict[str, str] = {}  # model names by combo box text
        self.train_action = create_action(self, "&Train", self._train_with_defaults, "Ctrl+T")
        self.options_action = create_action(
            self,
            "Train With &Options…",
            lambda: self._open_options_dialog(self._enqueue_run),
            "Ctrl+Shift+T",
            button_text="Options…",
        )
        self.experiment_action = create_action(self, "&Baseline Against C3b…", self._configure_experiment)
        self.download_action = create_action(self, "&Download ImageNet Weights…", self._confirm_download)
        self.pause_action = create_action(self, "&Pause", lambda: self._change_run_status(pause_run))
        self.resume_action = create_action(self, "R&esume", self._resume_run)
        self.stop_action = create_action(self, "&Stop", lambda: self._change_run_status(stop_run))
        self.stop_action.setToolTip("End this run permanently. Its weights are kept")
        self.model = create_combo_box("Model")
        self.model.setMinimumContentsLength(15)
        self.model.setToolTip("Starting from a trained detector is much faster. Options lists every model")
        self.minutes = QDoubleSpinBox(prefix="for ", suffix=" min", minimum=0.1, maximum=10_000, decimals=1)
        self.minutes.setValue(DEFAULT_MINUTES)
        other_buttons = map(
            create_tool_button, (self.options_action, self.pause_action, self.resume_action, self.stop_action)
        )
        (train_button := create_tool_button(self.train_action, "MMTrainMM")).setFont(
            create_label(bold=True).font()
        )
        self.setLayout(layout := create_row(train_button, self.model, self.minutes, *other_buttons))
        layout.setContentsMargins(0, 0, 0, 0)
        self.set_runs([], None)

    def set_runs(self, runs: list[Run], selected_run: Run | None) -> None:
        active_run = next((run for run in runs if run.status in ACTIVE_STATUSES), None)
        self._target_run = run = (
            selected_run
            if selected_run and (selected_run.is_resumable or selected_run.status in ACTIVE_STATUSES)
            else active_run
        )
        is_waiting = bool(run and run.status == "queued" and self._is_training)
        self.pause_action.setEnabled(bool(run and run.status == "training") or is_waiting)
        self.resume_action.setEnabled(bool(run and run.is_resumable) and not is_waiting)
        self.stop_action.setEnabled(bool(run and run.status != "stopping"))
        self.train_action.setIconText("Queue" if self._is_training else "Train")
        self.experiment_action.setEnabled(not self._is_training)
        self.download_action.setEnabled(len(find_downloaded_backbones()) < len(BACKBONES))
        self._models_by_text = {
            "from the starter": AUTO,
            **{f"from {run.name}": run.name for run in runs if has_final_weights(run)},
            **{f"a new {name}": name for name in COMMON_MODELS if name != AUTO},
        }
        set_combo_items(self.model, list(self._models_by_text))

    def _train_with_defaults(self) -> None:
        self._enqueue_run(
            TrainingOptions(self._models_by_text[self.model.currentText()], minutes=self.minutes.value())
        )

    def _open_options_dialog(
        self, on_submit: Callable[[TrainingOptions], None], is_experiment: bool = False
    ) -> None:
        def open_dialog(choices: OptionChoices) -> None:
            dialog = OptionsDialog(self, self._project, choices, is_experiment)
            if not is_experiment:
                dialog.model.setCurrentText(self._models_by_text[self.model.currentText()])
                dialog.minutes.setValue(self.minutes.value())
            dialog.options_submitted.connect(on_submit)
            dialog.open()

        run_in_background(self, self._project.directory, read_option_choices, open_dialog)

    def _enqueue_run(self, options: TrainingOptions) -> None:
        def create_queued_run(project: Project, job: Job) -> Run:
            job.report_progress("Selecting images")
            run = create_run(project, options, "paused", job)
            job.raise_if_stopping()
            queue_run(project, run.name)
            return run

        self._tasks.start(create_queued_run, lambda _: self._process_queue())

    def _resume_run(self) -> None:
        self._change_run_status(queue_run, self._process_queue)

    def _process_queue(self) -> None:
        def show_result(runs: list[Run]) -> None:
            if runs:
                self._tasks.message_posted.emit(f"Training of {runs[-1].name} {runs[-1].status_text}")

        if not self._is_training:
            self._start_training_task(train_queue, show_result)

    def _configure_experiment(self) -> None:
        def show_report(report: Report) -> None:
            self.report_ready.emit(report)
            self._process_queue()

        def start_experiment(options: TrainingOptions) -> None:
            def build_report(project: Project, job: Job) -> Report:
                return build_experiment_report(project, run_experiment(project, options, job))

            self._start_training_task(build_report, show_report)

        self._open_options_dialog(start_experiment, is_experiment=True)

    def _start_training_task(self, function: ProjectFunction, on_success: Callable[[Any], object]) -> None:
        self._set_training(True)
        self._tasks.start(function, on_success, lambda: self._set_training(False))

    def _set_training(self, is_training: bool) -> None:
        self._is_training = is_training
        self.changed.emit()

    def _change_run_status(
        self, change_status: Callable[[Project, str], None], on_changed: Callable[[], object] = lambda: None
    ) -> None:
        if run := self._target_run:
            run_in_background(
                self,
                self._project.directory,
                lambda project: change_status(project, run.name),
                lambda _: on_changed(),
            )

    def _confirm_download(self) -> None:
        def start_download() -> None:
            self._tasks.start(
                lambda _, job: download_backbones(job=job),
                lambda _: self._tasks.message_posted.emit(
                    "Options now offers the convnext and resnet18 models"
                ),
                self.changed.emit,
            )

        request_confirmation(self, format_download_prompt(), "Download", start_download)
