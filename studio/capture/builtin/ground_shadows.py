"""Planar shadows: each low actor's mesh, projected along the sun direction onto the plane z = 0."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.mesh import FloatArray, norm
from studio.capture.builtin.sprites import MeshInstance

SUN_ANGULAR_DIAMETER_RAD = 0.0093  # sets the width of the penumbra
MIN_SUN_ELEVATION_SINE = 0.15
MAX_SHADOW_DISTANCE_RADII = 45  # beyond this many bounding radii, a shadow is all penumbra
MIN_SHADOW_HEIGHT_PX = 2


def project_ground_shadows(
    instances: Sequence[MeshInstance], sun_direction: FloatArray | None, camera: PinholeCamera
) -> list[MeshInstance]:
    """Return a mesh instance for the ground shadow of each of `instances`.

    Omit the shadows of flocks, and those that are too diffuse or too small in the image of `camera`. Return
    an empty list if `sun_direction` is None or is below the minimum elevation.
    """
    if sun_direction is None or sun_direction[2] < MIN_SUN_ELEVATION_SINE:
        return []
    shadows = []
    for instance in instances:
        pose, radius = instance.pose, instance.actor_mesh.bounding_radius
        shadow_distance_m = pose.position[2] / sun_direction[2]
        if pose.actor.members or shadow_distance_m > MAX_SHADOW_DISTANCE_RADII * radius:
            continue
        position = pose.position - shadow_distance_m * sun_direction
        distance = norm(position - camera.position)
        if 2 * radius * camera.focal_px * camera.position[2] / distance**2 > MIN_SHADOW_HEIGHT_PX:
            projection = np.eye(3) - np.outer(sun_direction / sun_direction[2], (0, 0, 1))
            shadows.append(
                MeshInstance(
                    replace(pose, position=position, rotation=projection @ pose.rotation),
                    instance.actor_mesh,
                    np.array([[*position, instance.member_states[0, 3]]]),
                    penumbra_px=float(
                        SUN_ANGULAR_DIAMETER_RAD * shadow_distance_m * camera.focal_px / distance
                    ),
                )
            )
    return shadows
