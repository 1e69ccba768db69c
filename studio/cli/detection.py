"""The commands that detect objects in files and live sources."""

import json
import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from studio.cli.models import ModelName, RunProjectDirectory, open_model
from studio.cli.options import AsJson, Confidence
from studio.cli.output import open_terminal_job, print_error, print_text
from studio.errors import StudioError

if TYPE_CHECKING:
    from studio.inference.files import FileResult

IgnoredRectangles = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore",
        metavar="X1,Y1,X2,Y2",
        help="Report no track inside this rectangle, in pixels or in fractions of the frame. Repeatable.",
    ),
]
MasksPath = Annotated[
    Path | None,
    typer.Option(
        "--masks", metavar="FILE", help="Ignore masks by source. [default: those drawn in the Detect tab]"
    ),
]


def detect_objects(
    model_name: ModelName,
    input_paths: Annotated[
        list[str], typer.Argument(metavar="FILES...", help="Images, videos or directories.")
    ],
    confidence: Confidence = None,
    stride: Annotated[int, typer.Option(metavar="N", help="Process every Nth frame of a video.")] = 1,
    draw: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", help="Save each video, and each image that has detections, with its boxes."
        ),
    ] = None,
    per_frame: Annotated[
        bool, typer.Option("--per-frame", help="Treat a video's frames as unrelated images, without tracks.")
    ] = False,
    ignore: IgnoredRectangles = None,
    masks_path: MasksPath = None,
    project_directory: RunProjectDirectory = Path(),
    as_json: AsJson = False,
) -> None:
    """Detect drones and birds in images, and their tracks in videos.

    A track has one id and one class, and a box on every frame of its span.
    """
    from studio.inference.files import DetectionOptions, detect_in_files
    from studio.inference.streams.masks import MaskSelection

    options = DetectionOptions(confidence, stride, draw, per_frame, MaskSelection(ignore or (), masks_path))
    with open_model(model_name, project_directory) as (_, model), open_terminal_job() as job:
        results = detect_in_files(model, input_paths, options, job)
    if results.problems and not any(result.image_count for result in results.files):
        raise StudioError("\n".join(results.problems))
    if as_json:
        # One record per line, because indenting an hour of tracks takes Python's slow encoder many seconds.
        print("[" + ",\n ".join(map(json.dumps, results.to_records())) + "]", flush=True)
    else:
        lines = [line for result in results.files for line in _format_file_result(result)]
        print_text("\n".join([*lines, results.summary]))
    for result in results.files:
        if result.problem:
            print_error(f"{'Read only part of' if result.image_count else 'Skipped'} {result.problem}")
    job.raise_if_stopping()


def _format_file_result(result: "FileResult") -> list[str]:
    def format_box(corners: tuple[float, ...]) -> str:
        return " ".join(f"{value:.0f}" for value in corners)

    lines = [
        f"{result.path}{'' if position is None else f', frame {position.frame_index}'}: "
        f"{detection.class_name} {detection.confidence:.2f} at {format_box(detection.corners)}"
        for position, detection in result.detections
    ]
    return lines + [
        f"{result.path}, track {track.id}: {track.class_name} {track.confidence:.2f}, "
        f"from {track.start_s:.2f} s at {format_box(track.boxes[0].box)} "
        f"to {track.end_s:.2f} s at {format_box(track.boxes[-1].box)}"
        for track in result.tracks
    ]


def watch_for_events(
    model_name: ModelName,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCES...",
            help="Video files, RTSP or HTTP URLs, camera numbers, or env:VARIABLE to read a URL from there.",
        ),
    ],
    confidence: Confidence = None,
    clips: Annotated[
        Path | None, typer.Option(metavar="DIRECTORY", help="Save the video clip of each event.")
    ] = None,
    ignore: IgnoredRectangles = None,
    masks_path: MasksPath = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Keep trying even if no source can be reached at the start.")
    ] = False,
    project_directory: RunProjectDirectory = Path(),
    as_json: Annotated[
        bool, typer.Option("--json", help="No effect: the output is always JSON Lines.")
    ] = False,
) -> None:
    """Watch files, streams and cameras, and print each track's events as JSON Lines.

    A track is reported when it is confirmed, and again when it ends. A lost stream or camera is reconnected.
    Ctrl+C or SIGTERM ends the live tracks and exits.
    """
    from studio.inference.streams.masks import MaskSelection
    from studio.inference.watching import watch_sources

    masks = MaskSelection(ignore or (), masks_path)
    with open_model(model_name, project_directory) as (_, model):
        pass  # the project is closed before watching, which may last for months
    with open_terminal_job() as job:
        previous_handler = signal.signal(signal.SIGTERM, lambda *_: job.stop())
        track_count = 0
        try:
            events = watch_sources(model, sources, confidence, masks, clips, wait, job, print_error)
            with closing(events):
                for event in events:
                    print(json.dumps(event), flush=True)
                    track_count += event["state"] == "ended"
            print_error(f"Tracks: {track_count:,}.")
        except BrokenPipeError:  # the reader has exited, as `head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Python's final flush
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
