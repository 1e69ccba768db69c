"""Atomic writes, copies, and size-limited reads of files."""

import io
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from studio.dataset.fingerprints import READ_ONLY_FLAGS
from studio.errors import ParseError, StudioError

MAX_LABEL_FILE_BYTES = 2**30  # twice the largest file of the COCO challenge
_SMALL_FILE_BYTES = 8192
_FICLONE = 0x40049409  # Linux's ioctl request for a reflink


def write_atomic(path: Path, content: bytes) -> None:
    """Write `content` to `path` and flush it to disk. On failure, `path` is unchanged."""
    temporary_path = path.with_name(f"{path.name}.partial")
    try:
        with temporary_path.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error


def copy_file(source: Path | str, target: Path | str) -> None:
    """Copy `source` to `target`, as a reflink if the file system supports it."""
    if sys.platform == "linux":
        import fcntl

        with (
            open(source, "rb", 0) as source_stream,
            open(target, "wb", 0) as target_stream,
            suppress(OSError),
        ):
            fcntl.ioctl(target_stream, _FICLONE, source_stream.fileno())
            return
    shutil.copyfile(source, target)


@contextmanager
def replace_directory_atomic(directory: Path) -> Iterator[Path]:
    """Yield a staging directory, which replaces `directory` if the `with` block succeeds.

    The staging directory is inside a locked sibling of `directory` with a fixed name, so the next call
    deletes any files left by a killed process.
    """
    (temporary_directory := directory.with_name(f".{directory.name}.partial")).mkdir(
        parents=True, exist_ok=True
    )
    staging_directory, backup_directory = temporary_directory / "new", temporary_directory / "old"
    try:
        lock = FileLock(temporary_directory / "lock").acquire(blocking=False)
    except Timeout:
        raise StudioError(f"{directory} is being written by another job. Wait, or choose another.") from None
    try:
        with lock:
            for stale_directory in (staging_directory, backup_directory):
                shutil.rmtree(stale_directory, ignore_errors=True)
            staging_directory.mkdir()
            yield staging_directory
            if directory.exists():
                directory.rename(backup_directory)
            try:
                staging_directory.rename(directory)
            except OSError:  # as on Windows, while a virus scanner has one of its files open
                if backup_directory.exists():
                    backup_directory.rename(directory)
                raise
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def require_free_space(directory: Path, required_bytes: float, purpose: str) -> None:
    """Raise `StudioError`, naming `purpose`, unless the disk of `directory` has `required_bytes` free."""
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < required_bytes:
        required_mb = max(required_bytes / 1e6, 1)
        raise StudioError(
            f"The disk holding {directory} is too full: {purpose} needs about {required_mb:,.0f} MB "
            f"and {free_bytes / 1e6:,.0f} MB is free. Free some space or choose another disk."
        )


def read_bytes(path: str, max_bytes: int = MAX_LABEL_FILE_BYTES) -> bytes:
    """Return the content of `path`. Raise `ParseError` if it is unreadable or larger than `max_bytes`."""
    try:
        descriptor = os.open(path, READ_ONLY_FLAGS)
        try:
            if len(content := os.read(descriptor, _SMALL_FILE_BYTES)) < _SMALL_FILE_BYTES:
                return content
            if os.fstat(descriptor).st_size > max_bytes:
                raise ParseError(f"it is larger than the limit of {max_bytes:,} bytes")
            return content + io.FileIO(descriptor, closefd=False).readall()
        finally:
            os.close(descriptor)
    except OSError as error:
        raise ParseError(f"it cannot be read ({error.strerror})") from error


def read_text(path: str, max_bytes: int = MAX_LABEL_FILE_BYTES) -> str:
    """Return the text of the UTF-8, UTF-16 or UTF-32 file at `path`.

    A byte order mark is optional. Raise `ParseError` if the file is unreadable, larger than `max_bytes`, or
    not Unicode.
    """
    content = read_bytes(path, max_bytes)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise ParseError("it is not Unicode text; save it as UTF-8") from error
