"""The colour of composited actors: exposure, haze, and the response of a grey or thermal camera."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray

_LUMA_WEIGHTS = np.array([0.114, 0.587, 0.299])
_EXPOSURE_RANGE = 0.7, 2.3
_MAX_SATURATION = 0.8  # demosaicing and chroma denoising desaturate small objects
_HAZY_FRACTION, _MAX_HAZE = 0.25, 0.7  # of the actors; the others have at most `_CLEAR_HAZE`
_CLEAR_HAZE = 0.04
_MAX_FLARE, _MAX_BLACK_CLIP = 0.02, 0.015
_DISTANT_SIZE_PX = 16  # a larger actor is nearer, so it has less haze
_WARM_FRACTION = 0.8  # of the actors in a thermal image


@dataclass(frozen=True)
class SceneLevels:
    """The darkest and brightest levels of a frame, in linear light from 0 to 1.

    A frame `is_thermal` if it is grey and its top is darker than its bottom, as a cold sky is.
    """

    black: float
    white: float
    is_grey: bool
    is_thermal: bool

    @classmethod
    def measure(cls, image: ImageArray, is_grey: bool) -> "SceneLevels":
        grey = cv2.cvtColor(image[::4, ::4], cv2.COLOR_BGR2GRAY) / 255
        top, bottom = np.median(grey[: len(grey) // 4]), np.quantile(grey[-len(grey) // 4 :], 0.7)
        black, white = np.quantile(grey, (0.002, 0.998)) ** 2
        return cls(float(black), float(white), is_grey, is_grey and bool(top < bottom))


def sample_colour_matrix(
    levels: SceneLevels, surround_bgr: NDArray[np.floating], size_px: float, rng: np.random.Generator
) -> NDArray[np.floating]:
    """Return a 4×4 matrix for an actor's premultiplied linear BGRA, in front of the colour `surround_bgr`.

    Haze blends the actor with its surround, so its contrast varies down to the limit of visibility.
    """
    low, high = _EXPOSURE_RANGE
    matrix = np.eye(4)
    matrix[:3, :3] *= low * (high / low) ** rng.random()
    # Flare lifts every black in the image, but a view of only sky does not show by how much.
    # A camera's contrast curve lowers them.
    matrix[:3, 3] = min(levels.black, _MAX_FLARE) * rng.random() - rng.uniform(0, _MAX_BLACK_CLIP)
    saturation = 0 if levels.is_grey else rng.uniform(0.1, _MAX_SATURATION)
    matrix[:3] = saturation * matrix[:3] + (1 - saturation) * _LUMA_WEIGHTS @ matrix[:3]
    if levels.is_thermal and rng.random() < _WARM_FRACTION:
        matrix[:3, 3] = rng.uniform(surround_bgr.mean(), min(2 * levels.white + 0.1, 1))
    haze = rng.random() * (_MAX_HAZE if rng.random() < _HAZY_FRACTION else _CLEAR_HAZE)
    haze *= min(_DISTANT_SIZE_PX / size_px, 1)
    matrix[:3] *= 1 - haze
    matrix[:3, 3] += haze * surround_bgr
    return matrix
