"""Validation of camera views against the requested actor poses, to detect blank or stale images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from studio.capture.airsim.images import is_blank
from studio.capture.airsim.masks import ActorBinding, get_corner_distance_px
from studio.capture.rendering.labeller import MIN_LABEL_PX
from studio.capture.rendering.simulator import View
from studio.capture.scene.rig import Rig

MIN_MOTION_PX = 3

BLANK_IMAGE = "its scene images are black or blank, as they also are with no light or in total fog"
UNSYNCHRONIZED_MASK = "its masks do not show the actors at their requested poses"
STALE_IMAGE = "its scene images are unchanged although the actors move"


@dataclass(frozen=True)
class Observation:
    """A `view`, with the projected origin (column, row, depth) of each actor, keyed by actor name."""

    view: View
    projected_origins: dict[str, tuple[float, float, float]]

    @classmethod
    def from_view(cls, view: View, bindings: Sequence[ActorBinding], rig: Rig) -> "Observation":
        poses = (binding.pose for binding in bindings)
        return cls(view, {pose.actor.name: rig.project_point(view.camera, pose.position) for pose in poses})


def validate_view(
    current: Observation, previous: Observation, bindings: Sequence[ActorBinding], rig: Rig
) -> str | None:
    """Return a message if `current` is blank, stale or has misplaced masks, or None if it is valid.

    `previous` is the last valid observation from the same camera.
    """
    view, width = current.view, current.view.image.rect.width
    if is_blank(view.image.base):
        return BLANK_IMAGE
    max_radii_m = {binding.pose.actor.name: binding.max_radius_m for binding in bindings}
    for patch in view.masks:
        max_radius_m = max_radii_m[patch.pose.actor.name]
        if (range_m := math.dist(patch.pose.position, rig.position)) > 2 * max_radius_m:
            # Perspective magnifies objects toward the edges of a wide view.
            edge_magnification = 1 / math.cos(math.radians(rig.fov_deg) / 2) ** 2
            max_distance_px = (
                edge_magnification * max_radius_m * rig.focal_px / range_m
                + 2 * MIN_MOTION_PX * rig.width / width
            )
            if get_corner_distance_px(patch.pose, patch.rect, rig, view.camera, width) > max_distance_px:
                return UNSYNCHRONIZED_MASK
    return _detect_stale_view(current, previous, rig.width / width)


def _detect_stale_view(current: Observation, previous: Observation, scale: float) -> str | None:
    moved_actors = {
        name
        for name in current.projected_origins
        if name not in previous.projected_origins
        or math.dist(current.projected_origins[name][:2], previous.projected_origins[name][:2])
        > MIN_MOTION_PX * scale
    }
    current_patches, previous_patches = (
        [patch for patch in observation.view.masks if patch.pose.actor.name in moved_actors]
        for observation in (current, previous)
    )
    large_patches = [
        patch
        for patch in (*current_patches, *previous_patches)
        if np.count_nonzero(patch.visible) >= MIN_LABEL_PX
    ]
    if not large_patches:
        return None
    if [(patch.rect, patch.visible.tobytes()) for patch in current_patches] == [
        (patch.rect, patch.visible.tobytes()) for patch in previous_patches
    ]:
        return UNSYNCHRONIZED_MASK
    image, previous_image = current.view.image.base, previous.view.image.base
    areas = (patch.rect.to_slices() for patch in large_patches)
    return STALE_IMAGE if all(np.array_equal(image[area], previous_image[area]) for area in areas) else None


def find_unsegmented_actors(
    current: Observation, bindings: Sequence[ActorBinding], rig: Rig
) -> list[ActorBinding]:
    """Return the `bindings` whose actor should have mask pixels in `current` but has none.

    An actor should have them if its origin is in the image and its projected diameter exceeds `MIN_LABEL_PX`.
    """
    segmented_actors = {patch.pose.actor.name for patch in current.view.masks}
    unsegmented_bindings = []
    for binding in bindings:
        column, row, depth_m = current.projected_origins[binding.pose.actor.name]
        in_view = depth_m > 0 and 0 < column < rig.width and 0 < row < rig.height
        if (
            in_view
            and binding.pose.actor.name not in segmented_actors
            and 2 * binding.radius_m * rig.focal_px / depth_m > MIN_LABEL_PX
        ):
            unsegmented_bindings.append(binding)
    return unsegmented_bindings
