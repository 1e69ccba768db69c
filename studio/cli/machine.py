"""The `doctor` command, which checks prerequisites, and the `open` command, which opens the window."""

from pathlib import Path
from typing import Annotated

import typer

from studio.cli.options import AsJson, PlanName, SimulatorName
from studio.cli.output import open_terminal_job, print_result
from studio.errors import StudioError


def open_window(
    project_directory: Annotated[
        Path | None, typer.Argument(metavar="PROJECT", help="[default: the last one used]")
    ] = None,
) -> None:
    """Open the window, creating the project if it is new."""
    from studio.workflows.display import require_display

    require_display()
    from studio.ui.application import run_window

    run_window(project_directory)


def check_machine(
    simulator: SimulatorName = "builtin",
    plan: PlanName = "default",
    project_directory: Annotated[
        Path | None,
        typer.Option(
            "--project", metavar="PROJECT", help="Check AirSim with this project's actors and sites."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check this machine's prerequisites, and name the remedy for each problem."""
    from studio.capture.plans.plan_file import load_plan
    from studio.workflows.doctor import check_prerequisites

    with open_terminal_job() as job:
        results = check_prerequisites(simulator, load_plan(plan), job, project_directory)
    problems = [result.subject for result in results if result.state == "problem"]
    text = "\n".join(f"{result.state:<9}{result.subject:<10}{result.detail}" for result in results)
    print_result(as_json, {"ok": not problems, "findings": [result.to_dict() for result in results]}, text)
    if problems:
        raise StudioError(f"This machine is not ready. See: {', '.join(problems)}.")
