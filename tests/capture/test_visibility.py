"""Tests of which targets are labelled or ignored, for actors drawn as patches or in the base image."""

import cv2
import numpy as np
import pytest

from studio.capture.rendering.labeller import label_view
from studio.capture.rendering.simulator import MaskPatch, View
from studio.capture.scene.actors import Actor
from studio.capture.scene.camera_model import CameraModel, ImageProcessor, ProcessedImage
from studio.capture.scene.layered_image import ImagePatch, LayeredImage, PrecipitationLayer, Rect
from studio.capture.scene.paths import FlightPath
from tests.samples import make_small_plan

RIG = make_small_plan().sample_scenario(0, 0).rig.replace(width=320, height=240)
POSE = Actor(
    name="drone 1",
    actor_class="drone",
    model="camera-quad",
    seed=1,
    path=FlightPath(radius_m=50, altitude_m=20, speed_m_s=0),
).compute_pose(0)
SHARP_CAMERA = CameraModel(blur_px=0, sharpen=0, contrast=0, noise=0, jpeg_quality=100)
SOFT_CAMERA = CameraModel(blur_px=1.1, sharpen=0, noise=3, jpeg_quality=75)


def fill_image(level):
    return np.full((RIG.height, RIG.width, 3), level, np.uint8)


@pytest.fixture(params=["patches", "base image"])
def label_target(request):
    def compute_box(background, level, size, camera=SOFT_CAMERA, visible_fraction=1, label_faint=False):
        rect = Rect(100, 100, 100 + size[0], 100 + size[1])
        layers = LayeredImage(background, [ImagePatch(rect, np.full((*size[::-1], 3), level, np.uint8))])
        if request.param == "base image":
            layers = LayeredImage(layers.crop(layers.rect))
        view = View(0, layers, [MaskPatch(POSE, rect, 1, np.ones(size[::-1], bool), visible_fraction)])
        [box] = label_view(
            view, ProcessedImage(layers, ImageProcessor(camera), 1), RIG, label_faint=label_faint
        )
        return box

    return compute_box


def test_a_small_target_that_the_camera_blurs_away_is_ignored(label_target):
    sharp_box, soft_box = (
        label_target(fill_image(180), 160, (5, 1), camera) for camera in (SHARP_CAMERA, SOFT_CAMERA)
    )
    assert (sharp_box.ignored, soft_box.ignored) == (False, True)
    assert sharp_box.contrast == pytest.approx(20 / 255, abs=0.005)
    assert soft_box.contrast < 0.5 * sharp_box.contrast


def test_a_small_dark_target_on_the_sky_is_a_label(label_target):
    assert not label_target(fill_image(180), 60, (5, 2)).ignored


def test_a_night_target_within_the_noise_is_ignored_unless_faint_targets_are_labels(label_target):
    arguments = fill_image(16), 8, (10, 4), CameraModel(noise=3.5)
    assert label_target(*arguments).ignored
    assert not label_target(*arguments, label_faint=True).ignored


@pytest.mark.parametrize(
    ("size", "expected_ignored"), [((6, 3), True), ((40, 20), False), ((200, 99), False)]
)
def test_a_low_contrast_is_visible_over_a_large_area(label_target, size, expected_ignored):
    assert label_target(fill_image(180), 175, size).ignored == expected_ignored


def test_clutter_hides_a_target_that_is_visible_on_a_uniform_background(label_target):
    blocks = np.random.default_rng(0).integers(40, 200, (80, 107, 1), np.uint8).repeat(3, axis=2)
    clutter = cv2.resize(blocks, (RIG.width, RIG.height), interpolation=cv2.INTER_NEAREST)
    assert label_target(clutter, 90, (7, 4)).ignored
    assert not label_target(fill_image(120), 90, (7, 4)).ignored


@pytest.mark.parametrize("label_faint", [False, True])
@pytest.mark.parametrize(("fraction", "expected_ignored"), [(0.017, True), (0.3, False), (None, False)])
def test_an_almost_entirely_hidden_target_is_ignored(label_target, label_faint, fraction, expected_ignored):
    box = label_target(fill_image(180), 20, (20, 8), visible_fraction=fraction, label_faint=label_faint)
    assert box.ignored == expected_ignored


@pytest.mark.parametrize(("diameter_px", "expected_ignored"), [(150, True), (50, False), (np.inf, False)])
def test_a_fragment_is_recognized_by_its_extent_without_a_visible_fraction(diameter_px, expected_ignored):
    pixels, rect = fill_image(180), Rect(0, 100, 20, 108)
    pixels[rect.to_slices()] = 20
    radius_m = diameter_px / 2 * np.linalg.norm(POSE.position - RIG.position) / RIG.focal_px
    patch = MaskPatch(POSE, rect, 1, np.ones((8, 20), bool), None, actor_radius_m=radius_m)
    view = View(0, LayeredImage(pixels), [patch])
    [box] = label_view(
        view, ProcessedImage(view.image, ImageProcessor(SOFT_CAMERA), 1), RIG, label_faint=False
    )
    assert box.ignored == expected_ignored


def test_the_background_has_the_noise_and_precipitation_of_the_image():
    rng = np.random.default_rng(0)
    indices = rng.integers(RIG.width * RIG.height, size=5000)
    precipitation = PrecipitationLayer(indices, rng.random(5000, np.float32), np.full(3, 250, np.uint8))
    base, region, processor = fill_image(90), Rect(96, 80, 144, 128), ImageProcessor(SOFT_CAMERA)
    image_patch = ImagePatch(Rect(110, 100, 120, 105), np.zeros((5, 10, 3), np.uint8))
    image = ProcessedImage(LayeredImage(base, [image_patch], lambda: precipitation), processor, 7)
    expected_pixels = processor.apply_camera_model(
        LayeredImage(base, precipitation=lambda: precipitation), 7
    )[region.to_slices()]
    assert np.array_equal(image.render_background(region), expected_pixels)
