"""Detection in a project's images, cached in the database by model digest."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from studio.dataset.database.predictions import (
    Predictions,
    map_detections,
    map_detector_classes,
    prune_predictions,
    read_predictions,
    write_predictions,
)
from studio.dataset.database.project import Project
from studio.dataset.records import Detection, Image
from studio.errors import StudioError
from studio.inference.client import DetectionResult, DetectorClient
from studio.jobs import Job
from studio.models.registry import Model, list_usable_models

DETECTOR_VERSION = 3  # raised whenever the same weights would give other detections
SAVE_INTERVAL_S = 5


def get_detector_key(model: Model) -> str:
    return f"{model.digest[:24]}-{DETECTOR_VERSION}"


def read_cached_predictions(project: Project, model: Model, images: Sequence[Image]) -> Predictions:
    return read_predictions(project, get_detector_key(model), [image.id for image in images])


def predict_images(project: Project, model: Model, images: Sequence[Image], job: Job) -> Predictions:
    """Return the detections of `model` for each of `images`, by image id.

    An unreadable image raises `StudioError`, because omitting it would distort the metrics.
    """
    predictions = read_cached_predictions(project, model, images)
    uncached_images = [image for image in images if image.id not in predictions]
    with closing(_detect_and_cache(project, model, uncached_images, job)) as results:
        for image, result in results:
            if result.error:
                raise StudioError(result.error)
            predictions[image.id] = result.detections
    return predictions


def detect_readable_images(
    project: Project, model: Model, images: Sequence[Image], job: Job
) -> Generator[tuple[Image, list[Detection]], None, None]:
    """Yield each image with its detections, skipping those whose file is missing or damaged."""
    intact_images = [image for image in images if project.has_complete_file(image)]
    with closing(_detect_and_cache(project, model, intact_images, job)) as results:
        yield from ((image, result.detections) for image, result in results if not result.error)


def _detect_and_cache(
    project: Project, model: Model, images: Sequence[Image], job: Job
) -> Generator[tuple[Image, DetectionResult], None, None]:
    """Run `model` on `images`, yield (image, result), and cache the detections in the database.

    The yielded detections are stored even if the generator is closed early or raises an exception.
    """
    if not images:
        return
    prune_predictions(project, map(get_detector_key, [model, *list_usable_models(project)]))
    job.report_progress("Loading the detector")
    unsaved_detections: list[tuple[Image, list[Detection]]] = []
    saved_at = time.monotonic()
    with DetectorClient(model, job) as client:
        class_names = map_detector_classes(project, client.class_names)
        require_shared_class(project, model, class_names)
        results = client.detect_all((image, project.file_of(image)) for image in images)
        try:
            for count, (image, result) in enumerate(results, 1):
                detections = map_detections(result.detections, class_names.__getitem__)
                if not result.error:
                    # The model's own class names are stored, since the project's can be renamed and merged.
                    unsaved_detections.append((image, result.detections))
                job.report_image_progress(f"Detecting with {model.name}", count, len(images))
                yield image, replace(result, detections=detections)
                if time.monotonic() > saved_at + SAVE_INTERVAL_S:
                    write_predictions(project, get_detector_key(model), unsaved_detections)
                    saved_at, unsaved_detections = time.monotonic(), []
        finally:
            write_predictions(project, get_detector_key(model), unsaved_detections)


def require_shared_class(project: Project, model: Model, class_names: dict[str, str]) -> None:
    project_classes = project.classes().values()
    if set(project_classes).isdisjoint(class_names.values()):
        raise StudioError(
            f"{model.path} detects none of this project's classes ({', '.join(project_classes)}). "
            f"Its own are: {', '.join(list(class_names)[:10])}."
        )
