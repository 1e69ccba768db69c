"""Tileable noise fields and the textures built from them."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray

ScalarField = NDArray[np.float32]
TEXTURE_SIDE_PX = 512


def generate_fractal_noise(
    rng: np.random.Generator, side_px: int, roughness: float, base_frequency: float = 4
) -> ScalarField:
    """Return a square noise field of `side_px` with mean 0 and standard deviation 1.

    A higher `roughness` increases the amplitude of high frequencies.
    """
    frequency = (
        np.hypot(np.fft.fftfreq(side_px)[:, None], np.fft.rfftfreq(side_px)).astype(np.float32) * side_px
    )
    amplitude = np.where(
        frequency < base_frequency / 2, 0, np.maximum(frequency, base_frequency) ** (roughness - 2.5)
    )
    phases = 2 * np.pi * rng.random(frequency.shape, np.float32)
    field = np.fft.irfft2(amplitude * (np.cos(phases) + 1j * np.sin(phases)), (side_px, side_px))
    return (field / field.std()).astype(np.float32)


def generate_billow_noise(
    rng: np.random.Generator, side_px: int, base_frequency: float, octave_count: int
) -> ScalarField:
    """Return the sum of the absolute values of `octave_count` noise octaves.

    The sum is normalized to mean 0 and standard deviation 1. Negating it gives ridged noise.
    """
    field = np.sum(
        [
            np.abs(generate_fractal_noise(rng, side_px, -1.5, base_frequency * 2**octave)) * 0.55**octave
            for octave in range(octave_count)
        ],
        axis=0,
    )
    return (field - field.mean()) / field.std()


def pack_channels(*fields: ScalarField) -> ImageArray:
    return np.clip(127.5 + 40 * np.dstack(fields), 0, 255).astype(np.uint8)


def _compute_gradients(field: ScalarField) -> list[ScalarField]:
    gradients = [np.roll(field, -1, axis) - np.roll(field, 1, axis) for axis in (1, 0)]
    return [gradient / gradient.std() for gradient in gradients]


@cache
def generate_noise_fields() -> list[ScalarField]:
    """Return four noise fields in order of increasing roughness."""
    rng = np.random.default_rng(1)
    return [generate_fractal_noise(rng, TEXTURE_SIDE_PX, roughness) for roughness in (0.1, 0.85, 1.25, 1.85)]


def generate_noise_texture() -> ImageArray:
    return pack_channels(*generate_noise_fields())


def generate_relief_texture() -> ImageArray:
    rng = np.random.default_rng(3)
    ridges = -generate_billow_noise(rng, TEXTURE_SIDE_PX, 8, 5)
    return pack_channels(
        *_compute_gradients(ridges), ridges, generate_fractal_noise(rng, TEXTURE_SIDE_PX, 2, 120)
    )


def generate_cloud_texture() -> ImageArray:
    rng = np.random.default_rng(4)
    billow = generate_billow_noise(rng, TEXTURE_SIDE_PX, 12, 4)
    density = 0.9 * generate_fractal_noise(rng, TEXTURE_SIDE_PX, 0.3, 10) + 0.4 * billow
    blurred_density = cv2.GaussianBlur(np.pad(density + 0.3 * billow, 8, "wrap"), (0, 0), 1.5)[8:-8, 8:-8]
    return pack_channels(density, *_compute_gradients(np.asarray(blurred_density, np.float32)), billow)
