"""A cache of decoded images, with prefetching."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from studio.dataset.media.images import ImageArray, read_image
from studio.errors import StudioError, describe_error
from studio.ui.painting import to_qimage

DECODE_TIMEOUT_S = 0.06


@dataclass(frozen=True)
class Tone:
    """Display brightness and contrast, in steps from the neutral setting. Image files are not changed."""

    brightness: int = 0
    contrast: int = 0

    def render(self, pixels: ImageArray) -> QImage:
        if self == Tone():
            return to_qimage(pixels)
        # Brightness is applied first, so that it can shift any region to mid-grey, the pivot of contrast.
        levels = (np.arange(256) + 12 * self.brightness - 128) * 1.2**self.contrast + 128
        return to_qimage(np.asarray(cv2.LUT(pixels, levels.clip(0, 255).astype(np.uint8)), np.uint8))


@dataclass(frozen=True)
class Placeholder:
    """A message that is displayed instead of an image that is loading or unreadable."""

    message: str = ""


@dataclass
class DecodedImage:
    pixels: ImageArray
    tone: Tone
    qimage: QImage


class ImageCache(QObject):
    loaded = Signal()  # emitted if `get` timed out

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.tone = Tone()
        self._reader, self._prefetcher = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._futures: dict[Path, Future[DecodedImage | Placeholder]] = {}
        self._timed_out: Future[DecodedImage | Placeholder] | None = None

    def get(self, path: Path) -> DecodedImage | Placeholder:
        """Return the decoded image at `path`, or a `Placeholder` if the file is unreadable.

        If decoding takes longer than `DECODE_TIMEOUT_S`, return a `Placeholder` and emit `loaded` when
        decoding ends.
        """
        future = self._futures.get(path)
        if not future or (future is not self._timed_out and future.cancel()):
            future = self._futures[path] = self._reader.submit(self._decode, path)
        if future is not self._timed_out and not wait([future], DECODE_TIMEOUT_S).done:
            self._timed_out = future
            future.add_done_callback(lambda done: None if done.cancelled() else self.loaded.emit())
        if not future.done():
            return Placeholder("Loading the image…")
        decoded_image = future.result()
        if isinstance(decoded_image, DecodedImage) and decoded_image.tone != self.tone:
            decoded_image.tone, decoded_image.qimage = self.tone, self.tone.render(decoded_image.pixels)
        return decoded_image

    def is_decoded(self, path: Path) -> bool:
        """Return whether `get(path)` would return without waiting."""
        return path in self._futures and self._futures[path].done()

    def retain(self, paths: Sequence[Path]) -> None:
        for path in self._futures.keys() - paths:
            self._futures.pop(path).cancel()
        for path in paths:
            if path not in self._futures:
                self._futures[path] = self._prefetcher.submit(self._decode, path)

    def close(self) -> None:
        for reader in (self._reader, self._prefetcher):
            reader.shutdown(cancel_futures=True)

    def _decode(self, path: Path) -> DecodedImage | Placeholder:
        try:
            pixels, tone = read_image(path), self.tone
        except (StudioError, OSError) as error:
            return Placeholder(describe_error(error) or "")
        return DecodedImage(pixels, tone, tone.render(pixels))
