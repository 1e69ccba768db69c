import psutil
import pytest
from PySide6.QtCore import QSettings

from studio.capture.live.session import LiveSession
from studio.dataset.database.project import Project
from studio.ui.application import WindowController
from studio.ui.settings import get_settings
from studio.ui.tabs import TAB_NAMES
from studio.ui.train.baseline import BASELINE_SETTING
from studio.ui.window import MainWindow
from tests.samples import make_small_plan
from tests.ui.user import TIMEOUT_MS, User


def has_worker_processes():
    """Return whether any child process is left, apart from a fake AirSim server."""
    try:
        children = psutil.Process().children(recursive=True)
        return any("tests.standin" not in child.cmdline() for child in children)
    except psutil.NoSuchProcess:  # it has just exited, and may not be reaped yet
        return True


@pytest.fixture(autouse=True)
def isolated_settings(tmp_path):
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path / "settings"))
    get_settings().setValue("live detections", False)  # otherwise every window loads a model
    get_settings().setValue(BASELINE_SETTING, False)


@pytest.fixture
def open_window(qtbot):
    users = []

    def open_project_window(project, plan=None, initial_tab="Capture"):
        window = MainWindow(Project(project.directory), LiveSession(plan, seed=3), initial_tab)
        window.resize(1366, 700)
        with qtbot.waitActive(window):
            window.show()
            window.activateWindow()
        users.append(User(qtbot, window))
        for name in TAB_NAMES:
            window.tabs.get_tab(name)
        return users[-1], window

    yield open_project_window
    for user in users:
        for task in user.window.tasks.running_tasks:
            task.stop()
        user.wait_for_jobs()
        assert user.window.close()
        user.window.deleteLater()
    # Stopping the preview does not wait for a busy rendering worker, which then exits by itself.
    qtbot.waitUntil(lambda: not has_worker_processes(), timeout=TIMEOUT_MS)


@pytest.fixture
def start_application(qtbot):
    """Yield a function that starts a `WindowController` and returns `(user, controller)`.

    The controller starts as it does for the `simd3` command. Its window is closed at teardown.
    """
    controllers = []

    def start_controller(directory=None):
        controllers.append(WindowController(directory))
        return User(qtbot, controllers[-1].window), controllers[-1]

    yield start_controller
    assert all(controller.window.close() for controller in controllers)


@pytest.fixture
def open_review(open_window):
    """Return a function that opens a project on the Review tab and returns `(user, review_tab)`.

    Starting on that tab avoids starting a simulator.
    """

    def open_review_tab(project):
        user, window = open_window(project, make_small_plan(), "Review")
        user.wait_until(lambda: window.review_tab.navigator.is_listed)
        return user, window.review_tab

    return open_review_tab
