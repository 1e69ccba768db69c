"""Street furniture, fences and power lines."""

from functools import cache

import numpy as np

from studio.capture.builtin.materials import Material, make_material
from studio.capture.builtin.mesh import FloatArray, Mesh, append_z, stack_xyz
from studio.capture.builtin.primitives import (
    make_box,
    make_ellipsoid,
    make_tube,
    make_wire,
    revolve_profile,
    sample_circle,
    smooth_polyline,
)
from studio.capture.builtin.scenery.building_parts import (
    CONCRETE,
    LAMP_GLASS,
    STEEL,
    TIMBER,
    WHITE_PLASTER,
    build_sign,
)
from studio.capture.builtin.scenery.prop import Prop

_IRON_MATERIAL = make_material("#22282a", gloss=0.3)
_SLAT_MATERIAL = make_material("#7a5c3c", "planks", pattern_side_m=2)
_CABLE_MATERIAL = make_material("#2c2e30")


@cache
def build_street_lamp() -> Prop:
    """Return a street lamp whose arm extends toward -y."""
    stem = smooth_polyline(
        [(0, 0, -1, 0.13), (0, 0, 1, 0.1), (0, 0, 8.2, 0.06), (0, -0.4, 8.9, 0.05), (0, -2, 9, 0.04)], 1
    )
    pole_material = make_material("#7c8084", gloss=0.3)
    head = make_ellipsoid((0, -2.2, 9), (0.34, 0.85, 0.16), pole_material, 0.7, 8)
    return Prop.from_meshes(
        make_tube(stem[:, :3], stem[:, 3], pole_material),
        head,
        make_ellipsoid((0, -2.25, 8.93), (0.26, 0.55, 0.14), LAMP_GLASS, 1, 6),
        perches=[(0, -2.1, 9.08)],
    )


@cache
def build_park_lamp() -> Prop:
    post = revolve_profile(
        (0, 0, 0), [(0.16, -0.5), (0.14, 0.6), (0.07, 0.9), (0.045, 3.7), (0.13, 3.8)], _IRON_MATERIAL, 8
    )
    cap = revolve_profile((0, 0, 4.25), [(0.3, 0), (0.08, 0.2), (0, 0.3)], _IRON_MATERIAL, 6)
    return Prop.from_meshes(
        post,
        revolve_profile((0, 0, 3.8), [(0.12, 0), (0.23, 0.45)], LAMP_GLASS, 6),
        cap,
        perches=[(0, 0, 4.53)],
    )


@cache
def build_traffic_light() -> Prop:
    stem = smooth_polyline([(0, 0, 0), (0, 0, 5.6), (0, -0.6, 6.2), (0, -6, 6.4)], 1)
    heads = stack_xyz(0, [-3, -5.6], 5.7)
    lights = [
        make_ellipsoid(
            heads + np.array([0, 0, z]), (0.42, 0.22, 0.22), make_material(colour, emission=emission), 1, 6
        )
        for z, colour, emission in ((0.9, "#e02818", 1), (0.55, "#604810", 0), (0.2, "#0c4028", 0))
    ]
    housing = make_box(heads, (0.3, 0.38, 1.1), make_material("#b89418"))
    plate = make_box((0, -1.5, 5.6), (0.05, 1.4, 0.4), make_material("#1c6040"))
    return Prop.from_meshes(make_tube(stem, 0.09, STEEL), housing, plate, *lights, perches=[(0, -4.3, 6.44)])


@cache
def build_bench() -> Prop:
    ends = make_box(stack_xyz([-0.8, 0.8], 0, 0), (0.07, 0.5, 0.45), _IRON_MATERIAL)
    back = make_box(stack_xyz(0, 0.26, [0.55, 0.72]), (1.8, 0.04, 0.13), _SLAT_MATERIAL)
    litter_bin = revolve_profile(
        (1.7, 0, 0),
        [(0.22, 0), (0.26, 0.85), (0, 0.9)],
        make_material("#2c4034", "corrugated", pattern_side_m=2),
        8,
    )
    posts = make_box(stack_xyz([-0.8, 0.8], 0.3, 0), (0.07, 0.05, 0.85), _IRON_MATERIAL)
    return Prop.from_meshes(
        ends,
        posts,
        make_box((0, 0, 0.43), (1.8, 0.5, 0.05), _SLAT_MATERIAL),
        back,
        litter_bin,
        perches=[(0.4, 0.26, 0.85)],
    )


@cache
def build_bandstand() -> Prop:
    cos, sin = sample_circle(8)
    ring = stack_xyz(4.4 * cos, 4.4 * sin, 0.8)
    rails = (
        np.stack([ring, np.roll(ring, 1, axis=0)], axis=1)[1:] + stack_xyz(0, 0, [0.5, 0.9])[:, None, None]
    )
    return Prop.from_meshes(
        revolve_profile(
            (0, 0, 0), [(5, -1), (5, 0.78), (4.95, 0.8), (0, 0.8)], make_material("#a09888", "stone"), 8
        ),
        revolve_profile(ring, [(0.13, 0), (0.1, 3.3)], WHITE_PLASTER, 6),
        make_tube(rails, 0.04, WHITE_PLASTER, 4),
        revolve_profile(
            (0, 0, 4),
            [(0, 0), (5.4, 0), (5.4, 0.2), (2.4, 1.2), (0.6, 2.5), (0.1, 2.7), (0, 3.6)],
            make_material("#4c7464", "tiles"),
            8,
        ),
        perches=[(0, 0, 7.6), (5.3, 0, 4.24)],
    )


def build_billboard(rng: np.random.Generator) -> Prop:
    colours = rng.choice(["#c02030", "#1860b8", "#e08010", "#108878", "#7828a0", "#d0b010"], 3)
    return Prop.from_meshes(
        revolve_profile((0, 0.6, 0), [(0.4, -2), (0.35, 10)], STEEL, 8),
        make_box((0, 0.3, 9), (12.6, 0.5, 5.6), STEEL),
        make_box(
            (0, 0.05, 9.3),
            (12, 0.1, 5),
            make_material(colours[0], "camouflage", emission=0.7, pattern_side_m=40),
        ),
        make_ellipsoid((3.8, 0, 12.6), (2.6, 0.2, 2.6), make_material(colours[1], emission=0.7)),
        build_sign(rng, (-1, -0.05, 10.6), 9, colours[2], "city signs", emission=0.8),
        perches=stack_xyz([-5, 1, 5], 0.3, 14.6),
    )


def build_wired_posts(
    base_points: FloatArray, height: float, radius: float, strands: list[tuple[float, float]], sag: float
) -> Prop:
    """Return posts at `base_points`, joined by wires. Each of `strands` is (lateral offset, height)."""
    direction = base_points[-1] - base_points[0]
    yaw = np.arctan2(direction[1], direction[0])
    lateral_direction = np.array([-np.sin(yaw), np.cos(yaw), 0])
    solids = [revolve_profile(base_points, [(radius, -1), (0.72 * radius, height), (0, height)], TIMBER, 7)]
    for offset, z in strands if sag else ():
        top = base_points + offset * lateral_direction + (0, 0, z)
        solids.append(revolve_profile(top, [(0.02, -0.2), (0.06, -0.12), (0.03, 0)], WHITE_PLASTER, 4))
        if offset > 0:
            solids.append(
                make_tube(
                    base_points[:, None]
                    + np.array([[-1.15], [1.15]]) * offset * lateral_direction
                    + (0, 0, z - 0.22),
                    0.075,
                    TIMBER,
                    4,
                )
            )
    t = np.linspace(0, len(base_points) - 1, (len(base_points) - 1) * (8 if sag else 1) + 1)
    ground_points = stack_xyz(
        *(np.interp(t, np.arange(len(base_points)), base_points[:, axis]) for axis in range(3))
    )
    sag_offsets = 4 * sag * (t % 1) * (1 - t % 1)
    wires = np.array(
        [
            ground_points + offset * lateral_direction + stack_xyz(0, 0, z - sag_offsets)
            for offset, z in strands
        ]
    )
    perches = np.concatenate(
        [base_points + np.array([0, 0, height]), wires[0, 1::2] if sag else base_points[:0]]
    )
    return Prop.from_meshes(
        *solids, wires=[make_wire(wires, 0.08 * radius, _CABLE_MATERIAL)], perches=perches
    )


def build_power_line(base_points: FloatArray) -> Prop:
    return build_wired_posts(base_points, 9.6, 0.16, [(-1, 9.3), (1, 9.3), (-0.6, 8.3), (0.6, 8.3)], sag=0.9)


def build_rail_fence(base_points: FloatArray, material: Material = TIMBER) -> Prop:
    rails = base_points + stack_xyz(0, 0, [0.4, 0.8, 1.2])[:, None]
    return Prop.from_meshes(
        make_box(base_points - (0, 0, 0.5), (0.14, 0.14, 1.9), material),
        make_tube(rails, 0.055, material, 4),
        perches=base_points + np.array([0, 0, 1.4]),
    )


@cache
def build_fountain() -> Prop:
    basin = [(6, 0), (6, 0.6), (5.6, 0.6), (5.6, 0.4)]
    bowls = [
        (0.9, 0.4),
        (0.5, 1.6),
        (2.4, 2.2),
        (2.3, 2.35),
        (0.4, 2.3),
        (0.25, 3.6),
        (1.1, 4),
        (0.2, 4.1),
        (0, 5),
    ]
    water = revolve_profile((0, 0, 0.42), [(5.7, 0), (0, 0.01)], make_material("#28484c", gloss=1), 20)
    return Prop.from_meshes(
        revolve_profile((0, 0, 0), basin, CONCRETE, 20),
        revolve_profile((0, 0, 0), bowls, CONCRETE, 14),
        water,
        perches=[(0, 0, 5), (5.8, 0, 0.6)],
    )


def build_barrel() -> Mesh:
    return revolve_profile(
        (0, 0, 0),
        [(0.28, 0), (0.36, 0.3), (0.36, 0.6), (0.28, 0.9), (0, 0.88)],
        make_material("#6a5034", "corrugated", pattern_side_m=6),
        10,
    )


def build_crates_and_barrels(rng: np.random.Generator) -> Prop:
    crates = make_box(
        stack_xyz([1, 1.9, 1.4], 0, [0, 0, 0.8]),
        (0.8, 0.8, 0.8),
        make_material("#94784c", "planks", pattern_side_m=3),
    )
    return Prop.from_meshes(
        crates,
        *(build_barrel().apply_transform(append_z(rng.uniform(-1.4, 0.2, 2), 0)) for _ in range(2)),
        perches=[(1.4, 0, 1.6)],
    )
