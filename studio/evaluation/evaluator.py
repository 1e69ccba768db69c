"""Evaluation of a detector on a project's whole images."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from studio.dataset.database.predictions import Predictions
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.records import Detection, Image
from studio.dataset.snapshots import TEMPORAL_SPLIT_WARNING, DatasetSnapshot, load_snapshot
from studio.errors import StudioError
from studio.evaluation.clips import ClipEvaluation, score_clips, select_clips, track_clips
from studio.evaluation.coco_results import is_results_file, read_results
from studio.evaluation.metrics.errors import ErrorAnalysis
from studio.evaluation.metrics.matching import Matching, Metrics, average_metrics
from studio.evaluation.metrics.slices import Slices, compute_slice_metrics, group_by_domain
from studio.evaluation.validation import load_validation_snapshot
from studio.inference.cache import predict_images, read_cached_predictions
from studio.jobs import Job
from studio.models.registry import Model, find_model, get_starter_model, load_training_data, store_thresholds
from studio.models.runs import Run, update_run
from studio.models.thresholds import Thresholds
from studio.models.training_data import find_training_overlap
from studio.models.training_options import TrainingOptions

BLENDED_DOMAIN = "real and synthetic"
FINAL_EVALUATION_IMAGE_COUNT = 100  # per domain; bounds the evaluation time after training


@dataclass(frozen=True)
class DomainEvaluation:
    """A model's results on one domain: either the real or the synthetic images.

    If the images have no labels, only the false alarms are meaningful. `clips` is set if the tracks in the
    domain's video clips were evaluated.
    """

    images: list[Image]
    class_metrics: dict[str, Metrics]
    slices: Slices
    error_analysis: ErrorAnalysis
    matching: Matching
    clips: ClipEvaluation | None = None

    @property
    def overall_metrics(self) -> Metrics:
        return average_metrics(self.class_metrics)

    def to_dict(self) -> dict[str, Any]:
        return {
            **(self.overall_metrics.to_dict() if self.class_metrics else {"labels": 0}),
            "images": len(self.images),
            "classes": {name: metrics.to_dict() for name, metrics in self.class_metrics.items()},
            "slices": {
                dimension: {name: metrics.to_dict() for name, metrics in slices.items()}
                for dimension, slices in self.slices.items()
            },
            "mistakes": self.error_analysis.count_errors(self.matching.thresholds),
            **({"clips": self.clips.to_dict()} if self.clips else {}),
        }


@dataclass(frozen=True)
class Evaluation:
    """A model's results on one split. `domains` separates real from synthetic images; the first is primary.

    `starter_metrics` are the starter's on the primary domain, and are set only for an undertrained run.
    """

    model: Model
    split: str
    domains: dict[str, DomainEvaluation]
    notes: list[str]
    detections: Predictions
    thresholds: Thresholds
    starter_metrics: Metrics | None = None

    @property
    def primary_domain(self) -> DomainEvaluation:
        return next(iter(self.domains.values()))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form: the primary domain's metrics, and those of every domain under `kinds`."""
        domains = {domain: result.to_dict() for domain, result in self.domains.items()}
        primary_name, primary_metrics = next(iter(domains.items()))
        slices = {dimension: dict(group) for dimension, group in primary_metrics["slices"].items()}
        thresholds: dict[str, float] = {}
        for metrics in domains.values():
            thresholds |= metrics["mistakes"]["thresholds"]
            for dimension, group in metrics["slices"].items():
                if dimension != "size":  # only size slices occur in both domains
                    slices[dimension] |= group
        summary = primary_metrics | {
            "slices": slices,
            "split": self.split,
            "kind": primary_name,
            "notes": self.notes,
        }
        summary["thresholds"] = thresholds
        if len(domains) > 1:
            summary["kinds"] = domains
        if self.starter_metrics:
            summary["starter"] = self.starter_metrics.to_dict()
        return summary


def load_evaluation_snapshot(
    project: Project, split: str, selection: Selection | None = None
) -> DatasetSnapshot:
    selection = replace(selection or Selection(), splits=(split,))
    snapshot = load_snapshot(project, selection, f"evaluate in the {split} split")
    if not any(map(snapshot.get_labels, snapshot.images)):
        raise StudioError(
            f"The {split} split has no labels to evaluate against. Capture more, with targets in view."
        )
    return snapshot


def evaluate_model(
    project: Project,
    model: str | Path,
    split: str = "val",
    selection: Selection | None = None,
    job: Job | None = None,
    blend: bool = False,
    confidence: float | None = None,
) -> Evaluation:
    """Evaluate `model` on the images of `selection` in `split`, and return the `Evaluation`.

    `model` is a run's name, or a weights, ONNX or COCO results file. `confidence` replaces its thresholds for
    this evaluation. `blend` merges real and synthetic images.
    """
    job, resolved_model = job or Job(), find_model(project, model)
    thresholds = resolved_model.thresholds.override(confidence)
    snapshot = load_evaluation_snapshot(project, split, selection)
    evaluation = evaluate_snapshot(project, resolved_model, snapshot, job, blend, thresholds=thresholds)
    evaluation = _add_clip_metrics(project, evaluation, snapshot, job)
    return _add_starter_metrics(project, evaluation, snapshot, job)


def evaluate_snapshot(
    project: Project,
    model: Model,
    snapshot: DatasetSnapshot,
    job: Job,
    blend: bool = False,
    include_slices: bool = True,
    thresholds: Thresholds | None = None,
) -> Evaluation:
    thresholds = thresholds or model.thresholds
    notes = [TEMPORAL_SPLIT_WARNING] if snapshot.is_split_by_time else []
    if is_results_file(model.path):
        detections = read_results(project, model.path)
        if detections and not any(image.id in detections for image in snapshot.images):
            notes.append(f"{model.name} has no detections on these images. It may be for another split.")
    else:
        detections = predict_images(project, model, snapshot.images, job)
    job.report_progress("Evaluating")
    notes += _describe_unmatched_classes(model, snapshot, detections)
    detections = {
        image.id: _filter_annotated_classes(snapshot, image, detections) for image in snapshot.images
    }
    images_by_domain = group_by_domain(snapshot, snapshot.images)
    if len(images_by_domain) > 1 and blend:
        images_by_domain = {BLENDED_DOMAIN: snapshot.images}
    elif len(images_by_domain) > 1:
        notes.append(
            "Real and synthetic images are evaluated separately. "
            f"The overall metrics are for the {next(iter(images_by_domain))} ones."
        )
    notes += _describe_training_overlap(project, model, snapshot)
    if model.run and model.run.is_undertrained:
        notes.append(_describe_undertrained_run(model.run))
    domains = {
        domain: _evaluate_domain(snapshot, images, detections, thresholds, job, include_slices)
        for domain, images in images_by_domain.items()
    }
    return Evaluation(model, snapshot.images[0].split or "", domains, notes, detections, thresholds)


def _describe_training_overlap(project: Project, model: Model, snapshot: DatasetSnapshot) -> list[str]:
    overlap = find_training_overlap(project, load_training_data(project, model), snapshot.images)
    counts = [f"{len(overlap.same_content):,} of these images"] * bool(overlap.same_content)
    if overlap.same_scene and not snapshot.is_split_by_time:  # that case has a separate note
        scene_subject = "more" if counts else "of these images"
        counts.append(f"the scenes of {len(overlap.same_scene):,} {scene_subject}")
    note = f"{model.name} was trained on {' and on '.join(counts)}, so its metrics are optimistic."
    return [note] * bool(counts)


def _describe_unmatched_classes(
    model: Model, snapshot: DatasetSnapshot, detections: Predictions
) -> list[str]:
    """Return a list with one note if `model` has class names that do not match the project's, or [].

    The note requires both a detected class that `snapshot` lacks and a labelled class that is never detected.
    """
    detected_names = {detection.class_name for image in snapshot.images for detection in detections[image.id]}
    unknown_names = sorted(detected_names - set(snapshot.classes.values()))
    labelled_names = {
        snapshot.classes[box.class_id] for image in snapshot.images for box in snapshot.get_labels(image)
    }
    if not (unknown_names and (undetected_names := sorted(labelled_names - detected_names))):
        return []
    return [
        f"{model.name} detected no {' or '.join(undetected_names)}. It has classes that this project lacks, "
        f"which are not evaluated: {', '.join(unknown_names[:10])}{', …' * (len(unknown_names) > 10)}."
    ]


def _describe_undertrained_run(run: Run) -> str:
    return (
        f"{run.name} took only {run.format_steps()}, too few to learn from its images. "
        "Give it more minutes or epochs, a smaller model or a GPU."
    )


def _add_clip_metrics(
    project: Project, evaluation: Evaluation, snapshot: DatasetSnapshot, job: Job
) -> Evaluation:
    """Return `evaluation` with the track metrics of each domain that has video clips.

    A results file has no tracks, so its `evaluation` is returned unchanged.
    """
    if is_results_file(evaluation.model.path):
        return evaluation
    domains, notes = dict(evaluation.domains), list(evaluation.notes)
    for domain, result in evaluation.domains.items():
        clips, clip_notes = select_clips(snapshot, result.images)
        notes += clip_notes
        if clips:
            tracks = list(track_clips(project, evaluation.model, evaluation.thresholds, clips, job))
            domains[domain] = replace(result, clips=score_clips(snapshot, clips, tracks))
    return replace(evaluation, domains=domains, notes=notes)


def _add_starter_metrics(
    project: Project, evaluation: Evaluation, snapshot: DatasetSnapshot, job: Job
) -> Evaluation:
    """Return `evaluation` with the starter model's metrics on the same images, if its run is undertrained.

    Otherwise return `evaluation` unchanged.
    """
    if not ((run := evaluation.model.run) and run.is_undertrained):
        return evaluation
    primary_domain = evaluation.primary_domain
    primary_snapshot = replace(snapshot, images=primary_domain.images)
    metrics = evaluate_snapshot(
        project, get_starter_model(), primary_snapshot, job, blend=True, include_slices=False
    ).primary_domain.overall_metrics
    warning = _describe_undertrained_run(run)
    comparison = (
        f" Its mAP50 is {primary_domain.overall_metrics.map50:.3f}, "
        f"and the starter's on the same images is {metrics.map50:.3f}."
    )
    notes = [note + comparison * (note == warning) for note in evaluation.notes]
    return replace(evaluation, notes=notes, starter_metrics=metrics)


def _filter_annotated_classes(
    snapshot: DatasetSnapshot, image: Image, detections: Predictions
) -> list[Detection]:
    names = {snapshot.classes[class_id].casefold() for class_id in snapshot.get_annotated_classes(image)}
    return [detection for detection in detections[image.id] if detection.class_name.casefold() in names]


def _evaluate_domain(
    snapshot: DatasetSnapshot,
    images: list[Image],
    detections: Predictions,
    thresholds: Thresholds,
    job: Job,
    include_slices: bool,
) -> DomainEvaluation:
    matching = Matching(
        {image.id: snapshot.boxes[image.id] for image in images},
        detections,
        snapshot.classes,
        thresholds=thresholds,
    )
    image_counts = Counter(class_id for image in images for class_id in snapshot.get_annotated_classes(image))
    slices = compute_slice_metrics(snapshot, images, detections, matching, job) if include_slices else {}
    return DomainEvaluation(
        images, matching.compute_metrics(), slices, ErrorAnalysis(matching, image_counts), matching
    )


def evaluate_run(
    project: Project,
    run: Run,
    max_images: int | None = None,
    job: Job | None = None,
    recalibrate: bool = False,
) -> Evaluation:
    """Evaluate `run` on its validation images, store the metrics with it, and return the `Evaluation`.

    At most `max_images` images per domain are used; clips are evaluated only if it is None. The run's
    thresholds are first calibrated on those images if their source is "default" or "inherited", or if
    `recalibrate` is true.
    """
    project.require_writable()
    job, model = job or Job(), find_model(project, run.name)
    snapshot = load_validation_snapshot(project, TrainingOptions.from_settings(run.settings))
    sample = sample_each_domain(snapshot, max_images)
    if not any(map(snapshot.get_labels, sample)):
        sample = snapshot.images
    sampled_snapshot = replace(snapshot, images=sample)
    if recalibrate or model.thresholds.source in ("default", "inherited"):
        model = _calibrate_model(project, model, sampled_snapshot, job)
    evaluation = evaluate_snapshot(project, model, sampled_snapshot, job)
    if len(sample) < len(snapshot.images):
        evaluation.notes.append(
            f"The evaluated images are an even sample of the {len(snapshot.images):,} validation images."
        )
    try:
        if max_images is None:
            evaluation = _add_clip_metrics(project, evaluation, snapshot, job)
        evaluation = _add_starter_metrics(project, evaluation, sampled_snapshot, job)
    finally:
        update_run(project, run, scores=evaluation.to_dict() | {"max_images": max_images})
    return evaluation


def _calibrate_model(project: Project, model: Model, snapshot: DatasetSnapshot, job: Job) -> Model:
    """Store each class's best-F1 threshold on `snapshot`, and return `model` with those thresholds.

    A class's threshold comes from the first domain with at least `MIN_CALIBRATION_LABELS` labels of that
    class and a correct detection.
    """
    results = reversed(
        evaluate_snapshot(project, model, snapshot, job, include_slices=False).domains.values()
    )
    selected_thresholds = {
        name: value for result in results for name, value in result.error_analysis.select_thresholds().items()
    }
    if not selected_thresholds and model.thresholds.source != "user":
        return model
    previous_thresholds = Thresholds() if model.thresholds.source == "user" else model.thresholds
    all_thresholds = Thresholds(
        previous_thresholds.get_thresholds(model.thresholds.by_class or snapshot.classes.values())
    )
    store_thresholds(
        project,
        model,
        all_thresholds.update(selected_thresholds, "validation" if selected_thresholds else "default"),
    )
    return replace(model)  # without its cached metadata


def sample_each_domain(snapshot: DatasetSnapshot, max_count: int | None) -> list[Image]:
    """Return at most `max_count` evenly spaced images of each domain, or all if `max_count` is None."""
    return [
        image
        for images in group_by_domain(snapshot, snapshot.images).values()
        for image in images[:: math.ceil(len(images) / max_count) if max_count else 1]
    ]


def load_run_snapshot(project: Project, run: Run) -> DatasetSnapshot:
    """Return the current images and labels of the split that the stored metrics of `run` are for."""
    if not run.scores or run.scores["split"] == "val":
        return load_validation_snapshot(project, TrainingOptions.from_settings(run.settings))
    return load_evaluation_snapshot(project, run.scores["split"], run.selection)


def load_cached_evaluation(project: Project, run: Run, include_slices: bool = False) -> Evaluation | None:
    """Return an evaluation of `run` from its cached detections and the current labels.

    Return None if the run has no stored metrics or weights, or no labelled image has cached detections.
    """
    if not run.scores or not run.weights.is_file():
        return None
    model = Model(run.name, run.weights, run)
    try:
        snapshot = load_run_snapshot(project, run)
    except StudioError:  # its images or labels have since been removed
        return None
    cached_predictions = read_cached_predictions(project, model, snapshot.images)
    snapshot = replace(
        snapshot, images=[image for image in snapshot.images if image.id in cached_predictions]
    )
    return (
        evaluate_snapshot(project, model, snapshot, Job(), include_slices=include_slices)
        if any(map(snapshot.get_labels, snapshot.images))
        else None
    )
