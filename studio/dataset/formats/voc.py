"""Pascal VOC: an XML file for each image.

Exported corners are 1-based and inclusive, as the VOC devkit defines them, and each file has a marker for it.
Other tools use origin 0 or 1 without recording which, so their corners are imported unchanged.
"""

from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import (
    ImageAnnotations,
    ParsedBox,
    ParsedLabels,
    parse_class_name,
    parse_image_size,
    parse_number,
)
from studio.dataset.formats.writing import ExportEntry
from studio.dataset.records import SPLITS, Box

DIRECTORIES = ["JPEGImages", "Annotations", "ImageSets/Main"]
FORMAT_NAME = "Pascal VOC"
PIXEL_ORIGIN = 1
_ONE_BASED_MARKER = "SimD3 Studio, 1-based"
_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")


def get_image_path(entry: ExportEntry) -> str:
    return f"JPEGImages/{entry.name}"


def generate_label_files(
    entries: Sequence[ExportEntry], classes: Mapping[int, str]
) -> Iterable[tuple[str, str]]:
    for entry in entries:
        size = f"<width>{entry.width}</width><height>{entry.height}</height><depth>3</depth>"
        objects = "".join(_format_object(box, classes[box.class_id], entry) for box in entry.boxes)
        source = f"  <source><annotation>{_ONE_BASED_MARKER}</annotation></source>\n"
        header = f"  <filename>{escape(entry.name)}</filename>\n{source}  <size>{size}</size>\n"
        yield f"Annotations/{entry.stem}.xml", f"<annotation>\n{header}{objects}</annotation>\n"
    for split in SPLITS:
        yield (
            f"ImageSets/Main/{split}.txt",
            "".join(f"{entry.stem}\n" for entry in entries if entry.split == split),
        )
    yield "classes.txt", "".join(f"{name}\n" for name in classes.values())


def _format_object(box: Box, class_name: str, entry: ExportEntry) -> str:
    (x1, x2), (y1, y2) = _round_interval(box.x1, box.x2), _round_interval(box.y1, box.y2)
    corners = x1 + PIXEL_ORIGIN, y1 + PIXEL_ORIGIN, x2, y2
    is_truncated = x1 == 0 or y1 == 0 or x2 == entry.width or y2 == entry.height
    corner_tags = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(_CORNER_TAGS, corners, strict=True))
    return (
        f"  <object>\n    <name>{escape(class_name)}</name>\n    <pose>Unspecified</pose>\n"
        f"    <truncated>{is_truncated:d}</truncated>\n    <difficult>{box.ignored:d}</difficult>\n"
        f"    <bndbox>{corner_tags}</bndbox>\n  </object>\n"
    )


def _round_interval(low: float, high: float) -> tuple[int, int]:
    """Return `low` and `high` rounded to integers.

    If both round to the same integer, return the bounds of the one pixel that contains their midpoint.
    """
    centre = int((low + high) / 2)
    return (round(low), round(high)) if round(low) < round(high) else (centre, centre + 1)


def matches_format(root: Element) -> bool:
    return root.tag == "annotation"


def parse_labels(path: str, root: Element, file_index: FileIndex, paired_images: list[str]) -> ParsedLabels:
    # `filename` is often stale after a rename, so pairing by the label file's stem takes precedence.
    reference = root.findtext("filename") or ""
    annotations = ImageAnnotations(
        path, reference or path, paired_images or file_index.resolve_image_reference(path, reference)
    )
    annotations.declared_size = parse_image_size(root.findtext("size/width"), root.findtext("size/height"))
    if root.findtext("source/annotation") == _ONE_BASED_MARKER:
        annotations.pixel_origin = PIXEL_ORIGIN
    for number, element in enumerate(root.iterfind("object"), start=1):
        location = f"object {number}"
        try:
            x1, y1, x2, y2 = (parse_number(element.findtext(f"bndbox/{tag}"), tag) for tag in _CORNER_TAGS)
            is_difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
            annotations.boxes.append(
                ParsedBox(
                    parse_class_name(element.findtext("name")), (x1, y1, x2, y2), location, is_difficult
                )
            )
        except ParseError as error:
            annotations.add_problem(location, error)
    return ParsedLabels(FORMAT_NAME, [annotations])
