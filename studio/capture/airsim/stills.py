"""Fetches a level's still images and depth for one rig pose, with the light and fog measured in them."""

import json
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.airsim.atmosphere import Fog, create_sample_grid, fit_fog, measure_light
from studio.capture.airsim.client import AirSimClient, RetryableError
from studio.capture.airsim.coordinates import is_same_pose
from studio.capture.airsim.dialects import SCENE
from studio.capture.airsim.images import ImageResponse, fetch_depth, fetch_images, is_black
from studio.capture.airsim.level_connection import LevelConnection
from studio.capture.airsim.level_controller import LevelController
from studio.capture.airsim.object_pool import PARKED_POSE, destroy_spawned_objects
from studio.capture.airsim.settings import build_settings_error, format_camera_name
from studio.capture.airsim.sun import LevelSun
from studio.capture.builtin.gl import Uniforms
from studio.capture.rendering.simulator import Notice, NoticeCallback
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.rig import Rig
from studio.capture.scene.scenario import RigPlacement
from studio.capture.scene.site_survey import DepthImage
from studio.dataset.media.images import ImageArray
from studio.errors import StudioError

MAX_SETTLING_FETCHES = 8
MAX_SETTLED_CHANGE = 2  # grey levels: the mean absolute difference between two thumbnails
_THUMBNAIL_SIZE = 8, 6
_MIN_DAYLIGHT_ELEVATION_SINE = 0.1
_PROBE_FOG = 0.5


@dataclass(frozen=True)
class StillRequest:
    """Everything that a level's images depend on. `is_small` selects the preview cameras."""

    placement: RigPlacement
    rig: Rig
    hour: float
    fog: float
    is_small: bool


@dataclass(frozen=True, eq=False)
class Stills:
    """The image, planar depth and reported pose of each camera, without actors.

    `fog` is the fog in `images`, or None if the level has rendered none.
    """

    request: StillRequest
    images: list[ImageArray]
    depths: list[DepthImage]
    camera_poses: list[str]
    light_uniforms: Uniforms
    fog: Fog | None


@dataclass(frozen=True)
class _LevelFeatures:
    """The reason for each `Conditions` field that has no effect in a level, and the level's sun."""

    unsupported_conditions: dict[str, str]
    sun: LevelSun


class StillFetcher:
    """Fetches `Stills` in actions of `connection`, with the placed actors `hidden_actors` out of view."""

    def __init__(
        self, notify: NoticeCallback, connection: LevelConnection, hidden_actors: tuple[str, ...]
    ) -> None:
        self._notify, self._connection, self._hidden_actors = notify, connection, hidden_actors
        self._features_by_level: dict[str, _LevelFeatures] = {}
        self._previous_stills: Stills | None = None

    def get_unsupported_conditions(self, level: str) -> dict[str, str]:
        features = self._features_by_level.get(level)
        return features.unsupported_conditions if features else {}

    def normalize_request(self, request: StillRequest) -> StillRequest:
        """Return `request` with defaults for the conditions that are known to have no effect."""
        names = self.get_unsupported_conditions(request.placement.level)
        return replace(request, **{name: getattr(Conditions(), name) for name in names})

    def fetch_stills(self, request: StillRequest, client: AirSimClient) -> Stills:
        placement, rig = request.placement, request.rig
        controller = self._connection.create_controller(client, rig)
        if problems := controller.settings.find_depth_problems(rig):
            raise build_settings_error(client.address, problems)
        destroy_spawned_objects(client)  # an interrupted capture leaves unlabelled targets
        controller.place_rig(placement, rig)
        if placement.level not in self._features_by_level:
            self._features_by_level[placement.level] = self._probe_level(client, controller, rig)
        request = self.normalize_request(request)

        controller.set_conditions(Conditions(hour=request.hour))
        sun_direction = self._features_by_level[placement.level].sun.get_direction(
            client, placement, request.hour
        )
        fetch_views = partial(
            self._fetch_settled_images,
            client,
            controller,
            rig,
            sun_direction[2] > _MIN_DAYLIGHT_ELEVATION_SINE,
        )
        clear_images = responses = fetch_views(controller.preview_size)
        if request.fog:
            controller.set_conditions(Conditions(hour=request.hour, fog=request.fog))
            responses = fetch_views(controller.preview_size)
        if controller.preview_size and not request.is_small:
            responses = fetch_views(None, responses)
        images = [response.pixels for response in responses]
        depths = self._get_depths(client, controller, request, images)

        grids = [
            create_sample_grid(rig, camera, clear_images[camera].pixels, images[camera], depths[camera])
            for camera in range(rig.cameras)
        ]
        self._previous_stills = Stills(
            request,
            images,
            depths,
            [json.dumps(astuple(response.camera_pose)) for response in responses],
            measure_light(grids, sun_direction),
            fit_fog(grids, request.fog) if request.fog else None,
        )
        return self._previous_stills

    def _probe_level(self, client: AirSimClient, controller: LevelController, rig: Rig) -> _LevelFeatures:
        self._notify(Notice("setting up AirSim", is_transient=True))
        reasons_by_condition = controller.detect_unsupported_conditions(rig, {"fog": _PROBE_FOG})
        if reason := reasons_by_condition.get("hour"):
            self._notify(Notice(reason))
        sun = LevelSun.find(client, controller, is_movable=not reason)
        return _LevelFeatures(reasons_by_condition, sun)

    def _fetch_settled_images(
        self,
        client: AirSimClient,
        controller: LevelController,
        rig: Rig,
        is_daylight: bool,
        preview_size: tuple[int, int] | None,
        references: Sequence[ImageResponse] = (),
    ) -> list[ImageResponse]:
        """Fetch every camera's image until it matches the previous one, then pause the level.

        A camera renders only on request, so its auto-exposure advances by one frame per fetch. `preview_size`
        selects the preview cameras. Their settled images, as `references`, let a first fetch be accepted.
        """
        names = [format_camera_name(camera, bool(preview_size)) for camera in range(rig.cameras)]

        def fetch_scenes() -> list[ImageResponse]:
            size = preview_size or (rig.width, rig.height)
            return fetch_images(client, [(name, SCENE) for name in names], size)

        client.call("simPause", False)
        previous_thumbnails = _create_thumbnails(references) if references else np.inf
        for _ in range(MAX_SETTLING_FETCHES):
            thumbnails = _create_thumbnails(responses := fetch_scenes())
            change = np.abs(thumbnails - previous_thumbnails).mean(axis=(1, 2, 3)).max()
            has_black_image = is_daylight and any(is_black(response.pixels) for response in responses)
            if change <= MAX_SETTLED_CHANGE and not has_black_image:
                break
            previous_thumbnails = thumbnails
        client.call("simPause", True)
        if has_black_image:
            raise RetryableError(f"AirSim at {client.address} gives black images in daylight.")
        if self._hide_actors(client):
            responses = fetch_scenes()
        for name, response in zip(names, responses, strict=True):
            _require_camera_pose(client, controller, name, response)
        return responses

    def _hide_actors(self, client: AirSimClient) -> bool:
        """Move the level's own targets out of view, and return whether it has any.

        The level must be paused, since an actor's own logic may move it back.
        """
        for name in self._hidden_actors:
            if not math.isnan((pose := client.get_object_pose(name)).position[0]):
                self._connection.initial_poses.setdefault(name, pose)
                if not client.set_object_pose(name, PARKED_POSE):
                    self._notify(Notice(f"AirSim cannot move '{name}', so images may show it unlabelled."))
        return bool(self._connection.initial_poses)

    def _get_depths(
        self,
        client: AirSimClient,
        controller: LevelController,
        request: StillRequest,
        images: list[ImageArray],
    ) -> list[DepthImage]:
        """Return each camera's depth, which is fetched only if the pose differs from that of the last stills.

        Raise `RetryableError` if the depth has changed and `images` have not.
        """
        previous = self._previous_stills
        if previous and replace(previous.request, hour=request.hour, fog=request.fog) == request:
            return previous.depths
        is_preview = request.is_small and bool(controller.preview_size)
        depths = [  # one call each, since a reply holds a Python float per pixel
            _fetch_depth(client, controller, format_camera_name(camera, is_preview))
            for camera in range(request.rig.cameras)
        ]
        if max(depth.max() for depth in depths) <= 1:
            raise StudioError(
                f"AirSim at {client.address} reports no depth beyond 1 m. Either the rig is inside an object "
                "(correct the project's sites), or this build's DepthPlanar images are not in metres."
            )
        if (
            previous
            and all(map(np.array_equal, images, previous.images))
            and not all(map(np.array_equal, depths, previous.depths))
        ):
            raise RetryableError(f"AirSim at {client.address} repeats its images although the rig has moved.")
        return depths


def _fetch_depth(client: AirSimClient, controller: LevelController, name: str) -> DepthImage:
    response = fetch_depth(client, name)
    _require_camera_pose(client, controller, name, response)
    return response.pixels


def _create_thumbnails(responses: Sequence[ImageResponse]) -> NDArray[np.float32]:
    return np.array(
        [
            cv2.resize(response.pixels, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
            for response in responses
        ],
        np.float32,
    )


def _require_camera_pose(
    client: AirSimClient, controller: LevelController, name: str, response: ImageResponse
) -> None:
    if not is_same_pose(response.camera_pose, controller.camera_poses[name]):
        raise RetryableError(f"AirSim at {client.address} rendered {name} from another pose than requested.")
