"""The datasets that the training benchmarks share. Each is captured once and cached in a directory."""

import argparse
from pathlib import Path

from benchmarks.support.processes import run_simd3

SMALL_SIZE_SLICE = "under 16 px"
MANY_SITES_PLAN_TOML = "images_per_backdrop = 3"


def create_parser(description: str) -> argparse.ArgumentParser:
    """A parser whose first argument is `working_directory`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "working_directory", type=lambda text: Path(text).resolve(), help="the cache of captures and runs"
    )
    return parser


def capture_plan(project_directory: Path, plan_toml: str, image_count: int, seed: int) -> str:
    """Capture the default plan with the overrides in `plan_toml`. Return the campaign's name."""
    project_directory.parent.mkdir(parents=True, exist_ok=True)
    (plan_path := project_directory.with_suffix(".toml")).write_text(plan_toml)
    options = "--plan", plan_path, "--images", image_count, "--seed", seed
    return run_simd3("capture", project_directory, *options).output["campaign"]


def move_to_split(project_directory: Path, campaign: str, split: str) -> None:
    run_simd3("split", project_directory, campaign, split)


def prepare_training_set(working_directory: Path) -> Path:
    """Capture the unmodified default plan."""
    run_simd3("capture", working_directory / "training")
    return working_directory / "training"


def prepare_test_set(working_directory: Path) -> Path:
    """Capture few images at each of many other sites, because a project's own test split has few sites."""
    project_directory = working_directory / "test"
    campaign = capture_plan(project_directory, MANY_SITES_PLAN_TOML, 480, seed=500)
    move_to_split(project_directory, campaign, "test")
    return project_directory


def import_real_test_set(project_directory: Path, dataset_directory: Path) -> Path:
    run_simd3("import", project_directory, dataset_directory, "--name", "real", "--split", "test", "--link")
    return project_directory


def format_evaluation(evaluation: dict) -> str:
    small_metrics = evaluation["slices"]["size"][SMALL_SIZE_SLICE]
    class_text = ", ".join(
        f"{name} {metrics['map50']:.3f}" for name, metrics in evaluation["classes"].items()
    )
    return (
        f"{evaluation['images']} images: mAP50 {evaluation['map50']:.3f} ({class_text}), "
        f"mAP50-95 {evaluation['map50_95']:.3f}; "
        f"{SMALL_SIZE_SLICE}: mAP50 {small_metrics['map50']:.3f} on {small_metrics['labels']} labels"
    )
