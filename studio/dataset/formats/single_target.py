"""Single-object tracking: one box `x y w h` for each frame of a clip, in frame order.

Anti-UAV stores the boxes in JSON, beside a list of presence flags. DUT Anti-UAV, OTB and LaSOT have a text
row for each, and mark an absent target with NaN, a size that is not positive, or a blank line.
"""

import posixpath
from collections.abc import Sequence
from typing import Any

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    DEFAULT_CLASS,
    ClipAnnotations,
    ParsedBox,
    ParsedLabels,
    check_box_headings,
    is_number,
    parse_xywh,
    split_cells,
    split_header,
)
from studio.dataset.records import Corners

_DRONE_CLASS, _TRACK = "drone", "1"


def matches_format(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("gt_rect"), list)


def parse_labels(
    path: str, document: dict[str, Any], file_index: FileIndex, paired_images: list[str]
) -> ParsedLabels:
    rectangles, flags = document["gt_rect"], document.get("exist")
    if flags is not None and not (isinstance(flags, list) and len(flags) == len(rectangles)):
        raise ParseError(f"its 'exist' is not a list of {len(rectangles):,} flags, one for each 'gt_rect'")
    clip = ClipAnnotations(path, exhaustive_numbers=range(len(rectangles)), image_origin=1)
    for index, rectangle in enumerate(rectangles):
        if flags and flags[index] in (0, "0"):
            continue
        location = f"gt_rect {index}"
        try:
            if corners := _parse_target(rectangle):
                clip.get_frame(index).boxes.append(ParsedBox(_DRONE_CLASS, corners, location, track=_TRACK))
            elif flags:
                raise ParseError("'exist' says that the target is present, but it has no box")
        except ParseError as error:
            clip.get_frame(index).add_problem(location, error)
    return ParsedLabels("Anti-UAV", class_names=[_DRONE_CLASS], clips=[clip])


def matches_row(cells: Sequence[str]) -> bool:
    return len(cells) == 4 and all(map(is_number, cells))


def parse_text(path: str, text: str) -> ParsedLabels:
    check_box_headings(text, x_index=0)
    # The general tracking benchmarks use this file name, and their targets are of any class.
    is_general = posixpath.basename(path).lower().startswith("groundtruth")
    class_name = DEFAULT_CLASS if is_general else _DRONE_CLASS
    header_lines, lines = split_header(text)
    clip = ClipAnnotations(path, exhaustive_numbers=range(len(lines)), image_origin=1)
    for index, line in enumerate(lines):
        location, cells = f"line {len(header_lines) + index + 1}", split_cells(line)
        if not cells:
            clip.empty_line_locations[index] = location
        try:
            if not cells and "#" in line:
                raise ParseError("it has a comment instead of a box")
            if corners := _parse_target(cells):
                clip.get_frame(index).boxes.append(ParsedBox(class_name, corners, location, track=_TRACK))
        except ParseError as error:
            clip.get_frame(index).add_problem(location, error)
    return ParsedLabels("Single-object tracking", class_names=[class_name], clips=[clip])


def _parse_target(values: Any) -> Corners | None:
    """Return the corners of the box `values`, or None if they mark the target as absent."""
    if not values or values == [0]:
        return None
    if not isinstance(values, list) or len(values) != 4:
        raise ParseError("its box is not four numbers")
    if all(str(value).lower() == "nan" for value in values):
        return None
    x1, y1, x2, y2 = corners = parse_xywh(values)
    return None if x2 <= x1 and y2 <= y1 else corners
