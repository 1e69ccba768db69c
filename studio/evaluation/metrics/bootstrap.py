"""Bootstrap confidence intervals for mAP50.

Sequences are resampled instead of images, because the frames of one sequence are correlated.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from studio.evaluation.metrics.errors import ErrorAnalysis

RESAMPLE_COUNT = 1000
_RECALL_POINTS = np.linspace(0, 1, 101)  # COCO's


def resample_sequences(sequence_count: int) -> NDArray[np.int_]:
    """Return how often each resample contains each sequence. The seed is fixed, so that models are paired."""
    return np.random.default_rng(0).multinomial(
        sequence_count, np.full(sequence_count, 1 / sequence_count), RESAMPLE_COUNT
    )


def compute_resampled_map50(
    analysis: ErrorAnalysis, sequence_indices: Mapping[int, int], resamples: NDArray[np.int_]
) -> NDArray[np.float64]:
    """Return the mAP50 of each resample, or NaN for a resample without labels.

    `sequence_indices` maps each image id to the column of its sequence in `resamples`.
    """
    precision_sums, class_counts = np.zeros((2, len(resamples)))
    for class_id in analysis.classes:
        image_ids, is_correct = analysis.get_ranked_detections(class_id)
        end = np.flatnonzero(is_correct).max(initial=-1) + 1  # false alarms below the last hit change nothing
        detection_sequences = np.array([sequence_indices[image_id] for image_id in image_ids[:end]], int)
        is_correct = is_correct[:end]
        label_sequences = [
            sequence_indices[image_id] for image_id, box in analysis.labels if box.class_id == class_id
        ]
        for index, (weights, label_count) in enumerate(
            zip(resamples, resamples[:, label_sequences].sum(axis=1), strict=True)
        ):
            if label_count:
                precision_sums[index] += _compute_average_precision(
                    is_correct, weights[detection_sequences], label_count
                )
                class_counts[index] += 1
    return precision_sums / np.where(class_counts, class_counts, np.nan)


def _compute_average_precision(
    is_correct: NDArray[np.bool_], weights: NDArray[np.int_], label_count: int
) -> float:
    hit_counts, detection_counts = np.cumsum(weights[is_correct]), np.cumsum(weights)[is_correct]
    envelope = np.maximum.accumulate((hit_counts / np.maximum(detection_counts, 1))[::-1])[::-1]
    return float(np.append(envelope, 0)[np.searchsorted(hit_counts / label_count, _RECALL_POINTS)].mean())


def compute_confidence_interval(values: NDArray[np.float64]) -> tuple[float, float]:
    """Return the 2.5th and 97.5th percentiles of `values`, ignoring NaN."""
    lower_bound, upper_bound = np.nanpercentile(values, [2.5, 97.5]).tolist()
    return lower_bound, upper_bound
