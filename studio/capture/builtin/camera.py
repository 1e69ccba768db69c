"""The pinhole camera model: projection and frustum culling."""

import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.gl import Uniforms
from studio.capture.builtin.mesh import FloatArray, norm, normalize
from studio.capture.scene.layered_image import Rect
from studio.capture.scene.rig import Rig

NEAR_PLANE_M, FAR_PLANE_M = 0.3, 60_000.0
_OVERHEAD_ALTITUDE_M = 1200
_MIN_VISIBLE_RADIUS_PX = 0.7


class PinholeCamera:
    """A camera in world coordinates. The rows of `axes` are its right, down and forward directions."""

    def __init__(
        self,
        position: FloatArray,
        axes: FloatArray,
        focal_px: float,
        size: tuple[int, int],
        near_m: float = NEAR_PLANE_M,
    ) -> None:
        self.position = position
        self.axes = axes
        self.focal_px = focal_px
        self.size = size
        self._near_m = near_m
        self.image_rect = Rect(0, 0, *size)
        self._principal_point = np.array(size) / 2
        (x, y), f = self._principal_point, focal_px
        self._frustum_normals = normalize(np.array([(f, 0, x), (-f, 0, x), (0, f, y), (0, -f, y)])) @ axes

    @classmethod
    def from_rig(cls, rig: Rig, camera_index: int) -> "PinholeCamera":
        return cls(rig.position, rig.get_camera_axes(camera_index), rig.focal_px, (rig.width, rig.height))

    @classmethod
    def create_overhead(cls, half_extent_m: float, side_px: int) -> "PinholeCamera":
        """Return a camera that looks straight down at the origin, with north at the top of the image.

        The image has a side of `side_px`, and covers the ground to `half_extent_m` from its centre.
        """
        position, axes = np.array([0.0, 0, _OVERHEAD_ALTITUDE_M]), np.diag([1.0, -1, -1])
        return cls(
            position,
            axes,
            side_px / 2 * _OVERHEAD_ALTITUDE_M / half_extent_m,
            (side_px, side_px),
            _OVERHEAD_ALTITUDE_M / 2,
        )

    def intersects_frustum(self, centres: FloatArray, radii: FloatArray) -> NDArray[np.bool_]:
        """Return a boolean mask of the spheres (`centres`, `radii`) that intersect the view frustum."""
        return ((centres - self.position) @ self._frustum_normals.T).min(axis=1) > -radii

    def get_visibility_mask(self, centres: FloatArray, radii: FloatArray) -> NDArray[np.bool_]:
        """Return a boolean mask of the visible spheres among those given as `centres` and `radii`.

        A sphere is visible if it intersects the frustum and its projected radius exceeds
        `_MIN_VISIBLE_RADIUS_PX`.
        """
        return self.intersects_frustum(centres, radii) & (
            radii * self.focal_px > _MIN_VISIBLE_RADIUS_PX * norm(centres - self.position)
        )

    def project_points(self, points: FloatArray) -> FloatArray:
        """Return the pixel coordinates of the world-space `points`."""
        camera_points = (points - self.position) @ self.axes.T
        depths = np.maximum(camera_points[..., 2:], self._near_m)
        return self._principal_point + self.focal_px * camera_points[..., :2] / depths

    def project_bounds(self, points: FloatArray) -> Rect:
        """Return the pixel bounds of `points`, or the whole image if any point is behind the near plane."""
        if ((points - self.position) @ self.axes[2]).min() < self._near_m:
            return self.image_rect
        pixels = self.project_points(points)
        return Rect(
            *np.floor(pixels.min(axis=0)).astype(int).tolist(),
            *np.ceil(pixels.max(axis=0)).astype(int).tolist(),
        )

    def compute_rays(self) -> NDArray[np.float32]:
        """Return each pixel's unit ray in world space, shaped (height, width, 3)."""
        ray_x, ray_y = (
            (np.arange(side, dtype=np.float32) + 0.5 - side / 2) / self.focal_px for side in self.size
        )
        right_axis, down_axis, forward_axis = self.axes.astype(np.float32)
        return normalize(
            ray_x[:, None] * right_axis + (ray_y[:, None, None] * down_axis + forward_axis)
        ).astype(np.float32)

    def get_uniforms(self, rect: Rect) -> Uniforms:
        """Return the projection uniforms that map `rect` of the image to the viewport, top row first."""
        size, origin, near_m = np.array([rect.width, rect.height]), np.array([rect.x1, rect.y1]), self._near_m
        return {
            "camera_position": self.position,
            "camera_axes": self.axes,
            "viewport_transform": (
                *(2 * self.focal_px / size),
                *(2 * (self._principal_point - origin) / size - 1),
            ),
            "depth_range": (
                (FAR_PLANE_M + near_m) / (FAR_PLANE_M - near_m),
                -2 * FAR_PLANE_M * near_m / (FAR_PLANE_M - near_m),
            ),
        }
