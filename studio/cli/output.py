"""Printing results to standard output, and progress and errors to standard error."""

import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studio.jobs import Job, Progress

if TYPE_CHECKING:
    from studio.evaluation.reports.elements import Report

MAX_LISTED_LINES = 50  # applies to text output only
# C0 and C1 controls, line separators, and the bidirectional overrides that reorder a line on screen.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_line(text: str) -> str:
    """Return `text` with each control character, newlines included, replaced by its backslash escape."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_text(text: str) -> str:
    """Return `text` with each control character except newlines replaced by its backslash escape.

    This prevents names and paths in `text` from sending control sequences to a terminal.
    """
    return "\n".join(map(escape_line, text.split("\n")))


@contextmanager
def open_terminal_job() -> Iterator[Job]:
    """Yield a `Job` that shows a progress bar in the terminal.

    The first Ctrl+C stops the job, and the second raises `KeyboardInterrupt`.
    """
    from rich import progress as rich_progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TextColumn("{task.fields[note]}", markup=False),
        rich_progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    progress_display = rich_progress.Progress(
        *columns, console=console, disable=not console.is_terminal, redirect_stdout=False
    )
    tasks: dict[str, rich_progress.TaskID] = {}

    def show_progress(progress: Progress) -> None:
        if progress.stage not in tasks:
            for task in progress_display.tasks:
                progress_display.update(task.id, visible=task.total is not None, completed=task.total)
            description = escape_line(progress.stage)
            tasks[progress.stage] = progress_display.add_task(
                description, total=progress.total or None, note=""
            )
        progress_display.update(
            tasks[progress.stage], completed=progress.done, note=escape_line(progress.note)
        )

    job = Job(show_progress)

    def handle_interrupt(*_: object) -> None:
        job.stop()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        with progress_display:
            yield job
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def print_result(as_json: bool, json_value: Any, text: str) -> None:
    print(json.dumps(json_value, indent=2, default=str) if as_json else escape_text(text), flush=True)


def print_text(text: str) -> None:
    print(escape_text(text), flush=True)


def print_error(text: str) -> None:
    print(escape_text(text), file=sys.stderr, flush=True)


def print_report(as_json: bool, json_value: Any, report: "Report", html_path: Path | None) -> None:
    from studio.evaluation.reports.html import write_html

    if html_path:
        write_html(report, html_path)
    print_result(as_json, json_value, report.to_text())
