"""Reading and validating a returned hand-over. The file is never modified."""

import hashlib
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from studio.dataset.database.backups import copy_database_files
from studio.dataset.database.handovers import list_used_box_ids, passes_quick_check
from studio.dataset.database.journal import iterate_edits
from studio.dataset.database.journal_format import (
    Attribution,
    ChangeValue,
    CorruptJournalError,
    decode_state,
    encode_state,
)
from studio.dataset.database.project import DATABASE_NAME, Project
from studio.dataset.names import resolve_path
from studio.dataset.records import Box, Image
from studio.errors import StudioError
from studio.review.changes import Change
from studio.review.collaboration.handover import get_handover_key


@dataclass(frozen=True)
class ReturnedHandover:
    """The contents of a hand-over that an annotator has sent back.

    `changes` are (journal entry id, change) pairs, oldest first. `boxes` are the final boxes of each edited
    image, and `box_ids` the ids of all boxes that the hand-over ever contained.
    """

    path: Path
    key: str
    classes: dict[int, str]
    images: dict[int, Image]
    boxes: dict[int, list[Box]]
    box_ids: set[int]
    changes: list[tuple[int, Change]]

    def compute_digest(self, last_entry_id: int) -> str:
        """Return a hash of the label and status changes up to `last_entry_id`, to detect a diverged copy.

        The `merges` table stores the result, so the hashed text must never change.
        """
        rows = [
            (entry_id, (change.image_id, change.box_id), encode_state(change.after))
            for entry_id, change in self.changes
            if entry_id <= last_entry_id and (change.box_id or 0) >= 0
        ]
        return hashlib.sha256(repr(rows).encode()).hexdigest()


def read_handover(source: Path | str) -> ReturnedHandover:
    """Read, validate and return the hand-over at `source`.

    `source` is the hand-over's directory, or its database file under any name. Raise `StudioError` if it is
    missing, damaged or not a hand-over.
    """
    source = resolve_path(source)
    path = source / DATABASE_NAME if source.is_dir() else source
    if not path.is_file():
        state = f"contains no {DATABASE_NAME}" if source.is_dir() else "does not exist"
        raise StudioError(f"{source} {state}. Give a hand-over's directory, or its {DATABASE_NAME}.")
    try:
        with _open_copy(path) as handover:
            if not passes_quick_check(handover):
                raise ValueError("its database fails SQLite's integrity check")
            if not (key := get_handover_key(handover)):
                raise StudioError(
                    f"{path} is not a hand-over. To copy another project's labels, export and import them."
                )
            classes, images = handover.classes(), {image.id: image for image in handover.images()}
            box_ids = list_used_box_ids(handover)
            changes = list(_read_changes(handover, images, classes))
            boxes = handover.get_boxes_by_image(change.image_id for _, change in changes)
            return ReturnedHandover(path, key, classes, images, boxes, box_ids, changes)
    except (ValueError, TypeError, LookupError, sqlite3.DatabaseError) as error:
        cause = error.cause if isinstance(error, CorruptJournalError) else str(error).splitlines()[0]
        raise StudioError(f"{path} is damaged ({cause}). Nothing was merged. Request a new copy.") from error


@contextmanager
def _open_copy(path: Path) -> Iterator[Project]:
    """Yield a project opened on a temporary copy of the database at `path`.

    Opening may migrate a database, so the original is not opened. The write-ahead log is copied too, because
    it may contain the latest edits.
    """
    with tempfile.TemporaryDirectory(prefix="simd3-") as directory:
        copy_path = Path(directory).resolve() / DATABASE_NAME
        copy_database_files(path, copy_path)
        try:
            handover = Project(directory)
        except StudioError as error:
            message = str(error).replace(str(copy_path), str(path)).replace(str(copy_path.parent), str(path))
            raise StudioError(message) from error
        with handover:
            yield handover


def _read_changes(
    handover: Project, images: dict[int, Image], classes: dict[int, str]
) -> Iterator[tuple[int, Change]]:
    for row in iterate_edits(handover):
        image = images[row.image_id]
        before, after = (_parse_state(text, row.box_id, image, classes) for text in (row.before, row.after))
        timestamp = datetime.fromisoformat(row.timestamp).isoformat()
        attribution = Attribution(str(row.author), timestamp, str(row.action))
        yield row.entry_id, Change(row.image_id, row.box_id, before, after, attribution)


def _parse_state(text: str, box_id: int | None, image: Image, classes: dict[int, str]) -> ChangeValue:
    if not isinstance(box := decode_state(text, box_id), Box):
        return box
    if box.class_id not in classes:
        raise ValueError(f"its journal gives a box of {image.name} an unknown class")
    if not (0 <= box.x1 < box.x2 <= image.width and 0 <= box.y1 < box.y2 <= image.height):
        raise ValueError(f"its journal puts a box outside {image.name}")
    return replace(box, ignored=box.ignored or box.unsure)
