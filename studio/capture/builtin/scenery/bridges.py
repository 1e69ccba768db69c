"""Bridges, aligned with the x axis and centred on the origin."""

import numpy as np

from studio.capture.builtin.materials import Material, make_material
from studio.capture.builtin.mesh import Mesh, stack_xyz
from studio.capture.builtin.primitives import make_box, make_ellipsoid, make_tube, make_wire
from studio.capture.builtin.scenery.building_parts import CONCRETE, LAMP_GLASS, STEEL
from studio.capture.builtin.scenery.landmarks import build_lattice
from studio.capture.builtin.scenery.prop import Prop

DECK_WIDTH_M = 20
_DECK_EDGES_Y = np.array([-1, 1]) * DECK_WIDTH_M / 2


def build_bridge(rng: np.random.Generator, span: float, deck_height: float, half_length: float) -> Prop:
    """Return a random suspension, cable-stayed or arch bridge whose main span has the length `span`.

    `span`, `deck_height` and `half_length` are in metres.
    """
    steel = make_material(
        rng.choice(["#b4442c", "#b4442c", "#c8ccd0", "#4c7c78", "#70788c"]), "concrete", 0.15
    )
    solids, wires = (
        _build_suspension_span,
        _build_suspension_span,
        _build_cable_stayed_span,
        _build_arch_span,
    )[rng.integers(4)](span, deck_height, steel)
    pier_x = np.arange(0.95 * span, half_length, 55)
    girder = stack_xyz(
        np.arange(-half_length, half_length, 7)[:, None],
        _DECK_EDGES_Y[[0, 1, 1, 0]],
        deck_height - np.array([0.8, 0.8, 6, 6]),
    )
    lamp_positions = stack_xyz(
        np.arange(-half_length, half_length, 35)[:, None], 0.9 * _DECK_EDGES_Y, deck_height
    ).reshape(-1, 3)
    return Prop.from_meshes(
        make_box(
            (0, 0, deck_height - 1.2),
            (2 * half_length, DECK_WIDTH_M, 1.2),
            make_material("#58585a", "asphalt"),
        ),
        make_box(
            stack_xyz(0, _DECK_EDGES_Y, deck_height - np.array([[1.3], [6.4]])),
            (2 * half_length, 0.7, 1.0),
            steel,
        ),
        make_box(
            stack_xyz(np.concatenate([pier_x, -pier_x])[:, None], 0.7 * _DECK_EDGES_Y, -25),
            (3, 3.4, deck_height + 19),
            CONCRETE,
        ),
        make_ellipsoid(lamp_positions + np.array([0, 0, 8]), (0.9, 0.9, 0.5), LAMP_GLASS, 1, 4),
        *solids,
        wires=[
            *build_lattice(girder, 0.55, steel),
            make_wire(np.stack([lamp_positions, lamp_positions + np.array([0, 0, 8])], axis=1), 0.1, STEEL),
            make_wire(
                stack_xyz(
                    girder[:, 0, 0], _DECK_EDGES_Y[:, None, None], deck_height + np.array([[0.6], [1.2]])
                ),
                0.08,
                steel,
            ),
            *wires,
        ],
    )


def _build_towers(span: float, deck_height: float, tower_height: float, steel: Material) -> list[Mesh]:
    x = np.array([-span, span])[:, None, None] / 2
    section_heights = np.linspace(deck_height - 8, tower_height, 5)
    widths = np.linspace(5.2, 3.2, 5)
    legs = make_box(
        stack_xyz(x, _DECK_EDGES_Y[:, None] * 1.1, np.append(0, section_heights[:-1])),
        stack_xyz(1.3 * widths, 0.8 * widths, np.diff(section_heights, prepend=0)),
        steel,
    )
    beams = make_box(stack_xyz(x[:, 0], 0, section_heights - 5), (3, DECK_WIDTH_M, 4.6), steel)
    return [
        legs,
        beams,
        make_ellipsoid(stack_xyz(x.ravel(), 0, -8), (17, DECK_WIDTH_M + 18, 26), CONCRETE, 0.35, 16),
    ]


def _build_suspension_span(span: float, deck_height: float, steel: Material) -> tuple[list[Mesh], list[Mesh]]:
    # Dividing x by `span` could exceed 0.95 by rounding, and give a negative base to the power below.
    positions = np.linspace(-0.95, 0.95, 77)
    tower_height, x, span_fraction = deck_height + 0.19 * span, positions * span, np.abs(positions)
    sag = np.where(span_fraction <= 0.5, (2 * span_fraction) ** 2, ((0.95 - span_fraction) / 0.45) ** 1.35)
    cables = stack_xyz(
        x, 1.1 * _DECK_EDGES_Y[:, None], deck_height + 2 + (tower_height - deck_height - 2) * sag
    )
    hangers = np.stack([cables, stack_xyz(x, _DECK_EDGES_Y[:, None], deck_height)], axis=2)
    return _build_towers(span, deck_height, tower_height, steel), [
        make_wire(cables, 0.55, steel),
        make_wire(hangers, 0.1, steel),
    ]


def _build_cable_stayed_span(
    span: float, deck_height: float, steel: Material
) -> tuple[list[Mesh], list[Mesh]]:
    tower_height, stay_fractions = deck_height + 0.24 * span, np.linspace(-1, 1, 26)
    x, y = np.array([-span, span])[:, None, None] / 2, _DECK_EDGES_Y[:, None]
    stays = np.stack(
        [
            stack_xyz(
                x, 1.1 * y, tower_height - 0.3 * (tower_height - deck_height) * (1 - np.abs(stay_fractions))
            ),
            stack_xyz(x + 0.47 * span * stay_fractions, y, deck_height),
        ],
        axis=3,
    )
    return _build_towers(span, deck_height, tower_height, CONCRETE * (1.5, 1.5, 1.5, 1, 1, 1, 1)), [
        make_wire(stays, 0.16, make_material("#e0e0dc"))
    ]


def _build_arch_span(span: float, deck_height: float, steel: Material) -> tuple[list[Mesh], list[Mesh]]:
    t = np.linspace(-1, 1, 33)[:, None]
    lower_chord = (deck_height + 0.13 * span) * (1 - t**2)
    ribs = stack_xyz(
        0.6 * span * t, _DECK_EDGES_Y[[0, 1, 1, 0]], lower_chord + np.array([0, 0, 1, 1]) * (9 + 20 * t**4)
    )
    hangers = np.stack([ribs[:, :2], ribs[:, :2] * (1, 1, 0) + (0, 0, deck_height)], axis=2)
    abutments = make_box(
        stack_xyz(np.array([[-0.63], [0.63]]) * span, 1.15 * _DECK_EDGES_Y, -20),
        (16, 9, deck_height + 42),
        make_material("#a49c8c", "stone", pattern_side_m=18),
    )
    return [make_tube(ribs.swapaxes(0, 1), 1.2, steel, 4), abutments], [
        *build_lattice(ribs, 0.9, steel),
        make_wire(hangers, 0.25, steel),
    ]
