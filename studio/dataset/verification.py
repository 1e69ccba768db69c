"""Comparing an image's file with what the database records about it."""

import os

from studio.dataset.database.project import Project
from studio.dataset.fingerprints import FingerprintCache, compute_legacy_fingerprint
from studio.dataset.media.integrity import JPEG_SIGNATURE, PNG_SIGNATURE, find_corruption
from studio.dataset.records import IMPORTED_SUBSET, Image

_SIGNATURES = (JPEG_SIGNATURE, PNG_SIGNATURE, b"BM", b"RIFF")


def is_linked(image: Image) -> bool:
    """Return whether `image` refers to a file outside the project."""
    return not image.path.startswith("images/")


def find_file_problem(project: Project, image: Image, cache: FingerprintCache | None = None) -> str | None:
    """Return a description of why the file of `image` is unusable, or None if it is intact.

    This function runs no SQL, so any thread may call it.
    """
    path = project.get_absolute_path(image.path)
    try:
        if (size := os.stat(path).st_size) != image.file_size:
            state = "truncated" if size < image.file_size else "changed"
            return f"{state}: {size} bytes, not {image.file_size}"
        expected_fingerprint = image.fingerprint if image.file_fingerprint is None else image.file_fingerprint
        if (cache or FingerprintCache()).get_fingerprint(path) == expected_fingerprint:
            return None
        with open(path, "rb") as stream:
            content = stream.read()
    except FileNotFoundError:
        return "missing"
    except OSError as error:
        return f"unreadable: {error.strerror}"
    if not content.startswith(_SIGNATURES):
        return "damaged: not an image"
    if corruption := find_corruption(content):
        return f"damaged: {corruption}"
    if image.file_fingerprint is None and _matches_legacy_row(image, content):
        return None
    return "changed: not as it was imported" if is_linked(image) else "damaged: not as it was stored"


def _matches_legacy_row(image: Image, content: bytes) -> bool:
    """Return whether `content` matches the legacy fingerprint of `image`, which has no `file_fingerprint`.

    A copied import always matches, because its fingerprint is of the original file, before any conversion.
    """
    may_be_converted = image.subset == IMPORTED_SUBSET and not is_linked(image)
    return may_be_converted or compute_legacy_fingerprint(content) == image.fingerprint
