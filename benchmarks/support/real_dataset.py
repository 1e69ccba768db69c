"""Partitions a YOLO dataset of real images into tuning and holdout sets, and evaluates models on them."""

import re
import shutil
import zlib
from pathlib import Path

import cv2

from benchmarks.support.processes import run_simd3
from studio.dataset.media.images import encode_jpeg, read_image

HOLDOUT_PERIOD = 3  # every third clip is in the holdout set


def get_clip_name(image_path: Path) -> str:
    """Frames of one video share a prefix that ends in its number. Any other image is its own clip."""
    match = re.match(r".*video\d\d(?=\D)", image_path.stem)
    return match[0] if match else image_path.stem


def partition_images(dataset_directory: Path) -> dict[str, list[Path]]:
    """The holdout set has every third video, and a third of the other images. The rest is for tuning."""
    paths = sorted((dataset_directory / "images").glob("*.jpg"))
    video_names = sorted({get_clip_name(path) for path in paths if get_clip_name(path) != path.stem})
    partitions: dict[str, list[Path]] = {"tuning": [], "holdout": []}
    for path in paths:
        clip_name = get_clip_name(path)
        index = video_names.index(clip_name) if clip_name in video_names else zlib.crc32(clip_name.encode())
        partitions["holdout" if index % HOLDOUT_PERIOD == 1 else "tuning"].append(path)
    return partitions


def import_images(
    project_directory: Path, source_name: str, image_paths: list[Path], split: str, downscale: int = 1
) -> None:
    staging_directory = project_directory.with_name(f"{project_directory.name}-{source_name}")
    for name in ("images", "labels"):
        (staging_directory / name).mkdir(parents=True, exist_ok=True)
    (staging_directory / "data.yaml").write_text("names: [drone, bird]\n")
    for path in image_paths:
        label_path = Path("labels", f"{path.stem}.txt")
        shutil.copyfile(path.parents[1] / label_path, staging_directory / label_path)
        content = path.read_bytes()
        if downscale > 1:
            resized_image = cv2.resize(
                read_image(path), None, fx=1 / downscale, fy=1 / downscale, interpolation=cv2.INTER_AREA
            )
            content = encode_jpeg(resized_image, 95)
        (staging_directory / "images" / path.name).write_bytes(content)
    run_simd3("import", project_directory, staging_directory, "--name", source_name, "--split", split)
    shutil.rmtree(staging_directory)


def get_project_directory(working_directory: Path, downscale: int = 1, stride: int = 1) -> Path:
    return working_directory / f"real-downscale{downscale}-stride{stride}"


def evaluate_on_real_images(
    working_directory: Path, dataset_directory: Path, model: str, partition: str, stride: int = 1
) -> dict[str, float]:
    """AP50 by class on `partition` (tuning, holdout or all), at full size and at a third of it."""
    metrics = {}
    for suffix, downscale in (("", 1), (" at a third", 3)):
        project_directory = get_project_directory(working_directory, downscale, stride)
        if not project_directory.exists():
            for name, paths in partition_images(dataset_directory).items():
                import_images(project_directory, name, paths[::stride], "test", downscale)
        selection = () if partition == "all" else ("--source", partition)
        evaluation = run_simd3("evaluate", project_directory, model, "--split", "test", *selection).output
        metrics |= {f"{name}{suffix}": values["map50"] for name, values in evaluation["classes"].items()}
    return metrics


def format_ap50(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in metrics.items())
