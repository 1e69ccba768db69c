"""Tightening a box, from a detector's estimate and the pixels that differ from the background around it."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import (
    box_area,
    box_centre,
    box_iou,
    box_max_side,
    clip_corners,
    interpolate_corners,
)
from studio.dataset.media.images import ImageArray
from studio.dataset.records import DRONE, Box, Corners

MAX_PATCH_PX = 128  # a larger box is downscaled
BACKGROUND_SAMPLE_COUNT = 160
MIN_DIFFERENCE = 9.0  # in grey levels
EDGE_FRACTION = 0.3  # of the object's difference from the background, at which a blurred edge is placed
MIN_COMPONENT_FRACTION = 0.06  # of the largest component's weight; smaller ones are noise or snow
MIN_DETECTOR_BOX_PX = 12  # in a smaller box, contrast locates an edge more precisely than a detector does
MIN_SEGMENTATION_IOU = 0.5  # with the detected box; below it, the segmentation has found something else
SEGMENTATION_WEIGHT, DRAWN_BOX_WEIGHT = 0.5, 1 / 3
TIGHT_IOU = 0.8  # a smaller change is within the disagreement between annotators


def compute_tight_corners(pixels: ImageArray, box: Box, detected_corners: Corners | None) -> Corners | None:
    """Return the corners that enclose the object of `box` in `pixels`, or None if they are uncertain.

    `detected_corners` is a detector's box for the object, or None if it found none. The result is
    `box.corners` if the box is tight already.
    """
    if detected_corners is None or box.size < MIN_DETECTOR_BOX_PX:
        outline = fit_box_to_object(pixels, box.corners, needs_uniform_background=True)
        if outline or detected_corners is None:
            return outline
    estimate = detected_corners
    # Segmentation would cut off a drone's faint rotors.
    segmented = None if box.class_id == DRONE else fit_box_to_object(pixels, estimate)
    if segmented and box_iou(segmented, estimate) > MIN_SEGMENTATION_IOU:
        estimate = interpolate_corners(estimate, segmented, SEGMENTATION_WEIGHT)
    # The drawn box is an independent estimate of the centre and the aspect ratio, though not of the size.
    scale, centre = math.sqrt(box_area(estimate) / box_area(box.corners)), box_centre(box.corners)
    scaled_box = interpolate_corners((centre.real, centre.imag) * 2, box.corners, scale)
    x1, y1, x2, y2 = (round(px, 1) for px in interpolate_corners(estimate, scaled_box, DRAWN_BOX_WEIGHT))
    corners = clip_corners((x1, y1, x2, y2), *pixels.shape[1::-1])
    return box.corners if corners and (scale >= 1 or box_iou(corners, box.corners) > TIGHT_IOU) else corners


def fit_box_to_object(
    pixels: ImageArray, corners: Corners, needs_uniform_background: bool = False
) -> Corners | None:
    """Return integer corners that enclose the object within `corners` in `pixels`.

    Return None if nothing contrasts with the background or, with `needs_uniform_background`, if the
    background varies by more than `MIN_DIFFERENCE`. The result may be slightly larger than `corners`.
    """
    size, (height, width) = box_max_side(corners), pixels.shape[:2]
    search_margin, background_margin = 1 + round(0.08 * size), 2 + round(0.08 * size)
    x1, y1 = (math.floor(value) for value in corners[:2])
    x2, y2 = (math.ceil(value) for value in corners[2:])
    left, top = max(x1 - search_margin - background_margin, 0), max(y1 - search_margin - background_margin, 0)
    area = pixels[
        top : min(y2 + search_margin + background_margin, height),
        left : min(x2 + search_margin + background_margin, width),
        :3,
    ]
    if not area.size:
        return None
    step = math.ceil(size / MAX_PATCH_PX)
    patch = cv2.resize(
        area, [math.ceil(side / step) for side in area.shape[1::-1]], interpolation=cv2.INTER_AREA
    )

    def make_box_mask(margin: int) -> NDArray[np.bool_]:
        rows, columns = (np.arange(side) * step + step // 2 for side in patch.shape[:2])
        in_columns = (columns + left >= x1 - margin) & (columns + left < x2 + margin)
        return ((rows + top >= y1 - margin) & (rows + top < y2 + margin))[:, None] & in_columns

    search_mask = make_box_mask(search_margin)
    mask = _segment_object(patch.astype(np.float32), search_mask, make_box_mask(0), needs_uniform_background)
    if mask is None:
        return None
    x, y, columns, rows = cv2.boundingRect(mask.view(np.uint8))
    right, bottom = min(left + (x + columns) * step, width), min(top + (y + rows) * step, height)
    return float(left + x * step), float(top + y * step), float(right), float(bottom)


def _segment_object(
    patch: NDArray[np.float32],
    search_mask: NDArray[np.bool_],
    box_mask: NDArray[np.bool_],
    needs_uniform_background: bool,
) -> NDArray[np.bool_] | None:
    background = patch[~search_mask]
    if len(background) < 8 or not box_mask.any():
        return None
    samples = background[:: math.ceil(len(background) / BACKGROUND_SAMPLE_COUNT)]
    colours = patch.reshape(-1, 3)
    squared_distances = (colours**2).sum(axis=1)[:, None] - 2 * colours @ samples.T + (samples**2).sum(axis=1)
    # Use the k-th nearest sample, so that a rotor tip in the margin does not count as background.
    rank = max(len(samples) // 16, 1)
    difference = np.sqrt(np.partition(squared_distances, rank, axis=1)[:, rank].clip(0) / 3).reshape(
        box_mask.shape
    )
    threshold = max(MIN_DIFFERENCE, 1.5 * float(np.percentile(difference[~search_mask], 90)))
    foreground = difference[box_mask & (difference > threshold)]
    if not len(foreground) or (needs_uniform_background and threshold > MIN_DIFFERENCE):
        return None
    mask = search_mask & (difference > max(threshold, EDGE_FRACTION * float(np.percentile(foreground, 80))))
    component_count, components = cv2.connectedComponents(mask.view(np.uint8))
    weights = np.bincount(np.ravel(components), (difference * box_mask * mask).ravel(), component_count)
    return np.asarray(weights > MIN_COMPONENT_FRACTION * weights.max())[components]
