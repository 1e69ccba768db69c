"""The built-in simulator: cached backgrounds, with actors and precipitation composited per frame."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from studio.capture.assets.catalogue import Catalogue, load_bundled_catalogue
from studio.capture.builtin.actor_compositor import (
    ActorCompositor,
    compute_exposure_s,
    create_precipitation,
    downscale_rig,
)
from studio.capture.builtin.background import Background, BackgroundRenderer, GBuffer, Postprocessor
from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.compositing import (
    StaticLayers,
)
from studio.capture.builtin.gl import Uniforms, create_context
from studio.capture.builtin.image_site import UNSUPPORTED_CONDITIONS, ImageSite
from studio.capture.builtin.lighting import compute_light_uniforms, compute_weather_uniforms
from studio.capture.builtin.mesh import FloatArray
from studio.capture.rendering.simulator import NoticeCallback, SiteOverview, View, ViewFilter
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.scenario import Scenario, SceneState, Site
from studio.capture.scene.site_survey import (
    HEIGHT_MAP_SIDE,
    DepthImage,
    HeightMap,
    Obstacles,
    unproject_depth,
)

_OVERVIEW_MEAN_BRIGHTNESS = 80  # constant at every hour, and dark enough for overlays


class BuiltinSimulator:
    def __init__(self, notify: NoticeCallback | None = None, catalogue: Catalogue | None = None) -> None:
        self.unsupported_conditions: dict[str, str] = {}
        self.measurements: dict[str, object] = {}
        self._catalogue = catalogue or load_bundled_catalogue()
        self._context = create_context()
        self.renderer = f"{self._context.info['GL_RENDERER']}, OpenGL {self._context.info['GL_VERSION']}"
        self._background_renderer = BackgroundRenderer(self._context)
        self._postprocessor = Postprocessor(self._context)
        self._compositor = ActorCompositor(self._context, self._catalogue)
        self.actor_meshes = self._compositor.actor_meshes
        self._image_site: ImageSite | None = None
        self._scenario: Scenario | None = None
        self._is_preview = False
        self._light_uniforms: Uniforms = {}
        self._gbuffers: dict[int, GBuffer] = {}  # cached only in a preview, where the light changes
        self._backgrounds: dict[int, Background] = {}
        self._cameras: list[PinholeCamera] = []
        self._static_layers: dict[int, StaticLayers] = {}

    def load(self, scenario: Scenario, preview_width: int | None = None) -> None:
        scenario = scenario.replace(rig=downscale_rig(scenario.rig, preview_width))
        previous_scenario, self._scenario, self._is_preview = self._scenario, None, bool(preview_width)
        site_changed = previous_scenario is None or previous_scenario.site != scenario.site
        view_changed = site_changed or (
            previous_scenario is not None and previous_scenario.rig != scenario.rig
        )
        light_changed = site_changed or _get_light_conditions(previous_scenario) != _get_light_conditions(
            scenario
        )
        base_changed = previous_scenario is None or (
            previous_scenario.conditions,
            previous_scenario.camera_model,
        ) != (
            scenario.conditions,
            scenario.camera_model,
        )
        # Stale caches are cleared first, so that two sites are never in memory together.
        for layer_cache, is_stale in (
            (self._gbuffers, view_changed),
            (self._backgrounds, view_changed or light_changed),
            (self._static_layers, view_changed or base_changed),
        ):
            if is_stale:
                layer_cache.clear()
        if site_changed:
            self._load_site(scenario.site)
        if light_changed:
            image_site = self._image_site
            self._light_uniforms = (
                image_site.light_uniforms
                if image_site
                else self._background_renderer.set_light(compute_light_uniforms(scenario.conditions))
            )
        if view_changed:
            self._cameras = [
                PinholeCamera.from_rig(scenario.rig, camera_index)
                for camera_index in range(scenario.rig.cameras)
            ]
        self._compositor.load_actors(
            scenario,
            (self._image_site or self._background_renderer.scenery).perches,
            self._light_uniforms | compute_weather_uniforms(scenario.conditions, self._light_uniforms),
        )
        self._scenario = scenario

    def render(
        self,
        state: SceneState,
        cameras: Sequence[int],
        next_state: SceneState | None = None,
        view_filter: ViewFilter | None = None,
    ) -> Iterator[View]:
        pinhole_cameras = {camera_index: self._cameras[camera_index] for camera_index in cameras}
        return self._compositor.render_views(state, pinhole_cameras, self.get_static_layers, view_filter)

    def render_overview(self, radius_m: float, side_px: int) -> SiteOverview | None:
        if self._image_site:
            return None
        # The map is rendered once per site, so it uses a fixed daylight in place of the scenario's light.
        renderer, conditions = self._background_renderer, Conditions(hour=10)
        camera = PinholeCamera.create_overhead(radius_m, side_px)
        light_uniforms = renderer.set_light(compute_light_uniforms(conditions))
        background = renderer.shade_gbuffer(renderer.render_gbuffer(camera), camera, with_haze=False)
        image = self._postprocessor.render_image(
            background, compute_weather_uniforms(conditions, light_uniforms)
        )
        renderer.set_light(self._light_uniforms)
        normalized_image = cv2.convertScaleAbs(image, alpha=_OVERVIEW_MEAN_BRIGHTNESS / max(image.mean(), 1))
        return SiteOverview(radius_m, np.asarray(normalized_image, np.uint8), renderer.scenery.perches)

    def survey_obstacles(self, radius_m: float, side_px: int = HEIGHT_MAP_SIDE) -> Obstacles:
        assert self._scenario, "no scenario is loaded"
        perches: FloatArray | None
        if self._image_site:
            points, perches = np.empty((0, 3)), self._image_site.perches
        else:
            camera = PinholeCamera.create_overhead(radius_m, side_px)
            depth = self._background_renderer.render_gbuffer(camera).read_depth()
            points = unproject_depth(depth, camera.focal_px, camera.axes, camera.position)
            perches = self._background_renderer.scenery.perches
        return Obstacles(self._scenario.site, HeightMap.from_points(points, radius_m, side_px), perches)

    def render_scenery_depths(self) -> list[DepthImage]:
        return [self._get_background(index).read_depth(camera) for index, camera in enumerate(self._cameras)]

    def get_static_layers(self, camera_index: int) -> StaticLayers:
        """Return the time-independent layers of camera `camera_index`, rendering them on a cache miss."""
        if camera_index not in self._static_layers:
            scenario, image_site = self._scenario, self._image_site
            assert scenario, "no scenario is loaded"
            conditions, camera = scenario.conditions, self._cameras[camera_index]
            background = self._get_background(camera_index)
            weather_uniforms = compute_weather_uniforms(conditions, self._light_uniforms)
            self._static_layers[camera_index] = StaticLayers(
                camera,
                background.colour_texture,
                self._postprocessor.render_image(
                    background, weather_uniforms, is_photograph=image_site is not None
                ),
                create_precipitation(scenario, camera, camera_index, weather_uniforms["fog_colour"]),
                compute_exposure_s(scenario, self._light_uniforms),
                image_site.get_blur_px(camera_index) if image_site else 0,
                None if image_site and not image_site.is_panorama else self._light_uniforms["sun_direction"],
            )
        return self._static_layers[camera_index]

    def close(self) -> None:
        # Releasing the context frees its objects. They must not be freed again in another context.
        self._context.gc_mode = "context_gc"
        self._context.release()

    def _load_site(self, site: Site) -> None:
        if site.photographs:
            self._image_site = ImageSite(self._catalogue.backdrops[site.environment], site.seed)
        else:
            self._image_site = None
            self._background_renderer.set_site(site)
        self.unsupported_conditions = UNSUPPORTED_CONDITIONS if site.photographs else {}

    def _get_background(self, camera_index: int) -> Background:
        if camera_index not in self._backgrounds:
            self._backgrounds[camera_index] = self._render_background(
                self._cameras[camera_index], camera_index
            )
        return self._backgrounds[camera_index]

    def _render_background(self, camera: PinholeCamera, camera_index: int) -> Background:
        if self._image_site:
            return self._image_site.render_background(self._context, camera, camera_index)
        gbuffer = self._gbuffers.get(camera_index) or self._background_renderer.render_gbuffer(camera)
        if self._is_preview:
            self._gbuffers[camera_index] = gbuffer
        return self._background_renderer.shade_gbuffer(gbuffer, camera)


def _get_light_conditions(scenario: Scenario | None) -> Conditions | None:
    """Return `scenario.conditions` with fog, snow and rain set to 0, or None if `scenario` is None.

    Those three conditions do not affect lighting.
    """
    return scenario.conditions.replace(fog=0, snow=0, rain=0) if scenario else None
