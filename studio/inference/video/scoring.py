"""Running the detector's networks on crops, within a budget that accrues with video time."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.boxes import BoxArray, box_centres, box_max_sides, pairwise_iou, xywh_to_xyxy
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.detector import Detector
from studio.inference.onnx_adapters import TiledNetwork
from studio.inference.refinement import SAME_BOX_IOU, average_boxes, crop_region
from studio.inference.runtime import Network
from studio.models.thresholds import Thresholds, normalize_class_name

# Costs are input pixels of the main network, so that results do not depend on the machine's speed.
BUDGET_PER_S, MAX_SAVED_S = 180_000, 1.0
BUSY_BUDGET = 20_000  # below this, only the smallest crops are used
CALL_COST, PROPOSER_COST_RATIO = 2400, 0.35
# A network with a large fixed input size is charged less than it costs, or it would hardly ever run.
MAX_FIXED_INPUT_COST = 25_000

# For a model with crop refinement, which was trained on enlarged targets.
# Its errors at different scales are nearly independent, so a tracklet's crops cycle through input sizes.
CONTEXT_RATIO, MIN_EXTENT_PX, LARGE_TARGET_PX = 1.8, 22, 14
SMALL_TARGET_CROPS_PX, LARGE_TARGET_CROPS_PX = (64, 96, 64), (64, 128, 96, 128)
# For any other model, which sees targets at the scale of its pyramid levels.
MIN_CROP_PX, MAX_CROP_PX = 96, 192
THRESHOLD_RANGE = (0.05, 0.8)  # an extreme threshold selects tracks, but must not derail the search
MAX_SIZE_RATIO, MIN_MATCH_PX = 3, 5


@dataclass(frozen=True)
class CropResult:
    """The confidence per class id that a crop holds the expected target, and the best box in the frame."""

    scores: NDArray[np.float64]
    relative_score: float
    is_bird: bool
    box: Corners


class CropScorer:
    """A relative score is the highest of a box's confidences, each divided by its class's threshold.

    `budget` may go negative, and later frames then repay it.
    """

    def __init__(self, detector: Detector, thresholds: Thresholds) -> None:
        self.detector = detector
        self.class_names = [detector.class_names[index] for index in range(len(detector.class_names))]
        self.thresholds = [thresholds.get_threshold(name) for name in self.class_names]
        self.is_bird = [normalize_class_name(name) == "bird" for name in self.class_names]
        self.has_proposer = detector.proposer != detector.main_network
        self.budget = BUDGET_PER_S * MAX_SAVED_S

    def accrue_budget(self, elapsed_s: float) -> None:
        self.budget = min(self.budget + BUDGET_PER_S * elapsed_s, BUDGET_PER_S * MAX_SAVED_S)

    def compute_relative_scores(self, scores: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray((scores / np.clip(self.thresholds, *THRESHOLD_RANGE)).max(axis=-1))

    def screen_target(self, image: ImageArray, centre: complex, size: float) -> CropResult:
        """Run the proposer on the target of max side `size` in the BGR `image`."""
        return self._score_crop(self.detector.proposer, image, centre, size, 0, 0)

    def score_target(
        self, image: ImageArray, centre: complex, size: float, radius: float, crop_index: int
    ) -> CropResult:
        """Run the main network on a target within `radius` of `centre`. `crop_index` selects the scale."""
        return self._score_crop(self.detector.main_network, image, centre, size, radius, crop_index)

    def _score_crop(
        self,
        network: Network,
        image: ImageArray,
        centre: complex,
        size: float,
        radius: float,
        crop_index: int,
    ) -> CropResult:
        extent, crop_px = self._choose_crop(size, radius, crop_index, network.stride)
        origin = centre - complex(extent, extent) / 2
        crop = crop_region(image, np.array([centre.real, centre.imag]), extent, crop_px)
        boxes, scores = self.predict(network, crop)
        boxes = boxes * (extent / crop_px) + [origin.real, origin.imag] * 2
        distances = np.hypot(*(box_centres(boxes) - (centre.real, centre.imag)).T)
        sides = box_max_sides(boxes)
        is_match = distances < radius + np.maximum(np.maximum(sides, size) / 2, MIN_MATCH_PX)
        is_match &= (sides > size / MAX_SIZE_RATIO) & (sides < MAX_SIZE_RATIO * size + MIN_MATCH_PX)
        scores = scores * is_match[:, None]
        confidences = scores.max(axis=1).astype(float) + 1e-9
        best = boxes[confidences.argmax()][None]
        weights = (pairwise_iou(best, boxes) > SAME_BOX_IOU) * confidences + 1e-15
        x1, y1, x2, y2 = average_boxes(boxes, weights)[0].tolist()
        best_scores = scores.max(axis=0).astype(float)
        is_bird = self.is_bird[best_scores.argmax()]
        return CropResult(
            best_scores, float(self.compute_relative_scores(best_scores)), is_bird, (x1, y1, x2, y2)
        )

    def predict(self, network: Network, crop: ImageArray) -> tuple[BoxArray, NDArray[np.float32]]:
        """Return each anchor's box and class scores for the BGR `crop`, and charge the budget."""
        ratio = 1 if network == self.detector.main_network else PROPOSER_COST_RATIO
        pixel_count = crop.shape[0] * crop.shape[1]
        if isinstance(network, TiledNetwork):
            pixel_count = min(network.height * network.width, MAX_FIXED_INPUT_COST)
        self.budget -= ratio * (CALL_COST + pixel_count)
        output = network.predict(np.asarray(cv2.cvtColor(crop, cv2.COLOR_BGR2RGB), np.uint8)[None])[0]
        return xywh_to_xyxy(output[:4].T), output[4:].T

    def _choose_crop(self, size: float, radius: float, crop_index: int, stride: int) -> tuple[int, int]:
        """Return a crop's side in the frame and in the network's input, at a scale that the model knows."""
        config = self.detector.config
        extent = max(CONTEXT_RATIO * size, MIN_EXTENT_PX) + 2 * radius
        if config.refinement:
            cycle = SMALL_TARGET_CROPS_PX if size < LARGE_TARGET_PX else LARGE_TARGET_CROPS_PX
            is_busy = self.budget < BUSY_BUDGET
            crop_px = MIN_CROP_PX if radius else cycle[0 if is_busy else crop_index % len(cycle)]
            return round(extent), math.ceil(crop_px / stride) * stride
        factor = max(level.factor for level in config.levels if level.min_side_px <= size)
        crop_px = math.ceil(min(max(extent / factor, MIN_CROP_PX), MAX_CROP_PX) / stride) * stride
        return max(crop_px * factor, round(CONTEXT_RATIO * size)), crop_px
