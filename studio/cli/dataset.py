"""The commands that count, verify, back up and split a dataset."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from studio.cli.options import AsJson, ProjectDirectory, SelectionOptions, add_selection_options
from studio.cli.output import MAX_LISTED_LINES, open_terminal_job, print_result
from studio.errors import StudioError

if TYPE_CHECKING:
    from studio.dataset.splits.moves import Clip


@add_selection_options()
def print_statistics(
    project_directory: ProjectDirectory, selection: SelectionOptions, as_json: AsJson = False
) -> None:
    """Count a project's images and boxes."""
    from studio.dataset.database.project import Project
    from studio.dataset.database.selection import Selection
    from studio.dataset.database.statistics import compute_statistics
    from studio.dataset.training_warnings import list_training_warnings

    with Project(project_directory) as project:
        statistics = compute_statistics(project, selection)
        warnings = list_training_warnings(project, statistics) if selection == Selection() else []
    tables = {
        "Boxes": {**statistics.boxes, "ignored": statistics.ignored},
        "Undecided": {
            name: count
            for name, count in (("unsure", statistics.unsure), ("proposals", statistics.proposals))
            if count
        },
        "Showing": statistics.composition,
        "Subsets": statistics.subsets,
        "Splits": statistics.splits,
        "Review": {status: count for status, count in statistics.statuses.items() if count},
        "Environments": statistics.environments,
        "Weather": statistics.weathers,
        "Cameras": statistics.cameras,
        "Sources": statistics.sources,
    }
    lines = [
        f"{statistics.images:,} images"
        + f" on {statistics.backdrops:,} backdrops" * bool(statistics.backdrops)
    ]
    for heading, table in tables.items():
        if table:
            lines.append(
                f"{heading + ':':<14}" + ", ".join(f"{name} {count:,}" for name, count in table.items())
            )
    print_result(as_json, {**statistics.to_dict(), "advice": warnings}, "\n".join([*lines, *warnings]))


def verify_project(
    project_directory: ProjectDirectory,
    repair: Annotated[
        bool, typer.Option("--repair", help="Render missing and damaged synthetic images again.")
    ] = False,
    reject: Annotated[
        bool, typer.Option("--reject", help="Reject the images whose files remain missing or damaged.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Verify the database and the image files."""
    from studio.dataset.database.project import Project
    from studio.workflows.diagnosis import check_whole_project

    if repair or reject:  # the simulator takes longer to load than a small project to check
        from studio.workflows.repair import reject_lost_images, repair_project

    with Project(project_directory) as project, open_terminal_job() as job:
        report = repair_project(project, job) if repair else check_whole_project(project, job)
        report = reject_lost_images(project, report) if reject else report
    lines = [*report.problems, *(f"{path}: not in the database, and unused" for path in report.stray_files)]
    if len(lines) > MAX_LISTED_LINES:
        lines[MAX_LISTED_LINES:] = [f"and {len(lines) - MAX_LISTED_LINES:,} more; --json lists them all"]
    lines.append(report.summary)
    print_result(as_json, report.to_dict(), "\n".join(lines))
    if not report.ok:
        remedy = "`--repair` renders synthetic images again. " * (not repair) + (
            "Restore other files from a copy or import them again; `--reject` excludes the rest."
        )
        remedy = "`simd3 restore` restores a backup of project.db." if report.database_problems else remedy
        raise StudioError(
            f"Problems found: {len(report.problems):,}, the first being {report.problems[0]}.\n{remedy}"
        )


def write_backup(
    project_directory: ProjectDirectory,
    target_path: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A new file, or a directory. [default: PROJECT/backups]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy the database, with every label and edit, even while it is in use."""
    from studio.dataset.database.project import Project
    from studio.workflows.backups import create_backup

    with Project(project_directory) as project, open_terminal_job() as job:
        backup_path = create_backup(project, target_path, job)
    print_result(
        as_json, {"file": backup_path}, f"Copied the database to {backup_path}. Image files are not in it."
    )


def change_split(
    project_directory: ProjectDirectory,
    source_name: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help="The name of an import, campaign or take.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[train|val|test|auto]",
            help="The new split; auto assigns one. Without it, the source's clips are listed.",
        ),
    ] = None,
    clip_names: Annotated[
        list[str] | None,
        typer.Option("--clip", metavar="NAME", help="Move only this clip or layout. May be repeated."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Undo the last move.")] = False,
    as_json: AsJson = False,
) -> None:
    """Move a source or a clip to another split."""
    from studio.dataset.database.project import Project
    from studio.dataset.database.sources import get_source_by_name
    from studio.dataset.splits.moves import list_clips, move_to_split, undo_last_move

    if undo == (source_name is not None) or (undo and clip_names):
        raise StudioError("Give either a SOURCE and a split, or --undo. `simd3 stats` lists the sources.")
    if clip_names and target is None:
        raise StudioError("--clip needs a split after the SOURCE: train, val, test or auto.")
    with Project(project_directory) as project:
        if source_name is None:
            report = undo_last_move(project)
        elif target is None:
            _print_clips(list_clips(project, get_source_by_name(project, source_name)), as_json)
            return
        else:
            report = move_to_split(
                project, get_source_by_name(project, source_name), target, clip_names or ()
            )
    print_result(as_json, report.to_dict(), report.summary)


def _print_clips(clips: "list[Clip]", as_json: bool) -> None:
    lines = [f"{clip.name}: {clip.describe_splits()}" for clip in clips[:MAX_LISTED_LINES]]
    if len(clips) > MAX_LISTED_LINES:
        lines.append(f"and {len(clips) - MAX_LISTED_LINES:,} more; --json lists them all")
    records = [{"clip": clip.name, "splits": clip.splits} for clip in clips]
    print_result(as_json, records, "\n".join(lines) or "The source has no images.")
