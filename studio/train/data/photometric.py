"""Transforms that imitate other cameras and video codecs. They leave boxes where they are."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray, encode_jpeg
from studio.train.data.config import AugmentationConfig
from studio.train.data.random_values import sample_integer, sample_uniform

_TONE_CURVE_COUNT = 4096
_NOISE_MARGIN_PX, _NOISE_TABLE_STD = 256, 28


def apply_camera_effects(
    image: NDArray, config: AugmentationConfig, rng: np.random.Generator, min_label_px: float
) -> ImageArray:
    """Return `image` with a random subset of the camera effects in `config` applied.

    `min_label_px`, the size of the smallest label, limits the blur so that labels stay recognizable.
    """
    if config.colour_jitter_strength:
        tone_curve = _build_tone_curves(config.colour_jitter_strength)[int(rng.random() * _TONE_CURVE_COUNT)]
        image = _mix_channels(cv2.LUT(image, tone_curve), config, rng)
    if rng.random() < config.blur:
        sigma = sample_uniform(rng, 0.4, min(max(min_label_px / 18, 0.7), 1.7))
        kernel_px = 3 if sigma < 0.55 else 5 if sigma < 0.9 else 7  # the omitted weights are below 0.2 %
        image = cv2.GaussianBlur(image, (kernel_px, kernel_px), sigma)
    if rng.random() < config.motion_blur:
        image = _apply_motion_blur(image, rng, min(min_label_px / 5, 8))
    if rng.random() < config.sharpen:
        sharpening_amount = sample_uniform(rng, 0.4, 1.5)
        image = cv2.addWeighted(
            image, 1 + sharpening_amount, cv2.GaussianBlur(image, (5, 5), 1.1), -sharpening_amount, 0
        )
    if rng.random() < config.noise:
        image = _add_noise(image, rng, sample_uniform(rng, 0.5, 6))
    if rng.random() < config.jpeg:
        content = encode_jpeg(image, sample_integer(rng, 25 if min_label_px > 16 else 50, 91))
        image = np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
    return np.ascontiguousarray(image, np.uint8)  # a view would keep its whole source image in memory


@cache
def _build_tone_curves(strength: float) -> NDArray[np.uint8]:
    """Return look-up tables with random exposure, gamma, black level and white balance.

    Computing a table costs more than applying it to a crop, so crops choose among these.
    """
    rng, shape = np.random.default_rng(0), (_TONE_CURVE_COUNT, 1, 1, 1)
    colour_casts = rng.normal(0, np.where(rng.random(shape) < 0.15, 0.2, 0.03), (*shape[:3], 3))
    colour_casts -= colour_casts.mean(axis=3, keepdims=True)
    gains = np.exp(strength * (rng.normal(0.08, 0.2, shape) + colour_casts))
    gammas = np.exp(strength * rng.normal(0.05, 0.25, shape))
    black_levels = strength * rng.uniform(-0.12, 0.25, shape) * (rng.random(shape) < 0.3)
    levels = np.minimum(np.linspace(0, 1, 256)[:, None] * gains, 1) ** gammas  # the sky may saturate
    return np.rint(255 * np.maximum(black_levels + (1 - black_levels) * levels, 0)).astype(np.uint8)


def _mix_channels(image: NDArray, config: AugmentationConfig, rng: np.random.Generator) -> NDArray:
    """Return `image` with a random saturation, and sometimes with its channels in a random order."""
    is_grey = rng.random() < config.greyscale
    saturation = 0 if is_grey else 1 + config.colour_jitter_strength * sample_uniform(rng, -0.6, 0.5)
    other = (1 - saturation) / 3
    own = saturation + other
    rows = [(own, other, other), (other, own, other), (other, other, own)]
    if rng.random() < config.channel_shuffle:
        rng.shuffle(rows)
    return cv2.transform(image, np.array(rows, np.float32))


def _apply_motion_blur(image: NDArray, rng: np.random.Generator, max_length_px: float) -> NDArray:
    x, y = (round(sample_uniform(rng, -0.5, 0.5) * max_length_px) for _ in range(2))
    return cv2.filter2D(image, -1, _build_line_kernel(x, y)) if x or y else image


@cache
def _build_line_kernel(x: int, y: int) -> NDArray:
    """Return a normalized kernel with a line from (-`x`, -`y`) to (`x`, `y`) through its centre."""
    kernel = np.zeros((2 * abs(y) + 1, 2 * abs(x) + 1), np.float32)
    cv2.line(kernel, (abs(x) - x, abs(y) - y), (abs(x) + x, abs(y) + y), [1])
    return kernel / kernel.sum()


def _add_noise(image: NDArray, rng: np.random.Generator, std: float) -> NDArray:
    """Return `image` with grey Gaussian noise, which is a random window of a larger table."""
    height, width, _ = image.shape
    table = _build_noise_table(_NOISE_MARGIN_PX * (1 + math.ceil(max(height, width) / _NOISE_MARGIN_PX)))
    top, left = (sample_integer(rng, 0, len(table) - side) for side in (height, width))
    gain = math.copysign(std / _NOISE_TABLE_STD, rng.random() - 0.5)
    return cv2.addWeighted(image, 1, table[top : top + height, left : left + width], gain, -128 * gain)


@cache
def _build_noise_table(side: int) -> ImageArray:
    values = np.random.default_rng(side).normal(128, _NOISE_TABLE_STD, (side, side, 1))
    return values.round().clip(0, 255).astype(np.uint8).repeat(3, axis=2)


def draw_caption(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Return a copy of `image` with random text near its centre, imitating a video's title or clock."""
    text = bytes(rng.integers(35, 123, rng.integers(1, 6)).tolist()).decode()
    origin = (rng.uniform((0.1, 0.4), (0.5, 0.8)) * len(image)).astype(int).tolist()
    colour = rng.choice([10, 245], 3).tolist()
    font, scale, thickness = (
        int(rng.integers(8)),
        rng.uniform(0.4, 2) * len(image) / 128,
        int(rng.integers(1, 4)),
    )
    return np.asarray(
        cv2.putText(image.copy(), text, origin, font, scale, colour, thickness, cv2.LINE_AA), np.uint8
    )
