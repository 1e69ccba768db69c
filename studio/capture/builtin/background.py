"""Deferred rendering of the static scenery: G-buffer, lighting, sky, water and post-processing."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import moderngl
import numpy as np

from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.gl import (
    ShaderProgram,
    Uniforms,
    bind_textures,
    create_clamped_texture,
    create_tiling_texture,
)
from studio.capture.builtin.prop_renderer import PropRenderer
from studio.capture.builtin.scenery.environments import build_scenery
from studio.capture.builtin.shadow_maps import ShadowMapRenderer
from studio.capture.builtin.textures.foliage import generate_foliage_layers
from studio.capture.builtin.textures.noise import (
    generate_cloud_texture,
    generate_noise_texture,
    generate_relief_texture,
)
from studio.capture.builtin.textures.patterns import generate_pattern_layers
from studio.capture.builtin.textures.windows import generate_window_layers
from studio.capture.scene.scenario import Site
from studio.capture.scene.site_survey import BACKDROP_DEPTH_M, DepthImage
from studio.dataset.media.images import ImageArray

SURFACE_SHADER_NAMES = ("facade", "solid", "leaves", "ground")
CLOUD_RESOLUTION_SCALE = 0.4
_WATER_VERTEX_COUNT = 24
_MAX_DEPTH_SIDE_PX = 320
_MIN_SKY_DISTANCE_M = 245  # above every estimated distance of a photograph's scenery
_BLEND_COLOUR_KEEP_ALPHA: Any = moderngl.SRC_ALPHA, moderngl.ONE_MINUS_SRC_ALPHA, moderngl.ZERO, moderngl.ONE


@dataclass(frozen=True)
class Background:
    """The lit scenery of one camera.

    `colour_texture` holds linear RGB, with the distance in metres as alpha. A negative distance occludes
    nothing. `snow_texture` holds each pixel's snow accumulation weight and irradiance.
    """

    colour_texture: moderngl.Texture
    snow_texture: moderngl.Texture

    @classmethod
    def create_empty(cls, context: moderngl.Context, size: tuple[int, int]) -> "Background":
        return cls(
            create_clamped_texture(context, size, dtype="f2"), create_clamped_texture(context, size, 2)
        )

    def read_depth(self, camera: PinholeCamera) -> DepthImage:
        """Return a downsampled depth image of the view of `camera`, without features as thin as wires."""
        (width, height), step = camera.size, math.ceil(max(camera.size) / _MAX_DEPTH_SIDE_PX)
        rgba = np.frombuffer(self.colour_texture.read(), np.float16).reshape(height, width, 4)
        samples = rgba[min(step // 2, height - 1) :: step, min(step // 2, width - 1) :: step, 3]
        distances = samples.astype(np.float32)
        rows, columns = (
            np.linspace(-side / 2, side / 2, 2 * count + 1)[1::2]
            for side, count in zip((height, width), distances.shape, strict=True)
        )
        depth = distances * camera.focal_px / np.sqrt(camera.focal_px**2 + rows[:, None] ** 2 + columns**2)
        depth[distances < 0] = BACKDROP_DEPTH_M
        depth[distances < -_MIN_SKY_DISTANCE_M] = np.inf
        return np.asarray(cv2.medianBlur(depth.astype(np.float32), 3), np.float32)


class GBuffer:
    """The unlit albedo, normal and depth of the scenery in one camera's view."""

    def __init__(self, context: moderngl.Context, size: tuple[int, int]) -> None:
        self.textures = {
            "albedo_map": create_clamped_texture(context, size),
            "normal_map": create_clamped_texture(context, size),
            "depth_map": create_clamped_texture(context, size, 1, "f4"),
        }
        self.depth_buffer = context.depth_renderbuffer(size)
        self.framebuffer = context.framebuffer(list(self.textures.values()), self.depth_buffer)

    def read_depth(self) -> DepthImage:
        texture = self.textures["depth_map"]
        depth = np.frombuffer(texture.read(), np.float32).reshape(texture.height, texture.width)
        return np.where(depth > 0, depth, np.float32(np.inf))


class BackgroundRenderer:
    """Renders the scenery of one site at a time."""

    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._surface_shaders = {
            name: ShaderProgram(context, "scenery", name) for name in SURFACE_SHADER_NAMES
        }
        self._lighting_shader, self._cloud_shader, self._sky_shader = (
            ShaderProgram(context, "fullscreen", name) for name in ("lighting", "clouds", "sky")
        )
        self._water_shader, self._wire_shader = (
            ShaderProgram(context, name, name) for name in ("water", "wires")
        )
        self._shadow_renderer = ShadowMapRenderer(context)
        images = {
            "noise_map": generate_noise_texture(),
            "relief_map": generate_relief_texture(),
            "cloud_map": generate_cloud_texture(),
            "pattern_map": generate_pattern_layers(),
            "window_map": generate_window_layers(),
            "leaf_map": generate_foliage_layers(),
        }
        self._textures = {name: create_tiling_texture(context, image) for name, image in images.items()}
        bind_textures(**self._textures)

    def set_site(self, site: Site) -> None:
        """Generate the scenery of `site`, and upload its meshes and ground texture to the GPU."""
        self.scenery = scenery = build_scenery(site)
        self._prop_renderer = PropRenderer(self._context, scenery)
        ground_image = scenery.ground_map.to_texture()
        self._textures["ground_map"] = texture = create_clamped_texture(
            self._context, ground_image.shape[:2], linear_filter=True
        )
        texture.write(ground_image)
        bind_textures(ground_map=texture)
        self._set_uniforms(scenery.get_uniforms())

    def set_light(self, light_uniforms: Uniforms) -> Uniforms:
        """Render the shadow maps, and return `light_uniforms` with the shadow and haze uniforms added."""
        self._light_uniforms = {
            **light_uniforms,
            **self._shadow_renderer.render_cascades(self._prop_renderer, light_uniforms["sun_direction"]),
            "haze_m": self.scenery.haze_m,
        }
        self._set_uniforms(self._light_uniforms)
        return self._light_uniforms

    def render_gbuffer(self, camera: PinholeCamera) -> GBuffer:
        gbuffer = GBuffer(self._context, camera.size)
        gbuffer.framebuffer.use()
        gbuffer.framebuffer.clear()
        self._context.enable_only(moderngl.DEPTH_TEST)
        self._set_camera(camera)
        self._prop_renderer.draw_instances(self._surface_shaders, camera.get_visibility_mask)
        return gbuffer

    def shade_gbuffer(self, gbuffer: GBuffer, camera: PinholeCamera, with_haze: bool = True) -> Background:
        """Return the `Background` rendered by lighting `gbuffer`, then drawing the sky, water and wires."""
        context, background = self._context, Background.create_empty(self._context, camera.size)
        self._set_camera(camera)
        self._set_uniforms({"haze_m": self.scenery.haze_m if with_haze else 1e9})
        cloud_texture = self._draw_clouds(camera)
        framebuffer = context.framebuffer(
            [background.colour_texture, background.snow_texture], gbuffer.depth_buffer
        )
        framebuffer.depth_mask = False
        framebuffer.use()
        context.enable_only(moderngl.DEPTH_TEST)
        bind_textures(source_map=cloud_texture, **gbuffer.textures)
        # Both passes are at the far plane, so the depth test selects scenery pixels, then sky pixels.
        context.depth_func = ">"
        self._lighting_shader.draw_without_mesh()
        context.depth_func = "<"
        self._sky_shader.draw_without_mesh()
        if self.scenery.water:
            reflection_source = create_clamped_texture(context, camera.size, dtype="f2")
            context.copy_framebuffer(
                context.framebuffer(reflection_source), context.framebuffer(background.colour_texture)
            )
            framebuffer.use()
            bind_textures(source_map=reflection_source)
            self._water_shader.draw_without_mesh(_WATER_VERTEX_COUNT)
        self._draw_wires(camera)
        return background

    def _draw_clouds(self, camera: PinholeCamera) -> moderngl.Texture:
        width, height = (max(round(side * CLOUD_RESOLUTION_SCALE), min(side, 100)) for side in camera.size)
        cloud_texture = create_clamped_texture(self._context, (width, height), dtype="f2", linear_filter=True)
        framebuffer = self._context.framebuffer(cloud_texture)
        framebuffer.use()
        self._context.enable_only(moderngl.NOTHING)
        self._cloud_shader.draw_without_mesh()
        return cloud_texture

    def _draw_wires(self, camera: PinholeCamera) -> None:
        self._wire_shader.set_uniforms({"min_coverage": 1})
        self._prop_renderer.draw_instances({"wires": self._wire_shader}, camera.get_visibility_mask)
        # Wires thinner than a pixel are alpha-blended, and do not write the distance channel.
        self._wire_shader.set_uniforms({"min_coverage": 0})
        self._context.blend_func = _BLEND_COLOUR_KEEP_ALPHA
        self._context.enable(moderngl.BLEND)
        self._prop_renderer.draw_instances({"wires": self._wire_shader}, camera.get_visibility_mask)

    def _set_camera(self, camera: PinholeCamera) -> None:
        self._set_uniforms({**camera.get_uniforms(camera.image_rect), "focal_px": camera.focal_px})

    def _set_uniforms(self, uniforms: Uniforms) -> None:
        for shader in (
            *self._surface_shaders.values(),
            self._lighting_shader,
            self._cloud_shader,
            self._sky_shader,
            self._water_shader,
            self._wire_shader,
        ):
            shader.set_uniforms(uniforms)


class Postprocessor:
    """Applies weather, tone mapping and antialiasing to a background."""

    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._fog_shader, self._antialias_shader = (
            ShaderProgram(context, "fullscreen", name) for name in ("fog", "antialias")
        )
        self._framebuffers: list[moderngl.Framebuffer] = []

    def render_image(
        self, background: Background, weather_uniforms: Uniforms, is_photograph: bool = False
    ) -> ImageArray:
        """Return `background` as a BGR image. If `is_photograph`, skip tone mapping and antialiasing."""
        context, size = self._context, background.colour_texture.size
        source_texture: Any = background.colour_texture
        if not self._framebuffers or self._framebuffers[0].size != size:
            self._framebuffers = [
                context.framebuffer(create_clamped_texture(context, size, linear_filter=True))
                for _ in range(2)
            ]
        context.enable_only(moderngl.NOTHING)
        self._fog_shader.set_uniforms({**weather_uniforms, "is_photograph": is_photograph})
        bind_textures(snow_map=background.snow_texture)
        shaders = [self._fog_shader] if is_photograph else [self._fog_shader, self._antialias_shader]
        for shader, framebuffer in zip(shaders, self._framebuffers, strict=False):
            framebuffer.use()
            bind_textures(source_map=source_texture)
            shader.draw_without_mesh()
            [source_texture] = framebuffer.color_attachments
        rgba = np.frombuffer(source_texture.read(), np.uint8).reshape(size[1], size[0], 4)
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR), np.uint8)
