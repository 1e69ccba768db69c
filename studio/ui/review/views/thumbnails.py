"""A cache of thumbnails that are decoded in the background, for the grids and the camera list."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PySide6.QtCore import QObject, Signal

from studio.dataset.media.images import ImageArray, read_image
from studio.errors import StudioError
from studio.processes import count_usable_cores
from studio.review.crops import Square, read_crops

MAX_CROP_PX, MAX_IMAGE_PX = 256, 400  # longer sides
MAX_READERS = 4

ThumbnailKey = tuple[Path, Square | None]  # None is the whole image


class ThumbnailCache(QObject):
    loaded = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._readers = ThreadPoolExecutor(min(count_usable_cores(), MAX_READERS))
        self._futures: dict[ThumbnailKey, Future[dict[ThumbnailKey, ImageArray | None]]] = {}

    def get(self, key: ThumbnailKey) -> ImageArray | None:
        """Return the thumbnail for `key`, or None if it is still loading or its file cannot be read."""
        return self._futures[key].result()[key] if self.is_loaded(key) else None

    def is_loaded(self, key: ThumbnailKey) -> bool:
        return key in self._futures and self._futures[key].done()

    def retain(self, keys: Sequence[ThumbnailKey]) -> None:
        """Evict the thumbnails that are not in `keys`, and start loading the missing ones in order.

        Each file is decoded once, even if several keys refer to it.
        """
        evicted_futures = {self._futures.pop(key) for key in self._futures.keys() - keys}
        for future in evicted_futures - set(self._futures.values()):
            future.cancel()
        keys_by_path: dict[Path, list[ThumbnailKey]] = {}
        for key in keys:
            if key not in self._futures:
                keys_by_path.setdefault(key[0], []).append(key)
        for path, path_keys in keys_by_path.items():
            future = self._readers.submit(_read_thumbnails, path, path_keys)
            self._futures.update(dict.fromkeys(path_keys, future))
            future.add_done_callback(lambda done: None if done.cancelled() else self.loaded.emit())

    def close(self) -> None:
        self._readers.shutdown(cancel_futures=True)


def _read_thumbnails(path: Path, keys: list[ThumbnailKey]) -> dict[ThumbnailKey, ImageArray | None]:
    squares = [square for _, square in keys if square]
    try:
        images = read_crops(path, squares) if squares else [read_image(path)]
    except (StudioError, OSError):
        return dict.fromkeys(keys)
    max_side_px = MAX_CROP_PX if squares else MAX_IMAGE_PX
    return {key: _downscale(pixels, max_side_px) for key, pixels in zip(keys, images, strict=True)}


def _downscale(pixels: ImageArray, max_side_px: int) -> ImageArray:
    if (scale := max_side_px / max(pixels.shape[:2])) >= 1:
        return pixels
    return np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
