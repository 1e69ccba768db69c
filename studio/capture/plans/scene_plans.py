"""Plans that are derived from a scenario, such as the live scene or a preset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tomlkit

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.plans.camera_effects import MAX_SHUTTER_SPEED, MIN_SHUTTER_SPEED
from studio.capture.plans.plan_file import load_plan
from studio.capture.scene.actors import MAX_FLOCK_SIZE, Actor
from studio.capture.scene.camera_model import MAX_BLUR_PX, MAX_NOISE, MAX_SHARPENING, CameraModel
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.paths import MAX_ALTITUDE_M, MAX_RADIUS_M, MIN_ALTITUDE_M, MIN_RADIUS_M, FlightPath
from studio.capture.scene.scenario import Scenario

RANGE_FACTOR = 1.25  # a range extends from the scene's minimum / RANGE_FACTOR to its maximum × RANGE_FACTOR
SCENE_TILT_SPREAD_DEG = 3

_Table = dict[str, Any]


@dataclass(frozen=True)
class DerivedPlan:
    """The TOML `text` of a plan that has no file, and the `name` of its campaigns."""

    name: str
    text: str


def derive_site_plan(scenario: Scenario) -> DerivedPlan:
    """Return the default plan with the environment and the rig of `scenario`."""
    settings = _build_site_settings(scenario, load_plan().rig.tilt_spread_deg)
    comment = "# Varied flights and weather, in the environment and with the cameras of the live scene."
    return DerivedPlan(scenario.site.environment, f"{comment}\n\n{tomlkit.dumps(settings)}")


def derive_scene_plan(scenario: Scenario, capabilities: SimulatorCapabilities) -> DerivedPlan:
    """Return a plan whose ranges surround the rig, actors, conditions and camera model of `scenario`.

    The plan does not depend on the scenario's time, so an unchanged scene resumes its campaign.
    """
    settings = _build_site_settings(scenario, SCENE_TILT_SPREAD_DEG)
    settings["clutter_share"] = "any"  # the scene's own altitudes set the backgrounds
    if not any(actor.kind in ("drone", "bird") for actor in scenario.actors):
        settings["keep"] = "all"
    for kind in ("drone", "bird", "flock", "distractor"):
        actors = [actor for actor in scenario.actors if actor.kind == kind]
        settings[f"{kind}s"] = _build_actors_table(actors, capabilities) if actors else {"count": 0}
    settings["conditions"] = _build_conditions_table(scenario.conditions)
    if camera_effects := _build_camera_effects_table(scenario.camera_model):
        settings["camera_effects"] = camera_effects
    comment = "# Variations of one scene, with its environment, cameras, actors, weather and light."
    return DerivedPlan(f"like-{scenario.site.environment}", f"{comment}\n\n{tomlkit.dumps(settings)}")


def _build_site_settings(scenario: Scenario, tilt_spread_deg: float) -> _Table:
    rig = scenario.rig
    return {
        "environments": [scenario.site.environment],
        "rig": {
            **rig.get_camera_settings(),
            "tilt_deg": list(rig.tilt_deg) if rig.tilt_deg[1:] else rig.tilt_deg[0],
            "tilt_spread_deg": tilt_spread_deg,
            "height_m": _scale_range([rig.height_m], 0.5, 300),
        },
    }


def _build_actors_table(actors: Sequence[Actor], capabilities: SimulatorCapabilities) -> _Table:
    """Return the plan table of `actors`, which all have the same kind."""
    paths = [actor.path for actor in actors]
    altitudes = [path.altitude_m for path in paths] + [
        path.altitude_m + path.climb_m for path in paths if path.kind not in ("circle", "hover", "rest")
    ]
    table = {
        "count": len(actors),
        "models": sorted({actor.model for actor in actors}),
        "paths": sorted({path.kind for path in paths}),
        "radius_m": _scale_range([_get_distance_m(path) for path in paths], MIN_RADIUS_M, MAX_RADIUS_M, None),
        "altitude_m": _scale_range(altitudes, MIN_ALTITUDE_M, MAX_ALTITUDE_M),
        "speed_m_s": _scale_range([path.speed_m_s for path in paths], 0, 100, None),
    }
    if payloads := sorted(capabilities.payloads.keys() & {actor.payload for actor in actors}):
        table["payloads"] = payloads
    if actors[0].members:
        table["members"] = _scale_range([actor.members for actor in actors], 2, MAX_FLOCK_SIZE, None)
        table["labelled"] = any(actor.labelled_members for actor in actors)
    return table


def _get_distance_m(path: FlightPath) -> float:
    """Return the horizontal distance of `path` from the rig: for a loop, its root mean square."""
    if path.is_orbit or path.kind == "waypoints":
        return math.hypot(path.radius_m, *path.centre_m)
    return math.hypot(*path.get_anchor()[:2])


def _build_conditions_table(conditions: Conditions) -> _Table:
    intensities = {name: value for name in ("fog", "snow", "rain") if (value := getattr(conditions, name))}
    weights = tomlkit.inline_table()
    weights.update(dict.fromkeys(intensities or ["clear"], 1))
    return {
        "weather": weights,
        **{name: _scale_range([value], 0, 1, 3) for name, value in intensities.items()},
        "hour": _offset_range(conditions.hour, 0.5, 0, 24),
        "cloud": _offset_range(conditions.cloud, 0.15, 0, 1),
        "sun_turn_deg": _offset_range(conditions.sun_turn_deg, 30, -360, 360),
        "sun_strength": _scale_range([conditions.sun_strength], 0, 2, 2),
    }


def _build_camera_effects_table(model: CameraModel) -> _Table:
    """Return a range for each field of `model` that differs from its default."""
    ranges = {
        "blur_px": _scale_range([model.blur_px], 0, MAX_BLUR_PX, 2),
        "sharpen": _scale_range([model.sharpen], 0, MAX_SHARPENING, 2),
        "noise": _scale_range([model.noise], 0, MAX_NOISE),
        "jpeg_quality": _offset_range(model.jpeg_quality, 5, 1, 100),
    }
    defaults = CameraModel()
    table = {
        name: bounds for name, bounds in ranges.items() if getattr(model, name) != getattr(defaults, name)
    }
    if model.exposure_s != defaults.exposure_s:
        table["shutter_speed"] = _scale_range(
            [1 / model.exposure_s], MIN_SHUTTER_SPEED, MAX_SHUTTER_SPEED, None
        )
    return table


def _scale_range(
    values: Sequence[float], minimum: float, maximum: float, digits: int | None = 1
) -> list[float]:
    """Return the range of `values`, widened by `RANGE_FACTOR`. If `digits` is None, return integers."""
    bounds = min(values) / RANGE_FACTOR, max(values) * RANGE_FACTOR
    return [round(min(max(bound, minimum), maximum), digits) for bound in bounds]


def _offset_range(value: float, offset: float, minimum: float, maximum: float) -> list[float]:
    return [round(max(value - offset, minimum), 4), round(min(value + offset, maximum), 4)]
