"""Estimates per-pixel distances in a user's image, for fog. The estimate never occludes an actor."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.assets.backdrop_images import read_backdrop_image
from studio.dataset.media.images import ImageArray

FloatImage = NDArray[np.float32]

# A distance map holds uint8 metres, and the sky is at MAX_DISTANCE_M.
MIN_DISTANCE_M, MAX_DISTANCE_M = 20, 250
MAX_SCENERY_DISTANCE_M = 240
SKYLINE_HEIGHT_M = 16  # the assumed height of the trees and buildings that form a panorama's skyline
FLAT_SKYLINE_DISTANCE_M = 110

_MAX_MAP_SIDE_PX, _ANALYSIS_SIDE_PX = 4096, 512
_MAX_SKY_GRADIENT = 7  # grey levels per pixel, at the analysis size
_MIN_SKY_REGION_FRACTION = 0.004


def load_distance_map(path: Path, is_panorama: bool) -> ImageArray:
    """Return the estimated distance, in metres, of each pixel of the image at `path`.

    The map's longer side is at most `_MAX_MAP_SIDE_PX`, so it can be smaller than the image.
    """
    return _estimate_distance_map(path, path.stat().st_mtime_ns, is_panorama)


@lru_cache(maxsize=8)
def _estimate_distance_map(path: Path, modified_ns: int, is_panorama: bool) -> ImageArray:
    image = limit_size(read_backdrop_image(path), _MAX_MAP_SIDE_PX)
    thumbnail = limit_size(image, _ANALYSIS_SIDE_PX)
    sky_mask = segment_sky(thumbnail, is_panorama)
    size = image.shape[1], image.shape[0]
    estimate_distances = _estimate_panorama_distances if is_panorama else _estimate_flat_distances
    distances = np.asarray(cv2.resize(estimate_distances(sky_mask), size), np.float32)
    if sky_mask.any():
        sky_alpha = _compute_sky_alpha(image, thumbnail, sky_mask)
        distances += sky_alpha * (MAX_DISTANCE_M - distances)
    return np.asarray(cv2.convertScaleAbs(distances), np.uint8)


def limit_size(image: ImageArray, max_side_px: int) -> ImageArray:
    height, width = image.shape[:2]
    if (scale := max_side_px / max(height, width)) >= 1:
        return image
    size = max(round(width * scale), 2), max(round(height * scale), 2)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def segment_sky(thumbnail: ImageArray, is_panorama: bool) -> FloatImage:
    """Return a mask of `thumbnail` that is 1 for sky pixels and 0 elsewhere.

    Sky regions are large, smooth, blue or bright, and extend into the top fifth of the image.
    """
    height = len(thumbnail)
    blue, green, red = cv2.split(thumbnail.astype(np.float32))
    gradient = cv2.magnitude(*(cv2.Sobel(blue, -1, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    is_bright = blue > 0.35 * np.quantile(blue[: height // 2], 0.95)
    has_sky_hue = (blue > 0.9 * np.maximum(green, red)) | (red > 200)
    candidate_mask = ((gradient < _MAX_SKY_GRADIENT) & is_bright & has_sky_hue).astype(np.uint8)
    if is_panorama:
        candidate_mask[height // 2 :] = 0
    opened_mask = cv2.morphologyEx(candidate_mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, region_ids, stats, _ = cv2.connectedComponentsWithStats(opened_mask, connectivity=4)
    is_sky = (stats[:, cv2.CC_STAT_TOP] < 0.2 * height) & (
        stats[:, cv2.CC_STAT_AREA] > _MIN_SKY_REGION_FRACTION * blue.size
    )
    is_sky[0] = False  # region 0 is the pixels that are not candidates
    return np.asarray(is_sky[region_ids.astype(np.intp)], np.float32)


def _compute_sky_alpha(image: ImageArray, thumbnail: ImageArray, sky_mask: FloatImage) -> FloatImage:
    """Return the sky's alpha, from 0 to 1, at each pixel of `image`.

    The low-resolution `sky_mask` is refined by comparing each pixel's blue channel with that of the nearby
    sky in `thumbnail`.
    """
    size = image.shape[1], image.shape[0]
    sky_blue = thumbnail[..., 0] * sky_mask
    # A normalized convolution extends the sky's level under nearby objects.
    local_weight, prior_weight = _blur_image(sky_mask, 6), 1e-3
    mean_blue = sky_blue.sum() / sky_mask.sum()
    local_blue = (_blur_image(sky_blue, 6) + prior_weight * mean_blue) / (local_weight + prior_weight)
    blue_ratio = cv2.divide(cv2.extractChannel(image, 0), cv2.resize(local_blue + 1, size), dtype=cv2.CV_32F)
    similarity = np.clip((blue_ratio - 0.6) / 0.3, 0, 1)
    proximity = cv2.resize(np.minimum(12 * local_weight, 1), size)
    interior_mask = cv2.resize(
        _blur_image(np.asarray(cv2.erode(sky_mask, np.ones((3, 3))), np.float32), 0.7), size
    )
    return np.asarray(np.maximum(similarity * similarity * proximity, interior_mask), np.float32)


def _estimate_panorama_distances(sky_mask: FloatImage) -> FloatImage:
    """Return a distance map, in metres, with one value for each column of the panorama's `sky_mask`.

    The distance follows from the skyline's elevation angle and an assumed height of `SKYLINE_HEIGHT_M`.
    """
    height, width = sky_mask.shape
    elevations = np.pi / 2 * (1 - sky_mask[: height // 2].mean(axis=0))
    inverse_distances = np.clip(
        np.tan(np.minimum(elevations, 1.5)) / SKYLINE_HEIGHT_M, 1 / MAX_SCENERY_DISTANCE_M, 1 / MIN_DISTANCE_M
    )
    # Three copies side by side make the blur wrap around at the panorama's seam.
    smoothed_inverse_distances = _blur_image(np.tile(inverse_distances, (1, 3)), width / 50)[
        :, width : 2 * width
    ]
    return np.tile(1 / smoothed_inverse_distances, (height, 1)).astype(np.float32)


def _estimate_flat_distances(sky_mask: FloatImage) -> FloatImage:
    """Return distances that increase from the bottom row to the mean row of the skyline in `sky_mask`."""
    height, width = sky_mask.shape
    skyline_row = min(float(sky_mask.mean()), 0.9) * (height - 1)
    inverse_distances = np.interp(
        np.arange(height), (skyline_row, height - 1), (1 / FLAT_SKYLINE_DISTANCE_M, 1 / MIN_DISTANCE_M)
    )
    return np.tile(1 / inverse_distances[:, None], (1, width)).astype(np.float32)


def _blur_image(values: FloatImage, sigma_px: float) -> FloatImage:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma_px), np.float32)
