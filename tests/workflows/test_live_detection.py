"""Live tracks follow the preview's images. The pipeline is one that follows coloured squares."""

import time

import numpy as np
import pytest

from studio.capture.live.preview import PreviewFrame, PreviewView
from studio.capture.live.session import LiveSession
from studio.dataset.boxes import box_centre
from studio.jobs import Job
from studio.models.registry import get_starter_model
from studio.workflows.live_detection import (
    MIN_WORK_FRACTION,
    TARGET_ROUND_S,
    adjust_work_fraction,
    run_live_detection,
)
from tests.marker_tracking import MARKER_COLOURS, use_marker_tracking

SPEED_PX_S = 100  # in the preview, which has a third of the full size


def make_frame(scenario, time_s):
    pixels, left = np.zeros((360, 640, 3), np.uint8), round(SPEED_PX_S * time_s)
    pixels[100:110, left : left + 10] = MARKER_COLOURS["drone"]
    return PreviewFrame(scenario, time_s, [PreviewView(camera, pixels, []) for camera in range(6)])


def test_every_camera_is_tracked_at_full_size_and_extrapolated(monkeypatch):
    use_marker_tracking(monkeypatch)
    session, job, published, deadline = LiveSession(seed=0), Job(), [], time.monotonic() + 90
    session.enable_preview(tuple(range(6)), 640)
    frames = [make_frame(session.scenario, time_s) for time_s in (0, 0.1)]

    def get_latest_frame():
        assert time.monotonic() < deadline
        tracks = list(published[-1].values()) if published else []
        if len(tracks) == 6 and all(track.velocity for [track] in tracks):
            job.stop()
        return frames[len(tracks) == 6]

    run_live_detection(session, get_starter_model(), get_latest_frame, published.append, job)
    assert len(published) == 2  # each call repaints the views
    for [track] in published[0].values():
        time_s = track.time_s + 0.5
        expected_centre = 3 * complex(SPEED_PX_S * time_s + 5, 105)
        assert box_centre(track.extrapolate_to(time_s).corners) == pytest.approx(expected_centre, abs=0.5)


@pytest.mark.parametrize(("full_round_count", "expected"), [(0.5, 1), (2, 0.5), (50, MIN_WORK_FRACTION)])
def test_the_work_fraction_settles_where_a_round_fits_its_target(full_round_count, expected):
    work_fraction = 1
    for _ in range(100):
        work_fraction = adjust_work_fraction(work_fraction, work_fraction * full_round_count * TARGET_ROUND_S)
    assert work_fraction == pytest.approx(expected, abs=0.01)
