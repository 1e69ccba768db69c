"""The optimizer and augmentation settings of each training configuration."""

from dataclasses import dataclass, replace
from typing import Literal

from studio.models.architectures import ARCHITECTURES, STARTER
from studio.train.data.config import (
    DOMAIN_RANDOMIZATION,
    STANDARD_AUGMENTATION,
    WHOLE_IMAGE_AUGMENTATION,
    AugmentationConfig,
)


@dataclass(frozen=True)
class TrainerConfig:
    """The optimizer, augmentation and layer-freezing settings of a training run.

    `frozen_layers` and `backbone_rate_factor` apply to models with an ImageNet backbone. `early` freezes the
    backbone's first stage and its depthwise convolutions. `mining_fraction` is the fraction of the time that
    is spent on hard-negative mining. `inference` replaces the inference config `plain` in the trained model.
    `starter_fraction` is the starter's weight in an average with the trained parameters, which the run saves.
    """

    augmentation: AugmentationConfig
    learning_rate: float = 3e-3
    backbone_rate_factor: float = 0.3
    frozen_layers: Literal["none", "early", "backbone"] = "none"
    class_loss_gain: float = 0.5
    mining_fraction: float = 0
    inference: str = "plain"
    starter_fraction: float = 0


FROM_SCRATCH = TrainerConfig(STANDARD_AUGMENTATION)
PAPER = TrainerConfig(WHOLE_IMAGE_AUGMENTATION)
# At a higher rate, the backbone forgets what photographs look like.
TRANSFER = TrainerConfig(
    DOMAIN_RANDOMIZATION,
    backbone_rate_factor=0.04,
    frozen_layers="early",
    class_loss_gain=1.5,
    mining_fraction=0.1,
    inference="refined",
)
# A proposer needs recall on whole images, so it sees more targets per crop and no refinement crops.
PROPOSER = replace(
    TRANSFER,
    augmentation=replace(DOMAIN_RANDOMIZATION, mosaic=0.5, negative=0.3),
    backbone_rate_factor=0.15,
    mining_fraction=0.05,
    inference="plain",
)
FINE_TUNING = replace(TRANSFER, class_loss_gain=0.5, mining_fraction=0, inference="plain")
# Fine-tuning on rendered targets alone lowers the starter's accuracy on photographs. Interpolating the
# weights recovers most of it (WiSE-FT; Wortsman et al., 2022).
STARTER_ON_SYNTHETIC = replace(FINE_TUNING, frozen_layers="backbone", starter_fraction=0.6)


def select_trainer_config(preset: str, model: str, has_real_labels: bool) -> TrainerConfig:
    if preset != "default":
        return {"paper": PAPER, "proposer": PROPOSER, "transfer": TRANSFER}[preset]
    if model in ARCHITECTURES:
        return FROM_SCRATCH
    return STARTER_ON_SYNTHETIC if model == STARTER and not has_real_labels else FINE_TUNING
