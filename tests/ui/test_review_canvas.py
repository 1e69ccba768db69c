import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QAction, QImage, QKeyEvent, QWheelEvent
from PySide6.QtWidgets import QApplication, QDialogButtonBox, QInputDialog, QLabel, QLineEdit

from studio.dataset.boxes import box_centre
from studio.dataset.records import BIRD, DRONE, Box
from studio.review.history import list_events
from studio.ui.review.dialogs.shortcuts import ShortcutsDialog
from tests.clips import add_clip, make_bird, make_drone, make_frame_boxes, shift_box, snapshot_labels
from tests.samples import read_file_contents

Key, Modifier = Qt.Key, Qt.KeyboardModifier
TINY_BOX = Box(DRONE, 100, 80, 105, 85, "import")


def grab_box_pixels(view, corners):
    assert isinstance(view.qimage, QImage)
    qimage = view.grab(view.map_to_screen(corners).toRect().adjusted(1, 1, -1, -1)).toImage()
    return np.array(qimage.constBits())


@pytest.mark.usefixtures("starter_onnx_cache")
def test_five_pixel_box_can_be_selected_magnified_and_adjusted(open_review, project):
    [image] = add_clip(project, "a", [[TINY_BOX]])
    user, review = open_review(project)
    canvas, loupe = review.canvas, review.page.details.loupe
    user.wait_until(lambda: isinstance(canvas.qimage, QImage))
    user.click(canvas, canvas.map_to_screen(TINY_BOX.corners).center().toPoint())
    assert loupe.map_to_screen(TINY_BOX.corners).width() > 80
    outlined_pixels = [grab_box_pixels(view, TINY_BOX.corners) for view in (canvas, loupe)]
    user.press_key(Key.Key_H)
    assert all(
        map(
            np.array_equal,
            outlined_pixels,
            [grab_box_pixels(view, TINY_BOX.corners) for view in (canvas, loupe)],
        )
    )
    user.press_key(Key.Key_H)

    corner = loupe.map_to_screen(TINY_BOX.corners).bottomRight() + QPointF(3, 3)
    user.drag(loupe, corner, corner + QPointF(1, 1) * loupe.viewport.zoom)
    user.press_key(Key.Key_Left, Modifier.ControlModifier)
    assert project.boxes(image)[0].corners == pytest.approx((99, 80, 106, 86), abs=0.1)
    user.press_key(Key.Key_T)
    user.wait_until(lambda: project.boxes(image)[0].corners == TINY_BOX.corners)
    user.press_key(Key.Key_M)
    assert project.boxes(image)[0].unsure
    user.press_key(Key.Key_O)
    assert project.boxes(image)[0].origin == "import" and not project.boxes(image)[0].ignored


def test_zoom_is_anchored_at_the_cursor_and_tone_changes_only_the_view(open_review, project):
    add_clip(project, "a", [[TINY_BOX]])
    user, review = open_review(project)
    canvas, files = review.canvas, read_file_contents(project.directory / "images")
    user.wait_until(lambda: isinstance(canvas.qimage, QImage))
    point = canvas.map_to_screen(TINY_BOX.corners).center()
    wheel_arguments = QPoint(), QPoint(0, 120 * 20), Qt.MouseButton.NoButton, Modifier.NoModifier
    QApplication.sendEvent(
        canvas, QWheelEvent(point, point, *wheel_arguments, Qt.ScrollPhase.NoScrollPhase, False)
    )
    assert (
        canvas.viewport.zoom == 64
        and canvas.map_to_screen(TINY_BOX.corners).center().toPoint() == point.toPoint()
    )
    initial_mean_intensity = grab_box_pixels(canvas, TINY_BOX.corners).mean()
    user.press_key(Key.Key_BracketRight)
    assert grab_box_pixels(canvas, TINY_BOX.corners).mean() > initial_mean_intensity + 5
    user.press_key(Key.Key_B)
    assert grab_box_pixels(canvas, TINY_BOX.corners).mean() == initial_mean_intensity
    assert read_file_contents(project.directory / "images") == files


def test_copying_interpolating_and_changing_a_whole_track(open_review, project):
    images = add_clip(
        project, "a", make_frame_boxes(6), [[make_drone(0)], *[[]] * 4, [shift_box(make_drone(5), -1, 0)]]
    )
    user, review = open_review(project)
    for key in (Key.Key_C, Key.Key_Right, Key.Key_End, Key.Key_E, Key.Key_Right, Key.Key_K):
        user.press_key(key)
    assert [len(project.boxes(image)) for image in images] == [1, 1, 0, 0, 0, 1]
    assert review.page.notice_bar.label.notice == "Interpolated boxes to accept or reject: 3"
    user.click(review.page.notice_bar.buttons["accept_gap"])
    assert [project.boxes(image)[0].x1 for image in images] == [20, 21, 25.75, 30.5, 35.25, 40]
    user.press_key(Key.Key_2, Modifier.AltModifier)
    assert {box.class_id for _, boxes in snapshot_labels(project) for box in boxes} == {BIRD}
    timeline = review.page.timeline
    user.wait_until(
        lambda: (
            [len(track) for row in timeline.rows for track in row] == [6]
            and timeline.rows[0][0][2].class_id == BIRD
        )
    )
    user.click(timeline, timeline.get_cell_rect(2, 0).center().toPoint())
    assert review.canvas.selected_box == project.boxes(images[2])[0]
    user.press_key(Key.Key_Delete, Modifier.ShiftModifier)
    assert snapshot_labels(project) == [("unreviewed", [])] * 6


def test_interpolated_boxes_are_moved_accepted_and_rejected_by_keyboard(open_review, project):
    images = add_clip(
        project, "a", make_frame_boxes(7), [[make_drone(0)], *[[]] * 5, [make_drone(6, checked=True)]]
    )
    user, review = open_review(project)
    for key in (Key.Key_E, Key.Key_K, Key.Key_D, Key.Key_E, Key.Key_Return):
        user.press_key(key)
    assert review.canvas.selected_box == project.list_proposals(images[2])[0]
    for key in (Key.Key_Right, Key.Key_Right, Key.Key_D, Key.Key_E, Key.Key_Delete, Key.Key_D):
        user.press_key(key)
    assert [(box.x1, box.origin) for box in project.boxes(images[2])] == [(30, "person")]
    assert [len(project.list_proposals(image)) for image in images] == [0, 0, 0, 0, 1, 1, 0]
    user.press_key(Key.Key_X, Modifier.ShiftModifier)
    assert not any(map(project.list_proposals, images))
    assert [len(project.boxes(image)) for image in images] == [1, 1, 1, 0, 0, 0, 1]


def test_jumping_from_box_to_box_and_marking_an_image_empty(open_review, project):
    images = add_clip(project, "a", [[make_drone(0)], [], [make_bird(2)]])
    user, review = open_review(project)
    for _ in range(2):
        user.press_key(Key.Key_E, Modifier.ShiftModifier)
    assert review.canvas.selected_box == project.boxes(images[2])[0]
    user.press_key(Key.Key_0)
    assert snapshot_labels(project)[2] == ("accepted", [])


def test_boxes_are_added_corrected_and_accepted_with_no_mouse(open_review, project):
    drones = [make_drone(0), make_drone(20), make_drone(40)]
    images = add_clip(project, "a", [drones, [], [make_bird(2)]])
    user, review = open_review(project)
    for key in (Key.Key_E, Key.Key_Return, Key.Key_Delete, Key.Key_E):
        user.press_key(key)
    assert review.canvas.selected_box.corners == drones[2].corners
    for repeat_index in range(12):
        event = QKeyEvent(QEvent.Type.KeyPress, Key.Key_Down, Modifier.NoModifier, autorep=repeat_index > 0)
        QApplication.sendEvent(review.canvas, event)
    assert review.canvas.selected_box.y1 == drones[2].y1 + 24
    assert list_events(project, limit=1)[0].description == "drone, 24×16 at 180, 70 → drone, 24×16 at 180, 94"
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert [box.corners for box in project.boxes(images[0])] == [drones[0].corners, drones[2].corners]
    user.press_key(Key.Key_Return)
    assert project.get_image(images[0]).status == "accepted" and review.canvas.image.id == images[2]
    user.press_key(Key.Key_F)
    user.press_key(Key.Key_W, Modifier.ShiftModifier)
    assert (
        box_centre(review.canvas.selected_box.corners) == complex(160, 90)
        and len(project.boxes(images[2])) == 2
    )


def test_panning_going_to_a_name_and_pasting_there(open_review, project, qtbot):
    images = add_clip(project, "a", make_frame_boxes(3), [*make_frame_boxes(1), [], []])
    user, review = open_review(project)
    canvas, right = review.canvas, Qt.MouseButton.RightButton
    for _ in range(3):
        user.press_key(Key.Key_Plus)
    initial_rect, start = canvas.map_to_screen(TINY_BOX.corners), canvas.rect().center()
    qtbot.mousePress(canvas, right, pos=start)
    qtbot.mouseMove(canvas, start + QPoint(30, -20))
    qtbot.mouseRelease(canvas, right, pos=start + QPoint(30, -20))
    assert canvas.map_to_screen(TINY_BOX.corners) == initial_rect.translated(30, -20)
    user.press_key(Key.Key_Right, Modifier.ShiftModifier)
    assert canvas.map_to_screen(TINY_BOX.corners).x() < initial_rect.x()

    user.press_key(Key.Key_C, Modifier.ControlModifier)
    user.press_key(Key.Key_G, Modifier.ControlModifier)
    dialog = review.findChild(QInputDialog)
    qtbot.keyClicks(dialog.findChild(QLineEdit), project.get_image(images[2]).name.upper())
    user.click(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok))
    user.press_key(Key.Key_V, Modifier.ControlModifier)
    assert [box.corners for box in project.boxes(images[2])] == [
        box.corners for box in make_frame_boxes(1)[0]
    ]
    assert review.image_cursor.find_by_name("%") is None


def test_details_panel_shows_box_metadata_and_other_cameras(open_review, captured):
    user, review = open_review(captured)
    details, first_image = review.page.details, review.canvas.image
    box = next(box for box in captured.boxes(first_image.id) if not box.ignored)
    user.wait_until(details.boxes.count)
    assert f"{box.actor_model}" in details.boxes.item(0).text()
    assert f"{box.range_m:.0f} m away" in details.boxes.item(0).text()
    user.click(details.pages.tabBar(), details.pages.tabBar().tabRect(1).center())
    user.click(details.cameras.viewport(), QPoint(20, 10))
    other_image = review.canvas.image
    assert (other_image.sequence_id, other_image.step) == (
        first_image.sequence_id,
        first_image.step,
    ) and other_image.camera != first_image.camera


def test_shortcuts_are_unique_and_listed_in_the_dialog(open_review, project):
    add_clip(project, "a", make_frame_boxes(1))
    user, review = open_review(project)
    # Another tab may use the same key, if its action is disabled while Review is shown.
    actions = {*review.findChildren(QAction), *filter(QAction.isEnabled, user.window.findChildren(QAction))}
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys))
    user.press_key(Key.Key_Question)
    texts = [action.text() for action in review.findChild(ShortcutsDialog).findChildren(QLabel)]
    assert texts[texts.index("T") + 1] == "Tighten to the Object" and "Whole Track: bird" in texts
