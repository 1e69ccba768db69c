"""The videos of a scanned dataset with the labels of their frames, and decoding those frames."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

from studio.dataset.files import ParseError
from studio.dataset.fingerprints import compute_fingerprint, compute_legacy_fingerprint
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import ImageAnnotations, ImportProblem, ParsedBox
from studio.dataset.importing.clip_labels import VideoCoverage
from studio.dataset.linking import Frame, link_whole_tracks
from studio.dataset.media.images import encode_jpeg
from studio.dataset.media.normalization import ImageMetadata
from studio.dataset.media.video import VideoFrame, VideoInfo, probe_video
from studio.dataset.records import Box
from studio.jobs import Job

FRAME_JPEG_QUALITY = 95


class FrameLabels(NamedTuple):
    """The `boxes` of a frame, or None if it is unlabelled. `problem` is a reason to flag it for review."""

    boxes: list[ParsedBox] | None
    problem: str | None = None


@dataclass
class ScannedVideo:
    """A video of a scanned dataset. `labels_by_index` has the frames that a label file mentions."""

    name: str
    info: VideoInfo
    coverage: VideoCoverage
    split: str | None = None
    labels_by_index: dict[int, FrameLabels] = field(default_factory=dict)

    @property
    def is_labelled(self) -> bool:
        return bool(self.labels_by_index or self.coverage.exhaustive_ranges)

    @cached_property
    def has_unlabelled_frames(self) -> bool:
        return any(self.get_labels(index).boxes is None for index in range(min(self.info.frame_count, 10**6)))

    def get_labels(self, frame_index: int) -> FrameLabels:
        if labels := self.labels_by_index.get(frame_index):
            return labels
        is_background = any(frame_index in indices for indices in self.coverage.exhaustive_ranges)
        return FrameLabels([] if is_background else None)

    def add_annotations(self, frame_index: int, annotations: ImageAnnotations, problem: str | None) -> None:
        self.labels_by_index[frame_index] = FrameLabels(annotations.boxes, problem)
        self.coverage.split = self.coverage.split or annotations.split
        if not annotations.is_multi_image_file or annotations.image_reference:  # not a clip's label file
            path, last_indices = annotations.label_path, self.coverage.last_indices
            last_indices[path] = max(last_indices.get(path, -1), frame_index)

    def count_frames(self, stride: int) -> int:
        """Return the estimated number of frames that an import with `stride` takes."""
        return len(range(0, self.info.frame_count, stride))

    def assign_tracks(self) -> None:
        """Link the boxes into tracks, if the label files give none.

        This sees every labelled frame, so it is more reliable than linking the frames that a stride keeps.
        """
        frames = sorted(self.labels_by_index.items())
        if any(box.track for _, labels in frames for box in labels.boxes or ()):
            return
        class_ids = {box.class_name: 0 for _, labels in frames for box in labels.boxes or ()}
        class_ids, box_ids = dict(zip(class_ids, count())), count(1)
        linkable_frames = [
            Frame(
                0,
                index,
                self.info.width,
                "unreviewed",
                [
                    Box(class_ids[box.class_name], *box.corners, id=next(box_ids))
                    for box in labels.boxes or ()
                ],
            )
            for index, labels in frames
        ]
        names_by_box_id = {
            box.id: str(number)
            for number, track in enumerate(link_whole_tracks(linkable_frames), start=1)
            for box in track.values()
        }
        for (index, labels), frame in zip(frames, linkable_frames, strict=True):
            pairs = zip(labels.boxes or (), frame.boxes, strict=True)
            boxes = [box._replace(track=names_by_box_id[linked_box.id]) for box, linked_box in pairs]
            self.labels_by_index[index] = labels._replace(boxes=boxes)

    def check_length(self, frame_count: int) -> Iterator[ImportProblem]:
        """Yield a problem for each label file that has boxes after the video's `frame_count` frames."""
        for label_path, last_index in self.coverage.last_indices.items():
            if last_index >= frame_count:
                cause = f"it labels frames after the end of {self.name}, which has {frame_count:,}"
                yield ImportProblem(label_path, "", cause)


def probe_videos(file_index: FileIndex, problems: list[ImportProblem], job: Job) -> Mapping[str, VideoInfo]:
    """Return the properties of each video in `file_index`, or append a problem if it cannot be read."""
    infos = {}
    for index, video in enumerate(file_index.videos):
        job.raise_if_stopping()
        job.report_progress("Opening videos", note=f"{index + 1:,} of {len(file_index.videos):,}")
        try:
            infos[video] = probe_video(file_index.get_absolute_path(video))
        except ParseError as error:
            problems.append(ImportProblem(video, "", str(error)))
    return infos


def encode_frame(frame: VideoFrame) -> tuple[bytes, ImageMetadata]:
    """Return the JPEG encoding of `frame`, and its metadata."""
    jpeg = encode_jpeg(frame.to_bgr(), FRAME_JPEG_QUALITY)
    fingerprints = compute_fingerprint(jpeg), compute_legacy_fingerprint(jpeg)
    return jpeg, ImageMetadata(*frame.size, len(jpeg), *fingerprints)
