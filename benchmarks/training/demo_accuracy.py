"""Duration of `simd3 demo`, and its detector's accuracy on held-out layouts."""

import argparse
import tempfile

from benchmarks.support.processes import run_simd3

METRIC_NAMES = ("precision", "recall", "map50", "map50_95")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    for seed in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as project_directory:
            result = run_simd3("demo", project_directory, "--seed", seed)
        evaluation = result.output
        metric_text = ", ".join(f"{name} {evaluation[name]:.2f}" for name in METRIC_NAMES)
        print(
            f"seed {seed}: {result.wall_s:.0f} s; "
            f"{evaluation['images']} {evaluation['split']} images: {metric_text}"
        )
