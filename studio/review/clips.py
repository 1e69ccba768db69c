"""The frames of a clip, and the time between them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median

import cv2
import numpy as np

from studio.dataset.database.project import Project
from studio.dataset.database.review import find_adjacent_ids
from studio.dataset.linking import get_frame_number
from studio.dataset.media.images import ImageArray, read_image
from studio.dataset.records import Image
from studio.errors import StudioError

ASSUMED_FRAME_RATE = 30  # of a clip whose frames have numbers but no times
MAX_ASSUMED_INTERVAL_S = 2.0  # the numbers may be timestamps, or arbitrary
MIN_VIDEO_FRAME_COUNT, MIN_FRAME_CORRELATION = 8, 0.6
_BATCH_SIZE, _SAMPLE_COUNT = 32, 5


def get_interval_s(first: Image, second: Image) -> float:
    """Return the time between the frames `first` and `second` of one clip. It is always positive."""
    if first.time_s is not None and second.time_s is not None and first.time_s != second.time_s:
        return abs(second.time_s - first.time_s)
    frame_count = max(abs(get_frame_number(second) - get_frame_number(first)), 1)
    return min(frame_count / ASSUMED_FRAME_RATE, MAX_ASSUMED_INTERVAL_S)


def is_video(project: Project, images: Sequence[Image]) -> bool:
    """Return whether `images`, which are of one sequence and camera, are frames rather than photographs."""
    if len(images) < MIN_VIDEO_FRAME_COUNT or len({(image.width, image.height) for image in images}) > 1:
        return False
    if all(image.time_s is not None for image in images):
        return True
    correlations = []
    for index in sorted(
        {(len(images) - 2) * sample // (_SAMPLE_COUNT - 1) for sample in range(_SAMPLE_COUNT)}
    ):
        if (first := read_frame(project, images[index])).size and (
            second := read_frame(project, images[index + 1])
        ).size:
            correlations.append(_correlate_details(first, second))
    return bool(correlations) and median(correlations) >= MIN_FRAME_CORRELATION


def _correlate_details(first: ImageArray, second: ImageArray) -> float:
    """Return the correlation of two images, without the gradient of the sky that all outdoor images share."""
    details = []
    for image in (first, second):
        thumbnail = cv2.resize(image, (48, 48), interpolation=cv2.INTER_AREA).astype(np.float32)
        details.append(thumbnail - cv2.blur(thumbnail, (15, 15)))
    return float(cv2.matchTemplate(details[0], details[1], cv2.TM_CCORR_NORMED)[0, 0])


def read_frame(project: Project, image: Image) -> ImageArray:
    """Return the pixels of `image`, or an empty array if its file is missing, damaged or resized."""
    with suppress(StudioError, OSError):
        if (pixels := read_image(project.file_of(image))).shape[:2] == (image.height, image.width):
            return pixels
    return np.empty(0, np.uint8)


def iterate_frames(project: Project, image: Image, direction: int) -> Iterator[tuple[float, Image]]:
    """Yield (seconds since the previous one, frame) for the frames after `image` in `direction` (1 or -1)."""
    while frames := project.list_images_by_id(find_adjacent_ids(project, image, direction * _BATCH_SIZE)):
        for frame in frames[::direction]:
            yield get_interval_s(image, frame), frame
            image = frame
