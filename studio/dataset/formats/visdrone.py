"""VisDrone: rows `x,y,w,h,score,category,truncation,occlusion`, in a text file for each image.

The rows of a clip start with a frame number and a track id, as MOT's do.
"""

from collections.abc import Mapping, Sequence

from studio.dataset.files import ParseError, read_text
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    ANY_CLASS,
    ImageAnnotations,
    ImportProblem,
    ParsedBox,
    ParsedLabels,
    expand_ignore_regions,
    is_number,
    parse_integer,
    parse_number,
    parse_xywh,
    split_rows,
)
from studio.jobs import Job

FORMAT_NAME = "VisDrone"
CLASS_NAMES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
_REGION_CATEGORY, _OTHERS_CATEGORY = 0, 11
_COLUMN_COUNT = 8
_LEVELS = ("0", "1", "2")  # of truncation and occlusion


def matches_row(cells: Sequence[str]) -> bool:
    return (
        len(cells) == _COLUMN_COUNT
        and all(map(is_number, cells[:4]))
        and cells[4] in ("0", "1")
        and cells[5].isdecimal()
        and cells[6] in _LEVELS
        and cells[7] in _LEVELS
    )


def parse_labels(file_index: FileIndex, images_by_path: Mapping[str, list[str]], job: Job) -> ParsedLabels:
    """Parse and return the labels of the files in `images_by_path`."""
    parsed_labels = ParsedLabels(FORMAT_NAME, class_names=[*CLASS_NAMES])
    for index, (path, images) in enumerate(images_by_path.items()):
        job.report_file_progress("Reading labels", index, len(images_by_path))
        if not images:
            parsed_labels.add_orphan_file(path)
            continue
        parsed_labels.annotations.append(annotations := ImageAnnotations(path, path, images))
        try:
            rows = list(split_rows(read_text(file_index.get_absolute_path(path))))
        except ParseError as error:
            annotations.problems.append(ImportProblem(path, "", str(error)))
            continue
        for location, cells in rows:
            try:
                annotations.boxes.append(parse_box(cells, location))
            except ParseError as error:
                annotations.add_problem(location, error)
        expand_ignore_regions([annotations], CLASS_NAMES[0])
    return parsed_labels


def parse_box(cells: Sequence[str], location: str, track: str | None = None) -> ParsedBox:
    """Return the box in `cells`. An ignore region has the class `ANY_CLASS`."""
    if len(cells) != _COLUMN_COUNT:
        raise ParseError(f"its box has {len(cells)} values, and VisDrone's have {_COLUMN_COUNT}")
    corners, is_ignored = parse_xywh(cells[:4]), parse_number(cells[4], "the score") == 0
    category = parse_integer(cells[5], "the category")
    if category == _REGION_CATEGORY or (category == _OTHERS_CATEGORY and is_ignored):
        return ParsedBox(ANY_CLASS, corners, location, True)
    if category > _OTHERS_CATEGORY:
        raise ParseError(f"its category is {category}, and VisDrone's are 0 to {_OTHERS_CATEGORY}")
    return ParsedBox((*CLASS_NAMES, "others")[category - 1], corners, location, is_ignored, track)
