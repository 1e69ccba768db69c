"""The dialog that adds, renames and merges classes."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QInputDialog, QVBoxLayout, QWidget

from studio.dataset.database.classes import count_boxes_by_class
from studio.dataset.database.project import Project
from studio.dataset.records import BIRD
from studio.review.classes import add_class, merge_classes, rename_class
from studio.ui.messages import prompt_for_name
from studio.ui.tasks import BackgroundQuery, TaskBar
from studio.ui.widgets import TextTable, create_label, create_push_button, create_row

_HELP_TEXT = "Drone and bird cannot be renamed, but other classes can be merged into them."


class ClassesDialog(QDialog):
    def __init__(self, parent: QWidget, project: Project, tasks: TaskBar) -> None:
        super().__init__(parent)
        self.setWindowTitle("Classes")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._tasks, self._names = tasks, list[str]()
        self.table = TextTable(["Class", "Id", "Boxes"], selectable=True)
        self.message_label = create_label(_HELP_TEXT, wrap=True)
        self.add_button = create_push_button("Add…", self._prompt_for_addition)
        self.rename_button = create_push_button("Rename…", self._prompt_for_rename)
        self.merge_button = create_push_button("Merge into…", self._prompt_for_merge)
        buttons = self.add_button, self.rename_button, self.merge_button
        layout = QVBoxLayout(self)
        layout.addWidget(self.table)
        layout.addWidget(self.message_label)
        layout.addLayout(create_row(*buttons, None, create_push_button("Close", self.close)))
        self.resize(30 * self.fontMetrics().height(), 22 * self.fontMetrics().height())
        self.table.currentItemChanged.connect(self._update_buttons)
        self._query = BackgroundQuery(self, project.directory)
        self._query.result_ready.connect(self._show_classes)
        self._update_buttons()
        self._reload_classes()

    @property
    def _selected_id(self) -> int:
        return self.table.currentIndex().row()

    def _reload_classes(self) -> None:
        def read_classes(project: Project) -> list[tuple[str, int]]:
            with project.read_transaction():
                return list(
                    zip(project.classes().values(), count_boxes_by_class(project).values(), strict=True)
                )

        self._query.submit(read_classes)

    def _show_classes(self, classes: list[tuple[str, int]]) -> None:
        self._names = [name for name, _ in classes]
        rows = [(name, str(class_id), f"{count:,}") for class_id, (name, count) in enumerate(classes)]
        self.table.set_rows(rows, self._selected_id if 0 <= self._selected_id < len(rows) else None)
        self._update_buttons()

    def _update_buttons(self) -> None:
        for button in (self.rename_button, self.merge_button):
            button.setEnabled(self._selected_id > BIRD)

    def _prompt_for_addition(self) -> None:
        prompt_for_name(self, "Add a Class", "Its name:", "", partial(self._start_edit, add_class))

    def _prompt_for_rename(self) -> None:
        name = self._names[self._selected_id]
        prompt_for_name(
            self, "Rename a Class", "Its new name:", name, partial(self._start_edit, rename_class, name)
        )

    def _prompt_for_merge(self) -> None:
        name, dialog = self._names[self._selected_id], QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Merge a Class")
        dialog.setLabelText("Remove the selected class, and give its boxes this one:")
        dialog.setComboBoxItems([other_name for other_name in self._names if other_name != name])
        dialog.setOkButtonText("Merge")
        dialog.textValueSelected.connect(partial(self._start_edit, merge_classes, name))
        dialog.open()

    def _start_edit(self, edit: Callable[..., str], *names: str) -> None:
        task = self._tasks.start(lambda project, _: edit(project, *names), self._tasks.message_posted.emit)
        task.succeeded.connect(self._show_result)

    def _show_result(self, message: str) -> None:
        self.message_label.setText(message)
        self._reload_classes()
