"""Parts common to all buildings. A building stands at the origin and faces -y."""

import numpy as np
from numpy.typing import ArrayLike

from studio.capture.builtin.materials import Material, make_material
from studio.capture.builtin.mesh import TEXTURE_UVW, FloatArray, Mesh, merge_meshes, norm, stack_xyz
from studio.capture.builtin.primitives import make_box, make_quads
from studio.capture.builtin.textures.patterns import SIGN_TEXTS
from studio.capture.builtin.textures.windows import WINDOW_DESIGNS

CONCRETE, STEEL = make_material("#96948e", "concrete"), make_material("#4c5054", gloss=0.35)
TIMBER, WHITE_PLASTER = make_material("#5e4e3e", "bark"), make_material("#d8d6d0", "plaster")
LAMP_GLASS = make_material("#e8e0c8", emission=1)
_FOUNDATION_DEPTH_M = 6  # prevents gaps below buildings on slopes


def get_rectangle_corners(width: float, depth: float) -> FloatArray:
    return stack_xyz(np.array([-1, 1, 1, -1]) * width / 2, np.array([-1, -1, 1, 1]) * depth / 2, 0)


def build_facade(
    outline: FloatArray,
    base_z: float,
    height: float,
    wall_material: Material,
    window_design: str,
    bay_width: float = 3,
    floor_height: float = 3.4,
    taper: float = 1,
) -> Mesh:
    """Return a mesh of walls along the polygon `outline`, textured for the facade shader.

    `bay_width` and `floor_height` are adjusted so that each wall has an integer number of bays and floors.
    """
    ends = np.roll(outline, -1, axis=0)
    bottom_offset, top_offset = np.array([0, 0, base_z]), np.array([0, 0, base_z + height])
    corners = np.stack(
        [
            outline + bottom_offset,
            ends + bottom_offset,
            ends * taper + top_offset,
            outline * taper + top_offset,
        ],
        axis=1,
    )
    bay_counts = np.maximum(np.rint(norm(ends - outline) / bay_width), 1)[:, None]
    floor_indices = round(base_z / floor_height) + max(round(height / floor_height), 1) * np.array(
        [0, 0, 1, 1]
    )
    uvws = stack_xyz(
        bay_counts.cumsum(axis=0) - bay_counts * np.array([1, 0, 0, 1]),
        floor_indices,
        list(WINDOW_DESIGNS).index(window_design),
    )
    return make_quads(corners, wall_material).with_attribute(TEXTURE_UVW, uvws)


def build_foundation(width: float, depth: float, top: float = 0.3) -> Mesh:
    return make_box(
        (0, 0, -_FOUNDATION_DEPTH_M), (width + 0.1, depth + 0.1, _FOUNDATION_DEPTH_M + top), CONCRETE
    )


def build_pitched_roof(
    width: float,
    depth: float,
    eaves_z: float,
    pitch: float,
    roof_material: Material,
    wall_material: Material,
    hip_length: float = 0,
) -> Mesh:
    """Return the mesh of a pitched roof whose ridge is along x, shortened by `hip_length` at each end."""
    x, y, ridge_z = width / 2 + 0.45, depth / 2 + 0.5, eaves_z + pitch * depth / 2
    edge_z, ridge_half_length = eaves_z - 0.5 * pitch, x - hip_length
    slopes = np.array(
        [
            [
                (-x, side * y, edge_z),
                (x, side * y, edge_z),
                (ridge_half_length, 0, ridge_z),
                (-ridge_half_length, 0, ridge_z),
            ]
            for side in (-1, 1)
        ]
    )
    if hip_length:
        ends = make_quads(
            [
                [
                    (side * x, -y, edge_z),
                    (side * x, y, edge_z),
                    (side * ridge_half_length, 0.01, ridge_z),
                    (side * ridge_half_length, -0.01, ridge_z),
                ]
                for side in (-1, 1)
            ],
            roof_material,
        )
    else:
        x, y = width / 2, depth / 2
        ends = make_quads(
            [
                [
                    (side * x, -y, eaves_z),
                    (side * x, y, eaves_z),
                    (side * x, 0.01, ridge_z),
                    (side * x, -0.01, ridge_z),
                ]
                for side in (-1, 1)
            ],
            wall_material,
        )
    lining = slopes - (0, 0, 0.16)
    rims = np.stack([slopes, np.roll(slopes, -1, axis=1), np.roll(lining, -1, axis=1), lining], axis=2)
    return merge_meshes(
        [
            make_quads(slopes, roof_material),
            make_quads(rims, WHITE_PLASTER),
            make_quads(lining, wall_material),
            ends,
        ]
    )


def build_sign(
    rng: np.random.Generator, centre: ArrayLike, width: float, colour: str, pattern: str, emission: float = 0
) -> Mesh:
    """Return the mesh of a signboard that faces -y and shows a random text from `SIGN_TEXTS[pattern]`."""
    corners = stack_xyz(
        np.array([-1, 1, 1, -1]) * width / 2, 0, np.array([-1, -1, 1, 1]) * width / 12
    ) + np.asarray(centre)
    bands = (rng.integers(len(SIGN_TEXTS[pattern])) + np.array([0.02, 0.02, 0.98, 0.98])) / len(
        SIGN_TEXTS[pattern]
    )
    return make_quads(corners, make_material(colour, pattern, emission=emission)).with_attribute(
        TEXTURE_UVW, stack_xyz([0, 1, 1, 0], bands, 0)
    )
