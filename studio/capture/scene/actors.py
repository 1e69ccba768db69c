"""Actors (drones, birds, flocks and distractors) and the computation of their poses."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from studio.capture.frozen_model import FrozenModel
from studio.capture.scene.free_flight import FreeFlight
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.rig import build_rotation_matrix

ActorClass = Literal["drone", "bird", "distractor"]  # distractors are never labelled
ActorKind = Literal["drone", "bird", "flock", "distractor"]
RotorState = Literal["blurred", "hidden", "stopped"]

MAX_FLOCK_SIZE = 200
GRAVITY = 9.81
MAX_BANK_RAD = math.radians(42)
DRAG_PER_S = 0.22  # drag acceleration per m/s of speed, which a drone tilts to cancel
FLOCK_SPACING_M = 1.15
_DIFFERENCE_STEP_S = 0.2


class Actor(FrozenModel):
    """A drone, bird, distractor or flock on a flight path. A flock is one actor with `members` above 0.

    `seed` determines colours, details and animation phase. `relative` randomizes the model's proportions and
    colours. `gusts` scales the attitude perturbation. `view_deg` tilts the actor so that the rig views it
    from that angle: 90 is from below, 0 is edge-on. A `flight` replaces the motion of `path`.
    """

    name: str
    actor_class: ActorClass
    model: str
    seed: int
    path: FlightPath
    payload: str | None = None
    members: int = Field(default=0, ge=0, le=MAX_FLOCK_SIZE)
    labelled_members: bool = False
    relative: bool = False
    gusts: float = 1
    view_deg: float | None = Field(default=None, ge=-90, le=90, exclude_if=lambda angle: angle is None)
    rotors: RotorState = Field(default="blurred", exclude_if=lambda state: state == "blurred")
    flight: FreeFlight | None = Field(default=None, exclude_if=lambda flight: flight is None)

    @property
    def kind(self) -> ActorKind:
        return "flock" if self.members else self.actor_class

    @property
    def is_target(self) -> bool:
        return self.actor_class != "distractor" and (self.labelled_members or not self.members)

    def compute_pose(self, time_s: float) -> "Pose":
        path, phase_time_s = self.path, time_s + self.seed % 1000
        previous_position, position, next_position = np.array(
            [(self.flight or path).get_position(time_s + step * _DIFFERENCE_STEP_S) for step in (-1, 0, 1)]
        )
        max_yaw = 1.0 if path.kind == "rest" else 1.5  # in radians from the side view
        idle_heading = (
            path.get_bearing(time_s) + path.turn_sign * math.pi / 2 + max_yaw * math.sin(0.21 * phase_time_s)
        )
        if path.is_resting(time_s):
            return Pose(self, position, build_rotation_matrix(idle_heading), np.zeros(3), resting=True)

        velocity = (next_position - previous_position) / (2 * _DIFFERENCE_STEP_S)
        acceleration = (next_position - 2 * position + previous_position) / _DIFFERENCE_STEP_S**2
        ground_speed = math.hypot(velocity[0], velocity[1])
        if self.flight:
            heading = self.flight.get_heading(time_s)
        elif ground_speed and path.kind != "hover":
            heading = math.atan2(velocity[0], velocity[1])
        else:
            heading = idle_heading
        if self.actor_class == "drone":
            acceleration += DRAG_PER_S * velocity
        sin, cos = math.sin(heading), math.cos(heading)
        bank = math.atan((acceleration[0] * cos - acceleration[1] * sin) / GRAVITY)
        if self.actor_class == "drone":
            pitch = -math.atan((acceleration[0] * sin + acceleration[1] * cos) / GRAVITY)
        else:
            pitch = 0.7 * math.atan2(velocity[2], ground_speed + 1)
        max_angle = 0.1 if self.actor_class == "distractor" else MAX_BANK_RAD
        pitch, bank = (min(max(angle, -max_angle), max_angle) for angle in (pitch, bank))
        # Perturb the attitude, so that the viewing angle varies between laps of one path.
        gust_amplitude = self.gusts * (0.05 if path.kind == "hover" else 0.14)
        yaw_offset, pitch_offset, roll_offset = (
            gust_amplitude * math.sin(rate * phase_time_s) for rate in (0.61, 0.97, 1.33)
        )
        return Pose(
            self,
            position,
            build_rotation_matrix(heading + 2 * yaw_offset, pitch + pitch_offset, bank + 1.5 * roll_offset),
            velocity,
        )

    def compute_formation(self, time_s: float) -> NDArray[np.float64]:
        """Return the positions (N, 3) of the flock's members at `time_s`, in the actor's coordinate frame.

        The formation scales and drifts periodically.
        """
        offsets, phases = _sample_member_offsets(self.seed, self.members)
        scale = 1 + 0.3 * np.sin(np.array([0.37, 0.29, 0.53]) * time_s + phases[0])
        ripple = 0.25 * np.sin(0.35 * offsets[:, [1, 0, 0]] + 1.1 * time_s) * np.abs(offsets).max()
        return offsets * scale + ripple + 0.4 * np.sin(0.9 * time_s + phases)


@lru_cache(maxsize=64)
def _sample_member_offsets(seed: int, member_count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    rng = np.random.default_rng(seed)
    extent = FLOCK_SPACING_M * member_count ** (1 / 3) * np.array([1.2, 1.7, 0.6])
    offsets = np.clip(0.55 * rng.normal(size=(member_count, 3)), -1, 1) * extent
    return offsets, rng.uniform(0, math.tau, (member_count, 3))


@dataclass(frozen=True)
class Pose:
    """An actor's position and attitude. The columns of `rotation` are its right, forward and up axes."""

    actor: Actor
    position: NDArray[np.float64]
    rotation: NDArray[np.float64]
    velocity: NDArray[np.float64]
    resting: bool = False
