"""The footage of an adaptation: its identity, its analysis and the segments that are used."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from studio.capture.footage.analysis import analyze_footage
from studio.capture.footage.backgrounds import read_view_image
from studio.capture.footage.records import ExcludedRegion, FootageView, Segment
from studio.capture.footage.segments import select_segments
from studio.capture.frozen_model import FrozenModel, hash_values
from studio.dataset.files import write_atomic
from studio.dataset.media.images import encode_jpeg
from studio.dataset.records import Corners
from studio.errors import StudioError
from studio.inference.streams.masks import load_masks
from studio.inference.streams.recording import record_source
from studio.inference.streams.runner import convert_mask_to_polygon
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job
from studio.workflows.adaptation.progress import start_recording, start_step
from studio.workflows.adaptation.records import CameraView, Step
from studio.workflows.adaptation.store import read_record, write_record

FOOTAGE_NAME, VIEW_NAME, SKY_MASK_NAME = "footage.json", "view.jpg", "sky.png"
MAX_VIDEO_COUNT, MAX_VIEW_COUNT = 8, 10
SAME_HORIZON_TOLERANCE = 0.05
# The amount of video that is tracked. Up to full HD at 30 frames/s, that is `MAX_DURATION_S`.
MAX_DURATION_S, MIN_DURATION_S, MAX_PIXEL_RATE = 180, 60, 1920 * 1080 * 30


class Video(FrozenModel):
    """The file `path` with the video of the source `name`. `stamp` is its size and modification time."""

    name: str
    path: Path
    stamp: tuple[int, int]
    masks: tuple[Corners, ...]


class Footage(FrozenModel):
    """`views[0]` is the longest view, which the user sees and corrects."""

    videos: tuple[Video, ...]
    views: tuple[FootageView, ...]

    def get_video(self, view: FootageView) -> Video:
        return next(video for video in self.videos if video.path == view.path)

    def select_segments(self) -> tuple[list[Segment], list[Segment]]:
        """Return the training segments and the held-back ones."""
        pixel_rate = max(map(get_pixel_rate, self.views))
        duration_s = np.clip(MAX_DURATION_S * MAX_PIXEL_RATE / pixel_rate, MIN_DURATION_S, MAX_DURATION_S)
        return select_segments(self.views, float(duration_s))

    def prepare_segment(self, segment: Segment, corrected: CameraView) -> Segment:
        """Return `segment` with the user's corrections. Its masks are excluded, since they are not tracked.

        The views share a lens, but not always a horizon.
        """
        main_view, view = self.views[0], segment.view
        if corrected.field_of_view_deg != main_view.fov_deg:
            view = view.replace(fov_deg=corrected.field_of_view_deg)
        if (
            corrected.horizon != main_view.horizon
            and abs(view.horizon - main_view.horizon) < SAME_HORIZON_TOLERANCE
        ):
            view = view.replace(horizon=corrected.horizon)
        polygons = (
            convert_mask_to_polygon(mask, view.width, view.height) for mask in self.get_video(view).masks
        )
        masked = [
            ExcludedRegion(segment.start_s, segment.end_s, (*polygon[0], *polygon[2])) for polygon in polygons
        ]
        return segment.replace(view=view, excluded=[*segment.excluded, *masked])


def get_pixel_rate(view: FootageView) -> float:
    return view.width * view.height * view.frame_rate


def compute_footage_key(sources: Sequence[VideoSource]) -> str:
    """Return a hash of the files' paths, sizes and times, and of the redacted names of the live sources."""
    identities = {
        repr(source.name if source.is_live else (source.location, _get_stamp(Path(source.location))))
        for source in sources
    }
    return hash_values(sorted(identities))


def _get_stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def prepare_footage(
    sources: Sequence[VideoSource], directory: Path, stream_duration_s: float, job: Job
) -> CameraView:
    """Record and analyze `sources`, and store the result in `directory`. Bad footage is an error."""
    if len(sources := list(dict.fromkeys(sources))) > MAX_VIDEO_COUNT:
        job.warn(f"Of the {len(sources):,} videos, {MAX_VIDEO_COUNT} are used, at even intervals.")
        sources = [sources[round(index)] for index in np.linspace(0, len(sources) - 1, MAX_VIDEO_COUNT)]
    videos, analysis_job = [], start_step(job, Step.ANALYSIS)
    for source in sources:
        masks = load_masks(source)
        path = (
            record_source(source, directory, stream_duration_s, start_recording(job))
            if source.is_live
            else source.location
        )
        name = source.name if source.is_live else Path(source.name).name
        videos.append(Video(name=name, path=Path(path).resolve(), stamp=_get_stamp(Path(path)), masks=masks))
    views = analyze_footage([video.path for video in videos], analysis_job)
    views = sorted(views, key=lambda view: view.start_s - view.end_s)[:MAX_VIEW_COUNT]
    write_record(directory / FOOTAGE_NAME, Footage(videos=videos, views=views))
    view = views[0]
    write_atomic(directory / VIEW_NAME, encode_jpeg(read_view_image(view), 92))
    sky_mask = view.get_sky_mask(view.width, view.height).astype(np.uint8) * 255
    write_atomic(directory / SKY_MASK_NAME, cv2.imencode(".png", sky_mask)[1].tobytes())
    return CameraView(
        width=view.width,
        height=view.height,
        image_name=VIEW_NAME,
        sky_mask_name=SKY_MASK_NAME,
        horizon=view.horizon,
        field_of_view_deg=view.fov_deg,
    )


def load_footage(directory: Path) -> Footage:
    """Return the footage in `directory`, or raise `StudioError` if one of its files has changed."""
    footage, paths = read_record(directory / FOOTAGE_NAME, Footage), {}
    for video in footage.videos:
        # A recording moves with its project.
        is_recording = (directory / video.path.name).is_file()
        paths[video.path] = path = (directory / video.path.name).resolve() if is_recording else video.path
        if not is_recording and not (os.access(path, os.R_OK) and _get_stamp(path) == video.stamp):
            raise StudioError(f"{path} has been moved or changed. Adapt again, from the present videos.")
    return Footage(
        videos=[video.replace(path=paths[video.path]) for video in footage.videos],
        views=[view.replace(path=paths[view.path]) for view in footage.views],
    )
