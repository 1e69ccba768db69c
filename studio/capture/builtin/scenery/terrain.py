"""The terrain height field: flat near the rig, with hills, mountains and water beyond."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from studio.capture.builtin.materials import make_material
from studio.capture.builtin.mesh import COLOUR, NORMAL, FloatArray, Mesh, smoothstep, stack_xyz
from studio.capture.builtin.primitives import make_surface
from studio.capture.builtin.textures.noise import ScalarField, generate_billow_noise, generate_fractal_noise

INNER_RADIUS_M, OUTER_RADIUS_M = 9, 14_000
_RING_COUNT, _ANGULAR_SEGMENT_COUNT, _SECTOR_COUNT = 116, 840, 20
_NOISE_SIDE_PX = 256


@dataclass(frozen=True)
class Water:
    """A body of water. `shore_distance(x, y)` is the signed distance to the shore, negative over water."""

    shore_distance: Callable[[FloatArray, FloatArray], FloatArray]
    colour: str
    level_m: float = -1
    wave_slope: float = 0.1
    bank_width_m: float = 8


class Terrain:
    def __init__(
        self,
        rng: np.random.Generator,
        flat_radius_m: float,
        hill_height_m: float,
        mountain_height_m: float,
        water: Water | None = None,
    ) -> None:
        """Generate a polar height field that is flat within `flat_radius_m` of the rig."""
        self.water = water
        self._noise_field = generate_fractal_noise(rng, _NOISE_SIDE_PX, 0.35)
        ridges = -generate_billow_noise(rng, _NOISE_SIDE_PX, 4, 4)
        radii = np.geomspace(INNER_RADIUS_M, OUTER_RADIUS_M, _RING_COUNT)[:, None]
        radii[0] = 1e-3
        angles = np.linspace(0, 2 * np.pi, _ANGULAR_SEGMENT_COUNT + 1)
        x, y = radii * np.cos(angles), radii * np.sin(angles)
        hills = np.logaddexp(0, 0.8 + 1.5 * self.sample_noise(x, y, 5200)) / 2
        mountains = np.logaddexp(
            0,
            0.6
            + 1.3 * self.sample_noise(y, x, 61_000)
            + 0.55 * _sample_tiled_noise(ridges, x / 17_000, y / 17_000),
        )
        heights = hill_height_m * hills * smoothstep(radii, flat_radius_m, flat_radius_m + 900)
        heights += mountain_height_m * mountains / 2 * smoothstep(radii, 2400, 7500)
        self._shore_weights: FloatArray = np.zeros_like(heights)
        if water:
            shore_distances = water.shore_distance(x, y)
            shore_distances = shore_distances + np.minimum(0.045 * radii, 90) * self.sample_noise(x, y, 1500)
            heights = heights * smoothstep(
                shore_distances, 0, 0.25 * radii + 120
            ) + 3 * water.level_m * smoothstep(shore_distances, water.bank_width_m, -1.7 * water.bank_width_m)
            self._shore_weights = smoothstep(
                shore_distances, 1.3 * water.bank_width_m, 0.2 * water.bank_width_m
            )
        self._grid = stack_xyz(x, y, heights)

    def sample_noise(self, x: FloatArray, y: FloatArray, period_m: float) -> FloatArray:
        """Return smooth noise at (`x`, `y`), which repeats every `period_m`."""
        return _sample_tiled_noise(self._noise_field, x / period_m, y / period_m)

    def project_to_ground(self, x: ArrayLike, y: ArrayLike) -> FloatArray:
        """Return the ground points (`x`, `y`, z), with z interpolated from the terrain's height grid."""
        ring_fractions = np.log(np.maximum(np.hypot(x, y), INNER_RADIUS_M) / INNER_RADIUS_M) / np.log(
            OUTER_RADIUS_M / INNER_RADIUS_M
        )
        angle_fractions = np.arctan2(y, x) / (2 * np.pi) % 1
        return stack_xyz(
            x,
            y,
            _interpolate_grid(
                self._grid[..., 2],
                angle_fractions * _ANGULAR_SEGMENT_COUNT,
                ring_fractions * (_RING_COUNT - 1),
                cv2.INTER_LINEAR,
            ),
        )

    def is_dry(self, points: FloatArray) -> np.ndarray:
        return points[..., 2] > (0.12 * self.water.level_m if self.water else -np.inf)

    def build_sector_meshes(self) -> list[Mesh]:
        """Return the terrain as one mesh per angular sector, so that sectors can be culled separately.

        The resolution of the meshes decreases with distance from the origin.
        """
        normals = (
            make_surface(self._grid, make_material("#000000"), is_closed=True)
            .vertices[:, NORMAL]
            .reshape(self._grid.shape)
        )
        step, split_ring = _ANGULAR_SEGMENT_COUNT // _SECTOR_COUNT, _RING_COUNT * 5 // 9
        parts = [
            (slice(split_ring + 1), slice(start, start + 4 * step + 1, 3))
            for start in range(0, _ANGULAR_SEGMENT_COUNT, 4 * step)
        ]
        parts += [
            (slice(split_ring - 1, None), slice(start, start + step + 1))
            for start in range(0, _ANGULAR_SEGMENT_COUNT, step)
        ]
        return [
            make_surface(self._grid[part], make_material("#000000"))
            .with_attribute(NORMAL, normals[part])
            .with_attribute(COLOUR, stack_xyz(self._shore_weights[part], 0, 0))
            for part in parts
        ]


def _sample_tiled_noise(field: ScalarField, u: FloatArray, v: FloatArray) -> FloatArray:
    return _interpolate_grid(field, u % 1 * _NOISE_SIDE_PX, v % 1 * _NOISE_SIDE_PX, cv2.INTER_CUBIC)


def _interpolate_grid(
    grid: FloatArray, columns: FloatArray, rows: FloatArray, interpolation: int
) -> FloatArray:
    size = np.size(columns)
    shape = size // 1024 + 1, 1024  # `cv2.remap` accepts at most 32,767 columns
    x, y = (np.resize(coordinates, shape).astype(np.float32) for coordinates in (columns, rows))
    values = cv2.remap(grid.astype(np.float32), x, y, interpolation, borderMode=cv2.BORDER_WRAP)
    return values.ravel()[:size].reshape(np.shape(columns)).astype(float)
