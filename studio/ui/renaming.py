"""The prompt that renames a recording or a campaign."""

from PySide6.QtWidgets import QWidget

from studio.dataset.database.sources import get_source_by_name, rename_source
from studio.ui.messages import prompt_for_name
from studio.ui.tasks import TaskBar


def prompt_for_source_name(parent: QWidget, tasks: TaskBar, source_name: str) -> None:
    def start_rename(new_name: str) -> None:
        tasks.start(
            lambda project, _: rename_source(project, get_source_by_name(project, source_name), new_name),
            lambda source: tasks.message_posted.emit(f"Renamed {source_name} to {source.name}"),
        )

    prompt_for_name(
        parent, "Rename", "New name. The image files keep their names.", source_name, start_rename
    )
