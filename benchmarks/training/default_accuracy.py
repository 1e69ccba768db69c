"""Accuracy after a timed training, on targets under 16 px and on real images. Pin it to one core."""

from pathlib import Path

from benchmarks.support.processes import run_simd3
from benchmarks.support.training_sets import (
    create_parser,
    format_evaluation,
    import_real_test_set,
    prepare_test_set,
    prepare_training_set,
)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--model", default="auto")
    parser.add_argument(
        "--real", type=Path, help="a labelled dataset of real images, used only for evaluation"
    )
    options = parser.parse_args()

    project_directory = prepare_training_set(options.working_directory)
    run = run_simd3("train", project_directory, "--model", options.model, "--minutes", options.minutes).output
    settings = run["settings"]
    print(f"{run['run']}: {settings['architecture']}, {settings['steps']} steps in {settings['seconds']} s")
    print("val split,", format_evaluation(run["scores"]), flush=True)
    test_projects = {"test set": prepare_test_set(options.working_directory)}
    if options.real:
        test_projects["real images"] = import_real_test_set(options.working_directory / "real", options.real)
    for name, directory in test_projects.items():
        evaluation = run_simd3("evaluate", directory, run["weights"], "--split", "test").output
        print(f"{name},", format_evaluation(evaluation), flush=True)
