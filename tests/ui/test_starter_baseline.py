import shutil
from pathlib import Path

from PySide6.QtCore import Qt

from studio.dataset.database.predictions import write_predictions
from studio.dataset.records import Detection
from studio.dataset.splits.assignment import finalize_splits
from studio.evaluation.evaluator import evaluate_run, load_cached_evaluation, load_run_snapshot
from studio.inference.cache import get_detector_key
from studio.models.registry import find_model
from studio.models.runs import add_run, find_run, update_run
from studio.models.training_options import TrainingOptions
from studio.ui.train.report_dialog import ReportDialog
from tests.samples import make_small_plan
from tests.ui.lookup import open_lazy_page, wait_for_dialog

WEIGHTS_PATH = Path(__file__).parents[1] / "compatibility" / "data" / "transfer.pt"


def cache_detections(project, model_name, snapshot, is_detected):
    """Cache each label for which `is_detected(image, box)` as a detection, so that no network runs."""
    predictions = [
        (
            image,
            [
                Detection(snapshot.classes[box.class_id], 0.99, box.corners)
                for box in snapshot.get_labels(image)
                if is_detected(image, box)
            ],
        )
        for image in snapshot.images
    ]
    write_predictions(project, get_detector_key(find_model(project, model_name)), predictions)


def test_starter_is_a_baseline_on_the_images_of_the_selected_run(open_window, drawn, qtbot):
    finalize_splits(drawn)
    run = add_run(drawn, [1], TrainingOptions(model="compact").to_settings(), "finished")
    shutil.copy(WEIGHTS_PATH, run.weights)
    snapshot = load_run_snapshot(drawn, run)
    cache_detections(drawn, "run1", snapshot, lambda _, box: snapshot.classes[box.class_id] == "drone")
    run_images = evaluate_run(drawn, run, max_images=4).primary_domain.images
    run = find_run(drawn, "run1")
    assert len(run_images) < len(load_cached_evaluation(drawn, run).primary_domain.images)
    cache_detections(drawn, "starter", snapshot, lambda image, _: image in run_images)

    user, window = open_window(drawn, make_small_plan(), "Train")
    tab, table = window.train_tab, window.train_tab.run_table
    user.wait_until(tab.get_selected_runs)
    assert table.topLevelItem(1).isHidden()

    def get_baseline_row():
        return [table.topLevelItem(1).text(column) for column in range(4)]

    tab.baseline.show_action.trigger()
    user.wait_until(lambda: get_baseline_row() == ["starter", "baseline", "on run1's images", "1.000"])
    assert "minus the starter's is -0.500" in tab.notes_label.text()
    position = table.visualItemRect(table.topLevelItem(1)).center()
    qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert [run.name for run in tab.get_selected_runs()] == ["run1"]
    page = open_lazy_page(user, tab.pages, "Metrics")
    user.wait_until(lambda: page.views[1:])
    assert [(*row[:2], row[5]) for row in page.views[1].table.get_rows()][2:] == [
        ("bird", "run1", "0.000"),
        ("bird", "starter", "1.000"),
    ]

    update_run(drawn, run, scores=run.scores | {"map50": 0.9})  # as if the labels had changed since
    user.wait_until(lambda: get_baseline_row()[2:] == ["where run1 has 0.500", "1.000"])
    user.click(tab.run_actions.compare_action)
    comparison_table = wait_for_dialog(user, ReportDialog).report.sections[0]
    assert [row[0].split()[0] for row in comparison_table.rows] == ["starter", "run1"]
