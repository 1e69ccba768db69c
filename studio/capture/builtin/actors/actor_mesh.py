"""Builds each actor's meshes, and computes its joint angles at a given time."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from studio.capture.assets.catalogue import Catalogue
from studio.capture.assets.entries import BirdModel
from studio.capture.builtin.actors.birds import (
    WING_ANGLE_RANGE_RAD,
    build_flying_bird,
    build_perched_bird,
    compute_wing_angles,
)
from studio.capture.builtin.actors.distractors import HELICOPTER_ROTOR_SPEED_RAD_S, build_distractor_mesh
from studio.capture.builtin.actors.drones import build_drone_mesh
from studio.capture.builtin.actors.plumage import sample_plumage
from studio.capture.builtin.actors.postures import build_posture, build_reflection
from studio.capture.builtin.actors.randomization import randomize_bird_model
from studio.capture.builtin.actors.rotors import ROTOR_SPEED_RAD_S
from studio.capture.builtin.actors.vegetation import build_perch
from studio.capture.builtin.mesh import AXIS, PIVOT, TRANSPARENCY, FloatArray, Mesh, cross, norm, normalize
from studio.capture.scene.actors import Actor, Pose

MAX_HIGH_DETAIL_FLOCK_SIZE = 10  # larger flocks use the low-detail mesh
POSTURE_COUNT = 3
SUPPORT_PROBABILITY = 0.6  # that a resting bird gets a perch or a reflection


class ActorMesh:
    """An actor's mesh, sorted with opaque faces first, and its bounding box over all `joint_angles`."""

    def __init__(self, mesh: Mesh, joint_angles: FloatArray) -> None:
        is_translucent = mesh.vertices[mesh.faces[:, 0], TRANSPARENCY.start] > 0
        self.mesh = Mesh(mesh.vertices, mesh.faces[np.argsort(is_translucent, kind="stable")])
        self.opaque_face_count = int(np.count_nonzero(~is_translucent))
        self.bounding_corners = np.array(list(product(*_compute_swept_bounds(mesh, joint_angles).T)))
        self.bounding_radius = norm(self.bounding_corners).max()


def build_actor_meshes(catalogue: Catalogue, actor: Actor, exposure_s: float) -> list[ActorMesh]:
    """Return the flying mesh of `actor`, followed by its perched mesh if its path is `perch`."""
    if actor.actor_class == "drone":
        return [ActorMesh(build_drone_mesh(catalogue, actor, exposure_s), np.linspace(0, np.pi, 9))]
    if actor.actor_class == "distractor":
        mesh = build_distractor_mesh(actor.model, actor.seed, is_animated=actor.flight is not None)
        return [ActorMesh(mesh, np.linspace(0, 2 * np.pi, 17) if actor.flight else np.zeros(1))]
    model = _get_bird_model(catalogue, actor)
    actor_meshes = [
        ActorMesh(
            build_flying_bird(model, actor.seed, is_low_detail=actor.members > MAX_HIGH_DETAIL_FLOCK_SIZE),
            np.linspace(*WING_ANGLE_RANGE_RAD, 7),
        )
    ]
    if actor.path.kind == "perch":
        actor_meshes.append(ActorMesh(build_perched_bird(model, actor.seed), np.zeros(1)))
    return actor_meshes


@dataclass(frozen=True)
class RestingBirdMeshes:
    """The meshes of one resting bird.

    `supports` holds unlabelled meshes: nothing, one perch, or one water reflection for each of `postures`.
    """

    postures: list[ActorMesh]
    supports: list[ActorMesh]
    is_swimming: bool


def build_resting_bird_meshes(catalogue: Catalogue, actor: Actor) -> RestingBirdMeshes:
    model, rng = _get_bird_model(catalogue, actor), np.random.default_rng([actor.seed, 2])
    is_swimming, plumage = rng.random() < model.swim_share, sample_plumage(model, rng, actor.relative)
    postures = [build_posture(model, plumage, rng, is_swimming) for _ in range(POSTURE_COUNT)]
    supports = []
    if rng.random() < SUPPORT_PROBABILITY:
        if is_swimming:
            supports = [build_reflection(posture) for posture in postures]
        else:
            supports = [build_perch(rng).apply_transform(scale=model.size_m * model.length)]
    posture_meshes, support_meshes = (
        [ActorMesh(mesh, np.zeros(1)) for mesh in meshes] for meshes in (postures, supports)
    )
    return RestingBirdMeshes(posture_meshes, support_meshes, is_swimming)


def _get_bird_model(catalogue: Catalogue, actor: Actor) -> BirdModel:
    model = catalogue.birds[actor.model]
    return randomize_bird_model(model, np.random.default_rng([actor.seed, 1])) if actor.relative else model


def compute_joint_angles(catalogue: Catalogue, pose: Pose, time_s: float) -> FloatArray:
    """Return the rotor or wing angle at `time_s`, in radians, of each member of `pose.actor`."""
    actor = pose.actor
    member_times = time_s + actor.seed % 1000 / 97 + 0.377 * np.arange(actor.members or 1)
    if actor.actor_class == "distractor":
        return member_times * HELICOPTER_ROTOR_SPEED_RAD_S % (2 * np.pi)
    if actor.actor_class == "drone":
        return member_times * ROTOR_SPEED_RAD_S % (2 * np.pi)
    if actor.flight:
        return actor.flight.get_wing_angles(time_s, len(member_times))
    return compute_wing_angles(catalogue.birds[actor.model], member_times, pose.velocity)


def _compute_swept_bounds(mesh: Mesh, angles: FloatArray) -> FloatArray:
    """Return the min and max corners of a box that contains `mesh` at all joint `angles`, plus 2 %."""
    hinged_vertices = mesh.vertices[mesh.vertices[:, AXIS].any(axis=1)]
    pivots, axes = hinged_vertices[:, PIVOT], hinged_vertices[:, AXIS]
    offsets = hinged_vertices[:, :3] - pivots
    directions = normalize(axes)
    vertex_angles = (angles[:, None] * norm(axes))[..., None]
    axial_offsets = directions * (offsets * directions).sum(axis=1, keepdims=True)
    swept_points = (
        pivots
        + axial_offsets
        + (offsets - axial_offsets) * np.cos(vertex_angles)
        + cross(directions, offsets) * np.sin(vertex_angles)
    )
    points = np.concatenate([swept_points.reshape(-1, 3), mesh.positions])
    return 1.02 * np.array([points.min(axis=0), points.max(axis=0)])
