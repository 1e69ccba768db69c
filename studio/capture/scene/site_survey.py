"""The geometry of a site, as far as the routing of actors needs it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.scene.rig import Rig
from studio.capture.scene.scenario import Site

DepthImage = NDArray[np.float32]  # planar depth in metres; infinity is sky
Points = NDArray[np.float64]  # shape (..., 3)

BACKDROP_DEPTH_M = 100_000  # the depth of photographed scenery, which is behind every actor
HEIGHT_MAP_SIDE = 512


@dataclass(frozen=True, eq=False)
class HeightMap:
    """The height of the highest surface in each cell of a square that extends `radius_m` from the rig.

    `heights_m` is indexed by north, then east. Heights outside the square are those of its border.
    """

    radius_m: float
    heights_m: NDArray[np.float32]
    _dilated: dict[int, NDArray[np.float32]] = field(default_factory=dict, repr=False)

    @classmethod
    def from_points(cls, points: Points, radius_m: float, side: int = HEIGHT_MAP_SIDE) -> "HeightMap":
        """Return the map of the surface `points`, shape (N, 3). A cell without a point has the height 0."""
        points = points[(np.abs(points[:, :2]) < radius_m).all(axis=1)]
        height_map = cls(radius_m, np.zeros((side, side), np.float32))
        np.maximum.at(height_map.heights_m, height_map._get_cells(points), points[:, 2].astype(np.float32))
        return height_map

    def get_heights(self, points: Points, clearance_m: float = 0) -> NDArray[np.float32]:
        """Return the maximum height within a horizontal distance of `clearance_m` from each of `points`."""
        cell_count = math.ceil(clearance_m * len(self.heights_m) / (2 * self.radius_m))
        if cell_count not in self._dilated:
            kernel = np.ones((2 * cell_count + 1,) * 2, np.uint8)
            self._dilated[cell_count] = np.asarray(cv2.dilate(self.heights_m, kernel), np.float32)
        return self._dilated[cell_count][self._get_cells(points)]

    def _get_cells(self, points: Points) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        side = len(self.heights_m)
        cells = np.clip((points[..., :2] / self.radius_m + 1) * side / 2, 0, side - 1).astype(np.intp)
        return cells[..., 1], cells[..., 0]


@dataclass(frozen=True, eq=False)
class Obstacles:
    """The scenery of `site` that actors must avoid, and the positions at which birds can perch on it.

    `perches` has the shape (N, 3), or is None if perching birds stay where their paths put them.
    """

    site: Site
    height_map: HeightMap
    perches: NDArray[np.floating] | None = None


@dataclass(frozen=True, eq=False)
class SiteSurvey:
    """The obstacles of a site, and the scenery in view of `rig`.

    `depths` stacks one depth image per camera, of any resolution, or is None if they are unknown.
    """

    rig: Rig
    obstacles: Obstacles
    depths: NDArray[np.float32] | None = None

    def get_scenery_ranges(self, points: Points) -> NDArray[np.float64]:
        """Return the distance from the rig to the scenery in the direction of each of `points`.

        The distance is infinite for sky, and NaN if no camera sees that direction.
        """
        offsets = (points - self.rig.position).reshape(-1, 3)
        x, y, forward = self._projections @ offsets.T
        in_view = np.maximum(np.abs(x), np.abs(y)) < forward / 2
        ranges, indices = np.full(len(offsets), np.nan), np.flatnonzero(in_view.any(axis=0))
        if self.depths is None:
            ranges[indices] = np.inf
        else:
            cameras = in_view[:, indices].argmax(axis=0)
            x, y, forward = (values[cameras, indices] for values in (x, y, forward))
            rows, columns = (
                np.minimum((values / forward + 0.5) * side, side - 1).astype(np.intp)
                for values, side in zip((y, x), self.depths.shape[1:], strict=True)
            )
            ranges[indices] = (
                self.depths[cameras, rows, columns] * np.linalg.norm(offsets[indices], axis=1) / forward
            )
        return ranges.reshape(points.shape[:-1])

    @cached_property
    def _projections(self) -> NDArray[np.float64]:
        """Return the matrices, shape (3, cameras, 3), that project to fractions of the image size."""
        rig = self.rig
        axes = np.array([rig.get_camera_axes(camera) for camera in range(rig.cameras)])
        return (axes * [[rig.focal_px / rig.width], [rig.focal_px / rig.height], [1]]).swapaxes(0, 1)


def unproject_depth(
    depth: DepthImage, focal_px: float, axes: NDArray[np.floating], position: NDArray[np.floating]
) -> Points:
    """Return the world points, shape (N, 3), of the finite pixels of `depth`.

    `focal_px` is in pixels of `depth`. The rows of `axes` are the camera's right, down and forward axes.
    """
    rows, columns = np.nonzero(np.isfinite(depth))
    height, width = depth.shape
    rays = np.column_stack(
        [(columns + 0.5 - width / 2) / focal_px, (rows + 0.5 - height / 2) / focal_px, np.ones(len(rows))]
    )
    return np.asarray(position + (rays * depth[rows, columns, None]) @ axes, np.float64)


def estimate_height_map(rig: Rig, depths: Sequence[DepthImage], radius_m: float) -> HeightMap:
    """Return the heights of the surfaces that the cameras of `rig` see in `depths`."""
    points = [
        unproject_depth(
            depth, rig.focal_px * depth.shape[1] / rig.width, rig.get_camera_axes(camera), rig.position
        )
        for camera, depth in enumerate(depths)
    ]
    return HeightMap.from_points(np.concatenate([np.empty((0, 3)), *points]), radius_m)
