"""Queries a simulator's settings, cameras, assets and actors. Runs only in a child process."""

import math

from studio.capture.airsim.address import Address
from studio.capture.airsim.client import (
    NEWEST_KNOWN_VERSION,
    AirSimClient,
    ConnectionLostError,
    RetryableError,
)
from studio.capture.airsim.connection import BLANK_MASK_WARNING, SimulatorInfo
from studio.capture.airsim.dialects import SCENE, SEGMENTATION
from studio.capture.airsim.images import fetch_images, is_blank
from studio.capture.airsim.settings import RunningSettings, format_camera_name
from studio.capture.airsim.setup import SPAWNED_PREFIX
from studio.capture.scene.rig import CameraArray
from studio.processes import ParentConnection


def inspect_simulator(
    _: ParentConnection, address: Address, rig: CameraArray, timeout_s: int
) -> SimulatorInfo:
    client = AirSimClient(address, timeout_s)
    settings = RunningSettings.parse(client.call("getSettingsString"))
    client.vehicle = settings.vehicle
    problems, warnings = settings.find_problems(rig, needs_depth=client.dialect.is_cosys), []
    if client.version > NEWEST_KNOWN_VERSION:
        warnings.append(
            f"its version, {client.version}, is newer than any known, and is treated as Cosys-AirSim 3.3"
        )
    if not problems:
        warnings += _check_cameras(client, rig)
    vehicles = client.call("listVehicles")
    actors = [
        name
        for name in client.call("simListSceneObjects", ".*")
        if not name.startswith(SPAWNED_PREFIX) and name not in vehicles
    ]
    return SimulatorInfo(
        address, client.dialect, sorted(client.call("simListAssets")), sorted(actors), problems, warnings
    )


def _check_cameras(client: AirSimClient, rig: CameraArray) -> list[str]:
    names = [format_camera_name(camera) for camera in range(rig.cameras)]
    size = (rig.width, rig.height)
    warnings = []
    for name in names:
        if horizontal_scale := client.get_camera_info(name)[1][0][1]:
            fov = math.degrees(2 * math.atan(1 / horizontal_scale))
            if abs(fov - rig.fov_deg) > 0.5:
                warnings.append(f"{name} now has a field of view of {fov:.0f}°, not {rig.fov_deg:g}°")

    def are_masks_blank() -> bool:
        masks = fetch_images(client, [(name, SEGMENTATION) for name in names], size)
        return all((mask.pixels == masks[0].pixels[0, 0]).all() for mask in masks)

    try:
        if (is_mask_blank := are_masks_blank()) and not client.dialect.is_cosys:
            # An earlier capture leaves all scenery at id 0, which looks like a mask that does not work.
            client.call("simSetSegmentationObjectID", ".*", 1, True)
            is_mask_blank = are_masks_blank()
            client.call("simSetSegmentationObjectID", ".*", 0, True)
        if is_mask_blank:
            warnings.append(BLANK_MASK_WARNING)
        if all(is_blank(fetch_images(client, [(names[0], SCENE)], size)[0].pixels) for _ in range(3)):
            warnings.append("the scene images are blank; the level may be unlit")
    except ConnectionLostError:
        raise
    except RetryableError as error:
        warnings.append(str(error))
    return warnings
