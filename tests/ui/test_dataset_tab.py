from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from studio.dataset.database.selection import Selection
from studio.ui.dataset.export_dialog import ExportDialog
from studio.ui.dataset.import_dialog import ImportDialog
from tests.samples import make_small_plan, read_named_boxes, write_files
from tests.ui.lookup import open_lazy_page, select_page, wait_for_dialog

UNNAMED_CLASS_FILES = {"a.jpg": None, "a.txt": "0 0.2 0.25 0.2 0.3", "b.jpg": None, "b.txt": "0 oops"}


def drop_path(window, path):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(path)])
    event_arguments = (
        Qt.DropAction.CopyAction,
        mime_data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.NoModifier,
    )
    QApplication.sendEvent(window, QDragEnterEvent(QPointF(300, 300), *event_arguments))
    QApplication.sendEvent(window, QDropEvent(QPointF(300, 300), *event_arguments))


def test_dropped_directory_is_previewed_imported_reviewed_and_removed(open_window, project, tmp_path, qtbot):
    user, window = open_window(project, make_small_plan(), "Dataset")
    drop_path(window, write_files(tmp_path / "<b>kites", UNNAMED_CLASS_FILES))
    dialog = wait_for_dialog(user, ImportDialog)
    assert (
        "YOLO" in dialog.summary_label.text()
        and not dialog.submit_button.isEnabled()
        and not project.has_images()
    )
    qtbot.keyClicks(dialog.class_combo_boxes["0"], "kite")
    qtbot.keyClick(dialog, Qt.Key.Key_Return)
    window.activateWindow()
    user.wait_until(lambda: "b.txt line 1" in window.dataset_tab.result_panel.summary.toPlainText())
    assert read_named_boxes(project) == {"a.jpg": [("kite", 20, 10, 60, 40)], "b.jpg": []}

    user.click(window.dataset_tab.result_panel.follow_up_button)
    user.wait_until(lambda: window.review_tab.canvas.image)
    assert window.review_tab.filters.get_selection() == Selection(sources=("b-kites",))
    user.press_key(Qt.Key.Key_E)
    assert window.review_tab.page.class_list.currentText() == "kite"
    user.press_key(Qt.Key.Key_D)
    assert window.review_tab.canvas.image.status == "flagged"
    user.press_key(Qt.Key.Key_Space)
    assert project.images()[1].status == "accepted"

    user.select_tab(window.dataset_tab)
    select_page(user, window.dataset_tab.pages, "Sources")
    sources = window.dataset_tab.tables["source_splits"]
    user.wait_until(sources.get_rows)
    user.click(sources.viewport(), sources.visualItemRect(sources.topLevelItem(0)).center())
    user.click(window.dataset_tab.remove_button)
    assert "reviewed 1 image" in user.answer_message_box("Remove")
    user.wait_until(window.dataset_tab.no_images.isVisible)


def test_cancelled_preview_stores_nothing_and_invalid_drop_shows_error(open_window, project, tmp_path):
    user, window = open_window(project, make_small_plan(), "Dataset")
    drop_path(window, write_files(tmp_path / "papers", {"notes.txt": "no images"}))
    assert "holds no images" in user.answer_message_box("OK")
    drop_path(window, write_files(tmp_path / "set", UNNAMED_CLASS_FILES))
    wait_for_dialog(user, ImportDialog).reject()
    user.wait_for_jobs()
    assert project.query_value("SELECT count(*) FROM sources") == 0 and not list(
        project.directory.glob(".unpacked*")
    )


def test_histogram_click_opens_images_in_review(open_window, captured):
    user, window = open_window(captured, make_small_plan(), "Dataset")
    user.select_tab(window.dataset_tab)
    plots = open_lazy_page(user, window.dataset_tab.pages, "Plots").plots
    user.wait_until(lambda: "hour" in plots)
    plot = plots["size"]
    user.qtbot.wait(100)  # for the plot to be laid out
    user.click(plot.viewport(), plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(4.5, 1))))
    expected_image_ids = captured.list_image_ids(Selection(min_size=16, max_size=23.999))
    assert 0 < len(expected_image_ids) < 96
    user.wait_until(
        lambda: (
            window.review_tab.isVisible()
            and window.review_tab.page.position.text().endswith(f" of {len(expected_image_ids)}")
        )
    )
    user.click(window.review_tab.filters.extra_filter_button)
    user.wait_until(lambda: window.review_tab.page.position.text().endswith(" of 96"))


def test_export_dialog_writes_selection_as_coco(open_window, captured, qtbot):
    user, window = open_window(captured, make_small_plan(), "Dataset")
    user.select_tab(window.dataset_tab)
    user.click(window.dataset_tab.import_export.export_action)
    dialog = wait_for_dialog(user, ExportDialog)
    for combo_box in (dialog.format_combo, dialog.filters.combo_boxes["environments"]):
        qtbot.keyClick(combo_box, Qt.Key.Key_Down)
    user.click(dialog.submit_button)
    user.wait_until(window.dataset_tab.exports_table.get_rows)
    exported_names = {path.name for path in (captured.directory / "exports" / "coco").rglob("*.jpg")}
    assert exported_names == {
        image.name for image in captured.images(Selection(environments=("CityCreator",)))
    }
