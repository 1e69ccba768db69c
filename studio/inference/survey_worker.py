"""The process of `SurveyClient`."""

from pathlib import Path

from studio.inference.loading import load_detector
from studio.inference.streams.runner import convert_mask_to_polygon
from studio.inference.video.survey import VideoSurvey
from studio.models.thresholds import Thresholds
from studio.processes import ParentConnection


def serve_surveys(parent: ParentConnection, model_path: Path, digest: str, thresholds: Thresholds) -> None:
    """Answer each (time, image, masks) with an empty list, and None with the objects since the last None."""
    detector = load_detector(model_path, digest, parent.warn, thread_count=1)[0]
    while True:
        survey = None
        while frame := parent.receive():
            time_s, image, masks = frame
            regions = [convert_mask_to_polygon(mask, *image.shape[1::-1]) for mask in masks]
            survey = survey or VideoSurvey(detector, thresholds, regions)
            survey.add_frame(time_s, image)
            parent.send([])
        parent.send(survey.finish() if survey else [])
