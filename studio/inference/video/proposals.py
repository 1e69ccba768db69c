"""Regions that may hold a target, from motion and from local contrast. No network is involved."""

import math
from collections.abc import Sequence
from itertools import product, zip_longest

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.video.camera_motion import IDENTITY, Similarity
from studio.inference.video.history import FrameHistory

CELL_PX = 8
TILE_WIDTH, TILE_HEIGHT = 480, 272  # small enough for the processor's cache
MAX_RANKED_COUNT, MAX_PROPOSAL_COUNT, MAX_SIDE_SHARE = 150, 3, 0.5
MIN_DIFFERENCE, ACTIVITY_FACTOR, ACTIVITY_TIME_S, MAX_ACTIVITY_WEIGHT = 5, 2.0, 2.0, 0.3
MIN_CONTRAST, CONTRAST_FACTORS, SURROUND_PX = 3, (1, 4), 13
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


class RegionProposer:
    """Works on cells of `CELL_PX` pixels. Proposals avoid the `excluded` boxes and the ignore regions."""

    def __init__(self, width: int, height: int) -> None:
        self._tiles = [
            (
                (slice(y, y + TILE_HEIGHT), slice(x, x + TILE_WIDTH)),
                _to_cells((x, y, x + TILE_WIDTH - 1, y + TILE_HEIGHT - 1)),
            )
            for y, x in product(range(0, height, TILE_HEIGHT), range(0, width, TILE_WIDTH))
        ]
        shape = math.ceil(height / CELL_PX), math.ceil(width / CELL_PX)
        # Each cell's usual brightening and darkening, as from foliage or water.
        self._activities = np.zeros((2, *shape), np.float32)
        self._activity_transform, self._activity_time_s, self._update_count = IDENTITY, -math.inf, 0
        self._is_ignored = np.zeros(shape, np.uint8)
        self._is_textured = np.ones(shape, bool)

    def set_ignore_regions(self, polygons: Sequence[NDArray[np.float32]]) -> None:
        self._is_ignored[:] = 0
        for polygon in polygons:
            cv2.fillPoly(self._is_ignored, [(polygon / CELL_PX).astype(np.int32)], [1])
        # Cells on a region's border stay open, and their targets are tested against the polygon itself.
        cv2.erode(self._is_ignored, _NEIGHBOURHOOD, self._is_ignored)

    def apply_camera_motion(self, transform: Similarity) -> None:
        cell_transform = Similarity(transform.factor, transform.shift / CELL_PX)
        self._activity_transform = self._activity_transform.chain(cell_transform)

    def has_texture(self, box: Corners) -> bool:
        """Return whether `box` had any contrast outside the ignore regions in the last `propose_spots`."""
        cells = _to_cells(box)
        return bool((self._is_textured[cells] > self._is_ignored[cells]).any())

    def propose_motion(self, history: FrameHistory, excluded: Sequence[Corners]) -> list[Corners]:
        """Return the regions that changed most, relative to their usual activity and their surroundings.

        Brighter and darker regions are ranked separately, so that snow does not crowd out a dark target.
        """
        differences = np.empty(self._activities.shape, np.uint8)
        for window, cells in self._tiles:
            for index, difference in enumerate(history.compute_differences(window)):
                differences[index][cells] = _pool_cells(difference)
        self._update_count += 1
        weight = max((history.time_s - self._activity_time_s) / ACTIVITY_TIME_S, 1 / self._update_count)
        rankings = []
        for difference, activity in zip(differences, self._activities, strict=True):
            if self._activity_transform != IDENTITY:
                matrix, size = self._activity_transform.to_matrix(), activity.shape[::-1]
                activity[:] = cv2.warpAffine(activity, matrix, size, borderMode=cv2.BORDER_REPLICATE)
            usual = np.maximum(activity, cv2.medianBlur(difference, 5))
            rankings.append(
                self._select_components(difference / (ACTIVITY_FACTOR * usual + MIN_DIFFERENCE), excluded)
            )
            activity += min(weight, MAX_ACTIVITY_WEIGHT) * (cv2.dilate(difference, _NEIGHBOURHOOD) - activity)
        self._activity_transform, self._activity_time_s = IDENTITY, history.time_s
        return _interleave(rankings)

    def propose_spots(self, grey: ImageArray, excluded: Sequence[Corners]) -> list[Corners]:
        """Return compact regions of contrast on a smooth background, such as a drone hovering in the sky."""
        contrast = np.empty(self._is_textured.shape, np.uint8)
        for (rows, columns), cells in self._tiles:
            top, left = min(rows.start, CELL_PX), min(columns.start, CELL_PX)
            padded = grey[
                rows.start - top : rows.stop + CELL_PX, columns.start - left : columns.stop + CELL_PX
            ]
            residual = cv2.absdiff(
                cv2.GaussianBlur(padded, (3, 3), 0), cv2.blur(padded, (SURROUND_PX, SURROUND_PX))
            )
            contrast[cells] = _pool_cells(
                np.asarray(residual[top:, left:][:TILE_HEIGHT, :TILE_WIDTH], np.uint8)
            )
        threshold = max(MIN_CONTRAST, 2 * float(np.percentile(contrast[::2, ::2], 15)))
        self._is_textured = contrast > MIN_CONTRAST
        return _interleave(
            [
                self._select_components(contrast / np.float32(factor * threshold), excluded)
                for factor in CONTRAST_FACTORS
            ]
        )

    def _select_components(
        self, salience: NDArray[np.floating], excluded: Sequence[Corners]
    ) -> list[Corners]:
        """Return the boxes of the connected components of `salience` > 1 with the highest peaks."""
        is_salient = (salience > 1) > self._is_ignored
        if not is_salient.any():
            return []
        count, labels, stats, _ = cv2.connectedComponentsWithStats(is_salient.view(np.uint8))
        peaks = np.zeros(count, salience.dtype)
        np.maximum.at(peaks, labels[is_salient].astype(np.intp), salience[is_salient])
        peaks[stats[:, 2:4].max(axis=1) > MAX_SIDE_SHARE * max(labels.shape)] = 0
        if len(excluded):
            cells, centres = np.array(excluded) // CELL_PX, stats[:, None, :2] + stats[:, None, 2:4] // 2
            peaks[np.argsort(-peaks, kind="stable")[MAX_RANKED_COUNT:]] = 0
            ranked = np.flatnonzero(peaks)
            is_inside = (cells[:, :2] <= centres[ranked]) & (centres[ranked] <= cells[:, 2:])
            peaks[ranked[is_inside.all(axis=2).any(axis=1)]] = 0
        best = np.argsort(-peaks, kind="stable")[:MAX_PROPOSAL_COUNT]
        rectangles = (CELL_PX * stats[best[peaks[best] > 0], :4]).tolist()
        return [(x, y, x + width, y + height) for x, y, width, height in rectangles]


def _interleave(rankings: list[list[Corners]]) -> list[Corners]:
    return [box for boxes in zip_longest(*rankings) for box in boxes if box]


def _pool_cells(image: ImageArray) -> ImageArray:
    """Return the maximum of each cell of `image`."""
    bottom, right = (-side % CELL_PX for side in image.shape)
    padded = np.pad(image, ((0, bottom), (0, right))) if bottom or right else image
    rows = padded.reshape(-1, CELL_PX, padded.shape[1]).max(axis=1)
    return np.ascontiguousarray(
        cv2.dilate(rows, np.ones((1, CELL_PX), np.uint8), anchor=(0, 0))[:, ::CELL_PX]
    )


def _to_cells(box: Corners) -> tuple[slice, slice]:
    x1, y1, x2, y2 = (max(int(value // CELL_PX) + (index > 1), 0) for index, value in enumerate(box))
    return slice(y1, y2), slice(x1, x2)
