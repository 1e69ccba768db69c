"""COCO results files: detections made by any program, with the ids of the project's COCO export."""

import json
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from studio.dataset.database.predictions import Predictions
from studio.dataset.database.project import Project
from studio.dataset.files import ParseError, read_text, write_atomic
from studio.dataset.records import Detection
from studio.errors import StudioError

MAX_BYTES = 2_000_000_000


class _Result(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]  # undertrained models give negative sizes
    score: FiniteFloat = Field(ge=0)


def is_results_file(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_results(project: Project, path: Path) -> Predictions:
    """Read detections by image id from `path`. An image that the file omits has no detections."""
    try:
        results = TypeAdapter(list[_Result]).validate_json(read_text(str(path), MAX_BYTES))
    except ParseError as error:
        raise StudioError(f"{path} is not a COCO results file: {error}.") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        location = [
            f"detection {part + 1}" if isinstance(part, int) else part for part in first_error["loc"][:2]
        ]
        raise StudioError(
            f"{path} is not a COCO results file: {': '.join([*location, first_error['msg']])}. "
            "It must be a list of records with image_id, category_id, bbox and score."
        ) from None
    classes, image_ids = project.classes(), set(project.list_image_ids())
    detections: Predictions = defaultdict(list)
    for ordinal, result in enumerate(results, start=1):
        for key, valid_ids in (("image_id", image_ids), ("category_id", classes)):
            if getattr(result, key) not in valid_ids:
                raise StudioError(
                    f"{path}, detection {ordinal}: this project has no {key} {getattr(result, key)}. "
                    "Use the ids of its COCO export, made without --crop or an added class."
                )
        x, y, width, height = result.bbox
        detections[result.image_id].append(
            Detection(classes[result.category_id], result.score, (x, y, x + width, y + height))
        )
    return detections


def write_results(path: Path, detections: Predictions, classes: dict[int, str]) -> None:
    class_ids = {name.casefold(): class_id for class_id, name in classes.items()}
    results = [
        {
            "image_id": image_id,
            "category_id": class_ids[detection.class_name.casefold()],
            "bbox": [x1, y1, round(x2 - x1, 6), round(y2 - y1, 6)],
            "score": detection.confidence,
        }
        for image_id, image_detections in detections.items()
        for detection in image_detections
        for x1, y1, x2, y2 in [detection.corners]
    ]
    write_atomic(path, json.dumps(results).encode())
