"""Generated images and datasets for the split tests."""

import zlib
from collections import Counter

import cv2
import numpy as np

from studio.dataset.database.selection import Selection
from studio.dataset.importing.importer import ImportOptions, import_dataset
from tests.samples import write_files

WIDTH, HEIGHT = 320, 180
LABEL_ROW = "0 0.2 0.25 0.2 0.3\n"


def render_scene(name):
    generator = np.random.default_rng(zlib.crc32(name.encode()))
    cells = generator.integers(40, 220, (9, 16, 3), dtype=np.uint8)
    return cv2.resize(cells, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def render_sky(seed, has_drone=True):
    """Return an image of a fixed sky gradient, with noise and a drone position that depend on `seed`."""
    generator = np.random.default_rng(seed)
    gradient = np.linspace((230, 170, 120), (240, 215, 190), HEIGHT)[:, None]
    image = (gradient + generator.normal(0, 2, (HEIGHT, WIDTH, 1))).astype(np.uint8)
    if has_drone:
        x, y = generator.integers(10, (WIDTH - 10, HEIGHT - 10))
        image[y : y + 4, x : x + 7] = 40
    return image


def encode_image(image, quality=90):
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def import_images(project, directory, images, **options):
    """Write `images` to `directory`, import them into `project`, and return the import report.

    `images` maps file stems to arrays, or is a list of stems that each get a generated scene.
    """
    if not isinstance(images, dict):
        images = {stem: render_scene(f"{directory.name}/{stem}") for stem in images}
    files = {"classes.txt": "drone\n"}
    for stem, image in images.items():
        files |= {f"{stem}.jpg": encode_image(image), f"{stem}.txt": LABEL_ROW}
    return import_dataset(project, write_files(directory, files), ImportOptions(**options))


def list_stems(clip_names, frame_count, first_index=0):
    return [f"{clip}-{n}" for clip in clip_names for n in range(first_index, first_index + frame_count)]


def count_splits(project, source=None, containing=""):
    images = project.images(Selection(sources=(source,) if source else ()))
    return Counter(image.split for image in images if containing in image.name)


def get_image_splits(project):
    return {image.id: image.split for image in project.images()}
