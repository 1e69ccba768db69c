"""Extraction of mask patches from a segmentation image. Colours are matched exactly."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.airsim.object_pool import SceneObject
from studio.capture.rendering.simulator import MaskPatch
from studio.capture.scene.actors import Pose
from studio.capture.scene.layered_image import Rect
from studio.capture.scene.rig import Rig
from studio.dataset.media.images import ImageArray

PackedMask = NDArray[np.uint32]  # 0xFFRRGGBB per pixel


@dataclass(frozen=True)
class ActorBinding:
    """A scenario actor's pose and its scene objects: the target, then an optional payload."""

    pose: Pose
    objects: Sequence[SceneObject]

    @property
    def radius_m(self) -> float:
        return max(
            scene_object.radius_m + scene_object.role.vertical_offset_m for scene_object in self.objects
        )

    @property
    def max_radius_m(self) -> float:
        """Return an upper bound on the actor's radius, in metres.

        The bound exceeds `radius_m`, which was measured from one side and in one animation pose.
        """
        return 2.5 * self.radius_m + 0.5


def pack_colours(mask: ImageArray) -> PackedMask:
    return cv2.cvtColor(mask, cv2.COLOR_BGR2BGRA).view(np.uint32)[..., 0]


def get_unique_colours(mask: PackedMask) -> set[int]:
    pixels = mask.ravel()
    return {int(pixels[0]), *np.unique(pixels[1:][pixels[1:] != pixels[:-1]]).tolist()}


def find_patches(
    mask: PackedMask, bindings: Sequence[ActorBinding], rig: Rig, camera: int
) -> list[MaskPatch]:
    """Return the mask patches of the actors in `bindings` that appear in `mask`.

    An actor with a unique colour gets one patch. Actors that share a colour, and `birds` roles, get one patch
    per connected component, assigned to the nearest actor.
    """
    bindings_by_colour: dict[int | None, list[ActorBinding]] = {}
    for binding in bindings:
        bindings_by_colour.setdefault(binding.objects[0].colour, []).append(binding)
    patches = []
    for colour_bindings in bindings_by_colour.values():
        colours = {scene_object.colour for binding in colour_bindings for scene_object in binding.objects}
        actor_mask = (
            np.logical_or.reduce([mask == colour for colour in colours])
            if len(colours) > 1
            else mask == colours.pop()
        )
        x, y, width, height = cv2.boundingRect(actor_mask.view(np.uint8))
        rect = Rect(x, y, x + width, y + height)
        if rect.is_empty:
            continue
        if len(colour_bindings) == 1 and colour_bindings[0].objects[0].role.kind != "birds":
            visible_mask, radius_m = (
                actor_mask[rect.to_slices()].copy(),
                colour_bindings[0].objects[0].radius_m,
            )
            patches.append(
                MaskPatch(colour_bindings[0].pose, rect, 1, visible_mask, None, actor_radius_m=radius_m)
            )
            continue
        for component_rect, visible_mask in _find_connected_components(actor_mask[rect.to_slices()], rect):
            nearest_binding = min(
                colour_bindings,
                key=lambda binding: get_corner_distance_px(
                    binding.pose, component_rect, rig, camera, mask.shape[1]
                ),
            )
            patches.append(MaskPatch(nearest_binding.pose, component_rect, 1, visible_mask, None))
    return patches


def get_corner_distance_px(pose: Pose, rect: Rect, rig: Rig, camera: int, width: int) -> float:
    """Return the distance from the projected origin of `pose` to the furthest corner of `rect`.

    `rect` is in an image `width` pixels wide. The result is in pixels of an image `rig.width` wide.
    """
    scale = rig.width / width
    column, row, _ = rig.project_point(camera, pose.position)
    return math.hypot(
        max(abs(column - rect.x1 * scale), abs(column - rect.x2 * scale)),
        max(abs(row - rect.y1 * scale), abs(row - rect.y2 * scale)),
    )


def _find_connected_components(
    actor_mask: NDArray[np.bool_], mask_rect: Rect
) -> Iterator[tuple[Rect, NDArray[np.bool_]]]:
    component_count, labels, stats, _ = cv2.connectedComponentsWithStats(actor_mask.astype(np.uint8))
    for label in range(1, component_count):
        x, y, width, height = stats[label, :4].tolist()
        component_rect = Rect(
            mask_rect.x1 + x, mask_rect.y1 + y, mask_rect.x1 + x + width, mask_rect.y1 + y + height
        )
        yield component_rect, labels[component_rect.to_slices(mask_rect)] == label
