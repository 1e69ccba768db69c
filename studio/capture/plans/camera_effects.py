"""The `[camera_effects]` table of a plan: the ranges from which each scenario's camera model is sampled."""

from typing import Annotated

import numpy as np
from pydantic import Field

from studio.capture.frozen_model import Range
from studio.capture.scene.camera_model import Blur, CameraModel, JpegQuality, Noise, Sharpening
from studio.capture.toml_config import TomlTable

MIN_SHUTTER_SPEED, MAX_SHUTTER_SPEED = 10, 20_000


class CameraEffectsPlan(TomlTable):
    """Ranges of `CameraModel` fields. `shutter_speed` is the reciprocal of `exposure_s`."""

    blur_px: Range[Blur] = (0.4, 1.1)
    sharpen: Range[Sharpening] = (0, 1)
    noise: Range[Noise] = (0.7, 3.5)
    jpeg_quality: Range[JpegQuality] = (72, 94)
    shutter_speed: Range[Annotated[float, Field(ge=MIN_SHUTTER_SPEED, le=MAX_SHUTTER_SPEED)]] = (220, 2200)

    def sample_camera_model(self, rng: np.random.Generator) -> CameraModel:
        exposure, warmth = rng.uniform(0.88, 1.1), rng.uniform(-0.035, 0.035)
        min_speed, max_speed = self.shutter_speed
        return CameraModel(
            exposure_s=1 / (min_speed * (max_speed / min_speed) ** rng.random()),
            blur_px=rng.uniform(*self.blur_px),
            sharpen=rng.uniform(*self.sharpen),
            gamma=rng.uniform(0.88, 1.18),
            contrast=rng.uniform(0, 0.45),
            gains=(exposure - warmth, exposure, exposure + warmth),
            noise=rng.uniform(*self.noise),
            jpeg_quality=int(rng.integers(self.jpeg_quality[0], self.jpeg_quality[1] + 1)),
        )
