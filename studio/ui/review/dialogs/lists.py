"""The non-modal History and Conflicts dialogs."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QHeaderView, QVBoxLayout, QWidget

from studio.dataset.database.journal import list_authors
from studio.dataset.database.project import Project
from studio.review.collaboration.conflicts import Conflict, list_open_conflicts
from studio.review.history import HistoryEvent, list_events
from studio.ui.tasks import BackgroundQuery
from studio.ui.widgets import (
    TextTable,
    create_combo_box,
    create_label,
    create_push_button,
    create_row,
    format_local_time,
    set_combo_items,
)

MAX_EVENTS = 1000
_EVERYONE = "Everyone"


class _ListDialog(QDialog):
    selected = Signal(object, object)  # an image's id, and a box's or None

    def __init__(self, parent: QWidget, project: Project, title: str, columns: dict[str, int]) -> None:
        """Build a dialog titled `title` with an empty table.

        `columns` maps each column title to its width in line heights, since measuring every row is too slow.
        """
        super().__init__(parent)
        self.setWindowTitle(title)
        self._query, line_height = BackgroundQuery(self, project.directory), self.fontMetrics().height()
        self._entries: Sequence[HistoryEvent | Conflict] = []
        self.note, self.table = (
            create_label(),
            TextTable(list(columns), text_column_count=len(columns), selectable=True),
        )
        self.table.setUniformRowHeights(True)
        self.table.header().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.table.header().setStretchLastSection(True)
        for column, width in enumerate(columns.values()):
            self.table.setColumnWidth(column, width * line_height)
        self.table.activated.connect(lambda index: self._open_entry(self._entries[index.row()]))
        self.resize((sum(columns.values()) + 3) * line_height, 30 * line_height)

    def _build_layout(self, *controls: QWidget) -> None:
        layout = QVBoxLayout(self)
        layout.addWidget(self.note)
        layout.addWidget(self.table)
        layout.addLayout(create_row(*controls, None, create_push_button("Close", self.close)))
        self.table.setFocus()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.refresh()

    def refresh(self) -> None:
        """Reload the list in the background."""

    def _open_entry(self, entry: HistoryEvent | Conflict) -> None:
        self.selected.emit(entry.image_id, entry.box_id)


class HistoryDialog(_ListDialog):
    def __init__(self, parent: QWidget, project: Project) -> None:
        columns = {"Time": 10, "Author": 7, "Action": 11, "Change": 28, "Image": 18}
        super().__init__(parent, project, "History", columns)
        self.author = create_combo_box("Author", [_EVERYONE])
        self._build_layout(self.author)
        self.author.activated.connect(self.refresh)
        self._query.result_ready.connect(lambda result: self._show_rows(*result))

    def refresh(self) -> None:
        author = self.author.currentText() if self.author.currentIndex() else None
        self._query.submit(
            lambda project: (list_events(project, author=author, limit=MAX_EVENTS), list_authors(project))
        )

    def _show_rows(self, events: list[HistoryEvent], authors: list[str]) -> None:
        self._entries = events
        set_combo_items(self.author, [_EVERYONE, *authors])
        self.table.set_rows(
            [
                format_local_time(event.timestamp),
                event.author,
                event.action,
                event.description,
                event.image_name,
            ]
            for event in events
        )
        limit_note = f"These are the last {MAX_EVENTS:,}; `simd3 history` lists any. " * (
            len(events) == MAX_EVENTS
        )
        self.note.setText(f"{limit_note}Double-click a change to see it." if events else "No changes yet.")


class ConflictsDialog(_ListDialog):
    resolved = Signal(object, bool)  # the conflicts, and whether their version is taken

    def __init__(self, parent: QWidget, project: Project) -> None:
        super().__init__(parent, project, "Conflicts", {"Image": 18, "Author": 7, "Ours": 20, "Theirs": 20})
        self.keep_ours_button = create_push_button("Keep ours", lambda: self._resolve_selected(False))
        self.take_theirs_button = create_push_button("Take theirs", lambda: self._resolve_selected(True))
        self.table.setSelectionMode(TextTable.SelectionMode.ExtendedSelection)
        self._build_layout(self.keep_ours_button, self.take_theirs_button)
        self._query.result_ready.connect(lambda result: self._show_rows(*result))

    def refresh(self) -> None:
        self._query.submit(lambda project: (list_open_conflicts(project), project.classes()))

    def _show_rows(self, conflicts: list[Conflict], classes: dict[int, str]) -> None:
        self._entries = conflicts
        records = (conflict.to_dict(classes) for conflict in conflicts)
        self.table.set_rows(
            ([record["image"], record["author"], record["ours"], record["theirs"]] for record in records), 0
        )
        text = "Both sides changed these. Ours is kept until you choose. Double-click one to see both."
        self.note.setText(text if conflicts else "No conflicts are open.")
        for button in (self.keep_ours_button, self.take_theirs_button):
            button.setEnabled(bool(conflicts))

    def _resolve_selected(self, take_theirs: bool) -> None:
        rows = self.table.selectionModel().selectedRows()
        self.resolved.emit([self._entries[index.row()] for index in rows], take_theirs)
