"""The base class of the main window's tabs."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from studio.ui.widgets import EmptyState


class Tab(QWidget):
    capture_requested = Signal()
    import_requested = Signal()
    review_requested = Signal(object)  # a Selection

    def create_no_images_page(self) -> EmptyState:
        text = "Record the live cameras, run a plan, or drop a dataset's folder on this window."
        page = EmptyState("No images yet", text, "Go to Capture", self.capture_requested.emit)
        page.add_button("Import a folder…", self.import_requested.emit)
        return page

    def refresh(self) -> None:
        """Reload the tab's contents. Called when the tab is shown and when the database changes."""

    def release_resources(self) -> None:
        """Stop the tab's background work that reads the project. Called before the project is closed."""

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()
