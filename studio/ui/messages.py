"""Message boxes and prompts. None blocks the event loop, so tasks and the preview keep running."""

import traceback
from collections.abc import Callable, Iterable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QInputDialog, QMessageBox, QWidget

from studio.errors import StudioError, describe_error


def create_message_box(parent: QWidget | None, icon: QMessageBox.Icon, text: str) -> QMessageBox:
    message_box = QMessageBox(icon, "SimD3 Studio", text, parent=parent)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    message_box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return message_box


def show_error(parent: QWidget | None, error: BaseException) -> QMessageBox:
    """Show `error` in a message box and return the box. An unexpected error includes its traceback.

    If a message box with the same text is already visible, return that box instead.
    """
    description = describe_error(error)
    text = description or f"Internal error: {error!r}"
    for widget in QApplication.topLevelWidgets():
        if isinstance(widget, QMessageBox) and widget.isVisible() and widget.text() == text:
            return widget  # a damaged database fails many queries with the same error
    message_box = create_message_box(parent, QMessageBox.Icon.Warning, text)
    if description is None or hasattr(error, "__notes__"):
        message_box.setDetailedText("".join(traceback.format_exception(error)))
    message_box.open()
    return message_box


def show_information(parent: QWidget, text: str) -> QMessageBox:
    message_box = create_message_box(parent, QMessageBox.Icon.Information, text)
    message_box.open()
    return message_box


def request_confirmation(
    parent: QWidget, question: str, accept_text: str, on_accept: Callable[[], object]
) -> None:
    """Show `question` with Cancel and an `accept_text` button, which calls `on_accept`."""
    message_box = create_message_box(parent, QMessageBox.Icon.Question, question)
    message_box.addButton(accept_text, QMessageBox.ButtonRole.AcceptRole).clicked.connect(lambda: on_accept())
    message_box.setDefaultButton(message_box.addButton(QMessageBox.StandardButton.Cancel))
    message_box.open()


def prompt_for_name(
    parent: QWidget,
    title: str,
    question: str,
    default_name: str,
    save: Callable[[str], object],
    existing_names: Iterable[str] = (),
) -> None:
    """Prompt for a name and pass it to `save`, asking for confirmation if it is in `existing_names`."""
    names_by_key = {name.casefold(): name for name in existing_names}

    def save_or_show_error(name: str) -> None:
        try:
            save(name)
        except (StudioError, OSError) as error:
            show_error(parent, error)

    def handle_input(text: str) -> None:
        if name := names_by_key.get(text.strip().casefold()):
            request_confirmation(parent, f"Replace {name}?", "Replace", lambda: save_or_show_error(name))
        elif text.strip():
            save_or_show_error(text.strip())

    dialog = QInputDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    dialog.setLabelText(question)
    dialog.setTextValue(default_name)
    dialog.textValueSelected.connect(handle_input)
    dialog.open()
