"""labelme: a JSON file of shapes for each image."""

import math
from typing import Any

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    ImageAnnotations,
    ParsedBox,
    ParsedLabels,
    parse_class_name,
    parse_image_size,
    parse_number,
    parse_polygon_bounds,
)
from studio.dataset.records import Corners

_SHAPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def matches_format(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def parse_labels(
    path: str, document: dict[str, Any], file_index: FileIndex, paired_images: list[str]
) -> ParsedLabels:
    reference = str(document.get("imagePath") or "")
    annotations = ImageAnnotations(
        path, reference or path, paired_images or file_index.resolve_image_reference(path, reference)
    )
    annotations.declared_size = parse_image_size(document.get("imageWidth"), document.get("imageHeight"))
    for number, shape in enumerate(document["shapes"], start=1):
        shape, location = shape if isinstance(shape, dict) else {}, f"shape {number}"
        if shape.get("shape_type") in _SHAPES_WITHOUT_AREA:
            annotations.skip_shape_without_area(location, shape["shape_type"])
            continue
        try:
            is_ignored = shape.get("difficult") is True
            annotations.boxes.append(
                ParsedBox(parse_class_name(shape.get("label")), _parse_corners(shape), location, is_ignored)
            )
        except ParseError as error:
            annotations.add_problem(location, error)
    return ParsedLabels("labelme", [annotations])


def _parse_corners(shape: dict[str, Any]) -> Corners:
    points = shape.get("points")
    if not isinstance(points, list) or not all(
        isinstance(point, list) and len(point) == 2 for point in points
    ):
        raise ParseError("its points are not pairs of numbers")
    values = [parse_number(value, "a coordinate") for point in points for value in point]
    if shape.get("shape_type") == "circle" and len(points) == 2:
        x, y, radius = values[0], values[1], math.dist(values[:2], values[2:])
        return x - radius, y - radius, x + radius, y + radius
    return parse_polygon_bounds(values)
