"""Estimation of the skyline, the horizon and the field of view from one image."""

import math

import cv2
import numpy as np

from studio.capture.builtin.depth_estimation import limit_size, segment_sky
from studio.capture.footage.records import SKYLINE_POINT_COUNT
from studio.dataset.media.images import ImageArray

DEFAULT_FOV_DEG = 55
# The horizons of a view that shows only sky, and of one that shows none.
SKY_ONLY_HORIZON, GROUND_ONLY_HORIZON = 1.3, -0.2

_ANALYSIS_SIDE_PX = 384
_DAYLIGHT_SKY_LEVEL = 170
_SKYLINE_ELEVATION_DEG = 4  # typical of the higher trees and buildings
_MIN_ESTIMATED_FOV_DEG, _MAX_ESTIMATED_FOV_DEG = 25, 90


def estimate_skyline(image: ImageArray, is_grey: bool) -> tuple[float, ...]:
    """Return the sky's last row, as a fraction of the height, in `SKYLINE_POINT_COUNT` columns of `image`."""
    thumbnail = limit_size(image, _ANALYSIS_SIDE_PX)
    top_colour = np.median(thumbnail[: max(len(thumbnail) // 8, 1)], axis=(0, 1))
    if is_grey and top_colour.mean() < np.median(thumbnail[len(thumbnail) // 2 :]) - 10:
        thumbnail, top_colour = 255 - thumbnail, 255 - top_colour  # a thermal camera's sky is dark
    # The segmentation expects the levels and the low noise of daylight.
    if (gain := _DAYLIGHT_SKY_LEVEL / max(top_colour.max(), 30)) > 1:
        thumbnail = np.asarray(
            cv2.GaussianBlur(cv2.convertScaleAbs(thumbnail, alpha=gain), (0, 0), 0.4 * gain)
        )
    sky_mask = segment_sky(thumbnail, is_panorama=False)
    # Whatever has sky below it, such as an aircraft or a cloud's edge, is no part of the skyline.
    filled_mask = np.maximum.accumulate(sky_mask[::-1], axis=0)
    fractions = cv2.resize(filled_mask, (SKYLINE_POINT_COUNT, 1), interpolation=cv2.INTER_AREA)[0]
    return tuple(round(min(float(fraction), 1), 4) for fraction in fractions)


def estimate_horizon(skyline: tuple[float, ...]) -> float:
    """Return the horizon's row as a fraction of the height: slightly below the lowest part of `skyline`."""
    lowest_row = float(np.quantile(skyline, 0.92))
    if lowest_row > 0.985:
        return SKY_ONLY_HORIZON if min(skyline) > 0.97 else 1.05
    return GROUND_ONLY_HORIZON if lowest_row < 0.02 else round(lowest_row + 0.02, 3)


def estimate_fov_deg(skyline: tuple[float, ...], horizon: float, aspect_ratio: float) -> float:
    """Return a rough horizontal field of view for an image whose width / height is `aspect_ratio`.

    It is the geometric mean of `DEFAULT_FOV_DEG` and the angle at which the skyline has a typical elevation.
    """
    if not 0 < horizon <= 1:
        return DEFAULT_FOV_DEG
    skyline_height = max(horizon - float(np.quantile(skyline, 0.2)), 0.01)
    fov_deg = math.sqrt(DEFAULT_FOV_DEG * _SKYLINE_ELEVATION_DEG * aspect_ratio / skyline_height)
    return round(min(max(fov_deg, _MIN_ESTIMATED_FOV_DEG), _MAX_ESTIMATED_FOV_DEG))
