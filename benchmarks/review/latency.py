"""Review tab latency on a large imported dataset, against other labelling tools in the same run."""

import argparse
import json
import shlex
import subprocess
import tempfile
from pathlib import Path

from benchmarks.support.processes import measure_review_latency, run_simd3

MB_PER_MIB = 1.048576


def measure_peer(name: str, command: str, studio_metrics: dict[str, float]) -> None:
    output = subprocess.run(shlex.split(command), capture_output=True, text=True, check=True).stdout
    records = [json.loads(line) for line in output.splitlines() if line.startswith('{"step"')]
    first_image_s, next_image_ms = records[0]["wall_s"], records[1]["median_ms"]
    print(name)
    ratio = first_image_s / studio_metrics["first image, s"]
    print(f"  first image: {first_image_s:.1f} s, {ratio:.0f}× the studio's")
    ratio = next_image_ms / studio_metrics["next image, median ms"]
    print(f"  next image: {next_image_ms:.0f} ms, {ratio:.0f}× the studio's")
    print(f"  peak memory: {records[-1]['peak_mb'] * MB_PER_MIB:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="any source that `simd3 import` reads")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="a command that times a tool on the same images. It prints a JSON line with wall_s for the "
        "first image, then one with median_ms for the next image; the last has peak_mb",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as project_directory:
        image_count = run_simd3("import", project_directory, options.dataset, "--link").output["images"]
        print(f"The studio, on {image_count:,} images")
        studio_metrics = measure_review_latency(Path(project_directory))
    for name, _, command in (peer.partition("=") for peer in options.peer):
        measure_peer(name, command, studio_metrics)
