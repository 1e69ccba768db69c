"""The records that every label parser returns, and parsers for single values."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from studio.dataset.files import ParseError
from studio.dataset.records import Corners

# Control characters, noncharacters, and the surrogates that stand for undecodable bytes.
NON_PRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A normalised box may extend past 1, and no box in pixels ends this close to the origin.
MAX_NORMALISED_COORDINATE = 2
UNBOUNDED = 2**31 - 1  # a frame number after the end of any clip
ANY_CLASS = ""  # of an ignore region, until `expand_ignore_regions` replaces it
_NUMBER_PATTERN = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan)", re.ASCII | re.IGNORECASE)
_DECIMAL_COMMA_ROW = re.compile(r"[^,\s]+(?:,\d+)?(?:\s+[^,\s]+(?:,\d+)?){3,}")
_DELIMITER_PATTERN = re.compile(r"[,;]\s*|\s+(?:[,;]\s*)?")
_COMMENT_PATTERN = re.compile(r"#(?![A-Z]{1,5}[/!?]).*")  # but not a spreadsheet's `#N/A` or `#REF!`
_MISSING_VALUE_PATTERN = re.compile(r"none|null|#?n/?a|-+|\[\]", re.IGNORECASE)
_COORDINATE_HEADING = re.compile(r"[xyzt]\d?|[xy]_?m(?:in|ax)|c[xy]|(?:time|lat|lon)\w*")
_WIDTH_HEADING = re.compile(r"width|(?<![a-z])(?:bb|b?box)?w(?![a-z])")
_CENTRE_HEADING = re.compile(r"cent(?:er|re)|(?<![a-z])(?:c_?x|x_?c)(?![a-z])")

TextRow = tuple[str, list[str]]  # the location and the cells


@dataclass(frozen=True)
class ImportProblem:
    """A problem at `location` (a line or entry) of `file`, which is `harmless` if no object lost its box."""

    file: str
    location: str
    cause: str
    harmless: bool = False

    def to_dict(self) -> dict[str, object]:
        return {"file": self.file, "place": self.location, "cause": self.cause, "harmless": self.harmless}

    def __str__(self) -> str:
        return NON_PRINTABLE_PATTERN.sub(
            "?", f"{self.file}{f' {self.location}' if self.location else ''}: {self.cause}"
        )


class UnnamedClass(str):
    """A class id for which the dataset gives no name."""


DEFAULT_CLASS = UnnamedClass("object")


class ParsedBox(NamedTuple):
    class_name: str
    corners: Corners
    location: str
    ignored: bool = False
    track: str | None = None
    payload: str | None = None
    range_m: float | None = None


@dataclass(slots=True)
class ImageAnnotations:
    """The boxes that the file at `label_path` gives for one image.

    `candidate_images` are the images that match `image_reference`; a valid file matches exactly one. Corners
    are in pixels, or fractions of the image size if `is_normalised`. `declared_size` is the image's width and
    height according to the label file, which may also declare its `split`, and its `clip_position`: the
    name of its clip and its frame index.
    """

    label_path: str
    image_reference: str
    candidate_images: Sequence[str]
    boxes: list[ParsedBox] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    is_normalised: bool = False
    declared_size: tuple[float, float] | None = None
    is_multi_image_file: bool = False  # if so, the file name may denote the split
    pixel_origin: int = 0  # the index of the first pixel; with 1, the max corner is inclusive
    is_studio_export: bool = False
    split: str | None = None
    clip_position: tuple[str, int] | None = None

    def add_problem(self, location: str, cause: object, harmless: bool = False) -> None:
        self.problems.append(ImportProblem(self.label_path, location, str(cause), harmless))

    def skip_shape_without_area(self, location: str, shape_type: str) -> None:
        self.add_problem(location, f"'{shape_type}' marks no area, so it gives no box", harmless=True)


class TrackSpan(NamedTuple):
    """The frames between two keyframes of a track, over which `start_box` moves linearly to `end_corners`."""

    start_number: int
    end_number: int
    start_box: ParsedBox
    end_corners: Corners


@dataclass
class ClipAnnotations:
    """The boxes that the file at `label_path` gives for a video, or for a directory of frames.

    `frames` is keyed by frame number, and `first_number` is that of the clip's first frame. A frame in
    `exhaustive_numbers` is background unless it has a box. `clip_names` are the stems or directory names that
    the label file gives for the clip, best first. `declared_length` is the frame count and the duration in
    seconds, if the numbers may be at another frame rate than the video's. `image_number_offset` is added to
    a frame number to get the number in an image's file name. If each line is a frame, `empty_line_locations`
    has the lines without a row by frame number; only the clip's length shows whether they are frames.
    """

    label_path: str
    first_number: int = 0
    clip_names: Sequence[str] = ()
    frames: dict[int, ImageAnnotations] = field(default_factory=dict)
    spans: list[TrackSpan] = field(default_factory=list)
    exhaustive_numbers: range = range(0)
    is_normalised: bool = False
    declared_size: tuple[float, float] | None = None
    declared_length: tuple[float, float] | None = None
    may_label_any_clip: bool = False  # if so, it labels the only clip beside it, whatever their names
    image_number_offset: int = 0
    image_origin: int | None = None  # the number in the first frame's file name, if it is not `first_number`
    split: str | None = None
    empty_line_locations: dict[int, str] = field(default_factory=dict)

    def get_frame(self, number: int) -> ImageAnnotations:
        """Return the annotations of frame `number`, which are added if it has none."""
        if (annotations := self.frames.get(number)) is None:
            annotations = self.frames[number] = ImageAnnotations(
                self.label_path,
                "",
                (),
                is_normalised=self.is_normalised,
                declared_size=self.declared_size,
                is_multi_image_file=True,
                split=self.split,
            )
        return annotations


@dataclass
class ParsedLabels:
    """The output of one label parser.

    `class_names` lists all declared classes, with or without boxes. `orphan_files` lists the label files that
    match no image. An import adds the frames of `clips` to `annotations`, and counts their videos in
    `attached_video_count`.
    """

    format: str
    annotations: list[ImageAnnotations] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    orphan_files: list[str] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    clips: list[ClipAnnotations] = field(default_factory=list)
    attached_video_count: int = 0

    def add_orphan_file(self, path: str) -> None:
        self.orphan_files.append(path)
        self.problems.append(ImportProblem(path, "", "there is no image of this name", harmless=True))

    def add_frame_rows(
        self,
        clip: ClipAnnotations,
        rows: Iterable[TextRow],
        parse_boxes: Callable[[list[str], str], list[ParsedBox]],
    ) -> None:
        """Add `parse_boxes(cells, location)` of each row to the frame of `clip` that its first cell numbers.

        A row that cannot be parsed is recorded as a problem.
        """
        for location, cells in rows:
            try:
                annotations = clip.get_frame(parse_integer(cells[0], "the frame number"))
            except ParseError as error:
                self.problems.append(ImportProblem(clip.label_path, location, str(error)))
                continue
            try:
                annotations.boxes += parse_boxes(cells, location)
            except ParseError as error:
                annotations.add_problem(location, error)


def split_rows(text: str) -> Iterator[TextRow]:
    """Yield the rows of the numeric table `text`, without blank lines, comments and a header or title."""
    header_lines, lines = split_header(text)
    for line_number, line in enumerate(lines, start=len(header_lines) + 1):
        if cells := split_cells(line):
            yield f"line {line_number}", cells


def split_header(text: str) -> tuple[list[str], list[str]]:
    """Return the lines of the numeric table `text` up to the end of its header or title, and the rest."""
    # Python's csv module writes this line ending on Windows, if the file is opened without `newline=""`.
    lines, header_line_count = text.replace("\r\r\n", "\n").splitlines(), 0
    for line_number, line in enumerate(lines, start=1):
        if _is_data_row(cells := split_cells(line)):
            break
        if cells or "#" in line:
            header_line_count = line_number
    return lines[:header_line_count], lines[header_line_count:]


def _is_data_row(cells: list[str]) -> bool:
    if not cells or _is_column_numbering(cells):
        return False
    return (
        is_number(cells[0])
        or 2 * sum(map(is_number, cells)) > len(cells)
        or all(map(_MISSING_VALUE_PATTERN.fullmatch, cells))
    )


def _is_column_numbering(cells: list[str]) -> bool:
    """Return whether `cells` are 0, 1, 2, 3 and so on: pandas' header for columns without names."""
    return len(cells) > 3 and all(cell == str(index) for index, cell in enumerate(cells))


def split_cells(line: str) -> list[str]:
    """Return the cells of `line`, which are separated by whitespace, commas or semicolons.

    A comma is a decimal separator in a line that has one of the other delimiters between all of its cells.
    """
    if "#" in line:
        line = _COMMENT_PATTERN.sub("", line)
    line = line.replace('"', "").rstrip(",; \t").lstrip()
    if "," in line and (";" in line or _DECIMAL_COMMA_ROW.fullmatch(line)):
        line = line.replace(",", ".")
    return _DELIMITER_PATTERN.split(line) if line else []


def check_box_headings(text: str, x_index: int) -> None:
    """Raise `ParseError` if the numeric table `text` has a header without `x y w h` from column `x_index`."""
    header_lines, lines = split_header(text)
    header = "".join(header_lines[-1:]).lstrip("# \t").rstrip(",; \t").lower()
    delimiter = next((delimiter for delimiter in ";,\t" if delimiter in header), None)
    headings = [heading.strip(' "') for heading in header.split(delimiter)]
    column_count = len(next(filter(None, map(split_cells, lines)), ()))
    is_title = not (delimiter or any(map(_COORDINATE_HEADING.fullmatch, headings)))
    if is_title or _is_column_numbering(headings) or not len(headings) == column_count >= x_index + 4:
        return
    if _CENTRE_HEADING.search(headings[x_index]) or not _WIDTH_HEADING.search(headings[x_index + 2]):
        names = ", ".join(heading[:30] for heading in headings[x_index : x_index + 4])
        raise ParseError(f"its columns are {names}, not the left, top, width and height of a box")


def is_number(text: str) -> bool:
    return bool(_NUMBER_PATTERN.fullmatch(text))


def parse_number(value: object, field_name: str) -> float:
    """Return `value` as a finite float, or raise a `ParseError` that names `field_name`.

    A decimal comma is accepted unless it could be a thousands separator.
    """
    text = str(value).strip()
    integer_part, comma, fraction = text.partition(",")
    if comma and len(fraction) == 3 and integer_part.lstrip("-") != "0":
        raise ParseError(f"{field_name} is '{text}', which could mean two numbers; use a decimal point")
    try:
        if math.isfinite(number := float(text.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise ParseError(
        f"{field_name} is missing" if value in (None, "") else f"{field_name} is '{text[:30]}', not a number"
    )


def parse_integer(value: object, field_name: str) -> int:
    """Return `value` as a non-negative integer, or raise a `ParseError` that names `field_name`."""
    if not (number := parse_number(value, field_name)).is_integer() or not 0 <= number < UNBOUNDED:
        raise ParseError(f"{field_name} is {number:g}, not an integer from 0 to {UNBOUNDED - 1:,}")
    return int(number)


def parse_xywh(values: Iterable[object]) -> Corners:
    """Return the corners of the box whose `values` are its left, top, width and height."""
    x, y, width, height = map(parse_number, values, ("x", "y", "the width", "the height"))
    return x, y, x + width, y + height


def parse_track(value: object) -> str | None:
    """Return the track id `value` as text, or None if it is missing or -1, which means no track."""
    if value is None:
        return None
    text = NON_PRINTABLE_PATTERN.sub("", str(value)).strip()[:200]
    if not text.isdecimal() and is_number(text) and float(text).is_integer():
        text = str(int(float(text)))
    return None if text in ("", "-1") else text


def reject_detections(confidences: Iterable[str]) -> None:
    """Raise `ParseError` if `confidences` has a fraction. In labels, that column is a flag."""
    if any(is_number(text) and float(text) % 1 for text in confidences):
        raise ParseError("it has confidences, so it holds a detector's results, not labels")


def expand_ignore_regions(all_annotations: Collection[ImageAnnotations], fallback_class: str) -> None:
    """Replace each box of `ANY_CLASS` with an ignored box of each class that occurs in `all_annotations`."""
    class_names = dict.fromkeys(
        box.class_name for annotations in all_annotations for box in annotations.boxes
    )
    if ANY_CLASS not in class_names:
        return
    del class_names[ANY_CLASS]
    for annotations in all_annotations:
        regions = [box for box in annotations.boxes if box.class_name == ANY_CLASS]
        annotations.boxes = [box for box in annotations.boxes if box.class_name != ANY_CLASS] + [
            region._replace(class_name=class_name, ignored=True, track=None)
            for region in regions
            for class_name in class_names or [fallback_class]
        ]


def parse_image_size(width: object, height: object) -> tuple[float, float] | None:
    """Return `width` and `height` as floats, or None if either is missing, invalid or not positive."""
    try:
        size = parse_number(width, "width"), parse_number(height, "height")
    except ParseError:
        return None
    return size if min(size) > 0 else None


def parse_class_name(value: object) -> str:
    """Return `value` as text, with whitespace collapsed and non-printable characters removed."""
    name = " ".join(NON_PRINTABLE_PATTERN.sub(" ", str("" if value is None else value)).split())
    if not name:
        raise ParseError("it has no class")
    if len(name) > 200:
        raise ParseError("its class name is longer than 200 characters")
    return name


def is_probably_normalised(corners: Corners) -> bool:
    return max(corners) <= MAX_NORMALISED_COORDINATE and any(value % 1 for value in corners)


def parse_polygon_bounds(coordinates: Iterable[object]) -> Corners:
    """Return the bounding box of a polygon whose `coordinates` alternate between x and y."""
    values = [parse_number(value, "a coordinate") for value in coordinates]
    if len(values) < 4 or len(values) % 2:
        raise ParseError(f"its polygon has {len(values)} coordinates")
    xs, ys = values[0::2], values[1::2]
    return min(xs), min(ys), max(xs), max(ys)
