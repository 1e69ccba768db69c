"""Access to a running level: the lock file, the RPC thread, retries, level loading and restoration."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from studio.capture.airsim.address import Address
from studio.capture.airsim.client import AirSimClient, ConnectionLostError, RetryableError
from studio.capture.airsim.dialects import NedPose
from studio.capture.airsim.level_controller import LevelController, LevelState
from studio.capture.airsim.level_loader import LevelLoader
from studio.capture.airsim.object_pool import destroy_spawned_objects
from studio.capture.frozen_model import hash_values
from studio.capture.rendering.simulator import Notice, NoticeCallback
from studio.capture.scene.rig import CameraArray
from studio.errors import StudioError

T = TypeVar("T")

RETRY_DELAY_S = 0.5
MAX_FAILED_SETUPS = 3  # with a server that responds but returns invalid images
LOCK_TIMEOUT_S = 10  # the previous worker may still be cleaning up
CLEANUP_TIMEOUT_S = 10  # the simulator may first have to finish a call for images
_LOCK_POLL_S = 0.2


class LevelConnection:
    """Runs actions in the level at `address`, on one thread, and repeats them after a `RetryableError`.

    A lock file admits one connection at a time, because a second would move the rig, change the weather and
    add unlabelled actors. The lock is held until `close`. If `is_shared`, it is held only during each action,
    after which the level is restored. `on_reset` is called whenever earlier changes to the level may be lost.
    """

    def __init__(
        self,
        notify: NoticeCallback,
        address: Address,
        retry_timeout_s: float,
        timeout_s: int,
        *,
        is_shared: bool = False,
        on_reset: Callable[[], None] = lambda: None,
    ) -> None:
        self._notify, self._address, self._on_reset = notify, address, on_reset
        self._retry_timeout_s, self._timeout_s, self._is_shared = retry_timeout_s, timeout_s, is_shared
        self._lock = FileLock(
            get_lock_path(address),
            thread_local=False,
            mode=0o666,  # shared by all users of this machine
        )
        if not is_shared:
            self._acquire_lock()
        self._executor = ThreadPoolExecutor(1)
        self._client: AirSimClient | None = self._executor.submit(AirSimClient, address, timeout_s).result()
        self.dialect = self._client.dialect
        self.initial_poses: dict[str, NedPose] = {}  # of the placed actors that an action has moved
        self._initial_state: LevelState | None = None
        self._level_loader = LevelLoader(notify)
        self._closed = False

    def submit(self, level: str, action: Callable[[AirSimClient], T]) -> Future[T]:
        """Schedule `action` to run once `level` is loaded. An empty `level` means the running one."""
        return self._executor.submit(self._run_with_retries, level, action)

    def create_controller(self, client: AirSimClient, rig: CameraArray) -> LevelController:
        """Return a controller for the level, whose present state is restored later. Call it in an action."""
        level_controller = LevelController(client, rig)
        self._initial_state = self._initial_state or level_controller.initial_state
        return level_controller

    def close(self) -> None:
        """Restore the level to its state before the first action, and release the lock file.

        This method is thread-safe, even while an RPC call is blocked.
        """
        self._closed = True
        if client := self._client:
            client.disable_calls()
        with suppress(StudioError), ThreadPoolExecutor(1) as cleanup_executor:
            cleanup_executor.submit(self._reconnect_and_restore_level).result()
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._lock.release(force=True)

    def _reconnect_and_restore_level(self) -> None:
        if self._initial_state:
            self._acquire_lock()
            client = AirSimClient(self._address, CLEANUP_TIMEOUT_S)
            self._restore_level(client)
            client.close()

    def _restore_level(self, client: AirSimClient) -> None:
        for name, initial_pose in list(self.initial_poses.items()):
            client.set_object_pose(name, initial_pose)
        if initial_state := self._initial_state:
            initial_state.restore(client)
        destroy_spawned_objects(client)
        self._initial_state = None
        self.initial_poses.clear()
        self._on_reset()

    def _run_with_retries(self, level: str, action: Callable[[AirSimClient], T]) -> T:
        first_failure_time, failed_setup_count, loading_level = None, 0, False
        while True:
            try:
                while self._start_loading_level(level):
                    first_failure_time, loading_level = None, True
                loading_level = False
                result = self._run_shared(action) if self._is_shared else action(self._ensure_connected())
                self._level_loader.record_captured_frame()
                return result
            except RetryableError as error:
                self._disconnect()
                first_failure_time = first_failure_time or time.monotonic()
                failed_setup_count += not isinstance(error, ConnectionLostError)
                elapsed_s = time.monotonic() - first_failure_time
                if (
                    self._closed
                    or elapsed_s >= self._retry_timeout_s
                    or failed_setup_count >= MAX_FAILED_SETUPS
                ):
                    raise StudioError(
                        f"{error}\nStored images are intact, and repeating the capture resumes it."
                    ) from error
                status = (
                    f"lost AirSim at {self._address}; reconnecting"
                    if isinstance(error, ConnectionLostError)
                    else "invalid images from AirSim; setting up again"
                )
                if not loading_level:
                    self._notify(Notice(status, is_transient=True))
                time.sleep(RETRY_DELAY_S)

    def _run_shared(self, action: Callable[[AirSimClient], T]) -> T:
        self._wait_for_lock()
        try:
            self._disconnect()  # a call on an idle connection to a restarted server would time out
            client = self._ensure_connected()
            try:
                result = action(client)
            except ConnectionLostError:
                raise
            except StudioError:
                self._restore_level(client)
                raise
            self._restore_level(client)
            return result
        finally:
            if not self._closed:  # otherwise `close` still has to restore the level
                self._lock.release()

    def _wait_for_lock(self) -> None:
        notice_time = time.monotonic() + LOCK_TIMEOUT_S
        while not self._closed:
            with suppress(Timeout):
                self._lock.acquire(timeout=_LOCK_POLL_S, poll_interval=_LOCK_POLL_S / 10)
                if self._closed:
                    self._lock.release()
                    break
                return
            if time.monotonic() > notice_time:
                notice_time += LOCK_TIMEOUT_S
                status = f"waiting for AirSim at {self._address}, which another worker or window is using"
                self._notify(Notice(status, is_transient=True))
        raise ConnectionLostError("The capture has ended.")

    def _acquire_lock(self) -> None:
        try:
            self._lock.acquire(timeout=LOCK_TIMEOUT_S)
        except Timeout:
            raise StudioError(
                f"AirSim at {self._address} is in use by another window or capture. Disconnect that first."
            ) from None

    def _disconnect(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
        self._level_loader.record_disconnection()
        self._on_reset()

    def _ensure_connected(self) -> AirSimClient:
        if self._client is None:
            self._client = AirSimClient(self._address, self._timeout_s)
        if self._closed:
            raise ConnectionLostError("The capture has ended.")
        return self._client

    def _start_loading_level(self, level: str) -> bool:
        """Request `level` unless it is running, and return whether the RPC server is restarting to load it.

        If the result is True, the client has been disconnected.
        """
        client = self._ensure_connected()
        if self._level_loader.is_running(level):
            return False
        self._restore_level(client)
        if not self._level_loader.request_level(client, level):
            return False
        self._notify(Notice(f"loading the level {level}", is_transient=True))
        self._disconnect()
        time.sleep(RETRY_DELAY_S)
        return True


def get_lock_path(address: Address) -> Path:
    host = "127.0.0.1" if address.host == "localhost" else address.host
    return Path(tempfile.gettempdir(), f"simd3-airsim-{hash_values(host, address.port)}.lock")
