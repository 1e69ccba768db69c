"""Functions that parse a directory path from a text field and open a directory in the file manager."""

from os.path import expanduser
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QLineEdit


def parse_directory_field(field: QLineEdit, base_directory: Path) -> Path:
    """Return the path typed in `field`, or its placeholder text if `field` is empty.

    A leading `~` is expanded, and a relative path is joined to `base_directory`.
    """
    text = field.text().strip() or field.placeholderText()
    return base_directory / expanduser(text)  # noqa: PTH111, since pathlib fails on a name such as ~old


def open_directory(directory: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(directory))
