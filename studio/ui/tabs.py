"""The tab widget. It creates the initial tab immediately and the other tabs in the background."""

import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import pyqtgraph  # noqa: F401  (a later import would block the visible window for 0.2 s)
from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtWidgets import QTabWidget

from studio.errors import describe_error
from studio.ui.tab import Tab
from studio.ui.tasks import BackgroundTask
from studio.ui.widgets import create_label

TAB_NAMES = ("Capture", "Review", "Dataset", "Train", "Detect")
# A module-level import statement. Parsing the package with `ast` instead would take 0.1 s.
_NON_UI_IMPORT = re.compile(r"^from (studio\.(?!ui\b)[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
PRELOAD_DELAY_MS = 200  # lets the initial tab load its content first
TAB_CREATION_INTERVAL_MS = 20  # lets input and paint events run between two tabs


class LazyTabWidget(QTabWidget):
    """Creates each tab by passing its class, from `studio.ui.<name>.tab`, to `factories[name]`."""

    tab_created = Signal(object)

    def __init__(self, factories: Mapping[str, Callable[[Any], Tab]]) -> None:
        super().__init__(documentMode=True)
        self._factories = factories
        self.created_tabs: dict[str, Tab] = {}
        self._placeholders = {name: create_label("Opening…", wrap=True) for name in TAB_NAMES}
        for name, placeholder in self._placeholders.items():
            placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
            self.addTab(placeholder, name)

    def show_initial_tab(self, name: str) -> None:
        self.setCurrentWidget(self.get_tab(name))
        QTimer.singleShot(PRELOAD_DELAY_MS, self, self._preload_modules)

    def get_tab(self, name: str) -> Any:
        """Return the tab called `name`, creating it now if necessary."""
        if name not in self.created_tabs:
            tab = self.created_tabs[name] = self._factories[name](_import_tab_class(name))
            index, current_index = TAB_NAMES.index(name), self.currentIndex()
            with QSignalBlocker(self):
                self.insertTab(index, tab, name)
                if current_index == index:
                    self.setCurrentIndex(index)
                self.removeTab(index + 1)
            self._placeholders.pop(name).deleteLater()
            self.tab_created.emit(tab)
        return self.created_tabs[name]

    def _preload_modules(self) -> None:
        if self.isVisible():
            import_task = BackgroundTask(self, lambda _: import_non_ui_modules())
            import_task.ended.connect(lambda: self._import_next_tab(TAB_NAMES))
            import_task.start()

    def _import_next_tab(self, names: Sequence[str]) -> None:
        if names:
            QTimer.singleShot(1, self, lambda: self._import_next_tab(names[1:]))
            _import_tab_class(names[0])
        else:
            self._create_next_tab(set(TAB_NAMES))

    def _create_next_tab(self, names: set[str]) -> None:
        if self.isVisible() and (names := names - self.created_tabs.keys()):
            current_name = TAB_NAMES[self.currentIndex()]
            name = current_name if current_name in names else min(names, key=TAB_NAMES.index)
            QTimer.singleShot(TAB_CREATION_INTERVAL_MS, self, lambda: self._create_next_tab(names - {name}))
            try:
                self.get_tab(name)
            except Exception as error:
                self._placeholders[name].setText(describe_error(error) or "This tab could not be opened.")
                raise


def import_non_ui_modules() -> None:
    """Import each non-UI `studio` module that a module of `studio.ui` imports at module level.

    These imports take most of the tabs' import time, and are safe on a thread because none of them uses Qt.
    PySide can crash if a Qt class is defined while the GUI thread handles an event.
    """
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        for module_name, imported_names in _NON_UI_IMPORT.findall(path.read_text(encoding="utf-8")):
            __import__(module_name, fromlist=re.findall(r"\w+", imported_names))


def _import_tab_class(name: str) -> type[Tab]:
    return getattr(import_module(f"studio.ui.{name.lower()}.tab"), f"{name}Tab")
