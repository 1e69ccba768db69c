"""The plain data that the tracking pipeline exchanges. Coordinates are pixels of the submitted frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from studio.dataset.records import Corners

PATCH_PX = 24
PATCH_CONTEXT_RATIO = 2.0

Polygon = Sequence[tuple[float, float]]  # at least three (x, y) vertices
EventState = Literal["confirmed", "ended"]


class TrackBox(NamedTuple):
    frame_index: int
    time_s: float
    box: Corners


@dataclass(frozen=True)
class Track:
    """A confirmed track. Ids count from 1 in each pipeline, in the order of confirmation.

    `boxes` has one entry for every submitted frame from `start_s` to `end_s`, limited to the pipeline's last
    `history_s` seconds. It is never empty.
    """

    id: int
    class_name: str
    confidence: float
    start_s: float
    end_s: float
    boxes: tuple[TrackBox, ...]


@dataclass(frozen=True)
class TrackEvent:
    """Each track has one `confirmed` event, then one `ended` event with its final class and boxes."""

    state: EventState
    track: Track


@dataclass(frozen=True)
class LiveBox:
    """The current box of a confirmed track that has not ended."""

    track_id: int
    class_name: str
    confidence: float
    box: Corners


@dataclass(frozen=True)
class TrackingUpdate:
    boxes: tuple[LiveBox, ...] = ()
    events: tuple[TrackEvent, ...] = ()


@dataclass(frozen=True)
class TrackEvidence:
    """The measurements of one track, confirmed or not, from which its class is decided.

    The first four arrays have one row per frame in which the target was localized, so `times_s` may have
    gaps. `centres` exclude the camera's motion where the background allows it to be estimated. `sizes` are
    (width, height). `patches` are grey, `PATCH_PX` square and centred on the target; each covers
    `PATCH_CONTEXT_RATIO` times the target's smoothed max side, and at least `PATCH_PX` pixels of the frame.
    `scores` has one row per entry of `score_times_s`, and the detector's confidence per class id.
    """

    times_s: NDArray[np.float64]
    centres: NDArray[np.float64]
    sizes: NDArray[np.float64]
    patches: NDArray[np.uint8]
    score_times_s: NDArray[np.float64]
    scores: NDArray[np.float64]
