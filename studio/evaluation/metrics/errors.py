"""Error analysis: the outcome of each label and detection at IoU 0.5, for any confidence threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_iou
from studio.dataset.records import BIRD, DRONE, Box, Corners, Detection
from studio.evaluation.metrics.matching import Matching
from studio.models.thresholds import Thresholds

MIN_CALIBRATION_LABELS = 5
CANDIDATE_THRESHOLDS = np.arange(2, 96) / 100
BACKGROUND, MISSED = "background", "missed"
_NO_MATCH = -1


@dataclass(frozen=True)
class DetectionError:
    """A missed label or a false alarm. `box_id` identifies the missed or misclassified label, if any."""

    image_id: int
    corners: Corners
    class_id: int
    caption: str
    box_id: int | None = None
    model_name: str | None = None  # set on the errors of a gallery


class ClassCounts(TypedDict):
    labels: int
    precision: float | None
    recall: float | None
    false_alarms: int
    false_alarms_per_1000_frames: float


class ErrorCounts(TypedDict):
    """The counts of an error analysis, in the JSON form that is stored and printed.

    `confidence` is the minimum of `thresholds`. `confusion` is indexed by actual, then by predicted class.
    """

    confidence: float
    thresholds: dict[str, float]
    classes: dict[str, ClassCounts]
    confusion: dict[str, dict[str, int]]
    birds: int
    birds_called_drones: int


class ErrorAnalysis:
    """Misses, false alarms and class confusions. `image_counts` has the images annotated for each class."""

    def __init__(self, matching: Matching, image_counts: Mapping[int, int]) -> None:
        self.classes = {
            class_id: name for class_id, name in matching.classes.items() if image_counts.get(class_id)
        }
        self._image_counts = image_counts
        self.labels = [
            (image_id, box) for image_id, boxes in matching.boxes.items() for box in boxes if not box.ignored
        ]
        self._label_classes = np.array([box.class_id for _, box in self.labels], int)
        # The confidence of the detection that matches each label.
        self.label_confidences = np.full(len(self.labels), -np.inf)
        label_indices = {(image_id, id(box)): index for index, (image_id, box) in enumerate(self.labels)}
        self._detections: list[tuple[int, Detection, Box | None]] = []
        rows, confused_label_keys = [], set[tuple[int, int, int]]()
        for image_id, class_id, detection, label in sorted(
            matching.iter_matches(), key=lambda match: -match[2].confidence
        ):
            if label:
                self.label_confidences[label_indices[image_id, id(label)]] = detection.confidence
            elif label := _find_confused_label(class_id, detection, matching.boxes[image_id]):
                # Each label is counted once as each other class.
                key = (image_id, id(label), class_id)
                label = None if key in confused_label_keys else label
                confused_label_keys.add(key)
            label_index = label_indices[image_id, id(label)] if label else _NO_MATCH
            self._detections.append((image_id, detection, label))
            rows.append((image_id, class_id, label.class_id if label else _NO_MATCH, label_index))
        # For each detection, most confident first: image id, predicted class, actual class and label index.
        self._image_ids, self._predicted_classes, self._actual_classes, self._label_indices = (
            np.array(rows, int).reshape(-1, 4).T
        )
        self._confidences = np.array([detection.confidence for _, detection, _ in self._detections])

    def get_ranked_detections(self, class_id: int) -> tuple[NDArray[np.int_], NDArray[np.bool_]]:
        """Return the image ids and correctness of a class's detections, in order of descending confidence."""
        is_of_class = self._predicted_classes == class_id
        return self._image_ids[is_of_class], self._actual_classes[is_of_class] == class_id

    def compute_precision_recall_curve(self, class_id: int) -> tuple[list[float], list[float]]:
        """Return recall and precision at up to 200 descending confidence thresholds."""
        is_correct = self.get_ranked_detections(class_id)[1]
        label_count = (self._label_classes == class_id).sum()
        hit_counts = np.cumsum(is_correct)
        # Each hit and the detection before it are vertices of the curve.
        vertices = np.flatnonzero(is_correct | np.append(is_correct[1:], True)[: len(is_correct)])
        ranks = vertices[np.linspace(0, len(vertices) - 1, min(len(vertices), 200)).round().astype(int)]
        return (hit_counts[ranks] / max(label_count, 1)).tolist(), (hit_counts[ranks] / (ranks + 1)).tolist()

    def select_thresholds(self) -> dict[str, float]:
        """Return the confidence threshold with the best F1 score for each class, by class name.

        A class with fewer than `MIN_CALIBRATION_LABELS` labels or no correct detection is omitted.
        """
        thresholds_by_class = {}
        for class_id, name in self.classes.items():
            is_of_class = self._predicted_classes == class_id
            label_count = (self._label_classes == class_id).sum()
            hit_counts = np.append(0, np.cumsum(self._actual_classes[is_of_class] == class_id))
            kept_counts = np.searchsorted(-self._confidences[is_of_class], -CANDIDATE_THRESHOLDS, "right")
            if label_count >= MIN_CALIBRATION_LABELS and hit_counts[kept_counts].any():
                f1 = 2 * hit_counts[kept_counts] / (kept_counts + label_count)
                # The middle of equally good thresholds leaves the widest margin for new images.
                best_thresholds = CANDIDATE_THRESHOLDS[f1 == f1.max()]
                thresholds_by_class[name] = float(best_thresholds[len(best_thresholds) // 2])
        return thresholds_by_class

    def _expand_thresholds(self, thresholds: Thresholds, class_ids: NDArray[np.int_]) -> NDArray[np.float64]:
        values = {class_id: thresholds.get_threshold(name) for class_id, name in self.classes.items()}
        return np.array([values[class_id] for class_id in class_ids.tolist()], float)

    def get_detected_mask(self, thresholds: Thresholds) -> NDArray[np.bool_]:
        """Return whether each of `labels` is detected as its actual class at `thresholds`."""
        return self.label_confidences >= self._expand_thresholds(thresholds, self._label_classes)

    def count_errors(self, thresholds: Thresholds) -> ErrorCounts:
        """Count the hits, false alarms and class confusions among the detections that reach `thresholds`."""
        is_kept = self._confidences >= self._expand_thresholds(thresholds, self._predicted_classes)
        is_undetected = np.ones(len(self.labels), bool)
        is_undetected[self._label_indices[is_kept & (self._actual_classes != _NO_MATCH)]] = False
        by_class = thresholds.get_thresholds(self.classes.values())
        predicted_classes, actual_classes = self._predicted_classes[is_kept], self._actual_classes[is_kept]
        confusion: dict[str, dict[str, int]] = {}
        for actual_id, actual_name in (*self.classes.items(), (_NO_MATCH, BACKGROUND)):
            confusion[actual_name] = {
                name: int(((actual_classes == actual_id) & (predicted_classes == predicted_id)).sum())
                for predicted_id, name in self.classes.items()
            }
            if actual_id != _NO_MATCH:
                confusion[actual_name][MISSED] = int(is_undetected[self._label_classes == actual_id].sum())
        classes: dict[str, ClassCounts] = {}
        for class_id, name in self.classes.items():
            label_count = int((self._label_classes == class_id).sum())
            detection_count = int((predicted_classes == class_id).sum())
            hit_count = int(((predicted_classes == class_id) & (actual_classes == class_id)).sum())
            false_alarm_count = detection_count - hit_count
            classes[name] = {
                "labels": label_count,
                "precision": hit_count / detection_count if detection_count else None,
                "recall": hit_count / label_count if label_count else None,
                "false_alarms": false_alarm_count,
                "false_alarms_per_1000_frames": 1000 * false_alarm_count / self._image_counts[class_id],
            }
        return {
            "confidence": min(by_class.values(), default=thresholds.default),
            "thresholds": by_class,
            "classes": classes,
            "confusion": confusion,
            "birds": int((self._label_classes == BIRD).sum()),
            "birds_called_drones": int(((actual_classes == BIRD) & (predicted_classes == DRONE)).sum()),
        }

    def list_misses(self, thresholds: Thresholds, max_count: int) -> list[DetectionError]:
        """Return up to `max_count` labels that are missed at `thresholds`, largest first."""
        missed_labels = [self.labels[index] for index in np.flatnonzero(~self.get_detected_mask(thresholds))]
        return [
            DetectionError(
                image_id,
                box.corners,
                box.class_id,
                f"{self.classes[box.class_id]}, {box.size:.0f} px",
                box.id,
            )
            for image_id, box in sorted(missed_labels, key=lambda label: -label[1].size)[:max_count]
        ]

    def list_false_alarms(self, thresholds: Thresholds, max_count: int) -> list[DetectionError]:
        """Return up to `max_count` false alarms that reach `thresholds`, most confident first."""
        errors = []
        is_kept = self._confidences >= self._expand_thresholds(thresholds, self._predicted_classes)
        for index in np.flatnonzero(is_kept & (self._predicted_classes != self._actual_classes))[:max_count]:
            (image_id, detection, label) = self._detections[index]
            class_id = int(self._predicted_classes[index])
            caption = f"{self.classes[class_id]} {detection.confidence:.2f}"
            confusion_text = f", actual {self.classes[label.class_id]}" if label else ""
            errors.append(
                DetectionError(
                    image_id,
                    detection.corners,
                    class_id,
                    caption + confusion_text,
                    label.id if label else None,
                )
            )
        return errors


def _find_confused_label(class_id: int, detection: Detection, boxes: Sequence[Box]) -> Box | None:
    other_labels = (box for box in boxes if box.class_id != class_id and not box.ignored)
    return next((box for box in other_labels if box_iou(box.corners, detection.corners) >= 0.5), None)
