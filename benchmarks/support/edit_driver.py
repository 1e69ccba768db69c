"""Edits by keyboard until it is killed. After each paint it prints the canvas's state as a JSON line."""

import json
import random
import sys
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from benchmarks.support.qt_automation import add_paint_hook, press_key, run_in_window, wait_until
from studio.dataset.database.journal_format import encode_state
from studio.ui.review.views.canvas import Canvas

if TYPE_CHECKING:
    from studio.ui.window import MainWindow

Key = Qt.Key
EDIT_KEYS = [Key[f"Key_{name}"] for name in ("Left", "Right", "Up", "Down", "1", "2", "I", "M")]


def print_canvas_state(canvas: Canvas) -> None:
    if type(canvas) is Canvas and (image := canvas.image):
        box_states = {box.id: encode_state(box) for box in canvas.boxes}
        print(json.dumps([image.id, image.status, box_states]), flush=True)


def edit_until_killed(window: "MainWindow") -> None:
    wait_until(lambda: window.review_tab.canvas.image)
    while True:
        status_key = random.choice([Key.Key_Space, Key.Key_X])
        for key in (Key.Key_E, *random.choices(EDIT_KEYS, k=5), Key.Key_U, Key.Key_C, Key.Key_A, status_key):
            press_key(key)
            QApplication.processEvents()
        if window.review_tab.image_cursor.position + 1 == len(window.review_tab.image_cursor.image_ids):
            press_key(Key.Key_Home)


if __name__ == "__main__":
    add_paint_hook(Canvas, print_canvas_state)
    run_in_window(sys.argv[1], edit_until_killed)
