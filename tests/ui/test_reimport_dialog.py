from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.ui.dataset.import_dialog import ImportDialog
from tests.samples import make_small_plan, write_files
from tests.ui.lookup import wait_for_dialog
from tests.ui.test_dataset_tab import drop_path


def test_preview_shows_and_applies_the_previous_options(open_window, project, tmp_path):
    directory = write_files(tmp_path / "set", {"a.jpg": None})
    import_dataset(project, directory, ImportOptions(name="survey", split="test", link=True))
    user, window = open_window(project, make_small_plan(), "Dataset")

    drop_path(window, write_files(directory, {"b.jpg": None}))
    dialog = wait_for_dialog(user, ImportDialog)
    assert (dialog.name.placeholderText(), dialog.split.currentText()) == ("survey", "All test")
    assert dialog.link.isChecked()
    user.click(dialog.submit_button)
    user.wait_until(lambda: "Already here: 1" in window.dataset_tab.result_panel.summary.toPlainText())

    assert [(image.split, image.path) for image in project.images()] == [
        ("test", str(directory / name)) for name in ("a.jpg", "b.jpg")
    ]
