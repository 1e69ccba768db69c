"""The panel that runs a detector on the live preview."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGroupBox, QVBoxLayout

from studio.capture.live.preview import PreviewFrame
from studio.capture.live.session import LiveSession
from studio.dataset.database.project import Project
from studio.jobs import Job
from studio.models.architectures import STARTER
from studio.models.registry import find_model, list_usable_models
from studio.ui.messages import show_error
from studio.ui.settings import get_settings
from studio.ui.tasks import ProjectTask
from studio.ui.widgets import create_combo_box, create_label, create_row, set_combo_items
from studio.workflows.live_detection import LiveTracks, run_live_detection

OFF_TEXT = "Off"
_ENABLED_SETTING_KEY = "live detections"


class DetectorPanel(QGroupBox):
    tracks_changed = Signal(object)
    _thresholds_loaded = Signal(str)

    def __init__(
        self, project: Project, session: LiveSession, get_latest_frame: Callable[[], PreviewFrame | None]
    ) -> None:
        super().__init__("Live tracks")
        self._project, self._session, self._get_latest_frame = project, session, get_latest_frame
        self._task: ProjectTask | None = None
        self._is_preview_running = False
        self.model_combo, self._status_label = create_combo_box("Detector"), create_label()
        self.model_combo.setToolTip(
            "White brackets are the tracks that the model finds in each camera, at full resolution."
        )
        self.model_combo.textActivated.connect(self._select_model)
        self.reload()
        self.model_combo.setCurrentText(
            STARTER if get_settings().value(_ENABLED_SETTING_KEY, True, bool) else OFF_TEXT
        )
        self.tracks_changed.connect(
            lambda tracks: self._status_label.setVisible(bool(self._task and not tracks))
        )
        self._status_label.setText("Starting…")
        self._status_label.hide()
        self.threshold_label = create_label(wrap=True)
        self._thresholds_loaded.connect(self.threshold_label.setText)
        layout = QVBoxLayout(self)
        layout.addLayout(model_row := create_row(self.model_combo, self._status_label))
        model_row.setStretch(0, 1)
        layout.addWidget(self.threshold_label)

    def reload(self) -> None:
        set_combo_items(
            self.model_combo, [OFF_TEXT, *(model.name for model in list_usable_models(self._project))]
        )
        if self._task and self.model_combo.currentText() == OFF_TEXT:
            self._restart_task()

    def stop_detection(self) -> None:
        """Mark the preview as not running, which stops the detector until `restart_detection` is called."""
        self._is_preview_running = False
        self._restart_task()

    def restart_detection(self) -> None:
        self._is_preview_running = True
        self._restart_task()

    def _restart_task(self) -> None:
        if self._task:
            self._task.stop()
        self._task, name = None, self.model_combo.currentText()
        if self._is_preview_running and self.model_combo.currentIndex() > 0:

            def run_detector(project: Project, job: Job) -> None:
                model = find_model(project, name)
                if self._task is task:
                    values = model.thresholds.format_values().removeprefix("confidence ")
                    self._thresholds_loaded.emit(f"Confidence threshold: {values}")
                run_live_detection(self._session, model, self._get_latest_frame, publish_tracks, job)

            task = self._task = ProjectTask(self, self._project.directory, run_detector)

            def publish_tracks(tracks: LiveTracks) -> None:
                if self._task is task:
                    self.tracks_changed.emit(tracks)

            task.failed.connect(lambda error: None if task.job.is_stopping else self._handle_error(error))
            task.ended.connect(lambda: setattr(self, "_task", None) if self._task is task else None)
            task.start()
        self.threshold_label.setVisible(bool(self._task))
        self.tracks_changed.emit({})

    def _select_model(self, name: str) -> None:
        get_settings().setValue(_ENABLED_SETTING_KEY, name != OFF_TEXT)
        self._restart_task()

    def _handle_error(self, error: Exception) -> None:
        self.model_combo.setCurrentText(OFF_TEXT)
        self._restart_task()
        show_error(self.window(), error)
