"""Hand-crafted appearance descriptors of image regions, which need no detector."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners

FloatArray = NDArray[np.float32]

CELLS, CELL_PX, ORIENTATION_BINS = 6, 6, 8
PATCH_PX = CELLS * CELL_PX
MARGIN = 0.25  # of the box on each side, so that the outer cells show its surroundings
MAX_SCENE_DIFFERENCE = 35  # grey levels, by which frames of one clip differ on average, even seconds apart

_CELL_OF_PIXEL = np.add.outer(np.arange(PATCH_PX) // CELL_PX * CELLS, np.arange(PATCH_PX) // CELL_PX)
_BORDER = np.pad(np.zeros((PATCH_PX - 8,) * 2, bool), 4, constant_values=True)
_INSIDE = np.pad(np.ones((PATCH_PX - 2 * CELL_PX,) * 2, bool), CELL_PX)


def compute_descriptors(pixels: ImageArray, regions: Sequence[Corners]) -> FloatArray:
    """Return one descriptor row for each of `regions` in `pixels`.

    A row contains gradient orientation histograms, a foreground map, colours and the region's size.
    """
    patches = np.stack([_extract_patch(pixels, corners) for corners in regions]).astype(np.float32)
    region_count, grey_patches = len(patches), patches.mean(axis=3)
    dy, dx = np.gradient(grey_patches, axis=(1, 2))
    direction = (np.arctan2(dy, dx) / np.pi * ORIENTATION_BINS).round().astype(int) % ORIENTATION_BINS
    bins = (np.arange(region_count)[:, None, None] * CELLS**2 + _CELL_OF_PIXEL) * ORIENTATION_BINS + direction
    sums = np.bincount(bins.ravel(), np.hypot(dy, dx).ravel(), region_count * CELLS**2 * ORIENTATION_BINS)
    edges = sums.astype(np.float32).reshape(region_count, CELLS**2, ORIENTATION_BINS) / CELL_PX**2

    background = np.median(patches[:, _BORDER], axis=1)
    difference = np.abs(patches - background[:, None, None]).mean(axis=3)
    cell_differences = difference.reshape(
        region_count, 2 * CELLS, CELL_PX // 2, 2 * CELLS, CELL_PX // 2
    ).mean(axis=(2, 4))
    weights = difference[:, _INSIDE, None] ** 2 + 1e-3
    foreground = (patches[:, _INSIDE] * weights).sum(axis=1) / weights.sum(axis=1)
    strengths = np.log([2 + difference[:, _INSIDE].mean(axis=1), 2 + difference[:, _BORDER].mean(axis=1)]).T
    sides = np.log([(max(x2 - x1, 1), max(y2 - y1, 1)) for x1, y1, x2, y2 in regions])
    parts = [
        _normalize_rows(edges),
        0.7 * _normalize_rows(edges.sum(axis=2)),
        _normalize_rows(cell_differences**2),
        foreground / 400,
        background / 800,
        0.15 * strengths,
        0.1 * sides,
        0.2 * (sides[:, :1] - sides[:, 1:]),
    ]
    return np.hstack(parts, dtype=np.float32)


def get_saliency(descriptors: FloatArray) -> FloatArray:
    """Return the saliency of each row of `descriptors`.

    Saliency is the log ratio of how much the region's interior and its border differ from the background
    colour.
    """
    return (descriptors[:, -5] - descriptors[:, -4]) / np.float32(0.15)


def make_thumbnail(pixels: ImageArray) -> ImageArray:
    """Return `pixels` downscaled to 8×8, for comparison with `is_same_scene`."""
    return np.asarray(cv2.resize(pixels, (8, 8), interpolation=cv2.INTER_AREA))


def is_same_scene(first_thumbnail: ImageArray, second_thumbnail: ImageArray) -> bool:
    """Return whether the mean absolute difference of two thumbnails is below `MAX_SCENE_DIFFERENCE`."""
    return float(cv2.absdiff(first_thumbnail, second_thumbnail).mean()) < MAX_SCENE_DIFFERENCE


def _normalize_rows(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return `values` with each row flattened and Hellinger-normalized.

    An offset in the denominator keeps rows that contain only noise near zero.
    """
    flat_rows = values.reshape(len(values), -1)
    return np.sqrt(flat_rows / (flat_rows.sum(axis=1, keepdims=True) + 0.1 * flat_rows.shape[1]))


def _extract_patch(pixels: ImageArray, corners: Corners) -> ImageArray:
    x1, y1, x2, y2 = corners
    size = [max(round(side * (1 + 2 * MARGIN)), 4) for side in (x2 - x1, y2 - y1)]
    centre = (
        min(max((x1 + x2 - 1) / 2, 0), pixels.shape[1] - 1),
        min(max((y1 + y2 - 1) / 2, 0), pixels.shape[0] - 1),
    )
    interpolation = cv2.INTER_AREA if min(size) > PATCH_PX else cv2.INTER_LINEAR
    return np.asarray(
        cv2.resize(cv2.getRectSubPix(pixels, size, centre), (PATCH_PX,) * 2, interpolation=interpolation)
    )
