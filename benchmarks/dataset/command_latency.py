"""Time and memory of the short commands, and review latency, on projects of up to 178,639 images.

A small capture is replicated with hard links, so little disk space is needed.
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.support.processes import build_command, measure_review_latency, run_simd3
from studio.dataset.database.project import Project
from studio.dataset.database.rows import get_box_row, get_image_row
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import add_sequence, add_source, list_sources
from studio.dataset.records import Detection
from studio.dataset.splits.assignment import assign_splits
from studio.evaluation.coco_results import write_results

BASE_IMAGE_COUNT = 300
MIN_REVIEW_IMAGE_COUNT = 10_000  # the review driver needs many pages of crops


def replicate_images(project: Project, target_count: int) -> None:
    originals = project.images()[:BASE_IMAGE_COUNT]
    boxes = project.get_boxes_by_image(image.id for image in originals)
    source = add_source(project, "campaign", "copies", {})
    with project.transaction():
        for index, start in enumerate(range(len(project.list_image_ids()), target_count, BASE_IMAGE_COUNT)):
            sequence_id = add_sequence(project, source, index, f"copy-{start}")
            (project.directory / "images" / f"copy-{start}").mkdir()
            for step, image in enumerate(originals[: target_count - start]):
                name = f"{start + step}.jpg"
                copy = replace(
                    image, sequence_id=sequence_id, step=step, name=name, path=f"images/copy-{start}/{name}"
                )
                os.link(project.file_of(image), project.file_of(copy))
                image_id = project.insert_row("images", get_image_row(copy) | {"id": None, "split": None})
                for box in boxes[image.id]:
                    project.insert_row("boxes", get_box_row(box) | {"id": None, "image_id": image_id})
    assign_splits(project)


def measure_commands(project_directory: Path, output_directory: Path) -> None:
    """Commands that train or render have their own benchmarks."""

    def measure_command(command: str, *arguments: object) -> None:
        result = run_simd3(command, project_directory, *arguments)
        label = " ".join(
            [command, *(value.name if isinstance(value, Path) else str(value) for value in arguments)]
        )
        print(
            f"  {label}: {result.wall_s:.2f} s, {result.cpu_s:.2f} CPU-s, {result.peak_mb:.0f} MB", flush=True
        )

    with Project(project_directory) as project:
        write_simulated_detections(project, results_path := output_directory / "results.json")
        image_path = project.file_of(project.get_image(1))
        selection = "--source", list_sources(project)[0].name
    measure_command("stats")
    measure_command("stats", "--class", "drone", "--max-size", 16)
    measure_command("history")
    measure_command("runs")
    measure_command("check")
    measure_command("backup", output_directory / "backup.db")
    measure_command("capture", "--plan", "simd3", "--estimate")
    measure_command("import", image_path, "--name", "photo")
    measure_command("remove", "photo")
    measure_command("export", output_directory / "subset", *selection)
    measure_command("handover", output_directory / "handover", *selection)
    measure_command("merge", output_directory / "handover")
    measure_command("suspects", *selection)
    measure_command("train", "--queue")
    measure_command("evaluate", results_path)
    for format_name in ("yolo", "coco", "voc"):
        measure_command("export", output_directory / format_name, "--link", "--format", format_name)


def write_simulated_detections(project: Project, results_path: Path) -> None:
    """Write COCO results with a recall of 0.8 on the validation split."""
    rng, class_names = random.Random(0), project.classes()
    boxes_by_image = project.get_boxes_by_image(project.list_image_ids(Selection(splits=("val",))))
    detections = {
        image_id: [
            Detection(class_names[box.class_id], rng.random(), box.corners)
            for box in boxes
            if rng.random() < 0.8
        ]
        for image_id, boxes in boxes_by_image.items()
    }
    write_results(results_path, detections, class_names)


def time_help() -> float:
    start_time = time.perf_counter()
    subprocess.run(build_command("--help"), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[BASE_IMAGE_COUNT, 17_864, 178_639])
    options = parser.parse_args()
    print(f"--help, median of 5: {statistics.median(time_help() for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as working_directory:
        project_directory = Path(working_directory, "project")
        run_simd3("capture", project_directory, "--images", BASE_IMAGE_COUNT)
        for image_count in options.sizes:
            with Project(project_directory) as project:
                replicate_images(project, image_count)
            print(f"{image_count:,} images")
            with tempfile.TemporaryDirectory(dir=working_directory) as output_directory:
                measure_commands(project_directory, Path(output_directory))
            if image_count >= MIN_REVIEW_IMAGE_COUNT:
                measure_review_latency(project_directory)
