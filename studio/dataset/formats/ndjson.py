"""Ultralytics NDJSON: a dataset record, then a record for each image. Image URLs are never fetched."""

import json
from typing import Any

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex, parse_split_name
from studio.dataset.formats.parsing import (
    ImageAnnotations,
    ImportProblem,
    ParsedBox,
    ParsedLabels,
    UnnamedClass,
    parse_class_name,
    parse_integer,
    parse_number,
    parse_polygon_bounds,
)

_BOX_KEYS, _POLYGON_KEYS = ("boxes", "pose"), ("segments", "obb")
_MIN_POLYGON_VALUES = 6


def parse_labels(path: str, text: str, file_index: FileIndex) -> ParsedLabels | None:
    """Return the labels in `text`, or None if it has no record of Ultralytics' format."""
    parsed_labels, names_by_id, remote_count = ParsedLabels("Ultralytics NDJSON"), {}, 0
    for line_number, line in enumerate(text.split("\n"), start=1):
        location = f"line {line_number}"
        try:
            record = _parse_record(line)
            if record.get("type") == "dataset" or "class_names" in record:
                names_by_id = _parse_dataset_record(record)
                parsed_labels.class_names = list(names_by_id.values())
            elif record.get("type") == "image" or {"file", "split"} <= record.keys():
                annotations = _parse_image_record(path, record, location, names_by_id, file_index)
                parsed_labels.annotations.append(annotations)
                remote_count += bool(record.get("url")) and not annotations.candidate_images
        except ParseError as error:
            parsed_labels.problems.append(ImportProblem(path, location, str(error)))
    if remote_count:
        cause = (
            f"{remote_count:,} of its images are given by URL, and are not fetched; "
            "download them to images/SPLIT/ beside it"
        )
        parsed_labels.problems.append(ImportProblem(path, "", cause, harmless=True))
    return parsed_labels if parsed_labels.annotations or parsed_labels.problems else None


def _parse_record(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line) if line.strip() else {}
    except (ValueError, RecursionError) as error:
        raise ParseError(f"it is not valid JSON ({error})") from error
    return record if isinstance(record, dict) else {}


def _parse_dataset_record(record: dict[str, Any]) -> dict[int, str]:
    names = record.get("class_names") or {}
    if not isinstance(names, dict | list):
        raise ParseError("its class_names are not a mapping from ids to names")
    items = names.items() if isinstance(names, dict) else enumerate(names)
    return {parse_integer(key, "a class id"): parse_class_name(name) for key, name in items}


def _parse_image_record(
    path: str, record: dict[str, Any], location: str, names_by_id: dict[int, str], file_index: FileIndex
) -> ImageAnnotations:
    name, subset = str(record.get("file") or ""), str(record.get("split") or "")
    annotations = ImageAnnotations(
        path,
        name or "with no file",
        file_index.resolve_subset_reference(path, subset, name),
        is_normalised=True,
        is_multi_image_file=True,
        split=parse_split_name(subset),
    )
    rows_by_key = record.get("annotations") or {}
    if not isinstance(rows_by_key, dict):
        annotations.add_problem(location, "its annotations are not a mapping")
        return annotations
    has_box_rows = False
    for key, rows in rows_by_key.items():
        if key not in (*_BOX_KEYS, *_POLYGON_KEYS) or not isinstance(rows, list):
            if rows:
                annotations.add_problem(location, f"its '{key}' cannot be converted to boxes", True)
        elif not has_box_rows:  # a second list describes the same objects
            has_box_rows = bool(rows)
            for row in rows:
                try:
                    annotations.boxes.append(_parse_row(key, row, location, names_by_id))
                except ParseError as error:
                    annotations.add_problem(location, error)
    return annotations


def _parse_row(key: str, row: Any, location: str, names_by_id: dict[int, str]) -> ParsedBox:
    if not isinstance(row, list) or len(row) <= (4 if key in _BOX_KEYS else _MIN_POLYGON_VALUES):
        raise ParseError(f"a row of its '{key}' has too few values")
    if key in _BOX_KEYS:
        x, y, width, height = (parse_number(value, "a coordinate") for value in row[1:5])
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        corners = parse_polygon_bounds(row[1:])
    if (class_id := parse_integer(row[0], "the class id")) not in names_by_id and names_by_id:
        raise ParseError(f"class {class_id} is not in class_names")
    return ParsedBox(names_by_id.get(class_id, UnnamedClass(class_id)), corners, location)
