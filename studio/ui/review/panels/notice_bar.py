"""The bar above the canvas that shows the current image's review status, name and notice."""

from collections.abc import Mapping
from html import escape

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QAction, QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from studio.review.notices import Notice, NoticeAction
from studio.ui.review.views.overlays import STATUS_COLOURS
from studio.ui.widgets import create_row, create_tool_button


class _NoticeLabel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.status = self.name = self.notice = ""

    def paintEvent(self, event: QPaintEvent) -> None:
        area, vertical_centre = self.rect(), Qt.AlignmentFlag.AlignVCenter
        with QPainter(self) as painter:
            metrics = painter.fontMetrics()
            if self.status:
                status_rect = QRect(0, 4, metrics.horizontalAdvance("MUnreviewedM"), area.height() - 8)
                painter.fillRect(status_rect, QColor(STATUS_COLOURS[self.status]).darker(130))
                painter.setPen(QColor("white"))
                painter.drawText(status_rect, Qt.AlignmentFlag.AlignCenter, self.status.capitalize())
                area.setLeft(status_rect.right() + 10)
            painter.setPen(self.palette().text().color())
            (font := painter.font()).setBold(True)
            painter.setFont(font)
            notice = painter.fontMetrics().elidedText(self.notice, Qt.TextElideMode.ElideRight, area.width())
            painter.drawText(area, vertical_centre | Qt.AlignmentFlag.AlignRight, notice)
            name_width = area.width() - painter.fontMetrics().horizontalAdvance(f"M{notice}")
            painter.setFont(self.font())
            painter.drawText(
                area, vertical_centre, metrics.elidedText(self.name, Qt.TextElideMode.ElideMiddle, name_width)
            )


class NoticeBar(QWidget):
    """A bar that shows an image's review status, name and `Notice`, with the notice's action buttons.

    Its height is fixed, so that the canvas does not move when a notice appears.
    """

    def __init__(self, commands: Mapping[NoticeAction, QAction]) -> None:
        super().__init__()
        self.label = _NoticeLabel()
        self.buttons = {action_name: create_tool_button(command) for action_name, command in commands.items()}
        self.setLayout(layout := create_row(self.label, *self.buttons.values()))
        layout.setContentsMargins(0, 0, 0, 0)
        self.setFixedHeight(2 * self.fontMetrics().height())
        self.show_notice("", "", Notice())

    def show_notice(self, status: str, name: str, notice: Notice) -> None:
        label = self.label
        label.status, label.name, label.notice = status, name, notice.text
        label.setAccessibleName(f"{name} {status} {notice.text}")
        label.setToolTip(f"<p>{escape(name)}</p><p>{escape(notice.text)}</p>" * bool(name))  # if elided
        label.update()
        for action_name, button in self.buttons.items():
            button.setVisible(action_name in notice.actions)
            if text := notice.actions.get(action_name):
                key = button.defaultAction().shortcut().toString()
                button.defaultAction().setIconText(f"{text} ({key})" if key else text)
