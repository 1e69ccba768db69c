"""Validating and hashing an encoded image, and reading a JPEG's size, without an image library."""

import struct
from typing import NamedTuple

from studio.dataset.fingerprints import compute_fingerprint, compute_legacy_fingerprint
from studio.dataset.media.integrity import (
    JPEG_SIGNATURE,
    PNG_SIGNATURE,
    START_OF_SCAN_MARKER,
    find_corruption,
)

_JPEG_END = b"\xff\xd9"
_START_OF_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_EXIF_MARKER = 0xE1


class FileProbe(NamedTuple):
    """The size, hashes and validity of an image file. If `error` is set, the other fields are not valid."""

    file_size: int = 0
    fingerprint: int = 0
    legacy_fingerprint: int = 0
    is_complete: bool = False  # False if only decoding can rule out truncation
    jpeg_size: tuple[int, int] | None = None  # width and height, if the file is a canonical JPEG
    error: str | None = None


def probe_content(content: bytes, has_jpeg_suffix: bool) -> FileProbe:
    if corruption := find_corruption(content):
        return FileProbe(error=f"it is damaged ({corruption})")
    is_jpeg = content.startswith(JPEG_SIGNATURE)
    return FileProbe(
        len(content),
        compute_fingerprint(content),
        compute_legacy_fingerprint(content),
        content.endswith(_JPEG_END) if is_jpeg else content.startswith(PNG_SIGNATURE),
        _parse_jpeg_size(content) if is_jpeg and has_jpeg_suffix else None,
    )


def _parse_jpeg_size(content: bytes) -> tuple[int, int] | None:
    """Return the width and height of the JPEG `content`, or None if it is not a plain 8-bit JPEG.

    A plain JPEG has one or three channels and no EXIF data. This parser is ten times faster than Pillow,
    which would dominate the import time.
    """
    offset, size, max_offset = len(JPEG_SIGNATURE), None, len(content) - 10
    while offset <= max_offset and content[offset] == 0xFF:
        marker = content[offset + 1]
        if marker in (_EXIF_MARKER, START_OF_SCAN_MARKER):
            return size if marker == START_OF_SCAN_MARKER else None
        if marker in _START_OF_FRAME_MARKERS:
            bit_depth, height, width, channel_count = struct.unpack_from(">BHHB", content, offset + 4)
            size = (width, height) if bit_depth == 8 and channel_count in (1, 3) else None
        offset += 2 + (content[offset + 2] << 8) + content[offset + 3]
    return None
