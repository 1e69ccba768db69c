"""Writing the files and rows of imported images to the project, in batches."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from studio.dataset.database import imports
from studio.dataset.database.imports import BoxRow, ImageRow, SequenceCursor
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, get_source_directory
from studio.dataset.files import ParseError, copy_file, write_atomic
from studio.dataset.fingerprints import compute_fingerprint
from studio.dataset.formats.parsing import ImportProblem, ParsedBox
from studio.dataset.importing.identity import ContentIndex, match_boxes
from studio.dataset.importing.scan import ScannedImage
from studio.dataset.media.normalization import convert_to_canonical
from studio.dataset.records import Image, ReviewStatus
from studio.dataset.verification import find_file_problem

_COPY_THREAD_COUNT = 4


@dataclass(slots=True)
class PendingImage:
    """An image that is not yet stored.

    Its data is the file at `source_path` or, for a video frame, the encoded bytes in `content`. Only a
    video frame has a `time_s`.
    """

    scanned: ScannedImage
    clip: str
    status: ReviewStatus
    source_path: str | None
    content: bytes = b""
    time_s: float = -1


class _StoredFile(NamedTuple):
    path: str
    size: int
    fingerprint: int


class ImportWriter:
    """Stores the images of one source. Boxes whose dataset class name is not in `class_ids` are omitted."""

    def __init__(
        self,
        project: Project,
        source: Source,
        class_ids: Mapping[str, int],
        link: bool,
        content_index: ContentIndex,
    ) -> None:
        self._project, self._source, self._class_ids, self._link = project, source, class_ids, link
        self._content_index = content_index
        self._directory = get_source_directory(source.id).as_posix()
        self._cursors: dict[tuple[str, str | None], SequenceCursor] = {}  # by clip and declared split
        self.problems: list[ImportProblem] = []

    def add_images(self, batch: Sequence[PendingImage]) -> list[PendingImage]:
        """Store the files of `batch`, insert their rows in one transaction, and return the stored images."""
        if all(map(self._can_link, batch)):
            stored_files = list(map(self._store_file, batch))
        else:
            with ThreadPoolExecutor(_COPY_THREAD_COUNT) as executor:
                stored_files = list(executor.map(self._store_file, batch))
        stored_pairs = [
            (pending_image, stored_file)
            for pending_image, stored_file in zip(batch, stored_files, strict=True)
            if stored_file
        ]
        with self._project.transaction():
            first_id = self._project.get_last_id("images") + 1
            image_rows, box_rows = [], []
            for image_id, (pending_image, stored_file) in enumerate(stored_pairs, start=first_id):
                image_rows.append(self._build_image_row(image_id, pending_image, stored_file))
                box_rows += self.build_box_rows(image_id, pending_image.scanned.boxes)
            imports.insert_images(self._project, image_rows)
            imports.insert_boxes(self._project, box_rows)
        return [pending_image for pending_image, _ in stored_pairs]

    def sort_frames(self, video: str, split: str | None) -> None:
        """Restore the frame order of `video`, if frames were added to those of an earlier import."""
        if cursor := self._cursors.get((video, split)):
            with self._project.transaction():
                imports.sort_frames_by_name(self._project, cursor.sequence_id)

    def build_box_rows(self, image_id: int, boxes: Sequence[ParsedBox] | None) -> list[BoxRow]:
        class_ids = self._class_ids
        return [
            BoxRow(
                image_id,
                class_ids[box.class_name],
                *box.corners,
                int(box.ignored),
                box.track or "",
                box.payload or "",
                -1 if box.range_m is None else box.range_m,
            )
            for box in boxes or ()
            if box.class_name in class_ids
        ]

    def replace_boxes(self, image_id: int, pending: PendingImage) -> None:
        """Replace the boxes and status of image `image_id` with those of `pending`.

        A box that matches a stored box keeps its id, since hand-over files refer to boxes by id.
        """
        project = self._project
        stored_rows = imports.get_box_rows(project, image_id)
        new_rows = self.build_box_rows(image_id, pending.scanned.boxes)
        imports.record_relabelling(project, self._source, image_id, [*stored_rows.values()], new_rows)
        ids_by_index = match_boxes(stored_rows, new_rows)
        imports.delete_boxes(project, stored_rows.keys() - ids_by_index.values())
        imports.update_boxes(project, {box_id: new_rows[index] for index, box_id in ids_by_index.items()})
        imports.insert_boxes(
            project, [row for index, row in enumerate(new_rows) if index not in ids_by_index]
        )
        self.set_status(image_id, pending.status, pending.scanned.problem)

    def set_status(self, image_id: int, status: ReviewStatus, problem: str | None) -> None:
        imports.update_image(self._project, image_id, status=status, problem=problem)

    def refresh_file(self, image: Image, pending: PendingImage) -> None:
        """Update the name of `image` from `pending`, and restore its file if it is missing or damaged.

        `pending` must have the same content as `image`.
        """
        project, scanned_image = self._project, pending.scanned
        if image.name != scanned_image.name:
            imports.update_image(project, image.id, name=scanned_image.name)
        if image.path != pending.source_path and find_file_problem(project, image):
            if stored_file := self._store_file(pending):
                self._set_file(image.id, stored_file)
        elif image.file_fingerprint is None and scanned_image.metadata.is_canonical:
            imports.update_image(project, image.id, file_fingerprint=scanned_image.metadata.fingerprint)

    def replace_content(self, image: Image, pending: PendingImage) -> bool:
        """Replace the file of `image` with that of `pending`, and rescale the boxes to the new size.

        Return True on success, or False if the new file is damaged. The previous copy stays on disk, since
        backups of the database refer to it.
        """
        if not (stored_file := self._store_file(pending)):
            return False
        width, height = pending.scanned.metadata.width, pending.scanned.metadata.height
        fingerprint = self._content_index.get_fingerprint_to_store(pending.scanned)
        self._set_file(image.id, stored_file)
        imports.update_image(self._project, image.id, fingerprint=fingerprint, width=width, height=height)
        if (width, height) != (image.width, image.height):
            imports.rescale_boxes(self._project, image, width, height)
        imports.delete_derived_rows(self._project, image.id)
        return True

    def _set_file(self, image_id: int, file: _StoredFile) -> None:
        imports.update_image(
            self._project, image_id, path=file.path, file_size=file.size, file_fingerprint=file.fingerprint
        )

    def _build_image_row(self, image_id: int, pending: PendingImage, file: _StoredFile) -> ImageRow:
        """Return the database row for `pending`, and advance the sequence of its clip by one step."""
        scanned_image = pending.scanned
        if (cursor := self._cursors.get(key := (pending.clip, scanned_image.split))) is None:
            cursor = self._cursors[key] = imports.open_sequence(self._project, self._source, *key)
        cursor.last_step += 1
        return ImageRow(
            image_id,
            cursor.sequence_id,
            cursor.last_step,
            cursor.split,
            scanned_image.name,
            *file,
            self._content_index.get_fingerprint_to_store(scanned_image),
            scanned_image.metadata.width,
            scanned_image.metadata.height,
            pending.status,
            scanned_image.problem or "",
            pending.time_s,
        )

    def _can_link(self, pending: PendingImage) -> bool:
        return self._link and bool(pending.source_path) and pending.scanned.metadata.is_canonical

    def _store_file(self, pending: PendingImage) -> _StoredFile | None:
        """Link, copy or convert the file of `pending`, and return its stored path, size and fingerprint.

        Return None if the file needs conversion but cannot be decoded.
        """
        name, metadata, content = pending.scanned.name, pending.scanned.metadata, pending.content
        if pending.source_path and self._can_link(pending):
            return _StoredFile(pending.source_path, metadata.file_size, metadata.fingerprint)
        stem, suffix = os.path.splitext(name.rpartition("/")[2])
        if pending.source_path and not metadata.is_canonical:
            try:
                content, suffix = convert_to_canonical(pending.source_path, metadata.value_range)
            except ParseError as error:
                self.problems.append(ImportProblem(name, "", str(error)))
                return None
        # The path is deterministic, so a repeated import overwrites the files that an interrupted one left.
        digest = hashlib.sha256(f"{name} {metadata.fingerprint}".encode()).hexdigest()
        safe_stem = re.sub(r"[^\w-]+", "_", stem)[:40]
        path = f"{self._directory}/{digest[:2]}/{safe_stem}-{digest[2:16]}{suffix.lower()}"
        (target_path := self._project.directory / path).parent.mkdir(parents=True, exist_ok=True)
        if content:
            write_atomic(target_path, content)
            return _StoredFile(path, len(content), compute_fingerprint(content))
        copy_file(pending.source_path or "", target_path)
        return _StoredFile(path, metadata.file_size, metadata.fingerprint)
