"""Crashes, hangs and exceptions in many starts of the window, each until every tab exists. POSIX only.

Starts alternate between an empty project, which opens on Capture, and one with images, which opens on Review.
Each is forked from a process that has made the imports that precede the window. The imports that run
concurrently with the event loop are repeated in every start.
"""

import argparse
import faulthandler
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.support.processes import get_window_environment, run_simd3

TIMEOUT_S = 300  # after which a start counts as a hang


def start_window(project_directory: Path, log_path: Path) -> None:
    """Start the window, and exit once every tab exists. Standard error goes to `log_path`."""
    from benchmarks.support.qt_automation import run_in_window, wait_until

    os.dup2(os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    faulthandler.enable()
    faulthandler.dump_traceback_later(TIMEOUT_S, exit=True)
    run_in_window(project_directory, lambda window: wait_until(lambda: window.all_tabs_created))


def create_project(project_directory: Path, image_directory: Path) -> None:
    image_directory.mkdir()
    for index in range(3):
        Image.effect_noise((640, 360), 50).save(image_directory / f"{index}.jpg")
        (image_directory / f"{index}.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    (image_directory / "classes.txt").write_text("drone\nbird\n")
    run_simd3("import", project_directory, image_directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=500)
    options = parser.parse_args()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "benchmarks.support.qt_automation", "studio.ui.application"])
    failure_count = 0
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ |= get_window_environment(home_directory)
        project_directories = Path(home_directory, "empty"), Path(home_directory, "imported")
        create_project(project_directories[1], Path(home_directory, "images"))
        log_path = Path(home_directory, "stderr.log")
        for index in range(options.starts):
            process = context.Process(target=start_window, args=(project_directories[index % 2], log_path))
            process.start()
            process.join()
            log = log_path.read_text(errors="replace")
            if process.exitcode or "Traceback" in log:
                failure_count += 1
                print(f"Start {index + 1} failed with exit status {process.exitcode}:\n{log}", flush=True)
            if (index + 1) % 50 == 0 or index + 1 == options.starts:
                print(f"{failure_count} of {index + 1} starts failed", flush=True)
    sys.exit(failure_count > 0)
