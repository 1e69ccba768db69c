"""The foreign key graph of a database."""

from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter

from sqlite_utils import Database


@dataclass(frozen=True)
class ForeignKey:
    """One column of a foreign key. `cascades` is true for `ON DELETE CASCADE`."""

    table: str
    column: str
    parent_table: str
    parent_column: str
    cascades: bool


def list_foreign_keys(db: Database) -> list[ForeignKey]:
    return [
        ForeignKey(key.table, column, key.other_table, parent_column, key.on_delete == "CASCADE")
        for table in db.tables
        for key in table.foreign_keys
        for column, parent_column in zip(key.columns, key.other_columns, strict=True)
    ]


def sort_parents_first(foreign_keys: Iterable[ForeignKey]) -> list[str]:
    """Return the tables in `foreign_keys` in topological order, each after the tables it references."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for key in foreign_keys:
        sorter.add(key.table, *{key.parent_table} - {key.table})
    return list(sorter.static_order())


def find_cascade_tables(foreign_keys: list[ForeignKey], root_table: str) -> list[str]:
    """Return `root_table` and the tables that a deletion from it cascades to, parents first."""
    tables = [root_table]
    for table in sort_parents_first(foreign_keys):
        if any(key.cascades and key.table == table and key.parent_table in tables for key in foreign_keys):
            tables.append(table)
    return tables
