"""Houses, sheds and the wooden buildings of a frontier town."""

import numpy as np

from studio.capture.builtin.materials import Material, make_material, scale_brightness
from studio.capture.builtin.mesh import Mesh, stack_xyz
from studio.capture.builtin.primitives import (
    make_box,
    make_ellipsoid,
    make_quads,
    make_tube,
    make_wire,
    revolve_profile,
)
from studio.capture.builtin.scenery.building_parts import (
    LAMP_GLASS,
    STEEL,
    TIMBER,
    WHITE_PLASTER,
    build_facade,
    build_foundation,
    build_pitched_roof,
    build_sign,
    get_rectangle_corners,
)
from studio.capture.builtin.scenery.prop import Prop

_WALL_STYLES = (
    ("#d8d2c0", "planks"), ("#9cacb4", "planks"), ("#d4c090", "plaster"), ("#dcdad4", "plaster"),
    ("#965840", "brick"), ("#b49070", "brick"), ("#8c9c84", "planks"),
)  # fmt: skip
_ROOF_COLOURS = ("#8c4a34", "#4c4e54", "#6a5444", "#a05c3c", "#3c4044")
_SHEET_METAL_COLOURS = ("#a4a8aa", "#8a5038", "#7c8478", "#96908a")
_FRONTIER_WALL_COLOURS = ("#8a7054", "#6e5844", "#a08a6c", "#84463a", "#647068", "#b0a488", "#786e64")
_DOORWAY_MATERIAL = make_material("#241c16", "planks")


def build_house(rng: np.random.Generator) -> Prop:
    width, depth, floor_count = rng.uniform(9, 13), rng.uniform(7, 9), rng.integers(1, 3)
    wall_material = make_material(*_WALL_STYLES[rng.integers(len(_WALL_STYLES))])
    roof_material = make_material(rng.choice(_ROOF_COLOURS), "tiles")
    eaves_z = 0.3 + 2.9 * floor_count
    pitch = rng.uniform(0.5, 0.9)
    window_design = rng.choice(["shuttered", "sash", "paired"])
    ridge_z, side = eaves_z + pitch * depth / 2, rng.choice([-1, 1])
    wing_position = np.array([side * (width / 2 - 2.6), -depth / 2, 0])
    garage_position = np.array([-side * (width / 2 + 1.8), 0, 0])
    chimney_position = np.array([rng.uniform(-0.2, 0.2) * width, 0.8, eaves_z])
    return Prop.from_meshes(
        build_foundation(width, depth),
        build_pitched_roof(
            width,
            depth,
            eaves_z,
            pitch,
            roof_material,
            wall_material,
            hip_length=rng.choice([0, 0, 0.42 * depth]),
        ),
        build_pitched_roof(6, 5, eaves_z, pitch, roof_material, wall_material).apply_transform(
            wing_position + np.array([0, 1, 0]), np.pi / 2
        ),
        make_box(wing_position - (0, 0, 3), (5.1, 4.1, 3.3), scale_brightness(WHITE_PLASTER, 0.5)),
        make_box(garage_position - (0, 0, 3), (3.6, 6, 5.6), wall_material),
        build_pitched_roof(6, 3.6, 2.6, 0.4, roof_material, wall_material).apply_transform(
            garage_position, np.pi / 2
        ),
        make_box(
            garage_position - (0, 3, 0), (2.7, 0.1, 2.1), make_material("#c8c8c4", "planks", pattern_side_m=9)
        ),
        make_box(
            (-side * 0.6, -depth / 2, 0.3),
            (1.05, 0.14, 2.15),
            make_material(rng.choice(["#5c2020", "#203048", "#403020"]), gloss=0.3),
        ),
        make_ellipsoid((-side * 1.5, -depth / 2 - 0.1, 2.3), (0.25, 0.25, 0.3), LAMP_GLASS, 1, 4),
        make_box(chimney_position, (0.9, 0.65, ridge_z - eaves_z + 0.9), make_material("#86503c", "brick")),
        facade=[
            build_facade(
                get_rectangle_corners(width, depth),
                0.3,
                2.9 * floor_count,
                wall_material,
                window_design,
                2.9,
                2.9,
            ),
            build_facade(
                get_rectangle_corners(5, 4), 0.3, 2.9 * floor_count, wall_material, window_design, 2.5, 2.9
            ).apply_transform(wing_position),
        ],
        wires=[
            make_wire(
                chimney_position * (1, 1, 0)
                + [
                    [(0, 0, ridge_z), (0, 0, ridge_z + 2.4)],
                    [(-0.6, 0, ridge_z + 2.2), (0.6, 0, ridge_z + 2.2)],
                ],
                0.015,
                STEEL,
            )
        ],
        perches=[(0, 0, ridge_z), (chimney_position[0] + 0.3, 0.8, ridge_z + 0.9)],
    )


def build_homestead(rng: np.random.Generator) -> Prop:
    """Return a farmhouse with a veranda on all sides and a rainwater tank."""
    width, depth = rng.uniform((12, 8), (17, 10))
    wall_material = make_material(rng.choice(["#d3cbb6", "#b8a484"]), "planks")
    metal_material = make_material(rng.choice(_SHEET_METAL_COLOURS), "corrugated", 0.25)
    posts = stack_xyz(np.linspace(-1, 1, 7) * (width / 2 + 2), np.array([[-1], [1]]) * (depth / 2 + 2), 0)
    return Prop.from_meshes(
        build_foundation(width + 4.4, depth + 4.4),
        build_pitched_roof(
            width + 4, depth + 4, 3, 0.42, metal_material, wall_material, hip_length=depth / 2 + 2
        ),
        make_box(posts, (0.14, 0.14, 2.9), WHITE_PLASTER),
        make_box((width / 4, 0, 4), (0.8, 0.8, 2.6), make_material("#86503c", "brick")),
        revolve_profile(
            (width / 2 + 6, 0, 0), [(2, -2), (2, 2.6), (1.95, 2.7), (0, 3.2)], metal_material, 16
        ),
        facade=[build_facade(get_rectangle_corners(width, depth), 0.3, 3.2, wall_material, "sash", 3)],
        perches=[(0, 0, 3 + 0.21 * (depth + 4)), (width / 2 + 6, 0, 3.2)],
    )


def build_shed(rng: np.random.Generator) -> Prop:
    width, depth, eaves_z = rng.uniform((9, 6, 3), (20, 11, 5))
    wall_material, metal_material = (
        make_material(rng.choice(_SHEET_METAL_COLOURS), "corrugated", 0.15) for _ in range(2)
    )
    return Prop.from_meshes(
        make_box((0, 0, -4), (width, depth, eaves_z + 4), wall_material),
        build_pitched_roof(width, depth, eaves_z, 0.35, metal_material, wall_material),
        make_box(
            stack_xyz([-width / 4, width / 4], -depth / 2, 0),
            (0.35 * width, 0.1, 0.8 * eaves_z),
            _DOORWAY_MATERIAL,
        ),
        perches=[(0, 0, eaves_z + 0.175 * depth)],
    )


def build_frontier_shop(rng: np.random.Generator, width: float) -> Prop:
    """Return a shop of `width` with a false front, a porch and a boardwalk."""
    depth, floor_count = 12.0, rng.integers(1, 3)
    wall_material = make_material(rng.choice(_FRONTIER_WALL_COLOURS), "planks")
    wood_material = make_material("#6c5c4a", "planks")
    eaves_z, front_y = 0.4 + 3.2 * floor_count, -depth / 2
    steps = np.array([(1, 1.7), (0.62, 2.3), (0.28, 2.8)])[: rng.integers(1, 4)]
    sign = build_sign(
        rng,
        (0, front_y - 0.2, eaves_z + 0.8),
        0.82 * width,
        rng.choice(["#3c2418", "#64201c", "#24342c"]),
        "frontier signs",
    )
    return Prop.from_meshes(
        make_box((0, -1.3, -2), (width + 0.4, depth + 2.8, 2.4), wood_material),
        build_pitched_roof(
            depth - 1,
            width - 0.8,
            eaves_z,
            0.4,
            make_material(rng.choice(_SHEET_METAL_COLOURS), "corrugated"),
            wood_material,
        ).apply_transform((0, 0.3, 0), np.pi / 2),
        make_box(
            stack_xyz(0, front_y, eaves_z + 0 * steps[:, 1]),
            stack_xyz(width * steps[:, 0], 0.25 - 0.05 * steps[:, 1] / 3, steps[:, 1]),
            wall_material,
        ),
        make_box(
            stack_xyz(0, front_y, eaves_z + steps[:, 1]),
            stack_xyz(width * steps[:, 0] + 0.4, 0.6, 0.16),
            scale_brightness(WHITE_PLASTER, 0.55),
        ),
        sign,
        make_box((0, front_y, 0.4), (1.4, 0.2, 2.3), _DOORWAY_MATERIAL),
        make_ellipsoid((1.2, front_y - 0.25, 2.4), (0.22, 0.22, 0.32), LAMP_GLASS, 1, 4),
        *_build_porch(width, front_y, wood_material, has_balcony=floor_count == 2),
        revolve_profile((width / 4, 2, eaves_z), [(0.12, 0), (0.12, 2.6), (0.25, 2.6), (0, 2.9)], STEEL, 6),
        facade=[
            build_facade(
                get_rectangle_corners(width, depth),
                0.4,
                3.2 * floor_count,
                wall_material,
                rng.choice(["sash", "shuttered"]),
                2.7,
                3.2,
            )
        ],
        perches=[(0, front_y, eaves_z + steps[-1, 1] + 0.16), (width / 2, front_y, eaves_z + 1.86)],
    )


def _build_porch(width: float, front_y: float, wood_material: Material, has_balcony: bool) -> list[Mesh]:
    x, edge_y = width / 2, front_y - 2.5
    parts = [
        make_box(
            stack_xyz(np.linspace(-x + 0.1, x - 0.1, 4), edge_y + 0.1, 0.4),
            (0.15, 0.15, 4 if has_balcony else 2.6),
            TIMBER,
        )
    ]
    if not has_balcony:
        roof = np.array(
            [(-x, edge_y - 0.3, 2.9), (x, edge_y - 0.3, 2.9), (x, front_y, 3.55), (-x, front_y, 3.55)]
        )
        return [
            *parts,
            make_quads(roof, make_material("#5c5044", "tiles")),
            make_box((0, edge_y, 2.8), (width, 0.12, 0.18), wood_material),
        ]
    rails = make_box(
        stack_xyz(np.arange(-x, x, 0.3), edge_y + 0.1, 3.5),
        (0.05, 0.05, 0.85),
        scale_brightness(WHITE_PLASTER, 0.5),
    )
    return [
        *parts,
        rails,
        make_box((0, front_y - 1.25, 3.3), (width, 2.6, 0.2), wood_material),
        make_box((0, edge_y + 0.1, 4.35), (width, 0.12, 0.08), wood_material),
    ]


def build_chapel() -> Prop:
    wall_material, roof_material = make_material("#d0c8b8", "planks"), make_material("#54483c", "tiles")
    return Prop.from_meshes(
        build_foundation(8, 14),
        build_pitched_roof(14, 8, 5, 0.9, roof_material, wall_material).apply_transform(yaw=np.pi / 2),
        make_box((0, -7.5, -1), (3, 3, 10.4), wall_material),
        revolve_profile((0, 0, 12.4), [(2.5, 0), (1.2, 1), (0, 5)], roof_material, 4).apply_transform(
            (0, -7.5, 0), np.pi / 4
        ),
        make_tube(
            [[(0, -7.5, 17), (0, -7.5, 18.8)], [(-0.5, -7.5, 18.2), (0.5, -7.5, 18.2)]],
            0.07,
            WHITE_PLASTER,
            4,
        ),
        make_box((0, -9, 0), (1.5, 0.1, 2.7), _DOORWAY_MATERIAL),
        facade=[
            build_facade(get_rectangle_corners(8, 14), 0.3, 4.7, wall_material, "arched", 3.4, 4.7),
            build_facade(get_rectangle_corners(3, 3), 9.4, 3, wall_material, "arched").apply_transform(
                (0, -7.5, 0)
            ),
        ],
        perches=[(0, -7.5, 18.8), (0, 3, 8.6)],
    )
