"""Commands that rename, remove and recover data, and the automatic backup around every command."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from studio.cli.options import AsJson, ProjectDirectory
from studio.cli.output import open_terminal_job, print_error, print_result
from studio.errors import StudioError, describe_error

if TYPE_CHECKING:
    from studio.dataset.database.project import Project
    from studio.dataset.database.sources import Source
    from studio.models.runs import Run

# These change no labels, or make their own backups.
_COMMANDS_WITHOUT_BACKUP = {
    *("stats", "check", "history", "runs", "models", "suspects", "export", "onnx", "pause", "stop"),
    *("evaluate", "compare", "weather", "weakest", "backup", "restore", "remove", "trash"),
}

ItemName = Annotated[
    str, typer.Argument(metavar="SOURCE|RUN", help="The name of an import, campaign, recording or run.")
]
IsRun = Annotated[bool, typer.Option("--run", help="The run, if a source has the same name.")]


def _find_source_or_run(project: "Project", name: str, is_run: bool) -> "Source | Run":
    from studio.dataset.database.sources import find_source_by_name, get_source_by_name
    from studio.models.runs import find_run, list_runs

    if is_run or (not find_source_by_name(project, name) and list_runs(project, name)):
        return find_run(project, name)
    return get_source_by_name(project, name)


def rename_source_or_run(
    project_directory: ProjectDirectory,
    name: ItemName,
    new_name: Annotated[str, typer.Argument(metavar="NAME", help="The new name.")],
    is_run: IsRun = False,
    as_json: AsJson = False,
) -> None:
    """Rename a recording, a campaign or a run. Its initial name stays valid, and no file is moved."""
    from studio.dataset.database.project import Project
    from studio.dataset.database.sources import Source, rename_source
    from studio.models.run_management import rename_run

    with Project(project_directory) as project:
        item = _find_source_or_run(project, name, is_run)
        renamed_item = (
            rename_source(project, item, new_name)
            if isinstance(item, Source)
            else rename_run(project, item.key, new_name)
        )
    record = {"renamed": item.name, "name": renamed_item.name}
    print_result(as_json, record, f"Renamed {item.name} to {renamed_item.name}.")


def remove_source_or_run(
    project_directory: ProjectDirectory,
    name: ItemName,
    is_confirmed: Annotated[
        bool, typer.Option("--yes", help="Required for a run, and for a reviewed or handed-over source.")
    ] = False,
    is_run: IsRun = False,
    as_json: AsJson = False,
) -> None:
    """Move a source, with its images and labels, to the project's trash, or delete a run permanently."""
    from studio.dataset.database.project import Project
    from studio.dataset.database.sources import Source
    from studio.models.run_management import delete_run
    from studio.workflows.removal import describe_work_on_source, trash_source

    with Project(project_directory) as project, open_terminal_job() as job:
        project.require_writable()
        item = _find_source_or_run(project, name, is_run)
        if isinstance(item, Source):
            if not is_confirmed and (warnings := describe_work_on_source(project, item)):
                raise StudioError(f"{' '.join(warnings)}\nAdd --yes to move it to the trash anyway.")
            trash_source(project, item, job)
            text = f"Removed {item.name}. `simd3 trash` restores it, or deletes it and frees its disk space."
        elif is_confirmed:
            text = f"Deleted the run {delete_run(project, item.key).name}."
        else:
            raise StudioError(
                f"Deleting the run {item.name} and its weights is permanent. Add --yes to delete it."
            )
    print_result(as_json, {"removed": item.name}, text)


def manage_trash(
    project_directory: ProjectDirectory,
    restored_name: Annotated[
        str | None, typer.Option("--restore", metavar="SOURCE", help="Restore this source.")
    ] = None,
    should_empty: Annotated[
        bool, typer.Option("--empty", help="Delete everything in it permanently.")
    ] = False,
    is_confirmed: Annotated[bool, typer.Option("--yes", help="Even if review work would be lost.")] = False,
    as_json: AsJson = False,
) -> None:
    """List removed sources, restore one, or empty the trash."""
    from studio.dataset.database.project import Project
    from studio.dataset.database.trash import list_trash
    from studio.dataset.trash import get_trash_entry, restore_from_trash
    from studio.workflows.removal import describe_work_in_trash, empty_trash

    if should_empty and restored_name is not None:
        raise StudioError("Give either --restore or --empty.")
    with Project(project_directory) as project:
        entries = list_trash(project)
        if restored_name is not None:
            source = restore_from_trash(project, get_trash_entry(project, restored_name))
            print_result(as_json, {"restored": source.name}, f"Restored {source.name}.")
        elif should_empty:
            if not is_confirmed and (warnings := describe_work_in_trash(project, entries)):
                raise StudioError(f"{' '.join(warnings)}\nAdd --yes to lose that work.")
            with open_terminal_job() as job:
                empty_trash(project, entries, job)
            text = f"Emptied the trash. Freed: {sum(entry.file_bytes for entry in entries) / 1e6:,.1f} MB."
            print_result(as_json, {"deleted": [entry.name for entry in entries]}, text)
        else:
            lines = [
                f"{entry.name}: {entry.image_count:,} images, {entry.reviewed_count:,} reviewed, "
                f"{entry.file_bytes / 1e6:,.1f} MB, removed {entry.removed[:10]}"
                for entry in entries
            ]
            print_result(
                as_json, [entry.to_dict() for entry in entries], "\n".join(lines) or "The trash is empty."
            )


def restore_database(
    project_directory: ProjectDirectory,
    backup_path: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A backup. [default: the newest valid one]")
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="List the backups, and restore none.")] = False,
    as_json: AsJson = False,
) -> None:
    """Replace the database with a backup. The replaced database is kept."""
    from studio.dataset.names import resolve_path
    from studio.workflows.backups import list_backups
    from studio.workflows.restore import restore_backup

    if list_only:
        if not (project_directory := resolve_path(project_directory)).is_dir():
            raise StudioError(f"{project_directory} is not a project: there is no such directory.")
        backups = list_backups(project_directory)
        records = [
            {"file": backup.path, "created": backup.created.isoformat(), "kind": backup.description}
            for backup in backups
        ]
        lines = [f"{backup.local_time}  {backup.description:<22}{backup.path}" for backup in backups]
        print_result(as_json, records, "\n".join(lines) or "The project has no backups.")
        return
    with open_terminal_job() as job:
        report = restore_backup(project_directory, backup_path, job)
    record = {
        "restored": report.backup_path,
        "replaced": report.replaced_path,
        "images": report.image_count,
        "missing_files": report.missing_file_count,
        "skipped": report.skipped_paths,
    }
    print_result(as_json, record, report.summary)


def protect_project(command_name: str, command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` wrapped to back up the project's database and report damage without a traceback.

    A `command` that takes no project is returned unchanged. A `command_name` in `_COMMANDS_WITHOUT_BACKUP`
    gets no backup.
    """
    parameter = inspect.signature(command).parameters.get("project_directory")
    if not parameter or parameter.annotation != ProjectDirectory:
        return command

    @functools.wraps(command)
    def run_protected(**arguments: Any) -> None:
        from studio.workflows.diagnosis import diagnose_errors

        directory, skips_backup = arguments["project_directory"], command_name in _COMMANDS_WITHOUT_BACKUP
        with (
            diagnose_errors(directory),
            nullcontext() if skips_backup else _run_background_backups(directory),
        ):
            command(**arguments)

    return run_protected


@contextmanager
def _run_background_backups(project_directory: Path) -> Iterator[None]:
    """Back up the database in `project_directory` on a background thread while the context is open.

    The first backup has the state before the command. Another follows whenever the last is a day old.
    """
    from studio.dataset.database.project import Project
    from studio.workflows.backups import DAY_S, HOUR_S, Reason, create_automatic_backup

    snapshot_taken, command_ended = threading.Event(), threading.Event()
    warnings: list[str] = []

    def try_backup(reason: Reason) -> None:
        project = None
        try:
            with Project(project_directory) as project:
                create_automatic_backup(project, reason, None, DAY_S, snapshot_taken.set)
        except Exception as error:
            if project:  # otherwise the command creates the project, or reports why it cannot be opened
                warnings.append(f"The automatic backup failed. {describe_error(error) or repr(error)}")
        finally:
            snapshot_taken.set()

    def run_backups() -> None:
        try_backup("opening")
        while not command_ended.wait(HOUR_S):
            try_backup("daily")

    (thread := threading.Thread(target=run_backups, daemon=True)).start()
    snapshot_taken.wait()
    try:
        yield
    finally:
        command_ended.set()
        thread.join()
    if warnings:
        print_error(warnings[-1])
