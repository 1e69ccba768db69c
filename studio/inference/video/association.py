"""Assignment of one frame's measurements to tracklets."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import box_ioa
from studio.dataset.records import Corners
from studio.inference.video.localization import Measurement
from studio.inference.video.tracklet import MAX_COST, Tracklet

SAME_OBJECT_IOA = 0.5
YOUTH_COST, YOUTH_SAMPLE_COUNT = 1.0, 15  # so that a new tracklet yields to an established one
_UNMATCHED_COST = MAX_COST + YOUTH_COST


def is_same_object(first: Corners, second: Corners) -> bool:
    if first[0] > second[2] or second[0] > first[2] or first[1] > second[3] or second[1] > first[3]:
        return False
    return max(box_ioa(first, second), box_ioa(second, first)) > SAME_OBJECT_IOA


def assign_measurements(
    candidates: dict[Tracklet, list[Measurement]], proposals: Sequence[Measurement], time_s: float
) -> tuple[dict[Tracklet, Measurement], list[Measurement]]:
    """Return at most one measurement for each tracklet, and the `proposals` that are new objects.

    Each tracklet competes for its own `candidates`, or for the `proposals` if it has none. Measurements of
    the same object share a column, so that only one tracklet gets it.
    """
    objects: list[Corners] = []

    def find_columns(measurements: Iterable[Measurement]) -> dict[int, Measurement]:
        columns: dict[int, Measurement] = {}
        for measurement in measurements:
            matches = (index for index, box in enumerate(objects) if is_same_object(box, measurement.box))
            if (column := next(matches, len(objects))) == len(objects):
                objects.append(measurement.box)
            columns.setdefault(column, measurement)
        return columns

    proposed = find_columns(proposals)
    options = [(tracklet, find_columns(own) or proposed) for tracklet, own in candidates.items()]
    costs = np.full((len(options), len(objects)), _UNMATCHED_COST)
    for row, (tracklet, columns) in enumerate(options):
        for column, measurement in columns.items():
            if (cost := tracklet.compute_cost(measurement, time_s)) < MAX_COST:
                costs[row, column] = cost + YOUTH_COST / (1 + tracklet.sample_count / YOUTH_SAMPLE_COUNT)
    assigned = {}
    new = dict(proposed)
    for row, column in _match_rows(costs):
        tracklet, columns = options[row]
        assigned[tracklet] = columns[column]
        new.pop(column, None)
    return assigned, list(new.values())


def _match_rows(costs: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Return the (row, column) pairs of a minimum-cost matching, without those of `_UNMATCHED_COST`."""
    rows, columns = np.nonzero(costs < _UNMATCHED_COST)
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        from scipy.optimize import linear_sum_assignment  # slow to import, and only conflicts need it

        rows, columns = linear_sum_assignment(costs)
    return [
        (row, column)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        if costs[row, column] < _UNMATCHED_COST
    ]
