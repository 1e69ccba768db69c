"""Starts the studio as `simd3 PROJECT` does, and operates its window from a script."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QAbstractEventDispatcher, QEventLoop, QObject, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMainWindow, QWidget

from studio.cli.main import main

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

WidgetT = TypeVar("WidgetT", bound=QWidget)


def add_paint_hook(widget_class: type[WidgetT], callback: Callable[[WidgetT], object]) -> None:
    """Call `callback` with the widget after each paint event of `widget_class`."""
    original_paint_event = widget_class.paintEvent

    def paint_and_notify(widget: WidgetT, event: object) -> None:
        original_paint_event(widget, event)
        callback(widget)

    widget_class.paintEvent = paint_and_notify


def wait_until(condition: Callable[[], object]) -> None:
    """Run an event loop until `condition` is true. Polling would take CPU time from the awaited threads."""
    loop, dispatcher = QEventLoop(), QAbstractEventDispatcher.instance()
    connection = dispatcher.aboutToBlock.connect(lambda: condition() and loop.quit())
    loop.exec()
    QObject.disconnect(connection)


def wait_seconds(seconds: float) -> None:
    (timer := QTimer(singleShot=True)).start(round(1000 * seconds))
    wait_until(lambda: not timer.isActive())


def press_key(key: Qt.Key) -> None:
    QTest.keyClick(QApplication.focusWidget(), key)


def wait_for_dialog(dialog_class: type[WidgetT]) -> WidgetT:
    """Return the active modal widget, once it is an instance of `dialog_class`."""
    while not isinstance(dialog := QApplication.activeModalWidget(), dialog_class):
        wait_until(lambda: isinstance(QApplication.activeModalWidget(), dialog_class))
    return dialog


def find_visible_window() -> "MainWindow | None":
    windows = (widget for widget in QApplication.topLevelWidgets() if isinstance(widget, QMainWindow))
    return next((window for window in windows if window.isVisible()), None)


def run_in_window(project_directory: str | Path, script: Callable[["MainWindow"], object]) -> None:
    """Open the project at 1920×1080, call `script` in place of the main event loop, and exit the process."""

    def run_script(*_: object) -> None:
        window = find_visible_window()
        window.resize(1920, 1080)
        window.activateWindow()
        script(window)
        sys.stdout.flush()
        os._exit(0)

    QApplication.exec = run_script
    main([str(project_directory)])
