"""Removing sources. A source in the trash keeps its image files, and can be restored until it is deleted."""

import shutil

from studio.dataset.database.project import Project
from studio.dataset.database.sources import (
    Source,
    delete_source_rows,
    find_free_source_name,
    find_source_by_key,
    get_source_directory,
    list_sources,
    lock_source,
)
from studio.dataset.database.trash import (
    TrashEntry,
    delete_entry,
    get_saved_source,
    list_trash,
    record_split_changes,
    restore_source_rows,
    save_source,
)
from studio.dataset.names import fold_case
from studio.dataset.splits.assignment import assign_splits
from studio.errors import StudioError


def get_trash_entry(project: Project, name: str) -> TrashEntry:
    """Return the newest trash entry of a source named `name`, or raise `StudioError`."""
    entries = list_trash(project)
    if entry := next((entry for entry in entries if fold_case(entry.name) == fold_case(name)), None):
        return entry
    names = ", ".join(entry.name for entry in entries) or "nothing"
    raise StudioError(f"'{name}' is not in the trash, which contains: {names}.")


def move_to_trash(project: Project, source: Source) -> TrashEntry:
    with lock_source(project, source), project.transaction():
        if source.id not in {existing_source.id for existing_source in list_sources(project)}:
            raise StudioError(f"{source.name} has already been removed.")
        entry = save_source(project, source)
        delete_source_rows(project, source)
        # Without the source, other layouts may have to move to an empty split.
        with record_split_changes(project, entry):
            assign_splits(project)
    return entry


def restore_from_trash(project: Project, entry: TrashEntry) -> Source:
    """Restore the rows of `entry` with their original ids, and return the restored source.

    The source is renamed if its name is in use.
    """
    with project.transaction():
        _require_entry(project, entry)
        kind, key = get_saved_source(project, entry)
        if key and (duplicate := find_source_by_key(project, key)):
            raise StudioError(
                f"{entry.name} has since been added again, as {duplicate.name}. "
                f"Remove that source first, or leave {entry.name} in the trash."
            )
        name = find_free_source_name(project, entry.name)
        restore_source_rows(project, entry, name)
        delete_entry(project, entry)
        assign_splits(project)
    return Source(entry.source_id, kind, name)


def delete_from_trash(project: Project, entry: TrashEntry) -> None:
    """Permanently delete the rows and image files of `entry`. Linked files are not deleted."""
    with project.transaction():
        _require_entry(project, entry)
        delete_entry(project, entry)
    _delete_image_files(project, entry.source_id)


def delete_source(project: Project, source: Source) -> None:
    """Permanently delete `source` without moving it to the trash. Linked files are not deleted."""
    with lock_source(project, source), project.transaction():
        delete_source_rows(project, source)
        assign_splits(project)
    _delete_image_files(project, source.id)


def _delete_image_files(project: Project, source_id: int) -> None:
    shutil.rmtree(project.directory / get_source_directory(source_id), ignore_errors=True)


def _require_entry(project: Project, entry: TrashEntry) -> None:
    if entry not in list_trash(project):
        raise StudioError(f"{entry.name} is no longer in the trash.")
