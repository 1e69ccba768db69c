"""Selecting the images, crops and classes of an export."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from studio.dataset.boxes import crop_boxes, get_crop_start_range
from studio.dataset.database.selection import Selection
from studio.dataset.exporting.coverage import filter_partial_images
from studio.dataset.formats.writing import ExportEntry
from studio.dataset.mixing import create_mixing_error, sample_in_ratio, validate_real_fraction
from studio.dataset.names import fold_case, sanitize_stem
from studio.dataset.records import DRONE, IMPORTED_SUBSET, Image
from studio.dataset.snapshots import DatasetSnapshot
from studio.errors import StudioError

PAYLOAD_CLASS = "drone_with_payload"
VIDEO_FORMATS = ("mot", "cvat")
MIN_CROP_PX = 32
FIRST_CROP_ID = 1_000_000_001  # above every image id, so results on crops are never scored as frames


@dataclass(frozen=True)
class ExportOptions:
    """The options of a dataset export.

    `real_share` is the fraction of imported images in the train split. `seed` seeds the sampling of crops and
    of the train split. `keep_partial` keeps the images of sources that do not label every exported class.
    """

    format: str = "yolo"
    selection: Selection = field(default_factory=Selection)
    link: bool = False
    drone_only: bool = False
    payload_class: bool = False
    crop_px: int | None = None
    real_share: float | None = None
    seed: int = 0
    keep_partial: bool = False

    def __post_init__(self) -> None:
        if self.crop_px is not None and self.crop_px < MIN_CROP_PX:
            raise StudioError(f"Crops must be at least {MIN_CROP_PX} px, not {self.crop_px}.")
        validate_real_fraction(self.real_share)
        if self.crop_px and self.format in VIDEO_FORMATS:
            raise StudioError(f"{self.format.upper()} holds whole frames. Export crops as YOLO, COCO or VOC.")
        if self.link and self.crop_px:
            raise StudioError("Crops are new images, so they cannot be links. Choose one or the other.")

    def to_dict(self) -> dict[str, object]:
        """Return the options as a JSON-serializable dict, with the keys that the export manifest uses."""
        return {
            "format": self.format,
            "selection": self.selection.to_dict(),
            "link": self.link,
            "drone_only": self.drone_only,
            "payload_class": self.payload_class,
            "crop_px": self.crop_px,
            "real_share": self.real_share,
            "seed": self.seed,
            "keep_partial": self.keep_partial,
        }


@dataclass(slots=True)
class ExportItem:
    """A source image and its `entries`: the full image, or one crop for each of `crop_origins`."""

    image: Image
    entries: list[ExportEntry]
    crop_origins: list[tuple[int, int]] | None = None


def select_images(snapshot: DatasetSnapshot, options: ExportOptions) -> tuple[list[Image], list[str]]:
    """Return the images of `snapshot` that `options` selects, and notes about partly labelled images."""
    images = snapshot.images
    if options.drone_only:
        images = [
            image for image in images if any(box.class_id == DRONE for box in snapshot.get_labels(image))
        ]
        if not images:
            raise StudioError("There are no images to export: none of those selected has a drone.")
    # COCO is the complete record, whose image ids `evaluate` reads back.
    keep_partial = options.keep_partial or options.format == "coco"
    classes = get_exported_classes(snapshot, options)
    images, notes = filter_partial_images(replace(snapshot, images=images), classes, keep_partial)
    if options.real_share is not None:
        images = _mix_train_split(images, options.real_share, options.seed)
    return images, notes


def _mix_train_split(images: list[Image], real_fraction: float, seed: int) -> list[Image]:
    """Return `images` with the train split subsampled so that `real_fraction` of it is imported images.

    The images of other splits are all kept.
    """
    real_images, synthetic_images = (
        [image for image in images if image.split == "train" and (image.subset == IMPORTED_SUBSET) == is_real]
        for is_real in (True, False)
    )
    kept_ids = {image.id for image in sample_in_ratio(real_images, synthetic_images, real_fraction, seed)}
    if not kept_ids:
        raise create_mixing_error(len(real_images), len(synthetic_images), real_fraction)
    return [image for image in images if image.split != "train" or image.id in kept_ids]


def get_exported_classes(snapshot: DatasetSnapshot, options: ExportOptions) -> dict[int, str]:
    classes = {DRONE: snapshot.classes[DRONE]} if options.drone_only else dict(snapshot.classes)
    if options.payload_class and PAYLOAD_CLASS not in classes.values():
        classes[len(classes)] = PAYLOAD_CLASS
    return classes


def build_export_items(
    snapshot: DatasetSnapshot, options: ExportOptions, classes: dict[int, str]
) -> list[ExportItem]:
    payload_id = next((class_id for class_id, name in classes.items() if name == PAYLOAD_CLASS), None)
    items, crop_ids = [], count(FIRST_CROP_ID)
    for image, name in zip(snapshot.images, _assign_unique_names(snapshot.images), strict=True):
        boxes = snapshot.boxes[image.id]
        if options.drone_only:
            boxes = [box for box in boxes if box.class_id == DRONE]
        if options.payload_class and payload_id is not None:
            boxes = [
                replace(box, class_id=payload_id) if box.class_id == DRONE and box.payload else box
                for box in boxes
            ]
        full_entry = ExportEntry(
            image.id, name, image.split or "", image.width, image.height, boxes, image.time_s
        )
        if crop_side := options.crop_px:
            width, height = min(crop_side, image.width), min(crop_side, image.height)
            origins = list(
                _sample_crop_origins(full_entry, width, height, random.Random(f"{options.seed} {name}"))
            )
            crops = [
                ExportEntry(
                    next(crop_ids),
                    f"{full_entry.stem}_x{x}_y{y}.jpg",
                    full_entry.split,
                    width,
                    height,
                    crop_boxes(boxes, x, y, width, height),
                )
                for x, y in origins
            ]
            items.append(ExportItem(image, crops, origins))
        else:
            items.append(ExportItem(image, [full_entry]))
    return items


def _assign_unique_names(images: Sequence[Image]) -> list[str]:
    """Return a unique file name for each of `images`, appending the image id to duplicate stems."""
    stems = [sanitize_stem(image.name.rpartition("/")[2].rpartition(".")[0]) for image in images]
    while len({*map(fold_case, stems)}) < len(stems):
        stem_counts = Counter(map(fold_case, stems))
        stems = [
            f"{stem}-{image.id}" if stem_counts[fold_case(stem)] > 1 else stem
            for stem, image in zip(stems, images, strict=True)
        ]
    return [
        f"{stem}.{image.path.rpartition('.')[2].lower()}" for stem, image in zip(stems, images, strict=True)
    ]


def _sample_crop_origins(
    entry: ExportEntry, width: int, height: int, rng: random.Random
) -> Iterator[tuple[int, int]]:
    """Yield random (x, y) origins of `width` × `height` crops until each box of `entry` has a crop.

    Ignored boxes need no crop. If `entry` has no other boxes, yield one random origin.
    """

    def sample_start(low: float, high: float, crop_side: int, image_side: int) -> int:
        return rng.randint(*get_crop_start_range(low, high, crop_side, image_side))

    uncovered_boxes, seen_origins = [box for box in entry.boxes if not box.ignored], set()
    if not uncovered_boxes:
        yield rng.randint(0, entry.width - width), rng.randint(0, entry.height - height)
    while uncovered_boxes:
        box = uncovered_boxes.pop()
        x, y = (
            sample_start(box.x1, box.x2, width, entry.width),
            sample_start(box.y1, box.y2, height, entry.height),
        )
        uncovered_boxes = [
            other_box
            for other_box in uncovered_boxes
            if not (
                x <= other_box.x1
                and other_box.x2 <= x + width
                and y <= other_box.y1
                and other_box.y2 <= y + height
            )
        ]
        if (x, y) not in seen_origins:
            seen_origins.add((x, y))
            yield x, y
