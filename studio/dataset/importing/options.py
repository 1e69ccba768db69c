"""The options of an import, which are stored with its source for the next import."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from studio.dataset.database.imports import get_declared_splits
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import Source, get_source_details
from studio.dataset.importing.scan import DatasetScan
from studio.dataset.media.suffixes import VIDEO_SUFFIXES
from studio.dataset.records import SPLITS
from studio.dataset.verification import is_linked
from studio.errors import StudioError

AUTOMATIC_SPLITS, DECLARED_SPLITS = "auto", "own"
_PERSISTED_FIELDS = ("split", "link", "missing", "stride")


@dataclass(frozen=True)
class ImportOptions:
    """The options of a dataset import.

    `split` overrides the dataset's declared splits. `missing` is "background" or "unlabelled", and applies to
    images without a label file. A field that is None takes its value from the source's previous import, or
    the default if there was none.
    """

    name: str | None = None
    split: str | None = None
    mapping: Mapping[str, str] = field(default_factory=dict)
    link: bool | None = None
    missing: str | None = None
    stride: int | None = None

    def __post_init__(self) -> None:
        for option_name, value, allowed_values in (
            ("split", self.split, (*SPLITS, AUTOMATIC_SPLITS, DECLARED_SPLITS)),
            ("meaning for missing labels", self.missing, ("background", "unlabelled")),
        ):
            if value is not None and value not in allowed_values:
                raise StudioError(
                    f"'{value}' is not a {option_name}. Choose from: {', '.join(allowed_values)}."
                )
        if self.stride is not None and self.stride < 1:
            raise StudioError(f"The stride must be at least 1, not {self.stride}.")

    def get_persisted_values(self) -> dict[str, Any]:
        return {name: value for name in _PERSISTED_FIELDS if (value := getattr(self, name)) is not None}

    def apply_defaults(self, previous: "ImportOptions") -> "ImportOptions":
        return replace(self, **previous.get_persisted_values() | self.get_persisted_values())


def load_options(project: Project, source: Source | None, scan: DatasetScan) -> ImportOptions:
    """Return the options of the previous import of `source`, or the defaults if `source` is None."""
    if source is None:
        return ImportOptions()
    details = get_source_details(project, source)
    values = details["options"] if "options" in details else _infer_options(project, source, scan)
    return ImportOptions(source.name, mapping=details.get("mapping", {}), **values)


def _infer_options(project: Project, source: Source, scan: DatasetScan) -> dict[str, Any]:
    """Return the import options of `source` as a dict, inferred from its stored rows and `scan`.

    This is needed because database formats 1 to 4 stored only the class mapping.
    """
    images = {image.name: image for image in project.images(Selection(sources=(source.name,)))}
    reimported_images = [scanned_image for scanned_image in scan.images if scanned_image.name in images]
    values: dict[str, Any] = {"link": any(map(is_linked, images.values())) or None}

    stored_splits = get_declared_splits(project, source)
    scanned_splits = {scanned_image.split or "" for scanned_image in reimported_images} or {""}
    if len(stored_splits) == 1 and not stored_splits <= scanned_splits <= stored_splits:
        values["split"] = stored_splits.pop() or AUTOMATIC_SPLITS

    unlabelled_names = [
        scanned_image.name for scanned_image in reimported_images if scanned_image.boxes is None
    ]
    boxes = project.get_boxes_by_image(images[name].id for name in unlabelled_names)
    statuses = {images[name].status for name in unlabelled_names if not boxes[images[name].id]}
    if "unlabelled" in statuses and scan.missing_label_policy == "background":
        values["missing"] = "unlabelled"
    elif "unreviewed" in statuses and "unlabelled" not in statuses and not scan.orphan_files:
        values["missing"] = "background" if scan.missing_label_policy != "background" else None

    frame_numbers = [
        int(number)
        for name in images
        if os.path.splitext(name.rpartition("/")[0])[1].lower() in VIDEO_SUFFIXES
        and (number := name.removesuffix(".jpg").rpartition("_")[2]).isdecimal()
    ]
    return values | {"stride": math.gcd(*frame_numbers) or None}
