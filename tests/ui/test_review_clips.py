from PySide6.QtCore import Qt

from studio.dataset.records import BIRD, DRONE, Proposal
from studio.review.model_tracks import store_tracks
from tests.clips import add_clip, make_bird, make_drone, make_frame_boxes, snapshot_labels

Key, Modifier = Qt.Key, Qt.KeyboardModifier


def add_unlabelled_clip(project, frame_count):
    return add_clip(project, "a", make_frame_boxes(frame_count), [[]] * frame_count, status="unlabelled")


def click_timeline(user, timeline, index, modifier):
    timeline.repaint()
    [row] = (row for row, tracks in enumerate(timeline.rows) if any(index in track for track in tracks))
    point = timeline.get_cell_rect(index, row).center().toPoint()
    user.qtbot.mouseClick(timeline, Qt.MouseButton.LeftButton, modifier, point)


def test_clip_is_labelled_in_three_actions_and_played_with_its_boxes(open_review, project):
    images = add_unlabelled_clip(project, 12)
    user, review = open_review(project)
    rect = review.canvas.map_to_screen(make_drone(0).corners)
    user.drag(review.canvas, rect.topLeft(), rect.bottomRight())
    assert review.page.notice_bar.buttons["follow"].isVisible()
    user.press_key(Key.Key_F, Modifier.ShiftModifier)
    user.wait_until(lambda: review.page.notice_bar.label.notice == "Followed boxes to accept or reject: 11")
    user.press_key(Key.Key_Y)
    labels = snapshot_labels(project)
    assert [(status, len(boxes)) for status, boxes in labels] == [("unreviewed", 1)] * 12

    shown_boxes = {}
    review.canvas.zoomed.connect(
        lambda: shown_boxes.update({review.canvas.image.id: review.canvas.selected_box})
    )
    user.press_key(Key.Key_Plus)
    zoom = review.canvas.viewport.zoom
    user.press_key(Key.Key_V)
    user.wait_until(lambda: review.commands.play.iconText() == "Play")
    assert shown_boxes == {image: project.boxes(image)[0] for image in images}
    assert review.canvas.viewport.zoom == zoom

    for key in (Key.Key_Less, Key.Key_Less, Key.Key_V, Key.Key_Space):  # Space only pauses
        user.press_key(key)
    assert (review.canvas.image.id, review.commands.play.iconText()) == (images[0], "Play")
    assert review.page.clip_panel.speed_list.currentText() == "0.25×"
    assert snapshot_labels(project) == labels


def test_proposed_tracks_are_resolved_with_one_key_each_and_a_range_is_marked_empty(open_review, project):
    images = add_unlabelled_clip(project, 10)
    tracks = [
        {images[step]: Proposal(BIRD, *make_bird(0).corners) for step in range(10)},
        {images[step]: Proposal(DRONE, *make_drone(step).corners) for step in range(4, 10)},
    ]
    store_tracks(project, project.images(), tracks)
    user, review = open_review(project)
    user.press_key(Key.Key_Z)
    assert review.canvas.selected_box == project.list_proposals(images[4])[0]
    user.press_key(Key.Key_Y)
    labelled = snapshot_labels(project)
    assert [(status, len(boxes)) for status, boxes in labelled] == [("unlabelled", 0)] * 4 + [
        ("unreviewed", 1)
    ] * 6

    user.press_key(Key.Key_Home, Modifier.ShiftModifier)
    assert review.page.notice_bar.label.notice.startswith("Frames selected: 5.")
    user.press_key(Key.Key_0)
    assert snapshot_labels(project) == [("accepted", [])] * 5 + labelled[5:]
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert snapshot_labels(project) == labelled

    user.press_key(Key.Key_D, Modifier.ShiftModifier)
    user.press_key(Key.Key_End)  # plain navigation deselects the range
    user.press_key(Key.Key_0)
    assert snapshot_labels(project) == [*labelled[:9], ("accepted", [])]


def test_tracks_are_split_trimmed_and_merged_on_the_timeline(open_review, project):
    images = add_clip(project, "a", [[make_drone(step, track="a")] for step in range(9)])
    user, review = open_review(project)
    timeline = review.page.timeline

    def list_names():
        return "".join(box.track for image in images for box in project.boxes(image))

    user.wait_until(lambda: timeline.rows)
    for index in (6, 3):
        click_timeline(user, timeline, index, Modifier.NoModifier)
        user.press_key(Key.Key_Slash)
    assert list_names() == "aaa222111"
    user.press_key(Key.Key_Right, Modifier.AltModifier)
    assert review.canvas.selected_box == project.boxes(images[5])[0]
    user.press_key(Key.Key_A, Modifier.ShiftModifier)
    user.press_key(Key.Key_Delete, Modifier.ShiftModifier)
    assert list_names() == "aaa2111"
    user.wait_until(lambda: sorted(len(track) for row in timeline.rows for track in row) == [1, 3, 3])
    click_timeline(user, timeline, 0, Modifier.NoModifier)
    click_timeline(user, timeline, 8, Modifier.ControlModifier)
    user.press_key(Key.Key_M, Modifier.ShiftModifier)
    assert list_names() == "aaa2aaa"


def test_edits_of_a_long_clip_do_not_block_the_window_and_keys_are_applied_in_order(
    open_review, project, monkeypatch
):
    monkeypatch.setattr("studio.ui.review.context.MAX_FOREGROUND_EDIT_SIZE", 4)
    monkeypatch.setattr("studio.ui.review.view_commands.MAX_FOREGROUND_EDIT_SIZE", 4)
    images = add_clip(project, "a", [[make_drone(step, track="a")] for step in range(9)])
    user, review = open_review(project)
    original_labels = snapshot_labels(project)
    user.press_key(Key.Key_E)
    with project.transaction():  # an edit on the window's thread would wait for this lock
        user.press_key(Key.Key_2, Modifier.AltModifier)
        user.press_key(Key.Key_Delete, Modifier.ShiftModifier)
        user.press_key(Key.Key_Delete, Modifier.ShiftModifier)  # by its turn, no box is selected
        user.press_key(Key.Key_D)
        assert review.canvas.image.id == images[0]
    user.wait_for_jobs()
    assert review.canvas.image.id == images[1]
    assert [boxes for _, boxes in snapshot_labels(project)] == [[]] * 9

    with project.transaction():
        user.press_key(Key.Key_Z, Modifier.ControlModifier)
    user.wait_for_jobs()
    assert review.canvas.selected_box.class_id == BIRD
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    user.wait_for_jobs()
    assert snapshot_labels(project) == original_labels

    user.press_key(Key.Key_A, Modifier.ControlModifier)
    user.press_key(Key.Key_0)
    user.wait_for_jobs()
    assert snapshot_labels(project) == [("accepted", [])] * 9
    assert not review.page.notice_bar.label.notice.startswith("Frames selected")
