"""The File menu: opening projects, backups, the trash and repair."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from studio.dataset.check import CheckReport
from studio.dataset.database.project import Project
from studio.ui import settings
from studio.ui.backups import RestoreDialog, describe_restore
from studio.ui.directories import open_directory
from studio.ui.messages import request_confirmation, show_information
from studio.ui.removal import TrashDialog
from studio.ui.tasks import TaskBar
from studio.ui.widgets import create_action
from studio.workflows.backups import create_backup

StandardKey = QKeySequence.StandardKey
MAX_DISPLAYED_PROBLEMS = 10


class FileMenu(QMenu):
    project_requested = Signal(object, bool)  # the project directory, and whether to create it
    restore_requested = Signal(object)  # a backup's path, or None for the newest valid backup

    def __init__(self, window: QWidget, project: Project, tasks: TaskBar) -> None:
        super().__init__("&File", window)
        directory = project.directory
        self._window, self._project_directory, self._tasks = window, directory, tasks
        self.addAction(create_action(self, "&New Project…", self._create_project, StandardKey.New))
        self.addAction(create_action(self, "&Open Project…", self._open_project, StandardKey.Open))
        self.recent_menu = self.addMenu("Open &Recent")
        self.recent_menu.aboutToShow.connect(self._populate_recent_menu)
        self.addSeparator()
        self._transfer_separator = self.addSeparator()
        self.addAction(create_action(self, "&Show Project Folder", partial(open_directory, directory)))
        self.addAction(create_action(self, "&Back Up the Database", self._back_up_database))
        self.addAction(restore_action := create_action(self, "R&estore a Backup…", self._open_restore_dialog))
        restore_action.setEnabled(not project.read_only)
        self.addAction(create_action(self, "&Trash…", lambda: TrashDialog(window, project, tasks).open()))
        self.addAction(create_action(self, "&Check and Repair", self._repair_project))
        self.addSeparator()
        self.addAction(quit_action := create_action(self, "&Quit", window.close, StandardKey.Quit, "Ctrl+Q"))
        quit_action.setMenuRole(QAction.MenuRole.QuitRole)

    def add_transfer_actions(self, actions: Sequence[QAction]) -> None:
        """Insert the import and export `actions`, which the Dataset tab provides."""
        self.insertActions(self._transfer_separator, actions)

    def _populate_recent_menu(self) -> None:
        self.recent_menu.clear()
        other_directories = [
            directory for directory in settings.list_recent_projects() if directory != self._project_directory
        ]
        for directory in other_directories:
            text, open_project = (
                str(directory).replace("&", "&&"),
                partial(self.project_requested.emit, directory, False),
            )
            self.recent_menu.addAction(create_action(self.recent_menu, text, open_project))
        self.recent_menu.addSeparator()
        text = "&Clear" if other_directories else "No Other Projects"
        clear_list = partial(settings.reset_recent_projects, self._project_directory)
        self.recent_menu.addAction(clear_action := create_action(self.recent_menu, text, clear_list))
        clear_action.setEnabled(bool(other_directories))

    def _create_project(self) -> None:
        default_path = str(settings.suggest_project_directory(self._project_directory.parent))
        if directory := QFileDialog.getSaveFileName(
            self._window,
            "Name the New Project's Folder",
            default_path,
            options=QFileDialog.Option.DontConfirmOverwrite,  # an existing directory is never overwritten
        )[0]:
            self.project_requested.emit(Path(directory), True)

    def _open_project(self) -> None:
        parent_directory = str(self._project_directory.parent)
        if directory := QFileDialog.getExistingDirectory(self._window, "Open a Project", parent_directory):
            self.project_requested.emit(Path(directory), False)

    def _back_up_database(self) -> None:
        self._tasks.start(
            lambda project, job: create_backup(project, job=job),
            lambda path: self._tasks.message_posted.emit(f"Backed up the database to {path}"),
        )

    def _open_restore_dialog(self) -> None:
        dialog = RestoreDialog(self._window, self._project_directory)
        dialog.backup_selected.connect(self.restore_requested)
        dialog.open()

    def _repair_project(self) -> None:
        from studio.workflows.repair import repair_project  # imported here to keep startup fast

        self._tasks.start(repair_project, self._show_check_report)

    def _show_check_report(self, report: CheckReport) -> None:
        def reject_images() -> None:
            from studio.workflows.repair import reject_lost_images

            self._tasks.start(lambda project, _: reject_lost_images(project, report), self._show_check_report)

        text = "\n".join([report.summary, *report.problems[:MAX_DISPLAYED_PROBLEMS]])
        if report.database_problems and (question := describe_restore(self._project_directory)):
            restore_backup = partial(self.restore_requested.emit, None)
            request_confirmation(self._window, f"{text}\n\n{question}", "Restore Backup", restore_backup)
        elif report.file_problems:
            question = "Reject these images, so that exports and training skip them? This can be undone."
            request_confirmation(self._window, f"{text}\n\n{question}", "Reject Them", reject_images)
        else:
            show_information(self._window, text)
