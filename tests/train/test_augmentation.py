from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.dataset.records import BIRD, DRONE
from studio.train.data.config import DOMAIN_RANDOMIZATION, NO_AUGMENTATION, STANDARD_AUGMENTATION
from studio.train.data.geometry import crop_region
from studio.train.data.pipeline import AugmentationPipeline, SourceImage
from studio.train.data.samples import LabelledImage, TrainingBox, stack_corners


def build_image(*boxes, size=(1920, 1080), background=0, foreground=255, annotated=(DRONE, BIRD)):
    """Return a `LabelledImage` of `size` with `boxes` filled in `foreground` on `background`.

    Each box is (corners, class id, whether it is ignored).
    """
    image = np.full((*size[::-1], 3), background, np.uint8)
    for (x1, y1, x2, y2), *_ in boxes:
        image[y1:y2, x1:x2] = foreground
    return LabelledImage(image, [TrainingBox(*box, True) for box in boxes], frozenset(annotated))


def build_pipeline(config, seed=0, **changes):
    return AugmentationPipeline(replace(config, **changes), np.random.default_rng(seed))


def find_foreground(mask):
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return [left, top, left + width, top + height]


@given(st.integers(0, 1300), st.integers(0, 700), st.sampled_from([5, 6, 20, 100, 600]), st.integers(0, 999))
def test_labels_follow_their_targets_and_tiny_ones_never_shrink(x, y, size, seed):
    source = SourceImage(build_image(((x, y, x + size, y + round(0.6 * size)), BIRD, False)))
    # A bright tone curve would make the grey padding look like the target.
    pipeline = build_pipeline(STANDARD_AUGMENTATION, seed, negative=0, colour_jitter_strength=0)
    crop = pipeline.sample_crop([source], 128)
    [(corners, class_id, *_)] = crop.labels
    channel = crop.image[..., 1].astype(float)
    assert class_id == BIRD
    assert corners == pytest.approx(
        find_foreground(channel > 0.4 * channel.min() + 0.6 * channel.max()), abs=1.5
    )
    assert corners[2] - corners[0] >= 4.95


def test_an_ignored_box_is_neither_a_label_nor_background_for_its_own_class():
    image = build_image(((20, 20, 30, 30), DRONE, False), ((60, 20, 70, 30), BIRD, True), size=(128, 128))
    crop = build_pipeline(NO_AUGMENTATION).sample_crop([SourceImage(image)], 128)
    assert stack_corners(crop.labels).tolist() == [[20, 20, 30, 30]]
    drone_mask, bird_mask = crop.build_loss_mask(2)
    assert drone_mask.all()  # a flock is background for the drone class
    assert not bird_mask[5:8, 15:18].any() and bird_mask[12:].all() and bird_mask[:, :12].all()


def test_a_whole_image_keeps_its_resolution_unless_it_would_not_fit():
    image, pipeline = build_image(((1000, 500, 1010, 506), DRONE, False)), build_pipeline(NO_AUGMENTATION)
    assert stack_corners(pipeline.fit_whole_image(image, (1920, 1088)).labels).tolist() == [
        [1000, 500, 1010, 506]
    ]
    halved_image = pipeline.fit_whole_image(image, (960, 576))
    assert stack_corners(halved_image.labels).tolist() == [[500, 250, 505, 253]]
    assert halved_image.image.shape == (576, 960, 3) and halved_image.image[251, 502, 0] == 255


def test_domain_randomization_keeps_labels_on_the_target():
    box = (300, 180, 330, 198), DRONE, False
    source = SourceImage(build_image(box, size=(600, 400), background=200, foreground=0, annotated=[DRONE]))
    pipeline, sizes, label_counts = build_pipeline(DOMAIN_RANDOMIZATION, refinement=0.5), [], set()
    for _ in range(200):
        crop = pipeline.sample_crop([source], 128)
        label_counts.add(len(crop.labels))
        assert crop.annotated_class_ids == {DRONE} and crop.image.shape == (128, 128, 3)
        for corners in stack_corners(crop.labels):
            # Clear of the crop's borders and of a mosaic's seams, beyond which the exposure differs.
            if all(4 < corner % 64 < 60 for corner in corners):
                left, top, right, bottom = np.add(corners, (-4, -4, 4, 4)).astype(int)
                grey_pixels = crop.image[top:bottom, left:right].mean(axis=-1)
                actual_corners = np.add(
                    find_foreground(grey_pixels < (grey_pixels.min() + grey_pixels[0, 0]) / 2),
                    (left, top) * 2,
                )
                sizes.append(float(corners[2] - corners[0]))
                assert corners == pytest.approx(actual_corners, abs=2.5 + 0.08 * sizes[-1])
    assert {0, 1, 4} <= label_counts and min(sizes) < 18 and max(sizes) > 60


def test_a_reflected_target_is_not_background():
    crop = crop_region(build_image(((4, 50, 24, 60), DRONE, False)), (-40, 20), (80, 80), reflect=True)
    assert stack_corners(crop.labels).tolist() == [[44, 30, 64, 40]]
    assert crop.image[35, 26, 0] == 255 and not crop.build_loss_mask(2)[DRONE, 35 // 4, 26 // 4]


def test_negative_crops_are_mostly_centred_on_mined_false_alarms():
    image = build_image(size=(640, 480))
    image.image[100:120, 500:520] = 40
    image.image[300::8, ::8] = 255  # more salient than the false alarm
    source = SourceImage(image, [(500, 100, 520, 120, 1)])
    pipeline = build_pipeline(NO_AUGMENTATION, refinement=1)
    centre_values = [pipeline.sample_crop([source], 128).image[64, 64, 0] for _ in range(40)]
    assert centre_values.count(40) > 24
