import cv2
import numpy as np
import pytest

from studio.dataset.boxes import box_iou
from studio.dataset.records import BIRD, DRONE, Box
from studio.inference.box_refinement import locate_object
from studio.review.box_commands import BoxCommands
from studio.review.box_fitting import compute_tight_corners
from studio.review.session import ReviewSession
from tests.clips import render_boxes
from tests.samples import DRONE_BOX, add_layout

OBJECT_CORNERS, LOOSE_CORNERS = (100, 60, 140, 84), (88, 55, 146, 92)


class DarkRegionNetwork:
    """Predicts a box for each dark region, with `confidence` and a random error of `noise_px`."""

    stride = 16

    def __init__(self, confidence=0.8, noise_px=0):
        self._confidence, self._noise_px, self._rng = confidence, noise_px, np.random.default_rng(0)

    def predict(self, images):
        regions = cv2.connectedComponentsWithStats((images[0, ..., 0] < 75).view(np.uint8))[2][1:]
        rows = [(x + w / 2, y + h / 2, w, h, self._confidence, 0) for x, y, w, h, _ in regions]
        output = np.array([*rows, (64, 64, 8, 8, 0, 0)], np.float32)
        output[:, :2] += self._rng.choice([-1, 1], (len(output), 2)) * self._noise_px
        return output.T[None]


def test_the_object_that_fills_the_box_is_located_and_not_its_neighbours():
    pixels = render_boxes([Box(DRONE, *OBJECT_CORNERS)])
    pixels[56:68, 89:98] = pixels[50:95, 148:170] = (
        0  # a small window inside the box, and a large one beside it
    )
    corners = locate_object(DarkRegionNetwork(), pixels, LOOSE_CORNERS, 0.2)
    assert corners == pytest.approx(OBJECT_CORNERS, abs=1)


@pytest.mark.parametrize(
    ("network", "corners"),
    [
        (DarkRegionNetwork(confidence=0.1), LOOSE_CORNERS),
        (DarkRegionNetwork(noise_px=6), LOOSE_CORNERS),
        (DarkRegionNetwork(), (130, 60, 170, 84)),
    ],
)
def test_a_weak_unstable_or_outlying_detection_is_not_used(network, corners):
    assert locate_object(network, render_boxes([Box(DRONE, *OBJECT_CORNERS)]), corners, 0.2) is None


@pytest.mark.parametrize("class_id", [DRONE, BIRD])
def test_a_loose_box_takes_the_detected_size_and_a_tight_one_is_unchanged(class_id):
    pixels, detected_corners = render_boxes([tight_box := Box(class_id, *OBJECT_CORNERS)]), (99, 60, 141, 85)
    corners = compute_tight_corners(pixels, Box(class_id, *LOOSE_CORNERS), detected_corners)
    assert box_iou(corners, OBJECT_CORNERS) > 0.85
    assert compute_tight_corners(pixels, tight_box, detected_corners) == OBJECT_CORNERS


def test_without_a_detection_only_a_uniform_background_is_segmented():
    pixels, box = render_boxes([Box(DRONE, *OBJECT_CORNERS)]), Box(DRONE, *LOOSE_CORNERS)
    assert compute_tight_corners(pixels, box, None) == OBJECT_CORNERS
    clutter = np.random.default_rng(0).integers(0, 60, pixels.shape, dtype=np.uint8)
    assert compute_tight_corners(cv2.add(pixels, clutter), box, None) is None


def test_a_tiny_object_on_a_uniform_background_is_outlined_by_its_pixels():
    pixels = render_boxes([Box(DRONE, 100, 80, 105, 85)])
    corners = compute_tight_corners(pixels, Box(DRONE, 99, 80, 106, 86), (99, 79, 106, 86))
    assert corners == (100, 80, 105, 85)


def test_a_late_result_does_not_overwrite_a_newer_edit(project):
    add_layout(project, "a", 1, [DRONE_BOX])
    session, [box] = ReviewSession(project), project.boxes(1)
    session.editor.place_box(box.id, (1, 1, 9, 9))
    BoxCommands(session).apply_tight_corners(box, (42, 32, 68, 48))
    assert project.boxes(1)[0].corners == (1, 1, 9, 9)
