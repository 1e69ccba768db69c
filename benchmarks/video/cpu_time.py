"""CPU time of tracking per full-HD frame, decoding included, beside stock YOLO26n and `yolo track`.

All run on one core and on the same H.264 scenes. YOLO26n has untrained weights, which cost as much as
trained ones but detect nothing, so the time of `yolo track` is a lower bound. It needs `pip install lap`.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.support.tracking import load_model, track_video
from benchmarks.support.video_scenes import (
    DRONE_WIDTH_PX,
    FRAME_RATE,
    SCENES,
    WIDTH,
    locate_drone,
    write_scene,
)
from studio.dataset.boxes import box_centre
from studio.inference.video.records import Track


def measure_frame_ms(generate_results: Callable[[], Iterator[object]], frame_count: int) -> float:
    """Return the mean CPU time of `frame_count` results, after a first one that includes the start-up."""
    results = generate_results()
    next(results)
    start_time = time.process_time()
    measured_count = sum(1 for _ in islice(results, frame_count))
    return 1000 * (time.process_time() - start_time) / measured_count


def describe_tracks(tracks: list[Track], frame_count: int) -> str:
    hit_counts = [
        sum(
            abs(box_centre(box) - locate_drone(time_s)) < DRONE_WIDTH_PX / 2 for _, time_s, box in track.boxes
        )
        for track in tracks
        if track.class_name == "drone"
    ]
    bird_box_count = sum(len(track.boxes) for track in tracks if track.class_name == "bird")
    return (
        f"drone tracked in {sum(hit_counts) / frame_count:.0%} of the frames, "
        f"{hit_counts.count(0)} false drone tracks, {bird_box_count / frame_count:.0f} birds per frame"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=["quiet", "busy"])
    parser.add_argument("--model", default="starter")
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--baseline-frames", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["YOLO_AUTOINSTALL"] = "false"
    detector, thresholds = load_model(options.model)

    import scipy.optimize  # noqa: F401 (start-up is not measured)
    import torch
    from ultralytics import YOLO

    torch.set_num_threads(1)
    frame_count = round(options.seconds * FRAME_RATE)
    for name in options.scenes:
        with tempfile.TemporaryDirectory() as directory:
            write_scene(path := Path(directory, "scene.mp4"), SCENES[name], options.seconds)
            start_time = time.process_time()
            tracks = [confirmed.track for confirmed in track_video(detector, thresholds, path)[1]]
            tracking_ms = 1000 * (time.process_time() - start_time) / frame_count
            settings = {"source": str(path), "stream": True, "device": "cpu", "verbose": False}
            full_ms, default_ms = (
                measure_frame_ms(generate_results, options.baseline_frames)
                for generate_results in (
                    partial(YOLO("yolo26n.yaml").predict, imgsz=WIDTH, **settings),
                    partial(YOLO("yolo26n.yaml").track, **settings),
                )
            )
        print(
            f"{name}: {options.model} {tracking_ms:.1f} ms, YOLO26n at full resolution {full_ms:.0f} ms "
            f"(1/{full_ms / tracking_ms:.0f}), yolo track {default_ms:.0f} ms",
            f"  {describe_tracks(tracks, frame_count)}",
            sep="\n",
        )
