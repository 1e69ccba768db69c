"""The format-independent parts of a model, and the baking of their materials into vertex colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.actors.rotors import MIN_BLADE_OPACITY
from studio.capture.builtin.mesh import FloatArray, norm
from studio.dataset.files import ParseError

MAX_TRIANGLES = 3_000_000
MIN_VISIBLE_OPACITY = MIN_BLADE_OPACITY
_MIN_OPAQUE_OPACITY = 0.95
_OPACITY_STEP = 1 / 255  # of the project's copy of a model
_UV_INSET = 1e-3  # toward a triangle's centre, so that a coordinate of 1 does not wrap to 0

WrapMode = Literal["repeat", "clamp", "mirror"]


def decode_srgb(rgba: FloatArray) -> FloatArray:
    """Return the gamma-encoded `rgba`, with values from 0 to 1, as linear RGBA."""
    return np.clip(rgba, 0, 1) ** np.array([2.2, 2.2, 2.2, 1])


def append_alpha(colours: FloatArray) -> FloatArray:
    """Return the RGB or RGBA `colours` as RGBA."""
    return np.concatenate([colours, np.ones_like(colours[..., :1])], axis=-1)[..., :4]


def flip_uvs(uvs: FloatArray) -> FloatArray:
    """Return `uvs`, whose origin is the bottom left of an image, in the coordinates of a `Texture`."""
    return uvs[..., :2] * (1, -1) + (0, 1)


DEFAULT_RGBA = decode_srgb(np.array([74, 76, 80, 255]) / 255)


def require_triangle_limit(triangle_count: int) -> None:
    if triangle_count > MAX_TRIANGLES:
        raise ParseError(f"it has more than {MAX_TRIANGLES:,} triangles; export it with less detail")


@dataclass(frozen=True)
class Texture:
    """A gamma-encoded RGBA image. The texture coordinates (0, 0) are its top left corner."""

    rgba: NDArray[np.uint8]
    wrap_modes: tuple[WrapMode, ...] = ("repeat", "repeat")  # for u and v

    @cached_property
    def is_uniform(self) -> bool:
        return bool((self.rgba == self.rgba[0, 0]).all())

    def sample_colours(self, uvs: FloatArray) -> FloatArray:
        """Return the linear RGBA of the texel at each of `uvs`."""
        indices = []
        for axis, (size, mode) in enumerate(zip(self.rgba.shape[1::-1], self.wrap_modes, strict=True)):
            values = np.nan_to_num(uvs[..., axis], posinf=0, neginf=0)
            if mode != "clamp":
                values = values % 1 if mode == "repeat" else 1 - np.abs(values % 2 - 1)
            indices.append(np.clip(values * size, 0, size - 1).astype(np.intp))
        return decode_srgb(self.rgba[indices[1], indices[0]] / 255)


@dataclass(frozen=True)
class Surface:
    """Triangles that share a material.

    `corners` is shaped (n, 3, 3), and `uvs` (n, 3, 2). `colours` is linear RGBA that broadcasts to (n, 3, 4),
    and multiplies `texture`. With an `alpha_cutoff`, a triangle is opaque if its alpha reaches that value and
    invisible otherwise, so 0 makes the surface opaque.
    """

    corners: FloatArray
    colours: FloatArray
    texture: Texture | None = None
    uvs: FloatArray | None = None
    alpha_cutoff: float | None = None

    @property
    def min_visible_alpha(self) -> float:
        return MIN_VISIBLE_OPACITY if self.alpha_cutoff is None else self.alpha_cutoff

    @property
    def needs_subdivision(self) -> bool:
        """Whether the colour or the visibility can vary in a way that the corners do not capture."""
        alphas = self.colours[..., 3]
        if alphas.max() < self.min_visible_alpha:
            return False
        is_textured = self.texture is not None and self.uvs is not None and not self.texture.is_uniform
        return is_textured or bool(alphas.min() < self.min_visible_alpha)


def bake_surfaces(surfaces: Sequence[Surface], target_triangle_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the corners (n, 3, 3) and linear RGBA (n, 3, 4) of the visible triangles of `surfaces`.

    Textured surfaces are first subdivided, to about `target_triangle_count` triangles in all.
    """
    squared_edge_sum = sum(
        (measure_edges(surface.corners).max(axis=1) ** 2).sum()
        for surface in surfaces
        if surface.needs_subdivision
    )
    # Bisection splits a triangle whose longest edge is `e` into at most about 2 × (e / max_edge)² triangles.
    max_edge = np.sqrt(2 * squared_edge_sum / target_triangle_count)
    corners, colours = zip(*(_bake_surface(surface, max_edge) for surface in surfaces), strict=True)
    return np.concatenate(corners), np.concatenate(colours)


def _bake_surface(surface: Surface, max_edge: float) -> tuple[FloatArray, FloatArray]:
    corners = surface.corners
    colours = np.broadcast_to(surface.colours, (len(corners), 3, 4))
    uvs = np.broadcast_to(0.0 if surface.uvs is None else surface.uvs, (len(corners), 3, 2))
    if surface.needs_subdivision:
        triangles = subdivide_triangles(np.concatenate([corners, colours, uvs], axis=-1), max_edge)
        corners, colours, uvs = np.split(triangles, [3, 7], axis=-1)
    if surface.texture:
        colours = colours * surface.texture.sample_colours(
            uvs + _UV_INSET * (uvs.mean(axis=1, keepdims=True) - uvs)
        )
    is_visible = colours[..., 3].mean(axis=1) >= surface.min_visible_alpha
    colours = np.clip(np.nan_to_num(colours[is_visible].astype(np.float32)), 0, 1)
    is_opaque = (colours[..., 3].min(axis=1) >= _MIN_OPAQUE_OPACITY) | (surface.alpha_cutoff is not None)
    # The renderer blends a triangle only if its first corner is translucent.
    alphas = np.clip(colours[..., 3], MIN_VISIBLE_OPACITY + _OPACITY_STEP, 1 - _OPACITY_STEP)
    colours[..., 3] = np.where(is_opaque[:, None], 1, alphas)
    return corners[is_visible], colours


def measure_edges(triangles: FloatArray) -> FloatArray:
    """Return the length of the edge from each corner of `triangles` to the next, shaped (n, 3)."""
    return norm(triangles[:, [1, 2, 0], :3] - triangles[..., :3])


def subdivide_triangles(triangles: FloatArray, max_edge: float) -> FloatArray:
    """Return `triangles` bisected until no edge is longer than `max_edge`.

    `triangles` is shaped (n, 3, k). The first three columns are positions, and the rest are interpolated.
    """
    finished = [triangles[:0]]
    while len(triangles):
        edges = measure_edges(triangles)
        is_long = edges.max(axis=1) > max_edge
        finished.append(triangles[~is_long])
        order = (edges[is_long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        start, end, apex = np.take_along_axis(triangles[is_long], order[..., None], axis=1).transpose(1, 0, 2)
        middle = (start + end) / 2
        triangles = np.concatenate(
            [np.stack(half, axis=1) for half in ((start, middle, apex), (middle, end, apex))]
        )
    return np.concatenate(finished)
