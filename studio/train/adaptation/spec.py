"""The input of the fine-tuning process."""

from dataclasses import dataclass
from pathlib import Path

from studio.models.metadata import ModelMetadata
from studio.train.data.samples import TrainingSample

# A smaller synthetic target is a spot, whose class cannot be seen. It is ignored outside the sky. A bright
# one is trained as a drone, since a distant bird is nearly always a silhouette.
MAX_SPOT_PX = 4.6


@dataclass(frozen=True)
class FineTuningSpec:
    """Only `scenery_samples` and `false_alarm_samples` are searched for hard negatives, because the other
    images may show a real target that was never noticed.

    `synthetic_samples` have rendered targets, and `confirmed_samples` real ones. Training resumes from
    `checkpoint_path` if it exists.
    """

    initial_weights_path: Path
    weights_path: Path
    checkpoint_path: Path
    metadata: ModelMetadata
    synthetic_samples: list[TrainingSample]
    confirmed_samples: list[TrainingSample]
    scenery_samples: list[TrainingSample]
    false_alarm_samples: list[TrainingSample]
    step_count: int
    seed: int = 0


@dataclass(frozen=True)
class StepFinished:
    """The message that the process sends after each step."""

    step_count: int
