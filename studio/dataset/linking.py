"""Linking boxes into tracks across the frames of a clip.

Boxes with a track name are grouped by it. The others are matched greedily by position and size, regardless
of class, so that a wrong class is detectable within a track. `link_whole_tracks` then joins the fragments
that are left by missing labels and by sparse or irregular sampling.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from studio.dataset.boxes import box_centre
from studio.dataset.database.project import Project
from studio.dataset.importing.clips import parse_frame_name
from studio.dataset.records import IMPORTED_SUBSET, Box, Image, ReviewStatus

MAX_AGE_FRAMES = 3  # consecutive frames that a track may lack a box
RADIUS_IN_BOX_SIZES = 1.5
# Search radii as fractions of the image width. The second applies if both frames have a single box.
RADIUS_FRACTION, SINGLE_BOX_RADIUS_FRACTION = 0.015, 0.12
MAX_SIZE_RATIO = 2.0
MAX_FRAGMENT_GAP = 45  # frames without a box, between two fragments of a track
MAX_FRAGMENT_SIZE_RATIO = 4.0
SPEED_FRACTION = 0.015  # of the image width per frame number: how far an unobserved object may move


@dataclass(frozen=True)
class Frame:
    """One image of a clip with its boxes. `number` is its frame number; the numbers may have gaps."""

    image_id: int
    number: float
    width: int
    status: ReviewStatus
    boxes: list[Box]


Track = dict[int, Box]  # by frame index, ascending


def get_frame_number(image: Image) -> float:
    """Return the frame number in the name of an imported `image`, or the step of a captured one."""
    return parse_frame_name(image.name)[1] if image.subset == IMPORTED_SUBSET else image.step


def load_frames(project: Project, images: Sequence[Image]) -> list[Frame]:
    """Return a `Frame` for each of `images`, which must be consecutive images of one camera."""
    boxes = project.get_boxes_by_image(image.id for image in images)
    numbers = [get_frame_number(image) for image in images]
    if numbers != sorted(set(numbers)):
        numbers = [image.step for image in images]
    return [
        Frame(image.id, frame_number, image.width, image.status, boxes[image.id])
        for image, frame_number in zip(images, numbers, strict=True)
    ]


def link_tracks(frames: Sequence[Frame]) -> list[Track]:
    """Link the boxes of `frames` into tracks and return them. Every box is in exactly one track."""
    tracks: list[Track] = []
    named_tracks: dict[str, Track] = {}
    active_tracks: list[Track] = []
    for index, frame in enumerate(frames):
        active_tracks = [
            track for track in active_tracks if index - next(reversed(track)) <= MAX_AGE_FRAMES + 1
        ]
        unnamed_boxes = [(box, box_centre(box.corners)) for box in frame.boxes if not box.track]
        costs = [
            (cost, track_index, box.id, box)
            for track_index, track in enumerate(active_tracks)
            for cost, box in _score_candidates(frames, track, index, unnamed_boxes)
        ]
        assigned_ids = set()
        for _, track_index, box_id, box in sorted(costs):
            if index not in active_tracks[track_index] and box_id not in assigned_ids:
                active_tracks[track_index][index] = box
                assigned_ids.add(box_id)
        for box in frame.boxes:
            if box.track in named_tracks and index not in named_tracks[box.track]:
                named_tracks[box.track][index] = box
            elif box.id not in assigned_ids:
                tracks.append({index: box})
                if box.track:
                    named_tracks.setdefault(box.track, tracks[-1])
                else:
                    active_tracks.append(tracks[-1])
    return tracks


def link_whole_tracks(frames: Sequence[Frame]) -> list[Track]:
    """Return the tracks of `link_tracks`, with unnamed fragments joined where the match is unambiguous."""
    tracks = sorted((part for track in link_tracks(frames) for part in _cut_at_jumps(frames, track)), key=min)
    fragments = [track for track in tracks if not track[min(track)].track]
    if 2 * len(fragments) > sum(map(len, fragments)):  # typical of numbered photographs, not of video
        return tracks
    starts = [min(fragment) for fragment in fragments]
    successors: dict[int, list[int]] = {}
    predecessors: dict[int, list[int]] = {}
    for earlier, fragment in enumerate(fragments):
        end = max(fragment)
        for later in range(bisect_right(starts, end), bisect_right(starts, end + MAX_FRAGMENT_GAP + 1)):
            matches = successors.setdefault(earlier, [])
            # A fragment that starts after a match has ended may continue that match instead.
            if matches and starts[later] > max(fragments[matches[0]]):
                break
            if _can_continue(frames, fragment, fragments[later]):
                matches.append(later)
                predecessors.setdefault(later, []).append(earlier)
    for earlier, matches in reversed(successors.items()):
        if len(matches) == 1 and predecessors[matches[0]] == [earlier]:
            fragments[earlier].update(fragments[matches[0]])
            fragments[matches[0]].clear()
    return [track for track in tracks if track]


def _cut_at_jumps(frames: Sequence[Frame], track: Track) -> list[Track]:
    """Split an unnamed `track` where it skips frames in which the clip's only object is somewhere else."""
    parts: list[Track] = []
    previous_index = None
    for index, box in track.items():
        span = frames[index if previous_index is None else previous_index : index + 1]
        if not parts or (not box.track and len(span) > 2 and all(len(frame.boxes) == 1 for frame in span)):
            parts.append({})
        parts[-1][index], previous_index = box, index
    return parts


def _can_continue(frames: Sequence[Frame], earlier: Track, later: Track) -> bool:
    """Return whether the object of the track `earlier` can have moved to the start of the track `later`."""
    last_index, first_index = next(reversed(earlier)), next(iter(later))
    last_box, first_box = earlier[last_index], later[first_index]
    elapsed = frames[first_index].number - frames[last_index].number
    min_size, max_size = sorted((last_box.size, first_box.size))
    is_alone = all(
        sum(box.class_id == last_box.class_id for box in frames[index].boxes) == 1
        for index in (last_index, first_index)
    )
    # Among others of its class, an object is identified by proximity alone.
    fraction = SPEED_FRACTION * elapsed + SINGLE_BOX_RADIUS_FRACTION if is_alone else RADIUS_FRACTION
    distance = abs(box_centre(first_box.corners) - box_centre(last_box.corners))
    return (
        last_box.class_id == first_box.class_id
        and (elapsed > 1 or min(len(earlier), len(later)) > MAX_AGE_FRAMES)  # not consecutive photographs
        and max_size <= MAX_FRAGMENT_SIZE_RATIO * min_size
        and distance <= RADIUS_IN_BOX_SIZES * max_size + fraction * frames[last_index].width
    )


def _score_candidates(
    frames: Sequence[Frame], track: Track, index: int, boxes: Sequence[tuple[Box, complex]]
) -> Iterator[tuple[float, Box]]:
    """Yield (cost, box) for each of the (box, centre) pairs that could continue `track` at `index`."""
    reversed_indices = reversed(track)
    last_index, previous_index = next(reversed_indices), next(reversed_indices, None)
    last_box, frame, last_frame = track[last_index], frames[index], frames[last_index]
    last_centre = predicted_centre = box_centre(last_box.corners)
    if previous_index is not None:
        velocity = (last_centre - box_centre(track[previous_index].corners)) / (
            last_frame.number - frames[previous_index].number
        )
        predicted_centre += velocity * (frame.number - last_frame.number)
    is_single_box = len(frame.boxes) == len(last_frame.boxes) == index - last_index == 1
    radius = RADIUS_IN_BOX_SIZES * last_box.size + frame.width * (
        SINGLE_BOX_RADIUS_FRACTION if is_single_box else RADIUS_FRACTION
    )
    for box, centre in boxes:
        if (
            distance := min(abs(centre - last_centre), abs(centre - predicted_centre))
        ) < radius and box.size * last_box.size > 0:
            size_change = abs(math.log(box.size / last_box.size, MAX_SIZE_RATIO))
            if size_change <= 1:
                yield distance / radius + 0.1 * size_change + 0.1 * (index - last_index), box
