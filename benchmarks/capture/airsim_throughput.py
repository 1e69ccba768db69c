"""Capture rate from the AirSim stand-in, against a typical client script and against raw transfer time."""

import argparse
import math
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import airsim
import cv2
import msgpack
import numpy as np
import psutil

from benchmarks.support.processes import REPOSITORY_DIRECTORY, build_command, run_simd3
from studio.capture.airsim.address import Address
from studio.capture.airsim.connection import connect_airsim
from studio.capture.airsim.dialects import DIALECTS, SCENE, SEGMENTATION
from studio.capture.airsim.settings import PREVIEW_WIDTH, format_settings
from studio.capture.live.player import play_session
from studio.capture.live.session import LiveSession
from studio.capture.plans.plan_file import load_plan
from studio.dataset.database.project import Project
from studio.jobs import Job

CAMERA_NAMES = [f"cam{index}" for index in range(6)]
ACTOR_NAMES = ("Drone_1", "Drone_10", "BP_Crow_C_0")
IMAGE_TYPES = (SCENE, SEGMENTATION)
IMAGES_PER_VIEW = 60
BASELINE_STEP_COUNT, PREVIEW_S = 4, 4


@contextmanager
def start_standin(directory: Path, seconds_per_rig_frame: float, level: str = "Plain") -> Iterator[int]:
    """Yield the port of a stand-in server in a child process."""
    (settings_path := directory / "settings.json").write_text(
        format_settings(DIALECTS["airsim"], load_plan().rig)
    )
    command = [sys.executable, "-m", "tests.standin", "airsim", str(settings_path), "--port", "0"]
    command += ["--seconds-per-rig-frame", str(seconds_per_rig_frame), "--level", level]
    with subprocess.Popen(command, cwd=REPOSITORY_DIRECTORY, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


def time_baseline_script(port: int, output_directory: Path, step_count: int) -> float:
    """The official client, one call for each camera, PNG, connected components and `cv2.imwrite`."""
    start_time, client = time.perf_counter(), airsim.VehicleClient("127.0.0.1", port, 60)
    client.simPause(True)
    client.simSetSegmentationObjectID(".*", 0, True)
    for index, actor_name in enumerate(ACTOR_NAMES):
        client.simSetSegmentationObjectID(actor_name, index + 1)
    for step in range(step_count):
        for index, actor_name in enumerate(ACTOR_NAMES):
            angle = 0.2 * step + 2 * index
            position = airsim.Vector3r(20 * math.cos(angle), 20 * math.sin(angle), -4)
            client.simSetObjectPose(actor_name, airsim.Pose(position))
        for camera in CAMERA_NAMES:
            responses = client.simGetImages(
                [airsim.ImageRequest(camera, image_type) for image_type in IMAGE_TYPES]
            )
            image, mask = (
                cv2.imdecode(np.frombuffer(response.image_data_uint8, np.uint8), cv2.IMREAD_COLOR)
                for response in responses
            )
            boxes = cv2.connectedComponentsWithStats(cv2.cvtColor(mask, cv2.COLOR_BGR2GRAY))[2][1:, :4]
            cv2.imwrite(str(output_directory / f"{step}-{camera}.jpg"), image)
            np.savetxt(output_directory / f"{step}-{camera}.txt", boxes)
    return time.perf_counter() - start_time


def time_raw_transfer(port: int, step_count: int) -> float:
    dialect = DIALECTS["airsim"]
    requests = [
        dialect.pack_image_request(camera, image_type)
        for camera in CAMERA_NAMES
        for image_type in IMAGE_TYPES
    ]
    start_time, unpacker = time.perf_counter(), msgpack.Unpacker(max_buffer_size=2**28)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for request_id in range(step_count):
            connection.sendall(msgpack.packb([0, request_id, "simGetImages", [requests, "", False]]))
            while next(unpacker, None) is None:
                unpacker.feed(connection.recv(2**22))
    return time.perf_counter() - start_time


def time_capture_command(port: int, directory: Path, image_count: int) -> float:
    """The time includes start-up, the settings check, calibration and cleanup."""
    (plan_path := directory / "plan.toml").write_text('keep = "all"')
    options = "--simulator", f"airsim://127.0.0.1:{port}", "--plan", plan_path, "--images", image_count
    return run_simd3("capture", directory / str(port), *options).wall_s


def get_child_cpu_s(is_standin: bool) -> float:
    """Return the CPU time of the running stand-in server, or of the other running child processes."""
    children = psutil.Process().children()
    return sum(
        sum(child.cpu_times()[:2]) for child in children if ("tests.standin" in child.cmdline()) == is_standin
    )


def measure_preview(port: int, directory: Path) -> None:
    """Print the frame rate of six views while the hour changes twice a second."""
    session, job, frames = LiveSession(seed=0), Job(), []
    with Project(directory / "scenery") as project:
        session.switch_simulator(connect_airsim(project, Address(port=port), session.scenario.rig, job))
    session.enable_preview(tuple(range(len(CAMERA_NAMES))), PREVIEW_WIDTH)
    cpu_times = []

    def record_frame(_: object) -> None:
        frames.append(time.perf_counter())
        elapsed_s = frames[-1] - frames[0]
        session.set_conditions(hour=10 + int(2 * elapsed_s) / 2)
        if len(frames) == 1 or (elapsed_s > PREVIEW_S and not job.is_stopping):
            cpu_times.append(get_child_cpu_s(is_standin=False))
        if elapsed_s > PREVIEW_S:
            job.stop()

    play_session(session, record_frame, job)
    interval_count = len(frames) - 1
    print(
        f"Preview: {interval_count / (frames[-1] - frames[0]):.0f} frames/s, "
        f"{1000 * (cpu_times[1] - cpu_times[0]) / interval_count:.0f} ms of CPU a frame"
    )


def compare_studio_actors(directory: Path, image_count: int) -> None:
    with start_standin(directory, 1) as port:
        start_cpu_s = time.process_time()
        baseline_s = time_baseline_script(port, directory, BASELINE_STEP_COUNT)
        client_s = (time.process_time() - start_cpu_s) / BASELINE_STEP_COUNT
    baseline_rate = len(CAMERA_NAMES) * BASELINE_STEP_COUNT / baseline_s
    print(f"1 s for each rig frame. Baseline: {baseline_rate:.1f} images/s, {client_s:.2f} s of CPU a frame")
    (plan_path := directory / "scenery.toml").write_text(
        f'keep = "all"\nimages_per_backdrop = {IMAGES_PER_VIEW}\n'
    )
    with start_standin(directory, 1, "Blocks") as port:
        address = f"airsim://127.0.0.1:{port}"
        start_time = time.perf_counter()
        subprocess.run(
            build_command("airsim-setup", directory / "scenery", "--find-sites", address),
            stdout=subprocess.DEVNULL,
            check=True,
        )
        print(f"Finding sites, once per level: {time.perf_counter() - start_time:.0f} s")
        options = "--simulator", address, "--plan", plan_path, "--images", image_count
        start_cpu_s = get_child_cpu_s(is_standin=True)
        result = run_simd3("capture", directory / "scenery", *options)
        server_cpu_s = get_child_cpu_s(is_standin=True) - start_cpu_s
        rate = image_count / result.wall_s
        print(
            f"The studio's actors: {image_count} images in {result.wall_s:.0f} s "
            f"and {result.cpu_s:.0f} s of CPU ({server_cpu_s:.0f} s more in the server), "
            f"{rate:.0f} images/s, {rate / baseline_rate:.1f}× the baseline"
        )
        measure_preview(port, directory)


def compare_level_actors(directory: Path, step_count: int) -> None:
    image_count = len(CAMERA_NAMES) * step_count
    with start_standin(directory, 0) as port:
        baseline_s = time_baseline_script(port, directory, step_count)
        studio_s = time_capture_command(port, directory, image_count)
    print(f"{image_count} images, no server delay: baseline {baseline_s:.0f} s, simd3 {studio_s:.0f} s")
    print(f"  {baseline_s / studio_s:.1f}× the throughput")
    with start_standin(directory, 1) as port:
        transfer_s = time_raw_transfer(port, step_count)
        studio_s = time_capture_command(port, directory, image_count)
    print(f"1 s for each rig frame: raw transfer {transfer_s:.0f} s, simd3 {studio_s:.0f} s")
    print(f"  {studio_s / transfer_s:.2f}× the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", choices=("studio", "level"), default="studio")
    parser.add_argument("--images", type=int, default=2160, help="with the studio's actors")
    parser.add_argument("--steps", type=int, default=100, help="with the level's: time steps of six images")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.actors == "studio":
            compare_studio_actors(Path(directory), options.images)
        else:
            compare_level_actors(Path(directory), options.steps)
