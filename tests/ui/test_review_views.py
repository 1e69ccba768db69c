"""Tests of the thumbnails, crop orders, predictions, Tighten and the Classes dialog."""

from itertools import combinations

import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtWidgets import QInputDialog

from studio.dataset.boxes import box_iou
from studio.dataset.database.predictions import get_predicted_image_ids
from studio.dataset.database.selection import Selection
from studio.dataset.records import DRONE, Box, Detection
from studio.evaluation.metrics.errors import DetectionError
from studio.inference.cache import get_detector_key
from studio.models.registry import get_starter_model
from studio.review.label_issues.findings import Finding, store_findings
from studio.review.proposals import store_proposals
from studio.ui.review.dialogs.classes import ClassesDialog
from studio.ui.review.views.overlays import HIGHLIGHT_COLOUR, Caption, draw_captions
from tests.clips import add_clip, make_drone, make_frame_boxes, store_detections
from tests.samples import add_layout

Key, CTRL, SHIFT = Qt.Key, Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def count_pixels(widget, colour):
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    return memoryview(image.constBits()).cast("I").tolist().count(colour.rgb())


def choose_item(user, combo_box, text):
    combo_box.setCurrentText(text)
    combo_box.activated.emit(combo_box.currentIndex())
    user.wait_until(lambda: user.window.review_tab.navigator.is_listed)


def test_thumbnails_are_paged_selected_rejected_as_one_step_and_opened(open_review, project):
    add_layout(project, "a", 70)
    user, review = open_review(project)
    grid = review.image_grid
    user.press_key(Key.Key_G, SHIFT)
    user.wait_until(lambda: len(grid.tiles) == grid.page_size > 20 and grid.is_loaded)
    user.press_key(Key.Key_Right)
    user.press_key(Key.Key_Right, SHIFT)
    user.press_key(Key.Key_X)
    assert project.list_image_ids(Selection(statuses=("rejected",))) == [2, 3]
    assert grid.get_selected_image_ids() == [4]
    user.press_key(Key.Key_Z, CTRL)
    user.press_key(Key.Key_A, CTRL)
    user.press_key(Key.Key_Space)
    assert project.list_image_ids(Selection(statuses=("accepted",))) == [*range(1, grid.page_size + 1)]
    assert grid.tiles[0].image.id == grid.page_size + 1
    user.press_key(Key.Key_A)
    user.click(grid, point := grid.get_cell_rect(5).center())
    user.qtbot.mouseDClick(grid, Qt.MouseButton.LeftButton, pos=point)
    assert review.canvas.isVisible() and review.canvas.image.id == 6


def test_crops_are_sorted_and_filtered_and_an_accepted_page_counts_as_reviewed(open_review, project):
    add_layout(project, "a", 3, [], status="unlabelled")
    for image, confidence, side_px in zip(project.images(), (0.6, 0.9, 0.3), (30, 10, 20), strict=True):
        store_proposals(project, image, [Detection("drone", confidence, (0, 0, side_px, 9))], "starter", 0)
    user, review = open_review(project)
    user.press_key(Key.Key_G)
    for text, expected_ids in (("Smallest first", [2, 3, 1]), ("Most confident first", [2, 1, 3])):
        choose_item(user, review.view_options.order_list, text)
        assert [tile.image.id for tile in review.grid.tiles] == expected_ids
    review.filters.set_selection(Selection(intervals=(("confidence", 0.5, 1),)))
    user.wait_until(lambda: len(review.grid.tiles) == 2 and review.grid.is_loaded)
    user.press_key(Key.Key_Space)
    user.wait_until(lambda: review.page.progress.text == "2 of 3 reviewed")


def test_negligible_label_issues_are_listed_only_on_request(open_review, project):
    add_layout(project, "a", 3, [make_drone(0)])
    scores = {1: 0.002, 2: 0.9, 3: 0.004}
    store_findings(
        project,
        {
            image_id: [Finding("empty", "", score, make_drone(0).corners, image_id)]
            for image_id, score in scores.items()
        },
    )
    user, review = open_review(project)
    user.press_key(Key.Key_S)
    user.wait_until(lambda: review.image_cursor.image_ids.tolist() == [2])
    check_box = review.view_options.low_scores_box
    user.click(check_box, check_box.rect().center() - check_box.rect().topRight() / 3)
    user.wait_until(lambda: review.image_cursor.image_ids.tolist() == [2, 3, 1])
    review.set_mode("crops")
    choose_item(user, review.view_options.order_list, "Highest issue score first")
    assert [tile.image.id for tile in review.grid.tiles] == [2, 3, 1]


@pytest.mark.usefixtures("starter_onnx_cache")
def test_a_false_alarm_is_drawn_and_magnified_with_its_models_predictions(open_review, project):
    image_ids = add_clip(project, "a", make_frame_boxes(3))
    false_alarm = Box(DRONE, 150, 90, 156, 94)
    store_detections(project, image_ids[:2], [[make_drone(0)], [make_drone(1), false_alarm]], confidence=0.99)
    user, review = open_review(project)
    canvas, loupe = review.canvas, review.page.details.loupe
    review.show_detection_error(DetectionError(2, false_alarm.corners, DRONE, "drone 0.99", None, "starter"))
    user.wait_until(lambda: len(canvas.predicted_boxes) == 2 and review.navigator.is_listed)
    assert [box.caption for box in canvas.predicted_boxes] == ["false alarm: drone 0.99", "drone 0.99"]
    for view in (canvas, loupe):
        rect = view.map_to_screen(false_alarm.corners)
        assert (
            QRectF(view.rect()).contains(rect) and rect.width() > 60 and count_pixels(view, HIGHLIGHT_COLOUR)
        )

    user.press_key(Key.Key_A)
    assert [box.corners for box in canvas.predicted_boxes] == [make_drone(0).corners]
    user.press_key(Key.Key_End)  # this image has no cached predictions
    user.wait_until(lambda: review.view_options.predictions.status_label.text().endswith("found"))
    assert get_predicted_image_ids(project, get_detector_key(get_starter_model())) == set(image_ids)
    user.press_key(Key.Key_Home)
    user.press_key(Key.Key_P, SHIFT)
    user.wait_until(lambda: not canvas.predicted_boxes)
    assert project.get_last_id("journal") == 0


@pytest.mark.usefixtures("starter_onnx_cache")
def test_tighten_runs_the_starter_in_the_background_and_is_one_undo_step(open_review, captured):
    image_id, label = max(
        (
            (image.id, box)
            for image in captured.images()
            for box in captured.boxes(image.id)
            if not box.ignored and len(captured.boxes(image.id)) == 1
        ),
        key=lambda pair: min(pair[1].width, pair[1].height) * (pair[1].contrast or 0),
    )
    user, review = open_review(captured)
    margin_px = label.size / 4
    loose_corners = label.x1 - margin_px, label.y1 - margin_px, label.x2 + margin_px, label.y2 + margin_px
    review.navigator.session.editor.place_box(label.id, loose_corners)
    review.navigator.open_image(image_id, label.id)
    review.refresh()
    [loose_box] = captured.boxes(image_id)
    user.press_key(Key.Key_T)
    assert captured.boxes(image_id) == [loose_box]
    user.wait_until(lambda: captured.boxes(image_id) != [loose_box])
    assert box_iou(captured.boxes(image_id)[0].corners, label.corners) > box_iou(
        loose_box.corners, label.corners
    )
    user.press_key(Key.Key_Z, CTRL)
    assert captured.boxes(image_id) == [loose_box]


def test_a_class_is_added_used_merged_and_restored_by_undo(open_review, project):
    add_layout(project, "a", 1, [make_drone(0)])
    user, review = open_review(project)

    def submit_prompt(button, text, expected_row_count):
        user.click(button)
        prompt = next(prompt for prompt in dialog.findChildren(QInputDialog) if prompt.isVisible())
        prompt.setTextValue(text)
        prompt.accept()
        user.wait_until(lambda: len(dialog.table.get_rows()) == expected_row_count)

    review.commands.edit_classes.trigger()
    dialog = review.findChild(ClassesDialog)
    submit_prompt(dialog.add_button, "<b>kite", 3)
    user.wait_until(lambda: review.page.class_list.count() == 3)
    review.navigator.session.editor.reclassify([1], 2)
    assert not dialog.merge_button.isEnabled()
    dialog.table.setCurrentItem(dialog.table.topLevelItem(2))
    submit_prompt(dialog.merge_button, "bird", 2)
    assert dialog.table.get_rows()[1] == ("bird", "1", "1")
    dialog.close()
    user.wait_until(lambda: review.commands.undo.text() == "&Undo Merge Classes")
    user.click(review.commands.undo)
    user.wait_until(lambda: review.page.class_list.count() == 3)
    assert review.page.class_list.itemText(review.canvas.boxes[0].class_id) == "<b>kite"


def test_captions_of_adjacent_boxes_cover_neither_each_other_nor_a_box(qtbot):
    outlines = [QRectF(100 + 25 * index, 100, 20, 20) for index in range(3)]
    captions = [Caption(outline, "drone? 87%", QColor("white")) for outline in outlines]
    with QPainter(image := QImage(400, 300, QImage.Format.Format_RGB32)) as painter:
        caption_rects = draw_captions(painter, captions, outlines)
    assert len(caption_rects) == 3 and QRectF(image.rect()).contains(caption_rects[2])
    assert not any(first.intersects(second) for first, second in combinations([*caption_rects, *outlines], 2))
