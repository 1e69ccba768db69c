"""The main window, which assembles the tabs and menus for one project."""

import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QMenu, QVBoxLayout, QWidget

from studio import __version__
from studio.dataset.database.project import DATABASE_NAME, Project
from studio.dataset.database.selection import Selection
from studio.errors import describe_error, is_database_damage
from studio.ui import settings
from studio.ui.backups import AutomaticBackups, show_error_with_restore
from studio.ui.file_menu import FileMenu
from studio.ui.help.guide import GuideBar
from studio.ui.messages import request_confirmation, show_information
from studio.ui.tab import Tab
from studio.ui.tabs import TAB_NAMES, LazyTabWidget
from studio.ui.tasks import BackgroundTask, TaskBar
from studio.ui.theme import create_theme_menu
from studio.ui.widgets import create_action

if TYPE_CHECKING:
    from studio.capture.live.session import LiveSession
    from studio.evaluation.metrics.errors import DetectionError
    from studio.ui.capture.tab import CaptureTab
    from studio.ui.dataset.tab import DatasetTab
    from studio.ui.detect.tab import DetectTab
    from studio.ui.review.tab import ReviewTab
    from studio.ui.train.tab import TrainTab

MENU_TITLES = ("&Edit", "&View", "&Capture", "&Review", "&Train", "&Detect", "&Help")
MANUAL_PAGES = ("capturing", "reviewing", "datasets", "training", "detecting")  # by tab index
REVISION_POLL_INTERVAL_MS = 300
SHUTDOWN_POLL_INTERVAL_MS = 50
STATUS_MESSAGE_TIMEOUT_MS = 15_000


class MainWindow(QMainWindow):
    """The window of one project. It takes ownership of `project` and closes it."""

    project_requested = Signal(object, bool)  # the project directory, and whether to create it
    restore_requested = Signal(object)  # a backup's path, or None for the newest valid backup

    def __init__(
        self, project: Project, session: "LiveSession | None" = None, initial_tab: str = "Capture"
    ) -> None:
        super().__init__()
        self.project, self._session, self._closed = project, session, False
        self.setWindowTitle(f"{project.directory.name}{' (read-only)' * project.read_only} – SimD3 Studio")
        self.setAcceptDrops(True)
        self.tasks = TaskBar(project.directory)
        self.tasks.message_posted.connect(
            lambda text: self.statusBar().showMessage(text, STATUS_MESSAGE_TIMEOUT_MS)
        )
        self.statusBar().addPermanentWidget(self.tasks)
        self.tasks.message_posted.emit(f"Project folder: {project.directory}")

        factories = (
            self._create_capture_tab,
            self._create_review_tab,
            self._create_dataset_tab,
            self._create_train_tab,
            self._create_detect_tab,
        )
        self.tabs = LazyTabWidget(dict(zip(TAB_NAMES, factories, strict=True)))
        self.tabs.tab_created.connect(self._connect_tab)
        self.guide = GuideBar()
        layout = QVBoxLayout(central_widget := QWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.guide)
        layout.addWidget(self.tabs, 1)
        self.setCentralWidget(central_widget)
        self._add_menus()
        self.tabs.show_initial_tab(initial_tab)
        self.tabs.currentChanged.connect(self._handle_tab_change)
        self.guide.tab_requested.connect(self.tabs.setCurrentIndex)
        self.guide.manual_requested.connect(self.show_manual)
        self._handle_tab_change()

        self._revision = project.get_revision()
        self._revision_timer = QTimer(self, interval=REVISION_POLL_INTERVAL_MS)
        self._revision_timer.timeout.connect(self._poll_revision)
        self._revision_timer.start()
        self.resize(self.screen().availableSize() * 0.92)
        if isinstance(geometry := settings.get_settings().value("geometry"), QByteArray):
            self.restoreGeometry(geometry)
        settings.add_recent_project(project.directory)
        self.backups = AutomaticBackups(self, project.directory)
        self.backups.failed.connect(self._report_backup_failure)
        self.backups.start()

    @property
    def capture_tab(self) -> "CaptureTab":
        return self.tabs.get_tab("Capture")

    @property
    def review_tab(self) -> "ReviewTab":
        return self.tabs.get_tab("Review")

    @property
    def dataset_tab(self) -> "DatasetTab":
        return self.tabs.get_tab("Dataset")

    @property
    def train_tab(self) -> "TrainTab":
        return self.tabs.get_tab("Train")

    @property
    def detect_tab(self) -> "DetectTab":
        return self.tabs.get_tab("Detect")

    @property
    def all_tabs_created(self) -> bool:
        return len(self.tabs.created_tabs) == len(TAB_NAMES)

    def _add_menus(self) -> None:
        self.file_menu = FileMenu(self, self.project, self.tasks)
        self.file_menu.restore_requested.connect(self.restore_requested)
        self.file_menu.project_requested.connect(self.project_requested)
        self.menuBar().addMenu(self.file_menu)
        self._menus: dict[str, QMenu] = {title: self.menuBar().addMenu(title) for title in MENU_TITLES}
        self._menus["&View"].addActions(
            [
                create_action(
                    self, f"&{name}", partial(self.tabs.setCurrentIndex, index), f"Ctrl+{index + 1}"
                )
                for index, name in enumerate(TAB_NAMES)
            ]
        )
        self._menus["&View"].addSeparator()
        self._menus["&View"].addMenu(create_theme_menu(self))
        self._menus["&Help"].addActions(
            [create_action(self, "&Manual", self.show_manual, "F1"), self.guide.show_action]
        )
        text = f"SimD3 Studio {__version__}\nA studio for drone-or-bird detectors.\nLicence: AGPL-3.0"
        self._about_action = create_action(self, "&About SimD3 Studio", partial(show_information, self, text))
        self._about_action.setMenuRole(QAction.MenuRole.AboutRole)
        self._menus["&Help"].addAction(self._about_action)

    def _populate_menu(self, title: str, action_groups: Sequence[Sequence[QAction]]) -> None:
        for group in action_groups:
            self._menus[title].addActions(group)
            self._menus[title].addSeparator()

    def _create_capture_tab(self, tab_class: "type[CaptureTab]") -> Tab:
        tab = tab_class(self.project, self.tasks, self._session)
        self._populate_menu("&Capture", tab.menu_groups)
        return tab

    def _create_review_tab(self, tab_class: "type[ReviewTab]") -> Tab:
        tab = tab_class(self.project, self.tasks)
        self._populate_menu("&Edit", [[tab.commands.undo, tab.commands.redo]])
        self._populate_menu("&Review", tab.commands.menu_groups)
        self._menus["&Help"].insertAction(self._about_action, tab.commands.shortcuts)
        return tab

    def _create_dataset_tab(self, tab_class: "type[DatasetTab]") -> Tab:
        tab = tab_class(self.project, self.tasks)
        import_export = tab.import_export
        self.file_menu.add_transfer_actions(
            [
                import_export.import_directory_action,
                import_export.import_file_action,
                import_export.export_action,
            ]
        )
        import_export.result_ready.connect(lambda: self.tabs.setCurrentWidget(tab))
        return tab

    def _create_train_tab(self, tab_class: "type[TrainTab]") -> Tab:
        tab = tab_class(self.project, self.tasks)
        self._populate_menu("&Train", tab.menu_groups)
        tab.train_action.triggered.connect(lambda: self.tabs.setCurrentWidget(tab))
        tab.error_activated.connect(self._review_detection_error)
        tab.run_actions.plan_written.connect(lambda name, seed: self.capture_tab.open_plan(name, seed))
        return tab

    def _create_detect_tab(self, tab_class: "type[DetectTab]") -> Tab:
        tab = tab_class(self.project, self.tasks)
        self._populate_menu("&Detect", tab.commands.menu_groups)
        tab.activation_requested.connect(lambda: self.tabs.setCurrentWidget(tab))
        tab.source_bar.source_selected.connect(lambda: self.tabs.setCurrentWidget(tab))
        return tab

    def _connect_tab(self, tab: Tab) -> None:
        tab.review_requested.connect(self._review_selection)
        tab.capture_requested.connect(lambda: self.tabs.setCurrentWidget(self.capture_tab))
        tab.import_requested.connect(lambda: self.dataset_tab.import_export.import_directory_action.trigger())

    def show_manual(self) -> None:
        """Open the manual at the current tab's page."""
        from studio.ui.help.manual_window import ManualWindow  # not needed at startup

        manual_window = self.findChild(ManualWindow) or ManualWindow(self)
        manual_window.show_page(f"docs/{MANUAL_PAGES[self.tabs.currentIndex()]}.md")

    def _handle_tab_change(self) -> None:
        self.guide.show_step(self.tabs.currentIndex())
        settings.set_project_setting(self.project.directory, "tab", TAB_NAMES[self.tabs.currentIndex()])

    def _review_selection(self, selection: Selection) -> None:
        self.tabs.setCurrentWidget(self.review_tab)
        self.review_tab.set_mode("images")
        self.review_tab.filters.set_selection(selection)

    def _review_detection_error(self, error: "DetectionError") -> None:
        self.tabs.setCurrentWidget(self.review_tab)
        self.review_tab.show_detection_error(error)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.setDropAction(Qt.DropAction.CopyAction)  # after a move the source would be deleted
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        """Import the dropped paths, or open the project if the first is its directory or database file."""
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        directory = paths[0].parent if paths[0].name == DATABASE_NAME else paths[0]
        if (directory / DATABASE_NAME).is_file():
            self.project_requested.emit(directory, False)
        else:
            self.dataset_tab.import_export.import_sources(paths)

    def _poll_revision(self) -> None:
        try:
            if (revision := self.project.get_revision()) != self._revision:
                self._revision = revision
                if isinstance(tab := self.tabs.currentWidget(), Tab):
                    tab.refresh()
        except sqlite3.Error as error:
            self._revision_timer.stop()  # otherwise every poll would show the error again
            self.show_project_error(error)

    def show_project_error(self, error: Exception) -> None:
        show_error_with_restore(
            self, error, self.project.directory, partial(self.restore_requested.emit, None)
        )

    def _report_backup_failure(self, error: Exception) -> None:
        if is_database_damage(error):
            self.show_project_error(error)
        else:
            self.tasks.message_posted.emit(
                f"The automatic backup failed. {describe_error(error) or repr(error)}"
            )

    def run_when_idle(self, action_text: str, callback: Callable[[], object]) -> None:
        """Call `callback` once no task is running. If tasks are running, first ask to stop them.

        `action_text` completes the confirmation button's text, as in "Stop and Close".
        """
        if self.tasks.running_tasks:
            question = (
                "Tasks are still running. Stop them? Captured images are kept, and training can be resumed."
            )
            request_confirmation(
                self, question, f"Stop and {action_text}", lambda: self.tasks.stop_all(callback)
            )
        else:
            callback()

    def save_window_geometry(self) -> None:
        settings.get_settings().setValue("geometry", self.saveGeometry())

    def close_asynchronously(self) -> None:
        """Hide the window now and close it once its threads end, without blocking the event loop."""
        self.hide()
        if self._stop_threads():
            QTimer.singleShot(SHUTDOWN_POLL_INTERVAL_MS, self, self.close_asynchronously)
        else:
            self.close()
            self.deleteLater()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.tasks.running_tasks and self.isVisible():
            event.ignore()
            self.run_when_idle("Close", self.close)
        elif not self._closed:
            self._closed = True
            self.save_window_geometry()
            self.hide()
            for task in self._stop_threads():
                task.wait()
                task.blockSignals(True)  # its slots would use the closed project
            for tab in self.tabs.created_tabs.values():
                tab.release_resources()
            self.project.close()

    def _stop_threads(self) -> list[BackgroundTask]:
        """Stop the timers, request every task to stop, and return the tasks that are still alive."""
        for timer in self.findChildren(QTimer):  # a pending timeout could start another task
            timer.stop()
        for task in (tasks := self.findChildren(BackgroundTask)):
            task.job.stop()
        return list(tasks)
