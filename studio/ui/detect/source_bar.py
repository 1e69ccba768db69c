"""The row of the Detect tab that selects the source and the model."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QMenu, QToolButton, QWidget

from studio.errors import StudioError
from studio.inference.streams.sources import VideoSource, parse_source
from studio.models.architectures import STARTER
from studio.ui.detect.actions import DetectActions
from studio.ui.detect.recent_sources import add_recent_source, clear_recent_sources, list_recent_sources
from studio.ui.messages import show_error
from studio.ui.widgets import (
    create_action,
    create_combo_box,
    create_label,
    create_row,
    create_tool_button,
)


class SourceBar(QWidget):
    """A URL's credentials stay only in memory: once it is submitted, the field shows it without them."""

    source_selected = Signal(object)

    def __init__(self, actions: DetectActions) -> None:
        super().__init__()
        self._source: VideoSource | None = None
        self.source_edit = QLineEdit(
            placeholderText="rtsp://user:password@host/path, or a camera number such as 0"
        )
        self.source_edit.setAccessibleName("Stream URL or camera number")
        self.source_edit.setAcceptDrops(False)  # the tab opens what is dropped
        self.source_edit.returnPressed.connect(self._submit_field)
        self.start_action = create_action(self, "Start", self._submit_field)
        self.source_edit.textChanged.connect(lambda text: self.start_action.setEnabled(bool(text.strip())))
        self.start_action.setEnabled(False)
        self.model_combo = create_combo_box("Model", [STARTER])
        self.model_combo.setMinimumContentsLength(14)
        self.recent_menu = QMenu(self)
        self.recent_menu.aboutToShow.connect(self._list_recent_sources)
        self.recent_button = create_tool_button(create_action(self, "Recent", lambda: None), "Recent…")
        self.recent_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.recent_button.setMenu(self.recent_menu)
        self.page_switch = QWidget()
        switch_layout = create_row(*map(create_tool_button, (actions.show_video, actions.show_adaptation)))
        switch_layout.setSpacing(0)
        switch_layout.setContentsMargins(0, 0, self.fontMetrics().height(), 0)
        self.page_switch.setLayout(switch_layout)
        layout = create_row(
            self.page_switch,
            create_tool_button(actions.open_video),
            self.recent_button,
            self.source_edit,
            create_tool_button(self.start_action),
            create_label("Model"),
            self.model_combo,
            create_tool_button(actions.adapt),
            create_tool_button(actions.export_bundle),
        )
        layout.insertSpacing(5, self.fontMetrics().height())
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

    def submit_text(self, text: str) -> None:
        """Emit `source_selected` for the path, URL or camera number `text`, or show why it is invalid."""
        try:
            if not (self._source and text == self._source.name):
                self._source = parse_source(text)
        except StudioError as error:
            show_error(self.window(), error)
            return
        add_recent_source(self._source, text)
        self.source_edit.setText(self._source.name)  # this also clears the field's undo history
        self.source_selected.emit(self._source)

    def _list_recent_sources(self) -> None:
        menu = self.recent_menu
        menu.clear()
        for text in (texts := list_recent_sources()):
            menu.addAction(create_action(menu, text.replace("&", "&&"), partial(self.submit_text, text)))
        menu.addSeparator()
        menu.addAction(clear_action := create_action(menu, "Clear the List", clear_recent_sources))
        clear_action.setEnabled(bool(texts))

    def _submit_field(self) -> None:
        if text := self.source_edit.text().strip():
            self.submit_text(text)
