"""The allocation of a footage campaign's images to sequences. It does not depend on the image count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from studio.capture.footage.backgrounds import get_window_duration_s
from studio.capture.footage.records import Segment
from studio.capture.footage.tiles import list_tiles

# With many views the sequences are shorter, so that a small campaign covers them all.
MIN_SEQUENCE_IMAGES, MAX_SEQUENCE_IMAGES, IMAGES_PER_ROUND = 4, 16, 64
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2  # its multiples cover the unit interval evenly


@dataclass(frozen=True)
class SequenceSpec:
    """The images `steps` of sequence `number`, which share their actors and the frames of `window`.

    `window` is a short part of `segment`.
    """

    number: int
    segment: Segment
    window: Segment
    steps: range


def build_schedule(segments: Sequence[Segment], image_count: int, seed: int) -> list[SequenceSpec]:
    """Return the sequences of the first `image_count` images.

    The sequences alternate between the views, and their windows spread evenly over each view's `segments`.
    """
    segments_by_view: dict[str, list[Segment]] = {}
    for segment in segments:
        segments_by_view.setdefault(segment.view.key, []).append(segment)
    groups, specs = list(segments_by_view.values()), list[SequenceSpec]()
    sequence_length = min(max(IMAGES_PER_ROUND // len(groups), MIN_SEQUENCE_IMAGES), MAX_SEQUENCE_IMAGES)
    while image_count > 0:
        round_index, group_index = divmod(len(specs), len(groups))
        segment, window = _select_window(
            groups[group_index], (round_index + seed % 1000 + 1) * _GOLDEN_RATIO % 1
        )
        tile_count = len(list_tiles(window.view))
        count = min(math.ceil(sequence_length / tile_count) * tile_count, image_count)
        specs.append(SequenceSpec(len(specs), segment, window, range(count)))
        image_count -= count
    return specs


def _select_window(segments: Sequence[Segment], fraction: float) -> tuple[Segment, Segment]:
    """Return the segment at `fraction` of the total duration of `segments`, and its short part there."""
    offset_s = fraction * sum(segment.duration_s for segment in segments)
    for segment in segments:
        if offset_s < segment.duration_s:
            break
        offset_s -= segment.duration_s
    duration_s = min(get_window_duration_s(segment.view), 0.8 * segment.duration_s)
    start_s = segment.start_s + offset_s / segment.duration_s * (segment.duration_s - duration_s)
    return segment, segment.model_copy(update={"start_s": start_s, "end_s": start_s + duration_s})
