"""Reading image metadata, and converting images to canonical form.

A canonical image is opaque 8-bit RGB or greyscale, has no EXIF rotation, and has the suffix of its format.
Every image library decodes it to the same orientation and value range.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
import PIL.ImageFile
import PIL.ImageOps
from numpy.typing import NDArray

from studio.dataset.files import ParseError
from studio.dataset.media.images import ImageArray, encode_jpeg
from studio.dataset.media.probe import FileProbe
from studio.dataset.media.suffixes import HEIF_SUFFIXES, JPEG_SUFFIXES
from studio.dataset.media.value_range import ValueRange, measure_value_range, scale_to_uint8
from studio.dataset.records import Corners

MAX_PIXELS = 150_000_000
_ORIENTATION_TAG = 0x0112
_CANONICAL_MODES = ("RGB", "L")
_SUFFIXES_BY_FORMAT = {"JPEG": (".jpg", ".jpeg"), "PNG": (".png",), "BMP": (".bmp",), "WEBP": (".webp",)}
_READABLE_FORMATS = (*_SUFFIXES_BY_FORMAT, "TIFF", "AVIF", "HEIF")


class ImageMetadata(NamedTuple):
    """Properties of an image file. `width` and `height` apply after the EXIF `orientation`.

    `is_high_depth` means more than 8 bits per channel. `value_range` is set for a thermal frame of a clip.
    """

    width: int
    height: int
    file_size: int
    fingerprint: int
    legacy_fingerprint: int
    orientation: int = 1
    is_canonical: bool = True
    is_high_depth: bool = False
    value_range: ValueRange | None = None


def read_metadata(path: str, probe: FileProbe) -> ImageMetadata:
    """Return the metadata of the image at `path`, or raise `ParseError` if the image is invalid.

    The file is opened only if `probe` does not show a complete, canonical JPEG within `MAX_PIXELS`.
    """
    file_size, fingerprint, legacy_fingerprint, is_complete, jpeg_size, error = probe
    if error:
        raise ParseError(error)
    if is_complete and jpeg_size and 0 < jpeg_size[0] * jpeg_size[1] <= MAX_PIXELS:
        return ImageMetadata(*jpeg_size, file_size, fingerprint, legacy_fingerprint)
    with open_image(path) as image:
        # Pillow would decode a whole PNG to look for EXIF data after its pixels.
        has_exif = image.format != "PNG" or "exif" in image.info
        tag_value = image.getexif().get(_ORIENTATION_TAG, 1) if has_exif else 1
        orientation = int(tag_value) if tag_value in range(2, 9) else 1
        width, height = image.size[::-1] if orientation > 4 and image.format != "TIFF" else image.size
        is_high_depth = _is_high_depth(image)
        is_canonical = (
            image.mode in _CANONICAL_MODES
            and orientation == 1
            and not is_high_depth
            and "transparency" not in image.info
            and path.lower().endswith(_SUFFIXES_BY_FORMAT.get(image.format or "", ()))
        )
        if not is_complete:
            image.load()
        return ImageMetadata(
            width,
            height,
            file_size,
            fingerprint,
            legacy_fingerprint,
            orientation,
            is_canonical,
            is_high_depth,
        )


def _is_high_depth(image: PIL.ImageFile.ImageFile) -> bool:
    # Pillow reports the mode RGB for 16-bit colour too.
    return image.mode.startswith(("I", "F")) or ";16" in str(image.tile)


@cache
def _register_decoders() -> None:
    from PIL import TiffImagePlugin
    from pillow_heif import register_heif_opener

    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    # NumPy's default float type, which Pillow can decode but does not list for TIFF.
    TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.II, 1, (3,), 1, (64,), ()), ("F", "F;64F"))


@contextmanager
def open_image(path: Path | str, max_pixels: int = MAX_PIXELS) -> Iterator[PIL.ImageFile.ImageFile]:
    """Yield the image at `path`, not yet decoded. Raise `ParseError` if opening or decoding it fails."""
    _register_decoders()
    try:
        with PIL.Image.open(path, formats=_READABLE_FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise PIL.Image.DecompressionBombError
            yield image
    except PIL.Image.DecompressionBombError as error:
        raise ParseError(f"it has more than the limit of {max_pixels:,} pixels") from error
    except PIL.UnidentifiedImageError as error:
        raise ParseError("it is not an image, or is damaged") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise ParseError(f"it is damaged ({' '.join(str(error).split())})") from error


def _read_thermal_values(image: PIL.ImageFile.ImageFile) -> NDArray[np.number] | None:
    """Return the upright values of `image` if it is greyscale with more than 8 bits, and otherwise None."""
    if not _is_high_depth(image):
        return None
    if image.mode.startswith(("I", "F")):
        return np.asarray(PIL.ImageOps.exif_transpose(image))
    # Pillow would discard the low byte of a 16-bit image that has several channels.
    channels = cv2.imdecode(np.fromfile(image.filename, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    return channels[..., 0] if channels is not None and (channels == channels[..., :1]).all() else None


def read_value_range(path: str) -> ValueRange | None:
    """Return the measured range of the thermal image at `path`, or None if it is another kind of image."""
    with open_image(path) as image:
        values = _read_thermal_values(image)
    return None if values is None else measure_value_range(values)


def decode_upright(image: PIL.ImageFile.ImageFile, value_range: ValueRange | None = None) -> PIL.Image.Image:
    """Return `image` with its orientation applied and 8 bits per channel.

    A thermal image is scaled from `value_range`, by default its own.
    """
    if (values := _read_thermal_values(image)) is not None:
        return PIL.Image.fromarray(scale_to_uint8(values, value_range))
    return PIL.ImageOps.exif_transpose(image)


def read_normalised_image(path: str, value_range: ValueRange | None = None) -> ImageArray:
    """Return the image at `path` as BGR, decoded by `decode_upright` and composited over white."""
    with open_image(path) as stored_image:
        image = decode_upright(stored_image, value_range)
        if image.has_transparency_data:
            image = PIL.Image.alpha_composite(
                PIL.Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
        return np.asarray(cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR), np.uint8)


def convert_to_canonical(path: str, value_range: ValueRange | None = None) -> tuple[bytes, str]:
    """Return the image at `path` re-encoded in canonical form, and the file suffix of that encoding.

    A JPEG, HEIC or AVIF file is encoded as JPEG, and any other file as PNG.
    """
    image = read_normalised_image(path, value_range)
    if os.path.splitext(path)[1].lower() in JPEG_SUFFIXES | HEIF_SUFFIXES:
        return encode_jpeg(image, 97), ".jpg"
    return cv2.imencode(".png", image)[1].tobytes(), ".png"


def apply_exif_orientation(corners: Corners, metadata: ImageMetadata) -> Corners:
    """Return `corners` mapped from stored to displayed pixel coordinates, for EXIF orientations 5 to 8."""
    y1, x1, y2, x2 = corners
    if metadata.orientation in (6, 7):
        x1, x2 = metadata.width - x2, metadata.width - x1
    if metadata.orientation in (7, 8):
        y1, y2 = metadata.height - y2, metadata.height - y1
    return x1, y1, x2, y2
