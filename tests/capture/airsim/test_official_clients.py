"""Tests of the fake AirSim server with the official clients, independently of `AirSimClient`."""

import math
from contextlib import closing

import airsim
import cosysairsim
import cv2
import msgpackrpc
import numpy as np
import pytest

from studio.capture.airsim.address import Address
from studio.capture.airsim.client import AirSimClient
from studio.capture.airsim.dialects import DIALECTS
from tests.samples import HEIGHT, WIDTH
from tests.standin.level import DRONE_RED, VEHICLE_ORIGIN


@pytest.mark.parametrize(
    ("library", "dialect"), [(airsim, "airsim"), (cosysairsim, "cosys3"), (cosysairsim, "cosys4")]
)
def test_an_official_client_poses_an_actor_and_sees_it(standin, library, dialect):
    server = standin(dialect)
    client = library.VehicleClient("127.0.0.1", server.port, 5)
    is_cosys = library is cosysairsim
    assert client.ping() and client.listVehicles() == ["Rig"] and '"cam5"' in client.getSettingsString()
    client.simPause(True)
    client.simEnableWeather(True)
    client.simSetWeatherParameter(library.WeatherParameter.Fog, 0.0)
    client.simSetTimeOfDay(True, "2025-03-20 12:00:00")
    client.simSetVehiclePose(library.Pose(library.Vector3r(0, 0, -50)), True)
    # The two clients take their angles in different orders.
    east_orientation = (
        library.euler_to_quaternion(0, 0, math.pi / 2)
        if is_cosys
        else library.to_quaternion(0, 0, math.pi / 2)
    )
    client.simSetCameraPose("cam0", library.Pose(library.Vector3r(), east_orientation))
    client.simSetCameraFov("cam0", 60)
    assert client.simGetCameraInfo("cam0").pose.position.z_val == -50

    pose = library.Pose(library.Vector3r(*np.add(VEHICLE_ORIGIN, (0, 5, -50)).tolist()))
    assert client.simSetObjectPose("Drone_1", pose) and "Drone_1" in client.simListSceneObjects("Drone.*")
    assert client.simGetObjectPose("Drone_1").position.y_val == pose.position.y_val
    assert math.isnan(client.simGetObjectPose("Nothing").position.x_val)
    component_names = client.simListInstanceSegmentationObjects() if is_cosys else ["Drone_1"]
    assert all(client.simSetSegmentationObjectID(name, 77) for name in component_names if "Drone_1" in name)

    request_formats = [
        (library.ImageType.Scene, False),
        (library.ImageType.Scene, True),
        (library.ImageType.Segmentation, False),
    ]
    raw_image, png_response, mask = client.simGetImages(
        [
            library.ImageRequest("cam0", image_type, False, compress)
            for image_type, compress in request_formats
        ]
    )
    raw_image, mask = (
        np.frombuffer(response.image_data_uint8, np.uint8).reshape(HEIGHT, WIDTH, 3)
        for response in (raw_image, mask)
    )
    centre = HEIGHT // 2, WIDTH // 2
    assert tuple(raw_image[centre]) == (DRONE_RED if is_cosys else DRONE_RED[::-1])
    assert (
        tuple(cv2.imdecode(np.frombuffer(png_response.image_data_uint8, np.uint8), cv2.IMREAD_COLOR)[centre])
        == DRONE_RED[::-1]
    )
    assert np.array_equal((mask == mask[centre]).all(axis=2), (raw_image == raw_image[centre]).all(axis=2))

    assert "SM_Drone" in client.simListAssets()
    names = [
        client.simSpawnObject(name, "SM_Drone", pose, library.Vector3r(1, 1, 1)) for name in ("d_10", "d_1")
    ]
    assert names == ["d_10", "d_111"] and client.simDestroyObject("d_111") and client.simIsPause()
    client.client.close()


VECTOR = {"x_val": 0, "y_val": 0, "z_val": 0}


@pytest.mark.parametrize(
    ("dialect", "call", "error"),
    [
        (
            "airsim",
            ("simGetSettingsString",),
            "could not find function 'simGetSettingsString' with argument count 0",
        ),
        ("airsim", ("simSetWeatherParameter", 7.0, 1), "bad_cast"),
        ("colosseum", ("simSetObjectScale", "Drone_1", VECTOR), "bad_cast"),
        ("airsim", ("simSetObjectScale", "Drone_1", [1, 1, 1]), "bad_cast"),
        ("colosseum", ("simContinueForFrames", 1), "threw an exception.*not implemented by SimMode"),
    ],
)
def test_the_standin_is_as_strict_as_rpclib(standin, dialect, call, error):
    client = cosysairsim.VehicleClient("127.0.0.1", standin(dialect).port, 5).client
    with pytest.raises(msgpackrpc.RPCError, match=error):
        client.call(*call)
    assert client.call("ping")
    client.close()


def format_arity_error(method, sent_count, declared_count):
    return (
        f"rpclib: client error C0002: Function '{method}' was called with an invalid number of arguments. "
        f"Expected: {sent_count}, got: {declared_count}"
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_errors_equal_those_recorded_from_the_servers_and_the_dialect_is_detected(standin, dialect):
    recorded_errors = {
        ("simSetObjectMaterial",): format_arity_error("simSetObjectMaterial", 0, 3),
        ("simGetImages",): format_arity_error("simGetImages", 0, 2 if "cosys" in dialect else 3),
        ("simPause", True, True): format_arity_error("simPause", 2, 1),
        ("simPause", 1): "rpclib: function 'simPause' (called with 1 arg(s)) threw an exception. "
        "The exception contained this information: std::bad_cast.",
        ("noSuchMethod", 1): "rpclib: server could not find function 'noSuchMethod' with argument count 1.",
    }
    server = standin(dialect)
    with closing(cosysairsim.VehicleClient("127.0.0.1", server.port, 5).client) as client:
        for call, expected_error in recorded_errors.items():
            with pytest.raises(msgpackrpc.RPCError) as exception_info:
                client.call(*call)
            assert str(exception_info.value) == expected_error
    with closing(AirSimClient(Address(port=server.port), timeout_s=5)) as client:
        assert client.dialect == DIALECTS[dialect]


def test_colosseum_sends_arrays(standin):
    client = cosysairsim.VehicleClient("127.0.0.1", standin("colosseum").port, 5).client
    assert client.call("simGetVehiclePose", "") == [[0, 0, 0], [1, 0, 0, 0]]
    [reply] = client.call("simGetImages", [["cam1", 0, False, False]], "", False)
    assert (len(reply[0]), reply[3], reply[9:]) == (WIDTH * HEIGHT * 3, "cam1", [WIDTH, HEIGHT, 0])
    client.close()
