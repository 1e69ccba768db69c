"""Injects label errors into an imported project."""

import cmath
import random

from studio.dataset.boxes import box_iou
from studio.dataset.database.project import Project
from studio.dataset.database.rows import get_box_row
from studio.dataset.records import Box, Image

ERROR_TYPES = ("wrong class", "shifted", "missing", "spurious")
MIN_SIZE_PX = 12


def inject_label_errors(project: Project, fraction: float, seed: int) -> dict[int, str]:
    """Inject one error into `fraction` of the images, cycling through the types. Return types by image id."""
    rng, images, error_types = random.Random(seed), project.images(), {}
    error_count = round(fraction * len(images))
    with project.transaction():
        for image in rng.sample(images, len(images)):
            error_type = ERROR_TYPES[(seed + len(error_types)) % len(ERROR_TYPES)]
            if len(error_types) < error_count and _inject_error(project, image, error_type, rng):
                error_types[image.id] = error_type
    return error_types


def shuffle_images(project: Project, seed: int) -> None:
    """Put all images into one sequence in random order, so that adjacent frames carry no information."""
    images = project.images()
    first_step = max(image.step for image in images) + 1
    sql = "UPDATE images SET sequence_id = ?1, step = ?2, name = ?2 || '.jpg' WHERE id = ?3"
    with project.transaction():
        for step, image in enumerate(random.Random(f"order {seed}").sample(images, len(images)), first_step):
            project.db.execute(sql, [images[0].sequence_id, step, image.id])


def _inject_error(project: Project, image: Image, error_type: str, rng: random.Random) -> bool:
    """Return False if `image` does not allow an error of `error_type`."""
    boxes = project.boxes(image.id)
    if error_type == "spurious":
        width = MIN_SIZE_PX * 6 ** rng.random()
        height = max(width * rng.uniform(0.4, 1), MIN_SIZE_PX / 2)
        x, y = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
        new_box = Box(rng.randrange(2), x, y, x + width, y + height, origin="import")
        if min(x, y) < 0 or any(box_iou(new_box.corners, box.corners) for box in boxes):
            return False
        return bool(project.insert_row("boxes", get_box_row(new_box) | {"id": None, "image_id": image.id}))
    if not (candidates := [box for box in boxes if box.size >= MIN_SIZE_PX and not box.ignored]):
        return False
    box = rng.choice(candidates)
    if error_type == "missing":
        project.db.execute("DELETE FROM boxes WHERE id = ?", [box.id])
    elif error_type == "wrong class":
        project.db.execute("UPDATE boxes SET class_id = ? WHERE id = ?", [int(not box.class_id), box.id])
    else:
        shift = cmath.rect(rng.uniform(0.4, 1.2), rng.uniform(0, 2 * cmath.pi))
        dx, dy = shift.real * box.width, shift.imag * box.height
        if not (-box.x1 <= dx <= image.width - box.x2 and -box.y1 <= dy <= image.height - box.y2):
            return False
        sql = "UPDATE boxes SET x1 = x1 + ?1, x2 = x2 + ?1, y1 = y1 + ?2, y2 = y2 + ?2 WHERE id = ?3"
        project.db.execute(sql, [dx, dy, box.id])
    return True
