"""A model's predictions for single images of a project, from the cache or detected on demand."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from studio.dataset.database.predictions import (
    map_detections,
    map_detector_classes,
    read_predictions,
    write_predictions,
)
from studio.dataset.database.project import Project
from studio.dataset.records import Detection, Image
from studio.inference.cache import get_detector_key
from studio.inference.client import DetectorClient
from studio.jobs import Job
from studio.models.registry import Model, find_model
from studio.models.thresholds import Thresholds


@dataclass(frozen=True)
class PredictionSource:
    """A model, with the values that are slow to read from its file. Its methods apply `thresholds`."""

    model: Model
    detector_key: str
    thresholds: Thresholds

    @classmethod
    def load(cls, project: Project, model_name: str) -> Self:
        model = find_model(project, model_name)
        return cls(model, get_detector_key(model), model.thresholds)

    def read_cached(self, project: Project, image: Image) -> list[Detection] | None:
        """Return the cached detections of `image`, or None if the model has not run on it."""
        detections = read_predictions(project, self.detector_key, [image.id]).get(image.id)
        return None if detections is None else self.thresholds.filter_detections(detections)

    @contextmanager
    def start_detector(
        self, project: Project, job: Job
    ) -> Iterator[Callable[[Image], tuple[Image, list[Detection]]]]:
        """Yield a function that detects in one image and caches the result. An unreadable image has none."""

        def detect_objects(image: Image) -> tuple[Image, list[Detection]]:
            client.submit(project.file_of(image))
            result = client.wait_for_result()
            if not (result.error or project.read_only):
                write_predictions(project, self.detector_key, [(image, result.detections)])
            class_names = map_detector_classes(project, client.class_names)
            detections = map_detections(result.detections, class_names.__getitem__)
            return image, self.thresholds.filter_detections(detections)

        with DetectorClient(self.model, job) as client:
            yield detect_objects
