"""Crop refinement: the best proposals are cropped at a fixed relative size and scored again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import (
    BoxArray,
    box_centres,
    box_max_sides,
    pairwise_iou,
    suppress_non_maxima,
    xywh_to_xyxy,
)
from studio.dataset.media.images import ImageArray
from studio.inference.detections import DetectionArray
from studio.inference.runtime import Network
from studio.models.inference_config import RefinementConfig

CROP_PX = 128
CONTEXT_RATIO, MIN_EXTENT_PX = 1.7, 26  # a crop's extent in the image, relative to the box's max side
MAX_CROP_COUNT = 100  # per image
PROPOSAL_BOX_RAMP_PX = (20, 70)  # over these max sides, the proposal's box gains its full weight
SAME_TARGET_IOU, SAME_BOX_IOU, MATCH_IOU = 0.5, 0.6, 0.25


@dataclass(frozen=True)
class _Regions:
    """The proposals of one image that are to be refined, and the remaining ones."""

    boxes: BoxArray
    confidences: NDArray[np.floating]
    centres: NDArray[np.floating]
    extents: NDArray[np.floating]
    remaining: DetectionArray


def refine_proposals(
    images: Sequence[ImageArray],
    proposals: Sequence[DetectionArray],
    network: Network,
    config: RefinementConfig,
) -> list[DetectionArray]:
    """Refine the proposals of each RGB image. The crops of all the images form one batch."""
    selections = [_select_regions(image_proposals, config) for image_proposals in proposals]
    crops = [
        crop_region(image, centre, int(extent))
        for image, regions in zip(images, selections, strict=True)
        for centre, extent in zip(regions.centres, regions.extents, strict=True)
    ]
    outputs = iter(network.predict(np.stack(crops)) if crops else ())
    return [
        DetectionArray.concatenate(
            [
                *(_decode_crop(next(outputs), regions, index, config) for index in range(len(regions.boxes))),
                regions.remaining,
            ]
        )
        for regions in selections
    ]


def _select_regions(proposals: DetectionArray, config: RefinementConfig) -> _Regions:
    eligible = proposals[proposals.confidences >= config.min_confidence]
    peaks = eligible[suppress_non_maxima(eligible.boxes, eligible.confidences, SAME_TARGET_IOU)]
    count = max(config.max_count, int((peaks.confidences > config.certain_confidence).sum()))
    peaks = peaks[: min(count, MAX_CROP_COUNT)]
    members = pairwise_iou(peaks.boxes, proposals.boxes) > SAME_TARGET_IOU
    boxes = average_boxes(proposals.boxes, members * proposals.confidences)
    remaining = proposals[~members.any(axis=0)]
    return _Regions(
        boxes,
        peaks.confidences,
        # Rounded to half pixels, so that runtimes that differ in the last digits use identical crops.
        (2 * box_centres(boxes)).round() / 2,
        np.maximum(CONTEXT_RATIO * box_max_sides(boxes), MIN_EXTENT_PX).round(),
        replace(remaining, confidences=remaining.confidences * config.unrefined_factor),
    )


def crop_region(
    image: ImageArray, centre: NDArray[np.floating], extent: int, crop_px: int = CROP_PX
) -> ImageArray:
    """Return the square of side `extent` around `centre`, resized to `crop_px`.

    The image is reflected at its border: a replicated border would look like clear sky around any clutter.
    """
    shift = np.array([[1, 0, extent / 2 - centre[0]], [0, 1, extent / 2 - centre[1]]], float)
    region = cv2.warpAffine(image, shift, (extent, extent), borderMode=cv2.BORDER_REFLECT)
    interpolation = cv2.INTER_AREA if extent > crop_px else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(region, (crop_px, crop_px), interpolation=interpolation), np.uint8)


def _decode_crop(
    output: NDArray[np.float32], regions: _Regions, index: int, config: RefinementConfig
) -> DetectionArray:
    """Return one detection per class for region `index`, from the network's `output` on its crop."""
    proposal, extent = regions.boxes[index : index + 1], regions.extents[index]
    boxes = (xywh_to_xyxy(output[:4].T) - CROP_PX / 2) * extent / CROP_PX + np.tile(regions.centres[index], 2)
    scores = output[4:] * (pairwise_iou(proposal, boxes) > MATCH_IOU) + 1e-9
    refined = average_boxes(
        boxes, (pairwise_iou(boxes[scores.argmax(axis=1)], boxes) > SAME_BOX_IOU) * scores
    )
    box_weight = np.interp(extent / CONTEXT_RATIO, PROPOSAL_BOX_RAMP_PX, (0, config.proposal_box_weight))
    weight = config.proposal_weight
    return DetectionArray(
        refined + box_weight * (proposal - refined),
        regions.confidences[index] ** weight * scores.max(axis=1) ** (1 - weight),
        np.arange(len(scores)),
    )


def average_boxes(boxes: BoxArray, weights: NDArray[np.floating]) -> BoxArray:
    """Return one mean of `boxes` per row of `weights`, weighted by its squares."""
    squares = weights**2
    return np.einsum("ij,jk->ik", squares, boxes) / np.maximum(squares.sum(axis=1, keepdims=True), 1e-30)
