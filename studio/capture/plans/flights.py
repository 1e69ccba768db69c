"""The actor sections of a plan, and the sampling of actors and flight paths."""

import math
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from studio.capture.assets.capabilities import ActorModel, SimulatorCapabilities
from studio.capture.frozen_model import Fraction, OneOrMany, Range
from studio.capture.scene.actors import MAX_FLOCK_SIZE, Actor, ActorClass, ActorKind
from studio.capture.scene.paths import (
    MAX_RADIUS_M,
    MIN_RADIUS_M,
    Altitude,
    FlightPath,
    PathKind,
    Radius,
    Speed,
)
from studio.capture.scene.rig import MAX_SIDE_PX, Rig
from studio.capture.toml_config import TomlTable
from studio.errors import StudioError

MAX_SEED = 2**32 - 1
MIN_CLOSE_RADIUS_M, MAX_CLOSE_SPEED_M_S = 2.0, 3.5
MAX_PERCH_RADIUS_M = 70
REST_RADIUS_FACTOR = 0.7  # for a wingspan of 1 m or more; folded wings halve the apparent size
REST_CENTRE_HEIGHT = 0.25  # in wingspans
REST_VIEW_DEG = -25, 20
DEFAULT_VIEWS_DEG = (90.0, 60.0, 0.0)
_MODEL_STEP = math.sqrt(2) - 1  # irrational, so that consecutive scenarios cover the models evenly

CountRange = Range[Annotated[int, Field(ge=0, le=100)]]
# Omitted from dumps at 0, so that plans which do not set it keep their campaign keys.
OptionalFraction = Annotated[Fraction, Field(exclude_if=lambda fraction: not fraction)]


class ActorsPlan(TomlTable):
    kind: ClassVar[ActorKind]
    actor_class: ClassVar[ActorClass]

    count: CountRange
    models: OneOrMany[str]
    paths: OneOrMany[PathKind] = Field(min_length=1)
    radius_m: Range[Radius]
    close_share: Fraction
    altitude_m: Range[Altitude]
    speed_m_s: Range[Speed]
    gusts: float = Field(default=1, ge=0, le=10)
    relatives_share: Fraction = 0
    tilted_share: OptionalFraction = 0
    view_deg: OneOrMany[Annotated[float, Field(ge=-90, le=90)]] = Field(
        default=DEFAULT_VIEWS_DEG, min_length=1, exclude_if=lambda angles: angles == DEFAULT_VIEWS_DEG
    )
    size_px: Range[Annotated[float, Field(ge=1, le=MAX_SIDE_PX)]] | None = Field(
        default=None, exclude_if=lambda sizes: sizes is None
    )

    def get_radius_range_m(self, rig: Rig, size_m: float) -> tuple[float, float]:
        """Return `radius_m`, or the distances at which `size_m` spans `size_px`, if that is set."""
        if not self.size_px:
            return self.radius_m
        far_m, near_m = (
            min(max(rig.focal_px * size_m / px, MIN_RADIUS_M), MAX_RADIUS_M) for px in self.size_px
        )
        return near_m, far_m

    def get_models(self, capabilities: SimulatorCapabilities) -> list[ActorModel]:
        models = capabilities.get_models(self.actor_class, self.models)
        return [model for model in models if self.models or not model.by_name_only]

    def sample_actors(
        self,
        rng: np.random.Generator,
        rig: Rig,
        rotation_index: int,
        capabilities: SimulatorCapabilities,
        is_clip: bool = False,
    ) -> list[Actor]:
        """Return a random number of actors, within `count`, with random flight paths around `rig`.

        `rotation_index` selects the first model, and later actors cycle through the models. Path radii are
        stratified over `radius_m`. If `is_clip`, each path is a hover, which positions a free flight.
        """
        if not self.count[1]:
            return []
        models = self.get_models(capabilities)
        kinds: list[PathKind] = ["hover"] if is_clip else self._get_path_kinds(capabilities)
        count = int(rng.integers(self.count[0], self.count[1] + 1)) if models else 0
        radius_quantiles = (rng.permutation(count) + rng.random(count)) / max(count, 1)
        first_index = int(rotation_index * _MODEL_STEP % 1 * len(models))
        actors = []
        for index in range(count):
            model = models[(first_index + index) % len(models)]
            actor = Actor(
                name=f"{self.kind} {index + 1}",
                **self._sample_fields(rng, model, capabilities),
                seed=int(rng.integers(MAX_SEED)),
                gusts=self.gusts,
                relative=bool(self.relatives_share and rng.random() < self.relatives_share),
                path=self._sample_path(
                    rng, rig, kinds[rng.integers(len(kinds))], radius_quantiles[index], model.size_m
                ),
            )
            actors.append(actor.replace(view_deg=self._sample_view_deg(rng, actor.path.kind)))
        return actors

    def _sample_view_deg(self, rng: np.random.Generator, path_kind: PathKind) -> float | None:
        if path_kind == "rest":
            return round(rng.uniform(*REST_VIEW_DEG), 1)
        if path_kind != "perch" and self.tilted_share and rng.random() < self.tilted_share:
            return float(rng.choice(self.view_deg))
        return None

    def _sample_fields(
        self, rng: np.random.Generator, model: ActorModel, capabilities: SimulatorCapabilities
    ) -> dict[str, Any]:
        return {**model.sample_actor_fields(rng)}

    def _get_path_kinds(self, capabilities: SimulatorCapabilities) -> list[PathKind]:
        supported_kinds = capabilities.get_path_kinds(self.kind)
        if kinds := [kind for kind in self.paths if kind in supported_kinds]:
            return kinds
        raise StudioError(
            f"a {self.kind} cannot {self.paths[0]} here. Choose paths from: {', '.join(supported_kinds)}."
        )

    def _sample_path(
        self, rng: np.random.Generator, rig: Rig, kind: PathKind, radius_quantile: float, size_m: float
    ) -> FlightPath:
        """Return a random path of `kind` around `rig`, at an altitude within the vertical field of view.

        `radius_quantile` selects the radius on a logarithmic scale. `size_m` is the size of the actor's
        model.
        """
        min_radius, max_radius = self.get_radius_range_m(rig, size_m)
        altitude_range, speed = self.altitude_m, rng.uniform(*self.speed_m_s)
        if rng.random() < self.close_share:
            min_radius, max_radius, altitude_range = MIN_CLOSE_RADIUS_M, min_radius, (0.5, altitude_range[1])
            speed = min(speed, MAX_CLOSE_SPEED_M_S)
        if kind == "perch":
            max_radius = max(min_radius, min(max_radius, MAX_PERCH_RADIUS_M))
        radius, bearing = min_radius * (max_radius / min_radius) ** radius_quantile, rng.uniform(0, 1080)
        if kind == "rest":
            radius = max(radius * REST_RADIUS_FACTOR * min(size_m, 1), MIN_CLOSE_RADIUS_M)
        tilt = rig.get_tilt_deg(round(bearing / 360 * rig.cameras))
        min_altitude, max_altitude = (
            np.clip(rig.height_m + radius * math.tan(math.radians(min(angle, 80))), *altitude_range)
            for angle in (max(tilt - 0.3 * rig.vertical_fov_deg, -80), tilt + 0.38 * rig.vertical_fov_deg)
        )
        altitude = rng.uniform(min_altitude, max_altitude)
        if kind == "rest":  # the altitude is that of the feet, and the body must be in the frame too
            altitude = max(altitude - REST_CENTRE_HEIGHT * size_m, altitude_range[0])
        path = FlightPath(
            kind=kind,
            radius_m=radius,
            altitude_m=altitude,
            speed_m_s=speed,
            climb_m=rng.uniform(2, 6)
            if kind == "perch"
            else (max_altitude - altitude) * rng.uniform(0.3, 0.7),
            clockwise=bool(rng.integers(2)),
            start_bearing_deg=bearing,
            start_lap=rng.random(),
            centre_m=tuple(rng.uniform(-0.2, 0.2, 2) * radius),
        )
        if kind == "waypoints":
            return path.replace(waypoints=_sample_waypoints(rng))
        return (
            build_head_on_approach(path, rig, MIN_CLOSE_RADIUS_M * 6 ** rng.random())
            if kind == "approach"
            else path
        )


def build_head_on_approach(path: FlightPath, rig: Rig, min_range_m: float) -> FlightPath:
    """Return `path` as an approach aimed at `rig`, which reverses at `min_range_m` from it."""
    bearing = path.get_bearing(0)
    slope = max(path.altitude_m - rig.height_m, 0) / (path.radius_m + min_range_m)
    return path.replace(
        kind="approach",
        centre_m=(min_range_m * math.sin(bearing), min_range_m * math.cos(bearing)),
        altitude_m=rig.height_m + slope * min_range_m,
        climb_m=slope * path.radius_m,
    )


def _sample_waypoints(rng: np.random.Generator) -> list[list[float]]:
    count = int(rng.integers(4, 8))
    bearings = (np.arange(count) + rng.uniform(-0.3, 0.3, count) + rng.random()) * math.tau / count
    radii = rng.uniform(0.6, 1.3, count)
    return (
        np.stack([radii * np.sin(bearings), radii * np.cos(bearings), rng.random(count)], -1)
        .round(3)
        .tolist()
    )


class DronesPlan(ActorsPlan):
    kind = actor_class = "drone"

    payloads: OneOrMany[str]
    hidden_rotors_share: OptionalFraction = 0
    stopped_rotors_share: OptionalFraction = 0

    @model_validator(mode="after")
    def _validate_rotor_fractions(self) -> Self:
        if self.hidden_rotors_share + self.stopped_rotors_share > 1:
            raise ValueError("hidden_rotors_share + stopped_rotors_share must not exceed 1")
        return self

    def _sample_fields(
        self, rng: np.random.Generator, model: ActorModel, capabilities: SimulatorCapabilities
    ) -> dict[str, Any]:
        fields: dict[str, Any] = {**model.sample_actor_fields(rng, capabilities.get_payloads(self.payloads))}
        if self.hidden_rotors_share or self.stopped_rotors_share:
            sample = rng.random()
            if sample < self.hidden_rotors_share + self.stopped_rotors_share:
                fields["rotors"] = "hidden" if sample < self.hidden_rotors_share else "stopped"
        return fields


class BirdsPlan(ActorsPlan):
    kind = actor_class = "bird"


class DistractorsPlan(ActorsPlan):
    kind = actor_class = "distractor"


class FlocksPlan(ActorsPlan):
    kind, actor_class = "flock", "bird"

    members: Range[Annotated[int, Field(ge=2, le=MAX_FLOCK_SIZE)]]
    labelled: bool

    def sample_actors(
        self,
        rng: np.random.Generator,
        rig: Rig,
        rotation_index: int,
        capabilities: SimulatorCapabilities,
        is_clip: bool = False,
    ) -> list[Actor]:
        if self.count[1] and not capabilities.supports_flocks:
            raise StudioError("there are flocks, which this simulator lacks. Set flocks.count = 0.")
        return super().sample_actors(rng, rig, rotation_index, capabilities, is_clip)

    def _sample_fields(
        self, rng: np.random.Generator, model: ActorModel, capabilities: SimulatorCapabilities
    ) -> dict[str, Any]:
        return {
            **model.sample_actor_fields(rng),
            "members": int(rng.integers(self.members[0], self.members[1] + 1)),
            "labelled_members": self.labelled,
        }
