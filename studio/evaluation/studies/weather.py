"""Metrics as a function of fog and snow level, on views that are otherwise identical."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.splits import get_layout_keys_by_sequence
from studio.dataset.records import Image
from studio.dataset.snapshots import load_snapshot
from studio.errors import StudioError
from studio.evaluation.evaluator import evaluate_snapshot
from studio.evaluation.metrics.matching import Metrics, average_metrics
from studio.jobs import Job
from studio.models.registry import Model
from studio.models.training_data import TrainingData, find_training_overlap

WEATHERS = ("fog", "snow")

WeatherVariants = dict[
    tuple[str, int, int], dict[float, Image]
]  # by layout, camera and step, and then by level


@dataclass(frozen=True)
class WeatherCurve:
    """Metrics by weather level. `levels` has the overall and the per-class metrics; level 0 is clear."""

    layout_count: int
    view_count: int
    levels: dict[float, tuple[Metrics, dict[str, Metrics]]]

    def to_dict(self) -> dict[str, Any]:
        levels = [
            {
                "level": level,
                **overall_metrics.to_dict(),
                "classes": {name: metrics.to_dict() for name, metrics in class_metrics.items()},
            }
            for level, (overall_metrics, class_metrics) in self.levels.items()
        ]
        return {"layouts": self.layout_count, "views": self.view_count, "levels": levels}


@dataclass(frozen=True)
class WeatherStudy:
    model: str
    curves: dict[str, WeatherCurve]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        curves = {weather: curve.to_dict() for weather, curve in self.curves.items()}
        return {"model": self.model, **curves, "notes": self.notes}


def evaluate_weather_levels(
    project: Project, model: Model, campaign: str, training_data: TrainingData, job: Job
) -> WeatherStudy:
    """Return the metrics of `model` at each fog and snow level of `campaign`.

    Only views that exist at every level are evaluated. Images that overlap `training_data` are excluded.
    """
    snapshot = load_snapshot(project, Selection(sources=(campaign,)), "study")
    layout_keys = get_layout_keys_by_sequence(project)
    overlap = find_training_overlap(project, training_data, snapshot.images)
    seen_ids = overlap.same_content | overlap.same_scene
    unseen_images = [image for image in snapshot.images if image.id not in seen_ids]
    variants = {weather: _group_weather_variants(unseen_images, weather, layout_keys) for weather in WEATHERS}
    images = {
        image.id: image
        for views in variants.values()
        for levels in views.values()
        for image in levels.values()
    }
    if not any(map(snapshot.get_labels, images.values())):
        raise StudioError(
            f"{campaign} has no view of a target at several levels of fog or snow, at a layout new to "
            f"{model.name}. Use more images, another seed, or a plan with a weather series."
        )
    # The model's run belongs to another project, or its training images were excluded above.
    evaluated_snapshot = replace(snapshot, images=list(images.values()))
    matching = evaluate_snapshot(
        project, replace(model, run=None), evaluated_snapshot, job, include_slices=False
    ).primary_domain.matching
    curves = {}
    for weather, views in variants.items():
        by_level = {
            level: matching.compute_metrics({levels[level].id for levels in views.values()})
            for level in sorted(next(iter(views.values()), ()))
        }
        if level_metrics := {
            level: (average_metrics(class_metrics), class_metrics)
            for level, class_metrics in by_level.items()
            if class_metrics
        }:
            curves[weather] = WeatherCurve(len({layout for layout, _, _ in views}), len(views), level_metrics)
    notes = (
        ["Layouts that the model trained on are left out."]
        if len(unseen_images) < len(snapshot.images)
        else []
    )
    return WeatherStudy(model.name, curves, notes)


def _group_weather_variants(
    images: list[Image], weather: str, layout_keys: dict[int, str]
) -> WeatherVariants:
    """Return `images` grouped by view and level of `weather`, omitting views that lack a level."""
    views: WeatherVariants = defaultdict(dict)
    for image in images:
        if image.weather in (weather, "clear"):
            views[layout_keys[image.sequence_id], image.camera, image.step][getattr(image, weather) or 0] = (
                image
            )
    all_levels = {level for levels in views.values() if len(levels) > 1 for level in levels}
    return {view: levels for view, levels in views.items() if levels.keys() == all_levels}
