"""Conversion from scenario coordinates to the coordinates of an AirSim level.

Scenario axes are east, north and up (ENU), with the origin below the rig. Level axes are north, east and down
(NED).
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.airsim.dialects import NedPose
from studio.capture.airsim.settings import CameraSettings
from studio.capture.scene.rig import Rig, build_rotation_matrix
from studio.capture.scene.scenario import RigPlacement

_ENU_TO_NED = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])  # also right-forward-up to forward-right-down
IDENTITY_ROTATION = np.eye(3)


def to_level_pose(
    placement: RigPlacement, position: NDArray[np.float64], rotation: NDArray[np.float64] = IDENTITY_ROTATION
) -> NedPose:
    """Convert `position` and `rotation` from scenario coordinates to a `NedPose` in the level.

    `placement` locates the scenario's origin. The result is relative to the level's Player Start actor.
    """
    heading = get_heading_rotation(placement)
    level_position = heading @ position + (placement.east_m, placement.north_m, placement.ground_m)
    return NedPose(tuple((_ENU_TO_NED @ level_position).tolist()), _to_ned_quaternion(heading @ rotation))


def get_heading_rotation(placement: RigPlacement) -> NDArray[np.float64]:
    """Return the rotation from the axes of a scenario at `placement` to the level's east, north and up."""
    return build_rotation_matrix(math.radians(placement.heading_deg))


def to_enu_rotation(pose: NedPose) -> NDArray[np.float64]:
    """Return a matrix whose columns are the right, forward and up axes of `pose`, as (east, north, up)."""
    w, vector = pose.orientation[0], np.array(pose.orientation[1:])
    cross_matrix = np.cross(np.eye(3), vector)
    return _ENU_TO_NED @ (np.eye(3) + 2 * w * cross_matrix + 2 * cross_matrix @ cross_matrix) @ _ENU_TO_NED


def get_camera_mount(rig: Rig, camera: int) -> NedPose:
    """Return the pose of `camera` relative to the vehicle."""
    rotation = build_rotation_matrix(
        math.radians(rig.get_bearing_deg(camera)), math.radians(rig.get_tilt_deg(camera))
    )
    return NedPose((0.0, 0.0, 0.0), _to_ned_quaternion(rotation))


def get_configured_mount(camera: CameraSettings) -> NedPose:
    angles = map(math.radians, (camera.Yaw, camera.Pitch, camera.Roll))
    return NedPose((camera.X, camera.Y, camera.Z), _to_ned_quaternion(build_rotation_matrix(*angles)))


def is_same_pose(first: NedPose, second: NedPose) -> bool:
    """Return whether `first` and `second` differ by less than 0.1 m and 1°.

    The tolerance allows for float32 rounding. The result is False if either pose contains NaN.
    """
    alignment = abs(np.dot(first.orientation, second.orientation))
    return math.dist(first.position, second.position) < 0.1 and alignment > math.cos(math.radians(1) / 2)


def _to_ned_quaternion(rotation: NDArray[np.float64]) -> tuple[float, ...]:
    rotation_vector = cv2.Rodrigues(_ENU_TO_NED @ rotation @ _ENU_TO_NED)[0].ravel()
    angle = float(np.linalg.norm(rotation_vector))
    return math.cos(angle / 2), *(rotation_vector * 0.5 * np.sinc(angle / 2 / np.pi)).tolist()
