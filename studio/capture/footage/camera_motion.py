"""Measurement of the camera's motion between two frames, and the division of a video into fixed views."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from studio.dataset.media.images import ImageArray

MIN_VIEW_S = 2
# Speeds and displacements are in fractions of the frame's longer side.
MAX_JITTER = 0.03  # between two samples
MAX_DRIFT = 0.06  # since the start of a view
MAX_DRIFT_PER_S = 0.004  # a faster drift beyond `MAX_DRIFT` is a pan

_GRID_SIDE, _MIN_CELL_COUNT = 8, 5
_MIN_CORNER_STRENGTH = 2.5e-4  # `cornerMinEigenVal`; clouds and compression artefacts are weaker
_MIN_MATCHED_FRACTION = 0.25
_MAX_RESIDUAL = 0.01  # a larger deviation from one translation is a zoom or parallax
_MAX_ROUND_TRIP_ERROR_PX = 0.7
_STATIC_FRACTION, _MAX_STATIC_SHIFT_PX = 0.3, 0.5


@dataclass(frozen=True)
class FrameSample:
    """A grey `thumbnail` of the frame at `time_s`."""

    time_s: float
    thumbnail: ImageArray
    is_dark: bool


def measure_shift(first: ImageArray, second: ImageArray) -> complex | None:
    """Return the background's displacement, in pixels, from the grey image `first` to `second`.

    Return 0 if the images have no features, as in plain sky, and None if they show different views.
    """
    if first.shape != second.shape:
        return None
    points, second_points = _find_features(first), _find_features(second)
    if len(points) < _MIN_CELL_COUNT:
        return 0j if len(second_points) < 3 * _MIN_CELL_COUNT else None
    first, second = _remove_illumination(first), _remove_illumination(second)
    tracked, is_found, _ = cv2.calcOpticalFlowPyrLK(first, second, points, points.copy())
    returned, is_returned, _ = cv2.calcOpticalFlowPyrLK(second, first, tracked, tracked.copy())
    errors = np.linalg.norm(returned - points, axis=1)
    is_matched = np.logical_and(is_found, is_returned).ravel() & (errors < _MAX_ROUND_TRIP_ERROR_PX)
    if is_matched.mean() < _MIN_MATCHED_FRACTION:
        return 0j if max(len(points), len(second_points)) < 2 * _MIN_CELL_COUNT else None
    shifts = (tracked - points)[is_matched]
    # Traffic or foliage can outnumber the static features.
    is_static = np.linalg.norm(shifts, axis=1) < _MAX_STATIC_SHIFT_PX
    if is_static.mean() >= _STATIC_FRACTION:
        return complex(*np.median(shifts[is_static], axis=0))
    shift = np.median(shifts, axis=0)
    is_translation = np.median(np.linalg.norm(shifts - shift, axis=1)) < _MAX_RESIDUAL * max(first.shape)
    return complex(*shift) if is_translation else None


def find_fixed_runs(samples: Sequence[FrameSample]) -> list[range]:
    """Return the index ranges of `samples` in which the camera is lit and fixed for at least `MIN_VIEW_S`."""
    runs, start, drift = [], 0, 0j
    for index in range(1, len(samples) + 1):
        previous, is_pan = samples[index - 1], False
        if index < len(samples) and not previous.is_dark and not samples[index].is_dark:
            shift = measure_shift(previous.thumbnail, samples[index].thumbnail)
            step = math.inf if shift is None else shift / max(previous.thumbnail.shape)
            if abs(step) <= MAX_JITTER:
                drift += step
                if abs(drift) <= MAX_DRIFT:
                    continue
                is_pan = abs(drift) > MAX_DRIFT_PER_S * (samples[index].time_s - samples[start].time_s)
        if not is_pan and previous.time_s - samples[start].time_s >= MIN_VIEW_S:
            runs.append(range(start, index))
        start, drift = index, 0j
    return runs


def _find_features(image: ImageArray) -> np.ndarray:
    """Return the (x, y) of the strongest corner of each grid cell that has one, with shape (N, 2)."""
    strengths = cv2.cornerMinEigenVal(cv2.medianBlur(image, 5), 5)  # without birds, rain and noise
    cell_height, cell_width = (max(side // _GRID_SIDE, 1) for side in image.shape)
    points = []
    for top in range(0, len(image) - cell_height + 1, cell_height):
        for left in range(0, image.shape[1] - cell_width + 1, cell_width):
            _, strength, _, (x, y) = cv2.minMaxLoc(
                strengths[top : top + cell_height, left : left + cell_width]
            )
            if strength > _MIN_CORNER_STRENGTH:
                points.append((left + x, top + y))
    return np.array(points, np.float32).reshape(-1, 2)


def _remove_illumination(image: ImageArray) -> ImageArray:
    """Return the high-pass of `image` divided by its local brightness, so that exposure does not matter."""
    brightness = cv2.blur(image.astype(np.float32), (31, 31)) + 8
    return np.clip(128 * (image + np.float32(8)) / brightness, 0, 255).astype(np.uint8)
