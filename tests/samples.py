"""Small inputs that many tests share."""

import json
import zlib
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from sqlite_utils import Database

from studio.capture.airsim.address import Address
from studio.capture.airsim.connection import build_airsim_spec
from studio.capture.airsim.setup import AirSimSetup, Role
from studio.capture.plans.plan_file import load_plan
from studio.capture.scene.scenario import RigPlacement
from studio.dataset.database import migrations
from studio.dataset.database.sources import NewImage, add_images, add_sequence, add_source
from studio.dataset.media.images import encode_jpeg
from studio.dataset.records import BIRD, DRONE, Box, Image
from tests.standin.level import GROUND_DOWN_M

WIDTH, HEIGHT = 320, 180
GREY_JPEG = encode_jpeg(np.full((HEIGHT, WIDTH, 3), 128, np.uint8), 90)
DRONE_BOX = Box(DRONE, 40, 30, 70, 50, origin="simulator", payload="box")
BIRD_BOX = Box(BIRD, 200, 100, 210, 106, origin="simulator")
SMALL_PLAN_TOML = (
    'clutter_share = "any"\n'
    f"[rig]\nwidth = {WIDTH}\nheight = {HEIGHT}\n[drones]\nradius_m = [5, 12]\n[birds]\nradius_m = [6, 14]\n"
)


def make_small_plan(**changes):
    plan = load_plan("demo")
    return plan.replace(rig=plan.rig.replace(width=WIDTH, height=HEIGHT), **changes)


SPAWNED_ROLES = (Role(name="SM_Drone", kind="drone"), Role(name="SM_Gull", kind="bird"))
PLACED_ROLES = tuple(
    Role(name=name, kind=kind, placed=True)
    for name, kind in (("Drone_1", "drone"), ("Drone_10", "drone"), ("BP_Crow_C_0", "bird"))
)
GROUND_SITES = {"Field": RigPlacement(ground_m=-GROUND_DOWN_M)}


def make_airsim_choice(server, roles=PLACED_ROLES, sites=GROUND_SITES, **options):
    return build_airsim_spec(Address(port=server.port), AirSimSetup(roles=roles, sites=sites), **options)


def add_layout(project, layout, steps=5, boxes=(DRONE_BOX, BIRD_BOX), **image_fields):
    """Add a source with one layout of `steps` grey images, and return it."""
    source = add_source(project, "take", layout, {})
    images = [
        NewImage(Image(WIDTH, HEIGHT, step=step, **image_fields), GREY_JPEG, boxes) for step in range(steps)
    ]
    add_images(project, add_sequence(project, source, 0, layout), images)
    return source


def create_database_in_format(directory, version):
    with closing(Database(directory / "project.db")) as db:
        migrations.MIGRATIONS[0](db)
        db.executescript((Path(__file__).parent / "dataset" / "format-1.sql").read_text())
        for apply_migration in migrations.MIGRATIONS[1:version]:
            apply_migration(db)
        db.execute(f"PRAGMA user_version = {version}")


def read_labels_by_name(project):
    boxes = project.get_boxes_by_image(project.list_image_ids())
    return {
        image.name: [(box.class_id, box.corners, box.ignored) for box in boxes[image.id]]
        for image in project.images()
    }


def read_file_contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_files(directory, files):
    """Write `files` by relative path: text and bytes verbatim, a dict as JSON, and None as a unique image."""
    for name, content in files.items():
        if content is None:
            noise = np.random.default_rng(zlib.crc32(name.encode())).integers(
                256, size=(9, 16, 3), dtype=np.uint8
            )
            content = cv2.imencode(Path(name).suffix.lower(), cv2.resize(noise, (200, 100)))[1].tobytes()
        elif isinstance(content, dict):
            content = json.dumps(content)
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def read_named_boxes(project):
    """Return each image's boxes by image name, as (class name, corners rounded to two decimals)."""
    classes = project.classes()
    return {
        image.name: [
            (classes[box.class_id], *(round(value, 2) for value in box.corners))
            for box in project.boxes(image.id)
        ]
        for image in project.images()
    }


def add_to_split(
    project,
    name,
    split,
    steps,
    boxes=(DRONE_BOX, BIRD_BOX),
    annotated_classes=(DRONE, BIRD),
    layout=None,
    **image_fields,
):
    """Add a source of `steps` grey images in `split`, and return their ids."""
    source = add_source(project, "take", name, {}, class_ids=annotated_classes)
    sequence_id = add_sequence(project, source, 0, layout or name)
    with project.transaction():
        project.db.execute("UPDATE layouts SET split = ?, fixed = 1 WHERE key = ?", [split, layout or name])
    add_images(
        project,
        sequence_id,
        [
            NewImage(Image(WIDTH, HEIGHT, step=step, **image_fields), GREY_JPEG, boxes)
            for step in range(steps)
        ],
    )
    return [image.id for image in project.images() if image.sequence_id == sequence_id]


def write_results_file(path, rows):
    """Write (image id, box, confidence) `rows` as COCO results, and return `path`."""
    results = [
        {
            "image_id": image_id,
            "category_id": box.class_id,
            "bbox": [box.x1, box.y1, box.width, box.height],
            "score": score,
        }
        for image_id, box, score in rows
    ]
    path.write_text(json.dumps(results))
    return path
