"""Following a target from frame to frame.

Each frame is compared with the previous one, from which the target is erased. Static clutter cancels, so the
box cannot settle on it, while a hovering target still differs. Of the blobs that differ, the one with the
expected position, size and colour continues the track. If none does, or two do, the target is not found.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from studio.dataset.boxes import box_max_side, enclose_boxes, interpolate_corners, scale_corners
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.review.following.background import IDENTITY, ReferenceFrames, Region, Transform, reduce_image
from studio.review.following.blobs import Blob, DifferenceImage, Vector

MAX_BOX_PX = 64  # the frames of a larger target are reduced
MIN_SEARCH_RADIUS_PX, MAX_SEARCH_RADIUS_PX = 40, 320
TIMEOUT_S, MIN_MISS_COUNT = 0.9, 2  # a target is lost when it is missing for both
MAX_WIDENING_S = 0.35
CONFIRMATION_COUNT = 2  # consecutive frames in which a target must be found again
SPEED_FRACTION, ACCELERATION_FRACTION = 0.15, 0.1  # of the image width: standard deviations over 1 s
SMOOTHING_S, SIZE_SMOOTHING_S = 0.15, 0.8
SCENERY_CONTRAST_RATIO = 0.3
MIN_SIGNAL_TO_NOISE, CLEAR_SIGNAL_TO_NOISE = 2.0, 6.0
CUT_OFF_COST = 3.0
MAX_COST, MAX_RECOVERY_COST, MIN_COST_MARGIN = 5.5, 4.0, 1.0  # negative log likelihoods


def follow_box(
    image: ImageArray,
    corners: Corners,
    frames: Iterable[tuple[float, ImageArray]],
    references: Iterable[ImageArray] = (),
) -> Iterator[Corners]:
    """Yield the box of the target at `corners` of `image` in each of `frames`, until it is lost.

    `frames` are (seconds since the previous frame, image) pairs, with the size of `image`. A short absence is
    interpolated. `references` are frames at various times before and after `image`.
    """
    factor = math.ceil(box_max_side(corners) / MAX_BOX_PX)
    follower = _Follower(
        reduce_image(image, factor),
        scale_corners(corners, 1 / factor),
        (reduce_image(reference, factor) for reference in references),
    )
    pending: list[Corners | None] = []
    for interval_s, frame in frames:
        found = follower.find_target(reduce_image(frame, factor), interval_s)
        pending.append(found and scale_corners(found, factor))
        if follower.is_lost:
            return
        if all(pending[-CONFIRMATION_COUNT:]):
            for index, box in enumerate(pending):
                distance, following = next(
                    (offset, later) for offset, later in enumerate(pending[index:]) if later
                )
                yield (corners := box or interpolate_corners(corners, following, 1 / (distance + 1)))
            pending.clear()


class _Follower:
    def __init__(self, image: ImageArray, corners: Corners, references: Iterable[ImageArray]) -> None:
        max_side = box_max_side(corners)
        region = Region.around(corners, 0.15 * max_side + 3, image)
        self._references = ReferenceFrames(image, region, references)
        self._background = self._references.estimate_background()
        region = Region.around(corners, max_side + 16, image)
        background = self._background.render(image, region, IDENTITY)
        difference = DifferenceImage(image, background, region, np.full(2, max_side / 2))
        self._target = target = difference.measure_blob(corners, 0.15 * max_side + 2)
        self._velocity: Vector | None = None
        self._elapsed_s, self._miss_count, self.is_lost = 0.0, 0, target is None
        if target:
            self._mean_size = target.size
            self._is_stationary = self._references.is_scenery(
                image, target.corners, target.contrast, IDENTITY
            )
            # The box keeps the position and the margin that it was drawn with, relative to the blob.
            top_left, bottom_right = np.reshape(corners, (2, 2))
            self._initial_extent, self._initial_sides = target.extent, bottom_right - top_left
            self._initial_offset = (top_left + bottom_right) / 2 - target.centre

    def find_target(self, image: ImageArray, interval_s: float) -> Corners | None:
        """Return the target's box in `image`, which is `interval_s` after the previous frame, or None."""
        if not (target := self._target):
            return None
        self._elapsed_s = elapsed_s = self._elapsed_s + interval_s
        transform = self._background.estimate_camera_motion(image)
        previous_centre = transform[:2] @ (*target.centre, 1)
        step = np.zeros(2) if self._velocity is None else self._velocity * elapsed_s
        centre = previous_centre + step
        # The search does not keep widening for a missing target, or it would find another object.
        duration_s = max(interval_s, min(elapsed_s, MAX_WIDENING_S))
        deviation = self._predict_deviation(target, duration_s, image.shape[1])
        if blob := self._select_blob(image, transform, target, centre, deviation):
            return self._advance(image, transform, target, blob, (blob.centre - previous_centre) / elapsed_s)
        self._miss_count += 1
        has_left = not (0 <= centre[0] < image.shape[1] and 0 <= centre[1] < image.shape[0])
        self.is_lost = has_left or (elapsed_s > TIMEOUT_S and self._miss_count >= MIN_MISS_COUNT)
        return None

    def _select_blob(
        self, image: ImageArray, transform: Transform, target: Blob, centre: Vector, deviation: float
    ) -> Blob | None:
        """Return the only plausible blob around the predicted `centre`, or None if there are none or two."""
        radius = min(max(4 * deviation, MIN_SEARCH_RADIUS_PX), MAX_SEARCH_RADIUS_PX) + 1.5 * target.size
        region = Region.around((centre[0], centre[1], centre[0], centre[1]), radius, image)
        background = self._background.render(image, region, transform)
        difference = DifferenceImage(image, background, region, target.extent)
        blobs = [
            blob
            for blob in difference.find_blobs(centre, 2 * deviation)
            if blob.signal_to_noise >= MIN_SIGNAL_TO_NOISE
        ]
        if not self._is_stationary:  # an error in the background would otherwise be followed for ever
            is_scenery = self._references.is_scenery
            blobs = [blob for blob in blobs if not is_scenery(image, blob.corners, blob.contrast, transform)]
        costs = [
            self._compute_cost(blob, target, math.dist(blob.centre, centre) / deviation) for blob in blobs
        ]
        cost, rival_cost, *_ = *sorted(costs), math.inf, math.inf
        max_cost = MAX_RECOVERY_COST if self._miss_count or self._velocity is None else MAX_COST
        return blobs[costs.index(cost)] if cost <= min(max_cost, rival_cost - MIN_COST_MARGIN) else None

    def _advance(
        self, image: ImageArray, transform: Transform, target: Blob, blob: Blob, velocity: Vector
    ) -> Corners:
        """Update the state with `blob`, which is `target` in `image`, and return its box."""
        weight = 1 - math.exp(-self._elapsed_s / SMOOTHING_S)
        if self._velocity is not None:
            velocity = _blend(self._velocity, velocity, math.sqrt(weight))
        self._velocity, self._target = velocity, (target := _update_target(target, blob, weight))
        self._mean_size += (blob.size - self._mean_size) * (1 - math.exp(-self._elapsed_s / SIZE_SMOOTHING_S))
        self._elapsed_s, self._miss_count = 0, 0
        self._references.advance(transform)
        corners = self._fit_box(target)
        core = enclose_boxes([blob.corners, _get_corners(blob.centre, target.extent)])
        region = Region.around(enclose_boxes([corners, core]), 0.45 * target.size + 4, image)
        max_change = SCENERY_CONTRAST_RATIO * blob.contrast
        self._background = self._background.advance(image, transform, region, core, max_change)
        return corners

    def _predict_deviation(self, target: Blob, duration_s: float, image_width: int) -> float:
        """Return the standard deviation, in pixels, of a prediction of the position `duration_s` ahead."""
        speed_deviation = (
            SPEED_FRACTION * image_width if self._velocity is None else 0.3 * math.hypot(*self._velocity)
        )
        return (
            2
            + 0.25 * target.size
            + speed_deviation * duration_s
            + ACCELERATION_FRACTION * image_width * duration_s**1.5
        )

    def _fit_box(self, target: Blob) -> Corners:
        ratio = target.extent / self._initial_extent
        sides = np.maximum(
            self._initial_sides + target.extent - self._initial_extent,
            self._initial_sides * np.minimum(ratio, 1),
        )
        return _get_corners(target.centre + self._initial_offset * np.minimum(ratio, 1), sides)

    def _compute_cost(self, blob: Blob, target: Blob, deviation_count: float) -> float:
        """Return the cost of taking `blob`, which is `deviation_count` from the prediction, as `target`."""
        # The size is compared with a slow average, so that the blob cannot grow into a passing object.
        size_change = math.log((blob.size + 2) / (self._mean_size + 2)) / (
            0.22 + 0.2 * min(self._elapsed_s, 1)
        )
        contrast_change = math.log(blob.contrast / target.contrast) / 0.6
        # An opaque target keeps its colour on a new background; one of a few pixels keeps its difference.
        colour_change = min(
            math.dist(blob.colour, target.colour), math.dist(blob.difference, target.difference)
        ) / (max(blob.contrast, target.contrast) + 3)
        return (
            2 * math.log1p(deviation_count**2 / 2)
            + (size_change**2 + contrast_change**2 + colour_change**2) / 2
            + 2 * max(math.log(CLEAR_SIGNAL_TO_NOISE / blob.signal_to_noise), 0)
            + CUT_OFF_COST * blob.is_cut_off
        )


def _update_target(target: Blob, blob: Blob, weight: float) -> Blob:
    """Return `blob`, with its appearance averaged with that of `target`. `blob` has at most `weight`."""
    weight = min(weight, 0.7)
    # Clutter may hide a part of the target, so the extent shrinks more slowly than it grows.
    extent_weight = np.where(blob.extent < target.extent, weight**1.7, weight)
    extent_weight *= min(blob.signal_to_noise / (2 * CLEAR_SIGNAL_TO_NOISE), 1)
    return replace(
        blob,
        extent=_blend(target.extent, blob.extent, extent_weight),
        colour=_blend(target.colour, blob.colour, weight),
        difference=_blend(target.difference, blob.difference, weight),
        contrast=target.contrast + (blob.contrast - target.contrast) * weight,
    )


def _get_corners(centre: Vector, sides: Vector) -> Corners:
    x1, y1, x2, y2 = np.concatenate([centre - sides / 2, centre + sides / 2]).tolist()
    return x1, y1, x2, y2


def _blend(old: Vector, new: Vector, weight: float | Vector) -> Vector:
    return old + (new - old) * weight
