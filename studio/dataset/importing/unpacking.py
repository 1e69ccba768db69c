"""The temporary directories into which zip files are unpacked."""

import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX, _LOCK_SUFFIX = ".unpacked-", ".lock"


class UnpackDirectory:
    """A temporary directory that is locked while in use. The OS releases the lock if the process dies."""

    def __init__(self, parent: Path) -> None:
        self.path = parent / f"{_PREFIX}{uuid.uuid4().hex}"
        self._lock = _create_lock(self.path)

    def create(self) -> Path:
        self._lock.acquire()
        self.path.mkdir()
        return self.path

    def delete(self) -> None:
        if self._lock.is_locked:
            _delete_and_release(self.path, self._lock)


def delete_abandoned_directories(parent: Path) -> None:
    """Delete the unpack directories in `parent` that are not locked by a running import."""
    for path in list(parent.glob(f"{_PREFIX}*")):
        if path.is_dir():
            with suppress(Timeout, OSError):
                (lock := _create_lock(path)).acquire(blocking=False)
                _delete_and_release(path, lock)


def _create_lock(directory: Path) -> FileLock:
    # The window scans and imports on different threads.
    return FileLock(f"{directory}{_LOCK_SUFFIX}", thread_local=False)


def _delete_and_release(directory: Path, lock: FileLock) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
