"""Per-vertex materials: colour, pattern, gloss and emission."""

import numpy as np
from numpy.typing import ArrayLike

from studio.capture.builtin.mesh import FloatArray
from studio.capture.builtin.textures.patterns import PATTERN_SIDES_M

Material = FloatArray  # the seven MATERIAL columns of a vertex

_PATTERN_LAYER_INDICES = {name: layer for layer, name in enumerate(PATTERN_SIDES_M)}


def parse_linear_colour(colour: str) -> FloatArray:
    """Convert a gamma-encoded "#rrggbb" `colour` to linear RGB."""
    return (np.array(list(bytes.fromhex(colour[1:]))) / 255) ** 2.2


def make_material(
    colour: str, pattern: str = "plain", gloss: float = 0, emission: float = 0, pattern_side_m: float = 0
) -> Material:
    """Return a material array for the "#rrggbb" `colour` and the texture `pattern`.

    A non-zero `pattern_side_m` overrides the pattern's tile size in `PATTERN_SIDES_M`.
    """
    return np.array(
        [
            *parse_linear_colour(colour),
            gloss,
            _PATTERN_LAYER_INDICES[pattern],
            emission,
            1 / (pattern_side_m or PATTERN_SIDES_M[pattern]),
        ]
    )


def scale_brightness(material: Material, brightness: ArrayLike) -> Material:
    """Return one copy of `material` for each factor in `brightness`, with the colour scaled by the factor."""
    return material * np.where(np.arange(7) < 3, np.asarray(brightness)[..., None], 1)


def blend_colours(first: Material, second: Material, fraction: ArrayLike) -> Material:
    """Return the material `first` with its colour interpolated toward that of `second` by `fraction`."""
    return first + np.where(np.arange(7) < 3, np.asarray(fraction)[..., None], 0) * (second - first)
