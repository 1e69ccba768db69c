"""Indexing the files of a dataset, and matching label files to images."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from itertools import chain
from pathlib import Path

from studio.dataset.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from studio.dataset.names import fold_case

# Directory names that denote a file type, and so differ between the paths of an image and its label.
CONTENT_TYPE_DIRECTORIES = {
    *("image", "images", "img", "imgs", "jpegimages", "jpg", "frames"),
    *("label", "labels", "annotation", "annotations", "ann", "xml", "xmls", "txt", "json"),
}
_MAX_LINEAR_SEARCH = 4
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def get_path_components(path: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", path.strip()) if part not in ("", ".", "..")]


def sanitize_upload_name(name: str) -> str:
    """Return `name` case-folded, with underscores for spaces and no punctuation, as Django stores it."""
    return re.sub(r"[^-\w.]", "", fold_case(name).replace(" ", "_"))


def strip_video_suffix(name: str) -> str:
    stem, suffix = posixpath.splitext(name)
    return stem if suffix.lower() in VIDEO_SUFFIXES else name


@lru_cache(maxsize=4096)
def parse_split_name(name: str) -> str | None:
    """Return the split that `name` denotes, such as "val" for `valid` or "train" for `train2017`.

    Return None if `name` contains no split word (`contest`) or words for several splits (`train_val`).
    """
    splits = {_SPLIT_WORDS[word] for word in re.findall(r"[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


class FileIndex:
    """An index of the dataset files under `root`. Paths are relative to `root`, with forward slashes."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        self.root, self._prefix = root, f"{root}{os.sep}"
        self._paths_by_suffix: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._paths_by_suffix[path[path.rfind(".") :].lower()].append(path)
        self.images, self.videos = self.list_by_suffix(*IMAGE_SUFFIXES), self.list_by_suffix(*VIDEO_SUFFIXES)
        self._get_directory_key = cache(_get_directory_key)

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def list_by_suffix(self, *suffixes: str) -> list[str]:
        return sorted(path for suffix in suffixes for path in self._paths_by_suffix.get(suffix, ()))

    def get_absolute_path(self, path: str) -> str:
        return self._prefix + path

    def exclude_directories(self, directories: set[str]) -> "FileIndex":
        return FileIndex(
            self.root, (path for path in self._paths if path.rpartition("/")[0] not in directories)
        )

    def pair_label_files(self, label_paths: Iterable[str]) -> dict[str, list[str]]:
        """Return a dict from each of `label_paths` to the images that have the same file stem.

        A label file with more than one image is ambiguous.
        """
        pairs = {
            path: self._images_by_pairing_key.get(self._get_pairing_key(path), []) for path in label_paths
        }
        matched_directories = {path.rpartition("/")[0] for path, images in pairs.items() if images}
        for path, images in pairs.items():
            if len(images) > 1:
                stem = posixpath.splitext(posixpath.basename(path))[0]
                exact_matches = [
                    image
                    for image in images
                    if stem in (name := posixpath.basename(image), name.rpartition(".")[0])
                ]
                pairs[path] = exact_matches or images
            elif not images and path.rpartition("/")[0] not in matched_directories:
                # Unknown layout. In a known one, an image with this stem elsewhere is a different image.
                pairs[path] = self._filter_nearest(
                    path, self._images_by_stem.get(self._get_pairing_key(path)[1], [])
                )
        return pairs

    def resolve_image_reference(self, label_path: str, reference: str) -> list[str]:
        """Return the images that best match `reference`, an image path in the label file `label_path`."""
        parts = [fold_case(part) for part in get_path_components(reference)]
        if not parts:
            return []
        stem, directories = _strip_image_suffix(parts[-1]), parts[-2::-1]
        same_stem_images = self._images_by_stem.get(stem, [])
        if len(same_stem_images) > _MAX_LINEAR_SEARCH and directories:  # as in clips that all have 0001.jpg
            same_stem_images = self._images_by_parent_and_stem.get((directories[0], stem), same_stem_images)
        images = [
            image for image in same_stem_images if fold_case(posixpath.basename(image)) == parts[-1]
        ] or same_stem_images

        def count_matching_directories(image: str) -> int:
            return len(posixpath.commonprefix([directories, fold_case(image).split("/")[-2::-1]]))

        if len(images) > 1:
            max_count = max(map(count_matching_directories, images))
            images = [image for image in images if count_matching_directories(image) == max_count]
        if len(images) == 1 and count_matching_directories(images[0]):
            return images
        return self._filter_nearest(label_path, images)

    def resolve_subset_reference(self, label_path: str, subset: str, reference: str) -> list[str]:
        """Return the images that best match `reference`, which `label_path` lists in its `subset`.

        Subsets may reuse file names, so an image in the directory of another split does not match.
        """
        images = self.resolve_image_reference(label_path, f"{subset}/{reference}" if reference else "")
        if not (split := parse_split_name(subset)):
            return images
        splits = [parse_split_name(posixpath.basename(posixpath.dirname(image))) for image in images]
        return [image for image, other in zip(images, splits, strict=True) if other in (None, split)]

    def find_by_sanitized_name(self, name: str) -> list[str]:
        """Return the images whose file names become `name` when a web application stores them."""
        return self._images_by_sanitized_name.get(sanitize_upload_name(name), [])

    def _filter_nearest(self, label_path: str, images: list[str]) -> list[str]:
        """Return the `images` that are under the nearest ancestor of `label_path` that contains any image.

        If several remain and `label_path` denotes a split, return only the images of that split.
        """
        directory = posixpath.dirname(label_path)
        while directory and directory not in self._image_ancestor_directories:
            directory = posixpath.dirname(directory)
        images = [image for image in images if not directory or image.startswith(directory + "/")]
        if len(images) > 1 and (split := parse_path_split(label_path, include_file_name=True)):
            return [image for image in images if parse_path_split(image) == split]
        return images

    def _get_pairing_key(self, path: str) -> tuple[str, str]:
        directory, _, name = path.rpartition("/")
        stem = fold_case(name[: name.rfind(".")])
        if "." in stem:  # as in frame.jpg.txt
            stem = _strip_image_suffix(stem)
        return self._get_directory_key(directory), stem

    def find_labelled_directories(self, suffix: str) -> set[str]:
        """Return the image directories that have label files with `suffix`.

        The label files can be in the image directory, or in a parallel one such as `labels/` for `images/`.
        """
        directory_keys = {
            self._get_directory_key(path.rpartition("/")[0]) for path in self._paths_by_suffix.get(suffix, ())
        }
        return {
            directory
            for directory in self.image_directories
            if self._get_directory_key(directory) in directory_keys
        }

    @cached_property
    def image_directories(self) -> set[str]:
        return {image.rpartition("/")[0] for image in self.images}

    @cached_property
    def _images_by_pairing_key(self) -> dict[tuple[str, str], list[str]]:
        images_by_key: dict[tuple[str, str], list[str]] = defaultdict(list)
        for image in self.images:
            images_by_key[self._get_pairing_key(image)].append(image)
        return images_by_key

    @cached_property
    def _images_by_stem(self) -> dict[str, list[str]]:
        images_by_stem: dict[str, list[str]] = defaultdict(list)
        for (_, stem), images in self._images_by_pairing_key.items():
            images_by_stem[stem] += images
        return images_by_stem

    @cached_property
    def _images_by_parent_and_stem(self) -> dict[tuple[str, str], list[str]]:
        images_by_key: dict[tuple[str, str], list[str]] = defaultdict(list)
        for stem, images in self._images_by_stem.items():
            for image in images:
                images_by_key[fold_case(image.rpartition("/")[0].rpartition("/")[2]), stem].append(image)
        return images_by_key

    @cached_property
    def _images_by_sanitized_name(self) -> dict[str, list[str]]:
        images_by_name: dict[str, list[str]] = defaultdict(list)
        for image in self.images:
            images_by_name[sanitize_upload_name(posixpath.basename(image))].append(image)
        return images_by_name

    @cached_property
    def _paths(self) -> set[str]:
        return set(chain.from_iterable(self._paths_by_suffix.values()))

    @cached_property
    def _image_ancestor_directories(self) -> set[str]:
        directories = self.image_directories
        return {
            "/".join(parts[: depth + 1])
            for parts in (directory.split("/") for directory in directories)
            for depth in range(len(parts))
        }


def parse_path_split(path: str, include_file_name: bool = False) -> str | None:
    """Return the split denoted by the innermost directory name in `path` that denotes one, or None.

    If `include_file_name` is true, the file name is checked first.
    """
    parts = path.split("/")
    return next(
        filter(None, map(parse_split_name, reversed(parts if include_file_name else parts[:-1]))), None
    )


def _get_directory_key(directory: str) -> str:
    return "/".join(
        part for part in fold_case(directory).split("/") if part and part not in CONTENT_TYPE_DIRECTORIES
    )


def _strip_image_suffix(name: str) -> str:
    dot_index = name.rfind(".")
    return name[:dot_index] if name[dot_index:] in IMAGE_SUFFIXES else name
