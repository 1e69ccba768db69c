"""Tests that only scenery can become a negative, and that possible targets are excluded."""

import pytest

from studio.capture.footage.records import FootageView, Segment
from studio.inference.video.survey import SurveyedObject
from studio.jobs import Job
from studio.models.thresholds import Thresholds
from studio.workflows.adaptation.doubts import exclude_objects
from studio.workflows.adaptation.scenery import SceneryTest
from studio.workflows.adaptation.survey import describe_object
from tests.capture.footage.scenes import FRAME_RATE, HEIGHT, WIDTH, draw_target, render_landscape
from tests.videos import write_video

THRESHOLDS = Thresholds(default=0.5)
# The top left corner of each object by time, or None while it is absent.
PATHS = {
    "lamp": lambda time_s: (40, 200),
    "hovering in the sky": lambda time_s: (100, 50),
    "drifting before trees": lambda time_s: (140 + round(time_s / 5), 200),
    "visiting the trees": lambda time_s: (240, 200) if time_s < 12 else None,
}


def render_frame(time_s):
    image = render_landscape()
    for position in filter(None, (get_position(time_s) for get_position in PATHS.values())):
        image = draw_target(image, *position)[0]
        image[position[1] + 3 : position[1] + 7, position[0] + 3 : position[0] + 7] = 255
    return image


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    path = write_video(
        tmp_path_factory.mktemp("scenery") / "a.mp4", [*map(render_frame, range(40))], frame_rate=1
    )
    camera = {"blur_px": 0.5, "sharpen": 0, "noise": 0, "quantizer": 23, "is_grey": False, "fov_deg": 50}
    size = {"width": WIDTH, "height": HEIGHT, "frame_rate": FRAME_RATE}
    return FootageView(path=path, start_s=0, end_s=39, horizon=0.7, skyline=[0.7] * 4, **size, **camera)


def survey_object(name, confidence):
    surveyed = SurveyedObject(confidences={"drone": confidence}, isolated_fraction=float("sky" in name))
    for time_s in (1, 2, 3):
        x, y = PATHS[name](time_s)
        surveyed.add_box(time_s, (x, y, x + 10, y + 10), render_frame(time_s))
    return surveyed


@pytest.mark.parametrize(
    ("name", "confidence", "duration_s", "is_scenery"),
    [
        ("lamp", 0.1, 10, True),
        ("lamp", 0.8, 10, False),  # a drone could hover for that long
        ("lamp", 0.8, 39, True),
        ("hovering in the sky", 0, 39, False),
        ("drifting before trees", 0.1, 39, False),
        ("visiting the trees", 0.1, 39, False),
    ],
)
def test_scenery_stays_on_its_pixels_for_longer_than_a_drone(view, name, confidence, duration_s, is_scenery):
    segment = Segment(view=view, start_s=0, end_s=duration_s)
    surveyed = survey_object(name, confidence)
    assert SceneryTest([segment], Job()).is_scenery(surveyed, segment, THRESHOLDS) == is_scenery


def test_a_hovering_object_is_excluded_from_the_next_segment_too_and_scenery_is_not(view):
    first, second = Segment(view=view, start_s=0, end_s=10), Segment(view=view, start_s=20, end_s=30)
    sightings = [
        (first, describe_object(survey_object("hovering in the sky", 0), THRESHOLDS)),
        (first, describe_object(survey_object("lamp", 0.4), THRESHOLDS, is_scenery=True)),
    ]
    [(start_s, end_s, (x1, y1, x2, y2))] = exclude_objects(second, sightings).excluded
    assert start_s <= 20 and end_s >= 30 and x1 < 100 and y1 < 50 and x2 > 110 and y2 > 60
