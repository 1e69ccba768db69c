"""Choosing one value range for the thermal frames of each clip."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from studio.dataset.files import ParseError
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.importing.clips import identify_frames
from studio.dataset.media.normalization import ImageMetadata, read_value_range
from studio.dataset.media.value_range import ValueRange, share_value_ranges
from studio.jobs import Job


class _NamedImage(Protocol):
    name: str
    metadata: ImageMetadata


def assign_value_ranges(images: Sequence[_NamedImage], file_index: FileIndex, job: Job) -> None:
    """Set `metadata.value_range` of each thermal image in `images`, alike within each sequence."""
    candidates = [image for image in images if image.metadata.is_high_depth]
    frames = identify_frames([image.name for image in candidates])
    sequences: dict[str, list[tuple[_NamedImage, ValueRange]]] = defaultdict(list)
    for index, (image, frame) in enumerate(zip(candidates, frames, strict=True)):
        job.raise_if_stopping()
        job.report_image_progress("Measuring contrast", index, len(candidates))
        with suppress(ParseError):  # reported when the image is converted
            if value_range := read_value_range(file_index.get_absolute_path(image.name)):
                sequences[frame.sequence].append((image, value_range))
    for measured_images in sequences.values():
        shared_ranges = share_value_ranges([value_range for _, value_range in measured_images])
        for (image, _), value_range in zip(measured_images, shared_ranges, strict=True):
            image.metadata = image.metadata._replace(value_range=value_range)
