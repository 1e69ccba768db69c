"""Events and memory of `simd3 watch` over an hour of a looped RTSP stream that is interrupted ten times.

It needs `mediamtx` on the PATH, and an H.264 MP4 video in which the model finds a track. The interruptions
are, in turn, a killed server, a disconnected camera, and a server that stalls past the read timeout.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.support.processes import build_command
from benchmarks.support.streaming import PASSWORD, LoopPublisher, RtspServer
from studio.dataset.media.video import probe_video
from studio.inference.streams.readers import NETWORK_TIMEOUT_S

OUTAGE_S, SAMPLE_INTERVAL_S = 5, 5


class ResourceSample(NamedTuple):
    """Totals over the command and its child process."""

    memory_mb: float
    thread_count: int
    file_count: int
    cpu_s: float


def sample_resources(process: psutil.Process) -> ResourceSample:
    rows = [
        (member.memory_info().rss / 1e6, member.num_threads(), member.num_fds(), sum(member.cpu_times()[:2]))
        for member in (process, *process.children())
    ]
    return ResourceSample(*map(sum, zip(*rows, strict=True)))


def interrupt_stream(index: int, server: RtspServer, publisher: LoopPublisher) -> None:
    if index % 3 == 0:
        server.kill()
        time.sleep(OUTAGE_S)
        server.start()
    elif index % 3 == 1:
        publisher.is_paused = True
        time.sleep(OUTAGE_S)
        publisher.is_paused = False
    else:
        (process := psutil.Process(server.process.pid)).suspend()
        time.sleep(NETWORK_TIMEOUT_S + OUTAGE_S)
        process.resume()


def read_events(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]


def run_soak(
    model: str, video_path: Path, duration_s: float, interruption_count: int, directory: Path
) -> bool:
    """Print the measurements, and return whether every event and clip is complete."""
    events_path, log_path = directory / "events.jsonl", directory / "log.txt"
    with (
        RtspServer(directory) as server,
        LoopPublisher(video_path, server.public_url) as publisher,
        events_path.open("w") as events_stream,
        log_path.open("w") as log_stream,
    ):
        command = build_command("watch", model, server.url, "--wait", "--clips", directory / "clips")
        watcher = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=events_stream, stderr=log_stream)
        start_time, confirmed_counts, memory_sizes_mb = time.monotonic(), [0], []
        try:
            print("period  confirmed  median MB  threads  files  CPU s")
            for index in range(interruption_count + 1):
                samples, end_time = [], start_time + duration_s * (index + 1) / (interruption_count + 1)
                while not samples or time.monotonic() < end_time:
                    time.sleep(SAMPLE_INTERVAL_S)
                    samples.append(sample_resources(watcher))
                confirmed_counts.append(
                    sum(event["state"] == "confirmed" for event in read_events(events_path))
                )
                median = ResourceSample(*map(statistics.median, zip(*samples, strict=True)))
                memory_sizes_mb.append(median.memory_mb)
                print(
                    f"{index + 1:6} {confirmed_counts[-1] - confirmed_counts[-2]:10} "
                    f"{median.memory_mb:10.1f} {median.thread_count:8.0f} {median.file_count:6.0f} "
                    f"{samples[-1].cpu_s:6.0f}",
                    flush=True,
                )
                if index < interruption_count:
                    interrupt_stream(index, server, publisher)
        finally:
            watcher.terminate()
            exit_status = watcher.wait()
    events, log = read_events(events_path), log_path.read_text()
    confirmed, ended = (
        Counter(event["track"] for event in events if event["state"] == state)
        for state in ("confirmed", "ended")
    )
    clip_count = sum(
        probe_video(event["clip"]).duration_s > 0 for event in events if event["state"] == "ended"
    )
    resumed_count = sum(after > before for before, after in pairwise(confirmed_counts[1:]))
    has_password = PASSWORD in log + events_path.read_text()
    print(f"Confirmed tracks: {confirmed.total()}. Ended: {ended.total()}. Playable clips: {clip_count}.")
    print(f"Interruptions followed by new events: {resumed_count} of {interruption_count}.")
    print(f"Memory: {min(memory_sizes_mb):.1f} to {max(memory_sizes_mb):.1f} MB.")
    print(f"Exit status: {exit_status}. Password printed: {has_password}. Log:\n{log}", end="")
    is_complete = confirmed == ended and len(ended) == clip_count > 0 and resumed_count == interruption_count
    return is_complete and exit_status == 0 and not has_password


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--interruptions", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if not run_soak(
            options.model, options.video, 60 * options.minutes, options.interruptions, Path(directory)
        ):
            sys.exit("The soak test failed.")
