"""Cars, buses, trains, boats and wagons, facing +x. Bodies are light grey, so instances can tint them."""

from functools import cache

import numpy as np

from studio.capture.builtin.materials import Material, make_material, parse_linear_colour
from studio.capture.builtin.mesh import FloatArray, Mesh, merge_meshes, stack_xyz
from studio.capture.builtin.primitives import (
    loft_rings,
    make_box,
    make_ellipsoid,
    make_quads,
    make_surface,
    make_tube,
    make_wire,
    sample_circle,
)
from studio.capture.builtin.scenery.building_parts import (
    STEEL,
    TIMBER,
    WHITE_PLASTER,
    build_facade,
    get_rectangle_corners,
)
from studio.capture.builtin.scenery.prop import Prop

_BODY_MATERIAL = make_material("#e0e0e0", gloss=0.4)
_GLASS_MATERIAL = make_material("#101418", gloss=0.9)
_TYRE_MATERIAL = make_material("#1a1a1c")
_BODY_COLOURS = (
    "#f0f0f0",
    "#f0f0f0",
    "#b0b4b8",
    "#b0b4b8",
    "#707478",
    "#303034",
    "#303034",
    "#b02420",
    "#284880",
    "#e0b020",
    "#486050",
)
CARRIAGE_LENGTH_M = 19


def sample_body_tints(rng: np.random.Generator, count: int) -> FloatArray:
    return np.array([parse_linear_colour(colour) for colour in _BODY_COLOURS])[
        rng.integers(len(_BODY_COLOURS), size=count)
    ]


def _build_hull(
    sections: list[tuple[float, float, float, float]], material: Material, exponent: float = 0.4
) -> Mesh:
    """Return a hull mesh lofted through `sections`, each (x, half-width, bottom z, top z)."""
    x, half_width, bottom, top = np.array(sections).T[..., None]
    cos, sin = sample_circle(12, exponent)
    return loft_rings(stack_xyz(x, half_width * cos, bottom + (top - bottom) * (1 + sin) / 2), material)


def _build_wheels(axle_x: list[float], half_width: float, radius: float) -> Mesh:
    x, side_signs = np.array(axle_x)[:, None, None], np.array([[-1], [1]])
    tyres = make_tube(
        stack_xyz(x, side_signs * (half_width - np.array([0.25, 0, -0.005])), radius),
        radius * np.array([1, 1, 0.6]),
        _TYRE_MATERIAL,
        10,
    )
    return merge_meshes(
        [
            tyres,
            make_tube(
                stack_xyz(x, side_signs * (half_width + np.array([0, 0.02])), radius),
                radius * np.array([0.62, 0.01]),
                STEEL,
                8,
            ),
        ]
    )


def _build_car(
    length: float, beltline_z: float, roof_z: float, cabin: tuple[float, float, float, float]
) -> Prop:
    """Return a car of `length` metres, with its windows between `beltline_z` and `roof_z`.

    `cabin` holds the x coordinates of the rear window's base, the roof's back, the roof's front and the
    windscreen's base, as fractions of half of `length`.
    """
    half_length, (rear_x, roof_back, roof_front, front_x) = length / 2, np.array(cabin) * length / 2
    body = [
        (-half_length, 0.01, 0.55, 0.6),
        (-half_length, 0.75, 0.35, beltline_z - 0.12),
        (0.3 - half_length, 0.9, 0.22, beltline_z),
        (front_x, 0.9, 0.2, beltline_z),
    ]
    nose = [
        (half_length - 0.35, 0.87, 0.22, beltline_z - 0.14),
        (half_length, 0.68, 0.3, beltline_z - 0.3),
        (half_length, 0.01, 0.5, 0.55),
    ]
    glass = [
        (rear_x, 0.7, 0.6, beltline_z),
        (roof_back, 0.78, 0.6, roof_z),
        (roof_front, 0.78, 0.6, roof_z),
        (front_x, 0.72, 0.6, beltline_z - 0.03),
    ]
    return Prop.from_meshes(
        _build_hull(body + nose, _BODY_MATERIAL),
        _build_hull(glass, _GLASS_MATERIAL),
        make_ellipsoid(
            ((roof_back + roof_front) / 2, 0, roof_z - 0.04),
            (roof_front - roof_back + 0.25, 1.42, 0.14),
            _BODY_MATERIAL,
            0.35,
            8,
        ),
        make_box(
            stack_xyz([roof_back + 0.1, (roof_back + 2 * roof_front) / 3 - 0.2], 0, beltline_z),
            (0.14, 1.58, roof_z - beltline_z - 0.08),
            _BODY_MATERIAL,
        ),
        make_box(
            stack_xyz(half_length - 0.1, [-0.58, 0.58], beltline_z - 0.36),
            (0.16, 0.3, 0.12),
            make_material("#f0f0e0", emission=0.8),
        ),
        make_box(
            stack_xyz(0.05 - half_length, [-0.6, 0.6], beltline_z - 0.28),
            (0.16, 0.32, 0.13),
            make_material("#b01810", emission=0.6),
        ),
        _build_wheels([0.85 - half_length, half_length - 0.85], 0.92, 0.33),
    )


@cache
def build_cars() -> list[Prop]:
    saloon = _build_car(4.6, 0.95, 1.43, (-0.72, -0.42, 0.1, 0.46))
    hatchback = _build_car(4, 0.95, 1.48, (-0.97, -0.76, 0.1, 0.52))
    estate = _build_car(4.7, 1.1, 1.72, (-0.97, -0.85, 0.16, 0.48))
    pickup = _build_car(5.2, 1.12, 1.78, (-0.25, -0.2, 0.22, 0.48))
    return [saloon, hatchback, estate, pickup]


def _build_coach(length: float, height: float, stripe_colour: str) -> Prop:
    return Prop.from_meshes(
        make_ellipsoid((0, 0, height), (length + 0.1, 2.6, 0.5), _BODY_MATERIAL, 0.25, 16),
        make_box((0, 0, 0.35), (length + 0.04, 2.54, 0.85), make_material(stripe_colour, gloss=0.5)),
        make_box((-length / 5, 0, height), (2.5, 1.6, 0.5), WHITE_PLASTER),
        _build_wheels([-0.3 * length, 0.3 * length], 1.3, 0.48),
        facade=[
            build_facade(
                get_rectangle_corners(length, 2.5),
                0.4,
                height - 0.4,
                make_material("#d8d8d8", gloss=0.4),
                "vehicle",
                1.7,
            )
        ],
    )


@cache
def build_bus() -> Prop:
    return _build_coach(11.5, 3, "#2858a0")


@cache
def build_carriage() -> Prop:
    return _build_coach(CARRIAGE_LENGTH_M - 0.6, 3.5, "#c03028")


@cache
def build_boats() -> list[Prop]:
    hull = _build_hull(
        [
            (-4.5, 0.01, 0.4, 0.5),
            (-4.5, 1.2, -0.2, 1),
            (-1, 1.55, -0.6, 1),
            (2.5, 1.15, -0.5, 1.1),
            (5, 0.02, 0.8, 1.3),
        ],
        _BODY_MATERIAL,
        0.5,
    )
    cabin = [
        make_ellipsoid((-0.3, 0, 1.2), (3.8, 1.9, 0.9), WHITE_PLASTER, 0.4),
        make_ellipsoid((-0.1, 0, 1.3), (3, 1.95, 0.3), _GLASS_MATERIAL, 0.3),
    ]
    v, u = np.linspace(0, 1, 6)[:, None], np.linspace(0, 1, 4)
    sails = [
        make_surface(
            stack_xyz(0.8 + sail_length * u * (1.01 - v), 0.6 * np.sin(np.pi * u) * (1 - v), 2 + 10 * v),
            WHITE_PLASTER,
        )
        for sail_length in (-4.6, 3.8)
    ]
    yacht = Prop.from_meshes(
        hull, *cabin, *sails, wires=[make_wire([(0.8, 0, 1), (0.8, 0, 12.5)], 0.07, STEEL)]
    )
    bridge = [
        make_box((-0.5, 0, 1), (3, 2, 2), WHITE_PLASTER),
        make_box((-0.4, 0, 2.1), (3, 2.04, 0.6), _GLASS_MATERIAL),
    ]
    return [
        yacht,
        Prop.from_meshes(hull, *bridge, wires=[make_wire([(-1, 0, 3), (-1, 0, 5.5)], 0.04, STEEL)]),
    ]


@cache
def build_wagon() -> Prop:
    cos, sin = sample_circle(14)
    hubs = stack_xyz([[-1.1], [1.1]], [-0.85, 0.85], 0.65).reshape(-1, 1, 3)
    rims = hubs + 0.62 * stack_xyz(np.append(cos, 1), 0, np.append(sin, 0))
    x, angles = np.linspace(-1.8, 1.8, 11)[:, None], np.linspace(-0.3, np.pi + 0.3, 10)
    body_radius = 0.86 + 0.05 * (np.arange(11) % 2)[:, None] + 0.03 * x**2
    return Prop.from_meshes(
        make_box((0, 0, 0.75), (3.4, 1.45, 0.7), make_material("#6c543c", "planks")),
        make_surface(
            stack_xyz(x, 0.9 * body_radius * np.cos(angles), 1.7 + 1.15 * body_radius * np.sin(angles)),
            make_material("#d0c4a8", "plaster"),
        ),
        make_tube(rims, 0.045, TIMBER, 4),
        make_quads([(1.6, -0.05, 0.75), (4.2, -0.05, 0.05), (4.2, 0.05, 0.15), (1.6, 0.05, 0.85)], TIMBER),
        wires=[make_wire(np.stack(np.broadcast_arrays(hubs, rims), axis=2), 0.022, TIMBER)],
        perches=[(0, 0, 2.74)],
    )
