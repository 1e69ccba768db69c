"""Loading and validation of backdrop photographs."""

import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from studio.dataset.files import ParseError
from studio.dataset.media.images import ImageArray
from studio.dataset.media.normalization import decode_upright, open_image
from studio.errors import StudioError

MAX_PIXELS = 16384 * 8192
MIN_SIDE_PX = 64


def is_panorama(pixels: ImageArray) -> bool:
    return abs(pixels.shape[1] - 2 * len(pixels)) <= 2


def read_backdrop_image(path: Path) -> ImageArray:
    """Return the BGR image at `path` with its EXIF orientation applied."""
    return _read_cached(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _read_cached(path: Path, mtime_ns: int) -> ImageArray:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            open_image(path, MAX_PIXELS) as image,
        ):
            if min(image.size) < MIN_SIDE_PX:
                raise StudioError(
                    f"{path} is only {image.width}×{image.height} pixels, too small for a backdrop."
                )
            return np.ascontiguousarray(np.asarray(decode_upright(image).convert("RGB"))[..., ::-1])
    except ParseError as error:
        raise StudioError(
            f"{path} cannot be a backdrop: {error}. "
            "Give a JPEG, PNG, TIFF, WebP, HEIC or AVIF photograph, or a video."
        ) from error
