"""Opening a source in the Detect tab as a user does."""

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

WIDTH, HEIGHT, PASSWORD = 320, 240, "hunter2secret"


def drop_file(widget, path):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(path)])
    arguments = Qt.DropAction.CopyAction, mime_data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(widget, QDragEnterEvent(QPointF(50, 50), *arguments))
    QApplication.sendEvent(widget, QDropEvent(QPointF(50, 50), *arguments))


def enter_source(user, tab, text):
    tab.source_bar.source_edit.clear()
    user.qtbot.keyClicks(tab.source_bar.source_edit, text)
    user.qtbot.keyClick(tab.source_bar.source_edit, Qt.Key.Key_Return)
