"""Backgrounds from footage: real frames and their temporal median, without the real targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from studio.capture.footage.camera_motion import measure_shift
from studio.capture.footage.decoding import find_keyframe_time, read_frames_at
from studio.capture.footage.records import ExcludedRegion, FootageView, Segment
from studio.capture.scene.layered_image import Rect
from studio.dataset.media.images import ImageArray
from studio.errors import StudioError

FRAMES_PER_WINDOW = 9
MAX_WINDOW_S, MIN_WINDOW_S = 8, 1.5
REGION_MARGIN_PX, REGION_MARGIN_S = 5, 0.1

_WINDOW_PIXEL_BUDGET = 2.5e8  # decoded for one window
_RING_PX = 6  # the width of the surround that verifies and blends a replacement
_MIN_DONOR_COUNT = 2
_MAX_RING_ERROR = 5  # RMS, in grey levels
_MIN_REMOVED_CONTRAST = 8  # in grey levels
_MIN_ALIGNED_SHIFT_PX = 0.4


@dataclass(frozen=True)
class BackgroundImage:
    """A tile of the footage at `time_s`. Its `excluded` rectangles may still contain real targets."""

    time_s: float
    pixels: ImageArray
    excluded: list[Rect]


def get_window_duration_s(view: FootageView) -> float:
    """Return the duration of a `FrameWindow` of `view`, limited by the cost of decoding."""
    affordable_s = _WINDOW_PIXEL_BUDGET / (view.width * view.height * view.frame_rate)
    return min(max(affordable_s, MIN_WINDOW_S), MAX_WINDOW_S)


def _select_regions(regions: Sequence[ExcludedRegion], time_s: float) -> list[ExcludedRegion]:
    return [
        region
        for region in regions
        if region.start_s - REGION_MARGIN_S <= time_s <= region.end_s + REGION_MARGIN_S
    ]


def find_excluded_rects(regions: Sequence[ExcludedRegion], time_s: float, tile: Rect) -> list[Rect]:
    """Return the `regions` at `time_s`, with margins, as disjoint rectangles relative to `tile`."""
    rects: list[Rect] = []
    for _, _, (x1, y1, x2, y2) in _select_regions(regions, time_s):
        rect = Rect(math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2))
        if (rect := rect.expand(REGION_MARGIN_PX).intersect(tile)).is_empty:
            continue
        rect = Rect(rect.x1 - tile.x1, rect.y1 - tile.y1, rect.x2 - tile.x1, rect.y2 - tile.y1)
        while other := next((other for other in rects if not other.intersect(rect).is_empty), None):
            rects.remove(other)
            rect = Rect(*map(min, rect[:2], other[:2]), *map(max, rect[2:], other[2:]))
        rects.append(rect)
    return rects


def read_view_pixels(view: FootageView, image: ImageArray) -> ImageArray:
    """Return `image` at the size of `view`. A stream's resolution can change within a recording."""
    size = view.width, view.height
    return image if image.shape[1::-1] == size else np.asarray(cv2.resize(image, size), np.uint8)


class FrameWindow:
    """Up to `FRAMES_PER_WINDOW` frames of a short `segment`, which replace each other's excluded regions.

    The frames come from `fallback` if `segment` lies in a gap of the recording.
    """

    def __init__(self, segment: Segment, fallback: Segment | None = None) -> None:
        fallback = fallback or segment
        self._frames = _sample_frames(segment) or _sample_frames(fallback)
        if not self._frames:
            raise StudioError(
                f"{fallback.view.path} has no frame from {fallback.start_s:.1f} s to {fallback.end_s:.1f} s. "
                "Check that the file is complete."
            )
        self._regions = [_select_regions(segment.excluded, time_s) for time_s, _ in self._frames]
        self._stills: dict[Rect, BackgroundImage] = {}

    def __len__(self) -> int:
        return len(self._frames)

    @property
    def middle_frame(self) -> ImageArray:
        return self._frames[len(self) // 2][1]

    def get_frame(self, index: int, tile: Rect) -> BackgroundImage:
        """Return `tile` of frame `index`, with each excluded region replaced if other frames allow it."""
        frame, *others = (self._crop_frame((index + offset) % len(self), tile) for offset in range(len(self)))
        pixels = frame.pixels.copy()
        remaining = [rect for rect in frame.excluded if not _replace_region(pixels, rect, others)]
        return BackgroundImage(frame.time_s, pixels, remaining)

    def get_still(self, tile: Rect) -> BackgroundImage:
        """Return the temporal median of `tile`, which has no moving objects and little noise."""
        if tile not in self._stills:
            frames = [self.get_frame(index, tile) for index in range(len(self))]
            reference = frames[len(frames) // 2]
            # An object that remains in most frames is in the median too.
            coverage = np.zeros((tile.height, tile.width), np.uint8)
            for rect in (rect for frame in frames for rect in frame.excluded):
                coverage[rect.to_slices()] += 1
            stats = cv2.connectedComponentsWithStats((3 * coverage >= len(frames)).view(np.uint8))[2]
            self._stills[tile] = BackgroundImage(
                reference.time_s,
                _compute_median([_align_image(frame.pixels, reference.pixels) for frame in frames]),
                [Rect(x, y, x + width, y + height) for x, y, width, height, _ in stats[1:].tolist()],
            )
        return self._stills[tile]

    def _crop_frame(self, index: int, tile: Rect) -> BackgroundImage:
        time_s, image = self._frames[index]
        return BackgroundImage(
            time_s, image[tile.to_slices()], find_excluded_rects(self._regions[index], time_s, tile)
        )


def read_view_image(view: FootageView) -> ImageArray:
    """Return a BGR still of `view` without moving objects: the median of a few seconds near its middle."""
    duration_s = min(get_window_duration_s(view), view.end_s - view.start_s)
    latest_s = view.end_s - duration_s
    start_s = find_keyframe_time(view.path, (view.start_s + latest_s) / 2, latest_s)
    whole_view = Segment(view=view, start_s=view.start_s, end_s=view.end_s)
    window = FrameWindow(whole_view.replace(start_s=start_s, end_s=start_s + duration_s), whole_view)
    return window.get_still(Rect(0, 0, view.width, view.height)).pixels


def _sample_frames(segment: Segment) -> list[tuple[float, ImageArray]]:
    """Return the times and images of up to `FRAMES_PER_WINDOW` evenly spaced frames of `segment`."""
    times_s = np.linspace(segment.start_s, segment.end_s, FRAMES_PER_WINDOW, endpoint=False).tolist()
    return [
        (frame.time_s, read_view_pixels(segment.view, frame.to_bgr()))
        for frame in read_frames_at(segment.view.path, times_s)
        if frame.time_s < segment.end_s
    ]


def _replace_region(pixels: ImageArray, rect: Rect, other_frames: Sequence[BackgroundImage]) -> bool:
    """Overwrite `rect` of `pixels` with the median of the `other_frames` in which it is clear.

    Return False, and change nothing, if their surround differs, or if they look the same inside `rect`: the
    object may then be hovering there undetected.
    """
    region = rect.expand(_RING_PX).intersect(Rect(0, 0, pixels.shape[1], len(pixels)))
    original = pixels[region.to_slices()].astype(np.float32)
    is_ring = np.ones((region.height, region.width), bool)
    is_ring[rect.to_slices(region)] = False
    if not is_ring.any():
        return False
    donors = []
    for frame in other_frames:
        if all(excluded.intersect(region).is_empty for excluded in frame.excluded):
            donor = frame.pixels[region.to_slices()].astype(np.float32)
            donor += (original - donor)[is_ring].mean(axis=0)
            if np.square(original - donor)[is_ring].mean() <= _MAX_RING_ERROR**2:
                donors.append(donor)
    if len(donors) < _MIN_DONOR_COUNT:
        return False
    change = np.median(donors, axis=0) - original
    contrast = np.abs(cv2.blur(change, (2, 2))).max(axis=2)
    if contrast[~is_ring].max() < max(_MIN_REMOVED_CONTRAST, 2 * contrast[is_ring].max()):
        return False
    distances = cv2.distanceTransform(is_ring.view(np.uint8), cv2.DIST_C, 3)
    weights = np.maximum(1 - distances / _RING_PX, 0)[..., None]
    pixels[region.to_slices()] = np.clip(original + weights * change + 0.5, 0, 255)
    return True


def _align_image(image: ImageArray, reference: ImageArray) -> ImageArray:
    """Return `image` translated onto `reference`, which cancels the camera's jitter."""
    shift = measure_shift(
        *(np.asarray(cv2.extractChannel(pixels, 1), np.uint8) for pixels in (reference, image))
    )
    if shift is None or abs(shift) < _MIN_ALIGNED_SHIFT_PX:
        return image
    matrix = np.array([[1, 0, -round(shift.real)], [0, 1, -round(shift.imag)]], np.float32)
    size = image.shape[1], len(image)
    return np.asarray(cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REPLICATE), np.uint8)


def _compute_median(images: list[ImageArray]) -> ImageArray:
    """Return the per-pixel median of `images` by a partial bubble sort, which is faster than `np.median`."""
    images = list(images)
    for end in range(len(images) - 1, len(images) // 2 - 1, -1):
        for index in range(end):
            pair = images[index], images[index + 1]
            images[index], images[index + 1] = np.minimum(*pair), np.maximum(*pair)
    return images[len(images) // 2]
