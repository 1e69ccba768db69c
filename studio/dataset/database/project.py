"""A project directory, which contains `project.db` and `images/`, and the connection to its database."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Self

from sqlite_utils import Database

from studio.dataset.database import migrations
from studio.dataset.database.connections import connect, create_temporary_copy, is_read_only
from studio.dataset.database.proposals import read_proposals
from studio.dataset.database.rows import BOX_COLUMNS, IMAGE_COLUMNS, IN_JSON_ARRAY, parse_box_row
from studio.dataset.database.selection import Selection
from studio.dataset.names import resolve_path
from studio.dataset.records import Box, Image, Proposal
from studio.errors import DAMAGED_DATABASE_MESSAGE, DamagedDatabaseError, StudioError, describe_error

DATABASE_NAME = "project.db"
MIN_DATABASE_BYTES = 512  # SQLite would open a truncated, empty file as a new database
BROWSING_ORDER = "ORDER BY sequence_id, camera, step"
_INSERT_BATCH_SIZE = 200
# The operating system creates these in directories that are otherwise empty.
_IGNORED_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_SELECT_IMAGES = f"SELECT {', '.join(IMAGE_COLUMNS)} FROM images"
_SELECT_BOXES = f"SELECT image_id, {', '.join(BOX_COLUMNS)} FROM boxes"


def make_database_error(project_directory: Path, error: Exception) -> StudioError:
    """Return a `StudioError` that describes `error`, which was raised while reading a project's database.

    An unrecognized error is reported as corruption.
    """
    cause = describe_error(error) or DAMAGED_DATABASE_MESSAGE
    return (DamagedDatabaseError if cause == DAMAGED_DATABASE_MESSAGE else StudioError)(
        f"{project_directory}: {cause}"
    )


class Project:
    """An open project. An instance belongs to one thread; several may be open on one `directory`.

    With `create`, a missing or empty directory becomes a new project. A `read_only` project can be browsed,
    checked, exported and evaluated.
    """

    def __init__(self, directory: Path | str, *, create: bool = False) -> None:
        self.directory = resolve_path(directory)
        path = self.directory / DATABASE_NAME
        if not path.is_file():
            self._create_directory(create)
        elif path.stat().st_size < MIN_DATABASE_BYTES and (not create or self._has_image_files()):
            raise DamagedDatabaseError(f"{self.directory}: {DAMAGED_DATABASE_MESSAGE}")
        self.read_only, self._uses_temporary_copy = is_read_only(path), False
        try:
            self.db = Database(connect(path), execute_plugins=False)
            try:
                self._prepare_database(path)
            except BaseException:
                self.close()
                raise
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise make_database_error(self.directory, error) from error

    @property
    def folder(self) -> Path:
        """Return `directory`. This alias exists for scripts that use `studio.api`."""
        return self.directory

    def _has_image_files(self) -> bool:
        return any(self.directory.glob("images/0[0-9][0-9][0-9]/*/"))

    def _create_directory(self, create: bool) -> None:
        if self._has_image_files():
            raise DamagedDatabaseError(
                f"{self.directory} has lost its {DATABASE_NAME}. `simd3 restore` replaces it with a backup."
            )
        if not create:
            cause = f"it contains no {DATABASE_NAME}" if self.directory.exists() else "it does not exist"
            raise StudioError(f"{self.directory} is not a project: {cause}. `simd3 capture` creates one.")
        if self.directory.is_file():
            raise StudioError(f"{self.directory} is a file. A project is a directory.")
        self.directory.mkdir(parents=True, exist_ok=True)
        names = {entry.name for entry in self.directory.iterdir()} - _IGNORED_SYSTEM_FILES
        if names and DATABASE_NAME not in names:
            raise StudioError(
                f"{self.directory} is not a project, and contains other files. "
                "Choose a new or empty directory."
            )

    def _prepare_database(self, path: Path) -> None:
        version = migrations.read_format_version(self.db, path)
        if version == 0:
            self.enable_wal()
            (self.directory / "images").mkdir(exist_ok=True)
        for _ in migrations.MIGRATIONS[version:]:
            with self.derived_data_transaction():
                migrations.apply_next_migration(self.db, path, back_up=version > 0 and not self.read_only)
        self.db.execute("PRAGMA cache_size = -64000")  # in kilobytes; fits the indexes of a large project
        self.db.execute("PRAGMA checkpoint_fullfsync = ON")  # without it, macOS may reorder writes
        # Enabled after the migrations, because rebuilding a table would otherwise cascade deletions.
        self.db.execute("PRAGMA foreign_keys = ON")

    def enable_wal(self) -> None:
        """Switch the database file to write-ahead logging, so that readers do not block the writer."""
        self.db.enable_wal()

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def require_writable(self) -> None:
        if self.read_only:
            raise StudioError(f"{self.directory} is read-only. To change it, work on a copy.")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Begin a write transaction, or join the open one. The write lock is acquired immediately."""
        self.require_writable()
        with self.derived_data_transaction():
            yield

    @contextmanager
    def derived_data_transaction(self) -> Iterator[None]:
        """Begin a write transaction for data that can be recomputed, such as splits and predictions.

        A read-only project switches to a temporary copy of its database, which `close` discards.
        """
        if self.db.conn.in_transaction:
            yield
            return
        if self.read_only and not self._uses_temporary_copy:
            with closing(self.db.conn) as original_connection:
                self.db = Database(create_temporary_copy(original_connection), execute_plugins=False)
            self._uses_temporary_copy = True
        self.db.execute("BEGIN IMMEDIATE")
        with self.db.conn:
            yield

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        """Begin a transaction that reads one consistent state of the database, without blocking writers."""
        with self.db.atomic():
            yield

    def insert_row(self, table: str, row: dict[str, Any]) -> int:
        """Insert `row` into `table` and return its id.

        This is faster than `Table.insert` of sqlite-utils, which also queries the schema.
        """
        placeholders = ", ".join("?" * len(row))
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({placeholders})"
        return self.db.execute(sql, [*row.values()]).lastrowid or 0

    def insert_rows(self, target: str, row_template: str, rows: Sequence[tuple]) -> None:
        """Insert `rows` into `target`, a table with an optional column list, in multi-row statements.

        `row_template` is the SQL of one row, such as `(?, ?)`. `Table.insert_all` is several times slower.
        """
        for start in range(0, len(rows), _INSERT_BATCH_SIZE):
            batch = rows[start : start + _INSERT_BATCH_SIZE]
            sql = f"INSERT INTO {target} VALUES {', '.join([row_template] * len(batch))}"
            self.db.conn.execute(sql, [*chain(*batch)])

    def query_value(self, sql: str, *parameters: object) -> Any:
        """Return the first column of the first row of `sql`, or None if there is no row."""
        rows = self.db.execute(sql, parameters).fetchall()
        return rows[0][0] if rows else None

    def get_last_id(self, table: str) -> int:
        """Return the highest id that `table` has ever assigned, or 0."""
        return self.query_value("SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0

    def set_last_id(self, table: str, last_id: int) -> None:
        """Set the autoincrement counter of `table` to `last_id`. The caller must hold a transaction."""
        self.db.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])
        self.insert_row("sqlite_sequence", {"name": table, "seq": last_id})

    def get_revision(self) -> int:
        """Return a value that changes whenever another connection commits."""
        return self.query_value("PRAGMA data_version")

    def get_change_count(self) -> int:
        """Return the number of rows that this connection has inserted, updated or deleted."""
        return self.db.conn.total_changes

    def get_setting(self, key: str) -> str | None:
        return self.query_value("SELECT value FROM settings WHERE key = ?", key)

    def set_setting(self, key: str, value: str) -> None:
        self.require_writable()
        self.set_derived_setting(key, value)

    def set_derived_setting(self, key: str, value: str) -> None:
        """Store the recomputable setting `value` under `key`.

        Unlike `set_setting`, this works on a read-only project, because it uses `derived_data_transaction`.
        """
        with self.derived_data_transaction():
            self.db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [key, value])

    def delete_setting(self, key: str) -> None:
        with self.transaction():
            self.db.table("settings").delete_where("key = ?", [key])

    def list_setting_keys(self, prefix: str) -> list[str]:
        """Return the keys that start with `prefix`, sorted case-insensitively."""
        sql = "SELECT key FROM settings WHERE instr(key, ?) = 1 ORDER BY key COLLATE NOCASE"
        return [key for (key,) in self.db.execute(sql, [prefix])]

    def classes(self) -> dict[int, str]:
        """Return the class names by id."""
        return dict(self.db.execute("SELECT id, name FROM classes ORDER BY id").fetchall())

    def list_image_ids(self, selection: Selection | None = None) -> list[int]:
        """Return the ids of the images that match `selection`, ordered by sequence, camera and step."""
        condition, parameters = (selection or Selection()).build_condition()
        rows = self.db.execute(f"SELECT id FROM images WHERE {condition} {BROWSING_ORDER}", parameters)
        return [row[0] for row in rows]

    def images(self, selection: Selection | None = None) -> list[Image]:
        """Return the images that match `selection`, ordered by sequence, camera and step."""
        return self.query_images(*(selection or Selection()).build_condition())

    def list_images_by_id(self, image_ids: Sequence[int]) -> list[Image]:
        """Return the images with `image_ids`, ordered by sequence, camera and step.

        Unknown ids are skipped.
        """
        return self.query_images(f"id {IN_JSON_ARRAY}", [json.dumps(image_ids)])

    def has_images(self) -> bool:
        return bool(self.query_value("SELECT 1 FROM images LIMIT 1"))

    def find_image(self, image_id: int) -> Image | None:
        row = self.db.execute(f"{_SELECT_IMAGES} WHERE id = ?", [image_id]).fetchone()
        return Image(*row) if row else None

    def get_image(self, image_id: int) -> Image:
        if image := self.find_image(image_id):
            return image
        raise StudioError(f"Image {image_id} is no longer in the project.")

    def file_of(self, image: Image) -> Path:
        """Return the absolute path of the file of `image`."""
        return self.directory / image.path

    def get_absolute_path(self, path: str) -> str:
        """Return the absolute form of an image's stored `path`, as a string.

        This is faster in loops than `file_of`, which returns a `Path`.
        """
        return f"{self.directory}{os.sep}{path}" if path.startswith("images/") else path

    def has_complete_file(self, image: Image) -> bool:
        """Return whether the file of `image` exists and has the recorded size."""
        try:
            return os.stat(self.get_absolute_path(image.path)).st_size == image.file_size
        except OSError:
            return False

    def boxes(self, image_id: int) -> list[Box]:
        """Return the boxes of the image with `image_id`, including ignored boxes, ordered by id."""
        return self.get_boxes_by_image([image_id])[image_id]

    def get_boxes_by_image(self, image_ids: Iterable[int]) -> dict[int, list[Box]]:
        boxes_by_image: dict[int, list[Box]] = {image_id: [] for image_id in image_ids}
        for image_id, box in self._query_boxes("image_id", list(boxes_by_image)):
            boxes_by_image[image_id].append(box)
        return boxes_by_image

    def list_proposals(self, image_id: int) -> list[Proposal]:
        """Return the open proposals of `image_id`.

        A model's proposals are open only while the image is unlabelled.
        """
        sql = "SELECT id FROM open_proposals WHERE image_id = ?"
        proposal_ids = [row[0] for row in self.db.execute(sql, [image_id])]
        return [proposal for _, proposal in read_proposals(self.db, proposal_ids)]

    def find_boxes(self, box_ids: Sequence[int]) -> dict[int, tuple[int, Box]]:
        """Return (image id, box), keyed by box id, for each of `box_ids` that exists.

        A negative id refers to a proposal.
        """
        proposal_ids = [box_id for box_id in box_ids if box_id < 0]
        rows = [*self._query_boxes("id", box_ids), *read_proposals(self.db, proposal_ids)]
        return {box.id: (image_id, box) for image_id, box in rows}

    def query_images(self, condition: str, parameters: Sequence[object]) -> list[Image]:
        """Return the images that match the SQL `condition`, ordered by sequence, camera and step."""
        rows = self.db.execute(f"{_SELECT_IMAGES} WHERE {condition} {BROWSING_ORDER}", parameters)
        return [Image(*row) for row in rows]

    def _query_boxes(self, column: str, ids: Sequence[int]) -> Iterator[tuple[int, Box]]:
        sql = f"{_SELECT_BOXES} WHERE {column} {IN_JSON_ARRAY} ORDER BY id"
        for image_id, *values in self.db.execute(sql, [json.dumps(ids)]):
            yield image_id, parse_box_row(values)
