"""The level's objects that represent scenario actors: spawned assets and placed actors."""

import math
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from studio.capture.airsim.client import AirSimClient, ConnectionLostError, RetryableError
from studio.capture.airsim.dialects import VECTOR, NedPose
from studio.capture.airsim.setup import SPAWNED_PREFIX, Role
from studio.errors import StudioError

PARKED_POSE = NedPose((0.0, 0.0, 3000.0))  # 3 km underground, so smaller than a pixel
_CHILD_ACTOR_PATTERN = ".*_CAT(_.*)?"  # Unreal names a child actor after its child actor template
_MAX_CHILD_OFFSET_M = 100


@dataclass(eq=False)
class SceneObject:
    """An object in the level, spawned or placed, that represents `role`.

    `Calibration` sets `colour`, its packed colour in the segmentation mask, and `radius_m`, its extent from
    its origin.
    """

    role: Role
    name: str
    colour: int | None = None
    radius_m: float = math.inf
    pose: NedPose | None = PARKED_POSE
    child_actors: tuple[str, ...] = ()


class SceneObjectPool:
    """A pool of reusable `SceneObject` instances. Unused ones are kept out of view at `PARKED_POSE`.

    Objects are reused because spawning and destroying them is slow and can crash the simulator. The original
    pose of each placed actor is added to `initial_poses`, which persists across connections.
    """

    def __init__(
        self, client: AirSimClient, roles: Iterable[Role], initial_poses: dict[str, NedPose]
    ) -> None:
        self._client = client
        self._name_token = secrets.token_hex(3)  # reusing the name of a destroyed actor is unsafe
        self.objects: list[SceneObject] = []
        self.missing_actors: list[str] = []
        destroy_spawned_objects(client)  # an interrupted capture leaves unlabelled targets
        # Park every placed actor, since an unused one would also be an unlabelled target.
        for role in (role for role in roles if role.placed):
            initial_pose = client.get_object_pose(role.name)
            if math.isnan(initial_pose.position[0]):
                self.missing_actors.append(role.name)
            else:
                initial_poses.setdefault(role.name, initial_pose)
                self._register_object(role, role.name)
        self._find_child_actors()

    def acquire_object(self, role: Role, in_use: Iterable[SceneObject]) -> SceneObject | None:
        """Return an object for `role` that is not in `in_use`, spawning one if necessary.

        Return None if `role` is a placed actor that is in use or missing from the level.
        """
        scene_object = next(
            (candidate for candidate in self.objects if candidate.role == role and candidate not in in_use),
            None,
        )
        return scene_object if scene_object or role.placed else self._spawn_object(role)

    def set_poses(self, poses: dict[SceneObject, NedPose]) -> None:
        """Move each object in `poses` to its pose, and all other objects out of view to `PARKED_POSE`."""
        for scene_object in self.objects:
            if (pose := poses.get(scene_object, PARKED_POSE)) != scene_object.pose:
                if not self._client.set_object_pose(scene_object.name, pose):
                    raise RetryableError(
                        f"AirSim at {self._client.address} no longer moves {scene_object.role.name}."
                    )
                scene_object.pose = pose

    def invalidate_poses(self) -> None:
        """Clear the cached pose of each placed actor, so that the next `set_poses` sends it again.

        Call this after unpausing the level, because a placed actor's own logic may have moved it.
        """
        for scene_object in self.objects:
            if scene_object.role.placed:
                scene_object.pose = None

    def assign_segmentation_id(self, scene_object: SceneObject, id_index: int) -> None:
        """Set the segmentation id of `scene_object` and its child actors to an id derived from `id_index`.

        The server can accept an id without applying it, so the caller must verify the colour in a rendered
        mask.
        """
        client, actors = self._client, (scene_object.name, *scene_object.child_actors)
        if client.dialect.is_cosys:
            components = client.call("simListInstanceSegmentationObjects")
            names = [
                component for actor in actors for component in self._select_components(actor, components)
            ]
            segmentation_id = len(components) + 1000 + 7 * id_index  # lower ids belong to the scenery
        else:
            names, segmentation_id = list(actors), 1 + id_index % 254
        for name in names:
            client.call("simSetSegmentationObjectID", name, segmentation_id, False)

    def _select_components(self, actor: str, components: Iterable[str]) -> list[str]:
        similar_actors = self._client.call("simListSceneObjects", f".*{re.escape(actor)}.*")
        return [name for name in components if actor in name and _find_owner(name, similar_actors) == actor]

    def _find_child_actors(self) -> None:
        """Set `child_actors` of each pool object to the actors that move together with that object.

        Each object is moved in turn, because no RPC method lists an actor's children.
        """

        def select_near(pose: NedPose, actors: Iterable[str]) -> tuple[str, ...]:
            return tuple(
                actor
                for actor in actors
                if math.dist(self._client.get_object_pose(actor).position, pose.position)
                < _MAX_CHILD_OFFSET_M
            )

        if not self.objects:
            return
        parked_children = select_near(
            PARKED_POSE, self._client.call("simListSceneObjects", _CHILD_ACTOR_PATTERN)
        )
        probe_pose = NedPose((3.0 * _MAX_CHILD_OFFSET_M, 0.0, PARKED_POSE.position[2]))
        for scene_object in self.objects if parked_children else ():
            self.set_poses({scene_object: probe_pose})
            scene_object.child_actors = select_near(probe_pose, parked_children)
        self.set_poses({})

    def _spawn_object(self, role: Role) -> SceneObject:
        client = self._client
        if role.name not in client.call("simListAssets"):  # spawning an unknown one crashes the simulator
            raise StudioError(
                f"AirSim at {client.address} has no asset '{role.name}'. Correct the project's actors."
            )
        # The server renames a substring of an existing name; a fixed width and a suffix prevent that.
        requested_name = f"{SPAWNED_PREFIX}{self._name_token}_{len(self.objects):04d}x"
        scale = client.dialect.pack(VECTOR, [float(role.scale)] * 3)
        pose, has_physics, is_blueprint = client.dialect.pack_pose(PARKED_POSE), False, False
        try:
            name = client.call(
                "simSpawnObject", requested_name, role.name, pose, scale, has_physics, is_blueprint
            )
        except ConnectionLostError as error:
            raise StudioError(
                f"AirSim at {client.address} stopped while spawning '{role.name}'.\n"
                "Place it in the level instead, and choose the placed actor."
            ) from error
        return self._register_object(role, name)

    def _register_object(self, role: Role, name: str) -> SceneObject:
        # Two poses, because the actor may already be at one of them.
        for pose in (NedPose((10.0, 0.0, PARKED_POSE.position[2])), PARKED_POSE):
            self._client.set_object_pose(name, pose)
            if not math.dist(self._client.get_object_pose(name).position, pose.position) < 1:
                raise StudioError(
                    f"AirSim cannot move '{role.name}'. Set its mobility to Movable in the level."
                )
        self.objects.append(SceneObject(role, name))
        return self.objects[-1]


def destroy_spawned_objects(client: AirSimClient) -> None:
    for name in client.call("simListSceneObjects", f"{SPAWNED_PREFIX}[0-9a-f]{{6}}_[0-9]{{4}}x.*"):
        client.call("simDestroyObject", name)


def _find_owner(component: str, actors: Iterable[str]) -> str | None:
    """Return the longest name in `actors` that matches the ACTOR part of `component`, or None.

    Cosys-AirSim names a component `[MESH_INDEX_[ATTACH-PARENT_]]ACTOR[_NUMBER]`.
    """
    owners = (
        actor for actor in actors if re.fullmatch(rf"(.*_\d+_(.*_)?)?{re.escape(actor)}(_\d+)?", component)
    )
    return max(owners, key=len, default=None)
