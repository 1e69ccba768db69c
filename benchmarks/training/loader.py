"""CPU time of the training loader per crop or whole image, beside that of another checkout.

It times decoding, augmentation and collation on one core, without a network. The checkouts take turns, so
that they are measured under the same load. The reuse of decoded images rises during the first pass over a
dataset, so that pass is reported separately.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.support.processes import REPOSITORY_DIRECTORY, run_simd3

# The plan of each case's images, and the batches in one turn.
CASES = {
    "default": ("default", 12),
    "from-scratch": ("default", 12),
    "paper": ("default", 2),
    "transfer": ("transfer", 12),
}
DRIVER_PATH = REPOSITORY_DIRECTORY / "benchmarks/support/loader_driver.py"


def start_loader(checkout_directory: Path) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": str(checkout_directory), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-P", DRIVER_PATH],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment | {"YOLO_OFFLINE": "true", "YOLO_VERBOSE": "false"},
    )


def request_timing(loader: subprocess.Popen[str], *arguments: object) -> float:
    print(*arguments, sep="\t", file=loader.stdin, flush=True)
    return float(loader.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("working_directory", type=Path, help="the cache of captures")
    parser.add_argument("--baseline", type=Path, help="a directory with another version of `studio`")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--turns", type=int, default=4)
    options = parser.parse_args()
    loaders = [start_loader(path.resolve()) for path in (REPOSITORY_DIRECTORY, options.baseline) if path]
    for name in options.cases:
        plan, batch_count = CASES[name]
        if not (project_directory := options.working_directory / plan).exists():
            run_simd3("capture", project_directory, "--plan", plan, "--images", 100)
        first_pass_ms = request_timing(loaders[0], name, project_directory, 1 if name == "paper" else 180)
        for loader in loaders:  # warm-up
            request_timing(loader, name, project_directory, batch_count // 2)
        turns = [
            [request_timing(loader, name, project_directory, batch_count) for loader in loaders]
            for _ in range(options.turns)
        ]
        current_ms, *baseline_ms = (sum(times_ms) / options.turns for times_ms in zip(*turns, strict=True))
        comparison = "".join(f"; baseline {value:.2f} ms, {value / current_ms:.1f}×" for value in baseline_ms)
        first_pass = "" if name == "paper" else f" ({first_pass_ms:.2f} ms in the first pass)"
        print(f"{name}: {current_ms:.2f} ms{first_pass}{comparison}", flush=True)
    for loader in loaders:
        loader.communicate()
