"""Measures the sky light and the fog in a level's images, so that actors can be shaded to match.

Colours are RGB, and squared display values, as in the built-in renderer after tone mapping.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from studio.capture.airsim.occlusion import SKY_DEPTH_M, compute_distance_map
from studio.capture.builtin.actor_compositor import downscale_rig
from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.gl import Uniforms
from studio.capture.builtin.lighting import FOG_DENSITY, compute_light_under_sky, invert_tone_map
from studio.capture.builtin.mesh import FloatArray
from studio.capture.builtin.shadow_maps import NO_SHADOW_UNIFORMS
from studio.capture.scene.rig import Rig
from studio.capture.scene.site_survey import DepthImage
from studio.dataset.media.images import ImageArray

HAZE_M = 8000
_GRID_WIDTH = 240
_MAX_DISTANCE_RATIO = 2  # among neighbouring samples; above it, a sample mixes two surfaces
_MIN_SAMPLE_COUNT, _MAX_FOG_SAMPLE_COUNT = 50, 1000
_MIN_DENSITY, _MAX_DENSITY = 1e-5, 1.0
_MAX_EXPOSURE_RATIO = 4


@dataclass(frozen=True)
class SampleGrid:
    """One camera's view at low resolution, flattened, without the samples on depth edges.

    `colours` are those of the image to be used, and `clear_colours` those of the same view without fog.
    """

    clear_colours: FloatArray
    colours: FloatArray
    distances_m: FloatArray
    elevation_sines: FloatArray
    mean_colour: FloatArray


@dataclass(frozen=True)
class Fog:
    """Uniform fog: its extinction per metre, and its linear colour as each camera exposes it."""

    density: float
    colours: list[FloatArray]


def create_sample_grid(
    rig: Rig, camera_index: int, clear_image: ImageArray, image: ImageArray, depth: DepthImage
) -> SampleGrid:
    camera = PinholeCamera.from_rig(downscale_rig(rig, _GRID_WIDTH), camera_index)
    clear_colours, colours = (
        (cv2.resize(pixels, camera.size, interpolation=cv2.INTER_AREA)[..., ::-1] / 255) ** 2
        for pixels in (clear_image, image)
    )
    distances, kernel = compute_distance_map(depth, camera.size, camera.focal_px), np.ones((3, 3), np.uint8)
    is_smooth = cv2.dilate(distances, kernel) < _MAX_DISTANCE_RATIO * cv2.erode(distances, kernel)
    return SampleGrid(
        clear_colours[is_smooth],
        colours[is_smooth],
        distances[is_smooth],
        camera.compute_rays()[..., 2][is_smooth],
        colours.mean(axis=(0, 1)),
    )


def measure_light(grids: Sequence[SampleGrid], sun_direction: FloatArray) -> Uniforms:
    """Return light uniforms for `sun_direction` and the median colours of the upper and lower sky."""
    masks = [(grid.distances_m >= SKY_DEPTH_M) & (grid.elevation_sines > 0) for grid in grids]
    colours = np.concatenate([grid.clear_colours[mask] for grid, mask in zip(grids, masks, strict=True)])
    elevations = np.concatenate([grid.elevation_sines[mask] for grid, mask in zip(grids, masks, strict=True)])
    sky_colours = None
    if len(colours) >= _MIN_SAMPLE_COUNT:
        low, high = np.quantile(elevations, (0.2, 0.7))
        zenith, horizon = (
            np.median(colours[mask], axis=0) for mask in (elevations >= high, elevations <= low)
        )
        sky_colours = invert_tone_map(zenith), invert_tone_map(horizon)
    return {**compute_light_under_sky(sun_direction, sky_colours), "haze_m": HAZE_M, **NO_SHADOW_UNIFORMS}


def fit_fog(grids: Sequence[SampleGrid], fog_level: float) -> Fog:
    """Return the fog that best turns the clear colours of `grids` into their colours.

    The model is `colour = gain * clear * T + fog_colour * (1 - T)`, with `T = exp(-density * distance)`. Each
    camera has its own `gain` and `fog_colour`, because of auto-exposure. The sky is excluded, since Unreal's
    fog thins with height. If only sky is in view, the density is the built-in simulator's for `fog_level`.
    """
    samples = {}
    for camera, grid in enumerate(grids):
        if len(indices := np.flatnonzero(grid.distances_m < SKY_DEPTH_M)) >= _MIN_SAMPLE_COUNT:
            indices = indices[:: -(-len(indices) // _MAX_FOG_SAMPLE_COUNT)]
            samples[camera] = grid.clear_colours[indices], grid.colours[indices], grid.distances_m[indices]

    def compute_error(density: float) -> float:
        return sum(_fit_fog_colour(*camera_samples, density)[1] for camera_samples in samples.values())

    density = FOG_DENSITY * fog_level
    if samples:
        density = min(np.geomspace(_MIN_DENSITY, _MAX_DENSITY, 21), key=compute_error)
        density = min(density * np.geomspace(0.6, 1 / 0.6, 21), key=compute_error)
    colours = (
        _fit_fog_colour(*samples[camera], density)[0] if camera in samples else grid.mean_colour
        for camera, grid in enumerate(grids)
    )
    return Fog(float(density), [invert_tone_map(colour) for colour in colours])


def _fit_fog_colour(
    clear_colours: FloatArray, colours: FloatArray, distances_m: FloatArray, density: float
) -> tuple[FloatArray, float]:
    """Return the least-squares fog colour for `density`, and the sum of squared errors."""
    transmittance = np.exp(-density * distances_m.astype(float))[:, None]
    attenuated, opacity = clear_colours * transmittance, 1 - transmittance

    def regress_on_opacity(values: FloatArray) -> FloatArray:
        return (opacity * values).sum(axis=0) / (opacity**2).sum()

    # The part of `attenuated` that is orthogonal to `opacity` determines the gain.
    orthogonal = attenuated - opacity * regress_on_opacity(attenuated)
    gain = (orthogonal * colours).sum() / ((orthogonal**2).sum() + 1e-12)
    residuals = colours - np.clip(gain, 1 / _MAX_EXPOSURE_RATIO, _MAX_EXPOSURE_RATIO) * attenuated
    fog_colour = regress_on_opacity(residuals).clip(0, 1)
    return fog_colour, float(((residuals - opacity * fog_colour) ** 2).sum())
