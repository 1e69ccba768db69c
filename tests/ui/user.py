from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialogButtonBox, QInputDialog, QMessageBox, QToolButton

TIMEOUT_MS = 90_000


def find_button(message_box, text):
    return next(button for button in message_box.buttons() if button.text().replace("&", "") == text)


class User:
    """A simulated user that sends mouse and keyboard events to the main window."""

    def __init__(self, qtbot, window):
        self.qtbot, self.window = qtbot, window

    def wait_until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def wait_for_jobs(self):
        self.wait_until(lambda: not self.window.tasks.running_tasks)

    def click(self, target, position=None):
        """Click `target`, which is a widget or an action that has a tool button."""
        buttons = [
            button for button in self.window.findChildren(QToolButton) if button.defaultAction() is target
        ]
        widget = buttons[0] if buttons else target
        self.wait_until(lambda: widget.isVisible() and widget.isEnabled())
        is_in_dialog = widget.window() is not self.window
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, pos=position or widget.rect().center())
        if is_in_dialog and not QApplication.activeModalWidget() and self.window.isVisible():
            # Without a window manager, the keyboard focus does not return to the window by itself.
            with self.qtbot.waitActive(self.window):
                self.window.activateWindow()

    def select_tab(self, tab):
        tab_bar = self.window.tabs.tabBar()
        self.click(tab_bar, tab_bar.tabRect(self.window.tabs.indexOf(tab)).center())
        if tab is self.window.review_tab and self.window.project.has_images():
            self.wait_until(lambda: tab.canvas.image)

    def press_key(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(QApplication.focusWidget() or self.window, key, modifier)

    def drag(self, widget, start, end):
        self.qtbot.mousePress(widget, Qt.MouseButton.LeftButton, pos=start.toPoint())
        for point in ((start + end) / 2, end):
            self.qtbot.mouseMove(widget, point.toPoint())
        self.qtbot.mouseRelease(widget, Qt.MouseButton.LeftButton, pos=end.toPoint())

    def enter_name(self, name):
        """Enter `name` in the open name prompt, and accept it."""
        [dialog] = (dialog for dialog in self.window.findChildren(QInputDialog) if dialog.isVisible())
        dialog.setTextValue(name)
        self.click(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok))

    def answer_message_box(self, button_text):
        """Wait for a message box, click its `button_text` button, and return the message text."""

        def list_visible_boxes():
            return [box for box in self.window.findChildren(QMessageBox) if box.isVisible()]

        self.wait_until(list_visible_boxes)
        box, text = list_visible_boxes()[0], list_visible_boxes()[0].text()
        self.click(find_button(box, button_text))
        return text
