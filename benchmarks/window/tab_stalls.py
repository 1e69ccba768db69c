"""The longest event loop stall of each action in the Review, Dataset and Train tabs, longest first.

It uses a copy of the project's database, and trains for six seconds if the project has no evaluated run.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QInputDialog, QTabWidget

from benchmarks.support.qt_automation import run_in_window, wait_for_dialog, wait_until
from benchmarks.support.stalls import max_stalls_ms, measure_stall
from studio.dataset.database.connections import copy_database
from studio.dataset.database.selection import Selection
from studio.models.runs import list_runs
from studio.ui.dataset.export_dialog import ExportDialog
from studio.ui.tasks import BackgroundTask

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

JOB_TIMEOUT_S = 60
MAX_REPORT_IMAGE_COUNT = 200  # with more validation images, inference for a report takes too long
SHORTCUTS = {
    "next or previous image": "D D D A End Home",
    "next box, also across images": "Shift+E Shift+E E",
    "nudge": "Right Shift+Down",
    "change a box": "T 2 I I M O",
    "change a track": "Alt+2 Alt+1",
    "undo and redo": "Ctrl+Z Ctrl+Shift+Z",
    "copy and paste": "Ctrl+C C Ctrl+V",
    "add, accept or delete a box": "Shift+W Del Shift+E Return",
    "zoom and brightness": "= F ] B",
    "set an image's status": "Space X 0",
    "open the crops": "G",
    "next page of crops": "D End Home",
    "change a page of crops": "Right Ctrl+A 2 Ctrl+Z Space",
    "show more crops, and change them": "- - Ctrl+A I Ctrl+Z",
    "close the crops": "G",
}


class TabBenchmark:
    def __init__(self, window: "MainWindow") -> None:
        self.window = window

    def measure_action(self, name: str, action: Callable[[], object]) -> None:
        (timer := QTimer(singleShot=True)).timeout.connect(self.stop_jobs)
        timer.start(1000 * JOB_TIMEOUT_S)
        measure_stall(name, action, lambda: not self.window.findChildren(BackgroundTask))
        timer.stop()

    def stop_jobs(self) -> None:
        for task in self.window.tasks.running_tasks:
            task.stop()

    def measure_shortcuts(self, name: str, shortcuts: str) -> None:
        for key in map(QKeySequence, shortcuts.split()):
            self.measure_action(
                name, lambda key=key: QTest.keySequence(QApplication.focusWidget() or self.window, key)
            )

    def measure_dialog(self, name: str, action: QAction) -> None:
        self.measure_action(name, action.trigger)
        self.close_dialogs()

    def close_dialogs(self) -> None:
        for dialog in self.window.findChildren(QDialog):
            dialog.reject()
        self.window.activateWindow()
        wait_until(self.window.isActiveWindow)

    def measure_tab_switch(self, tabs: QTabWidget, index: int) -> None:
        self.measure_action(f"show {tabs.tabText(index)}", lambda: tabs.setCurrentIndex(index))

    def measure_review_tab(self) -> None:
        tab, project = self.window.review_tab, self.window.project
        for name, shortcuts in SHORTCUTS.items():
            self.measure_shortcuts(name, shortcuts)
        for text in ("no such name", "0"):
            self.measure_shortcuts("open Go to", "Ctrl+G")
            (dialog := wait_for_dialog(QInputDialog)).setTextValue(text)
            self.measure_action("go to a name", dialog.accept)
            self.close_dialogs()
        selection = Selection(compositions=("both",), min_size=6)
        self.measure_action("filter", lambda: tab.filters.set_selection(selection))
        self.measure_action("open a filter's list", tab.filters.combo_boxes["compositions"].showPopup)
        tab.filters.combo_boxes["compositions"].hidePopup()
        self.close_dialogs()
        source_name = project.query_value("SELECT name FROM sources ORDER BY id")
        self.measure_action("filter", lambda: tab.filters.set_selection(Selection(sources=(source_name,))))
        self.measure_shortcuts("find label issues and step through them", "Shift+S D J S")
        self.measure_action("filter", tab.filters.clear)
        self.measure_shortcuts("open the history", "Ctrl+Shift+H")
        self.measure_dialog("open the shortcuts", tab.commands.shortcuts)
        self.measure_dialog("open pre-labelling", tab.commands.prelabel)
        self.measure_dialog("open the hand-over", tab.commands.create_handover)
        self.measure_dialog("open the conflicts", tab.commands.conflicts)

    def measure_dataset_tab(self) -> None:
        tab, project = self.window.dataset_tab, self.window.project
        self.measure_tab_switch(self.window.tabs, 2)
        for index in (1, 2, 0):
            self.measure_tab_switch(tab.pages, index)
        image_directory = project.file_of(self.window.review_tab.canvas.image).parent
        source_directory = shutil.copytree(image_directory, project.directory.with_name("to import"))
        self.measure_action("preview an import", lambda: tab.import_export.import_sources([source_directory]))
        self.close_dialogs()
        self.measure_action("open Export", tab.import_export.export_action.trigger)
        (dialog := wait_for_dialog(ExportDialog)).link_checkbox.setChecked(True)
        measure_stall("export", dialog.submit_button.click)
        self.close_dialogs()
        measure_stall("show Review during an export", lambda: self.window.tabs.setCurrentIndex(1))
        for _ in range(10):
            measure_stall("next image during an export", self.window.review_tab.commands.next.trigger)
        self.measure_action("export", self.stop_jobs)

    def measure_train_tab(self) -> None:
        tab, project = self.window.train_tab, self.window.project
        self.measure_tab_switch(self.window.tabs, 3)
        self.measure_dialog("open Options", tab.controls.options_action)
        if not any(run.scores for run in list_runs(project)):
            tab.minutes.setValue(0.1)
            self.measure_action("train", tab.train_action.trigger)
        for index in (1, 3, 0, 2):
            self.measure_tab_switch(tab.pages, index)
        self.measure_action(
            "drag the threshold",
            lambda: tab.error_analysis_page.view.threshold_editor.value_slider.slider.setValue(2),
        )
        if len(project.list_image_ids(Selection(splits=("val",)))) <= MAX_REPORT_IMAGE_COUNT:
            self.measure_dialog("report", tab.run_actions.report_action)


TAB_MEASUREMENTS = {
    "review": TabBenchmark.measure_review_tab,
    "dataset": TabBenchmark.measure_dataset_tab,
    "train": TabBenchmark.measure_train_tab,
}


def copy_project(source_directory: Path, target_directory: Path) -> None:
    """Copy the database and the runs, and link the images."""
    target_directory.mkdir()
    copy_database(source_directory / "project.db", target_directory / "project.db")
    (target_directory / "images").symlink_to((source_directory / "images").resolve())
    if (source_directory / "runs").exists():
        shutil.copytree(source_directory / "runs", target_directory / "runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--tabs", nargs="+", choices=TAB_MEASUREMENTS, default=list(TAB_MEASUREMENTS))
    options, home_directory = parser.parse_args(), tempfile.mkdtemp()

    def measure_tabs(window: "MainWindow") -> None:
        measure_stall(
            "create the other tabs",
            lambda: None,
            lambda: window.all_tabs_created and window.review_tab.canvas.image,
        )
        for tab_name in options.tabs:
            TAB_MEASUREMENTS[tab_name](TabBenchmark(window))
        print(f"{'wall, ms':>10} {'CPU, ms':>8}")
        for name, (wall_ms, cpu_ms) in sorted(max_stalls_ms.items(), key=lambda item: -item[1][1]):
            print(f"{wall_ms:10.0f} {cpu_ms:8.0f}  {name}")
        shutil.rmtree(home_directory)

    copy_project(options.project, project_directory := Path(home_directory, "project"))
    os.environ.update(QT_QPA_PLATFORM="offscreen", HOME=home_directory, XDG_CONFIG_HOME=home_directory)
    run_in_window(project_directory, measure_tabs)
