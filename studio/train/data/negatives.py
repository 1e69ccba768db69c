"""Sampling of background regions that are likely to cause false alarms."""

import cv2
import numpy as np

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.train.data.random_values import choose_item, sample_integer, sample_uniform

_BASE_STRIDE_PX, _BASE_CANDIDATE_COUNT = 4, 150
_MAX_SEARCH_PX = 640  # the side of the searched region, which bounds the cost on large images


class SalientBoxSampler:
    """Samples blobs of `image` that stand out from their surroundings, such as snowflakes or lamps.

    It searches one random region at each scale, on first use.
    """

    def __init__(self, image: ImageArray) -> None:
        self._image = image
        self._centres_by_octave: dict[int, list[list[int]]] = {}

    def sample_box(self, rng: np.random.Generator) -> Corners:
        octave = choose_item(rng, (1, 2, 4))
        if octave not in self._centres_by_octave:
            self._centres_by_octave[octave] = self._find_centres(octave, rng)
        x, y = choose_item(rng, self._centres_by_octave[octave])
        radius = _BASE_STRIDE_PX * octave * sample_uniform(rng, 1.2, 3)
        return x - radius, y - radius, x + radius, y + radius

    def _find_centres(self, octave: int, rng: np.random.Generator) -> list[list[int]]:
        stride, candidate_count = _BASE_STRIDE_PX * octave, _BASE_CANDIDATE_COUNT // octave**2
        top, left = (sample_integer(rng, 0, max(side - _MAX_SEARCH_PX, 0)) for side in self._image.shape[:2])
        rows, columns = (slice(start, start + _MAX_SEARCH_PX, stride) for start in (top, left))
        region = self._image[rows, columns, 1].astype(np.float32)
        detail = cv2.absdiff(cv2.blur(region, (2, 2)), cv2.blur(region, (6, 6)))
        saliency = (detail / (cv2.blur(detail, (15, 15)) + 2)).ravel()
        candidates = np.argpartition(-saliency, min(candidate_count, len(saliency) - 1))[:candidate_count]
        row_indices, column_indices = np.divmod(candidates, region.shape[1])
        return np.array([left + stride * column_indices, top + stride * row_indices]).T.tolist()
