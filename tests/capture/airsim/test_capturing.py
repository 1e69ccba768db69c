import json
import math
from contextlib import closing

import numpy as np
import pytest

from studio.capture.airsim.address import Address
from studio.capture.airsim.connection import inspect_airsim
from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.occlusion import DepthTest
from studio.capture.airsim.settings import format_settings
from studio.capture.airsim.setup import AirSimSetup, Role, infer_role_kind, load_setup, read_setup, save_setup
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import MaskPatch
from studio.capture.scene.actors import Actor
from studio.capture.scene.layered_image import Rect
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.scenario import RigPlacement
from studio.errors import StudioError
from studio.jobs import Job
from studio.workflows.airsim_check import check_airsim
from tests.samples import PLACED_ROLES, SPAWNED_ROLES, make_airsim_choice, make_small_plan
from tests.standin.level import DRONE_RED, LevelActor


def get_image_requests(server):
    return [
        [(name, kind) for name, kind, *_ in values[0]]
        for call, values in server.calls
        if call == "simGetImages"
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_first_capture_needs_only_the_address(standin, project, dialect):
    server = standin(dialect)
    report = capture_campaign(
        project, make_small_plan(keep="all"), 12, simulator=f"airsim://localhost:{server.port}"
    )
    assert report.images == 12 and "Drone_10 as a drone" in report.summary
    assert [role.name for role in load_setup(project).roles] == ["BP_Crow_C_0", "Drone_1", "Drone_10"]
    image_types = (0, 5, 1) if "cosys" in dialect else (0, 5)
    assert [(f"cam{camera}", kind) for camera in range(6) for kind in image_types] in get_image_requests(
        server
    )
    sequence = next(project.db["sequences"].rows)
    assert sequence["renderer"] == DIALECTS[dialect].title
    assert len(set(json.loads(sequence["measured"])["mask_colours"].values())) == 3
    assert all(image.camera_pose and image.cloud is None for image in project.images())


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[
            (name, "drone")
            for name in ("Drone_1", "SM_DJI_Mavic", "Quadrotor1", "BP_UAV_C_UAID_A8A1593FEC_11")
        ],
        *[(name, "bird") for name in ("BP_Crow_C_0", "seagull", "FlyingBird2")],
        *[
            (name, None)
            for name in ("SM_BirdBath", "DronePad", "Crowd", "QuadrotorPropeller", "BP_FlyingPawn")
        ],
    ],
)
def test_roles_are_inferred_only_from_unambiguous_names(name, kind):
    assert infer_role_kind(name) == kind


def capture_boxes(spec, *flights):
    """Return the boxes in cam0 for `flights`, (model, bearing) pairs of actors 6 m from the rig."""
    scenario = make_small_plan().sample_scenario(0, 0, spec.capabilities)
    scenario = scenario.replace(rig=scenario.rig.replace(height_m=50, tilt_deg=[0]))
    models = {model.name: model for model in spec.capabilities.models}
    actors = [
        Actor(
            name=f"at {bearing}",
            **models[model].sample_actor_fields(np.random.default_rng(0)),
            seed=0,
            path=FlightPath(radius_m=6, altitude_m=50, speed_m_s=0, start_bearing_deg=bearing),
        )
        for model, bearing in flights
    ]
    with closing(spec.open()) as simulator:
        return next(CapturePipeline(simulator).capture_frames(scenario.replace(actors=actors), 0, [0])).boxes


def test_a_payload_is_below_its_drone_and_inside_its_box(standin):
    spec = make_airsim_choice(
        standin(), [SPAWNED_ROLES[0], Role(name="SM_Crate", kind="payload", payload="box", drop_m=0.6)]
    )
    [box_without_payload], [box_with_payload] = (
        capture_boxes(spec, (model, 0)) for model in ("SM_Drone", "SM_Drone with SM_Crate")
    )
    assert (box_without_payload.payload, box_with_payload.payload) == (None, "box")
    assert box_with_payload.y1 == box_without_payload.y1 and box_with_payload.y2 > box_without_payload.y2 + 20


def test_objects_that_share_a_colour_are_labelled_by_connected_component(standin):
    left_box, right_box = capture_boxes(
        make_airsim_choice(standin(ids_ignored=math.inf), PLACED_ROLES), ("Drone_10", -15), ("Drone_1", 15)
    )
    assert {(box.track, box.x1 > 160) for box in (left_box, right_box)} == {
        ("at -15", False),
        ("at 15", True),
    }
    flock_spec = make_airsim_choice(standin("cosys3"), [Role(name="Swarm", kind="birds", placed=True)])
    assert [box.class_id for box in capture_boxes(flock_spec, ("Swarm", 0))] == [1, 1, 1]


def test_a_drone_and_a_bird_with_the_same_mask_colour_are_rejected(standin):
    roles = [PLACED_ROLES[0], PLACED_ROLES[1].replace(kind="bird")]
    with pytest.raises(StudioError, match="has the colour of"):
        capture_boxes(
            make_airsim_choice(standin(ids_ignored=math.inf), roles), ("Drone_1", -15), ("Drone_10", 15)
        )


def add_wall(server, distance_m, centre_east_m):
    """Add a 10 m wide wall that masks omit, `distance_m` north and `centre_east_m` east of the origin."""
    component = ("Landscape", (0, 0, 0), (0.001, 5, 0.6), (60, 130, 50))
    wall = LevelActor([component], (distance_m, centre_east_m, -48), movable=False)
    server.simulation.add_actor("Landscape_0", wall, segmented=False)


@pytest.mark.parametrize(("dialect", "has_depth_settings"), [("cosys3", True), ("cosys4", False)])
def test_pixels_behind_unsegmented_scenery_are_not_labelled(standin, dialect, has_depth_settings):
    settings = json.loads(format_settings(DIALECTS[dialect], make_small_plan().rig))
    if not has_depth_settings:
        del settings["CameraDefaults"]["CaptureSettings"][3]
    server = standin(dialect, json.dumps(settings))

    def capture_with_wall(distance_m, centre_east_m):
        add_wall(server, distance_m, centre_east_m)
        return capture_boxes(make_airsim_choice(server), ("Drone_1", 0))

    [unoccluded_box] = capture_with_wall(7, 0)
    assert unoccluded_box.visible_fraction is None and unoccluded_box.x1 < 150 < 170 < unoccluded_box.x2
    assert capture_with_wall(3, 0) == capture_with_wall(5.5, 0) == []
    [half_occluded_box] = capture_with_wall(4, 5)
    assert (half_occluded_box.x1, half_occluded_box.x2) == (unoccluded_box.x1, pytest.approx(160, abs=1))
    assert half_occluded_box.visible_fraction == pytest.approx(0.5, abs=0.15)


def test_scenery_that_appears_after_the_background_depth_was_fetched_also_occludes():
    rect = Rect(0, 0, 4, 2)
    patch = MaskPatch(None, rect, 1, np.ones((2, 4), bool), None)
    depth_test = DepthTest(rect, np.float32([[5, 19.7]]), background_depth=np.float32([[900, 900]]))
    clipped_patch = depth_test.clip_patch(patch, actor_depth_m=20, max_radius_m=1)
    assert clipped_patch.visible.tolist() == [[False, False, True, True]] * 2


@pytest.mark.parametrize("dialect", ["airsim", "cosys3", "cosys4"])
def test_child_actors_are_inside_their_parents_box(standin, dialect):
    server = standin(dialect)
    for name, parent, offset, skeletal in (
        ("Gimbal_GEN_VARIABLE_BP_Gimbal_C_CAT_3", "Drone_1", (0, 0, 0.6), False),
        ("Rotor_GEN_VARIABLE_BP_Rotor_C_CAT_4", "Drone_1", (0, 0, -0.6), True),
        ("Boom_GEN_VARIABLE_BP_Boom_C_CAT_5", "Drone_10", (0, 0.9, 0), False),
    ):
        component = ("Part", offset, (0.1, 0.1, 0.1), DRONE_RED)
        position = server.simulation.actors[parent].position
        server.simulation.add_actor(name, LevelActor([component], position, parent=parent, skeletal=skeletal))
    [box] = capture_boxes(make_airsim_choice(server), ("Drone_1", 0))
    metres_per_pixel = 6 / make_small_plan().rig.focal_px
    assert box.height * metres_per_pixel == pytest.approx(1.4, abs=0.15)
    assert box.width * metres_per_pixel < 0.8


@pytest.mark.parametrize(("level", "expected_load_count"), [("desert", 2), ("/Game/Maps/Desert", 1)])
def test_a_level_named_by_path_or_in_another_case_loads(standin, project, level, expected_load_count):
    server = standin()
    sites = {"Dunes": RigPlacement(level=level), "Oasis": RigPlacement(level="Desert", north_m=100)}
    capture_campaign(project, make_small_plan(), 18, simulator=make_airsim_choice(server, sites=sites))
    assert {image.environment for image in project.images()} == set(sites)
    assert server.loaded_levels == ["Plain", *["Desert"] * expected_load_count]


def test_the_sun_moves_in_a_throttled_editor(standin, project):
    server = standin(throttled=math.inf)
    report = capture_campaign(project, make_small_plan(), 1, simulator=make_airsim_choice(server))
    assert report.notes == []
    assert server.simulation.rendered_hour == pytest.approx(project.images()[0].hour, abs=0.02)


def test_a_plans_missing_actor_class_is_reported(standin, project):
    spec = make_airsim_choice(standin(), PLACED_ROLES[:2])
    report = capture_campaign(project, make_small_plan(), 1, simulator=spec)
    assert "has birds, but the simulator has none" in report.summary
    with pytest.raises(StudioError, match="needs birds, but the simulator has none"):
        capture_campaign(project, make_small_plan(parts={"a": {"images": {"both": 5}}}), 5, simulator=spec)


def test_doctor_fails_when_spawned_actors_are_not_segmented(standin, project):
    server = standin("cosys3")
    actors = server.simulation.actors
    actors["Target"] = actors.pop("Drone_1")
    del actors["Drone_10"], actors["BP_Crow_C_0"]
    arguments = Address(port=server.port), make_small_plan()
    with pytest.raises(StudioError, match="spawned but never appears in the mask"):
        check_airsim(*arguments, None, Job())
    save_setup(project, AirSimSetup(roles=[Role(name="Target", kind="drone", placed=True)]))
    description, limitations = check_airsim(*arguments, project.directory, Job())
    assert "captured Target" in description and not project.has_images()
    assert limitations == ["No bird has a role, so no image will show one."]


def test_a_campaign_uses_each_site_and_loads_its_level(standin, project):
    server = standin()
    sites = {"Dunes": RigPlacement(level="Desert", north_m=100), "Field": RigPlacement(level="Plain")}
    capture_campaign(
        project, make_small_plan(), 18, simulator=make_airsim_choice(server, SPAWNED_ROLES, sites)
    )
    assert (
        [values[0] for call, values in server.calls if call == "simLoadLevel"][-1]
        == server.simulation.level
        == "Plain"
    )
    assert {(image.environment, image.split) for image in project.images()} == {
        ("Dunes", "train"),
        ("Field", "val"),
    }
    with pytest.raises(StudioError, match="no level 'Dessert'"):
        sites = {"Dunes": RigPlacement(level="Desert"), "Typo": RigPlacement(level="Dessert")}
        capture_campaign(
            project, make_small_plan(), 18, simulator=make_airsim_choice(server, SPAWNED_ROLES, sites)
        )


@pytest.mark.parametrize("has_preview_cameras", [True, False])
def test_the_preview_fetches_no_more_than_it_needs(standin, has_preview_cameras):
    plan = load_plan("demo")
    settings = json.loads(format_settings(DIALECTS["airsim"], plan.rig))
    cameras = settings["Vehicles"]["Rig"]["Cameras"]
    for name in [name for name in cameras if name.startswith("preview") and not has_preview_cameras]:
        del cameras[name]
    server = standin(settings=json.dumps(settings))
    spec = make_airsim_choice(server)
    with closing(spec.open()) as simulator:
        pipeline, scenario = CapturePipeline(simulator), plan.sample_scenario(0, 0, spec.capabilities)
        returned_cameras = [
            [frame.view.camera for frame in pipeline.capture_frames(scenario, index, preview_width=300)]
            for index in range(6)
        ]
    requested_cameras = {name for name, _ in get_image_requests(server)[-1]}
    if has_preview_cameras:
        assert returned_cameras[-1] == list(range(6)) and requested_cameras == {
            f"preview{index}" for index in range(6)
        }
    else:
        assert sorted(returned_cameras) == [[index] for index in range(6)] and len(requested_cameras) == 1


def corrupt_settings(settings, defect):
    captures = settings["CameraDefaults"]["CaptureSettings"]
    match defect:
        case "cameras":
            del settings["Vehicles"]["Rig"]["Cameras"]["cam4"]
        case "size":
            del captures[2]
        case "fov":
            captures[1]["FOV_Degrees"] = 90
        case "mode":
            settings["SimMode"] = "Multirotor"
        case "vehicle":
            settings["Vehicles"]["Rig"]["VehicleType"] = "SimpleFlight"
        case "depth":
            captures[3]["Height"] = 100
        case "everything":
            settings.clear()


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("cameras", "cameras are missing: cam4"),
        ("size", "masks have the size 256×144, not 320×180"),
        ("fov", "scene images have a field of view of 90°, not 60°"),
        ("mode", "SimMode is Multirotor"),
        ("vehicle", "VehicleType of Rig is SimpleFlight"),
        ("depth", "depth images of 320×100 do not cover"),
        ("everything", "SimMode is not set.*missing: cam0, cam1"),
    ],
)
def test_invalid_settings_are_reported_before_any_camera_call(standin, project, defect, message):
    settings = json.loads(format_settings(DIALECTS["cosys4"], make_small_plan().rig))
    corrupt_settings(settings, defect)
    server = standin("cosys4", json.dumps(settings))
    with pytest.raises(StudioError, match=message):
        capture_campaign(project, make_small_plan(), 6, simulator=f"airsim://127.0.0.1:{server.port}")
    assert server.crash_count == 0


def test_inspection_distinguishes_a_blank_mask_from_cleared_segmentation_ids(standin, project):
    server = standin()
    capture_campaign(project, make_small_plan(), 1, simulator=make_airsim_choice(server, SPAWNED_ROLES))
    assert inspect_airsim(Address(port=server.port), make_small_plan().rig, Job()).warnings == []
    server.faults["blank_mask"] = math.inf
    assert (
        "mask is blank" in inspect_airsim(Address(port=server.port), make_small_plan().rig, Job()).warnings[0]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"roles": [{"name": "A", "kind": "plane"}]}', r"roles\.0\.kind.*'drone'"),
        ('{"sites": {"A": {"level": "One"}, "B": {}}}', "every site, or of none"),
        ("{,}", "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_an_invalid_setup_file_is_reported(tmp_path, text, message):
    (tmp_path / "setup.json").write_text(text, encoding="utf-16")
    with pytest.raises(StudioError, match=rf"setup\.json.*{message}"):
        read_setup(tmp_path / "setup.json")
