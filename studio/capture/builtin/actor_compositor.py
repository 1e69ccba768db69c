"""Draws a scenario's actors and precipitation over static backgrounds, whatever rendered those."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial

import moderngl
import numpy as np

from studio.capture.assets.catalogue import Catalogue
from studio.capture.builtin.actor_mesh_set import ActorMeshSet
from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.compositing import (
    StaticLayers,
    find_visible_instances,
    predict_labelled_classes,
    render_patches,
)
from studio.capture.builtin.gl import Uniforms
from studio.capture.builtin.mesh import FloatArray
from studio.capture.builtin.precipitation import Precipitation
from studio.capture.builtin.sprites import SpriteRenderer
from studio.capture.rendering.simulator import View, ViewFilter
from studio.capture.scene.layered_image import LayeredImage
from studio.capture.scene.rig import MIN_SIDE_PX, Rig
from studio.capture.scene.scenario import Scenario, SceneState

DARK_EXPOSURE_GAIN = 3  # the additional exposure time at night, as a multiple of the daytime value


class ActorCompositor:
    def __init__(self, context: moderngl.Context, catalogue: Catalogue) -> None:
        self.actor_meshes = ActorMeshSet(catalogue)
        self.sprite_renderer = SpriteRenderer(context)

    def load_actors(self, scenario: Scenario, perches: FloatArray | None, uniforms: Uniforms) -> None:
        """Upload the meshes of the actors in `scenario`, and their light and weather `uniforms`."""
        self.sprite_renderer.upload_meshes(self.actor_meshes.load_scenario(scenario, perches), uniforms)

    def render_views(
        self,
        state: SceneState,
        cameras: Mapping[int, PinholeCamera],
        get_static_layers: Callable[[int], StaticLayers],
        view_filter: ViewFilter | None,
        uniforms_by_camera: Mapping[int, Uniforms] | None = None,
    ) -> Iterator[View]:
        """Yield a view of `state` for each of `cameras`, by index, that `view_filter` does not reject.

        `uniforms_by_camera` overrides uniforms of `load_actors` for each camera.
        """
        instances = self.actor_meshes.get_instances(state)
        for camera_index, camera in cameras.items():
            visible_instances = find_visible_instances(instances, camera)
            if view_filter and not view_filter(predict_labelled_classes(visible_instances)):
                continue
            layers = get_static_layers(camera_index)
            if uniforms_by_camera:
                self.sprite_renderer.set_uniforms(uniforms_by_camera[camera_index])
            image_patches, mask_patches = render_patches(
                self.sprite_renderer, instances, visible_instances, layers
            )
            render_precipitation = (
                cache(partial(layers.precipitation.render_layer, state.time_s))
                if layers.precipitation
                else None
            )
            yield View(
                camera_index,
                LayeredImage(layers.base_image, image_patches, render_precipitation),
                mask_patches,
            )


def create_precipitation(
    scenario: Scenario, camera: PinholeCamera, camera_index: int, fog_colour: FloatArray
) -> Precipitation | None:
    """Return the snow and rain of `scenario`, slightly brighter than `fog_colour`, or None if it has none."""
    if not (scenario.conditions.snow or scenario.conditions.rain):
        return None
    colour = (255 * np.sqrt(np.minimum(1.45 * fog_colour[::-1], 1))).astype(np.uint8)
    return Precipitation(scenario.conditions, camera, scenario.site.seed, camera_index, colour)


def compute_exposure_s(scenario: Scenario, light_uniforms: Uniforms) -> float:
    return scenario.camera_model.exposure_s * (1 + DARK_EXPOSURE_GAIN * light_uniforms["darkness"])


def downscale_rig(rig: Rig, width: int | None) -> Rig:
    """Return `rig` with its image size scaled down to `width`, but with no side below `MIN_SIDE_PX`."""
    scale = min(1, max((width or rig.width) / rig.width, MIN_SIDE_PX / min(rig.width, rig.height)))
    return rig.replace(width=round(rig.width * scale), height=round(rig.height * scale))
