"""CPU time of each environment's backdrops, and of its frames against their JPEG encoding."""

import argparse
import os
import statistics
import sys
import time
from dataclasses import dataclass, field

import cv2

from studio.capture.assets.catalogue import ENVIRONMENTS
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import RENDERING_ENVIRONMENT, SimulatorSpec
from studio.capture.scene.scenario import Scenario


@dataclass
class Timings:
    """CPU seconds. A backdrop's time includes its fraction of building the site."""

    backdrop_s: list[float] = field(default_factory=list)
    frame_s: list[float] = field(default_factory=list)
    encoding_s: list[float] = field(default_factory=list)


def time_backdrops(pipeline: CapturePipeline, scenario: Scenario, timings: Timings) -> None:
    start_time = time.process_time()
    list(pipeline.capture_frames(scenario, 0, []))
    site_s_per_camera = (time.process_time() - start_time) / scenario.rig.cameras
    for camera in range(scenario.rig.cameras):
        start_time = time.process_time()
        next(pipeline.capture_frames(scenario, 0, [camera])).to_new_image(0)
        timings.backdrop_s.append(site_s_per_camera + time.process_time() - start_time)


def time_frames(
    pipeline: CapturePipeline, scenario: Scenario, step: int, time_s: float, timings: Timings
) -> None:
    start_time = time.process_time()
    for frame in pipeline.capture_frames(scenario, time_s):
        frame.to_new_image(step)
        end_time = time.process_time()
        cv2.imencode(".jpg", frame.pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])
        if frame.has_targets:
            timings.frame_s.append(end_time - start_time)
            timings.encoding_s.append(time.process_time() - end_time)
        start_time = time.process_time()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", default="simd3")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--sites", type=int, default=2, help="per environment, cycling through the plan's parts"
    )
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    # Some of these variables are read only at process start.
    if not RENDERING_ENVIRONMENT.items() <= os.environ.items():
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, **RENDERING_ENVIRONMENT}
        )

    plan, pipeline = load_plan(options.plan), CapturePipeline(SimulatorSpec().open())
    for environment in ENVIRONMENTS:  # warm-up: the driver compiles each shader on first use
        list(
            pipeline.capture_frames(
                plan.sample_scenario(options.seed, 99, environment=environment), 0, [0], preview_width=64
            )
        )

    print("environment      backdrop: mean, max     frame: median, mean")
    for index, environment in enumerate(ENVIRONMENTS):
        timings = Timings()
        for site_index in range(options.sites):
            scenario = plan.sample_scenario(options.seed + index, site_index, environment=environment)
            time_backdrops(pipeline, scenario, timings)
            for step in range(1, options.steps + 1):
                time_frames(pipeline, scenario, step, step * plan.interval_s, timings)
        median_ratio = statistics.median(timings.frame_s) / statistics.median(timings.encoding_s)
        mean_ratio = statistics.mean(timings.frame_s) / statistics.mean(timings.encoding_s)
        backdrop_text = f"{statistics.mean(timings.backdrop_s):.2f}, {max(timings.backdrop_s):.2f} CPU-s"
        print(f"{environment:16} {backdrop_text:23} {median_ratio:.1f}×, {mean_ratio:.1f}× its JPEG encoding")
