"""YOLO import and export time: with links against peer tools, and with copies against `cp`.

Library calls are timed like the peers', with imports done. Commands are timed with their start-up.
A peer is a command that takes the dataset and a new output directory, and prints a JSON line with
`step` and `wall_s` for its import and for its export.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.support.processes import run_simd3
from studio.dataset.database.project import Project
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.importing.importer import ImportOptions, import_dataset


def time_call(function: Callable[..., object], *arguments: object) -> float:
    subprocess.run(["sync"], check=True)  # flush earlier writes, so that they are not counted
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def measure_linking_commands(dataset_directory: Path, output_directory: Path) -> None:
    project_directory = output_directory / "linked"
    for command, *arguments in (
        ("import", dataset_directory, "--link"),
        ("export", output_directory / "linked-export", "--link"),
        ("stats",),
    ):
        result = run_simd3(command, project_directory, *arguments)
        print(
            f"simd3 {command}: {result.wall_s:.2f} s, {result.peak_mb:.0f} MB, "
            f"{result.output['images']:,} images"
        )


def time_library_calls(dataset_directory: Path, output_directory: Path) -> dict[str, float]:
    with (
        tempfile.TemporaryDirectory(dir=output_directory) as directory,
        Project(f"{directory}/project", create=True) as project,
    ):
        return {
            "import": time_call(import_dataset, project, dataset_directory, ImportOptions(link=True)),
            "export": time_call(export_dataset, project, f"{directory}/export", ExportOptions(link=True)),
        }


def time_peer(
    command: str, dataset_directory: Path, output_directory: Path, steps: set[str]
) -> dict[str, float]:
    seconds_by_step = {}
    arguments = [*shlex.split(command), dataset_directory, output_directory]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.startswith("{") and (record := json.loads(line))["step"] in steps:
                seconds_by_step[record["step"]] = record["wall_s"]
            if seconds_by_step.keys() == steps:
                process.terminate()
                break
    return seconds_by_step


def measure_copying_commands(dataset_directory: Path, output_directory: Path) -> None:
    copy_directory = output_directory / "copy"
    baseline_s = time_call(subprocess.check_call, ["cp", "-rL", dataset_directory, copy_directory])
    shutil.rmtree(copy_directory)
    print(f"cp -r: {baseline_s:.1f} s")
    for command, directory in (("import", dataset_directory), ("export", copy_directory)):
        wall_s = time_call(run_simd3, command, output_directory / "copied", directory)
        print(f"simd3 {command}, copying: {wall_s:.1f} s, {wall_s / baseline_s:.2f}× as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--peer", nargs=3, action="append", default=[], metavar=("NAME", "STEPS", "COMMAND"))
    parser.add_argument(
        "--copies", action="store_true", help="also time copying; needs twice the dataset's size"
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory)
        # First, because a child's peak memory includes that of its parent.
        measure_linking_commands(options.dataset, output_directory)
        trials = [time_library_calls(options.dataset, output_directory) for _ in range(3)]
        medians = {step: statistics.median(trial[step] for trial in trials) for step in trials[0]}
        print(
            "library, with links, median of 3:",
            ", ".join(f"{step} {medians[step]:.2f} s" for step in medians),
        )
        for name, steps, command in options.peer:
            peer_times = time_peer(command, options.dataset, output_directory / name, set(steps.split(",")))
            for step, peer_s in peer_times.items():
                print(f"{name} {step}: {peer_s:.2f} s, {peer_s / medians[step]:.1f}× as long")
        if options.copies:
            measure_copying_commands(options.dataset, output_directory)
