"""The `simd3` command. Each subcommand imports its modules when it runs, so that `--help` is fast."""

import difflib
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from studio import __version__
from studio.cli import (
    adaptation,
    capture,
    dataset,
    detection,
    evaluation,
    import_export,
    machine,
    models,
    recovery,
    review,
    train,
)
from studio.cli.output import print_error
from studio.errors import JobStoppedError, StudioError, describe_error
from studio.inference.streams.sources import URL_SCHEMES, redact_url

COMMANDS: dict[str, Callable[..., None]] = {
    "open": machine.open_window,
    "demo": train.run_demo_pipeline,
    "capture": capture.capture_images,
    "add": capture.add_asset,
    "import": import_export.import_source,
    "rename": recovery.rename_source_or_run,
    "remove": recovery.remove_source_or_run,
    "trash": recovery.manage_trash,
    "restore": recovery.restore_database,
    "split": dataset.change_split,
    "stats": dataset.print_statistics,
    "suspects": review.list_label_issues,
    "prelabel": review.propose_boxes,
    "history": review.print_history,
    "handover": review.write_handover,
    "merge": review.merge_edits,
    "conflicts": review.manage_conflicts,
    "classes": review.manage_classes,
    "export": import_export.export_selection,
    "train": train.train_model,
    "runs": train.print_runs,
    "pause": train.pause_training,
    "resume": train.resume_runs,
    "stop": train.stop_training,
    "evaluate": evaluation.evaluate_detector,
    "compare": evaluation.compare_detectors,
    "experiment": train.compare_c3b_variants,
    "weather": evaluation.evaluate_weather,
    "weakest": evaluation.plan_weak_slices,
    "detect": detection.detect_objects,
    "watch": detection.watch_for_events,
    "adapt": adaptation.adapt_to_camera,
    "thresholds": models.manage_thresholds,
    "onnx": models.write_onnx,
    "bundle": models.write_bundle,
    "models": models.list_architectures,
    "download": models.download_weights,
    "check": dataset.verify_project,
    "backup": dataset.write_backup,
    "doctor": machine.check_machine,
    "airsim-settings": capture.print_airsim_settings,
    "airsim-setup": capture.manage_airsim_setup,
}
COMMAND_NAMES = list(COMMANDS)


class _DefaultCommandGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, insert_default_command(args))


app = typer.Typer(
    cls=_DefaultCommandGroup, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"SimD3 Studio {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Capture, review, export and train drone-or-bird detectors.

    With no command, or with only a project directory, simd3 opens the window.
    """


for name, command in COMMANDS.items():
    app.command(name)(recovery.protect_project(name, command))


def insert_default_command(arguments: list[str]) -> list[str]:
    """Return `arguments`, preceded by `open` unless they start with a command or an option."""
    if arguments and (arguments[0] in COMMAND_NAMES or arguments[0].startswith("-")):
        return arguments
    if arguments and not Path(arguments[0]).exists():
        # A mistyped command must not become a new project.
        close_matches = difflib.get_close_matches(arguments[0], COMMAND_NAMES, n=1, cutoff=0.75)
        if close_matches or len(arguments) > 1:
            remedy = f"Did you mean `simd3 {close_matches[0]}`?" if close_matches else "See `simd3 --help`."
            raise StudioError(
                f"'{arguments[0]}' is not a command. {remedy} `simd3 open` takes any directory."
            )
    return ["open", *arguments]


def _print_redacted_error(message: str, arguments: list[str] | None) -> None:
    """Print `message`, which may quote a misplaced stream URL from `arguments`, without its credentials."""
    for argument in arguments or sys.argv[1:]:
        if argument.partition("://")[0].lower() in URL_SCHEMES:
            message = message.replace(argument, redact_url(argument))
    print_error(message)


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status.

    If `arguments` is None, Typer reads `sys.argv`, and on Windows expands `*.jpg` and `~` as a shell would.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a redirected Windows console has a limited encoding
    try:
        return app(arguments, prog_name="simd3", standalone_mode=False) or 0
    except typer.TyperException as error:
        first_argument = (arguments or sys.argv[1:])[0]
        command = f"{first_argument} " if first_argument in COMMAND_NAMES else ""
        _print_redacted_error(f"{error.format_message()} See `simd3 {command}--help`.", arguments)
        return 2
    except Exception as error:
        if (message := describe_error(error)) is None:
            raise
        _print_redacted_error(message, arguments)
        return 130 if isinstance(error, JobStoppedError) else 1
