"""Editing rules for boxes: which edges move, staying inside the image, and object identity."""

from dataclasses import replace
from typing import TypeVar

from studio.dataset.boxes import box_iou, clip_corners, translate_corners
from studio.dataset.records import Box, Corners, Image
from studio.errors import StudioError

SAME_OBJECT_IOU = 0.5  # two boxes with at least this IoU are on the same object

Edges = tuple[bool, bool, bool, bool]  # which of left, top, right and bottom move
ALL_EDGES = (True, True, True, True)
_BoxT = TypeVar("_BoxT", bound=Box)


def with_corners(box: _BoxT, corners: Corners) -> _BoxT:
    x1, y1, x2, y2 = corners
    return replace(box, x1=x1, y1=y1, x2=x2, y2=y2)


def is_same_object(first: Box, second: Box) -> bool:
    """Return whether the boxes `first` and `second` mark the same object.

    If both have a track name, the names must be equal. Otherwise their IoU must be at least
    `SAME_OBJECT_IOU`.
    """
    if first.track and second.track:
        return first.track == second.track
    return box_iou(first.corners, second.corners) >= SAME_OBJECT_IOU


def shift_edges(corners: Corners, edges: Edges, dx: float, dy: float, image: Image) -> Corners:
    if edges == ALL_EDGES:
        return translate_corners(corners, dx, dy, image.width, image.height)
    x1, y1, x2, y2 = corners
    return x1 + dx * edges[0], y1 + dy * edges[1], x2 + dx * edges[2], y2 + dy * edges[3]


def clip_to_image(corners: Corners, image: Image) -> Corners | None:
    """Return `corners` sorted and clipped to the image, or None if the result is empty."""
    return clip_corners(corners, image.width, image.height)


def require_inside_image(corners: Corners, image: Image) -> Corners:
    if clipped_corners := clip_to_image(corners, image):
        return clipped_corners
    raise StudioError("A box needs a width and a height inside the image.")
