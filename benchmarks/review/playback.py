"""Frame rate and CPU time of playing a full HD clip with its boxes in the Review tab, at 30 frames/s."""

import argparse
import statistics
import time
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage

from benchmarks.support.qt_automation import (
    add_paint_hook,
    press_key,
    wait_seconds,
    wait_until,
)
from benchmarks.support.temporary_window import import_and_review
from studio.dataset.media.images import encode_jpeg
from studio.dataset.media.video import read_frames
from studio.ui.review.views.canvas import Canvas

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

SIZE, FRAME_COUNT, TRACK_COUNT = (1920, 1080), 300, 3
NOISE_LEVELS = 8  # without it, an enlarged frame would be smaller and faster to decode than a camera's
paint_times: dict[int, float] = {}  # by image id


def write_dataset(video: Path, directory: Path) -> None:
    noise = np.random.default_rng(0).integers(0, NOISE_LEVELS, (*SIZE[::-1], 1), np.uint8).repeat(3, axis=2)
    (directory / "classes.txt").write_text("drone\nbird\n")
    for index, frame in islice(read_frames(str(video), 1), FRAME_COUNT):
        path = directory / f"clip_{index:06d}.jpg"
        path.write_bytes(encode_jpeg(cv2.add(cv2.resize(frame, SIZE), noise), 90))
        lines = (
            f"{row % 2} {0.1 + 0.002 * index} {0.1 + 0.2 * row} 0.02 0.02\n" for row in range(TRACK_COUNT)
        )
        path.with_suffix(".txt").write_text("".join(lines))


def record_paint(canvas: Canvas) -> None:
    if type(canvas) is Canvas and isinstance(canvas.qimage, QImage) and canvas.boxes:
        paint_times.setdefault(canvas.image.id, time.perf_counter())


def measure_playback(window: "MainWindow") -> None:
    wait_seconds(1)
    images, play_action = window.project.images(), window.review_tab.commands.play
    start_cpu_s, start_gui_s = time.process_time(), time.thread_time()
    press_key(Qt.Key.Key_V)
    wait_until(lambda: play_action.iconText() == "Play")
    wait_seconds(0.1)
    cpu_s, gui_s = time.process_time() - start_cpu_s, time.thread_time() - start_gui_s
    times = [paint_times[image.id] for image in images[1:] if image.id in paint_times]
    intervals_ms = [1000 * (later - earlier) for earlier, later in pairwise(times)]
    print(f"JPEG size: {statistics.mean(image.file_size for image in images) / 1000:.0f} kB")
    print(f"frames painted: {len(times)} of {len(images) - 1}")
    print(f"frames/s: {1000 / statistics.mean(intervals_ms):.1f}")
    print(f"interval, 95 %: {statistics.quantiles(intervals_ms, n=20)[-1]:.0f} ms")
    print(f"CPU time per frame, all threads: {1000 * cpu_s / len(times):.1f} ms")
    print(f"CPU time per frame, GUI thread: {1000 * gui_s / len(times):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="any video; its first frames are resized to 1920×1080")
    options = parser.parse_args()
    add_paint_hook(Canvas, record_paint)
    import_and_review(partial(write_dataset, options.video), ["--link"], measure_playback)
