"""Runs and times child processes: `simd3` commands and window drivers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY_DIRECTORY = Path(__file__).parents[2]


@dataclass(frozen=True)
class CommandResult:
    """`output` is the command's JSON. `cpu_s` includes every process that the command started."""

    output: Any
    wall_s: float
    cpu_s: float
    peak_mb: float


def build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "studio", *map(str, arguments)]


def run_simd3(*arguments: object) -> CommandResult:
    start_time, command = time.perf_counter(), build_command(*arguments, "--json")
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    wall_s, process.returncode = time.perf_counter() - start_time, os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return CommandResult(json.loads(output), wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def get_window_environment(home_directory: str) -> dict[str, str]:
    """Return the environment of an offscreen window with its settings in `home_directory`."""
    environment = os.environ | {"HOME": home_directory, "XDG_CONFIG_HOME": home_directory}
    environment["QT_QPA_PLATFORM"] = "offscreen"
    environment.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return environment


def start_driver(
    driver_name: str, project_directory: Path, home_directory: str, *arguments: str
) -> subprocess.Popen[str]:
    """Start the support module `driver_name` offscreen, with its settings in `home_directory`."""
    environment = get_window_environment(home_directory)
    command = [sys.executable, "-m", f"benchmarks.support.{driver_name}", str(project_directory.resolve())]
    return subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, text=True, env=environment, cwd=REPOSITORY_DIRECTORY
    )


def measure_review_latency(project_directory: Path) -> dict[str, float]:
    """Print and return the metrics of `review_driver`. Launch times include starting Python."""
    with tempfile.TemporaryDirectory() as home_directory:
        start_time = time.time()
        with start_driver("review_driver", project_directory, home_directory) as driver:
            metrics = json.loads(driver.stdout.read())
    for name in ("first image, s", "every tab ready, s"):
        metrics[name] -= start_time
    for name, value in metrics.items():
        print(f"  {name}: {value:.3g}" if value < 100 else f"  {name}: {value:.0f}")
    return metrics
