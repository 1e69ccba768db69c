"""Generation of a simulator's settings.json for a rig, and validation of the running settings."""

import json
import math
import time
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import BaseModel, ValidationError

from studio.capture.airsim.address import DEFAULT_HOST, DEFAULT_PORT
from studio.capture.airsim.dialects import DEPTH_PLANAR, SCENE, SEGMENTATION, Dialect
from studio.capture.scene.conditions import LATITUDE_RAD
from studio.capture.scene.rig import CameraArray
from studio.errors import StudioError

SETTINGS_REMEDY = "Start the simulator with the settings.json from `simd3 airsim-settings`."
PREVIEW_WIDTH = 480
# Depth is sent as a list of floats, which is slow to decode, so wider images get it at down to half size.
_MAX_FULL_DEPTH_WIDTH = 960
_VIEWPORT = -1
_IMAGE_TYPE_NAMES = {SCENE: "scene images", SEGMENTATION: "masks"}


def format_camera_name(camera: int, preview: bool = False) -> str:
    return f"preview{camera}" if preview else f"cam{camera}"


def format_settings(dialect: Dialect, rig: CameraArray, port: int = DEFAULT_PORT) -> str:
    def get_size(width: int) -> dict[str, float]:
        return {"Width": width, "Height": round(rig.height * width / rig.width), "FOV_Degrees": rig.fov_deg}

    def build_capture_settings(width: int) -> dict[str, Any]:
        depth_width = max(min(width, _MAX_FULL_DEPTH_WIDTH), math.ceil(width / 2))
        effects = {"MotionBlurAmount": 0, "AutoExposureSpeed": 100}  # so that few frames are discarded
        return {
            "CaptureSettings": [
                # The viewport's blur and exposure are copied over those of every capture.
                {"ImageType": _VIEWPORT, "FOV_Degrees": rig.fov_deg, **effects},
                {"ImageType": SCENE, **get_size(width), **effects},
                {"ImageType": SEGMENTATION, **get_size(width)},
                {"ImageType": DEPTH_PLANAR, **get_size(depth_width)},
            ]
        }

    def build_pose(yaw: float = 0, pitch: float = 0) -> dict[str, float]:
        return {"X": 0, "Y": 0, "Z": 0, "Pitch": pitch, "Roll": 0, "Yaw": yaw}

    mounts = [
        build_pose(rig.get_bearing_deg(camera), rig.get_tilt_deg(camera)) for camera in range(rig.cameras)
    ]
    cameras = {format_camera_name(camera): mount for camera, mount in enumerate(mounts)}
    if rig.width > PREVIEW_WIDTH:
        cameras |= {
            format_camera_name(index, True): {**mount, **build_capture_settings(PREVIEW_WIDTH)}
            for index, mount in enumerate(mounts)
        }
    stencil_settings = {
        "InitMethod": "CommonObjectsRandomIDs",
        "MeshNamingMethod": "OwnerName",
        "OverrideExisting": True,
    }
    # The time of day is read in the host's zone, while the sun is computed for this longitude.
    hours_from_utc = -time.timezone / 3600
    settings = {
        "SettingsVersion": 2.0 if dialect.is_cosys else 1.2,
        "SimMode": "ComputerVision",
        "ViewMode": "NoDisplay",
        "LocalHostIp": DEFAULT_HOST,
        "ApiServerPort": port,
        "OriginGeopoint": {
            "Latitude": round(math.degrees(LATITUDE_RAD), 4),
            "Longitude": (15 * hours_from_utc + 180) % 360 - 180,
            "Altitude": 0,
        },
        **(
            {"InitialInstanceSegmentation": True}
            if dialect.is_cosys
            else {"SegmentationSettings": stencil_settings}
        ),
        "CameraDefaults": build_capture_settings(rig.width),
        "Vehicles": {"Rig": {"VehicleType": "ComputerVision", **build_pose(), "Cameras": cameras}},
    }
    return json.dumps(settings, indent=2) + "\n"


class _CaptureSettings(BaseModel):
    """One `CaptureSettings` entry, with AirSim's defaults."""

    ImageType: int = SCENE
    Width: int = 256
    Height: int = 144
    FOV_Degrees: float = 90


class CameraSettings(BaseModel):
    CaptureSettings: list[_CaptureSettings] = []
    X: float = 0
    Y: float = 0
    Z: float = 0
    Yaw: float = 0
    Pitch: float = 0
    Roll: float = 0


class _VehicleSettings(BaseModel):
    VehicleType: str = "ComputerVision"
    Cameras: dict[str, CameraSettings] = {}


class _SettingsFile(BaseModel):
    SimMode: str = ""
    InitialInstanceSegmentation: bool = True
    CameraDefaults: CameraSettings = CameraSettings()
    Vehicles: dict[str, _VehicleSettings] = {}


@dataclass(frozen=True)
class RunningSettings:
    """The settings.json that a simulator was started with.

    `vehicle` names the vehicle that has the camera cam0, and `cameras` holds that vehicle's cameras.
    """

    values: _SettingsFile
    vehicle: str
    cameras: dict[str, CameraSettings]

    @classmethod
    def parse(cls, text: str) -> "RunningSettings":
        try:
            values = _SettingsFile.model_validate_json(text.removeprefix("\ufeff") or "{}")
        except ValidationError as error:
            first_error = error.errors()[0]
            cause = ": ".join(filter(None, [".".join(map(str, first_error["loc"])), first_error["msg"]]))
            raise StudioError(
                f"The simulator's settings cannot be read ({cause}). {SETTINGS_REMEDY}"
            ) from error
        for name, vehicle in values.Vehicles.items():
            if format_camera_name(0) in vehicle.Cameras:
                return cls(values, name, vehicle.Cameras)
        return cls(values, "", {})

    def get_capture_format(self, camera: str, image_type: int) -> tuple[int, int, float]:
        """Return the width, height and field of view in degrees that `camera` uses for `image_type`.

        A camera's own `CaptureSettings` entry replaces the entire entry in `CameraDefaults`.
        """
        entries = [*self.values.CameraDefaults.CaptureSettings, *self.cameras[camera].CaptureSettings]
        entry = next(
            (candidate for candidate in reversed(entries) if candidate.ImageType == image_type),
            _CaptureSettings(),
        )
        return entry.Width, entry.Height, entry.FOV_Degrees

    def get_preview_size(self, rig: CameraArray) -> tuple[int, int] | None:
        """Return the (width, height) of the preview cameras of `rig`.

        Return None if a preview camera is missing, or if their scene images and masks differ in size.
        """
        names = [format_camera_name(camera, preview=True) for camera in range(rig.cameras)]
        if not set(names) <= set(self.cameras):
            return None
        sizes = {
            self.get_capture_format(name, image_type)[:2]
            for name in names
            for image_type in _IMAGE_TYPE_NAMES
        }
        return sizes.pop() if len(sizes) == 1 else None

    def find_depth_problems(self, rig: CameraArray) -> list[str]:
        """Return the reason that the depth images cannot occlude the studio's actors, or an empty list."""
        for camera, is_preview in product(range(rig.cameras), {False, bool(self.get_preview_size(rig))}):
            name = format_camera_name(camera, is_preview)
            width, height, _ = self.get_capture_format(name, DEPTH_PLANAR)
            image_width, image_height, _ = self.get_capture_format(name, SCENE)
            if 2 * width < image_width or (height + 1) * image_width < width * image_height:
                return [f"depth of {width}×{height} is too small for {name}'s {image_width}×{image_height}"]
        return []

    def find_problems(self, rig: CameraArray, needs_depth: bool = False) -> list[str]:
        messages = []
        if (mode := self.values.SimMode or "not set") != "ComputerVision":
            messages.append(f"SimMode is {mode}, not ComputerVision")
        vehicle_type = self.values.Vehicles.get(self.vehicle, _VehicleSettings()).VehicleType
        if vehicle_type.lower() != "computervision":  # ComputerVision mode does not create such a vehicle
            messages.append(f"the VehicleType of {self.vehicle} is {vehicle_type}, not ComputerVision")
        if not self.values.InitialInstanceSegmentation:
            messages.append("InitialInstanceSegmentation is false, so the mask is blank")
        names = [format_camera_name(camera) for camera in range(rig.cameras)]
        if missing_cameras := [name for name in names if name not in self.cameras]:
            messages.append(f"cameras are missing: {', '.join(missing_cameras)}")
        cameras_by_fault: dict[str, list[str]] = {}
        for name in (name for name in names if name in self.cameras):
            width, height, _ = self.get_capture_format(name, DEPTH_PLANAR)
            if needs_depth and (height + 1) * rig.width < width * rig.height:
                cameras_by_fault.setdefault(
                    f"depth images of {width}×{height} do not cover the view", []
                ).append(name)
            for image_type, type_name in _IMAGE_TYPE_NAMES.items():
                width, height, fov = self.get_capture_format(name, image_type)
                if (width, height) != (rig.width, rig.height):
                    cameras_by_fault.setdefault(
                        f"{type_name} have the size {width}×{height}, not {rig.width}×{rig.height}", []
                    ).append(name)
                if abs(fov - rig.fov_deg) > 0.1:
                    cameras_by_fault.setdefault(
                        f"{type_name} have a field of view of {fov:g}°, not {rig.fov_deg:g}°", []
                    ).append(name)
        return messages + [f"{fault} ({', '.join(cameras)})" for fault, cameras in cameras_by_fault.items()]


def build_settings_error(address: object, problems: list[str]) -> StudioError:
    return StudioError(
        f"AirSim at {address} does not match the rig: {'; '.join(problems)}.\n{SETTINGS_REMEDY}"
    )
