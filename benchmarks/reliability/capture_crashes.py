"""Kills a capture at random times, and verifies that resuming it equals an uninterrupted capture."""

import argparse
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.support.processes import build_command, run_simd3
from studio.dataset.check import check_project
from studio.dataset.database.project import DATABASE_NAME, Project

PLAN_TOML = "images_per_backdrop = 60\n[rig]\nwidth = 480\nheight = 270\n[drones]\nradius_m = [5, 25]\n"
FAULT_TYPES = (
    "kill the command",
    "kill a worker, then the command",
    "kill the command and its workers",
    "Ctrl+C",
)
MAX_DELAY_S, EXIT_TIMEOUT_S = 1, 10


def count_images(project_directory: Path) -> int:
    if not (project_directory / DATABASE_NAME).exists():
        return 0
    with Project(project_directory) as project:
        return project.query_value("SELECT count(*) FROM images")


def read_contents(project_directory: Path) -> list[tuple]:
    with Project(project_directory) as project:
        boxes = project.get_boxes_by_image(project.list_image_ids())
        return sorted(
            (image.name, image.split, image.fingerprint, [replace(box, id=0) for box in boxes[image.id]])
            for image in project.images()
        )


def inject_fault(process: psutil.Popen, fault_type: str, rng: random.Random) -> list[psutil.Process]:
    """Return the workers that `process` had started."""
    workers = process.children()
    if fault_type == "Ctrl+C":
        process.send_signal(signal.SIGINT)
        return workers
    if "a worker" in fault_type and workers:
        rng.choice(workers).kill()
        time.sleep(rng.uniform(0, MAX_DELAY_S))
        workers += process.children()
    process.kill()
    for worker in workers if "its workers" in fault_type else ():
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    return workers


def interrupt_capture(project_directory: Path, arguments: tuple, fault_type: str, rng: random.Random) -> int:
    """Start the capture, inject the fault and verify the project. Return the number of images added."""
    initial_count = count_images(project_directory)
    command = build_command("capture", project_directory, *arguments)
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    # 75 % of the faults occur while images are stored, and the rest during start-up.
    if rng.random() < 0.75:
        while count_images(project_directory) == initial_count and process.poll() is None:
            time.sleep(0.05)
    time.sleep(rng.uniform(0, MAX_DELAY_S))
    assert process.poll() is None, f"the capture exited before the fault: {process.stderr.read()}"
    workers = inject_fault(process, fault_type, rng)
    process.communicate(timeout=EXIT_TIMEOUT_S)
    remaining = psutil.wait_procs(workers, EXIT_TIMEOUT_S)[1]
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining), (
        f"{fault_type} leaked {remaining}"
    )
    if (project_directory / DATABASE_NAME).exists():
        with Project(project_directory) as project:
            assert (report := check_project(project)).ok, (fault_type, report.problems)
    added_count = count_images(project_directory) - initial_count
    assert added_count >= 0, f"{fault_type} lost images"
    return added_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, image_count = random.Random(options.seed), 80 * options.kills
    signal.signal(signal.SIGINT, signal.default_int_handler)  # children of a background job inherit SIG_IGN

    with tempfile.TemporaryDirectory() as working_directory:
        interrupted_directory, reference_directory, plan_path = (
            Path(working_directory, name) for name in ("interrupted", "reference", "plan.toml")
        )
        plan_path.write_text(PLAN_TOML)
        arguments = "--plan", plan_path, "--images", image_count, "--seed", options.seed, "--workers", 2
        fault_counts, productive_run_count = Counter(), 0
        for _ in range(options.kills):
            fault_type = rng.choice(FAULT_TYPES)
            productive_run_count += interrupt_capture(interrupted_directory, arguments, fault_type, rng) > 0
            fault_counts[fault_type] += 1
        print(", ".join(f"{fault_type}: {count}" for fault_type, count in fault_counts.items()))
        print(
            f"{productive_run_count} runs stored "
            f"{count_images(interrupted_directory):,} of {image_count:,} images"
        )
        for directory in (interrupted_directory, reference_directory):
            run_simd3("capture", directory, *arguments)
        assert read_contents(interrupted_directory) == read_contents(reference_directory), (
            "the captures differ"
        )
        assert not run_simd3("check", interrupted_directory).output["stray_files"]
    print(
        f"the same {image_count:,} images, labels and splits as an uninterrupted capture, and no stray file"
    )
