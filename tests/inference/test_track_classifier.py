"""The track classifier, on drawn targets that share no code with the simulator that it was trained on."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from studio.inference.video.classifier import CUES, classify_track
from studio.inference.video.decision import TrackContext, TrackDecider
from studio.inference.video.records import PATCH_PX, TrackEvidence

NO_EVIDENCE = {"drone": 0, "bird": 0, "other": 0}
SUPERSAMPLING = 8


def draw_patch(wing_angle, rng):
    """Return a noisy patch of two dark wings, 11 px in span, at a random subpixel position."""
    canvas = np.full((PATCH_PX * SUPERSAMPLING,) * 2, 190, np.uint8)
    offsets = 5.5 * np.array([[-1, 1], [0, 0], [1, 1]]) * (math.cos(wing_angle), -math.sin(wing_angle))
    points = SUPERSAMPLING * (PATCH_PX / 2 + rng.uniform(-1, 1, 2) + offsets)
    cv2.polylines(canvas, [points.astype(np.int32)], False, 50, 14)
    patch = cv2.GaussianBlur(cv2.resize(canvas, (PATCH_PX,) * 2, interpolation=cv2.INTER_AREA), (0, 0), 0.7)
    return (patch + rng.normal(0, 1.5, patch.shape)).astype(np.uint8)


def create_evidence(flap_hz=0, frame_rate=30, duration_s=3, drop_probability=0, get_centre=lambda _: (0, 0)):
    rng = np.random.default_rng(0)
    times_s = np.arange(0, duration_s, 1 / frame_rate)
    times_s = times_s[rng.random(len(times_s)) >= drop_probability]
    patches = [draw_patch(0.1 + 0.7 * math.sin(math.tau * flap_hz * time_s), rng) for time_s in times_s]
    return TrackEvidence(
        times_s,
        np.reshape([get_centre(time_s) for time_s in times_s], (-1, 2)).astype(float),
        np.tile([12.0, 6.0], (len(times_s), 1)),
        np.array(patches, np.uint8).reshape(-1, PATCH_PX, PATCH_PX),
        np.empty(0),
        np.empty((0, 2)),
    )


def compute_margin(evidence, class_name):
    log_likelihoods = classify_track(evidence)
    return log_likelihoods[class_name] - log_likelihoods["drone"]


@pytest.mark.parametrize(("frame_rate", "drop_probability"), [(30, 0), (60, 0), (12.5, 0), (25, 0.35)])
def test_a_wing_beat_indicates_a_bird_at_any_frame_rate(frame_rate, drop_probability):
    rigid_margin, *flapping_margins = (
        compute_margin(create_evidence(flap_hz, frame_rate, drop_probability=drop_probability), "bird")
        for flap_hz in (0, 2.7, 5.3)
    )
    assert rigid_margin < -0.5 and min(flapping_margins) > 0.5


@pytest.mark.parametrize(
    ("size_px", "flap_hz", "scores", "expected_class"),
    [
        (5, 0, (0.15, 0.5), "bird"),  # it may be gliding
        (5, 0, (0.5, 0.15), "drone"),
        (5, 4, (0.5, 0.15), "bird"),
        (20, 4, (0.5, 0.15), "drone"),
    ],
)
def test_a_wing_beat_overrules_the_detector_only_for_a_small_target(size_px, flap_hz, scores, expected_class):
    class_names = ["drone", "bird"]
    evidence = replace(create_evidence(flap_hz), scores=np.tile(scores, (10, 1)))
    decider = TrackDecider(class_names)
    decider.add_window(evidence)
    class_id, _ = decider.decide_class(evidence, TrackContext(1, True, 0, np.full(10, size_px)))
    assert class_names[class_id] == expected_class


def test_steady_flight_indicates_an_aircraft_and_a_manoeuvre_does_not():
    steady = create_evidence(get_centre=lambda time_s: (45 * time_s, 3 * time_s))
    turning = create_evidence(get_centre=lambda time_s: (120 * math.sin(time_s), 30 * math.cos(time_s)))
    assert compute_margin(steady, "other") > 0.3 and compute_margin(turning, "other") < -0.3


@pytest.mark.parametrize("flap_hz", [0, 4])
def test_following_a_target_with_the_camera_does_not_favour_drone_or_bird(flap_hz):
    crossing = create_evidence(flap_hz, get_centre=lambda time_s: (150 * time_s, 0))
    assert compute_margin(crossing, "bird") == pytest.approx(compute_margin(create_evidence(flap_hz), "bird"))


def test_the_result_is_independent_of_origin_and_polarity():
    evidence = create_evidence(3, get_centre=lambda time_s: (40 * time_s, 9 * time_s**2))
    transformed = replace(
        evidence,
        times_s=evidence.times_s + 1e6,
        centres=evidence.centres + 1e5,
        patches=255 - evidence.patches,
    )
    assert classify_track(transformed) == pytest.approx(classify_track(evidence), abs=0.02)


@pytest.mark.parametrize("duration_s", [0, 0.03, 0.3])
def test_a_short_track_is_no_evidence(duration_s):
    assert classify_track(create_evidence(4, duration_s=duration_s)) == NO_EVIDENCE


def test_shape_is_no_evidence_against_clutter_or_at_a_low_frame_rate():
    evidence = create_evidence(4)
    clutter = np.random.default_rng(0).integers(0, 255, evidence.patches.shape, np.uint8)
    for patches in (clutter, np.zeros_like(clutter)):
        assert compute_margin(replace(evidence, patches=patches), "bird") == 0
    assert compute_margin(create_evidence(4, frame_rate=5), "bird") == 0


@pytest.mark.filterwarnings("error")
def test_degenerate_evidence_gives_bounded_values():
    evidence = create_evidence(duration_s=1)
    frozen = replace(evidence, patches=evidence.patches[:1].repeat(30, axis=0), sizes=0 * evidence.sizes)
    limit = sum(2 * math.atanh(cue.reliability) for cue in CUES.values())
    for times_s in (
        evidence.times_s,
        np.r_[np.zeros(29), 1],
        np.r_[evidence.times_s[:29], 3.9],
        50 * evidence.times_s,
    ):
        assert np.ptp(list(classify_track(replace(frozen, times_s=times_s)).values())) <= limit
