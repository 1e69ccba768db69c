"""Frame rate of the preview, latency of a scene change, and the longest event loop stall.

It needs a display, such as `xvfb-run -s "-screen 0 1920x1080x24"`.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import QSettings, Qt, QTimer
from PySide6.QtWidgets import QApplication

from benchmarks.support.qt_automation import wait_seconds, wait_until
from studio.dataset.database.project import Project
from studio.ui.window import MainWindow


def format_latencies(latencies_s: Sequence[float]) -> str:
    return f"median {1000 * statistics.median(latencies_s):.0f} ms, max {1000 * max(latencies_s):.0f} ms"


def measure_preview(window: MainWindow, environment: str, duration_s: float) -> None:
    tab, painted_scenarios, tick_times = window.capture_tab, [], []

    def measure_frame_rate(label: str) -> None:
        start_count = len(painted_scenarios)
        wait_seconds(duration_s)
        print(f"{label}: {(len(painted_scenarios) - start_count) / duration_s:.1f} frames/s")

    def time_slider_change(field: str, position: int) -> float:
        tab.conditions.sliders[field].slider.setValue(position)
        start_time = time.perf_counter()
        wait_until(lambda: painted_scenarios[-1].conditions == tab.session.scenario.conditions)
        return time.perf_counter() - start_time

    tab.session.move_to_site(environment)
    tab.session.add_actor("flock")
    tab.views.painted.connect(lambda frame: painted_scenarios.append(frame.scenario))
    timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
    wait_until(lambda: len(painted_scenarios) > 30)
    timer.start()

    print(f"six views {tab.views.get_view_width()} px wide")
    measure_frame_rate("clear")
    latencies = [
        time_slider_change(field, level) for field in ("fog", "snow", "rain") for level in (3, 12, 6, 9)
    ]
    print(f"latency of a weather change: {format_latencies(latencies)}")
    latencies = [time_slider_change(field, level) for field in ("cloud", "hour") for level in (90, 80, 100)]
    print(f"latency of a lighting change: {format_latencies(latencies)}")
    time_slider_change("snow", 55)
    time_slider_change("rain", 55)
    measure_frame_rate("fog, snow and rain")
    tab.recorder.record_action.trigger()
    measure_frame_rate("the same, while recording")
    tab.recorder.record_action.trigger()
    wait_until(lambda: not window.tasks.running_tasks)
    window.train_tab.controls.train_action.trigger()
    window.tabs.setCurrentWidget(tab)
    wait_until(lambda: window.tasks.running_tasks[0].progress.stage == "Training")
    measure_frame_rate("the same, while training")
    print(f"longest stall: {1000 * max(end - start for start, end in pairwise(tick_times)):.0f} ms")
    window.train_tab.controls.stop_action.trigger()
    wait_until(lambda: not window.tasks.running_tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(1920, 1080), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--environment", default="Downtown")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    QApplication([])
    with tempfile.TemporaryDirectory() as working_directory:
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, working_directory)
        window = MainWindow(Project(f"{working_directory}/project", create=True))
        window.resize(*options.size)
        window.show()
        measure_preview(window, options.environment, options.seconds)
        window.close()
