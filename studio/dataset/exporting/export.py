"""Exporting a dataset, and listing previous exports."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from studio.dataset.database.exports import delete_export, insert_export, list_export_rows
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import find_incomplete_image_ids
from studio.dataset.database.selection import GAP_SPLIT
from studio.dataset.database.snapshots import have_labels_changed
from studio.dataset.database.splits import count_images_in_split
from studio.dataset.exporting.clips import assign_clips
from studio.dataset.exporting.contents import (
    VIDEO_FORMATS,
    ExportItem,
    ExportOptions,
    build_export_items,
    get_exported_classes,
    select_images,
)
from studio.dataset.exporting.destination import format_fingerprint, require_replaceable
from studio.dataset.exporting.manifest import build_manifest, format_dataset_card
from studio.dataset.files import copy_file, replace_directory_atomic, require_free_space
from studio.dataset.fingerprints import FingerprintCache, compute_fingerprint
from studio.dataset.formats import coco, cvat, mot, voc, yolo
from studio.dataset.formats.writing import MANIFEST_NAME, FormatWriter
from studio.dataset.media.images import create_unusable_image_error, encode_jpeg, read_image
from studio.dataset.names import resolve_path
from studio.dataset.snapshots import TEMPORAL_SPLIT_WARNING, DatasetSnapshot, load_snapshot, save_snapshot
from studio.dataset.splits.assignment import finalize_splits
from studio.dataset.verification import find_file_problem, is_linked
from studio.errors import StudioError
from studio.jobs import Job, suspend_garbage_collection

FORMATS: dict[str, FormatWriter] = {"yolo": yolo, "coco": coco, "voc": voc, "mot": mot, "cvat": cvat}
CROP_JPEG_QUALITY = 97
_BATCH_SIZE, _THREAD_COUNT = 128, 4
_STOPPED_MESSAGE = "The export was stopped, and nothing was written."


@dataclass(frozen=True)
class ExportReport:
    folder: Path
    format: str
    images: int
    splits: dict[str, int]
    boxes: dict[str, int]
    content_hash: str
    notes: list[str]

    def to_dict(self) -> dict[str, object]:
        """Return the report as the JSON-serializable dict that `--json` prints."""
        return {
            "folder": str(self.folder),
            "format": self.format,
            "images": self.images,
            "splits": self.splits,
            "boxes": self.boxes,
            "content_hash": self.content_hash,
            "notes": self.notes,
        }

    @property
    def summary(self) -> str:
        splits_text = ", ".join(f"{split} {count:,}" for split, count in self.splits.items())
        return "\n".join([f"Exported {self.images:,} images ({splits_text}) to {self.folder}", *self.notes])


@dataclass(frozen=True)
class ExportRecord:
    directory: Path
    format: str
    created: str
    labels_changed: bool


@suspend_garbage_collection()
def export_dataset(
    project: Project,
    output_directory: Path | str,
    options: ExportOptions | None = None,
    job: Job | None = None,
) -> ExportReport:
    """Export the images and labels of `project` to `output_directory`, and return a report.

    `output_directory` must be absent, empty, or an unmodified earlier export.
    """
    options, job, output_directory = options or ExportOptions(), job or Job(), resolve_path(output_directory)
    if (writer := FORMATS.get(options.format)) is None:
        raise StudioError(f"'{options.format}' is not an export format. Choose from: {', '.join(FORMATS)}.")
    job.report_progress("Checking the output directory")
    require_replaceable(project, output_directory, cache := FingerprintCache())
    job.report_progress("Selecting images")
    finalize_splits(project, job)
    snapshot = load_snapshot(project, options.selection, "export")
    images, notes = select_images(snapshot, options)
    snapshot = replace(snapshot, images=images)
    classes = get_exported_classes(snapshot, options)
    items = build_export_items(snapshot, options, classes)
    if not options.crop_px and options.format in ("coco", *VIDEO_FORMATS):
        assign_clips(items, requires_tracks=options.format in VIDEO_FORMATS)
    entries = [entry for item in items for entry in item.entries]

    with replace_directory_atomic(output_directory) as staging_directory:
        if not options.link:
            require_free_space(staging_directory, sum(map(_estimate_size_bytes, items)), "this export")
        paths = [writer.get_image_path(entry) for entry in entries]
        directories = {*writer.DIRECTORIES, *(path.rpartition("/")[0] for path in paths)}
        for directory in directories:
            (staging_directory / directory).mkdir(parents=True, exist_ok=True)
        fingerprints = _write_images(project, items, writer, staging_directory, options.link, cache, job)
        hasher = hashlib.sha256(repr((paths, [item.image.fingerprint for item in items])).encode())
        for index, (path, text) in enumerate(writer.generate_label_files(entries, classes)):
            job.report_file_progress("Writing labels", min(index, len(entries)), len(entries))
            paths.append(path)
            hasher.update(encoded_text := text.encode())
            fingerprints.append(compute_fingerprint(encoded_text))
            if (directory := path.rpartition("/")[0]) not in directories:
                (staging_directory / directory).mkdir(exist_ok=True)
                directories.add(directory)
            with open(f"{staging_directory}/{path}", "wb") as stream:
                stream.write(encoded_text)
        notes += _list_notes(project, snapshot, options)
        manifest = build_manifest(snapshot, options, classes, entries, hasher.hexdigest(), notes)
        card = format_dataset_card(project.directory.name, manifest)
        (staging_directory / "README.md").write_bytes(card.encode())
        fingerprints.append(compute_fingerprint(card.encode()))
        inventory = {
            "files": [*paths, "README.md"],
            "fingerprints": [None if value is None else format_fingerprint(value) for value in fingerprints],
        }
        (staging_directory / MANIFEST_NAME).write_text(
            json.dumps(manifest.to_dict() | inventory), encoding="utf-8"
        )
        # The directory may have changed while the export was written.
        require_replaceable(project, output_directory, cache)

    if not project.read_only:
        with project.transaction():
            delete_export(project, output_directory)
            insert_export(project, output_directory, options.format, save_snapshot(project, snapshot))
    return ExportReport(
        folder=output_directory,
        format=options.format,
        images=manifest.count_images(),
        splits=manifest.image_counts,
        boxes=manifest.count_boxes_by_class(),
        content_hash=manifest.content_hash,
        notes=manifest.notes,
    )


def list_exports(project: Project) -> list[ExportRecord]:
    """Return a record of each export of `project`, newest first.

    A record's `labels_changed` is true if the labels were changed after that export.
    """
    return [
        ExportRecord(row.directory, row.format, row.created, have_labels_changed(project, row.snapshot_id))
        for row in list_export_rows(project)
    ]


def _write_images(
    project: Project,
    items: Sequence[ExportItem],
    writer: FormatWriter,
    staging_directory: Path,
    link: bool,
    cache: FingerprintCache,
    job: Job,
) -> list[int | None]:
    """Copy, link or crop the images of `items` into `staging_directory`.

    Return the fingerprint of each written file, or None for each link.
    """

    def write_item(item: ExportItem) -> Sequence[int | None]:
        source_path = project.get_absolute_path(item.image.path)
        if link and not is_linked(item.image):  # a link to the project's own file, which `check` verifies
            problem = None if project.has_complete_file(item.image) else "missing or damaged"
        else:
            problem = find_file_problem(project, item.image, cache)
        if problem:
            raise create_unusable_image_error(source_path, problem)
        if item.crop_origins is None:
            target_path = f"{staging_directory}/{writer.get_image_path(item.entries[0])}"
            (os.symlink if link else copy_file)(source_path, target_path)
            return [None if link else cache.get_fingerprint(source_path)]
        image, crop_fingerprints = read_image(Path(source_path)), []
        for entry, (x, y) in zip(item.entries, item.crop_origins, strict=True):
            jpeg = encode_jpeg(image[y : y + entry.height, x : x + entry.width], CROP_JPEG_QUALITY)
            (staging_directory / writer.get_image_path(entry)).write_bytes(jpeg)
            crop_fingerprints.append(compute_fingerprint(jpeg))
        return crop_fingerprints

    fingerprints: list[int | None] = []
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for start in range(0, len(items), _BATCH_SIZE):
            job.raise_if_stopping(_STOPPED_MESSAGE)
            job.report_image_progress("Exporting", start, len(items))
            batch = items[start : start + _BATCH_SIZE]
            for item_fingerprints in map(write_item, batch) if link else executor.map(write_item, batch):
                fingerprints += item_fingerprints
    return fingerprints


def _list_notes(project: Project, snapshot: DatasetSnapshot, options: ExportOptions) -> list[str]:
    """Return the notes for the export report, about excluded images and about `options.link`.

    Images are excluded if they have unreviewed interpolated boxes, or are in the gap of a temporal split.
    """
    notes = []
    if incomplete_ids := find_incomplete_image_ids(project.db):
        selected_ids = project.list_image_ids(options.selection.resolve_names(project.db))
        if pending_count := len(incomplete_ids.intersection(selected_ids)):
            notes.append(
                f"Images left out until their interpolated boxes are accepted or rejected: {pending_count:,}."
            )
    if snapshot.is_split_by_time:
        if gap_count := count_images_in_split(project, GAP_SPLIT):
            notes.append(f"Images in the gap between train and val, which are left out: {gap_count:,}.")
        notes.append(TEMPORAL_SPLIT_WARNING)
    if options.link:
        notes.append("The images are links: changing one changes the original.")
    return notes


def _estimate_size_bytes(item: ExportItem) -> float:
    """Return the estimated output size of `item`: its file size × output pixels ÷ source pixels."""
    pixel_count = sum(entry.width * entry.height for entry in item.entries)
    return item.image.file_size * pixel_count / item.image.width / item.image.height
