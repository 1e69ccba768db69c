"""The page of the Detect tab that shows one adaptation: its state, view, doubtful tracks and result."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabWidget, QVBoxLayout, QWidget

from studio.ui.detect.adaptation.controller import AdaptationController
from studio.ui.detect.adaptation.result_page import ResultPage
from studio.ui.detect.adaptation.status_panel import StatusPanel
from studio.ui.detect.adaptation.track_page import TrackPage
from studio.ui.detect.adaptation.view_page import ViewPage
from studio.ui.widgets import EmptyState, create_label, create_row
from studio.workflows.adaptation.records import Adaptation


class AdaptationPage(QWidget):
    footage_requested = Signal()

    def __init__(self, controller: AdaptationController, is_writable: bool) -> None:
        super().__init__()
        self._controller = controller
        self._shown_adaptation: Adaptation | None = None
        self.status_panel = StatusPanel(controller, is_writable)
        self.view_page, self.track_page, self.result_page = ViewPage(), TrackPage(), ResultPage()
        self.placeholder = EmptyState("", "", "Choose other videos…", self.footage_requested.emit)
        self.error_label = create_label(wrap=True, bold=True)
        for label in (self.error_label, self.placeholder.text_label):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.pages = QTabWidget()
        self.pages.addTab(self.view_page, "View")
        self.pages.addTab(self.track_page, "")
        self.pages.addTab(self.result_page, "Result")
        self.pages.currentChanged.connect(self._focus_tracks)
        for widget in (self.view_page, self.track_page.track_list):
            widget.setEnabled(is_writable)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.placeholder)
        self._stack.addWidget(self.pages)
        column = QVBoxLayout()
        column.addWidget(self.error_label)
        column.addWidget(self._stack, 1)
        self.setLayout(layout := create_row(self.status_panel, column))
        layout.setContentsMargins(0, 0, 0, 0)
        self.view_page.view_edited.connect(controller.set_view)
        self.track_page.verdict_selected.connect(controller.set_verdict)
        controller.changed.connect(self._show_state)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_state()
        self.pages.setFocus()
        self._focus_tracks()

    def _focus_tracks(self) -> None:
        if self.track_page.isVisible():
            self.track_page.setFocus()

    def _show_state(self) -> None:
        if not self.isVisible():
            return
        controller, adaptation = self._controller, self._controller.adaptation
        has_view = bool(adaptation and adaptation.view)
        self.status_panel.show_state()
        self.error_label.setText(controller.error_text)
        self.error_label.setVisible(has_view and bool(controller.error_text))
        self._stack.setCurrentWidget(self.pages if has_view else self.placeholder)
        if adaptation and has_view:
            self._show_pages(adaptation)
            return
        if task := controller.task:
            title, text = "Reading the footage", task.progress.note
        elif controller.error_text:
            title, text = "Adapting could not start", controller.error_text
        else:
            title, text = "The footage has not been read yet", ""
        self.placeholder.title_label.setText(title)
        self.placeholder.text_label.setText(text)
        self.placeholder.button.setVisible(bool(controller.error_text))

    def _show_pages(self, adaptation: Adaptation) -> None:
        assert adaptation.view
        view, tracks, get_image = (
            adaptation.view,
            adaptation.doubtful_tracks,
            self._controller.listing.get_image,
        )
        self.view_page.show_view(view, get_image(view.image_name), get_image(view.sky_mask_name))
        self.track_page.show_tracks(tracks, get_image)
        if adaptation.report:
            self.result_page.show_report(adaptation.report, view, get_image(view.image_name))
        track_index, open_count = (
            self.pages.indexOf(self.track_page),
            sum(not track.verdict for track in tracks),
        )
        self.pages.setTabText(track_index, "Doubtful tracks" + f" ({open_count:,})" * bool(open_count))
        self.pages.setTabEnabled(track_index, bool(tracks))
        self.pages.setTabEnabled(self.pages.indexOf(self.result_page), bool(adaptation.report))
        previous, self._shown_adaptation = self._shown_adaptation, adaptation
        # A result that arrives outdated does not interrupt the user, who is making corrections.
        if (
            not previous
            or previous.name != adaptation.name
            or (adaptation.is_finished and not previous.is_finished)
        ):
            self.pages.setCurrentWidget(self.result_page if adaptation.report else self.view_page)
