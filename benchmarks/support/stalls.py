"""Measures stalls: the longest time for which an action blocks the event loop."""

import time
from collections.abc import Callable
from itertools import pairwise

from PySide6.QtCore import Qt, QTimer

from benchmarks.support.qt_automation import wait_seconds, wait_until

SETTLING_TIME_S = 0.6
# By action name: wall time, and the GUI thread's CPU time, which other load does not affect.
max_stalls_ms: dict[str, tuple[float, float]] = {}


def read_clocks() -> tuple[float, float]:
    return time.perf_counter(), time.thread_time()


def measure_stall(
    name: str, action: Callable[[], object], until: Callable[[], object] = lambda: True
) -> None:
    """Record the longest gap between timer ticks, from `action` to `SETTLING_TIME_S` after `until` holds."""
    ticks = [read_clocks()]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(read_clocks()))
    timer.start()
    action()
    wait_until(until)
    wait_seconds(SETTLING_TIME_S)
    timer.stop()
    gaps_ms = (max(1000 * (end[clock] - start[clock]) for start, end in pairwise(ticks)) for clock in (0, 1))
    max_stalls_ms[name] = tuple(map(max, gaps_ms, max_stalls_ms.get(name, (0, 0))))
