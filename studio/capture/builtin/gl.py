"""Helpers for a headless OpenGL context: textures, mesh buffers and shader programs."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import moderngl
import numpy as np

from studio.capture.builtin.mesh import ATTRIBUTE_SIZES, Mesh
from studio.dataset.media.images import ImageArray
from studio.errors import StudioError
from studio.resource_files import read_resource_text

# Each sampler has the same texture unit in every shader.
TEXTURE_UNITS = {
    f"{name}_map": unit
    for unit, name in enumerate(
        (
            "source",
            "snow",
            "albedo",
            "normal",
            "depth",
            "shadow",
            "ground",
            "noise",
            "relief",
            "cloud",
            "pattern",
            "window",
            "leaf",
        )
    )
}
Uniforms = dict[str, Any]  # values by GLSL uniform name
_LINUX_CONTEXT_OPTIONS: dict[str, Any] = {"backend": "egl", "libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
MAX_EGL_DEVICES = 32  # EGL also lists GPUs that this user or container may not open
_LINUX_INSTALL_HINT = "On Debian or Ubuntu: sudo apt-get install libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri"


def create_context() -> moderngl.Context:
    """Return a context on the first device that works. EGL lists GPUs before its software renderer."""
    is_linux, errors = sys.platform == "linux", []
    for device_index in range(MAX_EGL_DEVICES if is_linux else 1):
        options = {**_LINUX_CONTEXT_OPTIONS, "device_index": device_index} if is_linux else {}
        try:
            context = moderngl.create_context(330, standalone=True, **options)
        except Exception as error:  # glcontext raises plain exceptions
            errors.append(error)
        else:
            context.gc_mode = "auto"
            return context
    hint = _LINUX_INSTALL_HINT if is_linux else "Install or update the graphics driver."
    raise StudioError(
        f"The built-in simulator needs OpenGL 3.3, but could not create a context ({errors[0]}).\n{hint}"
    ) from errors[0]


def bind_textures(**textures: Any) -> None:
    """Bind each of `textures` to the texture unit that `TEXTURE_UNITS` assigns to its keyword."""
    for name, texture in textures.items():
        texture.use(TEXTURE_UNITS[name])


def create_tiling_texture(
    context: moderngl.Context, image: ImageArray
) -> moderngl.Texture | moderngl.TextureArray:
    """Upload a four-channel `image`, or a stack of such images, and return a repeating, mipmapped texture."""
    size: Any = image.shape[-2::-1]
    texture = (context.texture_array if len(size) == 3 else context.texture)(size, 4, image.tobytes())
    texture.build_mipmaps()
    texture.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
    return texture


def create_clamped_texture(
    context: moderngl.Context,
    size: tuple[int, int],
    channel_count: int = 4,
    dtype: str = "f1",
    linear_filter: bool = False,
) -> moderngl.Texture:
    texture = context.texture(size, channel_count, dtype=dtype)
    texture.repeat_x = texture.repeat_y = False
    if not linear_filter:
        texture.filter = moderngl.NEAREST, moderngl.NEAREST
    return texture


class MeshBuffers:
    def __init__(self, context: moderngl.Context, mesh: Mesh) -> None:
        self.vertex_buffer, self.index_buffer = context.buffer(mesh.vertices), context.buffer(mesh.faces)


def _load_shader_source(name: str) -> str:
    """Return the source of the shader file `name`, with its `#include` directives expanded."""
    return re.sub(
        r'#include "(.+)"', lambda match: _load_shader_source(match[1]), read_resource_text("shaders", name)
    )


class ShaderProgram:
    def __init__(self, context: moderngl.Context, vertex_shader_name: str, fragment_shader_name: str) -> None:
        self._context = context
        version = "#version 330\n"
        self._program = context.program(
            version + _load_shader_source(f"{vertex_shader_name}.vert"),
            version + _load_shader_source(f"{fragment_shader_name}.frag"),
        )
        members = {name: self._program[name] for name in self._program}
        self._uniforms = {
            name: member for name, member in members.items() if isinstance(member, moderngl.Uniform)
        }
        self._attribute_names = [
            name for name in ATTRIBUTE_SIZES if isinstance(members.get(name), moderngl.Attribute)
        ]
        self._empty_vertex_array = None if self._attribute_names else context.vertex_array(self._program, [])
        self.set_uniforms(TEXTURE_UNITS)

    def set_uniforms(self, values: Uniforms) -> None:
        """Write `values` to the uniforms of the same names. Names that the program lacks are ignored."""
        for name, value in values.items():
            if (uniform := self._uniforms.get(name)) is not None:
                # GLSL matrices are column-major, so a row-major array is transposed.
                uniform.write(np.asarray(value, "i4" if name in TEXTURE_UNITS else "f4").tobytes())

    def create_vertex_array(
        self, mesh: MeshBuffers, instance_buffer: moderngl.Buffer, instance_attributes: Sequence[str]
    ) -> moderngl.VertexArray:
        """Return a vertex array that binds `mesh` and `instance_buffer` to this program.

        For each instance, `instance_buffer` holds one vec4 per name in `instance_attributes`.
        """
        layout = " ".join(
            f"{size}f" if name in self._attribute_names else f"{size}x4"
            for name, size in ATTRIBUTE_SIZES.items()
        )
        instance_binding = (
            instance_buffer,
            " ".join("4f" for _ in instance_attributes) + "/i",
            *instance_attributes,
        )
        return self._context.vertex_array(
            self._program,
            [(mesh.vertex_buffer, layout, *self._attribute_names), instance_binding],
            mesh.index_buffer,
        )

    def draw_without_mesh(self, vertex_count: int = 3) -> None:
        assert self._empty_vertex_array
        self._empty_vertex_array.render(vertices=vertex_count)
