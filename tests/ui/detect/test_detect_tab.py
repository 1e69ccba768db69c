import csv
from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtWidgets import QFileDialog, QLabel, QLineEdit
from shiboken6 import isValid

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.inference.streams.masks import load_masks
from studio.inference.streams.sources import parse_source
from studio.ui.settings import get_settings, set_project_setting
from tests.marker_tracking import render_markers
from tests.ui.conftest import has_worker_processes
from tests.ui.detect.sources import HEIGHT, PASSWORD, WIDTH, drop_file, enter_source
from tests.videos import write_video


def wait_for_events(user, tab, expected_classes):
    user.wait_until(lambda: tab.page.status_label.text() == "Analysis complete")
    assert [event.class_name for event in tab.page.event_list.events] == expected_classes


def draw_mask(user, tab, top_left, bottom_right):
    user.press_key(Qt.Key.Key_M)
    to_screen = tab.page.video.mask_editor.fractions_to_screen
    user.drag(tab.page.video, to_screen.map(QPointF(*top_left)), to_screen.map(QPointF(*bottom_right)))


def test_dropped_video_plays_with_tracks_and_its_events_reach_the_project(
    detect_tab, video_path, project, monkeypatch
):
    user, tab = detect_tab
    page = tab.page
    drop_file(tab, video_path)
    user.wait_until(lambda: page.video.tracks and len(page.video.tracks[0].trail) > 1)
    wait_for_events(user, tab, ["drone", "bird"])
    assert all(event.thumbnail for event in page.event_list.events)
    assert user.window.minimumSizeHint().width() <= 1366 and user.window.minimumSizeHint().height() <= 700

    user.press_key(Qt.Key.Key_Period)  # pauses
    user.click(page.timeline, QPoint(round(page.timeline.time_to_x(2.95)), page.timeline.height() - 2))
    for key, expected_x in ((None, 180), (Qt.Key.Key_Comma, 174), (Qt.Key.Key_Period, 180)):
        if key:
            user.press_key(key)
        user.wait_until(lambda x=expected_x: [track.corners[0] for track in page.video.tracks] == [x])
    user.wait_until(lambda: page.time_label.text() == "0:03 / 0:04")

    user.click(page.timeline, page.timeline.get_bars()[1][1].center().toPoint())
    for key in (Qt.Key.Key_F, Qt.Key.Key_Down, Qt.Key.Key_F, Qt.Key.Key_R):  # R replaces the second F
        user.press_key(key)
    user.wait_for_jobs()

    def list_statuses(source_name):
        return {image.status for image in project.images(Selection(sources=(source_name,)))}

    assert list_statuses("false-drone-alarms") == {"accepted"}
    assert list_statuses("false-bird-alarms") == {"rejected"}
    assert list_statuses("tracks-for-review") == {"unlabelled"}
    assert page.event_list.currentIndex().data().endswith("Sent for review")
    user.press_key(Qt.Key.Key_U)
    user.wait_for_jobs()
    assert list_statuses("tracks-for-review") == {"rejected"}

    table_path = video_path.with_name("events.csv")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(table_path), ""))
    user.click(tab.commands.save_events)
    user.wait_for_jobs()
    rows = csv.DictReader(table_path.read_text().splitlines())
    assert [(row["class"], row["start"], float(row["end_s"])) for row in rows] == [
        ("drone", "0:00", 2),
        ("bird", "0:02", 3.9),
    ]

    user.select_tab(user.window.dataset_tab)
    assert not tab.controller.monitor.is_playing and not tab.commands.send_false_alarm.isEnabled()


def test_mask_removes_events_and_is_remembered_for_its_source(detect_tab, video_path):
    user, tab = detect_tab
    drop_file(tab, video_path)
    user.wait_until(lambda: tab.page.video.image)
    draw_mask(user, tab, (-0.1, 0.02), (0.5, 0.5))
    wait_for_events(user, tab, ["bird"])
    [mask] = load_masks(parse_source(video_path))
    assert mask == pytest.approx((0, 0.02, 0.5, 0.5), abs=0.01)

    tab.commands.close_source.trigger()
    assert tab.empty_page.isVisible()
    (menu := tab.source_bar.recent_menu).popup(QPoint())
    user.click(menu, menu.actionGeometry(menu.actions()[0]).center())
    user.wait_until(lambda: tab.page.video.image)
    user.press_key(Qt.Key.Key_M)
    user.click(tab.page.video, tab.page.video.mask_editor.locate_handle(mask).toPoint())
    wait_for_events(user, tab, ["drone", "bird"])
    assert load_masks(parse_source(video_path)) == ()


def test_errors_name_the_cause_and_keep_what_was_found(detect_tab, video_path, tmp_path):
    user, tab = detect_tab
    enter_source(user, tab, f"admin:{PASSWORD}@camera/live")
    message = user.answer_message_box("OK")
    assert "does not exist" in message and PASSWORD not in message

    (notes_path := tmp_path / "notes.mp4").write_text("not a video")
    drop_file(tab, notes_path)
    user.wait_until(tab.empty_page.isVisible)
    assert tab.empty_page.text_label.text().startswith("notes.mp4: it is not a video")

    images = [render_markers(WIDTH, HEIGHT, drone=(4 * index, 40)) for index in range(40)]
    content = write_video(path := tmp_path / "cut.avi", images, "mjpeg").read_bytes()
    path.write_bytes(content[: len(content) // 2])
    drop_file(tab, path)
    user.wait_until(lambda: tab.page.error_label.isVisible() and tab.page.event_list.events)
    assert tab.page.error_label.text().startswith("cut.avi: it ends after")


def test_stream_is_tracked_and_its_password_is_stored_nowhere(detect_tab, camera_server, project, tmp_path):
    user, tab = detect_tab
    enter_source(user, tab, f"http://admin:wrong@{camera_server}/live")
    user.wait_until(lambda: "refused the user name or password" in tab.empty_page.text_label.text())

    enter_source(user, tab, f"http://admin:{PASSWORD}@{camera_server}/live?token={PASSWORD}")
    user.wait_until(lambda: any(event.end_s > event.start_s + 0.5 for event in tab.page.event_list.events))
    user.press_key(Qt.Key.Key_Down)
    assert tab.controller.monitor.describe_frame() == "Replay of event 1"
    user.press_key(Qt.Key.Key_Space)
    assert tab.controller.monitor.describe_frame() == ""
    draw_mask(user, tab, (-0.1, 0.02), (0.5, 0.5))
    user.wait_until(lambda: tab.page.event_list.events[0].has_ended and not tab.page.video.tracks)
    user.click(tab.commands.stop)
    user.wait_until(lambda: tab.page.status_label.text() == "Stopped")
    user.press_key(Qt.Key.Key_F)
    user.wait_for_jobs()
    assert project.images(Selection(sources=("false-drone-alarms",)))

    tab.source_bar.source_edit.undo()
    texts = [widget.text() for kind in (QLabel, QLineEdit) for widget in user.window.findChildren(kind)]
    assert f"http://{camera_server}/live?token=***" in texts and PASSWORD not in str(texts)
    get_settings().sync()
    paths = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"masks.json", "project.db", Path(get_settings().fileName()).name} <= {path.name for path in paths}
    assert not [path for path in paths if PASSWORD.encode() in path.read_bytes()]


def test_opening_another_project_stops_the_stream(start_application, camera_server, project, tmp_path):
    set_project_setting(project.directory, "tab", "Detect")
    user, controller = start_application(project.directory)
    tab = controller.window.detect_tab
    assert controller.window.tabs.currentWidget() is tab
    enter_source(user, tab, f"http://admin:{PASSWORD}@{camera_server}/live")
    user.wait_until(lambda: tab.page.video.tracks)
    with Project(tmp_path / "other", create=True) as other_project:
        set_project_setting(other_project.directory, "tab", "Detect")
    controller.open_project(other_project.directory, False)
    user.wait_until(lambda: not isValid(tab))
    assert not has_worker_processes()
