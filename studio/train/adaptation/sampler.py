"""Training crops of one camera's images, framed as the tracking pipeline frames its tracklets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_centre, box_centres, box_max_side, box_max_sides, suppress_non_maxima
from studio.dataset.media.images import ImageArray
from studio.dataset.records import BIRD, DRONE, Corners
from studio.inference.detections import DetectionArray
from studio.inference.video.scoring import CONTEXT_RATIO, MIN_EXTENT_PX
from studio.train.adaptation.spec import MAX_SPOT_PX, FineTuningSpec
from studio.train.data.config import DOMAIN_RANDOMIZATION, AugmentationConfig
from studio.train.data.geometry import crop_region, flip_horizontally, resize_to
from studio.train.data.negatives import SalientBoxSampler
from studio.train.data.photometric import apply_camera_effects
from studio.train.data.samples import LabelledImage, TrainingBox, stack_corners

# The camera's own blur, noise and compression are in the images already. The light will vary.
SITE_AUGMENTATION = AugmentationConfig(colour_jitter_strength=0.35)
BOX_PADDING_PX, MIN_BOX_PX = 0.7, 4  # the blurred extent of a spot, which is what the tracker measures
POSITIVE_FRACTION = 0.6
MAX_PADDED_SPOT_PX, SPOT_SHARE = MAX_SPOT_PX + 2 * BOX_PADDING_PX, 0.35
SURROUND_PX, MAX_SKY_STD = 11, 2.5  # in grey levels
MAX_INVERTED_PX, INVERTED_FRACTION = 9, 0.5
# The detection loss aims a score at the box's IoU, which is low for a spot, so spots have their own targets.
BRIGHT_SPOT_CONFIDENCE, DARK_SPOT_CONFIDENCE = 0.82, 0.5
# Shares of the positive and of the negative crops. With few regions, each gets at most `MAX_REGION_SHARE`.
CONFIRMED_SHARE, FALSE_ALARM_SHARE, HARD_SHARE, MAX_REGION_SHARE = 0.25, 0.3, 0.5, 0.01
PROPOSALS_PER_SCENERY, PROPOSALS_PER_FALSE_ALARM, MAX_HARD_COUNT = 40, 2, 1000
HARD_SCORE = 0.05
REPLAY_TARGET_FRACTION, MIN_REPLAY_TARGET_PX = 0.6, 14


class Region(NamedTuple):
    """An object with the longer side `size` around (`x`, `y`) in image `image_index`."""

    image_index: int
    x: float
    y: float
    size: float


class SiteCrop(NamedTuple):
    """`mined_region` is for `record_score`. `spot_confidence` is 0, or the drone score to reach."""

    labelled: LabelledImage
    mined_region: Region | None
    spot_confidence: float


class SiteSampler:
    """`hard_regions` holds the scenery that the networks currently score highly, and is updated in training.

    `propose` returns the initial model's proposals for an RGB image.
    """

    def __init__(self, spec: FineTuningSpec, propose: Callable[[ImageArray], DetectionArray]) -> None:
        self._images: list[LabelledImage] = []
        synthetic, confirmed, self._scenery, false_alarms = (
            self._add_images([LabelledImage.read(sample) for sample in samples])
            for samples in (
                spec.synthetic_samples,
                spec.confirmed_samples,
                spec.scenery_samples,
                spec.false_alarm_samples,
            )
        )
        self._synthetic, self._confirmed = self._list_targets(synthetic), self._list_targets(confirmed)
        self._spots = [region for region in self._synthetic if region.size < MAX_PADDED_SPOT_PX]
        self._small_drone_contrasts = {
            _build_regions(index, stack_corners([box]))[0]: contrast
            for index in synthetic
            for box in self._images[index].labels
            if box.class_id == DRONE and box_max_side(box.corners) < MAX_INVERTED_PX
            if (contrast := _measure_sky_contrast(self._images[index].image, box.corners)) is not None
        }
        self._resolved = [region for region in self._synthetic if region.size >= MIN_REPLAY_TARGET_PX]
        self._false_alarms = self._list_proposals(false_alarms, propose, PROPOSALS_PER_FALSE_ALARM)
        for index in false_alarms:  # the object is at the centre, but may be too small to be proposed
            width, height = self._images[index].size
            self._false_alarms.append(Region(index, width / 2, height / 2, MIN_EXTENT_PX / CONTEXT_RATIO))
        self.hard_regions = self._list_proposals(self._scenery, propose, PROPOSALS_PER_SCENERY)

    def _add_images(self, images: Sequence[LabelledImage]) -> range:
        self._images += [
            image._replace(boxes=[new for box in image.boxes for new in _prepare_box(box, image.image)])
            for image in images
        ]
        return range(len(self._images) - len(images), len(self._images))

    def _list_targets(self, indices: range) -> list[Region]:
        return [
            region
            for index in indices
            for region in _build_regions(index, stack_corners(self._images[index].labels))
        ]

    def _list_proposals(
        self, indices: range, propose: Callable[[ImageArray], DetectionArray], max_count: int
    ) -> list[Region]:
        regions = []
        for index in indices:
            proposals = propose(np.ascontiguousarray(self._images[index].image[..., ::-1]))
            peaks = suppress_non_maxima(proposals.boxes, proposals.confidences, 0.3)[:max_count]
            regions += _build_regions(index, proposals.boxes[peaks])
        return regions

    def sample_site_crop(self, crop_px: int, is_zoomed: bool, rng: np.random.Generator) -> SiteCrop:
        """Return a crop that is enlarged around its object if `is_zoomed`, or else at the sweep's scale."""
        mined_region, is_inverted, spot_confidence = None, False, 0.0
        if rng.random() < POSITIVE_FRACTION:
            if _is_drawn(self._confirmed, CONFIRMED_SHARE, rng):
                region = _choose(self._confirmed, rng)
            else:
                region = _choose(
                    self._spots if _is_drawn(self._spots, SPOT_SHARE, rng) else self._synthetic, rng
                )
                if region in self._small_drone_contrasts:
                    is_dark = self._small_drone_contrasts[region] < 0
                    is_inverted = is_dark and rng.random() < INVERTED_FRACTION
                    if is_zoomed and region.size < MAX_PADDED_SPOT_PX:
                        spot_confidence = (
                            DARK_SPOT_CONFIDENCE if is_dark and not is_inverted else BRIGHT_SPOT_CONFIDENCE
                        )
        elif _is_drawn(self._false_alarms, FALSE_ALARM_SHARE, rng):
            region = _choose(self._false_alarms, rng)
        elif _is_drawn(self.hard_regions, HARD_SHARE, rng):
            region = mined_region = self.hard_regions.pop(int(rng.integers(len(self.hard_regions))))
        else:
            region = mined_region = self._sample_scenery(rng)
        extent = max(CONTEXT_RATIO * region.size, MIN_EXTENT_PX if is_zoomed else crop_px)
        crop = self._crop(region, extent * rng.uniform(0.9, 1.25), crop_px, 0.12 if is_zoomed else 0.35, rng)
        image = _invert_contrast(crop.image) if is_inverted else crop.image
        image = apply_camera_effects(image, SITE_AUGMENTATION, rng, 0)
        return SiteCrop(crop.with_image(image), mined_region, spot_confidence)

    def record_score(self, region: Region, score: float) -> None:
        if score > HARD_SCORE and len(self.hard_regions) < MAX_HARD_COUNT:
            self.hard_regions.append(region)

    def sample_replay_crop(self, crop_px: int, rng: np.random.Generator) -> ImageArray:
        """Return a crop as another camera would see another site, with a resolved target or with scenery."""
        if self._resolved and rng.random() < REPLAY_TARGET_FRACTION:
            region = _choose(self._resolved, rng)
            extent = region.size * np.exp(rng.uniform(0.1, 1.3))
        else:
            region, extent = self._sample_scenery(rng), crop_px * np.exp(rng.uniform(-1, 1))
        image = self._crop(region, extent, crop_px, 0.2, rng).image
        return apply_camera_effects(image, DOMAIN_RANDOMIZATION, rng, region.size * crop_px / extent)

    def _sample_scenery(self, rng: np.random.Generator) -> Region:
        index = int(rng.choice(self._scenery))
        image = self._images[index].image
        if rng.random() < 0.7:
            return _build_regions(index, np.array([SalientBoxSampler(image).sample_box(rng)]))[0]
        x, y = rng.uniform(0, image.shape[1::-1]).tolist()
        return Region(index, x, y, float(np.exp(rng.uniform(2, 4.3))))

    def _crop(
        self, region: Region, extent: float, crop_px: int, max_offset: float, rng: np.random.Generator
    ) -> LabelledImage:
        """Return the square of side `extent` around `region`, displaced by up to `max_offset` of that."""
        source = self._images[region.image_index]
        side = round(min(extent, max(source.size)))
        origin = np.array([region.x, region.y]) + side * (rng.uniform(-max_offset, max_offset, 2) - 0.5)
        corner = np.minimum(np.maximum(np.floor(origin), -side // 2), np.subtract(source.size, 1))
        crop = crop_region(source, corner.astype(int).tolist(), (side + 1, side + 1), reflect=True)
        # The tracker's crops are interpolated between pixels, which changes the look of a small spot.
        shift = origin % 1
        boxes = [box.translate(*(-shift).tolist()) for box in crop.boxes]
        image = cv2.warpAffine(crop.image, np.hstack([np.eye(2), -shift[:, None]]), (side, side))
        crop = resize_to(crop.with_image(image, boxes), (crop_px, crop_px))
        return flip_horizontally(crop) if rng.random() < 0.5 else crop


def _prepare_box(box: TrainingBox, image: ImageArray) -> list[TrainingBox]:
    """Return the boxes that train `box`, which is in `image`."""
    box = _pad_box(box)
    if not box.synthetic or box_max_side(box.corners) >= MAX_PADDED_SPOT_PX:
        return [box]
    if not box.ignored and (contrast := _measure_sky_contrast(image, box.corners)) is not None:
        return [box._replace(class_id=DRONE) if contrast > 0 else box]
    return [box._replace(class_id=class_id, ignored=True) for class_id in (DRONE, BIRD)]


def _measure_sky_contrast(image: ImageArray, corners: Corners) -> float | None:
    """Return how much brighter a small target is than its surround, or None if that is not smooth."""
    centre = box_centre(corners)
    patch = cv2.getRectSubPix(image, (2 * SURROUND_PX + 1,) * 2, (centre.real - 0.5, centre.imag - 0.5))[
        ..., 1
    ]
    surround, core = np.concatenate([patch[:4], patch[-4:], patch.T[:4], patch.T[-4:]]), patch[9:-9, 9:-9]
    return float(core.mean() - surround.mean()) if surround.std() < MAX_SKY_STD else None


def _invert_contrast(image: ImageArray) -> ImageArray:
    """Return `image` with its brightness mirrored about the median, as a white drone in the sun would be."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.int16)
    return np.clip(image - 2 * (grey - int(np.median(grey)))[..., None], 0, 255).astype(np.uint8)


def _pad_box(box: TrainingBox) -> TrainingBox:
    x1, y1, x2, y2 = box.corners
    dx, dy = (max(BOX_PADDING_PX * box.synthetic, (MIN_BOX_PX - side) / 2) for side in (x2 - x1, y2 - y1))
    return box.with_corners((x1 - dx, y1 - dy, x2 + dx, y2 + dy))


def _build_regions(image_index: int, corners: NDArray[np.floating]) -> list[Region]:
    rows = np.column_stack([box_centres(corners), box_max_sides(corners)]).tolist()
    return [Region(image_index, *row) for row in rows]


def _is_drawn(regions: Sequence[Region], share: float, rng: np.random.Generator) -> bool:
    return bool(rng.random() < min(share, MAX_REGION_SHARE * len(regions)))


def _choose(regions: Sequence[Region], rng: np.random.Generator) -> Region:
    return regions[int(rng.integers(len(regions)))]
