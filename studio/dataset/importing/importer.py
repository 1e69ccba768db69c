"""Importing a scanned dataset into a project."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from studio.dataset.class_mapping import EXCLUDED_CLASS, require_class_names, resolve_mapping
from studio.dataset.database.classes import add_class, delete_unused_classes
from studio.dataset.database.imports import get_box_rows, get_review_state
from studio.dataset.database.project import Project
from studio.dataset.database.sources import (
    Source,
    add_source,
    add_source_classes,
    get_source_details,
    lock_source,
    update_source,
)
from studio.dataset.files import ParseError, require_free_space
from studio.dataset.formats.parsing import ImportProblem
from studio.dataset.importing.clip_index import format_frame_name
from studio.dataset.importing.clips import identify_frames
from studio.dataset.importing.duplicates import report_duplicates
from studio.dataset.importing.identity import (
    ContentIndex,
    ImageMatcher,
    find_previous_source,
    get_source_key,
    has_moved,
)
from studio.dataset.importing.options import AUTOMATIC_SPLITS, DECLARED_SPLITS, ImportOptions, load_options
from studio.dataset.importing.report import ImportReport
from studio.dataset.importing.scan import DatasetScan, ScannedImage
from studio.dataset.importing.videos import ScannedVideo, encode_frame
from studio.dataset.importing.writer import ImportWriter, PendingImage
from studio.dataset.media.video import DEFAULT_STRIDE, open_video
from studio.dataset.names import fold_case
from studio.dataset.records import Image, ReviewStatus
from studio.dataset.splits.assignment import assign_splits
from studio.dataset.splits.groups import describe_clip_leaks
from studio.dataset.verification import find_file_problem, is_linked
from studio.jobs import Job, suspend_garbage_collection

COPY_BATCH_SIZE, LINK_BATCH_SIZE, FRAME_BATCH_SIZE = 500, 10_000, 50
_STOPPED_MESSAGE = (
    "The import was stopped. The images imported so far are kept, and importing again adds the rest."
)
_REVIEWED_COPY_KEPT = (
    "the file has changed, but the project keeps its reviewed copy; rename the file to import it as well"
)
_CHANGED_AFTER_REVIEW = "the file changed after it was reviewed; confirm that its boxes still fit"
_MISSING_LABEL_NOTES = {
    "background": "are taken as background, as in Ultralytics' layout",
    "unlabelled": "are taken as not yet labelled, and stay out of exports and training",
}


def import_dataset(
    project: Project, source: Path | str, options: ImportOptions | None = None, job: Job | None = None
) -> ImportReport:
    """Import the directory, zip archive, image or video at `source` into `project`, and return a report.

    If `source` was imported before, update the stored images and labels.
    """
    project.require_writable()
    with DatasetScan(source, project.directory, job) as scan:
        return import_scan(project, scan, options, job)


@suspend_garbage_collection()
def import_scan(
    project: Project, scan: DatasetScan, options: ImportOptions | None = None, job: Job | None = None
) -> ImportReport:
    """Store the images, video frames and boxes of `scan` in `project`, and return a report.

    Splits are assigned afterwards, and duplicate images are listed in the report.
    """
    options, job = options or ImportOptions(), job or Job()
    with project.transaction():
        source = find_previous_source(project, scan, options.name)
        previous_import_options = load_options(project, source, scan)
        mapping = resolve_mapping(
            scan.box_counts, project.classes().values(), options.mapping, previous_import_options.mapping
        )
        require_class_names(mapping, scan.problems)
        requested_options, options = options, options.apply_defaults(previous_import_options)
        source = source or add_source(
            project, "import", options.name or scan.default_name, {}, key=get_source_key(scan), class_ids=()
        )
        is_same_dataset = _record_import(
            project, source, scan, options, {**previous_import_options.mapping, **mapping}
        )
        class_ids = _register_classes(project, source, scan, mapping)
    with lock_source(project, source):
        report = ImportReport(
            source.name, scan.formats, mapping, problems=[*scan.problems], notes=[*scan.notes]
        )
        importer = _Importer(project, source, class_ids, scan, options, is_same_dataset, report, job)
        importer.add_images()
        for video in scan.videos:
            importer.add_video(video)
        importer.add_video_notes()
    if report.relabelled:
        delete_unused_classes(project)
    assign_splits(project, job)
    report.notes += describe_clip_leaks(project, source.id)
    job.report_progress("Looking for identical images")
    report_duplicates(project, source, report)
    if previous_options_text := _format_options(
        previous_import_options.get_persisted_values(), requested_options
    ):
        report.notes.append(f"Options from the previous import: {previous_options_text}.")
    has_new_split = requested_options.split not in (None, previous_import_options.split or DECLARED_SPLITS)
    if importer.has_file_in_other_split or (has_new_split and report.already_present):
        report.notes.append(
            "Images that were already here keep their splits. To change those, use `simd3 split`."
        )
    if options.link and scan.is_archive:
        report.notes.append("The images were copied, since those in a zip file cannot be linked to.")
    if numeric_name := next(filter(str.isdecimal, report.boxes), None):
        report.notes.append(
            f"A class is called {numeric_name}. To rename it, import again with --map {numeric_name}=drone."
        )
    return report


def _format_options(previous_values: Mapping[str, object], requested: ImportOptions) -> str:
    """Return, as command-line options, the `previous_values` that `requested` does not override."""
    return " ".join(
        f"--{name}" if value is True else f"--{name} {value}"
        for name, value in previous_values.items()
        if value and getattr(requested, name) is None
    )


def _get_status(scanned_image: ScannedImage, missing_label_policy: str) -> ReviewStatus:
    if scanned_image.boxes is None and missing_label_policy == "unlabelled":
        return "unlabelled"
    return "flagged" if scanned_image.problem else "unreviewed"


class _Importer:
    def __init__(
        self,
        project: Project,
        source: Source,
        class_ids: Mapping[str, int],
        scan: DatasetScan,
        options: ImportOptions,
        is_same_dataset: bool,
        report: ImportReport,
        job: Job,
    ) -> None:
        self._project, self._scan, self._options = project, scan, options
        self._report, self._job = report, job
        self.has_file_in_other_split = False  # a renamed file is now in a different declared split
        self._skipped_labelled_count = self._unlabelled_frame_count = 0
        self._link = bool(options.link) and not scan.is_archive
        content_index = ContentIndex(project)
        self._writer = ImportWriter(project, source, class_ids, self._link, content_index)
        self._matcher = ImageMatcher(project, source, content_index, scan.file_index, is_same_dataset)

    def add_images(self) -> None:
        new_images = self._update_stored_images(self._list_pending_images())
        if not self._link:
            require_free_space(
                self._project.directory,
                sum(pending_image.scanned.metadata.file_size for pending_image in new_images),
                "this import",
            )
        batch_size = LINK_BATCH_SIZE if self._link else COPY_BATCH_SIZE
        for start in range(0, len(new_images), batch_size):
            self._job.report_image_progress("Importing", start, len(new_images))
            self._write_batch(new_images[start : start + batch_size])
        self._report.problems += self._writer.problems

    def add_video(self, video: ScannedVideo) -> None:
        batch: list[PendingImage] = []
        previous_match_count = self._report.already_present
        stride, frame_count = self._options.stride or DEFAULT_STRIDE, 0
        split, policy = self._resolve_split(video.split), self._options.missing if video.is_labelled else None
        try:
            with open_video(self._scan.file_index.get_absolute_path(video.name), thread_count=0) as reader:
                for frame_count, frame in enumerate(reader, start=1):
                    boxes, problem = video.get_labels(frame.index)
                    if frame.index % stride:
                        self._skipped_labelled_count += bool(boxes)
                        continue
                    self._job.report_progress("Importing frames", note=f"{video.name}, frame {frame_count:,}")
                    self._unlabelled_frame_count += video.is_labelled and boxes is None
                    jpeg, metadata = encode_frame(frame)
                    image = ScannedImage(
                        format_frame_name(video.name, frame.index), metadata, boxes, split, problem
                    )
                    status = _get_status(image, policy or "unlabelled")
                    batch.append(PendingImage(image, video.name, status, None, jpeg, frame.time_s))
                    if len(batch) == FRAME_BATCH_SIZE or self._job.is_stopping:
                        self._write_batch(self._update_stored_images(batch))
                        batch = []
        except ParseError as error:
            self._report.problems.append(ImportProblem(video.name, "", str(error)))
        self._write_batch(self._update_stored_images(batch))
        if self._report.already_present > previous_match_count:
            self._writer.sort_frames(video.name, split)
        self._report.problems += video.check_length(frame_count)

    def add_video_notes(self) -> None:
        if self._skipped_labelled_count:
            self._report.notes.append(
                f"Frames with boxes that the stride of {self._options.stride or DEFAULT_STRIDE} leaves out: "
                f"{self._skipped_labelled_count:,}. Import again with --stride 1 to add them."
            )
        if self._unlabelled_frame_count:
            self._report.notes.append(
                f"Frames that their video's labels do not cover ({self._unlabelled_frame_count:,}) "
                f"{_MISSING_LABEL_NOTES[self._options.missing or 'unlabelled']}."
            )

    def _resolve_split(self, declared_split: str | None) -> str | None:
        split = self._options.split or DECLARED_SPLITS
        return declared_split if split == DECLARED_SPLITS else None if split == AUTOMATIC_SPLITS else split

    def _list_pending_images(self) -> list[PendingImage]:
        """Return the scanned images with their splits and statuses, sorted by sequence and frame index."""
        scan, policy = self._scan, self._options.missing or self._scan.missing_label_policy
        frames = identify_frames([scanned_image.name for scanned_image in scan.images])
        positions = (
            scanned_image.clip_position or (frame.sequence, frame.index)
            for scanned_image, frame in zip(scan.images, frames, strict=True)
        )
        pending_images = []
        for (clip, _), index in sorted(zip(positions, range(len(frames)), strict=True)):
            scanned_image = scan.images[index]
            scanned_image.split = self._resolve_split(scanned_image.split)
            path = scan.file_index.get_absolute_path(scanned_image.name)
            pending_images.append(PendingImage(scanned_image, clip, _get_status(scanned_image, policy), path))
        if unlabelled_count := sum(scanned_image.boxes is None for scanned_image in scan.images):
            self._report.notes.append(
                f"Images with no label file or row ({unlabelled_count:,}) {_MISSING_LABEL_NOTES[policy]}."
            )
            if scan.orphan_files:
                self._report.notes.append(
                    f"Label files that match no image ({len(scan.orphan_files):,}), such as "
                    f"{scan.orphan_files[0]}, may be theirs. Rename those, and import again."
                )
        return pending_images

    def _write_batch(self, batch: Sequence[PendingImage]) -> None:
        self._job.raise_if_stopping(_STOPPED_MESSAGE)
        report, stored_images = self._report, self._writer.add_images(batch)
        box_counts = Counter(report.boxes)
        for name, count in Counter(
            box.class_name
            for pending_image in stored_images
            for box in pending_image.scanned.boxes or ()
            if not box.ignored
        ).items():
            if report.mapping[name] != EXCLUDED_CLASS:
                box_counts[report.mapping[name]] += count
        status_counts = Counter(pending_image.status for pending_image in stored_images)
        report.images, report.boxes = report.images + len(stored_images), dict(box_counts)
        report.unlabelled += status_counts["unlabelled"]
        report.flagged += status_counts["flagged"]
        report.background += sum(
            pending_image.status == "unreviewed" and not pending_image.scanned.boxes
            for pending_image in stored_images
        )

    def _update_stored_images(self, pending_images: Sequence[PendingImage]) -> list[PendingImage]:
        """Update the stored images that match `pending_images`, and return the unmatched `pending_images`."""
        matches = self._matcher.match_images([pending_image.scanned for pending_image in pending_images])
        pairs = [
            (image, pending_image)
            for image, pending_image in zip(matches, pending_images, strict=True)
            if image
        ]
        self._report.already_present += len(pairs)
        for start in range(0, len(pairs), COPY_BATCH_SIZE):
            self._job.raise_if_stopping(_STOPPED_MESSAGE)
            self._job.report_image_progress("Comparing with the project", start, len(pairs))
            with self._project.transaction():
                for image, pending_image in pairs[start : start + COPY_BATCH_SIZE]:
                    self._update_image(image, pending_image)
        return [
            pending_image for image, pending_image in zip(matches, pending_images, strict=True) if not image
        ]

    def _update_image(self, image: Image, pending: PendingImage) -> None:
        """Update the file, boxes and status of the stored `image` from `pending`.

        A reviewed image keeps its labels, and also its stored copy if that file is intact.
        """
        writer, report, scanned_image = self._writer, self._report, pending.scanned
        status, is_reviewed = get_review_state(self._project, image.id)
        if has_same_content := self._matcher.has_same_content(image, scanned_image):
            writer.refresh_file(image, pending)
            if image.name != scanned_image.name and scanned_image.split not in (None, image.split):
                self.has_file_in_other_split = True
        elif is_reviewed and not is_linked(image) and not find_file_problem(self._project, image):
            report.problems.append(ImportProblem(scanned_image.name, "", _REVIEWED_COPY_KEPT))
        elif writer.replace_content(image, pending):
            report.replaced += 1
            if is_reviewed and status != "rejected":
                report.problems.append(
                    problem := ImportProblem(scanned_image.name, "", _CHANGED_AFTER_REVIEW)
                )
                writer.set_status(image.id, "flagged", str(problem))
                report.flagged += 1
        else:
            return
        if is_reviewed:
            return
        stored_rows = sorted(get_box_rows(self._project, image.id).values())
        # Keep the stored boxes if their label file was deleted or became invalid.
        if (
            has_same_content
            and len(stored_rows) > len(scanned_image.boxes or ())
            and (scanned_image.boxes is None or scanned_image.problem)
        ):
            if scanned_image.problem:
                writer.set_status(image.id, "flagged", scanned_image.problem)
                report.flagged += status != "flagged"
        elif (stored_rows, status) != (
            sorted(writer.build_box_rows(image.id, scanned_image.boxes)),
            pending.status,
        ):
            writer.replace_boxes(image.id, pending)
            report.relabelled += 1


def _record_import(
    project: Project, source: Source, scan: DatasetScan, options: ImportOptions, mapping: Mapping[str, str]
) -> bool:
    """Store `options` and `mapping` in the details of `source`, and its path if it is new or has moved.

    Return whether `scan.source` is the stored path of `source`.
    """
    details = get_source_details(project, source)
    if "path" not in details or has_moved(project, source, scan):
        details["path"] = str(scan.source)
        update_source(project, source, key=get_source_key(scan))
    details |= {"mapping": mapping, "options": options.get_persisted_values()}
    update_source(project, source, details=details)
    return details["path"] == str(scan.source)


def _register_classes(
    project: Project, source: Source, scan: DatasetScan, mapping: Mapping[str, str]
) -> dict[str, int]:
    """Add the target classes of `mapping` that have boxes to `project`, and record them for `source`.

    Return a dict from each dataset class name to its project class id.
    """
    ids_by_folded_name = {fold_case(name): class_id for class_id, name in project.classes().items()}
    for name, target in mapping.items():
        if scan.box_counts[name] and target != EXCLUDED_CLASS and fold_case(target) not in ids_by_folded_name:
            ids_by_folded_name[fold_case(target)] = add_class(project, target)
    class_ids = {
        name: ids_by_folded_name[fold_case(target)]
        for name, target in mapping.items()
        if fold_case(target) in ids_by_folded_name
    }
    # A dataset without any labels is annotated in review, for all of the project's classes.
    add_source_classes(project, source, set(class_ids.values()) if mapping else ids_by_folded_name.values())
    return class_ids
