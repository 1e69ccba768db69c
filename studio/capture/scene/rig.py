"""The camera rig: a ring of identical cameras.

World axes are east, north and up, in metres, with the origin on the ground under the rig. Camera axes are
right, down and forward. Bearings are clockwise from north, which is the bearing of cam0.
"""

import math
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from studio.capture.frozen_model import FrozenModel

MAX_RIG_PIXELS = 200_000_000  # six 8K cameras; a worker keeps every backdrop in memory
MAX_CAMERAS = 24
MIN_SIDE_PX, MAX_SIDE_PX = 32, 7680
MIN_FOV_DEG, MAX_FOV_DEG = 5, 140
MIN_TILT_DEG, MAX_TILT_DEG = -60, 90

Tilt = Annotated[float, Field(ge=MIN_TILT_DEG, le=MAX_TILT_DEG)]
RigHeight = Annotated[float, Field(ge=0.5, le=300)]


class CameraArray(FrozenModel):
    """Identical cameras at equal bearing steps. `tilt_deg` (positive up) has one value, or one per camera."""

    cameras: int = Field(ge=1, le=MAX_CAMERAS)
    width: int = Field(ge=MIN_SIDE_PX, le=MAX_SIDE_PX)
    height: int = Field(ge=MIN_SIDE_PX, le=MAX_SIDE_PX)
    fov_deg: float = Field(ge=MIN_FOV_DEG, le=MAX_FOV_DEG)
    tilt_deg: tuple[Tilt, ...]

    @model_validator(mode="after")
    def _validate_dimensions(self) -> Self:
        if len(self.tilt_deg) not in (1, self.cameras):
            raise ValueError(
                f"tilt_deg has {len(self.tilt_deg)} values; give 1, or {self.cameras} (one each)"
            )
        if self.cameras * self.width * self.height > MAX_RIG_PIXELS:
            raise ValueError(f"cameras × width × height must not exceed {MAX_RIG_PIXELS:,} pixels")
        return self

    @property
    def summary(self) -> str:
        return f"{self.cameras} view{'s' * (self.cameras > 1)} of {self.width}×{self.height}"

    def get_camera_settings(self) -> dict[str, float]:
        """Return a dict of `cameras`, `width`, `height` and `fov_deg`.

        An external simulator cannot change these fields after start-up.
        """
        return self.model_dump(include={"cameras", "width", "height", "fov_deg"})

    @property
    def focal_px(self) -> float:
        return self.width / 2 / math.tan(math.radians(self.fov_deg) / 2)

    @property
    def vertical_fov_deg(self) -> float:
        return math.degrees(2 * math.atan(self.height / 2 / self.focal_px))

    def get_bearing_deg(self, camera: int) -> float:
        return 360 * camera / self.cameras

    def get_tilt_deg(self, camera: int) -> float:
        return self.tilt_deg[camera % len(self.tilt_deg)]

    def get_camera_axes(self, camera: int) -> NDArray[np.float64]:
        """Return a 3×3 matrix whose rows are the right, down and forward axes of `camera`."""
        right, forward, up = build_rotation_matrix(
            math.radians(self.get_bearing_deg(camera)), math.radians(self.get_tilt_deg(camera))
        ).T
        return np.array([right, -up, forward])


class Rig(CameraArray):
    height_m: RigHeight

    @property
    def position(self) -> NDArray[np.float64]:
        return np.array([0.0, 0.0, self.height_m])

    def project_point(self, camera: int, point: NDArray[np.float64]) -> tuple[float, float, float]:
        """Return the column, row and depth of `point` in `camera`. Depth is negative behind the camera."""
        right, down, depth = (self.get_camera_axes(camera) @ (point - self.position)).tolist()
        scale = self.focal_px / max(depth, 1e-3)
        return self.width / 2 + right * scale, self.height / 2 + down * scale, depth


def build_rotation_matrix(bearing: float, pitch: float = 0, roll: float = 0) -> NDArray[np.float64]:
    """Return a 3×3 matrix whose columns are a body's right, forward and up axes.

    Angles are in radians. Positive `bearing` is clockwise, `pitch` nose up, and `roll` right side down.
    """
    sb, cb, sp, cp, sr, cr = (
        function(angle) for angle in (bearing, pitch, roll) for function in (math.sin, math.cos)
    )
    return np.array(
        [
            [cb * cr + sb * sp * sr, sb * cp, cb * sr - sb * sp * cr],
            [cb * sp * sr - sb * cr, cb * cp, -sb * sr - cb * sp * cr],
            [-cp * sr, sp, cp * cr],
        ]
    )
