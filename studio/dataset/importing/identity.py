"""Matching a scanned dataset with the project's existing sources, images and boxes."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from studio.dataset.boxes import box_iou
from studio.dataset.database.imports import (
    BoxRow,
    find_images_by_fingerprint,
    get_all_fingerprints,
    list_names_and_fingerprints,
)
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import (
    Source,
    find_source_by_key,
    find_source_by_name,
    get_source_details,
    list_sources,
)
from studio.dataset.files import ParseError
from studio.dataset.fingerprints import compute_file_fingerprint
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.importing.clip_index import format_frame_name
from studio.dataset.importing.scan import DatasetScan, ScannedImage
from studio.dataset.importing.videos import encode_frame
from studio.dataset.media.video import open_video
from studio.dataset.names import fold_case
from studio.dataset.near_duplicates import SIGNATURE, compute_signature, match_signatures
from studio.dataset.records import Image
from studio.dataset.verification import is_linked
from studio.errors import StudioError

_MAX_BOX_PAIRS = 1_000_000
_SAMPLE_COUNT = 5


def get_source_key(scan: DatasetScan) -> str:
    return f"import {scan.source}"


def find_previous_source(project: Project, scan: DatasetScan, name: str | None = None) -> Source | None:
    """Return the source that an earlier import of the dataset in `scan` created, or None.

    Search by the dataset's path first. If that fails, search by `name` if it is given, and otherwise for a
    source whose dataset has moved.
    """
    source = find_source_by_key(project, get_source_key(scan)) or (
        find_source_by_name(project, name) if name else _find_moved_source(project, scan)
    )
    if source and source.kind != "import":
        raise StudioError(f"'{source.name}' is the name of a {source.kind}. Choose another for the import.")
    return source


def has_moved(project: Project, source: Source, scan: DatasetScan) -> bool:
    return _select_moved_source(project, [source], scan) is not None


def _find_moved_source(project: Project, scan: DatasetScan) -> Source | None:
    """Return the imported source whose dataset has moved to the path of `scan`, or None.

    Only sources whose classes all occur in `scan` are considered. The same images with other classes are a
    different dataset, whose labels must not replace the stored ones.
    """
    class_names = set(map(fold_case, scan.box_counts))
    sources = [
        source
        for source in list_sources(project)
        if source.kind == "import"
        and class_names.issuperset(map(fold_case, get_source_details(project, source).get("mapping", ())))
    ]
    return _select_moved_source(project, sources, scan)


def _select_moved_source(project: Project, sources: Iterable[Source], scan: DatasetScan) -> Source | None:
    """Return the one of `sources` whose dataset has moved to the path of `scan`, or None.

    A source qualifies if its stored path no longer exists and `scan` contains at least half of its images. If
    several qualify, return the one with the highest such fraction.
    """
    candidates = [
        source
        for source in sources
        if (path := get_source_details(project, source).get("path")) and not os.path.exists(path)
    ]
    if not candidates:
        return None
    all_metadata = [scanned_image.metadata for scanned_image in scan.images]
    for video in scan.videos:
        with suppress(ParseError), open_video(scan.file_index.get_absolute_path(video.name)) as reader:
            all_metadata.append(encode_frame(next(iter(reader)))[1])
    fingerprints = {
        fingerprint
        for metadata in all_metadata
        for fingerprint in (metadata.fingerprint, metadata.legacy_fingerprint)
    }
    frame_names = {format_frame_name(video.name, 0) for video in scan.videos}

    def compute_shared_fraction(source: Source) -> float:
        rows = list_names_and_fingerprints(project, source)
        videos = {
            _get_parent_path(name)
            for name, fingerprint in rows
            if name in frame_names and fingerprint in fingerprints
        }
        shared_count = sum(
            fingerprint in fingerprints or _get_parent_path(name) in videos for name, fingerprint in rows
        )
        return shared_count / max(len(rows), 1)

    shared_fractions = {source: compute_shared_fraction(source) for source in candidates}
    best_source = max(shared_fractions, key=shared_fractions.__getitem__)
    return best_source if shared_fractions[best_source] >= 0.5 else None


def _get_parent_path(name: str) -> str:
    """Return the parent path of `name`: the directory of an image, or the video file of a frame."""
    return name.rpartition("/")[0]


class ContentIndex:
    """A mapping between the legacy fingerprints of stored images and their full-file fingerprints.

    It lets scanned images be compared with stored ones. Missing fingerprints are computed from the stored
    files.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._full_by_image_id: dict[int, int] = {}
        self._legacy_by_full: dict[int, int] = {}
        self._stored_fingerprints = get_all_fingerprints(project)

    def add_scanned(self, scanned_images: Iterable[ScannedImage]) -> None:
        candidates = [
            scanned_image
            for scanned_image in scanned_images
            if scanned_image.metadata.legacy_fingerprint in self._stored_fingerprints
        ]
        if not candidates:
            return
        metadata_by_legacy_fingerprint = {
            scanned_image.metadata.legacy_fingerprint: scanned_image.metadata for scanned_image in candidates
        }
        metadata_by_name = {
            (scanned_image.name, scanned_image.metadata.legacy_fingerprint): scanned_image.metadata
            for scanned_image in candidates
        }
        for image_id, name, path, legacy_fingerprint, full_fingerprint in find_images_by_fingerprint(
            self._project, metadata_by_legacy_fingerprint
        ):
            metadata = (
                metadata_by_name.get((name, legacy_fingerprint))
                or metadata_by_legacy_fingerprint[legacy_fingerprint]
            )
            if full_fingerprint is None and metadata.is_canonical:
                with suppress(OSError):
                    full_fingerprint = compute_file_fingerprint(self._project.get_absolute_path(path))
            # For a missing or converted file, equal legacy fingerprints are the only evidence.
            if full_fingerprint is None or not metadata.is_canonical:
                full_fingerprint = metadata.fingerprint
            self._full_by_image_id[image_id], self._legacy_by_full[full_fingerprint] = (
                full_fingerprint,
                legacy_fingerprint,
            )

    def get_full_fingerprint(self, image: Image) -> int:
        return self._full_by_image_id.get(image.id, image.fingerprint)

    def get_fingerprint_to_store(self, scanned_image: ScannedImage) -> int:
        """Return the fingerprint to write to the database for `scanned_image`.

        This is the legacy fingerprint of a stored image with equal content if there is one, and otherwise the
        full-file fingerprint.
        """
        return self._legacy_by_full.get(
            scanned_image.metadata.fingerprint, scanned_image.metadata.fingerprint
        )


class ImageMatcher:
    """Pairs scanned images with the stored images of `source`, using each stored image at most once.

    Renamed and edited files are matched only if `is_same_dataset` is true, which means that the scan is of
    the source's stored path. Another directory, imported under the same name, may reuse file names for other
    images.
    """

    def __init__(
        self,
        project: Project,
        source: Source,
        content_index: ContentIndex,
        file_index: FileIndex,
        is_same_dataset: bool,
    ) -> None:
        self._content_index, self._is_same_dataset = content_index, is_same_dataset
        self._videos = set(file_index.videos)
        self._project, self._file_index = project, file_index
        self._paired_ids: set[int] = set()
        self._images_by_name: dict[str, list[Image]] = defaultdict(list)
        self._images_by_fingerprint: dict[int, deque[Image]] = defaultdict(deque)
        for image in project.images(Selection(sources=(source.name,))):
            self._images_by_name[image.name].append(image)
            if _get_parent_path(image.name) not in self._videos:  # such a frame may be in a later batch
                self._images_by_fingerprint[image.fingerprint].append(image)

    def match_images(self, scanned_images: Sequence[ScannedImage]) -> list[Image | None]:
        """Return the matching stored image, or None, for each of `scanned_images`.

        Match by name and content, then by content only (renamed files), then by name only (edited files).
        """
        self._content_index.add_scanned(scanned_images)
        matches: list[Image | None] = [None] * len(scanned_images)
        finders: list[Callable[[ScannedImage], Image | None]] = [self._find_unchanged]
        finders += [self._find_renamed, self._find_edited] if self._is_same_dataset else []
        for find_match in finders if self._images_by_name else ():
            for index, scanned_image in enumerate(scanned_images):
                if matches[index] is None and (image := find_match(scanned_image)):
                    matches[index] = image
                    self._paired_ids.add(image.id)
        edited_pairs = {
            index: (image, scanned_image)
            for index, (image, scanned_image) in enumerate(zip(matches, scanned_images, strict=True))
            if image and not is_linked(image) and not self.has_same_content(image, scanned_image)
        }
        if len(edited_pairs) > len(scanned_images) / 2 and self._are_unrelated([*edited_pairs.values()]):
            return [None if index in edited_pairs else image for index, image in enumerate(matches)]
        return matches

    def _are_unrelated(self, pairs: Sequence[tuple[Image, ScannedImage]]) -> bool:
        """Return whether the stored and scanned images look different in most of a sample of `pairs`.

        This happens when a camera reuses file names. Return False for fewer than `_SAMPLE_COUNT` pairs.
        """
        if len(pairs) < _SAMPLE_COUNT:
            return False
        similar_count = 0
        for image, scanned_image in pairs[:: len(pairs) // _SAMPLE_COUNT][:_SAMPLE_COUNT]:
            min_side = min(
                image.width, image.height, scanned_image.metadata.width, scanned_image.metadata.height
            )
            stored_signature = compute_signature(self._project.get_absolute_path(image.path), min_side)
            scanned_signature = compute_signature(
                self._file_index.get_absolute_path(scanned_image.name), min_side
            )
            if stored_signature and scanned_signature:
                similar_count += match_signatures(
                    np.frombuffer(stored_signature, SIGNATURE), np.frombuffer(scanned_signature, SIGNATURE)
                )[0]
        return similar_count < _SAMPLE_COUNT / 2

    def has_same_content(self, image: Image, scanned_image: ScannedImage) -> bool:
        return self._content_index.get_full_fingerprint(image) == scanned_image.metadata.fingerprint

    def _find_unchanged(self, scanned_image: ScannedImage) -> Image | None:
        same_name_images = self._images_by_name.get(scanned_image.name, ())
        return next(
            (image for image in same_name_images if self.has_same_content(image, scanned_image)), None
        )

    def _find_renamed(self, scanned_image: ScannedImage) -> Image | None:
        candidates = self._images_by_fingerprint.get(
            self._content_index.get_fingerprint_to_store(scanned_image)
        )
        while candidates and candidates[0].id in self._paired_ids:
            candidates.popleft()
        unpaired_images = (image for image in candidates or () if image.id not in self._paired_ids)
        return next((image for image in unpaired_images if self.has_same_content(image, scanned_image)), None)

    def _find_edited(self, scanned_image: ScannedImage) -> Image | None:
        unpaired_images = (
            image
            for image in self._images_by_name.get(scanned_image.name, ())
            if image.id not in self._paired_ids
        )
        return max(unpaired_images, key=lambda image: image.id, default=None)


def match_boxes(stored: dict[int, BoxRow], incoming: Sequence[BoxRow]) -> dict[int, int]:
    """Return a dict from indices of `incoming` to the ids of the matching boxes in `stored`.

    Boxes are matched by equality, then by track, then by highest IoU.
    """
    ids_by_index: dict[int, int] = {}
    unmatched_stored_rows = dict(stored)
    key_functions: tuple[Callable[[BoxRow], Hashable], ...] = (lambda row: row, lambda row: row.track)
    for get_key in key_functions:
        ids_by_key: dict[Hashable, deque[int]] = defaultdict(deque)
        for box_id, row in unmatched_stored_rows.items():
            ids_by_key[get_key(row)].append(box_id)
        for index, row in enumerate(incoming):
            if index not in ids_by_index and (key := get_key(row)) and ids_by_key[key]:
                ids_by_index[index] = ids_by_key[key].popleft()
                del unmatched_stored_rows[ids_by_index[index]]
    unmatched_incoming_rows = [
        (index, row) for index, row in enumerate(incoming) if index not in ids_by_index
    ]
    if len(unmatched_incoming_rows) * len(unmatched_stored_rows) <= _MAX_BOX_PAIRS:
        pairs = [
            (-iou, row.class_id != stored_row.class_id, index, box_id)
            for index, row in unmatched_incoming_rows
            for box_id, stored_row in unmatched_stored_rows.items()
            if (iou := box_iou(row.corners, stored_row.corners))
        ]
        for *_, index, box_id in sorted(pairs):
            if index not in ids_by_index and box_id in unmatched_stored_rows:
                del unmatched_stored_rows[box_id]
                ids_by_index[index] = box_id
    return ids_by_index
