"""Reads project.db without the studio's classes, so that stored names are checked as they are."""

import sqlite3
from contextlib import closing
from pathlib import Path


def query_database(project_directory, sql, *parameters):
    with closing(sqlite3.connect(Path(project_directory, "project.db"))) as connection:
        return connection.execute(sql, parameters).fetchall()
