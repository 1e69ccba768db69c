"""CVAT's XML, for images and for the frames of a video."""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex, parse_split_name
from studio.dataset.formats.parsing import (
    ClipAnnotations,
    ImageAnnotations,
    ParsedBox,
    ParsedLabels,
    TrackSpan,
    parse_class_name,
    parse_image_size,
    parse_integer,
    parse_number,
    parse_polygon_bounds,
    parse_track,
)
from studio.dataset.formats.writing import ExportEntry, format_number, group_by_clip
from studio.dataset.records import SPLITS, Box, Corners

DIRECTORIES = list(SPLITS)
FORMAT_NAME = "CVAT"
_SHAPES_WITHOUT_AREA = ("polyline", "points", "skeleton", "tag")
_IGNORED_ATTRIBUTE = (
    "<attributes><attribute><name>ignored</name><mutable>True</mutable><input_type>checkbox</input_type>"
    "<default_value>false</default_value><values>false</values></attribute></attributes>"
)


def get_image_path(entry: ExportEntry) -> str:
    return f"{entry.split}/{entry.clip_name}/images/frame_{entry.frame_index:06d}{entry.suffix}"


def generate_label_files(
    entries: Sequence[ExportEntry], classes: Mapping[int, str]
) -> Iterable[tuple[str, str]]:
    labels = "".join(
        f"        <label><name>{escape(name)}</name><type>rectangle</type>{_IGNORED_ATTRIBUTE}</label>\n"
        for name in classes.values()
    )
    for frames in group_by_clip(entries):
        first = frames[0]
        size = f"<width>{first.width}</width><height>{first.height}</height>"
        meta = (
            f"  <meta>\n    <task>\n      <name>{escape(first.clip_name)}</name>\n"
            f"      <size>{len(frames)}</size>\n      <mode>interpolation</mode>\n"
            f"      <subset>{first.split}</subset>\n"
            f"      <start_frame>0</start_frame>\n      <stop_frame>{len(frames) - 1}</stop_frame>\n"
            f"      <original_size>{size}</original_size>\n"
            f"      <labels>\n{labels}      </labels>\n    </task>\n  </meta>\n"
        )
        yield (
            f"{first.split}/{first.clip_name}/annotations.xml",
            '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n'
            f"{meta}{''.join(_format_tracks(frames, classes))}</annotations>\n",
        )


def _format_tracks(frames: Sequence[ExportEntry], classes: Mapping[int, str]) -> Iterator[str]:
    """Yield the XML lines of the tracks in `frames`. A CVAT track has one class, so a mixed one is split."""
    tracks: dict[tuple[int, int], dict[int, Box]] = defaultdict(dict)
    for entry in frames:
        for box, track_id in zip(entry.boxes, entry.track_ids, strict=True):
            tracks[track_id, box.class_id][entry.frame_index] = box
    for number, ((_, class_id), boxes) in enumerate(tracks.items()):
        yield f'  <track id="{number}" label={quoteattr(classes[class_id])} source="manual">\n'
        for index, box in boxes.items():
            yield _format_shape(box, index, is_outside=False)
            if index + 1 not in boxes and index + 1 < len(frames):  # CVAT would interpolate or hold the box
                yield _format_shape(box, index + 1, is_outside=True)
        yield "  </track>\n"


def _format_shape(box: Box, frame_index: int, is_outside: bool) -> str:
    x1, y1, x2, y2 = map(format_number, box.corners)
    return (
        f'    <box frame="{frame_index}" keyframe="1" outside="{is_outside:d}" occluded="0" '
        f'xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}" z_order="0">'
        f'<attribute name="ignored">{str(box.ignored).lower()}</attribute></box>\n'
    )


def matches_format(root: Element) -> bool:
    return root.tag == "annotations"


def parse_labels(path: str, root: Element, file_index: FileIndex, paired_images: list[str]) -> ParsedLabels:
    parsed_labels = ParsedLabels(FORMAT_NAME)
    names = (name.text for name in root.iterfind("meta/*/labels/label/name"))
    parsed_labels.class_names = [parse_class_name(name) for name in names if name and name.strip()]
    for image in root.iterfind("image"):
        name, size = image.get("name", ""), parse_image_size(image.get("width"), image.get("height"))
        parsed_labels.annotations.append(
            annotations := ImageAnnotations(
                path,
                name,
                file_index.resolve_subset_reference(path, image.get("subset", ""), name),
                declared_size=size,
                is_multi_image_file=True,
                split=parse_split_name(image.get("subset", "")),
            )
        )
        for number, shape in enumerate(image, start=1):
            _add_shape(annotations, shape, shape.get("label"), f"image {name}, shape {number}")
    if root.find("track") is not None or not parsed_labels.annotations:
        parsed_labels.clips = _parse_clips(path, root)
    return parsed_labels


def _parse_clips(path: str, root: Element) -> list[ClipAnnotations]:
    """Return the annotations of each task in `root`, which is the export of a project, a task or a job."""
    project_tasks = root.findall("meta/project/tasks/task")
    tasks = project_tasks or [*root.findall("meta/task"), *root.findall("meta/job"), Element("task")][:1]
    indices_by_id = {task.findtext("id"): index for index, task in enumerate(tasks)}
    indices_by_subset = defaultdict(list)
    for index, task in enumerate(tasks):
        indices_by_subset[task.findtext("subset") or "default"].append(index)
    tracks_by_task: list[list[Element]] = [[] for _ in tasks]
    for track in root.iterfind("track"):
        indices = [0] if len(tasks) == 1 else indices_by_subset.get(track.get("subset") or "default", [])
        if (task_index := indices_by_id.get(track.get("task_id", ""))) is None and len(indices) != 1:
            raise ParseError(f"track {track.get('id')} has no task_id of one of its {len(tasks)} tasks")
        tracks_by_task[indices[0] if task_index is None else task_index].append(track)

    clips, next_offsets = [], Counter[str]()
    for task, tracks in zip(tasks, tracks_by_task, strict=True):
        subset = (task.findtext("subset") or "default") if project_tasks else ""
        source = (task.findtext("source") or root.findtext("meta/source") or "").strip()
        names = [posixpath.splitext(posixpath.basename(source))[0], task.findtext("name") or "", subset]
        sizes = [*task.findall("original_size"), *root.findall("meta/original_size"), Element("")]
        clip = ClipAnnotations(
            path,
            clip_names=list(filter(None, names)),
            exhaustive_numbers=_parse_frame_numbers(task),
            declared_size=parse_image_size(sizes[0].findtext("width"), sizes[0].findtext("height")),
            may_label_any_clip=len(tasks) == 1,
            image_number_offset=next_offsets[subset],
            split=parse_split_name(subset),
        )
        # A project numbers the frames of a subset's tasks consecutively.
        numbers = clip.exhaustive_numbers
        next_offsets[subset] += numbers.start + numbers.step * len(numbers)
        min_number = min((_parse_frame_number(shape) for track in tracks for shape in track), default=0)
        for track in tracks:
            _add_track(clip, track, clip.image_number_offset if min_number >= clip.image_number_offset else 0)
        clips.append(clip)
    return [clip for clip in clips if clip.frames or clip.exhaustive_numbers]


def _parse_frame_numbers(task: Element) -> range:
    """Return the numbers of the video's frames that are in `task`, or an empty range if it does not say."""
    start = parse_integer(task.findtext("start_frame") or 0, "start_frame")
    step_match = re.search(r"step\s*=\s*([1-9]\d{0,8})", task.findtext("frame_filter") or "")
    step = int(step_match[1]) if step_match else 1
    if stop := task.findtext("stop_frame"):
        return range(start, parse_integer(stop, "stop_frame") + 1, step)
    return range(start, start + step * parse_integer(task.findtext("size") or 0, "size"), step)


def _parse_frame_number(shape: Element) -> int:
    return parse_integer(shape.get("frame"), "a frame number")


def _add_track(clip: ClipAnnotations, track: Element, number_offset: int) -> None:
    shapes = {_parse_frame_number(shape) - number_offset: shape for shape in track}
    for number, next_number in pairwise([*sorted(shapes), -1]):
        if shapes[number].get("outside") in ("1", "true", "True"):
            if not clip.exhaustive_numbers:
                clip.get_frame(number)
            continue
        location = f"track {track.get('id')}, frame {number + number_offset}"
        box = _add_shape(
            clip.get_frame(number), shapes[number], track.get("label"), location, parse_track(track.get("id"))
        )
        if box and next_number > number + clip.exhaustive_numbers.step:  # a file with keyframes only
            with suppress(ParseError):  # reported at that keyframe
                clip.spans.append(TrackSpan(number, next_number, box, _parse_corners(shapes[next_number])))


def _add_shape(
    annotations: ImageAnnotations,
    shape: Element,
    class_name: str | None,
    location: str,
    track: str | None = None,
) -> ParsedBox | None:
    """Add the box of `shape` to `annotations` and return it, or record a problem and return None."""
    if shape.tag in _SHAPES_WITHOUT_AREA:
        annotations.skip_shape_without_area(location, shape.tag)
        return None
    is_ignored = any(child.get("name") == "ignored" and child.text in ("true", "True") for child in shape)
    try:
        box = ParsedBox(parse_class_name(class_name), _parse_corners(shape), location, is_ignored, track)
    except ParseError as error:
        annotations.add_problem(location, error)
        return None
    annotations.boxes.append(box)
    return box


def _parse_corners(shape: Element) -> Corners:
    """Return the axis-aligned bounding box of the CVAT element `shape`, after applying its rotation."""

    def parse_attributes(*names: str) -> list[float]:
        return [parse_number(shape.get(name), name) for name in names]

    if shape.tag == "polygon":
        return parse_polygon_bounds(re.split("[,;]", shape.get("points", "").strip(" ;")))
    if shape.tag == "mask":
        left, top, width, height = parse_attributes("left", "top", "width", "height")
        return left, top, left + width, top + height
    angle = math.radians(parse_number(shape.get("rotation", 0), "rotation"))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "box":
        x1, y1, x2, y2 = parse_attributes("xtl", "ytl", "xbr", "ybr")
        x, y, rx, ry = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
        half_width, half_height = rx * cos + ry * sin, rx * sin + ry * cos
    elif shape.tag == "ellipse":
        x, y, rx, ry = parse_attributes("cx", "cy", "rx", "ry")
        half_width, half_height = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        raise ParseError(f"a '{shape.tag}' cannot be converted to a box")
    return x - half_width, y - half_height, x + half_width, y + half_height
