"""How a model's networks are applied to an image. The config is stored with the weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PyramidLevel:
    """A pass over the image downscaled by `factor`, for boxes in a range of original sizes."""

    factor: int
    min_side_px: float = 0
    max_side_px: float = math.inf


@dataclass(frozen=True)
class RefinementConfig:
    """Which proposals are cropped and scored again, and how the two confidences are combined.

    Proposals above `min_confidence` are refined, up to `max_count`; so are further ones above
    `certain_confidence`, which lets a flock exceed that count. The final confidence is a geometric mean in
    which the proposal has `proposal_weight`. An unrefined proposal's is multiplied by `unrefined_factor`.
    A large box is averaged with its proposal, which has `proposal_box_weight`.
    """

    min_confidence: float = 0.02
    max_count: int = 20
    certain_confidence: float = 1
    proposal_weight: float = 0.2
    unrefined_factor: float = 1
    proposal_box_weight: float = 0.5


@dataclass(frozen=True)
class InferenceConfig:
    """The main network proposes on levels of up to `max_main_pixels`, and the proposer on larger ones."""

    levels: tuple[PyramidLevel, ...]
    refinement: RefinementConfig | None = None
    max_main_pixels: int = 0


# The keys are stored in weights and ONNX files.
INFERENCE_CONFIGS = {
    # A target larger than a training crop is detected in a downscaled copy, at the size it had in training.
    "plain": InferenceConfig((PyramidLevel(1), PyramidLevel(4, 96))),
    "refined": InferenceConfig(
        (PyramidLevel(1, 0, 130), PyramidLevel(2, 40, 260), PyramidLevel(4, 120)), RefinementConfig()
    ),
    "cascade": InferenceConfig(
        (
            PyramidLevel(1, 0, 110),
            *(PyramidLevel(factor, 15 * factor, 110 * factor) for factor in (3, 9)),
            PyramidLevel(27, 400),
        ),
        RefinementConfig(
            min_confidence=0.02,
            max_count=12,
            certain_confidence=0.3,
            unrefined_factor=0.05,
            proposal_box_weight=0.3,
        ),
        max_main_pixels=2**18,  # an eighth of a full-HD image
    ),
}


def get_inference_name(model_config: Mapping[str, Any]) -> str:
    """Return a key of INFERENCE_CONFIGS. Weights without the `inference` key may have the flag `transfer`."""
    return model_config.get("inference") or ("refined" if model_config.get("transfer") else "plain")
