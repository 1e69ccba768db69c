import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QPointF, Qt

from studio.dataset.check import check_project
from studio.dataset.media.images import read_image
from studio.models.runs import list_runs
from studio.ui.dataset.export_dialog import ExportDialog
from tests.samples import HEIGHT, WIDTH, make_small_plan
from tests.ui.lookup import wait_for_dialog


def test_record_review_export_and_train(open_window, project, qtbot):
    user, window = open_window(project, make_small_plan())
    capture_tab = window.capture_tab
    review_tab = window.review_tab
    dataset_tab = window.dataset_tab
    train_tab = window.train_tab

    user.wait_until(lambda: capture_tab.views.frame)
    assert [view.camera for view in capture_tab.views.frame.views] == [0, 1, 2, 3, 4, 5]
    user.click(capture_tab.recorder.record_action)
    recording = capture_tab.session.recording
    user.wait_until(lambda: recording.step_count >= 2)
    for _ in range(4):
        qtbot.keyClick(capture_tab.conditions.sliders["fog"].slider, Qt.Key.Key_Right)
    user.wait_until(
        lambda: capture_tab.views.frame.scenario.conditions.fog == 0.04 and recording.step_count >= 7
    )
    user.click(capture_tab.recorder.record_action)
    user.wait_for_jobs()
    images = project.images()
    assert len(images) == 6 * recording.step_count
    assert (images[0].fog, images[-1].fog, images[-1].weather) == (0, 0.04, "fog")
    assert read_image(project.file_of(images[0])).shape == (HEIGHT, WIDTH, 3)

    user.select_tab(review_tab)
    canvas = review_tab.canvas

    def can_be_enlarged(box):
        return not box.ignored and box.x2 < WIDTH - 20 and box.y2 < HEIGHT - 20

    for _ in images:
        if canvas.image.split == "train" and any(map(can_be_enlarged, canvas.boxes)):
            break
        user.press_key(Qt.Key.Key_D)
    for _ in range(1 + [*map(can_be_enlarged, canvas.boxes)].index(True)):
        user.press_key(Qt.Key.Key_E)
    original_box, image = canvas.selected_box, canvas.image
    corner = canvas.map_to_screen(original_box.corners).bottomRight() + QPointF(3, 3)
    user.drag(canvas, corner, corner + QPointF(40, 24))
    [corrected_box] = [box for box in project.boxes(image.id) if box.id == original_box.id]
    zoom = canvas.viewport.zoom
    assert corrected_box.corners == pytest.approx(
        (*original_box.corners[:2], original_box.x2 + 40 / zoom, original_box.y2 + 24 / zoom)
    )

    user.select_tab(dataset_tab)
    user.click(dataset_tab.import_export.export_action)
    user.click(wait_for_dialog(user, ExportDialog).submit_button)
    user.wait_for_jobs()
    assert "Exported" in dataset_tab.result_panel.summary.toPlainText()
    rows = (
        Path(project.directory, "exports", "yolo", "labels", "train", image.name)
        .with_suffix(".txt")
        .read_text()
        .splitlines()
    )
    x1, y1, x2, y2 = corrected_box.corners
    expected_values = [corrected_box.class_id, (x1 + x2) / 2 / WIDTH, (y1 + y2) / 2 / HEIGHT]
    expected_values += [(x2 - x1) / WIDTH, (y2 - y1) / HEIGHT]
    assert pytest.approx(expected_values, abs=1e-7) in [[float(cell) for cell in row.split()] for row in rows]

    user.select_tab(train_tab)
    train_tab.minutes.setValue(0.1)
    user.click(train_tab.train_action)
    user.wait_until(lambda: window.tasks.running_tasks[0].progress.stage == "Training")
    user.select_tab(review_tab)
    user.press_key(Qt.Key.Key_Space)
    assert project.get_image(image.id).status == "accepted"
    user.select_tab(capture_tab)
    start_time_s = capture_tab.views.frame.time_s
    user.wait_until(lambda: capture_tab.views.frame.time_s > start_time_s + 0.3)
    assert window.tasks.running_tasks
    user.select_tab(train_tab)
    user.wait_for_jobs()
    [run] = list_runs(project)
    user.wait_until(lambda: train_tab.metric_labels["map50"].text() == f"{run.scores['map50']:.3f}")
    user.wait_until(lambda: train_tab.curves_page.view and train_tab.curves_page.view.lines)
    assert list(train_tab.curves_page.view.lines["loss"].getData()[1]) == [
        point["loss"] for point in run.curve
    ]
    assert "optimistic" in train_tab.notes_label.text()
    assert check_project(project).ok
    assert not {"torch", "ultralytics"} & set(sys.modules)
