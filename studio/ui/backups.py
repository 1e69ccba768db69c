"""Automatic backups while the window is open, and the dialogs that restore a backup."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QFileDialog, QMessageBox, QProgressDialog, QVBoxLayout, QWidget

from studio.errors import is_database_damage
from studio.ui.messages import show_error
from studio.ui.tasks import BackgroundTask, ProjectTask
from studio.ui.widgets import Dialog, TextTable, create_label, create_push_button, create_row
from studio.workflows.backups import DAY_S, HOUR_S, Reason, create_automatic_backup, list_backups
from studio.workflows.restore import restore_backup


class AutomaticBackups(QObject):
    """Backs up the database on opening and then daily, on a thread and without a progress bar."""

    failed = Signal(object)

    def __init__(self, window: QWidget, project_directory: Path) -> None:
        super().__init__(window)
        self._project_directory = project_directory
        # Hourly, since a timer does not run while the computer sleeps.
        self.timer = QTimer(self, interval=HOUR_S * 1000)
        self.timer.timeout.connect(lambda: self._start_backup("daily", DAY_S))

    def start(self) -> None:
        self._start_backup("opening", 0)
        self.timer.start()

    def _start_backup(self, reason: Reason, max_age_s: float) -> None:
        task = ProjectTask(
            self,
            self._project_directory,
            lambda project, job: create_automatic_backup(project, reason, job, max_age_s),
        )
        task.failed.connect(self.failed)
        task.start()


def show_error_with_restore(
    parent: QWidget | None, error: Exception, project_directory: Path, restore: Callable[[], object]
) -> QMessageBox:
    """Show `error` and return its message box.

    If `error` reports a damaged database and `project_directory` has a backup, add a "Restore Backup" button
    that calls `restore`.
    """
    message_box = show_error(parent, error)
    if (
        is_database_damage(error)
        and not message_box.informativeText()
        and (description := describe_restore(project_directory))
    ):
        message_box.setInformativeText(description)
        message_box.setStandardButtons(QMessageBox.StandardButton.Cancel)
        button = message_box.addButton("Restore Backup", QMessageBox.ButtonRole.AcceptRole)
        button.clicked.connect(lambda: restore())
    return message_box


def describe_restore(project_directory: Path) -> str | None:
    """Return a message that gives the time of the newest backup, or None if there is no backup."""
    for backup in list_backups(project_directory):
        if not backup.is_replaced:
            return f"The newest backup is from {backup.local_time}. Restoring it keeps the damaged database."
    return None


class RestoreDialog(Dialog):
    backup_selected = Signal(object)  # the backup's path

    def __init__(self, parent: QWidget, project_directory: Path) -> None:
        super().__init__(parent, "Restore a Backup", "Restore")
        self._project_directory, self._backups = project_directory, list_backups(project_directory)
        self.table = TextTable(["Backup", "Created", "MB"], text_column_count=2, selectable=True)
        rows = [
            (backup.local_time, backup.description, f"{backup.path.stat().st_size / 1e6:,.1f}")
            for backup in self._backups
        ]
        self.table.set_rows(rows, current_row=0)
        self.submit_button.setEnabled(bool(rows))
        text = (
            "Labels, history and runs go back to the time of the backup. "
            "The current database is kept and listed here, so a restore can be undone."
        )
        layout = QVBoxLayout(self)
        layout.addWidget(create_label(text if rows else "This project has no backups yet.", wrap=True))
        layout.addWidget(self.table)
        layout.addLayout(
            create_row(create_push_button("Other File…", self._browse_for_backup), None, self.button_box)
        )
        self.resize(36 * self.fontMetrics().height(), 22 * self.fontMetrics().height())

    def submit(self) -> None:
        self.backup_selected.emit(self._backups[self.table.currentIndex().row()].path)
        self.accept()

    def _browse_for_backup(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Restore a Backup", str(self._project_directory))[0]:
            self.backup_selected.emit(Path(path))
            self.accept()


class RestoreProgressDialog(QProgressDialog):
    """A progress dialog that replaces the main window while `task` restores the database from a backup."""

    def __init__(self, project_directory: Path, backup_path: Path | None) -> None:
        super().__init__("Verifying and restoring the backup…", "", 0, 0)
        self.setWindowTitle("SimD3 Studio")
        self.setWindowModality(Qt.WindowModality.ApplicationModal)
        self.setCancelButton(None)
        self.task = BackgroundTask(self, lambda job: restore_backup(project_directory, backup_path, job))

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()

    def reject(self) -> None:
        """Ignore Escape, since a restore must not be interrupted."""
