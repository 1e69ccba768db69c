"""The three rural environments."""

import numpy as np

from studio.capture.builtin.mesh import FloatArray, stack_xyz
from studio.capture.builtin.scenery import (
    bridges,
    houses,
    landmarks,
    natural_props,
    street_furniture,
    trees,
    vehicles,
)
from studio.capture.builtin.scenery.prop import rotate_about_z
from studio.capture.builtin.scenery.scenery import Scenery, TerrainMaterial
from studio.capture.builtin.scenery.terrain import Terrain, Water


def build_rural_australia(rng: np.random.Generator) -> Scenery:
    """Return the scenery of dry paddocks on red earth, with gum trees, a homestead, a dam and a windpump."""
    dam_y = rng.uniform(55, 85)
    water = Water(lambda x, y: np.hypot(x / 1.5, y - dam_y) - 17, "#54482c", -0.7, 0.03, 5)
    terrain_material = TerrainMaterial(
        "#8c7e58", "#865c3e", "#946040", "#4c5438", "#8c6448", forest_fraction=0.52, strata_contrast=0.9
    )
    scenery = Scenery(
        rng, Terrain(rng, 170, rng.uniform(30, 65), rng.uniform(250, 650), water), terrain_material
    )
    angle, distance = rng.uniform(-0.4, 0.4), -rng.uniform(18, 40)
    scenery.ground_map.draw_track(scenery.sample_line(distance, 6, 130, angle, meander_m=1.5), 5.5)
    scenery.add_prop(street_furniture.build_power_line(scenery.sample_line(distance - 9, 48, 30, angle)))
    for offset, angle_offset in ((distance + 6, 0), (distance - 6, 0), (rng.uniform(45, 70), np.pi / 2)):
        scenery.add_prop(
            street_furniture.build_wired_posts(
                scenery.sample_line(offset, 4, 110, angle + angle_offset),
                1.3,
                0.07,
                [(0, 0.4), (0, 0.8), (0, 1.2)],
                sag=0,
            )
        )
    scenery.add_prop(landmarks.build_windpump(), (rng.choice([-1, 1]) * 36, dam_y - 12, 0), rng.uniform(0, 6))
    yard_positions = scenery.terrain.project_to_ground(
        rng.choice([-1, 1]) * rng.uniform(80, 100) + np.array([0, 30, -6, -15]), [8, -6, 36, -4]
    )
    for prop, position in zip(
        (
            houses.build_homestead(rng),
            houses.build_shed(rng),
            houses.build_shed(rng),
            vehicles.build_cars()[-1],
        ),
        yard_positions,
        strict=True,
    ):
        scenery.add_prop(prop, position, rng.uniform(0, 6))
    scenery.reserve_area(yard_positions, 26, 26)
    scenery.ground_map.draw_discs(scenery.ground_map.bare_earth, yard_positions, 15)
    scenery.scatter_props(
        [houses.build_shed(rng), houses.build_homestead(rng)], scenery.sample_free_points(9, 250, 1100)
    )
    scenery.scatter_props([natural_props.build_hay_bale()], scenery.sample_free_points(22, 35, 130, 3))
    scenery.scatter_props(
        [natural_props.build_boulder(rng, "#96684c") for _ in range(3)],
        scenery.sample_free_points(170, 15, 320, 2),
        scale_range=(0.2, 1.5),
    )
    trees.add_plants(scenery, trees.GUM, scenery.sample_free_points(int(rng.integers(25, 55)), 36, 150, 1))
    trees.add_plants(scenery, trees.GUM, scenery.sample_free_points(420, 150, 480, 1.2))
    trees.add_plants(scenery, trees.GUM, scenery.sample_free_points(5000, 480, 2000, 1.5))
    trees.add_plants(scenery, trees.MESQUITE, scenery.sample_free_points(120, 40, 350, 1))
    trees.add_plants(scenery, trees.SAGEBRUSH, scenery.sample_free_points(900, 14, 260, 1))
    trees.add_grass(scenery, "#a89860", 0.7, scenery.sample_free_points(1500, 7, 80, 1))
    return scenery


def build_bridge_site(rng: np.random.Generator) -> Scenery:
    """Return the scenery of a strait's shore, with a bridge, fir forest and snow-capped mountains."""
    shore_y = rng.uniform(14, 32)
    span = rng.uniform(260, 380)
    bridge_x = rng.choice([-1, 1]) * rng.uniform(130, 260)
    half_width = 0.72 * span

    def compute_shore_distance(x: FloatArray, y: FloatArray) -> FloatArray:
        return np.maximum(
            np.abs(y - shore_y - half_width) - half_width - 0.12 * np.maximum(np.abs(x) - 450, 0),
            np.abs(x) - 3800,
        )

    water = Water(compute_shore_distance, "#1c3c44", -3, 0.12, 9)
    terrain_material = TerrainMaterial(
        "#56643a",
        "#74704a",
        "#8c8474",
        "#283c2c",
        "#6e6a66",
        forest_fraction=0.68,
        snow_line_m=rng.uniform(750, 1200),
    )
    scenery = Scenery(
        rng, Terrain(rng, 90, rng.uniform(70, 120), rng.uniform(800, 1400), water), terrain_material
    )
    deck_height = rng.uniform(28, 40)
    centre = np.array([bridge_x, shore_y + half_width, 0])
    half_length = 1500
    scenery.add_prop(bridges.build_bridge(rng, span, deck_height, half_length), centre, np.pi / 2)
    scenery.reserve_area(centre, bridges.DECK_WIDTH_M + 6, 2 * half_length)
    vehicle_positions = centre + stack_xyz(
        rng.choice([-7.5, 7.5], 60), rng.permutation(120)[:60] * 9 - 540, deck_height
    )
    scenery.scatter_props(
        [*vehicles.build_cars(), vehicles.build_bus()],
        vehicle_positions,
        np.pi / 2,
        tints=vehicles.sample_body_tints(rng, len(vehicle_positions)),
    )
    boat_positions = scenery.terrain.project_to_ground(
        rng.uniform(-700, 700, 14), shore_y + rng.uniform(50, 2 * half_width - 40, 14)
    )
    scenery.scatter_props(
        vehicles.build_boats(),
        boat_positions[boat_positions[:, 2] < -6] * (1, 1, 0) + (0, 0, water.level_m),
        scale_range=(0.9, 1.5),
    )
    scenery.add_prop(
        landmarks.build_lighthouse(),
        scenery.terrain.project_to_ground(-np.sign(bridge_x) * rng.uniform(140, 300), shore_y - 18),
    )

    scenery.ground_map.draw_track(scenery.sample_line(-9, 4, 150, 0, meander_m=2), 4)
    scenery.add_prop(street_furniture.build_rail_fence(scenery.sample_line(shore_y - 6, 3, 44, 0)))
    scenery.add_lamps(
        street_furniture.build_street_lamp(),
        scenery.sample_line(-15, 32, 12, 0) + np.array([14, 0, 0]),
        np.pi,
    )
    scenery.add_prop(street_furniture.build_power_line(scenery.sample_line(-30, 44, 16, 0)))
    house_positions = scenery.sample_free_points(60, 70, 800, 2)
    scenery.scatter_props([houses.build_house(rng) for _ in range(4)], house_positions)
    scenery.reserve_area(house_positions, 22, 22)
    x = rng.uniform(-260, 260, 420)
    rock_positions = scenery.terrain.project_to_ground(x, shore_y + rng.normal(0, 4, len(x)))
    scenery.scatter_props(
        [natural_props.build_boulder(rng, "#7c7870") for _ in range(3)],
        rock_positions,
        scale_range=(0.3, 1.5),
    )
    trees.add_plants(scenery, trees.FIR, scenery.sample_free_points(170, 48, 170, 1))
    trees.add_plants(scenery, trees.BIRCH, scenery.sample_free_points(70, 40, 260, 1))
    trees.add_plants(scenery, trees.FIR, scenery.sample_free_points(2000, 170, 520, 0.7))
    trees.add_plants(scenery, trees.FIR, scenery.sample_free_points(15000, 500, 2100, 0.7), (0.9, 1.5))
    trees.add_plants(scenery, trees.SHRUB, scenery.sample_free_points(260, 18, 130, 1))
    trees.add_grass(scenery, "#6c7840", 0.55, scenery.sample_free_points(1100, 7, 65, 1))
    return scenery


def build_wild_west_town(rng: np.random.Generator) -> Scenery:
    """Return the scenery of one street of frontier shops in a desert with buttes and cacti."""
    terrain_material = TerrainMaterial(
        "#a88860",
        "#98704c",
        "#a88e6c",
        "#6c6844",
        "#a45c3c",
        forest_fraction=0.3,
        snow_line_m=5000,
        strata_contrast=1.6,
    )
    scenery = Scenery(rng, Terrain(rng, 260, rng.uniform(8, 20), rng.uniform(200, 550)), terrain_material)
    street_half_width, street_y = rng.uniform(21, 30), rng.uniform(-5, 5)
    scenery.ground_map.draw_track(scenery.sample_line(street_y, 8, 100, 0, meander_m=1), 22)
    for side in (-1, 1):
        yaw, x = np.pi * (side < 0), -rng.uniform(55, 85)
        for width in rng.uniform(7, 12, rng.integers(9, 13)):
            position = np.array(
                [x + width / 2, street_y + side * (street_half_width + 6 + rng.uniform(0, 2)), 0]
            )
            scenery.add_prop(houses.build_frontier_shop(rng, width), position, yaw)
            scenery.reserve_area(position, width + 2, 20)
            scenery.ground_map.draw_discs(
                scenery.ground_map.lamplight, position[None] - (0, side * 8, 0), 2.5
            )
            fence_posts = position + rotate_about_z(stack_xyz([-1.4, 1.4], -10.5, 0), yaw)
            if rng.random() < 0.5:
                scenery.add_prop(street_furniture.build_rail_fence(fence_posts))
            else:
                scenery.add_prop(
                    street_furniture.build_crates_and_barrels(rng), fence_posts[0], rng.uniform(0, 6)
                )
            x += width + rng.choice([0.6, 0.6, 3, 9])
    scenery.add_prop(houses.build_chapel(), (rng.uniform(95, 120), street_y + 16, 0), -np.pi / 2)
    scenery.add_prop(
        landmarks.build_water_tower(), (-rng.uniform(30, 90), street_y + street_half_width + 26, 0)
    )
    scenery.add_prop(
        landmarks.build_windpump(),
        (rng.uniform(20, 80), street_y - street_half_width - 30, 0),
        rng.uniform(0, 6),
    )
    scenery.add_prop(
        vehicles.build_wagon(),
        stack_xyz(
            rng.uniform(18, 70, 3) * (1, -1, 1), street_y + np.array([1, -1, -1]) * (street_half_width - 9), 0
        ),
        rng.uniform(-0.4, 0.4, 3),
    )
    scenery.add_prop(
        street_furniture.build_wired_posts(
            scenery.sample_line(street_y - street_half_width + 7, 34, 34, 0) + np.array([17, 0, 0]),
            7,
            0.12,
            [(-0.6, 6.8), (0.6, 6.8)],
            sag=0.6,
        )
    )
    corral_angles = np.linspace(0, 2 * np.pi, 28)
    scenery.add_prop(
        street_furniture.build_rail_fence(
            stack_xyz(-110 + 15 * np.cos(corral_angles), street_y - 30 + 15 * np.sin(corral_angles), 0)
        )
    )
    scenery.scatter_props([houses.build_shed(rng) for _ in range(2)], scenery.sample_free_points(7, 95, 190))
    butte_positions = scenery.sample_free_points(int(rng.integers(14, 22)), 900, 4200)
    scenery.scatter_props(
        [natural_props.build_butte(rng) for _ in range(6)], butte_positions, scale_range=(110, 290)
    )
    scenery.scatter_props(
        [natural_props.build_saguaro(rng) for _ in range(4)],
        scenery.sample_free_points(420, 18, 520),
        scale_range=(0.6, 1.6),
    )
    scenery.scatter_props(
        [natural_props.build_boulder(rng, "#a87450") for _ in range(3)],
        scenery.sample_free_points(420, 30, 600, 2),
        scale_range=(0.25, 2.6),
    )
    trees.add_plants(scenery, trees.MESQUITE, scenery.sample_free_points(240, 55, 800, 1))
    trees.add_plants(scenery, trees.SAGEBRUSH, scenery.sample_free_points(3200, 16, 600, 0.6), (0.6, 1.6))
    trees.add_grass(scenery, "#b09c64", 0.5, scenery.sample_free_points(420, 10, 90, 1))
    return scenery
