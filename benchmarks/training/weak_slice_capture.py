"""Accuracy gain from capturing a detector's errors, against as many images of the default plan.

Both arms fine-tune the same model for the same number of steps, and are scored on images that neither saw.
"""

import argparse
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.support.processes import run_simd3
from benchmarks.support.real_dataset import get_clip_name, import_images, partition_images
from benchmarks.support.training_sets import capture_plan, create_parser, move_to_split

ARMS = "random", "errors"
SMALL_RIG_TOML = (
    "[rig]\nwidth = 640\nheight = 360\n[drones]\nradius_m = [5, 43]\n[birds]\nradius_m = [4, 40]\n"
)


def prepare_real_images(project_directory: Path, dataset_directory: Path) -> None:
    """Import the holdout clips as test, and divide the others between train and val."""
    partitions = partition_images(dataset_directory)
    splits: dict[str, list[Path]] = {"train": [], "val": [], "test": partitions["holdout"]}
    videos = sorted(
        {get_clip_name(path) for path in partitions["tuning"]} - {path.stem for path in partitions["tuning"]}
    )
    for path in partitions["tuning"]:
        name = get_clip_name(path)
        index = videos.index(name) if name in videos else zlib.crc32(name.encode())
        splits["val" if index % 2 else "train"].append(path)
    for split, paths in splits.items():
        import_images(project_directory, split, paths, split)


def prepare_synthetic_images(project_directory: Path) -> None:
    """Capture the default plan at a third of its resolution and distances, with few images per site."""
    for split, image_count, images_per_backdrop, seed in (
        ("train", 120, 2, 0),
        ("val", 84, 1, 100),
        ("test", 240, 2, 500),
    ):
        plan_toml = f"images_per_backdrop = {images_per_backdrop}\n{SMALL_RIG_TOML}"
        move_to_split(project_directory, capture_plan(project_directory, plan_toml, image_count, seed), split)


def run_arm(
    project_directory: Path, base_source: str, options: argparse.Namespace, arm: str, plan: str, seed: int
) -> str:
    """Capture `plan` and fine-tune in a copy of the project, and return the path of the weights."""
    arm_directory = project_directory.with_name(f"{project_directory.name}-{arm}")
    if not arm_directory.exists():
        shutil.copytree(project_directory, arm_directory)
    arguments = "--plan", plan, "--images", options.images, "--seed", seed, "--workers", 1
    campaign = run_simd3("capture", arm_directory, *arguments).output["campaign"]
    move_to_split(arm_directory, campaign, "train")  # so that both arms add the same number of images
    # A few val images for the training curve, in place of the whole split. The final weights are the last.
    curve_source = capture_plan(arm_directory, SMALL_RIG_TOML, 6, seed=900)
    move_to_split(arm_directory, curve_source, "val")
    selection = [text for name in (base_source, campaign, curve_source) for text in ("--source", name)]
    training_options = "--model", options.model, "--epochs", options.epochs, "--seed", options.seed
    run = run_simd3("train", arm_directory, *training_options, *selection).output
    print(f"{arm}: {run['settings']['steps']} steps", flush=True)
    run_simd3("evaluate", project_directory, run["weights"], "--split", "test")  # caches the detections
    return run["weights"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "--real", type=Path, help="a YOLO dataset of drones (0) and birds (1); else synthetic"
    )
    parser.add_argument("--model", default="starter")
    parser.add_argument("--images", type=int, default=240)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0, help="of the training")
    options = parser.parse_args()

    project_directory = options.working_directory / ("real-errors" if options.real else "synthetic-errors")
    if options.real:
        prepare_real_images(project_directory, options.real)
    else:
        prepare_synthetic_images(project_directory)
    base_source = "train" if options.real else f"{project_directory.name}-seed0"
    proposal = run_simd3("weakest", project_directory, options.model).output
    print(proposal, flush=True)
    (random_plan_path := options.working_directory / "random.toml").write_text(SMALL_RIG_TOML)
    with ThreadPoolExecutor() as executor:
        weights_paths = executor.map(
            partial(run_arm, project_directory, base_source, options),
            ARMS,
            (random_plan_path, proposal["plan"]),
            [proposal["seed"]] * 2,
        )
    comparison = run_simd3("compare", project_directory, *weights_paths, "--split", "test").output
    print(comparison["differences"])
    for arm, evaluation in zip(ARMS, comparison["models"].values(), strict=True):
        class_text = ", ".join(
            f"{name} {values['map50']:.3f}" for name, values in evaluation["classes"].items()
        )
        print(f"{arm}: mAP50 {evaluation['map50']:.3f} ({class_text}), mAP50-95 {evaluation['map50_95']:.3f}")
