"""Adapters that give other programs' ONNX exports the input and output of a `Network`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray
from studio.inference.runtime import Network

OutputArray = NDArray[np.float32]

MAX_OVERLAP_PX = 128
_PADDING_VALUE = 114  # as in Ultralytics' training
_EDGE_MARGIN_PX = 2
_MIN_LARGE_BOX_FRACTION = 0.75  # of the overlap


def convert_detection_rows(rows: OutputArray, class_count: int) -> OutputArray:
    """Return the raw output for `rows` of (x1, y1, x2, y2, score, class), from an end-to-end head or NMS."""
    top_left, bottom_right = rows[..., :2], rows[..., 2:4]
    scores = rows[..., 4:5] * (rows[..., 5:6].round() == np.arange(class_count))
    return np.concatenate([(top_left + bottom_right) / 2, bottom_right - top_left, scores], axis=2).mT


def convert_objectness_rows(rows: OutputArray, class_count: int) -> OutputArray:
    """Return the raw output for the original YOLOv5's `rows` of centre, size, objectness and class scores."""
    return np.concatenate([rows[..., :4], rows[..., 4:5] * rows[..., 5 : 5 + class_count]], axis=2).mT


@dataclass(frozen=True)
class ConvertedNetwork:
    """`network`, with `convert_output` applied to its output and `class_count`."""

    network: Network
    convert_output: Callable[[OutputArray, int], OutputArray]
    class_count: int

    @property
    def stride(self) -> int:
        return self.network.stride

    def predict(self, images: ImageArray) -> OutputArray:
        return self.convert_output(self.network.predict(images), self.class_count)


@dataclass(frozen=True)
class _Span:
    """A tile's extent along one axis. It reports the boxes whose centres are in `core`."""

    start: int
    end: int
    core: tuple[float, float]
    image_side: int

    def mask_complete_boxes(self, centres: OutputArray, sides: OutputArray) -> NDArray[np.bool_]:
        """Mask the boxes that are centred in `core`, and that no edge inside the image cuts."""
        return (
            (centres >= self.core[0])
            & (centres < self.core[1])
            & ((self.start == 0) | (centres - sides / 2 > self.start + _EDGE_MARGIN_PX))
            & ((self.end >= self.image_side) | (centres + sides / 2 < self.end - _EDGE_MARGIN_PX))
        )


@dataclass(frozen=True)
class TiledNetwork:
    """Runs `network`, whose input is exactly `height` × `width`, on images of any size.

    A smaller image is padded. A larger one is covered by overlapping tiles at full resolution, so that small
    targets keep their pixels, and is also downscaled to one tile for the targets that exceed the overlap.
    """

    network: Network
    height: int
    width: int

    @property
    def stride(self) -> int:
        return self.network.stride

    @property
    def overlap_px(self) -> int:
        return min(MAX_OVERLAP_PX, min(self.height, self.width) // 2)

    def predict(self, images: ImageArray) -> OutputArray:
        return np.stack([self._predict_image(image) for image in images])

    def _predict_image(self, image: ImageArray) -> OutputArray:
        height, width = image.shape[:2]
        outputs = []
        for rows, columns in product(
            self._list_spans(height, self.height), self._list_spans(width, self.width)
        ):
            output = self._predict_tile(image[rows.start : rows.end, columns.start : columns.end])
            output[0] += columns.start
            output[1] += rows.start
            output[4:] *= columns.mask_complete_boxes(*output[0:3:2]) & rows.mask_complete_boxes(
                *output[1:4:2]
            )
            outputs.append(output)
        if (factor := max(height / self.height, width / self.width)) > 1:
            size = [max(round(side / factor), 1) for side in (width, height)]
            output = self._predict_tile(np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA)))
            output[:4] *= factor
            output[4:] *= output[2:4].max(axis=0) > _MIN_LARGE_BOX_FRACTION * self.overlap_px
            outputs.append(output)
        return np.concatenate(outputs, axis=1)

    def _list_spans(self, image_side: int, tile_side: int) -> list[_Span]:
        last_start = max(image_side - tile_side, 0)
        starts = [*range(0, last_start, tile_side - self.overlap_px), last_start]
        boundaries = [0, *((start + tile_side + next_start) / 2 for start, next_start in pairwise(starts))]
        cores = pairwise([*boundaries, image_side])
        return [
            _Span(start, start + tile_side, core, image_side)
            for start, core in zip(starts, cores, strict=True)
        ]

    def _predict_tile(self, tile: ImageArray) -> OutputArray:
        padded = np.full((1, self.height, self.width, 3), _PADDING_VALUE, np.uint8)
        padded[0, : tile.shape[0], : tile.shape[1]] = tile
        return self.network.predict(padded)[0]
