"""The data models of footage: views, segments, excluded regions and the targets to composite."""

import math
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from studio.capture.frozen_model import Fraction, FrozenModel, Range, hash_values
from studio.capture.scene.camera_model import Blur, Crf, Noise, Sharpening
from studio.capture.scene.rig import MAX_FOV_DEG, MIN_FOV_DEG
from studio.dataset.records import Corners

MIN_HORIZON, MAX_HORIZON = -1, 2
SKYLINE_POINT_COUNT = 64


class FootageView(FrozenModel):
    """The part of the video at `path`, from `start_s` to `end_s`, in which the camera has one direction.

    `horizon` is a row as a fraction of `height`, above 1 if the camera looks up. `skyline` holds the sky's
    last row in the same unit, from left to right. `fov_deg` is horizontal. `blur_px`, `sharpen` and `noise`
    are as in `CameraModel`, and `quantizer` is the H.264 quantization parameter.
    """

    path: Path
    start_s: float
    end_s: float
    width: int
    height: int
    frame_rate: float
    horizon: float = Field(ge=MIN_HORIZON, le=MAX_HORIZON)
    fov_deg: float = Field(ge=MIN_FOV_DEG, le=MAX_FOV_DEG)
    skyline: tuple[Fraction, ...]
    blur_px: Blur
    sharpen: Sharpening
    noise: Noise
    quantizer: Crf
    is_grey: bool

    @property
    def key(self) -> str:
        """A hash that identifies the view, and that `horizon` and `fov_deg` do not affect."""
        return hash_values(str(self.path), self.start_s, self.end_s)

    @property
    def focal_px(self) -> float:
        return self.width / 2 / math.tan(math.radians(self.fov_deg) / 2)

    @property
    def tilt_deg(self) -> float:
        return self.get_elevation_deg(self.height / 2)

    def get_elevation_deg(self, row: float) -> float:
        """Return the angle above the horizon of pixel `row` in the centre column."""
        horizon_angle, row_angle = (
            math.atan((y - self.height / 2) / self.focal_px) for y in (self.horizon * self.height, row)
        )
        return math.degrees(horizon_angle - row_angle)

    def get_sky_mask(self, width: int, height: int) -> NDArray[np.bool_]:
        """Return a mask of shape (`height`, `width`) that is True above `skyline`."""
        columns, skyline_columns = ((np.arange(count) + 0.5) / count for count in (width, len(self.skyline)))
        return (np.arange(height)[:, None] + 0.5) / height < np.interp(columns, skyline_columns, self.skyline)


class ExcludedRegion(NamedTuple):
    """A box that may contain a real target from `start_s` to `end_s`, which are equal for one frame."""

    start_s: float
    end_s: float
    corners: Corners


class Segment(FrozenModel):
    """A time range of `view`. The contents of the `excluded` regions are never used as background."""

    view: FootageView
    start_s: float
    end_s: float
    excluded: tuple[ExcludedRegion, ...] = ()

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


class TargetConfig(FrozenModel):
    """The actors of each captured image.

    The longer side of a target is log-uniform over `size_px`, except that `large_fraction` of the targets are
    larger. A target below `min_label_px` or `min_detectability` gets an ignored box.
    """

    size_px: Range[Annotated[float, Field(ge=1, le=200)]] = (2.5, 64)
    large_fraction: Fraction = 0.025
    drone_count: int = Field(default=10, ge=0, le=100)
    bird_count: int = Field(default=7, ge=0, le=100)
    distractor_count: int = Field(default=4, ge=0, le=100)
    min_label_px: float = Field(default=2, ge=0)
    min_detectability: float = Field(default=3, ge=0)
