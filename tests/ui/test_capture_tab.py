import math
import sys

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QToolButton

from studio.capture.custom_assets import add_backdrop
from studio.capture.live.handles import get_handles
from studio.capture.plans.plan_file import load_plan
from studio.dataset.boxes import box_iou
from studio.dataset.database.trash import list_trash
from studio.ui.capture.cameras_dialog import CamerasDialog
from studio.ui.capture.custom_asset_dialog import CustomAssetDialog
from studio.ui.capture.plan_dialog import PlanDialog
from studio.ui.capture.plan_preview import RENDER_DELAY_MS
from studio.ui.capture.recordings_dialog import RecordingsDialog
from studio.ui.settings import get_settings
from studio.ui.tasks import BackgroundTask
from tests.samples import SMALL_PLAN_TOML, make_small_plan, write_files


@pytest.fixture
def live_preview(open_window, project):
    user, window = open_window(project, make_small_plan())
    user.wait_until(
        lambda: window.capture_tab.views.frame and not window.capture_tab.session.has_unrouted_paths
    )
    return user, window.capture_tab


def select_combo_item(user, combo_box, text):
    combo_box.showPopup()
    view = combo_box.view()
    view.setCurrentIndex(view.model().index(combo_box.findText(text), 0))
    user.qtbot.keyClick(view, Qt.Key.Key_Return)
    assert combo_box.currentText() == text


def test_panels_update_the_running_preview(live_preview, qtbot):
    user, tab = live_preview
    first_frame = tab.views.frame
    qtbot.keyClick(tab.conditions.sliders["hour"].slider, Qt.Key.Key_End)
    qtbot.keyClick(tab.flights.sliders["radius_m"].slider, Qt.Key.Key_Home)
    user.click(tab.flights.add_buttons["bird"])
    user.click(tab.site.new_site_button)
    user.wait_until(lambda: tab.views.frame.scenario.site != first_frame.scenario.site)
    frame = tab.views.frame
    assert frame.views[0].pixels.mean() < first_frame.views[0].pixels.mean() / 2
    assert frame.scenario.actors[0].path.radius_m == 3
    assert frame.scenario.actors[-1].name == tab.flights.actor_combo.currentText() == "bird 4"
    for _ in frame.scenario.actors:
        user.click(tab.flights.remove_button)
    user.wait_until(lambda: not any(view.boxes for view in tab.views.frame.views))


def test_paths_are_selected_and_dragged_on_the_map(live_preview, qtbot):
    user, tab = live_preview
    user.click(tab.recorder.pause_action)
    user.wait_until(lambda: tab.session.overview)

    def get_path():
        return tab.session.get_actor("drone 1").path

    def drag_handle(handle, position):
        user.drag(
            tab.site_map,
            tab.site_map.map_to_screen(get_handles(get_path())[handle]),
            tab.site_map.map_to_screen(position),
        )

    select_combo_item(user, tab.flights.path_kind_combo, "circle")
    drag_handle("radius", (15, 0))
    drag_handle("centre", (5, -8))
    assert (get_path().radius_m, *get_path().centre_m) == pytest.approx((15, 5, -8), abs=1)
    assert tab.flights.sliders["radius_m"].slider.value() == round(get_path().radius_m)

    select_combo_item(user, tab.flights.path_kind_combo, "waypoints")
    drag_handle(0, (-12, 14))
    assert get_handles(get_path())[0] == pytest.approx((-12, 14), abs=1)
    qtbot.mouseDClick(
        tab.site_map, Qt.MouseButton.LeftButton, pos=tab.site_map.map_to_screen((25, -17)).toPoint()
    )
    assert len(get_path().waypoints) == 6
    qtbot.mouseClick(
        tab.site_map, Qt.MouseButton.RightButton, pos=tab.site_map.map_to_screen((-12, 14)).toPoint()
    )
    assert len(get_path().waypoints) == 5

    select_combo_item(user, tab.flights.path_kind_combo, "hover")
    drag_handle("anchor", (0, 12))
    assert not tab.flights.sliders["speed_m_s"].isEnabled()
    tab.session.update_path("drone 1", altitude_m=tab.session.scenario.rig.height_m + 2)
    user.wait_until(lambda: tab.views.frame.scenario == tab.session.scenario)
    [box] = (box for box in tab.views.frame.views[0].boxes if box.track == "drone 1")
    assert (box.x1 + box.x2) / 2 == pytest.approx(160, abs=30)

    select_combo_item(user, tab.flights.path_kind_combo, "approach")
    min_distance_m = min(
        math.dist(point, tab.session.scenario.rig.position) for point in get_path().sample_points(0)
    )
    assert 2 < min_distance_m < 5


def test_masks_flocks_strip_layout_weather_levels_and_enlarged_view(live_preview, qtbot):
    user, tab = live_preview
    initial_brightness = tab.views.frame.views[0].pixels.mean()
    user.click(tab.show_masks_action)
    user.wait_until(lambda: tab.views.frame.views[0].pixels.mean() < 0.6 * initial_brightness)
    user.click(tab.flights.add_buttons["flock"])
    tab.flights.flock_size.setValue(50)
    user.wait_until(
        lambda: any(
            box.track == "flock 1" and box.ignored for view in tab.views.frame.views for box in view.boxes
        )
    )
    assert tab.session.get_actor("flock 1").members == 50

    user.click(tab.show_strip_action)
    *strip, _ = (cell for _, cell in tab.views.get_cells())
    assert [cell.topLeft() for cell in strip[1:]] == [cell.topRight() for cell in strip[:-1]]
    user.click(tab.views, (strip[3].bottomLeft() + QPointF(2, -2)).toPoint())
    assert tab.views.get_cells()[-1][0] == 3
    tab.conditions.step_buttons["snow"].menu().actions()[3].trigger()
    user.wait_until(lambda: tab.views.frame.scenario.conditions.snow == 0.25)
    qtbot.mouseDClick(tab.views, Qt.MouseButton.LeftButton, pos=strip[4].center().toPoint())
    user.wait_until(lambda: [view.camera for view in tab.views.frame.views] == [4])


def test_preset_restores_the_scenario_in_a_new_window(live_preview, open_window, project):
    user, tab = live_preview
    user.click(tab.recorder.pause_action)
    user.click(tab.site.new_site_button)
    tab.conditions.sliders["fog"].slider.setValue(6)
    user.click(tab.flights.add_buttons["flock"])
    user.wait_until(lambda: not tab.session.has_unrouted_paths)
    saved_scenario = tab.session.scenario
    expected_positions = [pose.position for pose in saved_scenario.compute_state(tab.session.time_s).poses]
    user.click(tab.presets.save_button)
    user.enter_name("<b>dusk's</b> 100%")

    user, window = open_window(project, make_small_plan())
    tab = window.capture_tab
    user.click(tab.recorder.pause_action)
    select_combo_item(user, tab.presets.preset_combo, "<b>dusk's</b> 100%")
    user.wait_until(lambda: tab.views.frame and tab.views.frame.scenario.site == saved_scenario.site)
    assert tab.conditions.sliders["fog"].slider.value() == 6
    for pose, expected_position in zip(
        tab.session.scenario.compute_state(tab.session.time_s).poses, expected_positions, strict=True
    ):
        assert math.dist(pose.position, expected_position) < 1e-6
    user.click(tab.presets.remove_button)
    user.answer_message_box("Remove")
    assert tab.presets.preset_combo.count() == 0


def test_editing_saving_running_and_deleting_a_plan(live_preview, project):
    user, tab = live_preview
    user.click(tab.run_plan_action)
    dialog = tab.findChild(PlanDialog)
    select_combo_item(user, dialog.plan_combo, "simd3")
    user.wait_until(
        lambda: (
            "178,639 images to capture" in dialog.summary_label.text() and "GB" in dialog.summary_label.text()
        )
    )
    assert not dialog.form.fields["empty_share"].isEnabled()
    dialog.toml_editor.setPlainText("imgaes = 12")
    assert "'imgaes' is not a key" in dialog.summary_label.text() and not dialog.submit_button.isEnabled()
    dialog.toml_editor.setPlainText(f"images = 6\n{SMALL_PLAN_TOML}")
    dialog.form.fields["environments"].item_actions["Bridge"].trigger()
    dialog.form.fields["flocks.count"].spin_boxes[0].setValue(2)
    user.click(dialog.save_button)
    user.enter_name("harbour")
    plan = load_plan("harbour", project.directory)
    assert (plan.environments, plan.flocks.count, plan.images) == (("Bridge",), (2, 2), 6)
    user.click(dialog.submit_button)
    user.wait_for_jobs()
    assert [image.environment for image in project.images()] == ["Bridge"] * 6

    user.click(tab.recordings_action)
    dialog = tab.findChild(RecordingsDialog)
    user.wait_until(dialog.table.get_rows)
    assert [(name, images) for name, *_, images in dialog.table.get_rows()] == [("harbour-seed0", "6")]
    assert not dialog.submit_button.isEnabled()
    user.click(dialog.remove_button)
    user.answer_message_box("Remove")
    user.wait_for_jobs()
    assert not project.has_images()


def test_added_backdrop_appears_in_the_preview(live_preview, tmp_path):
    user, tab = live_preview
    write_files(tmp_path, {"yard.jpg": None, "broken.jpg": b"nonsense"})
    user.click(tab.simulator.add_asset_button)
    dialog = tab.findChild(CustomAssetDialog)
    dialog.kind.setCurrentIndex(2)
    dialog.set_paths([tmp_path / "broken.jpg"])
    user.click(dialog.submit_button)
    assert "broken.jpg cannot be a backdrop" in user.answer_message_box("OK")
    dialog.set_paths([tmp_path / "yard.jpg"])
    user.click(dialog.submit_button)
    user.wait_until(lambda: tab.views.frame and tab.views.frame.scenario.site.environment == "yard")
    user.wait_until(lambda: not tab.conditions.sliders["hour"].isEnabled())
    assert "lighting of a backdrop image" in tab.conditions.limitations_label.text()


def test_live_detection_runs_by_default_and_can_be_disabled(open_window, project):
    get_settings().clear()
    user, window = open_window(project, make_small_plan())
    tab = window.capture_tab
    tab.session.paused = True
    tab.session.set_rig(height_m=40, tilt_deg=[20])
    tab.session.set_model("drone 1", "cargo-hexa")
    tab.session.update_path(
        "drone 1", kind="hover", centre_m=(0, 0), radius_m=7, altitude_m=43, start_bearing_deg=60
    )

    def is_drone_tracked(camera):
        frame = tab.views.frame
        boxes = frame.views[camera].boxes if frame and frame.scenario == tab.session.scenario else []
        return any(
            track.overlay.class_name == "drone" and box_iou(track.overlay.corners, box.corners) > 0.3
            for track in tab.views.tracks.get(camera, ())
            for box in boxes
            if box.track == "drone 1"
        )

    user.wait_until(lambda: is_drone_tracked(1))
    assert sorted(tab.views.tracks) == list(range(6))
    tab.session.update_path("drone 1", start_bearing_deg=120)
    user.wait_until(lambda: is_drone_tracked(2))
    select_combo_item(user, tab.detector.model_combo, "Off")
    assert not tab.views.tracks and not get_settings().value("live detections", type=bool)


def test_pause_stops_the_clock_but_still_renders_changes(live_preview, qtbot):
    user, tab = live_preview
    user.click(tab.recorder.pause_action)
    times = []
    for snow in (0.01, 0.02, 0.03):
        qtbot.keyClick(tab.conditions.sliders["snow"].slider, Qt.Key.Key_Right)
        user.wait_until(lambda snow=snow: tab.views.frame.scenario.conditions.snow == snow)
        times.append(tab.views.frame.time_s)
    assert times[1] == times[2]


def test_wheel_events_do_not_change_unfocused_controls(open_window, project):
    tab = open_window(project, make_small_plan())[1].capture_tab
    tab.views.setFocus()
    for control in (tab.simulator.kind, tab.site.sliders["height_m"].slider):
        expected_state = tab.session.scenario, tab.simulator.kind.currentText()
        centre = control.mapTo(tab.window(), control.rect().center())
        QTest.wheelEvent(tab.window().windowHandle(), QPointF(centre), QPoint(0, -120))
        assert (tab.session.scenario, tab.simulator.kind.currentText()) == expected_state


def test_camera_settings_apply_to_recordings_and_are_saved(live_preview, open_window, project):
    user, tab = live_preview
    user.click(tab.simulator.cameras_button)
    dialog = tab.findChild(CamerasDialog)
    for values in ((24, 7680, 7680, 90), (2, 200, 160, 90)):
        assert dialog.isVisible()
        for spin_box, value in zip(dialog.fields.values(), values, strict=True):
            spin_box.setValue(value)
        user.click(dialog.submit_button)
    user.wait_until(lambda: [camera for camera, _ in tab.views.get_cells()] == [0, 1])
    user.click(tab.recorder.record_action)
    user.wait_until(project.has_images)
    user.click(tab.recorder.record_action)
    user.wait_for_jobs()
    assert {(image.camera, image.width, image.height) for image in project.images()} == {
        (camera, 200, 160) for camera in (0, 1)
    }
    _, second_window = open_window(project, make_small_plan(), "Review")
    assert second_window.capture_tab.session.scenario.rig.fov_deg == 90


def test_recording_with_a_backlog_can_be_truncated(live_preview, project):
    user, tab = live_preview
    user.click(tab.recorder.record_action)
    user.wait_until(project.has_images)
    tab.session.recording.enqueue_due_steps(tab.session.scenario, tab.session.time_s + 3600)
    for _ in range(2):
        user.click(user.window.tasks.findChild(QToolButton))
    assert "discard the last 60 min" in user.answer_message_box("Discard the Rest")
    user.wait_for_jobs()
    assert len(project.images()) == tab.session.recording.image_count >= 6


def test_plan_dialog_opened_from_another_tab_lists_custom_assets(open_review, project, tmp_path):
    add_backdrop(project, [write_files(tmp_path, {"yard.jpg": None}) / "yard.jpg"])
    user, _ = open_review(project)
    user.press_key(Qt.Key.Key_R, Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier)
    assert "yard" in user.window.findChild(PlanDialog).form.fields["environments"].item_actions


def test_plan_dialog_starts_no_rendering_after_the_window_has_closed(open_review, project, qtbot):
    user, _ = open_review(project)
    user.press_key(Qt.Key.Key_R, Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier)
    assert user.window.findChild(PlanDialog) and user.window.close()
    qtbot.wait(2 * RENDER_DELAY_MS)
    assert not any(task.isRunning() for task in user.window.findChildren(BackgroundTask))


@pytest.mark.parametrize("finish_first", [False, True])
def test_discarded_recording_is_deleted_or_if_stored_moved_to_the_trash(live_preview, project, finish_first):
    user, tab = live_preview
    user.click(tab.recorder.record_action)
    user.wait_until(project.has_images)
    if finish_first:
        user.click(tab.recorder.record_action)
        user.wait_for_jobs()
    user.click(tab.recorder.discard_action)
    user.answer_message_box("Discard")
    user.wait_for_jobs()
    assert not project.has_images()
    assert bool(list_trash(project)) == any(project.directory.rglob("*.jpg")) == finish_first


def test_closing_during_a_recording_stores_the_recorded_steps(live_preview, project):
    user, tab = live_preview
    user.click(tab.recorder.record_action)
    user.wait_until(lambda: tab.session.recording.step_count >= 2)
    assert not user.window.close()
    user.answer_message_box("Stop and Close")
    user.wait_until(lambda: not user.window.isVisible())
    assert len(project.images()) == 6 * tab.session.recording.step_count


def test_running_a_plan_from_a_file(live_preview, project, tmp_path):
    user, tab = live_preview
    user.click(tab.run_plan_action)
    dialog = tab.findChild(PlanDialog)
    for text, is_valid in (("images = -1", False), ("images = 14\n" + SMALL_PLAN_TOML, True)):
        (tmp_path / "plan.toml").write_text(text)
        dialog.select_plan(str(tmp_path / "plan.toml"))
        assert dialog.submit_button.isEnabled() == is_valid
    user.click(dialog.submit_button)
    user.wait_until(
        lambda: tab.campaign.isVisible() and tab.campaign.progress_bars[0].text().endswith(" of 14")
    )
    assert tab.session.paused and "worker" in tab.campaign.rate_label.text()
    user.wait_for_jobs()
    user.wait_until(tab.campaign.isHidden)
    assert len(project.images()) == 14 and not tab.session.paused


@pytest.mark.skipif(sys.platform != "linux", reason="hides the drivers from EGL")
def test_missing_opengl_shows_an_error_with_a_retry_button(open_window, project, monkeypatch):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "none.json")
    user, window = open_window(project)
    user.wait_until(window.capture_tab.no_preview_page.isVisible)
    assert "OpenGL" in window.capture_tab.no_preview_page.text_label.text()
    assert not window.capture_tab.recorder.record_action.isEnabled()
    monkeypatch.undo()
    user.click(window.capture_tab.no_preview_page.button)
    user.wait_until(lambda: window.capture_tab.views.frame)


def test_a_wading_bird_is_selected_in_the_window_and_labelled(live_preview):
    user, tab = live_preview
    user.click(tab.recorder.pause_action)
    select_combo_item(user, tab.flights.actor_combo, "bird 1")
    select_combo_item(user, tab.flights.model_combo, "heron")
    select_combo_item(user, tab.flights.path_kind_combo, "rest")
    assert not tab.flights.sliders["speed_m_s"].isEnabled()
    tab.session.update_path(
        "bird 1", radius_m=4, start_bearing_deg=0, altitude_m=tab.session.scenario.rig.height_m
    )
    user.wait_until(lambda: tab.views.frame.scenario == tab.session.scenario)
    [box] = (box for box in tab.views.frame.views[0].boxes if box.track == "bird 1")
    assert box.actor_model == "heron" and not box.ignored
