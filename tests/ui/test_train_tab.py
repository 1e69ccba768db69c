import re

from PySide6.QtCore import Qt

from studio.dataset.database.predictions import write_predictions
from studio.evaluation.reports.elements import Chart, Line
from studio.inference.cache import get_detector_key
from studio.models.registry import find_model
from studio.models.runs import Run, find_run, list_runs
from studio.ui.train.options_dialog import OptionsDialog
from studio.ui.train.report_dialog import ReportDialog
from studio.ui.train.report_views import ChartView
from studio.ui.train.run_summary import describe_run
from tests.samples import make_small_plan
from tests.ui.lookup import open_lazy_page, wait_for_dialog


def get_run_statuses(tab):
    return [re.sub(r"ended after only \d+ steps", "finished", row[2]) for row in tab.run_table.get_rows()]


def click_run(user, tab, row_index, modifier=Qt.KeyboardModifier.NoModifier):
    position = tab.run_table.visualItemRect(tab.run_table.topLevelItem(row_index)).center()
    user.qtbot.mouseClick(tab.run_table.viewport(), Qt.MouseButton.LeftButton, modifier, position)


def test_run_paused_by_closing_the_window_is_resumed_stopped_and_compared(open_window, trained):
    user, window = open_window(trained, make_small_plan(), "Train")
    tab = window.train_tab
    user.select_tab(tab)
    user.click(tab.controls.options_action)
    dialog = wait_for_dialog(user, OptionsDialog)
    dialog.model.setCurrentText("run1")
    dialog.seed.setValue(7)
    user.click(dialog.submit_button)
    user.wait_until(lambda: any(task.progress.stage == "Training" for task in window.tasks.running_tasks))
    user.click(tab.train_action)
    user.wait_until(
        lambda: (
            get_run_statuses(tab) == ["queued", "training", "finished"]
            and len(window.tasks.running_tasks) == 1
        )
    )
    window.close()
    user.answer_message_box("Stop and Close")
    user.wait_until(lambda: not window.isVisible())
    assert [run.status for run in list_runs(trained)] == ["queued", "paused", "finished"]
    paused_run = find_run(trained, "run2")
    assert (paused_run.settings["parent"], paused_run.settings["seed"]) == ("run1", 7)

    user, window = open_window(trained, make_small_plan(), "Train")
    tab = window.train_tab
    user.select_tab(tab)
    user.wait_until(lambda: get_run_statuses(tab))
    user.click(tab.controls.stop_action)
    user.wait_until(lambda: get_run_statuses(tab)[0] == "stopped")
    click_run(user, tab, 1)
    user.click(tab.controls.resume_action)
    user.wait_until(lambda: any(task.progress.stage == "Training" for task in window.tasks.running_tasks))
    user.click(tab.controls.stop_action)
    user.wait_until(lambda: get_run_statuses(tab) == ["stopped", "stopped", "finished"])
    assert find_run(trained, "run2").settings["steps"] > paused_run.settings["steps"]

    empty_predictions = [
        (image, []) for image in trained.images()
    ]  # so that comparing need not start a detector
    write_predictions(trained, get_detector_key(find_model(trained, "run2")), empty_predictions)
    click_run(user, tab, 2, Qt.KeyboardModifier.ControlModifier)
    user.click(tab.run_actions.compare_action)
    table = wait_for_dialog(user, ReportDialog).report.sections[0]
    assert [row[0] for row in table.rows] == ["run1 (from starter)", "run2 (from run1)"]


def test_threshold_updates_error_analysis_and_a_false_negative_opens_in_review(open_window, trained, qtbot):
    user, window = open_window(trained, make_small_plan(), "Train")
    user.select_tab(window.train_tab)
    page = open_lazy_page(user, window.train_tab.pages, "Error analysis")
    user.wait_until(lambda: page.gallery.tiles)
    qtbot.keyClick(page.threshold_editor.value_slider.slider, Qt.Key.Key_End)
    assert page.confusion_table.table.get_rows()[0][:2] == ["drone", "0"]
    assert page.false_positive_table.table.get_rows()[0][2] == "0.000"
    qtbot.keyClick(page.threshold_editor.value_slider.slider, Qt.Key.Key_Home)
    assert page.false_positive_table.table.get_rows()[0][3] != "0"
    qtbot.keyClick(page.threshold_editor.value_slider.slider, Qt.Key.Key_End)
    user.wait_until(
        lambda: "0.99 for drone" in window.train_tab.threshold_label.text() and not window.tasks.running_tasks
    )
    scores = find_run(trained, "run1").scores
    assert scores["classes"]["drone"]["recall"] == 0
    assert window.train_tab.metric_labels["recall"].text() == f"{scores['recall']:.3f}"
    assert find_model(trained, "run1").thresholds.get_threshold("drone") == 0.99
    user.wait_until(lambda: not page._gallery_query.is_running and not page._evaluation_query.is_running)

    false_negative, position = (
        page.gallery.tiles[1].error,
        page.gallery.visualItemRect(page.gallery.item(1)).center(),
    )
    user.click(page.gallery.viewport(), position)
    qtbot.mouseDClick(page.gallery.viewport(), Qt.MouseButton.LeftButton, pos=position)
    user.wait_until(
        lambda: window.review_tab.isVisible() and len(window.review_tab.image_cursor.image_ids) == 96
    )
    canvas = window.review_tab.canvas
    assert (canvas.image.id, canvas.selected_box.id) == (false_negative.image_id, false_negative.box_id)
    assert canvas.rect().contains(canvas.map_to_screen(false_negative.corners).center().toPoint())


def test_run_description_lists_weak_slices(tmp_path):
    def make_metrics(map50):
        return {"precision": 1, "recall": 1, "map50": map50, "map50_95": map50, "labels": 20, "images": 5}

    slices = {"size": {"under 16 px": make_metrics(0.2), "16 to 32 px": make_metrics(0.8)}}
    scores = make_metrics(0.5) | {"slices": slices, "split": "val", "notes": []}
    notes = describe_run(Run(1, "run1", "", "finished", {}, [], scores, 1, False, tmp_path))
    assert "Weak size, under 16 px" in notes and "16 to 32" not in notes


def test_chart_escapes_html_in_names(qtbot):
    name = "<b>kite</b> & <img src=x>"
    qtbot.addWidget(view := ChartView(Chart(name, "Recall", [Line(name, "#ff0000", ([0, 1], [1, 0]))])))
    [(_, entry)] = view.plotItem.legend.items
    assert entry.item.toPlainText() == view.plotItem.titleLabel.item.toPlainText() == name
