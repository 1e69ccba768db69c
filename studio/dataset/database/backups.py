"""Copying, locking and reading whole database files, for backups and restores."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlite_utils import Database

from studio.dataset.database.connections import connect, connect_immutable
from studio.dataset.database.project import MIN_DATABASE_BYTES, Project
from studio.jobs import Job

_PAGES_PER_STEP = 4096
_INSTRUCTIONS_PER_POLL = 1_000_000
_LOCK_TIMEOUT_S = 1


def copy_committed_pages(
    database_path: Path, target_path: Path, on_snapshot: Callable[[int], object], job: Job
) -> None:
    """Copy one committed state of `database_path` to `target_path`, without blocking writers.

    The copy is not flushed to disk. `on_snapshot` receives the size in bytes, once later writes can no longer
    affect the copy.
    """
    with closing(connect(database_path)) as source:
        source.execute("BEGIN")
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size, sqlite_master LIMIT 1"
        [(byte_count,)] = source.execute(sql).fetchall()
        on_snapshot(byte_count)
        target_path.write_bytes(b"")
        with closing(sqlite3.connect(target_path)) as target:
            target.execute("PRAGMA journal_mode = OFF")
            target.execute("PRAGMA synchronous = OFF")
            source.backup(target, pages=_PAGES_PER_STEP, progress=lambda *_: job.raise_if_stopping())


def copy_database_files(database_path: Path, target_path: Path) -> None:
    """Copy `database_path` and any write-ahead log to `target_path`, without opening them in SQLite."""
    for suffix in ("", "-wal"):
        if Path(f"{database_path}{suffix}").is_file():
            shutil.copyfile(f"{database_path}{suffix}", f"{target_path}{suffix}")


@contextmanager
def open_backup(path: Path, job: Job) -> Iterator[Database]:
    """Open `path` read-only. Stopping `job` interrupts the current query and raises `JobStoppedError`."""
    with closing(connect_immutable(path)) as connection:
        connection.execute("PRAGMA cache_size = -64000")
        connection.set_progress_handler(lambda: job.is_stopping, _INSTRUCTIONS_PER_POLL)
        try:
            yield Database(connection, execute_plugins=False)
        finally:
            job.raise_if_stopping()


def is_database_open(database_path: Path) -> bool:
    """Return whether any connection to `database_path` is open.

    The test is an exclusive lock, because in WAL mode even an idle connection holds a shared lock.
    """
    if not _is_database_present(database_path):
        return False
    with closing(sqlite3.connect(database_path, timeout=_LOCK_TIMEOUT_S)) as connection:
        try:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
    return False


def copy_identifiers(database_path: Path, restored: Project) -> None:
    """Copy the id counters and hand-overs of the database at `database_path` into `restored`.

    Ids name directories, so they must not be reused, and hand-overs must stay mergeable. Tables that are
    too damaged to read are skipped.
    """
    if not _is_database_present(database_path):
        return
    with closing(sqlite3.connect(database_path)) as replaced_connection:
        replaced_connection.row_factory = sqlite3.Row
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError), restored.transaction():
            for table, last_id in replaced_connection.execute(
                "SELECT name, seq FROM sqlite_sequence"
            ).fetchall():
                if isinstance(last_id, int) and last_id > restored.get_last_id(table):
                    restored.set_last_id(table, last_id)
        with suppress(sqlite3.DatabaseError, UnicodeDecodeError), restored.transaction():
            for row in replaced_connection.execute("SELECT * FROM handovers").fetchall():
                if not restored.query_value("SELECT 1 FROM handovers WHERE key = ?", row["key"]):
                    handover_id = restored.insert_row("handovers", dict(row) | {"id": None})
                    sql = "SELECT ?, source_id FROM handover_sources WHERE handover_id = ?"
                    source_rows = list(map(tuple, replaced_connection.execute(sql, [handover_id, row["id"]])))
                    restored.insert_rows("handover_sources", "(?, ?)", source_rows)


def list_image_paths(project: Project) -> list[str]:
    return [path for (path,) in project.db.execute("SELECT path FROM images")]


def _is_database_present(path: Path) -> bool:
    """Return whether `path` is a file of at least `MIN_DATABASE_BYTES`.

    SQLite would open a smaller, truncated file as a new database, and delete its write-ahead log.
    """
    return path.is_file() and path.stat().st_size >= MIN_DATABASE_BYTES
