"""The four urban environments."""

import numpy as np

from studio.capture.builtin.materials import make_material
from studio.capture.builtin.mesh import FloatArray, append_z, norm, stack_xyz
from studio.capture.builtin.scenery import (
    buildings,
    houses,
    landmarks,
    natural_props,
    street_furniture,
    trees,
    vehicles,
)
from studio.capture.builtin.scenery.people import add_people
from studio.capture.builtin.scenery.prop import Prop
from studio.capture.builtin.scenery.scenery import Scenery, TerrainMaterial
from studio.capture.builtin.scenery.streets import StreetGrid
from studio.capture.builtin.scenery.terrain import Terrain, Water

BAY_RADIUS_M = 800
_GRASS_TERRAIN = TerrainMaterial("#52663a", "#6c7044", "#94886e", "#36482e", "#77726a")


def build_city_park(rng: np.random.Generator) -> Scenery:
    """Return the scenery of a park with lawns, paths, a lake and tall trees, surrounded by a skyline."""
    shore_y, length, breadth = rng.uniform((24, 75, 45), (42, 125, 70))

    def compute_shore_distance(x: FloatArray, y: FloatArray) -> FloatArray:
        return (np.hypot(x / length, (y - shore_y - breadth) / breadth) - 1) * breadth

    scenery = Scenery(
        rng,
        Terrain(
            rng, 700, 25, rng.uniform(150, 600), Water(compute_shore_distance, "#2c3c30", -0.6, 0.045, 2.5)
        ),
        _GRASS_TERRAIN,
    )
    for angle, distance in zip(
        rng.uniform(-0.3, 0.3, 3) + np.array([0, 1.2, 2]), (-14, 38, -45), strict=True
    ):
        path = scenery.sample_line(distance * rng.uniform(0.8, 1.4), 4, 130, angle, meander_m=9)
        scenery.ground_map.draw_track(path, 3.2)
        verge = path + np.array([-np.sin(angle), np.cos(angle), 0]) * 2.8
        verge = verge[scenery.terrain.is_dry(path) & (norm(verge) > 12)]
        scenery.add_lamps(street_furniture.build_park_lamp(), verge[::7])
        scenery.add_prop(street_furniture.build_bench(), verge[3::7], angle)
    bandstand_position = scenery.sample_free_points(8, 40, 75)[:1]
    scenery.add_prop(street_furniture.build_bandstand(), bandstand_position)
    scenery.reserve_area(bandstand_position, 22, 22)
    scenery.scatter_props(
        [natural_props.build_boulder(rng, "#84807a") for _ in range(2)],
        scenery.sample_free_points(26, 22, 120, 2),
        scale_range=(0.4, 1.6),
    )
    trees.add_plants(scenery, trees.OAK, scenery.sample_free_points(int(rng.integers(40, 70)), 48, 150, 1))
    trees.add_plants(scenery, trees.MAPLE, scenery.sample_free_points(int(rng.integers(10, 40)), 35, 150, 1))
    trees.add_plants(scenery, trees.BIRCH, scenery.sample_free_points(16, 35, 120, 2))
    trees.add_plants(scenery, trees.POPLAR, scenery.sample_free_points(int(rng.integers(8, 28)), 70, 220, 2))
    trees.add_plants(scenery, trees.FIR, scenery.sample_free_points(int(rng.integers(8, 30)), 60, 200, 2))
    trees.add_plants(scenery, trees.SHRUB, scenery.sample_free_points(220, 22, 150, 1.5))
    trees.add_plants(scenery, trees.OAK, scenery.sample_free_points(520, 140, 290, 0.5))
    trees.add_grass(scenery, "#5c7038", 0.35, scenery.sample_free_points(500, 8, 55, 1))
    blocks = [buildings.build_masonry_block(rng, *rng.uniform((20, 20, 24), (42, 30, 75))) for _ in range(24)]
    _add_district(scenery, blocks, 190, 300, 560)
    _add_skyline(scenery, 70, 420, 1400)
    _add_outskirts(scenery, blocks, 560)
    add_people(scenery, 30, 60)
    return scenery


def build_city_creator(rng: np.random.Generator) -> Scenery:
    """Return the scenery of a suburb of houses around a lawn, with apartment blocks, cranes and hills."""
    scenery = Scenery(rng, Terrain(rng, 470, rng.uniform(50, 110), rng.uniform(300, 900)), _GRASS_TERRAIN)
    streets = StreetGrid(scenery, rng.uniform(74, 92), 10, 4, is_paved=False)
    building_blocks = streets.building_blocks
    has_apartments = (rng.random(len(building_blocks)) < 0.22) & (norm(building_blocks) > 125)
    streets.add_buildings(building_blocks[~has_apartments], 3, 9, 4, lambda _: houses.build_house(rng), 10)
    streets.add_buildings(
        building_blocks[has_apartments],
        1,
        13,
        3,
        lambda width: buildings.build_apartment_block(rng, 0.8 * width, 13, rng.uniform(12, 33)),
        5,
    )
    streets.add_street_props(0.25, trees.MAPLE, with_traffic_lights=False)
    for crane_position in building_blocks[has_apartments][:: max(has_apartments.sum() // 4, 1)]:
        scenery.add_prop(landmarks.build_crane(rng), crane_position, rng.uniform(0, 6))
    half_side = streets.block_side_m / 2
    for side in (-1, 1):
        scenery.add_prop(
            street_furniture.build_power_line(
                streets.rig_block + stack_xyz(np.arange(-10, 11) * 36 + 5, side * (half_side + 11), 0)
            )
        )
        scenery.add_prop(
            street_furniture.build_rail_fence(
                streets.rig_block
                + stack_xyz(side * (half_side - 5), np.arange(6 - half_side, half_side - 5, 2.5), 0),
                make_material("#d0d0c8"),
            )
        )
    scenery.ground_map.draw_track(
        scenery.sample_line(16, 3, int(streets.block_side_m / 3), rng.uniform(0, 3), meander_m=4), 2
    )
    scenery.scatter_props([street_furniture.build_bench()], scenery.sample_free_points(6, 16, 30))
    scenery.add_prop(landmarks.build_pylon_line(scenery.sample_line(rng.uniform(480, 600), 240, 14, 0)))
    trees.add_plants(scenery, trees.OAK, scenery.sample_free_points(520, 42, 470), (0.5, 1.1))
    trees.add_plants(scenery, trees.FIR, scenery.sample_free_points(130, 45, 450, 1), (0.4, 0.95))
    trees.add_plants(scenery, trees.SHRUB, scenery.sample_free_points(520, 26, 190))
    trees.add_grass(scenery, "#5c7038", 0.3, scenery.sample_free_points(300, 8, 40, 1))
    _add_outskirts(scenery, [houses.build_house(rng) for _ in range(4)], 480)
    add_people(scenery, 14, 24)
    return scenery


def build_downtown(rng: np.random.Generator) -> Scenery:
    """Return the scenery of a plaza among brick and stone buildings, with taller buildings behind them."""
    scenery = Scenery(rng, Terrain(rng, 1100, 25, rng.uniform(100, 500)), _GRASS_TERRAIN)
    streets = StreetGrid(scenery, rng.uniform(100, 128), 18, 3, is_paved=True)
    is_adjacent = norm(streets.building_blocks - streets.rig_block) < 1.5 * (streets.block_side_m + 18)
    streets.add_buildings(
        streets.building_blocks[is_adjacent],
        4,
        22,
        0,
        lambda width: buildings.build_masonry_block(rng, width - 0.1, 22, rng.uniform(13, 34)),
        16,
    )
    streets.add_buildings(
        streets.building_blocks[~is_adjacent],
        2,
        30,
        0,
        lambda width: buildings.build_masonry_block(rng, width - 3, 30, 22 + 95 * rng.random() ** 2),
        12,
    )
    streets.add_street_props(0.55, trees.MAPLE, with_traffic_lights=True)
    streets.add_plaza(0.6)
    scenery.add_prop(
        street_furniture.build_fountain(), append_z(rng.choice([-1, 1], 2) * rng.uniform(14, 20, 2), 0.05)
    )
    trees.add_plants(scenery, trees.OAK, scenery.sample_free_points(26, 35, 75), (0.5, 0.9))
    trees.add_plants(scenery, trees.SHRUB, scenery.sample_free_points(120, 30, 75, 1))
    _add_skyline(scenery, 60, 540, 1100)
    _add_outskirts(
        scenery, [buildings.build_masonry_block(rng, 35, 25, height) for height in (15, 24, 36)], 540
    )
    add_people(scenery, 45, 38)
    return scenery


def build_dynamic_city(rng: np.random.Generator) -> Scenery:
    """Return the scenery of a coastal city with glass towers, billboards, palms and an elevated railway."""
    block_side_m = rng.uniform(104, 124)

    def compute_shore_distance(x: FloatArray, y: FloatArray) -> FloatArray:
        return np.hypot(0.8 * x, y - 0.64 * block_side_m - 42 - BAY_RADIUS_M) - BAY_RADIUS_M

    sea = Water(compute_shore_distance, "#1c4858", -1.6, 0.16)
    terrain_material = TerrainMaterial("#5a6c3c", "#787448", "#c4b494", "#3c4c30", "#857a6c")
    scenery = Scenery(rng, Terrain(rng, 1100, 60, rng.uniform(400, 1000), sea), terrain_material)
    streets = StreetGrid(scenery, block_side_m, 20, 3, is_paved=True)
    is_adjacent = norm(streets.building_blocks - streets.rig_block) < 1.5 * (block_side_m + 20)
    streets.add_buildings(
        streets.building_blocks[is_adjacent],
        2,
        30,
        2,
        lambda width: buildings.build_tower(rng, width - 7, 28, 14 + 60 * rng.random() ** 2),
        10,
    )
    streets.add_buildings(
        streets.building_blocks[~is_adjacent],
        1,
        40,
        4,
        lambda width: buildings.build_tower(rng, width - 10, 38, 45 + 190 * rng.random() ** 2),
        12,
    )
    streets.add_street_props(0.5, trees.PALM, with_traffic_lights=True)
    streets.add_plaza(0.7)
    track = streets.rig_block + stack_xyz(
        np.arange(-22, 23) * landmarks.VIADUCT_SPAN_M, -block_side_m / 2 - 10, 0
    )
    scenery.add_prop(landmarks.build_viaduct_span(), track)
    train = stack_xyz(
        rng.uniform(-90, 20) + vehicles.CARRIAGE_LENGTH_M * np.arange(5), 1.8, landmarks.VIADUCT_DECK_HEIGHT_M
    )
    scenery.add_prop(vehicles.build_carriage(), track[22] + train)
    positions, yaws = streets.get_edge_placements(
        streets.rig_block[None], np.array([-0.3, 0.3]) * block_side_m, 6
    )
    for position, yaw in zip(positions, yaws, strict=True):
        if rng.random() < 0.5:
            scenery.add_prop(street_furniture.build_billboard(rng), position, yaw + np.pi)
    trees.add_plants(scenery, trees.PALM, scenery.sample_free_points(90, 38, 130), (0.7, 1.2))
    trees.add_plants(scenery, trees.SHRUB, scenery.sample_free_points(120, 36, 110, 1))
    boat_positions = scenery.terrain.project_to_ground(rng.uniform(-500, 500, 22), rng.uniform(170, 800, 22))
    scenery.scatter_props(
        vehicles.build_boats(),
        boat_positions[boat_positions[:, 2] < -4] * (1, 1, 0) + (0, 0, sea.level_m),
        scale_range=(1, 1.8),
    )
    _add_skyline(scenery, 260, 540, 2400)
    _add_outskirts(
        scenery, [buildings.build_apartment_block(rng, 36, 15, height) for height in (12, 24)], 560
    )
    add_people(scenery, 45, 38)
    return scenery


def _add_district(
    scenery: Scenery,
    props: list[Prop],
    count: int,
    min_distance_m: float,
    max_distance_m: float,
    scale_range: tuple[float, float] = (0.9, 1.1),
) -> None:
    """Add up to `count` buildings from `props`, on a 46 m grid aligned with the site's axes."""
    lot_centres = (
        np.unique(
            np.rint(scenery.sample_free_points(count, min_distance_m, max_distance_m, 0.7)[:, :2] / 46),
            axis=0,
        )
        * 46
    )
    positions = scenery.terrain.project_to_ground(*lot_centres.T)
    positions = positions[scenery.terrain.is_dry(positions) & scenery.ground_map.is_free(positions)]
    scenery.scatter_props(
        props, positions, scenery.rng.integers(4, size=len(positions)) * np.pi / 2, scale_range
    )
    scenery.reserve_area(positions, 26, 26)


def _add_skyline(scenery: Scenery, count: int, min_distance_m: float, max_distance_m: float) -> None:
    rng = scenery.rng
    towers = [
        buildings.build_tower(rng, rng.uniform(28, 42), rng.uniform(28, 42), 60 + 170 * rng.random() ** 2)
        for _ in range(8)
    ]
    _add_district(scenery, towers, count, min_distance_m, max_distance_m, (0.75, 1.15))


def _add_outskirts(scenery: Scenery, props: list[Prop], min_distance_m: float) -> None:
    _add_district(scenery, props, 650, min_distance_m, 1900)
    trees.add_plants(
        scenery, trees.OAK, scenery.sample_free_points(5000, min_distance_m, 2000, 1), (0.8, 1.4)
    )
