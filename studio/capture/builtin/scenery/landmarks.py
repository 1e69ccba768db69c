"""Tall structures: pylons, cranes, windpumps, water towers, a viaduct and a lighthouse."""

from functools import cache

import numpy as np

from studio.capture.builtin.materials import Material, make_material
from studio.capture.builtin.mesh import FloatArray, Mesh, append_z, stack_xyz
from studio.capture.builtin.primitives import (
    make_box,
    make_quads,
    make_tube,
    make_wire,
    revolve_profile,
    sample_circle,
)
from studio.capture.builtin.scenery.building_parts import (
    CONCRETE,
    LAMP_GLASS,
    STEEL,
    TIMBER,
    WHITE_PLASTER,
    build_facade,
    get_rectangle_corners,
)
from studio.capture.builtin.scenery.prop import Prop

_GALVANISED_STEEL = make_material("#8c9094")
VIADUCT_SPAN_M, VIADUCT_DECK_HEIGHT_M = 32, 10.5


def build_lattice(sections: FloatArray, radius: float, material: Material) -> list[Mesh]:
    """Return the chord and brace meshes of a truss through `sections`, shaped (section, corner, xyz)."""
    adjacent_corners = np.roll(sections, 1, axis=1)
    braces = [
        np.stack([sections[:-1], adjacent_corners[1:]], 2),
        np.stack([adjacent_corners[:-1], sections[1:]], 2),
        np.stack([sections[1:], adjacent_corners[1:]], 2),
    ]
    return [make_wire(sections.swapaxes(0, 1), radius, material), make_wire(braces, 0.5 * radius, material)]


def _compute_tapered_sections(heights: FloatArray, base_width: float, top_width: float) -> FloatArray:
    return (
        get_rectangle_corners(1, 1) * np.linspace(base_width, top_width, len(heights))[:, None, None]
        + stack_xyz(0, 0, heights)[:, None]
    )


@cache
def build_windpump() -> Prop:
    cos, sin = sample_circle(36)
    spokes = stack_xyz(cos, 0.1 * (np.arange(36) % 2), sin)
    blades = np.stack([0.6 * spokes[::2], 1.8 * spokes[::2], 1.8 * spokes[1::2], 0.6 * spokes[1::2]], axis=1)
    vane = [[(0, -1.6, 0.2), (0, -3.4, 0.7), (0, -3.4, -0.7), (0, -1.6, -0.2)]]
    head, metal_material = np.array([0, 0.6, 10.2]), make_material("#a8aaa8", "plaster", 0.2)
    rods = [
        make_wire(head + 1.3 * np.vstack([spokes, spokes[:1]]), 0.02, STEEL),
        make_wire(head + np.stack([0 * spokes, spokes], 1)[::6], 0.02, STEEL),
    ]
    return Prop.from_meshes(
        make_quads(np.concatenate([blades, vane]) + head, metal_material),
        make_tube([head, head - (0, 2, 0)], (0.16, 0.04), STEEL),
        make_box((0, 0, 8.3), (1.3, 1.3, 0.08), TIMBER),
        revolve_profile(
            (4.2, 0, 0),
            [(2.2, -1), (2.2, 1.9), (2.15, 2), (0, 2.4)],
            make_material("#9a9c98", "corrugated", 0.2),
            16,
        ),
        wires=[
            *build_lattice(
                _compute_tapered_sections(np.linspace(-1, 10, 6), 2.7, 0.25), 0.045, _GALVANISED_STEEL
            ),
            *rods,
        ],
        perches=[(0, -2.7, 10.88), (4.2, 0, 2.4)],
    )


@cache
def build_water_tower() -> Prop:
    frame = _compute_tapered_sections(np.array([-1, 3, 6.5, 9]), 5, 3.4)
    tank = [(0, 9.2), (2.5, 9.2), (2.5, 9.25), (2.35, 13)]
    return Prop.from_meshes(
        make_tube(frame.swapaxes(0, 1), 0.17, TIMBER, 4),
        make_box((0, 0, 9), (5.4, 5.4, 0.2), TIMBER),
        revolve_profile((0, 0, 0), tank, make_material("#7a6044", "corrugated", pattern_side_m=12), 18),
        revolve_profile(stack_xyz(0, 0, [9.8, 11, 12.3]), [(2.52, 0), (2.52, 0.12)], STEEL, 18),
        revolve_profile((0, 0, 13), [(2.7, 0), (0, 1.4)], make_material("#7c4c34", "corrugated"), 18),
        wires=build_lattice(frame, 0.14, TIMBER),
        perches=[(0, 0, 14.4)],
    )


def build_crane(rng: np.random.Generator) -> Prop:
    material = make_material(rng.choice(["#d8a818", "#c04020", "#d8d8d0"]))
    top_z = rng.uniform(38, 55)
    jib_length = rng.uniform(32, 44)
    jib = stack_xyz(np.arange(-12, jib_length, 2.2)[:, None], [-0.7, 0.7, 0], top_z + np.array([0, 0, 1.4]))
    peak, hook_x = (0, 0, top_z + 7), rng.uniform(10, jib_length - 3)
    stays = [
        [peak, (0.7 * jib_length, 0, top_z + 1.4)],
        [peak, (-11, 0, top_z + 1.4)],
        [(hook_x, 0, top_z), (hook_x, 0, top_z - 16)],
    ]
    return Prop.from_meshes(
        make_box((-10, 0, top_z - 2), (3.5, 1.6, 2.6), CONCRETE),
        make_box((1.6, 1, top_z - 2.4), (2, 1.6, 2.2), WHITE_PLASTER),
        make_box((hook_x, 0, top_z - 17), (0.6, 0.4, 1), material),
        wires=[
            *build_lattice(
                _compute_tapered_sections(np.arange(-3, top_z + 1, 2.4), 1.9, 1.9), 0.13, material
            ),
            *build_lattice(_compute_tapered_sections(top_z + np.array([0, 3.5, 7]), 1.9, 0.2), 0.1, material),
            *build_lattice(jib, 0.11, material),
            make_wire(stays, 0.04, STEEL),
        ],
    )


def build_pylon_line(base_points: FloatArray) -> Prop:
    """Return a high-voltage line along x, with a pylon at each of `base_points`."""
    mast = (
        _compute_tapered_sections(np.array([-3, 6, 13, 19, 24, 28, 32, 36]), 1, 1)
        * append_z(np.tile([8, 5.6, 3.8, 2.4, 2, 1.7, 1.4, 0.3], (2, 1)), 1)[:, None]
    )
    tips = stack_xyz(0, np.array([[-1], [1]]) * (6.5, 5.5, 4.5), [22, 27, 32]).reshape(-1, 3)
    arms = np.stack([tips * (0, 0, 1), tips, tips * (0, 0, 1) + (0, 0, 2.2)], axis=1)
    fraction = np.linspace(0, 1, 11)[:, None]
    spans = (
        base_points[:-1, None]
        + fraction * np.diff(base_points, axis=0)[:, None]
        - 26 * fraction * (1 - fraction) * (0, 0, 1)
    )
    wires = [
        part.apply_transform(base_point)
        for part in (*build_lattice(mast, 0.12, _GALVANISED_STEEL), make_wire(arms, 0.09, _GALVANISED_STEEL))
        for base_point in base_points
    ]
    return Prop.from_meshes(wires=[*wires, make_wire(spans + tips[:, None, None], 0.03, STEEL)])


@cache
def build_viaduct_span() -> Prop:
    """Return one span of an elevated railway along x."""
    span, deck_height = VIADUCT_SPAN_M, VIADUCT_DECK_HEIGHT_M
    return Prop.from_meshes(
        revolve_profile(
            (0, 0, 0), [(1.1, -8), (0.95, deck_height - 3.4), (2.4, deck_height - 1.8)], CONCRETE, 12
        ),
        make_box(
            stack_xyz(0, 0, [deck_height - 1.9, deck_height - 0.6]),
            [(span, 3.8, 1.3), (span, 8, 0.6)],
            CONCRETE,
        ),
        make_box(stack_xyz(0, [-3.9, 3.9], deck_height), (span, 0.2, 0.7), WHITE_PLASTER),
        make_box((0, 3.6, deck_height), (0.2, 0.2, 6), STEEL),
        wires=[
            make_wire(
                [
                    [(0, 3.6, deck_height + 5.6), (0, -3, deck_height + 5.6)],
                    *([(-span / 2, y, deck_height + 5), (span / 2, y, deck_height + 5)] for y in (-1.8, 1.8)),
                ],
                0.025,
                STEEL,
            )
        ],
        perches=stack_xyz([-10, 0, 10], -3.9, deck_height + 0.7),
    )


@cache
def build_lighthouse() -> Prop:
    red_material = make_material("#a82820", "plaster")
    bands = [
        revolve_profile(
            (0, 0, 0),
            [(3 - 0.05 * z, z), (2.75 - 0.05 * z, z + 5)],
            (red_material, WHITE_PLASTER)[index % 2],
            18,
        )
        for index, z in enumerate(range(-5, 20, 5))
    ]
    cos, sin = sample_circle(10)
    return Prop.from_meshes(
        *bands,
        revolve_profile((0, 0, 20), [(2, -0.6), (3, 0), (3, 0.3), (0, 0.3)], STEEL, 14),
        revolve_profile((0, 0, 20.3), [(1.2, 0), (1.2, 2.5)], LAMP_GLASS),
        revolve_profile((0, 0, 22.8), [(2, 0), (0.3, 1.4), (0, 2.4)], red_material, 12),
        facade=[build_facade(stack_xyz(1.6 * cos, 1.6 * sin, 0), 20.3, 0.9, WHITE_PLASTER, "sheer")],
    )
