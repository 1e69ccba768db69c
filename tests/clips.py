"""Synthetic clips whose pixels match their boxes, for the review tests."""

from dataclasses import replace

import cv2
import numpy as np

from studio.dataset.database.predictions import write_predictions
from studio.dataset.database.sources import NewImage, add_images, add_sequence, add_source
from studio.dataset.media.images import encode_jpeg
from studio.dataset.records import BIRD, DRONE, Box, Detection, Image
from studio.inference.cache import get_detector_key
from studio.models.registry import get_starter_model
from tests.samples import HEIGHT, WIDTH


def make_drone(step, **box_fields):
    return Box(
        DRONE, 20 + 4 * step, 30 + step, 44 + 4 * step, 46 + step, **{"origin": "import", **box_fields}
    )


def make_bird(step, **box_fields):
    return Box(BIRD, 280 - 3 * step, 120, 298 - 3 * step, 132, **{"origin": "import", **box_fields})


def make_frame_boxes(steps, **box_fields):
    return [[make_drone(step, **box_fields), make_bird(step, **box_fields)] for step in range(steps)]


def shift_box(box, dx, dy):
    return replace(box, x1=box.x1 + dx, y1=box.y1 + dy, x2=box.x2 + dx, y2=box.y2 + dy)


def render_boxes(boxes, seed=0):
    """Return a noisy sky with a dark cross for each drone and a white V for each bird."""
    pixels = np.random.default_rng(seed).normal((190, 150, 120), 2, (HEIGHT, WIDTH, 3)).astype(np.uint8)
    for box in boxes:
        x1, y1, x2, y2 = map(round, box.corners)
        x, y, patch = (x2 - x1) // 2, (y2 - y1) // 2, pixels[y1:y2, x1:x2]
        if box.class_id == DRONE:
            patch[y - 1 : y + 2] = patch[:, x - 1 : x + 2] = 30
        else:
            cv2.polylines(patch, [np.array([(0, 0), (x, y2 - y1), (x2 - x1, 0)])], False, (250, 250, 250), 3)
    return pixels


def add_clip(project, name, rendered_boxes, labelled_boxes=None, **image_fields):
    """Add a clip called `name` to `project`, and return its image ids.

    `rendered_boxes` and `labelled_boxes` have one list of boxes per frame. `labelled_boxes` defaults to
    `rendered_boxes`.
    """
    sequence_id = add_sequence(project, add_source(project, "take", name, {}), 0, name)
    images = [
        NewImage(
            Image(WIDTH, HEIGHT, step=step, **image_fields),
            encode_jpeg(render_boxes(boxes, step), 95),
            labels,
        )
        for step, (boxes, labels) in enumerate(
            zip(rendered_boxes, labelled_boxes or rendered_boxes, strict=True)
        )
    ]
    add_images(project, sequence_id, images)
    return [image.id for image in project.images() if image.sequence_id == sequence_id]


def store_detections(project, image_ids, detected_boxes, confidence=0.9):
    """Cache `detected_boxes` as the starter model's predictions, so that no network runs."""
    names = project.classes()
    predictions = [
        (
            project.get_image(image_id),
            [Detection(names[box.class_id], confidence, box.corners) for box in boxes],
        )
        for image_id, boxes in zip(image_ids, detected_boxes, strict=True)
    ]
    write_predictions(project, get_detector_key(get_starter_model()), predictions)


def snapshot_labels(project):
    return [(image.status, project.boxes(image.id)) for image in project.images()]
