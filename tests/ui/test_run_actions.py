import shutil
from pathlib import Path

from PySide6.QtCore import Qt

from studio.dataset.database.predictions import write_predictions
from studio.dataset.splits.assignment import finalize_splits
from studio.evaluation.evaluator import evaluate_run
from studio.inference.cache import get_detector_key
from studio.models.registry import find_model
from studio.models.runs import add_run, list_runs
from studio.models.training_options import TrainingOptions
from tests.samples import make_small_plan
from tests.ui.lookup import open_lazy_page

WEIGHTS_PATH = Path(__file__).parents[1] / "compatibility" / "data" / "transfer.pt"


def test_slice_opens_in_review_and_the_run_is_renamed_and_deleted(open_window, drawn):
    finalize_splits(drawn)
    run = add_run(drawn, [1], TrainingOptions(model="compact").to_settings(), "finished")
    shutil.copy(WEIGHTS_PATH, run.weights)
    predictions = [(image, []) for image in drawn.images()]  # cached, so that no network runs
    write_predictions(drawn, get_detector_key(find_model(drawn, "run1")), predictions)
    evaluate_run(drawn, run)
    user, window = open_window(drawn, make_small_plan(), "Train")
    tab = window.train_tab
    user.wait_until(tab.get_selected_runs)
    page = open_lazy_page(user, tab.pages, "Metrics")
    user.wait_until(lambda: page.views)
    table = page.views[0].table
    row_index, row = next((index, row) for index, row in enumerate(table.get_rows()) if row[0] == "size")
    user.click(table.viewport(), table.visualRect(table.model().index(row_index, 1)).center())
    navigator = window.review_tab.navigator
    user.wait_until(lambda: window.review_tab.isVisible() and navigator.is_listed)
    assert len(drawn.images(navigator.selection)) == int(row[2])

    user.select_tab(tab)
    tab.controls.model.setCurrentText("from run1")
    tab.run_table.setFocus()
    user.press_key(Qt.Key.Key_F2)
    user.enter_name("baseline")
    user.wait_until(lambda: tab.controls.model.currentText() == "from baseline")
    user.wait_for_jobs()
    tab.run_table.setFocus()
    user.press_key(Qt.Key.Key_Delete)
    assert "Delete baseline permanently?" in user.answer_message_box("Delete")
    user.wait_until(tab.no_runs_page.isVisible)
    assert not list_runs(drawn)
