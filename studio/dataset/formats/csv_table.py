"""CSV: a row for each box, of the images that the rows name or of a video's numbered frames."""

import csv
import io
import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice, product
from typing import NamedTuple

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex, strip_video_suffix
from studio.dataset.formats.parsing import (
    DEFAULT_CLASS,
    MAX_NORMALISED_COORDINATE,
    UNBOUNDED,
    ClipAnnotations,
    ImageAnnotations,
    ImportProblem,
    ParsedBox,
    ParsedLabels,
    is_number,
    is_probably_normalised,
    parse_class_name,
    parse_image_size,
    parse_integer,
    parse_number,
    parse_track,
    reject_detections,
)
from studio.dataset.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_COLUMN_ALIASES = {
    "file": ("filename", "file", "image", "imagename", "imagepath", "filepath", "path", "imageid", "img"),
    "class": ("class", "classname", "label", "labelname", "category", "categoryname"),
    "xmin": ("xmin", "x1", "left", "xtl", "bboxx", "bbleft", "x"),
    "ymin": ("ymin", "y1", "top", "ytl", "bboxy", "bbtop", "y"),
    "xmax": ("xmax", "x2", "right", "xbr"),
    "ymax": ("ymax", "y2", "bottom", "ybr"),
    "box width": ("bboxwidth", "boxwidth", "bbwidth", "w"),
    "box height": ("bboxheight", "boxheight", "bbheight", "h"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "video": ("video", "videoname", "videofile", "clip"),
    "frame": ("frame", "frameid", "frameindex", "framenumber", "framenum", "frameno"),
    "track": ("trackid", "track", "objectid", "targetid"),
    "id": ("id",),
    "confidence": ("confidence", "conf", "score"),
}
_CORNER_FIELDS = ("xmin", "ymin", "xmax", "ymax")
_CORNER_AND_SIZE_FIELDS = ("xmin", "ymin", "box width", "box height")
_MAX_ROWS_ABOVE_HEADER = 20
# The columns of the tables that have no header: makesense.ai's (VisioDECT), and TensorFlow's.
_HEADERLESS_LAYOUTS = (
    ("class", *_CORNER_AND_SIZE_FIELDS, "file", "width", "height"),
    ("file", "width", "height", "class", *_CORNER_FIELDS),
)
_DELIMITERS = ",;\t|"

_Record = tuple[str, dict[str, str], ParseError | None]


class _Table(NamedTuple):
    """The data `rows` of a CSV file with their line numbers, its `header`, and the column of each field."""

    rows: Iterator[tuple[int, list[str]]]
    header: list[str]
    columns: dict[str, int]

    def iterate_records(self) -> Iterator[_Record]:
        """Yield the location and the cells by field of each row, and an error if it has too many cells."""
        for line_number, cells in self.rows:
            if any(map(str.strip, cells)) and cells != self.header:
                record = {
                    field: cells[index].strip() for field, index in self.columns.items() if index < len(cells)
                }
                error = None
                if any(map(str.strip, cells[len(self.header) :])):
                    error = ParseError(f"it has {len(cells)} values for {len(self.header)} columns")
                yield f"line {line_number}", record, error


def parse_labels(path: str, text: str, file_index: FileIndex) -> ParsedLabels | None:
    """Parse and return the labels in `text`, the contents of the CSV file at `path`.

    Return None if `text` has no known columns and does not refer to images.
    """
    if not (table := _find_header(text) or _match_headerless_layout(text)):
        if any(suffix in text[:10_000].lower() for suffix in (*IMAGE_SUFFIXES, "xmin")):
            raise ParseError(
                "it has no header row with the columns filename, class, xmin, ymin, xmax and ymax"
            )
        return None
    records = table.iterate_records()
    first_records = list(islice(records, 1))
    first_name = first_records[0][1].get("file", "") if first_records else ""
    is_clip_table = "frame" in table.columns and (
        "file" not in table.columns or _get_suffix(first_name) in VIDEO_SUFFIXES
    )
    if is_clip_table:
        clip_records = [*first_records, *records]
        parsed_labels = _parse_clip_records(path, clip_records, table.columns)
        all_annotations = [frame for clip in parsed_labels.clips for frame in clip.frames.values()]
        has_mot_header = _normalise_heading(table.header[table.columns["xmin"]]) == "bbleft"
        if has_mot_header and not any(0 in clip.frames for clip in parsed_labels.clips):
            for clip in parsed_labels.clips:
                clip.first_number, clip.exhaustive_numbers = 1, range(1, UNBOUNDED)
    else:
        parsed_labels = _parse_image_records(path, chain(first_records, records), table.columns, file_index)
        all_annotations = parsed_labels.annotations
    _detect_normalised(all_annotations)
    if table.header[table.columns["xmin"]].strip().lower() == "x" and any(
        annotations.is_normalised and annotations.boxes for annotations in all_annotations
    ):
        raise ParseError(
            "its x and y are fractions, so they may be a centre or a corner; name them xmin, ymin"
        )
    return parsed_labels


def _parse_image_records(
    path: str, records: Iterable[_Record], columns: dict[str, int], file_index: FileIndex
) -> ParsedLabels:
    parsed_labels, annotations_by_image = ParsedLabels("CSV"), dict[str, ImageAnnotations]()
    for location, record, error in records:
        if not (name := record.get("file")):
            # With merged cells the row belongs to the previous image, so that image is flagged.
            problems = (
                annotations_by_image[next(reversed(annotations_by_image))].problems
                if annotations_by_image
                else parsed_labels.problems
            )
            problems.append(ImportProblem(path, location, "it names no image"))
            continue
        if name not in annotations_by_image:
            size = parse_image_size(record.get("width"), record.get("height"))
            annotations_by_image[name] = ImageAnnotations(
                path,
                name,
                file_index.resolve_image_reference(path, name),
                declared_size=size,
                is_multi_image_file=True,
            )
        _add_record(annotations_by_image[name], (location, record, error), columns)
    parsed_labels.annotations = list(annotations_by_image.values())
    return parsed_labels


def _parse_clip_records(path: str, records: list[_Record], columns: dict[str, int]) -> ParsedLabels:
    """Return the labels of a table with frame numbers, in which a frame without a row is background."""
    reject_detections(record.get("confidence", "") for _, record, _ in records)
    parsed_labels, clips_by_name = ParsedLabels("CSV"), dict[str, ClipAnnotations]()

    def get_clip(name: str) -> ClipAnnotations:
        if name not in clips_by_name:
            stem = strip_video_suffix(posixpath.basename(name.replace("\\", "/")))
            clips_by_name[name] = ClipAnnotations(
                path, clip_names=[stem] if stem else [], exhaustive_numbers=range(UNBOUNDED)
            )
        return clips_by_name[name]

    if columns.keys().isdisjoint(("file", "video")):
        get_clip("")
    for location, record, error in records:
        try:
            number = parse_integer(record.get("frame"), "the frame number")
        except ParseError as frame_error:
            parsed_labels.problems.append(ImportProblem(path, location, str(frame_error)))
            continue
        record.setdefault("track", record.get("id", ""))
        clip = get_clip(record.get("file") or record.get("video", ""))
        _add_record(clip.get_frame(number), (location, record, error), columns)
    parsed_labels.clips = list(clips_by_name.values())
    return parsed_labels


def _add_record(annotations: ImageAnnotations, row: _Record, columns: dict[str, int]) -> None:
    location, record, error = row
    try:
        if error:
            raise error
        annotations.boxes += _parse_boxes(record, columns, location)
    except ParseError as row_error:
        annotations.add_problem(location, row_error)


def _get_suffix(name: str) -> str:
    return posixpath.splitext(name.strip())[1].lower()


def _detect_normalised(all_annotations: list[ImageAnnotations]) -> None:
    """Set `is_normalised` on `all_annotations` if most boxes have coordinates from 0 to 1.

    In that case, each box with pixel coordinates is removed and recorded as a problem.
    """
    all_corners = [box.corners for annotations in all_annotations for box in annotations.boxes]
    pixel_box_count = sum(max(corners) > MAX_NORMALISED_COORDINATE for corners in all_corners)
    if pixel_box_count and sum(map(is_probably_normalised, all_corners)) <= pixel_box_count:
        return
    for annotations in all_annotations:
        parsed_boxes, annotations.boxes, annotations.is_normalised = annotations.boxes, [], True
        for box in parsed_boxes:
            if (max_coordinate := max(box.corners)) > MAX_NORMALISED_COORDINATE:
                annotations.add_problem(
                    box.location, f"it has {max_coordinate:g}, but most rows are fractions from 0 to 1"
                )
            else:
                annotations.boxes.append(box)


def _iterate_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise ParseError(f"line {reader.line_num} is not valid CSV ({error})") from error


def _match_headerless_layout(text: str) -> _Table | None:
    """Return the table in the CSV `text` if one of its first rows has one of `_HEADERLESS_LAYOUTS`.

    Return None if the table has a header, whose unknown names may denote other columns.
    """

    def matches_field(cell: str, field: str) -> bool:
        if field == "file":
            return _get_suffix(cell) in IMAGE_SUFFIXES
        return field == "class" or is_number(cell.strip().replace(",", "."))

    for delimiter, layout in product(_DELIMITERS, _HEADERLESS_LAYOUTS):
        rows = dropwhile(
            lambda row: sum(map(bool, row[1])) < len(_CORNER_FIELDS), _iterate_rows(text, delimiter)
        )
        first_rows = list(islice(rows, _MAX_ROWS_ABOVE_HEADER))
        full_rows = [
            cells for _, cells in first_rows if len(cells) >= len(layout) and not any(cells[len(layout) :])
        ]
        if any(all(map(matches_field, cells, layout)) for cells in full_rows) and any(
            is_number(cell.strip()) for cell in first_rows[0][1]
        ):
            return _Table(
                chain(first_rows, rows), [*layout], {field: index for index, field in enumerate(layout)}
            )
    return None


def _normalise_heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(r"\(.*\)", "", cell)).lower()


def _find_header(text: str) -> _Table | None:
    """Return the table under the header row of the CSV `text`, or None if it has no such row."""
    for delimiter in _DELIMITERS:
        rows = _iterate_rows(text, delimiter)
        for _, cells in islice(rows, _MAX_ROWS_ABOVE_HEADER):
            normalised_cells = list(map(_normalise_heading, cells))
            columns = {
                field: normalised_cells.index(heading)
                for field, aliases in _COLUMN_ALIASES.items()
                if (heading := next((alias for alias in aliases if alias in normalised_cells), None))
            }
            if "frame" in columns and columns.keys().isdisjoint(("file", "xmax", "box width")):
                # The frames of a clip have one size, so these columns are the box's.
                columns |= {
                    f"box {field}": columns.pop(field) for field in ("width", "height") if field in columns
                }
            if not columns.keys().isdisjoint(("file", "frame")) and any(
                columns.keys() >= set(fields) for fields in (_CORNER_FIELDS, _CORNER_AND_SIZE_FIELDS)
            ):
                if duplicate_headings := [
                    cells[index]
                    for index in columns.values()
                    if normalised_cells.count(normalised_cells[index]) > 1
                ]:
                    raise ParseError(f"it has two columns called {duplicate_headings[0]}")
                return _Table(rows, cells, columns)
    return None


def _parse_boxes(record: dict[str, str], columns: dict[str, int], location: str) -> list[ParsedBox]:
    """Return a list with the box in the CSV row `record`, or an empty list if its box cells are empty."""
    fields = _CORNER_FIELDS if columns.keys() >= set(_CORNER_FIELDS) else _CORNER_AND_SIZE_FIELDS
    if record.keys() >= set(fields) and not any(record.get(field) for field in (*fields, "class")):
        return []
    x, y, right_or_width, bottom_or_height = (parse_number(record.get(field), field) for field in fields)
    corners = (
        (x, y, right_or_width, bottom_or_height)
        if fields == _CORNER_FIELDS
        else (x, y, x + right_or_width, y + bottom_or_height)
    )
    class_name = parse_class_name(record.get("class")) if "class" in columns else DEFAULT_CLASS
    return [ParsedBox(class_name, corners, location, track=parse_track(record.get("track")))]
