"""The fake AirSim server's RPC methods, with each dialect's differences and injectable faults."""

import json
import math
import re
import time

import cv2
import numpy as np

from tests.standin import drawing, level
from tests.standin.wire import DIALECTS, encode_struct

NAN_POSE = ((math.nan,) * 3, (math.nan,) * 4)
_BUILT_IN_CAMERAS = ("0", "1", "2", "3", "4", "fpv", "front_center")

# Each fault happens as many times as `faults[name]` says; math.inf makes it permanent.
FAULTS = {
    "empty_image": "an image is 0×0",
    "filler_byte": "an image is one byte",
    "missing_image": "the reply is an image short",
    "black": "the scene images are black",
    "dark_after_change": "the first scene images after a change of light are nearly black",
    "hang": "simGetImages never answers, while other calls do",
    "crash": "the simulator ends during simGetImages",
    "drop": "the connection is cut during simGetImages",
    "old_scene": "each scene image is that of the call before",
    "old_mask": "each mask is that of the call before",
    "frozen": "scenes and masks repeat",
    "frozen_scene": "scene images repeat while masks move on",
    "wrong_pose": "the reply comes from a camera that is elsewhere",
    "blank_mask": "the masks are black",
    "noisy_mask": "the masks have noise in them",
    "other_palette": "mask colours differ from before",
    "ids_ignored": "setting a segmentation id succeeds and does nothing",
    "spawned_unmasked": "spawned actors never reach the mask, as on Cosys-AirSim before 3.5",
    "spawn_crash": "the simulator ends on spawning",
    "stuck_actors": "actors do not move",
    "unseen_in_fog": "actors beyond 4 m are in the masks but not in the scene images",
    "no_weather": "weather has no effect",
    "no_sun": "the time of day has no effect",
    "throttled": "unpausing causes no tick until a frame is drawn, as in a throttled editor",
    "empty_depth": "a depth image is all zeros",
    "unit_depth": "depth is clipped to 1",
    "slow_exposure": "in the stock level, auto-exposure needs three unpaused frames after a change",
    "old_version": "it is AirSim 1.7",
    "other_arity": "simSetObjectPose takes one more argument",
    "slow_destroy": "destroying an actor takes half a second",
}


class SimulatedCrash(Exception):
    """Raised by an RPC method to make the server close all its sockets, as if its process had crashed."""


class SimulatedHang(Exception):
    pass


class SimulatedDisconnect(Exception):
    pass


class LevelLoaded(Exception):
    """Raised by `simLoadLevel` to make the server reply with success and restart with the named level."""


def rpc_method(*parameter_types):
    """Return a decorator that marks a method as an RPC method with `parameter_types`.

    The type "external" is a boolean parameter only in AirSim and Colosseum, and "ned" only in Cosys-AirSim.
    """

    def decorate(method):
        method.parameter_types = parameter_types
        return method

    return decorate


class Simulation:
    def __init__(self, dialect, settings_text, faults, level_name="Plain"):
        self.dialect, self.cosys = dialect, dialect.startswith("cosys")
        self.settings_text, self.faults, self.level = settings_text, faults, level_name
        settings = json.loads(settings_text)
        [(self.vehicle_name, vehicle)] = settings.get("Vehicles", {"ComputerVision": {}}).items()
        self.cameras = {}
        for name, entry in {**{name: {} for name in _BUILT_IN_CAMERAS}, **vehicle.get("Cameras", {})}.items():
            captures = [
                *settings.get("CameraDefaults", {}).get("CaptureSettings", []),
                *entry.get("CaptureSettings", []),
            ]
            angles = (entry.get(key, 0) for key in ("Yaw", "Pitch", "Roll"))
            pose = tuple(entry.get(key, 0) for key in "XYZ"), level.euler_to_quaternion(*angles)
            self.cameras[name] = {
                "pose": pose,
                "captures": {capture.get("ImageType", 0): dict(capture) for capture in captures},
            }
        self.vehicle = (0, 0, 0), level.IDENTITY_QUATERNION
        self.actors = level.create_actors()
        self._component_count = 0
        for name, actor in self.actors.items():
            actor.stencil = level.hash_stencil_id(name)
            if settings.get("InitialInstanceSegmentation", True):
                self._register_components(actor)
        self.paused, self.ticks = False, 0
        self.weather_enabled, self.weather = False, [0.0] * 8
        self.hour = self.rendered_hour = 12.0
        self._previous_images, self._is_exposure_stale = {}, False

    def consume_fault(self, name):
        assert name in FAULTS
        if self.faults.get(name, 0) <= 0:
            return False
        self.faults[name] -= 1
        return True

    def get_signature(self, name):
        parameter_types = getattr(getattr(self, name, None), "parameter_types", None)
        if parameter_types is None or (name == "simListInstanceSegmentationObjects" and not self.cosys):
            return None
        if name == "simSetObjectMaterial" and self.consume_fault("old_version"):
            return parameter_types[:2]
        omitted_type = "external" if self.cosys else "ned"
        extra_types = ["bool"] if name == "simSetObjectPose" and self.consume_fault("other_arity") else []
        return [
            "bool" if type_name in ("external", "ned") else type_name
            for type_name in parameter_types
            if type_name != omitted_type
        ] + extra_types

    def _register_components(self, actor):
        for name, *_ in actor.components:
            actor.indices[name], self._component_count = self._component_count, self._component_count + 1

    def add_actor(self, name, actor, segmented=True):
        """Add `actor` to the level as `name`.

        `segmented=False` omits it from Cosys-AirSim masks, like landscape, foliage, brushes and sublevels.
        """
        self.actors[name], actor.stencil = actor, level.hash_stencil_id(name)
        if segmented:
            self._register_components(actor)

    def get_assets(self):
        return [*level.MESHES, *level.BLUEPRINTS]

    def _get_components(self):
        return {
            self._format_component_name(actor_name, actor, mesh): (actor, mesh)
            for actor_name, actor in self.actors.items()
            for mesh in actor.indices
        }

    def _format_component_name(self, actor_name, actor, mesh):
        suffix = "_7" * (self.dialect == "cosys4" and len(mesh) % 2)
        if actor.skeletal:
            return actor_name + suffix
        if actor.parent:
            return f"{mesh}_0_ChildActor_{actor.parent}{suffix}"
        return (
            actor_name
            if self.dialect == "cosys3" and len(actor.components) == 1
            else f"{mesh}_0_{actor_name}{suffix}"
        )

    def _require_vehicle(self, vehicle):
        if vehicle not in ("", self.vehicle_name):
            raise KeyError("invalid map<K, T> key")

    def _get_camera(self, name, vehicle):
        self._require_vehicle(vehicle)
        if name not in self.cameras:
            raise SimulatedCrash
        return self.cameras[name]

    def _get_camera_pose(self, camera):
        (position, orientation), (offset, mount_rotation) = self.vehicle, camera["pose"]
        return tuple(position + level.to_rotation_matrix(orientation) @ offset), tuple(
            level.multiply_quaternions(orientation, mount_rotation)
        )

    def _tick(self):
        self._is_exposure_stale |= self.rendered_hour != self.hour
        self.ticks, self.rendered_hour = self.ticks + 1, self.hour

    @rpc_method()
    def ping(self):
        return True

    @rpc_method()
    def getServerVersion(self):
        return DIALECTS[self.dialect]

    @rpc_method()
    def getMinRequiredClientVersion(self):
        return DIALECTS[self.dialect]

    @rpc_method()
    def getSettingsString(self):
        return self.settings_text

    @rpc_method()
    def listVehicles(self):
        return [self.vehicle_name]

    @rpc_method("bool")
    def simPause(self, paused):
        if not (paused and self.paused) and not self.consume_fault("throttled"):
            self._tick()
        self.paused = paused

    @rpc_method()
    def simIsPaused(self):
        return self.paused

    @rpc_method("int")
    def simContinueForFrames(self, frames):
        if not self.cosys:
            raise RuntimeError("continueForFrames is not implemented by SimMode")

    @rpc_method("str")
    def simGetVehiclePose(self, vehicle):
        self._require_vehicle(vehicle)
        return encode_struct("Pose", self.vehicle)

    @rpc_method("Pose", "bool", "str")
    def simSetVehiclePose(self, pose, ignore_collision, vehicle):
        self._require_vehicle(vehicle)
        self.vehicle = tuple(map(tuple, pose))

    @rpc_method("str", "str", "external")
    def simGetCameraInfo(self, name, vehicle, *_):
        camera = self._get_camera(name, vehicle)
        pinhole = self._build_pinhole_camera(camera, 0)
        horizontal_scale = 2 * pinhole.focal_px / pinhole.width
        matrix = [
            [0, horizontal_scale, 0, 0],
            [0, 0, -horizontal_scale * pinhole.width / pinhole.height, 0],
            [0, 0, 0, 10],
            [-1, 0, 0, 0],
        ]
        fov = float(camera["captures"].get(-1, {}).get("FOV_Degrees", 90))
        matrix = [[float(value) for value in row] for row in matrix]
        return {
            "pose": encode_struct("Pose", self._get_camera_pose(camera)),
            "fov": fov,
            "proj_mat": {"matrix": matrix},
        }

    @rpc_method("str", "Pose", "str", "external")
    def simSetCameraPose(self, name, pose, vehicle, *_):
        self._get_camera(name, vehicle)["pose"] = tuple(map(tuple, pose))

    @rpc_method("str", "float", "str", "external")
    def simSetCameraFov(self, name, degrees, vehicle, *_):
        for image_type in range(-1, 10):
            self._get_camera(name, vehicle)["captures"].setdefault(image_type, {})["FOV_Degrees"] = degrees

    @rpc_method()
    def simListAssets(self):
        return self.get_assets()

    @rpc_method("str")
    def simListSceneObjects(self, pattern):
        return [name for name in (*self.actors, self.vehicle_name) if re.fullmatch(pattern, name)]

    @rpc_method("str", "str", "Pose", "Vector", "bool", "bool")
    def simSpawnObject(self, name, asset, pose, scale, physics, is_blueprint):
        # A packaged level has no UBlueprint objects, and the server dereferences the failed cast.
        if is_blueprint or asset not in self.simListAssets() or self.consume_fault("spawn_crash"):
            raise SimulatedCrash
        if similar_names := [other_name for other_name in self.actors if name in other_name]:
            name += str(1 + max(int(re.search(r"\d*$", other_name)[0] or 0) for other_name in similar_names))
        actor = self.actors[name] = level.LevelActor(level.MESHES.get(asset, []), *pose, scale, spawned=True)
        if self.dialect == "cosys4" and not self.consume_fault("spawned_unmasked"):
            self._register_components(actor)
        return name

    @rpc_method("str")
    def simDestroyObject(self, name):
        time.sleep(0.5 * self.consume_fault("slow_destroy"))
        return self.actors.pop(name, None) is not None

    @rpc_method("str", "Pose", "bool")
    def simSetObjectPose(self, name, pose, teleport):
        if not (name in self.actors and self.actors[name].movable) or self.consume_fault("stuck_actors"):
            return False
        for actor in (self.actors[name], *(actor for actor in self.actors.values() if actor.parent == name)):
            actor.position, actor.orientation = map(tuple, pose)
        return True

    @rpc_method("str", "ned")
    def simGetObjectPose(self, name, *_):
        if name == self.vehicle_name:
            return encode_struct("Pose", (self.vehicle[0] + level.VEHICLE_ORIGIN, self.vehicle[1]))
        actor = self.actors.get(name)
        return encode_struct("Pose", (actor.position, actor.orientation) if actor else NAN_POSE)

    @rpc_method("str", "Vector")
    def simSetObjectScale(self, name, scale):
        if name in self.actors:
            self.actors[name].scale = tuple(scale)
        return name in self.actors

    @rpc_method("str", "str", "int")
    def simSetObjectMaterial(self, name, material, slot):
        return name in self.actors

    @rpc_method("bool")
    def simEnableWeather(self, enabled):
        self.weather_enabled = enabled

    @rpc_method("int", "float")
    def simSetWeatherParameter(self, parameter, value):
        self.weather[parameter] = value * self.weather_enabled

    @rpc_method("bool", "str", "bool", "float", "float", "bool")
    def simSetTimeOfDay(self, enabled, timestamp, *_):
        parsed_time = time.strptime(timestamp, "%Y-%m-%d %H:%M:%S") if enabled else None
        self.hour = (
            parsed_time.tm_hour + parsed_time.tm_min / 60
            if parsed_time and not self.consume_fault("no_sun")
            else 12.0
        )

    @rpc_method("str", "int", "bool")
    def simSetSegmentationObjectID(self, name, segmentation_id, is_regex):
        are_ids_ignored = self.consume_fault("ids_ignored")
        if self.cosys:
            actor, mesh = self._get_components().get(name, (None, None))
            if actor and not (is_regex or are_ids_ignored):
                actor.indices[mesh] = segmentation_id
            return actor is not None
        matching_actors = [
            actor
            for actor_name, actor in self.actors.items()
            if (re.fullmatch(name, actor_name, re.I) if is_regex else actor_name == name)
        ]
        for actor in () if are_ids_ignored else matching_actors:
            actor.stencil = segmentation_id
        return bool(matching_actors)

    @rpc_method()
    def simListInstanceSegmentationObjects(self):
        return list(self._get_components())

    @rpc_method("str")
    def simLoadLevel(self, name):
        """Raise `LevelLoaded` if `name` matches a level, as a name or path in any letter case.

        Return False if no level matches, or if `name` is exactly the running level's short name.
        """
        for short_name in level.LEVELS:
            if name != self.level and name.lower().removeprefix("/game/maps/") == short_name.lower():
                raise LevelLoaded(short_name)
        return False

    @rpc_method("Request[]", "str", "external")
    def simGetImages(self, requests, vehicle, *_):
        self._require_vehicle(vehicle)
        if unknown_cameras := {name for name, *_ in requests} - set(self.cameras):
            raise KeyError(f"invalid map<K, T> key {unknown_cameras}")
        for fault, exception in (
            ("hang", SimulatedHang),
            ("crash", SimulatedCrash),
            ("drop", SimulatedDisconnect),
        ):
            if self.consume_fault(fault):
                raise exception
        if not self.paused:
            self._tick()
        per_call_faults = (
            "black",
            "old_scene",
            "old_mask",
            "frozen",
            "frozen_scene",
            "wrong_pose",
            "blank_mask",
            "noisy_mask",
            "other_palette",
            "no_weather",
            "unseen_in_fog",
        )
        active_faults = {name for name in per_call_faults if self.consume_fault(name)}
        if self._is_exposure_stale and any(request[1] == 0 for request in requests):
            self._is_exposure_stale = False
            active_faults |= {"dark"} if self.consume_fault("dark_after_change") else set()
        replies = [self._render_response(*request, active_faults) for request in requests]
        for fault, filler in (("empty_image", b""), ("filler_byte", b"\0")):
            if replies and self.consume_fault(fault):
                replies[-1] |= {
                    "image_data_uint8": filler,
                    "width": 0,
                    "height": 0,
                    "message": "render target lost",
                }
        return replies[:-1] if self.consume_fault("missing_image") else replies

    def _build_pinhole_camera(self, camera, image_type):
        capture = {"Width": 256, "Height": 144, "FOV_Degrees": 90} | camera["captures"].get(image_type, {})
        position, orientation = self._get_camera_pose(camera)
        return drawing.PinholeCamera(
            tuple(position + level.VEHICLE_ORIGIN),
            orientation,
            capture["Width"],
            capture["Height"],
            capture["FOV_Degrees"],
        )

    def _render_response(self, name, image_type, as_float, compress, active_faults):
        camera = self.cameras[name]
        pinhole = self._build_pinhole_camera(camera, image_type)
        previous_image = self._previous_images.get((name, image_type))
        type_name = "mask" if image_type == 5 else "scene"
        image_bytes, float_pixels = b"", []
        if image_type == 1:
            pixels = self._render_depth(pinhole) * (not self.consume_fault("empty_depth"))
            pixels = pixels.clip(0, 1) if self.consume_fault("unit_depth") else pixels
        elif previous_image is not None and active_faults & {"frozen", f"frozen_{type_name}"}:
            pixels = previous_image
        else:
            rendered_image = self._previous_images[name, image_type] = (
                self._render_mask(pinhole, active_faults)
                if image_type == 5
                else self._render_scene(name, pinhole, active_faults)
            )
            pixels = (
                previous_image
                if previous_image is not None and f"old_{type_name}" in active_faults
                else rendered_image
            )
        if as_float:
            float_pixels = pixels.ravel().tolist()
        elif compress:
            image_bytes = cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA))[1].tobytes()
        else:
            image_bytes = (pixels if self.cosys else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)).tobytes()
        position, orientation = self._get_camera_pose(camera)
        return {
            "image_data_uint8": image_bytes,
            "image_data_float": float_pixels,
            "camera_position": encode_struct("Vector", np.add(position, 5 * ("wrong_pose" in active_faults))),
            "camera_name": name,
            "camera_orientation": encode_struct("Quaternion", orientation),
            "time_stamp": time.time_ns(),
            "message": "",
            "pixels_as_float": as_float,
            "compress": compress,
            "width": pinhole.width,
            "height": pinhole.height,
            "image_type": image_type,
            **({"annotation_name": ""} if self.cosys else {}),
        }

    def _render_depth(self, pinhole):
        return drawing.draw_depth(pinhole, self.actors.values())

    def _render_scene(self, name, pinhole, active_faults):
        rain, _, snow, *_, fog = [0] * 8 if "no_weather" in active_faults else self.weather
        light = (
            0
            if "black" in active_faults
            else 0.08
            if "dark" in active_faults
            else 0.55 + 0.45 * math.cos((self.rendered_hour - 12) / 24 * math.pi) ** 4
        )
        visibility_m = 4 if "unseen_in_fog" in active_faults else math.inf
        actors = [
            actor
            for actor in self.actors.values()
            if math.dist(actor.position, pinhole.position) < visibility_m
        ]
        return drawing.draw_scene(
            pinhole, actors, level.LEVELS[self.level], fog, snow + rain, light, self.ticks
        )

    def _render_mask(self, pinhole, active_faults):
        def get_palette_colour(segmentation_id):
            # Not the published colours, as on many real builds.
            packed_colour = (
                (segmentation_id + self.cosys)
                * (0x9E3779 if "other_palette" in active_faults else 0x3C6EF3)
                % 2**24
            )
            return tuple(packed_colour.to_bytes(3))

        def get_colour(actor, mesh):
            segmentation_id = actor.indices.get(mesh) if self.cosys else actor.stencil
            return None if segmentation_id is None else get_palette_colour(segmentation_id)

        ground = (149, 149, 149) if self.cosys else get_palette_colour(self.actors["Ground"].stencil)
        pixels = drawing.draw_mask(pinhole, self.actors.values(), ground, get_colour)
        if "noisy_mask" in active_faults:
            pixels ^= np.random.default_rng(0).integers(4, size=pixels.shape, dtype=np.uint8)
        return pixels * 0 if "blank_mask" in active_faults else pixels
