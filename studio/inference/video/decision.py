"""The class and confidence of a tracklet, from its appearance, its trajectory and its wing beat.

The confidence is the detector's, averaged over the tracklet's crops, with its log-odds shifted by what only
video shows. It is compared with the model's own thresholds, so the rules need no calibration for each model.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from studio.inference.video.classifier import classify_track
from studio.inference.video.records import TrackEvidence
from studio.models.thresholds import normalize_class_name

WINDOW_S, MIN_WINDOW_S, WINDOW_INTERVAL_S, MAX_WINDOW_COUNT = 3.0, 0.5, 0.9, 60
SMOOTHING_S, POSITION_NOISE_PX = 0.4, 0.5
PRIOR_CROP_COUNT, MAX_WEIGHTED_SIZE_PX = 0.7, 20

# Each pair is the range over which a cue rises from no effect to its full effect.
AGILITY_RANGE = (0.1, 0.55)  # target sizes
SPEED_RANGE = (8.0, 18.0)  # target sizes per second
RESOLVED_SIZE_RANGE_PX = (15.0, 40.0)
OUTLINE_SIZE_RANGE_PX = (6.0, 12.0)  # below which a drone and a bird look alike in a single frame
ERRATIC_RANGE = (0.6, 1.0)  # the track classifier's log-likelihood ratio of other to drone
SPOT_SIZE_RANGE_PX, SPOT_DURATION_RANGE_S = (4.5, 6.5), (1.5, 3.0)
CLUTTER_RANGE = (1.0, 4.0)  # unconfirmed moving objects per second

# Shifts of the log-odds.
AGILITY_BONUS, SPEED_BONUS = 1.2, 0.2
STEADY_PENALTY, RESOLVED_STEADY_PENALTY, UNISOLATED_PENALTY, STATIC_PENALTY = 0.5, 0.1, 0.3, 0.5
UNISOLATED_BONUS_SHARE = 0.25
BRIEF_SPOT_PENALTY = 2.5
FLAPPING_WEIGHT = 1.0
WING_BEAT_CLASS_WEIGHT, WING_BEAT_BONUS_WEIGHT = 0.7, 1.4
SMALL_WING_BEAT_WEIGHT = 1.3  # added to the class weight for a target without an outline


@dataclass(frozen=True)
class TrackContext:
    """What the pipeline knows of a tracklet besides its `TrackEvidence`.

    `clutter_rate` counts the moving objects per second that the scene has recently had and that were not
    confirmed, such as snowflakes. `score_sizes` has the target's size in each scored crop.
    """

    isolated_share: float
    has_moved: bool
    clutter_rate: float
    score_sizes: NDArray[np.float64]


class TrackDecider:
    """Accumulates the temporal cues of one tracklet, over windows of `WINDOW_S` seconds."""

    def __init__(self, class_names: Sequence[str]) -> None:
        names = np.array([normalize_class_name(name) for name in class_names])
        self._is_bird, self._is_drone = names == "bird", names == "drone"
        self._window_end_s = -math.inf
        self._agilities: deque[float] = deque(maxlen=MAX_WINDOW_COUNT)
        self._speeds: deque[float] = deque(maxlen=MAX_WINDOW_COUNT)
        self._erratic_ratios: deque[float] = deque(maxlen=MAX_WINDOW_COUNT)
        self._wing_beats: deque[float] = deque(maxlen=MAX_WINDOW_COUNT)

    def add_window(self, evidence: TrackEvidence) -> bool:
        """Analyze the end of `evidence` if enough of it is new, and return whether it was."""
        end_s = evidence.times_s[-1]
        if end_s - evidence.times_s[0] < MIN_WINDOW_S or end_s - self._window_end_s < WINDOW_INTERVAL_S:
            return False
        self._window_end_s = end_s
        agility, speed = measure_trajectory(evidence)
        self._agilities.append(agility)
        self._speeds.append(speed)
        log_likelihoods = classify_track(evidence)
        self._erratic_ratios.append(log_likelihoods["other"] - log_likelihoods["drone"])
        if wing_beat := log_likelihoods["bird"] - log_likelihoods["drone"]:
            self._wing_beats.append(wing_beat)
        return True

    def decide_class(self, evidence: TrackEvidence, context: TrackContext) -> tuple[int, float]:
        """Return the most likely class id and its confidence. `evidence` must have at least one score."""
        weights = np.minimum(context.score_sizes, MAX_WEIGHTED_SIZE_PX)
        weights = weights / weights.sum() * len(weights) / (len(weights) + PRIOR_CROP_COUNT)
        # A bird glides part of the time, so its windows with wing beats count for more than the others.
        wing_beats = np.array(self._wing_beats)
        window_weights = 1 + FLAPPING_WEIGHT * (wing_beats > 0)
        wing_beat = float(window_weights @ wing_beats / (window_weights.sum() + 0.5))
        # The absence of a wing beat gets no additional weight, or small gliding birds would become drones.
        is_small = 1 - _ramp(float(np.median(context.score_sizes)), OUTLINE_SIZE_RANGE_PX)
        bird_shift = WING_BEAT_CLASS_WEIGHT * wing_beat
        bird_shift += SMALL_WING_BEAT_WEIGHT * is_small * max(wing_beat, 0)
        class_logits = _to_logits(weights @ evidence.scores) + bird_shift * self._is_bird
        class_id = int(class_logits.argmax())
        # The root mean square lets good views outweigh those in which the target is blurred or hidden.
        logit = float(_to_logits(np.sqrt(weights @ evidence.scores**2))[class_id])
        if self._is_bird[class_id] or self._is_drone[class_id]:
            logit += self._compute_shift(
                context, max(wing_beat, 0) * (1 if self._is_bird[class_id] else -0.5)
            )
        if self._is_drone[class_id]:
            logit -= _compute_spot_penalty(evidence, context)
        return class_id, 1 / (1 + math.exp(-logit))

    def _compute_shift(self, context: TrackContext, wing_beat: float) -> float:
        """Return the evidence that the object is a small flyer, rather than scenery, traffic or aircraft."""
        agility = speed = 0.0
        if context.has_moved and self._agilities:
            # An insect is agile and fast too, but more erratic than a drone or a bird.
            plausibility = 1 - _ramp(float(np.mean(self._erratic_ratios)), ERRATIC_RANGE)
            agility = plausibility * _ramp(float(np.quantile(self._agilities, 0.6)), AGILITY_RANGE)
            speed = plausibility * _ramp(float(np.median(self._speeds)), SPEED_RANGE)
        is_resolved = _ramp(float(np.median(context.score_sizes)), RESOLVED_SIZE_RANGE_PX)
        penalty = STEADY_PENALTY + is_resolved * (RESOLVED_STEADY_PENALTY - STEADY_PENALTY)
        penalty += UNISOLATED_PENALTY * (1 - context.isolated_share)
        if not context.has_moved:
            penalty = max(penalty, STATIC_PENALTY * (2 - context.isolated_share))
        isolation = UNISOLATED_BONUS_SHARE + (1 - UNISOLATED_BONUS_SHARE) * context.isolated_share
        trust = isolation * (1 - _ramp(context.clutter_rate, CLUTTER_RANGE))
        bonus = max(AGILITY_BONUS * agility, SPEED_BONUS * speed) + WING_BEAT_BONUS_WEIGHT * wing_beat
        flight = max(agility, speed, min(wing_beat, 1) * context.isolated_share)
        return min(bonus, trust * bonus) - (1 - flight) * penalty


def _compute_spot_penalty(evidence: TrackEvidence, context: TrackContext) -> float:
    """A spot without a shape must stay in view to count as a drone. Insects and most distant birds do not."""
    is_spot = 1 - _ramp(float(np.median(context.score_sizes)), SPOT_SIZE_RANGE_PX)
    is_brief = 1 - _ramp(evidence.times_s[-1] - evidence.times_s[0], SPOT_DURATION_RANGE_S)
    return BRIEF_SPOT_PENALTY * is_spot * is_brief


def compute_margin(confidence: float, threshold: float) -> float:
    """Return the log-odds by which `confidence` exceeds `threshold`."""
    return float(np.subtract(*_to_logits(np.array([confidence, threshold]))))


def measure_trajectory(evidence: TrackEvidence) -> tuple[float, float]:
    """Return the agility and the speed per second over the last `WINDOW_S`, in units of the target's size.

    The agility is the RMS distance from a straight path at constant speed. Measured in its own size, a drone
    or a bird accelerates some hundred times as hard as an aircraft, whatever the range and the lens.
    """
    is_recent = evidence.times_s >= evidence.times_s[-1] - WINDOW_S
    times_s = evidence.times_s[is_recent] - evidence.times_s[is_recent][0]
    size = float(np.median(evidence.sizes[is_recent].max(axis=1)))
    # Averaging within short intervals removes vibration and localization noise.
    intervals = np.unique(times_s // SMOOTHING_S, return_inverse=True)[1]
    counts = np.bincount(intervals)
    if len(counts) < 2:
        return 0, 0
    times_s, *positions = (
        np.bincount(intervals, values) / counts for values in (times_s, *evidence.centres[is_recent].T)
    )
    basis, centres = np.vander(times_s, 2), np.transpose(positions)
    fit = np.linalg.lstsq(basis, centres)[0]
    deviation = math.sqrt(np.square(centres - basis @ fit).sum(axis=1).mean())
    return max(deviation - POSITION_NOISE_PX, 0) / size, math.hypot(*fit[0]) / size


def _ramp(value: float, limits: tuple[float, float]) -> float:
    return min(max((value - limits[0]) / (limits[1] - limits[0]), 0), 1)


def _to_logits(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log(probabilities + 1e-6) - np.log(1 + 1e-6 - probabilities)
