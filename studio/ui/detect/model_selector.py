"""The list of models in the Detect tab, whose choice is remembered for each project."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QComboBox

from studio.dataset.database.project import Project
from studio.models.architectures import STARTER
from studio.models.registry import list_usable_models
from studio.ui.settings import get_project_setting, set_project_setting
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import set_combo_items
from studio.workflows.adaptation.store import list_adaptations

_SETTINGS_KEY = "detection model"


def _query_models(project: Project) -> tuple[list[str], str]:
    """Return the names of the usable models, and the one that the newest adaptation recommends."""
    reports = (adaptation.report for adaptation in list_adaptations(project))
    default_name = next((report.model_name for report in reports if report), STARTER)
    return [model.name for model in list_usable_models(project)], default_name


class ModelSelector(QObject):
    changed = Signal()

    def __init__(self, combo_box: QComboBox, project_directory: Path) -> None:
        super().__init__(combo_box)
        self._combo_box, self._project_directory = combo_box, project_directory
        self._is_loaded = False
        self._query = BackgroundQuery(combo_box, project_directory)
        self._query.result_ready.connect(lambda result: self._show_models(*result))
        combo_box.textActivated.connect(self.select_model)

    @property
    def model_name(self) -> str:
        return self._combo_box.currentText()

    def has_model(self, name: str) -> bool:
        return self._combo_box.findText(name) >= 0

    def reload_models(self) -> None:
        self._query.submit(_query_models)

    def select_model(self, name: str) -> None:
        set_project_setting(self._project_directory, _SETTINGS_KEY, name)
        if not self.has_model(name):
            self._combo_box.insertItem(0, name)
        self._combo_box.setCurrentText(name)
        self.changed.emit()

    def _show_models(self, names: list[str], default_name: str) -> None:
        previous_name = self.model_name
        if self._is_loaded:  # a later default must not interrupt a stream
            default_name = previous_name
        self._is_loaded = True
        candidates = get_project_setting(self._project_directory, _SETTINGS_KEY), default_name, STARTER
        set_combo_items(self._combo_box, names)
        self._combo_box.setCurrentText(next(name for name in candidates if name in names))
        if self.model_name != previous_name:
            self.changed.emit()
