"""Running the tracking pipeline in the benchmark's own process, on one core."""

import os
from pathlib import Path

import cv2

from studio.dataset.media.video import open_video
from studio.evaluation.metrics.tracks import ConfirmedTrack, TrackCollector
from studio.inference.client import DetectorClient
from studio.inference.detector import Detector
from studio.inference.loading import load_detector
from studio.inference.video.pipeline import TrackingPipeline
from studio.jobs import Job
from studio.models.registry import find_model
from studio.models.thresholds import Thresholds


def load_model(name: str) -> tuple[Detector, Thresholds]:
    """Return the detector and the thresholds of the model `name`, to run on one CPU thread."""
    os.environ |= {"YOLO_OFFLINE": "true", "CUDA_VISIBLE_DEVICES": ""}
    cv2.setNumThreads(1)
    model = find_model(None, name)
    with DetectorClient(model, Job()):  # converts the model, if it is not in the cache
        return load_detector(model.path, model.digest, lambda _: None, 1)[0], model.thresholds


def track_video(
    detector: Detector, thresholds: Thresholds, path: Path
) -> tuple[list[float], list[ConfirmedTrack]]:
    """Return the time of each frame of the video at `path`, and its tracks."""
    pipeline, collector, times_s = TrackingPipeline(detector, thresholds), TrackCollector(), []
    with open_video(path) as reader:
        for frame in reader:
            times_s.append(frame.time_s)
            collector.add_update(frame.time_s, pipeline.process(frame.index, frame.time_s, frame.to_bgr()))
    collector.add_update(times_s[-1], pipeline.finish())
    return times_s, collector.tracks
