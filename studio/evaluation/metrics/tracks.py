"""Matching of predicted tracks with labelled targets in one clip, and the metrics of many clips."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median
from typing import Any

from studio.dataset.boxes import box_centre, box_max_side
from studio.dataset.records import Box, Corners
from studio.inference.video.records import Track, TrackingUpdate

MIN_TARGET_DURATION_S = 0.5  # a target that is labelled for less is treated as ignored
MIN_MATCH_SIDE_PX = 16
MAX_SIZE_RATIO = 3
_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class ConfirmedTrack:
    """A track, and the time at which a live source would have reported it."""

    track: Track
    confirmed_s: float


class TrackCollector:
    """Collects the ended `tracks` of one clip from its tracking updates."""

    def __init__(self) -> None:
        self.tracks: list[ConfirmedTrack] = []
        self._confirmation_times_s: dict[int, float] = {}

    def add_update(self, time_s: float, update: TrackingUpdate) -> None:
        for event in update.events:
            confirmed_s = self._confirmation_times_s.setdefault(event.track.id, time_s)
            if event.state == "ended":
                self.tracks.append(ConfirmedTrack(event.track, confirmed_s))


@dataclass
class TrackCounts:
    """The counts of one class, summed over clips. `delays_s` has one entry per found target.

    `box_count` counts the predicted boxes of all tracks, and `label_count` the labels of all targets.
    """

    duration_s: float = 0
    target_count: int = 0
    label_count: int = 0
    box_count: int = 0
    matched_label_count: int = 0
    false_track_count: int = 0
    switch_count: int = 0
    delays_s: list[float] = field(default_factory=list)

    @property
    def f1(self) -> float:
        """The F1 score over all frames. No box of a false track counts as a match."""
        return 2 * self.matched_label_count / max(self.box_count + self.label_count, 1)

    def to_dict(self) -> dict[str, Any]:
        return {
            "targets": self.target_count,
            "targets_found": len(self.delays_s),
            "time_to_first_detection_s": median(self.delays_s) if self.delays_s else None,
            "tracked_fraction": self.matched_label_count / self.label_count if self.label_count else None,
            "false_tracks": self.false_track_count,
            "false_tracks_per_hour": self.false_track_count * _SECONDS_PER_HOUR / self.duration_s,
            "track_switches": self.switch_count,
        }

    def add_clip(
        self, times_s: Sequence[float], boxes: Sequence[Sequence[Box]], tracks: Sequence[ConfirmedTrack]
    ) -> None:
        """Add the counts of one clip, whose labelled `boxes` and predicted `tracks` are all of one class.

        `times_s` and `boxes` have an entry per frame, and the frame indices of `tracks` refer to them.
        """
        interval_s = (times_s[-1] - times_s[0]) / (len(times_s) - 1)
        label_times_s = defaultdict(list)
        for time_s, frame_boxes in zip(times_s, boxes, strict=True):
            for name in {box.track for box in frame_boxes if box.track and not box.ignored}:
                label_times_s[name].append(time_s)
        start_times_s = {
            name: target_times_s[0]
            for name, target_times_s in label_times_s.items()
            if len(target_times_s) * interval_s >= MIN_TARGET_DURATION_S
        }
        targets = [
            {
                box.track: box.corners
                for box in frame_boxes
                if box.track and box.track in start_times_s and not box.ignored
            }
            for frame_boxes in boxes
        ]
        true_tracks = {
            confirmed.track.id: confirmed
            for confirmed in tracks
            if not _is_false_track(confirmed.track, boxes)
        }
        matches = _match_targets(targets, [confirmed.track for confirmed in true_tracks.values()])

        self.duration_s += len(times_s) * interval_s
        self.target_count += len(start_times_s)
        self.label_count += sum(map(len, targets))
        self.box_count += sum(len(confirmed.track.boxes) for confirmed in tracks)
        self.false_track_count += len(tracks) - len(true_tracks)
        for name, target_matches in matches.items():
            self.matched_label_count += len(target_matches)
            self.switch_count += sum(first != second for first, second in pairwise(target_matches.values()))
            detection_s = min(
                max(times_s[frame_index], true_tracks[track_id].confirmed_s)
                for frame_index, track_id in target_matches.items()
            )
            self.delays_s.append(detection_s - start_times_s[name])


def is_match(predicted: Corners, label: Corners) -> bool:
    """Return whether `predicted` is centred within `label` and is not far larger.

    IoU is not used: for a target of a few pixels, it depends mostly on how loosely the label was drawn.
    """
    offset = box_centre(predicted) - box_centre(label)
    width, height = (max(side, MIN_MATCH_SIDE_PX) for side in (label[2] - label[0], label[3] - label[1]))
    is_inside = 2 * abs(offset.real) <= width and 2 * abs(offset.imag) <= height
    return is_inside and box_max_side(predicted) <= MAX_SIZE_RATIO * max(width, height)


def _is_false_track(track: Track, boxes: Sequence[Sequence[Box]]) -> bool:
    """Return whether fewer than half of the boxes of `track` match a labelled or an ignored box."""
    match_count = sum(
        any(is_match(corners, box.corners) for box in boxes[frame_index])
        for frame_index, _, corners in track.boxes
    )
    return 2 * match_count < len(track.boxes)


def _match_targets(
    targets: Sequence[Mapping[str, Corners]], tracks: Sequence[Track]
) -> dict[str, dict[int, int]]:
    """Return the track id by frame index of each target that is ever matched.

    In each frame, pairs are one-to-one. A target keeps its previous track while that matches, as in the CLEAR
    MOT metrics; other pairs are formed in order of distance.
    """
    predictions: dict[int, dict[int, Corners]] = defaultdict(dict)
    for track in tracks:
        for frame_index, _, corners in track.boxes:
            predictions[frame_index][track.id] = corners
    matches: dict[str, dict[int, int]] = defaultdict(dict)
    previous_ids: dict[str, int] = {}
    for frame_index, labels in enumerate(targets):
        candidates = sorted(
            (previous_ids.get(name) != track_id, abs(box_centre(corners) - box_centre(label)), name, track_id)
            for name, label in labels.items()
            for track_id, corners in predictions[frame_index].items()
            if is_match(corners, label)
        )
        used_ids = set()
        for *_, name, track_id in candidates:
            if track_id not in used_ids and frame_index not in matches.get(name, ()):
                matches[name][frame_index] = previous_ids[name] = track_id
                used_ids.add(track_id)
    return matches
