"""The Detect tab: tracks and events in a video file, a stream or a camera."""

from pathlib import Path

from PySide6.QtCore import QMimeData, Qt, QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QHideEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QFileDialog, QStackedWidget, QVBoxLayout

from studio.dataset.database.project import DATABASE_NAME, Project
from studio.dataset.formats.file_index import VIDEO_SUFFIXES
from studio.errors import StudioError, describe_error
from studio.inference.streams.sources import VideoSource, is_url
from studio.ui.detect.actions import DetectActions
from studio.ui.detect.adaptation.controller import AdaptationController
from studio.ui.detect.adaptation.page import AdaptationPage
from studio.ui.detect.controller import MonitorController
from studio.ui.detect.exports import prompt_for_bundle_export, prompt_for_event_export
from studio.ui.detect.model_selector import ModelSelector
from studio.ui.detect.page import MonitorPage
from studio.ui.detect.recent_sources import get_recent_video_directory
from studio.ui.detect.sender import EventSender
from studio.ui.detect.source_bar import SourceBar
from studio.ui.messages import request_confirmation, show_error
from studio.ui.tab import Tab
from studio.ui.tasks import TaskBar
from studio.ui.widgets import EmptyState
from studio.workflows.adaptation.records import Adaptation
from studio.workflows.monitoring.events import Event
from studio.workflows.monitoring.feedback import Verdict
from studio.workflows.monitoring.file_monitor import FileMonitor

STATE_REFRESH_INTERVAL_MS = 100
SEEK_STEP_S = 5
_EMPTY_TITLE = "Find drones in a video"
_EMPTY_TEXT = (
    "Drop a video file here, or enter a stream's URL or a camera's number above.\n"
    "For a fixed camera, a few minutes of its video train a detector for that view, without labels."
)
_VIDEO_FILTERS = f"Videos ({' '.join(f'*{suffix}' for suffix in sorted(VIDEO_SUFFIXES))});;All files (*)"
_DROP_AREA_STYLE = "EmptyState { border: 2px dashed rgba(128, 128, 128, 40%); border-radius: 8px }"
_MASK_HINT = "Drag over an area to ignore it. Click × to delete a mask. Esc ends editing."


class DetectTab(Tab):
    activation_requested = Signal()  # a menu command needs this tab to be the current one

    def __init__(self, project: Project, tasks: TaskBar) -> None:
        super().__init__()
        self._project, self._tasks = project, tasks
        self.setAcceptDrops(True)
        self.commands = commands = DetectActions(self)
        self.controller, self._sender = MonitorController(self, project.directory), EventSender(self, tasks)
        self.source_bar = SourceBar(commands)
        self.empty_page = EmptyState(_EMPTY_TITLE, _EMPTY_TEXT, "Open video…", commands.open_video.trigger)
        self.empty_page.add_button("Adapt to my camera…", commands.adapt_to_files.trigger)
        self.empty_page.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.empty_page.setStyleSheet(_DROP_AREA_STYLE)
        self.page = MonitorPage(commands, self._format_time, self._describe_event)
        self.models = ModelSelector(self.source_bar.model_combo, project.directory)
        self.adapter = AdaptationController(self, project.directory, tasks)
        self.adaptation_page = AdaptationPage(self.adapter, not project.read_only)
        self._has_offered_resuming = self._is_tracking_suspended = False
        self._timer = QTimer(self, interval=STATE_REFRESH_INTERVAL_MS)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.empty_page)
        self._stack.addWidget(self.page)
        self._stack.addWidget(self.adaptation_page)
        layout = QVBoxLayout(self)
        layout.addWidget(self.source_bar)
        layout.addWidget(self._stack, 1)
        self._connect_actions()
        self._connect_signals()
        self._connect_adaptation()
        self._update_actions()

    def refresh(self) -> None:
        self.models.reload_models()
        self.adapter.reload()

    def release_resources(self) -> None:
        self.adapter.store_corrections(self._project)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._set_video_displayed(not self._shows_adaptation)

    def hideEvent(self, event: QHideEvent) -> None:
        self._set_video_displayed(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.commands.edit_masks.setChecked(False)
        super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _get_dropped_source(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # after a move the source would be deleted
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.source_bar.submit_text(_get_dropped_source(event.mimeData()))

    def _connect_actions(self) -> None:
        commands, page = self.commands, self.page
        for action, callback in (
            (commands.open_video, self._browse_video),
            (commands.stop, self._toggle_tracking),
            (commands.close_source, lambda: self._close_source(_EMPTY_TITLE, _EMPTY_TEXT)),
            (commands.adapt, self._adapt_to_open_source),
            (commands.adapt_to_files, self._adapt_to_files),
            (commands.show_video, lambda: self._show_page(is_adaptation=False)),
            (commands.show_adaptation, lambda: self._show_page(is_adaptation=True)),
            (commands.play, lambda: self.controller.monitor and self.controller.monitor.toggle_playback()),
            (commands.seek_back, lambda: self._seek_by(-SEEK_STEP_S)),
            (commands.seek_forward, lambda: self._seek_by(SEEK_STEP_S)),
            (commands.previous_frame, lambda: self._step_frame(-1)),
            (commands.next_frame, lambda: self._step_frame(1)),
            (commands.previous_event, lambda: page.event_list.move_selection(-1)),
            (commands.next_event, lambda: page.event_list.move_selection(1)),
            (commands.send_false_alarm, lambda: self._send_event("false alarm")),
            (commands.send_for_review, lambda: self._send_event("review")),
            (commands.undo, self._undo_sending),
            (commands.save_events, self._save_events),
            (commands.export_bundle, self._export_bundle),
        ):
            action.triggered.connect(callback)
            action.triggered.connect(self._show_state)
        for action in (commands.show_video, commands.show_adaptation):
            action.triggered.connect(self.activation_requested)
        commands.show_close_ups.toggled.connect(page.video.set_close_ups_visible)
        commands.edit_masks.toggled.connect(page.video.mask_editor.set_active)

    def _connect_signals(self) -> None:
        controller, page = self.controller, self.page
        self._timer.timeout.connect(self._show_state)
        self._sender.changed.connect(page.event_list.viewport().update)
        self._sender.changed.connect(self._update_actions)
        self.source_bar.source_selected.connect(self._open_source)
        self.models.changed.connect(self._apply_model)
        self.source_bar.model_combo.activated.connect(lambda: page.video.setFocus())
        controller.frame_ready.connect(self._show_latest_frame)
        controller.tracking_reset.connect(self._clear_events)
        controller.failed.connect(self._show_failure)
        page.video.mask_editor.masks_edited.connect(
            lambda: controller.set_masks(page.video.mask_editor.masks)
        )
        page.video.track_clicked.connect(page.select_event)
        page.timeline.event_clicked.connect(self._open_timeline_event)
        page.timeline.seek_requested.connect(self._seek)
        page.event_list.selection_changed.connect(self._update_actions)
        page.event_list.event_activated.connect(self._play_event)

    def _connect_adaptation(self) -> None:
        self.adapter.changed.connect(self._update_adaptation_controls)
        self.adapter.started.connect(self._suspend_tracking)
        self.adapter.ended.connect(self._handle_adaptation_end)
        self.adapter.storage_failed.connect(lambda error: show_error(self.window(), error))
        self.adaptation_page.footage_requested.connect(self._adapt_to_files)
        self.adaptation_page.result_page.detection_requested.connect(self._detect_with_result)

    @property
    def _shows_adaptation(self) -> bool:
        return self._stack.currentWidget() is self.adaptation_page

    def _show_page(self, is_adaptation: bool) -> None:
        video_page = self.page if self.controller.monitor else self.empty_page
        self._stack.setCurrentWidget(self.adaptation_page if is_adaptation else video_page)
        self._set_video_displayed(self.isVisible() and not is_adaptation)

    def _set_video_displayed(self, is_displayed: bool) -> None:
        """A hidden video releases its shortcuts, and a hidden file is paused. Tracking continues."""
        self.controller.is_displayed = is_displayed
        if is_displayed:
            self._timer.start()
            (self.page.video if self.controller.monitor else self.source_bar.source_edit).setFocus()
        else:
            self._timer.stop()
            if isinstance(self.controller.monitor, FileMonitor):
                self.controller.monitor.is_playing = False
        self._show_state()

    def _adapt_to_open_source(self) -> None:
        if monitor := self.controller.monitor:
            self._start_adaptation([monitor.source])
        else:
            self._adapt_to_files()

    def _adapt_to_files(self) -> None:
        title = "Choose One or More Videos of One Camera"
        if paths := QFileDialog.getOpenFileNames(self, title, get_recent_video_directory(), _VIDEO_FILTERS)[
            0
        ]:
            self._start_adaptation([VideoSource.from_path(path) for path in paths])

    def _start_adaptation(self, sources: list[VideoSource]) -> None:
        def start_if_idle() -> None:
            if not self.adapter.task and self.window().isVisible():
                self.adapter.adapt_to_sources(sources)
                self._show_page(is_adaptation=True)
                self.activation_requested.emit()

        if sources[0].is_live:  # a camera can be opened only once
            self._suspend_tracking()
            self.controller.release_source(start_if_idle)
        else:
            start_if_idle()

    def _suspend_tracking(self) -> None:
        """Stop tracking until the adaptation ends, because both need every core."""
        if self.controller.monitor and self.controller.monitor.is_tracking:
            self._is_tracking_suspended = True
            self.controller.stop_tracking()

    def _handle_adaptation_end(self, adaptation: Adaptation | None) -> None:
        monitor = self.controller.monitor
        is_watching = monitor and monitor.source.is_live and monitor.is_tracking
        if adaptation and adaptation.report:
            self._tasks.message_posted.emit(
                f"Adapting has finished. The recommended model is {adaptation.report.model_name}."
            )
            if not is_watching:  # a change of model would clear the stream's events
                self.models.select_model(adaptation.report.model_name)
        elif self.adapter.error_text and not self.adaptation_page.isVisible():
            show_error(self.window(), StudioError(self.adapter.error_text))
        if self._is_tracking_suspended and monitor:
            self.controller.restart_tracking(self.models.model_name)
        self._is_tracking_suspended = False

    def _detect_with_result(self) -> None:
        if not ((adaptation := self.adapter.adaptation) and adaptation.report):
            return
        if not self.models.has_model(name := adaptation.report.model_name):
            question = f"The model {name} is no longer in this project. Train it again?"
            request_confirmation(self, question, "Adapt Again", self.adapter.resume)
            return
        self.models.select_model(name)
        self._show_page(is_adaptation=False)
        if not self.controller.monitor:
            self._tasks.message_posted.emit(f"Open a video or a stream to detect with {name}.")

    def _update_adaptation_controls(self) -> None:
        adaptation = self.adapter.adaptation
        if (
            not self._has_offered_resuming
            and adaptation
            and not adaptation.report
            and not self.controller.monitor
        ):
            self._show_page(is_adaptation=True)
        elif self._shows_adaptation and not self.adapter.has_content:
            self._show_page(is_adaptation=False)
        self._has_offered_resuming = True
        self._update_actions()

    def _browse_video(self) -> None:
        if path := QFileDialog.getOpenFileName(
            self, "Open a Video", get_recent_video_directory(), _VIDEO_FILTERS
        )[0]:
            self.source_bar.submit_text(path)

    def _open_source(self, source: VideoSource) -> None:
        try:
            self.controller.open_source(source, self.models.model_name)
        except (StudioError, OSError) as error:
            show_error(self.window(), error)
            return
        assert self.controller.monitor
        self.commands.edit_masks.setChecked(False)
        self.page.reset_view(self.controller.monitor.masks)
        self._clear_events()
        self._show_page(is_adaptation=False)

    def _close_source(self, title: str, text: str) -> None:
        self.controller.close_source()
        self.empty_page.title_label.setText(title)
        self.empty_page.text_label.setText(text)
        self._show_page(self._shows_adaptation)

    def _apply_model(self) -> None:
        if self.controller.monitor and self.models.model_name != self.controller.model_name:
            self.controller.restart_tracking(self.models.model_name)

    def _toggle_tracking(self) -> None:
        if self.controller.monitor and self.controller.monitor.is_tracking:
            self.controller.stop_tracking()
        else:
            self.controller.restart_tracking(self.models.model_name)

    def _seek(self, time_s: float) -> None:
        if isinstance(monitor := self.controller.monitor, FileMonitor):
            monitor.seek(time_s)
            self._show_state()

    def _seek_by(self, offset_s: float) -> None:
        if monitor := self.controller.monitor:
            self._seek(monitor.position_s + offset_s)

    def _step_frame(self, direction: int) -> None:
        if isinstance(monitor := self.controller.monitor, FileMonitor):
            monitor.step_frame(direction)

    def _play_event(self, event: Event | None) -> None:
        if event and self.controller.monitor:
            self.controller.monitor.play_event(event)

    def _open_timeline_event(self, event_id: int) -> None:
        self.page.select_event(event_id)
        if self.controller.monitor and self.controller.monitor.source.is_live:  # a file seeks to the click
            self._play_event(self.page.event_list.selected_event)

    def _send_event(self, verdict: Verdict) -> None:
        if (monitor := self.controller.monitor) and (event := self.page.event_list.selected_event):
            self._sender.send_event(monitor, event, verdict, self.controller.model_name)

    def _undo_sending(self) -> None:
        if event := self.page.event_list.selected_event:
            self._sender.undo_sending(event)

    def _save_events(self) -> None:
        if monitor := self.controller.monitor:
            prompt_for_event_export(self, self._tasks, self._project.directory, monitor)

    def _export_bundle(self) -> None:
        prompt_for_bundle_export(self, self._tasks, self._project.directory, self.models.model_name)

    def _clear_events(self) -> None:
        self._is_tracking_suspended = False
        self._sender.clear()
        self.page.clear_events()
        self.page.error_label.hide()
        self._show_state()

    def _show_failure(self, error: Exception) -> None:
        """Show `error` above the video, or in its place if there is neither a frame nor an event."""
        if (description := describe_error(error)) is None:
            show_error(self.window(), error)
        elif self.controller.latest_frame or self.page.event_list.events:
            self.page.error_label.setText(description)
            self.page.error_label.show()
        else:
            self._close_source("Detection could not start", description)

    def _format_time(self, time_s: float) -> str:
        return self.controller.monitor.format_time(time_s) if self.controller.monitor else ""

    def _describe_event(self, event: Event) -> str:
        duration_s = event.end_s - event.start_s
        duration = f"{duration_s:.1f} s" if duration_s < 60 else f"{duration_s / 60:.0f} min"
        return (
            f"{event.class_name} {event.id}\n"
            f"{self._format_time(event.start_s)}  ·  {duration}  ·  {event.confidence:.0%}\n"
            f"{self._sender.describe_status(event) or ('' if event.has_ended else 'Tracking…')}"
        )

    def _show_latest_frame(self) -> None:
        if latest_frame := self.controller.latest_frame:
            self.page.video.show_frame(latest_frame[1], latest_frame[0].tracks)

    def _show_state(self) -> None:
        if monitor := self.controller.monitor:
            self.page.show_state(monitor, _MASK_HINT if self.commands.edit_masks.isChecked() else "")
        self._update_actions()

    def _update_actions(self) -> None:
        commands, event = self.commands, self.page.event_list.selected_event
        monitor = self.controller.monitor if self.controller.is_displayed else None
        is_file, is_writable = isinstance(monitor, FileMonitor), not self._project.read_only
        for actions, is_enabled in (
            ([commands.stop, commands.show_close_ups, commands.edit_masks], monitor),
            ([commands.previous_event, commands.next_event, commands.close_source], monitor),
            ([commands.save_events], monitor and self.page.event_list.events),
            ([commands.adapt, commands.adapt_to_files], is_writable and not self.adapter.task),
            ([commands.show_video, commands.show_adaptation], self.adapter.has_content),
            ([commands.play], monitor and (is_file or not monitor.is_playing)),
            (commands.seek_actions, is_file),
            ([commands.send_false_alarm, commands.send_for_review], monitor and event and is_writable),
            ([commands.undo], monitor and event and self._sender.can_undo(event)),
        ):
            for action in actions:
                action.setEnabled(bool(is_enabled))
        commands.show_video.setChecked(not self._shows_adaptation)
        commands.show_adaptation.setChecked(self._shows_adaptation)
        self.source_bar.page_switch.setVisible(self.adapter.has_content)
        if monitor:
            commands.play.setText("Go &Live" if not is_file else "&Pause" if monitor.is_playing else "&Play")
            commands.stop.setText("&Stop" if monitor.is_tracking else "Re&start")


def _get_dropped_source(mime_data: QMimeData) -> str:
    """Return the dropped file or URL, or "" for a directory, a project or an archive."""
    if mime_data.hasUrls() and (url := mime_data.urls()[0]).isLocalFile():
        path = Path(url.toLocalFile())
        return (
            "" if path.is_dir() or path.name == DATABASE_NAME or path.suffix.lower() == ".zip" else str(path)
        )
    return text if is_url(text := mime_data.text().strip()) else ""
