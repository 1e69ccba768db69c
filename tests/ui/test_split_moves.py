from studio.ui.dataset.move_dialog import MoveDialog
from tests.dataset.split_samples import count_splits, get_image_splits, import_images, list_stems
from tests.samples import make_small_plan
from tests.ui.lookup import select_page, wait_for_dialog


def test_a_clip_is_moved_and_the_move_is_undone(open_window, project, tmp_path, qtbot):
    import_images(project, tmp_path / "set", list_stems(["east", "north", "northwest", "south"], 3))
    expected_splits = get_image_splits(project)
    user, window = open_window(project, make_small_plan(), "Dataset")
    tab = window.dataset_tab
    user.select_tab(tab)
    select_page(user, tab.pages, "Sources")
    sources = tab.tables["source_splits"]
    user.wait_until(sources.get_rows)
    assert not tab.move_button.isEnabled() and not tab.undo_button.isEnabled()
    user.click(sources.viewport(), sources.visualItemRect(sources.topLevelItem(0)).center())
    user.click(tab.move_button)

    dialog = wait_for_dialog(user, MoveDialog)
    assert dialog.scope_label.text() == "Move the whole source (12 images) to"
    qtbot.keyClicks(dialog.filter, "north")
    assert dialog.scope_label.text() == "Move 2 clips (6 images) to"
    user.click(dialog.table.viewport(), dialog.table.visualRect(dialog.table.model().index(1, 0)).center())
    qtbot.keyClicks(dialog.split, "te")
    user.click(dialog.submit_button)
    window.activateWindow()
    user.wait_until(tab.undo_button.isEnabled)
    user.wait_until(lambda: "Moved northwest of set to test" in tab.result_panel.summary.toPlainText())
    assert count_splits(project, containing="northwest") == {"test": 3}

    user.click(tab.undo_button)
    user.wait_until(lambda: not tab.undo_button.isEnabled())
    assert get_image_splits(project) == expected_splits
