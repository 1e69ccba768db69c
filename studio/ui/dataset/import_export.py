"""The window's actions for importing, removing and exporting datasets."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import ExportReport, export_dataset
from studio.dataset.importing.identity import find_previous_source
from studio.dataset.importing.importer import import_scan
from studio.dataset.importing.options import ImportOptions, load_options
from studio.dataset.importing.preview import PreviewImage, select_previews
from studio.dataset.importing.report import ImportReport
from studio.dataset.importing.scan import DatasetScan
from studio.jobs import Job
from studio.ui.dataset.export_dialog import ExportDialog, read_filter_choices
from studio.ui.dataset.import_dialog import ImportDialog
from studio.ui.dataset.result_panel import FollowUpAction
from studio.ui.directories import open_directory
from studio.ui.removal import confirm_source_removal
from studio.ui.scheduling import run_in_background
from studio.ui.tasks import TaskBar
from studio.ui.widgets import create_action


class ImportExportController(QObject):
    result_ready = Signal(str, object)  # a summary, and a `FollowUpAction` or None
    review_requested = Signal(object)

    def __init__(self, parent_widget: QWidget, project: Project, tasks: TaskBar) -> None:
        super().__init__(parent_widget)
        self._parent_widget, self._project, self._tasks = parent_widget, project, tasks
        self._pending_sources: list[Path] = []  # the first is being scanned, previewed or imported
        self.import_directory_action = create_action(
            parent_widget, "&Import Folder…", self._select_directory, "Ctrl+I", button_text="Import folder…"
        )
        self.import_file_action = create_action(
            parent_widget, "Import &Zip or Video…", self._select_files, button_text="Import zip or video…"
        )
        self.export_action = create_action(
            parent_widget, "&Export…", self._open_export_dialog, "Ctrl+Shift+E", button_text="Export…"
        )

    def import_sources(self, sources: list[Path]) -> None:
        """Queue the paths in `sources` to be scanned, previewed and imported, one at a time in order."""
        is_idle = not self._pending_sources
        self._pending_sources += sources
        if is_idle and sources:
            self._scan_next_source()

    def confirm_removal(self, name: str) -> None:
        confirm_source_removal(
            self._parent_widget,
            self._project,
            self._tasks,
            name,
            lambda summary: self.result_ready.emit(summary, None),
        )

    def _select_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self._parent_widget, "Import a Dataset's Folder"):
            self.import_sources([Path(directory)])

    def _select_files(self) -> None:
        paths, _ = QFileDialog.getOpenFileNames(self._parent_widget, "Import Zip Files or Videos")
        self.import_sources([*map(Path, paths)])

    def _scan_next_source(self) -> None:
        source = self._pending_sources[0]

        def scan_source(project: Project, job: Job) -> tuple[DatasetScan, list[PreviewImage], ImportOptions]:
            scan = DatasetScan(source, project.directory, job)
            return (
                scan,
                select_previews(scan),
                load_options(project, find_previous_source(project, scan), scan),
            )

        task = self._tasks.start(scan_source, lambda result: self._open_import_dialog(*result))
        task.aborted.connect(self._pending_sources.clear)

    def _open_import_dialog(
        self, scan: DatasetScan, previews: list[PreviewImage], previous: ImportOptions
    ) -> None:
        classes = list(self._project.classes().values())
        dialog = ImportDialog(self._parent_widget, scan, previews, classes, previous)
        dialog.submitted.connect(lambda options: self._start_import(scan, options))
        # Closing runs as a task, since it deletes the files extracted from a zip archive.
        dialog.rejected.connect(
            lambda: self._tasks.start(lambda *_: scan.close(), lambda _: None, self._advance_queue)
        )
        dialog.open()

    def _start_import(self, scan: DatasetScan, options: ImportOptions) -> None:
        def run_import(project: Project, job: Job) -> ImportReport:
            with scan:
                return import_scan(project, scan, options, job)

        def emit_result(report: ImportReport) -> None:
            selection = Selection(sources=(report.source,))
            self.result_ready.emit(
                report.summary, FollowUpAction("Review it", partial(self.review_requested.emit, selection))
            )

        task = self._tasks.start(run_import, emit_result)
        task.succeeded.connect(self._advance_queue)
        task.aborted.connect(self._pending_sources.clear)

    def _advance_queue(self) -> None:
        del self._pending_sources[0]
        if self._pending_sources:
            self._scan_next_source()

    def _open_export_dialog(self) -> None:
        def open_dialog(choices: dict[str, list[str]]) -> None:
            dialog = ExportDialog(self._parent_widget, self._project, choices)
            dialog.submitted.connect(self._start_export)
            dialog.open()

        run_in_background(self._parent_widget, self._project.directory, read_filter_choices, open_dialog)

    def _start_export(self, directory: Path, options: ExportOptions) -> None:
        def emit_result(report: ExportReport) -> None:
            self.result_ready.emit(
                report.summary, FollowUpAction("Open its folder", partial(open_directory, report.folder))
            )

        self._tasks.start(lambda project, job: export_dataset(project, directory, options, job), emit_result)
