"""Application startup, and replacing the main window when another project is opened."""

import gc
import os
import signal
import sqlite3
import sys
import traceback
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, QtMsgType, qInstallMessageHandler, qVersion
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication, QMessageBox
from shiboken6 import isValid

from studio.dataset.database.project import Project, make_database_error
from studio.dataset.names import resolve_path
from studio.errors import DamagedDatabaseError, StudioError
from studio.jobs import Job
from studio.processes import ParentConnection
from studio.resource_files import get_resource
from studio.ui import settings
from studio.ui.backups import RestoreProgressDialog, describe_restore, show_error_with_restore
from studio.ui.messages import show_error, show_information
from studio.ui.tabs import TAB_NAMES
from studio.ui.tasks import BackgroundTask
from studio.ui.theme import apply_theme, get_theme
from studio.ui.window import MainWindow
from studio.workflows.diagnosis import diagnose_error, diagnose_errors
from studio.workflows.restore import RestoreReport

# The GUI thread releases the GIL for every database row and Qt event, and waits this long to reacquire it.
SWITCH_INTERVAL_S = 0.0005
_DIAGNOSIS_TASK_NAME = "diagnosis"


class WindowController:
    """Owns the main window, and replaces it to open or restore a project."""

    def __init__(self, project_directory: Path | None = None) -> None:
        """Open `project_directory`.

        If it is None, open the most recent valid project, or create a project if there is none.
        """
        self.window = (
            self._open_or_restore_project(project_directory)
            if project_directory
            else self._open_last_or_new_project()
        )

    def open_project(self, directory: Path, create: bool) -> None:
        """Switch to the project in `directory`, creating the project if it is missing and `create` is true.

        The project is first opened on a thread, since a migration can be slow. Running tasks are stopped only
        after it has opened successfully.
        """

        def validate_project(_: Job) -> None:
            if not create:
                _require_project_directory(directory)
            Project(directory, create=create).close()

        if directory.resolve() != (old_window := self.window).project.directory:
            old_window.tasks.message_posted.emit(f"Opening {directory}…")
            task = BackgroundTask(old_window, validate_project)
            task.succeeded.connect(
                lambda _: old_window.run_when_idle(
                    "Open", lambda: self._replace_window(old_window, directory)
                )
            )
            task.failed.connect(lambda error: self._show_open_error(old_window, directory, error))
            task.failed.connect(old_window.statusBar().clearMessage)
            task.start()

    def restore_project(self, directory: Path, backup_path: Path | None) -> None:
        """Close the window, restore `backup_path`, and open the project in `directory`.

        If `backup_path` is None, restore the newest valid backup.
        """
        self.window.run_when_idle("Restore", partial(self._start_restore, directory, backup_path))

    def _start_restore(self, directory: Path, backup_path: Path | None) -> None:
        def show_report(report: RestoreReport) -> None:
            self.window = self._open_last_or_new_project(directory)
            show_information(self.window, report.summary)
            progress_dialog.hide()

        def show_failure(error: Exception) -> None:
            self.window = self._open_last_or_new_project()
            show_error(self.window, error)
            progress_dialog.hide()

        progress_dialog, old_window = RestoreProgressDialog(directory, backup_path), self.window
        self._restore_dialog = progress_dialog  # keeps a reference, since it has no parent
        progress_dialog.task.succeeded.connect(show_report)
        progress_dialog.task.failed.connect(show_failure)
        progress_dialog.show()  # first, since the application quits with its last window
        old_window.hide()
        old_window.close()
        old_window.deleteLater()
        progress_dialog.task.start()

    def _replace_window(self, old_window: MainWindow, directory: Path) -> None:
        if old_window is self.window and old_window.isVisible():
            old_window.save_window_geometry()
            try:
                self.window = self._show_window(directory)
            except StudioError as error:
                self._show_open_error(old_window, directory, error)
                return
            old_window.close_asynchronously()
            gc.unfreeze()  # lets the collector free the old window's objects

    def _show_open_error(self, window: MainWindow, directory: Path, error: Exception) -> None:
        restore_backup = partial(QTimer.singleShot, 0, partial(self.restore_project, directory, None))
        show_error_with_restore(window, error, directory, restore_backup)

    def _open_or_restore_project(self, directory: Path) -> MainWindow:
        """Return a window for the project in `directory`, offering a restore if its database is damaged.

        This runs at startup, before a main window exists, so the dialogs run their own event loops.
        """
        try:
            return self._show_window(directory, create=True)
        except DamagedDatabaseError as error:
            if not describe_restore(directory := resolve_path(directory)):
                raise
            confirmations: list[bool] = []
            show_error_with_restore(None, error, directory, partial(confirmations.append, True)).exec()
            if not confirmations:
                raise
        progress_dialog = self._restore_dialog = RestoreProgressDialog(directory, None)
        results: list[RestoreReport | Exception] = []
        progress_dialog.task.succeeded.connect(results.append)
        progress_dialog.task.failed.connect(results.append)
        progress_dialog.task.ended.connect(progress_dialog.accept)
        progress_dialog.task.start()
        progress_dialog.exec()
        if isinstance(result := results[0], Exception):
            raise result
        show_information(window := self._show_window(directory), result.summary)
        return window

    def _open_last_or_new_project(self, *preferred_directories: Path) -> MainWindow:
        failures: list[tuple[Path, Exception]] = []
        candidates = [
            *preferred_directories,
            *(settings.list_recent_projects() or settings.find_default_projects()),
        ]
        for directory in dict.fromkeys(candidates):
            try:
                _require_project_directory(directory)
                window = self._show_window(directory)
                break
            except (StudioError, OSError) as error:
                failures.append((directory, error))  # fall back to the next project
        else:
            window = self._show_window(settings.suggest_project_directory(), create=True)
        if failures:
            self._show_open_error(window, *failures[0])
        return window

    def _show_window(self, directory: Path, create: bool = False) -> MainWindow:
        project = Project(directory, create=create)
        try:
            with diagnose_errors(project.directory):
                window = MainWindow(project, initial_tab=_get_initial_tab(project))
        except Exception as error:
            project.close()
            if isinstance(error, sqlite3.Error):
                raise make_database_error(project.directory, error) from error
            raise
        connection_type = Qt.ConnectionType.QueuedConnection
        window.project_requested.connect(self.open_project, connection_type)
        window.restore_requested.connect(self._restore_open_project, connection_type)
        window.show()
        return window

    def _restore_open_project(self, backup_path: Path | None) -> None:
        self.restore_project(self.window.project.directory, backup_path)


def _require_project_directory(directory: Path) -> None:
    """Raise `StudioError` if `directory` is a recent project that has neither a database nor a backup.

    A project with only backups is accepted, so that opening it offers to restore one.
    """
    if not describe_restore(directory):
        settings.require_recent_project_exists(directory)


def _get_initial_tab(project: Project) -> str:
    """Return the name of the tab to show when `project` opens.

    This is the last used tab, or "Review" if none is saved. Without images, it is "Capture", unless the last
    used tab is "Detect", which needs none.
    """
    tab = settings.get_project_setting(project.directory, "tab")
    if not project.has_images() and tab != "Detect":
        return "Capture"
    return tab if tab in TAB_NAMES else "Review"


def run_window(project_directory: Path | None) -> None:
    qInstallMessageHandler(_exit_if_fatal)
    application = QApplication(sys.argv[:1])
    qInstallMessageHandler(None)
    application.setApplicationName("SimD3 Studio")
    application.setStyle("Fusion")  # the only style that follows the palette on every platform
    apply_theme(get_theme())
    application.setWindowIcon(QIcon(str(get_resource("icons", "studio.svg"))))
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    controller = WindowController(project_directory)
    # Imported modules are never freed. Unless frozen, they make each full collection block for 60 ms.
    controller.window.tabs.tab_created.connect(lambda _: gc.freeze())

    def handle_exception(_: type[BaseException], error: BaseException, __: object) -> None:
        traceback.print_exception(error)
        if not isinstance(application.activeModalWidget(), QMessageBox):  # show one error at a time
            _show_diagnosed_error(controller.window, error)

    sys.excepthook = handle_exception
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # every edit is already stored
    application.exec()
    for window in application.topLevelWidgets():  # a replaced window may still have threads
        window.close()


def _show_diagnosed_error(window: MainWindow, error: BaseException) -> None:
    """Check on a thread whether corrupt JSON in the database caused `error`, then show the error."""
    if not isinstance(error, Exception) or not isValid(window):
        show_error(None, error)
    elif not window.findChild(BackgroundTask, _DIAGNOSIS_TASK_NAME):
        task = BackgroundTask(window, lambda _: diagnose_error(window.project.directory, error))
        task.setObjectName(_DIAGNOSIS_TASK_NAME)
        task.succeeded.connect(window.show_project_error)
        task.start()


def _exit_if_fatal(message_type: QtMsgType, *_: object) -> None:
    if message_type == QtMsgType.QtFatalMsg:  # Qt would abort with a long message about platform plugins
        print("The window cannot open on this display. `simd3 doctor` says what is missing.", file=sys.stderr)
        os._exit(1)


def describe_display(_: ParentConnection) -> str:
    return f"Qt {qVersion()} on {QApplication([]).platformName()}"
