"""Control of the running level's rig pose, weather and time of day."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from studio.capture.airsim.client import AirSimClient
from studio.capture.airsim.coordinates import get_camera_mount, get_configured_mount, to_level_pose
from studio.capture.airsim.dialects import SCENE, NedPose
from studio.capture.airsim.images import fetch_after_warmup
from studio.capture.airsim.settings import RunningSettings, build_settings_error, format_camera_name
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.rig import CameraArray, Rig
from studio.capture.scene.scenario import RigPlacement
from studio.dataset.media.images import ImageArray

SETTLE_S = 0.15  # the sun and particles move only while the game runs
UNCONTROLLABLE_CONDITIONS = dict.fromkeys(
    ("cloud", "sun_turn_deg", "sun_strength"),
    "AirSim has no control for cloud cover or the sun, other than the time of day.",
)
_WEATHER_PARAMETER_COUNT = 8
_RAIN, _SNOW, _FOG = 0, 2, 7
_DATE = "2025-03-20"  # an equinox, so that the sun is up from 6 to 18
_NO_WEATHER = "The weather has no effect in this level, so images are recorded as clear."
_NO_SUN = "The time of day has no effect in this level, which needs the engine's BP_Sky_Sphere and a sun."


@dataclass(frozen=True)
class LevelState:
    """The pause state, vehicle pose and camera `mounts` before a capture, which `restore` reapplies."""

    paused: bool
    vehicle: str
    vehicle_pose: NedPose
    mounts: dict[str, NedPose]
    refocused_cameras: set[str] = field(default_factory=set)  # whose field of view has changed since

    def restore(self, client: AirSimClient) -> None:
        client.call("simPause", self.paused)
        client.vehicle = self.vehicle
        client.set_vehicle_pose(self.vehicle_pose)
        _write_weather(client, {})
        client.call("simEnableWeather", False)
        client.call("simSetTimeOfDay", False, "", False, 1.0, 60.0, True)
        settings = RunningSettings.parse(client.call("getSettingsString"))  # it may have restarted
        for name in self.mounts.keys() & settings.cameras.keys():
            client.call_camera_method("simSetCameraPose", name, client.dialect.pack_pose(self.mounts[name]))
        for name in self.refocused_cameras & settings.cameras.keys():
            client.call_camera_method("simSetCameraFov", name, settings.get_capture_format(name, SCENE)[2])


class LevelController:
    """Sets the rig pose, weather, time of day and pause state of the running level.

    The constructor validates the simulator's settings against `rig`, and does not change the level.
    """

    def __init__(self, client: AirSimClient, rig: CameraArray) -> None:
        self._client = client
        self.settings = RunningSettings.parse(client.call("getSettingsString"))
        if problems := self.settings.find_problems(rig, needs_depth=client.dialect.is_cosys):
            raise build_settings_error(client.address, problems)
        client.vehicle = self.settings.vehicle
        self.preview_size = self.settings.get_preview_size(rig)
        self._camera_indices = {
            format_camera_name(camera, is_preview): camera
            for is_preview in ((False, True) if self.preview_size else (False,))
            for camera in range(rig.cameras)
        }
        vehicle = client.get_vehicle_pose()
        # Object poses are relative to the player start; the vehicle's is relative to its spawn point.
        self._vehicle_origin = np.nan_to_num(
            np.subtract(client.get_object_pose(client.vehicle).position, vehicle.position)
        )
        mounts = {name: get_configured_mount(self.settings.cameras[name]) for name in self._camera_indices}
        self.initial_state = LevelState(client.call("simIsPaused"), client.vehicle, vehicle, mounts)
        self.camera_poses: dict[str, NedPose] = {}
        self._placement: tuple[RigPlacement, Rig] | None = None
        self._conditions: Conditions | None = None
        self._unsupported_conditions: dict[str, str] = {}

    def place_rig(self, placement: RigPlacement, rig: Rig) -> bool:
        """Move the vehicle and cameras of `rig` to `placement`.

        Return True, or False without moving anything if both arguments equal those of the previous call.
        """
        if self._placement == (placement, rig):
            return False
        client = self._client
        self._move_vehicle(to_level_pose(placement, rig.position))
        for name, camera in self._camera_indices.items():
            if self._placement is None:
                client.call_camera_method("simSetCameraFov", name, float(rig.fov_deg))
            if self._placement is None or self._placement[1].tilt_deg != rig.tilt_deg:
                client.call_camera_method(
                    "simSetCameraPose", name, client.dialect.pack_pose(get_camera_mount(rig, camera))
                )
        self._wait_for_tick()  # a vehicle may reach its new pose only on the next tick
        self.camera_poses = {name: client.get_camera_info(name)[0] for name in self._camera_indices}
        self._placement = placement, rig
        return True

    def aim_camera(self, name: str, pose: NedPose, fov_deg: float) -> NedPose:
        """Give the camera `name` the level pose `pose` and `fov_deg`, and return the pose that it reports."""
        client, self._placement = self._client, None
        self.initial_state.refocused_cameras.add(name)
        client.call_camera_method("simSetCameraFov", name, float(fov_deg))
        client.call_camera_method("simSetCameraPose", name, client.dialect.pack_pose(NedPose((0, 0, 0))))
        return self._move_vehicle(pose)

    def _move_vehicle(self, level_pose: NedPose) -> NedPose:
        """Move the vehicle to `level_pose`, and return that pose relative to the vehicle's spawn point."""
        pose = NedPose(tuple(np.subtract(level_pose.position, self._vehicle_origin)), level_pose.orientation)
        self._client.set_vehicle_pose(pose)
        return pose

    def set_conditions(self, conditions: Conditions) -> bool:
        """Apply the weather and time of day of `conditions` to the level.

        Return True, or False if the same values were already applied.
        """
        # Keep unsupported conditions at their defaults, so that the images match their metadata.
        conditions = conditions.replace(
            **{name: getattr(Conditions(), name) for name in (*self._unsupported_conditions, "cloud")}
        )
        if self._conditions == conditions:
            return False
        self._client.call("simEnableWeather", True)  # values set while disabled are stored as 0
        _write_weather(self._client, {_RAIN: conditions.rain, _SNOW: conditions.snow, _FOG: conditions.fog})
        minutes = min(round(conditions.hour * 60), 24 * 60 - 1)
        timestamp = "{} {:02d}:{:02d}:00".format(_DATE, *divmod(minutes, 60))
        self._client.call("simSetTimeOfDay", True, timestamp, False, 0.0, 0.01, True)
        self._wait_for_tick()
        self._conditions = conditions
        return True

    def run_simulation(self, seconds: float, frame_count: int = 0) -> None:
        """Unpause the level, wait for `seconds` and then for `frame_count` engine frames, and pause it."""
        # The stepping calls throw, or return early, in ComputerVision mode.
        self._client.call("simPause", False)
        time.sleep(seconds)
        for _ in range(frame_count):  # an image request returns at the end of an engine frame
            self._client.get_images([(format_camera_name(0, bool(self.preview_size)), SCENE)])
        self._client.call("simPause", True)

    def _wait_for_tick(self) -> None:
        # A throttled editor may not tick at all within SETTLE_S. The ends of two frames enclose one tick.
        self.run_simulation(SETTLE_S, frame_count=2)

    def detect_unsupported_conditions(self, rig: Rig, weather: Mapping[str, float]) -> dict[str, str]:
        """Return a mapping from each `Conditions` field that has no effect in this level to the reason.

        The hour is probed, and the intensities in `weather` together. A non-empty result is confirmed by a
        second probe, because a stale image also shows no change.
        """
        self._unsupported_conditions = self._probe_conditions(rig, weather) and self._probe_conditions(
            rig, weather
        )
        return self._unsupported_conditions

    def _probe_conditions(self, rig: Rig, weather: Mapping[str, float]) -> dict[str, str]:
        """Return a mapping from each `Conditions` field that leaves cam0's image unchanged to the reason.

        Images are compared because the weather and time-of-day calls succeed even when they have no effect.
        """
        name = format_camera_name(0, bool(self.preview_size))
        size = self.preview_size or (rig.width, rig.height)

        def render_image(**conditions: float) -> ImageArray:
            self.set_conditions(Conditions(**conditions))
            return fetch_after_warmup(self._client, [(name, SCENE)], size)[0]

        def get_mean_difference(first: ImageArray, second: ImageArray) -> float:
            return cv2.norm(first, second, cv2.NORM_L1) / math.prod(first.shape)

        reference_image = render_image()
        self._wait_for_tick()
        noise_threshold = (
            2 * get_mean_difference(reference_image, render_image()) + 0.5
        )  # foliage and clouds move
        reasons_by_condition: dict[str, str] = {}
        if get_mean_difference(reference_image, render_image(**weather)) < noise_threshold:
            reasons_by_condition |= dict.fromkeys(weather, _NO_WEATHER)
        if get_mean_difference(reference_image, render_image(hour=19)) < noise_threshold:
            reasons_by_condition["hour"] = _NO_SUN
        return reasons_by_condition


def _write_weather(client: AirSimClient, intensities: dict[int, float]) -> None:
    for parameter in range(_WEATHER_PARAMETER_COUNT):  # all of them, since earlier values persist
        client.call("simSetWeatherParameter", parameter, float(intensities.get(parameter, 0)))
