"""The plan schema. A plan and a seed deterministically define a series of scenarios."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.assets.catalogue import get_builtin_capabilities
from studio.capture.frozen_model import Fraction, OneOrMany, Range
from studio.capture.plans.camera_effects import CameraEffectsPlan
from studio.capture.plans.clips import ClipsPlan, add_free_flight
from studio.capture.plans.flights import (
    ActorsPlan,
    BirdsPlan,
    CountRange,
    DistractorsPlan,
    DronesPlan,
    FlocksPlan,
)
from studio.capture.scene.actors import ActorKind
from studio.capture.scene.conditions import Conditions, Hour, SunAzimuthOffset, SunStrength
from studio.capture.scene.rig import MAX_TILT_DEG, MIN_TILT_DEG, CameraArray, Rig, RigHeight, Tilt
from studio.capture.scene.scenario import Scenario
from studio.capture.toml_config import TomlTable
from studio.errors import StudioError

MAX_IMAGES = 100_000_000
_INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2

Composition = Literal["drone", "bird", "both", "empty", "any"]
ImageCount = Annotated[int, Field(ge=0, le=MAX_IMAGES)]
Weight = Annotated[float, Field(ge=0, le=1e9)]


class RigPlan(CameraArray, TomlTable):
    tilt_deg: OneOrMany[Tilt]
    tilt_spread_deg: float = Field(ge=0, le=90)
    tilt_shift_deg: Range[Annotated[float, Field(ge=-90, le=90)]]
    height_m: Range[RigHeight]

    def sample_rig(self, rng: np.random.Generator) -> Rig:
        tilt_offsets = self.tilt_spread_deg * rng.uniform(-1, 1, self.cameras)
        if any(self.tilt_shift_deg):
            tilt_offsets += rng.uniform(*self.tilt_shift_deg)
        tilts = np.clip(np.array(self.tilt_deg) + tilt_offsets, MIN_TILT_DEG, MAX_TILT_DEG).round(1).tolist()
        return Rig(
            **self.get_camera_settings(),
            tilt_deg=tilts if tilt_offsets.any() else self.tilt_deg,
            height_m=round(rng.uniform(*self.height_m), 1),
        )


class WeatherLevel(TomlTable):
    """The fog, snow and rain intensities of one weather variant in `PlanPart.series`."""

    fog: Fraction = 0
    snow: Fraction = 0
    rain: Fraction = 0


class ConditionsPlan(TomlTable):
    weather: dict[Literal["clear", "fog", "snow", "rain"], Weight]
    fog: Range[Fraction]
    snow: Range[Fraction]
    rain: Range[Fraction]
    hour: Range[Hour]
    cloud: Range[Fraction]
    sun_turn_deg: Range[SunAzimuthOffset]
    sun_strength: Range[SunStrength]

    @field_validator("weather")
    @classmethod
    def _validate_weather(cls, weights: dict[str, float]) -> dict[str, float]:
        if not sum(weights.values()):
            raise ValueError("give at least one kind of weather a weight above 0")
        return {name: weight for name, weight in sorted(weights.items()) if weight}

    def sample_conditions(
        self, rng: np.random.Generator, rotation_index: int, series: tuple[WeatherLevel, ...]
    ) -> Conditions:
        """Return random `Conditions`, with the weather type selected by `rotation_index`.

        If `series` is not empty, the weather is clear, because each weather variant sets its own intensities.
        """
        # The golden-ratio sequence has low discrepancy, so consecutive scenarios match the weights.
        cumulative_weights = np.cumsum(list(self.weather.values()))
        weather = list(self.weather)[
            np.searchsorted(
                cumulative_weights,
                rotation_index * _INVERSE_GOLDEN_RATIO % 1 * cumulative_weights[-1],
                side="right",
            )
        ]
        intensities = (
            {} if weather == "clear" or series else {weather: round(rng.uniform(*getattr(self, weather)), 3)}
        )
        has_precipitation = any(
            variant.snow or variant.rain for variant in series or [WeatherLevel(**intensities)]
        )
        cloud = self.cloud[0] + rng.uniform(0.8 if has_precipitation else 0, 1) * (
            self.cloud[1] - self.cloud[0]
        )
        lighting = {
            name: round(rng.uniform(*getattr(self, name)), 2)
            for name in ("hour", "sun_turn_deg", "sun_strength")
        }
        return Conditions(cloud=round(cloud, 2), **lighting, **intensities)


def _to_composition_counts(value: Any) -> Any:
    return value if isinstance(value, dict) else {"any": value}


def _to_name_weights(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    return dict.fromkeys(map(str, names), 1) if isinstance(names, list | tuple) else value


class PlanPart(TomlTable):
    """A subset of a plan with its own image counts. Omitted fields are inherited from the plan.

    `split` fixes the dataset split of the part's new layouts.
    """

    images: Annotated[dict[Composition, ImageCount], BeforeValidator(_to_composition_counts)]
    environments: Annotated[dict[str, Annotated[Weight, Field(gt=0)]], BeforeValidator(_to_name_weights)] = (
        Field(default={})
    )
    series: tuple[WeatherLevel, ...] = Field(default=(), max_length=100)
    drones: CountRange | None = None
    birds: CountRange | None = None
    flocks: CountRange | None = None
    split: Literal["train", "val", "test"] | None = Field(default=None, exclude_if=lambda split: not split)

    @field_validator("images")
    @classmethod
    def _validate_images(cls, images: dict[str, int]) -> dict[str, int]:
        if not sum(images.values()) or ("any" in images and len(images) > 1):
            raise ValueError("give a number above 0, or numbers for drone, bird, both and empty")
        return {composition: count for composition, count in images.items() if count}


class Plan(TomlTable):
    """A capture plan. `resources/plans/default.toml` documents each key."""

    name: str
    images: int = Field(ge=1, le=MAX_IMAGES)
    environments: OneOrMany[str]
    images_per_backdrop: int = Field(ge=1, le=10_000)
    interval_s: float = Field(gt=0, le=3600)
    keep: Literal["all", "targets"]
    empty_share: float = Field(ge=0, lt=1)
    largest_share: float = Field(gt=0, le=1)
    label_faint: bool
    rig: RigPlan
    drones: DronesPlan
    birds: BirdsPlan
    flocks: FlocksPlan
    distractors: DistractorsPlan
    conditions: ConditionsPlan
    parts: dict[str, PlanPart] = Field(default={}, max_length=100)
    # Omitted from dumps when unset, so that other plans keep their campaign keys.
    clips: ClipsPlan | None = Field(default=None, exclude_if=lambda clips: clips is None)
    camera_effects: CameraEffectsPlan = Field(
        default=CameraEffectsPlan(), exclude_if=lambda effects: effects == CameraEffectsPlan()
    )
    clutter_share: Fraction | Literal["any"] = "any"

    @field_validator("clutter_share", mode="before")
    @classmethod
    def _validate_clutter_share(cls, value: Any) -> Any:
        if value != "any" and not (isinstance(value, int | float) and 0 <= value <= 1):
            raise ValueError('give a fraction from 0 to 1, or "any"')
        return value

    @model_validator(mode="after")
    def _validate_parts(self) -> Self:
        if self.clips:
            if self.parts:
                raise ValueError("a plan with [clips] keeps every frame, so it cannot have parts")
            return self
        for name, part in self.get_parts().items():
            max_drones = (part.drones or self.drones.count)[1]
            max_birds = (part.birds or self.birds.count)[1]
            if "any" in part.images and self.keep == "targets" and not (max_drones or max_birds):
                raise ValueError('with no drones and no birds there are no targets; set keep = "all"')
            for actor_class, max_count in (("drone", max_drones), ("bird", max_birds)):
                if not max_count and {actor_class, "both"} & part.images.keys():
                    raise ValueError(
                        f"parts.{name} requires images with a {actor_class}, but has no {actor_class}s"
                    )
            if len(part.series) > self.images_per_backdrop:
                raise ValueError(f"parts.{name} has more levels in its series than images_per_backdrop")
        return self

    def get_parts(self) -> dict[str, PlanPart]:
        """Return `parts`, or one unnamed, unlimited part if the plan has none."""
        return self.parts or {"": PlanPart(images={"any": MAX_IMAGES})}

    def get_actors_plan(self, kind: ActorKind) -> ActorsPlan:
        return getattr(self, f"{kind}s")

    def get_overridden_keys(self) -> set[str]:
        """Return the dotted keys that have no effect because other keys override them."""
        radius_keys = {f"{actors.kind}s.radius_m" for actors in (self.drones, self.birds) if actors.size_px}
        if self.clips:
            return {"images_per_backdrop", "empty_share", "drones.paths", "birds.paths", *radius_keys}
        part_fields = {
            "environments": "environments",
            **{f"{kind}.count": kind for kind in ("drones", "birds", "flocks")},
            **{f"conditions.{name}": "series" for name in ("weather", "fog", "snow", "rain")},
        }
        parts = self.get_parts().values()
        overridden_keys = radius_keys | {
            key for key, field in part_fields.items() if all(getattr(part, field) for part in parts)
        }
        return (
            overridden_keys
            if any("any" in part.images for part in parts)
            else {*overridden_keys, "empty_share"}
        )

    def restrict_capabilities(self, capabilities: SimulatorCapabilities) -> SimulatorCapabilities:
        """Return the subset of `capabilities` that the plan uses.

        Raise `StudioError` if the plan names a site, model or payload that `capabilities` lacks.
        """
        parts = self.get_parts()
        for part_index, part in enumerate(parts.values()):
            for environment in part.environments or [""]:
                self.sample_scenario(0, part_index, capabilities, environment)
        names = [list(part.environments or self.environments) for part in parts.values()]
        sites = {site for part_names in names for site in capabilities.get_sites(part_names)}
        actor_plans = (
            actor_plan
            for actor_plan in (self.drones, self.birds, self.flocks, self.distractors)
            if actor_plan.count[1] or self.parts
        )
        models = {model for actor_plan in actor_plans for model in actor_plan.get_models(capabilities)}
        payload_names = capabilities.get_payloads(self.drones.payloads) or [
            name for model in models for name in model.payloads
        ]
        return capabilities.replace(
            sites=[site for site in capabilities.sites if site in sites],
            models=[
                model.replace(payloads=payload_names) if model.payloads and self.drones.payloads else model
                for model in capabilities.models
                if model in models
            ],
            payloads={
                name: content_hash
                for name, content_hash in capabilities.payloads.items()
                if name in payload_names
            },
        )

    def sample_scenario(
        self,
        seed: int,
        layout_index: int,
        capabilities: SimulatorCapabilities | None = None,
        environment: str = "",
    ) -> Scenario:
        """Return the scenario that `seed` gives for `layout_index`. Layouts cycle through the plan's parts.

        `capabilities` defaults to the built-in simulator's. `environment` selects the site; by default,
        layouts cycle through the plan's sites.
        """
        capabilities = capabilities or get_builtin_capabilities()
        rng = np.random.default_rng([seed, layout_index])
        parts = self.get_parts()
        round_index, part_index = divmod(layout_index, len(parts))
        part, rotation_index = list(parts.values())[part_index], seed + round_index + 11 * part_index
        try:
            sites = capabilities.get_sites([environment] if environment else self.environments)
            site = capabilities.apply_site_seed(sites[rotation_index % len(sites)], int(rng.integers(2**48)))
            rig = self.rig.sample_rig(rng)
            conditions = self.conditions.sample_conditions(rng, rotation_index, part.series)
            camera_model = self.camera_effects.sample_camera_model(rng)
            actors = [
                actor
                for actor_plan, count in (
                    (self.drones, part.drones),
                    (self.birds, part.birds),
                    (self.flocks, part.flocks),
                    (self.distractors, None),
                )
                for actor in (actor_plan.replace(count=count) if count else actor_plan).sample_actors(
                    rng, rig, rotation_index, capabilities, is_clip=self.clips is not None
                )
            ]
        except StudioError as error:
            raise StudioError(f"In plan '{self.name}', {error}") from None
        video = None
        if self.clips:
            video = self.clips.sample_video_format(rng)
            duration_s = self.clips.frames / video.frame_rate
            actors = [
                add_free_flight(
                    actor, capabilities.get_models(actor.actor_class, [actor.model])[0], rig, duration_s, rng
                )
                for actor in actors
            ]
        return Scenario(
            site=site,
            rig=rig,
            conditions=conditions,
            camera_model=camera_model,
            actors=capabilities.remove_conflicting_actors(actors),
            video=video,
        )
