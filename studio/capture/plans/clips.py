"""The `[clips]` section of a plan, and the sampling of free flights through a camera's view."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from studio.capture.assets.capabilities import ActorModel
from studio.capture.frozen_model import OneOrMany, Range
from studio.capture.scene.actors import Actor
from studio.capture.scene.camera_model import Crf, FrameRate, VideoFormat
from studio.capture.scene.free_flight import FreeFlight
from studio.capture.scene.paths import MIN_RADIUS_M
from studio.capture.scene.rig import Rig
from studio.capture.toml_config import TomlTable

MAX_CLIP_FRAMES = 10_000
_VIEW_FRACTION = 0.4  # of the horizontal field of view, on each side of a camera's axis
_ANCHOR_TIME_FRACTIONS = 0.25, 0.75


class ClipsPlan(TomlTable):
    """Makes each sequence a clip of `frames` consecutive video frames per camera."""

    frames: int = Field(default=150, ge=2, le=MAX_CLIP_FRAMES)
    frame_rate: Annotated[OneOrMany[FrameRate], Field(min_length=1)] = (30,)
    crf: Range[Crf] = (18, 30)

    def sample_video_format(self, rng: np.random.Generator) -> VideoFormat:
        return VideoFormat(
            frame_rate=rng.choice(self.frame_rate), crf=int(rng.integers(self.crf[0], self.crf[1] + 1))
        )


def add_free_flight(
    actor: Actor, model: ActorModel, rig: Rig, duration_s: float, rng: np.random.Generator
) -> Actor:
    """Return `actor` with a `FreeFlight` that crosses the view of one of the cameras of `rig`.

    `actor.path` gives the distance, elevation, speed and camera of the crossing. A bird whose wingspan is
    under 1 m flies nearer, so that it remains visible.
    """
    path = actor.path
    camera = round(path.start_bearing_deg / 360 * rig.cameras)
    bearing = math.radians(rig.get_bearing_deg(camera) + _VIEW_FRACTION * rig.fov_deg * rng.uniform(-1, 1))
    wingspan_m = model.size_m if model.actor_class == "bird" else 1
    scale = max(math.sqrt(min(wingspan_m, 1)), MIN_RADIUS_M / path.radius_m)
    radius_m, altitude_m = scale * path.radius_m, rig.height_m + scale * (path.altitude_m - rig.height_m)
    flight = FreeFlight(
        style=model.flight_style,
        seed=actor.seed,
        duration_s=duration_s,
        anchor_m=(radius_m * math.sin(bearing), radius_m * math.cos(bearing), altitude_m),
        anchor_time_s=duration_s * rng.uniform(*_ANCHOR_TIME_FRACTIONS),
        speed_m_s=path.speed_m_s * scale,
        flap_hz=model.flap_hz,
        glide_fraction=model.glide_fraction,
        wingspan_m=wingspan_m,
    )
    return actor.replace(flight=flight)
