"""The camera model applied to rendered images: blur, sharpening, tone curve, noise and JPEG quality."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from studio.capture.frozen_model import Fraction, FrozenModel
from studio.capture.scene.layered_image import LayeredImage, PrecipitationLayer, Rect
from studio.dataset.media.images import ImageArray

SHARPEN_SIGMA_PX = 1.2
MAX_BLUR_PX, MAX_SHARPENING, MAX_NOISE = 5, 3, 30
_NOISE_BANK_SIGMA = 32
_NOISE_OFFSET_COUNT = 250_000

FrameRate = Annotated[float, Field(ge=5, le=120)]
Crf = Annotated[int, Field(ge=1, le=51)]
Blur = Annotated[float, Field(ge=0, le=MAX_BLUR_PX)]
Sharpening = Annotated[float, Field(ge=0, le=MAX_SHARPENING)]
Noise = Annotated[float, Field(ge=0, le=MAX_NOISE)]
JpegQuality = Annotated[int, Field(ge=1, le=100)]


class VideoFormat(FrozenModel):
    """The frames per second of a clip, and its H.264 constant rate factor: a higher `crf` loses more."""

    frame_rate: FrameRate
    crf: Crf


class CameraModel(FrozenModel):
    """The optical and sensor parameters that are applied to a rendered image.

    `noise` is in grey levels, `gains` are in BGR order, and `exposure_s` is the exposure time in daylight.
    """

    exposure_s: float = Field(default=1 / 700, gt=0, le=0.1)
    blur_px: Blur = 0.6
    sharpen: Sharpening = 0.5
    gamma: float = Field(default=1, gt=0)
    contrast: Fraction = 0.2
    gains: tuple[float, float, float] = (1, 1, 1)
    noise: Noise = 2
    jpeg_quality: JpegQuality = 90

    def rescale(self, scale: float) -> "CameraModel":
        """Return a copy with `blur_px`, `sharpen` and `noise` multiplied by the resize factor `scale`."""
        return self.replace(
            blur_px=self.blur_px * scale, sharpen=self.sharpen * scale, noise=self.noise * scale
        )


class ImageProcessor:
    """Applies a `CameraModel` to one camera's images.

    The processed base layer is cached, so blur and tone curve are recomputed only around each patch.
    """

    def __init__(self, model: CameraModel) -> None:
        self.model = model
        levels = np.clip(np.linspace(0, 1, 256)[:, None] * model.gains, 0, 1) ** model.gamma
        levels += model.contrast * (levels**2 * (3 - 2 * levels) - levels)
        self._tone_curve = np.rint(levels * 255).astype(np.uint8)[None]
        self._kernel_radius = _get_kernel_radius(model.blur_px) + _get_kernel_radius(SHARPEN_SIGMA_PX)
        self._cached_base: tuple[ImageArray, ImageArray] | None = None  # input and output

    def apply_camera_model(self, image: LayeredImage, noise_seed: int) -> ImageArray:
        noise = _sample_noise(image.base.shape, noise_seed)
        pixels = self._add_noise(self._process_base(image), noise)
        for patch in image.patches:
            dirty_rect = patch.rect.expand(self._kernel_radius).intersect(image.rect)
            source_rect = dirty_rect.expand(self._kernel_radius).intersect(image.rect)
            processed_pixels = self._apply_optics_and_tone(image.crop(source_rect))[
                dirty_rect.to_slices(source_rect)
            ]
            pixels[dirty_rect.to_slices()] = self._add_noise(processed_pixels, noise[dirty_rect.to_slices()])
        if image.precipitation:
            self._draw_precipitation(pixels, image.precipitation())
        return pixels

    def process_background(self, image: LayeredImage, noise_seed: int, region: Rect) -> ImageArray:
        """Return `region` as `apply_camera_model` would produce it if `image` had no patches."""
        noise = _sample_noise(image.base.shape, noise_seed)
        pixels = self._add_noise(self._process_base(image)[region.to_slices()], noise[region.to_slices()])
        if image.precipitation:
            self._draw_precipitation(pixels, image.precipitation().crop(region, image.rect.width))
        return pixels

    def _process_base(self, image: LayeredImage) -> ImageArray:
        if self._cached_base is None or self._cached_base[0] is not image.base:
            self._cached_base = image.base, self._apply_optics_and_tone(image.base)
        return self._cached_base[1]

    def _apply_optics_and_tone(self, pixels: ImageArray) -> ImageArray:
        # 8-bit Gaussian blurs are bit-exact, so a crop gives the same pixels as the full image.
        blurred_image, sharpen_amount = _apply_gaussian_blur(pixels, self.model.blur_px), self.model.sharpen
        sharpened_image = cv2.addWeighted(
            blurred_image,
            1 + sharpen_amount,
            _apply_gaussian_blur(blurred_image, SHARPEN_SIGMA_PX),
            -sharpen_amount,
            0,
        )
        return np.asarray(cv2.LUT(sharpened_image, self._tone_curve), np.uint8)

    def _add_noise(self, pixels: ImageArray, noise: ImageArray) -> ImageArray:
        gain = self.model.noise / _NOISE_BANK_SIGMA
        return np.asarray(cv2.addWeighted(pixels, 1, noise, gain, -128 * gain), np.uint8)

    def _draw_precipitation(self, pixels: ImageArray, layer: PrecipitationLayer) -> None:
        values = pixels.reshape(-1)
        for channel in range(3):
            indices = layer.indices * 3 + channel
            background = values[indices].astype(np.float32)
            values[indices] = (
                background
                + layer.opacity * (self._tone_curve[0, layer.colour[channel], channel] - background)
                + 0.5
            )


@dataclass(frozen=True)
class ProcessedImage:
    """An image after the camera model and before JPEG compression. `pixels` is computed lazily."""

    layers: LayeredImage
    processor: ImageProcessor
    noise_seed: int

    @property
    def jpeg_quality(self) -> int:
        return self.processor.model.jpeg_quality

    @cached_property
    def pixels(self) -> ImageArray:
        return self.processor.apply_camera_model(self.layers, self.noise_seed)

    def render_background(self, region: Rect) -> ImageArray | None:
        """Return the pixels of `region` without actors, with the same noise as `pixels`.

        Return None if `layers` has no patches, as when the simulator draws the actors into the base layer.
        """
        if not self.layers.patches:
            return None
        return self.processor.process_background(self.layers, self.noise_seed, region)


def _get_kernel_radius(sigma: float) -> int:
    return math.ceil(2.5 * sigma)


def _apply_gaussian_blur(pixels: ImageArray, sigma: float) -> ImageArray:
    kernel_size = 2 * _get_kernel_radius(sigma) + 1
    return np.asarray(cv2.GaussianBlur(pixels, (kernel_size, kernel_size), sigma), np.uint8)


@lru_cache(maxsize=1)
def _sample_noise(shape: tuple[int, ...], seed: int) -> ImageArray:
    pixel_count = shape[0] * shape[1]
    start = np.random.default_rng(seed).integers(_NOISE_OFFSET_COUNT)
    return _build_noise_bank(pixel_count)[start : start + pixel_count].reshape(shape)


@lru_cache(maxsize=2)
def _build_noise_bank(pixel_count: int) -> ImageArray:
    """Return Gaussian noise centred on 128, for `pixel_count + _NOISE_OFFSET_COUNT` BGR pixels.

    The noise is mostly in luma, like the noise that remains after in-camera denoising.
    """
    rng, length = np.random.default_rng(0), pixel_count + _NOISE_OFFSET_COUNT
    noise = 0.44 * rng.standard_normal((length, 3), np.float32) + 0.9 * rng.standard_normal(
        (length, 1), np.float32
    )
    return np.clip(128.5 + _NOISE_BANK_SIGMA * noise, 0, 255).astype(np.uint8)
