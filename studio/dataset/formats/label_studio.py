"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with coordinates in percent of the image."""

import math
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    DEFAULT_CLASS,
    UNBOUNDED,
    ClipAnnotations,
    ImageAnnotations,
    ImportProblem,
    ParsedBox,
    ParsedLabels,
    TrackSpan,
    parse_class_name,
    parse_image_size,
    parse_integer,
    parse_number,
    parse_polygon_bounds,
)
from studio.dataset.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from studio.dataset.records import Corners

Region = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_GEOMETRY_KEYS = {"x", "points", "sequence", "rle", "vertices", "imageDataURL"}


def matches_format(document: Any) -> bool:
    tasks = _list_records(document if isinstance(document, list) else [document])
    return any(
        _find_media_reference(task)
        and (_is_full_task(task) or not task.keys().isdisjoint(("annotation_id", "annotator")))
        for task in tasks
    )


def parse_labels(path: str, document: Any, file_index: FileIndex, paired_images: list[str]) -> ParsedLabels:
    parsed_labels, has_regions = ParsedLabels("Label Studio"), False
    for number, task in enumerate(_list_records(document if isinstance(document, list) else [document]), 1):
        location = f"task {task.get('id', number)}"
        if (regions := _list_regions(task)) is None:
            continue
        has_regions |= bool(regions)
        if not (reference := _find_media_reference(task)):
            parsed_labels.problems.append(ImportProblem(path, location, "it names no image or video"))
            continue
        directory, name = posixpath.split(reference)
        names = list(dict.fromkeys([name, _UPLOAD_PREFIX.sub("", name)]))
        if _get_suffix(name) in VIDEO_SUFFIXES:
            clip_names = [posixpath.splitext(name)[0] for name in names]
            parsed_labels.clips.append(clip := ClipAnnotations(path, 1, clip_names, is_normalised=True))
            try:
                for track_number, region in enumerate(regions, start=1):
                    _add_track(clip, region, f"{location}, region {track_number}", str(track_number))
                clip.exhaustive_numbers = range(1, UNBOUNDED)
            except ParseError as error:
                parsed_labels.problems.append(ImportProblem(path, location, str(error)))
                parsed_labels.clips.pop()
            continue
        matches = (file_index.resolve_image_reference(path, f"{directory}/{name}") for name in names)
        images = next(filter(None, matches), None) or file_index.find_by_sanitized_name(names[-1])
        annotations = ImageAnnotations(path, names[-1], images, is_normalised=True, is_multi_image_file=True)
        parsed_labels.annotations.append(annotations)
        for region_number, region in enumerate(regions, start=1):
            _add_region(annotations, region, f"{location}, region {region_number}")
    if not has_regions:
        raise ParseError("it is a Label Studio export without submitted regions; predictions are not read")
    return parsed_labels


def _list_records(value: Any) -> list[dict[str, Any]]:
    return [record for record in value if isinstance(record, dict)] if isinstance(value, list) else []


def _is_full_task(task: dict[str, Any]) -> bool:
    return isinstance(task.get("data"), dict) and not task.keys().isdisjoint(
        ("annotations", "completions", "predictions")
    )


def _get_suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _find_media_reference(task: dict[str, Any]) -> str | None:
    """Return the path of the image or video of `task`, whose key depends on the labelling configuration."""
    for value in (task["data"] if _is_full_task(task) else task).values():
        if isinstance(value, str):
            # Local storage has the path in the query, as in `/data/local-files/?d=images/a.jpg`.
            reference = unquote(value.rpartition("?d=")[2].partition("?")[0]).replace("\\", "/")
            if (suffix := _get_suffix(reference)) in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
                return reference
    return None


def _list_regions(task: dict[str, Any]) -> list[Region] | None:
    """Return the regions of `task` in JSON-MIN's form, or None if it has no submitted annotation.

    Of several annotations, the one marked as ground truth is used, or else the last.
    """
    if not _is_full_task(task):
        if not (task.get("annotation_id") or task.get("annotator")):
            return None
        values = (region for value in task.values() for region in _list_records(value))
        results: Iterator[tuple[str, Region]] = (
            (str([region.get(key) for key in ("x", "y", "width", "points", "sequence")]), region)
            for region in values
        )
    else:
        candidates = [
            annotation
            for annotation in _list_records(task.get("annotations") or task.get("completions"))
            if not (annotation.get("was_cancelled") or annotation.get("skipped"))
        ]
        if not candidates:
            return None
        annotation = max(reversed(candidates), key=lambda candidate: bool(candidate.get("ground_truth")))
        results = (
            (str(result.get("id") or index), result | result["value"])
            for index, result in enumerate(_list_records(annotation.get("result")))
            if isinstance(result.get("value"), dict)
        )
    # A shape and its label are separate results of one region if the configuration has a tag for each.
    regions: dict[str, Region] = {}
    for key, result in results:
        regions[key] = result | regions.get(key, {})
    return [region for region in regions.values() if not _GEOMETRY_KEYS.isdisjoint(region)]


def _parse_region_class(region: Region) -> str:
    names = (
        value[0]
        for key, value in region.items()
        if key.endswith("labels") and isinstance(value, list) and value
    )
    return DEFAULT_CLASS if (name := next(names, None)) is None else parse_class_name(name)


def _add_region(annotations: ImageAnnotations, region: Region, location: str) -> None:
    if "x" in region and region.keys().isdisjoint(("height", "radiusX")):
        annotations.skip_shape_without_area(location, "keypoint")
        return
    try:
        annotations.boxes.append(ParsedBox(_parse_region_class(region), _parse_corners(region), location))
    except ParseError as error:
        annotations.add_problem(location, error)


def _add_track(clip: ClipAnnotations, region: Region, location: str, track: str) -> None:
    """Add the keyframes of the video `region` to `clip`. An enabled keyframe lasts until the next one."""
    class_name = _parse_region_class(region)
    keyframes = {
        parse_integer(keyframe.get("frame"), "a frame number"): (
            ParsedBox(class_name, _parse_corners(keyframe), location, track=track),
            keyframe.get("enabled", True),
        )
        for keyframe in _list_records(region.get("sequence"))
    }
    for number, next_number in pairwise([*sorted(keyframes), UNBOUNDED]):
        box, is_enabled = keyframes[number]
        clip.get_frame(number).boxes.append(box)
        if is_enabled:
            end_box = keyframes.get(next_number, keyframes[number])[0]
            clip.spans.append(TrackSpan(number, next_number, box, end_box.corners))
    # Frames are counted at the rate of the labelling configuration, which may differ from the video's.
    if (
        region.get("framesCount")
        and (duration_s := parse_number(region.get("duration") or 0, "duration")) > 0
    ):
        clip.declared_length = parse_number(region["framesCount"], "framesCount"), duration_s


def _parse_corners(region: Region) -> Corners:
    """Return the bounding box of `region` in fractions of the image, after applying its rotation."""

    def parse_fractions(*keys: str) -> list[float]:
        return [parse_number(region.get(key), key) / 100 for key in keys]

    if "points" in region:
        points = region["points"]
        if not isinstance(points, list) or not all(isinstance(point, list) for point in points):
            raise ParseError("its points are not pairs of numbers")
        x1, y1, x2, y2 = parse_polygon_bounds(value for point in points for value in point)
        return x1 / 100, y1 / 100, x2 / 100, y2 / 100
    if "x" not in region:
        raise ParseError("a mask or a vector cannot be converted to a box")
    angle = math.radians(parse_number(region.get("rotation") or 0, "rotation"))
    size = parse_image_size(region.get("original_width"), region.get("original_height"))
    if angle and not size:
        raise ParseError("it is rotated, but has no original_width and original_height")
    aspect, cos, sin = size[0] / size[1] if size else 1, math.cos(angle), math.sin(angle)
    if "radiusX" in region:
        x, y, rx, ry = parse_fractions("x", "y", "radiusX", "radiusY")
        half_width, half_height = (
            math.hypot(rx * cos, ry * sin / aspect),
            math.hypot(rx * sin * aspect, ry * cos),
        )
        return x - half_width, y - half_height, x + half_width, y + half_height
    x, y, width, height = parse_fractions("x", "y", "width", "height")
    # A rectangle rotates clockwise about its top left corner.
    return parse_polygon_bounds(
        value
        for dx, dy in ((0, 0), (width, 0), (width, height), (0, height))
        for value in (x + dx * cos - dy * sin / aspect, y + dx * sin * aspect + dy * cos)
    )
