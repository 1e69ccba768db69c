"""The panel that saves and restores scene presets."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGroupBox

from studio.capture.live.presets import list_preset_names, load_preset, remove_preset, save_preset
from studio.capture.live.session import LiveSession
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.ui.messages import prompt_for_name, request_confirmation, show_error
from studio.ui.widgets import create_combo_box, create_push_button, create_row


class PresetPanel(QGroupBox):
    restored = Signal()

    def __init__(self, project: Project, session: LiveSession) -> None:
        super().__init__("Presets")
        self._project, self._session = project, session
        self.preset_combo = create_combo_box("Preset")
        self.preset_combo.textActivated.connect(self._restore_preset)
        self.save_button = create_push_button("Save…", self._prompt_save)
        self.save_button.setToolTip("Save this site, rig, weather and flights in the project")
        self.remove_button = create_push_button("Remove…", self._confirm_removal)
        self.setLayout(layout := create_row(self.preset_combo, self.save_button, self.remove_button))
        layout.setStretch(0, 1)
        self._list_presets("")

    def _list_presets(self, current_name: str) -> None:
        self.preset_combo.clear()
        self.preset_combo.addItems(names := list_preset_names(self._project))
        self.preset_combo.setPlaceholderText("Select a preset" if names else "None saved")
        self.preset_combo.setCurrentIndex(self.preset_combo.findText(current_name))
        self.preset_combo.setEnabled(self.preset_combo.count() > 0)
        self.remove_button.setEnabled(bool(current_name))

    def _restore_preset(self, name: str) -> None:
        try:
            self._session.restore_scenario(load_preset(self._project, name))
            self.restored.emit()
        except StudioError as error:
            show_error(self, error)
        self._list_presets(name)

    def _prompt_save(self) -> None:
        scenario = self._session.create_snapshot()

        def save(name: str) -> None:
            save_preset(self._project, name, scenario)
            self._list_presets(name)

        prompt_for_name(
            self,
            "Save Preset",
            "Name this scene.",
            scenario.site.environment,
            save,
            list_preset_names(self._project),
        )

    def _confirm_removal(self) -> None:
        name = self.preset_combo.currentText()

        def remove() -> None:
            remove_preset(self._project, name)
            self._list_presets("")

        request_confirmation(self, f"Remove the preset {name}?", "Remove", remove)
