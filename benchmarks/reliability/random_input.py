"""Sends seeded random clicks and keys to the window, and reports exceptions, hangs and unescaped markup.

It writes only in a temporary directory, connects only to its own AirSim stand-in, and opens no URL.
Run it without a network:

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks reliability.random_input'
"""

import argparse
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtGui import QAction, QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QDialog,
    QFileDialog,
    QLabel,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QWidget,
)
from shiboken6 import isValid

from benchmarks.support.qt_automation import find_visible_window, wait_seconds, wait_until
from benchmarks.support.stress_environment import (
    MARKUP,
    SPECIAL_NAMES,
    record_fault,
    reset_watchdog,
    set_up_environment,
    verify_and_exit,
)
from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.settings import format_settings
from studio.capture.plans.plan_file import load_plan
from studio.ui.application import WindowController
from studio.ui.settings import get_settings
from studio.ui.window import MainWindow
from tests.standin.server import FakeAirSimServer

INPUT_INTERVAL_MS, JOB_TIMEOUT_S = 15, 12
Button, Key, Modifier = Qt.MouseButton, Qt.Key, Qt.KeyboardModifier
KEYS = [Key(code) for code in (*range(Key.Key_0, Key.Key_9), *range(Key.Key_A, Key.Key_Z + 1))]
KEYS += [Key[f"Key_{name}"] for name in ("Left", "Right", "Up", "Down", "Home", "End", "PageUp", "PageDown")]
KEYS += 2 * [Key[f"Key_{name}"] for name in ("Return", "Space", "Escape", "Tab", "Delete", "Backspace")]
MODIFIERS = 5 * [Modifier.NoModifier] + [Modifier.ControlModifier, Modifier.ShiftModifier]
ADDRESS_FIELDS = ("Host", "Port", "Ray cluster")
INPUT_WEIGHTS = {
    "click": 10,
    "double": 1,
    "right": 1,
    "drag": 3,
    "wheel": 1,
    "key": 8,
    "type": 1,
    "command": 2,
}


def restrict_to_directory(sandbox_directory: Path, rng: random.Random) -> None:
    """Stub the file dialogs and URL opening, and deny writes outside `sandbox_directory`."""

    def sample_path(*_: object, **__: object) -> str:
        existing_paths = sorted([*sandbox_directory.glob("*"), *sandbox_directory.glob("*/*")])
        new_path = sandbox_directory / f"{rng.choice(SPECIAL_NAMES)} {rng.randrange(99)}"
        markup_paths = sorted(sandbox_directory.glob(f"*{MARKUP}*"))
        return str(rng.choice(["", new_path, rng.choice(existing_paths), *markup_paths]))

    def deny_external_write(event: str, arguments: tuple) -> None:
        is_write = event in ("os.mkdir", "os.rename") or (event == "open" and arguments[2] & os.O_CREAT)
        if not is_write or isinstance(arguments[0], int):  # an int is an open file descriptor
            return
        if not Path(os.fsdecode(arguments[event == "os.rename"])).resolve().is_relative_to(sandbox_directory):
            raise PermissionError(13, "Outside the temporary directory", str(arguments[0]))

    QFileDialog.getExistingDirectory = sample_path
    QFileDialog.getOpenFileName = QFileDialog.getSaveFileName = lambda *_, **__: (sample_path(), "")
    QFileDialog.getOpenFileNames = lambda *_, **__: ([*filter(None, [sample_path()])], "")
    QDesktopServices.openUrl = lambda _: True
    sys.addaudithook(deny_external_write)


def disable_network_controls(widget: QWidget) -> None:
    if widget.accessibleName() in ADDRESS_FIELDS:
        widget.setReadOnly(True)
    if isinstance(widget, QAbstractButton) and widget.text() == "Download":
        widget.setEnabled(False)


def check_markup_is_escaped(widget: QWidget) -> None:
    is_rich_text = isinstance(widget, QLabel) and widget.textFormat() != Qt.TextFormat.PlainText
    if MARKUP in widget.toolTip() + (widget.text() if is_rich_text else ""):
        record_fault(f"a name is shown as markup by a {type(widget).__name__} in {widget.parent()}")


def sample_point(widget: QWidget, rng: random.Random) -> QPoint:
    point = QPoint(rng.randrange(widget.width() or 1), rng.randrange(widget.height() or 1))
    return widget.mapTo(widget.window(), point)


def list_enabled_actions(menu: QWidget) -> list[QAction]:
    groups = (list_enabled_actions(action.menu()) if action.menu() else [action] for action in menu.actions())
    return [action for group in groups for action in group if action.text() and action.isEnabled()]


def send_input(top_level: QWidget, input_type: str, rng: random.Random) -> None:
    children = top_level.findChildren(QWidget)
    visible_widgets = [
        top_level,
        *(child for child in children if child.isVisible() and child.window() is top_level),
    ]
    for widget in visible_widgets:
        disable_network_controls(widget)
        check_markup_is_escaped(widget)
    leaves = [widget for widget in visible_widgets if widget.isEnabled() and not widget.findChild(QWidget)]
    fields = [widget for widget in visible_widgets if isinstance(widget, QLineEdit | QPlainTextEdit)]
    buttons = [widget for widget in visible_widgets if isinstance(widget, QAbstractButton)]
    target, handle, modifier = (
        rng.choice(leaves or [top_level]),
        top_level.windowHandle(),
        rng.choice(MODIFIERS),
    )
    if input_type in ("click", "right"):
        button = Button.LeftButton if input_type == "click" else Button.RightButton
        QTest.mouseClick(handle, button, modifier, sample_point(target, rng))
    elif input_type == "double":
        QTest.mouseDClick(handle, Button.LeftButton, modifier, sample_point(target, rng))
    elif input_type == "drag":
        target = max(rng.choices(leaves or [top_level], k=8), key=lambda leaf: leaf.width() * leaf.height())
        start, end = sample_point(target, rng), sample_point(target, rng)
        QTest.mousePress(handle, Button.LeftButton, modifier, start)
        if isValid(handle):
            QTest.mouseMove(handle, end)
        if isValid(handle):
            QTest.mouseRelease(handle, Button.LeftButton, modifier, end)
    elif input_type == "wheel":
        QTest.wheelEvent(handle, sample_point(target, rng), QPoint(0, rng.choice([-360, 120])))
    elif input_type == "key":
        QTest.keyClick(handle, rng.choice(KEYS), modifier)
    elif input_type == "type" and fields:
        if (field := rng.choice(fields)).isEnabled() and not field.isReadOnly():
            (field.insert if isinstance(field, QLineEdit) else field.insertPlainText)(
                rng.choice(SPECIAL_NAMES)
            )
    elif isinstance(top_level, MainWindow):
        if rng.random() < 0.15:
            top_level.tabs.setCurrentIndex(rng.randrange(4))
        rng.choice(list_enabled_actions(top_level.menuBar())).trigger()
    elif isinstance(top_level, QDialog) and buttons:
        rng.choice(buttons).click()


class InputFuzzer:
    """Sends one input every `INPUT_INTERVAL_MS`, and reopens the project whenever the window closes."""

    def __init__(self, project_directory: Path, duration_s: float, rng: random.Random) -> None:
        self.input_counts = Counter[str]()
        self.covered_names: set[str] = set()  # of job stages and top-level widget classes
        self._project_directory, self._rng = project_directory, rng
        self._deadline = time.monotonic() + duration_s
        self._applications: list[WindowController] = []  # references that prevent garbage collection
        self._nesting_depth = 0

    def run_step(self) -> None:
        if time.monotonic() > self._deadline:
            return
        # Scheduled first, because a menu can run a nested event loop.
        QTimer.singleShot(INPUT_INTERVAL_MS, self.run_step)
        if self._nesting_depth > bool(QApplication.activePopupWidget()):
            return
        self._nesting_depth += 1
        try:
            self._send_next_input()
        finally:
            self._nesting_depth -= 1

    def _send_next_input(self) -> None:
        reset_watchdog()
        if not (window := find_visible_window()):
            self.input_counts["restart"] += 1
            self._applications.append(WindowController(self._project_directory))
            return
        for task in window.tasks.running_tasks:
            self.covered_names.add(task.progress.stage.split()[0])
            if time.monotonic() > task.__dict__.setdefault(
                "fuzzer_deadline", time.monotonic() + JOB_TIMEOUT_S
            ):
                task.stop()
        dialogs = [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]
        popup = QApplication.activePopupWidget()
        top_level = popup or QApplication.activeModalWidget() or self._rng.choice([window, *dialogs])
        self.covered_names.add(type(top_level).__name__)
        if not (isinstance(top_level, QMenu) or popup or top_level.isActiveWindow()):
            top_level.activateWindow()
        [input_type] = self._rng.choices(list(INPUT_WEIGHTS), list(INPUT_WEIGHTS.values()))
        self.input_counts[input_type] += 1
        send_input(top_level, input_type, self._rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if set(psutil.net_if_addrs()) != {"lo"}:
        parser.error("a network interface other than lo exists. Run it under `unshare -rn`.")
    project_directory, rng = set_up_environment(), random.Random(options.seed)
    server = FakeAirSimServer(
        "airsim", format_settings(DIALECTS["airsim"], load_plan("small", project_directory).rig)
    )
    get_settings().setValue("airsim/port", server.port)
    restrict_to_directory(project_directory.parent, rng)
    fuzzer = InputFuzzer(project_directory, 60 * options.minutes, rng)
    QTimer.singleShot(0, fuzzer.run_step)
    wait_seconds(60 * options.minutes + 1)
    reset_watchdog()
    if window := find_visible_window():
        window.tasks.stop_all(window.close)
        wait_until(lambda: not window.isVisible())
    print(f"{fuzzer.input_counts.total():,} inputs: {dict(fuzzer.input_counts)}")
    print(f"covered: {', '.join(sorted(fuzzer.covered_names))}")
    verify_and_exit(project_directory.parent)
