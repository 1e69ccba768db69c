"""The scenery of one site. It is built in site coordinates, then rotated to a random heading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from studio.capture.builtin.gl import Uniforms
from studio.capture.builtin.materials import parse_linear_colour
from studio.capture.builtin.mesh import FloatArray, norm, stack_xyz
from studio.capture.builtin.scenery.ground_map import MAP_HALF_EXTENT_M, GroundMap
from studio.capture.builtin.scenery.prop import Prop, rotate_about_z, transform_points
from studio.capture.builtin.scenery.terrain import Terrain, Water

MIN_PERCH_DISTANCE_M, MAX_PERCH_DISTANCE_M = 7, 130
LAMPLIGHT_RADIUS_M = 6
WINTER_PROBABILITY = 0.15


@dataclass(frozen=True)
class TerrainMaterial:
    """The parameters of `ground.frag`. `forest_fraction` is the forested fraction of distant hills."""

    base_colour: str
    patch_colour: str
    earth_colour: str
    forest_colour: str
    rock_colour: str
    forest_fraction: float = 0.55
    snow_line_m: float = 1500
    strata_contrast: float = 0.4


class Scenery:
    def __init__(self, rng: np.random.Generator, terrain: Terrain, terrain_material: TerrainMaterial) -> None:
        self.rng, self.terrain, self.ground_map = rng, terrain, GroundMap()
        self.haze_m = 3500 * 4 ** rng.random()
        self._terrain_material = terrain_material
        self._heading = rng.uniform(0, 2 * np.pi)
        self._noise_offset = rng.random(2)
        self._season_tint = rng.uniform((0.85, 0.9, 0.85), (1.25, 1.1, 1.1))
        self.is_winter = rng.random() < WINTER_PROBABILITY
        self._instances: dict[Prop, list[FloatArray]] = {}
        for sector in terrain.build_sector_meshes():
            self.add_prop(Prop.from_meshes(ground=[sector]))

    @property
    def water(self) -> Water | None:
        return self.terrain.water

    def add_prop(
        self,
        prop: Prop,
        positions: ArrayLike = (0, 0, 0),
        yaws: ArrayLike = 0,
        scales: ArrayLike = 1,
        tints: ArrayLike = 1,
    ) -> None:
        """Add an instance of `prop` at each of `positions`, broadcasting `yaws`, `scales` and `tints`."""
        points = np.reshape(positions, (-1, 3))
        instances = np.empty((len(points), 8))
        instances[:, :3], instances[:, 3], instances[:, 4:7], instances[:, 7] = points, yaws, tints, scales
        if len(instances):
            self._instances.setdefault(prop, []).append(instances)

    def scatter_props(
        self,
        props: Sequence[Prop],
        positions: FloatArray,
        yaws: ArrayLike | None = None,
        scale_range: tuple[float, float] = (1, 1),
        tints: ArrayLike | None = None,
    ) -> None:
        """Add a randomly selected prop from `props` at each of `positions`.

        `yaws` and `tints` are sampled randomly if they are None.
        """
        rng, count = self.rng, len(positions)
        angles = rng.uniform(0, 2 * np.pi, count) if yaws is None else np.broadcast_to(yaws, count)
        instance_tints = (
            rng.uniform(0.75, 1.2, (count, 1)) * rng.uniform(0.93, 1.07, (count, 3))
            if tints is None
            else np.asarray(tints)
        )
        instance_scales, prop_indices = rng.uniform(*scale_range, count), rng.integers(len(props), size=count)
        for index, prop in enumerate(props):
            selection_mask = prop_indices == index
            self.add_prop(
                prop,
                positions[selection_mask],
                angles[selection_mask],
                instance_scales[selection_mask],
                instance_tints[selection_mask],
            )

    def add_lamps(self, lamp: Prop, positions: FloatArray, yaws: ArrayLike = 0) -> None:
        self.add_prop(lamp, positions, yaws)
        self.ground_map.draw_discs(self.ground_map.lamplight, positions, LAMPLIGHT_RADIUS_M)

    def sample_free_points(
        self, count: int, min_distance_m: float, max_distance_m: float, clustering: float = 0
    ) -> FloatArray:
        """Return up to `count` random ground points that are dry and unoccupied.

        The points are between `min_distance_m` and `max_distance_m` from the camera rig. `clustering` is the
        weight of a smooth noise field that concentrates them.
        """
        rng, candidate_count = self.rng, 3 * count
        distances = min_distance_m + (max_distance_m - min_distance_m) * rng.random(candidate_count) ** 0.8
        angles = rng.uniform(0, 2 * np.pi, candidate_count)
        x, y = distances * np.cos(angles), distances * np.sin(angles)
        scores = clustering * self.terrain.sample_noise(y, x, 2.5 * max_distance_m) + rng.normal(
            size=candidate_count
        )
        points = self.terrain.project_to_ground(x, y)[np.argsort(scores)[-count:]]
        return points[self.terrain.is_dry(points) & self.ground_map.is_free(points)]

    def reserve_area(
        self, positions: FloatArray, width: ArrayLike, depth: ArrayLike, yaws: ArrayLike = 0
    ) -> None:
        """Mark a rectangle of `width` × `depth` at each of `positions` as occupied."""
        corners = stack_xyz([-1, 1, 1, -1], [-1, -1, 1, 1], 0) * stack_xyz(width, depth, 0)[..., None, :] / 2
        self.ground_map.mark_occupied(
            np.reshape(positions, (-1, 1, 3)) + rotate_about_z(corners, np.reshape(yaws, (-1, 1)))
        )

    def sample_line(
        self, distance: float, spacing: float, count: int, angle: float, meander_m: float = 0
    ) -> FloatArray:
        """Return `count` ground points, `spacing` metres apart, on a line rotated by `angle` radians.

        The line passes the camera rig at `distance` metres. `meander_m` scales its lateral deviation.
        """
        axial_offsets = (np.arange(count) - count / 2) * spacing
        lateral_offsets = distance + meander_m * (
            np.sin(axial_offsets / 60 + self.rng.uniform(0, 6)) + np.sin(axial_offsets / 23) / 3
        )
        x, y, _ = rotate_about_z(stack_xyz(axial_offsets, lateral_offsets, 0), angle).T
        return self.terrain.project_to_ground(x, y)

    def get_world_instances(self) -> list[tuple[Prop, FloatArray]]:
        """Return each prop with its instances in world coordinates."""
        prop_instances = [(prop, np.concatenate(instances)) for prop, instances in self._instances.items()]
        for _, instances in prop_instances:
            instances[:, :3] = rotate_about_z(instances[:, :3], self._heading)
            instances[:, 3] = instances[:, 3] + self._heading
        return [(prop, instances.astype(np.float32)) for prop, instances in prop_instances]

    @cached_property
    def perches(self) -> FloatArray:
        points = np.concatenate(
            [
                transform_points(prop.perches, instances).reshape(-1, 3)
                for prop, instances in self.get_world_instances()
            ]
        )
        distances = norm(points[:, :2])
        return points[(distances > MIN_PERCH_DISTANCE_M) & (distances < MAX_PERCH_DISTANCE_M)]

    def get_uniforms(self) -> Uniforms:
        terrain_material = self._terrain_material
        water = self.water
        cos = np.cos(self._heading)
        sin = np.sin(self._heading)
        colours = np.array(
            [
                parse_linear_colour(colour)
                for colour in (
                    terrain_material.base_colour,
                    terrain_material.patch_colour,
                    terrain_material.earth_colour,
                    terrain_material.forest_colour,
                    terrain_material.rock_colour,
                )
            ]
        )
        colours[:2] *= self._season_tint
        return {
            "ground_colours": colours,
            "terrain_parameters": (
                terrain_material.forest_fraction,
                terrain_material.snow_line_m,
                terrain_material.strata_contrast,
            ),
            "noise_offset": self._noise_offset,
            "ground_map_matrix": np.array([(cos, -sin), (sin, cos)]) / (2 * MAP_HALF_EXTENT_M),
            **(
                {
                    "water_level_m": water.level_m,
                    "water_colour": parse_linear_colour(water.colour),
                    "wave_slope": water.wave_slope,
                }
                if water
                else {}
            ),
        }
