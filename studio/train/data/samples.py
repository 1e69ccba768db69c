"""Training samples on disk, and labelled images in memory.

Boxes are Python tuples, because a crop has a few of them, and a NumPy call costs more than the arithmetic.
"""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray, read_image
from studio.dataset.records import Box, Corners

MASK_STRIDE_PX = 4  # the finest stride of any model
IGNORED_MARGIN_PX = 6  # the cells around a tiny target also predict it

Size = tuple[int, int]  # width and height


class TrainingBox(NamedTuple):
    corners: Corners
    class_id: int
    ignored: bool = False
    synthetic: bool = False
    visible_fraction: float = 1

    @classmethod
    def from_box(cls, box: Box) -> Self:
        return cls(
            box.corners, box.class_id, box.ignored, box.origin == "simulator", box.visible_fraction or 1
        )

    def with_corners(self, corners: Corners, ignore: bool = False) -> "TrainingBox":
        """Return the box at `corners`. It is ignored if it was already, or if `ignore` is true."""
        return TrainingBox(
            corners, self.class_id, self.ignored or ignore, self.synthetic, self.visible_fraction
        )

    def translate(self, dx: float, dy: float) -> "TrainingBox":
        x1, y1, x2, y2 = self.corners
        return self.with_corners((x1 + dx, y1 + dy, x2 + dx, y2 + dy))


@dataclass(frozen=True)
class TrainingSample:
    """An image file with its boxes and its sampling `weight`.

    Only the classes in `annotated_class_ids` are fully labelled.
    """

    path: Path
    boxes: Sequence[Box]
    annotated_class_ids: Collection[int]
    weight: float = 1


class LabelledImage(NamedTuple):
    """A decoded sample, or a crop of one."""

    image: ImageArray
    boxes: list[TrainingBox]
    annotated_class_ids: frozenset[int]

    @classmethod
    def read(cls, sample: TrainingSample) -> Self:
        boxes = [*map(TrainingBox.from_box, sample.boxes)]
        return cls(read_image(sample.path), boxes, frozenset(sample.annotated_class_ids))

    @property
    def size(self) -> Size:
        height, width, _ = self.image.shape
        return width, height

    @property
    def labels(self) -> list[TrainingBox]:
        return [box for box in self.boxes if not box.ignored]

    def with_image(self, image: NDArray, boxes: list[TrainingBox] | None = None) -> "LabelledImage":
        """Return a copy with `image`, and with `boxes` if they are given."""
        return LabelledImage(image, self.boxes if boxes is None else boxes, self.annotated_class_ids)

    def build_loss_mask(self, class_count: int) -> NDArray[np.bool_]:
        """Return a boolean mask of shape (`class_count`, rows, columns) that selects where the loss applies.

        It is False for a class that is not annotated, and around an ignored box of that class.
        """
        width, height = self.size
        mask = np.zeros((class_count, height // MASK_STRIDE_PX, width // MASK_STRIDE_PX), bool)
        for class_id in self.annotated_class_ids:
            mask[class_id] = True
        # Labels come last, so that they take precedence.
        for corners, class_id, is_ignored, _, _ in sorted(self.boxes, key=lambda box: not box.ignored):
            left, top = (max(int((low - IGNORED_MARGIN_PX) / MASK_STRIDE_PX), 0) for low in corners[:2])
            right, bottom = (math.ceil((high + IGNORED_MARGIN_PX) / MASK_STRIDE_PX) for high in corners[2:])
            mask[class_id, top:bottom, left:right] = not is_ignored
        return mask


def stack_corners(boxes: Sequence[TrainingBox]) -> NDArray[np.float32]:
    return np.array([box.corners for box in boxes], np.float32).reshape(-1, 4)


class SampleTable:
    """Training samples in a few arrays, which the loader's worker processes share.

    A forked process gets its own copy of each memory page on which it touches a Python object.
    """

    def __init__(self, samples: Sequence[TrainingSample]) -> None:
        self.weights = np.array([sample.weight for sample in samples], float)
        self._paths = np.array([os.fsencode(sample.path) for sample in samples])
        self._box_offsets = np.cumsum([0, *(len(sample.boxes) for sample in samples)])
        boxes = (TrainingBox.from_box(box) for sample in samples for box in sample.boxes)
        values = chain.from_iterable((*box.corners, *box[1:]) for box in boxes)
        self._box_rows = np.fromiter(values, np.float32).reshape(-1, 8)
        set_indices: dict[frozenset[int], int] = {}
        self._class_set_indices = np.array(
            [
                set_indices.setdefault(frozenset(item.annotated_class_ids), len(set_indices))
                for item in samples
            ]
        )
        self._class_sets = list(set_indices)

    def __len__(self) -> int:
        return len(self._paths)

    def read(self, index: int) -> LabelledImage:
        rows = self._box_rows[self._box_offsets[index] : self._box_offsets[index + 1]].tolist()
        boxes = [
            TrainingBox((x1, y1, x2, y2), int(class_id), bool(ignored), bool(synthetic), visible_fraction)
            for x1, y1, x2, y2, class_id, ignored, synthetic, visible_fraction in rows
        ]
        image = read_image(Path(os.fsdecode(self._paths[index])))
        return LabelledImage(image, boxes, self._class_sets[self._class_set_indices[index]])
