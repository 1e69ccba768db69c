"""Mapping the 16-bit or floating-point values of a thermal image to 8 bits.

A radiometric camera uses a small part of its value range, often with a large offset, so the values that map
to black and white are measured from the image.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

MAX_SHARED_WIDTH_RATIO = 4  # of a shared range to the widest range of a single frame
_BULK_PERCENTILES = (1, 99)
_MARGIN_NOISE_MULTIPLE = 64
_MAX_NO_DATA_VALUE = -9999  # GDAL's convention, along with the lowest float
_MAX_SAMPLE_COUNT = 20_000
_UINT16_MAX = 65535


class ValueRange(NamedTuple):
    """The values that map to black (`low`) and white (`high`)."""

    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low


def measure_value_range(values: NDArray[np.number]) -> ValueRange:
    """Return the range that shows the scene and its small targets in the single-channel image `values`.

    Defective pixels and no-data values are excluded. An object that is far hotter or colder than the scene,
    such as the sun, extends the range by at most a margin: the scene's own range, or a multiple of the noise.
    """
    filled = _fill_no_data(values)
    smoothed = cv2.medianBlur(filled, 3)
    step = filled.size // _MAX_SAMPLE_COUNT | 1
    samples = filled.ravel()[::step]
    low, high = np.percentile(samples, _BULK_PERCENTILES)
    noise = np.median(np.abs(samples - smoothed.ravel()[::step]))
    margin = max(high - low, _MARGIN_NOISE_MULTIPLE * noise) or np.inf
    min_value, max_value = low - margin, high + margin
    inliers = filled[(filled >= min_value) & (filled <= max_value)]
    # The median filter keeps an outlier row at the border, where some cameras write telemetry.
    objects = np.clip(smoothed[1:-1, 1:-1], min_value, max_value)
    low, high = float(objects.min(initial=inliers.min())), float(objects.max(initial=inliers.max()))
    is_photograph = (
        values.dtype.kind == "u" and high <= _UINT16_MAX and noise and high - low > _UINT16_MAX / 2
    )
    return ValueRange(0, _UINT16_MAX) if is_photograph else ValueRange(low, high)


def _fill_no_data(values: NDArray[np.number]) -> NDArray[np.float32]:
    """Return `values` with the median in place of each no-data value. Zero is one, unless it is common."""
    floats = values.astype(np.float32)
    is_valid = np.isfinite(floats) & (floats > _MAX_NO_DATA_VALUE)
    if (is_zero := floats == 0).mean() < 0.5:
        is_valid &= ~is_zero
    if not is_valid.all():
        floats[~is_valid] = np.median(floats[is_valid]) if is_valid.any() else 0
    return floats


def share_value_ranges(frame_ranges: Sequence[ValueRange]) -> list[ValueRange]:
    """Return the range to apply to each frame of a clip, given the measured `frame_ranges`.

    The frames share the union of their ranges. If the union is wider than `MAX_SHARED_WIDTH_RATIO` allows, as
    for numbered stills from different days, frames with similar values form groups that each share a range.
    """
    max_width = MAX_SHARED_WIDTH_RATIO * max(frame_range.width for frame_range in frame_ranges)
    unions: list[ValueRange] = []
    group_indices = {}
    for frame_range in sorted(set(frame_ranges)):
        if unions and frame_range.high - unions[-1].low <= max_width:
            unions[-1] = ValueRange(unions[-1].low, max(unions[-1].high, frame_range.high))
        else:
            unions.append(frame_range)
        group_indices[frame_range] = len(unions) - 1
    return [unions[group_indices[frame_range]] for frame_range in frame_ranges]


def scale_to_uint8(values: NDArray[np.number], value_range: ValueRange | None = None) -> NDArray[np.uint8]:
    """Return `values` scaled from `value_range`, by default their own, to 8 bits. NaN maps to 0."""
    low, high = value_range or measure_value_range(values)
    clipped = np.clip(np.nan_to_num(values.astype(np.float32), nan=low), low, high)
    return np.asarray((clipped - low) * (255 / ((high - low) or 1)) + 0.5, np.uint8)
