"""Recognising the format of each label file in a dataset, and parsing it."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from xml.etree import ElementTree

from studio.dataset.files import ParseError, read_bytes, read_text
from studio.dataset.formats import (
    coco,
    csv_table,
    cvat,
    drone_vs_bird,
    label_studio,
    labelme,
    mot,
    ndjson,
    single_target,
    visdrone,
    voc,
    yolo,
)
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import ImageAnnotations, ImportProblem, ParsedLabels, TextRow, split_rows
from studio.dataset.formats.writing import MANIFEST_NAME
from studio.dataset.formats.yolo_config import YoloConfig, is_class_list
from studio.dataset.importing.clip_index import ClipIndex
from studio.dataset.importing.clip_labels import ClipLabeller
from studio.dataset.importing.unread import is_document
from studio.dataset.media.video import VideoInfo
from studio.jobs import Job

UNREADABLE_FORMAT = "unreadable"
_SAMPLE_ROW_COUNT = 20


class LabelReader:
    """Reads the label files of `file_index`. `unread_paths` lists those in which no parser found labels."""

    def __init__(self, file_index: FileIndex, video_infos: Mapping[str, VideoInfo], job: Job) -> None:
        self._file_index, self._job = file_index, job
        self._clip_index = ClipIndex(file_index)
        self._unreadable_labels = ParsedLabels(UNREADABLE_FORMAT)
        self.clip_labeller = ClipLabeller(file_index, self._clip_index, video_infos, job)
        self.unread_paths: list[str] = []

    def read_labels(self, configs: Sequence[YoloConfig]) -> Iterator[ParsedLabels]:
        """Yield the parsed labels of every label file, then those of the unreadable files.

        YOLO labels follow the other formats, so that formats with class names take precedence.
        """
        for parsed_labels in self._read_documents():
            self._match_frame_references(parsed_labels)
            self.clip_labeller.attach_clips(parsed_labels)
            yield parsed_labels
        yield from self._read_text_files(configs)
        yield self._unreadable_labels

    def _read_documents(self) -> Iterator[ParsedLabels]:
        file_index = self._file_index
        images_by_label_path: dict[str, list[str]] = {}
        for suffix in (".xml", ".json"):
            images_by_label_path |= self._add_frames(
                file_index.pair_label_files(file_index.list_by_suffix(suffix))
            )
        paths = [*images_by_label_path, *file_index.list_by_suffix(".csv", ".tsv", ".ndjson", ".jsonl")]
        export_origins = _read_export_origins(file_index)
        for index, path in enumerate(paths):
            self._job.report_file_progress("Reading labels", index, len(paths))
            try:
                if parsed_labels := _parse_label_file(path, file_index, images_by_label_path.get(path, [])):
                    _mark_studio_export(parsed_labels, path, export_origins)
                    yield parsed_labels
                else:
                    self.unread_paths.append(path)
            except ParseError as error:
                problem = ImportProblem(path, "", str(error))
                if images := images_by_label_path.get(path):
                    annotations = ImageAnnotations(path, path, images, problems=[problem])
                    self._unreadable_labels.annotations.append(annotations)
                else:
                    self._unreadable_labels.problems.append(problem)

    def _read_text_files(self, configs: Sequence[YoloConfig]) -> Iterator[ParsedLabels]:
        """Yield the labels of the `.txt` files, each of which describes a clip or one image."""
        file_index = self._file_index
        text_paths = file_index.list_by_suffix(".txt")
        pairs = file_index.pair_label_files(path for path in text_paths if not is_class_list(path))
        paths_by_directory = defaultdict(list)
        for path in pairs:
            paths_by_directory[path.rpartition("/")[0]].append(path)
        visdrone_pairs = {
            path: pairs.pop(path)
            for paths in paths_by_directory.values()
            if self._is_visdrone_directory([path for path in paths if pairs[path]])
            for path in paths
            if pairs[path] or self._has_visdrone_rows(path)
        }
        yield visdrone.parse_labels(file_index, visdrone_pairs, self._job)

        # An image may have the stem of a clip: a thumbnail, or frame `0001` of sequence `0001`.
        names = self._clip_index.list_names()
        paths = [
            path
            for path, images in pairs.items()
            if (_get_folded_stem(path) in names if images else not is_document(path))
        ]
        paths += filter(is_class_list, text_paths)  # `labels.txt` may have rows instead of names
        for index, path in enumerate(paths):
            self._job.report_file_progress("Reading labels", index, len(paths))
            if parsed_labels := self._read_clip_file(path, bool(pairs.get(path))):
                pairs.pop(path, None)
                yield parsed_labels
        yield (
            yolo_labels := yolo.parse_labels(file_index, pairs := self._add_frames(pairs), configs, self._job)
        )
        orphan_files = set(yolo_labels.orphan_files)
        self.unread_paths += [path for path, images in pairs.items() if not (images or path in orphan_files)]

    def _read_clip_file(self, path: str, is_paired: bool) -> ParsedLabels | None:
        """Return the labels in the text file `path`, attached to their clip, or None if it labels no clip."""
        try:
            text = read_text(self._file_index.get_absolute_path(path))
        except ParseError:  # reported as a YOLO file, or as an unread one
            return None
        try:
            if text.strip():
                parsed_labels = _parse_clip_rows(path, text, self._file_index)
            elif not is_paired and _get_folded_stem(path) == "gt":
                parsed_labels = mot.parse_labels(path, text, self._file_index)
            else:
                return None
        except ParseError as error:
            return ParsedLabels(UNREADABLE_FORMAT, problems=[ImportProblem(path, "", str(error))])
        if parsed_labels:
            self.clip_labeller.attach_clips(parsed_labels)
        return parsed_labels

    def _is_visdrone_directory(self, paired_paths: list[str]) -> bool:
        """Return whether the first of `paired_paths` that has any row has VisDrone's."""
        results = map(self._has_visdrone_rows, paired_paths)
        return next((result for result in results if result is not None), False)

    def _has_visdrone_rows(self, path: str) -> bool | None:
        """Return whether the text file `path` has a VisDrone row, or None if it has no row."""
        with suppress(ParseError):
            text = read_text(self._file_index.get_absolute_path(path), yolo.MAX_FILE_BYTES)
            if rows := _sample_rows(text):
                return any(visdrone.matches_row(cells) for _, cells in rows)
        return None

    def _add_frames(self, pairs: dict[str, list[str]]) -> dict[str, list[str]]:
        """Return `pairs`, with each label file that has no image paired with its video frame, if any."""
        frame_names = self._clip_index.match_frame_files({path: path for path in pairs if not pairs[path]})
        return pairs | {path: [name] for path, name in frame_names.items()} if frame_names else pairs

    def _match_frame_references(self, parsed_labels: ParsedLabels) -> None:
        """Match the images that a multi-image file lists, but that are absent, with the frames of a video."""
        unmatched = [
            annotations
            for annotations in parsed_labels.annotations
            if annotations.is_multi_image_file and not annotations.candidate_images
        ]
        frame_names = self._clip_index.match_frame_files(
            {annotations.image_reference: annotations.label_path for annotations in unmatched},
            is_zero_based=parsed_labels.format == cvat.FORMAT_NAME,
        )
        for annotations in unmatched:
            if name := frame_names.get(annotations.image_reference):
                annotations.candidate_images = [name]


def _get_folded_stem(path: str) -> str:
    return path[path.rfind("/") + 1 : path.rfind(".")].lower()


def _sample_rows(text: str) -> list[TextRow]:
    return list(islice(split_rows(text[:65_536]), _SAMPLE_ROW_COUNT))


def _parse_clip_rows(path: str, text: str, file_index: FileIndex) -> ParsedLabels | None:
    """Parse `text` in the clip format that most of its first rows have, or return None if there is none."""
    sample = [cells for _, cells in _sample_rows(text)]
    dvb_count, single_count, mot_count = (
        sum(map(parser.matches_row, sample)) for parser in (drone_vs_bird, single_target, mot)
    )
    if 2 * (best_count := max(dvb_count, single_count, mot_count)) < max(len(sample), 1):
        return None
    # MOT's six-column rows of track 1 look like Drone-vs-Bird's without a class, but have commas.
    if dvb_count == best_count and not (mot_count == best_count and "," in text):
        return drone_vs_bird.parse_labels(path, list(split_rows(text)))
    if single_count == best_count:
        return single_target.parse_text(path, text)
    return mot.parse_labels(path, text, file_index)


def _read_export_origins(file_index: FileIndex) -> dict[str, int]:
    """Return a dict from the directory prefix of each SimD3 Studio export to its VOC pixel origin."""
    origins = {}
    for path in file_index.list_by_suffix(".json"):
        if posixpath.basename(path) == MANIFEST_NAME:
            with suppress(ValueError, AttributeError, RecursionError):  # reported when read as a label file
                is_one_based = (
                    json.loads(read_bytes(file_index.get_absolute_path(path))).get("voc_origin")
                    == voc.PIXEL_ORIGIN
                )
                origins[path.removesuffix(MANIFEST_NAME)] = voc.PIXEL_ORIGIN if is_one_based else 0
    return origins


def _mark_studio_export(result: ParsedLabels, path: str, export_origins: dict[str, int]) -> None:
    """Set `is_studio_export` on the annotations in `result` if `path` is in one of `export_origins`.

    VOC annotations also get that export's pixel origin, since labelling tools remove the marker that records
    it from the XML file.
    """
    for prefix, origin in export_origins.items():
        if path.startswith(prefix):
            for annotations in result.annotations:
                annotations.is_studio_export = True
                if path.startswith(f"{prefix}Annotations/") and result.format == voc.FORMAT_NAME:
                    annotations.pixel_origin = max(annotations.pixel_origin, origin)


def _parse_label_file(path: str, file_index: FileIndex, paired_images: list[str]) -> ParsedLabels | None:
    extension, absolute_path = path.rpartition(".")[2].lower(), file_index.get_absolute_path(path)
    if extension in ("csv", "tsv"):
        text = read_text(absolute_path)
        return csv_table.parse_labels(path, text, file_index) or _parse_clip_rows(path, text, file_index)
    if extension in ("ndjson", "jsonl"):
        return ndjson.parse_labels(path, read_text(absolute_path), file_index)
    content = read_bytes(absolute_path)
    try:
        document = ElementTree.fromstring(content.lstrip()) if extension == "xml" else json.loads(content)
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError) as error:
        raise ParseError(f"it is not valid {extension.upper()} ({error})") from error
    for parser in (voc, cvat) if extension == "xml" else (coco, labelme, single_target, label_studio):
        if parser.matches_format(document):
            return parser.parse_labels(path, document, file_index, paired_images)
    if paired_images:
        raise ParseError("it is in no label format that the studio knows")
    return None
