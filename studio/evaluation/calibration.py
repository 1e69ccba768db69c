"""Listing, setting and resetting a model's stored thresholds."""

from collections.abc import Mapping
from dataclasses import replace

from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.evaluation.evaluator import FINAL_EVALUATION_IMAGE_COUNT, evaluate_run
from studio.inference.files import read_class_names
from studio.jobs import Job
from studio.models.registry import Model, store_thresholds
from studio.models.runs import ACTIVE_STATUSES
from studio.models.thresholds import Thresholds, normalize_class_name


def list_thresholds(model: Model, job: Job) -> Thresholds:
    """Return the model's thresholds, with an entry for each of its classes."""
    thresholds = model.thresholds
    names = thresholds.by_class or read_class_names(model, job)
    return replace(thresholds, by_class=thresholds.get_thresholds(names))


def set_thresholds(
    project: Project | None, model: Model, changes: Mapping[str, float], job: Job
) -> Thresholds:
    """Store `changes`, a threshold by class name, for `model`, and return all of its thresholds.

    If `model` is the weights of an evaluated run, the run's stored metrics are updated too.
    """
    _require_inactive(model)
    current_thresholds = list_thresholds(model, job)
    known_names = set(map(normalize_class_name, current_thresholds.by_class))
    if unknown_names := [name for name in changes if normalize_class_name(name) not in known_names]:
        raise StudioError(
            f"{model.name} has no class '{unknown_names[0]}'. "
            f"Its classes are: {', '.join(current_thresholds.by_class)}."
        )
    thresholds = current_thresholds.update(changes, "user")
    store_thresholds(project, model, thresholds)
    if project and model.run and model.run.scores and model.path == model.run.weights:
        evaluate_run(
            project, model.run, model.run.scores.get("max_images", FINAL_EVALUATION_IMAGE_COUNT), job
        )
    return thresholds


def reset_thresholds(project: Project | None, model: Model, job: Job) -> Thresholds:
    """Discard the user's thresholds for `model`, and return the thresholds that apply afterwards.

    A run is recalibrated on all its validation images. For a model outside the `runs` directory,
    `model.override_path` is deleted.
    """
    _require_inactive(model)
    if project and model.run and model.path == model.run.weights:
        return evaluate_run(project, model.run, None, job, recalibrate=True).thresholds
    if model.is_run_file:
        raise StudioError(
            f"{model.path} has no validation images of its own. Reset its run, or give CLASS=C."
        )
    model.override_path.unlink(missing_ok=True)
    return list_thresholds(replace(model), job)


def _require_inactive(model: Model) -> None:
    if model.run and model.run.status in ACTIVE_STATUSES:
        raise StudioError(f"{model.run.name} is {model.run.status}. Change its thresholds when it has ended.")
