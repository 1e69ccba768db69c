import math
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.capture.live.handles import drag_handle, get_handles
from studio.capture.scene.actors import Actor
from studio.capture.scene.paths import FlightPath, PathKind

path_kinds, times = st.sampled_from(get_args(PathKind)), st.floats(0, 1000)


def build_path(kind, speed=8):
    return FlightPath(kind=kind, radius_m=30, altitude_m=10, speed_m_s=speed, centre_m=(3, -2), start_lap=0.3)


@given(path_kinds, times, st.floats(0, 30))
def test_changing_speed_preserves_position(kind, time_s, speed):
    path = build_path(kind)
    assert (
        math.dist(
            path.update_in_flight(time_s, speed_m_s=speed).get_position(time_s), path.get_position(time_s)
        )
        < 1e-6
    )


@given(st.sampled_from(["circle", "spiral", "waypoints"]), times)
def test_reversing_retraces_the_path(kind, time_s):
    path = build_path(kind)
    assert (
        math.dist(
            path.update_in_flight(time_s, clockwise=False).get_position(time_s + 2),
            path.get_position(time_s - 2),
        )
        < 1e-6
    )


@given(path_kinds, times)
def test_paths_are_continuous_and_within_speed_and_altitude_limits(kind, time_s):
    path = build_path(kind)
    position, next_position = path.get_position(time_s), path.get_position(time_s + 0.05)
    ground_speed = math.dist(position[:2], next_position[:2]) / 0.05
    assert ground_speed < 8.3 and 9.8 <= position[2] <= 15.5
    assert kind not in ("circle", "waypoints") or ground_speed > 7.7


@given(path_kinds, st.floats(-200, 200), st.floats(20, 200))
def test_a_dragged_handle_ends_under_the_pointer(kind, east, north):
    path = build_path(kind)
    for handle in get_handles(path).keys() - {"radius"}:
        moved_path = path.update_in_flight(7, **drag_handle(path, handle, (east, north)))
        assert get_handles(moved_path)[handle] == pytest.approx((east, north), abs=1e-6)


@pytest.mark.parametrize("actor_class", ["drone", "bird"])
def test_actors_bank_into_turns_and_drones_pitch_forward(actor_class):
    actor = Actor(name="one", actor_class=actor_class, model="any", seed=3, path=build_path("circle", 12))
    poses = [actor.compute_pose(time_s) for time_s in range(100)]
    up_axes = np.array([pose.rotation[:, 2] for pose in poses])
    inward_tilt = np.mean(
        [up[:2] @ ((3, -2) - pose.position[:2]) / 30 for up, pose in zip(up_axes, poses, strict=True)]
    )
    forward_tilt = np.mean([up @ pose.velocity / 12 for up, pose in zip(up_axes, poses, strict=True)])
    assert inward_tilt > 0.3
    assert forward_tilt > 0.15 if actor_class == "drone" else abs(forward_tilt) < 0.05
