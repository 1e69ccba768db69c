"""The meshes of a scenario's actors, and their instances at a given time."""

import math
from dataclasses import replace

import numpy as np

from studio.capture.assets.catalogue import Catalogue
from studio.capture.builtin.actors.actor_mesh import (
    MAX_HIGH_DETAIL_FLOCK_SIZE,
    ActorMesh,
    RestingBirdMeshes,
    build_actor_meshes,
    build_resting_bird_meshes,
    compute_joint_angles,
)
from studio.capture.builtin.actors.distractors import GROUND_DISTRACTOR_BUILDERS
from studio.capture.builtin.mesh import FloatArray
from studio.capture.builtin.sprites import MeshInstance
from studio.capture.scene.actors import Actor, Pose
from studio.capture.scene.perching import compute_perch_offsets
from studio.capture.scene.rig import build_rotation_matrix
from studio.capture.scene.scenario import Scenario, SceneState

GROUND_ALTITUDE_M = 1  # a bird that rests below this altitude is moved to the ground
MAX_SWIMMING_VIEW_DEG = -3  # a swimming bird is never seen from below the water
POSTURE_DURATION_S = 4


class ActorMeshSet:
    """Builds each actor's meshes once, and reuses them across consecutive scenarios."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._meshes_by_key: dict[object, list[ActorMesh]] = {}
        self._meshes_by_actor: dict[str, list[ActorMesh]] = {}
        self._perch_offsets: dict[str, FloatArray] = {}
        self._resting_meshes: dict[tuple[str, int, bool], RestingBirdMeshes] = {}
        self._camera_position: FloatArray = np.zeros(3)
        self._has_ground = False

    def load_scenario(self, scenario: Scenario, perches: FloatArray | None) -> list[ActorMesh]:
        """Build and return every mesh that the actors of `scenario` use.

        Perching birds are moved to the points in `perches`. If `perches` is None, they rest where their paths
        end.
        """
        exposure_s, cached_meshes = scenario.camera_model.exposure_s, self._meshes_by_key
        self._meshes_by_key, self._meshes_by_actor = {}, {}
        self._camera_position, self._has_ground = scenario.rig.position, perches is not None
        cached_resting_meshes, self._resting_meshes = self._resting_meshes, {}
        for actor in scenario.actors:
            if actor.path.kind == "rest":
                rest_key = _get_rest_key(actor)
                cached_resting_bird = cached_resting_meshes.get(rest_key)
                self._resting_meshes[rest_key] = cached_resting_bird or build_resting_bird_meshes(
                    self._catalogue, actor
                )
                continue
            key = (
                actor.model,
                actor.seed,
                actor.payload,
                actor.members > MAX_HIGH_DETAIL_FLOCK_SIZE,
                actor.relative,
                actor.path.kind == "perch",
                actor.rotors,
                actor.flight is not None,
                exposure_s,
            )
            actor_meshes = cached_meshes.get(key) or build_actor_meshes(self._catalogue, actor, exposure_s)
            self._meshes_by_key[key] = self._meshes_by_actor[actor.name] = actor_meshes
        self._perch_offsets = {} if perches is None else compute_perch_offsets(scenario.actors, perches)
        mesh_groups = [
            *self._meshes_by_key.values(),
            *(meshes.postures + meshes.supports for meshes in self._resting_meshes.values()),
        ]
        return [actor_mesh for actor_meshes in mesh_groups for actor_mesh in actor_meshes]

    def get_instances(self, state: SceneState) -> list[MeshInstance]:
        """Return the mesh instances of all actor poses in `state`."""
        instances = []
        for pose in state.poses:
            if pose.actor.path.kind == "rest":
                instances += self._instantiate_resting_bird(pose, state.time_s)
            else:
                instances.append(self._instantiate_actor(pose, state.time_s))
        return instances

    def _instantiate_resting_bird(self, pose: Pose, time_s: float) -> list[MeshInstance]:
        """Return the mesh instances of the resting bird in `pose` at `time_s`.

        The bird is last. Its unlabelled perch or reflection, if any, precedes it unless the bird is on the
        ground.
        """
        actor = pose.actor
        resting_meshes = self._resting_meshes[_get_rest_key(actor)]
        index = int(time_s // POSTURE_DURATION_S) % len(resting_meshes.postures)
        if self._has_ground and (resting_meshes.is_swimming or pose.position[2] < GROUND_ALTITUDE_M):
            parts = [(replace(pose, position=pose.position * (1, 1, 0)), resting_meshes.postures[index])]
        else:
            if actor.view_deg is not None:
                max_view_deg = MAX_SWIMMING_VIEW_DEG if resting_meshes.is_swimming else 90
                pose = _tilt_to_view(pose, self._camera_position, min(actor.view_deg, max_view_deg))
            parts = [(pose, resting_meshes.postures[index])]
            if resting_meshes.supports:
                support_pose = replace(pose, actor=actor.model_copy(update={"actor_class": "distractor"}))
                parts.insert(0, (support_pose, resting_meshes.supports[index % len(resting_meshes.supports)]))
        return [
            MeshInstance(part_pose, actor_mesh, np.array([[*part_pose.position, 0]]))
            for part_pose, actor_mesh in parts
        ]

    def _instantiate_actor(self, pose: Pose, time_s: float) -> MeshInstance:
        actor = pose.actor
        flying_mesh = self._meshes_by_actor[actor.name][0]
        actor_mesh = self._meshes_by_actor[actor.name][pose.resting]
        if actor.name in self._perch_offsets:
            # In flight the body must clear the perch; at rest the feet touch it.
            height_offset = 0.01 if pose.resting else 0.15 * flying_mesh.bounding_radius
            pose = replace(
                pose, position=pose.position + self._perch_offsets[actor.name] + (0, 0, height_offset)
            )
        if actor.model in GROUND_DISTRACTOR_BUILDERS:
            level_rotation = build_rotation_matrix(math.atan2(*pose.rotation[:2, 1]))
            pose = replace(pose, position=pose.position * (1, 1, 0), rotation=level_rotation)
        elif actor.view_deg is not None and actor.path.kind != "perch":
            pose = _tilt_to_view(pose, self._camera_position, actor.view_deg)
        centres = (
            pose.position + actor.compute_formation(time_s) @ pose.rotation.T
            if actor.members
            else pose.position[None]
        )
        return MeshInstance(
            pose, actor_mesh, np.column_stack([centres, compute_joint_angles(self._catalogue, pose, time_s)])
        )


def _get_rest_key(actor: Actor) -> tuple[str, int, bool]:
    return actor.model, actor.seed, actor.relative


def _tilt_to_view(pose: Pose, camera_position: FloatArray, view_deg: float) -> Pose:
    """Return `pose` tilted so that the camera sees it from the angle `view_deg`.

    The angle is between the actor's horizontal plane and the ray from `camera_position`.
    """
    east, north, up = pose.position - camera_position
    bearing, elevation = math.atan2(east, north), math.atan2(up, math.hypot(east, north))
    tilt_rotation = (
        build_rotation_matrix(bearing, elevation - math.radians(view_deg)) @ build_rotation_matrix(bearing).T
    )
    return replace(pose, rotation=tilt_rotation @ pose.rotation)
