"""A detector's misses and false alarms on a sample of one split."""

import sys
from dataclasses import dataclass, replace

from studio.dataset.boxes import box_intersection
from studio.dataset.database.project import Project
from studio.dataset.records import Box, Image
from studio.dataset.snapshots import DatasetSnapshot
from studio.evaluation.evaluator import Evaluation, evaluate_snapshot, sample_each_domain
from studio.evaluation.metrics.errors import DetectionError
from studio.evaluation.metrics.slices import group_by_domain
from studio.jobs import Job
from studio.models.registry import Model
from studio.models.thresholds import Thresholds

MAX_IMAGES = 400  # per split; bounds the detection time


@dataclass(frozen=True)
class SplitErrors:
    """The `evaluation` of the images of `snapshot`, which are all of one `domain`."""

    snapshot: DatasetSnapshot
    domain: str
    evaluation: Evaluation

    def list_misses(self) -> list[tuple[Image, Box]]:
        """Return the labels that are undetected, or detected as another class."""
        analysis, images = self.evaluation.primary_domain.error_analysis, self.get_images_by_id()
        detected_mask = analysis.get_detected_mask(self.evaluation.thresholds)
        return [
            (images[image_id], box)
            for (image_id, box), is_detected in zip(analysis.labels, detected_mask, strict=True)
            if not is_detected
        ]

    def list_false_alarms(self, thresholds: Thresholds | None = None) -> list[DetectionError]:
        """Return the detections of scenery, which touch no box, most confident first."""
        analysis = self.evaluation.primary_domain.error_analysis
        return [
            error
            for error in analysis.list_false_alarms(thresholds or self.evaluation.thresholds, sys.maxsize)
            if not any(
                box_intersection(error.corners, box.corners) for box in self.snapshot.boxes[error.image_id]
            )
        ]

    def get_images_by_id(self) -> dict[int, Image]:
        return {image.id: image for image in self.snapshot.images}


def find_errors(
    project: Project, model: Model, snapshot: DatasetSnapshot, job: Job, preferred_domain: str = ""
) -> SplitErrors:
    """Evaluate `model` on at most `MAX_IMAGES` images of `preferred_domain`, or else the primary domain."""
    domains = group_by_domain(snapshot, snapshot.images)
    domain = preferred_domain if preferred_domain in domains else next(iter(domains))
    snapshot = replace(snapshot, images=domains[domain])
    snapshot = replace(snapshot, images=sample_each_domain(snapshot, MAX_IMAGES))
    evaluation = evaluate_snapshot(project, model, snapshot, job, include_slices=not preferred_domain)
    return SplitErrors(snapshot, domain, evaluation)
