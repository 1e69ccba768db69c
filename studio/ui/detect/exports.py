"""The Detect tab's exports: the deployment bundle and the table of events."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from studio.dataset.database.project import Project
from studio.inference.bundle import export_bundle
from studio.jobs import Job
from studio.models.registry import find_model
from studio.ui.tasks import TaskBar
from studio.workflows.monitoring.event_table import write_event_table
from studio.workflows.monitoring.monitor import Monitor


def prompt_for_bundle_export(
    parent: QWidget, tasks: TaskBar, project_directory: Path, model_name: str
) -> None:
    def export_model(project: Project, job: Job) -> str:
        job.report_progress("Exporting the bundle")
        path = export_bundle(find_model(project, model_name), Path(directory), job, project)
        return f"Exported {model_name} to {path}. Its README.md says how to run it."

    if directory := QFileDialog.getSaveFileName(
        parent,
        "Export the Bundle to a New Folder",
        str(project_directory / f"{model_name}-bundle"),
        options=QFileDialog.Option.DontConfirmOverwrite,  # an existing directory is never overwritten
    )[0]:
        tasks.start(export_model, tasks.message_posted.emit)


def prompt_for_event_export(
    parent: QWidget, tasks: TaskBar, project_directory: Path, monitor: Monitor
) -> None:
    def export_events(_: Project, job: Job) -> str:
        job.report_progress("Saving the events")
        return f"Events saved to {path}: {write_event_table(monitor, Path(path)):,}."

    if path := QFileDialog.getSaveFileName(
        parent, "Save the Events", str(project_directory / "events.csv"), "CSV files (*.csv)"
    )[0]:
        tasks.start(export_events, tasks.message_posted.emit)
