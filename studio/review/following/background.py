"""The background of a followed target: a frame from which the target is erased, aligned to later frames."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray, convert_to_grey
from studio.dataset.records import Corners

FloatImage = NDArray[np.floating]
Transform = NDArray[np.floating]  # affine, shape (3, 3)

IDENTITY = np.eye(3)
MAX_THUMBNAIL_WIDTH = 640
MAX_FEATURE_COUNT, MIN_INLIER_COUNT, MIN_INLIER_FRACTION = 60, 8, 0.4
MIN_CAMERA_SHIFT_PX = 0.25  # a smaller shift is noise, and resampling would blur the background
TEXTURE_MARGIN_PX = 4
MAX_CONTRAST_RATIO = 0.35
MAX_SCENERY_CHANGE_RATIO, MIN_SCENERY_FRACTION = 0.35, 0.6
MAX_DISAGREEMENT = 0.7  # between two references, relative to their difference from the frame with the target


class Region(NamedTuple):
    """A rectangle of whole pixels."""

    x1: int
    y1: int
    x2: int
    y2: int

    @classmethod
    def around(cls, corners: Corners, margin: float, image: ImageArray | FloatImage) -> "Region":
        """Return `corners` expanded by `margin` and clipped to `image`. It has at least one pixel."""
        height, width = image.shape[:2]
        x1 = min(max(math.floor(corners[0] - margin), 0), width - 1)
        y1 = min(max(math.floor(corners[1] - margin), 0), height - 1)
        x2 = min(max(math.ceil(corners[2] + margin), x1 + 1), width)
        y2 = min(max(math.ceil(corners[3] + margin), y1 + 1), height)
        return cls(x1, y1, x2, y2)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y1, self.y2), slice(self.x1, self.x2)


class Background:
    """The frame `image`, with `patch` in place of the target's `region`."""

    def __init__(self, image: ImageArray, region: Region, patch: FloatImage) -> None:
        self._image = image.copy()
        self._image[region.slices] = np.clip(patch + 0.5, 0, 255)
        self._scale = max(math.ceil(image.shape[1] / MAX_THUMBNAIL_WIDTH), 2)
        self._thumbnail = self._create_thumbnail(image)
        mask = np.full(self._thumbnail.shape, 255, np.uint8)
        x1, y1, x2, y2 = (value // self._scale for value in region)
        cv2.rectangle(mask, (x1 - 4, y1 - 4), (x2 + 4, y2 + 4), [0], cv2.FILLED)
        # Corners are found at half the thumbnail's resolution, which takes a quarter of the time.
        corners = cv2.goodFeaturesToTrack(
            reduce_image(self._thumbnail, 2), MAX_FEATURE_COUNT, 0.02, 5, mask=reduce_image(mask, 2)
        )
        self._features = np.empty((0, 1, 2), np.float32) if corners is None else 2 * corners + 0.5

    def estimate_camera_motion(self, image: ImageArray) -> Transform:
        """Return the transform from this background to `image`. It is the identity on a featureless sky."""
        if len(self._features) < MIN_INLIER_COUNT:
            return IDENTITY
        moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
            self._thumbnail,
            self._create_thumbnail(image),
            self._features,
            self._features.copy(),
            winSize=(15, 15),
            maxLevel=4,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
        )
        sources, targets = (
            (points[is_found == 1] + 0.5) * self._scale - 0.5 for points in (self._features, moved)
        )
        if len(sources) < MIN_INLIER_COUNT:
            return IDENTITY
        transform, is_inlier = cv2.estimateAffinePartial2D(
            sources, targets, ransacReprojThreshold=0.7 * self._scale
        )
        if transform is None or is_inlier.sum() < max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * len(sources)):
            return IDENTITY
        shifts = (targets - sources)[is_inlier[:, 0] == 1]
        is_static = np.median(np.hypot(*shifts.T)) < MIN_CAMERA_SHIFT_PX
        return IDENTITY if is_static else np.vstack([transform, IDENTITY[2]])

    def render(
        self, image: ImageArray, region: Region, transform: Transform, interpolation: int = cv2.INTER_LINEAR
    ) -> FloatImage:
        """Return the background of `region` of `image`. Where the camera has moved on, that is `image`."""
        pixels = image[region.slices].copy()
        shifted = transform[:2] - np.array([[0, 0, region.x1], [0, 0, region.y1]])
        cv2.warpAffine(
            self._image, shifted, pixels.shape[1::-1], pixels, interpolation, cv2.BORDER_TRANSPARENT
        )
        return pixels.astype(np.float32)

    def advance(
        self, image: ImageArray, transform: Transform, region: Region, core: Corners, max_change: float
    ) -> "Background":
        """Return the background for the frame after `image`, whose target is `core` and is within `region`.

        Outside `core`, a pixel that has changed by less than `max_change` is taken from `image`, so that the
        background around a hovering target does not become outdated.
        """
        pixels, patch = image[region.slices], self.render(image, region, transform, cv2.INTER_LANCZOS4)
        # The target covers less than half of `region`, so the median is the change of exposure.
        patch += np.median((pixels - patch)[::2, ::2], axis=(0, 1))
        change = cv2.cvtColor(np.abs(pixels - patch), cv2.COLOR_BGR2GRAY)
        is_scenery = cv2.blur(change, (3, 3)) < max_change
        is_scenery[Region.around(tuple(np.subtract(core, region[:2] * 2)), 1, patch).slices] = False
        return Background(image, region, np.where(is_scenery[..., None], pixels, patch))

    def _create_thumbnail(self, image: ImageArray) -> ImageArray:
        return reduce_image(convert_to_grey(image), self._scale)


def reduce_image(image: ImageArray, factor: int) -> ImageArray:
    """Return `image` with each block of `factor` × `factor` pixels averaged."""
    if factor == 1:
        return image
    height, width = (max(side // factor, 1) for side in image.shape[:2])
    cropped = image[: height * factor, : width * factor]
    return np.asarray(cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


class ReferenceFrames:
    """Frames from other times of a clip, aligned to the current frame. Most show the scenery behind a target.

    The current frame is at first `image`, whose target is within `region`.
    """

    def __init__(self, image: ImageArray, region: Region, frames: Iterable[ImageArray]) -> None:
        self._image, self._region = image, region
        self._background = Background(
            image, region, _interpolate_border(image[region.slices].astype(np.float32))
        )
        self._frames = [(frame, self._background.estimate_camera_motion(frame)) for frame in frames]
        self._to_first_frame = IDENTITY

    def estimate_background(self) -> Background:
        """Return the background of the first frame.

        The pixels behind the target come from the two reference frames that agree best, since the target has
        left both. If it never leaves, they are interpolated.
        """
        patch = self._image[self._region.slices].astype(np.float32)
        interpolated = _interpolate_border(patch)
        # In smooth surroundings, a sample with much contrast still has the target in it.
        max_contrast = MAX_CONTRAST_RATIO * _measure_difference(patch, interpolated)
        max_contrast += 3 * _measure_texture(self._image, self._region)
        samples = [
            (sample, _measure_difference(patch, sample) + 1e-3)
            for pixels in self._sample_region(self._region)
            for sample in [pixels + _interpolate_border(patch - pixels)]
            if _measure_difference(sample, interpolated) < max_contrast
        ]
        pairs = [
            ((_measure_difference(first, second) + 1) / min(first_change, second_change), first + second)
            for (first, first_change), (second, second_change) in combinations(samples, 2)
        ]
        disagreement, total = min(pairs, key=lambda pair: pair[0], default=(math.inf, patch))
        if disagreement < MAX_DISAGREEMENT:
            return Background(self._image, self._region, total / 2)
        return self._background

    def advance(self, transform: Transform) -> None:
        """Make another frame the current one. `transform` is the camera motion to it."""
        self._to_first_frame = self._to_first_frame @ np.linalg.inv(transform)

    def is_scenery(self, image: ImageArray, corners: Corners, contrast: float, transform: Transform) -> bool:
        """Return whether `corners` of `image` looks the same in most frames, to a fraction of `contrast`.

        `transform` is the camera motion from the current frame to `image`.
        """
        region = Region.around(corners, 1, image)
        patch = image[region.slices].astype(np.float32)
        match_count = sum(
            _measure_difference(patch, sample) < MAX_SCENERY_CHANGE_RATIO * contrast
            for sample in self._sample_region(region, np.linalg.inv(transform))
        )
        return match_count >= max(MIN_SCENERY_FRACTION * len(self._frames), 3)

    def _sample_region(self, region: Region, to_current_frame: Transform = IDENTITY) -> Iterator[FloatImage]:
        offset = np.array([[1, 0, region.x1], [0, 1, region.y1], [0, 0, 1]])
        size, flags = (region.x2 - region.x1, region.y2 - region.y1), cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        for frame, transform in self._frames:
            to_frame = transform @ self._to_first_frame @ to_current_frame @ offset
            yield cv2.warpAffine(frame, to_frame[:2], size, flags=flags).astype(np.float32)


def _measure_difference(first: FloatImage, second: FloatImage) -> float:
    """Return the 4-norm mean of the difference, to which a few pixels of a small target contribute most."""
    return float(np.mean(np.square(np.square(cv2.blur(first - second, (2, 2))))) ** 0.25)


def _measure_texture(image: ImageArray, region: Region) -> float:
    """Return the contrast of the most cluttered side of the surroundings of `region`."""
    pixels = image[Region.around(region, TEXTURE_MARGIN_PX, image).slices].astype(np.float32)
    sides = (
        side[:TEXTURE_MARGIN_PX] for rows in (pixels, pixels.swapaxes(0, 1)) for side in (rows, rows[::-1])
    )
    return max(_measure_difference(side.copy(), np.asarray(cv2.blur(side.copy(), (25, 9)))) for side in sides)


def _interpolate_border(patch: FloatImage) -> FloatImage:
    """Return a smooth surface through the border pixels of `patch`, weighted by inverse distance."""
    height, width = patch.shape[:2]
    x = ((np.arange(width, dtype=np.float32) + 0.5) / width)[None, :, None]
    y = ((np.arange(height, dtype=np.float32) + 0.5) / height)[:, None, None]
    left, right, top, bottom = (
        cv2.GaussianBlur(np.ascontiguousarray(edge), (0, 0), 2)
        for edge in (patch[:, :1], patch[:, -1:], patch[:1], patch[-1:])
    )
    horizontal_weight = y * (1 - y) / (x * (1 - x) + y * (1 - y))
    return (left + (right - left) * x) * horizontal_weight + (top + (bottom - top) * y) * (
        1 - horizontal_weight
    )
