"""Cascaded shadow maps of the scenery."""

import moderngl
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.gl import ShaderProgram, Uniforms, bind_textures
from studio.capture.builtin.mesh import FloatArray, cross, norm, normalize
from studio.capture.builtin.prop_renderer import PropRenderer

NEAR_CASCADE_RADIUS_M, FAR_CASCADE_RADIUS_M = 85, 720
_DEPTH_RANGE_M = 2500
_CASCADE_SIDE_PX = 1280
_MIN_CASTER_RADIUS_TEXELS = 2.5
NO_SHADOW_UNIFORMS = {"cascade_scale": 0}


class ShadowMapRenderer:
    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        solid_shader, leaf_shader = (
            ShaderProgram(context, "shadow", f"shadow_{name}") for name in ("solid", "leaves")
        )
        self._caster_shaders = {"facade": solid_shader, "solid": solid_shader, "leaves": leaf_shader}
        self._depth_texture = context.depth_texture((2 * _CASCADE_SIDE_PX, _CASCADE_SIDE_PX))
        self._framebuffer = context.framebuffer(depth_attachment=self._depth_texture)
        bind_textures(shadow_map=self._depth_texture)

    def render_cascades(self, prop_renderer: PropRenderer, sun_direction: FloatArray) -> Uniforms:
        """Render the near and far shadow cascades into one texture, and return the uniforms to sample it.

        If `sun_direction` is below the horizon, render nothing and return `NO_SHADOW_UNIFORMS`.
        """
        if sun_direction[2] < -0.03:
            return NO_SHADOW_UNIFORMS
        right_axis = normalize(cross(sun_direction, np.array([0, 0, 1.0])))
        self._framebuffer.use()
        self._framebuffer.clear()
        self._context.enable_only(moderngl.DEPTH_TEST)
        for cascade_index, radius_m in enumerate((NEAR_CASCADE_RADIUS_M, FAR_CASCADE_RADIUS_M)):
            light_matrix = np.array(
                [
                    right_axis / radius_m,
                    cross(sun_direction, right_axis) / radius_m,
                    -sun_direction / _DEPTH_RANGE_M,
                ]
            )

            def select_casters(
                centres: FloatArray,
                radii: FloatArray,
                light_matrix: FloatArray = light_matrix,
                radius_m: float = radius_m,
            ) -> NDArray[np.bool_]:
                is_inside = np.abs(centres @ light_matrix[:2].T).max(axis=1) < 1 + radii / radius_m
                # At a low elevation the cascade spans the whole site, so small, distant casters are culled.
                texel_m = np.maximum(2 * radius_m / _CASCADE_SIDE_PX, norm(centres) / 160)
                return is_inside & (radii > _MIN_CASTER_RADIUS_TEXELS * texel_m)

            self._framebuffer.viewport = (
                cascade_index * _CASCADE_SIDE_PX,
                0,
                _CASCADE_SIDE_PX,
                _CASCADE_SIDE_PX,
            )
            for shader in self._caster_shaders.values():
                shader.set_uniforms({"light_matrix": light_matrix})
            prop_renderer.draw_instances(self._caster_shaders, select_casters)
        return {"shadow_matrix": light_matrix, "cascade_scale": FAR_CASCADE_RADIUS_M / NEAR_CASCADE_RADIUS_M}
