"""Image crops and contact sheets with labels in white and detections in their class colour."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from studio.dataset.database.project import Project
from studio.dataset.files import write_atomic
from studio.dataset.media.images import ImageArray, encode_jpeg, read_image
from studio.dataset.records import Detection
from studio.errors import StudioError
from studio.evaluation.evaluator import Evaluation
from studio.evaluation.metrics.errors import DetectionError, ErrorAnalysis
from studio.evaluation.reports.elements import Gallery, Tile
from studio.inference.drawing import draw_boxes
from studio.models.thresholds import Thresholds

COLUMN_COUNT, ROW_COUNT, CELL_WIDTH = 3, 3, 640
TILE_PX, MIN_CROP_PX, MAX_TILE_COUNT = 144, 48, 24
GALLERIES = {
    "Misses, largest first": ErrorAnalysis.list_misses,
    "False alarms, most confident first": ErrorAnalysis.list_false_alarms,
}


def render_error_tile(
    project: Project, evaluation: Evaluation, error: DetectionError, thresholds: Thresholds
) -> Tile:
    """Return a tile with an enlarged crop around `error`, or a black tile if the image is unreadable."""
    error = replace(error, model_name=evaluation.model.name)
    try:
        pixels = read_image(project.file_of(project.get_image(error.image_id)))
    except StudioError:
        return Tile(encode_jpeg(np.zeros((TILE_PX, TILE_PX, 3), np.uint8), 90), "image missing", error)
    x1, y1, x2, y2 = error.corners
    side = min(max(round(2.5 * max(x2 - x1, y2 - y1)), MIN_CROP_PX), *pixels.shape[:2])
    x = min(max(round((x1 + x2 - side) / 2), 0), pixels.shape[1] - side)
    y = min(max(round((y1 + y2 - side) / 2), 0), pixels.shape[0] - side)
    interpolation = cv2.INTER_AREA if side > TILE_PX else cv2.INTER_CUBIC
    tile = np.asarray(
        cv2.resize(pixels[y : y + side, x : x + side], (TILE_PX,) * 2, interpolation=interpolation), np.uint8
    )
    detections = thresholds.filter_detections(evaluation.detections[error.image_id])
    draw_boxes(tile, project.boxes(error.image_id), detections, project.classes(), TILE_PX / side, (x, y))
    return Tile(encode_jpeg(tile, 90), error.caption, error)


def build_error_gallery(
    project: Project, evaluation: Evaluation, analysis: ErrorAnalysis, title: str, thresholds: Thresholds
) -> Gallery:
    candidates = GALLERIES[title](analysis, thresholds, 20 * MAX_TILE_COUNT)
    errors = sample_across_views(evaluation, candidates, MAX_TILE_COUNT)
    return Gallery(title, [render_error_tile(project, evaluation, error, thresholds) for error in errors])


def sample_across_views(
    evaluation: Evaluation, errors: Sequence[DetectionError], max_count: int
) -> list[DetectionError]:
    """Return up to `max_count` of `errors`, round-robin by camera view so that no view dominates."""
    views = {
        image.id: (image.sequence_id, image.camera)
        for result in evaluation.domains.values()
        for image in result.images
    }
    view_counters: dict[tuple[int, int], Iterator[int]] = defaultdict(count)
    selected_indices = sorted(
        range(len(errors)), key=lambda index: next(view_counters[views[errors[index].image_id]])
    )[:max_count]
    return [errors[index] for index in sorted(selected_indices)]


def write_contact_sheet(project: Project, evaluation: Evaluation, path: Path) -> None:
    """Write to `path` a JPEG grid of evenly sampled evaluated images with their labels and detections."""
    image_ids = list(evaluation.detections)
    sample_indices = np.unique(np.linspace(0, len(image_ids) - 1, COLUMN_COUNT * ROW_COUNT).astype(int))
    filter_detections = evaluation.thresholds.filter_detections
    cells = [
        _render_cell(project, image_ids[index], filter_detections(evaluation.detections[image_ids[index]]))
        for index in sample_indices
    ]
    height = max(len(cell) for cell in cells)
    sheet = np.zeros((height * math.ceil(len(cells) / COLUMN_COUNT), CELL_WIDTH * COLUMN_COUNT, 3), np.uint8)
    for index, cell in enumerate(cells):
        row, column = divmod(index, COLUMN_COUNT)
        sheet[row * height :, column * CELL_WIDTH :][: len(cell), :CELL_WIDTH] = cell
    write_atomic(path, encode_jpeg(sheet, 92))


def _render_cell(project: Project, image_id: int, detections: list[Detection]) -> ImageArray:
    image = project.get_image(image_id)
    scale = CELL_WIDTH / image.width
    pixels = read_image(project.file_of(image))
    cell = np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
    draw_boxes(cell, project.boxes(image_id), detections, project.classes(), scale)
    cv2.rectangle(cell, (0, 0), (CELL_WIDTH, len(cell)), (0, 0, 0))
    return cell
