"""Commands that open the Go to, Classes, History and Conflicts dialogs, and act on their results."""

from functools import cached_property

from PySide6.QtWidgets import QInputDialog

from studio.review.collaboration.conflicts import Conflict, list_open_conflicts, resolve_conflicts
from studio.ui.review.context import ReviewContext
from studio.ui.review.dialogs.classes import ClassesDialog
from studio.ui.review.dialogs.lists import ConflictsDialog, HistoryDialog
from studio.ui.review.view_commands import ViewCommands


class DialogCommands:
    def __init__(self, context: ReviewContext, view_commands: ViewCommands) -> None:
        self._context, self._open_box = context, context.make_slot(view_commands.open_box)

    def show_go_to_dialog(self) -> None:
        dialog = QInputDialog(self._context.widget)
        dialog.setWindowTitle("Go to Image")
        dialog.setLabelText("Its number, or part of its name:")
        dialog.textValueSelected.connect(self._context.make_slot(self._context.session.go_to_name_or_number))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def show_classes(self) -> None:
        ClassesDialog(self._context.widget, self._context.project, self._context.tasks).open()

    def show_history(self) -> None:
        self._history_dialog.show()
        self._history_dialog.activateWindow()

    def show_conflicts(self) -> None:
        self._conflicts_dialog.show()
        self._conflicts_dialog.activateWindow()

    def resolve_current_conflict(self, take_theirs: bool) -> None:
        """Resolve the current image's first open conflict, using the incoming version if `take_theirs`."""
        conflicts = list_open_conflicts(self._context.project, self._context.session.cursor.image_id)
        self._resolve_conflicts(conflicts[:1], take_theirs)

    def _resolve_conflicts(self, conflicts: list[Conflict], take_theirs: bool) -> None:
        resolve_conflicts(self._context.session.editor.journal, conflicts, take_theirs)
        self._conflicts_dialog.refresh()

    @cached_property
    def _history_dialog(self) -> HistoryDialog:
        dialog = HistoryDialog(self._context.widget, self._context.project)
        dialog.selected.connect(self._open_box)
        return dialog

    @cached_property
    def _conflicts_dialog(self) -> ConflictsDialog:
        dialog = ConflictsDialog(self._context.widget, self._context.project)
        dialog.selected.connect(self._open_box)
        dialog.resolved.connect(self._context.make_slot(self._resolve_conflicts))
        return dialog
