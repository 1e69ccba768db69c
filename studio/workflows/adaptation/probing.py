"""Probes: synthetic drones that fly over the footage, to find the smallest that a model tracks where."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from studio.capture.footage.probes import ProbeDrone, ProbeRequest, render_probes
from studio.capture.footage.records import Segment
from studio.dataset.records import Corners
from studio.inference.survey_client import SurveyClient
from studio.inference.video.decision import SPOT_DURATION_RANGE_S, SPOT_SIZE_RANGE_PX
from studio.jobs import Job
from studio.models.thresholds import Thresholds
from studio.workflows.adaptation.false_alarms import get_drone_confidence, is_on_path
from studio.workflows.adaptation.footage import MAX_PIXEL_RATE, get_pixel_rate
from studio.workflows.adaptation.records import AdaptationSettings
from studio.workflows.adaptation.survey import describe_object

PROBE_DURATION_S = 1.3
SPOT_DURATION_S = SPOT_DURATION_RANGE_S[1] + 0.2  # the tracker confirms the smallest drones later
DRONES_PER_PROBE = 8  # more would exhaust the tracker's budget
CELL_MARGIN = 0.25  # of a cell's sides

GridIndex = tuple[int, int, int]  # row, column and size


def plan_probes(
    segments: Sequence[Segment], settings: AdaptationSettings
) -> tuple[list[ProbeRequest], list[list[GridIndex]]]:
    """Return flights over `segments`, of one view, with one drone of each size in each cell of the grid.

    The second list has the grid index of each request's drones.
    """
    (row_count, column_count), sizes_px = settings.grid_shape, sorted(settings.drone_sizes_px)
    view, rng = segments[0].view, np.random.default_rng(settings.seed)
    cells = [(row, column) for row in range(row_count) for column in range(column_count)]
    group_count = math.ceil(len(cells) / DRONES_PER_PROBE)
    requests: list[ProbeRequest] = []
    index_lists = []
    for size_index, size_px in enumerate(sizes_px):
        duration_s = SPOT_DURATION_S if size_px < SPOT_SIZE_RANGE_PX[1] else PROBE_DURATION_S
        for group in range(group_count):
            indices = [(*cell, size_index) for cell in cells[group::group_count]]
            drones = [
                ProbeDrone(
                    (column + rng.uniform(CELL_MARGIN, 1 - CELL_MARGIN)) * view.width / column_count,
                    (row + rng.uniform(CELL_MARGIN, 1 - CELL_MARGIN)) * view.height / row_count,
                    size_px,
                )
                for row, column, _ in indices
            ]
            segment = segments[len(requests) % len(segments)]
            frame_count = max(round(min(duration_s, segment.duration_s) * view.frame_rate), 1)
            requests.append(ProbeRequest(segment, drones, frame_count, int(rng.integers(2**31))))
            index_lists.append(indices)
    return requests, index_lists


def measure_probes(
    project_directory: Path,
    clients: Sequence[SurveyClient],
    segments: Sequence[Segment],
    masks: Sequence[Corners],
    settings: AdaptationSettings,
    job: Job,
) -> NDArray[np.float64]:
    """Return each client's drone confidence for each probe, shaped (clients, rows, columns, sizes)."""
    if get_pixel_rate(segments[0].view) > 1.5 * MAX_PIXEL_RATE:  # such frames cost too much for the full grid
        settings = settings.replace(grid_shape=[math.ceil(count / 2) for count in settings.grid_shape])
    requests, index_lists = plan_probes(segments, settings)
    confidences = np.zeros((len(clients), *settings.grid_shape, len(settings.drone_sizes_px)))
    frames = render_probes(project_directory, requests, job)
    for request_index, request_frames in groupby(frames, lambda frame: frame.request_index):
        job.report_progress("Probing", request_index, len(requests), "flying test drones")
        paths: dict[int, list[tuple[float, Corners]]] = defaultdict(list)
        for frame in request_frames:
            for client in clients:
                client.add_frame(frame.time_s, frame.image, masks)
            for box in frame.boxes:
                paths[int(str(box.track))].append((frame.time_s, box.corners))
        for client_confidences, client in zip(confidences, clients, strict=True):
            items = [describe_object(item, Thresholds()) for item in client.finish_video() if item.confidence]
            for drone_index, path in paths.items():
                times_s, boxes = zip(*path, strict=True)
                client_confidences[index_lists[request_index][drone_index]] = get_drone_confidence(
                    [item for item in items if is_on_path(item, times_s, np.array(boxes))]
                )
    return confidences
