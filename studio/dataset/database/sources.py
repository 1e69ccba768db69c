"""Sources (campaigns, takes and imports), their sequences and classes, and storing captured images."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from studio.dataset.database.classes import delete_unused_classes
from studio.dataset.database.project import Project
from studio.dataset.database.rows import (
    IN_JSON_ARRAY,
    NEW_BOX_COLUMNS,
    get_image_row,
    get_new_box_values,
)
from studio.dataset.database.selection import FORMER_NAMES_KEY, SOURCE_NAMES_QUERY
from studio.dataset.files import write_atomic
from studio.dataset.fingerprints import compute_fingerprint
from studio.dataset.names import fold_case, generate_numbered_names, require_slug, slugify_name
from studio.dataset.records import BIRD, DRONE, Box, Image, get_timestamp
from studio.errors import StudioError

SourceKind = Literal["campaign", "take", "import"]

WRITER_THREAD_COUNT = 6
RESTORED_SETTING = "restored"  # the time at which a backup last replaced the database
# The rows of `changes`, except those that a re-import recorded.
MANUAL_CHANGES = "changes JOIN journal ON journal.id = entry_id AND state != 'import'"


@dataclass(frozen=True)
class Source:
    id: int
    kind: SourceKind
    name: str


@dataclass(frozen=True)
class NewImage:
    """A captured image that is not stored yet. `add_images` assigns its name, path and id."""

    image: Image
    jpeg: bytes
    boxes: Sequence[Box]


def list_sources(project: Project) -> list[Source]:
    return [Source(*row) for row in project.db.execute("SELECT id, kind, name FROM sources ORDER BY id")]


def get_source_ids_by_name(project: Project) -> dict[str, int]:
    """Return the source id of each current and former source name."""
    return dict(project.db.execute(SOURCE_NAMES_QUERY).fetchall())


def list_captured_sources(project: Project) -> list[tuple[Source, str, int]]:
    """Return (source, creation time, image count) for each campaign and take, newest first."""
    sql = """SELECT id, kind, name, created,
             (SELECT count(*) FROM sequences JOIN images ON sequence_id = sequences.id
              WHERE source_id = sources.id) FROM sources WHERE kind != 'import' ORDER BY id DESC"""
    return [(Source(*row), created, image_count) for *row, created, image_count in project.db.execute(sql)]


def find_source_by_key(project: Project, key: str) -> Source | None:
    row = project.db.execute("SELECT id, kind, name FROM sources WHERE key = ?", [key]).fetchone()
    return Source(*row) if row else None


def find_source_by_name(project: Project, name: str) -> Source | None:
    """Return the source whose current or former name equals `name` or its sanitized form.

    An exact-case match is preferred.
    """
    candidate_names = {fold_case(name), fold_case(slugify_name(name))}
    ids_by_name = get_source_ids_by_name(project)
    source_ids = {ids_by_name[text] for text in ids_by_name if fold_case(text) in candidate_names}
    matches = (source for source in list_sources(project) if source.id in source_ids)
    return min(matches, key=lambda source: source.name != name, default=None)


def get_source_by_name(project: Project, name: str) -> Source:
    if source := find_source_by_name(project, name):
        return source
    source_names = ", ".join(source.name for source in list_sources(project)) or "none"
    raise StudioError(f"'{name}' is not among this project's sources: {source_names}.")


def get_sources_by_sequence(project: Project) -> dict[int, Source]:
    sources = {source.id: source for source in list_sources(project)}
    rows = project.db.execute("SELECT id, source_id FROM sequences")
    return {sequence_id: sources[source_id] for sequence_id, source_id in rows}


def count_edited_images(project: Project, source: Source) -> int:
    """Return the number of images of `source` whose boxes or review status a user has changed."""
    sql = f"""SELECT count(DISTINCT image_id) FROM {MANUAL_CHANGES}
             JOIN images ON images.id = image_id JOIN sequences ON sequences.id = sequence_id
             WHERE source_id = ?"""
    return project.query_value(sql, source.id)


def get_source_details(project: Project, source: Source) -> dict[str, Any]:
    return json.loads(project.query_value("SELECT details FROM sources WHERE id = ?", source.id))


def get_annotated_classes_by_source(project: Project) -> dict[int, set[int]]:
    """Return the ids of the annotated classes by source id. Objects of other classes may be unlabelled."""
    class_ids: dict[int, set[int]] = defaultdict(set)
    for source_id, class_id in project.db.execute("SELECT source_id, class_id FROM source_classes"):
        class_ids[source_id].add(class_id)
    return class_ids


def lock_source(project: Project, source: Source) -> AbstractContextManager[object]:
    """Acquire and return the file lock for writing or deleting `source`.

    Raise `StudioError` if it is already held. The lock is also released when the process exits.
    """
    project.require_writable()
    try:
        return FileLock(project.directory / f".source-{source.id}.lock").acquire(blocking=False)
    except Timeout:
        raise StudioError(f"{source.name} is being captured or imported. Wait until that ends.") from None


def find_free_source_name(project: Project, stem: str) -> str:
    """Return `stem`, with a numeric suffix if a source has or had that name."""
    used_names = set(map(fold_case, get_source_ids_by_name(project)))
    return next(name for name in generate_numbered_names(stem) if fold_case(name) not in used_names)


def add_source(
    project: Project,
    kind: SourceKind,
    name: str,
    details: dict[str, Any],
    *,
    key: str | None = None,
    class_ids: Sequence[int] = (DRONE, BIRD),
) -> Source:
    """Insert a source that is annotated for `class_ids`, or return the existing source with `key`.

    `name` is made unique and safe for use in file names.
    """
    stem = slugify_name(name) or kind
    with project.transaction():
        if key and (existing_source := find_source_by_key(project, key)):
            return existing_source
        # After a restore, the next ids may have image directories that belong to the replaced database.
        candidate_ids = count(project.get_last_id("sources") + 1)
        source_id = next(
            n for n in candidate_ids if not (project.directory / get_source_directory(n)).exists()
        )
        source = Source(source_id, kind, find_free_source_name(project, stem))
        row = {"id": source_id, "kind": kind, "name": source.name, "key": key}
        project.insert_row("sources", row | {"details": json.dumps(details), "created": get_timestamp()})
        add_source_classes(project, source, class_ids)
    return source


def update_source(
    project: Project, source: Source, *, key: str | None = None, details: dict[str, Any] | None = None
) -> None:
    """Replace the `key` or the `details` of `source`. None leaves a column unchanged."""
    changes = {column: value for column, value in (("key", key), ("details", details)) if value is not None}
    with project.transaction():
        project.db.table("sources").update(source.id, changes)


def rename_source(project: Project, source: Source, new_name: str) -> Source:
    """Rename the recording or campaign `source` to the slug of `new_name`, and return it.

    Its former names stay valid, and its images keep their file names.
    """
    if source.kind == "import":
        raise StudioError(f"{source.name} is an import. Only recordings and campaigns can be renamed.")
    name = require_slug(new_name)
    with lock_source(project, source), project.transaction():
        source = get_source_by_name(project, source.name)
        if (owner := find_source_by_name(project, name)) and owner.id != source.id:
            raise StudioError(f"The name {name} refers to the source {owner.name}. Choose another name.")
        details = get_source_details(project, source)
        former_names = sorted({*details.get(FORMER_NAMES_KEY, ()), source.name} - {name})
        changes = {"name": name, "details": details | {FORMER_NAMES_KEY: former_names}}
        project.db.table("sources").update(source.id, changes)
    return Source(source.id, source.kind, name)


def add_source_classes(project: Project, source: Source, class_ids: Iterable[int]) -> None:
    """Record that `source` is annotated for `class_ids`, in addition to its existing classes."""
    rows = ({"source_id": source.id, "class_id": class_id} for class_id in class_ids)
    with project.transaction():
        project.db.table("source_classes").insert_all(rows, ignore=True)


def add_sequence(project: Project, source: Source, number: int, layout_key: str) -> int:
    """Return the id of sequence `number` of `source`, inserting it and its layout if they are new."""
    with project.transaction():
        sql = "SELECT id FROM sequences WHERE source_id = ? AND number = ?"
        if sequence_id := project.query_value(sql, source.id, number):
            return sequence_id
        project.db.execute("INSERT OR IGNORE INTO layouts (key) VALUES (?)", [layout_key])
        layout_id = project.query_value("SELECT id FROM layouts WHERE key = ?", layout_key)
        return project.insert_row(
            "sequences", {"source_id": source.id, "number": number, "layout_id": layout_id}
        )


def get_sequence_progress(project: Project, source: Source) -> dict[int, tuple[int, str]]:
    """Return (image count, cursor JSON) by sequence number, for the non-empty sequences of `source`."""
    sql = """SELECT number, count(*), cursor FROM sequences JOIN images ON sequence_id = sequences.id
             WHERE source_id = ? GROUP BY number"""
    rows = project.db.execute(sql, [source.id])
    return {number: (image_count, cursor) for number, image_count, cursor in rows}


def get_sequence_scenario(project: Project, sequence_id: int) -> str | None:
    """Return the scenario JSON of `sequence_id`, or None for an imported sequence."""
    return project.query_value("SELECT scenario FROM sequences WHERE id = ?", sequence_id)


def has_labels(project: Project, source: Source) -> bool:
    sql = """SELECT 1 FROM sequences JOIN images ON sequence_id = sequences.id
             JOIN boxes ON image_id = images.id WHERE source_id = ? AND ignored = 0 LIMIT 1"""
    return bool(project.query_value(sql, source.id))


def add_images(project: Project, sequence_id: int, batch: Sequence[NewImage], **sequence_values: str) -> None:
    """Store `batch` in a sequence, and update the sequence's columns with `sequence_values`.

    Every file is flushed to disk before the transaction that inserts its row.
    """
    source_id, source_name, number = project.db.execute(
        "SELECT source_id, name, number FROM sequences JOIN sources ON sources.id = source_id "
        "WHERE sequences.id = ?",
        [sequence_id],
    ).fetchone()
    directory = get_source_directory(source_id) / f"{number:05d}"
    (project.directory / directory).mkdir(parents=True, exist_ok=True)
    names = [f"{source_name}_{number:05d}_cam{item.image.camera}_{item.image.step:05d}.jpg" for item in batch]
    paths = [f"{directory.as_posix()}/{name}" for name in names]
    if project.get_setting(RESTORED_SETTING):
        paths = [_find_unused_path(project, path, item.jpeg) for path, item in zip(paths, batch, strict=True)]
    # The writes are I/O-bound, and the file system can combine concurrent flushes.
    with ThreadPoolExecutor(WRITER_THREAD_COUNT) as pool:
        list(pool.map(lambda path, item: write_atomic(project.directory / path, item.jpeg), paths, batch))
    with project.transaction():
        for column, value in sequence_values.items():
            project.db.execute(f"UPDATE sequences SET {column} = ? WHERE id = ?", [value, sequence_id])
        split = project.query_value(
            "SELECT split FROM layouts WHERE id = (SELECT layout_id FROM sequences WHERE id = ?)", sequence_id
        )
        box_rows = []
        for name, path, item in zip(names, paths, batch, strict=True):
            row = get_image_row(item.image) | _get_file_metadata(item.jpeg)
            row |= {"id": None, "sequence_id": sequence_id, "split": split, "name": name, "path": path}
            image_id = project.insert_row("images", row)
            box_rows += [(image_id, *get_new_box_values(box)) for box in item.boxes]
        project.insert_rows(
            f"boxes (image_id, {', '.join(NEW_BOX_COLUMNS)})", f"(?{', ?' * len(NEW_BOX_COLUMNS)})", box_rows
        )


def _find_unused_path(project: Project, path: str, content: bytes) -> str:
    """Return `path`, with a numeric suffix if a file that differs from `content` exists there.

    A database that was replaced by a restore may still refer to that file.
    """
    for stem in generate_numbered_names(path.removesuffix(".jpg")):
        candidate_path = project.directory / f"{stem}.jpg"
        if not candidate_path.exists() or candidate_path.read_bytes() == content:
            break
    return f"{stem}.jpg"


def replace_image_file(project: Project, image: Image, jpeg: bytes) -> None:
    """Overwrite the file of the captured `image` with `jpeg`, and update its size and fingerprint."""
    project.file_of(image).parent.mkdir(parents=True, exist_ok=True)
    write_atomic(project.file_of(image), jpeg)
    with project.transaction():
        project.db.table("images").update(image.id, _get_file_metadata(jpeg))


def _get_file_metadata(content: bytes) -> dict[str, Any]:
    return {"file_size": len(content), "fingerprint": compute_fingerprint(content)}


def delete_source_rows(project: Project, source: Source) -> None:
    """Delete `source` and its images, with the layouts, journal entries and classes that only it uses."""
    sql = """SELECT json_group_array(DISTINCT entry_id) FROM sequences
             JOIN images ON sequence_id = sequences.id
             JOIN changes ON image_id = images.id WHERE source_id = ?"""
    entry_ids = project.query_value(sql, source.id)
    project.db.execute("DELETE FROM sources WHERE id = ?", [source.id])
    project.db.execute("DELETE FROM layouts WHERE id NOT IN (SELECT layout_id FROM sequences)")
    sql = f"""DELETE FROM journal WHERE id {IN_JSON_ARRAY}
              AND NOT EXISTS (SELECT 1 FROM changes WHERE entry_id = journal.id)"""
    project.db.execute(sql, [entry_ids])
    delete_unused_classes(project)


def get_source_directory(source_id: int) -> Path:
    """Return the image directory of `source_id`, relative to the project directory."""
    return Path("images") / f"{source_id:04d}"
