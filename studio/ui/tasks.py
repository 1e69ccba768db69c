"""Background tasks, and their progress display in the status bar."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QSize, Qt, QThread, QTimer, Signal
from PySide6.QtWidgets import QHBoxLayout, QLabel, QProgressBar, QToolButton, QWidget

from studio.dataset.database.project import Project
from studio.errors import JobStoppedError
from studio.jobs import Job, Progress, format_duration
from studio.ui.messages import show_error
from studio.ui.settings import require_recent_project_exists
from studio.ui.widgets import create_row
from studio.workflows.diagnosis import diagnose_errors

ProjectFunction = Callable[[Project, Job], Any]

_REFRESH_INTERVAL_MS = 200


class BackgroundTask(QThread):
    """Runs `function(job)` on a thread. Its signals are delivered on the GUI thread."""

    succeeded = Signal(object)
    failed = Signal(object)
    aborted = Signal()  # the task failed or was stopped
    ended = Signal()
    warned = Signal(str)

    def __init__(self, parent: QObject, function: Callable[[Job], Any]) -> None:
        super().__init__(parent)
        self._function = function
        self._result: Any = None
        self._error: Exception | None = None
        self.progress = Progress("Starting")
        self.job = Job(lambda progress: setattr(self, "progress", progress), self.warned.emit)
        self.stop: Callable[[], object] = self.job.stop
        # Replaceable, for a task whose Stop button asks for confirmation.
        self.handle_stop_button: Callable[[], object] = lambda: self.stop()
        self.finished.connect(self._emit_result)

    def run(self) -> None:
        try:
            self._result = self._function(self.job)
        except Exception as error:
            self._error = error

    def _emit_result(self) -> None:
        self.wait()
        self.ended.emit()
        if self._error is None:
            self.succeeded.emit(self._result)
        else:
            self.aborted.emit()
            if not isinstance(self._error, JobStoppedError):
                self.failed.emit(self._error)
        self.deleteLater()


class ProjectTask(BackgroundTask):
    """Runs `function(project, job)` on a thread, with its own database connection."""

    def __init__(self, parent: QObject, project_directory: Path, function: ProjectFunction) -> None:
        def run_with_project(job: Job) -> Any:
            require_recent_project_exists(project_directory)
            with diagnose_errors(project_directory), Project(project_directory) as project:
                return function(project, job)

        super().__init__(parent, run_with_project)


class BackgroundQuery(QObject):
    """Runs one database query at a time on a thread. Only the latest pending query is kept."""

    result_ready = Signal(object)

    def __init__(self, parent: QWidget, project_directory: Path) -> None:
        super().__init__(parent)
        self._parent_widget, self._project_directory = parent, project_directory
        self.is_running = False
        self._pending_function: Callable[[Project], Any] | None = None

    def submit(self, function: Callable[[Project], Any]) -> None:
        if self.is_running:
            self._pending_function = function
            return
        self.is_running = True
        window: QObject = self._parent_widget
        while parent := window.parent():  # a dialog can be deleted before the query ends
            window = parent
        task = ProjectTask(window, self._project_directory, lambda project, _: function(project))
        task.succeeded.connect(self.result_ready)
        task.failed.connect(self._show_failure)
        task.ended.connect(self._submit_pending)
        task.start()

    def _show_failure(self, error: Exception) -> None:
        show_error(self._parent_widget, error)

    def _submit_pending(self) -> None:
        self.is_running, pending_function, self._pending_function = False, self._pending_function, None
        if pending_function and self._parent_widget.isVisible():
            self.submit(pending_function)


class _ShrinkableLabel(QLabel):
    """A label with no minimum width, so that concurrent tasks cannot widen the window."""

    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())


class _TaskRow(QWidget):
    def __init__(self, task: ProjectTask) -> None:
        super().__init__()
        self._task = task
        self._label = _ShrinkableLabel()
        self._progress_bar = QProgressBar(textVisible=False)
        stop_button = QToolButton()
        stop_button.setText("Stop")
        self._progress_bar.setFixedSize(6 * self.fontMetrics().height(), self.fontMetrics().height() * 2 // 3)
        stop_button.clicked.connect(lambda: task.handle_stop_button())
        self.setLayout(layout := create_row(self._label, self._progress_bar, stop_button))
        layout.setContentsMargins(12, 0, 0, 0)
        timer = QTimer(self, interval=_REFRESH_INTERVAL_MS)
        timer.timeout.connect(self._update_progress)
        task.ended.connect(timer.stop)
        timer.start()
        self._update_progress()

    def _update_progress(self) -> None:
        progress = self._task.progress
        details = [progress.note] if progress.note else []
        if progress.remaining_seconds is not None:
            details.append(f"{format_duration(progress.remaining_seconds)} left")
        text = f"{progress.stage}: {', '.join(details)}" if details else f"{progress.stage}…"
        self._label.setText("Stopping…" if self._task.job.is_stopping else text)
        self._progress_bar.setRange(0, 1000 if progress.total else 0)
        self._progress_bar.setValue(round(1000 * progress.done / (progress.total or 1)))


class TaskBar(QWidget):
    """Starts tasks, and shows each task's progress, remaining time and Stop button."""

    message_posted = Signal(str)

    def __init__(self, project_directory: Path) -> None:
        super().__init__()
        self._project_directory = project_directory
        self.running_tasks: list[ProjectTask] = []
        self._on_all_stopped: Callable[[], object] | None = None
        self._layout = QHBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addStretch()
        self.setFixedHeight(self.fontMetrics().height() * 7 // 4)  # so the tabs do not move when a job starts

    def start(
        self,
        function: ProjectFunction,
        on_success: Callable[[Any], object],
        on_end: Callable[[], object] = lambda: None,
    ) -> ProjectTask:
        """Start `function` as a `ProjectTask` with a progress row, and return the task.

        When the task ends, call `on_end`. Then call `on_success` with the result if it succeeded, or show its
        error if it failed.
        """
        task = ProjectTask(self, self._project_directory, function)
        task_row = _TaskRow(task)
        self._layout.addWidget(task_row)
        self.running_tasks.append(task)

        def handle_task_end() -> None:
            self.running_tasks.remove(task)
            task_row.deleteLater()
            on_end()
            QTimer.singleShot(0, self, self._notify_if_all_stopped)  # after the result has been handled

        task.ended.connect(handle_task_end)
        task.warned.connect(self.message_posted)
        task.succeeded.connect(on_success)
        task.failed.connect(lambda error: show_error(self.window(), error))
        task.start()
        if self._on_all_stopped:
            task.job.stop()
        return task

    def stop_all(self, on_stopped: Callable[[], object]) -> None:
        """Stop all tasks, including those started while others end, and then call `on_stopped`."""
        self._on_all_stopped = on_stopped
        for task in self.running_tasks:
            task.stop()
        self._notify_if_all_stopped()

    def _notify_if_all_stopped(self) -> None:
        if not self.running_tasks and (callback := self._on_all_stopped):
            self._on_all_stopped = None
            callback()
