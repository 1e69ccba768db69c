"""Clips at video rate: free flights, H.264 compression and campaigns."""

import math

import cv2
import numpy as np
import pytest

from studio import api
from studio.capture.assets.catalogue import get_builtin_capabilities
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.campaigns.schedule import build_schedule
from studio.capture.plans.plan_file import load_plan, parse_plan
from studio.capture.rendering.clips import GOP_FRAMES, ClipRenderer, H264RoundTrip
from studio.capture.rerendering import rerender_images
from studio.capture.scene.camera_model import VideoFormat
from studio.capture.scene.free_flight import FreeFlight
from studio.capture.scene.scenario import Scenario
from studio.errors import StudioError
from studio.jobs import Job

TINY_PLAN = """
environments = "RuralAustralia"
clips = { frames = 8, frame_rate = 25 }
rig = { cameras = 1, width = 97, height = 65, fov_deg = 30, tilt_deg = 30 }
drones = { count = 1, models = "cargo-hexa", radius_m = 15, speed_m_s = 1 }
birds = { count = 0 }
distractors = { count = 2, models = ["insect", "helicopter"], radius_m = 40 }
conditions = { weather = { clear = 1 }, hour = 12 }
"""
TIMES_S = np.arange(0, 8, 1 / 60)


def create_flight(style, seed, **fields):
    return FreeFlight(
        style=style, seed=seed, duration_s=8, anchor_m=(0, 90, 60), anchor_time_s=4, speed_m_s=10, **fields
    )


def compute_velocities(flight):
    return 60 * np.diff([flight.get_position(time_s) for time_s in TIMES_S], axis=0)


def test_drones_hover_and_cruise_with_bounded_acceleration():
    velocities = np.array([compute_velocities(create_flight("multirotor", seed)) for seed in range(12)])
    speeds = np.linalg.norm(velocities, axis=-1)
    assert 0.05 < (speeds < 0.5).mean() < 0.5 and 6 < speeds.max() < 11
    assert 60 * np.linalg.norm(np.diff(velocities, axis=1), axis=-1).max() < 25


def test_aircraft_fly_straighter_than_birds_and_insects():
    def compute_turn_rate(style):
        velocities = np.array(
            [compute_velocities(create_flight(style, seed, flap_hz=3)) for seed in range(5)]
        )
        return np.abs(np.diff(np.unwrap(np.arctan2(velocities[..., 0], velocities[..., 1])))).mean()

    assert 9 * compute_turn_rate("cruise") < 3 * compute_turn_rate("bird") < compute_turn_rate("insect")


@pytest.mark.parametrize("flap_hz", [2.8, 6, 13])
def test_birds_flap_at_their_rate_and_pause(flap_hz):
    flight = create_flight("bird", 1, flap_hz=flap_hz, glide_fraction=0.4)
    strokes = np.diff([flight.get_wing_angles(time_s, 1)[0] for time_s in TIMES_S])
    peak_hz = np.fft.rfftfreq(len(strokes), 1 / 60)[np.abs(np.fft.rfft(strokes)).argmax()]
    assert peak_hz == pytest.approx(flap_hz, rel=0.2)
    assert 0.05 < (np.abs(strokes) < 0.02 * np.abs(strokes).max()).mean() < 0.7


def test_every_flight_of_the_bundled_plan_crosses_the_view():
    for layout_index in range(5):
        scenario = load_plan("clips").sample_scenario(3, layout_index)
        assert Scenario.model_validate_json(scenario.model_dump_json()) == scenario
        for actor in scenario.actors:
            position = actor.compute_pose(actor.flight.anchor_time_s).position
            column, row, depth = scenario.rig.project_point(0, position)
            assert depth > 0 and 0 < column < scenario.rig.width and 0 < row < scenario.rig.height


def test_a_campaign_completes_each_clip_before_the_next():
    schedule = build_schedule(load_plan("clips"), 320, get_builtin_capabilities())
    assert [spec.image_count for [spec] in schedule] == [150, 150, 20]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[clips]\n[parts.one]\nimages = 5", "cannot have parts"),
        ("[clips]\ncrf = 60", "clips.crf"),
        ("[clips]\nframe_rate = []", "clips.frame_rate"),
        ("[clips]\nfps = 30", "frames, frame_rate, crf"),
    ],
)
def test_invalid_clip_settings_are_named(text, expected_message):
    with pytest.raises(StudioError, match=expected_message):
        parse_plan(text, "plan")


def test_a_higher_crf_loses_more_detail():
    pixels = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (65, 97, 3), np.uint8), (0, 0), 1.5)
    low_error, high_error = (
        cv2.absdiff(
            H264RoundTrip(VideoFormat(frame_rate=30, crf=crf), 97, 65).compress_frame(pixels), pixels
        ).mean()
        for crf in (5, 45)
    )
    assert 0 < 1.5 * low_error < high_error


def test_a_frame_does_not_depend_on_the_order_of_rendering(pipeline):
    scenario = parse_plan(TINY_PLAN.replace("frames = 8", "frames = 70"), "tiny").sample_scenario(0, 0)
    renderer, steps = ClipRenderer(pipeline, scenario), range(GOP_FRAMES - 2, GOP_FRAMES + 3)
    frames = {step: next(renderer.capture_frames(step, [0])) for step in steps}
    for step in (GOP_FRAMES + 1, GOP_FRAMES, GOP_FRAMES + 2):
        assert np.array_equal(next(renderer.capture_frames(step, [0])).pixels, frames[step].pixels)
    assert not np.array_equal(frames[GOP_FRAMES].pixels, frames[GOP_FRAMES].image.pixels)


def test_a_resumed_campaign_stores_consecutive_frames_with_tracks(tmp_path):
    plan = parse_plan(TINY_PLAN, "tiny")
    with api.Project(tmp_path / "project", create=True) as project:
        for image_count in (3, 8):
            capture_campaign(project, plan, image_count, workers=1)
        images = list(project.images())
        assert [image.time_s for image in images] == pytest.approx([step / 25 for step in range(8)])
        boxes = [box for image in images for box in project.boxes(image.id)]
        assert [box.track for box in boxes] == ["drone 1"] * 8
        assert 0 < math.dist(boxes[0].corners, boxes[-1].corners) < 15
        # The last frame is predicted from those of the first capture.
        [rerendered] = rerender_images(project, images[-1:], Job())
        assert rerendered.replacement.jpeg == project.file_of(images[-1]).read_bytes()
