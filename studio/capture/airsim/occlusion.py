"""Depth images, and the depth test for mask patches.

Cosys-AirSim omits landscape, foliage, brushes and sublevels from its segmentation image, so an actor
behind them has a complete mask. The depth image contains them.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from studio.capture.rendering.simulator import MaskPatch
from studio.capture.scene.layered_image import Rect
from studio.capture.scene.site_survey import DepthImage

SKY_DEPTH_M = 5000  # the sky is a sphere with a finite depth, which depends on the level
_DEPTH_PRECISION = 2e-3  # relative; the server reads depth back as float16


@dataclass(frozen=True)
class DepthTest:
    """Removes the pixels of a mask patch that a depth image shows to be occluded.

    `depth` is from the same engine frame as the mask. `background_depth` is the same view with no actors, or
    None if unknown. Both have the horizontal field of view of `image_rect`, at any resolution.
    """

    image_rect: Rect
    depth: DepthImage
    background_depth: DepthImage | None

    def clip_patch(self, patch: MaskPatch, actor_depth_m: float, max_radius_m: float) -> MaskPatch | None:
        """Return `patch` without its occluded pixels, or None if all its pixels are occluded.

        `actor_depth_m` is the depth of the actor's origin. A surface occludes the actor if it is more than
        `max_radius_m` in front of that origin, so that it cannot belong to the actor, or if it is in front of
        the origin and matches `background_depth`.
        """
        depth = resample_depth(self.depth, self.image_rect, patch.rect)
        in_front_m = actor_depth_m * (1 - _DEPTH_PRECISION) - depth
        occluded_mask = in_front_m > max_radius_m
        if self.background_depth is not None:
            background_depth = resample_depth(self.background_depth, self.image_rect, patch.rect)
            occluded_mask |= (in_front_m > 0) & (depth >= background_depth * (1 - _DEPTH_PRECISION))
        visible_mask = patch.visible & ~occluded_mask
        visible_fraction = np.count_nonzero(visible_mask) / np.count_nonzero(patch.visible)
        if visible_fraction == 1:
            return patch
        return (
            replace(patch, visible=visible_mask, visible_fraction=visible_fraction)
            if visible_fraction
            else None
        )


def resample_depth(depth: DepthImage, image_rect: Rect, rect: Rect) -> DepthImage:
    """Return the value of `depth` at each pixel of `rect`, by nearest-neighbour sampling.

    `rect` is part of `image_rect`, which has the same centre and horizontal field of view as `depth`.
    """
    scale = depth.shape[1] / image_rect.width

    def get_indices(start: int, stop: int, image_size: int, depth_size: int) -> NDArray[np.intp]:
        centres = (np.arange(start, stop) + 0.5 - image_size / 2) * scale + depth_size / 2
        return centres.astype(np.intp).clip(0, depth_size - 1)

    rows = get_indices(rect.y1, rect.y2, image_rect.height, depth.shape[0])
    return depth[rows].take(get_indices(rect.x1, rect.x2, image_rect.width, depth.shape[1]), axis=1)


def compute_distance_map(depth: DepthImage, size: tuple[int, int], focal_px: float) -> NDArray[np.float32]:
    """Return the distance along the ray of each pixel in an image of `size`, from the planar `depth`."""
    rect = Rect(0, 0, *size)
    x, y = (((np.arange(side) + 0.5 - side / 2) / focal_px).astype(np.float32) for side in size)
    return resample_depth(depth, rect, rect) * np.sqrt(1 + x**2 + y[:, None] ** 2)
