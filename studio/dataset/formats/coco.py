"""COCO: one JSON file for many images. An export uses the project's image and class ids."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    NON_PRINTABLE_PATTERN,
    ImageAnnotations,
    ImportProblem,
    ParsedBox,
    ParsedLabels,
    UnnamedClass,
    parse_class_name,
    parse_image_size,
    parse_number,
    parse_polygon_bounds,
    parse_track,
)
from studio.dataset.formats.writing import ExportEntry
from studio.dataset.records import SPLITS, Box, Corners

DIRECTORIES = [f"images/{split}" for split in SPLITS]


def get_image_path(entry: ExportEntry) -> str:
    return f"images/{entry.split}/{entry.name}"


def generate_label_files(
    entries: Sequence[ExportEntry], classes: Mapping[int, str]
) -> Iterable[tuple[str, str]]:
    for split in SPLITS:
        split_entries = [entry for entry in entries if entry.split == split]
        boxes = (
            (entry, box, track_id)
            for entry in split_entries
            for box, track_id in zip_longest(entry.boxes, entry.track_ids)
        )
        clip_names = dict.fromkeys(entry.clip_name for entry in split_entries if entry.clip_name)
        video_ids = {name: number for number, name in enumerate(clip_names, start=1)}
        document = {
            "info": {"description": f"The {split} split"},
            "licenses": [],
            "categories": [{"id": class_id, "name": name} for class_id, name in classes.items()],
            "videos": [{"id": video_id, "name": name} for name, video_id in video_ids.items()],
            "images": [
                {
                    "id": entry.id,
                    "file_name": get_image_path(entry),
                    "width": entry.width,
                    "height": entry.height,
                }
                | (
                    {"video_id": video_ids[entry.clip_name], "frame_id": entry.frame_index}
                    if entry.clip_name
                    else {}
                )
                for entry in split_entries
            ],
            "annotations": [
                {
                    "id": number,
                    "image_id": entry.id,
                    "category_id": box.class_id,
                    "bbox": [round(value, 3) for value in (box.x1, box.y1, box.width, box.height)],
                    "area": round(box.width * box.height, 3),
                    "iscrowd": int(box.ignored),
                    **_get_optional_fields(box, track_id),
                }
                for number, (entry, box, track_id) in enumerate(boxes, start=1)
            ],
        }
        yield f"{split}.json", json.dumps(document)


def _get_optional_fields(box: Box, track_id: int | None) -> dict[str, object]:
    fields: dict[str, object] = {"track_id": track_id} if track_id else {}
    if box.payload:
        fields["payload"] = box.payload
    if box.range_m is not None:
        fields["range_m"] = round(box.range_m, 3)
    return fields


def matches_format(document: Any) -> bool:
    """Return whether `document` is a COCO detection file. Image lists and caption files are not."""
    return (
        isinstance(document, dict)
        and all(isinstance(document.get(key), list) for key in ("images", "annotations"))
        and not any(
            isinstance(record, dict) and "caption" in record for record in document["annotations"][:1]
        )
    )


def parse_labels(
    path: str, document: dict[str, Any], file_index: FileIndex, paired_images: list[str]
) -> ParsedLabels:
    parsed_labels, names_by_id = ParsedLabels("COCO"), {}
    for category in _get_records(document, "categories"):
        try:
            names_by_id[str(category.get("id"))] = parse_class_name(category.get("name"))
        except ParseError as error:
            parsed_labels.problems.append(ImportProblem(path, f"category {category.get('id')}", str(error)))
    parsed_labels.class_names = list(names_by_id.values())

    annotations_by_image_id: dict[str, list[ImageAnnotations]] = {}
    for image in _get_records(document, "images"):
        name = str(image.get("file_name") or "")
        size = parse_image_size(image.get("width"), image.get("height"))
        parsed_labels.annotations.append(
            ImageAnnotations(
                path,
                name or "with no file_name",
                file_index.resolve_image_reference(path, name),
                declared_size=size,
                is_multi_image_file=True,
                clip_position=_parse_clip_position(path, image),
            )
        )
        annotations_by_image_id.setdefault(str(image.get("id")), []).append(parsed_labels.annotations[-1])

    for number, record in enumerate(document["annotations"], start=1):
        record = record if isinstance(record, dict) else {}
        location = f"annotation {record.get('id', number)}"
        if not (matches := annotations_by_image_id.get(str(record.get("image_id")))):
            parsed_labels.problems.append(
                ImportProblem(path, location, f"there is no image with the id {record.get('image_id')}")
            )
            continue
        try:
            if len(matches) > 1:
                raise ParseError(f"{len(matches)} images have the id {record.get('image_id')}")
            category_id = str(record.get("category_id"))
            if category_id not in names_by_id and (names_by_id or not category_id.isdecimal()):
                raise ParseError(f"there is no category with the id {category_id}")
            is_ignored = any(record.get(key) in (1, "1") for key in ("iscrowd", "ignore"))
            matches[0].boxes.append(
                ParsedBox(
                    names_by_id.get(category_id, UnnamedClass(category_id)),
                    _parse_corners(record),
                    location,
                    is_ignored,
                    _parse_track(record),
                    _parse_payload(record),
                    _parse_range_m(record, matches[0], location),
                )
            )
        except ParseError as error:
            for annotations in matches:
                annotations.add_problem(location, error)
    return parsed_labels


def _get_records(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    records = document.get(key) or []
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ParseError(f"its {key} are not a list of records")
    return records


def _parse_clip_position(path: str, image: dict[str, Any]) -> tuple[str, int] | None:
    """Return the clip name and frame index of `image`, if it has the keys of COCO's video variants."""
    video_id, frame_index = image.get("video_id"), image.get("frame_id", image.get("frame_index"))
    if video_id is None or not isinstance(frame_index, int):
        return None
    return f"{path}#{parse_track(video_id)}", frame_index


def _parse_track(annotation: dict[str, Any]) -> str | None:
    """Return the track of `annotation`, under the key of TAO and SMOT4SB, MMTracking, or CVAT."""
    track_id = annotation.get("track_id", annotation.get("instance_id"))
    if track_id is None and isinstance(attributes := annotation.get("attributes"), dict):
        track_id = attributes.get("track_id")
    return parse_track(track_id)


def _parse_payload(annotation: dict[str, Any]) -> str | None:
    if not isinstance(payload := annotation.get("payload"), str):
        return None
    return NON_PRINTABLE_PATTERN.sub("", payload).strip()[:200] or None


def _parse_range_m(annotation: dict[str, Any], annotations: ImageAnnotations, location: str) -> float | None:
    """Return the `range_m` of `annotation`, or None. An invalid one is recorded in `annotations.problems`."""
    if (value := annotation.get("range_m")) is None:
        return None
    try:
        if (range_m := parse_number(value, "range_m")) < 0:
            raise ParseError(f"range_m is {range_m:g}, which is negative")
    except ParseError as error:
        annotations.add_problem(location, error, harmless=True)
        return None
    return range_m


def _parse_corners(annotation: dict[str, Any]) -> Corners:
    bbox, polygons = annotation.get("bbox"), annotation.get("segmentation")
    if isinstance(bbox, list) and len(bbox) == 4:
        x, y, width, height = (parse_number(value, "a value of bbox") for value in bbox)
        return x, y, x + width, y + height
    if (
        not bbox
        and isinstance(polygons, list)
        and polygons
        and all(isinstance(polygon, list) for polygon in polygons)
    ):
        return parse_polygon_bounds(value for polygon in polygons for value in polygon)
    raise ParseError("its bbox is not four numbers")
