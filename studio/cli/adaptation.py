"""The command that adapts the starter to a camera."""

from typing import Annotated

import typer

from studio.cli.options import AsJson, ProjectDirectory
from studio.cli.output import open_terminal_job, print_result


def adapt_to_camera(
    project_directory: ProjectDirectory,
    videos: Annotated[
        list[str],
        typer.Argument(
            metavar="VIDEOS...",
            help="Video files of one fixed camera, or its RTSP or HTTP URL, camera number or env:VARIABLE.",
        ),
    ],
    horizon: Annotated[
        float | None,
        typer.Option(
            metavar="F", help="The horizon, as a fraction of the height from the top. [default: estimated]"
        ),
    ] = None,
    field_of_view_deg: Annotated[
        float | None,
        typer.Option("--fov", metavar="DEGREES", help="The horizontal field of view. [default: estimated]"),
    ] = None,
    answers: Annotated[
        list[str] | None,
        typer.Option(
            "--confirm",
            metavar="ID=drone|bird|neither",
            help="Say what a doubtful track of the last result is. Repeatable.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Adapt the starter to a camera, from a few minutes of its video and without labels.

    The same command resumes after Ctrl+C.
    """
    from studio.dataset.database.project import Project
    from studio.inference.streams.sources import parse_source
    from studio.workflows.adaptation.result import adapt_with_verdicts, parse_verdicts
    from studio.workflows.adaptation.store import check_view

    sources, verdicts = [parse_source(video) for video in videos], parse_verdicts(answers or [])
    check_view(horizon, field_of_view_deg)
    with Project(project_directory, create=True) as project, open_terminal_job() as job:
        result = adapt_with_verdicts(project, sources, horizon, field_of_view_deg, verdicts, job)
    print_result(as_json, result.to_dict(), result.summary)
