"""Selection of the regions of train images that become the backgrounds of hard examples."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_centre, expand_corners
from studio.dataset.database.project import Project
from studio.dataset.media.images import ImageArray, read_image
from studio.dataset.records import Image
from studio.jobs import Job
from studio.models.thresholds import Thresholds
from studio.workflows.hard_examples.errors import SplitErrors

MAX_BACKGROUNDS = 192
MAX_FALSE_ALARMS, MAX_MISSES, MAX_REGIONS_PER_IMAGE = 96, 48, 3
# A model rarely errs on the images that it was trained on, so its near misses count too.
MIN_CONFIDENCE_FACTOR = 0.4
MAX_VAL_ERRORS, CANDIDATES_PER_IMAGE = 100, 6
MAX_ERASED_FRACTION = 0.2
MIN_CLUTTER_DETAIL = 2.5  # the mean absolute high-pass response, in grey levels
_PATCH_PX = 96
_ERASE_MARGIN_PX, _ERASE_MARGIN_FRACTION = 4, 0.12

Descriptor = NDArray[np.float64]


@dataclass(frozen=True)
class Region:
    """The surroundings of the point `centre` in `image`."""

    image: Image
    centre: complex


def describe_regions(
    project: Project, errors: SplitErrors, regions: Sequence[Region], job: Job
) -> Descriptor:
    """Return one row per region: the log detail, the brightness and the colour of its scenery.

    The columns are scaled so that the Euclidean distance compares backgrounds.
    """
    descriptors = np.zeros((len(regions), 4))
    for index, pixels in _read_images(project, regions, "Comparing backgrounds", job):
        patch, mask = _crop_region(pixels, errors, regions[index], _PATCH_PX)
        grey, is_scenery = cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY), cv2.bitwise_not(mask)
        if is_scenery.any():
            detail = cv2.mean(cv2.absdiff(cv2.blur(grey, (2, 2)), cv2.blur(grey, (9, 9))), is_scenery)[0]
            colour = cv2.mean(cv2.cvtColor(patch, cv2.COLOR_BGR2LAB), is_scenery)[:3]
            descriptors[index] = math.log1p(detail), *np.divide(colour, (60, 25, 25))
    return descriptors


def get_clutter_fraction(descriptors: Descriptor) -> float:
    return float((descriptors[:, 0] > math.log1p(MIN_CLUTTER_DETAIL)).mean())


def select_regions(
    project: Project, train: SplitErrors, val_descriptors: Descriptor, rng: np.random.Generator, job: Job
) -> list[Region]:
    """Return regions of `train`: its false alarms, its misses, and the most similar to `val_descriptors`."""
    images, min_confidence = (
        train.get_images_by_id(),
        MIN_CONFIDENCE_FACTOR * train.evaluation.thresholds.minimum,
    )
    false_alarms = [
        Region(images[error.image_id], box_centre(error.corners))
        for error in train.list_false_alarms(Thresholds(default=min_confidence))
    ]
    misses = [Region(image, box_centre(box.corners)) for image, box in train.list_misses()]
    regions = _limit_regions(false_alarms, MAX_FALSE_ALARMS)
    regions += _limit_regions([misses[index] for index in rng.permutation(len(misses))], MAX_MISSES)
    candidates = [
        Region(image, complex(*rng.uniform(0, (image.width, image.height))))
        for image in images.values()
        for _ in range(CANDIDATES_PER_IMAGE)
    ]
    descriptors = describe_regions(project, train, candidates, job)
    for descriptor in islice(cycle(val_descriptors), min(MAX_BACKGROUNDS - len(regions), len(images))):
        nearest_index = np.linalg.norm(descriptors - descriptor, axis=1).argmin()
        regions.append(candidates[nearest_index])
        descriptors[nearest_index] = np.inf
    return regions


def extract_backgrounds(
    project: Project, train: SplitErrors, regions: Sequence[Region], side_px: int, job: Job
) -> Iterator[ImageArray]:
    """Yield a square of up to `side_px` for each of `regions`, with its targets erased by inpainting.

    A square is omitted if targets cover more than `MAX_ERASED_FRACTION` of it.
    """
    for index, pixels in _read_images(project, regions, "Extracting backgrounds", job):
        tile, mask = _crop_region(pixels, train, regions[index], side_px)
        if np.count_nonzero(mask) <= MAX_ERASED_FRACTION * mask.size:
            yield np.asarray(cv2.inpaint(tile, mask, 3, cv2.INPAINT_TELEA), np.uint8)


def _limit_regions(regions: Sequence[Region], max_count: int) -> list[Region]:
    """Return the first `max_count` of `regions`, with at most `MAX_REGIONS_PER_IMAGE` from one image."""
    counts, kept_regions = Counter[int](), []
    for region in regions:
        counts[region.image.id] += 1
        if counts[region.image.id] <= MAX_REGIONS_PER_IMAGE:
            kept_regions.append(region)
    return kept_regions[:max_count]


def _read_images(
    project: Project, regions: Sequence[Region], stage: str, job: Job
) -> Iterator[tuple[int, ImageArray]]:
    """Yield the index of each of `regions` with the pixels of its image, which is decoded once."""
    indices_by_image = defaultdict(list)
    for index, region in enumerate(regions):
        indices_by_image[region.image.id].append(index)
    for image_index, indices in enumerate(indices_by_image.values()):
        job.raise_if_stopping()
        job.report_image_progress(stage, image_index, len(indices_by_image))
        pixels = read_image(project.file_of(regions[indices[0]].image))
        yield from ((index, pixels) for index in indices)


def _crop_region(
    pixels: ImageArray, errors: SplitErrors, region: Region, side_px: int
) -> tuple[ImageArray, ImageArray]:
    """Return the square of up to `side_px` nearest to `region`, and the mask of the boxes in it."""
    height, width = pixels.shape[:2]
    side_px = min(side_px, width, height)
    left, top = (
        round(min(max(position - side_px / 2, 0), limit - side_px))
        for position, limit in ((region.centre.real, width), (region.centre.imag, height))
    )
    mask = np.zeros((side_px, side_px), np.uint8)
    for box in errors.snapshot.boxes[region.image.id]:
        corners = expand_corners(box.corners, _ERASE_MARGIN_PX + _ERASE_MARGIN_FRACTION * box.size)
        x1, y1, x2, y2 = (round(value) for value in np.subtract(corners, (left, top) * 2))
        cv2.rectangle(mask, (x1, y1), (x2, y2), (255,), cv2.FILLED)
    return pixels[top : top + side_px, left : left + side_px], mask
