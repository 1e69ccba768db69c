"""Removing sources and emptying the trash, each after a backup."""

from collections.abc import Sequence

from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, count_edited_images
from studio.dataset.database.trash import TrashEntry, list_unmerged_handovers
from studio.dataset.trash import delete_from_trash, move_to_trash
from studio.errors import DamagedDatabaseError, JobStoppedError, StudioError, describe_error
from studio.jobs import Job
from studio.workflows.backups import create_automatic_backup
from studio.workflows.diagnosis import InvalidRowsError


def describe_work_on_source(project: Project, source: Source) -> list[str]:
    """Return a warning for each kind of review work that depends on `source`."""
    return _describe_work(project, source.id, source.name, count_edited_images(project, source))


def describe_work_in_trash(project: Project, entries: Sequence[TrashEntry]) -> list[str]:
    return [
        sentence
        for entry in entries
        for sentence in _describe_work(project, entry.source_id, entry.name, entry.reviewed_count)
    ]


def trash_source(project: Project, source: Source, job: Job | None = None) -> TrashEntry:
    job = job or Job()
    _back_up_before_removal(project, job)
    job.report_progress(f"Removing {source.name}")
    return move_to_trash(project, source)


def empty_trash(project: Project, entries: Sequence[TrashEntry], job: Job | None = None) -> None:
    job = job or Job()
    _back_up_before_removal(project, job)
    for entry in entries:
        job.raise_if_stopping()
        job.report_progress(f"Deleting {entry.name}")
        delete_from_trash(project, entry)


def _describe_work(project: Project, source_id: int, name: str, reviewed_count: int) -> list[str]:
    sentences = []
    if reviewed_count:
        sentences.append(
            f"People have reviewed {reviewed_count:,} image{'s' * (reviewed_count > 1)} of {name}."
        )
    if handovers := list_unmerged_handovers(project, source_id):
        sentences.append(f"Images of {name} are in a hand-over that is not merged ({'; '.join(handovers)}).")
    return sentences


def _back_up_before_removal(project: Project, job: Job) -> None:
    """Create an automatic backup of `project` before data is removed.

    A full disk or an invalid row causes only a warning, because the removal may be the remedy. A corrupt
    database raises `DamagedDatabaseError`.
    """
    project.require_writable()
    try:
        create_automatic_backup(project, "removal", job)
    except (StudioError, OSError) as error:
        is_corrupt = isinstance(error, DamagedDatabaseError) and not isinstance(error, InvalidRowsError)
        if is_corrupt or isinstance(error, JobStoppedError):
            raise
        job.warn(f"No backup was made before the removal. {(describe_error(error) or '').splitlines()[0]}")
