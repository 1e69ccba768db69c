"""The bar that tells a new user what to do in each tab."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from studio.ui.settings import get_settings
from studio.ui.tabs import TAB_NAMES
from studio.ui.widgets import create_action, create_label, create_push_button, create_row

GUIDE_SETTING = "show guide"
_INSTRUCTIONS = {
    "Capture": "Press Record, and stop after ten seconds. Repeat at a new site, or run a plan of many sites.",
    "Review": "Step through the images with A and D, and drag to correct a box. Edits are stored at once.",
    "Dataset": "Check the counts and warnings. To add your own images, drop their folder on this window.",
    "Train": "Press Train. It fine-tunes the starter detector for five minutes, and then evaluates it.",
    "Detect": "Open a video or stream. For a fixed camera, Adapt to my camera trains without labels.",
}
_STYLE_SHEET = "GuideBar { background: rgba(47, 116, 192, 20%) }"


class GuideBar(QFrame):
    """Shows the current tab's step of the workflow, from the first launch until the user hides it."""

    tab_requested = Signal(int)
    manual_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._tab_index = 0
        self.setStyleSheet(_STYLE_SHEET)
        self.step_label, self.text_label = create_label(bold=True), create_label(wrap=True)
        self.next_button = create_push_button("", lambda: self.tab_requested.emit(self._tab_index + 1))
        self.show_action = create_action(self, "&Getting Started", self._apply_visibility)
        self.show_action.setCheckable(True)
        self.show_action.setChecked(bool(get_settings().value(GUIDE_SETTING, True, bool)))
        self.hide_button = create_push_button("Hide", self.show_action.trigger)
        self.hide_button.setToolTip("Help ▸ Getting Started shows this again")
        manual_button = create_push_button("Manual", self.manual_requested.emit)
        layout = create_row(
            self.step_label, self.text_label, self.next_button, manual_button, self.hide_button
        )
        layout.setStretch(1, 1)
        layout.setContentsMargins(9, 3, 9, 3)
        self.setLayout(layout)
        if not self.show_action.isChecked():
            self.hide()

    def show_step(self, tab_index: int) -> None:
        self._tab_index, next_names = tab_index, TAB_NAMES[tab_index + 1 :]
        self.step_label.setText(f"Step {tab_index + 1} of {len(TAB_NAMES)}")
        self.text_label.setText(_INSTRUCTIONS[TAB_NAMES[tab_index]])
        self.next_button.setText(f"Next: {next_names[0]}" if next_names else "")
        self.next_button.setVisible(bool(next_names))

    def _apply_visibility(self) -> None:
        self.setVisible(self.show_action.isChecked())
        get_settings().setValue(GUIDE_SETTING, self.show_action.isChecked())
