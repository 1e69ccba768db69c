"""Payload meshes and their mounts, in units of the drone's span."""

import numpy as np

from studio.capture.builtin.actors.airframes import CARBON, METAL, RUBBER
from studio.capture.builtin.materials import make_material, scale_brightness
from studio.capture.builtin.mesh import Mesh, append_z, merge_meshes, stack_xyz
from studio.capture.builtin.primitives import (
    loft_rings,
    make_box,
    make_ellipsoid,
    make_tube,
    revolve_profile,
    sample_circle,
    smooth_polyline,
)
from studio.capture.scene.rig import build_rotation_matrix

_CORD_MATERIAL = make_material("#4a463c")


def build_payload_mesh(kind: str, rng: np.random.Generator) -> Mesh:
    return {"box": _build_box, "bag": _build_bag, "gun": _build_gun, "sprayer": _build_sprayer}[kind](rng)


def attach_payload(payload: Mesh, rng: np.random.Generator, allow_sling: bool) -> Mesh:
    """Return `payload` merged with a random mount, hanging below the origin at a random yaw.

    The mount is a clamp, an offset arm or, if `allow_sling`, a pair of cords.
    """
    top_z, yaw = payload.positions[:, 2].max(), rng.uniform(0, 2 * np.pi)
    payload, mount_type = payload.apply_transform((0, 0, -top_z)), rng.integers(3 if allow_sling else 2)
    if mount_type < 2:
        mount_point = append_z((mount_type * rng.uniform(-0.07, 0.07, 2)), -0.025 - 0.025 * mount_type)
        arm = make_tube([(0, 0, 0.02), (0, 0, -0.012), mount_point, mount_point - (0, 0, 0.04)], 0.012, METAL)
        clamp = make_ellipsoid(mount_point, (0.05, 0.07, 0.02), CARBON, 0.3, 8)
        return merge_meshes(
            [
                arm,
                clamp,
                payload.apply_matrix(
                    build_rotation_matrix(yaw, rng.uniform(-0.25, 0.25) * mount_type), mount_point
                ),
            ]
        )
    cord_length = rng.uniform(0.12, 0.36)
    cords = make_tube(
        [[(side * 0.04, 0, 0.01), (0, 0, -cord_length), (0, 0, -cord_length - 0.04)] for side in (-1, 1)],
        0.003,
        _CORD_MATERIAL,
        4,
    )
    return merge_meshes([cords, payload.apply_transform((0, 0, -cord_length))]).apply_matrix(
        build_rotation_matrix(yaw, *rng.uniform(-0.22, 0.22, 2))
    )


def _build_box(rng: np.random.Generator) -> Mesh:
    size = rng.uniform((0.14, 0.17, 0.1), (0.2, 0.27, 0.18))
    cardboard = make_material(
        rng.choice(["#b08a58", "#a07848", "#d9d6cc", "#4c5638", "#b83828"]),
        "plaster",
        0.1,
        pattern_side_m=0.8,
    )
    straps = stack_xyz(0, np.array([-0.3, 0.3]) * size[1], 0)
    return merge_meshes(
        [
            make_ellipsoid((0, 0, 0), size, cardboard, 0.08, 16),
            make_ellipsoid(
                (0, 0, 0), size * (0.22, 1.01, 1.012), scale_brightness(cardboard, 1.35), 0.05, 16
            ),
            make_ellipsoid(straps, size * (1.035, 0.06, 1.04), RUBBER, 0.06, 16),
            make_box((0, 0, -0.2 * size[2]), size * (1.012, 0.3, 0.35), make_material("#e8e8e4")),
        ]
    )


def _build_bag(rng: np.random.Generator) -> Mesh:
    cloth = make_material(
        rng.choice(["#39452f", "#d8d6cc", "#202228", "#a53226", "#2c4878"]),
        "weave",
        0.15,
        pattern_side_m=0.15,
    )
    profile = [
        (0.001, 0),
        (0.03, 0.005),
        (0.005, -0.03),
        (0.035, -0.055),
        (0.08, -0.11),
        (0.097, -0.19),
        (0.07, -0.235),
        (0.001, -0.24),
    ]
    radii, heights = (smooth_polyline(profile, 1) * rng.uniform(0.85, 1.15, 2)).T[..., None]
    cos, sin = sample_circle(24)
    angles = np.arctan2(sin, cos)
    folds = (
        1
        + (0.2 + 0.7 * heights) * np.sin(7 * angles + 12 * heights)
        + 0.08 * np.sin(2 * angles + rng.uniform(0, 6))
    )
    sack = loft_rings(stack_xyz(radii * folds * cos, 0.8 * radii * folds * sin, heights), cloth)
    return merge_meshes(
        [
            sack,
            revolve_profile((0, 0, -0.035), [(0.018, 0), (0.021, 0.006), (0.018, 0.012)], _CORD_MATERIAL, 8),
        ]
    )


def _build_gun(rng: np.random.Generator) -> Mesh:
    steel, muzzle_y = make_material("#222326", gloss=0.5), rng.uniform(0.28, 0.38)
    stock_material = make_material(rng.choice(["#5a3a20", "#1c1c1e", "#7a6c4c"]), gloss=0.3)
    cos, sin = sample_circle(8, 0.4)

    def compute_rings(*sections: tuple[float, float, float]) -> np.ndarray:
        """Return a ring of points, for `loft_rings`, for each (y, z, half-height) in `sections`."""
        y, z, depth = np.array(sections).T[..., None]
        return stack_xyz(0.011 * cos * (depth > 0.002), y, z + depth * sin)

    return merge_meshes(
        [
            make_ellipsoid((0, 0, 0), (0.028, 0.19, 0.04), steel, 0.2),
            make_ellipsoid((0, 0.14, -0.002), (0.027, 0.12, 0.032), stock_material, 0.45),
            make_tube(
                stack_xyz(0, [0.1, muzzle_y - 0.03, muzzle_y - 0.03, muzzle_y], 0.004),
                (0.006, 0.0055, 0.009, 0.009),
                steel,
                8,
            ),
            make_box((0, muzzle_y - 0.055, 0), (0.005, 0.01, 0.03), steel),
            make_tube(
                smooth_polyline([(0, 0.04, -0.01), (0, 0.045, -0.06), (0, 0.08, -0.105)], 1), 0.017, steel, 4
            ),
            make_tube([(0, -0.05, -0.01), (0, -0.072, -0.075)], 0.012, stock_material),
            loft_rings(
                compute_rings(
                    (-0.09, -0.002, 0.015),
                    (-0.14, -0.008, 0.016),
                    (-0.24, -0.02, 0.032),
                    (-0.241, -0.02, 0.001),
                ),
                stock_material,
            ),
            make_tube(
                stack_xyz(0, [-0.05, -0.03, 0.03, 0.055], 0.03), (0.011, 0.008, 0.008, 0.012), RUBBER, 8
            ),
        ]
    )


def _build_sprayer(rng: np.random.Generator) -> Mesh:
    boom_half_length = rng.uniform(0.3, 0.42)
    plastic = make_material(rng.choice(["#e4e2d6", "#d8d4b4", "#c8d4dc"]), gloss=0.45)
    nozzles = stack_xyz(np.linspace(-boom_half_length, boom_half_length, 2 * rng.integers(2, 4)), 0, -0.11)
    return merge_meshes(
        [
            make_ellipsoid((0, 0, 0.02), (0.19, 0.22, 0.11), plastic, 0.45, 16),
            make_ellipsoid((0, 0, -0.035), (0.14, 0.16, 0.11), scale_brightness(plastic, 0.8), 0.7, 16),
            make_tube(
                [(0, 0.07, 0.05), (0, 0.125, 0.075), (0, 0.126, 0.076)], (0.024, 0.024, 0.001), RUBBER, 10
            ),
            make_ellipsoid((0, 0, -0.1), (0.05, 0.05, 0.04), RUBBER, 0.5, 8),
            make_tube([(-boom_half_length, 0, -0.11), (boom_half_length, 0, -0.11)], 0.006, CARBON),
            make_tube(
                smooth_polyline(
                    [(0, 0, -0.1), (0.4 * boom_half_length, 0.01, -0.145), (boom_half_length, 0, -0.115)], 1
                ),
                0.003,
                plastic,
                4,
            ).with_mirror_copy(),
            revolve_profile(
                nozzles,
                [(0.005, 0), (0.005, -0.035), (0.012, -0.04), (0.009, -0.058), (0, -0.06)],
                make_material("#d8b020", gloss=0.4),
                8,
            ),
        ]
    )
