"""Tests of resting birds, rotor states, view angles, and the models that have `by_name_only` set."""

import math

import cv2
import numpy as np
import pytest

from studio.capture.assets.catalogue import (
    STATIC_DISTRACTORS,
    get_builtin_capabilities,
    load_bundled_catalogue,
    load_catalogue,
)
from studio.capture.builtin.actor_mesh_set import ActorMeshSet
from studio.capture.builtin.actors.actor_mesh import build_actor_meshes, build_resting_bird_meshes
from studio.capture.builtin.mesh import AXIS
from studio.capture.frozen_model import hash_values
from studio.capture.plans.plan_file import load_plan, parse_plan
from studio.capture.scene.actors import Actor
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.perching import NO_PERCHES
from studio.dataset.records import BIRD
from studio.errors import StudioError

SCENARIO = load_plan().sample_scenario(0, 0, environment="RuralAustralia")
SCENARIO = SCENARIO.replace(
    conditions=Conditions(), rig=SCENARIO.rig.replace(width=320, height=240, height_m=290, tilt_deg=[10])
)


def make_actor(actor_class, model, seed=1, path_kind="circle", **fields):
    path = FlightPath(kind=path_kind, radius_m=6, altitude_m=291, speed_m_s=0)
    return Actor(name=model, actor_class=actor_class, model=model, seed=seed, path=path, **fields)


def instantiate_actor(actor, perches=None):
    actor_meshes, scenario = ActorMeshSet(load_bundled_catalogue()), SCENARIO.replace(actors=[actor])
    actor_meshes.load_scenario(scenario, perches)
    return actor_meshes.get_instances(scenario.compute_state(0))


def get_view_deg(pose):
    direction = pose.position - SCENARIO.rig.position
    return math.degrees(math.asin(min(direction @ pose.rotation[:, 2] / np.linalg.norm(direction), 1)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("default", "8c2af4a20b922bc8"),
        ("demo", "aaed6411d504e04e"),
        ("simd3", "71c1a965e8a7140e"),
        ("weather", "ebc5f127ef88d8eb"),
    ],
)
def test_released_plans_keep_their_models_and_actors(name, expected):
    plan = load_plan(name)
    actors = [actor for index in range(4) for actor in plan.sample_scenario(3, index).actors]
    samples = [(actor.model, actor.seed, actor.path.kind, list(actor.model_dump())) for actor in actors]
    keys = [list(group.model_dump()) for group in (plan.drones, plan.birds, plan.flocks, plan.distractors)]
    assert (
        hash_values(keys, plan.restrict_capabilities(get_builtin_capabilities()).model_dump_json(), samples)
        == expected
    )


def test_transfer_plan_samples_every_model_rotor_state_and_view():
    plan = load_plan("transfer")
    actors = [actor for index in range(12) for actor in plan.sample_scenario(0, index).actors]
    drones = [actor for actor in actors if actor.kind == "drone"]
    model_names = {model.name for model in get_builtin_capabilities().models}
    assert model_names - {actor.model for actor in actors} == {"insect"}  # which only clips need
    assert {drone.rotors for drone in drones} == {"blurred", "hidden", "stopped"}
    assert {None, 0, 90} <= {drone.view_deg for drone in drones}
    assert {actor.kind for actor in actors if actor.path.kind == "rest"} == {"bird"}


def test_rotor_fractions_above_one_are_rejected():
    with pytest.raises(StudioError, match="must not exceed 1"):
        parse_plan("[drones]\nhidden_rotors_share = 0.7\nstopped_rotors_share = 0.7", "plan")


def test_custom_entry_with_a_by_name_only_name_keeps_its_order(tmp_path):
    entry = 'size_m=1\nrotors=4\nrotor_radius=0.1\nbody=[0.2, 0.2, 0.1]\nframe="hub"\ncolours="#202020"'
    (tmp_path / "catalogue").mkdir()
    (tmp_path / "catalogue" / "drones.toml").write_text(f"[first]\n{entry}\n[toy-quad]\n{entry}")
    models = load_plan().drones.get_models(load_catalogue(tmp_path).build_capabilities())
    assert [model.name for model in models[15:]] == ["first", "toy-quad"]


def test_hidden_rotors_have_no_blades_and_stopped_rotors_are_opaque_and_fixed():
    blurred_mesh, hidden_mesh, stopped_mesh = (
        build_actor_meshes(load_bundled_catalogue(), make_actor("drone", "toy-quad", rotors=state), 0.002)[0]
        for state in ("blurred", "hidden", "stopped")
    )
    assert (
        len(hidden_mesh.mesh.faces)
        == blurred_mesh.opaque_face_count
        < len(blurred_mesh.mesh.faces)
        == stopped_mesh.opaque_face_count
    )
    assert not stopped_mesh.mesh.vertices[:, AXIS].any()


@pytest.mark.parametrize("view_deg", [90, 45, 0, -50])
def test_rig_sees_a_tilted_actor_from_its_view_angle(view_deg):
    [instance] = instantiate_actor(make_actor("drone", "toy-quad", view_deg=view_deg, gusts=0))
    assert get_view_deg(instance.pose) == pytest.approx(view_deg, abs=0.01)


def test_swimming_bird_is_cut_at_the_waterline_and_never_seen_from_below():
    actors = [make_actor("bird", "duck", seed, "rest", view_deg=20) for seed in range(12)]
    states = set()
    for actor in actors:
        resting_meshes = build_resting_bird_meshes(load_bundled_catalogue(), actor)
        heights = resting_meshes.postures[0].mesh.positions[:, 2]
        states.add(resting_meshes.is_swimming)
        assert (np.mean(heights == 0) > 0.03) == resting_meshes.is_swimming
        assert (get_view_deg(instantiate_actor(actor)[-1].pose) < 0) == resting_meshes.is_swimming
        assert (instantiate_actor(actor, NO_PERCHES)[-1].pose.position[2] == 0) == resting_meshes.is_swimming
    assert states == {True, False}


def test_resting_bird_has_one_box_that_excludes_its_perch(pipeline):
    support_count = 0
    for seed, model in enumerate(["sparrow", "crow", "owl", "heron", "stork", "eagle"]):
        actor = make_actor("bird", model, seed, "rest", relative=True)
        [frame] = pipeline.capture_frames(SCENARIO.replace(actors=[actor]), 0, [0])
        *supports, bird = pipeline.simulator.actor_meshes.get_instances(
            SCENARIO.replace(actors=[actor]).compute_state(0)
        )
        points = bird.actor_mesh.mesh.positions @ bird.pose.rotation.T + bird.pose.position
        pixels = np.array([SCENARIO.rig.project_point(0, point)[:2] for point in points])
        [box] = frame.boxes
        assert box.class_id == BIRD
        assert box.corners == pytest.approx((*pixels.min(axis=0), *pixels.max(axis=0)), abs=2)
        support_count += len(supports)
    assert support_count


@pytest.mark.parametrize("model", ["helicopter", *STATIC_DISTRACTORS])
def test_distractor_is_visible_and_unlabelled(pipeline, model):
    [frame] = pipeline.capture_frames(SCENARIO.replace(actors=[make_actor("distractor", model)]), 0, [0])
    [patch] = frame.view.masks
    assert cv2.countNonZero(patch.visible.view(np.uint8)) > 30 * patch.scale**2
    assert not frame.boxes
