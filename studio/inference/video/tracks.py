"""Reporting: confirmed tracklets become tracks, with ids, events and a box on every frame."""

import math
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from studio.dataset.records import Corners
from studio.inference.video.records import EventState, LiveBox, Track, TrackBox, TrackEvent, TrackingUpdate
from studio.inference.video.tracklet import Tracklet

MAX_UNCONFIRMED_HISTORY_S = 120
MAX_LIVE_GAP_S = 0.5


@dataclass
class _Identity:
    id: int
    class_name: str
    confidence: float
    start_s: float


class TrackReporter:
    """Collects the events of the current frame. Boxes are kept for `history_s` seconds."""

    def __init__(self, history_s: float) -> None:
        self._history_s = history_s
        self._identities: dict[Tracklet, _Identity] = {}
        self._frames: deque[tuple[float, int]] = deque()
        self._events: list[TrackEvent] = []
        self._track_count = 0

    def is_confirmed(self, tracklet: Tracklet) -> bool:
        return tracklet in self._identities

    def clear_frames(self) -> None:
        self._frames.clear()

    def add_frame(self, frame_index: int, time_s: float, tracklets: list[Tracklet]) -> None:
        """Register a frame, and drop the history that none of `tracklets` needs any more."""
        self._frames.append((time_s, frame_index))
        oldest_s = time_s
        for tracklet in tracklets:
            limit_s = min(
                self._history_s, math.inf if tracklet in self._identities else MAX_UNCONFIRMED_HISTORY_S
            )
            while tracklet.keyframes[0][0] < tracklet.verified_s - limit_s:
                tracklet.keyframes.popleft()
            oldest_s = min(oldest_s, tracklet.keyframes[0][0])
        while self._frames[0][0] < oldest_s:
            self._frames.popleft()

    def set_class(self, tracklet: Tracklet, class_name: str, confidence: float) -> None:
        """Confirm `tracklet`, or update its class if it is confirmed already."""
        confidence = round(confidence, 6)
        if identity := self._identities.get(tracklet):
            identity.class_name, identity.confidence = class_name, confidence
            return
        self._track_count += 1
        start_s = max(
            tracklet.start_s, min(tracklet.keyframes[0][0], tracklet.measured_s - MAX_UNCONFIRMED_HISTORY_S)
        )
        self._identities[tracklet] = _Identity(self._track_count, class_name, confidence, start_s)
        self._add_event("confirmed", tracklet)

    def end_track(self, tracklet: Tracklet) -> None:
        if tracklet in self._identities:
            self._add_event("ended", tracklet)
            del self._identities[tracklet]

    def take_update(self, time_s: float) -> TrackingUpdate:
        """Return the live boxes at `time_s`, and the events since the last call."""
        boxes = []
        for tracklet, identity in self._identities.items():
            box = _round_box(tracklet.complete_box(tracklet.predict_box(time_s)))
            is_recent = not tracklet.miss_count or time_s - tracklet.measured_s <= MAX_LIVE_GAP_S
            if is_recent and box[0] < box[2] and box[1] < box[3]:
                boxes.append(LiveBox(identity.id, identity.class_name, identity.confidence, box))
        events, self._events = tuple(self._events), []
        return TrackingUpdate(tuple(boxes), events)

    def _add_event(self, state: EventState, tracklet: Tracklet) -> None:
        identity = self._identities[tracklet]
        times_s, corners = zip(*tracklet.keyframes, strict=True)
        frames = list(takewhile(lambda frame: frame[0] <= times_s[-1], self._frames))
        frames = frames[bisect_left(frames, (max(times_s[0], times_s[-1] - self._history_s),)) :]
        frame_times_s = [time_s for time_s, _ in frames]
        columns = [
            np.interp(frame_times_s, times_s, column).tolist() for column in zip(*corners, strict=True)
        ]
        boxes = tuple(
            TrackBox(frame_index, time_s, _round_box(tracklet.complete_box(box)))
            for (time_s, frame_index), box in zip(frames, zip(*columns, strict=True), strict=True)
        )
        track = Track(
            identity.id, identity.class_name, identity.confidence, identity.start_s, times_s[-1], boxes
        )
        self._events.append(TrackEvent(state, track))


def _round_box(box: Corners) -> Corners:
    x1, y1, x2, y2 = (round(float(value), 2) for value in box)
    return x1, y1, x2, y2
