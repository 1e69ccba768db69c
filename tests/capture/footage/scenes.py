"""A synthetic landscape and videos of it, with known sky, camera parameters and targets."""

from functools import cache

import cv2
import numpy as np

from tests.videos import write_video

WIDTH, HEIGHT, SKYLINE_ROW, FRAME_RATE = 320, 240, 168, 5
SKY_BGR = 215, 165, 120


@cache
def render_landscape(width=WIDTH, seed=0):
    """Return a blue sky above `SKYLINE_ROW`, and rectangles of earth colours below it."""
    rng = np.random.default_rng(seed)
    image = np.full((HEIGHT, width, 3), (40, 90, 70), np.uint8)
    for x, y, side, level in rng.integers(
        (0, 150, 8, 15), (width, HEIGHT, 30, 110), (width // 4, 4)
    ).tolist():
        cv2.rectangle(image, (x, y), (x + side, y + side), (level // 2, level + 10, level + 20), -1)
    image[:SKYLINE_ROW] = SKY_BGR
    return image


def draw_target(image, x, y):
    """Return a copy of `image` with a red square of 10 px at (`x`, `y`), and its corners."""
    image = image.copy()
    image[y : y + 10, x : x + 10] = 0, 0, 255
    return image, (x, y, x + 10, y + 10)


def count_target_pixels(image):
    """Return the number of pixels that have the colour of `draw_target`."""
    return np.count_nonzero((image[..., 2] > 200) & (image[..., :2].max(axis=2) < 60))


def write_footage(path, render_frame, duration_s=6, **options):
    """Write the frames `render_frame(index)` to `path`, and return `path`."""
    images = [np.ascontiguousarray(render_frame(index)) for index in range(round(duration_s * FRAME_RATE))]
    return write_video(path, images, frame_rate=FRAME_RATE, **options)
