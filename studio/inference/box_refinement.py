"""Locating the object in a roughly drawn box, with a model's main network, in a detection process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import (
    BoxArray,
    box_centres,
    box_max_sides,
    pairwise_ioa,
    pairwise_iou,
    xywh_to_xyxy,
)
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.refinement import CROP_PX, MIN_EXTENT_PX, SAME_BOX_IOU, average_boxes, crop_region
from studio.inference.runtime import Network
from studio.jobs import Job
from studio.models.process import start_model_process
from studio.models.registry import Model

# A view is a crop's extent relative to the box's max side, and whether the crop is mirrored.
View = tuple[float, bool]
SEARCH_VIEW: View = 1.3, False
MEASUREMENT_VIEWS: tuple[View, ...] = ((1.4, False), (1.7, True), (2.1, False), (2.7, True))
MIN_SEARCH_IOU, MIN_SEARCH_IOA = 0.1, 0.6  # of a candidate with the drawn box
MIN_MATCH_IOU = 0.3
MIN_AGREEMENT_IOU = 0.8  # the mean IoU of the views' boxes with their average
THRESHOLD_FRACTION = 0.5  # of the model's threshold, since the drawn box is evidence of an object too

ObjectLocator = Callable[[ImageArray, Corners], Corners | None]


def locate_object(
    network: Network, bgr_image: ImageArray, corners: Corners, min_confidence: float
) -> Corners | None:
    """Return the box that `network` predicts for the object within `corners`, whatever its class.

    Return None if the mean confidence over `MEASUREMENT_VIEWS` is below `min_confidence`, or if those views
    disagree. The result is not clipped to the image.
    """
    image, drawn_box = np.asarray(cv2.cvtColor(bgr_image, cv2.COLOR_BGR2RGB), np.uint8), np.array([corners])
    [(boxes, scores)] = _predict_views(network, image, drawn_box, [SEARCH_VIEW])
    ious = pairwise_iou(drawn_box, boxes)[0]
    # Weighting by IoU prefers the object that fills the box to a smaller, more confident one beside it.
    weights = (
        scores * ious * (ious > MIN_SEARCH_IOU) * (pairwise_ioa(boxes, drawn_box)[:, 0] > MIN_SEARCH_IOA)
    )
    if not weights.any():
        return None
    candidate = boxes[weights.argmax()][None]
    view_boxes, confidences = [], []
    for boxes, scores in _predict_views(network, image, candidate, MEASUREMENT_VIEWS):
        match_scores = scores * (pairwise_iou(candidate, boxes) > MIN_MATCH_IOU) + 1e-9
        is_same_box = pairwise_iou(boxes[match_scores.argmax(axis=1)], boxes) > SAME_BOX_IOU
        view_boxes.append(average_boxes(boxes, is_same_box * match_scores)[0])
        confidences.append(match_scores.max())
    mean_box = np.average(view_boxes, axis=0, weights=confidences)[None]
    is_certain = (
        np.mean(confidences) >= min_confidence
        and pairwise_iou(mean_box, np.array(view_boxes)).mean() >= MIN_AGREEMENT_IOU
        and pairwise_ioa(mean_box, drawn_box).item() > MIN_SEARCH_IOA
    )
    return tuple(mean_box[0].tolist()) if is_certain else None


def _predict_views(
    network: Network, image: ImageArray, box: BoxArray, views: Sequence[View]
) -> Iterator[tuple[BoxArray, NDArray[np.floating]]]:
    """Yield each anchor's box in image coordinates and its highest class score, for each view of `box`."""
    centre = box_centres(box)[0]
    for context_ratio, is_mirrored in views:
        extent = round(max(context_ratio * box_max_sides(box).item(), MIN_EXTENT_PX))
        direction, crop = -1 if is_mirrored else 1, crop_region(image, centre, extent)
        output = network.predict(np.ascontiguousarray(crop[None, :, ::direction]))[0]
        geometry = (output[:4].T - (CROP_PX / 2, CROP_PX / 2, 0, 0)) * (direction, 1, 1, 1) * extent / CROP_PX
        yield xywh_to_xyxy(geometry) + np.tile(centre, 2), output[4:].max(axis=0)


@contextmanager
def start_object_locator(model: Model, job: Job) -> Iterator[ObjectLocator]:
    """Load `model` in a child process, and yield a function that runs `locate_object` there."""
    arguments = model.path, model.digest, THRESHOLD_FRACTION * model.thresholds.minimum
    entry_point = "studio.inference.box_refinement_worker:serve_requests"
    with start_model_process("detection", entry_point, *arguments) as (processes, worker):

        def request_location(bgr_image: ImageArray, corners: Corners) -> Corners | None:
            worker.send((bgr_image, corners))
            return processes.wait_for_message(list, job)[0]

        yield request_location
