"""Dialogs that move a source to the trash, and that restore or delete trashed sources."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QDialogButtonBox, QVBoxLayout, QWidget

from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, get_source_by_name
from studio.dataset.database.trash import TrashEntry, list_trash
from studio.dataset.trash import restore_from_trash
from studio.jobs import Job
from studio.ui.messages import request_confirmation
from studio.ui.scheduling import run_in_background
from studio.ui.tasks import ProjectFunction, TaskBar
from studio.ui.widgets import (
    Dialog,
    TextTable,
    create_label,
    create_push_button,
    create_row,
    format_local_time,
)
from studio.workflows.removal import (
    describe_work_in_trash,
    describe_work_on_source,
    empty_trash,
    trash_source,
)


def confirm_source_removal(
    parent: QWidget, project: Project, tasks: TaskBar, source_name: str, on_removed: Callable[[str], object]
) -> None:
    """Ask for confirmation, then move the source `source_name` to the trash.

    After the move, call `on_removed` with a status message.
    """

    def show_confirmation(result: tuple[Source, list[str]]) -> None:
        source, warnings = result

        def start_removal() -> None:
            tasks.start(
                lambda connection, job: trash_source(connection, source, job),
                lambda _: on_removed(f"Removed {source_name}. File ▸ Trash restores it."),
            )

        question = f"Remove {source_name}? It can be restored from File ▸ Trash until the trash is emptied."
        request_confirmation(parent, "\n\n".join([question, *warnings]), "Remove", start_removal)

    def read_source(connection: Project) -> tuple[Source, list[str]]:
        source = get_source_by_name(connection, source_name)
        return source, describe_work_on_source(connection, source)

    run_in_background(parent, project.directory, read_source, show_confirmation)


class TrashDialog(Dialog):
    def __init__(self, parent: QWidget, project: Project, tasks: TaskBar) -> None:
        super().__init__(parent, "Trash", "Restore")
        self._project, self._tasks = project, tasks
        self._entries: list[TrashEntry] = []
        self._message_label = create_label(wrap=True)
        self.table = TextTable(
            ["Source", "Removed", "Images", "Reviewed", "MB"], text_column_count=2, selectable=True
        )
        self.empty_button = create_push_button("Empty Trash…", self._confirm_empty_trash)
        self.button_box.button(QDialogButtonBox.StandardButton.Cancel).setText("Close")
        layout = QVBoxLayout(self)
        layout.addWidget(self._message_label)
        layout.addWidget(self.table)
        layout.addLayout(create_row(self.empty_button, None, self.button_box))
        self.resize(42 * self.fontMetrics().height(), 20 * self.fontMetrics().height())
        self._show_entries()

    def submit(self) -> None:
        entry = self._entries[self.table.currentIndex().row()]

        def restore_entry(project: Project, job: Job) -> str:
            job.report_progress(f"Restoring {entry.name}")
            return f"Restored {restore_from_trash(project, entry).name}."

        self._start_task(restore_entry)

    def _show_entries(self) -> None:
        self._entries = list_trash(self._project)
        rows = [
            (
                entry.name,
                format_local_time(entry.removed),
                f"{entry.image_count:,}",
                f"{entry.reviewed_count:,}",
                f"{entry.file_bytes / 1e6:,.1f}",
            )
            for entry in self._entries
        ]
        self.table.set_rows(rows, current_row=0)
        self._message_label.setText(
            "A restored source gets back its images, labels, history and splits."
            if rows
            else "The trash is empty. Removed sources stay here until you empty it."
        )
        for button in (self.submit_button, self.empty_button):
            button.setEnabled(bool(rows) and not self._project.read_only)

    def _confirm_empty_trash(self) -> None:
        entries = self._entries

        def delete_entries(project: Project, job: Job) -> str:
            empty_trash(project, entries, job)
            return "Emptied the trash."

        names = ", ".join(entry.name for entry in entries)
        question = f"Delete {names} permanently? The project's copies of the images are deleted too."
        text = "\n\n".join([question, *describe_work_in_trash(self._project, entries)])
        request_confirmation(self, text, "Delete", partial(self._start_task, delete_entries))

    def _start_task(self, function: ProjectFunction) -> None:
        """Run `function` as a task, close the dialog, and show the task's result in the status bar."""
        self._tasks.start(function, self._tasks.message_posted.emit)
        self.accept()
