"""Measurement of each object's colour in the segmentation mask.

Colours are measured by rendering the object, because the published palettes are unreliable.
"""

import math
from collections.abc import Iterable
from itertools import count

import cv2
import numpy as np

from studio.capture.airsim.client import AirSimClient
from studio.capture.airsim.coordinates import to_level_pose
from studio.capture.airsim.dialects import SEGMENTATION
from studio.capture.airsim.images import fetch_after_warmup
from studio.capture.airsim.masks import PackedMask, get_unique_colours, pack_colours
from studio.capture.airsim.object_pool import SceneObject, SceneObjectPool
from studio.capture.airsim.settings import SETTINGS_REMEDY, format_camera_name
from studio.capture.scene.rig import Rig
from studio.capture.scene.scenario import RigPlacement
from studio.errors import StudioError

MAX_ID_ATTEMPTS = 3
DISTANCES_M = (5, 15, 1.5)  # the object's size is unknown, and scenery may occlude it
MIN_PIXEL_COUNT = 12
MIN_COLOUR_FRACTION = 0.7


class Calibration:
    """Measures the mask colour and radius of each object in `pool` by rendering it in front of cam0.

    An instance is valid for one connection. Call `update_baseline` after moving the rig.
    """

    def __init__(
        self, client: AirSimClient, pool: SceneObjectPool, placement: RigPlacement, rig: Rig
    ) -> None:
        self._client, self._pool = client, pool
        self._id_indices = count()
        self.update_baseline(placement, rig)

    def update_baseline(self, placement: RigPlacement, rig: Rig) -> None:
        """Fetch the segmentation masks of `rig` at `placement` with all objects hidden, as the baseline.

        An object whose `colour` also occurs in these masks gets `colour = None`, so that it is measured
        again.
        """
        self._placement, self._rig = placement, rig
        self._pool.set_poses({})
        masks = self._fetch_masks(range(rig.cameras))
        self._baseline = masks[0]
        self._scenery_colours = set().union(*map(get_unique_colours, masks))
        for scene_object in self._pool.objects:
            if scene_object.colour in self._scenery_colours:
                scene_object.colour = None

    def measure_object(self, scene_object: SceneObject) -> None:
        for _ in range(MAX_ID_ATTEMPTS):
            self._pool.assign_segmentation_id(scene_object, next(self._id_indices))
            colour, radius_m = self._probe_object(scene_object)
            same_colour_objects = [
                other for other in self._pool.objects if other is not scene_object and other.colour == colour
            ]
            if colour is not None and colour not in self._scenery_colours and not same_colour_objects:
                break
        name = scene_object.role.name
        if colour is None:
            raise StudioError(self._describe_missing_mask(scene_object))
        if colour in self._scenery_colours:
            raise StudioError(
                f"In the mask, '{name}' has a colour of the scenery, with any id. {SETTINGS_REMEDY}"
            )
        # Connected components separate objects of one kind, but cannot assign different classes.
        if other := next(
            (
                candidate
                for candidate in same_colour_objects
                if candidate.role.kind != scene_object.role.kind or candidate.role.kind == "payload"
            ),
            None,
        ):
            raise StudioError(
                f"In the mask, '{name}' has the colour of '{other.role.name}', with any id. {SETTINGS_REMEDY}"
            )
        scene_object.colour, scene_object.radius_m = colour, radius_m

    def verify_colour(self, scene_object: SceneObject) -> bool:
        return self._probe_object(scene_object)[0] == scene_object.colour

    def _probe_object(self, scene_object: SceneObject) -> tuple[int | None, float]:
        """Render `scene_object` in front of cam0, and return its mask colour and its radius in metres.

        The colour is None if the object never appears in the mask. The radius is infinite if no distance in
        `DISTANCES_M` shows the whole object.
        """
        rig, colour = self._rig, None
        for distance_m in DISTANCES_M:
            position = rig.position + distance_m * rig.get_camera_axes(0)[2]
            self._pool.set_poses({scene_object: to_level_pose(self._placement, position)})
            [mask] = self._fetch_masks([0])
            changed_pixels = mask != self._baseline
            colours, pixel_counts = np.unique(mask[changed_pixels], return_counts=True)
            if pixel_counts.sum() < MIN_PIXEL_COUNT:
                continue
            if pixel_counts.max() < MIN_COLOUR_FRACTION * pixel_counts.sum():
                raise StudioError(
                    f"AirSim's mask is not uniform: '{scene_object.role.name}' has "
                    f"{len(colours):,} colours in it. "
                    "Remove any TargetGamma or noise from image type 5 in settings.json."
                )
            colour = int(colours[pixel_counts.argmax()])
            x, y, width, height = cv2.boundingRect((changed_pixels & (mask == colour)).view(np.uint8))
            if min(x, y, rig.width - x - width, rig.height - y - height) > 0:
                corners = np.abs(
                    np.array([(x, y), (x + width, y + height)]) - (rig.width / 2, rig.height / 2)
                )
                return colour, math.hypot(*corners.max(axis=0)) * distance_m / rig.focal_px
        return colour, math.inf

    def _fetch_masks(self, cameras: Iterable[int]) -> list[PackedMask]:
        requests = [(format_camera_name(camera), SEGMENTATION) for camera in cameras]
        return [
            pack_colours(mask)
            for mask in fetch_after_warmup(self._client, requests, (self._rig.width, self._rig.height))
        ]

    def _describe_missing_mask(self, scene_object: SceneObject) -> str:
        name = scene_object.role.name
        if scene_object.role.placed:
            requirement = "a visible mesh" + " and is in the persistent level" * self._client.dialect.is_cosys
        elif self._client.dialect.is_cosys:
            return (
                f"'{name}' was spawned but never appears in the mask. Cosys-AirSim before 3.5 masks only "
                "what was in the level at its start.\n"
                "Place your drones and birds in the level and choose those, or upgrade to 3.5."
            )
        else:
            requirement = "a static mesh (a blueprint must be placed in the level)"
        return (
            f"'{name}' does not appear in the mask, even right in front of cam0: the mask is blank there.\n"
            f"Check that it has {requirement}, and that the rig is not underground."
        )
