"""The controls that record the live session."""

import time
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QWidget

from studio.capture.live.recording import Recording, RecordingReport, store_recording
from studio.capture.live.session import LiveSession
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, list_sources
from studio.jobs import format_duration
from studio.ui.capture.views import RECORDING_COLOUR
from studio.ui.messages import request_confirmation
from studio.ui.tasks import TaskBar
from studio.ui.widgets import create_action, create_row, create_tool_button
from studio.workflows.removal import trash_source


class Recorder(QWidget):
    recording_changed = Signal(bool)

    def __init__(self, session: LiveSession, tasks: TaskBar, read_only: bool) -> None:
        super().__init__()
        self._session, self._tasks, self._read_only = session, tasks, read_only
        self._recording: Recording | None = None  # the latest, until it is stored
        self._unstored_recordings: list[Recording] = []  # oldest first
        self._stored_source: Source | None = None
        self._start_time = 0.0
        self._result_text = ""
        self._is_auto_paused = False

        self.record_action = create_action(self, "&Record", self._toggle_recording, "Ctrl+R")
        self.record_action.setCheckable(True)
        self.record_action.setIcon(_create_record_icon())
        self.pause_action = create_action(
            self, "&Pause", lambda: self._set_paused(self.pause_action.isChecked()), "Ctrl+P"
        )
        self.pause_action.setCheckable(True)
        self.discard_action = create_action(
            self, "&Discard Recording…", self._confirm_discard, button_text="Discard recording…"
        )
        self.interval = QDoubleSpinBox(
            prefix="every ", suffix=" s", minimum=0.1, maximum=60, singleStep=0.1, decimals=1
        )
        self.interval.setValue(0.5)
        self.interval.setAccessibleName("Interval")
        self.interval.setToolTip("How often Record stores an image from each camera, in simulated time")
        self.keep_empty = QCheckBox("Keep empty views")
        self.keep_empty.setChecked(True)
        self.keep_empty.setToolTip("Also store views with no target in them")
        buttons = (
            create_tool_button(self.record_action, "MMRecord"),
            create_tool_button(self.pause_action),
            create_tool_button(self.discard_action),
        )
        self.setLayout(layout := create_row(*buttons, self.interval, self.keep_empty))
        layout.setContentsMargins(0, 0, 0, 0)
        self._show_state()

    def describe_recording(self) -> str:
        """Return the current recording's status line, or the last recording's result if none is active."""
        if not (recording := self._recording):
            return self._result_text
        if recording is not self._unstored_recordings[0] and not recording.image_count:
            duration_text = format_duration(recording.backlog_s)
            return f"This recording: {duration_text} of flight, to be rendered after the previous recording"
        rate = recording.image_count / max(time.monotonic() - self._start_time, 1)
        backlog_text = (
            f", {format_duration(recording.backlog_s)} of flight still to render"
            if recording.backlog_s > 1
            else ""
        )
        counts_text = f"{recording.image_count:,} images, {recording.label_count:,} labels"
        return f"This recording: {counts_text}, {rate:.0f} images/s{backlog_text}"

    @property
    def is_busy(self) -> bool:
        return bool(self._unstored_recordings)

    def set_available(self, available: bool) -> None:
        """Enable the controls if `available`, otherwise disable them, and finish any active recording.

        Recording is available only while the preview is running.
        """
        self.setEnabled(available)
        self.finish_recording()

    def auto_pause(self) -> None:
        """Pause the session, unless it is already paused or the recorder is busy.

        The pause lasts until `auto_resume` is called, or until the user records or toggles Pause.
        """
        if not (self.is_busy or self._session.paused):
            self._set_paused(True)
            self._is_auto_paused = True

    def auto_resume(self) -> None:
        if self._is_auto_paused:
            self._set_paused(False)

    def _set_paused(self, paused: bool) -> None:
        self.pause_action.setChecked(paused)
        self._session.paused, self._is_auto_paused = paused, False

    def finish_recording(self) -> None:
        if self._recording:
            self._recording.finish()
        self._show_state()

    def _toggle_recording(self) -> None:
        if self._recording and self._recording.is_active:
            self.finish_recording()
            return
        self.auto_resume()
        recording = self._recording = self._session.start_recording(
            self.interval.value(), self.keep_empty.isChecked()
        )
        self._start_time, self._stored_source = time.monotonic(), None
        self._unstored_recordings.append(recording)
        task = self._tasks.start(
            lambda project, job: store_recording(project, recording, job),
            partial(self._show_report, recording),
            partial(self._handle_task_end, recording),
        )
        task.stop = partial(self._stop_recording, recording)  # stopping still stores the recorded steps
        task.handle_stop_button = partial(self._handle_stop_button, recording)
        self._show_state()

    def _stop_recording(self, recording: Recording) -> None:
        recording.finish()
        self._show_state()

    def _handle_stop_button(self, recording: Recording) -> None:
        if not recording.is_active and recording.pending_tasks:
            backlog_text = format_duration(recording.backlog_s)
            question = f"Keep the images stored so far, and discard the last {backlog_text} of flight?"
            request_confirmation(self, question, "Discard the Rest", recording.truncate)
        self._stop_recording(recording)

    def _handle_task_end(self, recording: Recording) -> None:
        self._unstored_recordings.remove(recording)
        if recording is self._recording:
            self._recording, self._result_text = None, ""
        self._show_state()

    def _show_report(self, recording: Recording, report: RecordingReport) -> None:
        text = f"{report.source.name}: {report.image_count:,} images" if report.source else ""
        if recording is self._session.recording:
            self._stored_source, self._result_text = report.source, text
        self._tasks.message_posted.emit(
            f"Stored {text}. They are in Review." if text else "The recording stored no images"
        )
        self._show_state()

    def refresh_stored_source(self, project: Project) -> None:
        """Update the last stored recording, which may have been renamed or removed in `project`."""
        if self._stored_source and self._stored_source not in (sources := list_sources(project)):
            source_id, self._result_text = self._stored_source.id, ""
            self._stored_source = next((source for source in sources if source.id == source_id), None)
            self._show_state()

    def _confirm_discard(self) -> None:
        name = self._stored_source.name if self._stored_source else "this recording"
        consequence_text = "are deleted permanently" if self._recording else "move to File ▸ Trash"
        question = f"Discard {name}? Its images, and any corrections made to them, {consequence_text}."
        request_confirmation(self, question, "Discard", self._discard_recording)

    def _discard_recording(self) -> None:
        source, self._stored_source, self._result_text = self._stored_source, None, ""
        if self._recording:
            self._recording.discard()
        elif source:
            self._tasks.start(
                lambda project, job: trash_source(project, source, job),
                lambda _: self._tasks.message_posted.emit(f"Discarded {source.name}"),
            )
        self._show_state()

    def _show_state(self) -> None:
        is_recording = bool(self._recording and self._recording.is_active)
        self.record_action.setChecked(is_recording)
        self.record_action.setText("Stop &Recording" if is_recording else "&Record")
        self.record_action.setIconText("Stop" if is_recording else "Record")
        self.record_action.setEnabled(self.isEnabled() and not self._read_only)
        self.discard_action.setEnabled(
            bool(self._stored_source or (self._recording and not self._recording.discarded))
        )
        self.interval.setEnabled(not is_recording)
        self.keep_empty.setEnabled(not is_recording)
        self.recording_changed.emit(is_recording)


def _create_record_icon() -> QIcon:
    pixmap = QPixmap(64, 64)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(RECORDING_COLOUR)
        painter.drawEllipse(8, 8, 48, 48)
    return QIcon(pixmap)
