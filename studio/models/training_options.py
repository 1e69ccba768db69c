"""The options of a training run, with their validation and presets."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from studio.dataset.database.selection import Selection
from studio.dataset.mixing import validate_real_fraction
from studio.errors import StudioError
from studio.models.architectures import AUTO, STARTER
from studio.models.presets import PRESETS

DEFAULT_MINUTES = 5
PAPER_MODEL, PAPER_EPOCHS, PAPER_PATIENCE, PAPER_VAL_FRACTION = "yolov5m", 170, 10, 0.12
MAX_STRIDE_PX = 64  # the coarsest stride of any model
_FIELD_BY_SETTING_KEY = {
    "model": "model",
    "preset": "preset",
    "epochs": "epochs",
    "minutes": "minutes",
    "patience": "patience",
    "selection": "selection",
    "real_share": "real_share",
    "start_from": "start_from",
    "window_px": "window_px",
    "batch": "batch",
    "device": "device",
    "seed": "seed",
}


@dataclass(frozen=True)
class TrainingOptions:
    """The options of a training run.

    `model` is an architecture, a run or a weights file. `preset` supplies the fields that are None.
    """

    model: str = AUTO
    preset: str = "default"
    epochs: int | None = None
    minutes: float | None = None
    patience: int | None = None
    selection: Selection = field(default_factory=Selection)
    real_share: float | None = None
    start_from: str | None = None  # weights whose matching tensors initialize the architecture
    window_px: int | None = None
    batch: int | None = None
    device: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise StudioError(f"There is no preset '{self.preset}'. Choose from: {', '.join(PRESETS)}.")
        counts = {"number of epochs": self.epochs, "patience": self.patience, "batch": self.batch}
        for name, count in counts.items():
            if count is not None and count < 1:
                raise StudioError(f"The {name} must be at least 1, not {count}.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise StudioError(f"The number of minutes must be above 0, not {self.minutes:g}.")
        if not 0 <= self.seed < 2**31:
            raise StudioError(f"The seed must be between 0 and {2**31 - 1:,}, not {self.seed:,}.")
        if self.window_px is not None and self.uses_whole_images:
            raise StudioError("The paper preset trains on whole images, so it takes no crop size (--window).")
        if self.window_px is not None and (self.window_px < 128 or self.window_px % MAX_STRIDE_PX):
            raise StudioError(
                f"The crop size (--window) must be a multiple of {MAX_STRIDE_PX} px from 128, "
                f"not {self.window_px}."
            )
        validate_real_fraction(self.real_share)

    @property
    def uses_whole_images(self) -> bool:
        return self.preset == "paper"

    def apply_preset(self) -> Self:
        if self.preset == "paper":
            return replace(
                self,
                model=PAPER_MODEL if self.model == AUTO else self.model,
                epochs=self.epochs or PAPER_EPOCHS,
                patience=self.patience or PAPER_PATIENCE,
            )
        minutes = self.minutes if self.epochs or self.minutes else DEFAULT_MINUTES
        return replace(self, model=STARTER if self.model == AUTO else self.model, minutes=minutes)

    def get_image_selection(self, *splits: str) -> Selection:
        """Return `self.selection` restricted to `splits`, if any are given.

        With the paper preset, the selection includes only images that contain a drone.
        """
        compositions = ("drone", "both") if self.preset == "paper" else self.selection.compositions
        return replace(self.selection, splits=splits, compositions=compositions)

    def to_settings(self) -> dict[str, Any]:
        """Return the options under the keys with which a run stores them."""
        settings = {key: getattr(self, name) for key, name in _FIELD_BY_SETTING_KEY.items()}
        return settings | {"selection": self.selection.to_dict()}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        values = {name: settings[key] for key, name in _FIELD_BY_SETTING_KEY.items() if key in settings}
        return replace(cls(**values), selection=Selection.from_dict(settings["selection"]))
