"""Loading a site's level with `simLoadLevel`.

No call reports the running level. `simLoadLevel` returns false if its argument equals the running level's
short name exactly, or names no level. Otherwise it loads the level, which restarts the RPC server.
"""

from studio.capture.airsim.client import AirSimClient, ConnectionLostError
from studio.capture.airsim.setup import get_short_level_name, is_same_level
from studio.capture.rendering.simulator import Notice, NoticeCallback
from studio.errors import StudioError

# The request is repeated after the restart, in case the simulator crashed and came back with its default
# level. A name in another letter case reloads on every request, so the second load is not verified.
MAX_CONSECUTIVE_LOADS = 2


class LevelLoader:
    """Loads levels, and tracks which level is running across the reconnections that loading causes."""

    def __init__(self, notify: NoticeCallback) -> None:
        self._notify = notify
        self._running_level: str | None = None  # None until requested on the current connection
        self._last_loaded_level = ""
        self._consecutive_loads = 0

    def is_running(self, level: str) -> bool:
        """Return whether `level` is known to be running. An empty `level` matches any running level."""
        return not level or is_same_level(level, self._running_level or "")

    def request_level(self, client: AirSimClient, level: str) -> bool:
        """Request that the simulator load `level`, and return whether its RPC server is restarting.

        If the result is True, the caller must reconnect and call this method again.
        """
        was_loaded = is_same_level(level, self._last_loaded_level)
        load_count = self._consecutive_loads if was_loaded else 0
        name = get_short_level_name(level) if load_count else level
        if load_count < MAX_CONSECUTIVE_LOADS and _load_level(client, name):
            self._last_loaded_level, self._consecutive_loads = level, load_count + 1
            return True
        if self._running_level:
            raise StudioError(
                f"AirSim has no level '{level}', or else none called '{self._running_level}'. "
                "Correct the project's sites."
            )
        if not was_loaded:
            self._notify(Notice(f"AirSim did not load '{level}': it is either running already or unknown."))
        self._running_level = level
        return False

    def record_disconnection(self) -> None:
        self._running_level = None

    def record_captured_frame(self) -> None:
        """Reset the count of consecutive level loads. Call this method after capturing a frame.

        A captured frame shows that loading is complete, so a later disconnection has another cause.
        """
        self._consecutive_loads = 0


def _load_level(client: AirSimClient, name: str) -> bool:
    try:
        return client.call("simLoadLevel", name)
    except ConnectionLostError:  # the server can restart before it replies
        return True
