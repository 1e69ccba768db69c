import subprocess
import sys
import threading
import time

from PySide6.QtCore import Qt
from shiboken6 import isValid

from studio.dataset.database.project import Project
from studio.models.runs import list_runs, update_run
from studio.ui import settings
from studio.ui.scheduling import run_in_background
from studio.ui.tasks import ProjectTask
from studio.ui.widgets import Dialog
from tests.samples import add_layout, make_small_plan, write_files


def test_empty_project_links_to_capture_and_cannot_train(open_window, project):
    user, window = open_window(project, make_small_plan())
    for tab in (window.review_tab, window.dataset_tab, window.train_tab):
        user.select_tab(tab)
        user.click(tab.no_images.button)
        assert window.tabs.currentWidget() is window.capture_tab
    user.press_key(Qt.Key.Key_T, Qt.KeyboardModifier.ControlModifier)
    assert "no images to train on" in user.answer_message_box("OK")


def test_stopped_run_can_be_evaluated(open_review, trained):
    update_run(trained, list_runs(trained)[0], status="stopped", scores=None)
    user, _ = open_review(trained)
    user.select_tab(train_tab := user.window.train_tab)
    user.wait_until(train_tab.run_actions.evaluate_action.isEnabled)
    train_tab.run_actions.evaluate_action.trigger()
    user.wait_until(lambda: list_runs(trained)[0].scores)
    user.wait_until(
        lambda: train_tab.metric_labels["map50"].text() == f"{list_runs(trained)[0].scores['map50']:.3f}"
    )


def test_minimum_window_size_fits_1366_by_700(open_window, captured):
    user, window = open_window(captured, make_small_plan())
    for tab in (window.review_tab, window.dataset_tab, window.train_tab):
        user.select_tab(tab)
    assert window.minimumSizeHint().width() <= 1366 and window.minimumSizeHint().height() <= 700


def run_until_stopped(_, job):
    while not job.is_stopping:
        time.sleep(0.01)


def test_switching_projects_stops_tasks_and_their_follow_up_tasks(start_application, project, captured):
    add_layout(project, "a")
    user, controller = start_application(project.directory)
    first_window, results = controller.window, []
    first_window.tasks.start(
        run_until_stopped, lambda _: first_window.tasks.start(run_until_stopped, results.append)
    )
    first_window.project_requested.emit(captured.directory, False)
    user.answer_message_box("Stop and Open")
    user.wait_until(lambda: not isValid(first_window))
    assert results and controller.window.windowTitle().startswith(captured.directory.name)
    assert settings.list_recent_projects() == [captured.directory, project.directory]


def test_failure_to_open_a_project_stops_no_task(start_application, project, tmp_path):
    add_layout(project, "a")
    write_files(tmp_path, {"<b>broken/project.db": b"nonsense" * 100})
    settings.add_recent_project(tmp_path / "moved")
    user, controller = start_application(project.directory)
    task = controller.window.tasks.start(run_until_stopped, print)
    for name, message in (("<b>broken", "damaged"), ("moved", "If it was moved")):
        controller.window.project_requested.emit(tmp_path / name, False)
        assert message in user.answer_message_box("OK")
    assert controller.window is user.window and not task.job.is_stopping
    task.stop()
    user.wait_for_jobs()


def test_damaged_last_project_is_reported_and_the_previous_one_opens(start_application, project, tmp_path):
    add_layout(project, "a")
    with Project(tmp_path / "last", create=True) as last_project:
        add_layout(last_project, "a")
        page_bytes = last_project.query_value("PRAGMA page_size")
        pages = last_project.db.execute(
            "SELECT rootpage FROM sqlite_master WHERE tbl_name = 'images'"
        ).fetchall()
    with (last_project.directory / "project.db").open("r+b") as database_file:
        for page in (page for (page,) in pages if page):
            database_file.seek((page - 1) * page_bytes)
            database_file.write(b"\xff" * page_bytes)
    settings.add_recent_project(project.directory)
    settings.add_recent_project(last_project.directory)
    user, controller = start_application()
    assert controller.window.project.directory == project.directory
    assert f"{last_project.directory}: project.db is damaged" in user.answer_message_box("OK")


def test_a_project_with_images_opens_on_review_and_later_on_the_tab_last_used(start_application, project):
    add_layout(project, "a")
    for expected_tab, next_tab in (("review", "review"), ("review", "dataset"), ("dataset", "dataset")):
        user, controller = start_application(project.directory)
        window = controller.window
        assert not window.all_tabs_created
        user.wait_until(lambda window=window: window.all_tabs_created)
        assert window.tabs.currentWidget() is getattr(window, f"{expected_tab}_tab")
        window.tabs.setCurrentWidget(getattr(window, f"{next_tab}_tab"))
        assert window.close()


def test_the_file_menu_backs_up_and_repairs(open_review, captured):
    user, _ = open_review(captured)
    missing_path = captured.file_of(captured.images()[-1])
    missing_path.unlink()
    actions = {action.text(): action for action in user.window.file_menu.actions()}
    actions["&Back Up the Database"].trigger()
    actions["&Check and Repair"].trigger()
    assert "no problems. Rendered again: 1." in user.answer_message_box("OK")
    user.wait_for_jobs()
    assert missing_path.is_file() and len(list((captured.directory / "backups").glob("*.db"))) == 1


def test_images_that_cannot_be_repaired_can_be_rejected(open_review, project):
    add_layout(project, "a", steps=2)
    project.file_of(project.images()[0]).unlink()
    user, _ = open_review(project)
    next(action for action in user.window.file_menu.actions() if "Repair" in action.text()).trigger()
    user.answer_message_box("Reject Them")
    user.answer_message_box("OK")
    assert [image.status for image in project.images()] == ["rejected", "unreviewed"]


def test_dialog_can_close_before_its_query_ends(open_review, project):
    user, _ = open_review(project)
    dialog, release_event, results = Dialog(user.window, "Slow", "Go"), threading.Event(), []
    run_in_background(dialog, project.directory, lambda _: release_event.wait(), results.append)
    dialog.open()
    dialog.reject()
    user.wait_until(lambda: not isValid(dialog))
    release_event.set()
    user.wait_until(lambda: not user.window.findChildren(ProjectTask))
    assert not results


def test_preloading_imports_every_non_ui_dependency_and_no_qt_module():
    script = """
import sys
from importlib import import_module
from studio.ui.tabs import TAB_NAMES, import_non_ui_modules

def get_new_modules(function):
    previous = set(sys.modules)
    function()
    return set(sys.modules) - previous

on_thread = get_new_modules(import_non_ui_modules)
assert not [name for name in on_thread if name.startswith(("PySide6", "pyqtgraph", "studio.ui"))]
remaining = get_new_modules(lambda: [import_module(f"studio.ui.{name.lower()}.tab") for name in TAB_NAMES])
assert {name.split(".")[1] for name in remaining if name.startswith("studio.")} == {"ui"}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
