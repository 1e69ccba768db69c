"""Temporary storage of sample frames for the events of a stream, which cannot be read again."""

import shutil
import tempfile
import uuid
import weakref
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from studio.dataset.media.images import encode_jpeg, read_image
from studio.workflows.monitoring.events import TIME_TOLERANCE_S, Event, EventLog, TrackedFrame

MAX_FRAME_COUNT, MIN_INTERVAL_S = 12, 0.2
RECENT_FRAME_COUNT, RECENT_INTERVAL_S = 10, 0.25  # covers the delay before a track is confirmed
JPEG_QUALITY = 92


class _TemporaryDirectory:
    """A directory that is deleted with the last reference to this object, or when the process exits."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="simd3-events-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class ArchivedFrame:
    """A frame in a JPEG file, which is deleted with the last reference to this object."""

    def __init__(self, directory: _TemporaryDirectory, frame: TrackedFrame) -> None:
        self._directory, self.time_s, self._tracks = directory, frame.time_s, frame.tracks
        self._path = directory.path / f"{uuid.uuid4().hex}.jpg"
        self._path.write_bytes(encode_jpeg(frame.image, JPEG_QUALITY))
        weakref.finalize(self, self._path.unlink, missing_ok=True)

    def read_frame(self) -> TrackedFrame:
        return TrackedFrame(self.time_s, read_image(self._path), self._tracks)


@dataclass
class _EventFrames:
    frames: list[ArchivedFrame] = field(default_factory=list)
    interval_s: float = MIN_INTERVAL_S

    def is_due(self, time_s: float) -> bool:
        # The intervals are aligned to time 0, so that concurrent events share their files.
        return not self.frames or time_s // self.interval_s > self.frames[-1].time_s // self.interval_s

    def add_frame(self, frame: ArchivedFrame) -> None:
        self.frames = [*self.frames, frame]  # a new list, since another thread may be reading the old one
        if len(self.frames) > MAX_FRAME_COUNT:
            self.frames, self.interval_s = self.frames[::2], 2 * self.interval_s


class FrameArchive:
    """Keeps at most `MAX_FRAME_COUNT` frames per event, evenly spread over its duration."""

    def __init__(self) -> None:
        self._directory: _TemporaryDirectory | None = None
        self._frames_by_event: dict[int, _EventFrames] = {}
        self._recent_frames: deque[TrackedFrame] = deque(maxlen=RECENT_FRAME_COUNT)

    def add_frame(self, frame: TrackedFrame) -> None:
        """Store `frame` for each of its tracks whose sampling interval has passed."""
        if not self._recent_frames or frame.time_s >= self._recent_frames[-1].time_s + RECENT_INTERVAL_S:
            self._recent_frames.append(frame)
        self._store_frame(frame, [track.id for track in frame.tracks])

    def add_recent_frames(self, event_id: int, event_log: EventLog) -> None:
        """Store the recent frames that show the newly confirmed event with `event_id`."""
        for recent_frame in self._recent_frames:
            frame = replace(recent_frame, tracks=event_log.list_tracks(recent_frame.time_s))
            if frame.find_box(event_id):
                self._store_frame(frame, [event_id])

    def _store_frame(self, frame: TrackedFrame, event_ids: list[int]) -> None:
        entries = (self._frames_by_event.setdefault(event_id, _EventFrames()) for event_id in event_ids)
        if due_entries := [entry for entry in entries if entry.is_due(frame.time_s)]:
            self._directory = self._directory or _TemporaryDirectory()
            archived_frame = ArchivedFrame(self._directory, frame)
            for entry in due_entries:
                entry.add_frame(archived_frame)

    def retain_events(self, events: Iterable[Event]) -> None:
        """Delete the frames of every event other than `events`."""
        for event_id in self._frames_by_event.keys() - {event.id for event in events}:
            del self._frames_by_event[event_id]

    def list_frames(self, event: Event) -> list[ArchivedFrame]:
        """Return the frames of `event`, except those after its end, in which its box was only predicted."""
        frames = self._frames_by_event.get(event.id, _EventFrames()).frames
        return [frame for frame in frames if frame.time_s <= event.end_s + TIME_TOLERANCE_S] or frames[:1]
