"""The dialog that lists the project's recordings and campaigns."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialogButtonBox, QVBoxLayout, QWidget

from studio.capture.live.replay import ReplayStep, list_replay_steps
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import Source, list_captured_sources
from studio.ui.capture.replay_dialog import ReplayDialog
from studio.ui.removal import confirm_source_removal
from studio.ui.renaming import prompt_for_source_name
from studio.ui.scheduling import run_in_background
from studio.ui.tasks import BackgroundQuery, TaskBar
from studio.ui.widgets import (
    Dialog,
    TextTable,
    create_label,
    create_push_button,
    create_row,
    format_local_time,
)

_KIND_NAMES = {"take": "recording", "campaign": "campaign"}


class RecordingsDialog(Dialog):
    """Replays, reviews, renames or removes the selected recording. A campaign cannot be replayed."""

    review_requested = Signal(object)  # a Selection
    scene_requested = Signal(object)  # a Scenario

    def __init__(self, parent: QWidget, project: Project, tasks: TaskBar) -> None:
        super().__init__(parent, "Recordings and Campaigns", "Replay")
        self._project, self._tasks = project, tasks
        self._sources: list[Source] = []
        self.table = TextTable(["Name", "Kind", "Started", "Images"], text_column_count=3, selectable=True)
        self.empty_label = create_label("Nothing has been captured yet. Press Record, or run a plan.")
        self.review_button = create_push_button("Review", self._request_review)
        self.rename_button = create_push_button(
            "Rename…", lambda: prompt_for_source_name(self, tasks, self._get_selected_source().name)
        )
        self.remove_button = create_push_button(
            "Remove…",
            lambda: confirm_source_removal(
                self, project, tasks, self._get_selected_source().name, tasks.message_posted.emit
            ),
        )
        self.button_box.button(QDialogButtonBox.StandardButton.Cancel).setText("Close")
        layout = QVBoxLayout(self)
        layout.addWidget(self.table)
        layout.addWidget(self.empty_label)
        layout.addLayout(
            create_row(self.review_button, self.rename_button, self.remove_button, None, self.button_box)
        )
        self.resize(38 * self.fontMetrics().height(), 20 * self.fontMetrics().height())
        self.empty_label.hide()
        self._enable_buttons()
        self.table.currentItemChanged.connect(self._enable_buttons)
        self.table.doubleClicked.connect(
            lambda: (self.submit_button if self.submit_button.isEnabled() else self.review_button).click()
        )
        self._sources_query = BackgroundQuery(self, project.directory)
        self._sources_query.result_ready.connect(self._show_sources)
        self.refresh()

    def refresh(self) -> None:
        self._sources_query.submit(list_captured_sources)

    def submit(self) -> None:
        source, directory = self._get_selected_source(), self._project.directory

        def open_replay(steps: list[ReplayStep]) -> None:
            dialog = ReplayDialog(self, directory, source.name, steps)
            dialog.scene_requested.connect(self.scene_requested)
            dialog.scene_requested.connect(self.accept)
            dialog.open()

        run_in_background(self, directory, lambda project: list_replay_steps(project, source), open_replay)

    def _show_sources(self, rows: list[tuple[Source, str, int]]) -> None:
        selected_id = self._get_selected_source().id if self._sources else None
        self._sources = [source for source, *_ in rows]
        self.table.set_rows(
            [
                (source.name, _KIND_NAMES[source.kind], format_local_time(start_time), f"{image_count:,}")
                for source, start_time, image_count in rows
            ],
            next((index for index, source in enumerate(self._sources) if source.id == selected_id), 0),
        )
        self.empty_label.setVisible(not rows)
        self._enable_buttons()

    def _enable_buttons(self) -> None:
        self.submit_button.setEnabled(bool(self._sources) and self._get_selected_source().kind == "take")
        self.review_button.setEnabled(bool(self._sources))
        for button in (self.rename_button, self.remove_button):
            button.setEnabled(bool(self._sources) and not self._project.read_only)

    def _request_review(self) -> None:
        self.review_requested.emit(Selection(sources=(self._get_selected_source().name,)))
        self.accept()

    def _get_selected_source(self) -> Source:
        return self._sources[self.table.currentIndex().row()]
