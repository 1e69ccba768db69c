"""Renders one actor or flock to a supersampled sprite, which gives both its pixels and its mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import moderngl
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.actors.actor_mesh import ActorMesh
from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.gl import (
    MeshBuffers,
    ShaderProgram,
    Uniforms,
    bind_textures,
    create_tiling_texture,
)
from studio.capture.builtin.mesh import FloatArray, norm
from studio.capture.builtin.textures.patterns import generate_pattern_layers
from studio.capture.scene.actors import MAX_FLOCK_SIZE, Pose
from studio.capture.scene.layered_image import Rect

OCCLUDED_ID = 255  # the member id of a sample that is behind scenery or outside the image
MAX_ALPHA = 65535
_FRAMEBUFFER_SIZE_STEP = 64
_MAX_CACHED_FRAMEBUFFER_SAMPLES = 1024 * 512
_MAX_CACHED_FRAMEBUFFERS = 60
_BLEND_PREMULTIPLIED: Any = moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA


@dataclass(frozen=True)
class MeshInstance:
    """An actor's mesh at a pose.

    `member_states` has a row (x, y, z, joint angle) per flock member, and one row for any other actor. An
    instance with `penumbra_px` is rendered as a shadow.
    """

    pose: Pose
    actor_mesh: ActorMesh
    member_states: FloatArray
    penumbra_px: float | None = None

    @cached_property
    def bounding_radius(self) -> float:
        """Return the radius of a sphere at `pose.position` that contains every member of the actor."""
        formation_radius = (
            norm(self.member_states[:, :3] - self.pose.position).max() if self.pose.actor.members else 0
        )
        return self.actor_mesh.bounding_radius + formation_radius


@dataclass(frozen=True)
class Sprite:
    """A rendered instance, with `scale` × `scale` samples per pixel of `rect`.

    `bgra` is linear and premultiplied. `member_ids` holds the 1-based member index of each sample, 0 where
    empty, or `OCCLUDED_ID`.
    """

    instance: MeshInstance
    rect: Rect
    scale: int
    bgra: NDArray[np.uint16]
    member_ids: NDArray[np.uint8]

    def get_sample_slices(self, region: Rect) -> tuple[slice, slice]:
        """Return the row and column slices of `bgra` and `member_ids` for `region`, given in image pixels."""
        return Rect(*(self.scale * coordinate for coordinate in region)).to_slices(
            Rect(*(self.scale * coordinate for coordinate in self.rect))
        )


class SpriteRenderer:
    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._shader = ShaderProgram(context, "actor", "actor")
        self._pattern_texture = create_tiling_texture(context, generate_pattern_layers())
        bind_textures(pattern_map=self._pattern_texture)
        self._member_buffer = context.buffer(reserve=16 * MAX_FLOCK_SIZE, dynamic=True)
        self._vertex_arrays: dict[ActorMesh, moderngl.VertexArray] = {}
        self._framebuffers: dict[tuple[int, int], moderngl.Framebuffer] = {}

    def upload_meshes(self, actor_meshes: Sequence[ActorMesh], uniforms: Uniforms) -> None:
        self._vertex_arrays = {
            actor_mesh: self._vertex_arrays.get(actor_mesh)
            or self._shader.create_vertex_array(
                MeshBuffers(self._context, actor_mesh.mesh), self._member_buffer, ["member_state"]
            )
            for actor_mesh in actor_meshes
        }
        self.set_uniforms(uniforms)

    def set_uniforms(self, uniforms: Uniforms) -> None:
        self._shader.set_uniforms(uniforms)

    def render_sprite(
        self,
        instance: MeshInstance,
        camera: PinholeCamera,
        background_texture: moderngl.Texture,
        rect: Rect,
        scale: int,
    ) -> Sprite:
        """Render `instance` within `rect` at `scale` samples per pixel side, and return the sprite.

        The distances in `background_texture` determine where scenery occludes the instance.
        """
        size = rect.width * scale, rect.height * scale
        framebuffer = self._get_framebuffer(size)
        framebuffer.viewport = 0, 0, *size
        framebuffer.use()
        framebuffer.clear()
        self._context.enable_only(moderngl.DEPTH_TEST)
        bind_textures(source_map=background_texture)
        sprite_transform = rect.x1, rect.y1, 1 / scale
        instance_uniforms = {
            "actor_rotation": instance.pose.rotation.T,
            "is_shadow": instance.penumbra_px is not None,
        }
        self._shader.set_uniforms(
            {**camera.get_uniforms(rect), "sprite_transform": sprite_transform, **instance_uniforms}
        )
        self._member_buffer.write(instance.member_states.astype(np.float32))
        vertex_array = self._vertex_arrays[instance.actor_mesh]
        opaque_index_count = 3 * instance.actor_mesh.opaque_face_count
        vertex_array.render(vertices=opaque_index_count, instances=len(instance.member_states))
        if translucent_index_count := vertex_array.vertices - opaque_index_count:
            self._context.blend_func = _BLEND_PREMULTIPLIED
            self._context.enable(moderngl.BLEND)
            framebuffer.depth_mask = False
            vertex_array.render(vertices=translucent_index_count, first=opaque_index_count, instances=1)
            framebuffer.depth_mask = True
        bgra, member_ids = np.empty((*size[::-1], 4), np.uint16), np.empty(size[::-1], np.uint8)
        framebuffer.read_into(bgra, (0, 0, *size), components=4, dtype="nu2")
        framebuffer.read_into(member_ids, (0, 0, *size), components=1, attachment=1)
        return Sprite(instance, rect, scale, bgra, member_ids)

    def _get_framebuffer(self, size: tuple[int, int]) -> moderngl.Framebuffer:
        """Return a framebuffer of at least `size` from an LRU cache."""
        # Clear time is proportional to area, so the framebuffer is only slightly larger than `size`.
        step = _FRAMEBUFFER_SIZE_STEP * (1 if max(size) <= 256 else 2)
        width, height = padded_size = size[0] + -size[0] % step, size[1] + -size[1] % step
        if (framebuffer := self._framebuffers.pop(padded_size, None)) is None:
            context = self._context
            attachments = [
                context.renderbuffer(padded_size, 4, dtype="nu2"),
                context.renderbuffer(padded_size, 1),
            ]
            framebuffer = context.framebuffer(attachments, context.depth_renderbuffer(padded_size))
        if width * height <= _MAX_CACHED_FRAMEBUFFER_SAMPLES:
            self._framebuffers[padded_size] = framebuffer
        if len(self._framebuffers) > _MAX_CACHED_FRAMEBUFFERS:
            del self._framebuffers[next(iter(self._framebuffers))]
        return framebuffer
