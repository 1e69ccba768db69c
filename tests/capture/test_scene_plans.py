import pytest

from studio.capture.live.preview import PreviewFrame
from studio.capture.live.session import LiveSession
from studio.capture.live.visibility import describe_absence
from studio.capture.plans.drafts import PlanDraft
from studio.capture.plans.plan_file import load_plan, parse_plan
from studio.capture.plans.scene_plans import derive_scene_plan, derive_site_plan


def get_scene_text(session):
    return derive_scene_plan(session.create_snapshot(), session.simulator.capabilities).text


def test_site_plan_differs_from_the_default_only_in_environment_and_rig():
    session = LiveSession(seed=1)
    session.move_to_site("Bridge")
    session.set_cameras({"cameras": 1, "width": 640, "height": 480, "fov_deg": 35})
    session.set_rig(height_m=20, tilt_deg=[25])
    plan, default_plan = parse_plan(derive_site_plan(session.scenario).text, "default"), load_plan()
    assert plan.environments == ("Bridge",)
    assert plan.rig.get_camera_settings() == session.scenario.rig.get_camera_settings()
    assert (plan.rig.tilt_deg, plan.rig.height_m) == ((25,), (16, 25))
    assert plan.replace(environments=(), rig=default_plan.rig) == default_plan


def test_scene_plan_samples_variations_of_the_scene_at_any_time():
    session = LiveSession(seed=1)
    for kind in ("flock", "distractor"):
        session.add_actor(kind)
    session.set_conditions(snow=0.4, hour=17)
    session.set_camera_model(noise=12, jpeg_quality=30, exposure_s=0.01)
    scene, text = session.scenario, get_scene_text(session)
    for layout_index in range(5):
        scenario = parse_plan(text, "scene").sample_scenario(0, layout_index)
        assert scenario.site.environment == scene.site.environment
        assert [actor.kind for actor in scenario.actors] == [actor.kind for actor in scene.actors]
        assert {actor.model for actor in scenario.actors} == {actor.model for actor in scene.actors}
        assert scenario.conditions.weather == "snow" and 0.32 <= scenario.conditions.snow <= 0.5
        assert scenario.conditions.hour == pytest.approx(17, abs=0.5)
        model = scenario.camera_model
        assert (model.noise, model.jpeg_quality, model.exposure_s) == pytest.approx((12, 30, 0.01), rel=0.25)
    session.time_s = 37.3
    assert get_scene_text(session) == text


def test_scenes_with_extreme_values_or_no_actors_give_valid_plans():
    session = LiveSession(seed=2)
    session.set_rig(height_m=300, tilt_deg=[90, 0, 0, 0, 0, -60])
    session.set_conditions(fog=1, rain=0.01, hour=24, cloud=0, sun_turn_deg=-360, sun_strength=2)
    session.set_camera_model(blur_px=5, sharpen=0, noise=30, jpeg_quality=100, exposure_s=0.1)
    session.update_path("drone 1", kind="hover", radius_m=2, altitude_m=0.5, speed_m_s=0, centre_m=(0, 0))
    session.update_path("drone 2", radius_m=2000, altitude_m=1000, speed_m_s=100)
    session.set_path_kind("bird 1", "rest")
    assert len(parse_plan(get_scene_text(session), "scene").sample_scenario(0, 0).actors) == 6
    for actor in session.scenario.actors:
        session.remove_actor(actor.name)
    assert parse_plan(get_scene_text(session), "scene").keep == "all"


def test_rebased_draft_keeps_the_edits_that_do_not_conflict():
    draft = PlanDraft(
        base_text="[rig]\nwidth = 100\nheight = 100\n",
        text="[rig]\nwidth = 200\nheight = 200\n[conditions]\nweather = { fog = 1 }\n",
    )
    plan = parse_plan(draft.rebase("[rig]\nwidth = 300\nheight = 100\ncameras = 2\n").text, "plan")
    assert (plan.rig.width, plan.rig.height, plan.rig.cameras) == (300, 200, 2)
    assert plan.conditions.weather == {"fog": 1}


@pytest.mark.parametrize(
    ("camera_count", "cameras", "bearing_deg", "altitude_m", "expected_text"),
    [
        (6, range(6), 120, 100, "above the field of view"),
        (6, range(6), 120, 1, "below the field of view"),
        (6, range(6), 120, 30, "occluded"),
        (6, [0], 120, 30, "towards cam2"),
        (1, [0], 60, 30, "beside the field of view"),
        (1, [0], 180, 30, "behind the cameras"),
    ],
)
def test_absence_message_names_the_cause(camera_count, cameras, bearing_deg, altitude_m, expected_text):
    session = LiveSession(seed=1)
    session.set_rig(cameras=camera_count, height_m=30, tilt_deg=[0])
    session.update_path(
        "drone 1",
        kind="hover",
        centre_m=(0, 0),
        radius_m=20,
        altitude_m=altitude_m,
        start_bearing_deg=bearing_deg,
    )
    assert expected_text in describe_absence(PreviewFrame(session.scenario, 0, []), "drone 1", cameras)
