"""MOTChallenge: a text file for each clip, with a row `frame,id,x,y,w,h,flag,class,visibility` for each box.

Frames are numbered from 1. Coordinates are read and written unchanged, as CVAT does. MOT15 has world
coordinates in place of the class and visibility, and VisDrone's clips have that dataset's columns.
"""

import posixpath
from collections.abc import Iterable, Mapping, Sequence

from studio.dataset.files import ParseError, read_text
from studio.dataset.formats import visdrone
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    ANY_CLASS,
    MAX_NORMALISED_COORDINATE,
    UNBOUNDED,
    ClipAnnotations,
    ParsedBox,
    ParsedLabels,
    UnnamedClass,
    check_box_headings,
    expand_ignore_regions,
    is_number,
    parse_class_name,
    parse_integer,
    parse_number,
    parse_track,
    parse_xywh,
    reject_detections,
    split_rows,
)
from studio.dataset.formats.writing import ExportEntry, format_number, group_by_clip
from studio.dataset.records import SPLITS

DIRECTORIES = list(SPLITS)
_DEFAULT_CLASS = UnnamedClass("1")
_DEFAULT_FRAME_RATE = 30
_MIN_COLUMN_COUNT, _MOT15_COLUMN_COUNT = 6, 10


def get_image_path(entry: ExportEntry) -> str:
    return f"{entry.split}/{entry.clip_name}/img1/{entry.frame_index + 1:06d}{entry.suffix}"


def generate_label_files(
    entries: Sequence[ExportEntry], classes: Mapping[int, str]
) -> Iterable[tuple[str, str]]:
    class_numbers = {class_id: number for number, class_id in enumerate(classes, start=1)}
    for frames in group_by_clip(entries):
        first, directory = frames[0], f"{frames[0].split}/{frames[0].clip_name}"
        rows = (
            f"{entry.frame_index + 1},{track_id},"
            f"{','.join(map(format_number, (box.x1, box.y1, box.width, box.height)))},"
            f"{not box.ignored:d},{class_numbers[box.class_id]},"
            f"{format_number(1 if box.visible_fraction is None else box.visible_fraction)}\n"
            for entry in frames
            for box, track_id in zip(entry.boxes, entry.track_ids, strict=True)
        )
        yield f"{directory}/gt/gt.txt", "".join(rows)
        yield f"{directory}/gt/labels.txt", "".join(f"{name}\n" for name in classes.values())
        duration_s = (frames[-1].time_s or 0) - (first.time_s or 0)
        frame_rate = (len(frames) - 1) / duration_s if duration_s > 0 else _DEFAULT_FRAME_RATE
        yield (
            f"{directory}/seqinfo.ini",
            f"[Sequence]\nname={first.clip_name}\nimDir=img1\nframeRate={max(round(frame_rate), 1)}\n"
            f"seqLength={len(frames)}\nimWidth={first.width}\nimHeight={first.height}\nimExt={first.suffix}\n",
        )


def matches_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` are a MOT row. A YOLO polygon, whose values are all fractions, is not."""
    if len(cells) < _MIN_COLUMN_COUNT or not all(map(is_number, cells[: _MIN_COLUMN_COUNT + 1])):
        return False
    frame_number, track_id, *box = map(float, cells[:_MIN_COLUMN_COUNT])
    return frame_number.is_integer() and track_id.is_integer() and max(box) > MAX_NORMALISED_COORDINATE


def parse_labels(path: str, text: str, file_index: FileIndex) -> ParsedLabels:
    if (file_name := posixpath.basename(path).lower()) == "det.txt":
        raise ParseError("it holds the benchmark's public detections, not labels")
    check_box_headings(text, x_index=2)
    rows = list(split_rows(text))
    if not (is_ground_truth := file_name.startswith("gt")):
        reject_detections(cells[6] for _, cells in rows if len(cells) > 6)
    is_visdrone = not is_ground_truth and any(visdrone.matches_row(cells[2:]) for _, cells in rows[:1])
    class_names = [*visdrone.CLASS_NAMES] if is_visdrone else _read_class_names(path, file_index)
    clip = ClipAnnotations(path, first_number=1)
    parsed_labels = ParsedLabels(
        visdrone.FORMAT_NAME if is_visdrone else "MOT", [], class_names, clips=[clip]
    )

    def parse_row(cells: list[str], location: str) -> list[ParsedBox]:
        if len(cells) < _MIN_COLUMN_COUNT:
            raise ParseError(f"it has {len(cells)} values; a box has at least {_MIN_COLUMN_COUNT}")
        if is_visdrone:
            return [visdrone.parse_box(cells[2:], location, parse_track(cells[1]))]
        return [_parse_box(cells, location, class_names)]

    parsed_labels.add_frame_rows(clip, rows, parse_row)
    if 0 in clip.frames:
        clip.first_number = 0
    clip.exhaustive_numbers = range(clip.first_number, UNBOUNDED)
    if not class_names:
        _convert_distractors(clip)
    expand_ignore_regions(clip.frames.values(), class_names[0] if class_names else _DEFAULT_CLASS)
    return parsed_labels


def _read_class_names(path: str, file_index: FileIndex) -> list[str]:
    """Return the names in the `labels.txt` beside `path`, whose first line is class 1."""
    if (list_path := posixpath.join(posixpath.dirname(path), "labels.txt")) not in file_index:
        return []
    try:
        text = read_text(file_index.get_absolute_path(list_path))
        return list(map(parse_class_name, text.strip().splitlines()))
    except ParseError:  # reported with the other class lists
        return []


def _parse_box(cells: list[str], location: str, class_names: list[str]) -> ParsedBox:
    is_ignored = len(cells) > 6 and parse_number(cells[6], "the flag") == 0
    class_text = cells[7] if len(cells) > 7 else "-1"
    # A MOT15 row has world coordinates here, unless the last two are unused.
    if len(cells) == _MOT15_COLUMN_COUNT and is_number(class_text) and cells[9] != "-1":
        class_text = "-1"
    if not is_number(class_text):
        class_name = parse_class_name(class_text)
    elif (number := parse_number(class_text, "the class")) < 0:
        class_name = class_names[0] if len(class_names) == 1 else _DEFAULT_CLASS
    elif not class_names:
        class_name = UnnamedClass(parse_integer(class_text, "the class"))
    elif number in range(1, len(class_names) + 1):
        class_name = class_names[int(number) - 1]
    else:
        raise ParseError(f"class {class_text} is not in labels.txt, whose first line is class 1")
    return ParsedBox(class_name, parse_xywh(cells[2:6]), location, is_ignored, parse_track(cells[1]))


def _convert_distractors(clip: ClipAnnotations) -> None:
    """Turn the boxes of each class id that has only ignored boxes into ignore regions, which need no name."""
    counted_classes = {
        box.class_name for annotations in clip.frames.values() for box in annotations.boxes if not box.ignored
    }
    for annotations in clip.frames.values():
        annotations.boxes = [
            box if box.class_name in counted_classes else box._replace(class_name=ANY_CLASS)
            for box in annotations.boxes
        ]
