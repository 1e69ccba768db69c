"""Merging one class into another, and reverting that. Both require an open transaction.

Class ids must stay contiguous, so a merge renumbers every stored reference, including the box states in the
journal; earlier edits can therefore still be undone. A merge is a journal entry without changes. The rows
that it reclassified are listed in a setting, from which it is reverted.
"""

import json
from collections.abc import Mapping, Sequence

from studio.dataset.database.classes import find_class_id, read_class_aliases, write_class_aliases
from studio.dataset.database.journal import APPLIED_STATES
from studio.dataset.database.journal_format import MERGE_CLASSES_ACTION
from studio.dataset.database.project import Project
from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.database.runs import get_run_key, list_run_rows
from studio.dataset.database.sources import list_sources, lock_source
from studio.dataset.records import BIRD
from studio.errors import StudioError

_RECORD_SETTING = "class merge {entry_id}"
# A table, and its column that contains a box as JSON, or None if the table has a `class_id` column.
_Reference = tuple[str, str | None]
_REFERENCES: tuple[_Reference, ...] = (
    ("boxes", None),
    ("proposals", None),
    ("changes", "before"),
    ("changes", "after"),
    ("conflicts", "theirs"),
)


def require_no_unfinished_run(project: Project) -> None:
    """Raise `StudioError` if a run has started and not ended, since its network has a fixed class list."""
    for run in list_run_rows(project):
        has_checkpoint = (project.directory / "runs" / get_run_key(run.id) / "checkpoint.pt").is_file()
        if run.status in ("training", "pausing") or (has_checkpoint and run.status != "finished"):
            raise StudioError(
                f"{run.name} has not finished training on the present classes. Finish or stop it first."
            )


def apply_class_merge(project: Project, entry_id: int, removed_id: int, target_id: int) -> None:
    """Merge the class `removed_id` into `target_id`, and record that under the journal entry `entry_id`."""
    names, aliases = project.classes(), read_class_aliases(project)
    annotating_sql = "SELECT source_id FROM source_classes WHERE class_id = ?"
    record = {
        "removed_id": removed_id,
        "class_name": names[removed_id],
        "target_name": names[target_id],
        "aliases": [alias for alias, class_id in aliases.items() if class_id == removed_id],
        "row_ids": [
            _query_ids(project, f"SELECT id FROM {table} WHERE {_format_class_id(column)} = ?", removed_id)
            for table, column in _REFERENCES
        ],
        "last_change_id": project.get_last_id("changes"),
        "sources_of_class": _query_ids(project, annotating_sql, removed_id),
        "sources_of_target": _query_ids(project, annotating_sql, target_id),
    }
    project.set_setting(_RECORD_SETTING.format(entry_id=entry_id), json.dumps(record))
    # The target gets an alias too, so that it is never deleted as unused.
    write_class_aliases(project, aliases | {names[removed_id]: removed_id, names[target_id]: target_id})
    new_ids = {class_id: class_id - (class_id > removed_id) for class_id in names}
    del names[removed_id]
    _renumber_classes(project, new_ids | {removed_id: new_ids[target_id]}, list(names.values()))


def replay_class_merge(project: Project, entry_id: int, is_undo: bool) -> bool:
    """Revert the merge of the journal entry `entry_id` if `is_undo`, or else apply it again.

    Return False, and change nothing, if another merge or rename has made that impossible.
    """
    record = json.loads(project.get_setting(_RECORD_SETTING.format(entry_id=entry_id)) or "null")
    if not record:
        return False
    removed_id, target_id = (find_class_id(project, record[key]) for key in ("class_name", "target_name"))
    if removed_id is None or target_id is None or (removed_id == target_id) != is_undo:
        return False
    if not is_undo:
        apply_class_merge(project, entry_id, removed_id, target_id)
        return True
    sql = f"SELECT 1 FROM journal WHERE id > ? AND action = ? AND state IN {APPLIED_STATES}"
    if project.query_value(sql, entry_id, MERGE_CLASSES_ACTION):
        return False
    _revert_merge(project, record, target_id)
    return True


def _revert_merge(project: Project, record: dict, merged_id: int) -> None:
    removed_id, names, execute = record["removed_id"], list(project.classes().values()), project.db.execute
    new_ids = {class_id: class_id + (class_id >= removed_id) for class_id in range(len(names))}
    names.insert(removed_id, record["class_name"])
    _renumber_classes(project, new_ids, names)
    target_id = new_ids[merged_id]
    restored_aliases = dict.fromkeys([record["class_name"], *record["aliases"]], removed_id)
    write_class_aliases(project, read_class_aliases(project) | restored_aliases)

    label_ids, proposal_ids = record["row_ids"][:2]
    box_ids = json.dumps([*label_ids, *(-proposal_id for proposal_id in proposal_ids)])
    for (table, column), row_ids in zip(_REFERENCES, record["row_ids"], strict=True):
        condition, parameters = f"id {IN_JSON_ARRAY}", [json.dumps(row_ids)]
        if table == "changes":  # later edits of these boxes must stay undoable
            condition += f" OR id > ? AND box_id {IN_JSON_ARRAY}"
            parameters += [record["last_change_id"], box_ids]
        sql = f"""UPDATE {table} SET {_format_assignment(column, removed_id)}
                  WHERE ({condition}) AND {_format_class_id(column)} = {target_id}"""
        execute(sql, parameters)

    source_ids = record["sources_of_class"]
    sql = f"INSERT INTO source_classes SELECT id, ? FROM sources WHERE id {IN_JSON_ARRAY}"
    execute(sql, [removed_id, json.dumps(source_ids)])
    sql = f"DELETE FROM source_classes WHERE class_id = ? AND source_id {IN_JSON_ARRAY}"
    execute(sql, [target_id, json.dumps(list(set(source_ids) - set(record["sources_of_target"])))])


def _renumber_classes(project: Project, new_ids: Mapping[int, int], names: Sequence[str]) -> None:
    """Replace each stored class id with its value in `new_ids`, and the classes with `names`."""
    require_no_unfinished_run(project)
    _require_no_running_import(project)
    execute = project.db.execute
    changed_ids = {old_id: new_id for old_id, new_id in new_ids.items() if old_id != new_id}
    execute("PRAGMA defer_foreign_keys = ON")
    for table, column in _REFERENCES if changed_ids else ():
        branches = " ".join(f"WHEN {old_id} THEN {new_id}" for old_id, new_id in changed_ids.items())
        new_id = f"CASE {_format_class_id(column)} {branches} END"
        sql = f"""UPDATE {table} SET {_format_assignment(column, new_id)}
                  WHERE {_format_class_id(column)} {IN_JSON_ARRAY}"""
        execute(sql, [json.dumps(list(changed_ids))])
    annotated_classes = {
        (source_id, new_ids[class_id])
        for source_id, class_id in execute("SELECT source_id, class_id FROM source_classes")
    }
    execute("DELETE FROM source_classes")
    project.insert_rows("source_classes", "(?, ?)", sorted(annotated_classes))
    execute("DELETE FROM classes WHERE id > ?", [BIRD])
    project.insert_rows("classes", "(?, ?)", list(enumerate(names))[BIRD + 1 :])
    aliases = read_class_aliases(project)
    write_class_aliases(project, {alias: new_ids[class_id] for alias, class_id in aliases.items()})
    _renumber_findings(project, changed_ids)
    execute("DELETE FROM looks")  # cached scores, with one column for each class


def _renumber_findings(project: Project, changed_ids: Mapping[int, int]) -> None:
    sql = f"""SELECT DISTINCT image_id, findings FROM suspects, json_each(findings)
              WHERE json_extract(value, '$.class_id') {IN_JSON_ARRAY}"""
    for image_id, text in project.db.execute(sql, [json.dumps(list(changed_ids))]).fetchall():
        findings = [
            finding | {"class_id": changed_ids.get(finding["class_id"], finding["class_id"])}
            for finding in json.loads(text)
        ]
        project.db.execute(
            "UPDATE suspects SET findings = ? WHERE image_id = ?", [json.dumps(findings), image_id]
        )


def _require_no_running_import(project: Project) -> None:
    """Raise `StudioError` if an import is running, since it holds class ids in memory."""
    for source in list_sources(project):
        if source.kind == "import":
            with lock_source(project, source):
                pass


def _format_class_id(column: str | None) -> str:
    return f"iif(json_valid({column}), json_extract({column}, '$.class_id'), NULL)" if column else "class_id"


def _format_assignment(column: str | None, class_id: int | str) -> str:
    return f"{column} = json_set({column}, '$.class_id', {class_id})" if column else f"class_id = {class_id}"


def _query_ids(project: Project, sql: str, class_id: int) -> list[int]:
    return [row[0] for row in project.db.execute(sql, [class_id])]
