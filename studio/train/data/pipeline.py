"""The augmentation pipeline: from decoded images to one training input.

A crop is made in the order in which a camera would make it: the region is resampled to the sensor's
resolution, camera effects are applied there, and only then is it enlarged to the network's input.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_centre, box_max_side, get_crop_start_range
from studio.dataset.records import DRONE, Corners
from studio.inference.refinement import CONTEXT_RATIO, CROP_PX, MIN_EXTENT_PX
from studio.train.data.config import AugmentationConfig
from studio.train.data.geometry import build_mosaic, crop_region, flip_horizontally, resize_to
from studio.train.data.negatives import SalientBoxSampler
from studio.train.data.photometric import apply_camera_effects, draw_caption
from studio.train.data.random_values import choose_item, choose_weighted_item, sample_integer, sample_uniform
from studio.train.data.samples import LabelledImage, Size, TrainingBox

MAX_LABEL_FRACTION = 0.75  # of the crop's side; a larger label is downscaled to fit
MIN_ZOOMED_PX = 5
MAX_UPSCALE = 3
MINED_FRACTION = 0.75  # of hard negatives, where the image has mined ones
CONTEXT_STD, CENTRE_STD = 0.17, 0.05  # a proposal's error in log size, and in position relative to the extent
PADDING_PX, PADDING_FRACTION = 0.7, 0.03  # in sensor pixels, and of the max side


class SourceImage:
    """A decoded training image with the false alarms that were mined from it during training.

    `false_alarms` has rows of x1, y1, x2, y2 and sampling weight.
    """

    def __init__(self, labelled: LabelledImage, false_alarms: Sequence[Sequence[float]] = ()) -> None:
        self.labelled, self.false_alarms = labelled, false_alarms
        self.salient_boxes = SalientBoxSampler(labelled.image)
        labels = labelled.labels
        class_ids = sorted({box.class_id for box in labels})
        self.labels_by_class = [[box for box in labels if box.class_id == class_id] for class_id in class_ids]


@dataclass(frozen=True)
class AugmentationPipeline:
    config: AugmentationConfig
    rng: np.random.Generator

    def sample_crop(self, sources: Sequence[SourceImage], side: int) -> LabelledImage:
        """Return a square crop of one of `sources`, or a mosaic of several."""
        if self._occurs(self.config.mosaic):
            return build_mosaic([self._sample_tile(sources, side // 2, False) for _ in range(4)])
        return self._sample_tile(sources, side, self._occurs(self.config.refinement))

    def fit_whole_image(self, source: LabelledImage, size: Size) -> LabelledImage:
        """Return `source` on a canvas of `size`, downscaled if it would not fit."""
        zoom = min(1, size[0] / source.size[0], size[1] / source.size[1]) * self._sample_factor(
            self.config.zoom_std
        )
        extent = round(size[0] / zoom), round(size[1] / zoom)
        crop = crop_region(source, self._sample_origin(source, extent), extent)
        return self._simulate_camera(resize_to(crop, size))

    def _sample_tile(self, sources: Sequence[SourceImage], side: int, refinement: bool) -> LabelledImage:
        config = self.config
        focus: Corners | None
        with_labels = [source for source in sources if source.labels_by_class]
        if with_labels and not self._occurs(config.negative):
            selected_source = choose_item(self.rng, with_labels)
            source, focus = selected_source.labelled, self._sample_label(selected_source)
        else:
            source, focus = self._sample_negative(sources, refinement)
        scale = self._sample_scale(source, focus, side)
        if refinement and focus is not None:
            crop = self._crop_for_refinement(source, focus, scale, side)
        else:
            crop = self._crop_at_scale(source, focus, scale, side)
        if not crop.boxes:
            if self._occurs(config.rotate_negative):
                crop = crop.with_image(cv2.rotate(crop.image, sample_integer(self.rng, 0, 2)))
            if self._occurs(config.caption):
                crop = crop.with_image(draw_caption(crop.image, self.rng))
        if self._occurs(config.blend):
            crop = self._blend(crop, choose_item(self.rng, sources).labelled)
        return resize_to(self._simulate_camera(crop), (side, side))

    def _sample_label(self, source: SourceImage) -> Corners:
        """Return the corners of a random label of `source`.

        The class is sampled first, so that a flock of birds does not outweigh a single drone.
        """
        config, labels = self.config, choose_item(self.rng, source.labels_by_class)
        weights = (
            min(box_max_side(box.corners), config.full_weight_px) ** 2
            * (1 if box.visible_fraction > config.min_visible_fraction else 1e-3)
            for box in labels
        )
        return choose_weighted_item(self.rng, labels, weights).corners

    def _sample_negative(
        self, sources: Sequence[SourceImage], refinement: bool
    ) -> tuple[LabelledImage, Corners | None]:
        source = choose_item(self.rng, sources)
        if not (refinement or self._occurs(self.config.salient_negative)):
            return source.labelled, None
        mined_sources = [source for source in sources if source.false_alarms]
        if mined_sources and self._occurs(MINED_FRACTION):
            source = choose_item(self.rng, mined_sources)
            weights = (row[4] for row in source.false_alarms)
            x1, y1, x2, y2, _ = choose_weighted_item(self.rng, source.false_alarms, weights)
            return source.labelled, (x1, y1, x2, y2)
        return source.labelled, source.salient_boxes.sample_box(self.rng)

    def _sample_scale(self, source: LabelledImage, focus: Corners | None, side: int) -> float:
        """Return a random scale, in sensor pixels per source pixel, for a crop around the box `focus`.

        `focus` is None for a crop that is not placed around a box.
        """
        config, zoom = self.config, self._sample_factor(self.config.zoom_std)
        if focus is None:
            if self._occurs(config.wide_negative / max(1 - config.salient_negative, 1e-9)):
                return min(1, side / min(source.size) * 2 ** self.rng.random())
            return zoom
        focus_px = _get_max_side(focus)
        if self._occurs(config.downscale):
            zoom = min(1, math.exp(sample_uniform(self.rng, *map(math.log, config.downscaled_px))) / focus_px)
        return max(min(zoom, MAX_LABEL_FRACTION * side / focus_px), min(1, MIN_ZOOMED_PX / focus_px))

    def _crop_for_refinement(
        self, source: LabelledImage, focus: Corners, scale: float, side: int
    ) -> LabelledImage:
        context_px = CONTEXT_RATIO * self._sample_factor(CONTEXT_STD) * _get_max_side(focus)
        extent_px = max(context_px, MIN_EXTENT_PX / scale) * side / CROP_PX
        extent = self._sample_extent(extent_px)
        centre, centre_std = box_centre(focus), CENTRE_STD * context_px
        origin = [
            round(min(max(position + centre_std * self.rng.standard_normal(), 0), limit) - length / 2)
            for position, length, limit in zip((centre.real, centre.imag), extent, source.size, strict=True)
        ]
        sensor_px = min(round(extent_px * scale), side)
        return resize_to(crop_region(source, origin, extent, reflect=True), (sensor_px, sensor_px))

    def _crop_at_scale(
        self, source: LabelledImage, focus: Corners | None, scale: float, side: int
    ) -> LabelledImage:
        sensor_px = side
        if self._occurs(self.config.upscale):
            min_sensor_px = 0 if focus is None else _get_max_side(focus) * scale / MAX_LABEL_FRACTION
            sensor_px = min(round(max(side / MAX_UPSCALE ** self.rng.random(), min_sensor_px)), side)
        extent = self._sample_extent(sensor_px / scale)
        crop = crop_region(source, self._sample_origin(source, extent, focus), extent)
        return resize_to(crop, (sensor_px, sensor_px))

    def _sample_extent(self, side_px: float) -> Size:
        aspect = self._sample_factor(self.config.aspect_std)
        return max(round(side_px * aspect), 2), max(round(side_px / aspect), 2)

    def _sample_origin(self, source: LabelledImage, extent: Size, focus: Corners | None = None) -> list[int]:
        """Return a random top left corner for a crop of size `extent` in `source` that contains `focus`."""
        ranges = (
            (0, max(limit - length, 0))
            if focus is None
            else get_crop_start_range(focus[axis], focus[axis + 2], length, limit)
            for axis, (length, limit) in enumerate(zip(extent, source.size, strict=True))
        )
        return [sample_integer(self.rng, low, high) for low, high in ranges]

    def _blend(self, crop: LabelledImage, source: LabelledImage) -> LabelledImage:
        scenery = crop_region(source, self._sample_origin(source, crop.size), crop.size)
        if scenery.boxes or not crop.annotated_class_ids <= scenery.annotated_class_ids:
            return crop
        weight = sample_uniform(self.rng, 0.15, 0.45)
        return crop.with_image(cv2.addWeighted(crop.image, 1 - weight, scenery.image, weight, 0))

    def _simulate_camera(self, crop: LabelledImage) -> LabelledImage:
        """Return `crop` with a random flip and camera effects applied.

        Labels that the effects or the cropping made unrecognizable become ignored boxes.
        """
        config = self.config
        if self._occurs(config.flip):
            crop = flip_horizontally(crop)
        label_sides = [box_max_side(box.corners) for box in crop.boxes if not box.ignored]
        min_label_px = min([crop.size[0] / CONTEXT_RATIO, *label_sides])
        image = apply_camera_effects(crop.image, config, self.rng, min_label_px)
        boxes = [
            box.with_corners(
                _pad_corners(box, crop.size) if config.pad_synthetic_boxes and box.synthetic else box.corners,
                ignore=not (box.ignored or self._is_recognizable(box, image)),
            )
            for box in crop.boxes
        ]
        return crop.with_image(image, boxes)

    def _is_recognizable(self, box: TrainingBox, image: NDArray) -> bool:
        if box.visible_fraction < self.config.min_visible_fraction:
            return False
        if not self.config.min_intensity_std:
            return True
        x1, y1, x2, y2 = map(int, box.corners)
        box_pixels = image[max(y1 - 1, 0) : y2 + 2, max(x1 - 1, 0) : x2 + 2]
        return float(max(cv2.meanStdDev(box_pixels)[1].flat)) >= self.config.min_intensity_std

    def _occurs(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _sample_factor(self, log_std: float) -> float:
        return math.exp(log_std * max(min(self.rng.standard_normal(), 2.5), -2.5))


def _get_max_side(corners: Corners) -> float:
    return max(box_max_side(corners), 1)


def _pad_corners(box: TrainingBox, image_size: Size) -> Corners:
    """Return the corners of the synthetic `box`, padded to resemble a manually drawn one.

    The padding includes the blurred edge. It is smaller for drones, whose exact boxes already include the
    faint rotor tips.
    """
    x1, y1, x2, y2 = box.corners
    max_side, is_drone = max(x2 - x1, y2 - y1), box.class_id == DRONE
    dx = PADDING_PX + PADDING_FRACTION * (max_side - is_drone * (x2 - x1))
    dy = PADDING_PX + PADDING_FRACTION * (max_side - is_drone * (y2 - y1))
    return max(x1 - dx, 0), max(y1 - dy, 0), min(x2 + dx, image_size[0]), min(y2 + dy, image_size[1])
