"""Hard-negative mining: running the current model on training images and storing its false alarms."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from studio.dataset.boxes import pairwise_ioa
from studio.inference.detections import DetectionArray
from studio.inference.detector import Detector
from studio.train.data.dataset import FALSE_ALARMS_PER_SAMPLE, CropDataset
from studio.train.data.samples import LabelledImage, stack_corners

MAX_LABEL_IOA = 0.1  # a detection that overlaps any box by more is not a false alarm


def mine_false_alarms(
    dataset: CropDataset, detector: Detector, duration_s: float, batch_size: int, rng: np.random.Generator
) -> None:
    """Run `detector` on samples for `duration_s`, and store its false alarms in `dataset.false_alarms`.

    The samples are processed in a random order that favours those with a higher weight.
    """
    assert dataset.false_alarms is not None
    deadline, weights = time.monotonic() + duration_s, dataset.samples.weights
    order = np.argsort(rng.exponential(size=len(weights)) / np.maximum(weights, 1e-12)).tolist()
    with ThreadPoolExecutor(batch_size) as executor:
        next_sources = executor.map(dataset.samples.read, order[:batch_size])
        for start in range(0, len(order), batch_size):
            if time.monotonic() > deadline:
                break
            end = start + batch_size
            # Sorted by size, so that the detector can batch them.
            batch = sorted(zip(order[start:end], next_sources, strict=True), key=lambda item: item[1].size)
            next_sources = executor.map(dataset.samples.read, order[end : end + batch_size])
            results = detector.detect([source.image for _, source in batch])
            for (index, source), detections in zip(batch, results, strict=True):
                # Earlier rows stay behind the new ones, so that a corrected error is still rehearsed.
                table = torch.cat([_list_false_alarms(source, detections), dataset.false_alarms[index]])
                dataset.false_alarms[index] = table[:FALSE_ALARMS_PER_SAMPLE]


def _list_false_alarms(source: LabelledImage, detections: DetectionArray) -> torch.Tensor:
    """Return a row of corners and sampling weight for each false alarm among `detections`."""
    overlaps = pairwise_ioa(detections.boxes, stack_corners(source.boxes)).sum(axis=1)
    is_annotated = np.isin(detections.class_ids, list(source.annotated_class_ids))
    false_alarms = detections[is_annotated & (overlaps <= MAX_LABEL_IOA)]
    return torch.from_numpy(np.column_stack([false_alarms.boxes, np.sqrt(false_alarms.confidences)])).float()
