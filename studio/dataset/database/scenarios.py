"""Queries of the scenarios that campaigns store with their sequences."""

from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source


def find_stored_scenario(project: Project, source: Source, sequence_numbers: range) -> str | None:
    """Return the scenario JSON of any of the `sequence_numbers` of `source`, or None if none has one."""
    sql = """SELECT scenario FROM sequences
             WHERE source_id = ? AND number >= ? AND number < ? AND scenario IS NOT NULL LIMIT 1"""
    return project.query_value(sql, source.id, sequence_numbers.start, sequence_numbers.stop)
