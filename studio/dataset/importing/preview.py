"""Thumbnails of a scanned dataset's images with their boxes, for the import dialog."""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from studio.dataset.files import ParseError
from studio.dataset.formats.parsing import ParsedBox
from studio.dataset.importing.scan import DatasetScan
from studio.dataset.importing.videos import ScannedVideo
from studio.dataset.media.images import ImageArray
from studio.dataset.media.normalization import read_normalised_image
from studio.dataset.media.video import open_video

MAX_SIDE_PX = 480
MAX_DECODED_FRAMES = 100


@dataclass(frozen=True)
class PreviewImage:
    """A thumbnail of a dataset image, with `boxes` in pixels of the original image of `original_width`."""

    name: str
    thumbnail: ImageArray
    original_width: int
    boxes: list[ParsedBox]


def select_previews(scan: DatasetScan, count: int = 4) -> list[PreviewImage]:
    """Return up to `count` previews of the images in `scan`.

    One image of each class comes first, then evenly spaced images, then a frame of each video.
    """
    candidates = [scanned_image for scanned_image in scan.images if scanned_image.boxes] or scan.images
    first_image_by_class = {
        box.class_name: scanned_image
        for scanned_image in reversed(candidates)
        for box in scanned_image.boxes or ()
    }
    evenly_spaced_images = candidates[:: max(len(candidates) // count, 1)]
    previews = []
    for scanned_image in list(
        {
            scanned_image.name: scanned_image
            for scanned_image in (*first_image_by_class.values(), *evenly_spaced_images)
        }.values()
    )[:count]:
        with suppress(ParseError):  # importing reports it
            previews.append(
                _create_preview(
                    scanned_image.name,
                    read_normalised_image(
                        scan.file_index.get_absolute_path(scanned_image.name),
                        scanned_image.metadata.value_range,
                    ),
                    scanned_image.boxes or [],
                )
            )
    for video in sorted(scan.videos, key=lambda video: not video.is_labelled)[: count - len(previews)]:
        with suppress(ParseError):
            previews.append(_preview_video(scan.file_index.get_absolute_path(video.name), video))
    return previews


def _preview_video(path: str, video: ScannedVideo) -> PreviewImage:
    """Return a preview of the first frame of `video` that has a box, or of its first frame."""
    indices = (index for index, labels in video.labels_by_index.items() if labels.boxes)
    frame_index = min(indices, default=0)
    with open_video(path) as reader:
        # Decoding from the start is exact, and seeking is fast.
        start_s = 0 if frame_index <= MAX_DECODED_FRAMES else (frame_index - 0.5) / video.info.frame_rate
        for frame in reader.iterate_from(start_s):
            if frame.index >= frame_index:
                return _create_preview(video.name, frame.to_bgr(), video.get_labels(frame.index).boxes or [])
    raise ParseError("it ends before its first box")


def _create_preview(name: str, image: ImageArray, boxes: list[ParsedBox]) -> PreviewImage:
    height, width = image.shape[:2]
    scale = min(1, MAX_SIDE_PX / max(width, height))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return PreviewImage(
        name, np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8), width, boxes
    )
