"""Tests of the studio's own actors drawn into a level that has none."""

import json
import math
import time
from collections import Counter
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest

from studio.capture.airsim.address import Address
from studio.capture.airsim.connection import (
    SimulatorInfo,
    build_scenery_spec,
    configure_airsim,
    connect_airsim,
    load_or_infer_setup,
)
from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.settings import format_settings
from studio.capture.airsim.setup import AirSimSetup, FoundSites, load_setup, save_found_sites, save_setup
from studio.capture.assets.catalogue import load_bundled_catalogue
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.scene.actors import Actor
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.scenario import RigPlacement
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.jobs import Job
from tests.samples import make_small_plan, read_labels_by_name
from tests.standin import stock_level
from tests.standin.level import GROUND_DOWN_M, IDENTITY_QUATERNION
from tests.standin.server import FakeAirSimServer
from tests.standin.stock_level import BLOCKS, LEVEL_NAME, create_block

# cam0 faces east, so the right of its image is south.
SITE = RigPlacement(north_m=-60, east_m=-150, ground_m=-GROUND_DOWN_M, heading_deg=90)
RIG_HEIGHT_M, WIDTH, HEIGHT = 3, 960, 540
FOCAL_PX = WIDTH / 2 / math.tan(math.radians(30))
RIG = make_small_plan().rig.replace(cameras=1, width=WIDTH, height=HEIGHT)
GROUND = BLOCKS[0]


class Scene:
    """One camera at `SITE`, in a stand-in level that has only ground unless a test adds blocks."""

    def __init__(self, dialect="cosys4", settings=None, level=LEVEL_NAME, hidden_actors=(), **faults):
        self.server = FakeAirSimServer(
            dialect, settings or format_settings(DIALECTS[dialect], RIG), level=level, **faults
        )
        self.server.simulation.blocks = (GROUND,)
        self.notices = []
        spec = build_scenery_spec(
            Address(port=self.server.port),
            AirSimSetup(sites={"Field": SITE}),
            load_bundled_catalogue(),
            hidden_actors=hidden_actors,
        )
        self.pipeline = CapturePipeline(spec.open(self.notices.append))
        scenario = make_small_plan().replace(rig=RIG).sample_scenario(0, 0, spec.capabilities)
        self.scenario = scenario.replace(rig=scenario.rig.replace(height_m=RIG_HEIGHT_M, tilt_deg=[0]))

    def capture_frame(self, *actors, time_s=0, preview_width=None, **conditions):
        scenario = self.scenario.replace(actors=actors, conditions=Conditions(**conditions))
        [frame] = self.pipeline.capture_frames(
            scenario, time_s, label_faint=True, preview_width=preview_width
        )
        return frame

    def count_requests(self):
        """Return the number of requests for each (camera, image type) since the last call."""
        calls, self.server.calls = self.server.calls, []
        return Counter(
            tuple(request[:2]) for name, values in calls if name == "simGetImages" for request in values[0]
        )

    def close(self):
        self.pipeline.simulator.close()
        self.server.kill()


@pytest.fixture
def open_scene(tmp_path):
    scenes = []

    def open_with(**options):
        with patch("tempfile.tempdir", str(tmp_path)):  # for the lock file
            scenes.append(Scene(**options))
        return scenes[-1]

    yield open_with
    for scene in scenes:
        scene.close()


def build_drone(right_m, forward_m, altitude_m=RIG_HEIGHT_M + 1, model="cargo-hexa"):
    path = FlightPath(
        radius_m=math.hypot(right_m, forward_m),
        altitude_m=altitude_m,
        speed_m_s=0,
        start_bearing_deg=math.degrees(math.atan2(right_m, forward_m)),
    )
    return Actor(name="drone", model=model, actor_class="drone", seed=1, path=path)


def get_actor_pixels(frame):
    """Return the squared values of the pixels that the frame's only actor covers entirely."""
    [mask] = frame.view.masks
    rect = mask.rect
    is_covered = mask.visible.reshape(rect.height, mask.scale, rect.width, mask.scale).all(axis=(1, 3))
    return (frame.view.image.crop(rect)[is_covered] / 255) ** 2


def test_scenery_hides_actors_where_an_independent_projection_says(open_scene):
    scene = open_scene()
    # A wall 10 m ahead, from 4 m right of the axis to beyond the image, and 1.4 m higher than the camera.
    wall = create_block(SITE.north_m - 14, SITE.east_m + 10.005, (10, 0.005), RIG_HEIGHT_M + 1.4, (0.5,) * 3)
    scene.server.simulation.blocks = GROUND, wall
    edge_column, edge_row = WIDTH / 2 + FOCAL_PX * 4 / 10, HEIGHT / 2 - FOCAL_PX * 1.4 / 10

    [box] = scene.capture_frame(build_drone(4.8, 12)).boxes
    assert box.x2 == pytest.approx(edge_column, abs=0.6)
    assert box.visible_fraction == pytest.approx(0.5, abs=0.15)
    [box] = scene.capture_frame(build_drone(6, 12, RIG_HEIGHT_M + 1.4 * 1.2)).boxes
    assert box.y2 == pytest.approx(edge_row, abs=0.6) and box.visible_fraction < 0.9

    hidden_frame = scene.capture_frame(build_drone(6, 12, RIG_HEIGHT_M))
    assert hidden_frame.boxes == []
    assert np.array_equal(
        hidden_frame.view.image.crop(hidden_frame.view.image.rect)[: HEIGHT // 2],
        hidden_frame.view.image.base[: HEIGHT // 2],
    )
    # This drone is in front of the wall, although its distance exceeds the wall's planar depth.
    [box] = scene.capture_frame(build_drone(4.3, 9.2)).boxes
    assert box.visible_fraction == 1 and box.range_m > 10


def get_sun_angles(scene):
    """Return the sun's bearing from the level's north and its elevation, as used for the actors."""
    right, forward, up = scene.pipeline.simulator.measurements["sun_direction"]
    return (math.degrees(math.atan2(right, forward)) + SITE.heading_deg) % 360, math.degrees(math.asin(up))


@pytest.mark.parametrize("has_named_light", [True, False])
def test_actors_are_lit_by_the_levels_sun_and_sky(open_scene, has_named_light):
    scene = open_scene(dialect="colosseum")
    if not has_named_light:
        scene.server.simulation.actors["Daylight"] = scene.server.simulation.actors.pop("LightSource")
    brightness, white_drone = {}, build_drone(0, 6, model="camera-quad").replace(seed=0)
    # The servers put the sun in the west in the morning, and in the north at noon.
    for hour, expected_angles in ((7, (278.7, 12.2)), (17, (81.3, 12.2)), (20, (108.3, -24.2))):
        brightness[hour] = np.median(get_actor_pixels(scene.capture_frame(white_drone, hour=hour)))
        assert get_sun_angles(scene) == pytest.approx(expected_angles, abs=0.3)
    assert brightness[7] > 1.3 * brightness[17] > 4 * brightness[20]
    assert brightness[7] > 0.15  # white paint in sunlight


def test_a_level_without_time_of_day_or_weather_keeps_its_sun_and_gets_the_studios_fog(open_scene):
    scene = open_scene(no_sun=math.inf, no_weather=math.inf)
    clear_frame = scene.capture_frame(hour=7)
    scene.count_requests()
    foggy_frame = scene.capture_frame(hour=16, fog=0.1)
    assert not scene.count_requests()
    assert get_sun_angles(scene) == pytest.approx(stock_level.FIXED_SUN, abs=0.1)
    image = foggy_frame.to_new_image(0).image
    assert (image.fog, image.hour) == (0.1, None)
    far_change, near_change = (
        np.abs(foggy_frame.view.image.base[row].astype(int) - clear_frame.view.image.base[row]).mean()
        for row in (HEIGHT // 2 + 20, HEIGHT - 1)
    )
    assert far_change > 3 * near_change > 0


def test_actors_fade_into_the_levels_fog_and_stills_are_reused(open_scene):
    scene = open_scene(dialect="airsim", slow_exposure=math.inf)
    clear_frame = scene.capture_frame(drone := build_drone(0, 12))
    assert clear_frame.view.image.base[0].mean() == pytest.approx(175, abs=15)  # not half exposed
    assert scene.count_requests()["cam0", 1] == 1

    snowy_frames = [scene.capture_frame(drone, time_s=time_s, snow=0.5) for time_s in (0, 1)]
    assert not scene.count_requests()
    assert not np.array_equal(*(frame.view.image.precipitation().indices for frame in snowy_frames))

    fog_bgr = stock_level.FOG_COLOUR[::-1] ** (2 / stock_level.GAMMA)
    for fog in (0.1, 0.4):
        foggy_pixels = get_actor_pixels(scene.capture_frame(drone, fog=fog)).mean(axis=0)
        transmittance = math.exp(-stock_level.EXTINCTION_PER_M * fog * 12)
        expected_pixels = fog_bgr + transmittance * (get_actor_pixels(clear_frame).mean(axis=0) - fog_bgr)
        assert foggy_pixels == pytest.approx(expected_pixels, abs=0.025)
    requests = scene.count_requests()
    assert requests["cam0", 0] and not requests["cam0", 1]


def test_the_preview_does_not_wait_for_the_server(open_scene):
    scene = open_scene()
    clear_frame = scene.capture_frame(preview_width=400)
    with scene.server.engine_lock:
        frames = [
            scene.capture_frame(build_drone(right_m, 8), preview_width=400, fog=0.5) for right_m in (-2, 2)
        ]
    assert frames[0].boxes[0].x2 < frames[1].boxes[0].x1
    assert all(frame.view.is_outdated for frame in frames) and not clear_frame.view.is_outdated
    deadline = time.monotonic() + 30
    while (frame := scene.capture_frame(preview_width=400, fog=0.5)).view.is_outdated:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert frame.pixels.std() < clear_frame.pixels.std() / 2


def test_a_levels_own_targets_are_out_of_view_and_put_back(open_scene):
    scene = open_scene(level="Plain", hidden_actors=("Drone_1", "Tower_0"))
    scene.scenario = scene.scenario.replace(site=scene.scenario.site.replace(spot=RigPlacement(ground_m=-2)))
    blue, _, red = scene.capture_frame().view.image.base.astype(int).transpose(2, 0, 1)
    rows, columns = np.nonzero(red > blue + 100)
    assert (
        len(rows) and columns.min() > WIDTH / 2 + FOCAL_PX * 2.5 / 8.3
    )  # only Drone_10, which is not hidden
    assert scene.server.simulation.actors["Drone_1"].position == (8, 1, -1)
    assert any("cannot move 'Tower_0'" in notice.text for notice in scene.notices)


def test_faults_do_not_change_a_still_and_the_level_is_restored(open_scene):
    scene = open_scene()
    expected_pixels = scene.capture_frame(hour=9).pixels
    scene.capture_frame(hour=15)
    scene.server.faults.update(drop=1, black=5, old_scene=math.inf, wrong_pose=9, empty_image=2)
    assert np.array_equal(scene.capture_frame(hour=9).pixels, expected_pixels)
    level = scene.server.simulation
    assert (level.paused, level.vehicle, level.hour) == (False, ((0, 0, 0), IDENTITY_QUATERNION), 12)
    scene.server.faults["black"] = math.inf
    with pytest.raises(StudioError, match="black images in daylight"):
        scene.capture_frame(hour=10)


def test_unusable_depth_is_rejected(open_scene):
    with pytest.raises(StudioError, match="no depth beyond 1 m"):
        open_scene(unit_depth=math.inf).capture_frame()
    settings = json.loads(format_settings(DIALECTS["airsim"], RIG))
    del settings["CameraDefaults"]["CaptureSettings"][3]
    with pytest.raises(
        StudioError, match=r"depth of 256×144 is too small for cam0's 960×540.\n.*airsim-settings"
    ):
        open_scene(dialect="airsim", settings=json.dumps(settings)).capture_frame()


def build_info(assets=("Quadrotor1",), actors=()):
    return SimulatorInfo(Address(), DIALECTS["airsim"], list(assets), list(actors), [], [])


@pytest.mark.parametrize(
    ("source", "actors", "expected_roles"),
    [
        (None, [], []),
        (None, ["Drone_1"], ["Drone_1"]),
        ("level", [], ["Quadrotor1"]),
        ("studio", ["Drone_1"], []),
    ],
)
def test_the_studios_actors_are_the_default_only_without_targets(project, source, actors, expected_roles):
    save_setup(project, AirSimSetup(actors=source))
    setup, _ = load_or_infer_setup(project, build_info(actors=actors))
    assert [role.name for role in setup.roles] == expected_roles
    assert setup.uses_studio_actors == (not expected_roles)


def test_only_found_sites_are_replaced_in_another_level(project):
    save_setup(project, AirSimSetup(sites={"N1 E1": SITE}))
    save_found_sites(
        project, FoundSites(level_hash=build_info(actors=["Cube_1"]).level_hash, sites={"N1 E1": SITE})
    )
    with patch("studio.capture.airsim.connection.find_sites", side_effect=StudioError("searched")):
        assert configure_airsim(
            project, build_info(actors=["Cube_7"]), RIG, Job()
        ).capabilities.varies_heading
        with pytest.raises(StudioError, match="searched"):
            configure_airsim(project, build_info(actors=["House_1"]), RIG, Job())
        save_setup(project, AirSimSetup(sites={"Pier": SITE}))
        spec = configure_airsim(project, build_info(actors=["House_1"]), RIG, Job())
    assert not spec.capabilities.varies_heading


def test_the_command_line_selects_the_actors(simd3):
    assert json.loads(simd3("airsim-setup", "p", "--actors", "studio"))["actors"] == "studio"
    assert "actors" not in json.loads(simd3("airsim-setup", "p", "--actors", "auto"))


def test_the_papers_plan_runs_and_resumes_on_a_stock_level(standin, project, tmp_path):
    plan, server = load_plan("simd3"), standin("cosys3", level=LEVEL_NAME)
    plan = plan.replace(
        rig=plan.rig.replace(width=320, height=180),
        drones=plan.drones.replace(radius_m=(5, 12)),
        birds=plan.birds.replace(radius_m=(5, 12)),
    )
    spec = connect_airsim(project, Address(port=server.port), plan.rig, Job())
    placements = load_setup(project).sites
    sites = [(site.north_m, site.east_m, site.ground_m) for site in placements.values()]
    assert len(sites) == 7 and min(math.dist(*pair) for pair in combinations(sites, 2)) >= 100
    for north, east, ground_m in sites:
        assert ground_m == (4 if east > 130 else -2)  # on the terrace or the ground, not on a roof
        for block in BLOCKS[2:]:
            assert math.dist((north, east), np.clip((north, east), block.low[:2], block.high[:2])) > 5

    assert "7 open sites" in capture_campaign(project, plan, 12, workers=2, simulator=spec).summary
    with Project(tmp_path / "resumed", create=True) as resumed_project:
        for image_count in (3, 12):
            capture_campaign(resumed_project, plan, image_count, workers=1, simulator=spec)
        assert read_labels_by_name(resumed_project) == read_labels_by_name(project)
        assert {path.name: path.read_bytes() for path in resumed_project.directory.rglob("*.jpg")} == {
            path.name: path.read_bytes() for path in project.directory.rglob("*.jpg")
        }
    images = project.images()
    assert {image.environment for image in images} <= placements.keys()
    assert {image.subset for image in images} == {"non_vfx", "vfx", "weather"}
    assert {box.class_id for image in images for box in project.boxes(image.id)} == {0, 1}
    level = server.simulation
    assert (level.paused, level.vehicle, level.weather) == (False, ((0, 0, 0), IDENTITY_QUATERNION), [0] * 8)
