"""Boulders, buttes, cacti and hay bales."""

from functools import cache

import numpy as np

from studio.capture.builtin.materials import make_material
from studio.capture.builtin.mesh import FloatArray, stack_xyz
from studio.capture.builtin.primitives import loft_rings, make_tube, sample_circle, smooth_polyline
from studio.capture.builtin.scenery.prop import Prop
from studio.capture.builtin.textures.noise import generate_fractal_noise


def _revolve_with_noise(
    rng: np.random.Generator,
    profile: FloatArray,
    segment_count: int,
    bump_amplitude: float,
    flute_amplitude: float,
) -> FloatArray:
    """Return rings of points, for `loft_rings`, from rotating `profile` about the z axis.

    `bump_amplitude` scales random bumps in the surface, and `flute_amplitude` scales vertical grooves.
    """
    noise = generate_fractal_noise(rng, segment_count, 1.0)
    radii, heights = profile.T[..., None]
    radii = radii * (
        1 + bump_amplitude * noise[: len(profile)] + flute_amplitude * noise[-segment_count // 3]
    )
    cos, sin = sample_circle(segment_count)
    return stack_xyz(
        radii * cos * rng.uniform(1, 1.7),
        radii * sin,
        heights + 0.3 * bump_amplitude * np.minimum(radii, 1) * noise[segment_count // 2],
    )


def build_boulder(rng: np.random.Generator, colour: str) -> Prop:
    profile = smooth_polyline([(0.9, -0.5), (1.1, 0.15), (0.85, 0.7), (0.35, 0.9), (0.001, 0.92)], 1)
    return Prop.from_meshes(
        loft_rings(_revolve_with_noise(rng, profile, 16, 0.11, 0.06), make_material(colour, "rock")),
        perches=[(0, 0, 0.925)],
    )


def build_butte(rng: np.random.Generator) -> Prop:
    """Return a butte on a scree slope, with a height of 1."""
    top_radius = rng.choice([0.25, 0.5, 0.9, 1.6])
    profile = [
        (1.5, -0.25),
        (0.85, 0.06),
        (0.42, 0.26),
        (0.36, 0.33),
        (0.06, 0.5),
        (0.05, 0.7),
        (0.02, 0.9),
        (-0.03, 0.91),
        (-0.04, 0.99),
        (-0.1, 1),
    ]
    rows = np.vstack([np.repeat(profile, 2, axis=0) + np.array([top_radius, 0]), (0.001, 1)])
    rows = np.linspace(rows[:-1], rows[1:], 2, endpoint=False, axis=1).reshape(-1, 2)[1::2]
    rows = np.vstack([smooth_polyline(rows, 1), (0.001, 1)])
    return Prop.from_meshes(
        ground=[loft_rings(_revolve_with_noise(rng, rows, 160, 0.035, 0.13), make_material("#000000"))]
    )


def build_saguaro(rng: np.random.Generator) -> Prop:
    limbs = [[(0, 0, -0.3, 0.24), (0, 0, 2, 0.29), (0, 0, 4.6, 0.27), (0, 0, 5, 0.22), (0, 0, 5.05, 0.001)]]
    for angle in rng.uniform(0, 6) + 2.6 * np.arange(rng.integers(1, 4)):
        x = 0.95 * np.cos(angle)
        y = 0.95 * np.sin(angle)
        fork_z = rng.uniform(1.5, 2.8)
        limb_height = rng.uniform(1.1, 1.9)
        limbs.append(
            [
                (0, 0, fork_z, 0.14),
                (x, y, fork_z - 0.1, 0.2),
                (x, y, fork_z + limb_height - 0.3, 0.2),
                (x, y, fork_z + limb_height, 0.17),
                (x, y, fork_z + limb_height + 0.04, 0.001),
            ]
        )
    spines = np.array([smooth_polyline(limb, 1) for limb in limbs])
    material = make_material("#5c6c44", "corrugated", pattern_side_m=5)
    return Prop.from_meshes(make_tube(spines[..., :3], spines[..., 3], material, 9), perches=[(0, 0, 5.04)])


@cache
def build_hay_bale() -> Prop:
    roll = make_tube(
        stack_xyz([-0.62, -0.6, -0.55, 0.55, 0.6, 0.62], 0, 0.7),
        (0.001, 0.7, 0.76, 0.76, 0.7, 0.001),
        make_material("#b89c5c", "bark"),
        14,
    )
    return Prop.from_meshes(roll, perches=[(0, 0, 1.46)])
