"""The RPC client: one connection to a simulator, with dialect detection."""

import socket
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import msgpackrpc
from cosysairsim import VehicleClient

from studio.capture.airsim.address import Address
from studio.capture.airsim.dialects import CAMERA_INFO, DIALECTS, IMAGE_RESPONSE, PROJECTION, Dialect, NedPose
from studio.errors import StudioError

CONNECT_TIMEOUT_S = 3
NEWEST_KNOWN_VERSION = 4
PROJECT_AIRSIM_PORTS = (8989, 8990)


class RetryableError(StudioError):
    """A failure that may be resolved by reconnecting to the simulator and setting up the level again."""


class ConnectionLostError(RetryableError):
    """The connection was refused or closed, or a call timed out."""


class RpcError(StudioError):
    """The server replied to a call with an error."""


class AirSimClient:
    """A msgpack-rpc connection to the simulator at `address`, with a timeout of `timeout_s` per call.

    An instance is usable only on the thread that created it, and not after a `ConnectionLostError`.
    """

    def __init__(self, address: Address, timeout_s: int) -> None:
        self.address, self._timeout_s = address, timeout_s
        self.vehicle = ""
        self._mutation_lock = threading.Lock()  # held during calls that may change the level
        self._calls_disabled = False
        try:
            # The RPC library connects lazily and hides the cause of a failure; a socket reports it.
            ip = socket.gethostbyname(address.host)
            socket.create_connection((ip, address.port), CONNECT_TIMEOUT_S).close()
        except (OSError, UnicodeError) as error:
            raise ConnectionLostError(
                f"Cannot reach AirSim at {address} ({getattr(error, 'strerror', None) or error}). "
                "Start the simulator, and check the host and port."
            ) from error
        self._rpc_client = VehicleClient(ip, address.port, timeout_s).client
        try:
            self.call("ping")
        except ConnectionLostError as error:
            if address.port not in PROJECT_AIRSIM_PORTS:
                raise
            raise StudioError(
                f"{address} does not answer AirSim's protocol. Its port is that of Project AirSim, "
                "which is not supported.\nUse AirSim 1.8, Colosseum or Cosys-AirSim."
            ) from error
        self.version: int = self.call("getServerVersion")
        self.dialect = self._detect_dialect()

    def call(self, name: str, *arguments: object) -> Any:
        try:
            with nullcontext() if name == "simGetImages" else self._mutation_lock:
                if self._calls_disabled:
                    raise ConnectionLostError("The capture has ended.")
                return self._rpc_client.call(name, *arguments)
        except msgpackrpc.TimeoutError as error:
            self.close()
            raise ConnectionLostError(
                f"AirSim at {self.address} did not answer {name} within {self._timeout_s} s. "
                "Restart the simulator."
            ) from error
        except msgpackrpc.TransportError as error:
            self.close()
            raise ConnectionLostError(
                f"AirSim at {self.address} closed the connection. Start the simulator again."
            ) from error
        except msgpackrpc.RPCError as error:
            is_signature_error = any(
                fragment in str(error) for fragment in ("number of arguments", "cast", "could not find")
            )
            hint = (
                "\nThis build implements none of the dialects in docs/airsim.md."
                if is_signature_error
                else ""
            )
            raise RpcError(f"AirSim at {self.address} refused {name}: {error}{hint}") from error

    def close(self) -> None:
        self._rpc_client.close()

    def disable_calls(self) -> None:
        """Make every later `call` raise `ConnectionLostError`. This method is thread-safe.

        If a call that may change the level is in progress, wait up to 1 s for it to return.
        """
        self._calls_disabled = True
        if self._mutation_lock.acquire(timeout=1):
            self._mutation_lock.release()

    def _detect_dialect(self) -> Dialect:
        if self.version >= 3:
            return DIALECTS["cosys3" if self.version == 3 else "cosys4"]
        if isinstance(self.call("simGetVehiclePose", ""), list):
            return DIALECTS["colosseum"]
        try:
            self.call("simSetObjectMaterial")  # the arity error reveals the parameter count
        except RpcError as error:
            # rpclib swaps the counts: "Expected" is what was sent, and "got" is what the server declares.
            if "Expected: 0, got: 3" in str(error):
                return DIALECTS["airsim"]
        raise StudioError(
            f"The simulator at {self.address} is older than AirSim 1.8. Use 1.8 or later, or a fork."
        )

    def get_object_pose(self, name: str) -> NedPose:
        """Return the pose of the actor `name`. Every component is NaN if the level has no such actor."""
        return self.dialect.unpack_pose(self.call("simGetObjectPose", name, *[True] * self.dialect.is_cosys))

    def set_object_pose(self, name: str, pose: NedPose) -> bool:
        return self.call("simSetObjectPose", name, self.dialect.pack_pose(pose), True)

    def get_vehicle_pose(self) -> NedPose:
        return self.dialect.unpack_pose(self.call("simGetVehiclePose", self.vehicle))

    def set_vehicle_pose(self, pose: NedPose) -> None:
        self.call("simSetVehiclePose", self.dialect.pack_pose(pose), True, self.vehicle)

    def call_camera_method(self, name: str, camera: str, *arguments: object) -> Any:
        """Call the RPC method `name` for `camera` with `arguments`, and return its result.

        `camera` must be defined in settings.json, because any other camera name crashes the simulator.
        """
        return self.call(name, camera, *arguments, self.vehicle, *self.dialect.external_arguments)

    def get_camera_info(self, camera: str) -> tuple[NedPose, list[list[float]]]:
        """Return the pose of `camera` and its 4×4 projection matrix."""
        camera_info = self.dialect.unpack(CAMERA_INFO, self.call_camera_method("simGetCameraInfo", camera))
        projection = self.dialect.unpack(PROJECTION, camera_info["proj_mat"])
        return self.dialect.unpack_pose(camera_info["pose"]), projection["matrix"]

    def get_images(self, camera_type_pairs: Sequence[tuple[str, int]]) -> list[dict[str, Any]]:
        """Return one undecoded reply per item of `camera_type_pairs`, all from the same engine frame."""
        requests = [
            self.dialect.pack_image_request(camera, image_type) for camera, image_type in camera_type_pairs
        ]
        replies = self.call("simGetImages", requests, self.vehicle, *self.dialect.external_arguments)
        return [self.dialect.unpack(IMAGE_RESPONSE, reply) for reply in replies]
