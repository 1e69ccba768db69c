"""Finding and measuring the blobs in which a frame differs from its background."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.review.following.background import FloatImage, Region

NOISE_FLOOR = 0.7  # grey levels
EDGE_TOLERANCE = 0.12  # of an edge's contrast, which imperfect alignment leaves in the difference
MASK_PEAK_FRACTION, MASK_NOISE_RATIO = 0.18, 2.5
MAX_PEAK_COUNT = 6
EXTENT_PER_STANDARD_DEVIATION = math.sqrt(12)  # of a uniform distribution
_CHANNEL_MEAN = np.full((1, 3), 1 / 3)

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Blob:
    """Pixels that differ from the background, in frame coordinates.

    `extent` is the width and height of a rectangle with the same variance. `colour` is the mean BGR value,
    `difference` its mean signed difference from the background, and `contrast` the mean magnitude of that.
    """

    centre: Vector
    extent: Vector
    corners: Corners
    colour: Vector
    difference: Vector
    contrast: float
    signal_to_noise: float
    is_cut_off: bool  # it is a part of something larger than expected

    @property
    def size(self) -> float:
        return _get_size(self.extent)


def _get_size(extent: Vector) -> float:
    return math.hypot(*extent) / math.sqrt(2)


class DifferenceImage:
    """The difference between `region` of `image` and its `background`.

    `extent` is the expected width and height of the target.
    """

    def __init__(self, image: ImageArray, background: FloatImage, region: Region, extent: Vector) -> None:
        pixels = image[region.slices].astype(np.float32)
        self._pixels, self._origin = pixels, np.array(region[:2])
        self._extent, self._size = extent, _get_size(extent)
        difference = cv2.GaussianBlur(pixels - background, (3, 3), 0.7)
        # The median compensates for a change of exposure.
        exposure_change = np.median(difference[::6, ::6], axis=(0, 1))
        self._difference = cv2.transform(difference, np.column_stack([np.eye(3), -exposure_change]))
        edges = cv2.morphologyEx(
            cv2.cvtColor(background, cv2.COLOR_BGR2GRAY), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)
        )
        magnitude = np.sqrt(cv2.transform(np.square(self._difference), _CHANNEL_MEAN)).reshape(edges.shape)
        self._magnitude = np.maximum(magnitude - EDGE_TOLERANCE * edges, 0)

    def find_blobs(self, centre: Vector, radius: float) -> list[Blob]:
        """Return the most prominent blobs, preferring those within `radius` of `centre`."""
        side = 2 * round(0.35 * self._size) + 1
        inner = cv2.blur(self._magnitude, (side, side))
        outer = cv2.blur(self._magnitude, (3 * side + 12, 3 * side + 12))
        x, y = (
            np.arange(inner.shape[1 - axis], dtype=np.float32) - offset
            for axis, offset in enumerate(centre - self._origin)
        )
        prominence = (inner - outer) / (outer + 4 * NOISE_FLOOR)
        prominence /= np.sqrt(1 + (x[None] ** 2 + y[:, None] ** 2) / radius**2)
        blobs: list[Blob] = []
        min_prominence = 0.15 * prominence.max()
        for _ in range(MAX_PEAK_COUNT):
            _, value, _, point = cv2.minMaxLoc(prominence)
            if value <= max(min_prominence, 0):
                break
            cv2.circle(prominence, point, round(0.7 * self._size) + 3, [0], cv2.FILLED)
            half_side = 0.55 * np.concatenate([-self._extent, self._extent])
            blob = self.measure_blob(
                tuple(np.tile(point + self._origin + 0.5, 2) + half_side), 0.55 * self._size + 4
            )
            if blob and all(math.dist(blob.centre, other.centre) > 0.6 * self._size + 1 for other in blobs):
                blobs.append(blob)
        return blobs

    def measure_blob(self, core: Corners, margin: float) -> Blob | None:
        """Return the blob that overlaps `core`, cut off at `margin` around it, or None if there is none."""
        local_core = tuple(np.array(core) - np.tile(self._origin, 2))
        region, outer = (
            Region.around(local_core, distance, self._magnitude)
            for distance in (margin, margin + 0.4 * self._size + 8)
        )
        magnitude, surroundings = self._magnitude[region.slices], self._magnitude[outer.slices]
        noise = NOISE_FLOOR + float(np.percentile(surroundings[::2, ::2], 75))
        core_slices = Region.around(tuple(np.array(local_core) - np.tile(region[:2], 2)), 0, magnitude).slices
        peak = float(magnitude[core_slices].max())
        threshold = max(MASK_PEAK_FRACTION * peak, min(MASK_NOISE_RATIO * noise, 0.7 * peak))
        if peak <= noise:
            return None
        is_foreground = magnitude > threshold
        gap = 2 * round(0.1 * self._size) + 1  # between the parts of one target
        _, components = cv2.connectedComponents(
            cv2.dilate(is_foreground.astype(np.uint8), np.ones((gap, gap), np.uint8))
        )
        core_components = np.unique(components[core_slices][magnitude[core_slices] > 0.45 * peak])
        rows, columns = np.nonzero(is_foreground & np.isin(components, core_components))
        values = magnitude[rows, columns]
        weights = np.minimum(values - 0.7 * threshold, threshold)
        weights = weights / weights.sum()
        points = np.column_stack([columns, rows]) + region[:2] + self._origin + 0.5
        centre = weights @ points
        variance = weights @ np.square(points - centre) + 1 / 12
        contrast = float(weights @ values)
        return Blob(
            centre,
            EXTENT_PER_STANDARD_DEVIATION * np.sqrt(variance),
            (*(points.min(axis=0) - 0.5), *(points.max(axis=0) + 0.5)),
            weights @ self._pixels[region.slices][rows, columns],
            weights @ self._difference[region.slices][rows, columns],
            contrast,
            contrast / noise,
            (columns.min() == 0 < region.x1)
            or (rows.min() == 0 < region.y1)
            or (region.x1 + columns.max() + 1 == region.x2 < self._magnitude.shape[1])
            or (region.y1 + rows.max() + 1 == region.y2 < self._magnitude.shape[0]),
        )
