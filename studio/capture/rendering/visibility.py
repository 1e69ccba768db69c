"""Measures how visible a target is in the stored image, after the camera model and JPEG compression.

The signal is the difference between the image and the same image without the target. Its energy, pooled over
a limited area, is compared with the noise and clutter around the target.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from studio.capture.rendering.simulator import MaskPatch
from studio.capture.scene.layered_image import LayeredImage, Rect
from studio.dataset.media.images import ImageArray, encode_jpeg

MIN_DETECTABILITY = 12  # calibrated by viewing crops of day, night and fog scenes, sorted by this measure

_SURROUND_PX = 6
_JPEG_BLOCK_PX = 16
_MAX_SAMPLED_SIDE_PX = 96  # a larger region is subsampled
_POOLING_SIDE_PX = 21  # a larger area adds no detectability
_SIGNAL_SIGMA_PX, _BACKGROUND_SIGMA_PX = 0.7, 3
# The viewer's own noise limits detectability on a clean background, and is higher near black, where flare
# hides small differences. It is interpolated by the background's luma. Both are in grey levels.
_VIEWER_NOISE_LUMAS, _VIEWER_NOISE = (10, 60), (4, 2)
# BGR to luma and two chroma channels. Chroma has half weight, since it resolves less detail.
_TO_OPPONENT = np.array([[0.114, 0.587, 0.299], [0.25, -0.166, -0.084], [-0.041, -0.209, 0.25]], np.float32)
_SUM_CHANNELS = np.ones((1, 3), np.float32)
_DILATION_KERNEL = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Visibility:
    """The measured visibility of a target.

    `contrast` is the RMS difference between the target's pixels and the background, from 0 to 1.
    `detectability` is a signal-to-noise ratio, in which the noise includes background clutter.
    """

    contrast: float
    detectability: float


class MeasurableImage(Protocol):
    """An image with actors. `jpeg_quality` is None if `pixels` already has its compression artefacts."""

    @property
    def layers(self) -> LayeredImage: ...

    @property
    def pixels(self) -> ImageArray: ...

    @property
    def jpeg_quality(self) -> int | None: ...

    def render_background(self, region: Rect) -> ImageArray | None:
        """Return the pixels of `region` without actors, or None if they are unknown."""


def measure_visibility(image: MeasurableImage, patch: MaskPatch) -> Visibility:
    region = _align_to_jpeg_blocks(patch.rect.expand(_SURROUND_PX)).intersect(image.layers.rect)
    coverage = np.zeros((region.height, region.width), np.uint8)
    coverage[patch.rect.to_slices(region)] = cv2.resize(
        patch.visible.view(np.uint8) * np.uint8(255),
        (patch.rect.width, patch.rect.height),
        interpolation=cv2.INTER_AREA,
    )
    stride = math.ceil(max(region.width, region.height) / _MAX_SAMPLED_SIDE_PX)
    target, background = image.pixels[region.to_slices()], image.render_background(region)
    if stride > 1:
        target, coverage = _subsample(target, stride), _subsample(coverage, stride)
        background = None if background is None else _subsample(background, stride)
    if background is None:
        background = _inpaint_background(target, coverage)
    if stride == 1 and image.jpeg_quality:  # compression removes only small details
        target, background = (_apply_jpeg(pixels, image.jpeg_quality) for pixels in (target, background))

    difference = cv2.absdiff(target, background)
    largest_difference = np.maximum.reduce(cv2.split(difference)).astype(np.float32)
    weights = coverage.astype(np.float32)
    mean_square = float(np.vdot(largest_difference**2, weights)) / max(float(weights.sum()), 1)
    return Visibility(math.sqrt(mean_square) / 255, _compute_detectability(target, background, coverage))


def _compute_detectability(target: ImageArray, background: ImageArray, coverage: ImageArray) -> float:
    target_values, background_values = (
        cv2.GaussianBlur(cv2.transform(pixels.astype(np.float32), _TO_OPPONENT), (3, 3), _SIGNAL_SIGMA_PX)
        for pixels in (target, background)
    )
    signal_energy = cv2.transform(np.square(target_values - background_values), _SUM_CHANNELS)
    signal_energy[coverage == 0] = 0
    pooled_energy = cv2.boxFilter(
        signal_energy, -1, (_POOLING_SIDE_PX,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    clutter = background_values - cv2.blur(background_values, (3 * _BACKGROUND_SIGMA_PX,) * 2)
    clutter_energy = cv2.transform(np.square(clutter), _SUM_CHANNELS)
    local_clutter = cv2.blur(clutter_energy, (_POOLING_SIDE_PX,) * 2)
    viewer_noise = float(np.interp(cv2.mean(background_values)[0], _VIEWER_NOISE_LUMAS, _VIEWER_NOISE))
    return math.sqrt(max(float((pooled_energy / (local_clutter + viewer_noise**2)).max()), 0))


def _align_to_jpeg_blocks(rect: Rect) -> Rect:
    """Return `rect` expanded to the JPEG block grid, so that a crop compresses as in the full image."""
    x1, y1 = (value - value % _JPEG_BLOCK_PX for value in (rect.x1, rect.y1))
    x2, y2 = (value + -value % _JPEG_BLOCK_PX for value in (rect.x2, rect.y2))
    return Rect(x1, y1, x2, y2)


def _subsample(pixels: ImageArray, stride: int) -> ImageArray:
    size = math.ceil(pixels.shape[1] / stride), math.ceil(pixels.shape[0] / stride)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST), np.uint8)


def _apply_jpeg(pixels: ImageArray, quality: int) -> ImageArray:
    jpeg_buffer = np.frombuffer(encode_jpeg(pixels, quality), np.uint8)
    return np.asarray(cv2.imdecode(jpeg_buffer, cv2.IMREAD_COLOR), np.uint8)


def _inpaint_background(pixels: ImageArray, coverage: ImageArray) -> ImageArray:
    """Return `pixels` with the area of `coverage` inpainted, as an estimate of the background.

    This is needed for a simulator that cannot render the image without its actors.
    """
    blurred_extent = cv2.dilate(coverage, _DILATION_KERNEL)
    return np.asarray(cv2.inpaint(pixels, blurred_extent, 2, cv2.INPAINT_NS), np.uint8)
