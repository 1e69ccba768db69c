"""Times rendering, training, detection and video on a GPU, and compares each result with the CPU's.

Each part runs in its own process with a timeout, so a failure hides no other part. The exit status is 1 if a
part fails or there is no GPU. Rendering is compared with Mesa's software renderer; for a machine without
Mesa, run `--parts reference --directory DIRECTORY` on another one and copy the directory.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from benchmarks.support.gpu.common import Setup
from benchmarks.support.processes import REPOSITORY_DIRECTORY

PART_TIMEOUTS_S = {
    "reference": 60,
    "rendering": 90,
    "detection": 90,
    "video": 90,
    "training.default": 90,
    "training.paper": 100,
    "training.c3b-a": 100,
    "training.c3b-b": 100,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    part_names = [*PART_TIMEOUTS_S, "training"]
    parser.add_argument("--parts", nargs="+", choices=part_names, default=list(PART_TIMEOUTS_S))
    parser.add_argument("--cpu", action="store_true", help="run the same code on the CPU, at a tiny size")
    parser.add_argument("--directory", type=Path, help="keeps the captures and runs for later calls")
    parser.add_argument("--minutes", type=float, default=7.8, help="the time limit of all parts together")
    parser.add_argument("--training-seconds", type=float, default=25, help="the duration of each training")
    parser.add_argument("--images", type=int, default=6000, help="the size of the timed capture")
    parser.add_argument("--in-process", action="store_true", help="run the parts here, without timeouts")
    options = parser.parse_args()
    options.parts = [name for name in PART_TIMEOUTS_S if {name, name.split(".")[0]} & set(options.parts)]
    return options


def run_part(name: str, setup: Setup) -> None:
    module_name, *arguments = name.split(".")
    import_module(f"benchmarks.support.gpu.{module_name}").run_check(setup, *arguments)


def run_part_in_child(name: str, directory: Path, timeout_s: float) -> str:
    """Run the part `name` in a child process that prints its own results, and return its status."""
    arguments = *sys.argv[1:], "--in-process", "--parts", name, "--directory", str(directory)
    python_path = os.pathsep.join(filter(None, [str(REPOSITORY_DIRECTORY), os.environ.get("PYTHONPATH")]))
    process = subprocess.Popen(
        [sys.executable, "-u", "-m", "benchmarks", "gpu.check", *arguments],
        env=os.environ | {"PYTHONPATH": python_path},
        process_group=0,
    )
    try:
        return "FAILED" if process.wait(timeout_s) else "passed"
    except subprocess.TimeoutExpired:
        return "FAILED: timeout"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def require_gpu() -> None:
    from studio.models.network.devices import select_hardware

    hardware = select_hardware()
    if hardware.torch_device == "cpu":
        reason = hardware.fallback_reason or "torch lists none."
        sys.exit(f"There is no usable GPU: {reason} `--cpu` runs the same code on the CPU.")
    print(f"{hardware.name}, {hardware.gpu_memory_gb:.0f} GB; {os.cpu_count()} CPU cores", flush=True)


def main() -> None:
    options, start_time = parse_options(), time.monotonic()
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    if options.cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["YOLO_CONFIG_DIR"] = temporary_directory
        directory = (options.directory or Path(temporary_directory)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        if options.in_process:
            setup = Setup(directory, options.cpu, options.images, options.training_seconds)
            for name in options.parts:
                run_part(name, setup)
            sys.exit(bool(setup.failures))
        if not options.cpu and options.parts != ["reference"]:
            require_gpu()
        statuses = {}
        for name in options.parts:
            print(f"\n{name}", flush=True)
            part_start_time = time.monotonic()
            remaining_s = start_time + 60 * options.minutes - part_start_time
            timeout_s = PART_TIMEOUTS_S[name] * (5 if options.cpu else 1) + options.training_seconds
            statuses[name] = (
                run_part_in_child(name, directory, min(timeout_s, remaining_s))
                if remaining_s > 0
                else "FAILED: no time left"
            )
            print(f"  {statuses[name]}, in {time.monotonic() - part_start_time:.0f} s", flush=True)
    print(f"\n{time.monotonic() - start_time:.0f} s in total")
    print(*(f"  {name}: {status}" for name, status in statuses.items()), sep="\n")
    sys.exit(any(status != "passed" for status in statuses.values()))
