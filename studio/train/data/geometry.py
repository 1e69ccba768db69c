"""Geometric transforms of an image together with its boxes."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_area, box_max_side, crop_corners
from studio.train.data.samples import LabelledImage, Size, TrainingBox

PADDING_VALUE = 114
MIN_LABEL_PX = 3  # a label that is downscaled below this becomes an ignored box


def crop_region(
    source: LabelledImage, origin: Sequence[int], extent: Size, reflect: bool = False
) -> LabelledImage:
    """Return the crop of `source` with top left corner `origin` and size `extent`, with its boxes.

    The area outside `source` is a reflection of the image if `reflect` is true, and grey otherwise.
    """
    (left, top), (width, height), (source_width, source_height) = origin, extent, source.size
    image: NDArray = source.image[max(top, 0) : top + height, max(left, 0) : left + width]
    boxes = source.boxes
    if image.shape[:2] != (height, width):
        overhangs = -top, top + height - source_height, -left, left + width - source_width
        top_padding, bottom_padding, left_padding, right_padding = (
            max(overhang, 0) for overhang in overhangs
        )
        mode = cv2.BORDER_REFLECT if reflect else cv2.BORDER_CONSTANT
        image = cv2.copyMakeBorder(
            image, top_padding, bottom_padding, left_padding, right_padding, mode, value=[PADDING_VALUE] * 3
        )
        if reflect:
            boxes = _add_reflected_boxes(boxes, 0, [0] * (left < 0) + [source_width] * (right_padding > 0))
            boxes = _add_reflected_boxes(boxes, 1, [0] * (top < 0) + [source_height] * (bottom_padding > 0))
    cropped_boxes = []
    for corners, class_id, is_ignored, is_synthetic, visible_fraction in boxes:
        if cropped := crop_corners(corners, left, top, width, height):
            visible_fraction *= box_area(cropped[0]) / box_area(corners)
            cropped_boxes.append(
                TrainingBox(cropped[0], class_id, is_ignored or cropped[1], is_synthetic, visible_fraction)
            )
    return source.with_image(image, cropped_boxes)


def _add_reflected_boxes(boxes: list[TrainingBox], axis: int, borders: list[int]) -> list[TrainingBox]:
    """Return `boxes` plus their reflections in `borders`, which are coordinates on `axis`.

    The reflections are ignored boxes, so that they are not trained as background.
    """
    return boxes + [_mirror_box(box, axis, border, ignore=True) for border in borders for box in boxes]


def _mirror_box(box: TrainingBox, axis: int, position: float, ignore: bool = False) -> TrainingBox:
    x1, y1, x2, y2 = box.corners
    if axis == 0:
        return box.with_corners((2 * position - x2, y1, 2 * position - x1, y2), ignore)
    return box.with_corners((x1, 2 * position - y2, x2, 2 * position - y1), ignore)


def resize_to(source: LabelledImage, size: Size) -> LabelledImage:
    """Return `source` resampled to `size`, with antialiasing. Less than an output pixel may be cut off."""
    (width, height), (output_width, output_height) = source.size, size
    if size == (width, height):
        return source
    # OpenCV's area filter is fast only at a factor of 2, and bilinear resampling suffices below that.
    image: NDArray = source.image
    factor = 1
    while width >= 2 * output_width and height >= 2 * output_height:
        width, height, factor = width // 2, height // 2, 2 * factor
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    image = cv2.resize(
        image, size, interpolation=cv2.INTER_CUBIC if output_width > 1.3 * width else cv2.INTER_LINEAR
    )
    x_scale, y_scale = output_width / (width * factor), output_height / (height * factor)
    boxes = []
    for box in source.boxes:
        x1, y1, x2, y2 = box.corners
        corners = (
            x1 * x_scale,
            y1 * y_scale,
            min(x2 * x_scale, output_width),
            min(y2 * y_scale, output_height),
        )
        if corners[0] < corners[2] and corners[1] < corners[3]:
            boxes.append(box.with_corners(corners, x_scale < 1 and box_max_side(corners) < MIN_LABEL_PX))
    return source.with_image(image, boxes)


def flip_horizontally(source: LabelledImage) -> LabelledImage:
    centre = source.size[0] / 2
    return source.with_image(cv2.flip(source.image, 1), [_mirror_box(box, 0, centre) for box in source.boxes])


def build_mosaic(tiles: Sequence[LabelledImage]) -> LabelledImage:
    """Return a 2×2 mosaic of four square `tiles` of equal size, with their boxes."""
    side = tiles[0].size[0]
    image, boxes = np.empty((2 * side, 2 * side, 3), np.uint8), []
    for index, tile in enumerate(tiles):
        left, top = index % 2 * side, index // 2 * side
        image[top : top + side, left : left + side] = tile.image
        boxes += [box.translate(left, top) for box in tile.boxes]
    return LabelledImage(image, boxes, frozenset.intersection(*(tile.annotated_class_ids for tile in tiles)))
