"""Localization of one target in a small window, by contrast, by motion or by template matching."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from studio.dataset.boxes import box_centre, box_max_side
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.video.history import FrameHistory

WORKING_SIZE_PX = 14  # the window is downscaled while the target stays at least this large
MIN_MARGIN_PX, MARGIN_RATIO = 6, 0.6  # the surround of a blob, which must be empty for it to be isolated
MIN_CONTRAST, MIN_DIFFERENCE, NOISE_FACTOR, EDGE_SHARE = 4, 6, 3.5, 0.3
MIN_PEAK_RATIO, MAX_SURROUND_SHARE, MAX_BLOB_COUNT = 2.2, 0.02, 2
_LINK_KERNEL = np.ones((3, 3), np.uint8)

Cue = Literal["contrast", "motion", "template", "network"]


@dataclass(frozen=True)
class Measurement:
    """A target's position in one frame. The cue `contrast` means it is isolated on a smooth background.

    `contrast` is the peak difference from the background in grey levels, or 0 if the cue does not measure it.
    `polarity` ranges from -1, if all of the target is darker than the background, to 1.
    """

    box: Corners
    centroid: complex
    cue: Cue
    contrast: float = 0
    polarity: float = 0

    @cached_property
    def size(self) -> float:
        return box_max_side(self.box)


@dataclass(frozen=True)
class Template:
    """The grey pixels around `measurement`, downscaled by `scale`, with their top left corner at `origin`."""

    pixels: ImageArray
    scale: int
    origin: complex
    measurement: Measurement


class SearchWindow:
    """The part of the current frame within `radius` of `centre`, for a target with the max side `size`."""

    def __init__(self, history: FrameHistory, centre: complex, radius: float, size: float) -> None:
        self._history, self._centre, self._radius = history, centre, radius
        self._scale = max(int(size / WORKING_SIZE_PX), 1)
        self._size = size / self._scale
        reach = radius + size / 2 + max(MIN_MARGIN_PX, MARGIN_RATIO * size)
        self._window, self._origin = _clip_window(history.grey, centre, complex(reach, reach), self._scale)

    def find_isolated_blobs(self, expected_contrast: float = math.inf) -> list[Measurement]:
        """Return the blobs that differ from a smooth local background, nearest first."""
        pixels = _downscale(self._history.grey[self._window], self._scale)
        if min(pixels.shape) < MIN_MARGIN_PX:
            return []
        # A 5×5 median of subsampled pixels is as good as a large median, at a fraction of the cost.
        stride = max(round(self._size / 2), 3)
        coarse_size = [max(side // stride, 1) for side in pixels.shape[::-1]]
        coarse = cv2.medianBlur(cv2.resize(pixels, coarse_size, interpolation=cv2.INTER_LINEAR), 5)
        background = cv2.resize(coarse, pixels.shape[::-1])
        brighter, darker = cv2.subtract(pixels, background), cv2.subtract(background, pixels)
        return self._find_blobs(
            np.asarray(brighter, np.uint8),
            np.asarray(darker, np.uint8),
            "contrast",
            MIN_CONTRAST,
            expected_contrast,
        )

    def find_moving_blobs(self) -> list[Measurement]:
        """Return the blobs that differ from earlier frames, nearest first."""
        if min(self._history.grey[self._window].shape) < MIN_MARGIN_PX * self._scale:
            return []
        brighter, darker = (
            _downscale(part, self._scale) for part in self._history.compute_differences(self._window)
        )
        return self._find_blobs(brighter, darker, "motion", MIN_DIFFERENCE, math.inf)

    def _find_blobs(
        self,
        brighter: ImageArray,
        darker: ImageArray,
        cue: Cue,
        min_contrast: float,
        expected_contrast: float,
    ) -> list[Measurement]:
        residual = brighter + darker
        centre = (self._centre - self._origin) / self._scale
        reach = self._radius / self._scale + self._size / 2
        core, _ = _clip_window(residual, centre, complex(reach, reach))
        peak = int(residual[core].max(initial=0))
        samples = residual[::3, ::3].flatten()
        samples.partition(len(samples) // 2)
        noise = NOISE_FACTOR * max(int(samples[len(samples) // 2]), 0.6)
        min_contrast = max(min_contrast, MIN_PEAK_RATIO * noise)
        if peak < min_contrast:
            return []
        mask = (residual > max(EDGE_SHARE * min(peak, 1.5 * expected_contrast), noise)).view(np.uint8)
        linked = cv2.dilate(mask, _LINK_KERNEL, iterations=1 if cue == "contrast" else 2)
        contours, _ = cv2.findContours(linked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        rectangles = sorted(
            map(cv2.boundingRect, contours),
            key=lambda box: (
                abs(complex(box[0] + box[2] / 2, box[1] + box[3] / 2) - centre) - max(box[2:]) / 2
            ),
        )
        blobs = []
        for left, top, outer_width, outer_height in rectangles[: 2 * MAX_BLOB_COUNT]:
            x, y, width, height = cv2.boundingRect(mask[top : top + outer_height, left : left + outer_width])
            x, y = x + left, y + top
            region = slice(y, y + height), slice(x, x + width)
            contrast = int(residual[region].max())
            if contrast < min_contrast or (cue == "contrast" and not _is_isolated(mask, x, y, width, height)):
                continue
            moments = cv2.moments(residual[region] * mask[region])
            centroid = complex(x + 0.5, y + 0.5) + complex(moments["m10"], moments["m01"]) / moments["m00"]
            first, last, centroid = (
                self._origin + self._scale * point
                for point in (complex(x, y), complex(x + width, y + height), centroid)
            )
            polarity = 2 * cv2.sumElems(brighter[region] * mask[region])[0] / moments["m00"] - 1
            box = first.real, first.imag, last.real, last.imag
            blobs.append(Measurement(box, centroid, cue, contrast, polarity))
            if len(blobs) == MAX_BLOB_COUNT:
                break
        return blobs


def is_static(history: FrameHistory, box: Corners, contrast: float) -> bool:
    """Return whether `box` changed much less than it would if a target of `contrast` had arrived."""
    x1, y1, x2, y2 = box
    window, _ = _clip_window(history.grey, box_centre(box), complex(x2 - x1 + 4, y2 - y1 + 4) / 2)
    if not history.has_references or history.grey[window].size == 0:
        return False
    return bool(np.max(history.compute_differences(window)) < max(EDGE_SHARE * contrast, 2))


def extract_template(grey: ImageArray, measurement: Measurement) -> Template:
    x1, y1, x2, y2 = measurement.box
    scale = max(int(measurement.size / WORKING_SIZE_PX), 1)
    reach = complex(x2 - x1, y2 - y1) / 2 + (2 + 2j) * scale
    window, origin = _clip_window(grey, box_centre(measurement.box), reach, scale)
    return Template(_downscale(grey[window], scale).copy(), scale, origin, measurement)


def match_template(
    grey: ImageArray, template: Template, centroid: complex, radius: float
) -> tuple[Measurement, float] | None:
    """Return the best match of `template` within `radius` of the expected `centroid`, and its correlation."""
    scale, source = template.scale, template.measurement
    half_size = complex(*template.pixels.shape[::-1]) * scale / 2
    centre = template.origin + half_size + centroid - source.centroid
    # The window is aligned with the template's pixel grid, so that a static target matches exactly.
    reach = half_size + (1 + 1j) * scale * math.ceil(radius / scale)
    window, origin = _clip_window(grey, centre, reach, scale)
    pixels = _downscale(grey[window], scale)
    is_too_small = any(
        side < needed for side, needed in zip(pixels.shape, template.pixels.shape, strict=True)
    )
    if is_too_small or template.pixels.size == 0 or np.ptp(template.pixels) < MIN_CONTRAST:
        return None
    _, correlation, _, position = cv2.minMaxLoc(
        cv2.matchTemplate(pixels, template.pixels, cv2.TM_CCOEFF_NORMED)
    )
    shift = origin + scale * complex(*position) - template.origin
    return Measurement(shift_box(source.box, shift), source.centroid + shift, "template"), correlation


def shift_box(box: Corners, shift: complex) -> Corners:
    return box[0] + shift.real, box[1] + shift.imag, box[2] + shift.real, box[3] + shift.imag


def _is_isolated(mask: ImageArray, x: int, y: int, width: int, height: int) -> bool:
    """Return whether the rectangle is clear of the border of `mask`, and its surround is nearly empty."""
    if min(x, y, mask.shape[1] - x - width, mask.shape[0] - y - height) < 1:
        return False
    margin = round(max(MIN_MARGIN_PX, MARGIN_RATIO * max(width, height)))
    surround = mask[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]
    area = np.count_nonzero(mask[y : y + height, x : x + width])
    return bool(np.count_nonzero(surround) - area <= MAX_SURROUND_SHARE * surround.size)


def _clip_window(
    image: ImageArray, centre: complex, reach: complex, multiple: int = 1
) -> tuple[tuple[slice, slice], complex]:
    """Return the window within `reach` of `centre`, with sides divisible by `multiple`, and its origin."""
    first, last = centre - reach, centre + reach
    x, y = max(round(first.real), 0), max(round(first.imag), 0)
    width = max(min(round(last.real), image.shape[1]) - x, 0) // multiple * multiple
    height = max(min(round(last.imag), image.shape[0]) - y, 0) // multiple * multiple
    return (slice(y, y + height), slice(x, x + width)), complex(x, y)


def _downscale(pixels: ImageArray, scale: int) -> ImageArray:
    if scale == 1 or pixels.size == 0:
        return pixels
    size = [side // scale for side in pixels.shape[::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
