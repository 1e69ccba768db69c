"""The `predictions` table: cached detections by image and `detector`, which is a hash of the weights."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from studio.dataset.boxes import box_iou
from studio.dataset.class_mapping import suggest_mapping
from studio.dataset.database.classes import find_class_id
from studio.dataset.database.project import Project
from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.records import Detection, Image

MAX_UNUSED_DETECTORS = 3
DUPLICATE_IOU = 0.5

Predictions = dict[int, list[Detection]]  # by image id

_FROM_CURRENT_PREDICTIONS = """FROM predictions JOIN images ON images.id = image_id
              WHERE detector = ? AND predictions.fingerprint = images.fingerprint"""


def map_detector_classes(project: Project, names: Iterable[str]) -> dict[str, str]:
    """Map a detector's class `names` to the project's class names as an import does, e.g. UAV to drone."""
    classes, class_ids = project.classes(), {name: find_class_id(project, name) for name in names}
    return {
        name: suggest_mapping([name], classes.values())[name] if class_id is None else classes[class_id]
        for name, class_id in class_ids.items()
    }


def map_detections(detections: Sequence[Detection], map_class_name: Callable[[str], str]) -> list[Detection]:
    """Return `detections`, which are sorted by descending confidence, with their class names mapped.

    If several names map to one class, as after a merge, only the first detection of each object is kept.
    """
    class_names = {detection.class_name: map_class_name(detection.class_name) for detection in detections}
    if len(set(class_names.values())) < len(class_names):
        kept_detections: list[Detection] = []
        for candidate in detections:
            if not any(
                kept.class_name != candidate.class_name
                and class_names[kept.class_name] == class_names[candidate.class_name]
                and box_iou(kept.corners, candidate.corners) > DUPLICATE_IOU
                for kept in kept_detections
            ):
                kept_detections.append(candidate)
        detections = kept_detections
    return [
        detection
        if (name := class_names[detection.class_name]) == detection.class_name
        else replace(detection, class_name=name)
        for detection in detections
    ]


def read_predictions(project: Project, detector: str, image_ids: Sequence[int]) -> Predictions:
    """Return the stored detections of `detector` for those of `image_ids` whose content is unchanged."""
    map_class_name = cache(lambda name: map_detector_classes(project, [name])[name])
    sql = f"SELECT image_id, detections {_FROM_CURRENT_PREDICTIONS} AND image_id {IN_JSON_ARRAY}"
    return {
        image_id: map_detections(
            [Detection(name, confidence, tuple(corners)) for name, confidence, corners in json.loads(text)],
            map_class_name,
        )
        for image_id, text in project.db.execute(sql, [detector, json.dumps(image_ids)])
    }


def get_predicted_image_ids(project: Project, detector: str) -> set[int]:
    return {row[0] for row in project.db.execute(f"SELECT image_id {_FROM_CURRENT_PREDICTIONS}", [detector])}


def write_predictions(
    project: Project, detector: str, results: Sequence[tuple[Image, list[Detection]]]
) -> None:
    # Selecting from `images` skips the images that were deleted during inference.
    sql = "INSERT OR REPLACE INTO predictions SELECT ?, id, ?, ? FROM images WHERE id = ?"
    with project.derived_data_transaction():
        for image, detections in results:
            rows = [
                (detection.class_name, detection.confidence, detection.corners) for detection in detections
            ]
            text = json.dumps(rows, separators=(",", ":"))
            project.db.execute(sql, [detector, image.fingerprint, text, image.id])


def prune_predictions(project: Project, retained_detectors: Iterable[str]) -> None:
    """Delete predictions, except for `retained_detectors` and the newest `MAX_UNUSED_DETECTORS` others."""
    sql = "SELECT detector FROM predictions GROUP BY detector ORDER BY max(rowid) DESC"
    stored_detectors = [row[0] for row in project.db.execute(sql)]
    if len(stored_detectors) > MAX_UNUSED_DETECTORS:
        retained_detectors = set(retained_detectors)
        stale_detectors = [detector for detector in stored_detectors if detector not in retained_detectors][
            MAX_UNUSED_DETECTORS:
        ]
        with project.derived_data_transaction():
            sql = f"DELETE FROM predictions WHERE detector {IN_JSON_ARRAY}"
            project.db.execute(sql, [json.dumps(stale_detectors)])
