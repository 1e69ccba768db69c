"""Operates the menus and the Capture tab, and prints start-up times and stalls as JSON."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QComboBox, QDialog, QMessageBox

from benchmarks.support.qt_automation import find_visible_window, run_in_window, wait_for_dialog, wait_seconds
from benchmarks.support.stalls import SETTLING_TIME_S, max_stalls_ms, measure_stall

if TYPE_CHECKING:
    from studio.ui.capture.tab import CaptureTab
    from studio.ui.window import MainWindow


def select_item(combo_box: QComboBox, text: str) -> None:
    combo_box.setCurrentText(text)
    combo_box.textActivated.emit(text)


def confirm_dialog() -> None:
    dialog = wait_for_dialog(QMessageBox)
    next(button for button in dialog.buttons() if button is not dialog.defaultButton()).click()


def measure_scene_controls(tab: "CaptureTab") -> None:
    def is_painted() -> bool:
        return tab.views.frame and tab.views.frame.scenario == tab.session.scenario

    measure_stall("first preview", lambda: None, lambda: is_painted() and tab.session.overview)
    measure_stall("change the environment", lambda: select_item(tab.site.environment, "Downtown"), is_painted)
    for panel in (tab.site, tab.conditions, tab.flights):
        for slider in [control.slider for control in panel.sliders.values()][:2]:
            measure_stall(
                "move a slider", lambda slider=slider: slider.setValue(slider.value() + 5), is_painted
            )
    for button in tab.flights.add_buttons.values():
        measure_stall("add an actor", button.click, is_painted)
    measure_stall("change a path", lambda: select_item(tab.flights.path_kind_combo, "waypoints"), is_painted)
    measure_stall("remove an actor", tab.flights.remove_button.click, is_painted)
    for action in (tab.show_masks_action, tab.show_strip_action) * 2:
        measure_stall("toggle masks or the strip", action.trigger)
    for button in (tab.simulator.cameras_button, tab.simulator.add_asset_button, tab.presets.save_button):
        measure_stall("open a small dialog", button.click)
        wait_for_dialog(QDialog).reject()


def measure_capture_controls(window: "MainWindow") -> None:
    # Not at module level, where they would count towards the time of the first paint.
    from studio.ui.capture.plan_dialog import PlanDialog
    from studio.ui.capture.recordings_dialog import RecordingsDialog

    tab = window.capture_tab

    def is_idle() -> bool:
        return not window.tasks.running_tasks

    measure_stall(
        "start a recording", tab.recorder.record_action.trigger, lambda: tab.session.recording.image_count
    )
    measure_stall("stop a recording", tab.recorder.record_action.trigger, is_idle)
    measure_stall(
        "discard a recording", lambda: (tab.recorder.discard_action.trigger(), confirm_dialog()), is_idle
    )
    measure_stall("open Run plan", tab.run_plan_action.trigger)
    plan_dialog = wait_for_dialog(PlanDialog)
    for name in ("simd3", "demo"):
        measure_stall("select a plan", lambda name=name: plan_dialog.plan_combo.setCurrentText(name))
        measure_stall("edit a plan", plan_dialog.form.fields["rig.tilt_deg"].spin_boxes[0].stepUp)
    plan_dialog.image_count.setValue(12)
    measure_stall("run a plan", plan_dialog.submit_button.click, is_idle)
    measure_stall(
        "list the campaigns",
        tab.recordings_action.trigger,
        lambda: (dialog := window.findChild(RecordingsDialog)) and dialog.table.get_rows(),
    )
    recordings_dialog = wait_for_dialog(RecordingsDialog)
    remove_button = recordings_dialog.remove_button
    measure_stall("remove a campaign", lambda: (remove_button.click(), confirm_dialog()), is_idle)
    recordings_dialog.close()


def measure_window(window: "MainWindow") -> None:
    window.repaint()
    metrics = {"first paint": time.time(), "first paint, CPU": time.process_time()}
    wait_seconds(0)
    measure_stall("create the other tabs", lambda: None, lambda: window.all_tabs_created)
    metrics["every tab ready"] = time.time() - SETTLING_TIME_S
    if "--start-only" not in sys.argv:
        for index in (1, 2, 3, 0):
            measure_stall(
                f"show {window.tabs.tabText(index)}", lambda index=index: window.tabs.setCurrentIndex(index)
            )
        measure_scene_controls(window.capture_tab)
        measure_capture_controls(window)
        measure_stall("resize the window", lambda: window.resize(1366, 700))
        with tempfile.TemporaryDirectory() as project_directory:
            measure_stall(
                "open another project",
                lambda: window.project_requested.emit(Path(project_directory), True),
                lambda: find_visible_window() is not window and find_visible_window().all_tabs_created,
            )
    print(json.dumps({**metrics, "stalls": max_stalls_ms}))


if __name__ == "__main__":
    run_in_window(sys.argv[1], measure_window)
