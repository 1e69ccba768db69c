"""The controller that starts the live preview, and restarts it when the simulator changes or fails."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from studio.capture.live.player import play_session
from studio.capture.live.preview import PreviewFrame
from studio.capture.live.session import LiveSession
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.simulator_selection import build_builtin_spec
from studio.errors import StudioError, describe_error
from studio.ui.tasks import BackgroundTask

LOADING_TEXT = "Loading the scene…"


class PreviewController(QObject):
    """Owns the background task that plays the live preview.

    A restart waits for the previous task to end before it changes the simulator.
    """

    started = Signal()
    stopped = Signal(str, str, bool)  # title, reason, can_retry
    frame_ready = Signal()

    def __init__(self, parent: QWidget, project_directory: Path, session: LiveSession) -> None:
        super().__init__(parent)
        self._parent_widget, self._project_directory, self._session = parent, project_directory, session
        self.latest_frame: PreviewFrame | None = None
        self._player_task: BackgroundTask | None = None
        self._start_requested = False
        self._has_simulator = True
        self._pending_simulator: tuple[SimulatorSpec, str] | None = None
        self._pending_asset: tuple[str, str] | None = None

    @property
    def is_running(self) -> bool:
        return bool(self._player_task and not self._player_task.job.is_stopping)

    @property
    def is_simulator_ready(self) -> bool:
        return self._has_simulator and not self._pending_simulator

    def start(self) -> None:
        self._start_requested = self._has_simulator
        self._start_if_idle()

    def stop(self, title: str, reason: str = "", can_retry: bool = False) -> None:
        self._start_requested = False
        if self._player_task:
            self._player_task.stop()
        self.stopped.emit(title, reason, can_retry)

    def set_simulator(self, simulator: SimulatorSpec, site: str = "") -> None:
        self._has_simulator, self._pending_simulator = True, (simulator, site)
        self._restart()

    def clear_simulator(self, reason: str) -> None:
        self._has_simulator, self._pending_simulator = False, None
        self.stop("No preview", reason)

    def show_asset(self, kind: str, name: str) -> None:
        """Restart the preview with the asset `name`, which was just added to the catalogue."""
        self._pending_asset = kind, name
        self._restart()

    def _restart(self) -> None:
        self.stop(LOADING_TEXT)
        self.start()

    def _start_if_idle(self) -> None:
        if self._player_task or not (self._start_requested and self._parent_widget.window().isVisible()):
            return
        self._start_requested, self.latest_frame = False, None
        try:
            self._configure_session()
        except (StudioError, OSError) as error:
            self.stop("The project's catalogue cannot be read", describe_error(error) or "", True)
            return
        self._player_task = player_task = BackgroundTask(
            self, lambda job: play_session(self._session, self._publish_frame, job)
        )
        player_task.ended.connect(self._handle_player_end)
        player_task.failed.connect(
            lambda error: None if player_task.job.is_stopping else self._handle_player_error(error)
        )
        player_task.start()
        self.started.emit()

    def _configure_session(self) -> None:
        session = self._session
        if self._pending_simulator:
            session.switch_simulator(*self._pending_simulator)
            self._pending_simulator = None
        if session.simulator.kind == "builtin":
            session.update_simulator(build_builtin_spec(self._project_directory))
            if asset := self._pending_asset:
                self._pending_asset = None
                session.preview_asset(*asset)

    def _publish_frame(self, frame: PreviewFrame) -> None:
        self.latest_frame = frame  # only the latest is kept, so a busy window has no backlog
        self.frame_ready.emit()

    def _handle_player_end(self) -> None:
        self._player_task = None
        self._session.end_recordings()  # Record may have been pressed while the player was ending
        self._start_if_idle()

    def _handle_player_error(self, error: Exception) -> None:
        self.stop("No preview", describe_error(error) or repr(error), True)
