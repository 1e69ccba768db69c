"""Display of a live stream or camera, and replay of its events from sample frames."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from studio.dataset.media.images import ImageArray
from studio.inference.streams.messages import FrameResult, SourceStatus, TrackingMessage
from studio.inference.streams.runner import LIVE_HISTORY_S
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job
from studio.workflows.monitoring.archive import ArchivedFrame, FrameArchive
from studio.workflows.monitoring.events import Event, EventLog, TrackedFrame
from studio.workflows.monitoring.monitor import PLAYBACK_POLL_INTERVAL_S, Monitor

MAX_EVENT_COUNT = 300
MIN_TIMELINE_S = 60
# Tracking delivers frames in bursts. A short buffer restores their cadence.
MAX_BUFFERED_FRAME_COUNT, MAX_BUFFERED_S = 8, 0.3
REPLAY_INTERVAL_S = 0.25
RATE_WINDOW_S = 2
MAX_CLOCK_DRIFT_S = 3


@dataclass(frozen=True)
class _Replay:
    event_id: int
    frames: Iterator[TrackedFrame]


class StreamMonitor(Monitor):
    """`is_playing` is false while an event is replayed. Tracking continues meanwhile."""

    def __init__(self, source: VideoSource, on_frame: Callable[[TrackedFrame], None]) -> None:
        super().__init__(
            source, f"camera {source.location}" if source.kind == "camera" else source.name, on_frame
        )
        self.duration_s = MIN_TIMELINE_S
        self._archive = FrameArchive()
        self._buffer: deque[tuple[float, ImageArray]] = deque(maxlen=MAX_BUFFERED_FRAME_COUNT + 2)
        self._replay: _Replay | None = None
        self._frame_times_s: deque[float] = deque()
        self._is_connected = False
        self._origin_timestamp = time.time()  # of stream time 0

    def toggle_playback(self) -> None:
        self._replay, self.is_playing = None, True

    def play_event(self, event: Event) -> None:
        if frames := self._archive.list_frames(event):
            self._replay = _Replay(event.id, _read_frames(cycle(frames), self.event_log))
            self.is_playing = False

    def reset_tracking(self) -> None:
        super().reset_tracking()
        self._archive, self._is_connected, self._origin_timestamp = FrameArchive(), False, time.time()
        self.position_s, self.duration_s = 0, MIN_TIMELINE_S
        self._buffer.clear()
        self.toggle_playback()

    def run_playback(self, job: Job) -> None:
        clock_offset_s = replay_time = -math.inf
        while not job.is_stopping:
            now, delay_s = time.monotonic(), PLAYBACK_POLL_INTERVAL_S
            if replay := self._replay:
                if now >= replay_time + REPLAY_INTERVAL_S:
                    replay_time = now
                    self._show_frame(next(replay.frames))
            elif frames := list(self._buffer):
                time_s, image = frames[0]
                is_full = len(frames) >= MAX_BUFFERED_FRAME_COUNT or frames[-1][0] - time_s > MAX_BUFFERED_S
                delay_s = time_s + clock_offset_s - now
                if is_full or not -PLAYBACK_POLL_INTERVAL_S < delay_s < MAX_BUFFERED_S:
                    clock_offset_s, delay_s = now - time_s, 0
                if delay_s <= 0:
                    self._buffer.popleft()
                    self._show_frame(TrackedFrame(time_s, image, self.event_log.list_tracks(time_s)))
            time.sleep(min(max(delay_s, 0), PLAYBACK_POLL_INTERVAL_S))

    def read_event_frames(self, event: Event, max_count: int) -> Iterator[TrackedFrame]:
        frames = self._archive.list_frames(event)
        indices = np.linspace(0, len(frames), 2 * min(len(frames), max_count) + 1)[1::2].astype(int)
        return _read_frames(iter([frames[index] for index in indices]), self.event_log)

    def format_time(self, time_s: float) -> str:
        return time.strftime("%H:%M:%S", time.localtime(self._origin_timestamp + time_s))

    def format_timestamp(self, time_s: float) -> str:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self._origin_timestamp + time_s))

    def describe_status(self) -> str:
        return self._tracking_status if self.is_tracking else "Stopped"

    def describe_frame(self) -> str:
        if replay := self._replay:
            return f"Replay of event {replay.event_id}"
        return "" if self.is_tracking and self._is_connected else self.describe_status()

    def _create_event_log(self) -> EventLog:
        return EventLog(LIVE_HISTORY_S, MAX_EVENT_COUNT)

    def _show_frame(self, frame: TrackedFrame) -> None:
        self.position_s = frame.time_s
        self._on_frame(frame)

    def _handle_message(self, message: TrackingMessage) -> None:
        for event in message.update.events:
            if event.state == "confirmed":
                self._archive.add_recent_frames(event.track.id, self.event_log)
        if message.update.events:
            self._archive.retain_events(self.event_log.list_events())
        if isinstance(message, SourceStatus):
            self._is_connected = message.state == "connected"
            self._frame_times_s.clear()
            self._tracking_status = (
                f"No signal: {message.cause}. Retrying…" if message.cause else "Connecting…"
            )
        elif isinstance(message, FrameResult):
            self._handle_frame(message)

    def _handle_frame(self, result: FrameResult) -> None:
        time_s, times_s = result.time_s, self._frame_times_s
        if not times_s or abs(self._origin_timestamp + time_s - time.time()) > MAX_CLOCK_DRIFT_S:
            self._origin_timestamp = time.time() - time_s
        self.duration_s = max(time_s, MIN_TIMELINE_S)
        times_s.append(time_s)
        self._tracking_status = f"Live, {result.size[0]}×{result.size[1]}"
        if (span_s := time_s - times_s[0]) >= RATE_WINDOW_S:
            self._tracking_status += f", {(len(times_s) - 1) / span_s:.0f} frames/s"
            while len(times_s) > 2 and time_s - times_s[1] >= RATE_WINDOW_S:
                times_s.popleft()
        if result.image is not None:
            self._buffer.append((time_s, result.image))
            self._archive.add_frame(TrackedFrame(time_s, result.image, self.event_log.list_tracks(time_s)))


def _read_frames(frames: Iterator[ArchivedFrame], event_log: EventLog) -> Iterator[TrackedFrame]:
    """Decode `frames`, adding the tracks that were confirmed or corrected after each was archived."""
    for frame in map(ArchivedFrame.read_frame, frames):
        tracks = {track.id: track for track in (*frame.tracks, *event_log.list_tracks(frame.time_s))}
        yield replace(frame, tracks=list(tracks.values()))
