"""Decoding and encoding images."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.errors import StudioError

ImageArray = NDArray[np.uint8]  # height × width × (blue, green, red)


def create_unusable_image_error(path: Path | str, state: str) -> StudioError:
    return StudioError(f"{path} is {state}. `simd3 check` lists such images, and can repair or reject them.")


def read_image(path: Path) -> ImageArray:
    """Return the image at `path` as a BGR array. Raise `StudioError` if the file is missing or damaged."""
    # Decoded from bytes because `cv2.imread` fails on non-ASCII paths on Windows.
    content = np.fromfile(path, np.uint8) if path.is_file() else None
    image = cv2.imdecode(content, cv2.IMREAD_COLOR) if content is not None and content.size else None
    if image is None:
        raise create_unusable_image_error(path, "missing" if content is None else "damaged")
    return np.asarray(image, np.uint8)


def convert_to_grey(image: ImageArray) -> ImageArray:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)


def encode_jpeg(image: ImageArray, quality: int) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
