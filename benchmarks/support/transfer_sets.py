"""The training sets of the transfer benchmarks. Each is captured once and cached in a directory."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.support.processes import run_simd3
from benchmarks.support.training_sets import capture_plan, create_parser
from studio.capture.frozen_model import hash_values
from studio.capture.plans.plan_file import read_plan_text, set_toml_value
from studio.capture.toml_config import parse_toml


def create_transfer_parser(description: str) -> argparse.ArgumentParser:
    parser = create_parser(description)
    parser.add_argument(
        "real_dataset", type=Path, help="a YOLO dataset of drones (0) and birds (1), used only for evaluation"
    )
    parser.add_argument("--panoramas", type=Path, help="a directory of panoramas, each added as a site")
    parser.add_argument("--scenery", type=Path, help="the output directory of detection.download_scenery")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def prepare_transfer_set(
    options: argparse.Namespace,
    image_count: int,
    overrides: Sequence[str] = (),
    use_photographs: bool = True,
    plan_name: str = "transfer",
) -> Path:
    """Capture `plan_name` with the KEY=VALUE `overrides`. Return the project's directory."""
    plan_toml = read_plan_text(plan_name)
    for key, _, value in (override.partition("=") for override in overrides):
        plan_toml = set_toml_value(plan_toml, key, parse_toml(f"value = {value}", key)["value"])
    panoramas, scenery = (options.panoramas, options.scenery) if use_photographs else (None, None)
    cache_key = hash_values(plan_toml, panoramas, scenery, options.seed, image_count)[:6]
    project_directory = options.working_directory / f"{Path(plan_name).stem}-{cache_key}"
    if not project_directory.exists():
        for panorama_path in sorted(panoramas.glob("*.jpg")) if panoramas else ():
            run_simd3("add", project_directory, "backdrop", panorama_path)
        for site_directory in sorted(scenery.glob("*/")) if scenery else ():
            run_simd3("add", project_directory, "backdrop", site_directory, "--flat")
    capture_plan(project_directory, plan_toml, image_count, options.seed)
    return project_directory
