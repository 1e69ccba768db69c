"""Tests of what counts as a false alarm, and of the choice of thresholds and of the model."""

import numpy as np
import pytest

from studio.workflows.adaptation.false_alarms import KnownObject, list_false_alarms, list_real_confidences
from studio.workflows.adaptation.scoring import FalseAlarm, SiteMeasurement, build_report
from studio.workflows.adaptation.survey import FootageObject

THRESHOLDS, SIZES_PX = {"drone": 0.5, "bird": 0.6}, (4, 8, 16)


def make_measurement(confidences=(0.1, 0.7, 0.9), false_alarms=(), real_confidences=()):
    alarms = [FalseAlarm("drone", confidence) for confidence in false_alarms]
    return SiteMeasurement(60, alarms, real_confidences, np.tile(confidences, (2, 3, 1)), SIZES_PX)


def make_object(y=20, confidence=0.8, **changes):
    fields = {"class_name": "drone", "has_moved": True, "is_isolated": True, "is_scenery": False} | changes
    boxes = [(x, y, x + 8, y + 8) for x in (0, 30, 60)]
    return FootageObject(
        times_s=(0, 1, 2), boxes=boxes, confidence=confidence, score=2 * confidence, **fields
    )


def compare_models(before, after):
    return build_report("run1", before, THRESHOLDS, after, after.choose_thresholds(THRESHOLDS))


def test_the_threshold_rises_clear_of_a_false_alarm_and_falls_only_a_little():
    assert 0.63 < make_measurement((0.1, 0.8, 0.9), [0.55]).choose_thresholds(THRESHOLDS)["drone"] < 0.7
    assert make_measurement((0.47, 0.7, 0.9)).choose_thresholds(THRESHOLDS) == {"drone": 0.46, "bird": 0.6}
    assert make_measurement((0.2, 0.7, 0.9)).choose_thresholds(THRESHOLDS) == THRESHOLDS


def test_one_confident_false_alarm_does_not_disable_detection():
    assert make_measurement(false_alarms=[0.75]).choose_thresholds(THRESHOLDS) == THRESHOLDS


def test_the_report_has_the_hourly_rate_and_the_smallest_drone_of_each_cell():
    after = make_measurement((0.6, 0.7, 0.9))
    after.probe_confidences[1, 2] = 0
    report = compare_models(make_measurement(false_alarms=[0.6, 0.7, 0.2]), after)
    assert (report.before.false_alarms_per_hour, report.after.false_alarms_per_hour) == (120, 0)
    assert report.before.smallest_drones_px == ((8, 8, 8), (8, 8, 8))
    assert report.after.smallest_drones_px == ((4, 4, 4), (4, 4, None))
    assert report.model_name == "run1" and "is better" in report.reason


def test_the_starter_is_kept_if_the_gain_is_within_noise_or_a_real_drone_is_lost():
    after = make_measurement()
    after.probe_confidences[0, :2] = 0.9
    report = compare_models(make_measurement(), after)
    assert report.after.drone_recall > report.before.drone_recall
    assert report.model_name == "starter" and "not clearly better" in report.reason
    after = make_measurement(real_confidences=[0.1])
    after.probe_confidences[0] = 0.9
    report = compare_models(make_measurement(real_confidences=[0.7]), after)
    assert report.model_name == "starter" and "misses a drone" in report.reason


@pytest.mark.parametrize(
    ("changes", "starter_confidence", "verdict", "is_false"),
    [
        ({"is_scenery": True, "has_moved": False}, 0.8, None, True),
        ({}, 0.1, None, False),
        ({"is_isolated": False}, 0.1, None, True),
        ({"is_isolated": False}, 0.8, None, False),
        ({"is_isolated": False}, 0.1, "drone", False),
        ({}, 0.8, "neither", True),
        ({}, 0.8, "bird", True),
        ({"class_name": "bird"}, 0.8, "bird", False),
    ],
)
def test_which_tracks_are_false_alarms(changes, starter_confidence, verdict, is_false):
    known = [KnownObject(make_object(confidence=starter_confidence, **changes), verdict)]
    assert len(list_false_alarms([make_object(**changes)], known, 2)) == is_false


def test_new_tracks_in_snow_are_false_alarms():
    flakes = [KnownObject(make_object(y, 0.1), None) for y in range(0, 200, 20)]
    assert list_false_alarms([make_object()], flakes, 2) == [FalseAlarm("drone", 0.8)]


def test_one_new_motionless_spot_may_be_a_drone_but_several_are_false_alarms():
    spots = [make_object(y, has_moved=False) for y in (20, 60, 100)]
    assert [len(list_false_alarms(items, [], 2)) for items in (spots[:1], spots)] == [0, 3]


def test_a_real_drone_is_matched_by_its_path():
    known = [KnownObject(make_object(20), None), KnownObject(make_object(90), None)]
    assert list_real_confidences([make_object(22, 0.6)], known) == [0.6, 0]
