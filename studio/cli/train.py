"""The commands that train detectors and manage runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from studio.cli.options import (
    AsJson,
    ProjectDirectory,
    ReportPath,
    Seed,
    SelectionOptions,
    add_selection_options,
)
from studio.cli.output import open_terminal_job, print_report, print_result, print_text
from studio.errors import JobStoppedError
from studio.models.presets import PRESETS

if TYPE_CHECKING:
    from studio.jobs import Job
    from studio.models.runs import Run

RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's name.")]
Epochs = Annotated[int | None, typer.Option(metavar="N", help="Passes over the training images.")]
Preset = Annotated[
    str,
    typer.Option(
        metavar="|".join(PRESETS),
        help="paper is 170 epochs with patience 10, on whole frames that have a drone, split 88 to 12.",
    ),
]
Patience = Annotated[
    int | None,
    typer.Option(metavar="N", help="Stop after this many epochs without improvement, and keep the best."),
]
RealFraction = Annotated[
    float | None,
    typer.Option(metavar="R", help="The fraction of imported images in each batch, from 0 to 1."),
]
StartFrom = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="Weights that initialize the matching layers."),
]
Batch = Annotated[int | None, typer.Option(metavar="N", help="The batch size. [default: by hardware]")]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="cpu|mps|0,1", help="The CPU, Apple's GPU, or CUDA GPUs. [default: the first that works]"
    ),
]


@add_selection_options("splits")
def train_model(
    project_directory: ProjectDirectory,
    selection: SelectionOptions,
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help="One of `simd3 models`, or a run or weights file to fine-tune."),
    ] = "auto",
    epochs: Epochs = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="The training time. [default: 5, without --epochs]")
    ] = None,
    preset: Preset = "default",
    patience: Patience = None,
    real_share: RealFraction = None,
    start_from: StartFrom = None,
    window: Annotated[
        int | None, typer.Option(metavar="PX", help="The training crop size. [default: by hardware]")
    ] = None,
    batch: Batch = None,
    device: Device = None,
    seed: Seed = 0,
    queue: Annotated[
        bool, typer.Option("--queue", help="Only add it to the queue, for `simd3 resume`.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train a detector, offline, and evaluate it on the val split."""
    from studio.dataset.database.project import Project
    from studio.models.training_options import TrainingOptions
    from studio.train.supervisor import create_run, train_detector

    options = TrainingOptions(
        model=model,
        preset=preset,
        epochs=epochs,
        minutes=minutes,
        patience=patience,
        selection=selection,
        real_share=real_share,
        start_from=start_from,
        window_px=window,
        batch=batch,
        device=device,
        seed=seed,
    )
    with Project(project_directory) as project, open_terminal_job() as job:
        run = create_run(project, options, job=job) if queue else train_detector(project, options, job)
    _raise_if_stopped(run, job)
    print_result(as_json, _run_to_dict(run), _format_run(run))


def _raise_if_stopped(run: "Run", job: "Job") -> None:
    if job.is_stopping or run.status in ("paused", "stopped"):
        weights_hint = f" Its weights are {run.weights}" if run.weights.exists() else ""
        resume_hint = " `simd3 resume` continues it." if run.is_resumable else ""
        raise JobStoppedError(f"Stopped {run.name}.{resume_hint}{weights_hint}")


def _run_to_dict(run: "Run") -> dict[str, Any]:
    return {
        "run": run.name,
        "status": run.status,
        "undertrained": run.is_undertrained,
        "weights": run.weights,
        "epochs": len(run.curve),
        "scores": run.scores,
        "settings": run.settings,
        "labels_changed": run.labels_changed,
    }


def _format_run(run: "Run") -> str:
    from studio.evaluation.reports.evaluation import format_metrics

    if not run.scores:
        return f"{run.name} {run.status_text}." if run.is_undertrained else f"{run.name} is {run.status}."
    steps_note = f" for only {run.format_steps()}" if run.is_undertrained else ""
    summary = f"Trained {run.name} ({run.model}){steps_note}. Its weights are {run.weights}"
    return f"{format_metrics(run.scores)}\n\n{summary}"


def print_runs(project_directory: ProjectDirectory, as_json: AsJson = False) -> None:
    """List the runs, newest first."""
    from studio.dataset.database.project import Project
    from studio.evaluation.reports.elements import Report
    from studio.evaluation.reports.tables import build_runs_table
    from studio.models.runs import list_runs

    with Project(project_directory) as project:
        runs = list_runs(project)
    text = Report("", [build_runs_table(runs)]).to_text() or "There are no runs yet. `simd3 train` makes one."
    print_result(as_json, [*map(_run_to_dict, runs)], text)


def pause_training(project_directory: ProjectDirectory, run: RunName) -> None:
    """Pause a running or queued run, in any process."""
    from studio.dataset.database.project import Project
    from studio.models.runs import pause_run

    with Project(project_directory) as project:
        pause_run(project, run)
    print_text(f"Pausing {run}. `simd3 resume` continues it.")


def stop_training(project_directory: ProjectDirectory, run: RunName) -> None:
    """Stop a run permanently, and keep its weights."""
    from studio.dataset.database.project import Project
    from studio.models.runs import stop_run

    with Project(project_directory) as project:
        stop_run(project, run)
    print_text(f"Stopping {run}.")


def resume_runs(
    project_directory: ProjectDirectory,
    run: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", help="[default: the last interrupted one, then the queue]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Resume a paused or interrupted run, and train the queued ones."""
    from studio.dataset.database.project import Project
    from studio.train.supervisor import resume_training, train_run

    with Project(project_directory) as project, open_terminal_job() as job:
        runs = [train_run(project, run, job)] if run else resume_training(project, job)
    if runs:
        _raise_if_stopped(runs[-1], job)
    print_result(as_json, [*map(_run_to_dict, runs)], "\n\n".join(map(_format_run, runs)))


@add_selection_options("splits")
def compare_c3b_variants(
    project_directory: ProjectDirectory,
    selection: SelectionOptions,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The baseline: a YOLOv5 of any size.")
    ] = "yolov5m",
    epochs: Epochs = None,
    preset: Preset = "paper",
    patience: Patience = None,
    real_share: RealFraction = None,
    start_from: StartFrom = None,
    batch: Batch = None,
    device: Device = None,
    seed: Seed = 0,
    report: ReportPath = None,
    as_json: AsJson = False,
) -> None:
    """Run the paper's experiment: a baseline against both variants of C3b, on every test set."""
    from studio.dataset.database.project import Project
    from studio.evaluation.reports.studies import build_experiment_report
    from studio.models.training_options import TrainingOptions
    from studio.train.experiment import run_experiment

    options = TrainingOptions(
        model=model,
        preset=preset,
        epochs=epochs,
        patience=patience,
        selection=selection,
        real_share=real_share,
        start_from=start_from,
        batch=batch,
        device=device,
        seed=seed,
    )
    with Project(project_directory) as project:
        with open_terminal_job() as job:
            result = run_experiment(project, options, job)
        print_report(as_json, result.to_dict(), build_experiment_report(project, result), report)


def run_demo_pipeline(
    project_directory: ProjectDirectory = Path("simd3-demo"),
    images: Annotated[
        int | None, typer.Option(metavar="N", help="Images to capture. [default: the demo plan's]")
    ] = None,
    minutes: Annotated[float, typer.Option(metavar="M", help="The training time.")] = 3,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Capture, export, train and evaluate a small set, without a display."""
    from studio.dataset.database.project import Project
    from studio.evaluation.reports.evaluation import format_metrics
    from studio.workflows.demo import run_demo

    with Project(project_directory, create=True) as project, open_terminal_job() as job:
        report = run_demo(project, minutes, images, seed, job)
    metrics = report.evaluation.to_dict()
    paths = {"export": report.export_directory, "weights": report.run.weights, "picture": report.image_path}
    lines = [
        format_metrics(metrics),
        *(f"{name.capitalize() + ':':<9}{path}" for name, path in paths.items()),
    ]
    print_result(as_json, {**metrics, "run": report.run.name, **paths}, "\n".join(lines))
