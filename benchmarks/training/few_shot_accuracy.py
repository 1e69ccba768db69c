"""Accuracy after training on 20 or 100 real images, with and without synthetic pretraining.

The training images come from the tuning set, and every detector is evaluated on the holdout set.
"""

import random
from pathlib import Path

from benchmarks.support.processes import run_simd3
from benchmarks.support.real_dataset import (
    evaluate_on_real_images,
    format_ap50,
    import_images,
    partition_images,
)
from benchmarks.support.training_sets import create_parser

VALIDATION_IMAGE_COUNT = 4  # only for the training curve: the final weights are the last epoch's


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("real_dataset", type=Path, help="a YOLO dataset of drones (0) and birds (1)")
    parser.add_argument("--counts", type=int, nargs="+", default=(20, 100))
    parser.add_argument("--models", nargs="+", default=("convnext", "starter"))
    parser.add_argument("--minutes", type=float, default=1.5)
    options = parser.parse_args()

    def print_accuracy(label: str, model: str) -> None:
        metrics = evaluate_on_real_images(options.working_directory, options.real_dataset, model, "holdout")
        print(f"{label}: {format_ap50(metrics)}", flush=True)

    image_paths = partition_images(options.real_dataset)["tuning"]
    random.Random(0).shuffle(image_paths)
    if "starter" in options.models:
        print_accuracy("0 images, the starter", "starter")
    for image_count in options.counts:
        project_directory = options.working_directory / f"few-shot-{image_count}"
        import_images(project_directory, "training", image_paths[:image_count], "train")
        import_images(project_directory, "validation", image_paths[-VALIDATION_IMAGE_COUNT:], "val")
        for model in options.models:
            arguments = "--model", model, "--preset", "transfer", "--minutes", options.minutes
            run = run_simd3("train", project_directory, *arguments).output
            print_accuracy(
                f"{image_count} images, from {model}, {run['settings']['steps']} steps", run["weights"]
            )
