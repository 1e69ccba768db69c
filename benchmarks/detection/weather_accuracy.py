"""Accuracy by fog and snow level, for a run of training.default_accuracy."""

from benchmarks.support.processes import run_simd3
from benchmarks.support.training_sets import create_parser, prepare_training_set


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--run", default="run1")
    options = parser.parse_args()

    project_directory = prepare_training_set(options.working_directory)
    report_path = options.working_directory / "weather.html"
    study = run_simd3(
        "weather", project_directory, options.run, "--images", 910, "--report", report_path
    ).output
    for weather in ("fog", "snow"):
        print(f"{weather}: {study[weather]['views']} views of {study[weather]['layouts']} layouts")
        for metrics in study[weather]["levels"]:
            print(f"  {metrics['level']:.0%}: mAP50 {metrics['map50']:.3f}, recall {metrics['recall']:.3f}")
