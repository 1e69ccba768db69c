"""The statements with which an import inserts, matches and updates images and boxes.

The caller of a function that writes holds the transaction.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from studio.dataset.database.project import Project
from studio.dataset.database.sources import MANUAL_CHANGES, Source, add_sequence
from studio.dataset.database.splits import Assigner
from studio.dataset.records import IMPORTED_SUBSET, Corners, Image, ReviewStatus, get_timestamp

_IMAGE_COLUMNS = (
    "id, sequence_id, step, split, name, path, file_size, file_fingerprint, "
    "fingerprint, width, height, status, problem, time_s"
)
_BOX_COLUMNS = "image_id, class_id, x1, y1, x2, y2, ignored, track, payload, range_m"
_NULLABLE_TEXT = "nullif(?, '')"  # Python's sqlite3 binds None several times slower than empty text
_IMAGE_VALUES = f"?, ?, ?, {_NULLABLE_TEXT}, ?, ?, ?, ?, ?, ?, ?, ?, {_NULLABLE_TEXT}, nullif(?, -1)"
_BOX_VALUES = f"?, ?, ?, ?, ?, ?, ?, {_NULLABLE_TEXT}, {_NULLABLE_TEXT}, nullif(?, -1)"


class ImageRow(NamedTuple):
    """The columns of an image that an import sets.

    An empty `split` or `problem`, and a `time_s` of -1, are stored as NULL.
    """

    id: int
    sequence_id: int
    step: int
    split: str
    name: str
    path: str
    file_size: int
    file_fingerprint: int
    fingerprint: int
    width: int
    height: int
    status: ReviewStatus
    problem: str
    time_s: float


class BoxRow(NamedTuple):
    """The columns of a box that an import sets.

    An empty `track` or `payload`, and a `range_m` of -1, are stored as NULL.
    """

    image_id: int
    class_id: int
    x1: float
    y1: float
    x2: float
    y2: float
    ignored: int
    track: str
    payload: str
    range_m: float

    @property
    def corners(self) -> Corners:
        return self.x1, self.y1, self.x2, self.y2


class FingerprintRow(NamedTuple):
    image_id: int
    name: str
    path: str
    fingerprint: int
    file_fingerprint: int | None


class DuplicateCandidate(NamedTuple):
    """An image that has the same `images.fingerprint` as another."""

    file_fingerprint: int | None
    path: str
    name: str
    split: str | None
    source_name: str


@dataclass(slots=True)
class SequenceCursor:
    """The sequence and step after which a clip's images are appended. `split` is empty if unassigned."""

    sequence_id: int
    last_step: int
    split: str


def open_sequence(project: Project, source: Source, clip: str, declared_split: str | None) -> SequenceCursor:
    """Find or insert the sequence of `clip` in `source`, and return a cursor at its last step.

    `declared_split` is assigned only to a new layout.
    """
    layout_key = f"{source.id}/{declared_split or ''}/{clip}"
    existing_sql = "SELECT number FROM sequences JOIN layouts ON layouts.id = layout_id WHERE key = ?"
    next_sql = "SELECT coalesce(max(number), 0) + 1 FROM sequences WHERE source_id = ?"
    number = project.query_value(existing_sql, layout_key) or project.query_value(next_sql, source.id)
    sequence_id = add_sequence(project, source, number, layout_key)
    if declared_split:
        sql = """UPDATE layouts SET split = ?, fixed = ? WHERE key = ? AND split IS NULL
                 AND NOT EXISTS (SELECT 1 FROM images WHERE sequence_id = ?)"""
        project.db.execute(sql, [declared_split, Assigner.IMPORT.value, layout_key, sequence_id])
    split = project.query_value("SELECT split FROM layouts WHERE key = ?", layout_key)
    sql = "SELECT coalesce(max(step), -1) FROM images WHERE sequence_id = ? AND camera = 0"
    return SequenceCursor(sequence_id, project.query_value(sql, sequence_id), split or "")


def sort_frames_by_name(project: Project, sequence_id: int) -> None:
    """Renumber the steps of a video's sequence in the order of its frame names, unless a name is repeated."""
    sql = "SELECT id, name FROM images WHERE sequence_id = ? ORDER BY length(name), name"
    rows = project.db.execute(sql, [sequence_id]).fetchall()
    if len({name for _, name in rows}) == len(rows):
        # Steps are unique within a sequence, so the present ones are first moved out of the range.
        project.db.execute("UPDATE images SET step = -1 - step WHERE sequence_id = ?", [sequence_id])
        steps = [(step, image_id) for step, (image_id, _) in enumerate(rows)]
        project.db.conn.executemany("UPDATE images SET step = ? WHERE id = ?", steps)


def get_declared_splits(project: Project, source: Source) -> set[str]:
    """Return each `declared_split` that `open_sequence` received for `source`, with "" for None."""
    sql = "SELECT key FROM layouts JOIN sequences ON layouts.id = layout_id WHERE source_id = ?"
    return {key.split("/")[1] for (key,) in project.db.execute(sql, [source.id])}


def insert_images(project: Project, rows: Sequence[ImageRow]) -> None:
    values = f"({_IMAGE_VALUES}, 0, '{IMPORTED_SUBSET}')"
    project.insert_rows(f"images ({_IMAGE_COLUMNS}, camera, subset)", values, rows)


def update_image(project: Project, image_id: int, **values_by_column: object) -> None:
    assignments = ", ".join(f"{column} = ?" for column in values_by_column)
    sql = f"UPDATE images SET {assignments} WHERE id = ?"
    project.db.execute(sql, [*values_by_column.values(), image_id])


def get_review_state(project: Project, image_id: int) -> tuple[ReviewStatus, bool]:
    """Return the review status of `image_id`, and whether the journal has a manual change to that image."""
    sql = f"""SELECT status, EXISTS (SELECT 1 FROM {MANUAL_CHANGES} WHERE image_id = ?1)
              FROM images WHERE id = ?1"""
    status, is_reviewed = project.db.execute(sql, [image_id]).fetchone()
    return status, bool(is_reviewed)


def delete_derived_rows(project: Project, image_id: int) -> None:
    """Delete the proposals and label issues of an image whose pixels have changed."""
    for table in ("proposals", "suspects"):
        project.db.execute(f"DELETE FROM {table} WHERE image_id = ?", [image_id])


def insert_boxes(project: Project, rows: Sequence[BoxRow]) -> None:
    project.insert_rows(f"boxes ({_BOX_COLUMNS}, origin)", f"({_BOX_VALUES}, 'import')", rows)


def get_box_rows(project: Project, image_id: int) -> dict[int, BoxRow]:
    """Return the box rows of `image_id`, keyed by box id."""
    sql = f"SELECT id, {_BOX_COLUMNS} FROM boxes WHERE image_id = ? ORDER BY id"
    rows = project.db.execute(sql, [image_id])
    return {
        box_id: BoxRow._make([*values, track or "", payload or "", -1 if range_m is None else range_m])
        for box_id, *values, track, payload, range_m in rows
    }


def update_boxes(project: Project, rows_by_id: Mapping[int, BoxRow]) -> None:
    sql = f"UPDATE boxes SET ({_BOX_COLUMNS}) = ({_BOX_VALUES}) WHERE id = ?"
    project.db.conn.executemany(sql, [(*row, box_id) for box_id, row in rows_by_id.items()])


def delete_boxes(project: Project, box_ids: Iterable[int]) -> None:
    project.db.conn.executemany("DELETE FROM boxes WHERE id = ?", [[box_id] for box_id in box_ids])


def rescale_boxes(project: Project, image: Image, width: int, height: int) -> None:
    """Scale the boxes of `image` from its recorded size to `width` and `height`."""
    sql = """UPDATE boxes SET x1 = x1 * ?1, x2 = min(x2 * ?1, ?3), y1 = y1 * ?2, y2 = min(y2 * ?2, ?4)
             WHERE image_id = ?5"""
    project.db.execute(sql, [width / image.width, height / image.height, width, height, image.id])


def record_relabelling(
    project: Project, source: Source, image_id: int, before: Sequence[BoxRow], after: Sequence[BoxRow]
) -> None:
    """Add a journal entry stating that a re-import changed the boxes of `image_id`.

    `before` and `after` are the old and new boxes. The entry marks the exports and runs that include the
    image as out of date.
    """
    entry = {"author": source.name, "made": get_timestamp(), "action": "import again", "state": "import"}
    change = {
        "entry_id": project.insert_row("journal", entry),
        "image_id": image_id,
        "box_id": 0,
        "before": json.dumps(before),
        "after": json.dumps(after),
    }
    project.insert_row("changes", change)


def get_all_fingerprints(project: Project) -> set[int]:
    return {fingerprint for (fingerprint,) in project.db.execute("SELECT fingerprint FROM images")}


def list_names_and_fingerprints(project: Project, source: Source) -> list[tuple[str, int]]:
    sql = """SELECT name, fingerprint FROM images JOIN sequences ON sequences.id = sequence_id
             WHERE source_id = ?"""
    return project.db.execute(sql, [source.id]).fetchall()


def find_images_by_fingerprint(project: Project, fingerprints: Iterable[int]) -> Iterator[FingerprintRow]:
    sql = """SELECT id, name, path, fingerprint, file_fingerprint FROM images
             WHERE fingerprint IN (SELECT value FROM json_each(?))"""
    return map(FingerprintRow._make, project.db.execute(sql, [json.dumps([*fingerprints])]))


def find_duplicate_candidates(project: Project, source: Source) -> Iterator[list[DuplicateCandidate]]:
    """Yield each group of images that share a fingerprint and include an image of `source`."""
    sql = """SELECT json_group_array(json_array(file_fingerprint, path, images.name, split, sources.name))
             FROM images
             JOIN sequences ON sequences.id = sequence_id JOIN sources ON sources.id = source_id
             GROUP BY fingerprint HAVING count(*) > 1 AND max(source_id = ?)"""
    for (group_json,) in project.db.execute(sql, [source.id]):
        yield list(map(DuplicateCandidate._make, json.loads(group_json)))
