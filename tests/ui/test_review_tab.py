import threading

import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QImage

from studio.dataset.records import BIRD
from studio.ui.review.views import image_cache
from studio.ui.review.views.image_cache import Placeholder
from tests.samples import DRONE_BOX, add_layout, read_labels_by_name

Key, CTRL, SHIFT = Qt.Key, Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def open_canvas(open_review, project):
    add_layout(project, "a", 3)
    user, review = open_review(project)
    return user, review.canvas


def test_draw_move_reclassify_delete_then_undo_and_redo_it_all(open_canvas, project):
    user, canvas = open_canvas
    image, labels_before = canvas.image.id, read_labels_by_name(project)
    area = canvas.map_to_screen((100, 60, 140, 90))
    user.drag(canvas, area.bottomRight(), area.topLeft())
    assert project.boxes(image)[-1].corners == pytest.approx((100, 60, 140, 90), abs=0.5)
    user.drag(canvas, area.center(), area.center() + QPointF(20, -10) * canvas.viewport.zoom)
    user.press_key(Key.Key_Right)
    user.press_key(Key.Key_Down, SHIFT)
    user.press_key(Key.Key_2)
    assert project.boxes(image)[-1].corners == pytest.approx((121, 50, 161, 81), abs=0.7)
    assert project.boxes(image)[-1].class_id == BIRD
    user.click(canvas, canvas.map_to_screen(DRONE_BOX.corners).center().toPoint())
    user.press_key(Key.Key_Delete)
    labels_after = read_labels_by_name(project)
    assert [box.class_id for box in project.boxes(image)] == [BIRD, BIRD]

    user.press_key(Key.Key_D)
    for _ in range(6):
        user.press_key(Key.Key_Z, CTRL)
    assert read_labels_by_name(project) == labels_before and canvas.image.id == image
    for _ in range(6):
        user.press_key(Key.Key_Z, CTRL | SHIFT)
    assert read_labels_by_name(project) == labels_after


def test_a_box_dragged_past_the_edge_keeps_its_size(open_canvas, project):
    user, canvas = open_canvas
    user.drag(canvas, canvas.map_to_screen(DRONE_BOX.corners).center(), QPointF(1, 1))
    assert project.boxes(canvas.image.id)[0].corners == pytest.approx((0, 0, 30, 20))


def test_accepting_and_rejecting_go_to_the_next_image(open_canvas, project):
    user, _ = open_canvas
    user.press_key(Key.Key_Space)
    user.press_key(Key.Key_X)
    assert [image.status for image in project.images()] == ["accepted", "rejected", "unreviewed"]
    assert user.window.review_tab.page.position.text() == "3 of 3"


def test_browsing_and_pointer_jitter_change_no_label(open_canvas, project):
    user, canvas = open_canvas
    centre = canvas.map_to_screen(DRONE_BOX.corners).center()
    user.drag(canvas, centre, centre + QPointF(1, 1))
    for key in (Key.Key_E, Key.Key_Q, Key.Key_F, Key.Key_D, Key.Key_Right, Key.Key_Right, Key.Key_A):
        user.press_key(key)
    assert user.window.review_tab.page.position.text() == "2 of 3"
    assert project.query_value("SELECT count(*) FROM journal") == 0


def test_review_keys_do_nothing_on_other_tabs(open_canvas, project):
    user, _ = open_canvas
    user.select_tab(user.window.train_tab)
    user.press_key(Key.Key_X)
    assert project.query_value("SELECT count(*) FROM journal") == 0


def test_new_images_appear_and_a_missing_file_does_not_block_review(open_canvas, project):
    user, canvas = open_canvas
    add_layout(project, "b", 2)
    project.file_of(project.images()[-1]).unlink()
    user.wait_until(lambda: user.window.review_tab.page.position.text() == "1 of 5")
    for _ in range(4):
        user.press_key(Key.Key_D)
    assert "is missing" in user.window.review_tab.page.notice_bar.label.notice and not canvas.grab().isNull()
    user.press_key(Key.Key_X)
    assert canvas.image.status == "rejected"


def test_slow_decoding_does_not_block_key_input(open_review, project, monkeypatch):
    add_layout(project, "a", 3)
    read_allowed_event, original_read_image = threading.Event(), image_cache.read_image
    monkeypatch.setattr(
        image_cache, "read_image", lambda path: read_allowed_event.wait(60) and original_read_image(path)
    )
    user, review = open_review(project)
    user.press_key(Key.Key_D)
    displayed_state = review.page.position.text(), review.canvas.qimage
    read_allowed_event.set()
    assert displayed_state == ("2 of 3", Placeholder("Loading the image…"))
    user.wait_until(lambda: isinstance(review.canvas.qimage, QImage))


def test_a_filter_with_no_match_offers_to_clear_itself(open_canvas, qtbot):
    user, canvas = open_canvas
    review = user.window.review_tab
    qtbot.keyClick(review.filters.combo_boxes["marks"], Key.Key_Down)
    user.click(review.page.no_match.button)
    user.wait_until(lambda: canvas.isVisible() and review.page.position.text() == "1 of 3")
