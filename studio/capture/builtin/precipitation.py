"""Snow and rain, as particle sprites at a few discrete distances."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.camera import PinholeCamera
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.layered_image import PrecipitationLayer
from studio.dataset.media.images import ImageArray

EXPOSURE_S = 1 / 120
_MIN_OPACITY = 0.02


@dataclass(frozen=True)
class _ParticleType:
    """The parameters of snow or rain particles.

    Each of `layers` is (distance in metres, particle count at intensity 1).
    """

    fall_speed_m_s: float
    radius_m: float
    opacity: float
    sway_m: float
    layers: tuple[tuple[float, int], ...]


_PARTICLE_TYPES = {
    "snow": _ParticleType(1.3, 0.005, 0.95, 0.12, ((1.6, 50), (3, 300), (5.5, 1000), (10, 2200))),
    "rain": _ParticleType(8.0, 0.0012, 0.42, 0.0, ((1.8, 45), (3.5, 260), (7, 1100))),
}


class _ParticleLayer:
    """Particles at one distance, which use one sprite and wrap around the image edges."""

    def __init__(
        self,
        rng: np.random.Generator,
        particle_type: _ParticleType,
        px_per_m: float,
        wind_slope: float,
        particle_count: int,
    ) -> None:
        velocity = px_per_m * particle_type.fall_speed_m_s * np.array([wind_slope, 1])
        self._sprite = _render_particle_sprite(
            particle_type.radius_m * px_per_m, velocity * EXPOSURE_S, particle_type.opacity
        )
        self._initial_positions = rng.random((particle_count, 2))
        self._velocities = velocity * rng.uniform(0.75, 1.25, (particle_count, 1))
        self._phases = rng.uniform(0, 2 * np.pi, particle_count)
        self._opacity_scales = rng.uniform(0.4, 1, (particle_count, 1)).astype(np.float32)
        self._sway_px = particle_type.sway_m * px_per_m

    def rasterize_particles(
        self, time_s: float, width: int, height: int
    ) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Return the flat indices and opacities of the pixels that particles cover at `time_s`."""
        positions = self._initial_positions * (width, height) + self._velocities * time_s
        positions[:, 0] += self._sway_px * np.sin(self._phases + 1.7 * time_s)
        x, y = (positions % (width, height)).astype(np.intp).T
        rows, columns = np.nonzero(self._sprite > _MIN_OPACITY)
        indices = (y * width + x)[:, None] + (rows * width + columns)
        opacities = self._opacity_scales * self._sprite[rows, columns]
        return indices.ravel() % (width * height), opacities.ravel()


def _render_particle_sprite(
    radius_px: float, streak_px: NDArray[np.float64], opacity: float
) -> NDArray[np.float32]:
    rendered_radius = max(radius_px, 0.7)  # a smaller particle gets a lower opacity instead
    margin = int(2 * rendered_radius) + 2
    dx, dy = np.rint(streak_px).astype(int).tolist()
    canvas = np.zeros((dy + 2 * margin + 1, abs(dx) + 2 * margin + 1), np.uint8)
    x = margin + max(-dx, 0)
    cv2.line(canvas, (x, margin), (x + dx, margin + dy), [255], 1, cv2.LINE_AA)
    sprite = cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), 0.65 * rendered_radius)
    return (sprite / sprite.max() * opacity * (radius_px / rendered_radius) ** 0.5).astype(np.float32)


class Precipitation:
    """The snow and rain particles of one camera."""

    def __init__(
        self, conditions: Conditions, camera: PinholeCamera, seed: int, camera_index: int, colour: ImageArray
    ) -> None:
        wind_slope = float(np.random.default_rng(seed).uniform(-0.25, 0.25, 2) @ camera.axes[0, :2])
        self._image_rect, self._colour = camera.image_rect, colour
        self._layers = [
            _ParticleLayer(
                np.random.default_rng([seed, camera_index, particle_count]),
                particle_type,
                camera.focal_px / distance,
                wind_slope,
                round(particle_count * intensity),
            )
            for name, particle_type in _PARTICLE_TYPES.items()
            if (intensity := getattr(conditions, name))
            for distance, particle_count in particle_type.layers
        ]

    def render_layer(self, time_s: float) -> PrecipitationLayer:
        indices, opacity = zip(
            *(
                layer.rasterize_particles(time_s, self._image_rect.width, self._image_rect.height)
                for layer in self._layers
            ),
            strict=True,
        )
        return PrecipitationLayer(np.concatenate(indices), np.concatenate(opacity), self._colour)
