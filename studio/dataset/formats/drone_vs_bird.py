"""Drone-vs-Bird: a text file for each video, with a row `frame count x y w h class ...` for each frame."""

from collections.abc import Sequence

from studio.dataset.files import ParseError
from studio.dataset.formats.parsing import (
    ClipAnnotations,
    ParsedBox,
    ParsedLabels,
    TextRow,
    is_number,
    parse_class_name,
    parse_integer,
    parse_xywh,
)

_DEFAULT_CLASS = "drone"


def matches_row(cells: Sequence[str]) -> bool:
    if len(cells) < 2 or not (cells[0].isdecimal() and cells[1].isdecimal()) or len(cells[1]) > 6:
        return False
    box_count = int(cells[1])
    return (len(cells) == 2 + 5 * box_count and not any(map(is_number, cells[6::5]))) or (
        len(cells) == 2 + 4 * box_count and all(cell.lstrip("-").isdecimal() for cell in cells)
    )


def parse_labels(path: str, rows: Sequence[TextRow]) -> ParsedLabels:
    clip = ClipAnnotations(path)
    parsed_labels = ParsedLabels("Drone-vs-Bird", class_names=[_DEFAULT_CLASS], clips=[clip])
    parsed_labels.add_frame_rows(clip, rows, _parse_boxes)
    return parsed_labels


def _parse_boxes(cells: list[str], location: str) -> list[ParsedBox]:
    box_count, values = parse_integer(cells[1] if len(cells) > 1 else None, "the object count"), cells[2:]
    if len(values) == 4 * box_count:  # without the class column
        return [
            ParsedBox(_DEFAULT_CLASS, parse_xywh(values[start : start + 4]), location)
            for start in range(0, len(values), 4)
        ]
    if len(values) != 5 * box_count:
        raise ParseError(f"its object count is {box_count}, but {len(values)} values follow; each needs 5")
    return [
        ParsedBox(parse_class_name(values[start + 4]), parse_xywh(values[start : start + 4]), location)
        for start in range(0, len(values), 5)
    ]
