import math
import subprocess
import sys

import pytest
from PySide6.QtCore import Qt

from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.settings import format_settings
from studio.capture.airsim.setup import load_setup
from studio.dataset.check import check_project
from studio.ui.capture.plan_dialog import PlanDialog
from studio.ui.capture.setup_dialog import SetupDialog
from tests.samples import SMALL_PLAN_TOML, make_small_plan


class ServerProcess:
    def __init__(self, settings, working_directory):
        self.settings, self.working_directory, self.port = settings, working_directory, 0
        self.start()

    def start(self):
        command = [
            sys.executable,
            "-m",
            "tests.standin",
            "colosseum",
            self.settings,
            "--port",
            str(self.port),
        ]
        self.process = subprocess.Popen(command, cwd=self.working_directory, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def server(tmp_path, pytestconfig):
    (tmp_path / "settings.json").write_text(format_settings(DIALECTS["colosseum"], make_small_plan().rig))
    server = ServerProcess(tmp_path / "settings.json", pytestconfig.rootpath)
    yield server
    server.kill()


@pytest.fixture
def connect(open_window, project, qtbot, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # for the lock file of each port

    def connect_to(port):
        user, window = open_window(project, make_small_plan())
        panel = window.capture_tab.simulator
        qtbot.keyClick(panel.kind, Qt.Key.Key_Down)
        panel.port.setValue(port)
        user.click(panel.connect_button)
        return user, window.capture_tab

    return connect_to


def wait_for_airsim_preview(user, tab):
    user.wait_until(lambda: tab.views.isVisible() and tab.views.frame and tab.views.frame.scenario.site.spot)


def test_recording_and_campaign_resume_after_the_simulator_is_killed(
    server, connect, project, qtbot, tmp_path
):
    user, tab = connect(server.port)
    wait_for_airsim_preview(user, tab)
    user.wait_until(lambda: "Connected to Colosseum" in tab.simulator.status.text())
    user.wait_until(lambda: not tab.conditions.sliders["cloud"].isEnabled())
    assert "no control for cloud" in tab.conditions.limitations_label.text()
    clear_pixels = tab.views.frame.views[0].pixels
    qtbot.keyClick(tab.conditions.sliders["fog"].slider, Qt.Key.Key_PageUp)
    user.wait_until(lambda: tab.views.frame.views[0].pixels.std() < 0.6 * clear_pixels.std())

    user.click(tab.recorder.record_action)
    recording = tab.session.recording
    user.wait_until(lambda: recording.image_count >= 18)
    server.kill()
    user.wait_until(lambda: "reconnecting" in tab.simulator.status.text())
    previous_count = recording.image_count
    server.start()
    user.wait_until(lambda: recording.image_count >= previous_count + 18)
    user.click(tab.recorder.record_action)
    user.wait_for_jobs()
    images = project.images()
    step_count = len(images) // 6
    assert [(image.camera, image.step) for image in images] == [
        (camera, step) for camera in range(6) for step in range(step_count)
    ]
    assert [image.time_s - images[0].time_s for image in images[:step_count]] == pytest.approx(
        [0.5 * step for step in range(step_count)], abs=1e-5
    )
    assert {image.fog for image in images} == {0.1}

    (tmp_path / "plan.toml").write_text("images = 60\n" + SMALL_PLAN_TOML)
    user.click(tab.run_plan_action)
    (dialog := tab.findChild(PlanDialog)).select_plan(str(tmp_path / "plan.toml"))
    user.click(dialog.submit_button)
    [task] = user.window.tasks.running_tasks
    user.wait_until(lambda: task.progress.done)
    server.kill()
    user.wait_until(lambda: "reconnecting" in task.progress.note)
    server.start()
    user.wait_for_jobs()
    assert len(project.images()) == len(list(project.directory.rglob("*.jpg"))) == len(images) + 60
    assert check_project(project).ok
    wait_for_airsim_preview(user, tab)


def test_roles_and_sites_are_edited_in_the_dialog_and_saved(standin, connect, project, qtbot):
    server = standin()
    user, tab = connect(server.port)
    wait_for_airsim_preview(user, tab)
    user.click(tab.simulator.edit_setup_button)
    dialog = tab.findChild(SetupDialog)
    for search, kind in (("sm_drone", "drone"), ("crate", "payload"), ("bp_flock", "bird")):
        dialog.search.clear()
        qtbot.keyClicks(dialog.search, search)
        user.click(
            dialog.object_list.viewport(),
            dialog.object_list.visualRect(dialog.object_list.model().index(0, 0)).center(),
        )
        user.click(dialog.role_buttons[kind])
    assert "'BP_Flock' is a blueprint" in dialog.error_label.text()
    user.click(dialog.add_site)
    dialog.sites.editors[1]["north_m"].setValue(200)
    user.click(dialog.submit_button)
    setup = load_setup(project)
    assert [(role.name, role.placed) for role in setup.roles[-3:]] == [
        ("Drone_10", True),
        ("SM_Drone", False),
        ("SM_Crate", False),
    ]
    user.wait_until(lambda: tab.site.environment.count() == 2 and tab.site.isEnabled() and tab.views.frame)

    tab.site.placement_fields["east_m"].setValue(30)
    user.wait_until(lambda: server.simulation.vehicle[0][1] > 30)
    user.click(tab.simulator.connect_button)
    user.wait_until(
        lambda: not server.simulation.paused and server.simulation.actors["Drone_1"].position == (8, 1, -1)
    )
    user.wait_until(lambda: not any(actor.spawned for actor in list(server.simulation.actors.values())))
    qtbot.keyClick(tab.simulator.kind, Qt.Key.Key_Up)
    user.wait_until(
        lambda: tab.views.isVisible() and tab.views.frame and not tab.views.frame.scenario.site.spot
    )


def test_a_stock_level_gets_the_studios_actors_and_sites(standin, connect, project, qtbot):
    user, tab = connect(standin(level="Blocks").port)
    wait_for_airsim_preview(user, tab)
    assert tab.site.environment.count() == 7 and "7 open sites" in tab.session.notes[0]
    user.wait_until(lambda: any(view.boxes for view in tab.views.frame.views))

    # A paused preview shows the new fog once the level has rendered it.
    user.click(tab.recorder.pause_action)
    clear_pixels = tab.views.frame.views[0].pixels
    for _ in range(3):
        qtbot.keyClick(tab.conditions.sliders["fog"].slider, Qt.Key.Key_PageUp)
    user.wait_until(lambda: tab.views.frame.views[0].pixels.std() < 0.6 * clear_pixels.std())

    user.click(tab.simulator.edit_setup_button)
    dialog = tab.findChild(SetupDialog)
    qtbot.keyClick(dialog.actor_source, Qt.Key.Key_End)
    user.click(dialog.submit_button)
    user.wait_until(lambda: tab.session.simulator.kind == "airsim")
    assert [role.name for role in load_setup(project).roles] == ["Quadrotor1"]


def test_recording_ends_while_the_simulator_hangs(standin, connect, project):
    server = standin()
    user, tab = connect(server.port)
    wait_for_airsim_preview(user, tab)
    user.click(tab.recorder.record_action)
    user.wait_until(project.has_images)
    server.faults["hang"] = math.inf
    user.click(tab.recorder.record_action)
    user.qtbot.waitUntil(lambda: not user.window.tasks.running_tasks, timeout=2000)
    assert len(project.images()) % 6 == 0


def test_a_refused_connection_is_shown_in_the_tab(standin, connect):
    server = standin()
    server.kill()
    user, tab = connect(server.port)
    user.wait_until(
        lambda: f"Cannot reach AirSim at 127.0.0.1:{server.port}" in tab.no_preview_page.text_label.text()
    )
    assert not tab.recorder.record_action.isEnabled()
