"""Arguments and options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from studio.errors import StudioError

if TYPE_CHECKING:
    from studio.dataset.database.selection import Selection

    SelectionOptions = Selection
else:  # importing `Selection` would slow `--help`
    SelectionOptions = Any

ProjectDirectory = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project directory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
PlanName = Annotated[str, typer.Option(metavar="NAME|FILE", help="A bundled plan or a TOML file.")]
SimulatorName = Annotated[
    str, typer.Option(metavar="builtin|airsim://HOST:PORT", help="The simulator that renders the images.")
]
Seed = Annotated[int, typer.Option(metavar="S", help="The random seed.")]
Confidence = Annotated[
    float | None,
    typer.Option(metavar="C", help="One confidence threshold for all classes. [default: the model's own]"),
]
MAX_COUNT = 10**9


def require_writable_path(path: Path | None) -> Path | None:
    """Return `path`, or raise `StudioError` if it cannot be written.

    This is a Typer option callback, so the check runs before the command starts its job.
    """
    if path and (path.is_dir() or not os.access(path.parent, os.W_OK) or not path.parent.is_dir()):
        raise StudioError(f"{path} cannot be written. Name a file in a writable directory.")
    return path


ReportPath = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=require_writable_path, help="Also write an HTML report."),
]

_Names = list[str] | None
_SELECTION_OPTIONS: dict[str, tuple[Any, str, str, str]] = {
    "classes": (_Names, "--class", "NAME", "Only images with a label of this class."),
    "payloads": (_Names, "--payload", "NAME", "Only images with a drone carrying this."),
    "min_size": (
        float | None,
        "--min-size",
        "PX",
        "Only images with a label whose longer side is at least this.",
    ),
    "max_size": (
        float | None,
        "--max-size",
        "PX",
        "Only images with a label whose longer side is at most this.",
    ),
    "subsets": (_Names, "--subset", "NAME", "Only this subset, such as weather or imported."),
    "environments": (_Names, "--environment", "NAME", "Only this environment."),
    "weathers": (_Names, "--weather", "NAME", "Only clear, fog, snow, rain or mixed."),
    "sources": (_Names, "--source", "NAME", "Only this campaign, take or import."),
    "splits": (_Names, "--split", "NAME", "Only train, val or test."),
    "statuses": (_Names, "--status", "NAME", "Only this review status, such as accepted."),
    "marks": (
        _Names,
        "--mark",
        "NAME",
        "Only images with an unsure, ignored, corrected, interpolated or proposed box.",
    ),
}


def add_selection_options(*excluded_fields: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that replaces a command's `selection` parameter with filter options.

    It adds one option for each `Selection` field that is not in `excluded_fields`.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        options = [
            inspect.Parameter(
                field,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[value_type, typer.Option(flag, metavar=metavar, help=help_text)],
            )
            for field, (value_type, flag, metavar, help_text) in _SELECTION_OPTIONS.items()
            if field not in excluded_fields
        ]

        @functools.wraps(command)
        def run_with_selection(**arguments: Any) -> None:
            from studio.dataset.database.selection import Selection

            option_values = {option.name: arguments.pop(option.name) for option in options}
            fields = {name: value for name, value in option_values.items() if value is not None}
            command(**arguments, selection=Selection.from_dict(fields))

        parameters = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.name != "selection"
        ]
        run_with_selection.__signature__ = inspect.Signature([*parameters, *options])  # type: ignore[attr-defined]
        run_with_selection.__annotations__ = {
            parameter.name: parameter.annotation for parameter in [*parameters, *options]
        }
        return run_with_selection

    return decorate
