"""64-bit hashes that identify a file by its content.

Formats 1 to 4 hashed only a file's size and ends. Their rows keep that legacy value in `images.fingerprint`,
since hand-overs and predictions refer to it.
"""

import hashlib
import os
from pathlib import Path

import xxhash

READ_ONLY_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)  # for `os.open`, at half the cost of `open`
_LEGACY_END_BYTES = 2048
_CHUNK_BYTES = 2**20


def compute_fingerprint(content: bytes) -> int:
    return int.from_bytes(xxhash.xxh3_64_digest(content), signed=True)


def compute_file_fingerprint(path: Path | str) -> int:
    """Return the fingerprint of the file at `path`, reading it in chunks to keep memory use constant."""
    hasher, descriptor = xxhash.xxh3_64(), os.open(path, READ_ONLY_FLAGS)
    try:
        while chunk := os.read(descriptor, _CHUNK_BYTES):
            hasher.update(chunk)
    finally:
        os.close(descriptor)
    return int.from_bytes(hasher.digest(), signed=True)


def compute_legacy_fingerprint(content: bytes) -> int:
    """Return the fingerprint of formats 1 to 4: a hash of the size and the first and last 2,048 bytes."""
    return _hash_ends(content[:_LEGACY_END_BYTES], content[-_LEGACY_END_BYTES:], len(content))


def compute_legacy_file_fingerprint(path: Path | str) -> int:
    """Return the legacy fingerprint of the file at `path`, reading only its first and last 2,048 bytes."""
    with open(path, "rb", 0) as stream:
        head = stream.read(_LEGACY_END_BYTES)
        size = stream.seek(-len(head), os.SEEK_END) + len(head)
        return _hash_ends(head, stream.read(_LEGACY_END_BYTES), size)


def _hash_ends(head: bytes, tail: bytes, size: int) -> int:
    return int.from_bytes(hashlib.sha256(b"%d%b%b" % (size, head, tail)).digest()[:8], signed=True)


class FingerprintCache:
    """Caches fingerprints by file version for one job, so that links to one file cause one read."""

    def __init__(self) -> None:
        self._fingerprints: dict[tuple[int, ...], int] = {}

    def get_fingerprint(self, path: str) -> int:
        if (key := get_file_version(path)) not in self._fingerprints:
            self._fingerprints[key] = compute_file_fingerprint(path)
        return self._fingerprints[key]


def get_file_version(path: str) -> tuple[int, ...]:
    """Return a key that is equal for all links to a file and changes when the file is written.

    On a file system without inode numbers, the key uses the hash of `path`.
    """
    status = os.stat(path)
    return status.st_dev, status.st_ino or hash(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
