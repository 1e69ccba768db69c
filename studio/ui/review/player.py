"""Playback of a clip in the Review tab."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from studio.dataset.database.review import find_adjacent_ids, find_clip_end_id
from studio.dataset.records import Image
from studio.review.clips import iterate_frames
from studio.review.navigator import Navigator
from studio.review.session import StatusMessage
from studio.ui.review.views.image_cache import ImageCache

SPEEDS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 16)
MIN_INTERVAL_S = 0.03  # frames that would follow each other sooner are skipped
MAX_INTERVAL_S = 2.0  # at normal speed, so that playback does not appear to hang at a gap in the clip
MAX_DELAY_S = 0.25  # playback catches up on no more than this
PREFETCH_COUNT, POLL_INTERVAL_MS = 6, 2


class ClipPlayer(QObject):
    """Moves the session through the frames of a clip in real time, multiplied by `speed`.

    If decoding is too slow, playback slows down, since an annotator must not miss frames.
    """

    changed = Signal()  # the frame changed, or playback ended

    def __init__(self, parent: QObject, navigator: Navigator, image_cache: ImageCache) -> None:
        super().__init__(parent)
        self._navigator, self._session, self._image_cache = navigator, navigator.session, image_cache
        self._project = navigator.session.project
        self.speed: float = 1
        self.is_playing = False
        self._timer = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._show_next_frame)
        self._frames: Iterator[tuple[float, Image]] = iter(())
        self._queue: deque[tuple[float, Image]] = deque()  # (seconds after the previous one, frame)
        self._due_time = 0.0
        self._track_name: str | None = None

    def toggle_playback(self) -> StatusMessage:
        """Pause, or play from the current frame. From the last frame, play the clip again."""
        if self.is_playing:
            self.pause()
            return None
        session, image = self._session, self._session.require_image()
        self._track_name = session.box.track if session.box else None
        if not find_adjacent_ids(self._project, image, 1):
            if (first_id := find_clip_end_id(self._project, image, -1)) == image.id:
                return "This image is not part of a clip."
            session.go_to_frame(first_id)
            image = self._project.get_image(first_id)
        if self._navigator.mode != "images":
            self._navigator.open_image(image.id, session.box_id)
        self._play_from(image)
        return None

    def pause(self) -> None:
        self.is_playing = False
        self._timer.stop()

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        if self.is_playing:
            self._play_from(self._session.require_image())

    def step_speed(self, direction: int) -> StatusMessage:
        self.set_speed(SPEEDS[min(max(SPEEDS.index(self.speed) + direction, 0), len(SPEEDS) - 1)])
        return f"Playback speed: {self.speed:g}×."

    def _play_from(self, image: Image) -> None:
        self.is_playing, self._due_time = True, time.perf_counter()
        self._frames = self._select_frames(image)
        self._queue.clear()
        self._schedule_next_frame(image)

    def _select_frames(self, image: Image) -> Iterator[tuple[float, Image]]:
        elapsed_s, frame = 0.0, image
        for interval_s, frame in iterate_frames(self._project, image, 1):
            elapsed_s += min(interval_s, MAX_INTERVAL_S) / self.speed
            if elapsed_s >= MIN_INTERVAL_S:
                yield elapsed_s, frame
                elapsed_s = 0
        if elapsed_s:
            yield elapsed_s, frame

    def _schedule_next_frame(self, image: Image) -> None:
        self._queue.extend(islice(self._frames, PREFETCH_COUNT - len(self._queue)))
        if not self._queue:
            self.pause()
            return
        frames = (image, *(frame for _, frame in self._queue))
        self._image_cache.retain([self._project.file_of(frame) for frame in frames])
        now = time.perf_counter()
        self._due_time = max(self._due_time + self._queue[0][0], now - MAX_DELAY_S)
        self._timer.start(max(round(1000 * (self._due_time - now)), 1))

    def _show_next_frame(self) -> None:
        _, frame = self._queue[0]
        if not self._image_cache.is_decoded(self._project.file_of(frame)):
            self._timer.start(POLL_INTERVAL_MS)
            return
        self._queue.popleft()
        self._session.go_to_frame(frame.id, self._track_name)
        self._schedule_next_frame(frame)
        self.changed.emit()
