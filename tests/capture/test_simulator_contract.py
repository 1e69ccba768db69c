"""The contract of the `Simulator` protocol, tested on the built-in simulator and each use of AirSim."""

import math
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest

from studio.capture.airsim.address import Address
from studio.capture.airsim.connection import build_scenery_spec
from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.settings import format_settings
from studio.capture.airsim.setup import AirSimSetup
from studio.capture.assets.catalogue import load_bundled_catalogue
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.scene.actors import Actor
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.scenario import RigPlacement, Scenario
from studio.dataset.records import BIRD, DRONE
from tests.samples import PLACED_ROLES, SPAWNED_ROLES, make_airsim_choice
from tests.standin.server import FakeAirSimServer
from tests.standin.stock_level import LEVEL_NAME, create_block

WIDTH, HEIGHT, RIG_HEIGHT_M = 640, 360, 250
FOCAL_PX = WIDTH / 2 / math.tan(math.radians(30))
PLAN = load_plan("demo").replace(rig=load_plan("demo").rig.replace(height_m=RIG_HEIGHT_M, tilt_deg=0))
SITES = {"Hill": RigPlacement(north_m=40, east_m=-25, ground_m=7, heading_deg=70)}


@dataclass
class SimulatorHarness:
    pipeline: CapturePipeline
    spec: SimulatorSpec
    scenario: Scenario

    def build_actor(self, actor_class, bearing_deg, range_m=8, above_m=1, speed=0):
        path = FlightPath(
            radius_m=range_m,
            altitude_m=RIG_HEIGHT_M + above_m,
            speed_m_s=speed,
            start_bearing_deg=bearing_deg,
        )
        model = self.spec.capabilities.get_models(actor_class)[0]
        return Actor(
            name=actor_class, **model.sample_actor_fields(np.random.default_rng(0)), seed=4, path=path
        )

    def capture_frames(self, *actors, time_s=0, cameras=None, preview_width=None, **changes):
        scenario = self.scenario.replace(actors=actors, **changes)
        return list(
            self.pipeline.capture_frames(
                scenario, time_s, cameras, label_faint=True, preview_width=preview_width
            )
        )

    def capture_boxes(self, *actors, **options):
        return {
            frame.view.camera: frame.boxes for frame in self.capture_frames(*actors, **options) if frame.boxes
        }


@pytest.fixture(
    scope="module", params=["builtin", *DIALECTS, "cosys4 placed", "airsim placed", "airsim scenery"]
)
def harness(request, tmp_path_factory):
    dialect, server, spec = request.param.split()[0], None, SimulatorSpec()
    if "scenery" in request.param:
        server = FakeAirSimServer(dialect, format_settings(DIALECTS[dialect], PLAN.rig), level=LEVEL_NAME)
        server.simulation.blocks = (create_block(0, 0, (3000, 3000), 1, (0.16, 0.24, 0.1)),)
        spec = build_scenery_spec(
            Address(port=server.port), AirSimSetup(sites=SITES), load_bundled_catalogue()
        )
    elif dialect != "builtin":
        server = FakeAirSimServer(dialect, format_settings(DIALECTS[dialect], PLAN.rig))
        spec = make_airsim_choice(
            server, PLACED_ROLES if dialect == "cosys3" or "placed" in request.param else SPAWNED_ROLES, SITES
        )
    with patch("tempfile.tempdir", str(tmp_path_factory.mktemp("lock"))):
        opened_simulator = spec.open()
    with closing(opened_simulator) as simulator:
        scenario = PLAN.sample_scenario(0, 0, spec.capabilities).replace(conditions=Conditions(cloud=0))
        yield SimulatorHarness(CapturePipeline(simulator), spec, scenario)
    if server:
        server.kill()


def get_centre(box):
    return (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2


def test_views_have_the_requested_order_and_the_rig_size(harness):
    assert [frame.view.camera for frame in harness.capture_frames()] == [0, 1, 2, 3, 4, 5]
    frames = harness.capture_frames(cameras=[4, 1])
    assert [(frame.view.camera, frame.pixels.shape) for frame in frames] == [
        (camera, (HEIGHT, WIDTH, 3)) for camera in (4, 1)
    ]


def test_cameras_are_numbered_clockwise(harness):
    assert [
        list(harness.capture_boxes(harness.build_actor("drone", 60 * camera))) for camera in range(6)
    ] == [[camera] for camera in range(6)]


def test_the_sky_is_blue_and_on_top(harness):
    pixels = harness.capture_frames(cameras=[0])[0].pixels
    (top_blue, _, top_red) = pixels[:20].mean(axis=(0, 1))
    (bottom_blue, _, _) = pixels[-20:].mean(axis=(0, 1))
    assert top_blue > top_red + 40 and top_blue > bottom_blue + 40


@pytest.mark.parametrize(("actor_class", "class_id"), [("drone", DRONE), ("bird", BIRD)])
@pytest.mark.parametrize(("off_axis_deg", "above_m", "tilt_deg"), [(20, 1.5, 0), (-12, -1, 0), (0, 4, 20)])
def test_boxes_match_the_pinhole_projection(harness, actor_class, class_id, off_axis_deg, above_m, tilt_deg):
    actor = harness.build_actor(actor_class, 120 + off_axis_deg, 9, above_m)
    [frame] = harness.capture_frames(
        actor, cameras=[2], rig=harness.scenario.rig.replace(tilt_deg=[tilt_deg])
    )
    [box] = frame.boxes
    off_axis_rad = math.radians(off_axis_deg)
    elevation = math.atan(above_m / (9 * math.cos(off_axis_rad))) - math.radians(tilt_deg)
    expected_centre = (
        WIDTH / 2 + FOCAL_PX * math.tan(off_axis_rad),
        HEIGHT / 2 - FOCAL_PX * math.tan(elevation),
    )
    assert math.dist(get_centre(box), expected_centre) < 0.3 * FOCAL_PX / 9  # raised wings lift the centre
    assert 0.35 < box.size * 9 / FOCAL_PX < 1.5
    assert (box.class_id, box.range_m) == (class_id, pytest.approx(math.hypot(9, above_m), abs=0.01))

    # The image shows the actor inside the box and nowhere else.
    [empty_frame] = harness.capture_frames(cameras=[2], rig=frame.scenario.rig)
    rows, columns = np.nonzero(
        (frame.view.image.crop(frame.view.image.rect) != empty_frame.view.image.base).any(axis=2)
    )
    assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == pytest.approx(
        box.corners, abs=1.5
    )


def test_motion_follows_the_scenarios_time_and_crosses_seams(harness):
    actor = harness.build_actor("drone", 0, speed=8 * math.radians(10))
    centre_columns = [
        get_centre(harness.capture_boxes(actor, time_s=time_s)[0][0])[0] for time_s in (0, 2, 1)
    ]
    assert centre_columns[0] < centre_columns[2] < centre_columns[1]
    seam_boxes = harness.capture_boxes(actor, time_s=3)
    assert (seam_boxes[0][0].x2, seam_boxes[1][0].x1) == (WIDTH, 0)


def test_overlapping_actors_keep_their_own_boxes(harness):
    drone, bird = harness.build_actor("drone", 0, 7, 0.7), harness.build_actor("bird", 2, 9, 0.9)
    boxes = harness.capture_boxes(drone, bird)[0]
    assert sorted(box.track for box in boxes) == ["bird", "drone"]
    assert (
        next(box for box in boxes if box.track == "drone").corners
        == harness.capture_boxes(drone)[0][0].corners
    )


def test_conditions_change_the_image_and_not_the_boxes(harness):
    actor = harness.build_actor("drone", 0, 25)
    clear_frame, foggy_frame, dusk_frame = (
        harness.capture_frames(actor, cameras=[0], conditions=Conditions(**values))[0]
        for values in ({}, {"fog": 0.3}, {"hour": 19})
    )
    assert clear_frame.boxes[0].corners == foggy_frame.boxes[0].corners == dusk_frame.boxes[0].corners
    assert (
        foggy_frame.pixels.std() < clear_frame.pixels.std() / 2
        and dusk_frame.pixels.mean() < 0.8 * clear_frame.pixels.mean()
    )


def test_a_preview_is_smaller_with_boxes_in_full_size_pixels(harness):
    actor = harness.build_actor("drone", 70)
    [full_size_box], frames = (
        harness.capture_boxes(actor)[1],
        harness.capture_frames(actor, preview_width=300),
    )
    assert len(frames) == 6 and frames[1].pixels.shape[1] < WIDTH
    assert frames[1].boxes[0].corners == pytest.approx(full_size_box.corners, abs=3)
