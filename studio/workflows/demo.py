"""The demo pipeline on a small dataset: capture, export, train and evaluate."""

from dataclasses import dataclass
from pathlib import Path

from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.evaluation.evaluator import Evaluation, evaluate_model
from studio.evaluation.reports.gallery import write_contact_sheet
from studio.jobs import Job
from studio.models.runs import Run, update_run
from studio.models.training_options import TrainingOptions
from studio.train.supervisor import train_detector


@dataclass(frozen=True)
class DemoReport:
    run: Run
    evaluation: Evaluation
    export_directory: Path
    image_path: Path


def run_demo(
    project: Project,
    minutes: float,
    image_count: int | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> DemoReport:
    """Capture and export a demo campaign, train on it alone for `minutes`, and return the `DemoReport`.

    The detector is evaluated on the campaign's held-out layouts.
    """
    job = job or Job()
    campaign = capture_campaign(project, load_plan("demo"), image_count, seed, job=job)
    job.raise_if_stopping(campaign.summary)
    selection = Selection(sources=(campaign.campaign,))
    export = export_dataset(
        project, project.directory / "exports" / campaign.campaign, ExportOptions(selection=selection), job
    )
    options = TrainingOptions(minutes=minutes, selection=selection, seed=seed)
    run = train_detector(project, options, job)
    job.raise_if_stopping(f"Stopped. The weights of {run.name} are kept.")
    evaluation = evaluate_model(project, run.name, "test" if export.splits["test"] else "val", selection, job)
    update_run(project, run, scores=evaluation.to_dict())
    image_path = run.directory / "detections.jpg"
    write_contact_sheet(project, evaluation, image_path)
    return DemoReport(run, evaluation, export.folder, image_path)
