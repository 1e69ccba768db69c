"""The detection rate on image files, and the agreement of the detections with float32 torch on the CPU."""

import time
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from benchmarks.support.gpu.common import GpuMonitor, Setup, compute_rate, load_reference_detector
from studio.dataset.boxes import pairwise_iou
from studio.dataset.media.images import read_image
from studio.dataset.records import Detection
from studio.inference.client import DetectorClient
from studio.jobs import Job
from studio.models.registry import get_starter_model

MIN_CONFIDENCE, MIN_IOU, MAX_CONFIDENCE_ERROR = 0.3, 0.7, 0.1


def list_matches(detections: Sequence[Detection], others: Sequence[Detection]) -> list[bool]:
    """Return, for each confident one of `detections`, whether `others` has an equivalent."""
    return [
        any(
            other.class_name == detection.class_name
            and abs(other.confidence - detection.confidence) <= MAX_CONFIDENCE_ERROR
            and pairwise_iou(np.array([detection.corners]), np.array([other.corners])).item() >= MIN_IOU
            for other in others
        )
        for detection in detections
        if detection.confidence >= MIN_CONFIDENCE
    ]


def run_check(setup: Setup) -> None:
    timed_count, compared_count = (8, 8) if setup.is_cpu else (1000, 24)
    with setup.open_project() as project:
        images = project.images()
        paths = [project.file_of(image) for image in images[:: max(len(images) // timed_count, 1)]]
    samples, results, start_time = [], {}, time.monotonic()
    with GpuMonitor() as monitor, DetectorClient(get_starter_model(), Job(), 0.05) as client:
        for path, result in client.detect_all((path, path) for path in islice(cycle(paths), timed_count)):
            samples.append((time.monotonic(), len(samples)))
            results[path] = result.detections
    warm_samples = samples[len(samples) // 5 :]
    print(
        f"  {timed_count:,} files of {images[0].width}×{images[0].height}: first result after "
        f"{samples[0][0] - start_time:.1f} s, then {compute_rate(warm_samples):.1f} images/s; "
        f"{monitor.describe(warm_samples[0][0], warm_samples[-1][0])}"
    )
    reference, matches, start_time = load_reference_detector(), [], time.monotonic()
    compared_paths = list(results)[:: max(len(results) // compared_count, 1)]
    for path in compared_paths:
        expected = reference.detect([read_image(path)], 0.05)[0].to_records(reference.class_names)
        matches += list_matches(results[path], expected) + list_matches(expected, results[path])
    print(f"  torch on the CPU: {len(compared_paths) / (time.monotonic() - start_time):.1f} images/s")
    setup.check(f"fraction of {len(matches)} detections that agree", np.mean(matches), minimum=0.9)
