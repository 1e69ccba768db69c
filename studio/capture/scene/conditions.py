"""Weather and lighting conditions."""

import math
from typing import Annotated

from pydantic import Field

from studio.capture.frozen_model import Fraction, FrozenModel

Hour = Annotated[float, Field(ge=0, le=24)]
SunAzimuthOffset = Annotated[float, Field(ge=-360, le=360)]
SunStrength = Annotated[float, Field(ge=0, le=2)]

FOG_LEVELS = (0.02, 0.04, 0.06, 0.08, 0.10, 0.12)  # from the SimD3 paper
SNOW_LEVELS = (0.05, 0.15, 0.25, 0.35, 0.45, 0.55)
LATITUDE_RAD = math.radians(35)


class Conditions(FrozenModel):
    """The weather and lighting of a scenario.

    `fog`, `snow` and `rain` are intensities on AirSim's scale of 0 to 1. The sun is above the horizon for
    `hour` 6 to 18. Its azimuth at noon is south, rotated clockwise by `sun_turn_deg`.
    """

    fog: Fraction = 0
    snow: Fraction = 0
    rain: Fraction = 0
    hour: Hour = 12
    cloud: Fraction = 0.3
    sun_turn_deg: SunAzimuthOffset = 0
    sun_strength: SunStrength = 1

    @property
    def weather(self) -> str:
        active_weather_types = [name for name in ("fog", "snow", "rain") if getattr(self, name)]
        return (
            "mixed"
            if len(active_weather_types) > 1
            else active_weather_types[0]
            if active_weather_types
            else "clear"
        )

    @property
    def sun_direction(self) -> tuple[float, float, float]:
        """Return the unit vector (east, north, up) towards the sun at `hour` on an equinox."""
        hour_angle = (self.hour - 12) * math.pi / 12
        east, north = -math.sin(hour_angle), -math.sin(LATITUDE_RAD) * math.cos(hour_angle)
        sin, cos = math.sin(math.radians(self.sun_turn_deg)), math.cos(math.radians(self.sun_turn_deg))
        return (
            east * cos + north * sin,
            north * cos - east * sin,
            math.cos(LATITUDE_RAD) * math.cos(hour_angle),
        )
