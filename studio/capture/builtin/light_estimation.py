"""Estimates the light of a photograph, for the actors that are composited over it."""

import cv2
import numpy as np

from studio.capture.builtin.gl import Uniforms
from studio.capture.builtin.mesh import normalize
from studio.capture.builtin.shadow_maps import NO_SHADOW_UNIFORMS
from studio.dataset.media.images import ImageArray


def estimate_light(image: ImageArray, is_panorama: bool = False, yaw_fraction: float = 0) -> Uniforms:
    """Return light uniforms estimated from `image`.

    The sky colour is the mean of the brightest pixels of the upper half. A bluer sky gives a stronger
    sun. `yaw_fraction` is the column of a panorama's north, as a fraction of its width.
    """
    upper_half = (cv2.resize(image, (128, 64), interpolation=cv2.INTER_AREA)[:32, :, ::-1] / 255) ** 2
    sky_colour = upper_half[upper_half[..., 2] >= np.quantile(upper_half[..., 2], 0.6)].mean(axis=0) + 1e-3
    clearness = np.clip(2.5 * (1 - sky_colour[0] / sky_colour[2]), 0.15, 1)
    row, column = np.unravel_index(cv2.blur(upper_half.sum(axis=-1), (5, 5)).argmax(), upper_half.shape[:2])
    bearing = 2 * np.pi * ((column + 0.5) / 128 - yaw_fraction)
    elevation = max(np.pi / 2 * (1 - (row + 0.5) / 32), 0.15) if is_panorama else 0.8
    return {
        "sun_direction": normalize(np.array([np.sin(bearing), np.cos(bearing), np.tan(elevation)])),
        "sun_colour": np.array([2.3, 2.15, 1.9]) * clearness * sky_colour.max(),
        "zenith_colour": sky_colour,
        "horizon_colour": (sky_colour + sky_colour.max()) / 2,
        "ambient_colour": (sky_colour + sky_colour.mean()) / 2,
        "darkness": 0,
        "haze_m": 8000,
        **NO_SHADOW_UNIFORMS,
    }
