"""Progress reporting and cancellation for long operations."""

import gc
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from studio.errors import JobStoppedError

RATE_WINDOW_S, MIN_RATE_WINDOW_S = 60, 2
_LOGGER = logging.getLogger("studio")  # without a handler, warnings go to standard error


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of the current `stage` are complete. `total` is 0 if it is unknown.

    `rate` is in units per second, over the last `RATE_WINDOW_S`. `detail` is specific to the operation.
    """

    stage: str
    done: float = 0
    total: float = 0
    note: str = ""
    rate: float = 0
    detail: object = None

    @property
    def remaining_seconds(self) -> float | None:
        return (self.total - self.done) / self.rate if self.total and self.rate > 0 else None


def format_duration(seconds: float) -> str:
    minutes = seconds / 60
    if minutes > 100:
        return f"{minutes / 60:,.1f} hours"
    return f"{minutes:.0f} min" if minutes > 1.5 else f"{seconds:.0f} s"


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which would repeatedly scan the records of a large import or export."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # This moves the new objects to the oldest generation without scanning them.
            gc.freeze()
            gc.unfreeze()
            gc.enable()


class Job:
    """Receives a long operation's progress and warnings. Any thread may call `stop` to cancel it."""

    def __init__(
        self,
        on_progress: Callable[[Progress], None] | None = None,
        on_warning: Callable[[str], object] = _LOGGER.warning,
    ) -> None:
        self._on_progress, self._on_warning = on_progress, on_warning
        self.warnings: list[str] = []
        self.stop_event = threading.Event()
        self._stage = ""
        self._samples: deque[tuple[float, float]] = deque(maxlen=RATE_WINDOW_S)  # (time, done)

    def create_subjob(self, on_progress: Callable[[Progress], None]) -> "Job":
        """Return a job that shares this one's warnings and stop request, but not its progress."""
        subjob = Job(on_progress, self.warn)
        subjob.stop_event = self.stop_event
        return subjob

    def report_progress(
        self, stage: str, done: float = 0, total: float = 0, note: str = "", detail: object = None
    ) -> None:
        if self._on_progress:
            self._on_progress(Progress(stage, done, total, note, self._update_rate(stage, done), detail))

    def warn(self, message: str) -> None:
        """Report `message` once, without ending the job."""
        if message not in self.warnings:
            self.warnings.append(message)
            self._on_warning(message)

    def _update_rate(self, stage: str, done: float) -> float:
        now = time.monotonic()
        if stage != self._stage:
            self._stage = stage
            self._samples.clear()
        if not self._samples or now >= self._samples[-1][0] + 1:
            self._samples.append((now, done))
        start_time, start_count = self._samples[0]
        return (done - start_count) / (now - start_time) if now - start_time > MIN_RATE_WINDOW_S else 0

    def report_image_progress(
        self, stage: str, done: int, total: int, note: str = "", detail: object = None
    ) -> None:
        self.report_progress(stage, done, total, note or f"{done:,} of {total:,} images", detail)

    def report_file_progress(self, stage: str, done: int, total: int) -> None:
        """Report progress and check for a stop request, but only on every 64th file, to limit overhead."""
        if done % 64 == 0:
            self.raise_if_stopping()
            self.report_progress(stage, done, total, f"{done:,} of {total:,} files")

    def stop(self) -> None:
        self.stop_event.set()

    @property
    def is_stopping(self) -> bool:
        return self.stop_event.is_set()

    def raise_if_stopping(self, message: str = "Stopped.") -> None:
        if self.is_stopping:
            raise JobStoppedError(message)
