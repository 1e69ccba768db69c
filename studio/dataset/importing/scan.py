"""Scanning a dataset's labels and image files, without writing to the project."""

import posixpath
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Literal, Self

from studio.dataset.files import ParseError, read_text
from studio.dataset.formats.file_index import FileIndex, get_path_components
from studio.dataset.formats.parsing import ImageAnnotations, ImportProblem, ParsedBox
from studio.dataset.formats.yolo_config import MAX_FILE_BYTES, YoloConfig, find_configs, parse_yaml_config
from studio.dataset.importing.clip_index import parse_frame_index
from studio.dataset.importing.clip_labels import VideoCoverage
from studio.dataset.importing.declared_splits import DeclaredSplits
from studio.dataset.importing.discovery import index_source
from studio.dataset.importing.labels import AnnotationIndex
from studio.dataset.importing.probing import probe_files
from studio.dataset.importing.reading import LabelReader
from studio.dataset.importing.unpacking import UnpackDirectory, delete_abandoned_directories
from studio.dataset.importing.unread import check_single_frame, find_unsupported_files, report_unread_files
from studio.dataset.importing.value_ranges import assign_value_ranges
from studio.dataset.importing.videos import ScannedVideo, probe_videos
from studio.dataset.media.normalization import ImageMetadata, read_metadata
from studio.dataset.media.video import VideoInfo
from studio.dataset.names import resolve_path
from studio.errors import StudioError
from studio.jobs import Job, suspend_garbage_collection

MissingLabelPolicy = Literal["background", "unlabelled"]


@dataclass(slots=True)
class ScannedImage:
    """An image of a scanned dataset.

    `boxes` is None if the image has no label file. `problem`, if set, is the reason to flag it for review.
    `clip_position` is its clip and frame index, if its label file declares them.
    """

    name: str
    metadata: ImageMetadata
    boxes: list[ParsedBox] | None
    split: str | None
    problem: str | None
    clip_position: tuple[str, int] | None = None


class DatasetScan:
    """The parsed contents of a dataset. Call `close` to delete the files extracted from a zip archive.

    `box_counts` is keyed by dataset class name. `missing_label_policy` says whether the directory layout
    implies that an image without a label file is "background" or "unlabelled".
    """

    def __init__(
        self, source: Path | str, temporary_parent: Path | None = None, job: Job | None = None
    ) -> None:
        self.source = resolve_path(source)
        self.problems: list[ImportProblem] = []
        self.notes: list[str] = []
        self.images: list[ScannedImage] = []
        self.videos: list[ScannedVideo] = []
        if temporary_parent:
            delete_abandoned_directories(temporary_parent)
        self._unpack_directory = UnpackDirectory(temporary_parent or Path(tempfile.gettempdir()))
        try:
            with suspend_garbage_collection():
                self._read_dataset(job or Job())
        except BaseException:
            self.close()
            raise

    @property
    def is_archive(self) -> bool:
        return self.file_index.root == self._unpack_directory.path

    @property
    def default_name(self) -> str:
        return self.source.name if self.source.is_dir() else self.source.stem

    @property
    def summary(self) -> str:
        splits = Counter(scanned_image.split for scanned_image in self.images if scanned_image.split)
        counts = {
            "images": len(self.images),
            "videos": len(self.videos),
            "boxes": self.box_counts.total(),
            **splits,
            "with no label": sum(scanned_image.boxes is None for scanned_image in self.images),
            "to be reviewed": sum(bool(scanned_image.problem) for scanned_image in self.images),
            "problems": len(self.problems),
        }
        counts_text = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
        return f"{' and '.join(self.formats) or 'No labels'}. {counts_text.capitalize()}."

    @property
    def has_missing_labels(self) -> bool:
        """Whether an image, or a frame of a video that has labels, has no label file or row."""
        return any(scanned_image.boxes is None for scanned_image in self.images) or any(
            video.is_labelled and video.has_unlabelled_frames for video in self.videos
        )

    def describe_videos(self, stride: int) -> str:
        """Return the duration of the videos, and the number of frames that an import with `stride` takes."""
        if not all(video.info.frame_count for video in self.videos):
            return "The length of a video is not known until it is decoded."
        duration_s = sum(video.info.duration_s for video in self.videos)
        duration = f"{duration_s:.1f} s" if duration_s < 60 else str(timedelta(seconds=round(duration_s)))
        imported_count, total_count = (
            sum(video.count_frames(step) for video in self.videos) for step in (stride, 1)
        )
        return f"Duration {duration}. {imported_count:,} of {total_count:,} frames will be imported."

    def close(self) -> None:
        self._unpack_directory.delete()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_dataset(self, job: Job) -> None:
        self.file_index = file_index = index_source(self.source, self._unpack_directory, self.problems, job)
        configs = find_configs(file_index, self.problems)
        root_name = self.source.name if self.source.is_dir() else ""
        self.declared_splits = splits = DeclaredSplits(file_index, configs, root_name)
        if excluded_directories := splits.find_excluded_directories():
            directories_text = ", ".join(
                directory or "the root directory" for directory in sorted(excluded_directories)[:5]
            )
            self.notes.append(
                f"Images in {directories_text} are left out, since {configs[0].path} does not list them."
            )
            self.file_index = file_index = file_index.exclude_directories(excluded_directories)
        if not configs and self.source.is_dir():
            configs = _find_parent_config(file_index)
        paths = [file_index.get_absolute_path(image) for image in file_index.images]
        with probe_files(paths, job) as probes:
            video_infos = probe_videos(file_index, self.problems, job)
            reader = LabelReader(file_index, video_infos, job)
            annotation_index = AnnotationIndex(reader.read_labels(configs), self.problems)
            job.report_progress("Measuring images")
            for index, (image, path, probe) in enumerate(zip(file_index.images, paths, probes, strict=True)):
                job.report_file_progress("Checking boxes", index, len(paths))
                try:
                    self._add_image(image, read_metadata(path, probe), annotation_index, splits)
                    self.problems += check_single_frame(file_index, image)
                except ParseError as error:
                    self.problems.append(ImportProblem(image, "", str(error)))
        assign_value_ranges(self.images, file_index, job)
        self._add_videos(video_infos, reader.clip_labeller.coverage_by_video, annotation_index, job)
        self.problems += find_unsupported_files(file_index)
        report_unread_files(file_index, reader.unread_paths, self.problems, self.notes)
        if not self.images and not self.videos:
            cause = f" {self.problems[0]}." if self.problems else ""
            raise StudioError(f"{self.source} holds no images or videos that can be imported.{cause}")
        self.orphan_files = annotation_index.orphan_files
        self.formats = list(annotation_index.format_counts)
        self.box_counts = Counter(dict.fromkeys(annotation_index.class_names, 0))
        self.box_counts.update(box.class_name for boxes in self._iterate_box_lists() for box in boxes or ())
        self.missing_label_policy: MissingLabelPolicy = (
            "background" if self._is_ultralytics_layout(annotation_index, configs) else "unlabelled"
        )

    def _add_image(
        self, image: str, metadata: ImageMetadata, annotation_index: AnnotationIndex, splits: DeclaredSplits
    ) -> None:
        if (annotations := annotation_index.resolve_annotations(image, metadata)) is None:
            self.images.append(ScannedImage(image, metadata, None, splits.get_split(image), None))
            return
        if image == annotations.candidate_images[0]:
            self.problems += annotations.problems
        label_paths = annotation_index.label_paths_by_image.get(image) or (
            [annotations.label_path] if annotations.is_multi_image_file else ()
        )
        self.images.append(
            ScannedImage(
                image,
                metadata,
                annotations.boxes,
                annotations.split or splits.get_split(image, label_paths),
                _get_flag_reason(annotations),
                annotations.clip_position,
            )
        )

    def _add_videos(
        self,
        video_infos: Mapping[str, VideoInfo],
        coverage_by_video: Mapping[str, VideoCoverage],
        annotation_index: AnnotationIndex,
        job: Job,
    ) -> None:
        videos = {
            name: ScannedVideo(name, info, coverage_by_video.get(name) or VideoCoverage())
            for name, info in video_infos.items()
        }
        for position, image in enumerate(annotation_index.primary_by_image if videos else ()):
            job.report_file_progress("Checking boxes", position, len(annotation_index.primary_by_image))
            if (video := videos.get(image.rpartition("/")[0])) and (
                annotations := annotation_index.resolve_annotations(
                    image, ImageMetadata(video.info.width, video.info.height, 0, 0, 0)
                )
            ):
                video.add_annotations(parse_frame_index(image), annotations, _get_flag_reason(annotations))
                self.problems += annotations.problems
        for video in videos.values():
            job.raise_if_stopping()
            video.assign_tracks()
            # A label file that is named after its video, such as `test.txt`, does not name a split.
            stem = Path(video.name).stem
            label_paths = {
                f"{posixpath.dirname(path)}/" if posixpath.basename(path).startswith(stem) else path
                for path in video.coverage.last_indices
            }
            video.split = video.coverage.split or self.declared_splits.get_split(video.name, label_paths)
        self.videos = list(videos.values())

    def _iterate_box_lists(self) -> Iterator[list[ParsedBox] | None]:
        yield from (scanned_image.boxes for scanned_image in self.images)
        yield from (labels.boxes for video in self.videos for labels in video.labels_by_index.values())

    def _is_ultralytics_layout(self, annotation_index: AnnotationIndex, configs: list[YoloConfig]) -> bool:
        """Return whether the dataset has Ultralytics' layout, where a missing label file means background.

        Return False if the dataset has empty label files, or label files that match no image.
        """
        labelled_directories = {
            scanned_image.name.rpartition("/")[0] for scanned_image in self.images if scanned_image.boxes
        }
        unlabelled_directories = {
            scanned_image.name.rpartition("/")[0]
            for scanned_image in self.images
            if scanned_image.boxes is None
        }
        return (
            self.formats == ["YOLO"]
            and any(config.split_paths for config in configs)
            and not annotation_index.has_unreadable_file
            and not annotation_index.orphan_files
            and all(
                directory in labelled_directories and "images" in directory.split("/")
                for directory in unlabelled_directories
            )
            and not any(
                scanned_image.boxes == [] and not scanned_image.problem for scanned_image in self.images
            )
        )


def _get_flag_reason(annotations: ImageAnnotations) -> str | None:
    """Return the first problem in `annotations` that may have left an object without a box, or None."""
    if not annotations.problems:
        return None
    blocking_problems = [
        problem for problem in annotations.problems if not (problem.harmless and annotations.boxes)
    ]
    return str(blocking_problems[0]) if blocking_problems else None


def _find_parent_config(file_index: FileIndex) -> list[YoloConfig]:
    """Return a list with the YAML config, up to two levels above `file_index.root`, that refers to it.

    A config refers to the root if one of its split paths names the subdirectory that contains the root.
    Return an empty list if no config does.
    """
    for directory in file_index.root.parents[:2]:
        child_name = file_index.root.relative_to(directory).parts[0]
        for path in sorted([*directory.glob("*.yaml"), *directory.glob("*.yml")]):
            with suppress(ParseError):
                config = parse_yaml_config(path.name, read_text(str(path), MAX_FILE_BYTES))
                if config and any(
                    child_name in get_path_components(split_path) for _, split_path in config.split_paths
                ):
                    return [config]
    return []
