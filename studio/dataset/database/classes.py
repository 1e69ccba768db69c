"""The `classes` table, and the aliases that keep the former names of renamed and merged classes valid.

Hand-overs, the trash, import mappings, models and cached predictions all refer to a class by its name.
"""

import json
from collections.abc import Mapping

from studio.dataset.database.project import Project
from studio.dataset.database.selection import ALIASES_QUERY, ALIASES_SETTING
from studio.dataset.names import fold_case
from studio.dataset.records import BIRD


def read_class_aliases(project: Project) -> dict[str, int]:
    """Return the class id of each name that a user added, or that a class had before a rename or merge."""
    return dict(project.db.execute(ALIASES_QUERY).fetchall())


def write_class_aliases(project: Project, aliases: Mapping[str, int]) -> None:
    project.set_setting(ALIASES_SETTING, json.dumps(aliases))


def get_current_class_names(project: Project) -> dict[str, str]:
    """Return the current name of each class that was renamed or merged, keyed by its former name."""
    with project.read_transaction():
        classes, aliases = project.classes(), read_class_aliases(project)
    return {alias: classes[class_id] for alias, class_id in aliases.items() if alias != classes[class_id]}


def find_class_id(project: Project, name: str) -> int | None:
    """Return the id of the class with the current or former `name`, compared case-insensitively, or None."""
    ids_by_name = read_class_aliases(project) | {
        text: class_id for class_id, text in project.classes().items()
    }
    return {fold_case(text): class_id for text, class_id in ids_by_name.items()}.get(fold_case(name))


def add_class(project: Project, name: str) -> int:
    """Return the id of the class `name`, inserting it if it does not exist."""
    with project.transaction():
        class_id = find_class_id(project, name)
        return project.insert_row("classes", {"name": name}) if class_id is None else class_id


def set_class_name(project: Project, class_id: int, name: str) -> None:
    project.db.execute("UPDATE classes SET name = ? WHERE id = ?", [name, class_id])


def count_boxes_by_class(project: Project) -> dict[int, int]:
    """Return the number of boxes of each class, including ignored boxes."""
    sql = "SELECT id, (SELECT count(*) FROM boxes WHERE class_id = classes.id) FROM classes ORDER BY id"
    return dict(project.db.execute(sql).fetchall())


def may_refer_to_class_name(project: Project, name: str) -> bool:
    """Return whether a hand-over, run or trash entry exists, or an import maps a class to `name`."""
    sql = """SELECT EXISTS (SELECT 1 FROM handovers) OR EXISTS (SELECT 1 FROM runs)
             OR EXISTS (SELECT 1 FROM trash) OR EXISTS (
             SELECT 1 FROM sources, json_each(details, '$.mapping') WHERE value = ? COLLATE NOCASE)"""
    return bool(project.query_value(sql, name))


def delete_unused_classes(project: Project) -> None:
    """Delete each class whose id is above the highest id that a box, proposal, alias or journal entry uses.

    The drone and bird classes always remain, as do unused classes with lower ids, so that ids are contiguous.
    """
    sql = f"""SELECT max(used) FROM (SELECT {BIRD} AS used UNION SELECT max(class_id) FROM boxes
              UNION SELECT max(class_id) FROM proposals
              UNION SELECT max(id) FROM ({ALIASES_QUERY})
              UNION SELECT json_extract(theirs, '$.class_id') FROM conflicts
              UNION SELECT json_extract(before, '$.class_id') FROM changes
              UNION SELECT json_extract(after, '$.class_id') FROM changes)"""
    with project.transaction():
        max_class_id = project.query_value(sql)
        project.db.execute("DELETE FROM source_classes WHERE class_id > ?", [max_class_id])
        project.db.execute("DELETE FROM classes WHERE id > ?", [max_class_id])
