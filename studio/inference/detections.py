"""Detections as columns of arrays, which the inference stages exchange."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import BoxArray, box_sizes, clip_boxes
from studio.dataset.records import Detection


@dataclass(frozen=True)
class DetectionArray:
    boxes: BoxArray
    confidences: NDArray[np.floating]
    class_ids: NDArray[np.integer]

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: NDArray[np.integer | np.bool_] | np.bool_ | slice) -> Self:
        return type(self)(self.boxes[index], self.confidences[index], self.class_ids[index])

    @classmethod
    def concatenate(cls, arrays: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([array.boxes for array in arrays]),
            np.concatenate([array.confidences for array in arrays]),
            np.concatenate([array.class_ids for array in arrays]),
        )

    def clip_to_image(self, width: int, height: int) -> Self:
        """Return the detections with boxes clipped to `width` × `height`, omitting those wholly outside."""
        clipped_detections = replace(self, boxes=clip_boxes(self.boxes, width, height))
        return clipped_detections[(box_sizes(clipped_detections.boxes) > 0).all(axis=1)]

    def to_records(self, class_names: Mapping[int, str]) -> list[Detection]:
        corners = self.boxes.astype(float).round(2).tolist()
        rows = zip(self.class_ids.tolist(), self.confidences.tolist(), corners, strict=True)
        return [
            Detection(class_names[class_id], round(confidence, 6), tuple(box))
            for class_id, confidence, box in rows
        ]
