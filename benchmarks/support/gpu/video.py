"""The tracking rate of one and of several streams, and the agreement of the tracks with the CPU's."""

import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from benchmarks.support.gpu.common import GpuMonitor, Setup, load_reference_detector
from benchmarks.support.tracking import track_video
from benchmarks.support.video_scenes import FRAME_RATE, SCENES, write_scene
from studio.dataset.boxes import box_centre
from studio.evaluation.metrics.tracks import ConfirmedTrack
from studio.inference.loading import load_detector
from studio.models.registry import get_starter_model

MAX_CENTRE_ERROR_PX = 4


def list_drone_centres(tracks: list[ConfirmedTrack]) -> list[tuple[int, complex]]:
    drone_tracks = [item.track for item in tracks if item.track.class_name == "drone"]
    return [(frame_index, box_centre(box)) for track in drone_tracks for frame_index, _, box in track.boxes]


def run_check(setup: Setup) -> None:
    duration_s, stream_counts = (3, (2,)) if setup.is_cpu else (5, (1, 1, 4))
    write_scene(path := setup.directory / "scene.mp4", SCENES["flock"], duration_s)
    cv2.setNumThreads(1)  # as in the tracking process
    model = get_starter_model()
    detector = load_detector(model.path, model.digest, lambda text: text and print(f"  {text}"), 1)[0]
    for pass_index, stream_count in enumerate(stream_counts):
        start_time = time.monotonic()
        with GpuMonitor() as monitor, ThreadPoolExecutor(stream_count) as executor:
            futures = [
                executor.submit(track_video, detector, model.thresholds, path) for _ in range(stream_count)
            ]
            tracks = [future.result() for future in futures][-1][1]
        rate = stream_count * duration_s * FRAME_RATE / (time.monotonic() - start_time)
        warm_up_note = "" if pass_index else ", warm-up included"
        print(f"  {stream_count} full-HD streams: {rate:.0f} frames/s{warm_up_note}; {monitor.describe()}")
    centres = list_drone_centres(tracks)
    expected_centres = list_drone_centres(track_video(load_reference_detector(), model.thresholds, path)[1])
    matches = [
        any(index == other[0] and abs(centre - other[1]) <= MAX_CENTRE_ERROR_PX for other in others)
        for own, others in ((centres, expected_centres), (expected_centres, centres))
        for index, centre in own
    ]
    setup.check(f"fraction of {len(matches)} drone boxes that agree", np.mean(matches), minimum=0.9)
