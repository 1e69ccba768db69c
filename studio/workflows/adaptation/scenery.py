"""Telling scenery from real targets: scenery stays at the same pixels for longer than a drone can."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from studio.capture.footage.backgrounds import read_view_pixels
from studio.capture.footage.decoding import read_frames_at
from studio.capture.footage.records import FootageView, Segment
from studio.dataset.boxes import box_centres, box_max_side, box_max_sides
from studio.dataset.media.images import ImageArray, convert_to_grey
from studio.inference.video.survey import Snapshot, SurveyedObject
from studio.jobs import Job
from studio.models.thresholds import Thresholds

REFERENCE_FRACTIONS = (0.02, 0.5, 0.98)  # of a segment's duration
TEMPLATE_MARGIN_PX, MAX_SHIFT_PX, MIN_CORRELATION = 2, 1, 0.8
NEARBY_S = 30
SKYLINE_MARGIN = 0.02  # of the height
MIN_ISOLATED_FRACTION = 0.5
SUSPICIOUS_SCORE = 0.6  # relative to the threshold
# A hovering drone drifts by a fraction of its size, so a smaller one can stay on its pixels for longer.
HOVER_PX_S, MIN_HOVER_S, MAX_HOVER_S = 240, 15, 300


def is_isolated(surveyed: SurveyedObject) -> bool:
    return surveyed.isolated_fraction >= MIN_ISOLATED_FRACTION


def is_near_sky(view: FootageView, x: float, y: float) -> bool:
    """Return whether (`x`, `y`) is not clearly below the skyline. A view without one may be all sky."""
    column = min(max(int(x / view.width * len(view.skyline)), 0), len(view.skyline) - 1)
    return not any(view.skyline) or y / view.height < view.skyline[column] + SKYLINE_MARGIN


class SceneryTest:
    """Compares objects with frames from all of `segments`, which are decoded on first use."""

    def __init__(self, segments: Sequence[Segment], job: Job) -> None:
        self._segments, self._job = segments, job

    @cached_property
    def _references(self) -> dict[str, list[tuple[float, ImageArray]]]:
        """The (time, grey image) pairs of each view, by its key."""
        references: dict[str, list[tuple[float, ImageArray]]] = {}
        for segment in self._segments:
            times_s = [segment.start_s + fraction * segment.duration_s for fraction in REFERENCE_FRACTIONS]
            for frame in read_frames_at(segment.view.path, times_s):
                self._job.raise_if_stopping()
                grey = convert_to_grey(read_view_pixels(segment.view, frame.to_bgr()))
                references.setdefault(segment.view.key, []).append((frame.time_s, grey))
        return references

    def is_scenery(self, surveyed: SurveyedObject, segment: Segment, thresholds: Thresholds) -> bool:
        """Return whether `surveyed`, from `segment`, is certainly neither a drone nor a bird."""
        snapshot = surveyed.snapshots[-1]
        if surveyed.has_moved or not _is_at_same_position(surveyed):
            return False
        template = _Template(snapshot)
        nearby_frames = [
            grey
            for time_s, grey in self._references.get(segment.view.key, [])
            if abs(time_s - snapshot.time_s) <= NEARBY_S
        ]
        if not nearby_frames or not all(map(template.is_match, nearby_frames)):
            return False
        is_suspicious = surveyed.confidence >= SUSPICIOUS_SCORE * thresholds.get_threshold(
            surveyed.class_name
        )
        if (is_isolated(surveyed) and is_near_sky(segment.view, *snapshot.box[:2])) or (
            is_suspicious and surveyed.class_name == "bird"
        ):  # it may be perching
            min_span_s: float = MAX_HOVER_S
        else:
            min_span_s = is_suspicious * max(HOVER_PX_S / box_max_side(snapshot.box), MIN_HOVER_S)
        times_by_view = (
            [time_s for time_s, grey in references if template.is_match(grey)]
            for references in self._references.values()
        )
        return sum(max(times_s) - min(times_s) for times_s in times_by_view if times_s) >= min_span_s


def _is_at_same_position(surveyed: SurveyedObject) -> bool:
    boxes = np.array(surveyed.boxes)
    return bool(np.ptp(box_centres(boxes), axis=0).max() <= max(box_max_sides(boxes).max(), 5))


class _Template:
    """The grey pixels of the object of `snapshot`, and the window of a frame in which they are searched."""

    def __init__(self, snapshot: Snapshot) -> None:
        (origin_x, origin_y), (x1, y1, x2, y2) = snapshot.origin, snapshot.box
        left, top = max(int(x1) - TEMPLATE_MARGIN_PX, origin_x), max(int(y1) - TEMPLATE_MARGIN_PX, origin_y)
        right, bottom = math.ceil(x2) + TEMPLATE_MARGIN_PX, math.ceil(y2) + TEMPLATE_MARGIN_PX
        self._pixels = convert_to_grey(snapshot.image)[
            top - origin_y : bottom - origin_y, left - origin_x : right - origin_x
        ]
        self._rows = slice(max(top - MAX_SHIFT_PX, 0), bottom + MAX_SHIFT_PX)
        self._columns = slice(max(left - MAX_SHIFT_PX, 0), right + MAX_SHIFT_PX)

    def is_match(self, grey: ImageArray) -> bool:
        """Return whether the frame `grey` shows the object at the same position."""
        pixels, window = self._pixels, grey[self._rows, self._columns]
        if not pixels.size or np.less(window.shape, pixels.shape).any() or pixels.min() == pixels.max():
            return False
        return bool(cv2.matchTemplate(window, pixels, cv2.TM_CCOEFF_NORMED).max() >= MIN_CORRELATION)
