"""Video import time, against decoding the video with OpenCV and writing the kept frames as JPEG.

The two alternate, and the medians are compared. Both are library calls, timed with their imports done.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import cv2

from studio.dataset.database.project import Project
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.importing.videos import FRAME_JPEG_QUALITY
from studio.dataset.media.video import DEFAULT_STRIDE, probe_video


def write_kept_frames(video_path: Path, stride: int, output_directory: Path) -> int:
    capture = cv2.VideoCapture(str(video_path))
    for frame_index in count():
        if not capture.grab():
            break
        if frame_index % stride == 0:
            path = str(output_directory / f"{frame_index}.jpg")
            cv2.imwrite(path, capture.retrieve()[1], [cv2.IMWRITE_JPEG_QUALITY, FRAME_JPEG_QUALITY])
    capture.release()
    return len(range(0, frame_index, stride))


def import_video(video_path: Path, stride: int, output_directory: Path) -> int:
    with Project(output_directory / "project", create=True) as project:
        return import_dataset(project, video_path, ImportOptions(stride=stride)).images


def time_call(
    function: Callable[[Path, int, Path], int], options: argparse.Namespace
) -> tuple[float, float, int]:
    """Return the wall time and CPU time of `function` in seconds, and the number of frames that it wrote."""
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        start_wall_s, start_cpu_s = time.perf_counter(), time.process_time()
        frame_count = function(options.video, options.stride, Path(directory))
        return time.perf_counter() - start_wall_s, time.process_time() - start_cpu_s, frame_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--stride", type=int, default=DEFAULT_STRIDE)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--directory", type=Path, help="where to write; by default the temporary directory")
    options = parser.parse_args()
    video = probe_video(options.video)
    print(f"{video.width}×{video.height}, {video.duration_s:.0f} s, stride {options.stride}")
    functions = {"Decode and write": write_kept_frames, "Import": import_video}
    rounds = [
        [time_call(function, options) for function in functions.values()] for _ in range(options.repeats)
    ]
    medians = [
        [statistics.median(values) for values in zip(*results, strict=True)]
        for results in zip(*rounds, strict=True)
    ]
    for name, (wall_s, cpu_s, frame_count) in zip(functions, medians, strict=True):
        print(f"{name}: {wall_s:.2f} s, {cpu_s:.2f} s of CPU time, {frame_count:,.0f} frames")
    print(f"Ratio: {medians[1][0] / medians[0][0]:.2f}, and {medians[1][1] / medians[0][1]:.2f} in CPU time")


if __name__ == "__main__":
    main()
