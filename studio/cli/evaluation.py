"""The commands that evaluate and compare detectors."""

from pathlib import Path
from typing import Annotated

import typer

from studio.cli.options import (
    AsJson,
    Confidence,
    ProjectDirectory,
    ReportPath,
    SelectionOptions,
    add_selection_options,
    require_writable_path,
)
from studio.cli.output import open_terminal_job, print_report, print_result

ModelName = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="starter, a run's name, or a weights, ONNX or COCO results file."),
]
Split = Annotated[str, typer.Option(metavar="NAME", help="train, val or test.")]
Blend = Annotated[bool, typer.Option("--blend", help="Evaluate real and synthetic images together.")]


@add_selection_options("splits")
def evaluate_detector(
    project_directory: ProjectDirectory,
    model: ModelName,
    selection: SelectionOptions,
    split: Split = "val",
    confidence: Confidence = None,
    blend: Blend = False,
    report: ReportPath = None,
    detections: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", callback=require_writable_path, help="Also write the detections as COCO results."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Evaluate a detector on full-size images, and its tracks on video clips."""
    from studio.dataset.database.project import Project
    from studio.evaluation import evaluator
    from studio.evaluation.coco_results import write_results
    from studio.evaluation.reports.evaluation import build_evaluation_report, format_metrics
    from studio.evaluation.reports.html import write_html

    with Project(project_directory) as project, open_terminal_job() as job:
        result = evaluator.evaluate_model(project, model, split, selection, job, blend, confidence)
        if report:
            write_html(build_evaluation_report(project, result), report)
        if detections:
            write_results(detections, result.detections, project.classes())
    metrics = result.to_dict()
    print_result(as_json, metrics, format_metrics(metrics))


@add_selection_options("splits")
def compare_detectors(
    project_directory: ProjectDirectory,
    models: Annotated[list[str], typer.Argument(metavar="MODELS...", help="The baseline, then the others.")],
    selection: SelectionOptions,
    split: Split = "val",
    blend: Blend = False,
    report: ReportPath = None,
    as_json: AsJson = False,
) -> None:
    """Evaluate detectors on the same images, with a confidence interval for each difference."""
    from studio.dataset.database.project import Project
    from studio.evaluation.reports.comparison import build_comparison_report
    from studio.evaluation.studies import comparison

    with Project(project_directory) as project:
        with open_terminal_job() as job:
            result = comparison.compare_models(project, models, split, selection, job, blend)
        print_report(as_json, result.to_dict(), build_comparison_report(project, result), report)


def evaluate_weather(
    project_directory: ProjectDirectory,
    model: ModelName,
    images: Annotated[
        int | None, typer.Option(metavar="N", help="Images over all levels. [default: the plan's]")
    ] = None,
    plan: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="A plan that repeats its layouts.")
    ] = "weather",
    seed: Annotated[int | None, typer.Option(metavar="S", help="The random seed of the layouts.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Study a campaign of the project, and capture nothing.")
    ] = None,
    report: ReportPath = None,
    as_json: AsJson = False,
) -> None:
    """Capture the same flights at each level of fog and snow, and evaluate a detector on each."""
    from studio.dataset.database.project import Project
    from studio.evaluation.reports.studies import build_weather_report
    from studio.workflows.weather_study import run_weather_study

    with Project(project_directory) as project:
        with open_terminal_job() as job:
            study = run_weather_study(project, model, plan, images, seed, source, job)
        print_report(as_json, study.to_dict(), build_weather_report(project, study), report)


def plan_weak_slices(project_directory: ProjectDirectory, model: ModelName, as_json: AsJson = False) -> None:
    """Write a capture plan from a detector's errors: its false alarms, and targets like its misses."""
    from studio.dataset.database.project import Project
    from studio.workflows.weak_slice_plan import create_weak_slice_plan

    with Project(project_directory) as project, open_terminal_job() as job:
        plan = create_weak_slice_plan(project, model, job)
    command = f"Capture it with `simd3 capture PROJECT --plan {plan.name} --seed {plan.seed}`."
    print_result(as_json, plan.to_dict(), f"{plan.summary}\n{command}")
