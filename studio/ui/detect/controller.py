"""The controller that runs the threads of the open video source."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget

from studio.dataset.records import Corners
from studio.inference.streams.sources import VideoSource
from studio.models.registry import find_model
from studio.ui.painting import to_qimage
from studio.ui.tasks import BackgroundTask, ProjectTask
from studio.workflows.monitoring.events import TrackedFrame
from studio.workflows.monitoring.file_monitor import FileMonitor
from studio.workflows.monitoring.monitor import Monitor
from studio.workflows.monitoring.stream_monitor import StreamMonitor


class MonitorController(QObject):
    """Owns the playback and tracking tasks of `monitor`.

    Tracking restarts only after the previous task has ended, because a camera can be opened only once.
    """

    frame_ready = Signal()
    tracking_reset = Signal()
    failed = Signal(object)

    def __init__(self, parent: QWidget, project_directory: Path) -> None:
        super().__init__(parent)
        self._parent_widget, self._project_directory = parent, project_directory
        self.monitor: Monitor | None = None
        self.model_name = ""
        self.is_displayed = False
        self.latest_frame: tuple[TrackedFrame, QImage] | None = None
        self._playback_task: BackgroundTask | None = None
        self._playback_token: object = None
        self._tracking_task: ProjectTask | None = None
        self._start_requested = False

    def open_source(self, source: VideoSource, model_name: str) -> None:
        def publish_frame(frame: TrackedFrame) -> None:
            if self.is_displayed or not source.is_live:
                previous = self.latest_frame
                image = (
                    previous[1] if previous and previous[0].image is frame.image else to_qimage(frame.image)
                )
                if self._playback_token is token:
                    self.latest_frame = (
                        frame,
                        image,
                    )  # only the latest is kept, so a busy window has no backlog
                    self.frame_ready.emit()

        token = object()  # a reference to the monitor would be a cycle, which delays deleting its files
        monitor = (StreamMonitor if source.is_live else FileMonitor)(source, publish_frame)
        self.close_source()
        self.monitor, self._playback_token, monitor.is_tracking = monitor, token, True
        self._playback_task = self._start_task(BackgroundTask(self, monitor.run_playback))
        self.restart_tracking(model_name)

    def close_source(self) -> None:
        self.stop_tracking()
        if self._playback_task:
            self._playback_task.stop()
        self.monitor = self.latest_frame = self._playback_task = self._playback_token = None

    def restart_tracking(self, model_name: str) -> None:
        self.stop_tracking()
        self.model_name, self._start_requested = model_name, True
        self._start_tracking_if_idle()

    def stop_tracking(self) -> None:
        self._start_requested = False
        if self._tracking_task:
            self._tracking_task.stop()

    def release_source(self, on_released: Callable[[], object]) -> None:
        """Stop tracking, and call `on_released` once the tracking process has closed the source."""
        self.stop_tracking()
        if self._tracking_task:
            self._tracking_task.ended.connect(on_released)
        else:
            on_released()

    def set_masks(self, masks: tuple[Corners, ...]) -> None:
        """Apply and store `masks`. A stream continues with them, and a file is analysed again."""
        if monitor := self.monitor:
            monitor.masks = masks
            self._start_task(BackgroundTask(self, lambda _: monitor.store_masks()))
            if not monitor.source.is_live:
                self.restart_tracking(self.model_name)

    def _start_tracking_if_idle(self) -> None:
        monitor, model_name = self.monitor, self.model_name
        if self._tracking_task or not (
            monitor and self._start_requested and self._parent_widget.window().isVisible()
        ):
            return

        self._start_requested = False
        monitor.reset_tracking()
        self._tracking_task = ProjectTask(
            self,
            self._project_directory,
            lambda project, job: monitor.run_tracking(find_model(project, model_name), job),
        )
        self._tracking_task.ended.connect(self._handle_tracking_end)
        self._start_task(self._tracking_task)
        self.tracking_reset.emit()

    def _handle_tracking_end(self) -> None:
        self._tracking_task = None
        if self.monitor:
            self.monitor.is_tracking = False
        self._start_tracking_if_idle()

    def _start_task(self, task: BackgroundTask) -> BackgroundTask:
        task.failed.connect(lambda error: None if task.job.is_stopping else self.failed.emit(error))
        task.start()
        return task
