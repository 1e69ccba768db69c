"""Motors, rotor guards and motion-blurred propellers."""

import numpy as np

from studio.capture.builtin.materials import Material, make_material
from studio.capture.builtin.mesh import TRANSPARENCY, FloatArray, Mesh, merge_meshes, stack_xyz
from studio.capture.builtin.primitives import make_surface, make_tube, revolve_profile, sample_circle

ROTOR_SPEED_RAD_S = 431
MIN_BLADE_OPACITY = 0.14  # a lower opacity would extend the label box over invisible pixels
_SHAFT_MATERIAL = make_material("#6c6e72", gloss=0.8)


def build_motor(radius: float, material: Material) -> Mesh:
    """Return the mesh of a motor of `radius`, with its base at the origin."""
    housing_profile = [(0.9, 0), (1, 0.15), (1, 0.95), (0.8, 1.15), (0.3, 1.2)]
    shaft_profile = [(0.3, 1.2), (0.42, 1.5), (0.35, 1.9), (0, 2.05)]
    return merge_meshes(
        [
            revolve_profile((0, 0, 0), radius * np.array(housing_profile), material, 10),
            revolve_profile((0, 0, 0), radius * np.array(shaft_profile), _SHAFT_MATERIAL, 6),
        ]
    )


def build_propeller(radius: float, blade_count: int, sweep_angle: float, material: Material) -> Mesh:
    """Return a translucent mesh of `blade_count` motion-blurred propeller blades.

    `sweep_angle` is the rotation during one exposure, in radians.
    """
    radial_fraction = np.array([0.06, 0.2, 0.4, 0.65, 0.88, 1])[:, None]
    blade_angle = np.array([0.07, 0.14, 0.21, 0.17, 0.11, 0.04])[:, None] / radial_fraction
    arc = np.minimum(blade_angle + min(sweep_angle, 1.9), 2 * np.pi / blade_count)
    arc_fraction = np.linspace(-0.5, 0.5, 7)
    angles = arc * arc_fraction + (2 * np.pi / blade_count * np.arange(blade_count))[:, None, None]
    heights = 0.05 * radial_fraction**2 + 0.075 * (1.15 - radial_fraction) * arc_fraction
    blade_mesh = make_surface(
        radius * stack_xyz(radial_fraction * np.cos(angles), radial_fraction * np.sin(angles), heights),
        material,
    )
    opacity = np.clip(1.5 * blade_angle / arc + 0.12, 0.3, 0.97) * (1.15 - 3.2 * arc_fraction**2)
    return blade_mesh.with_attribute(
        TRANSPARENCY, np.broadcast_to(1 - np.clip(opacity, MIN_BLADE_OPACITY, 0.97), angles.shape)
    )


def build_ring_guard(radius: float, material: Material) -> Mesh:
    """Return the mesh of a rotor guard: an arc of `radius` on the outer side (+y), with three struts."""
    angles = np.linspace(-1.9, 1.9, 15)
    arc: FloatArray = stack_xyz(radius * np.sin(angles), radius * np.cos(angles), 0.04)
    struts = [[(0, 0, -0.005), end * (0.9, 0.9, 0.1), end] for end in arc[[1, 7, 13]]]
    return merge_meshes([make_tube(arc, 0.004, material, 4), make_tube(struts, 0.0035, material, 4)])


def build_duct(radius: float, material: Material) -> Mesh:
    wall_profile = [
        (radius, 0),
        (radius + 0.012, -0.01),
        (radius + 0.022, 0.06),
        (radius + 0.012, 0.085),
        (radius, 0.06),
        (radius, 0),
    ]
    cos, sin = sample_circle(4)
    struts = np.stack([stack_xyz(0 * cos, 0, 0), stack_xyz(radius * cos, radius * sin, 0.005)], axis=1)
    return merge_meshes(
        [revolve_profile((0, 0, 0), wall_profile, material, 22), make_tube(struts, 0.007, material, 4)]
    )
