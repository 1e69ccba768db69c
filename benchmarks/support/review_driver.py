"""Times the Review tab and prints the metrics as JSON. It edits the project, which needs 10,000 boxes.

Each latency runs from the input until its result is painted.
"""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import psutil
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage

from benchmarks.support.qt_automation import (
    add_paint_hook,
    press_key,
    run_in_window,
    wait_seconds,
    wait_until,
)
from studio.dataset.database.selection import Selection, list_choices
from studio.ui.filters import COUNT_ROLE
from studio.ui.review.views.canvas import Canvas
from studio.ui.review.views.grid import CropGrid

if TYPE_CHECKING:
    from studio.ui.review.tab import ReviewTab
    from studio.ui.window import MainWindow

KEY_PRESS_COUNT, KEY_INTERVAL_S = 50, 0.3
painted_states: dict[str, object] = {}
metrics: dict[str, float] = {}


def record_canvas_paint(canvas: Canvas) -> None:
    if type(canvas) is Canvas and isinstance(canvas.qimage, QImage):
        painted_states["canvas"] = canvas.image.id, canvas.boxes
        metrics.setdefault("first image, s", time.time())


def record_grid_paint(grid: CropGrid) -> None:
    if grid.tiles and grid.is_loaded:
        painted_states["grid"] = grid.tiles[0].box.id


def measure_repaint_ms(view_name: str, action: Callable[[], object], delay_s: float) -> float:
    wait_seconds(delay_s)
    previous_state, start_time = painted_states.get(view_name), time.perf_counter()
    action()
    wait_until(lambda: painted_states.get(view_name) != previous_state)
    return 1000 * (time.perf_counter() - start_time)


def measure_keys(name: str, keys: list[Qt.Key], delay_s: float) -> None:
    key_sequence = (keys[index % len(keys)] for index in range(KEY_PRESS_COUNT))
    latencies = [
        measure_repaint_ms("canvas", lambda key=key: press_key(key), delay_s) for key in key_sequence
    ]
    metrics[f"{name}, median ms"] = statistics.median(latencies)
    metrics[f"{name}, 95 % ms"] = statistics.quantiles(latencies, n=20)[-1]


def measure_filters(tab: "ReviewTab") -> None:
    selections = [
        Selection(**{field: (value,)})
        for field in tab.filters.combo_boxes
        for value in list_choices(tab.project.db, field)[:4]
    ]
    selections += [
        Selection(min_size=6),
        Selection(classes=("bird",), max_size=16, statuses=("unreviewed",), compositions=("both",)),
        Selection(intervals=(("x", 0.1, 1), ("y", 0.1, 1))),
    ]
    emissions, latencies = [], []
    tab.listed.connect(lambda: emissions.append(True))
    for selection in [*selections, Selection()]:
        wait_seconds(0.5)
        emissions.clear()
        start_time = time.perf_counter()
        tab.filters.set_selection(selection)
        wait_until(lambda: emissions)
        tab.repaint()
        latencies.append(1000 * (time.perf_counter() - start_time))
    metrics["filter, median ms"], metrics["filter, max ms"] = statistics.median(latencies), max(latencies)
    latencies = []
    for combo_box in tab.filters.combo_boxes.values():
        if combo_box.isVisible():
            wait_seconds(0.5)
            start_time = time.perf_counter()
            combo_box.showPopup()
            wait_until(lambda combo_box=combo_box: combo_box.itemData(1, COUNT_ROLE) is not None)
            latencies.append(1000 * (time.perf_counter() - start_time))
            combo_box.hidePopup()
    metrics["filter counts, max ms"] = max(latencies)


def measure_crop_grid(tab: "ReviewTab") -> None:
    metrics["open the crops, ms"] = measure_repaint_ms("grid", tab.commands.modes["crops"].trigger, 1)
    metrics["crops on a page"] = len(tab.grid.tiles)
    slider = tab.page.slider
    # The positions are far apart, so that no page is prefetched.
    positions = [slider.maximum() * index // 11 for index in range(1, 11)]
    latencies = [
        measure_repaint_ms("grid", lambda value=value: slider.setValue(value), 1) for value in positions
    ]
    metrics["uncached page, median ms"] = statistics.median(latencies)
    metrics["uncached page, max ms"] = max(latencies)
    latencies = [measure_repaint_ms("grid", tab.commands.next.trigger, 1) for _ in range(5)]
    metrics["next page, median ms"] = statistics.median(latencies)


def measure_review_tab(window: "MainWindow") -> None:
    wait_until(lambda: painted_states)
    wait_until(lambda: window.all_tabs_created)
    metrics["every tab ready, s"] = time.time()
    measure_keys("next image", [Qt.Key.Key_D], KEY_INTERVAL_S)
    measure_keys("next image, no delay", [Qt.Key.Key_D], 0)
    measure_keys("accept and show the next", [Qt.Key.Key_Space], KEY_INTERVAL_S / 2)
    while not window.review_tab.canvas.boxes:
        press_key(Qt.Key.Key_D)
    press_key(Qt.Key.Key_E)
    measure_keys(
        "store and show an edit", [Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_I], KEY_INTERVAL_S / 2
    )
    measure_filters(window.review_tab)
    measure_crop_grid(window.review_tab)
    child_bytes = sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
    metrics["peak memory, MB"] = (
        1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + child_bytes
    ) / 1e6
    print(json.dumps(metrics))


if __name__ == "__main__":
    add_paint_hook(Canvas, record_canvas_paint)
    add_paint_hook(CropGrid, record_grid_paint)
    run_in_window(sys.argv[1], measure_review_tab)
