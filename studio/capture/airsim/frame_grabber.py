"""Moves actors to their poses and fetches validated camera views over one AirSim connection."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from itertools import product

import numpy as np

from studio.capture.airsim.calibration import Calibration
from studio.capture.airsim.client import AirSimClient, RetryableError
from studio.capture.airsim.coordinates import is_same_pose, to_level_pose
from studio.capture.airsim.dialects import DEPTH_PLANAR, SCENE, SEGMENTATION
from studio.capture.airsim.frame_validation import (
    STALE_IMAGE,
    Observation,
    find_unsegmented_actors,
    validate_view,
)
from studio.capture.airsim.images import MAX_FETCH_ATTEMPTS, fetch_after_warmup, fetch_images
from studio.capture.airsim.level_controller import LevelController
from studio.capture.airsim.masks import ActorBinding, find_patches, pack_colours
from studio.capture.airsim.object_pool import SceneObject, SceneObjectPool
from studio.capture.airsim.occlusion import DepthTest
from studio.capture.airsim.settings import format_camera_name
from studio.capture.airsim.setup import AirSimSetup
from studio.capture.rendering.simulator import MaskPatch, View
from studio.capture.scene.layered_image import LayeredImage
from studio.capture.scene.rig import Rig
from studio.capture.scene.scenario import RigPlacement, Scenario, SceneState
from studio.capture.scene.site_survey import DepthImage
from studio.dataset.media.images import ImageArray

ANIMATION_STEP_S = 0.04  # unpaused time between frames, for animations and particles
PROBE_DISTANCE_M = 2
_WRONG_CAMERA_POSE = "its cameras are not at their requested poses"


class FrameGrabber:
    def __init__(
        self,
        client: AirSimClient,
        level_controller: LevelController,
        pool: SceneObjectPool,
        setup: AirSimSetup,
    ) -> None:
        self._client, self._level_controller, self._pool = client, level_controller, pool
        self._model_roles = setup.get_model_roles()
        self._calibration: Calibration | None = None
        self._calibrated_at: tuple[RigPlacement, Rig] | None = None
        self._last_valid: dict[int, Observation] = {}  # by camera, since the last change of scene
        self._background_depths: dict[str, DepthImage] = {}  # by camera name, likewise
        self._unsegmented: set[tuple[str, int]] = set()
        self._preview_count = 0

    def get_mask_colours(self) -> dict[str, str]:
        return {
            f"{scene_object.role.name} ({scene_object.name})": f"#{scene_object.colour & 0xFFFFFF:06x}"
            for scene_object in self._pool.objects
            if scene_object.colour
        }

    def grab_preview(
        self, scenario: Scenario, state: SceneState, cameras: Sequence[int], width: int
    ) -> list[View]:
        """Move the actors to `state` and return unvalidated preview views.

        Return a low-resolution view for each of `cameras` if the simulator has preview cameras and either
        several cameras are requested or `width` is at most the preview width. Otherwise return one full-size
        view, cycling through `cameras` on successive calls.
        """
        bindings = self._prepare_scene(scenario, state, is_recording=False)
        preview_size = self._level_controller.preview_size
        use_preview_cameras = preview_size is not None and (len(cameras) > 1 or width <= preview_size[0])
        self._last_valid.clear()
        self._preview_count += 1
        selected_cameras = cameras if use_preview_cameras else [cameras[self._preview_count % len(cameras)]]
        self._pose_actors(scenario, bindings)
        return [
            view
            for view, _ in self._fetch_views(scenario.rig, bindings, selected_cameras, use_preview_cameras)
        ]

    def grab_views(self, scenario: Scenario, state: SceneState, cameras: Sequence[int]) -> list[View]:
        """Move the actors to `state` and return a validated full-size view for each of `cameras`.

        Raise `RetryableError` if a view stays invalid or an object's mask colour has changed.
        """
        rig, bindings = scenario.rig, self._prepare_scene(scenario, state, is_recording=True)
        if new_cameras := [camera for camera in cameras if camera not in self._last_valid]:
            # The empty scene is the reference for detecting a stale first view.
            self._pool.set_poses({})
            self._fetch_background_depths(rig, new_cameras)
            for camera, pixels in zip(new_cameras, self._fetch_scene_images(rig, new_cameras), strict=True):
                self._last_valid[camera] = Observation(View(camera, LayeredImage(pixels), ()), {})
        self._pose_actors(scenario, bindings)
        observations = self._fetch_valid_views(scenario, bindings, cameras)

        def find_unsegmented() -> dict[tuple[str, int], ActorBinding]:
            return {
                (binding.pose.actor.name, camera): binding
                for camera, observation in observations.items()
                for binding in find_unsegmented_actors(observation, bindings, rig)
            }

        # A missing mask usually means occlusion. Verify the calibration, then fetch again.
        if newly_unsegmented := {
            key: binding for key, binding in find_unsegmented().items() if key not in self._unsegmented
        }:
            assert self._calibration
            for scene_object in {binding.objects[0] for binding in newly_unsegmented.values()}:
                if not self._calibration.verify_colour(scene_object):
                    raise RetryableError(
                        f"In AirSim's mask, '{scene_object.role.name}' has vanished or changed its colour."
                    )
            affected_cameras = sorted({camera for _, camera in newly_unsegmented})
            self._restore_poses(scenario, bindings, sorted({0, *affected_cameras}))
            observations |= self._fetch_valid_views(scenario, bindings, affected_cameras)
        self._unsegmented = set(find_unsegmented())
        self._last_valid |= observations
        return [observations[camera].view for camera in cameras]

    def _fetch_valid_views(
        self, scenario: Scenario, bindings: Sequence[ActorBinding], cameras: Sequence[int]
    ) -> dict[int, Observation]:
        """Fetch the views of `cameras` and return their observations by camera index.

        All views are fetched again while any fails validation. Raise `RetryableError` after
        `MAX_FETCH_ATTEMPTS` attempts.
        """
        rig, live_cameras = scenario.rig, set[int]()
        for attempt in range(MAX_FETCH_ATTEMPTS):
            observations, faults = {}, {}
            for view, has_expected_pose in self._fetch_views(rig, bindings, cameras):
                observation = observations[view.camera] = Observation.from_view(view, bindings, rig)
                fault = (
                    validate_view(observation, self._last_valid[view.camera], bindings, rig)
                    if has_expected_pose
                    else _WRONG_CAMERA_POSE
                )
                if fault and not (fault == STALE_IMAGE and view.camera in live_cameras):
                    faults[view.camera] = fault
            if not faults:
                return observations
            if attempt == 1 and (
                stale_cameras := [camera for camera, fault in faults.items() if fault == STALE_IMAGE]
            ):
                # The camera is frozen or fog hides the actors. Fog cannot hide a close probe.
                live_cameras = {
                    camera
                    for camera in stale_cameras
                    if self._is_camera_live(bindings[0].objects[0], scenario, observations[camera].view)
                }
                self._restore_poses(scenario, bindings, cameras)
        camera, fault = next(iter(faults.items()))
        raise RetryableError(
            f"AirSim at {self._client.address} gives no usable image for cam{camera}: {fault}."
        )

    def _is_camera_live(self, scene_object: SceneObject, scenario: Scenario, view: View) -> bool:
        rig = scenario.rig
        position = rig.position + PROBE_DISTANCE_M * rig.get_camera_axes(view.camera)[2]
        self._pool.set_poses({scene_object: to_level_pose(scenario.site.spot or RigPlacement(), position)})
        return not np.array_equal(self._fetch_scene_images(rig, [view.camera])[0], view.image.base)

    def _fetch_scene_images(self, rig: Rig, cameras: Sequence[int]) -> list[ImageArray]:
        return fetch_after_warmup(
            self._client, [(format_camera_name(camera), SCENE) for camera in cameras], (rig.width, rig.height)
        )

    def _fetch_background_depths(self, rig: Rig, cameras: Sequence[int]) -> None:
        """Fetch and cache the depth image of the empty scene for each of `cameras` (Cosys-AirSim only).

        The caller must first move every pool object to `PARKED_POSE`.
        """
        if self._client.dialect.is_cosys:
            names = [format_camera_name(camera) for camera in cameras]
            requests = [(name, DEPTH_PLANAR) for name in names]
            depths = fetch_after_warmup(self._client, requests, (rig.width, rig.height))
            self._background_depths.update(zip(names, depths, strict=True))

    def _restore_poses(
        self, scenario: Scenario, bindings: Sequence[ActorBinding], cameras: Sequence[int]
    ) -> None:
        self._pose_actors(scenario, bindings)
        self._fetch_views(scenario.rig, bindings, cameras)  # may still show the probe

    def _fetch_views(
        self, rig: Rig, bindings: Sequence[ActorBinding], cameras: Sequence[int], is_preview: bool = False
    ) -> list[tuple[View, bool]]:
        """Fetch the images of `cameras` in one RPC call, and return a `(view, has_expected_pose)` for each.

        `has_expected_pose` is whether every image of the view reports the camera pose that the level
        controller recorded. `is_preview` selects the low-resolution preview cameras.
        """
        names = [format_camera_name(camera, is_preview) for camera in cameras]
        size = (self._level_controller.preview_size if is_preview else None) or (rig.width, rig.height)
        image_types = (SCENE, SEGMENTATION, *[DEPTH_PLANAR] * self._client.dialect.is_cosys)
        images = iter(fetch_images(self._client, list(product(names, image_types)), size))
        results = []
        for camera, name in zip(cameras, names, strict=True):
            responses = {image_type: next(images) for image_type in image_types}
            layers = LayeredImage(responses[SCENE].pixels)
            patches = find_patches(pack_colours(responses[SEGMENTATION].pixels), bindings, rig, camera)
            if depth := responses.get(DEPTH_PLANAR):
                depth_test = DepthTest(layers.rect, depth.pixels, self._background_depths.get(name))
                patches = _remove_occluded_pixels(patches, depth_test, bindings, rig, camera)
            view = View(camera, layers, patches, json.dumps(astuple(responses[SCENE].camera_pose)))
            expected_pose = self._level_controller.camera_poses[name]
            results.append(
                (view, all(is_same_pose(image.camera_pose, expected_pose) for image in responses.values()))
            )
        return results

    def _prepare_scene(self, scenario: Scenario, state: SceneState, is_recording: bool) -> list[ActorBinding]:
        placement, rig, conditions = scenario.site.spot or RigPlacement(), scenario.rig, scenario.conditions
        has_scene_changed = self._level_controller.place_rig(placement, rig)
        has_scene_changed |= self._level_controller.set_conditions(conditions)
        bindings = self._bind_actors(state)
        objects = [scene_object for binding in bindings for scene_object in binding.objects]
        needs_calibration = any(scene_object.colour is None for scene_object in objects)
        if self._calibration is None:
            self._calibration = Calibration(self._client, self._pool, placement, rig)
            self._calibrated_at = placement, rig
        elif self._calibrated_at != (placement, rig) and (is_recording or needs_calibration):
            self._calibration.update_baseline(placement, rig)
            self._calibrated_at = placement, rig
        for scene_object in objects:
            if scene_object.colour is None:
                self._calibration.measure_object(scene_object)
                has_scene_changed = True
        if has_scene_changed:
            self._last_valid.clear()
            self._background_depths.clear()
        if conditions.snow or conditions.rain or any(scene_object.role.placed for scene_object in objects):
            self._level_controller.run_simulation(ANIMATION_STEP_S)
            self._pool.invalidate_poses()
        return bindings

    def _bind_actors(self, state: SceneState) -> list[ActorBinding]:
        bindings: list[ActorBinding] = []
        for pose in state.poses:
            in_use = [scene_object for binding in bindings for scene_object in binding.objects]
            acquired_objects = [
                self._pool.acquire_object(role, in_use) for role in self._model_roles[pose.actor.model]
            ]
            objects: list[SceneObject] = [scene_object for scene_object in acquired_objects if scene_object]
            if len(objects) == len(acquired_objects):
                bindings.append(ActorBinding(pose, objects))
        return bindings

    def _pose_actors(self, scenario: Scenario, bindings: Sequence[ActorBinding]) -> None:
        poses = {}
        for binding in bindings:
            position, rotation = binding.pose.position, binding.pose.rotation
            for scene_object in binding.objects:
                object_position = position - rotation[:, 2] * scene_object.role.vertical_offset_m
                poses[scene_object] = to_level_pose(
                    scenario.site.spot or RigPlacement(), object_position, rotation
                )
        self._pool.set_poses(poses)


def _remove_occluded_pixels(
    patches: Sequence[MaskPatch],
    depth_test: DepthTest,
    bindings: Sequence[ActorBinding],
    rig: Rig,
    camera: int,
) -> list[MaskPatch]:
    max_radii_m = {binding.pose.actor.name: binding.max_radius_m for binding in bindings}
    clipped_patches = (
        depth_test.clip_patch(
            patch, rig.project_point(camera, patch.pose.position)[2], max_radii_m[patch.pose.actor.name]
        )
        for patch in patches
    )
    return [patch for patch in clipped_patches if patch]
