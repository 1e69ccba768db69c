"""Playback of a video file, while tracking runs ahead of it."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from studio.dataset.media.video import DEFAULT_FRAME_RATE, open_video, probe_video
from studio.errors import ParseError, StudioError
from studio.inference.streams.messages import FrameResult, SourceEnded, TrackingMessage
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job, format_duration
from studio.workflows.monitoring.events import TIME_TOLERANCE_S, Event, EventLog, TrackedFrame
from studio.workflows.monitoring.monitor import PLAYBACK_POLL_INTERVAL_S, Monitor

LOOKAHEAD_S = 2.0  # tracking leads playback by this, so that a track is shown from its first frame
MAX_LATENESS_S = 0.2  # playback that is later than this does not try to catch up
MIN_SAMPLE_INTERVAL_S = 0.2
MAX_SKIPPED_S = 5.0  # a seek is faster than decoding a longer gap
MIN_RATE_WINDOW_S = 2


def format_video_time(time_s: float) -> str:
    minutes, seconds = divmod(int(time_s + TIME_TOLERANCE_S), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


@dataclass(eq=False)
class _SeekRequest:
    time_s: float


class FileMonitor(Monitor):
    """Decodes the file separately from the tracking process, so seeking and pausing never affect tracks."""

    def __init__(self, source: VideoSource, on_frame: Callable[[TrackedFrame], None]) -> None:
        super().__init__(source, Path(source.name).name, on_frame)
        self._frame_interval_s = 1 / DEFAULT_FRAME_RATE
        self._seek_request = _SeekRequest(0)
        self._frame: TrackedFrame | None = None
        self._is_at_end = self._is_complete = False
        self._tracking_start_time: float | None = None
        self._clock_offset_s = -math.inf  # the monotonic time at which time 0 of the video is due

    def seek(self, time_s: float) -> None:
        """Show the first frame at or after `time_s`."""
        max_time_s = max(self.duration_s - 1.5 * self._frame_interval_s, 0)
        self.position_s, self._is_at_end = min(max(time_s, 0), max_time_s), False
        self._seek_request = _SeekRequest(self.position_s)

    def step_frame(self, direction: int) -> None:
        """Pause, and show the next frame if `direction` is 1, or the previous one if it is -1."""
        self.is_playing = False
        self.seek(self.position_s + (direction - 0.5) * self._frame_interval_s)

    def toggle_playback(self) -> None:
        if self._is_at_end:
            self.seek(0)
        self.is_playing = not self.is_playing

    def play_event(self, event: Event) -> None:
        self.seek(event.start_s)
        self.is_playing = True

    def reset_tracking(self) -> None:
        super().reset_tracking()
        self._is_complete, self._tracking_start_time = False, None

    def run_playback(self, job: Job) -> None:
        try:
            info = probe_video(self.source.location)
            self.duration_s = max(self.duration_s, info.duration_s)
            self._frame_interval_s = 1 / info.frame_rate
            while not job.is_stopping:
                self._play_request(self._seek_request, job)
        except ParseError as error:
            raise StudioError(f"{self.name}: {error}.") from error

    def read_event_frames(self, event: Event, max_count: int) -> Iterator[TrackedFrame]:
        count = min(int((event.end_s - event.start_s) / MIN_SAMPLE_INTERVAL_S) + 1, max_count)
        times_s = np.linspace(event.start_s, event.end_s, 2 * count + 1)[1::2].tolist()
        return _read_frames_at(self.source.location, deque(times_s), self.event_log)

    def format_time(self, time_s: float) -> str:
        return format_video_time(time_s)

    def describe_status(self) -> str:
        if self.is_tracking:
            return self._tracking_status
        return (
            "Analysis complete"
            if self._is_complete
            else f"Stopped at {self.format_time(self.event_log.time_s)}"
        )

    def describe_frame(self) -> str:
        if self._is_complete or self.position_s < self.event_log.time_s:
            return ""
        return "Not analysed yet" if self.is_tracking else "Not analysed"

    def _create_event_log(self) -> EventLog:
        return EventLog()

    def _handle_message(self, message: TrackingMessage) -> None:
        end_s, now = self.event_log.time_s + self._frame_interval_s, time.monotonic()
        if isinstance(message, SourceEnded) and not message.error:
            self.duration_s, self._is_complete = end_s, True  # the header's duration is only an estimate
            self.event_log.time_s = end_s
        elif isinstance(message, FrameResult):
            self.duration_s = max(self.duration_s, end_s)
            self._tracking_start_time = self._tracking_start_time or now
            status = f"Analysing: {end_s / self.duration_s:.0%}"
            if (elapsed_s := now - self._tracking_start_time) > MIN_RATE_WINDOW_S:
                status += f", {format_duration((self.duration_s - end_s) * elapsed_s / end_s)} left"
            self._tracking_status = status

    def _play_request(self, request: _SeekRequest, job: Job) -> None:
        """Play from the time of `request`, and return when there is another request or `job` stops."""
        # Tracking reports a damaged part of the file.
        with open_video(self.source.location, thread_count=0) as video, suppress(ParseError):
            for index, frame in enumerate(video.iterate_from(request.time_s)):
                image = frame.to_bgr()
                if index == 0:
                    self._clock_offset_s = time.monotonic() - frame.time_s
                elif not self._wait_until_due(frame.time_s, request, job):
                    return
                if request is self._seek_request:
                    self.position_s = frame.time_s
                self._frame = TrackedFrame(frame.time_s, image, self.event_log.list_tracks(frame.time_s))
                self._on_frame(self._frame)
        if request is self._seek_request:
            self.is_playing, self._is_at_end = False, True
        self._wait_until_due(math.inf, request, job)

    def _wait_until_due(self, time_s: float, request: _SeekRequest, job: Job) -> bool:
        """Wait until the frame at `time_s` is due. Return False if `request` is replaced or `job` stops."""
        while request is self._seek_request and not job.is_stopping:
            now = time.monotonic()
            # A position far beyond the analysed part is played without tracks.
            is_buffering = self.is_tracking and abs(self.event_log.time_s - time_s) < LOOKAHEAD_S
            if is_buffering or not self.is_playing:
                self._clock_offset_s = now - self.position_s
                self._refresh_tracks()
                time.sleep(PLAYBACK_POLL_INTERVAL_S)
            elif (remaining_s := time_s + self._clock_offset_s - now) > 0:
                time.sleep(min(remaining_s, PLAYBACK_POLL_INTERVAL_S))
            else:
                if remaining_s < -MAX_LATENESS_S:
                    self._clock_offset_s = now - time_s
                return True
        return False

    def _refresh_tracks(self) -> None:
        if self._frame and (tracks := self.event_log.list_tracks(self._frame.time_s)) != self._frame.tracks:
            self._frame = replace(self._frame, tracks=tracks)
            self._on_frame(self._frame)


def _read_frames_at(path: str, times_s: deque[float], event_log: EventLog) -> Iterator[TrackedFrame]:
    """Yield the first frame at or after each of the increasing `times_s`, as far as the file is readable."""
    with suppress(ParseError):
        while times_s:
            with open_video(path) as video:
                for frame in video.iterate_from(times_s[0]):
                    if frame.time_s < times_s[0] - TIME_TOLERANCE_S:
                        continue
                    yield TrackedFrame(frame.time_s, frame.to_bgr(), event_log.list_tracks(frame.time_s))
                    while times_s and times_s[0] <= frame.time_s + TIME_TOLERANCE_S:
                        times_s.popleft()
                    if not times_s or times_s[0] > frame.time_s + MAX_SKIPPED_S:
                        break
                else:
                    return
