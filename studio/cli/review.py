"""The commands for label issues, proposals, the history and hand-overs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from studio.cli.options import (
    MAX_COUNT,
    AsJson,
    Confidence,
    ProjectDirectory,
    SelectionOptions,
    add_selection_options,
)
from studio.cli.output import MAX_LISTED_LINES, escape_line, open_terminal_job, print_result
from studio.errors import StudioError

if TYPE_CHECKING:
    from studio.dataset.database.project import Project

_MODEL_HELP = "starter, a run's name or a weights file."


@add_selection_options()
def list_label_issues(
    project_directory: ProjectDirectory,
    selection: SelectionOptions,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help=f"A detector to compare labels with: {_MODEL_HELP}"),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="List the top N, however low their scores.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rank images by the probability of a label error."""
    from studio.dataset.database.project import Project
    from studio.models.registry import find_model
    from studio.review.label_issues.findings import MIN_LISTED_SCORE, read_image_issues
    from studio.workflows.label_issues import find_label_issues

    with Project(project_directory) as project, open_terminal_job() as job:
        min_score = MIN_LISTED_SCORE if limit is None and not as_json else 0
        detector = find_model(project, model) if model else None
        ranked_ids = find_label_issues(project, selection, detector, job, min_score)
        image_ids = ranked_ids[: MAX_LISTED_LINES if limit is None and not as_json else limit]
        listed_issues = [issues for image_id in image_ids if (issues := read_image_issues(project, image_id))]
    records = [issues.to_dict() for issues in listed_issues]
    lines = ["{score:.3f}  {path}: {reason}".format(**record) for record in records]
    lines.append(
        f"Listed {len(listed_issues):,} of {len(ranked_ids):,} images. See Label issues in Review."
        if ranked_ids
        else "No label issues in the images that await review."
        + f" --limit lists those that score below {min_score:g}." * bool(min_score)
    )
    print_result(as_json, records, "\n".join(lines))


@add_selection_options("statuses")
def propose_boxes(
    project_directory: ProjectDirectory,
    selection: SelectionOptions,
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help=_MODEL_HELP)] = "starter",
    confidence: Confidence = None,
    as_json: AsJson = False,
) -> None:
    """Propose boxes on the unlabelled images with a model."""
    from studio.dataset.database.project import Project
    from studio.models.registry import find_model
    from studio.workflows import prelabelling

    with Project(project_directory) as project, open_terminal_job() as job:
        report = prelabelling.prelabel_images(project, find_model(project, model), selection, confidence, job)
    print_result(as_json, report.to_dict(), report.summary)


def print_history(
    project_directory: ProjectDirectory,
    image: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only images with this in their name.")
    ] = None,
    author: Annotated[str | None, typer.Option(metavar="NAME", help="Only this person's changes.")] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=0, max=MAX_COUNT, help="List only the last N.")
    ] = MAX_LISTED_LINES,
    as_json: AsJson = False,
) -> None:
    """List label changes with their authors, newest first."""
    from studio.dataset.database.project import Project
    from studio.review import history as review_history

    with Project(project_directory) as project:
        events = review_history.list_events(project, image_name=image, author=author, limit=limit)
    records = [event.to_dict() for event in events]
    lines = [
        escape_line("{made}  {author}  {action}  {image}: {change}".format(**record)) for record in records
    ]
    print_result(as_json, records, "\n".join(lines) or "No changes.")


@add_selection_options()
def write_handover(
    project_directory: ProjectDirectory,
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty directory.")],
    selection: SelectionOptions,
    to: Annotated[str, typer.Option(metavar="NAME", help="The annotator's name in the history.")] = "",
    as_json: AsJson = False,
) -> None:
    """Copy a selection into a small project, for a remote annotator."""
    from studio.dataset.database.project import Project
    from studio.review.collaboration.handover import create_handover

    with Project(project_directory) as project, open_terminal_job() as job:
        report = create_handover(project, output_directory, selection, to, job)
    print_result(as_json, report.to_dict(), report.summary)


def merge_edits(
    project_directory: ProjectDirectory,
    handover_path: Annotated[
        Path, typer.Argument(metavar="HANDOVER", help="Its directory, or only its project.db.")
    ],
    as_json: AsJson = False,
) -> None:
    """Merge the edits made in a hand-over."""
    from studio.dataset.database.project import Project
    from studio.review.collaboration import merging

    with Project(project_directory) as project:
        report = merging.merge_handover(project, handover_path)
        records, lines = _describe_conflicts(project)
    print_result(
        as_json, {**report.to_dict(), "open_conflicts": records}, "\n".join([report.summary, *lines])
    )


def manage_conflicts(
    project_directory: ProjectDirectory,
    take: Annotated[
        str | None, typer.Option(metavar="ours|theirs", help="Resolve all with this version.")
    ] = None,
    conflict_ids: Annotated[
        list[int] | None, typer.Option("--id", metavar="N", help="Resolve only this conflict.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List or resolve merge conflicts."""
    from studio.dataset.database.project import Project
    from studio.review.collaboration.conflicts import resolve_conflicts_by_id

    if take not in ("ours", "theirs") and (take or conflict_ids):
        raise StudioError("Specify which version to keep: --take ours or --take theirs.")
    with Project(project_directory) as project:
        messages = []
        if take:
            resolved_count = resolve_conflicts_by_id(project, conflict_ids or None, take == "theirs")
            messages = [f"Conflicts resolved: {resolved_count:,}."]
        records, lines = _describe_conflicts(project)
    print_result(as_json, records, "\n".join([*messages, *lines]) or "No conflicts.")


def manage_classes(
    project_directory: ProjectDirectory,
    added_name: Annotated[str | None, typer.Option("--add", metavar="NAME", help="Add a class.")] = None,
    renamed_names: Annotated[
        tuple[str, str] | None, typer.Option("--rename", metavar="NAME NEW", help="Rename a class.")
    ] = None,
    merged_names: Annotated[
        tuple[str, str] | None,
        typer.Option(
            "--merge", metavar="NAME TARGET", help="Give its boxes the class TARGET, and remove it."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List, add, rename or merge classes."""
    from studio.dataset.database.classes import count_boxes_by_class
    from studio.dataset.database.project import Project
    from studio.review import classes

    if sum(option is not None for option in (added_name, renamed_names, merged_names)) > 1:
        raise StudioError("Give only one of --add, --rename and --merge.")
    with Project(project_directory) as project:
        lines = []
        if added_name is not None:
            lines.append(classes.add_class(project, added_name))
        elif renamed_names:
            lines.append(classes.rename_class(project, *renamed_names))
        elif merged_names:
            lines.append(classes.merge_classes(project, *merged_names))
        with project.read_transaction():
            names, box_counts = project.classes(), count_boxes_by_class(project)
    records = [
        {"id": class_id, "name": name, "boxes": box_counts[class_id]} for class_id, name in names.items()
    ]
    lines += ["{id}  {name}  (boxes: {boxes:,})".format(**record) for record in records]
    print_result(as_json, records, "\n".join(map(escape_line, lines)))


def _describe_conflicts(project: "Project") -> tuple[list[dict[str, Any]], list[str]]:
    """Return the open conflicts as JSON records and as lines of text."""
    from studio.review.collaboration.conflicts import list_open_conflicts

    classes = project.classes()
    records = [conflict.to_dict(classes) for conflict in list_open_conflicts(project)]
    lines = [
        escape_line("{id}. {image}: ours is {ours}; that of {author} is {theirs}".format(**record))
        for record in records
    ]
    return records, [
        *lines,
        *["Choose in Review, or with `simd3 conflicts --take ours|theirs`."] * bool(records),
    ]
