"""Conversion of mask patches to bounding boxes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from studio.capture.rendering.simulator import MaskPatch, View
from studio.capture.rendering.visibility import MIN_DETECTABILITY, MeasurableImage, measure_visibility
from studio.capture.scene.rig import Rig
from studio.dataset.boxes import enclose_boxes
from studio.dataset.records import BIRD, DRONE, Box

MIN_LABEL_PX = 5
MIN_VISIBLE_FRACTION = 0.1  # below this, a target's class is not recognizable
MIN_EXTENT_FRACTION = 0.2  # of the projected diameter; an unoccluded actor exceeds it at any angle
CLASS_IDS = {"drone": DRONE, "bird": BIRD}


def label_view(
    view: View,
    image: MeasurableImage,
    rig: Rig,
    *,
    label_faint: bool,
    min_size_px: float = MIN_LABEL_PX,
    min_detectability: float = MIN_DETECTABILITY,
) -> list[Box]:
    """Return a tight box around the visible mask of each drone, bird and flock member in `view`.

    Boxes are in pixels of the full-size image, even for a downscaled preview. A box is `ignored` if it is
    below `min_size_px`, or, unless `label_faint` is True, below `min_detectability` in `image`.
    """
    scale_x, scale_y = rig.width / view.image.rect.width, rig.height / view.image.rect.height
    boxes = []
    for patch in view.masks:
        left, top, column_count, row_count = cv2.boundingRect(patch.visible.view(np.uint8))
        if not column_count or patch.pose.actor.actor_class not in CLASS_IDS:
            continue
        x1, x2 = ((patch.rect.x1 + x / patch.scale) * scale_x for x in (left, left + column_count))
        y1, y2 = ((patch.rect.y1 + y / patch.scale) * scale_y for y in (top, top + row_count))
        actor = patch.pose.actor
        visibility = measure_visibility(image, patch) if actor.is_target else None
        max_side_px, range_m = max(x2 - x1, y2 - y1), math.dist(patch.pose.position, rig.position)
        is_label = (
            visibility is not None
            and (label_faint or visibility.detectability >= min_detectability)
            and max_side_px >= min_size_px
            and not _is_fragment(patch, max_side_px * range_m / rig.focal_px)
        )
        boxes.append(
            Box(
                CLASS_IDS[actor.actor_class],
                *(x1, y1, x2, y2),
                origin="simulator",
                ignored=not is_label,
                track=f"{actor.name}.{patch.member}" if patch.member else actor.name,
                actor_model=actor.model,
                payload=actor.payload,
                range_m=round(range_m, 2),
                visible_fraction=patch.visible_fraction,
                contrast=round(visibility.contrast, 4) if visibility else None,
            )
        )
    return boxes


def _is_fragment(patch: MaskPatch, visible_extent_m: float) -> bool:
    """Return whether occlusion or the image border hides nearly all of the actor in `patch`.

    If `patch.visible_fraction` is None, `visible_extent_m` is compared with the actor's diameter.
    """
    if patch.visible_fraction is not None:
        return patch.visible_fraction < MIN_VISIBLE_FRACTION
    min_extent_m = MIN_EXTENT_FRACTION * 2 * patch.actor_radius_m
    return math.isfinite(min_extent_m) and visible_extent_m < min_extent_m


def merge_flock_boxes(boxes: Sequence[Box]) -> list[Box]:
    """Return `boxes` with the member boxes of each flock replaced by one box that encloses them."""
    boxes_by_actor: dict[str, Box] = {}
    for box in boxes:
        name = (box.track or "").partition(".")[0]
        x1, y1, x2, y2 = enclose_boxes([boxes_by_actor.get(name, box).corners, box.corners])
        boxes_by_actor[name] = replace(box, track=name, x1=x1, y1=y1, x2=x2, y2=y2)
    return list(boxes_by_actor.values())
