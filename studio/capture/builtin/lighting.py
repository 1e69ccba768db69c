"""Converts conditions to shader uniforms: linear sun, sky and fog colours after auto-exposure."""

import numpy as np

from studio.capture.builtin.gl import Uniforms
from studio.capture.builtin.mesh import FloatArray, normalize
from studio.capture.scene.conditions import Conditions
from studio.dataset.media.images import ImageArray

# The colour tables have one row for each of these sun elevations.
_SUN_ELEVATION_SINES = (-0.2, -0.03, 0.05, 0.2, 0.5)
_SUN_COLOURS = ((0, 0, 0), (0, 0, 0), (1.7, 0.72, 0.25), (2.1, 1.55, 1.0), (2.05, 1.92, 1.7))
_ZENITH_COLOURS = (
    (0.006, 0.01, 0.026),
    (0.03, 0.05, 0.13),
    (0.08, 0.14, 0.33),
    (0.1, 0.22, 0.52),
    (0.13, 0.27, 0.6),
)
_HORIZON_COLOURS = (
    (0.03, 0.034, 0.05),
    (0.26, 0.18, 0.19),
    (0.66, 0.48, 0.4),
    (0.64, 0.66, 0.7),
    (0.58, 0.71, 0.88),
)
_CLEAR_SKY_SATURATION, _MAX_SUN_EXPOSURE = 0.35, 1.3
_TONE_MAP_KNEE, _TONE_MAP_SHOULDER = 0.6, 0.4  # as in display.glsl

# Extinction per metre at level 1. The paper's 12 % of fog leaves a visibility of about 250 m.
FOG_DENSITY, SNOW_DENSITY, RAIN_DENSITY = 0.13, 0.006, 0.003


def compute_light_uniforms(conditions: Conditions, sun_direction: FloatArray | None = None) -> Uniforms:
    """Return the light of `conditions`. If given, `sun_direction` replaces that of `conditions`."""
    sun_direction = np.array(conditions.sun_direction) if sun_direction is None else sun_direction
    elevation_sine = sun_direction[2]
    overcast = np.clip((conditions.cloud - 0.55) / 0.45, 0, 1) ** 1.5
    sun_colour, zenith, horizon = (
        np.array(
            [np.interp(elevation_sine, _SUN_ELEVATION_SINES, channel) for channel in zip(*table, strict=True)]
        )
        for table in (_SUN_COLOURS, _ZENITH_COLOURS, _HORIZON_COLOURS)
    )
    grey = horizon.mean() * np.array([0.95, 0.99, 1.05])
    zenith = _interpolate_colours(zenith, 0.8 * grey, overcast)
    horizon = _interpolate_colours(horizon, grey, overcast)
    return {
        "sun_direction": normalize(sun_direction),
        "sun_colour": sun_colour * (1 - 0.93 * overcast) * conditions.sun_strength,
        "zenith_colour": zenith,
        "horizon_colour": horizon,
        "ambient_colour": _compute_ambient_colour(zenith, horizon, grey, overcast),
        "cloud_cover": conditions.cloud,
        "darkness": np.clip((0.06 - elevation_sine) / 0.15, 0, 1),
    }


def compute_light_under_sky(
    sun_direction: FloatArray, sky_colours: tuple[FloatArray, FloatArray] | None
) -> Uniforms:
    """Return the light of a sun in `sun_direction`, under a sky with the linear colours (zenith, horizon).

    The sun is exposed like the sky, and is weaker the greyer the sky is. None means a clear sky.
    """
    uniforms = compute_light_uniforms(Conditions(cloud=0), sun_direction)
    if sky_colours is None:
        return uniforms
    zenith, horizon = sky_colours
    exposure = (zenith + horizon).sum() / (uniforms["zenith_colour"] + uniforms["horizon_colour"]).sum()
    saturation = 1 - zenith.min() / max(zenith.max(), 1e-6)
    clearness = np.clip(saturation / _CLEAR_SKY_SATURATION, 0.1, 1)
    return uniforms | {
        "sun_colour": uniforms["sun_colour"] * min(exposure, _MAX_SUN_EXPOSURE) * clearness,
        "zenith_colour": zenith,
        "horizon_colour": horizon,
        "ambient_colour": _compute_ambient_colour(zenith, horizon, np.full(3, horizon.mean()), 0),
    }


def compute_weather_uniforms(conditions: Conditions, light_uniforms: Uniforms) -> Uniforms:
    horizon = light_uniforms["horizon_colour"]
    return {
        "fog_density": FOG_DENSITY * conditions.fog
        + SNOW_DENSITY * conditions.snow
        + RAIN_DENSITY * conditions.rain,
        "fog_colour": 0.9 * _interpolate_colours(horizon, np.full(3, horizon.mean()), 0.75),
        "snow_depth": 1.5 * conditions.snow**0.7,
        "wetness": 0.4 * conditions.rain**0.5,
    }


def invert_tone_map(colour: FloatArray) -> FloatArray:
    """Return the radiance that `apply_tone_map` of display.glsl maps to `colour`, a squared display value."""
    excess = np.clip(colour - _TONE_MAP_KNEE, 0, 0.95 * _TONE_MAP_SHOULDER)
    return np.minimum(colour, _TONE_MAP_KNEE) + _TONE_MAP_SHOULDER * excess / (_TONE_MAP_SHOULDER - excess)


def apply_fog_to_image(image: ImageArray, distances_m: FloatArray, weather_uniforms: Uniforms) -> ImageArray:
    """Return the BGR `image` behind the fog of `weather_uniforms`, given each pixel's distance."""
    if not weather_uniforms["fog_density"]:
        return image
    radiance = weather_uniforms["fog_colour"][::-1]
    excess = np.maximum(radiance - _TONE_MAP_KNEE, 0)
    colour = np.minimum(radiance, _TONE_MAP_KNEE) + _TONE_MAP_SHOULDER * excess / (
        excess + _TONE_MAP_SHOULDER
    )
    fog = (255**2 * colour).astype(np.float32)
    transmittance = np.exp(np.float32(-weather_uniforms["fog_density"]) * distances_m)[..., None]
    return (np.sqrt(fog + (np.square(image, dtype=np.float32) - fog) * transmittance) + 0.5).astype(np.uint8)


def _compute_ambient_colour(
    zenith: FloatArray, horizon: FloatArray, grey: FloatArray, overcast: float
) -> FloatArray:
    return _interpolate_colours(zenith, _interpolate_colours(horizon, grey, 0.4), 0.7) * (
        0.9 + 0.85 * overcast
    )


def _interpolate_colours(start: FloatArray, end: FloatArray, fraction: float) -> FloatArray:
    return start + fraction * (end - start)
