"""Tests of the Review tab's crops, label issues, proposals, filters and hand-overs."""

from dataclasses import replace

from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QFileDialog

from studio.dataset.database.project import Project
from studio.dataset.records import BIRD, DRONE
from studio.review.editor import Editor
from studio.review.label_issues.findings import Finding, store_findings
from studio.ui.filters import COUNT_ROLE
from studio.ui.review.dialogs.job_options import HandoverDialog, PrelabelDialog
from studio.ui.review.dialogs.lists import ConflictsDialog, HistoryDialog
from studio.ui.review.dialogs.ranges import RangesDialog
from tests.clips import add_clip, make_bird, make_drone, make_frame_boxes, snapshot_labels, store_detections
from tests.samples import add_layout
from tests.ui.lookup import wait_for_dialog

Key, Modifier = Qt.Key, Qt.KeyboardModifier


def test_crops_are_edited_in_bulk_and_only_loaded_ones_are_accepted(open_review, project, qtbot):
    add_layout(project, "a", 130)
    images, labels_before = project.list_image_ids(), snapshot_labels(project)
    project.file_of(project.get_image(images[9])).unlink()
    user, review = open_review(project)
    grid = review.grid
    user.press_key(Key.Key_G)
    user.wait_until(lambda: grid.tiles and grid.is_loaded)
    page = len(grid.tiles)
    assert 100 <= page < 130 and {tile.box.class_id for tile in grid.tiles} == {DRONE}

    user.drag(grid, QPointF(grid.get_cell_rect(0).center()), QPointF(grid.get_cell_rect(2).center()))
    user.press_key(Key.Key_2)
    user.click(grid, grid.get_cell_rect(4).center())
    qtbot.mouseClick(
        grid, Qt.MouseButton.LeftButton, Modifier.ControlModifier, grid.get_cell_rect(6).center()
    )
    user.press_key(Key.Key_Delete)
    class_and_box_count_pairs = [(boxes[0].class_id, len(boxes)) for _, boxes in snapshot_labels(project)[:7]]
    assert class_and_box_count_pairs == [*[(BIRD, 2)] * 3, (DRONE, 2), (BIRD, 1), (DRONE, 2), (BIRD, 1)]
    assert len(grid.tiles) == page
    user.press_key(Key.Key_Space)
    accepted_indices = [
        number for number, (_, boxes) in enumerate(snapshot_labels(project)) if boxes[0].checked
    ]
    assert accepted_indices == sorted(set(range(page)) - {4, 6, 9}) and grid.tiles[0].image.id == images[page]

    for _ in range(3):
        user.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert snapshot_labels(project) == labels_before
    expected_tile = grid.tiles[1]
    qtbot.mouseClick(grid, Qt.MouseButton.LeftButton, pos=grid.get_cell_rect(1).center())
    qtbot.mouseDClick(grid, Qt.MouseButton.LeftButton, pos=grid.get_cell_rect(1).center())
    user.wait_until(lambda: review.navigator.is_listed and review.canvas.isVisible())
    assert review.canvas.selected_box == expected_tile.box


def test_top_label_issue_opens_with_its_reason_and_one_key_corrects_it(open_review, project):
    labels = make_frame_boxes(12)
    labels[5][0] = replace(labels[5][0], class_id=BIRD)
    images = add_clip(project, "a", make_frame_boxes(12), labels)
    user, review = open_review(project)
    user.press_key(Key.Key_S)
    user.click(review.page.no_issues.button)
    user.wait_for_jobs()
    user.wait_until(lambda: review.navigator.is_listed and "but" in review.page.notice_bar.label.notice)
    assert review.canvas.selected_box == project.boxes(images[5])[0]
    user.press_key(Key.Key_J)
    assert project.boxes(images[5])[0].class_id == DRONE and not review.page.notice_bar.label.notice


def test_correcting_a_label_issue_manually_keeps_its_box_selected(open_review, project):
    images = add_clip(project, "a", make_frame_boxes(3))
    findings = {
        image: [
            Finding("position", f"<b>{box.id}", 1 / box.id, box.corners, box.id)
            for box in project.boxes(image)
        ]
        for image in images
    }
    store_findings(project, findings)
    Editor(project).set_status(images[0], "accepted")
    user, review = open_review(project)
    user.press_key(Key.Key_S)
    notice_label = review.page.notice_bar.label
    user.wait_until(lambda: notice_label.notice == "<b>3 (and 1 more)")
    assert "<b>" not in notice_label.toolTip()
    for _ in range(3):
        user.press_key(Key.Key_Right)
    assert [box.x1 for box in project.boxes(images[1])] == [make_drone(1).x1 + 3, make_bird(1).x1]
    user.press_key(Key.Key_J)
    assert review.canvas.selected_box.id == 4 and notice_label.notice == "<b>4"


def test_proposals_arrive_from_the_background_and_space_makes_them_labels(open_review, project):
    images = add_clip(project, "a", make_frame_boxes(2), [[], []], status="unlabelled")
    store_detections(project, images, make_frame_boxes(2))
    user, review = open_review(project)
    user.click(review.commands.prelabel)
    user.click(wait_for_dialog(user, PrelabelDialog).submit_button)
    user.wait_for_jobs()
    user.wait_until(lambda: len(review.canvas.boxes) == 2)
    assert snapshot_labels(project) == [("unlabelled", [])] * 2
    for key in (Key.Key_Q, Key.Key_Delete, Key.Key_Space, Key.Key_G):
        user.press_key(key)
    labels = [(status, [box.corners for box in boxes]) for status, boxes in snapshot_labels(project)]
    assert labels == [("accepted", [make_drone(0).corners]), ("unlabelled", [])]
    user.wait_until(lambda: len(review.grid.tiles) == 3 and review.grid.is_loaded)
    user.press_key(Key.Key_Space)
    assert [(box.origin, box.checked) for box in project.boxes(images[1])] == [("model", True)] * 2
    assert all(tile.is_accepted for tile in review.grid.tiles)


def test_filters_show_counts_and_location_and_undo_persist_across_windows(open_review, project, qtbot):
    add_layout(project, "clear", 2, weather="clear", environment="Park", hour=9)
    add_layout(project, "foggy", 4, weather="fog", environment="Park", hour=17)
    user, review = open_review(project)
    weathers = review.filters.combo_boxes["weathers"]
    user.click(weathers)
    user.wait_until(lambda: weathers.itemData(1, COUNT_ROLE))
    assert [weathers.itemData(index, COUNT_ROLE) for index in (1, 2, 3)] == [2, 4, 0]
    weathers.hidePopup()

    user.click(review.filter_bar.ranges)
    dialog = review.findChild(RangesDialog)
    qtbot.keyClicks(dialog.bounds["hour"][1], "17h\r")
    assert "'17h' is not a number" in dialog.error_label.text()
    qtbot.keyClick(dialog.bounds["hour"][1], Key.Key_Backspace)
    qtbot.keyClicks(dialog.bounds["hour"][0], "12")
    user.click(dialog.submit_button)
    user.wait_until(lambda: review.page.position.text() == "1 of 4")
    user.press_key(Key.Key_Space)
    user.press_key(Key.Key_X)
    user.wait_until(lambda: review.page.progress.text == "2 of 4 reviewed")
    user.window.close()

    user, review = open_review(project)
    assert review.page.position.text() == "3 of 4"
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert [status for status, _ in snapshot_labels(project)][2:4] == ["accepted", "unreviewed"]


def test_the_edits_of_another_window_appear_and_the_history_leads_to_them(open_review, project, qtbot):
    images = add_clip(project, "a", make_frame_boxes(3))
    user, review = open_review(project)
    Editor(project, "<b>second").delete([project.boxes(image)[0].id for image in images[::2]])
    user.wait_until(lambda: len(review.canvas.boxes) == 1)
    assert not review.commands.undo.isEnabled()
    user.press_key(Key.Key_H, Modifier.ControlModifier | Modifier.ShiftModifier)
    table = review.findChild(HistoryDialog).table
    user.wait_until(table.get_rows)
    newest_item = table.topLevelItem(0)
    assert [newest_item.text(index) for index in (1, 2)] == ["<b>second", "delete (2 boxes)"]
    table.setCurrentItem(newest_item)
    qtbot.keyClick(table, Key.Key_Return)
    assert review.canvas.image.id == images[2]


def test_merging_a_handover_shows_its_conflict(open_review, project, qtbot, monkeypatch):
    [image] = add_clip(project, "a", make_frame_boxes(1))
    user, review = open_review(project)
    review.commands.create_handover.trigger()
    dialog = wait_for_dialog(user, HandoverDialog)
    qtbot.keyClicks(dialog.annotator, "annotator")
    directory = dialog.output_directory
    user.click(dialog.submit_button)
    assert f"in {directory}. Images: 1." in user.answer_message_box("OK")
    with Project(directory) as handover:
        Editor(handover).place_box(1, (5, 5, 25, 25))
    user.press_key(Key.Key_E)
    user.press_key(Key.Key_Right)

    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(directory / "project.db"), ""))
    review.commands.merge.trigger()
    assert "until you choose: 1" in user.answer_message_box("OK")
    user.wait_until(lambda: review.canvas.suggested_boxes == [((5, 5, 25, 25), "annotator")])
    user.wait_until(review.findChild(ConflictsDialog).table.get_rows)
    user.click(review.findChild(ConflictsDialog).take_theirs_button)
    assert project.boxes(image)[0].corners == (5, 5, 25, 25) and not review.canvas.suggested_boxes
