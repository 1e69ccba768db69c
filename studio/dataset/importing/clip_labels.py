"""Attaching the labels of a clip to its frames, which are a video's or the images of a directory."""

import posixpath
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from studio.dataset.boxes import interpolate_corners
from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import UNBOUNDED, ClipAnnotations, ImportProblem, ParsedLabels
from studio.dataset.importing.clip_index import Clip, ClipIndex, format_frame_name
from studio.dataset.media.video import VideoInfo, open_video
from studio.jobs import Job

MAX_INTERPOLATED_BOXES = 5_000_000
_FRAME_COUNT_MARGIN = 2  # a video's frame count is an estimate
# The duration of other containers may include longer audio, or be missing.
_INDEXED_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi")
_MAX_RATE_ERROR, _MAX_FRAME_RATE = 0.005, 1000


@dataclass
class VideoCoverage:
    """The frame indices of a video that label files describe.

    A frame in one of `exhaustive_ranges` is background unless it has a box. `last_indices` has the last frame
    that each label file gives a box.
    """

    exhaustive_ranges: list[range] = field(default_factory=list)
    last_indices: dict[str, int] = field(default_factory=dict)
    split: str | None = None


class ClipLabeller:
    """Converts `ClipAnnotations` to the annotations of single images, and records each video's coverage."""

    def __init__(
        self, file_index: FileIndex, clip_index: ClipIndex, video_infos: Mapping[str, VideoInfo], job: Job
    ) -> None:
        self._file_index, self._job = file_index, job
        self._clip_index, self._video_infos = clip_index, video_infos
        self.coverage_by_video: dict[str, VideoCoverage] = defaultdict(VideoCoverage)

    def attach_clips(self, parsed_labels: ParsedLabels) -> None:
        """Add the frames of `parsed_labels.clips` to its `annotations`, or a problem to its `problems`."""
        for labels in parsed_labels.clips:
            try:
                clip, is_named = self._clip_index.find_clip(labels)
                if clip.images:
                    _attach_to_images(labels, clip, parsed_labels)
                else:
                    self._attach_to_video(labels, clip.path, parsed_labels)
                    if labels.clip_names and not is_named:
                        cause = f"it names '{labels.clip_names[0]}', but is applied to {clip.path}"
                        parsed_labels.problems.append(ImportProblem(labels.label_path, "", cause, True))
            except ParseError as error:
                parsed_labels.problems.append(ImportProblem(labels.label_path, "", str(error)))

    def _attach_to_video(self, labels: ClipAnnotations, video: str, parsed_labels: ParsedLabels) -> None:
        if (info := self._video_infos.get(video)) is None:
            raise ParseError(f"its video, {video}, cannot be read")
        is_unbounded = not 0 < labels.exhaustive_numbers.stop < UNBOUNDED
        may_start_at_one = is_unbounded and labels.first_number == 0 and 0 not in labels.frames
        frame_count = info.frame_count
        if _list_inner_empty_lines(labels) or (
            (may_start_at_one or labels.spans) and not video.lower().endswith(_INDEXED_SUFFIXES)
        ):
            frame_count = self._count_frames(video)
        _resolve_empty_lines(labels, frame_count)
        numbers, first_number = labels.exhaustive_numbers, labels.first_number
        if may_start_at_one and max(labels.frames, default=-1) == frame_count:
            first_number = 1
        elif may_start_at_one and 1 in labels.frames:
            cause = "it starts at frame 1, which is read as the second frame; if it is the first, subtract 1"
            parsed_labels.problems.append(ImportProblem(labels.label_path, "", cause, harmless=True))
        scale = _get_rate_ratio(labels, info)
        _renumber_frames(labels, lambda number: round((number - first_number) * scale))
        labels.exhaustive_numbers = range(
            max(numbers.start - first_number, 0), numbers.stop - first_number, numbers.step
        )
        coverage = self.coverage_by_video[video]
        coverage.exhaustive_ranges.append(labels.exhaustive_numbers)
        coverage.split = coverage.split or labels.split
        coverage.last_indices[labels.label_path] = max(
            (index for index, annotations in labels.frames.items() if annotations.boxes), default=-1
        )
        _interpolate_spans(labels, (frame_count or max(labels.frames, default=0)) + _FRAME_COUNT_MARGIN)
        for index, annotations in labels.frames.items():
            annotations.candidate_images = [format_frame_name(video, index)]
        parsed_labels.annotations += labels.frames.values()
        parsed_labels.attached_video_count += 1

    def _count_frames(self, video: str) -> int:
        """Decode `video` and return its frame count, which its header only estimates."""
        frame_count = 0
        path = self._file_index.get_absolute_path(video)
        with suppress(ParseError), open_video(path, thread_count=0) as reader:  # the import reports damage
            for frame_count, _ in enumerate(reader, start=1):
                self._job.raise_if_stopping()
                self._job.report_progress("Counting frames", note=f"{video}, frame {frame_count:,}")
        return frame_count


def _list_inner_empty_lines(labels: ClipAnnotations) -> list[str]:
    """Return the locations of the empty lines of `labels` that precede a row."""
    row_count = len(labels.exhaustive_numbers) - len(labels.empty_line_locations)
    return [
        location
        for index, (number, location) in enumerate(labels.empty_line_locations.items())
        if number - index < row_count
    ]


def _resolve_empty_lines(labels: ClipAnnotations, frame_count: int) -> None:
    """Remove the empty lines of `labels` that are not frames of a clip with `frame_count` frames.

    Raise `ParseError` if one precedes a row, and `frame_count` matches neither the rows nor the lines.
    """
    if not (empty_numbers := list(labels.empty_line_locations)):
        return
    line_count, inner_locations = len(labels.exhaustive_numbers), _list_inner_empty_lines(labels)
    row_count = line_count - len(empty_numbers)
    if row_count + len(inner_locations) <= frame_count <= line_count:
        empty_numbers = [number for number in empty_numbers if number >= frame_count]
    elif inner_locations and row_count != frame_count:
        raise ParseError(
            f"{inner_locations[0]} is blank or a comment, and may be a frame: the file has {row_count:,} "
            f"rows for {frame_count:,} frames; delete such lines, or write 0 0 0 0 for an absent target"
        )
    for number in empty_numbers:
        labels.frames.pop(number, None)
    _renumber_frames(labels, lambda number: number - bisect_left(empty_numbers, number))
    labels.exhaustive_numbers = range(line_count - len(empty_numbers))


def _get_rate_ratio(labels: ClipAnnotations, info: VideoInfo) -> float:
    """Return the video's frame rate divided by the rate at which `labels` number its frames."""
    if not labels.declared_length:
        return 1
    frame_count, duration_s = labels.declared_length
    expected_count = duration_s * info.frame_rate
    if (
        not 1 <= frame_count / duration_s <= _MAX_FRAME_RATE
        or abs(frame_count - expected_count) <= 1 + _MAX_RATE_ERROR * expected_count
    ):
        return 1
    return info.frame_rate / round(frame_count / duration_s)


def _renumber_frames(labels: ClipAnnotations, convert_number: Callable[[int], int]) -> None:
    """Apply `convert_number` to the frames and spans of `labels`. Frames that coincide are merged."""
    frames, labels.frames = labels.frames, {}
    for number, annotations in frames.items():
        if (kept := labels.frames.setdefault(max(convert_number(number), 0), annotations)) is not annotations:
            tracks = {box.track for box in kept.boxes}
            kept.boxes += [box for box in annotations.boxes if box.track not in tracks]
    labels.spans = [
        span._replace(
            start_number=convert_number(span.start_number), end_number=convert_number(span.end_number)
        )
        for span in labels.spans
    ]


def _interpolate_spans(labels: ClipAnnotations, stop_number: int) -> None:
    """Add a box to each frame before `stop_number` that lies inside one of the spans of `labels`."""
    step = labels.exhaustive_numbers.step
    ranges = [
        range(span.start_number + step, min(span.end_number, stop_number), step) for span in labels.spans
    ]
    if sum(map(len, ranges)) > MAX_INTERPOLATED_BOXES:
        raise ParseError(f"its keyframes span more than the limit of {MAX_INTERPOLATED_BOXES:,} boxes")
    for (start, end, box, end_corners), numbers in zip(labels.spans, ranges, strict=True):
        for number in numbers:
            corners = interpolate_corners(box.corners, end_corners, (number - start) / (end - start))
            labels.get_frame(number).boxes.append(box._replace(corners=corners))


def _attach_to_images(labels: ClipAnnotations, clip: Clip, parsed_labels: ParsedLabels) -> None:
    _resolve_empty_lines(labels, len(clip.images))
    images_by_number = _number_images(labels, clip)
    _interpolate_spans(labels, max(images_by_number) + 1)
    for number, image in images_by_number.items():
        if number in labels.frames or number in labels.exhaustive_numbers:
            (annotations := labels.get_frame(number)).candidate_images = [image]
            parsed_labels.annotations.append(annotations)
    if missing_numbers := [
        number
        for number, annotations in labels.frames.items()
        if annotations.boxes and number not in images_by_number
    ]:
        cause = (
            f"{clip.path or 'the root directory'} has no image for {len(missing_numbers):,} of the frames "
            f"that it labels, from frame {min(missing_numbers)} on"
        )
        parsed_labels.problems.append(ImportProblem(labels.label_path, "", cause, harmless=True))


def _number_images(labels: ClipAnnotations, clip: Clip) -> dict[int, str]:
    """Return the images of `clip` by their frame numbers in `labels`.

    If `labels` cover as many frames as there are images, they match in order. Otherwise the numbers in the
    file names count, from 0 or from 1.
    """
    numbers, images, first_number = labels.exhaustive_numbers, clip.images, labels.first_number
    if labels.may_label_any_clip and len(numbers) == len(images) + len(clip.other_images) > len(images):
        images = sorted([*images, *clip.other_images])  # a CVAT task may have images of any names
    if len(numbers) == len(images):
        return dict(zip(numbers, images, strict=True))
    if len({posixpath.splitext(image)[0] for image in images}) < len(images):
        raise ParseError(
            f"{clip.path or 'the root directory'} has frames in several file formats; keep one of each"
        )
    is_bounded = 0 < numbers.stop < UNBOUNDED
    last_number = numbers[-1] if is_bounded and numbers else max(labels.frames, default=first_number)
    if not clip.numbers or len(set(clip.numbers)) < len(images):
        if is_bounded or last_number - first_number >= len(images):
            raise ParseError(
                f"it labels {len(numbers) if is_bounded else last_number:,} frames, but "
                f"{clip.path or 'the root directory'} has {len(images):,} images without frame numbers"
            )
        return dict(enumerate(images, start=first_number))
    first_image_number = clip.numbers[0]
    if first_image_number > last_number + labels.image_number_offset + 1 and last_number <= len(images):
        return dict(enumerate(images, start=first_number))  # an excerpt, or images named by their time
    if first_image_number > 1:
        origin = labels.image_origin if labels.image_origin is not None else first_number
    elif first_image_number == 1 and first_number == 0 and labels.image_origin is None:
        # Either FFmpeg numbered the images from 1, or image 0 was deleted.
        has_frame_zero = 0 in labels.frames or (is_bounded and 0 in numbers)
        origin = int(has_frame_zero and clip.numbers[-1] != last_number)
    else:
        origin = first_image_number
    shift = first_number - origin - labels.image_number_offset
    return {number + shift: image for number, image in zip(clip.numbers, images, strict=True)}
