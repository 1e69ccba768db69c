"""Paths avoid scenery, and a plan's share of targets is in front of it."""

import warnings
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from studio.capture.assets.catalogue import get_builtin_capabilities, load_bundled_catalogue
from studio.capture.assets.entries import BackdropImages
from studio.capture.builtin.scenery.bridges import build_bridge
from studio.capture.builtin.scenery.environments import build_scenery
from studio.capture.builtin.scenery.prop import transform_points
from studio.capture.builtin.simulator import BuiltinSimulator
from studio.capture.live.session import LiveSession
from studio.capture.plans.plan_file import load_plan, parse_plan
from studio.capture.plans.routing.router import ActorRouter
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.scene.site_survey import HeightMap, Obstacles, SiteSurvey, estimate_height_map
from studio.errors import StudioError
from tests.samples import make_small_plan

BLOCK_HEIGHT_M, BLOCK_PERIOD_M, BLOCK_SIDE_M = 25, 50, 20


def is_in_block(points):
    """Return whether each point is inside one of a regular grid of buildings, which leaves the rig free."""
    distances_m = np.abs(np.asarray(points)[..., :2] % BLOCK_PERIOD_M - BLOCK_PERIOD_M / 2)
    return (distances_m < BLOCK_SIDE_M / 2).all(axis=-1) & (np.asarray(points)[..., 2] < BLOCK_HEIGHT_M)


@pytest.fixture(scope="module")
def blocks():
    east, north = np.meshgrid(*[np.arange(-249.75, 250, 0.5)] * 2)
    points = np.column_stack([east.ravel(), north.ravel(), np.full(east.size, BLOCK_HEIGHT_M - 1e-3)])
    return HeightMap.from_points(points[is_in_block(points)], 250)


def list_positions(scenario, times_s):
    return np.array([[pose.position for pose in scenario.compute_state(time_s).poses] for time_s in times_s])


@pytest.mark.parametrize("plan_name", ["default", "clips"])
def test_routed_paths_avoid_buildings(blocks, plan_name):
    plan = load_plan(plan_name)
    plan = plan.replace(birds=plan.birds.replace(paths=["circle", "spiral", "waypoints", "rest"]))
    router, collision_count = ActorRouter(plan, get_builtin_capabilities()), 0
    for index in range(4):
        sampled = plan.sample_scenario(1, index)
        routed = router.route_actors(sampled, SiteSurvey(sampled.rig, Obstacles(sampled.site, blocks)))
        times_s = np.linspace(0, 5 if plan.clips else 200, 60)
        collision_count += is_in_block(list_positions(sampled, times_s)).any(axis=0).sum()
        assert not is_in_block(list_positions(routed, times_s)).any()
    assert collision_count >= 3


def test_routed_paths_keep_clear_of_the_meshes_of_a_generated_site(pipeline):
    plan = make_small_plan()
    plan = plan.replace(drones=plan.drones.replace(count=10, radius_m=(20, 70), altitude_m=(2, 9)))
    sampled = plan.sample_scenario(0, 0, environment="CityPark")
    routed = ActorRouter(plan, get_builtin_capabilities()).route_actors(
        sampled, pipeline.survey_site(sampled)
    )
    vertices = [
        transform_points(mesh.positions, instances[np.hypot(*instances[:, :2].T) < 110]).reshape(-1, 3)
        for prop, instances in build_scenery(sampled.site).get_world_instances()
        for shader, mesh in prop.meshes.items()
        if shader in ("leaves", "facade")
    ]
    tree = KDTree(np.concatenate(vertices), balanced_tree=False)
    sampled_count, routed_count = (
        sum(
            (tree.query(actor.path.sample_trajectory(), distance_upper_bound=0.4)[0] < np.inf).sum()
            for actor in scenario.actors
        )
        for scenario in (sampled, routed)
    )
    assert sampled_count > 20 and routed_count <= sampled_count / 20


@pytest.mark.parametrize("is_panorama", [False, True])
def test_the_clutter_share_holds_in_the_images_of_a_photographed_site(tmp_path, is_panorama):
    image = np.full((720, 1440, 3), (235, 190, 150), np.uint8)
    skyline_row = 350 if is_panorama else 480
    image[skyline_row:] = np.random.default_rng(0).integers(30, 110, (720 - skyline_row, 1440, 1)) * [
        0.4,
        1,
        0.6,
    ]
    cv2.imwrite(str(tmp_path / "trees.png"), image)
    entry = BackdropImages(files=[tmp_path / "trees.png"], panorama=is_panorama)
    catalogue = replace(load_bundled_catalogue(), backdrops={"trees": entry})
    capabilities = catalogue.build_capabilities()
    with closing(BuiltinSimulator(catalogue=catalogue)) as simulator:
        pipeline = CapturePipeline(simulator)
        for share in (0.2, 0.8):
            plan = make_small_plan(clutter_share=share)
            sampled = plan.sample_scenario(2, 0, capabilities, "trees")
            scenario = ActorRouter(plan, capabilities).route_actors(sampled, pipeline.survey_site(sampled))
            blue_levels = [
                frame.view.image.base[int((box.y1 + box.y2) / 2), int((box.x1 + box.x2) / 2), 0]
                for time_s in range(0, 60, 5)
                for frame in pipeline.capture_frames(scenario, time_s, label_faint=True)
                for box in frame.boxes
            ]
            assert np.mean(np.array(blue_levels) < 140) == pytest.approx(share, abs=0.12)


def test_depth_images_give_the_heights_of_visible_obstacles():
    rig = make_small_plan().sample_scenario(0, 0).rig.replace(cameras=1, tilt_deg=(0,), height_m=5)
    depth = np.full((rig.height, rig.width), np.inf, np.float32)
    depth[rig.height // 2 - round(rig.focal_px * 4 / 40) :] = 40  # a wall that is 4 m above the camera
    heights_m = estimate_height_map(rig, [depth], 100).get_heights(np.array([[0, 40, 0], [0, 30, 0]]), 1)
    assert heights_m == pytest.approx([9, 0], abs=0.2)


def test_the_live_scene_routes_generated_paths_and_keeps_edited_ones(blocks):
    session = LiveSession(seed=3)
    session.update_path("drone 1", radius_m=35, altitude_m=5, climb_m=0)
    edited_actor, times_s = session.get_actor("drone 1"), np.linspace(0, 100, 150)
    for _ in range(2):
        kinds = [actor.path.kind for actor in session.scenario.actors]
        assert not session.route_generated_paths() and session.has_unrouted_paths
        session.obstacles = Obstacles(session.scenario.site, blocks)
        session.route_generated_paths()
        assert [actor.path.kind for actor in session.scenario.actors] == kinds
        session.add_actor("flock")
        collisions = is_in_block(list_positions(session.scenario, times_s)).any(axis=0)
        assert collisions[0] and not collisions[1:].any() and session.get_actor("drone 1") == edited_actor
        session.move_to_site("Downtown")


@pytest.mark.parametrize("value", ["1.5", "-0.1", '"trees"', "[0.1, 0.5]", "nan"])
def test_an_invalid_clutter_share_is_an_error(value):
    with pytest.raises(StudioError, match=r'clutter_share = .*from 0 to 1, or "any"'):
        parse_plan(f"clutter_share = {value}", "mine")


def test_the_cables_of_a_suspension_bridge_are_finite():
    span = next(span for span in np.arange(200, 300, 0.1) if 0.95 * span / span > 0.95)
    with warnings.catch_warnings(action="error"):
        bridges = [build_bridge(np.random.default_rng(seed), span, 30, 400) for seed in range(4)]
    assert all(np.isfinite(mesh.positions).all() for bridge in bridges for mesh in bridge.meshes.values())
