"""Matching of detections with labels, and precision, recall and mAP, computed by pycocotools."""

import io
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from studio.dataset.records import Box, Corners, Detection
from studio.models.thresholds import Thresholds

UNBOUNDED = 1e9
MAX_DETECTIONS = 100  # for each image and class
_STDOUT_LOCK = threading.Lock()  # pycocotools prints, and all threads share one standard output


@dataclass(frozen=True)
class Metrics:
    """Detection metrics. Precision and recall are at IoU 0.5 and at each class's confidence threshold."""

    precision: float
    recall: float
    map50: float
    map50_95: float
    labels: int

    def to_dict(self) -> dict[str, Any]:
        return {
            "precision": self.precision,
            "recall": self.recall,
            "map50": self.map50,
            "map50_95": self.map50_95,
            "labels": self.labels,
        }


def average_metrics(class_metrics: Mapping[str, Metrics]) -> Metrics:
    """Return the unweighted mean over classes, with the total label count."""
    rows = np.array(
        [
            [metrics.precision, metrics.recall, metrics.map50, metrics.map50_95]
            for metrics in class_metrics.values()
        ]
    )
    precision, recall, map50, map50_95 = rows.mean(axis=0).tolist()
    return Metrics(
        precision, recall, map50, map50_95, sum(metrics.labels for metrics in class_metrics.values())
    )


class Matching:
    """Detections matched with labels, on the images whose ids are the keys of `boxes`.

    An ignored box is a COCO crowd region: it is never a miss, and detections of its class on it are ignored.
    A label that fails `label_filter`, or whose longer side is outside `size_range`, is never a miss, and the
    one detection that matches it is ignored.
    """

    def __init__(
        self,
        boxes: Mapping[int, Sequence[Box]],
        detections: Mapping[int, Sequence[Detection]],
        classes: Mapping[int, str],
        size_range: tuple[float, float] = (0, UNBOUNDED),
        label_filter: Callable[[Box], bool] = lambda _: True,
        thresholds: Thresholds | None = None,
    ) -> None:
        self.boxes, self.classes, self.thresholds = boxes, classes, thresholds or Thresholds()
        class_ids = {name.casefold(): class_id for class_id, name in classes.items()}
        self._ground_truth = [(image_id, box) for image_id in boxes for box in boxes[image_id]]
        self._detections = [
            (image_id, class_ids[detection.class_name.casefold()], detection)
            for image_id in boxes
            for detection in detections[image_id]
            if detection.class_name.casefold() in class_ids
        ]
        label_annotations = [
            _build_annotation(image_id, box.class_id, box.corners)
            | {"iscrowd": box.ignored}
            | ({} if label_filter(box) else {"area": -1})
            for image_id, box in self._ground_truth
        ]
        detection_annotations = [
            _build_annotation(image_id, class_id, detection.corners) | {"score": detection.confidence}
            for image_id, class_id, detection in self._detections
        ]
        with _STDOUT_LOCK, redirect_stdout(io.StringIO()):
            self._evaluator = COCOeval(
                _build_coco(label_annotations, boxes, classes),
                _build_coco(detection_annotations, boxes, classes),
                "bbox",
            )
            self._evaluator.params.areaRng = [[size_range[0], np.nextafter(size_range[1], 0)]]
            self._evaluator.params.maxDets = [MAX_DETECTIONS]
            self._evaluator.evaluate()

    def compute_metrics(self, image_ids: Collection[int] | None = None) -> dict[str, Metrics]:
        """Return metrics by class name, on `image_ids` or all images. Classes without labels are omitted."""
        evaluator = copy(self._evaluator)
        if image_ids is not None:
            evaluator.evalImgs = [
                match if match and match["image_id"] in image_ids else None for match in evaluator.evalImgs
            ]
        with _STDOUT_LOCK, redirect_stdout(io.StringIO()):
            evaluator.accumulate()
        class_metrics = {}
        for class_index, class_id in enumerate(evaluator.params.catIds):
            matches = [match for match in evaluator.evalImgs if match and match["category_id"] == class_id]
            if label_count := sum(int((match["gtIgnore"] == 0).sum()) for match in matches):
                curves = evaluator.eval["precision"][:, :, class_index, 0, 0]
                name = self.classes[class_id]
                rates = _compute_precision_recall(matches, label_count, self.thresholds.get_threshold(name))
                class_metrics[name] = Metrics(
                    *rates, float(curves[0].mean()), float(curves.mean()), label_count
                )
        return class_metrics

    def iter_matches(self) -> Iterator[tuple[int, int, Detection, Box | None]]:
        """Yield (image id, class id, detection, label or None) for each counted detection at IoU 0.5."""
        for result in filter(None, self._evaluator.evalImgs):
            for detection_id, label_id, is_ignored in zip(
                result["dtIds"], result["dtMatches"][0], result["dtIgnore"][0], strict=True
            ):
                if not is_ignored:
                    image_id, class_id, detection = self._detections[detection_id - 1]
                    yield (
                        image_id,
                        class_id,
                        detection,
                        self._ground_truth[int(label_id) - 1][1] if label_id else None,
                    )


def compute_signed_max_side(corners: Corners) -> float:
    """Return the longer side of the box `corners`, or -1 if its area is negative.

    pycocotools ignores a box whose size is -1.
    """
    width, height = corners[2] - corners[0], corners[3] - corners[1]
    return max(abs(width), abs(height)) if width * height >= 0 else -1


def _build_annotation(image_id: int, class_id: int, corners: Corners) -> dict[str, Any]:
    x1, y1, x2, y2 = corners
    # pycocotools reads "area" only to assign boxes to size ranges, so it is set to the longer side.
    bbox = [x1, y1, x2 - x1, y2 - y1]
    return {
        "image_id": image_id,
        "category_id": class_id,
        "bbox": bbox,
        "area": compute_signed_max_side(corners),
    }


def _build_coco(
    annotations: list[dict[str, Any]], images: Mapping[int, Any], classes: Mapping[int, str]
) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in images],
        "categories": [{"id": class_id} for class_id in classes],
        "annotations": [
            {"id": annotation_id, **annotation}
            for annotation_id, annotation in enumerate(annotations, start=1)
        ],
    }
    coco.createIndex()
    return coco


def _compute_precision_recall(
    matches: list[dict[str, Any]], label_count: int, threshold: float
) -> tuple[float, float]:
    is_counted = np.concatenate([match["dtIgnore"][0] for match in matches]) == 0
    is_counted &= np.concatenate([match["dtScores"] for match in matches]) >= threshold
    hit_count = int((np.concatenate([match["dtMatches"][0] for match in matches])[is_counted] > 0).sum())
    return hit_count / max(int(is_counted.sum()), 1), hit_count / label_count
