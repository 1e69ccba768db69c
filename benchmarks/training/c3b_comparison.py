"""The paper's experiment at CPU scale: YOLOv5n against both variants of C3b."""

import subprocess
from pathlib import Path

from benchmarks.support.processes import build_command
from benchmarks.support.training_sets import capture_plan, create_parser, import_real_test_set, move_to_split
from studio.capture.plans.plan_file import set_toml_value
from studio.resource_files import read_resource_text


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--real", type=Path, help="a labelled dataset of real images, used only for evaluation"
    )
    options = parser.parse_args()

    project_directory, plan_toml = options.working_directory / "c3b", read_resource_text("plans", "demo.toml")
    capture_plan(project_directory, plan_toml, 1600, seed=0)
    # A confidence interval needs more sequences than the project's own test split has.
    campaign = capture_plan(
        project_directory, set_toml_value(plan_toml, "images_per_backdrop", 2), 240, seed=500
    )
    move_to_split(project_directory, campaign, "test")
    if options.real:
        import_real_test_set(project_directory, options.real)
    arguments = "--model", "yolov5n", "--preset", "default"
    arguments += "--epochs", options.epochs, "--seed", options.seed
    report_path = options.working_directory / f"c3b-seed{options.seed}.html"
    subprocess.run(
        build_command("experiment", project_directory, *arguments, "--report", report_path), check=True
    )
