"""Opening and copying a project's SQLite file."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

LOCK_TIMEOUT_S = 30


def is_read_only(path: Path) -> bool:
    """Return whether `path` or its directory, where SQLite creates the write-ahead log, is not writable."""
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


def connect(path: Path) -> sqlite3.Connection:
    """Open the database at `path`. No file is created beside a read-only database."""
    if not is_read_only(path):
        return sqlite3.connect(path, timeout=LOCK_TIMEOUT_S)
    # Immutable mode creates no write-ahead log, but it would also ignore the commits in an existing one.
    return _connect_by_uri(path, "mode=ro") if Path(f"{path}-wal").exists() else connect_immutable(path)


def connect_immutable(path: Path) -> sqlite3.Connection:
    """Open the database at `path` without locking it. No other connection may write to it."""
    return _connect_by_uri(path.absolute(), "immutable=1")


def _connect_by_uri(path: Path, query_string: str) -> sqlite3.Connection:
    # SQLite accepts no host in a URI, so the host of a Windows UNC path stays in the path component.
    location = path.as_uri().removeprefix("file://")
    uri = f"file://{location if location.startswith('/') else f'//{location}'}?{query_string}"
    return sqlite3.connect(uri, timeout=LOCK_TIMEOUT_S, uri=True)


def create_temporary_copy(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Return a connection to a temporary copy of the database of `connection`.

    SQLite deletes the copy when the returned connection is closed.
    """
    copy = sqlite3.connect("")
    connection.backup(copy)
    return copy


def copy_database(path: Path, target_path: Path) -> None:
    """Atomically write a consistent copy of `path` to `target_path`, without blocking writers."""
    partial_path = target_path.with_name(f"{target_path.name}.partial")
    try:
        partial_path.write_bytes(b"")
        with (
            closing(connect(path)) as source_connection,
            closing(sqlite3.connect(partial_path)) as target_connection,
        ):
            source_connection.backup(target_connection)
        partial_path.replace(target_path)
    finally:
        partial_path.unlink(missing_ok=True)
