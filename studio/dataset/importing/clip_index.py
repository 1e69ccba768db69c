"""Finding the video, or the directory of frames, that a label file describes."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import (
    CONTENT_TYPE_DIRECTORIES,
    FileIndex,
    parse_path_split,
    sanitize_upload_name,
    strip_video_suffix,
)
from studio.dataset.formats.parsing import ClipAnnotations
from studio.dataset.importing.clips import identify_frames
from studio.dataset.importing.unread import is_document
from studio.dataset.media.suffixes import IMAGE_SUFFIXES
from studio.dataset.names import fold_case

_GENERIC_DIRECTORIES = {*CONTENT_TYPE_DIRECTORIES, "img1", "gt", "groundtruth", "video", "videos"}
_LABEL_WORD = re.compile(r"(?:^|[-_. ])(?:gt|ground_?truth(?:_rect)?|labels?|annotations?)$")
# Every sequence of a multispectral dataset has clips of these names.
_MODALITIES = {"ir": "infrared", "infrared": "infrared", "rgb": "visible", "visible": "visible"}
_MIN_SEQUENCE_FRACTION = 2 / 3  # of a directory's images, if it also has strays such as `0001 - Copy.jpg`
_FRAME_WORD = re.compile(r"[-_. ]*(?:(?<![a-z])(?:frame|img|image))?[-_. ]*$")


@dataclass(eq=False)
class Clip:
    """The video at `path`, or a sequence of `images` in frame order.

    `numbers` are those in the images' file names, and are empty unless the images are numbered alike.
    `directory` contains the video or the images, and `other_images`, which are not part of the sequence.
    """

    path: str
    directory: str
    images: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    other_images: list[str] = field(default_factory=list)


def format_frame_name(video: str, frame_index: int) -> str:
    """Return the image name under which frame `frame_index` of `video` is stored."""
    return f"{video}/{posixpath.splitext(posixpath.basename(video))[0]}_{frame_index:06d}.jpg"


def parse_frame_index(frame_name: str) -> int:
    """Return the frame index in `frame_name`, a result of `format_frame_name`."""
    return int(frame_name.rpartition("_")[2].removesuffix(".jpg"))


def strip_label_words(label_path: str) -> str:
    """Return the case-folded stem of `label_path` without a suffix such as `_gt` or `.mp4`, or ""."""
    return strip_video_suffix(_LABEL_WORD.sub("", fold_case(_get_stem(label_path))))


class ClipIndex:
    """The clips of a dataset, indexed by name. Directories of frames are indexed on first use."""

    def __init__(self, file_index: FileIndex) -> None:
        self._file_index = file_index
        self._videos = [Clip(video, posixpath.dirname(video)) for video in file_index.videos]
        self._videos_by_name: dict[str, list[Clip]] = defaultdict(list)
        for video in self._videos:
            self._videos_by_name[_normalize_name(_get_stem(video.path))].append(video)

    def list_names(self) -> set[str]:
        """Return the normalised names of the videos and of the directories of images."""
        return {*self._videos_by_name, *map(_get_directory_name, self._file_index.image_directories)}

    def find_clip(self, labels: ClipAnnotations) -> tuple[Clip, bool]:
        """Return the clip that `labels` describe, and whether it was found by name, or raise `ParseError`.

        Numbered frames take precedence over a video, since they may have been extracted from it.
        """
        path = labels.label_path
        own_name = strip_label_words(path)
        names = [*map(strip_video_suffix, labels.clip_names), own_name, _get_stem(path)]
        if _is_generic_name(own_name):
            names.append(_get_directory_name(posixpath.dirname(path)))
        for name in filter(None, map(_normalize_name, names)):
            for clips in _order_by_precedence(
                self._sequences_by_name.get(name, []), self._videos_by_name.get(name, [])
            ):
                if clip := self._select_nearest(path, name, clips):
                    return clip, True
        # A file that names another clip is not applied to the only one, unless that has no name of its own.
        is_only_file = self._file_counts[_get_directory_and_suffix(path)] == 1
        accepts_any_name = (is_only_file and labels.may_label_any_clip) or (
            _is_generic_name(own_name) and not labels.clip_names
        )
        if accepts_any_name or is_only_file:
            for clips in _order_by_precedence(self._directory_sequences, self._videos):
                if (clip := self._find_only_clip(path, clips)) and (
                    accepts_any_name or _is_nameless(clip, path)
                ):
                    return clip, False
        if not (expected_name := next(filter(None, [*labels.clip_names, own_name]), None)):
            raise ParseError("it labels the frames of one clip; give it the name of that video or directory")
        raise ParseError(f"it labels the frames of '{expected_name}', but no such video or directory is here")

    def match_frame_files(
        self, label_paths_by_name: Mapping[str, str], is_zero_based: bool = False
    ) -> dict[str, str]:
        """Return a dict from each name that denotes a video's frame, as `clip_0007.xml` does, to that image.

        `label_paths_by_name` maps each file name to the path of the label file that has or mentions it.
        Frames are numbered from 1, unless `is_zero_based` is true, or the names start at 0 or are CVAT's.
        """
        numbers_by_video: dict[str, dict[str, int]] = defaultdict(dict)
        videos_by_prefix: dict[tuple[str, str], Clip | None] = {}
        for name, label_path in label_paths_by_name.items() if self._videos else ():
            stem, suffix = posixpath.splitext(name.replace("\\", "/"))
            stem = stem + suffix if suffix[1:].isdecimal() else stem
            stem = posixpath.splitext(stem)[0] if posixpath.splitext(stem)[1] in IMAGE_SUFFIXES else stem
            if not 0 < len(stem) - len(prefix := stem.rstrip("0123456789")) < 10:
                continue
            if (key := (prefix, posixpath.dirname(label_path))) not in videos_by_prefix:
                videos_by_prefix[key] = self._find_video_by_prefix(label_path, prefix)
            if video := videos_by_prefix[key]:
                numbers_by_video[video.path][name] = int(stem[len(prefix) :])
        has_zero = any(0 in numbers.values() for numbers in numbers_by_video.values())
        frame_names: dict[str, str] = {}
        for video_path, numbers in numbers_by_video.items():
            is_cvat = all(re.search(r"(?:^|/)frame_\d{6}(?:\.|$)", name) for name in numbers)
            if (first_number := 0 if is_zero_based else min(numbers.values())) > 1:
                first_number = 0 if has_zero or is_cvat else 1
            frame_names |= {
                name: format_frame_name(video_path, number - first_number) for name, number in numbers.items()
            }
        return frame_names

    def _find_video_by_prefix(self, label_path: str, prefix: str) -> Clip | None:
        directory, _, file_prefix = prefix.rpartition("/")
        own_name = _FRAME_WORD.sub("", fold_case(file_prefix))
        for name in (
            fold_case(file_prefix).rstrip("-_. "),
            own_name,
            own_name or _get_directory_name(directory),
        ):
            videos = self._videos_by_name.get(name := _normalize_name(name), [])
            try:
                if video := self._select_nearest(label_path, name, videos):
                    return video
            except ParseError:  # the label file is then reported as having no image
                return None
        if own_name or self._file_index.images:
            return None
        is_named_directory = _get_directory_name(directory) not in ("", "obj_train_data", "default", "train")
        return None if is_named_directory or len(self._videos) > 1 else self._videos[0]

    def _select_nearest(self, label_path: str, name: str, clips: list[Clip]) -> Clip | None:
        """Return the one of `clips`, all called `name`, that is nearest to `label_path`, or None."""
        label_parts = _split_directory(posixpath.dirname(label_path), name)
        label_split = parse_path_split(label_path)
        clips_by_rank = defaultdict(list)
        for clip in clips:
            clip_parts = _split_directory(clip.directory, name)
            ancestor_count = len(posixpath.commonprefix([label_parts, clip_parts]))
            parent_count = len(posixpath.commonprefix([label_parts[::-1], clip_parts[::-1]]))
            if label_parts != clip_parts and (
                (name in _MODALITIES and not parent_count)
                or len({label_split, parse_path_split(f"{clip.directory}/")} - {None}) > 1
                or self._has_own_label_file(clip, label_path)
            ):
                continue
            clips_by_rank[label_parts == clip_parts, parent_count, ancestor_count].append(clip)
        nearest = clips_by_rank[max(clips_by_rank)] if clips_by_rank else []
        if len(nearest) > 1:
            raise ParseError(f"its labels could be for {' or '.join(clip.path for clip in nearest[:3])}")
        return nearest[0] if nearest else None

    def _has_own_label_file(self, clip: Clip, label_path: str) -> bool:
        """Return whether another file with the name of `label_path` is in a directory nearer to `clip`."""
        directory, file_name = clip.directory, posixpath.basename(label_path)
        while directory and not label_path.startswith(f"{directory}/"):
            if f"{directory}/{file_name}" in self._file_index:
                return True
            directory = posixpath.dirname(directory)
        return False

    def _find_only_clip(self, label_path: str, clips: Iterable[Clip]) -> Clip | None:
        """Return the only one of `clips` under the directory of `label_path`, or None."""
        parts = _split_directory(posixpath.dirname(label_path))
        modality = _MODALITIES.get(strip_label_words(label_path))
        candidates = [
            clip
            for clip in clips
            if _split_directory(clip.directory)[: len(parts)] == parts
            and not (modality and _normalize_name(_get_stem(clip.path)) in _MODALITIES)
            and not self._has_own_label_file(clip, label_path)
        ]
        if len(candidates) > 1:
            candidates = [clip for clip in candidates if _split_directory(clip.directory) == parts]
        return candidates[0] if len(candidates) == 1 else None

    @cached_property
    def _sequences_by_directory(self) -> dict[str, list[Clip]]:
        """The sequences of numbered images in each directory. A sequence's `path` ends in its prefix."""
        images = self._file_index.images
        sequences: dict[str, Clip] = {}
        for index, sequence, image in sorted(
            (frame.index, frame.sequence, image)
            for frame, image in zip(identify_frames(images), images, strict=True)
            if frame.index >= 0
        ):
            if sequence not in sequences:
                sequences[sequence] = Clip(sequence, posixpath.dirname(image))
            sequences[sequence].images.append(image)
            sequences[sequence].numbers.append(int(index))
        sequences_by_directory = defaultdict(list)
        for clip in sequences.values():
            sequences_by_directory[clip.directory].append(clip)
        return sequences_by_directory

    @cached_property
    def _directory_sequences(self) -> list[Clip]:
        """A clip for each directory: the sequence that has most of its images, or else all in name order."""
        images_by_directory = defaultdict(list)
        for image in self._file_index.images:
            images_by_directory[posixpath.dirname(image)].append(image)
        clips = []
        for directory, images in images_by_directory.items():
            sequences = self._sequences_by_directory.get(directory, [])
            longest = max(sequences, key=lambda sequence: len(sequence.images), default=None)
            min_fraction = _MIN_SEQUENCE_FRACTION if len(sequences) > 1 else 0.5
            if longest and len(longest.images) >= min_fraction * len(images):
                other_images = sorted({*images} - {*longest.images})
                clips.append(Clip(directory, directory, longest.images, longest.numbers, other_images))
            else:
                clips.append(Clip(directory, directory, images))
        return clips

    @cached_property
    def _sequences_by_name(self) -> dict[str, list[Clip]]:
        """The directories by name, and the sequences by the prefix of their file names if that differs."""
        clips_by_name = defaultdict(list)
        for clip in self._directory_sequences:
            directory_name = _get_directory_name(clip.directory) or _normalize_name(
                self._file_index.root.name
            )
            clips_by_own_name = {directory_name: clip} | {
                _normalize_name(_FRAME_WORD.sub("", fold_case(posixpath.basename(sequence.path)))): sequence
                for sequence in self._sequences_by_directory.get(clip.directory, ())
            }
            for name, named_clip in clips_by_own_name.items():
                clips_by_name[name].append(named_clip)
        return clips_by_name

    @cached_property
    def _file_counts(self) -> Counter[tuple[str, str]]:
        """The number of label files with each directory and suffix."""
        paths = self._file_index.list_by_suffix(".txt", ".csv", ".tsv", ".json", ".xml")
        return Counter(_get_directory_and_suffix(path) for path in paths if not is_document(path))


def _order_by_precedence(sequences: list[Clip], videos: list[Clip]) -> tuple[list[Clip], ...]:
    """Return the numbered `sequences`, the `videos`, and the other `sequences`, which may be thumbnails."""
    return (
        [clip for clip in sequences if len(clip.numbers) > 1],
        videos,
        [clip for clip in sequences if len(clip.numbers) <= 1],
    )


def _get_directory_and_suffix(path: str) -> tuple[str, str]:
    return posixpath.dirname(path), posixpath.splitext(path)[1].lower()


def _is_nameless(clip: Clip, label_path: str) -> bool:
    """Return whether `clip` is numbered images beside `label_path`, or in a directory such as `frames`."""
    return bool(clip.numbers) and _split_directory(clip.directory) == _split_directory(
        posixpath.dirname(label_path)
    )


def _is_generic_name(name: str) -> bool:
    return not name or name in _MODALITIES


def _normalize_name(name: str) -> str:
    name = sanitize_upload_name(name)
    return _MODALITIES.get(name, name)


def _get_stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


@lru_cache(maxsize=65_536)
def _split_directory(directory: str, clip_name: str = "") -> tuple[str, ...]:
    """Return the normalised components of `directory`, without generic ones and a final `clip_name`."""
    parts = [_normalize_name(part) for part in directory.split("/") if part]
    parts = [part for part in parts if part not in _GENERIC_DIRECTORIES]
    return tuple(parts[:-1] if parts[-1:] == [clip_name] else parts)


def _get_directory_name(directory: str) -> str:
    return "".join(_split_directory(directory)[-1:])
