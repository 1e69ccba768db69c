"""A grid of city blocks. The block that contains the camera rig has no buildings."""

from collections.abc import Callable, Sequence

import numpy as np

from studio.capture.builtin.materials import make_material
from studio.capture.builtin.mesh import FloatArray, append_z, norm, stack_xyz
from studio.capture.builtin.primitives import make_box, make_plane
from studio.capture.builtin.scenery import street_furniture, trees, vehicles
from studio.capture.builtin.scenery.prop import Prop, rotate_about_z
from studio.capture.builtin.scenery.scenery import Scenery

KERB_HEIGHT_M = 0.14
PAVEMENT_WIDTH_M = 4
STREET_FURNITURE_RADIUS_M = 330
_SIDE_ANGLES = np.arange(4) * np.pi / 2
_ASPHALT = make_material("#545456", "asphalt")
_PAVING = make_material("#8c8982", "paving")
_ROAD_MARKING = make_material("#c4c2b8", "asphalt")


class StreetGrid:
    """Square blocks that measure `block_side_m` from kerb to kerb, and the roads between them."""

    def __init__(
        self, scenery: Scenery, block_side_m: float, road_width_m: float, ring_count: int, is_paved: bool
    ) -> None:
        self._scenery, self.block_side_m, self._road_width_m = scenery, block_side_m, road_width_m
        self.rig_block = append_z(scenery.rng.uniform(-0.14, 0.14, 2) * block_side_m, 0)
        offsets = np.arange(-ring_count, ring_count + 1) * (block_side_m + road_width_m)
        centres = (self.rig_block + stack_xyz(offsets[:, None], offsets, 0)).reshape(-1, 3)
        corners = centres[:, None] + rotate_about_z(
            stack_xyz(block_side_m / 2 + road_width_m, block_side_m / 2 + road_width_m, 0), _SIDE_ANGLES
        )
        is_level = (
            np.abs(scenery.terrain.project_to_ground(corners[..., 0], corners[..., 1])[..., 2]).max(axis=1)
            < 0.05
        )
        self.all_blocks = centres[is_level | (norm(centres - self.rig_block) < 1)]
        self.building_blocks = self.all_blocks[norm(self.all_blocks - self.rig_block) > 1]
        scenery.add_prop(self._build_road_surface(), self.all_blocks)
        if is_paved:
            scenery.add_prop(
                Prop.from_meshes(
                    make_plane((0, 0, KERB_HEIGHT_M - 0.02), (block_side_m - 1, block_side_m - 1), _PAVING)
                ),
                self.building_blocks,
            )
            scenery.reserve_area(self.building_blocks, block_side_m, block_side_m)
        verges, yaws = self.get_edge_placements(
            self.all_blocks, [0], (PAVEMENT_WIDTH_M - road_width_m / 2) / 2
        )
        scenery.reserve_area(
            verges, block_side_m + 2 * road_width_m, PAVEMENT_WIDTH_M + road_width_m / 2, yaws
        )

    def get_edge_placements(
        self, blocks: FloatArray, offsets: FloatArray | Sequence[float], inset: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return positions at `offsets` along each side of `blocks`, and the yaws that face the road.

        The positions are `inset` metres inside the kerb.
        """
        edge = rotate_about_z(stack_xyz(offsets, inset - self.block_side_m / 2, 0), _SIDE_ANGLES[:, None])
        positions = blocks[:, None, None] + edge
        return positions.reshape(-1, 3), np.broadcast_to(_SIDE_ANGLES[:, None], positions.shape[:-1]).ravel()

    def add_buildings(
        self,
        blocks: FloatArray,
        lot_count: int,
        depth: float,
        setback: float,
        build_prop: Callable[[float], Prop],
        design_count: int,
    ) -> None:
        """Add `lot_count` buildings to each side of `blocks`.

        `build_prop(lot_width)` returns one building, and is called `design_count` times.
        """
        usable_length = self.block_side_m - 2 * (PAVEMENT_WIDTH_M + setback)
        width = (usable_length - depth) / lot_count  # each side leaves one corner to the next
        offsets = (np.arange(lot_count) + 0.5) * width - usable_length / 2
        positions, yaws = self.get_edge_placements(blocks, offsets, PAVEMENT_WIDTH_M + setback + depth / 2)
        self._scenery.scatter_props([build_prop(width) for _ in range(design_count)], positions, yaws)
        self._scenery.reserve_area(positions, width - 2, depth + 2, yaws)

    def add_street_props(
        self, parking_occupancy: float, species: trees.Species, with_traffic_lights: bool
    ) -> None:
        """Add lamps, trees and vehicles. `parking_occupancy` is the fraction of parking spaces in use."""
        scenery, rng, half_side = self._scenery, self._scenery.rng, self.block_side_m / 2
        near_blocks = self.all_blocks[norm(self.all_blocks) < STREET_FURNITURE_RADIUS_M]
        scenery.add_lamps(
            street_furniture.build_street_lamp(),
            *self.get_edge_placements(near_blocks, np.linspace(-0.7, 0.7, 4) * half_side, 0.7),
        )
        if with_traffic_lights:
            scenery.add_prop(
                street_furniture.build_traffic_light(),
                *self.get_edge_placements(near_blocks, [half_side - 1.5], 0.8),
            )
        positions, _ = self.get_edge_placements(near_blocks, np.arange(8 - half_side, half_side - 6, 11), 1.8)
        trees.add_plants(scenery, species, positions[rng.random(len(positions)) < 0.4], (0.55, 0.9))
        for inset, fraction in (
            (-1.3, parking_occupancy),
            (-0.31 * self._road_width_m, parking_occupancy / 4),
        ):
            positions, yaws = self.get_edge_placements(
                near_blocks, np.arange(9 - half_side, half_side - 8, 6.2), inset
            )
            is_occupied = rng.random(len(positions)) < fraction
            scenery.scatter_props(
                vehicles.build_cars(),
                positions[is_occupied],
                yaws[is_occupied] + np.pi,
                tints=vehicles.sample_body_tints(rng, is_occupied.sum()),
            )
            scenery.ground_map.draw_discs(scenery.ground_map.ambient_occlusion, positions[is_occupied], 1.2)
        positions, yaws = self.get_edge_placements(
            near_blocks, [half_side + self._road_width_m / 2 + 0.1], -0.31 * self._road_width_m
        )
        is_occupied = rng.random(len(positions)) < parking_occupancy / 5
        scenery.add_prop(vehicles.build_bus(), positions[is_occupied], yaws[is_occupied])

    def add_plaza(self, fraction: float) -> None:
        """Add a paved square to the camera rig's block, with a side of `fraction` × `block_side_m`."""
        block_side_m, plaza_side = self.block_side_m, fraction * self.block_side_m
        sizes = np.array([(plaza_side, plaza_side), (block_side_m, 7), (7, block_side_m)])
        plaza = make_plane(stack_xyz(0, 0, [0.05, 0.04, 0.03]), sizes, make_material("#8e8880", "paving"))
        self._scenery.add_prop(Prop.from_meshes(plaza), self.rig_block)
        self._scenery.reserve_area(np.tile(self.rig_block, (3, 1)), *sizes.T)
        positions, yaws = self.get_edge_placements(
            self.rig_block[None], np.linspace(-0.4, 0.4, 4) * plaza_side, (block_side_m - plaza_side) / 2 + 1
        )
        self._scenery.add_lamps(street_furniture.build_park_lamp(), positions)
        self._scenery.add_prop(
            street_furniture.build_bench(),
            positions + rotate_about_z(stack_xyz(3, 0, 0.05), yaws),
            yaws + np.pi,
        )

    def _build_road_surface(self) -> Prop:
        """Return a prop with the pavements of one block and the nearer half of each adjacent road."""
        half_side, road_width_m = self.block_side_m / 2, self._road_width_m
        side_parts = [
            make_plane(
                (road_width_m / 4, -half_side - road_width_m / 4, 0.02),
                (self.block_side_m + road_width_m / 2, road_width_m / 2),
                _ASPHALT,
            ),
            make_box(
                (PAVEMENT_WIDTH_M / 2, PAVEMENT_WIDTH_M / 2 - half_side, -0.3),
                (self.block_side_m - PAVEMENT_WIDTH_M, PAVEMENT_WIDTH_M, 0.3 + KERB_HEIGHT_M),
                _PAVING,
            ),
            make_plane(
                stack_xyz(
                    np.arange(8 - half_side, half_side - 6, 7), 0.05 - half_side - road_width_m / 2, 0.035
                ),
                (3, 0.1),
                _ROAD_MARKING,
            ),
            make_plane(
                stack_xyz(
                    np.array([[2 - half_side], [half_side - 2]]),
                    -half_side - np.arange(0.6, road_width_m / 2, 1.1),
                    0.035,
                ),
                (3, 0.5),
                _ROAD_MARKING,
            ),
        ]
        return Prop.from_meshes(
            *(part.apply_transform(yaw=yaw) for part in side_parts for yaw in _SIDE_ANGLES)
        )
