"""Recent grey frames, and their difference from the current frame after camera motion compensation."""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike

from studio.dataset.media.images import ImageArray
from studio.inference.video.camera_motion import IDENTITY, CameraMotion, Similarity

STORE_INTERVAL_S, MIN_REFERENCE_AGE_S, MAX_REFERENCE_AGE_S = 0.19, 0.25, 1.2
MAX_ROTATION_ERROR_PX = 0.4  # up to which a window is aligned by a whole-pixel shift, which is much faster
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)

Window = tuple[slice, slice]  # rows, columns


@dataclass
class _Reference:
    time_s: float
    grey: ImageArray
    transform: Similarity = IDENTITY  # to the current frame


class FrameHistory:
    """Holds the current frame as `grey`, and a few earlier frames as references."""

    def __init__(self, time_s: float, grey: ImageArray) -> None:
        self.time_s, self.grey = time_s, grey
        self._references: list[_Reference] = []

    @property
    def has_references(self) -> bool:
        return bool(self._references)

    def advance(self, time_s: float, grey: ImageArray, motion: CameraMotion) -> None:
        references = self._references
        if not references or self.time_s - references[-1].time_s >= STORE_INTERVAL_S:
            references.append(_Reference(self.time_s, self.grey))
        while len(references) > 2 and time_s - references[0].time_s > MAX_REFERENCE_AGE_S:
            del references[0]
        if motion.status in ("lost", "cut"):
            references.clear()
        for reference in references:
            reference.transform = reference.transform.chain(motion.transform)
        self.time_s, self.grey = time_s, grey

    def compute_differences(self, window: Window) -> tuple[ImageArray, ImageArray]:
        """Return how much brighter and darker each pixel of `window` is than its 3×3 neighbourhood was.

        The neighbourhood absorbs registration errors. Taking the minimum over a recent and an old reference
        removes the positions that a target has left.
        """
        current = self.grey[window]
        if not self._references:
            return np.zeros_like(current), np.zeros_like(current)
        last_time_s = self.time_s - MIN_REFERENCE_AGE_S
        recent = next(
            (reference for reference in self._references[::-1] if reference.time_s <= last_time_s), None
        )
        oldest = self._references[0]
        first = self._align(recent or oldest, window, None)
        second = self._align(oldest, window, first) if recent and recent is not oldest else first
        maxima = cv2.dilate(cv2.max(first, second), _NEIGHBOURHOOD)[1:-1, 1:-1]
        minima = cv2.erode(cv2.min(first, second), _NEIGHBOURHOOD)[1:-1, 1:-1]
        brighter, darker = cv2.subtract(current, maxima), cv2.subtract(minima, current)
        return np.asarray(brighter, np.uint8), np.asarray(darker, np.uint8)

    def _align(self, reference: _Reference, window: Window, fallback: MatLike | None) -> MatLike:
        """Return the pixels of `reference` that correspond to `window` and a border of one pixel.

        Pixels that were out of view are taken from `fallback`, or else from the current frame.
        """
        height, width = (side + 2 for side in self.grey[window].shape)
        origin, half_size = complex(window[1].start - 1, window[0].start - 1), complex(width, height) / 2
        transform = reference.transform
        source = transform.invert().apply(origin + half_size) - half_size
        x, y = round(source.real), round(source.imag)
        is_translation = abs(transform.factor - 1) * abs(half_size) < MAX_ROTATION_ERROR_PX
        if is_translation and 0 <= x <= self.grey.shape[1] - width and 0 <= y <= self.grey.shape[0] - height:
            return reference.grey[y : y + height, x : x + width]
        if fallback is None:
            aligned = cv2.copyMakeBorder(self.grey[window], 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        else:
            aligned = fallback.copy()
        if is_translation:
            overlap = reference.grey[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
            aligned[max(-y, 0) :, max(-x, 0) :][: overlap.shape[0], : overlap.shape[1]] = overlap
            return aligned
        matrix = transform.chain(Similarity(1, -origin)).to_matrix()
        return cv2.warpAffine(
            reference.grey, matrix, (width, height), aligned, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT
        )
