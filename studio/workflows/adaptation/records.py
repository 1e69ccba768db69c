"""The stored state and the result of an adaptation. Coordinates are pixels of the footage."""

from enum import StrEnum
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from studio.capture.frozen_model import FrozenModel
from studio.dataset.records import Corners

Verdict = Literal["drone", "bird", "neither"]


class Step(StrEnum):
    """The steps of an adaptation, in order. The current one is the `detail` of its `Progress`."""

    ANALYSIS = "Analyzing the footage"
    TRACKING = "Finding real objects and false alarms"
    CAPTURE = "Flying drones and birds through the view"
    TRAINING = "Fine-tuning"
    EVALUATION = "Comparing with the starter"


class AdaptationSettings(FrozenModel):
    """The amount of work. It is counted in samples, so that the result does not depend on the load."""

    stream_duration_s: float = Field(120, gt=0)
    image_count: int = Field(280, ge=1)
    step_count: int = Field(500, ge=1)
    grid_shape: tuple[PositiveInt, PositiveInt] = (4, 6)  # rows and columns
    drone_sizes_px: tuple[PositiveFloat, ...] = Field((4, 6, 9, 14, 22, 36), min_length=1)
    seed: int = 0


class CameraView(FrozenModel):
    """The camera's view. The files are in the adaptation's directory, and the sky mask is white in the sky.

    `horizon` is a fraction of the height from the top, and may lie outside the frame.
    """

    width: int
    height: int
    image_name: str
    sky_mask_name: str
    horizon: float
    field_of_view_deg: float  # horizontal


class TrackCrop(FrozenModel):
    """An image file in the adaptation's directory, with the object's `box` in it."""

    image_name: str
    box: Corners


class DoubtfulTrack(FrozenModel):
    """An object in the footage that may be a drone or a bird. Without a `verdict` it is not trained on."""

    id: int
    video_name: str
    start_s: float
    end_s: float
    class_name: str
    confidence: float
    crops: tuple[TrackCrop, ...]
    verdict: Verdict | None = None


class SiteScore(FrozenModel):
    """One model's results on the held-back footage.

    `drone_recall` is the fraction of the synthetic drones that it finds. `smallest_drones_px` is a grid over
    the view, row by row, with None where no size is found.
    """

    thresholds: dict[str, float]
    false_alarm_count: int
    false_alarms_per_hour: float
    drone_recall: float
    smallest_drones_px: tuple[tuple[float | None, ...], ...]


class AdaptationReport(FrozenModel):
    """`before` is the starter's score, and `after` that of the fine-tuned run `run_name`.

    `reason` is a sentence that says which of them is recommended, and why. `drone_sizes_px` are the sizes
    that a cell of the grids can have.
    """

    run_name: str
    is_starter_kept: bool
    reason: str
    held_back_s: float
    drone_sizes_px: tuple[float, ...]
    before: SiteScore
    after: SiteScore

    @property
    def model_name(self) -> str:
        """The recommended model, as `find_model` takes it."""
        return "starter" if self.is_starter_kept else self.run_name


class Adaptation(FrozenModel):
    """`view` and `doubtful_tracks` are filled in as the steps complete, and `report` at the end.

    `is_outdated` is true if the view or a verdict has changed since `report` was made.
    """

    name: str
    created: str
    video_names: tuple[str, ...]
    footage_key: str
    settings: AdaptationSettings = AdaptationSettings()
    view: CameraView | None = None
    doubtful_tracks: tuple[DoubtfulTrack, ...] = ()
    report: AdaptationReport | None = None
    report_key: str = ""  # a hash of the inputs of `report`
    is_outdated: bool = False

    @property
    def is_finished(self) -> bool:
        return self.report is not None and not self.is_outdated
