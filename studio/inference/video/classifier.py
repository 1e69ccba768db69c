"""Classification of a track as a drone, a bird or neither, from its shape change and trajectory alone."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from studio.inference.video.features import Features, compute_shape_features, compute_trajectory_features
from studio.inference.video.records import TrackEvidence
from studio.resource_files import read_resource_text

CLASS_NAMES = ("drone", "bird", "other")
PARAMETER_RESOURCE = "tracking", "classifier.json"
_MAX_STANDARD_SCORE = 3


@dataclass(frozen=True)
class Cue:
    """A feature set that separates `class_name` from the other two classes.

    `reliability`, below 1, is the probability that a network which has seen only simulated clips applies to a
    real one. It bounds the log-likelihood ratio by 2 artanh(`reliability`).
    """

    compute_features: Callable[[TrackEvidence], Features | None]
    class_name: str
    reliability: float


# The trajectory does not separate birds from drones: a bird that a camera follows across a plain sky seems
# to hover, so the class would be read from the camera's motion.
CUES = {
    "shape": Cue(compute_shape_features, "bird", 0.8),
    "trajectory": Cue(compute_trajectory_features, "other", 0.5),
}


@dataclass(frozen=True)
class Perceptron:
    """A network with one hidden layer. Each weight array ends with its layer's bias."""

    feature_means: Features
    feature_scales: Features
    hidden_weights: NDArray[np.float64]
    output_weights: NDArray[np.float64]

    def standardize_features(self, features: Features) -> Features:
        """Return the standard scores of `features`, clipped so that the network never extrapolates far."""
        scores = (features - self.feature_means) / self.feature_scales
        return np.clip(scores, -_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)

    def compute_activations(self, features: Features) -> NDArray[np.float64]:
        return np.tanh(
            self.standardize_features(features) @ self.hidden_weights[:-1] + self.hidden_weights[-1]
        )

    def compute_logits(self, features: Features) -> NDArray[np.float64]:
        return self.compute_activations(features) @ self.output_weights[:-1] + self.output_weights[-1]


@cache
def load_networks() -> dict[str, Perceptron]:
    """Return the network of each of `CUES`."""
    return {
        name: Perceptron(**{key: np.array(values) for key, values in parameters.items()})
        for name, parameters in json.loads(read_resource_text(*PARAMETER_RESOURCE)).items()
    }


def classify_track(evidence: TrackEvidence) -> dict[str, float]:
    """Return the log-likelihood of `evidence` under each of `CLASS_NAMES`. Only differences are meaningful.

    A cue whose features are unavailable adds 0 to every class, so a short track, a cluttered background or a
    low frame rate favours none.
    """
    log_likelihoods = dict.fromkeys(CLASS_NAMES, 0.0)
    for cue_name, cue in CUES.items():
        if (features := cue.compute_features(evidence)) is not None:
            margin = cue.reliability * math.tanh(load_networks()[cue_name].compute_logits(features) / 2)
            for class_name in CLASS_NAMES:
                log_likelihoods[class_name] += math.log1p(margin if class_name == cue.class_name else -margin)
    return log_likelihoods
