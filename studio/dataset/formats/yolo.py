"""YOLO: a text file for each image. Each line has a class id and a box in normalised coordinates."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import yaml

from studio.dataset.boxes import box_area
from studio.dataset.files import ParseError, read_text
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    ImageAnnotations,
    ParsedBox,
    ParsedLabels,
    UnnamedClass,
    parse_number,
    parse_polygon_bounds,
)
from studio.dataset.formats.writing import ExportEntry
from studio.dataset.formats.yolo_config import YoloConfig, find_nearest_config
from studio.dataset.records import SPLITS, Box, Corners
from studio.jobs import Job

DIRECTORIES = [f"{content_type}/{split}" for content_type in ("images", "labels") for split in SPLITS]
MAX_FILE_BYTES = 2**24
_NON_LABEL_PREFIXES = ("readme", "licen", "train", "val", "test")
# Limits on x1 + x2 and y1 + y2. Values outside them are pixels, not a normalised box that overhangs.
_MIN_COORDINATE_SUM, _MAX_COORDINATE_SUM = -1, 3
_ROW_PATTERN = re.compile(r"\s*\d+([ \t]+[01]?\.\d+){4}", re.ASCII)
_MAX_VERTEX_OVERHANG, _MAX_BOX_OVERHANG = 0.5, 0.01
_MAX_TRIANGLE_TO_BOX_AREA = 4


def get_image_path(entry: ExportEntry) -> str:
    return f"images/{entry.split}/{entry.name}"


def format_labels(boxes: Iterable[Box], width: int, height: int) -> str:
    # Eight decimal places keep corners within 0.001 px on the largest images.
    return "".join(
        f"{box.class_id} {(box.x1 + box.x2) / 2 / width:.8f} {(box.y1 + box.y2) / 2 / height:.8f} "
        f"{(box.x2 - box.x1) / width:.8f} {(box.y2 - box.y1) / height:.8f}\n"
        for box in boxes
        if not box.ignored
    )


def generate_label_files(
    entries: Sequence[ExportEntry], classes: Mapping[int, str]
) -> Iterable[tuple[str, str]]:
    for entry in entries:
        yield f"labels/{entry.split}/{entry.stem}.txt", format_labels(entry.boxes, entry.width, entry.height)
    # With no `path` key, Ultralytics resolves the splits against this file's directory.
    splits = [split for split in SPLITS if split != "test" or any(entry.split == split for entry in entries)]
    config: dict[str, object] = {
        **{split: f"images/{split}" for split in splits},
        "names": dict(classes),
    }
    yield "data.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def parse_labels(
    file_index: FileIndex, pairs: Mapping[str, list[str]], configs: Sequence[YoloConfig], job: Job
) -> ParsedLabels:
    """Parse and return the labels of the text files in `pairs`, which maps each to its images.

    A file without an image is reported as an orphan if it is in a label directory or starts with a YOLO row.
    """
    label_directories = {path.rpartition("/")[0] for path, images in pairs.items() if images}
    get_config = cache(lambda directory: find_nearest_config(configs, directory))
    parsed_labels = ParsedLabels("YOLO")
    for index, (path, images) in enumerate(pairs.items()):
        directory, _, name = path.rpartition("/")
        if images:
            job.report_file_progress("Reading labels", index, len(pairs))
            parsed_labels.annotations.append(_parse_file(file_index, path, images, get_config(directory)))
        elif (
            directory in label_directories and not name.lower().startswith(_NON_LABEL_PREFIXES)
        ) or _has_label_rows(file_index, path):
            parsed_labels.add_orphan_file(path)
    used_configs = filter(None, map(get_config, sorted(label_directories)))
    parsed_labels.class_names = list(
        dict.fromkeys(name for config in used_configs for name in config.class_names.values())
    )
    return parsed_labels


def _has_label_rows(file_index: FileIndex, path: str) -> bool:
    try:
        return bool(_ROW_PATTERN.match(read_text(file_index.get_absolute_path(path), MAX_FILE_BYTES)))
    except ParseError:
        return False


def _parse_file(
    file_index: FileIndex, path: str, images: list[str], config: YoloConfig | None
) -> ImageAnnotations:
    annotations = ImageAnnotations(path, path, images, is_normalised=True)
    try:
        lines = read_text(file_index.get_absolute_path(path), MAX_FILE_BYTES).splitlines()
    except ParseError as error:
        annotations.add_problem("", error)
        return annotations
    for line_number, line in enumerate(lines, start=1):
        if cells := line.partition("#")[0].split():
            try:
                annotations.boxes.append(_parse_row(cells, f"line {line_number}", config))
            except ParseError as error:
                annotations.add_problem(f"line {line_number}", error)
    return annotations


def _may_be_box_with_extra_columns(values: list[float], polygon_bounds: Corners) -> bool:
    """Return whether polygon `values` could be a box followed by a confidence, track id or keypoints."""
    x, y, width, height, *extra_values = values
    if not all(0 <= value <= 1 for value in values[:4]):
        return False
    if any(abs(value - 0.5) > 0.5 + _MAX_VERTEX_OVERHANG for value in extra_values):
        return True
    if len(extra_values) > 2:
        return False
    is_inside = max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.5 + _MAX_BOX_OVERHANG
    is_far_smaller = 0 < width * height * _MAX_TRIANGLE_TO_BOX_AREA < box_area(polygon_bounds)
    return any(value.is_integer() for value in extra_values) or (is_inside and is_far_smaller)


def _parse_row(cells: list[str], location: str, config: YoloConfig | None) -> ParsedBox:
    try:
        class_id, *values = map(float, cells)
    except ValueError:
        if len(cells) < 5 or cells[0].endswith((",", ";")):
            cells = " ".join(cells).replace(";" if ";" in cells[0] else ",", " ").split() or [""]
        class_id, *values = (
            parse_number(cells[0], "the class id"),
            *(parse_number(cell, "a coordinate") for cell in cells[1:]),
        )
    if len(values) == 4 or (len(values) > 4 and config and config.has_keypoints):
        x, y, width, height = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = parse_polygon_bounds(values)
        if _may_be_box_with_extra_columns(values, corners):
            raise ParseError(
                f"its {len(cells)} values may be a polygon, or a box followed by a confidence, track id or "
                "keypoints; keep the first 5 for a box"
            )
    else:
        raise ParseError(f"it has {len(cells)} values; a box has 5, and a polygon an odd number from 7")
    x1, y1, x2, y2 = corners
    if not (
        _MIN_COORDINATE_SUM <= x1 + x2 <= _MAX_COORDINATE_SUM
        and _MIN_COORDINATE_SUM <= y1 + y2 <= _MAX_COORDINATE_SUM
        and x2 - x1 + y2 - y1 <= _MAX_COORDINATE_SUM
    ):
        raise ParseError("its coordinates are not fractions of the image, from 0 to 1")
    if class_id < 0 or not class_id.is_integer():
        raise ParseError(f"the class id {cells[0]} is not a non-negative integer")
    if config is None:
        return ParsedBox(UnnamedClass(int(class_id)), corners, location)
    if (name := config.class_names.get(int(class_id))) is None:
        raise ParseError(f"class {int(class_id)} is not in {config.path}")
    return ParsedBox(name, corners, location)
