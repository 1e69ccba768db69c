"""Which tracks in unlabelled footage count as false alarms, and which as real drones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from studio.dataset.boxes import BoxArray, box_centres, box_max_sides
from studio.workflows.adaptation.records import Verdict
from studio.workflows.adaptation.scoring import FalseAlarm
from studio.workflows.adaptation.survey import FootageObject

MIN_MATCH_RADIUS_PX, MATCH_RADIUS_SIZES = 6, 0.6
MIN_REAL_DURATION_S = 1.5
# More objects than this in flight at once are snow, insects or a flock.
MAX_FLYING_COUNT = 4
# More motionless drones than this are marks on a smooth surface, or dirt on the lens.
MAX_HOVERING_COUNT, MIN_HOVERING_SCORE = 2, 0.85


@dataclass(frozen=True)
class KnownObject:
    """An object that the starter followed, with the user's verdict on it, if any."""

    item: FootageObject
    verdict: Verdict | None

    @property
    def is_drone(self) -> bool:
        """Whether the verdict is drone or, without one, the starter confirms a long flight as a drone."""
        item = self.item
        is_flight = item.has_moved and item.is_isolated and item.duration_s >= MIN_REAL_DURATION_S
        is_confirmed = item.class_name == "drone" and item.score >= 1
        return self.verdict == "drone" or (not self.verdict and is_flight and is_confirmed)


def is_on_path(
    item: FootageObject, times_s: Sequence[float], boxes: BoxArray, is_static: bool = False
) -> bool:
    """Return whether `item` mostly follows the `boxes` at `times_s`. A static path has no start or end."""
    own_times_s = np.array(item.times_s)
    is_shared = is_static | ((own_times_s > times_s[0] - 0.2) & (own_times_s < times_s[-1] + 0.2))
    if not is_shared.any():
        return False
    centres = np.transpose([np.interp(own_times_s, times_s, column) for column in box_centres(boxes).T])
    distances = np.hypot(*(box_centres(np.array(item.boxes)) - centres).T)
    radius = max(MATCH_RADIUS_SIZES * float(np.median(box_max_sides(boxes))), MIN_MATCH_RADIUS_PX)
    return bool((distances[is_shared] <= radius).mean() >= 0.5)


def _is_same_object(item: FootageObject, other: FootageObject) -> bool:
    return is_on_path(item, other.times_s, np.array(other.boxes), not (item.has_moved or other.has_moved))


def get_drone_confidence(items: Sequence[FootageObject]) -> float:
    return max((item.confidence for item in items if item.class_name == "drone"), default=0)


def list_real_confidences(items: Sequence[FootageObject], known: Sequence[KnownObject]) -> list[float]:
    """Return the confidence with which `items` report each of the `known` drones of the same segment."""
    return [
        get_drone_confidence([item for item in items if item.score and _is_same_object(item, drone.item)])
        for drone in known
        if drone.is_drone
    ]


def list_false_alarms(
    items: Sequence[FootageObject], known: Sequence[KnownObject], duration_s: float
) -> list[FalseAlarm]:
    """Return those of one segment's `items` that are false alarms if they are confirmed."""
    flying_s = sum(
        other.item.duration_s for other in known if other.item.has_moved and other.item.is_isolated
    )
    is_crowded = flying_s > MAX_FLYING_COUNT * duration_s
    hovering = [item for item in items if not item.has_moved and item.class_name == "drone"]
    is_speckled = sum(item.score >= MIN_HOVERING_SCORE for item in hovering) > MAX_HOVERING_COUNT
    relevant = [other for other in known if other.verdict or other.item.score >= 1]
    return [
        FalseAlarm(item.class_name, item.confidence)
        for item in items
        if item.score
        and _is_false(
            item,
            [other for other in relevant if _is_same_object(item, other.item)],
            is_crowded or (is_speckled and not item.has_moved),
        )
    ]


def _is_false(item: FootageObject, matches: Sequence[KnownObject], is_crowded: bool) -> bool:
    """`matches` are the sightings of the same object that have a verdict, or that the starter confirmed."""
    if verdicts := {match.verdict for match in matches} - {None}:
        return "drone" not in verdicts and item.class_name not in verdicts
    if item.is_scenery:
        return True
    if item.class_name != "drone" or any(match.item.class_name == "drone" for match in matches):
        return False
    # A lone object in the sky may be a drone that the starter misses. Anything else is presumed false.
    return is_crowded or not item.is_isolated
