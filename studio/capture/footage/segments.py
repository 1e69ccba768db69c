"""Selection of a bounded amount of footage, split by time into training and held-back segments."""

import math
from collections.abc import Sequence

import numpy as np

from studio.capture.footage.records import FootageView, Segment

HELD_BACK_FRACTION = 0.28
SAMPLED_SEGMENT_S = 15  # the approximate duration of a segment that is sampled from a long view


def select_segments(
    views: Sequence[FootageView], max_duration_s: float = 180
) -> tuple[list[Segment], list[Segment]]:
    """Return the training segments and the held-back segments, which last at most `max_duration_s` in total.

    The last `HELD_BACK_FRACTION` of each view is held back. Long views are sampled at even intervals, so that
    the segments cover their changes of light.
    """
    training: list[Segment] = []
    held_back: list[Segment] = []
    budgets_s = _allocate_durations([view.end_s - view.start_s for view in views], max_duration_s)
    for view, budget_s in zip(views, budgets_s, strict=True):
        boundary_s = view.end_s - HELD_BACK_FRACTION * (view.end_s - view.start_s)
        training += _sample_segments(view, view.start_s, boundary_s, (1 - HELD_BACK_FRACTION) * budget_s)
        held_back += _sample_segments(view, boundary_s, view.end_s, HELD_BACK_FRACTION * budget_s)
    return training, held_back


def _allocate_durations(durations_s: Sequence[float], total_s: float) -> list[float]:
    """Return equal parts of `total_s`, each limited to one of `durations_s`; the others get the excess."""
    budgets_s = [0.0] * len(durations_s)
    for rank, index in enumerate(np.argsort(durations_s, kind="stable")):
        budgets_s[index] = min(durations_s[index], (total_s - sum(budgets_s)) / (len(durations_s) - rank))
    return budgets_s


def _sample_segments(view: FootageView, start_s: float, end_s: float, budget_s: float) -> list[Segment]:
    count = 1 if math.isclose(budget_s, end_s - start_s) else max(round(budget_s / SAMPLED_SEGMENT_S), 1)
    duration_s, interval_s = budget_s / count, (end_s - start_s) / count
    starts_s = (start_s + (index + 0.5) * interval_s - duration_s / 2 for index in range(count))
    return [
        Segment(view=view, start_s=round(time_s, 3), end_s=round(time_s + duration_s, 3))
        for time_s in starts_s
    ]
