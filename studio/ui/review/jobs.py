"""The Review tab's background jobs: finding label issues, following, pre-labelling and hand-overs.

Each job imports its modules on the worker thread, so that the imports never block the GUI thread.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from studio.dataset.database.id_queries import query_image_ids
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.jobs import Job
from studio.ui.messages import show_information
from studio.ui.review.dialogs.job_options import HandoverDialog, PrelabelDialog
from studio.ui.scheduling import run_in_background
from studio.ui.tasks import TaskBar

if TYPE_CHECKING:
    from studio.review.collaboration.merging import MergeReport


def list_model_names(project: Project) -> list[str]:
    from studio.models.registry import list_usable_models

    return [model.name for model in list_usable_models(project)]


class ReviewJobs(QObject):
    """Starts the Review tab's background jobs.

    `issue_count` is the number of images with label issues in this window's last finished search, or None
    before the first one.
    """

    changed = Signal()
    search_finished = Signal()
    conflicts_found = Signal()

    def __init__(self, parent: QWidget, project_directory: Path, tasks: TaskBar) -> None:
        super().__init__(parent)
        self._owner, self._directory, self._tasks = parent, project_directory, tasks
        self.is_searching = self.is_following = False
        self.issue_count: int | None = None

    def find_label_issues(self, selection: Selection, model: str | None) -> None:
        def run_search(project: Project, job: Job) -> int:
            from studio.models.registry import find_model
            from studio.workflows.label_issues import find_label_issues

            return len(
                find_label_issues(project, selection, find_model(project, model) if model else None, job)
            )

        def report_count(issue_count: int) -> None:
            self.issue_count = issue_count
            self._tasks.message_posted.emit(f"Images with label issues: {issue_count:,}.")
            self.search_finished.emit()

        self._set_searching(True)
        self._tasks.start(run_search, report_count, lambda: self._set_searching(False))

    def prelabel_images(self, selection: Selection) -> None:
        def show_dialog(models: list[str]) -> None:
            dialog = PrelabelDialog(self._owner, models, selection)
            dialog.accepted.connect(
                lambda: start_job(dialog.model.currentText(), dialog.confidence.value() / 100 or None)
            )
            dialog.open()

        def start_job(model: str, confidence: float | None) -> None:
            def run_job(project: Project, job: Job) -> str:
                from studio.models.registry import find_model
                from studio.workflows.prelabelling import prelabel_images

                return prelabel_images(
                    project, find_model(project, model), selection, confidence, job
                ).summary

            self._tasks.start(run_job, self._tasks.message_posted.emit)

        run_in_background(self._owner, self._directory, list_model_names, show_dialog)

    def follow_label(self, box_id: int) -> None:
        def run_job(project: Project, job: Job) -> str:
            from studio.review.editor import Editor
            from studio.review.following.proposing import follow_label

            return follow_label(Editor(project), box_id, job).summary

        self._set_following(True)
        self._tasks.start(run_job, self._tasks.message_posted.emit, lambda: self._set_following(False))

    def create_handover(self, selection: Selection) -> None:
        def show_dialog(image_count: int) -> None:
            dialog = HandoverDialog(self._owner, self._directory, selection, image_count)
            dialog.accepted.connect(lambda: start_job(dialog.output_directory, dialog.annotator.text()))
            dialog.open()

        def start_job(output_directory: Path, annotator: str) -> None:
            def run_job(project: Project, job: Job) -> str:
                from studio.review.collaboration.handover import create_handover

                return create_handover(project, output_directory, selection, annotator, job).summary

            self._tasks.start(run_job, lambda summary: show_information(self._owner, summary))

        run_in_background(
            self._owner,
            self._directory,
            lambda project: len(query_image_ids(project, selection)),
            show_dialog,
        )

    def merge_handover(self) -> None:
        def run_job(project: Project, _: Job) -> "MergeReport":
            from studio.review.collaboration.merging import merge_handover

            return merge_handover(project, path)

        def show_report(report: "MergeReport") -> None:
            message = show_information(self._owner, report.summary)
            if report.conflict_count:
                message.finished.connect(self.conflicts_found)

        title, start_directory = "Merge a Hand-over: Choose Its project.db", str(self._directory.parent)
        if path := QFileDialog.getOpenFileName(
            self._owner, title, start_directory, "Project databases (*.db);;All (*)"
        )[0]:
            self._tasks.start(run_job, show_report)

    def _set_searching(self, is_searching: bool) -> None:
        self.is_searching = is_searching
        self.changed.emit()

    def _set_following(self, is_following: bool) -> None:
        self.is_following = is_following
        self.changed.emit()
