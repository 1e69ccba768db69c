"""The two small classifiers that label issue scoring trains on each dataset."""

from collections.abc import Mapping, Sequence

import numpy as np

from studio.review.label_issues.appearance import FloatArray

Features = dict[str, float]

L2_PENALTY = 0.3  # with few examples, the weights stay near the prior
_NEWTON_STEPS = 30
RIDGE = 0.1
RBF_GAMMA = 2.0


class LogisticRegression:
    """A class-balanced logistic regression with an L2 penalty towards `prior_weights`.

    The weight with the key "" is the intercept.
    """

    def __init__(
        self, prior_weights: Mapping[str, float], negatives: Sequence[Features], positives: Sequence[Features]
    ) -> None:
        self._names = list(prior_weights)
        self.weights = prior = np.array(list(prior_weights.values()), float)
        if not negatives or not positives:
            return
        rows = np.array([self._vectorize(features) for features in (*negatives, *positives)])
        targets = np.repeat([0.0, 1.0], [len(negatives), len(positives)])
        # Both classes have equal total weight, so that the result is a likelihood ratio.
        sample_weights = np.where(targets, 1 / len(positives), 1 / len(negatives)) * min(
            len(negatives), len(positives)
        )
        penalty = L2_PENALTY * np.eye(len(prior))
        for _ in range(_NEWTON_STEPS):
            probability = sigmoid(rows @ self.weights)
            gradient = rows.T @ (sample_weights * (probability - targets)) + penalty @ (self.weights - prior)
            step = np.linalg.solve(
                (rows.T * (sample_weights * probability * (1 - probability))) @ rows + penalty, gradient
            )
            self.weights = self.weights - step / max(1, np.abs(step).max())

    def predict(self, features: Features) -> float:
        """Return the log likelihood ratio of a label error to a correct label, given `features`."""
        return float(self.weights @ self._vectorize(features))

    def _vectorize(self, features: Features) -> list[float]:
        return [features.get(name, 0) if name else 1 for name in self._names]


class KernelRidgeClassifier:
    """RBF kernel ridge regression on one-hot categories, giving scores from about 0 to 1.

    `held_out_scores` has the leave-one-image-out scores of the training examples.
    """

    def __init__(
        self, examples: FloatArray, categories: Sequence[int], images: Sequence[int], category_count: int
    ) -> None:
        self._examples, self._squared_norms = examples, (examples**2).sum(axis=1)
        targets = np.eye(category_count, dtype=np.float32)[list(categories)]
        inverse = np.linalg.inv(
            self._compute_kernel(examples) + RIDGE * np.eye(len(examples), dtype=np.float32)
        )
        self._weights = inverse @ targets
        self.held_out_scores = targets.copy()
        for image in set(images):
            indices = np.flatnonzero(np.equal(images, image))
            self.held_out_scores[indices] -= np.linalg.solve(
                inverse[np.ix_(indices, indices)], self._weights[indices]
            )

    def predict(self, descriptors: FloatArray) -> FloatArray:
        return np.asarray(self._compute_kernel(descriptors) @ self._weights, np.float32)

    def _compute_kernel(self, rows: FloatArray) -> FloatArray:
        squared_distances = (rows**2).sum(axis=1)[:, None] - 2 * rows @ self._examples.T + self._squared_norms
        return np.exp(-RBF_GAMMA * squared_distances)


def sigmoid(log_odds: np.ndarray | float) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -40, 40)))
