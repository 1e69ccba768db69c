"""Detecting corruption inside an encoded image, without decoding it."""

import struct
import zlib

import numpy as np

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8"
_ANCILLARY_BIT = 0x20
START_OF_SCAN_MARKER = 0xDA
_SEARCH_CHUNK_BYTES = 2**18
# By the byte after 0xFF. Stuffing, restart markers and padding belong to the scan.
_ENDS_SCAN = np.array([byte not in (0x00, *range(0xD0, 0xD8), 0xFF) for byte in range(256)])
_VALID_MARKERS_AFTER_SCAN = {0xC4, 0xCC, *range(0xD9, 0xDE), *range(0xE0, 0xF0), 0xFE}


def find_corruption(content: bytes) -> str | None:
    """Return a description of the corruption in the PNG or JPEG `content`, or None if none is found.

    Other formats are not checked, and return None.
    """
    if content.startswith(JPEG_SIGNATURE):
        return _find_jpeg_corruption(content)
    return _find_png_corruption(content) if content.startswith(PNG_SIGNATURE) else None


def _find_jpeg_corruption(content: bytes) -> str | None:
    """Return a description of an invalid marker in the first scan of the JPEG `content`, or None.

    JPEG has no checksum, but corrupt bytes often form an invalid marker.
    """
    offset = len(JPEG_SIGNATURE)
    while offset + 4 <= len(content) and content[offset] == 0xFF != (marker := content[offset + 1]):
        offset += 2 + int.from_bytes(content[offset + 2 : offset + 4])
        if marker == START_OF_SCAN_MARKER:
            end_offset = _find_scan_end(content, offset)
            if end_offset is not None and content[end_offset + 1] not in _VALID_MARKERS_AFTER_SCAN:
                return f"the JPEG data has an invalid marker at byte {end_offset:,}"
            break
    return None


def _find_scan_end(content: bytes, scan_offset: int) -> int | None:
    """Return the offset of the marker that ends the JPEG scan at `scan_offset` of `content`, or None.

    The search uses NumPy, which is twice as fast here as a regular expression.
    """
    data = np.frombuffer(content, np.uint8)
    for start in range(scan_offset, len(content) - 1, _SEARCH_CHUNK_BYTES):
        chunk = data[start : start + _SEARCH_CHUNK_BYTES + 1]
        candidate_offsets = (chunk[:-1] == 0xFF).nonzero()[0]
        marker_offsets = candidate_offsets[_ENDS_SCAN.take(chunk[1:].take(candidate_offsets))]
        if marker_offsets.size:
            return start + int(marker_offsets[0])
    return None


def _find_png_corruption(content: bytes) -> str | None:
    """Return a description of the corruption in the PNG `content`, or None if none is found.

    Detect truncation, and verify the CRC of each critical chunk, as libpng does.
    """
    view, offset = memoryview(content), len(PNG_SIGNATURE)
    while offset + 12 <= len(content):
        length, chunk_type = struct.unpack_from(">I4s", content, offset)
        if (crc_offset := offset + 8 + length) + 4 > len(content):
            break
        is_critical = not chunk_type[0] & _ANCILLARY_BIT
        stored_crc = int.from_bytes(view[crc_offset : crc_offset + 4])
        if is_critical and zlib.crc32(view[offset + 4 : crc_offset]) != stored_crc:
            return f"the PNG chunk at byte {offset:,} fails its checksum"
        if chunk_type == b"IEND":
            return None
        offset = crc_offset + 4
    return f"the PNG data ends early, in the chunk at byte {offset:,}"
