"""The splits that a dataset declares in its YAML file, image lists, or file and directory names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from studio.dataset.files import ParseError, read_text
from studio.dataset.formats.file_index import FileIndex, get_path_components, parse_split_name
from studio.dataset.formats.yolo_config import YoloConfig
from studio.dataset.names import fold_case

_SPLIT_LIST_NAMES = {"train.txt", "val.txt", "valid.txt", "test.txt"}
# Words that may accompany a split's name without changing its meaning, as in `instances_val` or `test set`.
_NEUTRAL_WORDS = {
    *("image", "images", "img", "imgs", "frames", "video", "videos", "label", "labels"),
    *("annotation", "annotations", "instances", "coco", "yolo", "voc"),
    *("data", "dataset", "set", "split", "dev", "challenge"),
}


class _SplitNameMatcher:
    """A matcher for the directory and file names that denote a dataset split.

    A name with additional words, such as `field test` or `test2`, denotes a split only if `paths` contains
    the corresponding name of another split, such as `field train`.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._splits_by_qualifier: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for name in {part for path in paths for part in path.split("/")}:
            if split := parse_split_name(name):
                self._splits_by_qualifier[_extract_qualifier(name)].add(split)

    def find_split(self, path: str) -> str | None:
        """Return the split denoted by the innermost component of `path` that denotes one, or None."""
        for name in reversed(path.split("/")):
            if split := parse_split_name(name):
                qualifier = _extract_qualifier(name)
                is_unqualified = not qualifier and not re.search(r"(?<!\d)\d{1,3}(?!\d)", name)
                if is_unqualified or self._splits_by_qualifier[qualifier] - {split}:
                    return split
        return None


def _extract_qualifier(name: str) -> tuple[str, ...]:
    words = re.findall(r"[^\W\d_]+", name.lower())
    return tuple(word for word in words if word not in _NEUTRAL_WORDS and not parse_split_name(word))


def _strip_extension(path: str) -> str:
    return posixpath.splitext(path)[0]


class DeclaredSplits:
    def __init__(self, file_index: FileIndex, configs: Sequence[YoloConfig], root_name: str) -> None:
        self._file_index = file_index
        self._root_split = parse_split_name(root_name) if root_name.isalpha() else None
        directories = file_index.image_directories
        self._splits_by_directory: dict[str, set[str]] = defaultdict(set)
        self._splits_by_image: dict[str, set[str]] = defaultdict(set)
        label_paths = map(_strip_extension, file_index.list_by_suffix(".json", ".ndjson", ".csv", ".xml"))
        matcher = _SplitNameMatcher([*directories, *map(posixpath.dirname, file_index.videos), *label_paths])
        self._find_directory_split = cache(matcher.find_split)
        self._find_label_path_split = cache(lambda path: matcher.find_split(_strip_extension(path)))
        text_paths = file_index.list_by_suffix(".txt")
        splits_by_list_path = {
            path: parse_split_name(name)
            for path in text_paths
            if (name := path.rpartition("/")[2].lower()) in _SPLIT_LIST_NAMES
        }
        for config in configs:
            for split, declared_path in config.split_paths:
                if declared_path.lower().endswith(".txt"):
                    splits_by_list_path |= dict.fromkeys(
                        _resolve_declared_path(declared_path, config.directory, text_paths), split
                    )
                else:
                    for directory in _resolve_declared_path(declared_path, config.directory, directories):
                        self._splits_by_directory[directory].add(split)
        for path, listed_split in splits_by_list_path.items():
            self._read_split_list(path, listed_split or "")

    def get_split(self, image: str, label_paths: Iterable[str] = ()) -> str | None:
        """Return the declared split of `image`, or None if it has no split or several.

        `label_paths` are the multi-image label files that list `image`. Their names may denote a split.
        """
        directory = image.rpartition("/")[0]
        splits = self._splits_by_image.get(image) or self._splits_by_directory.get(directory)
        splits = splits or set(filter(None, map(self._find_label_path_split, label_paths)))
        if splits:
            return next(iter(splits)) if len(splits) == 1 else None
        return self._find_directory_split(directory) or self._root_split

    def find_excluded_directories(self) -> set[str]:
        """Return the image directories that belong to no split and have no YOLO labels, such as plots.

        The result is empty unless the dataset has YOLO labels and a YAML file that declares split
        directories.
        """
        if not self._splits_by_directory or not (
            labelled_directories := self._file_index.find_labelled_directories(".txt")
        ):
            return set()
        included_directories = {
            *self._splits_by_directory,
            *(image.rpartition("/")[0] for image in self._splits_by_image),
            *labelled_directories,
        }
        return {
            directory
            for directory in self._file_index.image_directories - included_directories
            if not self._find_directory_split(directory)
        }

    def _read_split_list(self, path: str, split: str) -> None:
        with suppress(ParseError):  # an unreadable file is not an image list
            for line in read_text(self._file_index.get_absolute_path(path)).splitlines():
                if len(images := self._file_index.resolve_image_reference(path, line)) == 1:
                    self._splits_by_image[images[0]].add(split)


def _resolve_declared_path(declared_path: str, base_directory: str, paths: Iterable[str]) -> list[str]:
    """Return the `paths` at or under `declared_path`, which may be an absolute path of another machine."""
    parts, paths_by_folded_path = (
        [fold_case(part) for part in get_path_components(declared_path)],
        {f"{fold_case(path)}/": path for path in paths},
    )
    suffixes = [parts] + [
        parts[index:] for index in range(1, len(parts)) if any(map(parse_split_name, parts[index:]))
    ]
    for suffix in suffixes:
        for ancestor in (base_directory, posixpath.dirname(base_directory), ""):
            prefix = "/".join([*filter(None, [fold_case(ancestor)]), *suffix, ""])
            if matches := [path for key, path in paths_by_folded_path.items() if key.startswith(prefix)]:
                return matches
    return []
