"""Features of a label or an unlabelled detection, from appearance, neighbouring frames and a model."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from studio.dataset.boxes import box_centre, box_ioa, box_iou, box_max_side
from studio.dataset.records import Box, Corners, Detection, Image
from studio.review.geometry import SAME_OBJECT_IOU, clip_to_image
from studio.review.label_issues.classifiers import Features

MIN_CONFIDENCE = 0.004  # detections below it are discarded
MIN_UNLABELLED_CONFIDENCE = 0.02
MAX_UNLABELLED_DETECTIONS = 3  # per image
BACKGROUND, MISPLACED, FIRST_CLASS = range(3)  # appearance categories; the classes follow


@dataclass(frozen=True)
class ClassDetection:
    corners: Corners
    class_id: int
    confidence: float


@dataclass(frozen=True)
class AppearanceScores:
    """A region's classifier score for each category, and its saliency."""

    category_scores: Sequence[float]
    saliency: float

    def get_class_score(self, class_id: int) -> float:
        return self.category_scores[FIRST_CLASS + class_id]

    def get_best_other_class(self, class_id: int) -> int:
        return max(
            (other_id for other_id in range(len(self.category_scores) - FIRST_CLASS) if other_id != class_id),
            key=self.get_class_score,
        )


def convert_detections(
    detections: Sequence[Detection], image: Image, class_ids: Mapping[str, int]
) -> list[ClassDetection]:
    """Return `detections` with ids from `class_ids`, clipped to `image`, by descending confidence.

    Detections of an unknown class or below `MIN_CONFIDENCE` are dropped.
    """
    results = (
        ClassDetection(corners, class_ids[name], candidate.confidence)
        for candidate in detections
        if candidate.confidence >= MIN_CONFIDENCE
        and (name := candidate.class_name.casefold()) in class_ids
        and (corners := clip_to_image(candidate.corners, image))
    )
    return sorted(results, key=lambda candidate: -candidate.confidence)


@dataclass
class ImageContext:
    """An image with its boxes, its neighbouring frames' labels, and its `detections` if a model ran."""

    image: Image
    boxes: list[Box]
    neighbour_labels: list[list[Box]]
    detections: list[ClassDetection] | None
    annotated_classes: set[int]

    @cached_property
    def labels(self) -> list[Box]:
        return [box for box in self.boxes if not box.ignored]

    @property
    def is_unexpectedly_empty(self) -> bool:
        """Return whether this unreviewed image has no box although its neighbouring frames all have labels.

        There must be at least three such frames, and labels from the simulator do not count.
        """
        if self.boxes or self.image.status != "unreviewed" or len(self.neighbour_labels) <= 2:
            return False
        return all(any(box.origin != "simulator" for box in boxes) for boxes in self.neighbour_labels)

    @cached_property
    def unlabelled_detections(self) -> list[ClassDetection]:
        """Return the most confident detections that overlap no box, at most one per object."""
        results: list[ClassDetection] = []
        for candidate in self.detections or ():
            if candidate.confidence < MIN_UNLABELLED_CONFIDENCE or len(results) == MAX_UNLABELLED_DETECTIONS:
                break
            occupied_regions = [*(box.corners for box in self.boxes), *(other.corners for other in results)]
            if not any(_is_contained(candidate.corners, corners) for corners in occupied_regions):
                results.append(candidate)
        return [candidate for candidate in results if candidate.class_id in self.annotated_classes]

    def find_matches(self, corners: Corners) -> list[ClassDetection]:
        return [
            candidate
            for candidate in self.detections or ()
            if box_iou(candidate.corners, corners) >= SAME_OBJECT_IOU
        ]

    def find_nearby(self, corners: Corners, replaced: Box | None) -> ClassDetection | None:
        """Return the most confident detection of similar size near `corners` that matches no box, or None.

        The box `replaced` is excluded from that comparison.
        """
        size, centre = box_max_side(corners), box_centre(corners)
        other_boxes = [box for box in self.boxes if box is not replaced]
        for candidate in self.detections or ():
            if (
                abs(box_centre(candidate.corners) - centre) < 2 * size
                and 0.6 < box_max_side(candidate.corners) / size < 1.6
                and box_iou(candidate.corners, corners) < SAME_OBJECT_IOU
                and not any(box_iou(candidate.corners, box.corners) >= SAME_OBJECT_IOU for box in other_boxes)
            ):
                return candidate
        return None

    def compute_label_features(
        self, corners: Corners, class_id: int, appearance: AppearanceScores, replaced: Box | None
    ) -> Features:
        """Return the features of a label of `class_id` at `corners`.

        `replaced` is the existing box that this label substitutes, or None for an additional label.
        """
        other_labels = [box for box in self.labels if box is not replaced]
        features = self._compute_shared_features(corners, class_id, appearance, other_labels)
        if self.detections is None:
            return features
        matches, nearby_detection = self.find_matches(corners), self.find_nearby(corners, replaced)
        pairs = [(candidate.confidence, box_iou(candidate.corners, corners)) for candidate in self.detections]
        best_pair = max(pairs, key=lambda candidate: candidate[0] * min(candidate[1], 0.3), default=(0, 0))
        return features | {
            "match_confidence": _scale_confidence(
                max((candidate.confidence for candidate in matches), default=0)
            ),
            "same_class_confidence": _scale_confidence(
                max((match.confidence for match in matches if match.class_id == class_id), default=0)
            ),
            "other_class_confidence": _scale_confidence(
                max((match.confidence for match in matches if match.class_id != class_id), default=0)
            ),
            "nearby_confidence": _scale_confidence(nearby_detection.confidence if nearby_detection else 0),
            "best_match_iou": best_pair[1],
            "max_iou": max((iou for _, iou in pairs), default=0),
        }

    def compute_detection_features(
        self, detection: ClassDetection, appearance: AppearanceScores, removed: Box | None
    ) -> Features:
        """Return the features of `detection` as a missing label, treating the box `removed` as absent."""
        other_labels = [box for box in self.labels if box is not removed]
        other_detections = (
            candidate
            for candidate in self.detections or ()
            if not _is_contained(candidate.corners, detection.corners)
        )
        unmatched_detections = (
            candidate
            for candidate in other_detections
            if not any(_is_contained(candidate.corners, box.corners) for box in other_labels)
        )
        return self._compute_shared_features(
            detection.corners, detection.class_id, appearance, other_labels
        ) | {
            "match_confidence": _scale_confidence(detection.confidence),
            "confidence": detection.confidence,
            "unmatched_confidence": _scale_confidence(
                next((candidate.confidence for candidate in unmatched_detections), 0)
            ),
        }

    def _compute_shared_features(
        self, corners: Corners, class_id: int, appearance: AppearanceScores, others: list[Box]
    ) -> Features:
        context_boxes = [*others, *(box for boxes in self.neighbour_labels for box in boxes)]
        same_class_count = sum(box.class_id == class_id for box in context_boxes)
        size = math.log(box_max_side(corners))
        features = {
            "class_score": appearance.get_class_score(class_id),
            "other_class_score": appearance.get_class_score(appearance.get_best_other_class(class_id)),
            "background_score": appearance.category_scores[BACKGROUND],
            "misplaced_score": appearance.category_scores[MISPLACED],
            "saliency": appearance.saliency,
            "class_frequency": math.log(
                (same_class_count + 0.5) / (len(context_boxes) - same_class_count + 0.5)
            )
            / 3,
            "size_deviation": min(
                min((abs(size - math.log(box.size)) for box in context_boxes), default=0.3), 1
            ),
            "is_only_label": float(not others),
        }
        if self.neighbour_labels:
            # The fraction of neighbouring frames that match this label count with the box, and without.
            counts = [len(boxes) for boxes in self.neighbour_labels]
            features["count_match_with"] = statistics.fmean(count > len(others) for count in counts)
            features["count_match_without"] = statistics.fmean(count == len(others) for count in counts)
        return features


def _scale_confidence(confidence: float) -> float:
    """Return `confidence` on a logarithmic scale from 0 to 1, which spreads out low values."""
    return 1 - math.log(max(confidence, MIN_CONFIDENCE)) / math.log(MIN_CONFIDENCE)


def _is_contained(first: Corners, second: Corners) -> bool:
    return max(box_ioa(first, second), box_ioa(second, first)) > 0.4
