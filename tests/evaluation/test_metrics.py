import pytest

from studio.dataset.records import BIRD, DRONE, Box, Detection
from studio.evaluation.metrics.errors import ErrorAnalysis
from studio.evaluation.metrics.matching import Matching, Metrics

CLASSES = {DRONE: "drone", BIRD: "bird"}
SMALL_CORNERS, LARGE_CORNERS, BACKGROUND_CORNERS = (
    (10, 10, 20, 18),
    (100, 100, 116, 112),
    (300, 300, 310, 310),
)


def test_perfect_detections_score_one_in_their_size_range():
    boxes = {1: [Box(DRONE, *SMALL_CORNERS), Box(BIRD, *LARGE_CORNERS)]}
    detections = {1: [Detection("Drone", 0.9, SMALL_CORNERS), Detection("bird", 0.8, LARGE_CORNERS)]}
    assert list(Matching(boxes, detections, CLASSES, size_range=(0, 16)).compute_metrics()) == ["drone"]
    [bird] = Matching(boxes, detections, CLASSES, size_range=(16, 32)).compute_metrics().values()
    assert vars(bird) == pytest.approx(vars(Metrics(1, 1, 1, 1, labels=1)))


def test_a_false_alarm_and_a_miss_halve_precision_and_recall():
    boxes = {1: [Box(DRONE, *SMALL_CORNERS)], 2: [Box(DRONE, *SMALL_CORNERS)]}
    detections = {
        1: [Detection("drone", 0.5, SMALL_CORNERS)],
        2: [Detection("drone", 0.9, BACKGROUND_CORNERS)],
    }
    drone = Matching(boxes, detections, CLASSES).compute_metrics()["drone"]
    assert (drone.precision, drone.recall, drone.map50) == pytest.approx((0.5, 0.5, 0.5 * 51 / 101))


def test_no_detections_score_zero():
    metrics = Matching({1: [Box(DRONE, *SMALL_CORNERS)]}, {1: []}, CLASSES).compute_metrics()
    assert metrics == {"drone": Metrics(0, 0, 0, 0, labels=1)}


@pytest.mark.parametrize(("ignored_class", "precision"), [(DRONE, 1), (BIRD, 0.5)])
def test_an_ignored_box_suppresses_false_alarms_of_its_class_only(ignored_class, precision):
    boxes = {1: [Box(DRONE, *SMALL_CORNERS), Box(ignored_class, *LARGE_CORNERS, ignored=True)]}
    detections = {1: [Detection("drone", 0.9, LARGE_CORNERS), Detection("drone", 0.5, SMALL_CORNERS)]}
    [(name, drone)] = Matching(boxes, detections, CLASSES).compute_metrics().items()
    assert (name, drone.precision, drone.recall) == ("drone", precision, 1)


def test_the_precision_curve_includes_false_alarms_before_and_after_the_hits():
    false_alarms = [Detection("drone", confidence, BACKGROUND_CORNERS) for confidence in (0.9, 0.2, 0.1)]
    matching = Matching(
        {1: [Box(DRONE, *SMALL_CORNERS)]},
        {1: [Detection("drone", 0.5, SMALL_CORNERS), *false_alarms]},
        CLASSES,
    )
    analysis = ErrorAnalysis(matching, {DRONE: 1, BIRD: 1})
    assert analysis.compute_precision_recall_curve(DRONE) == ([0, 1, 1], [0, 0.5, 0.25])
    assert analysis.compute_precision_recall_curve(BIRD) == ([], [])
