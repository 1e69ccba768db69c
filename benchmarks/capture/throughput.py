"""CPU time of `simd3 capture`, start-up included, against JPEG encoding of the same images."""

import argparse
import tempfile
import time
from collections import Counter

import cv2

from benchmarks.support.processes import run_simd3
from studio.dataset.database.project import Project
from studio.dataset.media.images import read_image


def time_jpeg_encoding(project: Project) -> float:
    """CPU seconds to encode every image on one thread."""
    cv2.setNumThreads(1)
    total_s = 0.0
    for image in project.images():
        pixels = read_image(project.file_of(image))
        start_time = time.thread_time()
        cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 92])
        total_s += time.thread_time() - start_time
    return total_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=3000)
    parser.add_argument("--plan", default="default")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as project_directory:
        arguments = "--images", options.images, "--plan", options.plan, "--seed", options.seed
        capture = run_simd3("capture", project_directory, *arguments)
        stats = run_simd3("stats", project_directory).output
        with Project(project_directory) as project:
            images, encoding_s = project.images(), time_jpeg_encoding(project)

    image_count, backdrop_counts = len(images), Counter(image.background_key for image in images)
    print(
        f"{image_count:,} images on {len(backdrop_counts)} backdrops, "
        f"at most {max(backdrop_counts.values())} each"
    )
    rate = image_count / capture.wall_s
    print(f"capture: {capture.cpu_s:.1f} CPU-s in {capture.wall_s:.1f} s, {rate:.0f} images/s")
    print(f"cv2.imencode at quality 92: {encoding_s:.1f} CPU-s")
    print(f"ratio: {capture.cpu_s / encoding_s:.1f}×")
    for key in ("subsets", "composition", "environments", "splits"):
        print(f"{key}:", ", ".join(f"{name} {count / image_count:.1%}" for name, count in stats[key].items()))
    print(f"{sum(image.file_size for image in images) / image_count / 1000:.0f} KB per image")
