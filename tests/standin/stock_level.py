"""A level like a public download: scenery, a sun and fog, but no drone or bird. It is ray-cast."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product

import cv2
import numpy as np

from tests.standin import drawing, level
from tests.standin.simulation import Simulation

LEVEL_NAME = "Blocks"
SKY_DEPTH_M = 16_384
EXTINCTION_PER_M = 0.2  # at a fog level of 1; not the built-in simulator's value
FOG_COLOUR = np.array([0.52, 0.5, 0.44])  # linear RGB in full daylight
FIXED_SUN = (110, 35)  # bearing and elevation in degrees, where the time of day has no effect
GAMMA = 2.2
_BIN_COUNT, _BINS_PER_OCTAVE = 512, 32
_EXPOSURE_RAMP = (1, 0.9, 0.75, 0.5)  # by the number of frames that auto-exposure still needs


@dataclass(frozen=True)
class Block:
    """An axis-aligned cuboid in (north, east, down). It is not drawn from beyond `cull_distance_m`."""

    low: tuple
    high: tuple
    albedo: tuple
    cull_distance_m: float = math.inf


def create_block(north, east, half_sides, height, albedo, base=0, **options):
    ground = level.GROUND_DOWN_M - base
    low, high = (north - half_sides[0], east - half_sides[1]), (north + half_sides[0], east + half_sides[1])
    return Block((*low, ground - height), (*high, ground), albedo, **options)


def _create_blocks():
    rng, grass = np.random.default_rng(3), (0.16, 0.24, 0.1)
    blocks = [
        create_block(0, 0, (330, 330), 1, grass, base=-1),
        create_block(0, 230, (330, 100), 6, (0.3, 0.26, 0.16)),  # a terrace
        create_block(0, 0, (36, 36), 9, (0.5, 0.5, 0.5)),  # a wide, flat roof over the player start
        create_block(-70, 0, (30, 60), 0.5, grass, base=7, cull_distance_m=150),  # a canopy
    ]
    for north, east in product(range(-260, 261, 104), repeat=2):
        north, east = (float(value + rng.uniform(-25, 25)) for value in (north, east))
        half_sides, albedo = rng.uniform(3, 13, 2).tolist(), tuple(rng.uniform(0.15, 0.6, 3))
        blocks.append(create_block(north, east, half_sides, float(rng.uniform(10, 35)), albedo))
    return tuple(blocks)


BLOCKS = _create_blocks()


def _get_pixel_bounds(pinhole, block):
    """Return the row and column slices that contain `block`, or None if it is out of view."""
    corners = np.array(list(product(*zip(block.low, block.high, strict=True))))
    corners = (corners - pinhole.position) @ level.to_rotation_matrix(pinhole.orientation)
    near_m = 0.05
    points = [corner for corner in corners if corner[0] > near_m]
    if not points:
        return None
    points += [
        first + (second - first) * (near_m - first[0]) / (second[0] - first[0])
        for first, second in combinations(corners, 2)
        if (first[0] > near_m) != (second[0] > near_m)
    ]
    size = np.array([pinhole.width, pinhole.height])
    pixels = np.array(points)[:, 1:] / np.array(points)[:, :1] * pinhole.focal_px + size / 2
    (x1, y1), (x2, y2) = np.clip([pixels.min(0) - 1, pixels.max(0) + 2], 0, size).astype(int)
    return (slice(y1, y2), slice(x1, x2)) if x2 > x1 and y2 > y1 else None


@lru_cache(maxsize=14)
def _cast_rays(pinhole, blocks):
    """Return each pixel's planar depth, and its index into the table of `_build_colour_table`."""
    x, y = (
        ((np.arange(side) + 0.5 - side / 2) / pinhole.focal_px).astype(np.float32)
        for side in (pinhole.width, pinhole.height)
    )
    rotation = level.to_rotation_matrix(pinhole.orientation).astype(np.float32)
    rays = [forward + right * x + down * y[:, None] + np.float32(1e-9) for forward, right, down in rotation]
    depth = np.full(rays[0].shape, SKY_DEPTH_M, np.float32)
    faces = np.zeros(depth.shape, np.uint8)  # 0 is the sky
    for index, block in enumerate(blocks):
        nearest_point = np.clip(pinhole.position, block.low, block.high)
        if math.dist(pinhole.position, nearest_point) > block.cull_distance_m:
            continue
        if not (bounds := _get_pixel_bounds(pinhole, block)):
            continue
        entries, exit_depth = [], np.inf
        for low, high, origin, ray in zip(block.low, block.high, pinhole.position, rays, strict=True):
            first, second = (np.float32(plane - origin) / ray[bounds] for plane in (low, high))
            entries.append(np.minimum(first, second))
            exit_depth = np.minimum(exit_depth, np.maximum(first, second))
        entry_depth = np.maximum(np.maximum(entries[0], entries[1]), entries[2])
        is_hit = (entry_depth > 0) & (entry_depth <= exit_depth) & (entry_depth < depth[bounds])
        axes = np.where(entry_depth == entries[2], np.uint8(2), entry_depth == entries[1])
        np.copyto(depth[bounds], entry_depth, where=is_hit)
        np.copyto(faces[bounds], np.uint8(1 + 3 * index) + axes, where=is_hit)
    ray_lengths = np.sqrt(1 + x**2 + y[:, None] ** 2)
    bins = np.where(
        faces, _BINS_PER_OCTAVE * np.log2(depth * ray_lengths) + 0.5, -rays[2] / ray_lengths * _BIN_COUNT
    )
    return depth, faces * np.int32(_BIN_COUNT) + bins.clip(0, _BIN_COUNT - 1).astype(np.int32)


def _build_colour_table(blocks, camera_position, sun, fog):
    """Return the RGB colour of the sky by elevation, and then of each face of `blocks` by distance."""
    daylight = 0.04 + 0.96 * np.clip(0.25 - 2 * sun[2], 0, 1)
    weights = (np.arange(_BIN_COUNT)[:, None] / _BIN_COUNT) ** 0.5
    sky = (1 - weights) * (0.55, 0.68, 0.85) + weights * (0.08, 0.22, 0.62)
    colours = [FOG_COLOUR + (sky - FOG_COLOUR) * math.exp(-EXTINCTION_PER_M * fog * 400)]
    distances = 2 ** (np.arange(_BIN_COUNT)[:, None] / _BINS_PER_OCTAVE)
    transmittance = np.exp(-EXTINCTION_PER_M * fog * distances)
    for block, axis in product(blocks, range(3)):
        normal_sign = -1 if camera_position[axis] < block.low[axis] else 1
        colour = np.array(block.albedo) * (0.35 + 1.1 * max(normal_sign * sun[axis], 0) * (sun[2] < 0))
        colours.append(FOG_COLOUR + (colour - FOG_COLOUR) * transmittance)
    return (255 * (daylight * np.concatenate(colours)).clip(0, 1) ** (1 / GAMMA) + 0.5).astype(np.uint8)


@lru_cache(maxsize=14)
def _draw_scene(pinhole, blocks, sun, fog):
    table = _build_colour_table(blocks, pinhole.position, sun, fog)
    pixels = table.take(_cast_rays(pinhole, blocks)[1], axis=0)
    return cv2.add(pixels, _generate_texture(pinhole.width, pinhole.height), dtype=cv2.CV_8U)


@lru_cache(maxsize=4)
def _generate_texture(width, height):
    return (
        cv2.cvtColor(drawing.generate_texture(width, height) / 2, cv2.COLOR_GRAY2RGB).round().astype(np.int8)
    )


class StockSimulation(Simulation):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.blocks = BLOCKS
        self.actors = {
            "Ground": self.actors["Ground"],
            "FillDirectionalLight": level.LevelActor([], (0, 0, 0), level.euler_to_quaternion(0, 30, 0)),
            "LightSource": level.LevelActor([], (0, 0, 0)),
        }
        self.sun_light = self.actors["LightSource"]
        self._exposures = {}  # by camera: the scene last rendered, and the frames that exposure still needs
        self._tick()

    def _tick(self):
        super()._tick()
        # The light points along the sun's astronomical azimuth, as in the servers.
        hour_angle, latitude = math.radians(15 * (self.rendered_hour - 12)), math.radians(35)
        yaw = 180 + math.degrees(math.atan2(math.sin(hour_angle), math.cos(hour_angle) * math.sin(latitude)))
        elevation = math.degrees(math.asin(math.cos(latitude) * math.cos(hour_angle)))
        if self.faults.get("no_sun"):
            yaw, elevation = FIXED_SUN[0] + 180, FIXED_SUN[1]
        self.sun_light.orientation = level.euler_to_quaternion(yaw, -elevation, 0)

    def get_assets(self):
        return ["Cube", "Propeller", "QuadCopter", "Quadrotor1"]

    def _render_depth(self, pinhole):
        return _cast_rays(pinhole, self.blocks)[0].astype(np.float16).astype(np.float32)

    def _render_scene(self, name, pinhole, active_faults):
        fog = 0 if "no_weather" in active_faults else self.weather[7]
        sun = tuple(-level.to_rotation_matrix(self.sun_light.orientation)[:, 0])
        pixels = _draw_scene(pinhole, self.blocks, sun, fog)
        if self.faults.get("slow_exposure"):
            scene, frame_count = self._exposures.get(name, (None, 0))
            frame_count = max(frame_count - (not self.paused), 0) if scene == (pinhole, sun, fog) else 3
            self._exposures[name] = (pinhole, sun, fog), frame_count
            return cv2.convertScaleAbs(pixels, alpha=_EXPOSURE_RAMP[frame_count])
        return pixels * 0 if "black" in active_faults else pixels
