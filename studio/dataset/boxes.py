"""Box arithmetic, in pixels.

One box is a `Corners` tuple of x1, y1, x2, y2. A `BoxArray` has shape (n, 4), with one such row per box.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from studio.dataset.records import MIN_SIDE_PX, Box, Corners

BoxArray = NDArray[np.floating]

MIN_VISIBLE_FRACTION = 0.4  # a box with a smaller fraction of its area inside a crop becomes ignored


def box_area(corners: Corners) -> float:
    return (corners[2] - corners[0]) * (corners[3] - corners[1])


def box_max_side(corners: Corners) -> float:
    return max(corners[2] - corners[0], corners[3] - corners[1])


def box_centre(corners: Corners) -> complex:
    """Return the centre of `corners` as the complex number x + yj, which supports vector arithmetic."""
    return complex(corners[0] + corners[2], corners[1] + corners[3]) / 2


def box_intersection(first: Corners, second: Corners) -> float:
    """Return the intersection area of `first` and `second`, or 0 if they are disjoint."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    return max(width, 0) * max(height, 0)


def box_iou(first: Corners, second: Corners) -> float:
    """Return the intersection over union (IoU) of the boxes `first` and `second`."""
    intersection = box_intersection(first, second)
    return intersection and intersection / (box_area(first) + box_area(second) - intersection)


def box_ioa(box: Corners, region: Corners) -> float:
    """Return the intersection area of `box` and `region`, divided by the area of `box`."""
    intersection = box_intersection(box, region)
    return intersection and intersection / box_area(box)


def enclose_boxes(boxes: Iterable[Corners]) -> Corners:
    """Return the smallest box that contains all of `boxes`, which must not be empty."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def scale_corners(corners: Corners, factor: float) -> Corners:
    """Return `corners` with every coordinate multiplied by `factor`."""
    x1, y1, x2, y2 = corners
    return x1 * factor, y1 * factor, x2 * factor, y2 * factor


def expand_corners(corners: Corners, margin: float) -> Corners:
    """Return `corners` with each edge moved outwards by `margin`."""
    x1, y1, x2, y2 = corners
    return x1 - margin, y1 - margin, x2 + margin, y2 + margin


def interpolate_corners(first: Corners, last: Corners, fraction: float) -> Corners:
    """Interpolate linearly from `first` (`fraction` 0) to `last` (`fraction` 1)."""
    x1, y1, x2, y2 = (start + (end - start) * fraction for start, end in zip(first, last, strict=True))
    return x1, y1, x2, y2


def translate_corners(corners: Corners, dx: float, dy: float, width: float, height: float) -> Corners:
    """Return `corners` shifted by (`dx`, `dy`), keeping the box's size.

    The shift is clamped so that the box stays inside an image of `width` and `height`.
    """
    x1, y1, x2, y2 = corners
    dx, dy = min(max(dx, -x1), width - x2), min(max(dy, -y1), height - y2)
    return x1 + dx, y1 + dy, x2 + dx, y2 + dy


def clip_corners(corners: Corners, width: float, height: float) -> Corners | None:
    """Return `corners` sorted and clipped to an image of `width` and `height`.

    Return None if a coordinate is not finite, or a clipped side is shorter than `MIN_SIDE_PX`.
    """
    x1, x2 = sorted(min(max(float(x), 0.0), float(width)) for x in corners[0::2])
    y1, y2 = sorted(min(max(float(y), 0.0), float(height)) for y in corners[1::2])
    is_valid = all(map(math.isfinite, corners)) and min(x2 - x1, y2 - y1) >= MIN_SIDE_PX
    return (x1, y1, x2, y2) if is_valid else None


def get_crop_start_range(low: float, high: float, crop_side: int, image_side: int) -> tuple[int, int]:
    """Return the minimum and maximum start coordinate of a crop that covers `low` to `high` on one axis.

    `crop_side` and `image_side` are lengths on that axis. Both results are clamped to keep the crop inside
    the image.
    """
    min_start, max_start = sorted((math.ceil(high - crop_side), math.floor(low)))
    limit = max(image_side - crop_side, 0)
    return min(max(min_start, 0), limit), min(max(max_start, 0), limit)


def crop_corners(corners: Corners, x: int, y: int, width: int, height: int) -> tuple[Corners, bool] | None:
    """Return the part of `corners` in the crop at (`x`, `y`), and whether it is too small to be a label.

    The part is in the crop's coordinates. Return None if the box is outside the crop.
    """
    x1, y1, x2, y2 = corners
    if x2 <= x or y2 <= y or x1 >= x + width or y1 >= y + height or x1 >= x2 or y1 >= y2:
        return None
    part = max(x1 - x, 0), max(y1 - y, 0), min(x2 - x, width), min(y2 - y, height)
    return part, box_area(part) < MIN_VISIBLE_FRACTION * min(x2 - x1, width) * min(y2 - y1, height)


def crop_boxes(boxes: Sequence[Box], x: int, y: int, width: int, height: int) -> list[Box]:
    """Return the boxes that intersect the crop at (`x`, `y`), clipped to it and in its coordinates."""
    cropped_boxes = []
    for box in boxes:
        if cropped := crop_corners(box.corners, x, y, width, height):
            (x1, y1, x2, y2), is_truncated = cropped
            cropped_boxes.append(
                replace(box, x1=x1, y1=y1, x2=x2, y2=y2, ignored=box.ignored or is_truncated)
            )
    return cropped_boxes


def box_sizes(boxes: BoxArray) -> NDArray[np.floating]:
    """Return the width and height of each of `boxes`, with shape (n, 2)."""
    return boxes[:, 2:] - boxes[:, :2]


def box_centres(boxes: BoxArray) -> NDArray[np.floating]:
    """Return the centre x and y of each of `boxes`, with shape (n, 2)."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_max_sides(boxes: BoxArray) -> NDArray[np.floating]:
    """Return the larger of each box's width and height, shape (n,)."""
    return box_sizes(boxes).max(axis=1)


def box_areas(boxes: BoxArray) -> NDArray[np.floating]:
    return box_sizes(boxes).prod(axis=1)


def box_intersections(first: BoxArray, second: BoxArray) -> NDArray[np.floating]:
    """Return pairwise intersection areas, shape (len(first), len(second))."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def pairwise_iou(first: BoxArray, second: BoxArray) -> NDArray[np.floating]:
    """Return the pairwise intersection over union, with shape (len(`first`), len(`second`))."""
    intersections = box_intersections(first, second)
    unions = box_areas(first)[:, None] + box_areas(second) - intersections
    return intersections / np.maximum(unions, 1e-9)


def pairwise_ioa(first: BoxArray, second: BoxArray) -> NDArray[np.floating]:
    """Return the pairwise intersection area divided by the area of the box from `first`.

    The result has shape (len(`first`), len(`second`)).
    """
    return box_intersections(first, second) / np.maximum(box_areas(first)[:, None], 1e-9)


def xywh_to_xyxy(boxes: BoxArray) -> BoxArray:
    """Convert rows of centre x, centre y, width and height to corners."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def clip_boxes(boxes: BoxArray, width: float, height: float) -> BoxArray:
    return np.clip(boxes, 0, np.array([width, height, width, height], boxes.dtype))


def suppress_non_maxima(
    boxes: BoxArray,
    confidences: NDArray[np.floating],
    iou_threshold: float,
    class_ids: NDArray[np.integer] | None = None,
) -> NDArray[np.intp]:
    """Return the indices of the `boxes` that non-maximum suppression keeps, by descending confidence.

    If `class_ids` is given, each class is suppressed separately.
    """
    import cv2  # slow to import, and the commands that only edit labels never need it

    rectangles = np.hstack([boxes[:, :2], box_sizes(boxes)]).tolist()
    groups = [0] * len(boxes) if class_ids is None else class_ids.tolist()
    indices = cv2.dnn.NMSBoxesBatched(rectangles, confidences.tolist(), groups, 0, iou_threshold)
    return np.asarray(indices, np.intp)
