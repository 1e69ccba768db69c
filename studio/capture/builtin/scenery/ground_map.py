"""Top-down maps of the ground near the rig: occupancy, bare earth, lamplight, occlusion and ruts."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from studio.capture.builtin.mesh import FloatArray
from studio.dataset.media.images import ImageArray

MAP_HALF_EXTENT_M = 384
_TEXELS_PER_M = 1.5
_MAP_SIDE_PX = round(2 * MAP_HALF_EXTENT_M * _TEXELS_PER_M)
OCCUPANCY_HALF_EXTENT_M = 1500


class GroundMap:
    def __init__(self) -> None:
        self.bare_earth, self.lamplight, self.ambient_occlusion, self.ruts = np.zeros(
            (4, _MAP_SIDE_PX, _MAP_SIDE_PX), np.uint8
        )
        self._occupancy_grid = np.zeros(
            (OCCUPANCY_HALF_EXTENT_M, OCCUPANCY_HALF_EXTENT_M), np.uint8
        )  # 2 m per cell

    def mark_occupied(self, outlines: ArrayLike) -> None:
        """Mark the convex polygons `outlines` as occupied, which excludes them from scattering."""
        for outline in np.asarray(outlines):
            cv2.fillConvexPoly(self._occupancy_grid, _to_occupancy_cells(outline), [1])

    def is_free(self, points: FloatArray) -> NDArray[np.bool_]:
        columns, rows = _to_occupancy_cells(points).clip(0, OCCUPANCY_HALF_EXTENT_M - 1).T
        return self._occupancy_grid[rows, columns] == 0

    def draw_track(self, points: FloatArray, width_m: float) -> None:
        """Draw a track of bare earth of `width_m` along `points`, and mark it as occupied."""
        cv2.polylines(
            self.bare_earth,
            [_to_fixed_point_texels(points)],
            False,
            [255],
            round(width_m * _TEXELS_PER_M),
            cv2.LINE_AA,
            4,
        )
        cv2.polylines(
            self.ruts,
            [_to_fixed_point_texels(points)],
            False,
            [255],
            round(0.4 * width_m * _TEXELS_PER_M),
            cv2.LINE_AA,
            4,
        )
        cv2.polylines(self._occupancy_grid, [_to_occupancy_cells(points)], False, [1], round(width_m / 2) + 1)

    def draw_discs(self, layer: ImageArray, points: FloatArray, radius_m: float) -> None:
        for texel in _to_fixed_point_texels(
            points[np.abs(points[:, :2]).max(axis=1) < MAP_HALF_EXTENT_M]
        ).tolist():
            cv2.circle(layer, texel, round(16 * radius_m * _TEXELS_PER_M), [255], -1, shift=4)

    def to_texture(self) -> ImageArray:
        layers = (self.bare_earth, 0.8), (self.lamplight, 5), (self.ambient_occlusion, 2), (self.ruts, 1)
        texture = cv2.merge([cv2.GaussianBlur(layer, (0, 0), sigma) for layer, sigma in layers])
        texture[[0, -1]] = texture[:, [0, -1]] = 0
        return np.asarray(texture, np.uint8)


def _to_fixed_point_texels(points: FloatArray) -> NDArray[np.int32]:
    """Return the texel coordinates of `points` with four fractional bits, for OpenCV's `shift`."""
    return (16 * ((points[..., :2] + MAP_HALF_EXTENT_M) * _TEXELS_PER_M - 0.5)).astype(np.int32)


def _to_occupancy_cells(points: FloatArray) -> NDArray[np.int32]:
    return ((points[..., :2] + OCCUPANCY_HALF_EXTENT_M) / 2).astype(np.int32)
