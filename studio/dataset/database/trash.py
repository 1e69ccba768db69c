"""Saving and restoring the rows of removed sources.

The rows that a removal deletes are found by following the schema's foreign keys, and are copied to tables
named `trash_ID_TABLE`. The functions that write require an open transaction.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from studio.dataset.database.classes import add_class
from studio.dataset.database.foreign_keys import (
    ForeignKey,
    find_cascade_tables,
    list_foreign_keys,
    sort_parents_first,
)
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, SourceKind, count_edited_images
from studio.dataset.records import get_timestamp

# A row of these parent tables is deleted when no source refers to it any more.
_SHARED_TABLES = ("layouts", "journal")
_TABLES_WITH_SPLIT = ("layouts", "images")
_BOX_JSON_COLUMNS = (("changes", "before"), ("changes", "after"), ("conflicts", "theirs"))


@dataclass(frozen=True)
class TrashEntry:
    """A source in the trash.

    `removed` is a timestamp, `reviewed_count` the number of images that a user edited, and `file_bytes` the
    size of the image files, excluding linked ones.
    """

    id: int
    source_id: int
    name: str
    removed: str
    image_count: int
    reviewed_count: int
    file_bytes: int

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the `--json` keys of `simd3 trash`."""
        return {
            "id": self.id,
            "source_id": self.source_id,
            "name": self.name,
            "removed": self.removed,
            "image_count": self.image_count,
            "reviewed_count": self.reviewed_count,
            "file_bytes": self.file_bytes,
        }

    def get_table_name(self, table: str) -> str:
        return f"trash_{self.id}_{table}"


def list_trash(project: Project) -> list[TrashEntry]:
    """Return the entries in the trash, newest first."""
    sql = """SELECT id, source_id, name, removed, image_count, reviewed_count, file_bytes
             FROM trash ORDER BY id DESC"""
    return [TrashEntry(*row) for row in project.db.execute(sql)]


def list_unmerged_handovers(project: Project, source_id: int) -> list[str]:
    """Return the annotator and date of each unmerged hand-over that contains images of `source_id`."""
    sql = """SELECT annotator, created FROM handovers JOIN handover_sources ON handover_id = handovers.id
             WHERE source_id = ? AND handovers.id NOT IN (SELECT handover_id FROM merges
             JOIN journal ON journal.id = entry_id WHERE state IN ('done', 'kept')) ORDER BY handovers.id"""
    return [
        f"{annotator}, {created[:10]}" if annotator else created[:10]
        for annotator, created in project.db.execute(sql, [source_id])
    ]


def save_source(project: Project, source: Source) -> TrashEntry:
    """Create and return a trash entry with a copy of every row that deleting `source` would delete."""
    sql = """SELECT count(*), coalesce(sum(file_size) FILTER (WHERE path GLOB 'images/*'), 0)
             FROM sequences JOIN images ON sequence_id = sequences.id WHERE source_id = ?"""
    image_count, file_bytes = project.db.execute(sql, [source.id]).fetchone()
    row = {
        "source_id": source.id,
        "name": source.name,
        "removed": get_timestamp(),
        "image_count": image_count,
        "reviewed_count": count_edited_images(project, source),
        "file_bytes": file_bytes,
        "last_pin_id": project.get_last_id("pins"),
    }
    project.insert_row("trash", row)
    entry = list_trash(project)[0]
    _save_source_rows(project, entry)
    return entry


def get_saved_source(project: Project, entry: TrashEntry) -> tuple[SourceKind, str | None]:
    """Return the kind and the key of the source of `entry`."""
    return project.db.execute(f"SELECT kind, key FROM {entry.get_table_name('sources')}").fetchall()[0]


def restore_source_rows(project: Project, entry: TrashEntry, name: str) -> None:
    """Reinsert the saved rows of `entry`, with `name` as the name of its source."""
    project.db.execute(f"UPDATE {entry.get_table_name('sources')} SET name = ?", [name])
    _revert_splits(project, entry)
    _insert_saved_rows(project, entry)
    # A layout that is shared with another source may have been moved since the removal.
    sql = f"""UPDATE images SET split = layouts.split FROM layouts
              JOIN {entry.get_table_name("layouts")} AS saved ON saved.id = layouts.id
              JOIN sequences ON layout_id = layouts.id
              WHERE sequences.id = sequence_id AND source_id = ? AND layouts.split IS NOT saved.split"""
    project.db.execute(sql, [entry.source_id])


def _list_saved_tables(project: Project, entry: TrashEntry) -> list[str]:
    prefix = entry.get_table_name("")
    return [name.removeprefix(prefix) for name in project.db.table_names() if name.startswith(prefix)]


def delete_entry(project: Project, entry: TrashEntry) -> None:
    """Delete `entry` and the tables with its saved rows."""
    for table in _list_saved_tables(project, entry):
        project.db.table(entry.get_table_name(table)).drop()
    project.db.table("trash").delete(entry.id)


def _save_source_rows(project: Project, entry: TrashEntry) -> None:
    """Copy the rows of the source of `entry` into the entry's trash tables.

    These are the rows that deleting the source cascades to, their parent rows, and the other children of
    parents in `_SHARED_TABLES`.
    """
    foreign_keys, saved_tables = list_foreign_keys(project.db), set()

    def save_rows(table: str, conditions: list[str]) -> None:
        if not conditions:
            return
        query = f"SELECT * FROM {table} WHERE {' OR '.join(conditions)}"
        saved_table = entry.get_table_name(table)
        if table in saved_tables:
            project.db.execute(f"INSERT INTO {saved_table} {query} EXCEPT SELECT * FROM {saved_table}")
        else:
            project.db.execute(f"CREATE TABLE {saved_table} AS {query}")
            saved_tables.add(table)

    def save_children(table: str, parent_tables: list[str]) -> None:
        conditions = [
            f"{key.column} IN (SELECT {key.parent_column} FROM {entry.get_table_name(key.parent_table)})"
            for key in foreign_keys
            if key.cascades and key.table == table and key.parent_table in parent_tables
        ]
        save_rows(table, conditions)

    def save_parents(table: str) -> None:
        conditions = [
            f"{key.parent_column} IN (SELECT {key.column} FROM {entry.get_table_name(key.table)})"
            for key in foreign_keys
            if key.parent_table == table and key.table in saved_tables
        ]
        save_rows(table, conditions)

    source_tables = find_cascade_tables(foreign_keys, "sources")
    save_rows("sources", [f"id = {entry.source_id}"])
    for table in source_tables[1:]:
        save_children(table, source_tables)
    for table in reversed(sort_parents_first(foreign_keys)):
        if table not in source_tables:
            save_parents(table)
    save_rows("classes", ["true"])  # all rows, since the journal's JSON also refers to class ids
    for shared_table in _SHARED_TABLES:
        tables = [
            name for name in find_cascade_tables(foreign_keys, shared_table) if name not in source_tables
        ]
        for table in tables[1:]:
            save_children(table, tables)


def _insert_saved_rows(project: Project, entry: TrashEntry) -> None:
    db, foreign_keys = project.db, list_foreign_keys(project.db)
    saved_tables = _list_saved_tables(project, entry)
    source_tables = find_cascade_tables(foreign_keys, "sources")
    _renumber_classes(project, entry, foreign_keys)
    sql = f"""SELECT saved.id, layouts.id FROM {entry.get_table_name("layouts")} AS saved
              JOIN layouts USING (key) WHERE saved.id != layouts.id"""
    _replace_ids(project, entry, foreign_keys, "layouts", db.execute(sql).fetchall())
    for table in sort_parents_first(foreign_keys):
        if table not in saved_tables:
            continue
        saved_table = entry.get_table_name(table)
        # A later format may have added columns, which take their defaults.
        current_columns = db.table(table).columns_dict
        columns = ", ".join(
            f'"{name}"' for name in db.table(saved_table).columns_dict if name in current_columns
        )
        parent_conditions = [
            f"({key.column} IS NULL OR {key.column} IN (SELECT {key.parent_column} FROM {key.parent_table}))"
            for key in foreign_keys
            if key.cascades and key.table == table
        ]
        insert_clause = "INSERT" if table in source_tables else "INSERT OR IGNORE"
        condition = " AND ".join(parent_conditions) or "true"
        # Two classes of the source may have been merged since its removal.
        select_clause = "SELECT DISTINCT" if table == "source_classes" else "SELECT"
        query = f"{select_clause} {columns} FROM {saved_table} WHERE {condition}"
        db.execute(f"{insert_clause} INTO {table} ({columns}) {query}")


def _renumber_classes(project: Project, entry: TrashEntry, foreign_keys: list[ForeignKey]) -> None:
    """Replace the class ids saved in `entry` with the current ids of the classes of the same name.

    Ids can differ because they are reused after a class is deleted or merged.
    """
    changed_ids = []
    saved_tables = _list_saved_tables(project, entry)
    references = [
        f"SELECT {key.column} FROM {entry.get_table_name(key.table)}"
        for key in foreign_keys
        if key.parent_table == "classes" and key.table in saved_tables
    ] + [
        f"SELECT json_extract({column}, '$.class_id') FROM {entry.get_table_name(table)} "
        f"WHERE json_valid({column})"
        for table, column in _BOX_JSON_COLUMNS
    ]
    saved_classes = entry.get_table_name("classes")
    project.db.execute(
        f"DELETE FROM {saved_classes} WHERE id IN (SELECT id FROM {saved_classes} EXCEPT "
        f"{' EXCEPT '.join(references)})"
    )
    sql = f"SELECT id, name FROM {saved_classes} ORDER BY id"
    for saved_id, name in project.db.execute(sql).fetchall():
        if (class_id := add_class(project, name)) != saved_id:
            changed_ids.append((saved_id, class_id))
    _replace_ids(project, entry, foreign_keys, "classes", changed_ids)
    for table, column in _BOX_JSON_COLUMNS if changed_ids else ():
        old_id = f"json_extract({column}, '$.class_id')"
        project.db.execute(
            f"""UPDATE {entry.get_table_name(table)}
                SET {column} = json_set({column}, '$.class_id', {_format_case(old_id, changed_ids)})
                WHERE {old_id} NOT NULL"""
        )


def _replace_ids(
    project: Project,
    entry: TrashEntry,
    foreign_keys: list[ForeignKey],
    parent_table: str,
    changed_ids: list[tuple[int, int]],
) -> None:
    """Apply the (old, new) pairs of `changed_ids` to the saved `parent_table` and every reference to it."""
    saved_tables = _list_saved_tables(project, entry)
    references = [(key.table, key.column) for key in foreign_keys if key.parent_table == parent_table]
    for table, column in [(parent_table, "id"), *references]:
        if changed_ids and table in saved_tables:
            new_id = _format_case(column, changed_ids)
            project.db.execute(f"UPDATE {entry.get_table_name(table)} SET {column} = {new_id}")


def _format_case(expression: str, changed_ids: list[tuple[int, int]]) -> str:
    branches = " ".join(f"WHEN {old_id} THEN {new_id}" for old_id, new_id in changed_ids)
    return f"CASE {expression} {branches} ELSE {expression} END"


@contextmanager
def record_split_changes(project: Project, entry: TrashEntry) -> Iterator[None]:
    """Save the split changes made inside the block, so that restoring `entry` can revert them."""
    for table in _TABLES_WITH_SPLIT:
        project.db.execute(f"CREATE TEMP TABLE previous_{table} AS SELECT id, split FROM {table}")
    yield
    for table in _TABLES_WITH_SPLIT:
        project.db.execute(
            f"""CREATE TABLE {entry.get_table_name(f"reassigned_{table}")} AS
                SELECT id, previous.split AS old_split, {table}.split AS new_split
                FROM previous_{table} AS previous JOIN {table} USING (id) WHERE old_split IS NOT new_split"""
        )
        project.db.execute(f"DROP TABLE temp.previous_{table}")


def _revert_splits(project: Project, entry: TrashEntry) -> None:
    """Revert the split changes saved with `entry`, unless those splits have changed again.

    Nothing is reverted if a run or an export was created after the removal, because its training images could
    leak into another split.
    """
    change_tables = {table: entry.get_table_name(f"reassigned_{table}") for table in _TABLES_WITH_SPLIT}
    if project.get_last_id("pins") != project.query_value(
        "SELECT last_pin_id FROM trash WHERE id = ?", entry.id
    ):
        return
    for table, saved_table in change_tables.items():
        if project.query_value(
            f"SELECT 1 FROM {saved_table} JOIN {table} USING (id) WHERE split IS NOT new_split LIMIT 1"
        ):
            return
    for table, saved_table in change_tables.items():
        project.db.execute(
            f"UPDATE {table} SET split = old_split FROM {saved_table} WHERE {saved_table}.id = {table}.id"
        )
