"""Detection in whole images: multi-scale proposals, optional crop refinement, and suppression."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_max_sides, pairwise_ioa, suppress_non_maxima, xywh_to_xyxy
from studio.dataset.media.images import ImageArray
from studio.inference.detections import DetectionArray
from studio.inference.refinement import refine_proposals
from studio.inference.runtime import Network
from studio.models.inference_config import InferenceConfig, PyramidLevel

MIN_CONFIDENCE = 0.001
MAX_PROPOSAL_COUNT = 3000
MAX_DETECTIONS_PER_CLASS = 100  # as in COCO
NMS_IOU = 0.5
MIN_CONTAINER_PX, CONTAINED_IOA = 48, 0.8


@dataclass(frozen=True)
class Detector:
    """`proposer` runs on large images, and `main_network` on small ones and crops. They may be the same."""

    proposer: Network
    main_network: Network
    class_names: dict[int, str]
    config: InferenceConfig

    def detect(
        self, images: Sequence[ImageArray], min_confidence: float = MIN_CONFIDENCE
    ) -> list[DetectionArray]:
        """Return the detections of each BGR image, most confident first.

        Consecutive images of the same size run as one batch.
        """
        rgb_images = [np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8) for image in images]
        candidates = [
            proposals
            for _, batch in groupby(rgb_images, np.shape)
            for proposals in self._propose_in_batch(list(batch))
        ]
        if self.config.refinement:
            candidates = refine_proposals(rgb_images, candidates, self.main_network, self.config.refinement)
        return [
            _suppress(detections.clip_to_image(*image.shape[1::-1]), max(min_confidence, MIN_CONFIDENCE))
            for image, detections in zip(images, candidates, strict=True)
        ]

    def propose(self, rgb_image: ImageArray) -> DetectionArray:
        """Return proposals from every pyramid level, most confident first, without NMS."""
        return self._propose_in_batch([rgb_image])[0]

    def _propose_in_batch(self, images: Sequence[ImageArray]) -> list[DetectionArray]:
        """Return the proposals of each of `images`, which have the same shape."""
        height, width = images[0].shape[:2]
        proposals_by_level = []
        for level in self.config.levels:
            if level.min_side_px < max(height, width):
                size = [max(round(side / level.factor), 1) for side in (width, height)]
                images = [
                    np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
                    for image in images
                ]
                proposals_by_level.append(self._propose_at_level(images, level))
        merged = (
            DetectionArray.concatenate(arrays).clip_to_image(width, height)
            for arrays in zip(*proposals_by_level, strict=True)
        )
        return [array[np.argsort(-array.confidences, kind="stable")[:MAX_PROPOSAL_COUNT]] for array in merged]

    def _propose_at_level(self, images: Sequence[ImageArray], level: PyramidLevel) -> list[DetectionArray]:
        height, width = images[0].shape[:2]
        network = self.main_network if height * width <= self.config.max_main_pixels else self.proposer
        bottom, right = -height % network.stride, -width % network.stride
        padded = [cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE) for image in images]
        return [_decode_level(output, level) for output in network.predict(np.array(padded, np.uint8))]


def _decode_level(output: NDArray[np.float32], level: PyramidLevel) -> DetectionArray:
    class_ids, anchors = np.nonzero(output[4:] >= MIN_CONFIDENCE)
    boxes = xywh_to_xyxy(output[:4, anchors].T * level.factor)
    sides = box_max_sides(boxes)
    proposals = DetectionArray(boxes, output[4 + class_ids, anchors], class_ids)
    return proposals[(sides > level.min_side_px) & (sides < level.max_side_px)]


def _suppress(detections: DetectionArray, min_confidence: float) -> DetectionArray:
    kept = detections[detections.confidences >= min_confidence]
    kept = kept[suppress_non_maxima(kept.boxes, kept.confidences, NMS_IOU, kept.class_ids)]
    kept = kept[~_find_contained(kept)]
    in_class = kept.class_ids[:, None] == np.unique(kept.class_ids)
    return kept[(in_class.cumsum(axis=0) * in_class).sum(axis=1) <= MAX_DETECTIONS_PER_CLASS]


def _find_contained(detections: DetectionArray) -> NDArray[np.bool_]:
    """Mask boxes inside a large, more confident box of their class, such as one rotor of a near drone."""
    containers = detections[box_max_sides(detections.boxes) > MIN_CONTAINER_PX]
    return (
        (pairwise_ioa(detections.boxes, containers.boxes) > CONTAINED_IOA)
        & (detections.class_ids[:, None] == containers.class_ids)
        & (detections.confidences[:, None] < containers.confidences)
    ).any(axis=1)
