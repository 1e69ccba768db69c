"""The events of one video source, with their track histories and thumbnails."""

import math
import threading
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, replace

import cv2
import numpy as np

from studio.dataset.boxes import box_centre, box_max_side, interpolate_corners
from studio.dataset.media.images import ImageArray, encode_jpeg
from studio.dataset.records import Corners
from studio.inference.video.records import TrackEvent, TrackingUpdate

TRAIL_DURATION_S, MAX_TRAIL_POINT_COUNT = 3.0, 45
THUMBNAIL_SIDE_PX, THUMBNAIL_QUALITY = 128, 90
CLOSE_UP_CONTEXT_RATIO, MIN_CLOSE_UP_SIDE_PX = 2.5, 40
TIME_TOLERANCE_S = 1e-3

Region = tuple[int, int, int, int]  # x1, y1, x2, y2


@dataclass(frozen=True)
class Event:
    """A confirmed track. `thumbnail` is a JPEG, or empty if no frame was available."""

    id: int
    class_name: str
    confidence: float
    start_s: float
    end_s: float
    has_ended: bool = False
    thumbnail: bytes = b""


@dataclass(frozen=True)
class TrackOverlay:
    """A track's box in one frame. `trail` holds its recent centres as x + yj, oldest first."""

    id: int
    class_name: str
    confidence: float
    corners: Corners
    trail: tuple[complex, ...] = ()


@dataclass(frozen=True)
class TrackedFrame:
    time_s: float
    image: ImageArray
    tracks: list[TrackOverlay]

    def find_box(self, track_id: int) -> Corners | None:
        return next((track.corners for track in self.tracks if track.id == track_id), None)


def compute_square_region(
    corners: Corners,
    width: int,
    height: int,
    context_ratio: float = CLOSE_UP_CONTEXT_RATIO,
    min_side_px: int = MIN_CLOSE_UP_SIDE_PX,
) -> Region:
    """Return a square around `corners`, shifted and clipped to fit an image of `width` × `height`."""
    side, centre = max(round(context_ratio * box_max_side(corners)), min_side_px), box_centre(corners)
    x = max(min(round(centre.real - side / 2), width - side), 0)
    y = max(min(round(centre.imag - side / 2), height - side), 0)
    return x, y, min(x + side, width), min(y + side, height)


def _encode_thumbnail(image: ImageArray, corners: Corners) -> bytes:
    x1, y1, x2, y2 = compute_square_region(corners, image.shape[1], image.shape[0])
    interpolation = cv2.INTER_AREA if x2 - x1 > THUMBNAIL_SIDE_PX else cv2.INTER_CUBIC
    pixels = cv2.resize(image[y1:y2, x1:x2], (THUMBNAIL_SIDE_PX,) * 2, interpolation=interpolation)
    return encode_jpeg(np.asarray(pixels, np.uint8), THUMBNAIL_QUALITY)


class _TrackHistory:
    """A track's boxes of the last `duration_s` seconds, in flat arrays that take 40 bytes per frame."""

    def __init__(self, duration_s: float) -> None:
        self._duration_s, self._times_s, self._coordinates = duration_s, array("d"), array("d")

    def append_box(self, time_s: float, corners: Corners) -> None:
        if self._times_s and time_s <= self._times_s[-1]:
            return
        self._times_s.append(time_s)
        self._coordinates.extend(corners)
        expired_count = bisect_left(self._times_s, time_s - self._duration_s)
        del self._times_s[:expired_count], self._coordinates[: 4 * expired_count]

    def interpolate_box(self, time_s: float) -> Corners | None:
        """Return the box at `time_s`, or None if that time is outside the history."""
        times_s = self._times_s
        if not times_s[0] - TIME_TOLERANCE_S <= time_s <= times_s[-1] + TIME_TOLERANCE_S:
            return None
        index = bisect_left(times_s, time_s - TIME_TOLERANCE_S)
        if index == 0 or times_s[index] <= time_s + TIME_TOLERANCE_S:
            return self._get_box(index)
        fraction = (time_s - times_s[index - 1]) / (times_s[index] - times_s[index - 1])
        return interpolate_corners(self._get_box(index - 1), self._get_box(index), fraction)

    def compute_trail(self, time_s: float) -> tuple[complex, ...]:
        start = bisect_left(self._times_s, time_s - TRAIL_DURATION_S)
        stop = bisect_right(self._times_s, time_s + TIME_TOLERANCE_S)
        # The indices are multiples of the stride, so that the trail keeps its shape from frame to frame.
        stride = max(math.ceil((stop - start) / MAX_TRAIL_POINT_COUNT), 1)
        indices = range(start + -start % stride, stop, stride)
        return tuple(box_centre(self._get_box(index)) for index in indices)

    def _get_box(self, index: int) -> Corners:
        x1, y1, x2, y2 = self._coordinates[4 * index : 4 * index + 4]
        return x1, y1, x2, y2


class EventLog:
    """Accumulates the updates of one tracking pipeline. One thread writes, and any thread may read.

    For an endless source, `history_s` limits the boxes that are kept per track, and `max_event_count` the
    events. The oldest event of the most frequent class is evicted first, so birds do not displace a drone.
    """

    def __init__(self, history_s: float = math.inf, max_event_count: float = math.inf) -> None:
        self._history_s, self._max_event_count = history_s, max_event_count
        self._lock = threading.Lock()
        self._events: dict[int, Event] = {}
        self._histories: dict[int, _TrackHistory] = {}
        self.time_s = 0.0  # of the latest update

    def apply_update(self, time_s: float, update: TrackingUpdate) -> None:
        """Record `update`, which is the result for the frame at `time_s`."""
        for track_event in update.events:
            self._apply_event(track_event)
        with self._lock:
            for box in update.boxes:
                self._histories[box.track_id].append_box(time_s, box.box)
                self._events[box.track_id] = replace(
                    self._events[box.track_id],
                    class_name=box.class_name,
                    confidence=box.confidence,
                    end_s=time_s,
                )
            self.time_s = max(self.time_s, time_s)
            self._evict_events()

    def create_thumbnail(self, event_id: int, frame: TrackedFrame) -> None:
        """Set the thumbnail of the event with `event_id` from `frame`, if the event has a box in it."""
        if corners := frame.find_box(event_id):
            thumbnail = _encode_thumbnail(frame.image, corners)
            with self._lock:
                self._events[event_id] = replace(self._events[event_id], thumbnail=thumbnail)

    def find_event(self, event_id: int) -> Event | None:
        return self._events.get(event_id)

    def end_all_events(self) -> None:
        """Mark every event as ended, for a source that stopped without a final update."""
        with self._lock:
            self._events = {event.id: replace(event, has_ended=True) for event in self._events.values()}

    def list_events(self) -> list[Event]:
        """Return the events in the order of confirmation."""
        with self._lock:
            return list(self._events.values())

    def list_tracks(self, time_s: float) -> list[TrackOverlay]:
        """Return the tracks that have a box at `time_s`."""
        tracks = []
        with self._lock:
            for event in self._events.values():
                if event.start_s - TIME_TOLERANCE_S <= time_s <= event.end_s + TIME_TOLERANCE_S and (
                    corners := self._histories[event.id].interpolate_box(time_s)
                ):
                    trail = self._histories[event.id].compute_trail(time_s)
                    tracks.append(TrackOverlay(event.id, event.class_name, event.confidence, corners, trail))
        return tracks

    def _apply_event(self, track_event: TrackEvent) -> None:
        track, history = track_event.track, _TrackHistory(self._history_s)
        for box in track.boxes:
            history.append_box(box.time_s, box.box)
        thumbnail = self._events[track.id].thumbnail if track.id in self._events else b""
        has_ended = track_event.state == "ended"
        with self._lock:
            self._histories[track.id] = history
            self._events[track.id] = Event(
                track.id, track.class_name, track.confidence, track.start_s, track.end_s, has_ended, thumbnail
            )

    def _evict_events(self) -> None:
        while len(self._events) > self._max_event_count:
            if not (ended_events := [event for event in self._events.values() if event.has_ended]):
                return
            [(class_name, _)] = Counter(event.class_name for event in ended_events).most_common(1)
            event_id = next(event.id for event in ended_events if event.class_name == class_name)
            del self._events[event_id], self._histories[event_id]
