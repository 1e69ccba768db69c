"""Drawn full-HD scenes that load the tracking pipeline: one drone, with optional wind, snow and a flock."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from studio.dataset.media.images import ImageArray
from studio.inference.streams.encoding import add_h264_stream, encode_image

WIDTH, HEIGHT, FRAME_RATE = 1920, 1080, 30
TREE_TOP = 560
DRONE_WIDTH_PX, BIRD_WIDTH_PX = 44, 16
_SUBPIXEL_BITS = 4

# Polylines of complex points, in units of the target's width.
_DRONE_SHAPE = [
    *([0, side * 0.35, side * 0.35 - 0.12j] for side in (-1, 1)),
    *([side * 0.5 - 0.12j, side * 0.2 - 0.12j] for side in (-1, 1)),
    *([side * 0.08, side * 0.17 + 0.22j] for side in (-1, 1)),
]


@dataclass(frozen=True)
class Scene:
    sway_px: float = 0
    shake_px: float = 0
    snowflake_count: int = 0
    bird_count: int = 0


SCENES = {
    "quiet": Scene(),
    "wind": Scene(sway_px=8, shake_px=3),
    "snow": Scene(snowflake_count=600),
    "flock": Scene(bird_count=40),
    "busy": Scene(sway_px=8, shake_px=3, snowflake_count=600, bird_count=40),
}


def locate_drone(time_s: float) -> complex:
    """Return the drone's centre before camera shake. It descends in front of the trees once in 8 s."""
    return complex(900 + 400 * np.sin(0.5 * time_s), 480 - 250 * np.cos(np.pi * time_s / 4))


def write_scene(path: Path, scene: Scene, duration_s: float) -> None:
    with av.open(str(path), "w") as container:
        stream = add_h264_stream(container, (WIDTH, HEIGHT), FRAME_RATE)
        stream.codec_context.options = {"preset": "veryfast", "b": "6M"}  # as in a security camera
        for index, image in enumerate(_render_frames(scene, round(duration_s * FRAME_RATE))):
            container.mux(encode_image(stream, image, index / FRAME_RATE))
        container.mux(stream.encode())


def _render_frames(scene: Scene, frame_count: int) -> Iterator[ImageArray]:
    random = np.random.default_rng(0)
    backdrop = _render_backdrop(random)
    noise = random.integers(0, 5, (HEIGHT + FRAME_RATE, WIDTH, 3), np.uint8)
    rows, columns = np.mgrid[TREE_TOP:HEIGHT, :WIDTH].astype(np.float32)
    phases = random.uniform(0, 2 * np.pi, (6, 20)).astype(np.float32)
    flakes, birds = random.random((scene.snowflake_count, 4)), random.random((scene.bird_count, 4))
    for index in range(frame_count):
        time_s, image = index / FRAME_RATE, backdrop.copy()
        if scene.sway_px:
            sway = cv2.resize(np.sin(phases + 4 * time_s) * np.float32(scene.sway_px), columns.shape[::-1])
            image[TREE_TOP:] = cv2.remap(
                backdrop, columns + sway, rows + sway / 3, 1, None, cv2.BORDER_REFLECT
            )
        _draw_shape(image, _DRONE_SHAPE, locate_drone(time_s), DRONE_WIDTH_PX, 30, 1)
        _draw_shape(image, [[-0.08 + 0.03j, 0.08 + 0.03j]], locate_drone(time_s), DRONE_WIDTH_PX, 30, 5)
        for x, y, speed, phase in birds:
            lift = 0.3j * np.sin(2 * np.pi * (4 * time_s + phase))
            wings = [[-0.5 + lift, -0.25 + lift - 0.1j, 0, 0.25 + lift - 0.1j, 0.5 + lift], [-0.05j, 0.15j]]
            centre = complex(
                (x * 900 + (90 + 40 * speed) * time_s) % WIDTH, 40 + 400 * y + 15 * np.sin(time_s + 6 * phase)
            )
            _draw_shape(image, wings, centre, BIRD_WIDTH_PX, 40)
        for x, y, nearness, phase in flakes:
            drift, fall = (
                40 * time_s + 20 * np.sin(2 * time_s + 6 * phase),
                (100 + 500 * nearness**2) * time_s,
            )
            centre = complex((x * WIDTH + drift) % WIDTH, (y * HEIGHT + fall) % HEIGHT)
            _draw_shape(image, [[0, 1j]], centre, 1 + 8 * nearness**2, 235, 1 + int(4 * nearness**3))
        if scene.shake_px:
            shift = scene.shake_px * np.sin([[7 * time_s], [11 * time_s]])
            image[:] = cv2.warpAffine(
                image, np.hstack([np.eye(2), shift]), (WIDTH, HEIGHT), None, 1, cv2.BORDER_REFLECT
            )
        yield np.asarray(cv2.add(image, noise[7 * index % FRAME_RATE :][:HEIGHT]), np.uint8)


def _render_backdrop(random: np.random.Generator) -> ImageArray:
    sky = np.linspace((205, 160, 115), (200, 190, 180), HEIGHT)[:, None]
    clouds = sum(
        cv2.resize(
            random.normal(0, 30 / count, (count, 2 * count)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC
        )
        for count in (3, 8, 24)
    )
    image = (sky + np.atleast_3d(clouds)).clip(0, 255).astype(np.uint8)
    image[900:] = 60, 100, 80
    for x, y in random.uniform((0, TREE_TOP + 170), (WIDTH, 950), (60, 2)):
        cv2.line(image, (int(x), int(y)), (int(x), int(y) + 160), (35, 45, 55), 8)
        for leaf in complex(x, y) + 85 * np.sqrt(random.random(700)) * np.exp(
            2j * np.pi * random.random(700)
        ):
            colour = (random.uniform(0.4, 1.6) * np.array([50, 95, 65])).tolist()
            cv2.circle(image, (int(leaf.real), int(leaf.imag)), int(random.integers(1, 5)), colour, -1)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 0.7), np.uint8)


def _draw_shape(
    image: ImageArray,
    shape: list[list[complex]],
    centre: complex,
    width: float,
    grey: int,
    thickness: int = 2,
) -> None:
    lines = [((centre + width * np.array(line, complex)) * 2**_SUBPIXEL_BITS).view(float) for line in shape]
    points = [line.reshape(-1, 2).astype(np.int32) for line in lines]
    cv2.polylines(image, points, False, (grey,) * 3, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
