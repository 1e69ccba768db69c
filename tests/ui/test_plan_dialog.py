from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from studio.capture.custom_assets import add_backdrop
from studio.capture.live.presets import save_preset
from studio.capture.live.session import LiveSession
from studio.capture.plans.plan_file import load_plan
from studio.capture.scene.conditions import Conditions
from studio.ui.capture.plan_dialog import SCENE_PLAN_NAME, SITE_PLAN_NAME, PlanDialog
from studio.ui.settings import set_project_setting
from studio.ui.tasks import BackgroundTask
from tests.samples import make_small_plan, write_files
from tests.ui.user import TIMEOUT_MS


def submit_plan(dialog):
    submissions = []
    dialog.plan_submitted.connect(lambda *arguments: submissions.append(arguments))
    dialog.submit_button.click()
    return submissions[0][:3]


def test_dialog_keeps_edits_and_follows_the_site(project, qtbot):
    session = LiveSession(seed=1)
    qtbot.addWidget(parent := QWidget())
    save_preset(project, "dusk", session.scenario.replace(conditions=Conditions(hour=18)))
    set_project_setting(project.directory, "plan dialog", "{damaged")

    def open_dialog():
        (dialog := PlanDialog(parent, project, session.simulator, session.scenario)).open()
        return dialog

    dialog = open_dialog()
    collapsed_height, hour_box = dialog.height(), dialog.form.fields["conditions.hour"].spin_boxes[0]
    assert hour_box.text() == "05:54" and not dialog.form.fields["flocks.count"].isVisible()
    dialog.form.more_button.click()
    assert dialog.form.fields["flocks.count"].isVisible() and collapsed_height < dialog.height() < 700
    dialog.form.more_button.click()
    assert dialog.height() == collapsed_height
    with qtbot.waitActive(dialog):
        dialog.activateWindow()
    hour_box.setFocus()
    hour_box.selectAll()
    qtbot.keyClicks(hour_box, "7:45")
    qtbot.keyClick(hour_box, Qt.Key.Key_Tab)
    [clutter_box] = dialog.form.fields["clutter_share"].spin_boxes
    assert clutter_box.text() == "50 %"
    clutter_box.setValue(80)
    dialog.image_count.setValue(77)
    dialog.seed.setValue(5)
    dialog.select_plan("Preset: dusk")
    assert hour_box.text() == "17:30"
    dialog.select_plan("weather")
    assert clutter_box.text() == "any"
    dialog.reject()
    assert submit_plan(open_dialog()) == (load_plan("weather"), load_plan("weather").images, 5)

    session.move_to_site("Bridge")
    session.set_cameras({"cameras": 2})
    plan, image_count, _ = submit_plan(open_dialog())
    assert (plan.environments, plan.rig.cameras, plan.conditions.hour[0]) == (("Bridge",), 2, 7.75)
    assert (image_count, plan.clutter_share) == (77, 0.8)
    dialog = open_dialog()
    assert dialog.plan_combo.currentText() == SITE_PLAN_NAME
    dialog.reset_button.click()
    plan, image_count, _ = submit_plan(dialog)
    assert (plan.name, plan.conditions, image_count) == ("Bridge", load_plan().conditions, 3000)
    qtbot.waitUntil(lambda: not parent.findChildren(BackgroundTask), timeout=TIMEOUT_MS)


def test_steered_scene_is_previewed_captured_and_restored(open_window, project, tmp_path):
    add_backdrop(project, [write_files(tmp_path, {"yard.jpg": None}) / "yard.jpg"])
    user, window = open_window(project, make_small_plan())
    tab = window.capture_tab
    user.wait_until(lambda: tab.preview.is_running)
    user.click(tab.recorder.pause_action)
    tab.session.move_to_site("yard")
    tab.camera_effects.sliders["jpeg_quality"].slider.setValue(40)
    user.click(tab.flights.add_buttons["distractor"])
    for altitude_m, is_absent in ((500, True), (tab.session.scenario.rig.height_m + 5, False)):
        tab.session.update_path("distractor 1", kind="hover", radius_m=30, altitude_m=altitude_m)
        user.wait_until(lambda: tab.views.frame and tab.views.frame.scenario == tab.session.scenario)
        assert tab.views.get_selection_notice().startswith("distractor 1 is in no view") == is_absent

    user.click(tab.more_like_this_action)
    dialog = tab.findChild(PlanDialog)
    assert dialog.plan_combo.currentText() == SCENE_PLAN_NAME
    user.wait_until(lambda: len(dialog.preview.samples) == 3)
    for frame, _ in dialog.preview.samples:
        assert frame.scenario.site.environment == "yard" and frame.views[0].boxes
        assert 35 <= frame.scenario.camera_model.jpeg_quality <= 45
    dialog.image_count.setValue(2)
    user.click(dialog.submit_button)
    user.wait_for_jobs()
    assert [image.environment for image in project.images()] == ["yard"] * 2

    expected_scenario = tab.session.create_snapshot()
    assert window.close()
    _, window = open_window(project, make_small_plan(), "Review")
    assert window.capture_tab.session.scenario == expected_scenario
