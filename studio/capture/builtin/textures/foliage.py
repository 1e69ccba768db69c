"""Alpha-tested foliage textures. Row 0 is the base of the stem."""

import cv2
import numpy as np

from studio.capture.builtin.mesh import FloatArray
from studio.dataset.media.images import ImageArray

FOLIAGE_LAYER_NAMES = ("broad", "narrow", "bough", "frond", "grass", "far crown", "far fir", "twigs")
_TEXTURE_SIDE_PX = 256
_WOOD_TEXEL = (128, 100, 255, 255)


def generate_foliage_layers() -> ImageArray:
    """Return one texture layer for each name in `FOLIAGE_LAYER_NAMES`.

    The four channels are brightness, yellowness, wood mask and alpha.
    """
    rng = np.random.default_rng(2)
    layers = np.full(
        (len(FOLIAGE_LAYER_NAMES), _TEXTURE_SIDE_PX, _TEXTURE_SIDE_PX, 4), (125, 100, 0, 0), np.uint8
    )
    broad_layer, narrow_layer, bough_layer, frond_layer, grass_layer, crown_layer, fir_layer, twig_layer = (
        layers
    )
    _draw_leaf_cluster(rng, broad_layer, twig_count=17, leaf_count=19, size=(7, 4), is_drooping=False)
    _draw_leaf_cluster(rng, narrow_layer, twig_count=16, leaf_count=24, size=(10, 2), is_drooping=True)
    _draw_frond(rng, bough_layer, rib_count=26, has_needles=True)
    _draw_frond(rng, frond_layer, rib_count=44, has_needles=False)
    for base_x in rng.normal(0.5, 0.13, 110).clip(0.15, 0.85):
        lean, height, t = rng.normal(0.6 * (base_x - 0.5), 0.1), rng.uniform(0.3, 0.97), np.linspace(0, 1, 5)
        _draw_polyline(
            grass_layer, np.stack([base_x + lean * t**2, height * t], -1), _sample_leaf_texel(rng, 140), 2
        )
    for angle, radius in rng.uniform((0, 0), (2 * np.pi, 1), (46, 2)):
        centre = 0.5 + 0.36 * np.sqrt(radius) * np.array([np.cos(angle), np.sin(angle)])
        for offset in rng.normal(0, 0.038, (26, 2)).clip(-0.11, 0.11):
            _draw_leaf(
                crown_layer,
                centre + offset,
                (6, 4),
                rng.uniform(0, 180),
                _sample_leaf_texel(rng, 125 + 750 * offset[1]),
            )
    for height in np.sort(rng.uniform(0.04, 1, 420)):
        radius = 0.48 * (1.02 - height) * rng.uniform(-1, 1) * (0.75 + 0.25 * np.sin(60 * height))
        _draw_polyline(
            fir_layer,
            np.array([(0.5, height), (0.5 + radius, height - 0.22 * abs(radius))]),
            _sample_leaf_texel(rng, 120),
            3,
        )
    for angle_offset in rng.uniform(0, 2 * np.pi, 11):
        steps = angle_offset + rng.normal(0, 0.25, (4, 7)).cumsum(axis=1)
        forks = 0.5 + 0.065 * np.stack([np.cos(steps), np.sin(steps)], -1).cumsum(axis=1)
        for fork in forks:
            _draw_polyline(twig_layer, fork, _sample_leaf_texel(rng, 125), 1)
    return layers


def _sample_leaf_texel(rng: np.random.Generator, brightness: float) -> tuple[float, ...]:
    return brightness + rng.uniform(-50, 50), rng.uniform(0, 200), 0, 255


def _draw_polyline(image: ImageArray, points: FloatArray, colour: tuple[float, ...], width: int) -> None:
    cv2.polylines(image, [(points * _TEXTURE_SIDE_PX).astype(np.int32)], False, colour, width)


def _draw_leaf(
    image: ImageArray, centre: FloatArray, size: tuple[int, int], angle: float, colour: tuple[float, ...]
) -> None:
    cv2.ellipse(
        image,
        (int(centre[0] * _TEXTURE_SIDE_PX), int(centre[1] * _TEXTURE_SIDE_PX)),
        size,
        angle,
        0,
        360,
        colour,
        -1,
    )


def _draw_leaf_cluster(
    rng: np.random.Generator,
    image: ImageArray,
    twig_count: int,
    leaf_count: int,
    size: tuple[int, int],
    is_drooping: bool,
) -> None:
    angles, radius = 2.4 * np.arange(twig_count), 0.35 * np.sqrt((np.arange(twig_count) + 0.5) / twig_count)
    ends = 0.5 + radius[:, None] * np.stack([np.cos(angles), np.sin(angles)], -1)
    for end in ends:
        _draw_polyline(
            image, np.array([(0.5, 0.42), (end + 0.5) / 2 + rng.normal(0, 0.02, 2), end]), _WOOD_TEXEL, 1
        )
    for end in ends:
        brightness = rng.uniform(100, 160)
        for offset in rng.normal(0, 0.045, (leaf_count, 2)).clip(-0.11, 0.11):
            _draw_leaf(
                image,
                end + offset,
                size,
                rng.normal(90, 22 if is_drooping else 90),
                _sample_leaf_texel(rng, brightness),
            )


def _draw_frond(rng: np.random.Generator, image: ImageArray, rib_count: int, has_needles: bool) -> None:
    """Draw a stem with `rib_count` ribs on each side into `image`, with needles if `has_needles`."""
    for t in np.linspace(0.06, 0.9, rib_count):
        for side in (-1, 1):
            radius = (
                0.44 * np.sin(np.pi * (0.12 + 0.86 * t)) ** 0.8 * rng.uniform(0.6 if has_needles else 0.9, 1)
            )
            root, tip = np.array([0.5, t]), np.array([0.5 + side * radius, t + 0.09])
            _draw_polyline(image, np.array([root, tip]), _sample_leaf_texel(rng, 125), 3)
            for fraction in rng.random(12 if has_needles else 0):
                start = root + fraction * (tip - root)
                _draw_polyline(
                    image,
                    np.array([start, start + rng.normal(0, 0.02, 2)]),
                    _sample_leaf_texel(rng, 100 + 60 * fraction),
                    2,
                )
    _draw_polyline(
        image,
        np.array([(0.5, 0), (0.5, 0.95)]),
        _WOOD_TEXEL if has_needles else _sample_leaf_texel(rng, 170),
        3,
    )
