"""A tracklet: one object that is being followed, whether or not it will be confirmed as a track."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_centre, clip_corners
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.video.camera_motion import Similarity
from studio.inference.video.history import MIN_REFERENCE_AGE_S, FrameHistory
from studio.inference.video.localization import (
    Measurement,
    SearchWindow,
    extract_template,
    is_static,
    match_template,
    shift_box,
)
from studio.inference.video.records import PATCH_CONTEXT_RATIO, PATCH_PX, TrackEvidence

MAX_SAMPLE_COUNT, MAX_SCORE_COUNT = 300, 40
MIN_RADIUS_PX, MAX_WINDOW_RADIUS_PX = 5, 80
MAX_SPEED_WIDTHS, MAX_SPEED_SIZES = 1.0, 40  # per second, for a target whose velocity is not yet known
MAX_PREDICTION_S = 1.0
EXACT_CORRELATION, MIN_CORRELATION = 0.93, 0.7
SIZE_TOLERANCE, CONTRAST_TOLERANCE, POLARITY_TOLERANCE = math.log(2.5), math.log(3), 1.6
MAX_SIZE_RATIO, MOTION_SIZE_WEIGHT = 1.7, 0.25
SIZE_WEIGHT, MAX_GROWTH_PER_S = 0.3, 2.0
BOX_RATIO_RANGE = (1.15, 1.7)  # below which a difference is taken as the network's error
MAX_COST = 1.5
MIN_TRAVEL_PX, MIN_TRAVEL_SIZES = 5, 1.0
MIN_FLIGHT_SPEED = 2.0  # sizes per second, which swaying foliage does not sustain
HIT_RELATIVE_SCORE, HIT_PEAK_SHARE = 0.3, 0.3


class _Sample(NamedTuple):
    time_s: float
    centre: complex  # without the camera's motion
    size: tuple[float, float]
    patch: ImageArray
    is_isolated: bool


class _Score(NamedTuple):
    time_s: float
    scores: NDArray[np.float64]
    size: float


class Tracklet:
    """`verified_s` is the last time at which its flight or a network showed that it is not on scenery."""

    def __init__(self, history: FrameHistory, measurement: Measurement, relative_score: float | None) -> None:
        self.start_s = self.measured_s = self.searched_s = self.verified_s = history.time_s
        self.scored_s = -math.inf
        self.measurement = measurement
        self._extent = _get_extent(measurement.box)  # the smoothed width + height * 1j
        self.relative_score = relative_score  # of the recent crops, or None before the first one
        self.miss_count = self.failed_score_count = self.score_count = 0
        self.has_moved = self.is_bird = False
        self.margin = 0.0  # the log-odds by which the last decision exceeded its threshold
        self._peak_score = 0.0
        self.keyframes: deque[tuple[float, Corners]] = deque()
        self._position = self._anchor = measurement.centroid
        self._camera_shift, self._velocity = 0j, 0j
        self._error = 0.0
        self._contrast = measurement.contrast
        self._frame_height, self._frame_width = history.grey.shape
        self._frame_side = max(history.grey.shape)
        self._template = extract_template(history.grey, measurement)
        self._samples: deque[_Sample] = deque(maxlen=MAX_SAMPLE_COUNT)
        self._box_ratios: deque[tuple[float, float]] = deque(maxlen=MAX_SCORE_COUNT)
        self._box_scales = [1.0, 1.0]
        self._scores: list[_Score] = []
        self._record(history, measurement)

    @property
    def size(self) -> float:
        return max(self._extent.real, self._extent.imag)

    @property
    def sample_count(self) -> int:
        return len(self._samples)

    @property
    def is_isolated(self) -> bool:
        return self.measurement.cue == "contrast"

    @property
    def isolated_share(self) -> float:
        return sum(sample.is_isolated for sample in self._samples) / len(self._samples)

    @property
    def score_sizes(self) -> NDArray[np.float64]:
        return np.array([score.size for score in self._scores])

    def apply_camera_motion(self, transform: Similarity) -> None:
        position = transform.apply(self._position)
        self._camera_shift += position - self._position
        self._position = position

    def predict_centroid(self, time_s: float) -> complex:
        return self._position + self._velocity * min(time_s - self.measured_s, MAX_PREDICTION_S)

    def predict_box(self, time_s: float) -> Corners:
        return shift_box(self.measurement.box, self.predict_centroid(time_s) - self.measurement.centroid)

    def is_out_of_view(self, time_s: float) -> bool:
        centroid = self.predict_centroid(time_s)
        return not (0 <= centroid.real <= self._frame_width and 0 <= centroid.imag <= self._frame_height)

    def compute_radius(self, time_s: float) -> float:
        """Return how far from its predicted position the target may be at `time_s`."""
        gap_s = time_s - self.measured_s
        if len(self._samples) == 1:
            speed = max(MAX_SPEED_WIDTHS * self._frame_side, MAX_SPEED_SIZES * self.size)
        else:
            speed = 0.5 * abs(self._velocity) + 6 * self.size
        radius = MIN_RADIUS_PX + 0.4 * self.size + 2.5 * self._error + speed * gap_s
        return min(radius, self.size + self._frame_side / 4)

    def find_candidates(self, history: FrameHistory) -> list[Measurement]:
        """Return where the target may be in the current frame, by the most reliable cue that finds it."""
        time_s = self.searched_s = history.time_s
        centroid = self.predict_centroid(time_s)
        radius = min(self.compute_radius(time_s), max(MAX_WINDOW_RADIUS_PX, 2 * self.size))
        window = SearchWindow(history, centroid, radius, self.size)
        if blobs := self._filter_plausible(window.find_isolated_blobs(self._contrast or math.inf), history):
            return blobs
        match = match_template(history.grey, self._template, centroid, radius)
        if match and self._is_scenery(match[0], history):
            match = None
        if match and match[1] > EXACT_CORRELATION:
            return [match[0]]
        if blobs := self._filter_plausible(window.find_moving_blobs(), history):
            return [self._restore_size(blob) for blob in blobs]
        return [match[0]] if match and match[1] > MIN_CORRELATION and not self.miss_count else []

    def _restore_size(self, blob: Measurement) -> Measurement:
        """Return `blob` with nearly the usual size, since it may lack a part, or include moving foliage."""
        centre = box_centre(blob.box)
        half_size = (self._extent + MOTION_SIZE_WEIGHT * (_get_extent(blob.box) - self._extent)) / 2
        box = shift_box((-half_size.real, -half_size.imag, half_size.real, half_size.imag), centre)
        return replace(blob, box=clip_corners(box, self._frame_width, self._frame_height) or blob.box)

    def _filter_plausible(self, blobs: list[Measurement], history: FrameHistory) -> list[Measurement]:
        """Return the `blobs` that may be the target."""
        return [
            blob
            for blob in blobs
            if blob.size < MAX_SIZE_RATIO * (self.size + 2)
            and self.compute_cost(blob, history.time_s) < MAX_COST
            and not self._is_scenery(blob, history)
        ]

    def _is_scenery(self, measurement: Measurement, history: FrameHistory) -> bool:
        """Return whether `measurement` is a static object where the target cannot have been before."""
        is_slow = abs(self._velocity) * MIN_REFERENCE_AGE_S < self.size + 2
        is_continuous = is_slow or (
            measurement.cue == "contrast" and self.is_isolated and not self.miss_count
        )
        if measurement.cue == "motion" or (is_continuous and self._is_predicted(measurement, history.time_s)):
            return False
        return is_static(history, measurement.box, self._contrast)

    def _is_predicted(self, measurement: Measurement, time_s: float) -> bool:
        innovation = abs(measurement.centroid - self.predict_centroid(time_s))
        return innovation < 1.5 + 0.25 * self.size + 0.3 * abs(measurement.centroid - self._position)

    def compute_cost(self, measurement: Measurement, time_s: float) -> float:
        """Return the squared, normalized difference between `measurement` and the prediction."""
        cost = (abs(measurement.centroid - self.predict_centroid(time_s)) / self.compute_radius(time_s)) ** 2
        cost += (math.log((measurement.size + 2) / (self.size + 2)) / SIZE_TOLERANCE) ** 2
        if measurement.contrast and self._contrast:
            cost += (math.log(measurement.contrast / self._contrast) / CONTRAST_TOLERANCE) ** 2
        if measurement.cue == "contrast" and self.is_isolated:
            cost += ((measurement.polarity - self.measurement.polarity) / POLARITY_TOLERANCE) ** 2
        return cost

    def add_measurement(self, history: FrameHistory, measurement: Measurement) -> None:
        if history.has_references:
            self._update_travel(measurement, history.time_s)
        else:  # the camera's motion is unknown, so the displacement says nothing about the target
            self._camera_shift += measurement.centroid - self._position
        self._update_velocity(measurement, history.time_s)
        if measurement.cue != "template":
            step = SIZE_WEIGHT * (_get_extent(measurement.box) - self._extent)
            limit = MAX_GROWTH_PER_S * self.size * (history.time_s - self.measured_s)
            self._extent += step * min(1, limit / max(abs(step), 1e-9))
            self._template = extract_template(history.grey, measurement)
        if measurement.contrast:
            self._contrast += (0.3 if self._contrast else 1) * (measurement.contrast - self._contrast)
        self.measurement, self._position = measurement, measurement.centroid
        self.measured_s, self.miss_count = history.time_s, 0
        self._record(history, measurement)

    def _update_travel(self, measurement: Measurement, time_s: float) -> None:
        """Count smooth motion against the background as proof that the tracklet is not on scenery."""
        if self.miss_count or measurement.cue == "network" or not self._is_predicted(measurement, time_s):
            self._anchor += measurement.centroid - self._position  # a jump may be to another object
            return
        centre = measurement.centroid - self._camera_shift
        if abs(centre - self._anchor) > max(MIN_TRAVEL_PX, MIN_TRAVEL_SIZES * self.size):
            self._anchor, self.has_moved = centre, True
            if measurement.cue == "contrast" or abs(self._velocity) > MIN_FLIGHT_SPEED * (
                self.size + MIN_TRAVEL_PX
            ):
                self.verified_s, self.failed_score_count = time_s, 0

    def _update_velocity(self, measurement: Measurement, time_s: float) -> None:
        gap_s = time_s - self.measured_s
        velocity = (measurement.centroid - self._position) / gap_s
        innovation = abs(measurement.centroid - self.predict_centroid(time_s))
        if len(self._samples) == 1:
            self._velocity, self._error = velocity, 0.15 * innovation
        else:
            self._velocity += min(0.3 + 3 * gap_s, 1) * (velocity - self._velocity)
            self._error += 0.2 * (min(innovation, self._error + self.size + MIN_RADIUS_PX) - self._error)

    def correct_box(self, history: FrameHistory, measurement: Measurement) -> None:
        """Replace the current frame's measurement by a network's, without treating the change as motion."""
        shift = measurement.centroid - self._position
        self._camera_shift += shift
        self.measurement, self._position = measurement, measurement.centroid
        self._extent = _get_extent(measurement.box)
        self._template = extract_template(history.grey, measurement)
        self.keyframes[-1] = history.time_s, measurement.box

    def add_detection(self, box: Corners) -> None:
        """Record how much larger a network's `box` is than the current measurement."""
        detected, measured = _get_extent(box), _get_extent(self.measurement.box)
        self._box_ratios.append((detected.real / measured.real, detected.imag / measured.imag))
        ratios = np.median(self._box_ratios, axis=0).clip(max=BOX_RATIO_RANGE[1])
        self._box_scales = np.where(ratios < BOX_RATIO_RANGE[0], 1, ratios).tolist()

    def complete_box(self, box: Corners) -> Corners:
        """Return `box`, enlarged to include the faint parts that only the network sees, such as rotors."""
        extent, (scale_x, scale_y) = _get_extent(box), self._box_scales
        margin_x, margin_y = extent.real * (scale_x - 1) / 2, extent.imag * (scale_y - 1) / 2
        return (
            max(box[0] - margin_x, 0),
            max(box[1] - margin_y, 0),
            min(box[2] + margin_x, self._frame_width),
            min(box[3] + margin_y, self._frame_height),
        )

    def add_scores(self, time_s: float, scores: NDArray[np.float64], relative_score: float) -> None:
        """Record the main network's `scores`. Those of the smallest views are dropped first."""
        self._scores.append(_Score(time_s, scores, self.size))
        if len(self._scores) > MAX_SCORE_COUNT:
            del self._scores[int(self.score_sizes[: MAX_SCORE_COUNT // 2].argmin())]
        self.score_count += 1
        previous = self.relative_score or 0
        self.relative_score = previous + max(1 / self.score_count, 0.25) * (relative_score - previous)
        self.failed_score_count += 1
        self._peak_score = max(self._peak_score, self.relative_score)
        if relative_score >= max(HIT_RELATIVE_SCORE, HIT_PEAK_SHARE * self._peak_score):
            self.verified_s, self.failed_score_count = time_s, 0

    def drop_unverified_boxes(self) -> None:
        while self.keyframes[-1][0] > self.verified_s:
            self.keyframes.pop()

    def build_evidence(self) -> TrackEvidence:
        times_s, centres, sizes, patches, _ = zip(*self._samples, strict=True)
        return TrackEvidence(
            np.array(times_s),
            np.array(centres, complex).view(float).reshape(-1, 2),
            np.array(sizes, float),
            np.array(patches),
            np.array([score.time_s for score in self._scores]),
            np.array([score.scores for score in self._scores]),
        )

    def _record(self, history: FrameHistory, measurement: Measurement) -> None:
        x1, y1, x2, y2 = measurement.box
        patch = crop_patch(history.grey, measurement.centroid, self.size)
        centre = measurement.centroid - self._camera_shift
        self._samples.append(_Sample(history.time_s, centre, (x2 - x1, y2 - y1), patch, self.is_isolated))
        self.keyframes.append((history.time_s, measurement.box))


def _get_extent(box: Corners) -> complex:
    return complex(box[2] - box[0], box[3] - box[1])


def crop_patch(grey: ImageArray, centre: complex, max_side: float) -> ImageArray:
    """Return the patch of `TrackEvidence` for a target at `centre`. Pixel (0, 0) is at 0.5 + 0.5j."""
    extent = max(round(PATCH_CONTEXT_RATIO * max_side), PATCH_PX)
    patch = cv2.getRectSubPix(grey, (extent, extent), (centre.real - 0.5, centre.imag - 0.5))
    return np.asarray(cv2.resize(patch, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_AREA), np.uint8)
