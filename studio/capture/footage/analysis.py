"""Analysis of a camera's videos: their fixed views, and each view's sky and camera parameters."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from studio.capture.builtin.depth_estimation import limit_size
from studio.capture.footage import camera_estimation
from studio.capture.footage.camera_motion import MIN_VIEW_S, FrameSample, find_fixed_runs
from studio.capture.footage.decoding import (
    convert_parse_errors,
    find_keyframe_time,
    read_frames_at,
    supports_seeking,
)
from studio.capture.footage.records import FootageView
from studio.capture.footage.sky_estimation import estimate_fov_deg, estimate_horizon, estimate_skyline
from studio.dataset.media.images import ImageArray, convert_to_grey
from studio.dataset.media.video import open_video
from studio.errors import StudioError
from studio.jobs import Job

MIN_DURATION_S = 4
MAX_UNSEEKABLE_S = 60
MIN_SIDE_PX = 96
MIN_FIXED_FRACTION = 0.4  # of the lit samples

_SAMPLE_INTERVAL_S = 0.5
_BURST_S = MIN_VIEW_S + _SAMPLE_INTERVAL_S  # a long video is sampled in bursts of this duration
_MIN_BURST_COUNT, _MAX_BURST_COUNT = 4, 16
_DECODED_PIXEL_BUDGET = 2.5e9  # per video
_MAX_UNSAMPLED_END_S = 1.5  # if the samples end earlier, the file is truncated
_THUMBNAIL_SIDE_PX = 480
_MAX_DARK_LEVEL, _DARK_QUANTILE = 20, 0.98


def analyze_footage(paths: Sequence[Path], job: Job | None = None) -> list[FootageView]:
    """Return the fixed views of the videos at `paths`: one for each, unless the camera changes direction.

    An unusable video is skipped with a warning to `job`. If none is usable, raise the first one's
    `StudioError`.
    """
    job, views, errors = job or Job(), [], []
    unique_paths = list({path.resolve(): path for path in map(Path, paths)}.values())
    for index, path in enumerate(unique_paths):
        job.report_progress("Analyzing footage", index, len(unique_paths), path.name)
        try:
            views += _analyze_video(path, job)
        except StudioError as error:
            job.raise_if_stopping()
            errors.append(error)
    if not views:
        raise errors[0] if errors else StudioError("There is no footage. Give at least one video.")
    for skipped_error in errors:
        job.warn(f"Skipped: {skipped_error}")
    return views


def _analyze_video(path: Path, job: Job) -> list[FootageView]:
    with convert_parse_errors(path):
        width, height, frame_rate, duration_s = _probe_footage(path, job)
        quantizer = camera_estimation.estimate_quantizer(path)
    if min(width, height) < MIN_SIDE_PX:
        raise StudioError(
            f"{path} is too small: {width}×{height} pixels. Give video with sides of {MIN_SIDE_PX} or more."
        )
    samples = []
    for frame in read_frames_at(path, _select_sample_times(path, duration_s, width * height * frame_rate)):
        job.raise_if_stopping()
        samples.append(_create_sample(frame.time_s, frame.to_bgr()))
    runs = find_fixed_runs(samples)
    _require_usable(path, duration_s, samples, runs)
    views = []
    for run in runs:
        job.raise_if_stopping()
        start_s = samples[run[0]].time_s
        end_s = samples[run[-1]].time_s
        if run.stop == len(samples) and duration_s - end_s < _MAX_UNSAMPLED_END_S:
            end_s = duration_s
        # The brightest sample has the most visible sky and edges.
        brightest = max(samples[run.start : run.stop], key=lambda sample: round(sample.thumbnail.mean() / 16))
        for frame in read_frames_at(path, [brightest.time_s]):
            views.append(_estimate_view(frame.to_bgr(), path, (start_s, end_s), frame_rate, quantizer))
    return views


def _probe_footage(path: Path, job: Job) -> tuple[int, int, float, float]:
    """Return the width, height, frame rate and duration of the video at `path`.

    The packets are counted if the header has no duration, as in an interrupted recording of a stream.
    """
    with open_video(path) as video:
        size, frame_rate, duration_s = next(iter(video)).size, video.frame_rate, video.duration_s
    if not duration_s:
        with open_video(path) as video:
            for _ in video.demux_packets():
                job.raise_if_stopping()
                duration_s += 1 / frame_rate
    if duration_s > MAX_UNSEEKABLE_S and not supports_seeking(path):
        job.warn(f"{path} does not support seeking, so only its first {MAX_UNSEEKABLE_S} s are used.")
        duration_s = MAX_UNSEEKABLE_S
    return *size, frame_rate, duration_s


def _select_sample_times(path: Path, duration_s: float, pixel_rate: float) -> list[float]:
    """Return the times to sample. `pixel_rate` is the video's pixel count per second."""
    affordable_count = int(_DECODED_PIXEL_BUDGET / (pixel_rate * _BURST_S))
    burst_count = min(max(affordable_count, _MIN_BURST_COUNT), _MAX_BURST_COUNT)
    if duration_s <= 1.5 * burst_count * _BURST_S or not supports_seeking(path):
        return np.arange(0, duration_s, _SAMPLE_INTERVAL_S).tolist()
    times_s: list[float] = []
    starts_s, interval_s = np.linspace(0, duration_s - _BURST_S - 1, burst_count, retstep=True)
    for start_s in starts_s.tolist():
        latest_s = min(start_s + interval_s - _BURST_S, duration_s - _BURST_S - 1)
        keyframe_s = find_keyframe_time(path, start_s, latest_s)
        times_s += np.arange(keyframe_s, keyframe_s + _BURST_S + 0.01, _SAMPLE_INTERVAL_S).tolist()
    return times_s


def _create_sample(time_s: float, image: ImageArray) -> FrameSample:
    thumbnail = limit_size(convert_to_grey(image), _THUMBNAIL_SIDE_PX)
    bright_level = float(np.quantile(cv2.blur(thumbnail, (5, 5))[::3, ::3], _DARK_QUANTILE))
    # Dim footage is amplified, so that its features are found.
    amplified = cv2.convertScaleAbs(thumbnail, alpha=min(max(150 / (bright_level + 1), 1), 3))
    return FrameSample(time_s, np.asarray(amplified, np.uint8), bright_level < _MAX_DARK_LEVEL)


def _require_usable(path: Path, duration_s: float, samples: list[FrameSample], runs: list[range]) -> None:
    decoded_s = min(duration_s, samples[-1].time_s + 1 if samples else 0)
    if decoded_s < MIN_DURATION_S:
        raise StudioError(
            f"{path} is too short: {math.floor(10 * decoded_s) / 10:g} s. "
            f"Give at least {MIN_DURATION_S} s of video, and preferably a few minutes."
        )
    lit_count = sum(not sample.is_dark for sample in samples)
    if not runs and lit_count < len(samples) / 2:
        raise StudioError(
            f"{path} is too dark to show a drone. Give video from daylight or a thermal camera."
        )
    if sum(map(len, runs)) < MIN_FIXED_FRACTION * lit_count:
        raise StudioError(
            f"In {path} the camera moves. Give video from a fixed camera, without panning or zooming."
        )


def _estimate_view(
    image: ImageArray, path: Path, time_range_s: tuple[float, float], frame_rate: float, quantizer: int
) -> FootageView:
    height, width = image.shape[:2]
    is_grey = camera_estimation.is_grey(image)
    blur_px, sharpen = camera_estimation.estimate_optics(image)
    skyline = estimate_skyline(image, is_grey)
    horizon = estimate_horizon(skyline)
    return FootageView(
        path=path.resolve(),
        start_s=time_range_s[0],
        end_s=round(time_range_s[1], 3),
        width=width,
        height=height,
        frame_rate=frame_rate,
        horizon=horizon,
        fov_deg=estimate_fov_deg(skyline, horizon, width / height),
        skyline=skyline,
        blur_px=blur_px,
        sharpen=sharpen,
        noise=camera_estimation.estimate_noise(image),
        quantizer=quantizer,
        is_grey=is_grey,
    )
