"""Rendering of a level's RGB scene images, masks and depth."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from tests.standin.level import to_rotation_matrix

_CORNERS = np.array(list(product((-1, 1), repeat=3)))
FOG_GREY = np.array([190, 190, 190])


@dataclass(frozen=True)
class PinholeCamera:
    position: tuple
    orientation: tuple
    width: int
    height: int
    fov_deg: float

    @property
    def focal_px(self):
        return self.width / 2 / math.tan(math.radians(self.fov_deg) / 2)


@lru_cache(maxsize=32)
def _get_ground_mask(pinhole):
    forward, right, down = to_rotation_matrix(pinhole.orientation)[2]
    columns = np.arange(pinhole.width) + 0.5 - pinhole.width / 2
    rows = np.arange(pinhole.height) + 0.5 - pinhole.height / 2
    return (forward * pinhole.focal_px + right * columns + down * rows[:, None] > 0).astype(np.uint8)


@lru_cache(maxsize=32)
def _fill_sky_and_ground(pinhole, sky, ground):
    return np.take(np.array([sky, ground], np.uint8), _get_ground_mask(pinhole), axis=0)


@lru_cache(maxsize=32)
def _draw_background(pinhole, ground, fog, light):
    return cv2.LUT(
        _draw_scenery(pinhole, ground), _apply_fog_and_light(np.arange(256)[None, :, None], 100, fog, light)
    )


@lru_cache(maxsize=32)
def _draw_scenery(pinhole, ground):
    """Return an RGB image of the sky and of ground in the colour `ground`, as seen by `pinhole`."""
    texture = generate_texture(pinhole.width, pinhole.height) * (1 + _get_ground_mask(pinhole))
    texture = cv2.cvtColor(texture, cv2.COLOR_GRAY2RGB)
    return cv2.add(_fill_sky_and_ground(pinhole, (110, 160, 235), ground), texture, dtype=cv2.CV_8U)


def generate_texture(width, height):
    """Return a random texture, which makes JPEG encoding cost about as much as for a game engine's image."""
    rng = np.random.default_rng(0)
    return sum(
        cv2.resize(rng.standard_normal((height // step + 2, width // step + 2), np.float32), (width, height))
        * depth
        for step, depth in ((90, 6), (9, 3), (2, 3))
    )


def _apply_fog_and_light(colour, distance, fog, light):
    transmittance = math.exp(-0.12 * fog * distance)
    return np.clip((colour * transmittance + FOG_GREY * (1 - transmittance)) * light, 0, 255).astype(np.uint8)


def _project_components(pinhole, actors):
    """Return an outline of each component of `actors` that `pinhole` sees, furthest first.

    Each outline is (distance, actor, component name, convex hull, colour, minimum depth).
    """
    outlines = []
    for actor in actors:
        for name, centre, half_size, colour in actor.components:
            points = ((_CORNERS * half_size + centre) * actor.scale) @ to_rotation_matrix(
                actor.orientation
            ).T + actor.position
            forward, right, down = ((points - pinhole.position) @ to_rotation_matrix(pinhole.orientation)).T
            if forward.min() > 0.2:
                pixels = np.stack([right, down], -1) / forward[:, None] * pinhole.focal_px + (
                    pinhole.width / 2 - 0.5,
                    pinhole.height / 2 - 0.5,
                )
                if (pixels.max(0) > 0).all() and (pixels.min(0) < (pinhole.width, pinhole.height)).all():
                    hull = cv2.convexHull(np.rint(16 * pixels).astype(np.int32))
                    distance = math.hypot(forward.mean(), right.mean())
                    outlines.append((distance, actor, name, hull, colour, forward.min()))
    return sorted(outlines, key=lambda outline: -outline[0])


def draw_scene(pinhole, actors, ground, fog, snow, light, ticks):
    pixels = _draw_background(pinhole, ground, fog, light).copy()
    for distance, _, _, hull, colour, _ in _project_components(pinhole, actors):
        cv2.fillConvexPoly(
            pixels, hull, _apply_fog_and_light(np.array(colour), distance, fog, light).tolist(), shift=4
        )
    flake_indices = np.random.default_rng(ticks).integers(
        pinhole.width * pinhole.height, size=int(snow * pinhole.width * pinhole.height / 200)
    )
    pixels.reshape(-1, 3)[flake_indices] = 255
    return pixels


def draw_depth(pinhole, actors):
    """Return the planar depth image of `actors` in metres, rounded to float16 as AirSim rounds it.

    Each component has one depth, that of its nearest corner.
    """
    depth = np.full((pinhole.height, pinhole.width), np.finfo(np.float16).max, np.float32)
    for *_, hull, _, depth_m in _project_components(pinhole, actors):
        cv2.fillConvexPoly(depth, hull, float(np.float16(depth_m)), shift=4)
    return depth


def draw_mask(pinhole, actors, ground, get_colour):
    """Return the RGB segmentation image of `actors` as seen by `pinhole`.

    `get_colour(actor, name)` returns a component's colour, or None to omit the component.
    """
    pixels = _fill_sky_and_ground(pinhole, (0, 0, 0), ground).copy()
    for _, actor, name, hull, *_ in _project_components(pinhole, actors):
        if (colour := get_colour(actor, name)) is not None:
            cv2.fillConvexPoly(pixels, hull, colour, shift=4)
    return pixels
