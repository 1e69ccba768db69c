"""The bodies, arms and legs of multirotors, with a span of 1. Axes are right, forward and up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from studio.capture.builtin.materials import Material, make_material, scale_brightness
from studio.capture.builtin.mesh import FloatArray, Mesh, NumericArrayLike, norm, stack_xyz
from studio.capture.builtin.primitives import (
    loft_rings,
    make_box,
    make_ellipsoid,
    make_tube,
    revolve_profile,
    sample_circle,
    smooth_polyline,
)

CARBON, RUBBER = make_material("#232427", "weave", gloss=0.55), make_material("#151516", gloss=0.15)
METAL, GLASS = make_material("#74767a", gloss=0.75), make_material("#07080c", gloss=1)
_ACCENT_COLOURS = ("#c02820", "#e0a818", "#2050b0", "#e8e8e4", "#303034", "#d85818", "#58c030")


@dataclass(frozen=True)
class AirframeSpec:
    """The dimensions and materials of one drone, and the random generator that varies its parts."""

    rng: np.random.Generator
    width: float
    length: float
    height: float
    motor_positions: FloatArray
    motor_radius: float
    shell_material: Material
    trim_material: Material

    def sample_accent(self) -> Material:
        return make_material(self.rng.choice(_ACCENT_COLOURS), gloss=0.5)

    def get_arm_points(self, fractions: NumericArrayLike) -> FloatArray:
        """Return points at `fractions` along each arm: 0 is the body centre and 1 is just below the motor."""
        return (self.motor_positions - (0, 0, 0.014))[:, None] * np.array(fractions)[:, None]


def _build_fuselage(
    spec: AirframeSpec, sections: list[tuple[float, float, float, float]], exponent: float
) -> Mesh:
    """Return a fuselage mesh lofted through the cross-sections `sections`.

    Each section is (y, width, height, z offset), as fractions of the body dimensions in `spec`.
    """
    y, width, height, z_offset = smooth_polyline(sections, 1).T[..., None]
    cos, sin = sample_circle(20, exponent)
    rings = stack_xyz(
        width * spec.width / 2 * cos, y * spec.length, (z_offset + height / 2 * sin) * spec.height
    )
    return loft_rings(rings, scale_brightness(spec.shell_material, np.where(sin < -0.45, 0.72, 1)[None]))


def _build_sensors(spec: AirframeSpec, y_offset: float, z_offset: float) -> Mesh:
    return make_ellipsoid(
        stack_xyz([-0.22 * spec.width, 0.22 * spec.width], y_offset, z_offset),
        (0.018, 0.016, 0.018),
        GLASS,
        1,
        8,
    )


def _build_shell_frame(spec: AirframeSpec) -> list[Mesh]:
    width, length, height, radius = spec.width, spec.length, spec.height, spec.motor_radius
    arm_radii = (
        0.42
        * height
        * np.array([1, 0.9, 0.62, 0.42, 0.33, 0.3, 0.3])
        * (4 / len(spec.motor_positions)) ** 0.6
    )
    arms = spec.get_arm_points([0.1, 0.28, 0.42, 0.58, 0.75, 0.9, 1]) + stack_xyz(
        0, 0, 0.012 * np.array([1, 1, 1, 0.6, 0.2, 0, 0])
    )
    pod_profile = radius * np.array([(0, -1.7), (0.8, -1.55), (1.15, -0.8), (1.2, 0), (1, 0.15), (0, 0.15)])
    band_points = spec.get_arm_points([0.66, 0.74])[:: len(spec.motor_positions) - 1] + np.array(
        [0, 0, 0.004]
    )
    return [
        make_ellipsoid(
            (0, 0, 0.1 * height),
            (width, length, 0.85 * height),
            spec.shell_material,
            spec.rng.uniform(0.7, 0.95),
            20,
        ),
        make_ellipsoid(
            (0, -0.04 * length, -0.18 * height),
            (0.62 * width, 0.92 * length, 0.75 * height),
            spec.shell_material,
            0.5,
            16,
        ),
        make_ellipsoid(
            (0, -0.42 * length, -0.16 * height),
            (0.42 * width, 0.22 * length, 0.45 * height),
            spec.trim_material,
            0.35,
        ),
        make_tube(arms, np.minimum(arm_radii, np.linspace(0.07, 0.02, 7)), spec.shell_material, 10),
        revolve_profile(spec.motor_positions, pod_profile, spec.shell_material),
        make_tube(
            band_points,
            min(arm_radii[4] + 0.004, 0.04),
            spec.sample_accent() if spec.rng.random() < 0.4 else spec.shell_material,
            10,
        ),
        _build_sensors(spec, 0.395 * length, -0.25 * height),
    ]


def _build_folding_frame(spec: AirframeSpec) -> list[Mesh]:
    width, length, height, radius = spec.width, spec.length, spec.height, spec.motor_radius
    sections = [
        (-0.5, 0.01, 0.01, 0),
        (-0.5, 0.72, 0.6, 0),
        (-0.3, 0.92, 0.95, 0),
        (0.1, 1, 1.05, 0),
        (0.3, 1, 0.8, 0.1),
    ]
    nose = [(0.36, 0.92, 0.45, 0.24), (0.5, 0.75, 0.3, 0.2), (0.505, 0.01, 0.01, 0.2)]
    is_front = spec.motor_positions[:, 1] > 0
    roots = stack_xyz(
        np.sign(spec.motor_positions[:, 0]) * 0.4 * width,
        np.where(is_front, 0.25, -0.3) * length,
        np.where(is_front, 0.2, -0.25) * height,
    )
    ends = spec.motor_positions - (0, 0, 0.011)
    return [
        _build_fuselage(spec, sections + nose, spec.rng.uniform(0.35, 0.55)),
        make_ellipsoid(
            (0, -0.16 * length, 0.36 * height),
            (0.68 * width, 0.55 * length, 0.4 * height),
            scale_brightness(spec.shell_material, 0.8),
            0.35,
            16,
        ),
        make_tube(
            np.stack([roots, (roots + ends) / 2, ends], axis=1), (0.02, 0.015, 0.0125), spec.shell_material, 8
        ),
        make_ellipsoid(roots, (0.05, 0.05, 0.045), spec.trim_material, 0.6, 8),
        revolve_profile(
            spec.motor_positions,
            radius * np.array([(0, -1.1), (0.9, -1), (1.1, -0.4), (1.05, 0.05), (0, 0.05)]),
            spec.shell_material,
            10,
        ),
        _build_sensors(spec, 0.49 * length, 0.2 * height),
        make_box(
            stack_xyz(0, np.linspace(-0.2, 0.05, 6) * length, -0.53 * height),
            (0.5 * width, 0.006, 0.01),
            RUBBER,
        ),
    ]


def _build_plate_frame(spec: AirframeSpec) -> list[Mesh]:
    rng = spec.rng
    width = spec.width
    length = spec.length
    height = spec.height
    motor_positions = spec.motor_positions
    posts = stack_xyz(0.38 * width * np.array([[-1], [1]]), 0.4 * length * np.array([-1, 0, 1]), 0).reshape(
        -1, 3
    )
    battery_size = np.array([min(0.85 * width, 0.11), min(0.55 * length, 0.22), rng.uniform(0.05, 0.09)])
    arm_materials = [
        spec.shell_material if motor_position[1] > 0 else spec.trim_material
        for motor_position in motor_positions
    ]
    parts = [
        make_ellipsoid(stack_xyz(0, 0, [-height / 2, height / 2]), (width, length, 0.012), CARBON, 0.45, 16),
        revolve_profile(posts, [(0.006, -height / 2), (0.006, height / 2)], spec.sample_accent(), 5),
        make_box(
            (0, 0, -height / 2),
            (0.62 * width, 0.3 * length, 0.7 * height),
            make_material("#1c4028", "camouflage", 0.4, pattern_side_m=0.1),
        ),
        make_ellipsoid(
            (0, -0.1 * length, height / 2 + battery_size[2] / 2), battery_size, spec.sample_accent(), 0.2
        ),
        make_ellipsoid(
            (0, -0.1 * length, height / 2 + battery_size[2] / 2),
            battery_size * (1.08, 0.2, 1.1),
            RUBBER,
            0.25,
        ),
        revolve_profile(
            motor_positions,
            spec.motor_radius * np.array([(0, -0.5), (1.3, -0.5), (1.3, 0), (0, 0)]),
            CARBON,
            8,
        ),
        make_tube(
            spec.get_arm_points([0.2, 0.5, 0.93]) + np.array([0, 0, 0.014]), 0.004, spec.sample_accent(), 4
        ),
        make_ellipsoid(
            spec.get_arm_points([0.55])[:, 0] + (0, 0, -0.012), (0.035, 0.035, 0.016), RUBBER, 0.4, 8
        ),
    ]
    for (root, end), material in zip(spec.get_arm_points([0.1, 1]), arm_materials, strict=True):
        parts.append(make_tube([root * (1, 1, 0) - (0, 0, 0.3 * height), end], (0.019, 0.012), material, 4))
    tip = np.array([0, -0.5 * length - rng.uniform(0, 0.08), height / 2 + rng.uniform(0.08, 0.14)])
    return [
        *parts,
        make_tube([(0, -0.42 * length, height / 2), tip], 0.004, RUBBER, 4),
        make_ellipsoid(tip, (0.04, 0.04, 0.02), spec.sample_accent(), 0.7, 8),
    ]


def _build_hub_frame(spec: AirframeSpec) -> list[Mesh]:
    rng = spec.rng
    width = spec.width
    length = spec.length
    height = spec.height
    radius = spec.motor_radius
    masts = stack_xyz(0.3 * width * np.array([-1, 1, 0])[: rng.integers(1, 4)], -0.2 * length, height / 2)
    mast_height = rng.uniform(0.04, 0.09)
    root_fraction = 0.5 * max(width, length) / norm(spec.motor_positions[0])
    return [
        make_ellipsoid(
            (0, 0, 0), (width, length, 0.75 * height), spec.trim_material, rng.uniform(0.3, 0.6), 16
        ),
        make_ellipsoid(
            (0, 0.03 * length, 0.3 * height),
            (0.85 * width, 0.88 * length, 0.85 * height),
            spec.shell_material,
            rng.uniform(0.45, 0.9),
            20,
        ),
        make_ellipsoid(
            stack_xyz([-0.22 * width, 0.22 * width], -0.3 * length, -0.3 * height),
            (0.36 * width, 0.5 * length, 0.6 * height),
            RUBBER,
            0.25,
        ),
        make_tube(spec.get_arm_points([0.1, 1.04]), 0.0105, CARBON, 8),
        make_tube(
            spec.get_arm_points(
                [root_fraction - 0.05, root_fraction + 0.1, root_fraction + 0.1, root_fraction + 0.15]
            ),
            (0.016, 0.016, 0.016, 0.011),
            spec.sample_accent() if rng.random() < 0.5 else METAL,
            8,
        ),
        revolve_profile(
            spec.motor_positions,
            radius * np.array([(0, -1.5), (0.8, -1.4), (1, -0.9), (1.05, 0), (0, 0)]),
            spec.shell_material,
            10,
        ),
        revolve_profile(
            masts,
            [
                (0.003, 0),
                (0.003, mast_height),
                (0.018, mast_height),
                (0.018, mast_height + 0.008),
                (0, mast_height + 0.014),
            ],
            spec.trim_material,
            8,
        ),
        _build_sensors(spec, 0.47 * length, 0),
    ]


def _build_raised_frame(spec: AirframeSpec) -> list[Mesh]:
    sections = [
        (-0.5, 0.01, 0.01, 0.1),
        (-0.47, 0.55, 0.55, 0.1),
        (-0.25, 1, 1.1, 0),
        (0.05, 0.85, 0.9, 0),
        (0.25, 1, 0.8, -0.1),
    ]
    side_motors = (
        spec.motor_positions[(spec.motor_positions[:, 0] > 0) == is_right] for is_right in (False, True)
    )
    booms = np.array([motor_positions[[0, -1]] for motor_positions in side_motors]) - (0, 0, 0.02)
    joints = booms.mean(axis=1)
    struts = [
        [(0, 0.02, z_offset), joint + np.array([0, 0, z_offset / 3])]
        for joint in joints
        for z_offset in (0.015, -0.02)
    ]
    return [
        _build_fuselage(spec, [*sections, (0.45, 0.6, 0.45, -0.2), (0.5, 0.01, 0.01, -0.25)], 0.8),
        make_ellipsoid(
            (0, -0.05 * spec.length, -0.15 * spec.height),
            (1.04 * spec.width, 0.42 * spec.length, 0.6 * spec.height),
            RUBBER,
            0.4,
        ),
        make_tube(booms, 0.012, CARBON, 8),
        make_tube(struts, 0.01, CARBON, 8),
        make_ellipsoid(joints, (0.04, 0.07, 0.04), RUBBER, 0.6, 8),
        make_ellipsoid(spec.motor_positions - (0, 0, 0.02), (0.055, 0.08, 0.05), spec.shell_material, 0.7),
    ]


def _build_toy_frame(spec: AirframeSpec) -> list[Mesh]:
    """Return the meshes of a toy drone: a two-colour canopy, thin arms and a pod below each rotor."""
    rng, size = spec.rng, np.array([spec.width, spec.length, spec.height])
    second_material = (spec.shell_material, RUBBER, spec.sample_accent())[rng.integers(3)]
    arm_material, pod_material = (
        spec.shell_material if rng.random() < 0.6 else second_material for _ in range(2)
    )
    pod_depth, pod_radius = rng.uniform(0.03, 0.1), rng.uniform(0.018, 0.036)
    pod_profile = [
        (0, -pod_depth),
        (0.55 * pod_radius, -pod_depth),
        (pod_radius, -0.02),
        (pod_radius, 0.005),
        (0, 0.008),
    ]
    arm_radii = rng.uniform(0.008, 0.02) * np.array([rng.uniform(1, 2.6), 1.1, 1])
    sections = [
        (-0.5, 0.01, 0.01, 0),
        (-0.45, rng.uniform(0.3, 0.9), 0.6, 0),
        (-0.1, rng.uniform(0.7, 1.1), 1.1, 0.05),
        (0.25, rng.uniform(0.7, 1.1), 0.9, 0),
        (0.47, rng.uniform(0.3, 0.8), 0.45, -0.1),
        (0.5, 0.01, 0.01, -0.1),
    ]
    return [
        _build_fuselage(spec, sections, rng.uniform(0.5, 1.1)),
        make_ellipsoid(size * (0, 0.08, 0.25), size * rng.uniform(0.4, 0.8, 3), second_material),
        make_ellipsoid(size * (0, -0.05, -0.35), size * (0.6, 0.6, 0.7), second_material, 0.35),
        make_tube(spec.get_arm_points([0.05, 0.5, 1]), arm_radii, arm_material, 8),
        revolve_profile(spec.motor_positions, pod_profile, pod_material, 10),
    ]


def _build_slab_frame(spec: AirframeSpec) -> list[Mesh]:
    """Return the meshes of a drone with a flat, wide body and short folding arms at its corners."""
    rng, size = spec.rng, np.array([spec.width, spec.length, spec.height])
    roots = np.sign(spec.motor_positions) * size * (0.38, rng.uniform(0.25, 0.42), 0)
    stripe_material = (
        spec.sample_accent()
        if rng.random() < 0.3
        else scale_brightness(spec.shell_material, rng.uniform(0.4, 2.5))
    )
    stripes = size * stack_xyz(rng.uniform(0, 0.3) * np.array([-1, 1]), 0, 0.42)
    return [
        make_ellipsoid((0, 0, 0), size, spec.shell_material, rng.uniform(0.25, 0.6), 16),
        make_ellipsoid(stripes, size * (rng.uniform(0.08, 0.3), 0.75, 0.25), stripe_material, 0.4),
        make_tube(
            np.stack([roots, spec.motor_positions - (0, 0, 0.01)], axis=1),
            rng.uniform(0.014, 0.026),
            spec.shell_material,
            8,
        ),
        make_ellipsoid(
            spec.motor_positions - (0, 0, 0.012),
            (0.06, 0.06, rng.uniform(0.04, 0.08)),
            spec.shell_material,
            0.6,
            10,
        ),
    ]


def _build_feet(spec: AirframeSpec) -> list[Mesh]:
    leg_height = spec.motor_positions[:, 2].max() + 0.55 * spec.height
    top_points = spec.motor_positions[spec.motor_positions[:, 2] > spec.motor_positions[:, 2].max() - 0.01]
    return [
        make_tube(
            top_points[:, None] * stack_xyz([1, 1.01, 1.03], [1, 1.01, 1.03], 1)
            - stack_xyz(0, 0, [0.01, 0.5 * leg_height, leg_height]),
            (0.015, 0.01, 0.005),
            spec.shell_material,
        )
    ]


def _build_hoop_legs(spec: AirframeSpec, clearance: float = 0.17, radius: float = 0.0095) -> list[Mesh]:
    x, y, leg_height = spec.width / 2, 0.42 * spec.length, spec.height / 2 + clearance
    half_hoop = [
        (0.55 * x, 0.6 * y, -0.02),
        (0.95 * x, 0.85 * y, -0.45 * leg_height),
        (1.1 * x, y, -leg_height),
        (1.1 * x, 0.9 * y, -leg_height),
    ]
    hoop = np.vstack([half_hoop, np.array(half_hoop[::-1]) * (1, -1, 1)])
    return [make_tube(smooth_polyline(hoop), radius, spec.trim_material, 8).with_mirror_copy()]


def _build_skids(spec: AirframeSpec) -> list[Mesh]:
    x, y, leg_height = spec.width / 2 + 0.07, 0.14, spec.height / 2 + spec.rng.uniform(0.2, 0.26)
    return [
        make_tube([(0.3 * spec.width, 0, 0), (x, 0, -leg_height)], 0.009, CARBON, 8).with_mirror_copy(),
        make_tube([(x, -y, -leg_height), (x, y, -leg_height)], 0.007, CARBON).with_mirror_copy(),
        make_ellipsoid(
            stack_xyz(x, [-0.8 * y, 0, 0.8 * y], -leg_height), (0.024, 0.05, 0.024), RUBBER, 0.6, 8
        ).with_mirror_copy(),
    ]


def _build_stilt_legs(spec: AirframeSpec) -> list[Mesh]:
    corners = stack_xyz(np.array([-1, 1, 1, -1]) * spec.width, np.array([-1, -1, 1, 1]) * spec.length, 0)
    leg_points = corners[:, None] * np.array([0.3, 0.55, 0.7, 0.76])[:, None] - stack_xyz(
        0, 0, [0.01, 0.07, 0.17, 0.27]
    )
    return [
        make_tube(leg_points, (0.011, 0.009, 0.007, 0.006), spec.trim_material),
        make_ellipsoid(leg_points[:, -1], (0.022, 0.022, 0.022), RUBBER, 1, 6),
    ]


PartBuilder = Callable[[AirframeSpec], list[Mesh]]
FRAME_BUILDERS: dict[str, PartBuilder] = {
    "shell": _build_shell_frame,
    "folding": _build_folding_frame,
    "plates": _build_plate_frame,
    "hub": _build_hub_frame,
    "raised": _build_raised_frame,
    "toy": _build_toy_frame,
    "slab": _build_slab_frame,
}
LEG_BUILDERS: dict[str, PartBuilder] = {
    "none": lambda _: [],
    "feet": _build_feet,
    "hoops": _build_hoop_legs,
    "tall-hoops": lambda spec: _build_hoop_legs(
        spec, spec.rng.uniform(0.22, 0.34), spec.rng.uniform(0.011, 0.017)
    ),
    "skids": _build_skids,
    "stilts": _build_stilt_legs,
}
