"""Evaluation of the starter detector on the images that a run was evaluated on."""

from dataclasses import dataclass, replace

from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.evaluation.evaluator import (
    DomainEvaluation,
    evaluate_snapshot,
    load_run_snapshot,
    sample_each_domain,
)
from studio.evaluation.metrics.slices import group_by_domain
from studio.inference.cache import read_cached_predictions
from studio.jobs import Job
from studio.models.registry import Model, get_starter_model
from studio.models.runs import Run

MAX_BASELINE_IMAGES = 300  # bounds the detection time, since the user did not request this evaluation


@dataclass(frozen=True)
class StarterBaseline:
    """The results of the starter and of a run on the same images, with the current labels."""

    starter_result: DomainEvaluation
    run_result: DomainEvaluation


def evaluate_starter_baseline(project: Project, run: Run, job: Job) -> StarterBaseline:
    """Evaluate the starter and the evaluated `run` on the primary domain of the run's evaluation images.

    The run's detections come from the cache. The starter detects only in images that its cache lacks.
    """
    assert run.scores, f"{run.name} has not been evaluated"
    model, snapshot = Model(run.name, run.weights, run), load_run_snapshot(project, run)
    cached_predictions = read_cached_predictions(project, model, snapshot.images)
    images = sample_each_domain(snapshot, run.scores.get("max_images"))
    # The sample differs from the run's if the split has changed since, or if it had no labels.
    if not (
        all(image.id in cached_predictions for image in images) and any(map(snapshot.get_labels, images))
    ):
        images = [image for image in snapshot.images if image.id in cached_predictions]
    primary_images = next(iter(group_by_domain(snapshot, images).values()), [])
    snapshot = replace(snapshot, images=primary_images)
    snapshot = replace(snapshot, images=sample_each_domain(snapshot, MAX_BASELINE_IMAGES))
    if not any(map(snapshot.get_labels, snapshot.images)):
        raise StudioError(f"The images that {run.name} was evaluated on have no labels. Evaluate it again.")
    starter_result, run_result = (
        evaluate_snapshot(project, evaluated_model, snapshot, job, include_slices=False).primary_domain
        for evaluated_model in (get_starter_model(), model)
    )
    return StarterBaseline(starter_result, run_result)
