"""Latency of the next image in Review, when idle and while the window captures the paper's plan."""

import argparse
import statistics
import time
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt

from benchmarks.support.qt_automation import (
    add_paint_hook,
    press_key,
    run_in_window,
    wait_seconds,
    wait_until,
)
from studio.ui.capture.plan_dialog import PlanDialog
from studio.ui.review.views.canvas import Canvas

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

KEY_PRESS_COUNT, KEY_INTERVAL_S = 40, 0.3
painted_image_ids: list[int] = []


def record_canvas_paint(canvas: Canvas) -> None:
    if type(canvas) is Canvas and canvas.image:
        painted_image_ids.append(canvas.image.id)


def measure_next_image(label: str) -> None:
    latencies = []
    for _ in range(KEY_PRESS_COUNT):
        wait_seconds(KEY_INTERVAL_S)
        previous_id, start_time = painted_image_ids[-1], time.perf_counter()
        press_key(Qt.Key.Key_D)
        wait_until(lambda previous_id=previous_id: painted_image_ids[-1] != previous_id)
        latencies.append(1000 * (time.perf_counter() - start_time))
    print(f"{label}: median {statistics.median(latencies):.0f} ms, max {max(latencies):.0f} ms")


def measure_latencies(window: "MainWindow") -> None:
    wait_until(lambda: painted_image_ids and window.all_tabs_created)
    measure_next_image("idle")
    window.capture_tab.open_plan("simd3", seed=99)
    window.findChild(PlanDialog).image_count.setValue(3000)
    window.findChild(PlanDialog).submit_button.click()
    [capture_task] = window.tasks.running_tasks
    wait_until(lambda: capture_task.progress.done > 100 and capture_task.progress.rate)
    window.tabs.setCurrentWidget(window.review_tab)  # the plan dialog has shown the Capture tab
    window.activateWindow()
    window.review_tab.canvas.setFocus()
    measure_next_image("while capturing")
    print(f"capture rate: {capture_task.progress.rate:.0f} images/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", help="a project of full-size images; a campaign is added to it")
    add_paint_hook(Canvas, record_canvas_paint)
    run_in_window(parser.parse_args().project, measure_latencies)
