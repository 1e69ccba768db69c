"""The controller that runs an adaptation and stores the user's corrections, all on threads."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job
from studio.ui.detect.adaptation.loading import AdaptationListing, load_listing
from studio.ui.tasks import ProjectTask, TaskBar
from studio.workflows.adaptation import store
from studio.workflows.adaptation.progress import STAGE
from studio.workflows.adaptation.records import Adaptation, Step, Verdict

RELOAD_INTERVAL_MS = 1000


class AdaptationController(QObject):
    """Runs one adaptation at a time, and keeps `listing` equal to the stored records.

    `error_text` describes why the last run failed. `has_late_corrections` is true if a correction was made
    after the running adaptation had passed the step that reads it.
    """

    changed = Signal()
    started = Signal()
    ended = Signal(object)  # the finished record, or None after a stop or a failure
    storage_failed = Signal(object)

    def __init__(self, parent: QObject, project_directory: Path, tasks: TaskBar) -> None:
        super().__init__(parent)
        self._project_directory, self._tasks = project_directory, tasks
        self.listing = AdaptationListing()
        self.task: ProjectTask | None = None
        self.error_text, self.has_late_corrections = "", False
        self.footage_names: tuple[str, ...] = ()  # of a new adaptation, until it has a record
        self._selected_name: str | None = None
        self._corrections: deque[Callable[[Project], object]] = deque()
        self._corrections_lock = threading.Lock()
        self._is_loading = self._is_reload_requested = self._is_restart_requested = False
        self._has_unstored_changes = False
        self._timer = QTimer(self, interval=RELOAD_INTERVAL_MS)
        self._timer.timeout.connect(self._poll_record)

    @property
    def adaptation(self) -> Adaptation | None:
        """The record to display. There is none for new footage that has not been read, or was refused."""
        selected = self.listing.selected
        return (
            None
            if self.footage_names and (not selected or selected.name != self._selected_name)
            else selected
        )

    @property
    def has_content(self) -> bool:
        return bool(self.listing.names or self.footage_names or self.task)

    @property
    def step(self) -> Step | None:
        return (
            self.task.progress.detail if self.task and isinstance(self.task.progress.detail, Step) else None
        )

    def adapt_to_sources(self, sources: Sequence[VideoSource]) -> None:
        def run_adaptation(project: Project, job: Job) -> Adaptation:
            from studio.workflows.adaptation.workflow import adapt_to_footage

            return adapt_to_footage(
                project, sources, job, on_start=lambda name: setattr(self, "_selected_name", name)
            )

        self._selected_name = None
        self.footage_names = tuple(source.name for source in sources)
        self._start_run(run_adaptation)

    def resume(self) -> None:
        """Resume the displayed adaptation. A running one is stopped first, to read the corrections."""

        def run_adaptation(project: Project, job: Job) -> Adaptation:
            from studio.workflows.adaptation.workflow import resume_adaptation

            return resume_adaptation(project, name, job)

        if self.task:
            self._is_restart_requested = True
            self.task.job.stop()
            self.changed.emit()
        elif self.adaptation:
            name = self._selected_name = self.adaptation.name
            self._start_run(run_adaptation)

    def stop(self) -> None:
        self._is_restart_requested = False
        if self.task:
            self.task.job.stop()
            self.changed.emit()

    def select_adaptation(self, name: str | None) -> None:
        self._selected_name, self.footage_names, self.error_text = name, (), ""
        self.reload()

    def delete_adaptation(self, name: str) -> None:
        self._corrections.append(lambda project: store.delete_adaptation(project, name))
        self.select_adaptation(None)

    def set_view(self, horizon: float, field_of_view_deg: float) -> None:
        if (adaptation := self.adaptation) and adaptation.view:
            self._submit_correction(
                adaptation.replace(
                    view=adaptation.view.replace(horizon=horizon, field_of_view_deg=field_of_view_deg)
                ),
                lambda project: store.set_view(project, adaptation.name, horizon, field_of_view_deg),
                Step.CAPTURE,
            )

    def set_verdict(self, track_id: int, verdict: Verdict | None) -> None:
        if adaptation := self.adaptation:
            tracks = [
                track.replace(verdict=verdict) if track.id == track_id else track
                for track in adaptation.doubtful_tracks
            ]
            self._submit_correction(
                adaptation.replace(doubtful_tracks=tracks),
                lambda project: store.set_verdict(project, adaptation.name, track_id, verdict),
                Step.TRAINING,
            )

    def store_corrections(self, project: Project) -> None:
        """Store the pending corrections, in order. Any thread may call this."""
        with self._corrections_lock:
            while self._corrections:
                self._corrections.popleft()(project)

    def reload(self) -> None:
        """Store the pending corrections, and then read `listing` again."""

        def store_and_load(project: Project, _: Job) -> AdaptationListing:
            self.store_corrections(project)
            return load_listing(project, self._selected_name)

        self._is_reload_requested = self._is_loading
        if not self._is_loading:
            self._is_loading = True
            task = ProjectTask(self, self._project_directory, store_and_load)
            task.succeeded.connect(self._apply_listing)
            task.failed.connect(self._handle_storage_failure)
            task.start()

    def _poll_record(self) -> None:
        if not self._is_loading:
            self.reload()

    def _submit_correction(
        self, corrected: Adaptation, store_correction: Callable[[Project], object], reading_step: Step
    ) -> None:
        """Display `corrected` at once, and store it. `reading_step` is the first step that depends on it."""
        if corrected != self.adaptation:
            self.has_late_corrections |= self.step in [*Step][[*Step].index(reading_step) :]
            self.listing, self._selected_name = replace(self.listing, selected=corrected), corrected.name
            self._corrections.append(store_correction)
            self._has_unstored_changes = True
            self.reload()
            self.changed.emit()

    def _apply_listing(self, listing: AdaptationListing) -> None:
        self._is_loading = False
        if self._is_reload_requested:  # `listing` may lack a correction that is already displayed
            self.reload()
        else:
            self.listing, self._has_unstored_changes = listing, False
            if not (self.task or self.error_text):
                self.footage_names = ()
            self.changed.emit()

    def _handle_storage_failure(self, error: Exception) -> None:
        self._is_loading = False
        self._corrections.clear()
        if self._has_unstored_changes:  # display the stored values again
            self._has_unstored_changes = False
            self.reload()
        self.changed.emit()
        self.storage_failed.emit(error)

    def _start_run(self, run_adaptation: Callable[[Project, Job], Adaptation]) -> None:
        def run_with_corrections(project: Project, job: Job) -> Adaptation | str:
            job.report_progress(STAGE)
            try:
                self.store_corrections(project)
                return run_adaptation(project, job)
            except StudioError as error:
                job.raise_if_stopping()
                return str(error)  # the page shows it, rather than a message box

        self.error_text, self.has_late_corrections = "", False
        self.task = self._tasks.start(run_with_corrections, self._handle_run_end)
        self.task.aborted.connect(lambda: self._handle_run_end(None))
        self.task.stop = self.stop
        self._timer.start()
        self.started.emit()
        self.changed.emit()

    def _handle_run_end(self, result: Adaptation | str | None) -> None:
        self._timer.stop()
        self.task, self.has_late_corrections = None, False
        if self._is_restart_requested:
            self._is_restart_requested = False
            self.resume()
            return
        self.error_text = result if isinstance(result, str) else ""
        self.reload()
        self.ended.emit(result if isinstance(result, Adaptation) else None)
