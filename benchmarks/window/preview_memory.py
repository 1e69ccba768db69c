"""Memory of the window and its child processes over an hour of preview with periodic scene changes.

It needs a display, or `QT_QPA_PLATFORM=offscreen`.
"""

import argparse
import random
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil
from PySide6.QtWidgets import QComboBox

from benchmarks.support.qt_automation import run_in_window, wait_seconds

if TYPE_CHECKING:
    from studio.ui.capture.tab import CaptureTab
    from studio.ui.window import MainWindow

CHANGES_PER_ROW = 9


def select_random_item(combo_box: QComboBox, rng: random.Random) -> None:
    if combo_box.count():
        combo_box.setCurrentIndex(rng.randrange(combo_box.count()))
        combo_box.textActivated.emit(combo_box.currentText())


def change_scene(tab: "CaptureTab", change_count: int, rng: random.Random) -> None:
    for panel in (tab.conditions, tab.flights):
        slider = rng.choice(list(panel.sliders.values())).slider
        slider.setValue(rng.randint(slider.minimum(), slider.maximum()))
    rng.choice(list(tab.flights.add_buttons.values())).click()
    for combo_box in (tab.flights.model_combo, tab.flights.path_kind_combo, tab.flights.actor_combo):
        select_random_item(combo_box, rng)
    tab.flights.remove_button.click()
    if change_count % 3 == 0:
        select_random_item(tab.site.environment, rng)
        rng.choice([tab.show_masks_action, tab.show_strip_action]).trigger()


def read_memory_mb() -> list[float]:
    """The resident memory of this process, then of each child."""
    sizes_mb = []
    for process in (psutil.Process(), *psutil.Process().children()):
        with suppress(psutil.NoSuchProcess):
            sizes_mb.append(process.memory_info().rss / 1e6)
    return sizes_mb


def monitor_memory(window: "MainWindow", duration_minutes: float, change_interval_s: float) -> None:
    start_time, frame_count, change_count, rng = time.monotonic(), 0, 0, random.Random(0)

    def count_frame() -> None:
        nonlocal frame_count
        frame_count += 1

    window.capture_tab.views.painted.connect(count_frame)
    print("minutes  frames  window MB  each child's MB")
    while (minutes := (time.monotonic() - start_time) / 60) < duration_minutes:
        wait_seconds(change_interval_s)
        if change_count % CHANGES_PER_ROW == 0:
            window_mb, *child_sizes_mb = read_memory_mb()
            child_text = " ".join(f"{size_mb:.0f}" for size_mb in child_sizes_mb)
            print(f"{minutes:7.0f} {frame_count:7} {window_mb:10.0f}  {child_text}", flush=True)
        change_count += 1
        change_scene(window.capture_tab, change_count, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--change-interval", type=float, default=20, metavar="SECONDS")
    options = parser.parse_args()
    run_in_window(
        options.project, lambda window: monitor_memory(window, options.minutes, options.change_interval)
    )
