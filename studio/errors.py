"""Errors that a user can act on, and their messages."""

import errno
import sqlite3

DISK_FULL_MESSAGE = "The disk is full. Free some space and try again; everything stored so far is safe."
DAMAGED_DATABASE_MESSAGE = (
    "project.db is damaged or is not a project database. "
    "`simd3 restore`, or File ▸ Restore a Backup, replaces it with a backup."
)


class StudioError(Exception):
    """An error whose message names the cause and the remedy."""


class JobStoppedError(StudioError):
    """Raised when the user stops a job that has no partial result to return."""


class DamagedDatabaseError(StudioError):
    """Raised when the database is corrupt or invalid, and must be restored from a backup."""


class ParseError(ValueError):
    """An input file, or a row of it, is invalid. The message is a clause that gives the cause."""


def is_database_damage(error: BaseException) -> bool:
    return isinstance(error, DamagedDatabaseError) or describe_error(error) == DAMAGED_DATABASE_MESSAGE


def describe_error(error: BaseException) -> str | None:
    """Return a message for the user, or None if `error` is a bug in the studio."""
    if isinstance(error, StudioError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs and try again."
    if getattr(error, "winerror", None) == _ERROR_PRIVILEGE_NOT_HELD:
        return "Windows makes symbolic links only in Developer Mode. Turn that on, or export copies."
    if isinstance(error, OSError):
        cause = (
            DISK_FULL_MESSAGE if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror or str(error)
        )
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, UnicodeEncodeError) and error.reason == "surrogates not allowed":
        return f"{error.object[:300]!a} is not Unicode text. Rename it, or write it as UTF-8."
    if isinstance(error, sqlite3.Error):
        if str(error).startswith("Could not decode to UTF-8"):  # from Python, so it has no code
            return DAMAGED_DATABASE_MESSAGE
        if str(error) == "malformed JSON":
            return DAMAGED_DATABASE_MESSAGE
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return _SQLITE_ERROR_MESSAGES.get(primary_code)
    return None


_ERROR_PRIVILEGE_NOT_HELD = 1314
_UNWRITABLE_MESSAGE = (
    "project.db cannot be written. Check the directory's permissions, or copy the project elsewhere."
)
_SQLITE_ERROR_MESSAGES = {
    sqlite3.SQLITE_FULL: DISK_FULL_MESSAGE,
    sqlite3.SQLITE_IOERR: "project.db could not be read or written. Check that the disk is not full.",
    sqlite3.SQLITE_CORRUPT: DAMAGED_DATABASE_MESSAGE,
    sqlite3.SQLITE_NOTADB: DAMAGED_DATABASE_MESSAGE,
    sqlite3.SQLITE_READONLY: _UNWRITABLE_MESSAGE,
    sqlite3.SQLITE_CANTOPEN: _UNWRITABLE_MESSAGE,
    sqlite3.SQLITE_BUSY: "Another program has locked project.db. Close it and try again.",
}
