"""A reader thread with a bounded queue, so that a live source is drained while its frames are processed."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Generic, NamedTuple, Self, TypeVar

Item = TypeVar("Item")

MAX_QUEUED_BYTES, MAX_QUEUED_ITEMS = 2**25, 2000
POLL_INTERVAL_S = 0.1
# A source such as HLS delivers seconds of video at once, which is not late until its time to play. That time
# advances a little slower than the timestamps, so that a fast camera clock cannot accumulate a delay.
MAX_BURST_S, BURST_TIME_FACTOR = 10, 0.9


class StopRequestedError(Exception):
    """Raised in a consumer whose stop event is set."""


class QueueEntry(NamedTuple, Generic[Item]):
    """`item` uses `byte_count` bytes, and plays `interval_s` after the previous item."""

    item: Item
    byte_count: int = 0
    interval_s: float = 0


class ReadAheadQueue(Generic[Item]):
    """Runs the generator function `produce` on a thread. Leaving the context does not wait for it.

    `delay_s` is how late the item that `get_item` last returned was.
    """

    def __init__(
        self, produce: Callable[[], Generator[QueueEntry[Item], None, None]], stop_event: threading.Event
    ) -> None:
        self._produce, self._stop_event = produce, stop_event
        self._entries: deque[tuple[QueueEntry[Item], float]] = deque()
        self._byte_count = 0
        self._condition = threading.Condition()
        self._error: Exception | None = None
        self._is_closed = False
        self.delay_s = 0.0

    def __enter__(self) -> Self:
        threading.Thread(target=self._run_producer, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._is_closed = True
            self._entries.clear()
            self._condition.notify_all()

    def get_item(self, timeout_s: float) -> Item:
        """Return the next item. Raise the producer's exception, `TimeoutError` or `StopRequestedError`."""
        deadline = time.monotonic() + timeout_s
        with self._condition:
            while not self._entries and not self._stop_event.is_set():
                if self._error:
                    raise self._error
                if time.monotonic() > deadline:
                    raise TimeoutError
                self._condition.wait(POLL_INTERVAL_S)
            if self._stop_event.is_set():
                raise StopRequestedError
            entry, due_time = self._entries.popleft()
            self._byte_count -= entry.byte_count
            self._condition.notify_all()
        self.delay_s = time.monotonic() - due_time
        return entry.item

    def _has_capacity(self) -> bool:
        return self._byte_count < MAX_QUEUED_BYTES and len(self._entries) < MAX_QUEUED_ITEMS

    def _run_producer(self) -> None:
        due_time = 0.0
        try:
            with closing(self._produce()) as entries:
                for entry in entries:
                    now = time.monotonic()
                    due_time = min(
                        max(due_time + BURST_TIME_FACTOR * entry.interval_s, now), now + MAX_BURST_S
                    )
                    with self._condition:
                        self._condition.wait_for(lambda: self._is_closed or self._has_capacity())
                        if self._is_closed:
                            return
                        self._entries.append((entry, due_time))
                        self._byte_count += entry.byte_count
                        self._condition.notify_all()
            self._error = EOFError()
        except Exception as error:
            self._error = error
