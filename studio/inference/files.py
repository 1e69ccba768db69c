"""Detection in the user's image and video files, and the ONNX export of a model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from studio.dataset.database.project import Project
from studio.dataset.files import write_atomic
from studio.dataset.media.images import ImageArray, encode_jpeg
from studio.dataset.media.normalization import read_normalised_image
from studio.dataset.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from studio.dataset.media.video import open_video
from studio.dataset.names import generate_numbered_names, resolve_path
from studio.dataset.records import Detection
from studio.errors import JobStoppedError, ParseError, StudioError
from studio.inference.annotated_video import write_annotated_video
from studio.inference.client import DetectorClient
from studio.inference.drawing import draw_boxes
from studio.inference.streams.client import TrackingClient
from studio.inference.streams.masks import MaskSelection
from studio.inference.streams.messages import FrameResult, SourceEnded, SourceOptions, SourceStatus
from studio.inference.streams.output_records import Record, build_detection_record, build_track_records
from studio.inference.streams.sources import VideoSource, is_url, redact_url
from studio.inference.video.records import Track
from studio.jobs import Job
from studio.models.metadata import is_onnx_file, write_metadata
from studio.models.process import create_temporary_directory, run_in_ultralytics_process
from studio.models.registry import Model, build_metadata
from studio.models.thresholds import Thresholds


@dataclass(frozen=True)
class DetectionOptions:
    """`confidence` replaces the model's thresholds, and `output_directory` receives annotated copies.

    Every `stride`th frame of a video is processed: with tracking and `masks`, or as a still if `per_frame`.
    """

    confidence: float | None = None
    stride: int = 1
    output_directory: Path | None = None
    per_frame: bool = False
    masks: MaskSelection = field(default_factory=MaskSelection)


class FramePosition(NamedTuple):
    frame_index: int
    time_s: float


@dataclass
class FileResult:
    """The result for the file `path`, as given. `image_count` counts its processed frames.

    A still image's `detections` have no position. `error` is a clause that says why the file, or the rest of
    it, could not be read.
    """

    path: str
    is_video: bool
    detections: list[tuple[FramePosition | None, Detection]] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    image_count: int = 0
    error: str | None = None

    @property
    def problem(self) -> str | None:
        return self.error and f"{self.path}: {self.error}."

    def to_records(self, thresholds: Thresholds) -> list[Record]:
        return [
            build_detection_record(self.path, detection, thresholds)
            | ({"frame": position.frame_index, "time_s": position.time_s} if position else {})
            for position, detection in self.detections
        ] + build_track_records(self.path, self.tracks, thresholds)


@dataclass(frozen=True)
class FileDetections:
    """The result of running a detector on files."""

    thresholds: Thresholds
    files: list[FileResult]
    has_tracking: bool

    @property
    def problems(self) -> list[str]:
        return [result.problem for result in self.files if result.problem]

    @property
    def summary(self) -> str:
        tracked = [result for result in self.files if result.is_video and self.has_tracking]
        untracked = [result for result in self.files if not (result.is_video and self.has_tracking)]
        text = ""
        if untracked:
            text += f"Detections: {sum(len(result.detections) for result in untracked):,}. "
            text += f"Images: {sum(result.image_count for result in untracked):,}. "
        if tracked:
            text += f"Tracks: {sum(len(result.tracks) for result in tracked):,}. "
            text += f"Frames: {sum(result.image_count for result in tracked):,}. "
        return f"{text}Thresholds: {self.thresholds}."

    def to_records(self) -> list[Record]:
        return [record for result in self.files for record in result.to_records(self.thresholds)]


def detect_in_files(
    model: Model, paths: Sequence[str], options: DetectionOptions, job: Job | None = None
) -> FileDetections:
    """Run `model` on the files and directories in `paths`, and return the `FileDetections`.

    Unreadable files are listed in its `problems`. If `job` is stopped, the result is partial.
    """
    thresholds, job = model.thresholds.override(options.confidence), job or Job()
    if options.stride < 1:
        raise StudioError(f"The stride must be at least 1, not {options.stride}.")
    results = [
        FileResult(media_path, _is_video(media_path))
        for path in paths
        for media_path in _list_media_files(path)
    ]
    videos = [result for result in results if result.is_video and not options.per_frame]
    if options.masks != MaskSelection() and not videos:
        raise StudioError("Masks apply only to tracks in videos. Omit --ignore and --masks.")
    if options.output_directory:
        options.output_directory.mkdir(parents=True, exist_ok=True)
    job.report_progress("Loading the detector")
    with suppress(JobStoppedError):
        if videos:
            _track_videos(model, thresholds, videos, options, job)
        if stills := [result for result in results if options.per_frame or not result.is_video]:
            _detect_in_stills(model, thresholds, stills, options, job)
    return FileDetections(thresholds, results, not options.per_frame)


def _track_videos(
    model: Model, thresholds: Thresholds, results: list[FileResult], options: DetectionOptions, job: Job
) -> None:
    sources = [VideoSource.from_path(result.path) for result in results]
    requests = [
        (source, SourceOptions(options.masks.get_masks(source, job), options.stride)) for source in sources
    ]
    durations_s, fractions, ended_count = {}, {}, 0
    with TrackingClient(model, job, thresholds) as client:
        for message in client.track_sources(requests):
            key = message.key
            assert isinstance(key, int)
            (result := results[key]).tracks.extend(message.ended_tracks)
            match message:
                case SourceStatus():
                    durations_s[key] = message.duration_s
                case FrameResult():
                    result.image_count += 1
                    fractions[key] = min(message.time_s / durations_s[key], 1) if durations_s[key] else 0
                    note = f"{Path(result.path).name}, frame {message.frame_index}"
                    job.report_progress("Tracking", ended_count + sum(fractions.values()), len(results), note)
                case SourceEnded():
                    result.error, ended_count = message.error, ended_count + 1
                    result.tracks.sort(key=lambda track: track.id)
                    fractions.pop(key, None)
    for result in results:
        job.raise_if_stopping()
        if options.output_directory and result.image_count:
            path = _find_unused_path(options.output_directory, Path(result.path).stem, ".mp4")
            write_annotated_video(result.path, path, result.tracks, client.class_names, options.stride, job)


def _detect_in_stills(
    model: Model, thresholds: Thresholds, results: list[FileResult], options: DetectionOptions, job: Job
) -> None:
    inputs = (
        ((file_index, position, image), image)
        for file_index, result in enumerate(results)
        for position, image in _decode_images(result, options.stride)
    )
    with DetectorClient(model, job, thresholds.minimum) as client:
        for (file_index, position, image), output in client.detect_all(inputs):
            path = Path((result := results[file_index]).path)
            note = path.name + (f", frame {position.frame_index}" if position else "")
            job.report_progress("Detecting", file_index, len(results), note)
            detections = thresholds.filter_detections(output.detections)
            result.detections += [(position, detection) for detection in detections]
            result.image_count += 1
            if options.output_directory and detections:
                draw_boxes(image, [], detections, dict(enumerate(client.class_names)))
                stem = path.stem + (f"-{position.frame_index:06d}" if position else "")
                write_atomic(
                    _find_unused_path(options.output_directory, stem, ".jpg"), encode_jpeg(image, 92)
                )


def _decode_images(result: FileResult, stride: int) -> Iterator[tuple[FramePosition | None, ImageArray]]:
    """Yield the images of the file `result.path`, and set `result.error` if decoding fails."""
    try:
        if not result.is_video:
            yield None, read_normalised_image(result.path)
            return
        with open_video(result.path) as video:
            for frame in video:
                if frame.index % stride == 0:
                    yield FramePosition(frame.index, frame.time_s), frame.to_bgr()
    except ParseError as error:
        result.error = str(error)


def _is_video(path: str) -> bool:
    """Return whether `path` is a video: by its suffix if that is known, otherwise by its content."""
    if (suffix := Path(path).suffix.lower()) in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    with suppress(ParseError), open_video(path) as video:
        return len(list(islice(video, 2))) == 2
    return False


def read_class_names(model: Model, job: Job) -> list[str]:
    job.report_progress("Loading the detector")
    with DetectorClient(model, job) as client:
        return client.class_names


def _list_media_files(path: str) -> list[str]:
    if Path(path).is_file():
        return [path]
    if is_url(path):
        raise StudioError(f"{redact_url(path)} is not a file. `simd3 watch` reads streams.")
    if not Path(path).is_dir():
        state = "is not a regular file" if Path(path).exists() else "does not exist"
        raise StudioError(f"{path} {state}. Give images, videos or directories of them.")
    relative_paths = sorted(
        child.relative_to(path)
        for child in Path(path).rglob("*")
        if child.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and child.is_file()
    )
    # Joined as strings, because pathlib would normalize the path that was given.
    prefix = path if path.endswith(("/", os.sep)) else path + os.sep
    media_paths = [
        f"{prefix}{child}"
        for child in relative_paths
        if not any(part.startswith(".") for part in child.parts)
    ]
    if not media_paths:
        raise StudioError(f"{path} holds no images or videos.")
    return media_paths


def _find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    """Return a path in `directory` that does not exist, so that no original is overwritten."""
    candidates = (directory / f"{name}{suffix}" for name in generate_numbered_names(stem))
    return next(path for path in candidates if not path.exists())


def export_onnx(model: Model, path: Path, job: Job | None = None, project: Project | None = None) -> Path:
    """Export `model` as ONNX to `path`, with its thresholds and training record. Return the resolved path.

    `project` is the project that contains the model's run, if any.
    """
    job, path = job or Job(), resolve_path(path)
    if path.suffix.lower() != ".onnx":
        raise StudioError(f"{path} must end in .onnx, by which detectors know the format.")
    if not path.parent.is_dir():
        raise StudioError(f"{path.parent} is not a folder. Create it, or choose another.")
    job.report_progress("Exporting to ONNX")
    with create_temporary_directory() as directory:
        if is_onnx_file(model.path):
            graph_path, class_names = model.path, read_class_names(model, job)
        else:
            function, graph_path = "studio.inference.onnx_conversion:write_onnx", directory / "model.onnx"
            class_names = run_in_ultralytics_process("export", function, model.path, graph_path, job=job)
        thresholds = replace(model.thresholds, by_class=model.thresholds.get_thresholds(class_names))
        write_metadata(path, build_metadata(project, model, thresholds), graph_path)
    return path
