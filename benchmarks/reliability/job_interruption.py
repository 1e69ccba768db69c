"""Closes the window or switches projects during each type of job, and verifies that no image is lost."""

import argparse
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QApplication, QFileDialog, QPushButton

from benchmarks.support.qt_automation import find_visible_window, wait_for_dialog, wait_seconds, wait_until
from benchmarks.support.stress_environment import (
    record_fault,
    reset_watchdog,
    set_up_environment,
    verify_and_exit,
)
from studio.dataset.database.project import Project
from studio.ui.application import WindowController
from studio.ui.widgets import Dialog
from studio.ui.window import MainWindow

deleted_files: dict[Path, bytes] = {}


def open_and_submit_dialog(open_dialog: Callable[[], object]) -> None:
    open_dialog()
    submit_button = wait_for_dialog(Dialog).submit_button
    wait_until(submit_button.isEnabled)
    submit_button.click()


def trigger_file_action(window: MainWindow, text: str) -> None:
    next(action for action in window.file_menu.actions() if text in action.text()).trigger()


def start_capture(window: MainWindow) -> None:
    initial_count = len(window.project.list_image_ids())
    open_and_submit_dialog(lambda: window.capture_tab.open_plan("small", seed=initial_count))
    wait_until(lambda: len(window.project.list_image_ids()) > initial_count)


def start_recording(window: MainWindow) -> None:
    window.tabs.setCurrentWidget(window.capture_tab)
    window.capture_tab.recorder.record_action.trigger()
    wait_until(lambda: window.capture_tab.session.recording.image_count)


def start_scan(window: MainWindow) -> None:
    window.dataset_tab.import_export.import_sources(list(window.project.directory.parent.glob("*=set")))


def start_repair(window: MainWindow) -> None:
    """An interrupted repair can leave the file missing, so its content is kept in `deleted_files`."""
    image_path = window.project.file_of(window.project.images()[0])
    deleted_files[image_path] = image_path.read_bytes()
    image_path.unlink()
    trigger_file_action(window, "Repair")
    wait_seconds(0.5)


def start_training(window: MainWindow) -> None:
    window.train_tab.train_action.trigger()
    wait_until(lambda: any(task.progress.stage == "Training" for task in window.tasks.running_tasks))


def start_evaluation(window: MainWindow) -> None:
    window.tabs.setCurrentWidget(window.train_tab)
    wait_until(window.train_tab.run_actions.evaluate_action.isEnabled)
    window.train_tab.run_actions.evaluate_action.trigger()
    wait_seconds(1)


JOB_STARTERS = {
    "capture": start_capture,
    "recording": start_recording,
    "scan": start_scan,
    "import": lambda window: open_and_submit_dialog(lambda: start_scan(window)),
    "export": lambda window: open_and_submit_dialog(window.dataset_tab.import_export.export_action.trigger),
    "label-issues": lambda window: window.review_tab.find_label_issues(),
    "backup": lambda window: trigger_file_action(window, "Back Up"),
    "repair": start_repair,
    "train": start_training,
    "evaluate": start_evaluation,
}


def confirm_close(window: MainWindow) -> bool:
    """Confirm any prompt to stop the jobs. Return whether `window` is closed."""
    if find_visible_window() is not window:
        return True
    for button in window.findChildren(QPushButton):
        if button.isVisible() and button.text().startswith("Stop and"):
            button.click()
    return find_visible_window() is not window


def interrupt_job(project_directory: Path, job_name: str, interruption: str) -> None:
    reset_watchdog()
    application = WindowController(project_directory)
    JOB_STARTERS[job_name](window := application.window)
    image_ids, task_count = set(window.project.list_image_ids()), len(window.tasks.running_tasks)
    start_time = time.monotonic()
    if interruption == "close":
        window.close()
    else:
        application.open_project(project_directory.with_name("other"), True)
    wait_until(lambda: confirm_close(window))
    elapsed_s = time.monotonic() - start_time
    print(f"{job_name}, {interruption}: {task_count} running; closed after {elapsed_s:.1f} s", flush=True)
    wait_seconds(0.3)
    QApplication.closeAllWindows()
    for path, content in deleted_files.items():
        path.write_bytes(content)
    with Project(project_directory) as project:
        if image_ids - set(project.list_image_ids()):
            record_fault(f"images were lost by {job_name}, {interruption}")
    shutil.rmtree(project_directory / "exports", ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default, all of: {', '.join(JOB_STARTERS)}")
    options = parser.parse_args()
    project_directory = set_up_environment()
    QFileDialog.getExistingDirectory = lambda *_: str(project_directory.parent / "export")
    for job_name in options.jobs or JOB_STARTERS:
        for interruption in ("close", "switch"):
            interrupt_job(project_directory, job_name, interruption)
    verify_and_exit(project_directory.parent)
