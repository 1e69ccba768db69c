"""The `Simulator` that moves and segments an AirSim level's own actors."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from studio.capture.airsim.address import Address
from studio.capture.airsim.client import AirSimClient
from studio.capture.airsim.frame_grabber import FrameGrabber
from studio.capture.airsim.level_connection import LevelConnection
from studio.capture.airsim.level_controller import UNCONTROLLABLE_CONDITIONS
from studio.capture.airsim.object_pool import SceneObjectPool
from studio.capture.airsim.setup import AirSimSetup, is_same_level
from studio.capture.rendering.simulator import Notice, NoticeCallback, View, ViewFilter
from studio.capture.scene.scenario import RigPlacement, Scenario, SceneState
from studio.errors import StudioError

_PROBE_WEATHER = {"fog": 0.5, "snow": 1, "rain": 1}


@dataclass(frozen=True)
class _Request:
    scenario: Scenario
    preview_width: int | None
    time_s: float


class AirSimSimulator:
    """A `Simulator` that renders with the AirSim server at `address`.

    RPC calls run on a dedicated thread, which prefetches the next frame while the caller stores the current
    frame.
    """

    def __init__(
        self,
        notify: NoticeCallback,
        address: Address,
        setup: AirSimSetup,
        retry_timeout_s: float,
        timeout_s: int,
    ) -> None:
        self._notify, self._setup = notify, setup
        self._connection = LevelConnection(
            notify, address, retry_timeout_s, timeout_s, on_reset=self._discard_frame_grabber
        )
        self.renderer = self._connection.dialect.title
        self.unsupported_conditions = dict(UNCONTROLLABLE_CONDITIONS)
        self.measurements: dict[str, object] = {}
        self._frame_grabber: FrameGrabber | None = None
        self._loaded: tuple[Scenario, int | None] | None = None
        self._prefetch: tuple[_Request, Sequence[int], Future[list[View]]] | None = None

    def load(self, scenario: Scenario, preview_width: int | None = None) -> None:
        self._loaded = scenario, preview_width

    def render(
        self,
        state: SceneState,
        cameras: Sequence[int],
        next_state: SceneState | None = None,
        view_filter: ViewFilter | None = None,
    ) -> list[View]:
        assert self._loaded, "load a scenario first"
        if not cameras:
            return []
        request, prefetch, self._prefetch = _Request(*self._loaded, state.time_s), self._prefetch, None
        if prefetch and prefetch[0] == request and set(cameras) <= set(prefetch[1]):
            views = [view for view in prefetch[2].result() if view.camera in cameras]
        else:
            views = self._submit(request, state, cameras).result()
        if next_state:
            request = _Request(*self._loaded, next_state.time_s)
            future = self._submit(request, next_state, cameras)
            self._prefetch = request, cameras, future
        return views

    def render_overview(self, radius_m: float, side_px: int) -> None:
        return None

    def render_scenery_depths(self) -> None:
        return None

    def close(self) -> None:
        self._connection.close()

    def _discard_frame_grabber(self) -> None:
        self._frame_grabber = None

    def _submit(self, request: _Request, state: SceneState, cameras: Sequence[int]) -> Future[list[View]]:
        placement = request.scenario.site.spot or RigPlacement()
        return self._connection.submit(placement.level, partial(self._grab_views, request, state, cameras))

    def _grab_views(
        self, request: _Request, state: SceneState, cameras: Sequence[int], client: AirSimClient
    ) -> list[View]:
        frame_grabber = self._frame_grabber = self._frame_grabber or self._set_up_level(
            client, request.scenario
        )
        if request.preview_width:
            return frame_grabber.grab_preview(request.scenario, state, cameras, request.preview_width)
        views = frame_grabber.grab_views(request.scenario, state, cameras)
        self.measurements = {"mask_colours": frame_grabber.get_mask_colours()}
        return views

    def _set_up_level(self, client: AirSimClient, scenario: Scenario) -> FrameGrabber:
        placement = scenario.site.spot or RigPlacement()
        self._notify(Notice("setting up AirSim", is_transient=True))
        level_controller = self._connection.create_controller(client, scenario.rig)
        client.call("simPause", True)
        pool = SceneObjectPool(client, self._setup.roles, self._connection.initial_poses)
        if pool.missing_actors:
            message = f"The level has no actor called {', '.join(pool.missing_actors)}."
            if all(is_same_level(site.level, placement.level) for site in self._setup.sites.values()):
                raise StudioError(f"{message} Correct the project's actors.")
            self._notify(Notice(f"{placement.level}: {message}"))
        if not client.dialect.is_cosys:
            client.call("simSetSegmentationObjectID", ".*", 0, True)  # scenery ids may collide with actor ids
        level_controller.place_rig(placement, scenario.rig)
        reasons_by_condition = level_controller.detect_unsupported_conditions(scenario.rig, _PROBE_WEATHER)
        for reason in dict.fromkeys(reasons_by_condition.values()):
            self._notify(Notice(reason))
        self.unsupported_conditions = UNCONTROLLABLE_CONDITIONS | reasons_by_condition
        return FrameGrabber(client, level_controller, pool, self._setup)
