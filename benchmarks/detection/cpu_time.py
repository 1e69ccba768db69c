"""CPU time of a model for a full-HD image, against stock YOLO26n in torch at full resolution.

Both run on one core, on the same decoded images. Each image is a mosaic of scenery photographs, whose clutter
gives the model many proposals to refine. YOLO26n has untrained weights, which cost the same as trained ones.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from studio.dataset.media.images import ImageArray, read_image

WIDTH, HEIGHT, GRID_SIZE = 1920, 1080, 3


def build_mosaics(directory: Path, count: int) -> list[ImageArray]:
    paths = sorted(directory.glob("*.jpg"))[: count * GRID_SIZE**2]
    tile_size = WIDTH // GRID_SIZE, HEIGHT // GRID_SIZE
    tiles = np.array(
        [cv2.resize(read_image(path), tile_size, interpolation=cv2.INTER_AREA) for path in paths]
    )
    grids = tiles.reshape(count, GRID_SIZE, GRID_SIZE, *tiles.shape[1:])
    return list(grids.transpose(0, 1, 3, 2, 4, 5).reshape(count, HEIGHT, WIDTH, 3))


def measure_cpu_ms(function: Callable[[ImageArray], object], image: ImageArray) -> float:
    start_time = time.process_time()
    function(image)
    return 1000 * (time.process_time() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenery_directory", type=Path, help="JPEG photographs, nine for each image")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--images", type=int, default=7)
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ |= {"YOLO_OFFLINE": "true", "CUDA_VISIBLE_DEVICES": ""}

    from ultralytics import YOLO

    from studio.inference.client import DetectorClient
    from studio.inference.loading import load_detector
    from studio.jobs import Job
    from studio.models.registry import find_model

    model, baseline = find_model(None, options.model), YOLO("yolo26n.yaml")
    with DetectorClient(model, Job()):  # converts the model, if it is not in the cache
        detector = load_detector(model.path, model.digest, lambda _: None)[0]
    functions = {
        options.model: lambda image: detector.detect([image]),
        "YOLO26n": lambda image: baseline.predict(image, imgsz=WIDTH, device="cpu", verbose=False),
    }
    images = build_mosaics(options.scenery_directory, options.images)
    # The first image is run twice, and its first time is dropped as a warm-up.
    rows = [
        [measure_cpu_ms(function, image) for function in functions.values()] for image in images[:1] + images
    ][1:]
    for name, times in zip(functions, zip(*rows, strict=True), strict=True):
        print(f"{name}: median {statistics.median(times):.0f} ms, maximum {max(times):.0f} ms")
    ratios = [model_ms / baseline_ms for model_ms, baseline_ms in rows]
    print(f"Ratio: median {statistics.median(ratios):.2f}, maximum {max(ratios):.2f}")
