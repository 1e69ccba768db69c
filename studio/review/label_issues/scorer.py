"""Scoring labels with classifiers that are trained on a sample of the dataset.

Synthetic errors of each kind are generated from the sample's labels. Classifying them against the real
labels gives each feature a weight for this dataset and detector.
"""

import cmath
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from studio.dataset.boxes import box_iou, translate_corners
from studio.dataset.records import Box, Corners
from studio.review.label_issues.appearance import FloatArray, get_saliency
from studio.review.label_issues.classifiers import (
    Features,
    KernelRidgeClassifier,
    LogisticRegression,
    sigmoid,
)
from studio.review.label_issues.features import (
    BACKGROUND,
    FIRST_CLASS,
    MIN_UNLABELLED_CONFIDENCE,
    MISPLACED,
    AppearanceScores,
    ClassDetection,
    ImageContext,
)
from studio.review.label_issues.findings import Finding

MAX_LABELS_PER_IMAGE = 6  # so that a flock does not dominate the training set
PRIOR_LOG_ODDS = -4.5  # that a given label has a given kind of error
HIGH_CONFIDENCE = 0.5
MIN_DISAGREEMENT_SCORE = 0.005  # for a confident detection that contradicts the labels

# By error kind and feature name.
_PRIOR_WEIGHTS: dict[str, dict[str, float]] = {
    "class": {
        "": 0,
        "class_score": -4,
        "other_class_score": 4,
        "class_frequency": -2,
        "same_class_confidence": -4,
        "other_class_confidence": 4,
    },
    "position": {
        "": 0,
        "class_score": -3,
        "other_class_score": -2,
        "background_score": 0,
        "misplaced_score": 4,
        "saliency": -1.5,
        "match_confidence": -3,
        "nearby_confidence": 4,
        "best_match_iou": -2,
        "max_iou": -2,
    },
    "empty": {
        "": 1,
        "class_score": -3,
        "other_class_score": -2,
        "background_score": 4,
        "misplaced_score": 0,
        "saliency": -2,
        "class_frequency": -1,
        "size_deviation": 1,
        "is_only_label": -1,
        "count_match_with": -1,
        "count_match_without": 1,
        "match_confidence": -4,
        "best_match_iou": -2,
        "max_iou": -2,
    },
    "missing": {
        "": -5,
        "class_score": 4,
        "other_class_score": 1,
        "background_score": -3,
        "misplaced_score": -1,
        "saliency": 0.5,
        "class_frequency": 1,
        "size_deviation": -1,
        "is_only_label": 0,
        "count_match_with": 1,
        "count_match_without": -1,
        "match_confidence": 5,
        "confidence": 4,
        "unmatched_confidence": -1,
    },
}


@dataclass(frozen=True)
class Example:
    """A region used for training. `box` is the label at this region, or the label it was generated from."""

    role: Literal["label", "position", "empty", "labelled detection", "unlabelled detection"]
    corners: Corners
    box: Box | None = None
    detection: ClassDetection | None = None


def list_scored_regions(context: ImageContext) -> list[Corners]:
    return [
        *(box.corners for box in context.labels),
        *(candidate.corners for candidate in context.unlabelled_detections),
    ]


def generate_examples(context: ImageContext, size_templates: Sequence[Box]) -> list[Example]:
    """Return training examples for `context`: its scored regions, followed by synthetic errors.

    Synthetic boxes on empty background take their sizes from `size_templates`.
    """
    rng, image = random.Random(context.image.fingerprint), context.image
    examples = [Example("label", box.corners, box) for box in context.labels]
    examples += [
        Example("unlabelled detection", candidate.corners, detection=candidate)
        for candidate in context.unlabelled_detections
    ]
    for box in context.labels[:MAX_LABELS_PER_IMAGE]:
        shift = cmath.rect(rng.uniform(0.4, 1.1), rng.uniform(0, 2 * cmath.pi))
        corners = translate_corners(
            box.corners, shift.real * box.width, shift.imag * box.height, image.width, image.height
        )
        if all(box_iou(corners, other.corners) < 0.5 for other in context.boxes):
            examples.append(Example("position", corners, box))
        if matching_detections := context.find_matches(box.corners):
            examples.append(
                Example("labelled detection", matching_detections[0].corners, box, matching_detections[0])
            )
    for template in rng.sample(size_templates, min(2, len(size_templates))):
        width, height = min(template.width, image.width), min(template.height, image.height)
        x, y = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
        if not any(box_iou((x, y, x + width, y + height), box.corners) for box in context.boxes):
            examples.append(Example("empty", (x, y, x + width, y + height), template))
    return examples


TrainingImage = tuple[ImageContext, list[Example], FloatArray]  # the array has a descriptor per example


class LabelIssueScorer:
    """Scores labels and detections for errors, with classifiers trained on `training_images`.

    `held_out_scores` has the leave-one-image-out appearance scores of those images, by image id.
    `empty_fraction` is the fraction of sampled images for which `is_unexpectedly_empty` holds.
    """

    def __init__(
        self, training_images: Sequence[TrainingImage], classes: Mapping[int, str], empty_fraction: float
    ) -> None:
        self._classes = classes
        examples = [
            (context, example) for context, image_examples, _ in training_images for example in image_examples
        ]
        descriptors = np.vstack([rows for *_, rows in training_images])
        categories = [_get_category(example) for _, example in examples]
        images = [context.image.id for context, _ in examples]
        self._classifier = KernelRidgeClassifier(descriptors, categories, images, FIRST_CLASS + len(classes))
        scores = np.column_stack([self._classifier.held_out_scores, get_saliency(descriptors)])
        starts = np.cumsum([0, *(len(image_examples) for _, image_examples, _ in training_images)])
        self.held_out_scores = {
            context.image.id: scores[start:][: len(list_scored_regions(context))]
            for (context, *_), start in zip(training_images, starts, strict=False)
        }
        cases: dict[tuple[str, bool], list[Features]] = {
            (kind, is_error): [] for kind in _PRIOR_WEIGHTS for is_error in (False, True)
        }
        for (context, example), appearance in zip(examples, _split_scores(scores), strict=True):
            for kind, is_error, features in self._generate_cases(context, example, appearance):
                cases[kind, is_error].append(features)
        self._regressions = {
            kind: LogisticRegression(prior, cases[kind, False], cases[kind, True])
            for kind, prior in _PRIOR_WEIGHTS.items()
        }
        self._empty_fraction = empty_fraction
        matches = [
            context.find_matches(box.corners)
            for context, *_ in training_images
            for box in context.labels[:MAX_LABELS_PER_IMAGE]
        ]
        missed_count = sum(
            not label_matches or label_matches[0].confidence < MIN_UNLABELLED_CONFIDENCE
            for label_matches in matches
        )
        self._miss_rate = (missed_count + 1) / (len(matches) + 1)  # of labels, by the model

    def score_appearance(self, descriptors: FloatArray) -> FloatArray:
        """Return the category scores and saliency for each row of `descriptors`.

        Use this only for an image outside the training sample.
        """
        return np.column_stack([self._classifier.predict(descriptors), get_saliency(descriptors)])

    def score_image(self, context: ImageContext, scores: FloatArray) -> Iterator[Finding]:
        appearances = _split_scores(scores)
        if context.is_unexpectedly_empty:
            score = min(float(sigmoid(PRIOR_LOG_ODDS)) / (self._empty_fraction + 1e-9), 0.5)
            score *= 1 if context.detections is None else self._miss_rate
            yield Finding("bare", "It has no label, though all neighbouring frames do", round(score, 6))
        for box, appearance in zip(context.labels, appearances, strict=False):
            features = context.compute_label_features(box.corners, box.class_id, appearance, box)
            log_odds = {
                kind: self._regressions[kind].predict(features) for kind in ("class", "position", "empty")
            }
            # An empty or misplaced box also scores as a wrong class, so those reasons take precedence.
            kind = max(("position", "empty"), key=log_odds.__getitem__)
            kind = (
                "class" if log_odds["class"] > log_odds[kind] and log_odds[kind] < -PRIOR_LOG_ODDS else kind
            )
            yield self._build_finding(kind, _combine_log_odds(*log_odds.values()), context, box, appearance)
            matching_detection = next(iter(context.find_matches(box.corners)), None)
            if matching_detection and matching_detection.class_id != box.class_id:
                yield self._build_finding(
                    "class", _get_min_score(matching_detection), context, box, appearance
                )
            elif not matching_detection and (nearby_detection := context.find_nearby(box.corners, box)):
                yield self._build_finding(
                    "position", _get_min_score(nearby_detection), context, box, appearance
                )
        for candidate, appearance in zip(
            context.unlabelled_detections, appearances[len(context.labels) :], strict=True
        ):
            score = _combine_log_odds(
                self._regressions["missing"].predict(
                    context.compute_detection_features(candidate, appearance, None)
                )
            )
            class_name = self._classes[candidate.class_id]
            reason = f"The model sees a {class_name} ({candidate.confidence:.0%}) that has no label"
            score = max(score, _get_min_score(candidate))
            yield Finding(
                "missing",
                reason,
                score,
                candidate.corners,
                None,
                "add",
                candidate.class_id,
                candidate.corners,
            )

    def _generate_cases(
        self, context: ImageContext, example: Example, appearance: AppearanceScores
    ) -> Iterator[tuple[str, bool, Features]]:
        """Yield the (error kind, is an error, features) training cases that `example` provides."""
        box, corners = example.box, example.corners
        if example.detection:
            yield (
                "missing",
                box is not None,
                context.compute_detection_features(example.detection, appearance, box),
            )
        elif box and example.role == "label":
            features = context.compute_label_features(corners, box.class_id, appearance, box)
            yield from ((kind, False, features) for kind in ("class", "position", "empty"))
            other_class_id = (box.class_id + 1 + box.id % (len(self._classes) - 1)) % len(self._classes)
            yield "class", True, context.compute_label_features(corners, other_class_id, appearance, box)
        elif box:
            replaced_box = box if example.role == "position" else None
            yield (
                example.role,
                True,
                context.compute_label_features(corners, box.class_id, appearance, replaced_box),
            )

    def _build_finding(
        self, kind: str, score: float, context: ImageContext, box: Box, appearance: AppearanceScores
    ) -> Finding:
        name, box_fields = self._classes[box.class_id], (score, box.corners, box.id)
        if kind == "class":
            matching_detection = next(iter(context.find_matches(box.corners)), None)
            if matching_detection and matching_detection.class_id != box.class_id:
                other_class_id = matching_detection.class_id
                text = (
                    f"the model sees a {self._classes[other_class_id]} ({matching_detection.confidence:.0%})"
                )
            else:
                other_class_id = appearance.get_best_other_class(box.class_id)
                text = f"it looks like a {self._classes[other_class_id]}"
            return Finding(kind, f"Labelled {name}, but {text}", *box_fields, "reclassify", other_class_id)
        detection = context.find_nearby(box.corners, box)
        if detection and detection.confidence > (MIN_UNLABELLED_CONFIDENCE if kind == "position" else 0.25):
            reason = (
                f"A {name}'s box is off its object: the model sees it nearby ({detection.confidence:.0%})"
            )
            return Finding("position", reason, *box_fields, "move", None, detection.corners)
        if kind == "position":
            return Finding(kind, f"A {name}'s box seems to be off its object", *box_fields)
        return Finding(kind, f"A {name}'s box seems to have nothing in it", *box_fields, "delete")


def _get_category(example: Example) -> int:
    if example.box and example.role in ("label", "labelled detection"):
        return FIRST_CLASS + example.box.class_id
    return MISPLACED if example.role == "position" else BACKGROUND


def _split_scores(scores: FloatArray) -> list[AppearanceScores]:
    return [AppearanceScores(row[:-1], row[-1]) for row in scores.tolist()]


def _get_min_score(detection: ClassDetection) -> float:
    """Return the minimum score of a finding based on `detection`, which is 0 below `HIGH_CONFIDENCE`.

    The minimum is needed because the classifiers would learn a systematic label error as correct.
    """
    ratio = detection.confidence / HIGH_CONFIDENCE
    return round(MIN_DISAGREEMENT_SCORE * ratio, 6) if ratio >= 1 else 0


def _combine_log_odds(*log_odds: float) -> float:
    return round(float(sigmoid(np.logaddexp.reduce(log_odds) + PRIOR_LOG_ODDS)), 6)
