"""Features of a track's shape change and trajectory, for the track classifier.

Both sets are functions of timestamps, not of frame numbers, so frames may be dropped. Neither describes the
background, the position in the image or the camera's motion, which indicate the site rather than the class.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from studio.inference.video.records import PATCH_CONTEXT_RATIO, PATCH_PX, TrackEvidence

Features = NDArray[np.float64]

MIN_DURATION_S, MAX_DURATION_S = 0.4, 4.0
MAX_FRAME_RATE = 32  # faster video is subsampled
MIN_ROW_COUNT = 6
MAX_SHAPE_INTERVAL_S = 0.11  # a longer frame interval cannot resolve a wing beat
MIN_CONTRAST, MIN_CONTRAST_TO_CLUTTER = 4, 5  # the former in grey levels
LAGS_S = np.array([0.04, 0.08, 0.13, 0.2, 0.3, 0.45])
FREQUENCIES_HZ = np.arange(1.5, 15.1, 0.5)
_MAX_LAG_S = 0.7
_LAG_GRID_S = np.linspace(0, _MAX_LAG_S, 85)
_TAPERED_COSINES = np.cos(2 * np.pi * FREQUENCIES_HZ[:, None] * _LAG_GRID_S) * np.cos(
    np.pi / 2 * _LAG_GRID_S / _MAX_LAG_S
)
_DETREND_SIGMA_S, _VELOCITY_SIGMA_S = 0.15, 0.12

_Y, _X = (np.indices((PATCH_PX, PATCH_PX), np.float32) - (PATCH_PX - 1) / 2).reshape(2, -1)
_IS_BORDER = np.maximum(np.abs(_X), np.abs(_Y)) > 0.4 * PATCH_PX
_PLANE_BASIS = np.array([np.ones_like(_X), _X, _Y])
_PLANE_FIT = np.linalg.pinv(_PLANE_BASIS[:, _IS_BORDER])
# Negligible weights are set to 0 here and below, because arithmetic on subnormal numbers is slow.
_WINDOW = np.exp(-((np.hypot(_X, _Y) / (0.4 * PATCH_PX)) ** 6)).round(3)
_MOMENT_BASIS = np.column_stack([np.ones_like(_X), _X, _Y, _X**2, _Y**2, _X * _Y, _X**2 * _Y])


def compute_shape_features(evidence: TrackEvidence) -> Features | None:
    """Return how much, how fast and how periodically the target's silhouette changes.

    Return None if too few patches show the target against a plain background.
    """
    rows = _select_rows(evidence.times_s)
    if len(rows) < MIN_ROW_COUNT:
        return None
    silhouettes, signal_to_clutter = _extract_silhouettes(evidence.patches[rows])
    is_clear = signal_to_clutter >= MIN_CONTRAST_TO_CLUTTER
    times_s, silhouettes = evidence.times_s[rows][is_clear], silhouettes[is_clear]
    if (
        not _is_long_enough(times_s)
        or (interval_s := _get_quantiles(np.diff(times_s))) > MAX_SHAPE_INTERVAL_S
    ):
        return None

    raw_moments = np.square(silhouettes) @ _MOMENT_BASIS
    centre_x, centre_y, xx, yy, xy, xxy = (raw_moments[:, 1:] / raw_moments[:, :1]).T
    variance_x, variance_y = xx - centre_x**2 + 0.1, yy - centre_y**2 + 0.1
    covariance = xy - centre_x * centre_y
    curvature = xxy - centre_y * xx - 2 * centre_x * covariance  # its sign tells raised from lowered wings
    radius = np.sqrt(_get_quantiles(variance_x + variance_y))
    moments = np.column_stack(
        [
            *(np.log([raw_moments[:, 0], variance_x, variance_y]) / 2),
            covariance / np.sqrt(variance_x * variance_y),
            curvature / (variance_x * np.sqrt(variance_y)),
        ]
    )
    aligned = _align_silhouettes(silhouettes, centre_x, centre_y)

    pairs = _FramePairs(times_s)
    high_pass = np.eye(len(times_s), dtype=np.float32) - _build_smoothing_matrix(times_s, _DETREND_SIGMA_S)
    moment_residuals, similarities = high_pass @ moments, aligned @ aligned.T
    residual_covariances = high_pass @ similarities @ high_pass.T
    changes = np.log(pairs.average_by_lag(1 - similarities) + 1e-3)
    residual_energy = np.log(np.diag(residual_covariances) + 1e-3)
    patch_scale = max(PATCH_CONTEXT_RATIO * _get_quantiles(evidence.sizes[rows].max(axis=1)) / PATCH_PX, 1)
    return np.array(
        [
            changes[3],
            *(np.delete(changes, 3) - changes[3]),
            *(_get_quantiles(residual_energy, [0.2, 0.85]) - changes[3]),
            *np.log(moment_residuals.std(axis=0) + 0.01),
            *pairs.describe_spectrum(residual_covariances, interval_s),
            *pairs.describe_spectrum(moment_residuals @ moment_residuals.T, interval_s),
            # These give the noise level. Training balances the classes over them.
            np.log(_get_quantiles(signal_to_clutter[is_clear])),
            np.log(radius * patch_scale),
            np.log(interval_s),
            np.log(len(times_s) * interval_s),
        ]
    )


def compute_trajectory_features(evidence: TrackEvidence) -> Features | None:
    """Return the speed and its variation in units of the target's size, or None for a very short track."""
    rows = _select_rows(evidence.times_s)
    times_s = evidence.times_s[rows]
    if not _is_long_enough(times_s):
        return None
    times_s = times_s - times_s.mean()
    size_px = max(_get_quantiles(evidence.sizes[rows].max(axis=1)), 1)
    positions = (evidence.centres[rows] - evidence.centres[rows[0]]) / size_px

    # The slope of a locally weighted linear fit is the velocity, also next to a gap.
    interval_s = _get_quantiles(np.diff(times_s))
    smoothing = _build_smoothing_matrix(times_s, max(_VELOCITY_SIGMA_S, interval_s))
    time_offsets_s = times_s - (smoothing @ times_s)[:, None]
    slope_weights = smoothing * time_offsets_s
    velocities = (
        slope_weights @ positions / ((slope_weights * time_offsets_s).sum(axis=1, keepdims=True) + 1e-6)
    )
    speeds = np.linalg.norm(velocities, axis=1)
    speed = _get_quantiles(speeds) + 0.3
    deviations = [
        np.sqrt(np.square(velocities - basis @ np.linalg.lstsq(basis, velocities)[0]).mean(axis=0))
        for basis in (np.vander(times_s, 1), np.vander(times_s, 2))
    ]
    return np.log(
        [
            speed,
            *((_get_quantiles(speeds, [0.1, 0.9]) + 0.3) / speed),
            *((np.concatenate(deviations) + 0.1) / speed),
            size_px,
            np.ptp(times_s),
        ]
    )


def _select_rows(times_s: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the indices of the last `MAX_DURATION_S` of `times_s`, at no more than `MAX_FRAME_RATE`."""
    if not len(times_s):
        return np.empty(0, np.intp)
    rows = np.unique(np.floor((times_s - times_s[0]) * MAX_FRAME_RATE), return_index=True)[1]
    return rows[times_s[rows] >= times_s[-1] - MAX_DURATION_S]


def _get_quantiles(values: NDArray[np.floating], fractions: ArrayLike = 0.5) -> Any:
    """Return the nearest-rank quantiles of `values`. For short arrays, `np.quantile` is ten times slower."""
    return np.sort(values)[np.rint(np.multiply(fractions, len(values) - 1)).astype(np.intp)]


def _is_long_enough(times_s: NDArray[np.float64]) -> bool:
    return len(times_s) >= MIN_ROW_COUNT and bool(times_s[-1] - times_s[0] >= MIN_DURATION_S)


def _extract_silhouettes(patches: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return each flattened patch's difference from its background, and its contrast-to-clutter ratio.

    The background is the plane that fits the patch's border, and the clutter is the error of that fit.
    """
    stacked = cv2.GaussianBlur(patches.reshape(-1, PATCH_PX).astype(np.float32), (3, 3), 0.6)
    pixels = stacked.reshape(len(patches), -1)
    differences = pixels - pixels[:, _IS_BORDER] @ _PLANE_FIT @ _PLANE_BASIS
    clutter = np.maximum(differences[:, _IS_BORDER].std(axis=1), MIN_CONTRAST / MIN_CONTRAST_TO_CLUTTER)
    silhouettes = (differences - np.clip(differences, -clutter[:, None], clutter[:, None])) * _WINDOW
    return silhouettes, 1 + np.abs(silhouettes).max(axis=1) / clutter


def _align_silhouettes(
    silhouettes: NDArray[np.float32], centre_x: NDArray[np.float32], centre_y: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return `silhouettes` with their centroids at the centre and unit norm, so that position is ignored."""
    # Gaussian resampling blurs by the same amount at every subpixel offset, unlike linear interpolation.
    coordinates = _X[:PATCH_PX]
    resampling_x, resampling_y = (
        _compute_gaussian(coordinates[4:-4, None] + centre[:, None, None] - coordinates, 0.7)
        for centre in (centre_x, centre_y)
    )
    images = resampling_y @ silhouettes.reshape(-1, PATCH_PX, PATCH_PX) @ resampling_x.transpose(0, 2, 1)
    aligned = images.reshape(len(images), -1)
    return aligned / (np.linalg.norm(aligned, axis=1, keepdims=True) + 1e-6)


def _compute_gaussian(offsets: NDArray[np.floating], sigma: float) -> NDArray[np.float32]:
    exponents = np.square(offsets, dtype=np.float32) * np.float32(-0.5 / sigma**2)
    return np.exp(np.maximum(exponents, -8)) * (exponents > -8)


def _build_smoothing_matrix(times_s: NDArray[np.float64], sigma_s: float) -> NDArray[np.float32]:
    weights = _compute_gaussian(times_s[:, None] - times_s, sigma_s)
    return weights / weights.sum(axis=1, keepdims=True)


class _FramePairs:
    """The pairs of frames that are at most `_MAX_LAG_S` apart, binned by their lag on `_LAG_GRID_S`."""

    def __init__(self, times_s: NDArray[np.float64]) -> None:
        lags_s = (times_s[:, None] - times_s).ravel()
        self._indices = np.flatnonzero((lags_s > 0) & (lags_s <= _MAX_LAG_S))
        self._bins = np.rint(lags_s[self._indices] / _LAG_GRID_S[1]).astype(np.intp)

    def average_by_lag(self, matrix: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return the mean of `matrix`, which has a value per pair of frames, around each of `LAGS_S`."""
        weights = 1 / (np.abs(LAGS_S[:, None] - _LAG_GRID_S) + 0.01) ** 4
        return (
            weights
            @ self._sum_by_lag(matrix)
            / (weights @ np.bincount(self._bins, minlength=len(_LAG_GRID_S)))
        )

    def describe_spectrum(self, covariances: NDArray[np.floating], interval_s: float) -> NDArray[np.float64]:
        """Return the logarithms of the peak power, its frequency and the power up to 5 Hz.

        The spectrum is the transform of the tapered autocorrelation, which needs no uniform sampling.
        """
        correlations = self._sum_by_lag(covariances) / (np.trace(covariances) + 1e-9)
        cosines = _TAPERED_COSINES[: np.searchsorted(FREQUENCIES_HZ, 0.51 / interval_s)]
        powers = np.maximum(1 + 2 * cosines @ correlations, 0) + 0.05
        return np.log([powers.max(), FREQUENCIES_HZ[powers.argmax()], powers[:8].mean()])

    def _sum_by_lag(self, matrix: NDArray[np.floating]) -> NDArray[np.number]:
        return np.bincount(self._bins, matrix.ravel()[self._indices], len(_LAG_GRID_S))
