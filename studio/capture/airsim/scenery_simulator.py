"""The `Simulator` that draws the studio's own actors into an AirSim level's images."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from studio.capture.airsim.address import Address
from studio.capture.airsim.level_connection import LevelConnection
from studio.capture.airsim.level_controller import UNCONTROLLABLE_CONDITIONS
from studio.capture.airsim.occlusion import SKY_DEPTH_M, compute_distance_map, resample_depth
from studio.capture.airsim.settings import PREVIEW_WIDTH
from studio.capture.airsim.stills import StillFetcher, StillRequest, Stills
from studio.capture.assets.catalogue import Catalogue
from studio.capture.builtin.actor_compositor import (
    ActorCompositor,
    compute_exposure_s,
    create_precipitation,
    downscale_rig,
)
from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.compositing import StaticLayers
from studio.capture.builtin.gl import Uniforms, create_clamped_texture, create_context
from studio.capture.builtin.lighting import apply_fog_to_image, compute_weather_uniforms
from studio.capture.rendering.simulator import NoticeCallback, View, ViewFilter
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.layered_image import Rect
from studio.capture.scene.perching import NO_PERCHES
from studio.capture.scene.scenario import RigPlacement, Scenario, SceneState
from studio.capture.scene.site_survey import DepthImage

_SCENERY_DEPTH_WIDTH = 240


class ScenerySimulator:
    """Composites the actors of `catalogue` over still images from the AirSim server at `address`.

    Stills are fetched again only when the rig, the hour or the fog changes. A preview does not wait for
    them: its views are marked `is_outdated` until they arrive. Snow and rain move, so they are drawn here,
    and so is fog in a level that has none. See `LevelConnection` for `is_shared`.
    """

    def __init__(
        self,
        notify: NoticeCallback,
        address: Address,
        catalogue: Catalogue,
        hidden_actors: tuple[str, ...],
        is_shared: bool,
        retry_timeout_s: float,
        timeout_s: int,
    ) -> None:
        self._context = create_context()
        self._compositor = ActorCompositor(self._context, catalogue)
        self._connection = LevelConnection(notify, address, retry_timeout_s, timeout_s, is_shared=is_shared)
        self._fetcher = StillFetcher(notify, self._connection, hidden_actors)
        self.renderer = f"{self._connection.dialect.title}; actors by {self._context.info['GL_RENDERER']}"
        self.unsupported_conditions = dict(UNCONTROLLABLE_CONDITIONS)
        self.measurements: dict[str, object] = {}
        self._loaded: tuple[Scenario, int | None] | None = None
        self._stills: Stills | None = None
        self._pending_stills: Future[Stills] | None = None
        self._prepared_for: tuple[Scenario, int | None, Stills] | None = None
        self._layers_key: object = None
        self._cameras: list[PinholeCamera] = []
        self._static_layers: dict[int, StaticLayers] = {}
        self._actor_fog_uniforms: dict[int, Uniforms] = {}

    def load(self, scenario: Scenario, preview_width: int | None = None) -> None:
        self._loaded = scenario, preview_width

    def render(
        self,
        state: SceneState,
        cameras: Sequence[int],
        next_state: SceneState | None = None,
        view_filter: ViewFilter | None = None,
    ) -> Iterator[View]:
        assert self._loaded, "load a scenario first"
        if not cameras:
            return
        scenario, preview_width = self._loaded
        stills, is_outdated = self._get_stills(len(cameras))
        if self._prepared_for != (scenario, preview_width, stills):
            self._prepare_compositing(scenario, preview_width, stills)
        for view in self._compositor.render_views(
            state,
            {camera_index: self._cameras[camera_index] for camera_index in cameras},
            partial(self._get_static_layers, scenario, stills),
            view_filter,
            self._actor_fog_uniforms,
        ):
            yield replace(view, camera_pose=stills.camera_poses[view.camera], is_outdated=is_outdated)

    def render_overview(self, radius_m: float, side_px: int) -> None:
        return None

    def render_scenery_depths(self) -> list[DepthImage]:
        assert self._loaded, "load a scenario first"
        rig = downscale_rig(self._loaded[0].rig, _SCENERY_DEPTH_WIDTH)
        rect = Rect(0, 0, rig.width, rig.height)
        depths = (resample_depth(depth, rect, rect) for depth in self._get_stills(rig.cameras)[0].depths)
        return [np.where(depth < SKY_DEPTH_M, depth, np.float32(np.inf)) for depth in depths]

    def close(self) -> None:
        self._connection.close()
        self._context.gc_mode = "context_gc"  # the context's objects must not be freed in another context

    def _get_stills(self, camera_count: int) -> tuple[Stills, bool]:
        """Return stills for the loaded scenario, and whether they are those of an earlier one.

        Only a preview gets outdated stills, while the current ones are fetched.
        """
        assert self._loaded
        scenario, preview_width = self._loaded
        is_small = preview_width is not None and (camera_count > 1 or preview_width <= PREVIEW_WIDTH)
        while True:
            must_wait = not (preview_width and self._stills)
            if self._pending_stills and (must_wait or self._pending_stills.done()):
                pending_stills, self._pending_stills = self._pending_stills, None
                self._stills = pending_stills.result()
            placement, conditions = scenario.site.spot or RigPlacement(), scenario.conditions
            request = self._fetcher.normalize_request(
                StillRequest(placement, scenario.rig, conditions.hour, conditions.fog, is_small)
            )
            if self._stills and self._stills.request == request:
                return self._stills, False
            self._pending_stills = self._pending_stills or self._connection.submit(
                placement.level, partial(self._fetcher.fetch_stills, request)
            )
            if preview_width and self._stills:
                return self._stills, True

    def _prepare_compositing(self, scenario: Scenario, preview_width: int | None, stills: Stills) -> None:
        self._compositor.load_actors(scenario, NO_PERCHES, stills.light_uniforms)
        self._prepared_for = scenario, preview_width, stills
        weather = self._get_added_weather(scenario, stills)
        key = stills, preview_width, weather, scenario.camera_model, scenario.site.seed
        if key == self._layers_key:
            return
        self._layers_key, self._static_layers = key, {}
        still_width = stills.images[0].shape[1]
        rig = downscale_rig(stills.request.rig, min(preview_width or still_width, still_width))
        self._cameras = [PinholeCamera.from_rig(rig, camera_index) for camera_index in range(rig.cameras)]
        self._actor_fog_uniforms = {}
        for camera_index in range(rig.cameras):
            added_fog = self._get_added_fog(scenario, stills, camera_index)
            density = added_fog["fog_density"] + (stills.fog.density if stills.fog else 0)
            self._actor_fog_uniforms[camera_index] = added_fog | {"fog_density": density}
        hour_reason = self._fetcher.get_unsupported_conditions(stills.request.placement.level).get("hour")
        self.unsupported_conditions = UNCONTROLLABLE_CONDITIONS | (
            {"hour": hour_reason} if hour_reason else {}
        )
        self.measurements = {
            "sun_direction": stills.light_uniforms["sun_direction"].round(3).tolist(),
            "level_fog_per_m": stills.fog.density if stills.fog else 0,
        }

    def _get_added_weather(self, scenario: Scenario, stills: Stills) -> Conditions:
        """Return the fog, snow and rain of `scenario` that the level does not render."""
        conditions = scenario.conditions
        lacks_fog = "fog" in self._fetcher.get_unsupported_conditions(stills.request.placement.level)
        return Conditions(fog=conditions.fog * lacks_fog, snow=conditions.snow, rain=conditions.rain)

    def _get_added_fog(self, scenario: Scenario, stills: Stills, camera_index: int) -> Uniforms:
        uniforms = compute_weather_uniforms(self._get_added_weather(scenario, stills), stills.light_uniforms)
        return uniforms | ({"fog_colour": stills.fog.colours[camera_index]} if stills.fog else {})

    def _get_static_layers(self, scenario: Scenario, stills: Stills, camera_index: int) -> StaticLayers:
        if camera_index not in self._static_layers:
            camera, added_fog = (
                self._cameras[camera_index],
                self._get_added_fog(scenario, stills, camera_index),
            )
            distances = compute_distance_map(stills.depths[camera_index], camera.size, camera.focal_px)
            distance_texture = create_clamped_texture(self._context, camera.size, 1, "f4")
            distance_texture.write(distances)
            distance_texture.swizzle = "RRRR"  # the sprite shader reads the distance from alpha
            image = cv2.resize(stills.images[camera_index], camera.size, interpolation=cv2.INTER_AREA)
            self._static_layers[camera_index] = StaticLayers(
                camera,
                distance_texture,
                apply_fog_to_image(np.asarray(image, np.uint8), distances, added_fog),
                create_precipitation(scenario, camera, camera_index, added_fog["fog_colour"]),
                compute_exposure_s(scenario, stills.light_uniforms),
                0,
                stills.light_uniforms["sun_direction"],
            )
        return self._static_layers[camera_index]
