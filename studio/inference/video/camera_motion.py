"""Camera motion between frames, from sparse optical flow. Points are complex numbers, x + yj."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray

THUMBNAIL_PX = 512
# The remaining lengths are pixels of the thumbnail.
FEATURE_CELL_PX, MAX_FEATURE_COUNT, MIN_CORNER_RESPONSE = 20, 60, 3e-4
MIN_INLIER_COUNT, MIN_INLIER_SHARE, INLIER_PX = 6, 0.3, 0.7
MIN_SPREAD_SHARE = 0.3  # of the width: features that are closer together may all lie on one target
STATIC_PX, MIN_STATIC_SHARE = 0.15, 0.4
KEYFRAME_INTERVAL_S, MAX_KEYFRAME_SHIFT_PX = 1.0, 20
CUT_DIFFERENCE, CUT_RATIO = 10, 4  # grey levels, and relative to the previous frame's difference
MIN_LOST_SHARE, MIN_CUT_SHARE = 0.06, 0.3  # of the pixels, more than a near target changes


@dataclass(frozen=True)
class Similarity:
    """The transform z -> `factor` * z + `shift`: a rotation, a uniform scaling and a translation."""

    factor: complex = 1
    shift: complex = 0

    def apply(self, point: complex) -> complex:
        return self.factor * point + self.shift

    def chain(self, following: Self) -> Self:
        """Return the transform that applies `self`, then `following`."""
        return type(self)(following.factor * self.factor, following.apply(self.shift))

    def invert(self) -> Self:
        return type(self)(1 / self.factor, -self.shift / self.factor)

    def to_matrix(self) -> NDArray[np.float64]:
        factor, shift = self.factor, self.shift
        return np.array(
            [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]], float
        )


IDENTITY = Similarity()


@dataclass(frozen=True)
class CameraMotion:
    """`transform` maps the previous frame to the current one. It is the identity unless `measured`.

    `featureless` means that there is too little texture to tell, as in a clear sky, and `lost` that the
    background moved in a way that could not be measured, as in a fast pan.
    """

    status: Literal["measured", "featureless", "lost", "cut"]
    transform: Similarity = IDENTITY


class CameraMotionEstimator:
    """Matches each frame with a recent keyframe, so that errors do not accumulate from frame to frame."""

    def __init__(self, width: int, height: int) -> None:
        self._scale = 2 ** max(math.ceil(math.log2(max(width, height) / THUMBNAIL_PX)), 0)
        self._size = max(width // self._scale, 1), max(height // self._scale, 1)
        self._keyframe = self._previous = np.zeros(self._size[::-1], np.uint8)
        self._keyframe_time_s = -math.inf
        self._features = np.zeros(0, np.complex64)
        self._pose = self._step = IDENTITY  # from the keyframe, and from the frame before, to `_previous`
        self._difference = math.inf

    def estimate_motion(self, time_s: float, grey: ImageArray) -> CameraMotion:
        thumbnail = grey
        for _ in range(self._scale.bit_length() - 1):  # halving twice is much faster than quartering once
            width, height = (max(side // 2, 1) for side in thumbnail.shape[::-1])
            cropped = thumbnail[: 2 * height, : 2 * width]
            thumbnail = np.asarray(
                cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA), np.uint8
            )
        pose = self._estimate_pose(thumbnail) if len(self._features) >= MIN_INLIER_COUNT else None
        difference = float(cv2.meanStdDev(cv2.subtract(thumbnail, self._previous, dtype=cv2.CV_16S))[1][0, 0])
        is_keyframe_due = time_s - self._keyframe_time_s >= KEYFRAME_INTERVAL_S
        if pose is not None:
            self._step, self._pose = self._pose.invert().chain(pose), pose
            motion = CameraMotion("measured", Similarity(self._step.factor, self._step.shift * self._scale))
            is_keyframe_due |= abs(pose.shift) > MAX_KEYFRAME_SHIFT_PX
        elif difference < CUT_DIFFERENCE or self._compute_changed_share(thumbnail) < MIN_LOST_SHARE:
            self._step, motion = IDENTITY, CameraMotion("featureless")
            is_keyframe_due |= (
                len(self._features) >= MIN_INLIER_COUNT and self._keyframe_time_s < time_s - 0.2
            )
        else:
            self._step, is_keyframe_due = IDENTITY, True
            is_sudden = difference > CUT_RATIO * self._difference
            motion = CameraMotion(
                "cut" if is_sudden and self._compute_changed_share(thumbnail) > MIN_CUT_SHARE else "lost"
            )
        if is_keyframe_due:
            self._keyframe, self._keyframe_time_s, self._pose = thumbnail, time_s, IDENTITY
            self._features = _find_features(thumbnail)
        self._previous, self._difference = thumbnail, difference if self._previous.any() else math.inf
        return motion

    def _compute_changed_share(self, thumbnail: ImageArray) -> float:
        return float(np.mean(cv2.absdiff(thumbnail, self._previous) > CUT_DIFFERENCE))

    def _estimate_pose(self, thumbnail: ImageArray) -> Similarity | None:
        """Return the transform from the keyframe to `thumbnail`, or None if the features do not agree."""
        expected = self._pose.chain(self._step)
        guesses = (expected.factor * self._features + expected.shift).astype(np.complex64)
        points, statuses, _ = cv2.calcOpticalFlowPyrLK(
            self._keyframe,
            thumbnail,
            _to_pairs(self._features),
            _to_pairs(guesses),
            winSize=(16, 16),
            maxLevel=3,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        is_found = statuses.ravel() > 0
        sources, targets = self._features[is_found], points.view(np.complex64).ravel()[is_found]
        # A static background takes precedence over traffic, water or a flock that moves coherently.
        is_static = np.abs(targets - sources) < STATIC_PX
        if self._is_consensus(sources[is_static], MIN_STATIC_SHARE):
            return IDENTITY
        if len(sources) < MIN_INLIER_COUNT:
            return None
        matrix, is_inlier = cv2.estimateAffinePartial2D(
            _to_pairs(sources), _to_pairs(targets), ransacReprojThreshold=INLIER_PX, maxIters=100
        )
        if matrix is None or not self._is_consensus(sources[is_inlier.ravel() > 0], MIN_INLIER_SHARE):
            return None
        pose = Similarity(complex(*matrix[:, 0]), complex(*matrix[:, 2]))
        return pose if 0.5 < abs(pose.factor) < 2 else None

    def _is_consensus(self, inliers: NDArray[np.complex64], min_share: float) -> bool:
        if len(inliers) < max(MIN_INLIER_COUNT, min_share * len(self._features)):
            return False
        return math.hypot(np.ptp(inliers.real), np.ptp(inliers.imag)) >= MIN_SPREAD_SHARE * self._size[0]


def _find_features(thumbnail: ImageArray) -> NDArray[np.complex64]:
    """Return the strongest corner of each grid cell that has one, so that no object has many features."""
    row_count, column_count = (side // FEATURE_CELL_PX for side in thumbnail.shape)
    response = cv2.cornerMinEigenVal(thumbnail, 5)[
        : row_count * FEATURE_CELL_PX, : column_count * FEATURE_CELL_PX
    ]
    blocks = response.reshape(row_count, FEATURE_CELL_PX, column_count, FEATURE_CELL_PX).swapaxes(1, 2)
    cells = blocks.reshape(row_count, column_count, FEATURE_CELL_PX**2)
    rows, columns = np.nonzero(cells.max(axis=2) > MIN_CORNER_RESPONSE)
    y, x = np.divmod(cells[rows, columns].argmax(axis=1), FEATURE_CELL_PX)
    features = (columns * FEATURE_CELL_PX + x + 1j * (rows * FEATURE_CELL_PX + y)).astype(np.complex64)
    return features[np.linspace(0, len(features) - 1, min(len(features), MAX_FEATURE_COUNT)).astype(int)]


def _to_pairs(points: NDArray[np.complex64]) -> NDArray[np.float32]:
    return points.view(np.float32).reshape(-1, 2)
