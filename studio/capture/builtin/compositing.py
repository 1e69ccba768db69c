"""Composites the actors of one view into image patches and mask patches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.ground_shadows import project_ground_shadows
from studio.capture.builtin.mesh import FloatArray, norm
from studio.capture.builtin.precipitation import Precipitation
from studio.capture.builtin.sprites import MAX_ALPHA, OCCLUDED_ID, MeshInstance, Sprite, SpriteRenderer
from studio.capture.rendering.labeller import MIN_LABEL_PX
from studio.capture.rendering.simulator import MaskPatch
from studio.capture.scene.actors import ActorClass
from studio.capture.scene.layered_image import ImagePatch, LayeredImage, Rect
from studio.dataset.media.images import ImageArray

# Sprites extend this far beyond the image, to measure the fraction of a target that is truncated.
IMAGE_MARGIN_PX = 256
MAX_MOTION_BLUR_PX = 30
_MIN_MOTION_BLUR_PX, _MAX_SHADOW_BLUR_PX = 0.5, 3
_MIN_OCCLUDER_ALPHA = 0.7 * MAX_ALPHA
_BOUNDS_TO_BOX_RATIO = 1.6  # the size of an actor's projected bounds relative to its label box

VisibleInstances = list[tuple[MeshInstance, Rect]]  # with pixel bounds, from far to near


@dataclass(frozen=True)
class StaticLayers:
    """The time-independent data of one camera's view.

    `blur_px` is the blur of an upscaled background image. `sun_direction` is None if the ground plane is
    unknown, which disables actor shadows.
    """

    camera: PinholeCamera
    background_texture: moderngl.Texture
    base_image: ImageArray
    precipitation: Precipitation | None
    exposure_s: float
    blur_px: float
    sun_direction: FloatArray | None


def get_supersampling_factor(rect: Rect) -> int:
    """Return the supersampling factor (4, 2 or 1) for a sprite that covers `rect`.

    Large sprites get a lower factor, because few of their pixels are edge pixels.
    """
    side = max(rect.width, rect.height)
    return 4 if side <= 128 else 2 if rect.width * rect.height <= 400_000 else 1


def render_patches(
    renderer: SpriteRenderer,
    instances: Sequence[MeshInstance],
    visible_instances: VisibleInstances,
    layers: StaticLayers,
) -> tuple[list[ImagePatch], list[MaskPatch]]:
    """Return the image patches and mask patches of the actors in one view.

    The shadows of all `instances` are composited first, then `visible_instances` from far to near.
    """
    shadows, sprites = (
        [
            renderer.render_sprite(
                instance, layers.camera, layers.background_texture, rect, get_supersampling_factor(rect)
            )
            for instance, rect in group
        ]
        for group in (
            find_visible_instances(
                project_ground_shadows(instances, layers.sun_direction, layers.camera), layers.camera
            ),
            visible_instances,
        )
    )
    image_patches: list[ImagePatch] = []
    mask_patches: list[MaskPatch] = []
    for shadow in shadows:
        image_patches.append(composite_sprite(shadow, LayeredImage(layers.base_image, image_patches), layers))
    for index, sprite in enumerate(sprites):
        if sprite_masks := list(_extract_mask_patches(sprite, sprites[index + 1 :], layers.camera)):
            mask_patches += sprite_masks
            image_patches.append(
                composite_sprite(sprite, LayeredImage(layers.base_image, image_patches), layers)
            )
    return image_patches, mask_patches


def find_visible_instances(instances: Sequence[MeshInstance], camera: PinholeCamera) -> VisibleInstances:
    """Return the `instances` in the view of `camera` with their pixel bounds, from far to near."""
    if not instances:
        return []
    visible_instances = []
    in_frustum = camera.intersects_frustum(
        np.array([instance.pose.position for instance in instances]),
        np.array([instance.bounding_radius for instance in instances]),
    )
    for instance in compress(instances, in_frustum):
        centres = instance.member_states[:, :3]
        member_in_frustum = camera.intersects_frustum(centres, instance.actor_mesh.bounding_radius)
        if member_in_frustum.any():
            corners = (
                centres[member_in_frustum, None]
                + instance.actor_mesh.bounding_corners @ instance.pose.rotation.T
            )
            rect = camera.project_bounds(corners.reshape(-1, 3))
            if not rect.intersect(camera.image_rect).is_empty:
                visible_instances.append(
                    (instance, rect.intersect(camera.image_rect.expand(IMAGE_MARGIN_PX)))
                )
    return sorted(visible_instances, key=lambda entry: -norm(entry[0].pose.position - camera.position))


def predict_labelled_classes(visible_instances: VisibleInstances) -> set[ActorClass]:
    """Return the classes of the targets in `visible_instances` that are expected to get a label.

    The prediction compares each target's estimated box size with `MIN_LABEL_PX`, and ignores occlusion.
    """
    return {
        instance.pose.actor.actor_class
        for instance, rect in visible_instances
        if instance.pose.actor.is_target
        and max(rect.width, rect.height) > _BOUNDS_TO_BOX_RATIO * MIN_LABEL_PX
    }


def _extract_mask_patches(
    sprite: Sprite, nearer_sprites: Sequence[Sprite], camera: PinholeCamera
) -> Iterator[MaskPatch]:
    """Yield the mask of each visible member of `sprite`, after occlusion by `nearer_sprites`."""
    member_ids, pose = sprite.member_ids, sprite.instance.pose
    for occluder in nearer_sprites:
        if not (intersection := occluder.rect.intersect(sprite.rect)).is_empty:
            occluder_mask = (
                occluder.bgra[occluder.get_sample_slices(intersection)][..., 3] > _MIN_OCCLUDER_ALPHA
            ).view(np.uint8)
            overlapped_ids = member_ids[sprite.get_sample_slices(intersection)]
            resized_mask = cv2.resize(
                occluder_mask, overlapped_ids.shape[::-1], interpolation=cv2.INTER_NEAREST
            )
            overlapped_ids[resized_mask.view(bool) & (overlapped_ids > 0)] = OCCLUDED_ID
    clipped_rect = sprite.rect.intersect(camera.image_rect)
    if not pose.actor.members:
        visible_mask = member_ids[sprite.get_sample_slices(clipped_rect)] == 1
        if visible_sample_count := np.count_nonzero(visible_mask):
            yield MaskPatch(
                pose,
                clipped_rect,
                sprite.scale,
                visible_mask,
                round(visible_sample_count / np.count_nonzero(member_ids), 3),
            )
        return
    corners = camera.project_points(
        sprite.instance.member_states[:, None, :3]
        + sprite.instance.actor_mesh.bounding_corners @ pose.rotation.T
    )
    bounds = np.hstack([np.floor(corners.min(axis=1)), np.ceil(corners.max(axis=1))]).astype(int).tolist()
    for member_id, member_bounds in enumerate(bounds, start=1):
        if (
            not (rect := Rect(*member_bounds).intersect(clipped_rect)).is_empty
            and (visible_mask := member_ids[sprite.get_sample_slices(rect)] == member_id).any()
        ):
            # Occluded samples have no member id, so all those within this member's bounds count for it.
            occluded_count = np.count_nonzero(
                member_ids[sprite.get_sample_slices(Rect(*member_bounds).intersect(sprite.rect))]
                == OCCLUDED_ID
            )
            visible_count = np.count_nonzero(visible_mask)
            visible_fraction = round(visible_count / (visible_count + occluded_count), 3)
            yield MaskPatch(pose, rect, sprite.scale, visible_mask, visible_fraction, member_id)


def composite_sprite(sprite: Sprite, background: LayeredImage, layers: StaticLayers) -> ImagePatch:
    """Return an image patch of `sprite`, downsampled, blurred and blended over `background`.

    Blending is in linear light. Pixels with zero alpha keep the background's value.
    """
    bgra = cv2.resize(sprite.bgra, (sprite.rect.width, sprite.rect.height), interpolation=cv2.INTER_AREA)
    rect = sprite.rect
    if (kernel := _compute_blur_kernel(sprite.instance, layers)) is not None:
        margin = max(kernel.shape) // 2
        bgra = cv2.filter2D(
            cv2.copyMakeBorder(bgra, margin, margin, margin, margin, cv2.BORDER_CONSTANT), -1, kernel
        )
        rect = rect.expand(margin)
    clipped_rect = rect.intersect(background.rect)
    bgra, pixels = bgra[clipped_rect.to_slices(rect)], background.crop(clipped_rect)
    covered_indices = np.nonzero(bgra[..., 3])
    foreground = bgra[covered_indices] * np.float32(1 / MAX_ALPHA)
    linear_background = np.square(pixels[covered_indices], dtype=np.float32)
    blended_colours = 255**2 * foreground[:, :3] + (1 - foreground[:, 3:]) * linear_background
    pixels[covered_indices] = np.minimum(np.sqrt(np.maximum(blended_colours, 0)) + 0.5, 255)
    return ImagePatch(clipped_rect, pixels)


def _compute_blur_kernel(instance: MeshInstance, layers: StaticLayers) -> NDArray[np.float32] | None:
    """Return the kernel that combines motion, background and penumbra blur for `instance`.

    Return None if the blur is negligible.
    """
    pose = instance.pose
    start, end = layers.camera.project_points(
        pose.position + np.array([[-0.5], [0.5]]) * pose.velocity * layers.exposure_s
    )
    length = math.dist(start, end)
    blur_px = max(layers.blur_px, min((instance.penumbra_px or 0) / 3, _MAX_SHADOW_BLUR_PX))
    if length < _MIN_MOTION_BLUR_PX and not blur_px:
        return None
    displacement = (end - start) * min(1, MAX_MOTION_BLUR_PX / max(length, 1e-6))
    sample_times = np.linspace(-0.5, 0.5, 2 * math.ceil(min(length, MAX_MOTION_BLUR_PX)) + 3)[:, None]
    filter_width = 1 + 1.5 * blur_px
    kernel_radii = (math.ceil(abs(delta) / 2 + filter_width - 1) for delta in displacement)
    weights_x, weights_y = (
        np.maximum(
            filter_width - np.abs(np.arange(-kernel_radius, kernel_radius + 1) - sample_times * delta), 0
        )
        for kernel_radius, delta in zip(kernel_radii, displacement, strict=True)
    )
    kernel = weights_y.T @ weights_x
    return (kernel / kernel.sum()).astype(np.float32)
