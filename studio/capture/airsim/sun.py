"""The direction of a level's sun."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from studio.capture.airsim.client import AirSimClient
from studio.capture.airsim.coordinates import get_heading_rotation, to_enu_rotation
from studio.capture.airsim.level_controller import LevelController
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.scenario import RigPlacement

# No call reports an actor's class. These are the names that Unreal and its templates give a sun.
_LIGHT_NAME_PATTERN = ".*DirectionalLight.*|Light_?Source.*|Sun_?(Light)?_?[0-9]*"
_PROBE_HOURS = (9, 15)
_MIN_ELEVATION_SINE = 0.02
# The server points the light along the sun's azimuth, which puts the sun opposite: north at noon.
_SUN_TURN_DEG = 180


@dataclass(frozen=True)
class LevelSun:
    """A level's sun. `light` is the name of its directional light actor, or None if none was found."""

    light: str | None

    @classmethod
    def find(cls, client: AirSimClient, controller: LevelController, is_movable: bool) -> "LevelSun":
        """Select the light that follows the time of day if `is_movable`, or else one above the horizon."""
        names = sorted(client.call("simListSceneObjects", _LIGHT_NAME_PATTERN))
        if not is_movable:
            lights = (name for name in names if _get_light_direction(client, name)[2] > _MIN_ELEVATION_SINE)
            return cls(next(lights, None))
        directions = []
        for hour in _PROBE_HOURS if names else ():
            controller.set_conditions(Conditions(hour=hour))
            directions.append([_get_light_direction(client, name) for name in names])
        lights = (
            name for name, first, second in zip(names, *directions, strict=True) if first @ second < 0.9
        )
        return cls(next(lights, None))

    def get_direction(
        self, client: AirSimClient, placement: RigPlacement, hour: float
    ) -> NDArray[np.float64]:
        """Return the unit vector towards the sun, in the coordinates of a scenario at `placement`.

        The level must be set to `hour`, which gives the direction if the light actor is unknown.
        """
        direction = _get_light_direction(client, self.light) if self.light else np.full(3, np.nan)
        if np.isnan(direction).any():
            direction = np.array(Conditions(hour=hour, sun_turn_deg=_SUN_TURN_DEG).sun_direction)
        return get_heading_rotation(placement).T @ direction


def _get_light_direction(client: AirSimClient, name: str) -> NDArray[np.float64]:
    """Return the vector (east, north, up) towards the light `name`, which shines along its forward axis."""
    return -to_enu_rotation(client.get_object_pose(name))[:, 1]
