"""Finding objects that no tracklet follows yet, by motion, by contrast and by the sweep."""

import math
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from studio.dataset.boxes import box_centre, box_iou, box_max_side
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.video.association import is_same_object
from studio.inference.video.camera_motion import IDENTITY, CameraMotion
from studio.inference.video.history import FrameHistory
from studio.inference.video.localization import Measurement, SearchWindow, shift_box
from studio.inference.video.proposals import CELL_PX, RegionProposer
from studio.inference.video.records import Polygon
from studio.inference.video.sweep import Sweep

MOTION_INTERVAL_S, SPOT_INTERVAL_S = 0.13, 0.49
LARGE_FRAME_PIXELS, LARGE_FRAME_MOTION_INTERVAL_S = 1_500_000, 0.19
BUSY_SLOWDOWN = 2  # of motion proposals, while there is hardly room for another tracklet
SCENERY_MEMORY_S, MAX_SCENERY_COUNT, SCENERY_IOU = 20.0, 256, 0.5


class ObjectFinder:
    """Remembers what was rejected as scenery, and does not propose it again unless it moves."""

    def __init__(self, history: FrameHistory, sweep: Sweep) -> None:
        self._history, self._sweep = history, sweep
        self._proposer = RegionProposer(*history.grey.shape[::-1])
        self._scenery: deque[tuple[float, Corners]] = deque(maxlen=MAX_SCENERY_COUNT)
        self._motion_s, self._spots_s = history.time_s, -math.inf
        is_large = history.grey.size >= LARGE_FRAME_PIXELS
        self._motion_interval_s = LARGE_FRAME_MOTION_INTERVAL_S if is_large else MOTION_INTERVAL_S
        self.set_ignore_regions(())

    def set_ignore_regions(self, ignore_regions: Sequence[Polygon]) -> None:
        self._ignore_regions = [np.array(polygon, np.float32) for polygon in ignore_regions]
        self._proposer.set_ignore_regions(self._ignore_regions)

    def is_ignored(self, box: Corners) -> bool:
        centre = box_centre(box)
        return any(
            cv2.pointPolygonTest(region, (centre.real, centre.imag), False) >= 0
            for region in self._ignore_regions
        )

    def add_scenery(self, box: Corners) -> None:
        self._scenery.append((self._history.time_s, box))

    def apply_camera_motion(self, motion: CameraMotion) -> None:
        if motion.status == "lost":
            self._scenery.clear()
        if motion.transform != IDENTITY:
            self._proposer.apply_camera_motion(motion.transform)
            for index, (time_s, box) in enumerate(list(self._scenery)):
                centre = box_centre(box)
                self._scenery[index] = time_s, shift_box(box, motion.transform.apply(centre) - centre)

    def find_blobs(self, occupied: Sequence[Corners], max_count: int, is_busy: bool) -> list[Measurement]:
        """Return blobs outside the `occupied` boxes, from up to `max_count` regions per cue."""
        history, measurements = self._history, []
        if history.time_s - self._motion_s >= self._motion_interval_s * (BUSY_SLOWDOWN if is_busy else 1):
            self._motion_s = history.time_s
            for box in self._proposer.propose_motion(history, occupied)[:max_count]:
                window = self._build_window(box)
                blobs = _select_inside(window.find_isolated_blobs(), box)
                measurements += blobs or _select_inside(window.find_moving_blobs(), box)
        if history.time_s - self._spots_s >= SPOT_INTERVAL_S:
            self._spots_s = history.time_s
            while self._scenery and history.time_s - self._scenery[0][0] > SCENERY_MEMORY_S:
                self._scenery.popleft()
            excluded = [*occupied, *(box for _, box in self._scenery)]
            for box in self._proposer.propose_spots(history.grey, excluded)[:max_count]:
                blobs = _select_inside(self._build_window(box).find_isolated_blobs(), box)
                measurements += blobs
                if not blobs:
                    centre = box_centre(box)
                    self.add_scenery((centre.real, centre.imag) * 2)
        return measurements

    def find_detections(self, image: ImageArray, elapsed_s: float) -> list[tuple[Corners, float]]:
        """Continue the sweep in the BGR `image`, and return its boxes and relative scores."""
        is_fallback = not self._history.has_references
        detections = self._sweep.advance(
            image, self._history.time_s, elapsed_s, is_fallback, self._proposer.has_texture
        )
        return [
            (box, relative_score)
            for box, relative_score in detections
            if all(box_iou(box, known) <= SCENERY_IOU for _, known in self._scenery)
        ]

    def _build_window(self, box: Corners) -> SearchWindow:
        size = max(box_max_side(box) - 1.5 * CELL_PX, CELL_PX)  # cells overestimate the size
        return SearchWindow(self._history, box_centre(box), CELL_PX, size)


def _select_inside(blobs: list[Measurement], box: Corners) -> list[Measurement]:
    return [blob for blob in blobs if is_same_object(blob.box, box)]
