"""The sweep: the proposer scans the frame tile by tile, for targets that neither move nor stand out."""

import math
from collections import deque
from collections.abc import Callable
from itertools import product

import cv2
import numpy as np

from studio.dataset.boxes import box_max_sides, suppress_non_maxima
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.video.scoring import BUDGET_PER_S, CropScorer
from studio.models.inference_config import PyramidLevel

TILE_PX, OVERLAP_PX = 256, 32
MIN_BUDGET_SHARE, MAX_TILES_PER_S = 0.2, 20
MIN_PERIOD_S, MIN_FALLBACK_PERIOD_S = 3.0, 0.3
MIN_RELATIVE_SCORE, MAX_DETECTIONS_PER_TILE, NMS_IOU = 0.4, 4, 0.3

_Tile = tuple[PyramidLevel, tuple[int, int, int, int]]


class Sweep:
    """Cycles through the tiles of every pyramid level, coarsest first, and skips those without texture."""

    def __init__(self, scorer: CropScorer, width: int, height: int) -> None:
        self._scorer, self._network = scorer, scorer.detector.proposer
        self._credit = 0.0
        self._tiles: list[_Tile] = [
            (level, (x1, y1, x2, y2))
            for level in reversed(scorer.detector.config.levels)
            if level.min_side_px < max(width, height)
            for (y1, y2), (x1, x2) in product(
                _split_axis(height, level.factor), _split_axis(width, level.factor)
            )
        ]
        self._pending: deque[_Tile] = deque()
        self._start_s = -math.inf

    def advance(
        self,
        image: ImageArray,
        time_s: float,
        elapsed_s: float,
        is_fallback: bool,
        has_texture: Callable[[Corners], bool],
    ) -> list[tuple[Corners, float]]:
        """Scan the tiles that are due, and return their best boxes with relative scores.

        The sweep always gets `MIN_BUDGET_SHARE` of the budget, and also what the tracklets leave unused. With
        `is_fallback`, when motion finds nothing, the next cycle starts sooner.
        """
        self._credit = min(self._credit + MIN_BUDGET_SHARE * BUDGET_PER_S * elapsed_s, BUDGET_PER_S / 4)
        detections = []
        for _ in range(math.ceil(elapsed_s * MAX_TILES_PER_S)):
            budget = self._scorer.budget
            if self._credit <= 0 and budget <= BUDGET_PER_S / 2:
                break
            if tile := self._select_tile(time_s, is_fallback, has_texture):
                detections += self._scan_tile(image, tile)
                self._credit = max(self._credit - (budget - self._scorer.budget), -BUDGET_PER_S / 4)
        return detections

    def _select_tile(
        self, time_s: float, is_fallback: bool, has_texture: Callable[[Corners], bool]
    ) -> _Tile | None:
        period_s = MIN_FALLBACK_PERIOD_S if is_fallback else MIN_PERIOD_S
        if not self._pending and time_s - self._start_s >= period_s:
            self._pending.extend(self._tiles)
            self._start_s = time_s
        while self._pending:
            if has_texture((tile := self._pending.popleft())[1]):
                return tile
        return None

    def _scan_tile(self, image: ImageArray, tile: _Tile) -> list[tuple[Corners, float]]:
        level, (left, top, right, bottom) = tile
        size = [max(round(side / level.factor), 1) for side in (right - left, bottom - top)]
        crop = cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
        extra_width, extra_height = (-side % self._network.stride for side in size)
        padded = cv2.copyMakeBorder(crop, 0, extra_height, 0, extra_width, cv2.BORDER_REPLICATE)
        boxes, scores = self._scorer.predict(self._network, np.asarray(padded, np.uint8))
        boxes = boxes * level.factor + [left, top] * 2
        relative_scores, sides = self._scorer.compute_relative_scores(scores), box_max_sides(boxes)
        is_kept = (
            (relative_scores > MIN_RELATIVE_SCORE) & (sides > level.min_side_px) & (sides < level.max_side_px)
        )
        boxes, relative_scores = boxes[is_kept], relative_scores[is_kept]
        peaks = suppress_non_maxima(boxes, relative_scores, NMS_IOU)[:MAX_DETECTIONS_PER_TILE]
        return [(tuple(boxes[index].tolist()), float(relative_scores[index])) for index in peaks]


def _split_axis(length: int, factor: int) -> list[tuple[int, int]]:
    """Return the fewest equal, overlapping ranges that cover `length` with tiles downscaled by `factor`."""
    overlap = OVERLAP_PX * factor
    count = max(math.ceil((length - overlap) / (TILE_PX * factor - overlap)), 1)
    step = (length - overlap) / count
    return [(round(index * step), min(round((index + 1) * step) + overlap, length)) for index in range(count)]
