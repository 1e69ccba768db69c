"""Start-up time, and the longest event loop stall of each action in the menus and the Capture tab.

A stall is the longest gap between two iterations of the event loop, from the action until its effects
are complete. Its CPU time is that of the GUI thread, which other load does not affect.
The benchmark records and captures a few images, and removes them.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.support.processes import start_driver


def run_window_driver(project_directory: Path, home_directory: str, *arguments: str) -> dict:
    start_time = time.time()
    with start_driver("window_driver", project_directory, home_directory, *arguments) as driver:
        metrics = json.loads(driver.stdout.read())
    return metrics | {name: metrics[name] - start_time for name in ("first paint", "every tab ready")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, nargs="?", help="by default, a new empty project")
    parser.add_argument("--starts", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home_directory:
        directories = options.project or Path(home_directory, "new"), home_directory
        trials = [run_window_driver(*directories, "--start-only") for _ in range(options.starts)]
        for name in ("first paint", "first paint, CPU", "every tab ready"):
            print(f"{name}: median {statistics.median(trial[name] for trial in trials):.2f} s")
        print(f"{'longest stall, ms':<34}{'wall':>6}{'CPU':>6}")
        for name, (wall_ms, cpu_ms) in run_window_driver(*directories)["stalls"].items():
            print(f"{name:<34}{wall_ms:6.0f}{cpu_ms:6.0f}")
