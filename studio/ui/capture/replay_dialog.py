"""The dialog that plays a stored recording in all its cameras."""

import time
from bisect import bisect_right
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QDialog, QSlider, QVBoxLayout, QWidget

from studio.capture.live.replay import ReplayStep
from studio.ui.capture.views import LiveViews
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import create_action, create_label, create_push_button, create_row, create_tool_button

TICK_INTERVAL_MS = 20


class ReplayDialog(QDialog):
    """Plays `steps` in real time, and skips steps if decoding is slower than that."""

    scene_requested = Signal(object)  # a Scenario

    def __init__(self, parent: QWidget, project_directory: Path, name: str, steps: list[ReplayStep]) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Replay of {name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._steps, self._offsets_s = steps, [step.time_s - steps[0].time_s for step in steps]
        self._start_time = 0.0  # the monotonic time that corresponds to the first step
        self.views = LiveViews(steps[0].scenario.rig)
        self.views.setToolTip("Double-click a view to enlarge it, or to go back.")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(len(steps) - 1)
        self.slider.setAccessibleName("Time")
        self.time_label = create_label()
        self.play_action = create_action(self, "Play", self.toggle_playback, "Space")
        self.addAction(self.play_action)
        self.load_button = create_push_button("Load scene", self._request_scene)
        self.load_button.setToolTip(
            "Continue live from this moment, with the recording's site, weather and flights"
        )
        layout = QVBoxLayout(self)
        layout.addWidget(self.views, 1)
        layout.addLayout(
            create_row(
                create_tool_button(self.play_action, "Pause"),
                self.slider,
                self.time_label,
                self.load_button,
                create_push_button("Close", self.close),
            )
        )
        self.resize(self.screen().availableSize() * 0.8)

        self._frame_query = BackgroundQuery(self, project_directory)
        self._frame_query.result_ready.connect(self.views.show_frame)
        self._timer = QTimer(self, interval=TICK_INTERVAL_MS)
        self._timer.timeout.connect(self._advance_playback)
        self.views.layout_changed.connect(self._request_frame)
        self.slider.valueChanged.connect(self._request_frame)
        self.slider.actionTriggered.connect(lambda: self._set_playing(False))
        self.slider.setFocus()
        self._set_playing(True)

    def toggle_playback(self) -> None:
        """Pause, or play from the current step. From the last step, play from the start."""
        if self.slider.value() == self.slider.maximum():
            self.slider.setValue(0)
        self._set_playing(not self._timer.isActive())

    def _set_playing(self, is_playing: bool) -> None:
        self.play_action.setText("Pause" if is_playing else "Play")
        self._start_time = time.monotonic() - self._offsets_s[self.slider.value()]
        if is_playing:
            self._timer.start()
        else:
            self._timer.stop()

    def _advance_playback(self) -> None:
        self.slider.setValue(bisect_right(self._offsets_s, time.monotonic() - self._start_time) - 1)
        if self.slider.value() == self.slider.maximum():
            self._set_playing(False)

    def _request_frame(self) -> None:
        step, width = self._steps[self.slider.value()], self.views.get_view_width()
        self.time_label.setText(f"{self._offsets_s[self.slider.value()]:.1f} of {self._offsets_s[-1]:.1f} s")
        self._frame_query.submit(lambda project: step.read_frame(project, width))

    def _request_scene(self) -> None:
        self.scene_requested.emit(self._steps[self.slider.value()].create_snapshot())
        self.close()
