"""SQL is allowed only in `studio.dataset.database`."""

import ast
import re
from pathlib import Path

import pytest

import studio

PACKAGE_DIRECTORY = Path(studio.__file__).parent
SQL_KEYWORD = re.compile(
    r"\b(SELECT|INSERT|UPDATE|DELETE FROM|PRAGMA|ATTACH|VACUUM|WHERE|JOIN|GLOB|(ORDER|GROUP) BY"
    r"|(CREATE|ALTER|DROP) (TEMP|TABLE|INDEX|VIEW))(\s|$)"
)
SQL_METHODS = {"executemany", "executescript", "query_value", "query_images", "insert_row", "insert_rows"}
CONNECTION_NAMES = {"db", "conn"}


def contains_sql(node):
    match node:
        case ast.Constant(value=str(text)):
            return bool(SQL_KEYWORD.search(text))
        case ast.Attribute(value=ast.Attribute(attr=name) | ast.Name(id=name)) if name in CONNECTION_NAMES:
            return True
    return isinstance(node, ast.Attribute) and node.attr in SQL_METHODS


def find_sql_line_numbers(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if contains_sql(node)})


def test_no_module_outside_the_database_package_contains_sql():
    paths = set(PACKAGE_DIRECTORY.rglob("*.py")) - set(PACKAGE_DIRECTORY.glob("dataset/database/**/*.py"))
    locations = [
        f"{path.relative_to(PACKAGE_DIRECTORY)}:{line_number}"
        for path in sorted(paths)
        for line_number in find_sql_line_numbers(path.read_bytes())
    ]
    assert paths and not locations, "\n".join(locations)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('sql = f"SELECT id FROM {table}"', [1]),
        ('project.db.table("runs").update(1, row)', [1]),
        ('project.insert_row("classes", row)', [1]),
        ('list_choices(project.db, "Select a class")', []),
    ],
)
def test_sql_is_detected_in_strings_and_in_calls(source, expected):
    assert find_sql_line_numbers(source) == expected
