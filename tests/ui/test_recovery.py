import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QMessageBox

from studio.dataset.database.project import Project
from studio.dataset.database.trash import list_trash
from studio.errors import DamagedDatabaseError
from studio.review.editor import Editor
from studio.ui import settings
from studio.ui.backups import RestoreDialog
from studio.ui.removal import TrashDialog, confirm_source_removal
from studio.ui.tasks import BackgroundTask
from studio.workflows.backups import create_automatic_backup, list_backups
from tests.samples import add_layout, read_named_boxes
from tests.ui.user import User, find_button


@pytest.fixture
def damaged_directory(project):
    add_layout(project, "a")
    create_automatic_backup(project, "opening")
    project.close()
    (project.directory / "project.db").write_bytes(b"nonsense" * 100)
    return project.directory


def open_dialog(window, action_text, dialog_type):
    next(action for action in window.file_menu.actions() if action.text() == action_text).trigger()
    return next(dialog for dialog in window.findChildren(dialog_type) if dialog.isVisible())


def wait_for_new_window(user, controller):
    user.wait_until(lambda: controller.window is not user.window)
    return User(user.qtbot, controller.window)


def test_automatic_backup_is_restored_from_the_file_menu(start_application, project):
    add_layout(project, "a")
    expected_boxes = read_named_boxes(project)
    user, controller = start_application(project.directory)
    user.wait_until(
        lambda: (
            controller.window.all_tabs_created and not controller.window.backups.findChildren(BackgroundTask)
        )
    )
    Editor(project).delete([1])
    project.close()
    dialog = open_dialog(controller.window, "R&estore a Backup…", RestoreDialog)
    assert [row[1] for row in dialog.table.get_rows()] == ["on opening"]
    user.qtbot.mouseClick(dialog.submit_button, Qt.MouseButton.LeftButton)
    assert "The replaced database is kept" in wait_for_new_window(user, controller).answer_message_box("OK")
    assert read_named_boxes(controller.window.project) == expected_boxes


def test_a_damaged_last_project_is_restored_with_one_click(start_application, damaged_directory, tmp_path):
    with Project(tmp_path / "other", create=True) as other_project:
        add_layout(other_project, "b", 1)
    settings.add_recent_project(other_project.directory)
    settings.add_recent_project(damaged_directory)
    user, controller = start_application()
    message_box = controller.window.findChild(QMessageBox)
    assert "is damaged" in message_box.text()
    user.qtbot.mouseClick(find_button(message_box, "Restore Backup"), Qt.MouseButton.LeftButton)
    assert "Images: 5." in wait_for_new_window(user, controller).answer_message_box("OK")
    assert controller.window.project.directory == damaged_directory


def test_damaged_project_argument_offers_a_restore(start_application, damaged_directory):
    def click_button(text):
        find_button(QApplication.activeModalWidget(), text).click()

    QTimer.singleShot(0, lambda: click_button("Cancel"))
    with pytest.raises(DamagedDatabaseError):
        start_application(damaged_directory)
    QTimer.singleShot(0, lambda: click_button("Restore Backup"))
    user, _ = start_application(damaged_directory)
    assert "Images: 5." in user.answer_message_box("OK")


def test_a_removed_source_is_restored_or_deleted_in_the_trash(open_review, project):
    for name in "ab":
        add_layout(project, name)
    user, _ = open_review(project)
    window = user.window
    for name in "ab":
        confirm_source_removal(window, window.project, window.tasks, name, print)
        assert "can be restored" in user.answer_message_box("Remove")
        user.wait_for_jobs()
    assert not project.has_images() and list_backups(project.directory)[0].description == "before a removal"
    user.click(open_dialog(window, "&Trash…", TrashDialog).submit_button)
    user.wait_for_jobs()
    user.click(open_dialog(window, "&Trash…", TrashDialog).empty_button)
    assert "Delete a permanently" in user.answer_message_box("Delete")
    user.wait_for_jobs()
    assert len(project.images()) == len([*project.directory.rglob("*.jpg")]) == 5 and not list_trash(project)


def test_an_existing_default_project_is_found_in_a_synced_directory(start_application, tmp_path, monkeypatch):
    documents_directory = tmp_path / "OneDrive" / "Documents"
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    monkeypatch.setattr("platformdirs.user_documents_path", lambda: documents_directory)
    with Project(documents_directory / "SimD3 Studio" / "Project 1", create=True) as project:
        add_layout(project, "a")
    _, controller = start_application()
    assert controller.window.project.directory == project.directory
    assert (
        settings.suggest_project_directory(project.directory.parent)
        == tmp_path / "SimD3 Studio" / "Project 1"
    )
