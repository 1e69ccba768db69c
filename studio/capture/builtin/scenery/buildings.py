"""City buildings: masonry blocks, apartment blocks and towers, with roof equipment."""

import numpy as np

from studio.capture.builtin.materials import Material, make_material, scale_brightness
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
    STEEL,
    WHITE_PLASTER,
    build_facade,
    build_foundation,
    build_sign,
    get_rectangle_corners,
)
from studio.capture.builtin.scenery.prop import Prop

_MASONRY_STYLES = (
    ("#8c4c38", "brick"), ("#a06a4a", "brick"), ("#6e4034", "brick"), ("#b89a74", "brick"),
    ("#b8ae9a", "stone"), ("#9a968e", "stone"), ("#c8bca0", "plaster"), ("#a8a49c", "concrete"),
)  # fmt: skip
_PLASTER_COLOURS = ("#d6d0c0", "#d0b488", "#c8c8c8", "#b89078", "#a8b4b8", "#dcd8d0")
_GLASS_COLOURS = ("#5c7c94", "#4a6a70", "#3c4c60", "#7c8c98", "#6a6258", "#34506c", "#8ca0ac")
_SIGN_COLOURS = ("#8c1c1c", "#1c3c6c", "#1c5038", "#202024", "#b05810", "#5c2464")
_ROOF_MATERIAL = make_material("#55534f", "asphalt")
_SHOP_HEIGHT_M = 4.6


def build_masonry_block(rng: np.random.Generator, width: float, depth: float, height: float) -> Prop:
    """Return a masonry building with cornices and ground-floor shops.

    If `height` exceeds 38 m, the upper floors are set back in tiers.
    """
    wall_material = make_material(*_MASONRY_STYLES[rng.integers(len(_MASONRY_STYLES))], gloss=0.25)
    stone = make_material(rng.choice(["#b8b0a0", "#8c8880", "#c8c0ac"]), "plaster")
    window_design = rng.choice(["sash", "arched", "paired", "piers", "sash", "grid"])
    bay_width = rng.uniform(2.3, 3.3)
    facades = [
        build_facade(
            get_rectangle_corners(width, depth),
            0,
            _SHOP_HEIGHT_M,
            scale_brightness(stone, rng.uniform(0.3, 0.9)),
            "shop",
            4.5,
            _SHOP_HEIGHT_M,
        )
    ]
    solids = [build_foundation(width, depth), *_build_shopfronts(rng, width, depth)]
    top_z, perches = _SHOP_HEIGHT_M, []
    for tier_height in rng.dirichlet([9, 3, 2][: 1 + (height > 38) + (height > 70)]) * (
        height - _SHOP_HEIGHT_M
    ):
        facades.append(
            build_facade(
                get_rectangle_corners(width, depth),
                top_z,
                tier_height,
                wall_material,
                window_design,
                bay_width,
            )
        )
        ledges = np.array(
            [
                (top_z - 0.2, 0.5, 0.4),
                (top_z + tier_height - 0.5, 0.6, 0.5),
                (top_z + tier_height, 1.3, 0.35),
                (top_z + tier_height + 0.35, 0.1, 0.7),
            ]
        )
        solids.append(
            make_box(
                stack_xyz(0, 0, ledges[:, 0]),
                stack_xyz(width + ledges[:, 1], depth + ledges[:, 1], ledges[:, 2]),
                stone,
            )
        )
        if window_design in ("piers", "arched", "grid"):
            solids += _build_piers(width, depth, top_z, tier_height, bay_width, wall_material)
        top_z += tier_height + 1.05
        perches.append(get_rectangle_corners(width, depth) + np.array([0, 0, top_z]))
        solids.append(make_box((0, 0, top_z), (width - 0.8, depth - 0.8, 0.02), _ROOF_MATERIAL))
        width, depth = np.array([width, depth]) * rng.uniform(0.68, 0.85)
    roof_equipment, aerials = _build_roof_equipment(rng, width, depth, top_z, with_tanks=True)
    return Prop.from_meshes(
        *solids, *roof_equipment, facade=facades, wires=aerials, perches=np.concatenate(perches)
    )


def build_apartment_block(rng: np.random.Generator, width: float, depth: float, height: float) -> Prop:
    wall_material = make_material(rng.choice(_PLASTER_COLOURS), "plaster", gloss=0.2)
    floor_count = max(round(height / 3), 2)
    bay_count, top_z = max(round(width / 3.6), 2), 3 * floor_count + 0.3
    columns = ((np.arange(bay_count) + 0.5) / bay_count - 0.5)[rng.integers(2) :: rng.integers(2, 4)] * width
    balconies = stack_xyz(
        columns[:, None],
        np.array([-1, 1])[:, None, None] * (depth / 2 + 0.6),
        0.3 + 3 * np.arange(1, floor_count),
    )
    parapet_material = make_material(rng.choice([*_PLASTER_COLOURS, "#8c4c38", "#44586c"]), "plaster")
    roof_equipment, aerials = _build_roof_equipment(
        rng, 0.8 * width, 0.7 * depth, top_z + 0.5, with_tanks=False
    )
    return Prop.from_meshes(
        build_foundation(width, depth),
        make_box(balconies, (0.95 * width / bay_count, 1.3, 1.05), parapet_material),
        make_box(
            stack_xyz(0, 0, [top_z, top_z + 0.5]),
            stack_xyz([width + 0.7, width], [depth + 0.7, depth], [0.5, 0.02]),
            np.array([parapet_material, _ROOF_MATERIAL]),
        ),
        make_box(
            (rng.uniform(-0.3, 0.3) * width, 0, 0),
            (2.6, depth + 1, top_z + 2.6),
            scale_brightness(parapet_material, 0.8),
        ),
        *roof_equipment,
        facade=[
            build_facade(
                get_rectangle_corners(width, depth),
                0.3,
                3 * floor_count,
                wall_material,
                rng.choice(["french", "paired"]),
                width / bay_count,
                3,
            )
        ],
        wires=aerials,
        perches=get_rectangle_corners(width, depth) + np.array([0, 0, top_z + 0.5]),
    )


def build_tower(rng: np.random.Generator, width: float, depth: float, height: float) -> Prop:
    """Return a square, chamfered or round tower of glass or concrete on a podium."""
    is_glazed = rng.random() < 0.65
    wall_material = (
        make_material(rng.choice(_GLASS_COLOURS), gloss=rng.uniform(0.75, 1))
        if is_glazed
        else make_material(rng.choice(_PLASTER_COLOURS), "concrete", 0.55)
    )
    window_design = rng.choice(["curtain", "sheer", "curtain"] if is_glazed else ["ribbon", "grid", "piers"])
    cos, sin = sample_circle(*((28, 1.0), (12, 0.45), *[(4, 1.0)] * 4)[rng.integers(6)])
    outline = 0.94 * (
        get_rectangle_corners(width, depth)
        if len(cos) == 4
        else stack_xyz(cos * width / 2, sin * depth / 2, 0)
    )
    top_z = min(rng.choice([6, 10, 14]), height / 3)
    band_material = WHITE_PLASTER if rng.random() < 0.5 else STEEL
    facades = [
        build_facade(
            get_rectangle_corners(width, depth),
            0,
            top_z,
            make_material(rng.choice(_PLASTER_COLOURS), "stone", 0.5),
            "shop",
            4.5,
            4.8,
        )
    ]
    solids = [
        build_foundation(width, depth),
        make_box((0, 0, top_z), (width + 0.8, depth + 0.8, 0.6), CONCRETE),
        *_build_shopfronts(rng, width, depth),
    ]
    perches = get_rectangle_corners(width, depth) + np.array([0, 0, top_z + 0.6])
    taper = rng.choice([1, 1, 0.88])
    for tier_height in rng.dirichlet([8, 4, 2][: rng.integers(1, 4)]) * (height - top_z):
        facades.append(build_facade(outline, top_z, tier_height, wall_material, window_design, 3, 3.8, taper))
        if len(cos) == 4 and taper == 1 and rng.random() < 0.6:
            solids += _build_piers(2 * outline[2, 0], 2 * outline[2, 1], top_z, tier_height, 3, band_material)
        top_z, outline = top_z + tier_height, outline * taper
        solids.append(_build_roof_cap(outline * 1.01, top_z, 1.6, band_material))
        top_z, outline = top_z + 1.6, outline * rng.uniform(0.7, 0.95)
    roof_size = 1.2 * outline.max(axis=0)
    roof_equipment, aerials = _build_roof_equipment(rng, roof_size[0], roof_size[1], top_z, with_tanks=False)
    if rng.random() < 0.4:
        roof_equipment.append(
            revolve_profile(
                (0, 0, top_z),
                [(3, 0), (1, 0.05 * height), (0.5, 0.06 * height), (0.12, 0.24 * height)],
                band_material,
                6,
            )
        )
    return Prop.from_meshes(*solids, *roof_equipment, facade=facades, wires=aerials, perches=perches)


def _build_roof_cap(outline: FloatArray, base_z: float, height: float, material: Material) -> Mesh:
    starts, ends = outline + np.array([0, 0, base_z]), np.roll(outline, -1, axis=0) + np.array([0, 0, base_z])
    height_offset = np.array([0, 0, height])
    centre = np.broadcast_to([0, 0, base_z + height], starts.shape)
    return make_quads(
        [
            np.stack([starts, ends, ends + height_offset, starts + height_offset], 1),
            np.stack([starts + height_offset, ends + height_offset, centre, centre + 0.01], 1),
        ],
        material,
    )


def _build_piers(
    width: float, depth: float, base_z: float, height: float, spacing: float, material: Material
) -> list[Mesh]:
    pier_x, pier_y = (
        np.linspace(-side / 2, side / 2, max(round(side / spacing), 1) + 1) for side in (width, depth)
    )
    matt_material = material * (1, 1, 1, 0, 1, 1, 1)  # a facade material's gloss applies only to its glass
    side_offsets = np.array([[-0.5], [0.5]])
    base_points = np.hstack(
        [
            stack_xyz(pier_x, side_offsets * depth, base_z),
            stack_xyz(side_offsets * width, pier_y[1:-1], base_z),
        ]
    )
    return [make_box(base_points, (0.6, 0.6, height), matt_material)]


def _build_shopfronts(rng: np.random.Generator, width: float, depth: float) -> list[Mesh]:
    parts = []
    for x in np.arange(-width / 2 + 3.5, width / 2 - 3, 7):
        colour, y = rng.choice(_SIGN_COLOURS), -depth / 2
        parts.append(build_sign(rng, (x, y - 0.15, 3.8), 5, colour, "city signs", emission=0.6))
        if rng.random() < 0.4:
            awning = [(x - 2.6, y, 3.3), (x + 2.6, y, 3.3), (x + 2.6, y - 1.5, 2.5), (x - 2.6, y - 1.5, 2.5)]
            parts.append(make_quads(awning, make_material(colour, "corrugated", pattern_side_m=20)))
    return parts


def _build_roof_equipment(
    rng: np.random.Generator, width: float, depth: float, top_z: float, with_tanks: bool
) -> tuple[list[Mesh], list[Mesh]]:
    """Return the solid meshes and the wire meshes of the equipment on a roof at `top_z`."""
    positions = append_z((rng.uniform(-0.5, 0.5, (9, 2)) * (width, depth)).T, top_z)
    solids = [
        make_box(
            positions[0] * (0.5, 0.5, 1),
            rng.uniform((3, 3, 2.5), (7, 6, 4.5)),
            scale_brightness(CONCRETE, rng.uniform(0.5, 1.2)),
        ),
        make_box(
            positions[1:5],
            rng.uniform((1, 1, 0.9), (3, 2.4, 2), (4, 3)),
            make_material("#a4a6a8", "corrugated", 0.3),
        ),
        revolve_profile(positions[5:7], [(0.2, 0), (0.2, 1.8), (0.4, 1.8), (0, 2.2)], STEEL, 5),
    ]
    if with_tanks and rng.random() < 0.6:
        legs = positions[7] + get_rectangle_corners(2.2, 2.2)
        solids.append(make_tube(np.stack([legs, legs + np.array([0, 0, 3])], axis=1), 0.12, STEEL, 3))
        solids.append(
            revolve_profile(
                positions[7],
                [(0, 3), (1.8, 3), (1.8, 3.05), (1.7, 6.3), (1.9, 6.3), (0, 7.5)],
                make_material("#66523e", "corrugated"),
                12,
            )
        )
    mast_height = rng.uniform(4, 11)
    mast = [
        [(0, 0, 0), (0, 0, mast_height)],
        *([(-0.7, 0, z), (0.7, 0, z)] for z in mast_height - np.array([0.3, 0.9, 1.5])),
    ]
    return solids, [make_wire(positions[8] + mast, 0.04, STEEL)]
