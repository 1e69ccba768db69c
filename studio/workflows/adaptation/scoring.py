"""A model's score on held-back footage, at any threshold, and the choice of thresholds and of the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from studio.workflows.adaptation.records import AdaptationReport, SiteScore

# Brief footage shows few of the site's birds and insects, so a threshold may fall only this far.
MAX_THRESHOLD_DROP, MAX_THRESHOLD, THRESHOLD_STEP = 0.04, 0.85, 0.02
SAFETY_MARGIN = 0.4  # of log-odds, by which a false alarm must stay below the threshold
# In units of recall: the cost of each doubling of the false alarms, and of losing every real drone.
FALSE_ALARM_COST, REAL_DRONE_COST = 0.1, 0.3
# The starter is kept unless the utility gains this much, and this many standard errors of the recall.
MIN_GAIN, MIN_GAIN_STANDARD_ERRORS = 0.02, 2


class FalseAlarm(NamedTuple):
    class_name: str
    confidence: float


@dataclass(frozen=True)
class SiteMeasurement:
    """The confidences with which a model confirms what the `duration_s` seconds of held-back footage hold.

    `probe_confidences` is shaped (rows, columns, sizes), for synthetic drones of the increasing `sizes_px`.
    `real_confidences` are for the footage's own drones.
    """

    duration_s: float
    false_alarms: Sequence[FalseAlarm]
    real_confidences: Sequence[float]
    probe_confidences: NDArray[np.float64]
    sizes_px: Sequence[float]

    def count_false_alarms(self, thresholds: Mapping[str, float], margin: float = 0) -> int:
        return sum(
            alarm.confidence >= expit(logit(thresholds[alarm.class_name]) - margin) - 1e-9
            for alarm in self.false_alarms
            if alarm.class_name in thresholds
        )

    def count_missed_drones(self, thresholds: Mapping[str, float]) -> int:
        return sum(confidence < thresholds["drone"] for confidence in self.real_confidences)

    def compute_utility(self, thresholds: Mapping[str, float], margin: float = 0) -> float:
        """Return the recall of synthetic drones, less the costs of false alarms and of missed real drones."""
        utility = -FALSE_ALARM_COST * math.log2(1 + self.count_false_alarms(thresholds, margin))
        if threshold := thresholds.get("drone"):
            utility -= (
                REAL_DRONE_COST * self.count_missed_drones(thresholds) / max(len(self.real_confidences), 1)
            )
            utility += float((self.probe_confidences >= threshold).mean())
        return utility

    def choose_thresholds(self, initial_thresholds: Mapping[str, float]) -> dict[str, float]:
        """Return the best threshold of each class. Of equally good ones, it is nearest to the initial one."""
        thresholds = {}
        for class_name, initial in initial_thresholds.items():
            shifts = np.arange(-MAX_THRESHOLD_DROP, max(MAX_THRESHOLD - initial, 0) + 1e-6, THRESHOLD_STEP)
            candidates = [round(float(initial + shift), 2) for shift in sorted(shifts, key=abs)]
            utilities = [self.compute_utility({class_name: value}, SAFETY_MARGIN) for value in candidates]
            thresholds[class_name] = candidates[int(np.argmax(utilities))]
        return thresholds

    def build_score(self, thresholds: Mapping[str, float]) -> SiteScore:
        is_found = self.probe_confidences >= thresholds["drone"]
        false_alarm_count = self.count_false_alarms(thresholds)
        return SiteScore(
            thresholds=dict(thresholds),
            false_alarm_count=false_alarm_count,
            false_alarms_per_hour=round(3600 * false_alarm_count / self.duration_s, 1),
            drone_recall=round(float(is_found.mean()), 3),
            smallest_drones_px=[[self._find_smallest_size(cell) for cell in row] for row in is_found],
        )

    def _find_smallest_size(self, is_found: NDArray[np.bool_]) -> float | None:
        """Return the size from which drones are found: the cut that agrees with the most trials."""
        agreements = [(~is_found[:cut]).sum() + is_found[cut:].sum() for cut in range(len(is_found) + 1)]
        cut = int(np.argmax(agreements))
        return self.sizes_px[cut] if cut < len(is_found) else None


def build_report(
    run_name: str,
    before: SiteMeasurement,
    initial_thresholds: Mapping[str, float],
    after: SiteMeasurement,
    thresholds: Mapping[str, float],
) -> AdaptationReport:
    is_starter_kept = not _is_clearly_better(after, thresholds, before, initial_thresholds)
    scores = before.build_score(initial_thresholds), after.build_score(thresholds)
    if not is_starter_kept:
        reason = f"The adapted model is better: {_format_comparison(*scores)}."
    elif after.count_missed_drones(thresholds) > before.count_missed_drones(initial_thresholds):
        reason = "The starter is kept, because the adapted model misses a drone that the footage shows."
    else:
        reason = (
            f"The starter is kept. The adapted model is not clearly better: {_format_comparison(*scores)}."
        )
    return AdaptationReport(
        run_name=run_name,
        is_starter_kept=is_starter_kept,
        reason=reason,
        held_back_s=round(after.duration_s, 1),
        drone_sizes_px=after.sizes_px,
        before=scores[0],
        after=scores[1],
    )


def _is_clearly_better(
    after: SiteMeasurement,
    thresholds: Mapping[str, float],
    before: SiteMeasurement,
    initial_thresholds: Mapping[str, float],
) -> bool:
    """Return whether the utility rises, and by more than chance.

    The test for chance gives a missed probe credit for its part of the threshold, which has less variance.
    """
    gain = after.compute_utility(thresholds) - before.compute_utility(initial_thresholds)
    credits, initial_credits = (
        np.minimum(measurement.probe_confidences / values["drone"], 1)
        for measurement, values in ((after, thresholds), (before, initial_thresholds))
    )
    changes = credits - initial_credits
    smooth_gain = gain - ((credits == 1).mean() - (initial_credits == 1).mean()) + changes.mean()
    standard_error = np.linalg.norm(changes.ravel()) / changes.size
    return bool(gain > 0 and smooth_gain >= max(MIN_GAIN, MIN_GAIN_STANDARD_ERRORS * standard_error))


def _format_comparison(before: SiteScore, after: SiteScore) -> str:
    return (
        f"it finds {after.drone_recall:.0%} of the test drones with {_format_alarms(after)}, "
        f"and the starter {before.drone_recall:.0%} with {_format_alarms(before)}"
    )


def _format_alarms(score: SiteScore) -> str:
    return f"{score.false_alarm_count or 'no'} false alarm" + "s" * (score.false_alarm_count != 1)
