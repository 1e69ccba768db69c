"""The summary of the last import, export, move or removal, with a follow-up action."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtWidgets import QPlainTextEdit, QVBoxLayout, QWidget

from studio.ui.widgets import create_push_button, create_row

VISIBLE_LINE_COUNT = 4


@dataclass(frozen=True)
class FollowUpAction:
    text: str
    callback: Callable[[], object]


class ResultPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._follow_up: FollowUpAction | None = None
        self.summary = QPlainTextEdit(readOnly=True)
        self.summary.setFixedHeight((VISIBLE_LINE_COUNT + 1) * self.fontMetrics().lineSpacing())
        self.follow_up_button = create_push_button("", lambda: self._follow_up and self._follow_up.callback())
        buttons = QVBoxLayout()
        buttons.addWidget(self.follow_up_button)
        buttons.addWidget(create_push_button("Dismiss", self.hide))
        buttons.addStretch()
        self.setLayout(layout := create_row(self.summary, buttons))
        layout.setContentsMargins(0, 0, 0, 0)
        self.hide()

    def show_result(self, summary: str, follow_up: FollowUpAction | None) -> None:
        self._follow_up = follow_up
        self.summary.setPlainText(summary)
        self.follow_up_button.setText(follow_up.text if follow_up else "")
        self.follow_up_button.setVisible(follow_up is not None)
        self.show()
        self.follow_up_button.setFocus()
