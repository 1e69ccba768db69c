"""Which tracklets are searched for, scored and dropped. The limits bound the cost of a busy scene."""

from collections.abc import Callable, Sequence
from itertools import accumulate, compress

import numpy as np

from studio.dataset.boxes import pairwise_ioa
from studio.inference.video.association import SAME_OBJECT_IOA
from studio.inference.video.tracklet import HIT_RELATIVE_SCORE, Tracklet

MAX_TRACKLET_COUNT, MAX_WAITING_COUNT, MIN_PROPOSAL_COUNT = 48, 8, 2
SEARCHES_PER_S, FALLBACK_SEARCH_COST = 255, 2  # motion and templates cost more than contrast alone
MIN_SAMPLE_COUNT = 3  # before the first crop is scored
STATIC_SEARCH_INTERVAL_S, CLUTTER_SEARCH_INTERVAL_S = 0.5, 0.09
FIRST_SCORE_INTERVAL_S, SCORE_BACKOFF, MAX_SCORE_INTERVAL_S, OCCLUDED_SCORE_INTERVAL_S = 0.09, 1.2, 1.0, 0.25
ISOLATED_PRIORITY, UNSCORED_PRIORITY = 0.3, 0.3
CONFIRMED_PRIORITY, BIRD_PRIORITY_SHARE = 3, 0.5  # so that a flock does not crowd out a drone
NEW_PRIORITY, SCREENING_URGENCY_PER_S, SETTLED_PRIORITY_SHARE = 4, 4, 0.3
STATIC_PRIORITY_SHARE, DORMANT_PRIORITY_SHARE = 0.6, 0.2
DORMANT_AGE_S, DORMANT_MARGIN, DORMANT_SCORE_INTERVAL_S = 1.5, -1.2, 3.0
NEW_TIMEOUT_S, TENTATIVE_TIMEOUT_S, CONFIRMED_TIMEOUT_S, MIN_MISS_COUNT = 0.1, 0.6, 1.5, 2
VERIFICATION_TIMEOUT_S, MAX_FAILED_SCORE_COUNT = 1.5, 4
MIN_STATIC_SCORE, MIN_STATIC_SCREENING_SCORE, MIN_STATIC_ISOLATED_SCORE = 0.7, 0.2, 0.15
STATIC_TIMEOUT_S, OUT_OF_VIEW_TIMEOUT_S = 0.3, 0.3


class Scheduler:
    def __init__(self, is_confirmed: Callable[[Tracklet], bool]) -> None:
        self._is_confirmed = is_confirmed

    def compute_priority(self, tracklet: Tracklet) -> float:
        return self._compute_promise(tracklet) + self._is_confirmed(tracklet) * (
            BIRD_PRIORITY_SHARE if tracklet.is_bird else CONFIRMED_PRIORITY
        )

    def _compute_promise(self, tracklet: Tracklet) -> float:
        """Return a positive value that grows with the chance that `tracklet` is a target."""
        score = UNSCORED_PRIORITY if tracklet.relative_score is None else min(tracklet.relative_score, 1)
        promise = (score + ISOLATED_PRIORITY * tracklet.is_isolated + 0.01) * (
            BIRD_PRIORITY_SHARE if tracklet.is_bird else 1
        )
        if self._is_dormant(tracklet):
            return DORMANT_PRIORITY_SHARE * promise
        return promise if tracklet.has_moved else STATIC_PRIORITY_SHARE * promise

    def _is_dormant(self, tracklet: Tracklet) -> bool:
        """Return whether `tracklet` is static and far from confirmation. It is kept in case it moves."""
        if tracklet.has_moved or tracklet.relative_score is None or self._is_confirmed(tracklet):
            return False
        age_s = tracklet.measured_s - tracklet.start_s
        if age_s > DORMANT_AGE_S and tracklet.margin < DORMANT_MARGIN:
            return True
        return age_s > STATIC_TIMEOUT_S and tracklet.relative_score < MIN_STATIC_SCREENING_SCORE

    def compute_proposal_limit(self, tracklets: Sequence[Tracklet]) -> int:
        """Return how many new regions to examine: fewer while many tracklets wait for their first score."""
        waiting_count = sum(tracklet.relative_score is None for tracklet in tracklets)
        return max(MAX_WAITING_COUNT - waiting_count, MIN_PROPOSAL_COUNT)

    def select_searches(
        self, tracklets: Sequence[Tracklet], time_s: float, elapsed_s: float
    ) -> list[Tracklet]:
        """Return the tracklets to localize in this frame. In a busy scene they take turns."""
        due = [
            tracklet
            for tracklet in tracklets
            if time_s - tracklet.searched_s >= self._get_search_interval(tracklet)
        ]
        # A tracklet without a velocity is lost unless it is found again at once.
        due.sort(
            key=lambda tracklet: (
                (tracklet.searched_s - time_s)
                * (
                    self.compute_priority(tracklet)
                    + NEW_PRIORITY * (tracklet.sample_count < MIN_SAMPLE_COUNT)
                )
            )
        )
        costs = accumulate(
            1 if tracklet.is_isolated and not tracklet.miss_count else FALLBACK_SEARCH_COST
            for tracklet in due
        )
        return list(compress(due, (cost <= SEARCHES_PER_S * elapsed_s for cost in costs)))

    def _get_search_interval(self, tracklet: Tracklet) -> float:
        if self._is_confirmed(tracklet) or tracklet.relative_score is None or tracklet.miss_count:
            return 0
        if self._is_dormant(tracklet):
            return STATIC_SEARCH_INTERVAL_S
        is_likely = tracklet.is_isolated or tracklet.relative_score >= HIT_RELATIVE_SCORE
        return 0 if is_likely else CLUTTER_SEARCH_INTERVAL_S

    def select_scorings(self, tracklets: Sequence[Tracklet], time_s: float) -> list[Tracklet]:
        """Return the tracklets whose crop is due to be scored, most urgent first."""
        urgencies = {}
        for tracklet in tracklets:
            is_new = tracklet.sample_count < MIN_SAMPLE_COUNT and tracklet.relative_score is None
            if tracklet.searched_s < time_s or (is_new and time_s - tracklet.start_s < NEW_TIMEOUT_S):
                continue
            if tracklet.miss_count and (tracklet.relative_score or 0) < 2 * HIT_RELATIVE_SCORE:
                continue
            if (lateness := (time_s - tracklet.scored_s) / self._get_score_interval(tracklet)) >= 1:
                urgencies[tracklet] = min(lateness, 3) * self._compute_score_weight(tracklet, time_s)
        return sorted(urgencies, key=lambda tracklet: -urgencies[tracklet])

    def _compute_score_weight(self, tracklet: Tracklet, time_s: float) -> float:
        promise = self._compute_promise(tracklet)
        if tracklet.relative_score is None:  # screening is cheap, and must not starve
            return promise * (1 + SCREENING_URGENCY_PER_S * (time_s - tracklet.start_s))
        if not self._is_confirmed(tracklet):
            return promise
        return promise * (SETTLED_PRIORITY_SHARE if tracklet.is_isolated else CONFIRMED_PRIORITY)

    def _get_score_interval(self, tracklet: Tracklet) -> float:
        interval_s = min(
            FIRST_SCORE_INTERVAL_S * SCORE_BACKOFF ** min(tracklet.score_count, 20), MAX_SCORE_INTERVAL_S
        )
        if self._is_confirmed(tracklet):
            is_clear = tracklet.is_isolated and not tracklet.miss_count
            return 2 * interval_s if is_clear else min(interval_s, OCCLUDED_SCORE_INTERVAL_S)
        if self._is_dormant(tracklet):
            return DORMANT_SCORE_INTERVAL_S
        is_unlikely = tracklet.relative_score is not None and tracklet.relative_score < HIT_RELATIVE_SCORE
        return interval_s * (1 if not is_unlikely else 2 if tracklet.is_isolated else 6)

    def is_lost(self, tracklet: Tracklet, time_s: float) -> bool:
        if tracklet.is_out_of_view(time_s):
            timeout_s = OUT_OF_VIEW_TIMEOUT_S
        elif self._is_confirmed(tracklet):
            timeout_s = CONFIRMED_TIMEOUT_S
        else:
            is_promising = tracklet.score_count > 0 and self.compute_priority(tracklet) > HIT_RELATIVE_SCORE
            timeout_s = TENTATIVE_TIMEOUT_S if is_promising else NEW_TIMEOUT_S
        return tracklet.miss_count >= MIN_MISS_COUNT and time_s - tracklet.measured_s > timeout_s

    def is_background(self, tracklet: Tracklet, time_s: float) -> bool:
        """Return whether `tracklet` is on scenery: from its start, or since its target was lost."""
        is_unverified = time_s - tracklet.verified_s > VERIFICATION_TIMEOUT_S
        if is_unverified and tracklet.failed_score_count >= MAX_FAILED_SCORE_COUNT:
            return True
        if tracklet.relative_score is None or self._is_confirmed(tracklet):
            return False
        if tracklet.has_moved:
            is_unlikely = tracklet.score_count >= 2 and tracklet.relative_score < MIN_STATIC_ISOLATED_SCORE
            return is_unlikely and not tracklet.is_isolated
        if tracklet.is_isolated:
            return (
                tracklet.score_count >= MAX_FAILED_SCORE_COUNT
                and tracklet.relative_score < MIN_STATIC_ISOLATED_SCORE
            )
        min_score = MIN_STATIC_SCORE if tracklet.score_count else MIN_STATIC_SCREENING_SCORE
        return time_s - tracklet.start_s > STATIC_TIMEOUT_S and tracklet.relative_score < min_score

    def select_duplicates(self, tracklets: Sequence[Tracklet], time_s: float) -> list[Tracklet]:
        """Return the unconfirmed tracklets that lie on the same object as a more promising one."""
        found = [tracklet for tracklet in tracklets if tracklet.measured_s == time_s]
        if len(found) < 2:
            return []
        found.sort(key=lambda tracklet: -self.compute_priority(tracklet) - 0.1 * min(tracklet.score_count, 5))
        boxes = np.array([tracklet.measurement.box for tracklet in found], float)
        is_inside = np.tril(pairwise_ioa(boxes, boxes) > SAME_OBJECT_IOA, -1).any(axis=1)
        return [tracklet for tracklet in compress(found, is_inside.flat) if not self._is_confirmed(tracklet)]

    def select_excess(self, tracklets: Sequence[Tracklet]) -> list[Tracklet]:
        """Return the least promising of `tracklets` beyond `MAX_TRACKLET_COUNT`."""
        if len(tracklets) <= MAX_TRACKLET_COUNT:
            return []
        return sorted(tracklets, key=lambda tracklet: -self.compute_priority(tracklet))[MAX_TRACKLET_COUNT:]
