"""Tests that compare label boxes with a projection of each mesh that is independent of the renderer."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.capture.assets.catalogue import ENVIRONMENTS, get_builtin_capabilities, load_bundled_catalogue
from studio.capture.builtin.actors.actor_mesh import build_actor_meshes, compute_joint_angles
from studio.capture.builtin.mesh import AXIS, PIVOT
from studio.capture.plans.plan_file import load_plan
from studio.capture.scene.actors import Actor
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.paths import FlightPath
from studio.dataset.records import BIRD, DRONE

HIGH_RIG_HEIGHT_M = 290
BASE_SCENARIO = load_plan().sample_scenario(0, 0, environment="RuralAustralia")
SKY_SCENARIO = BASE_SCENARIO.replace(
    conditions=Conditions(), rig=BASE_SCENARIO.rig.replace(height_m=HIGH_RIG_HEIGHT_M, tilt_deg=[0])
)
MODELS = [
    (model.actor_class, model.name)
    for model in get_builtin_capabilities().models
    if model.actor_class != "distractor"
]


def make_actor(
    bearing_deg,
    range_m,
    elevation_deg=5,
    model=("drone", "cargo-hexa"),
    seed=1,
    rig=SKY_SCENARIO.rig,
    speed=0,
):
    altitude = rig.height_m + range_m * math.tan(math.radians(elevation_deg))
    path = FlightPath(radius_m=range_m, altitude_m=altitude, speed_m_s=speed, start_bearing_deg=bearing_deg)
    [actor_model] = get_builtin_capabilities().get_models(model[0], [model[1]])
    fields = actor_model.sample_actor_fields(np.random.default_rng(seed))
    return Actor(name=f"{model[1]} {seed}", **fields, seed=seed, path=path)


def capture_boxes(pipeline, scenario, *actors, cameras=None):
    frames = pipeline.capture_frames(scenario.replace(actors=actors), 0, cameras)
    return {frame.view.camera: frame.boxes for frame in frames if frame.boxes}


def compute_world_points(actor):
    """Return the posed vertices of `actor` at time 0, and its faces."""
    [actor_mesh] = build_actor_meshes(load_bundled_catalogue(), actor, BASE_SCENARIO.camera_model.exposure_s)
    pose = actor.compute_pose(0)
    mesh, [joint_angle] = actor_mesh.mesh, compute_joint_angles(load_bundled_catalogue(), pose, 0)
    points = mesh.positions.astype(float)
    hinges = np.hstack([mesh.vertices[:, PIVOT], mesh.vertices[:, AXIS]]).astype(float)
    unique_hinges, hinge_indices = np.unique(hinges, axis=0, return_inverse=True)
    for index, hinge in enumerate(unique_hinges):
        vertex_mask = hinge_indices == index
        rotation, _ = cv2.Rodrigues(hinge[3:] * joint_angle)
        points[vertex_mask] = (points[vertex_mask] - hinge[:3]) @ rotation.T + hinge[:3]
    return points @ pose.rotation.T + pose.position, mesh.faces


def project_triangles(points, faces, rig, camera):
    east, north, up = (points - (0, 0, rig.height_m)).T
    horizontal_coordinates = (north + 1j * east) * np.exp(-2j * math.pi * camera / rig.cameras)
    vertical_coordinates = (horizontal_coordinates.real + 1j * up) * np.exp(
        -1j * math.radians(rig.tilt_deg[0])
    )
    if vertical_coordinates.real.min() <= 0:
        return np.empty((0, 3, 2))
    focal_px = rig.width / 2 / math.tan(math.radians(rig.fov_deg / 2))
    u = rig.width / 2 + focal_px * horizontal_coordinates.imag / vertical_coordinates.real
    v = rig.height / 2 - focal_px * vertical_coordinates.imag / vertical_coordinates.real
    return np.stack([u, v], axis=-1)[faces]


def compute_expected_bounds(triangles, rig):
    """Return the exact bounds of `triangles` in the image of `rig`, and those of their eroded silhouette.

    Either result is None if its region is empty.
    """
    is_before, is_after = triangles < 0, triangles > (rig.width, rig.height)
    if is_before.all(axis=(0, 1)).any() or is_after.all(axis=(0, 1)).any():
        return None, None
    # Unless the image border cuts an edge, the corners alone give the bounds.
    t = np.linspace(0, 1, 80 if (is_before | is_after).any() else 1)[:, None, None, None]
    outline = (t * triangles + (1 - t) * np.roll(triangles, 1, axis=1)).reshape(-1, 2)
    outline = outline[((outline >= 0) & (outline <= (rig.width, rig.height))).all(axis=1)]
    if not len(outline):
        return None, None
    origin, scale = np.floor(outline.min(axis=0)), 8
    width, height = (scale * (np.ceil(outline.max(axis=0)) - origin)).astype(int)
    silhouette = np.zeros((height, width), np.uint8)
    for triangle in np.rint((triangles - origin) * scale).astype(np.int32):
        cv2.fillConvexPoly(silhouette, triangle, 1)
    eroded_silhouette = cv2.erode(silhouette, np.ones((7, 7)), borderValue=0)
    x, y, w, h = cv2.boundingRect(eroded_silhouette)
    inner_bounds = np.tile(origin, 2) + np.array([x, y, x + w, y + h]) / scale if w else None
    return np.concatenate([outline.min(axis=0), outline.max(axis=0)]), inner_bounds


def assert_tight_boxes(pipeline, scenario, actor):
    boxes = capture_boxes(pipeline, scenario, actor)
    outward_signs, (points, faces) = np.array([-1, -1, 1, 1]), compute_world_points(actor)
    for camera in range(scenario.rig.cameras):
        exact_bounds, inner_bounds = compute_expected_bounds(
            project_triangles(points, faces, scenario.rig, camera), scenario.rig
        )
        if camera not in boxes:
            assert inner_bounds is None
            continue
        [box] = boxes[camera]
        assert exact_bounds is not None
        assert (outward_signs * (box.corners - exact_bounds)).max() <= 0.5, "the box exceeds the exact bounds"
        assert inner_bounds is None or (outward_signs * (inner_bounds - box.corners)).max() <= 0, (
            "the box excludes part of the actor"
        )
    return boxes


ACTOR_STRATEGIES = {
    "model": st.sampled_from(MODELS),
    "seed": st.integers(0, 10**6),
    "speed": st.floats(0, 12),
}


@given(bearing=st.floats(0, 360), range_m=st.floats(8, 110), elevation=st.floats(3, 16), **ACTOR_STRATEGIES)
def test_boxes_match_the_projected_mesh(pipeline, bearing, range_m, elevation, model, seed, speed):
    assert assert_tight_boxes(
        pipeline, SKY_SCENARIO, make_actor(bearing, range_m, elevation, model, seed, speed=speed)
    )


@given(seam=st.integers(0, 5), offset=st.floats(-0.02, 0.02), range_m=st.floats(8, 50), **ACTOR_STRATEGIES)
def test_an_actor_on_a_seam_is_labelled_in_both_cameras(pipeline, seam, offset, range_m, model, seed, speed):
    boxes = assert_tight_boxes(
        pipeline, SKY_SCENARIO, make_actor(60 * seam + 30 + offset, range_m, 6, model, seed, speed=speed)
    )
    [left_box], [right_box] = boxes[seam], boxes[(seam + 1) % 6]
    assert (left_box.x2, right_box.x1) == (1920, 0)
    assert left_box.visible_fraction + right_box.visible_fraction == pytest.approx(1, abs=0.08)


TILTED_RIG_SCENARIO = SKY_SCENARIO.replace(
    rig=SKY_SCENARIO.rig.replace(cameras=4, width=701, height=503, fov_deg=100, tilt_deg=[25])
)


@given(bearing=st.floats(0, 360), elevation=st.floats(5, 70), **ACTOR_STRATEGIES)
def test_boxes_match_the_projected_mesh_on_a_tilted_rig(pipeline, bearing, elevation, model, seed, speed):
    assert_tight_boxes(
        pipeline, TILTED_RIG_SCENARIO, make_actor(bearing, 6, elevation, model, seed, speed=speed)
    )


def test_box_includes_the_payload(pipeline):
    actor = make_actor(0, 15, model=("drone", "courier-quad"))
    [box] = capture_boxes(pipeline, SKY_SCENARIO, actor)[0]
    assert box.payload == "bag"
    assert box.y2 == pytest.approx(
        project_triangles(*compute_world_points(actor), SKY_SCENARIO.rig, 0)[..., 1].max(), abs=0.5
    )


def test_near_actor_occludes_far_actor_and_its_box_is_unchanged(pipeline):
    near_actor, far_actor = make_actor(0, 12), make_actor(0.3, 16, model=("bird", "gull"), seed=2)
    [near_alone], [far_alone] = (
        capture_boxes(pipeline, SKY_SCENARIO, actor)[0] for actor in (near_actor, far_actor)
    )
    for order in ((near_actor, far_actor), (far_actor, near_actor)):
        boxes_by_track = {box.track: box for box in capture_boxes(pipeline, SKY_SCENARIO, *order)[0]}
        assert (
            boxes_by_track[near_actor.name].corners,
            boxes_by_track[near_actor.name].visible_fraction,
        ) == (
            near_alone.corners,
            1,
        )
        assert 0 < boxes_by_track[far_actor.name].visible_fraction < 0.9 < far_alone.visible_fraction


def test_scenery_occludes_actors(pipeline):
    rig = BASE_SCENARIO.rig.replace(height_m=4, tilt_deg=[12], width=960, height=540)
    scenario = BASE_SCENARIO.replace(rig=rig, site=BASE_SCENARIO.site.replace(environment="CityPark"))

    def measure_visible_fractions(range_m, elevation):
        actors = [
            make_actor(bearing, range_m, elevation, seed=bearing, rig=rig) for bearing in range(3, 360, 6)
        ]
        boxes = [
            box
            for camera_boxes in capture_boxes(pipeline, scenario, *actors).values()
            for box in camera_boxes
        ]
        # Tilted cameras overlap, so an adjacent camera can see part of the same actor.
        return np.array(
            [
                max((box.visible_fraction for box in boxes if box.track == actor.name), default=0)
                for actor in actors
            ]
        )

    low_fractions = measure_visible_fractions(150, 1)
    assert (low_fractions == 0).any() and ((low_fractions > 0) & (low_fractions < 1)).any()
    assert (measure_visible_fractions(25, 24) == 1).all()


def test_targets_under_five_pixels_are_ignored_boxes(pipeline):
    model = ("drone", "racing-quad")
    [small_box], [tiny_box] = (
        capture_boxes(pipeline, SKY_SCENARIO, make_actor(0, range_m, model=model))[0] for range_m in (70, 220)
    )
    assert small_box.size >= 5 > tiny_box.size
    assert (small_box.ignored, tiny_box.ignored) == (False, True)


def test_weather_keeps_box_coordinates_and_low_contrast_box_is_ignored(pipeline):
    actor = make_actor(0, 60)
    [clear_box] = capture_boxes(pipeline, SKY_SCENARIO, actor, cameras=[0])[0]
    scenario = SKY_SCENARIO.replace(conditions=Conditions(fog=0.9, snow=1, rain=1), actors=[actor])
    [faint_box], [labelled_box] = (
        next(pipeline.capture_frames(scenario, 0, [0], label_faint=label_faint)).boxes
        for label_faint in (False, True)
    )
    assert faint_box.ignored and faint_box.contrast < clear_box.contrast
    assert replace(labelled_box, contrast=clear_box.contrast) == clear_box


def test_flock_members_are_ignored_boxes_that_move_together_and_occlude_actors(pipeline):
    flock = make_actor(0, 40, model=("bird", "gull"), speed=3).replace(name="flock 1", members=30)
    scenario = SKY_SCENARIO.replace(actors=[flock])
    earlier_boxes, later_boxes = (
        next(pipeline.capture_frames(scenario, time_s, [0])).boxes for time_s in (0, 1)
    )
    assert len(earlier_boxes) >= 28 and all(box.ignored and box.class_id == BIRD for box in earlier_boxes)
    initial_x = {box.track: box.x1 for box in earlier_boxes}
    displacements = [box.x1 - initial_x[box.track] for box in later_boxes if box.track in initial_x]
    assert (
        np.mean(displacements) == pytest.approx(3 / 40 * SKY_SCENARIO.rig.focal_px, rel=0.3)
        and min(displacements) > 0
    )

    nearest_box = min(earlier_boxes, key=lambda box: abs(box.x1 + box.x2 - 1920))
    offset_x, offset_y = (
        (nearest_box.x1 + nearest_box.x2 - 1920) / 2,
        (nearest_box.y1 + nearest_box.y2 - 1080) / 2,
    )
    bearing, elevation = (
        math.degrees(math.atan(offset / SKY_SCENARIO.rig.focal_px)) for offset in (offset_x, -offset_y)
    )
    drone = make_actor(bearing, 70, elevation)
    [box] = (box for box in capture_boxes(pipeline, SKY_SCENARIO, flock, drone)[0] if box.class_id == DRONE)
    assert box.visible_fraction < 0.97


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_perching_birds_rest_on_distinct_perches_then_take_off(pipeline, environment):
    rig = BASE_SCENARIO.rig.replace(height_m=4, tilt_deg=[0], width=480, height=270)
    paths = (
        FlightPath(
            kind="perch", radius_m=20, altitude_m=5, speed_m_s=9, start_lap=0.6, start_bearing_deg=bearing
        )
        for bearing in range(0, 360, 30)
    )
    birds = [
        Actor(name=f"bird {index}", actor_class="bird", model="stork", seed=index, path=path)
        for index, path in enumerate(paths)
    ]
    scenario = load_plan().sample_scenario(2, 0, environment=environment).replace(rig=rig, actors=birds)
    assert any(frame.boxes for frame in pipeline.capture_frames(scenario, 0))
    simulator = pipeline.simulator
    perched_instances, later_instances, flying_instances = (
        simulator.actor_meshes.get_instances(scenario.compute_state(time_s)) for time_s in (0, 3, 10)
    )
    perches = simulator.render_overview(50, 32).perches
    for perched_instance, later_instance, flying_instance in zip(
        perched_instances, later_instances, flying_instances, strict=True
    ):
        assert np.array_equal(perched_instance.pose.position, later_instance.pose.position)
        assert np.linalg.norm(perches - perched_instance.pose.position, axis=1).min() < 0.02
        assert math.dist(perched_instance.pose.position, flying_instance.pose.position) > 3
        assert np.ptp(perched_instance.actor_mesh.bounding_corners[:, 0]) < 0.2 * np.ptp(
            flying_instance.actor_mesh.bounding_corners[:, 0]
        ), "wings folded"
    assert len({tuple(instance.pose.position) for instance in perched_instances}) == len(birds)


def test_mostly_truncated_flock_member_is_ignored(pipeline):
    flock = make_actor(28, 25, model=("bird", "gull"), speed=1).replace(members=30, labelled_members=True)
    scenario = SKY_SCENARIO.replace(actors=[flock])
    boxes = [
        box for step in range(20) for box in next(pipeline.capture_frames(scenario, step / 10, [0])).boxes
    ]
    truncated_boxes = [box for box in boxes if box.visible_fraction < 0.1]
    assert any(box.size >= 5 for box in truncated_boxes)
    assert all(box.ignored and box.x2 > SKY_SCENARIO.rig.width - 10 for box in truncated_boxes)
    assert any(not box.ignored for box in boxes)
