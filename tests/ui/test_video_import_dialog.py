from studio.ui.dataset.import_dialog import ImportDialog
from tests.samples import make_small_plan, write_files
from tests.ui.lookup import wait_for_dialog
from tests.ui.test_dataset_tab import drop_path
from tests.videos import render_ramp, write_video


def test_preview_counts_the_frames_and_names_unread_files(open_window, project, tmp_path):
    rows = "".join(f"{index} 1 {10 + index} 10 12 8 drone\n" for index in range(25))
    directory = write_files(tmp_path / "set", {"pass.txt": rows, "pass_LABELS.mat": b"MATLAB"})
    write_video(directory / "pass.mp4", render_ramp(25))
    user, window = open_window(project, make_small_plan(), "Dataset")

    drop_path(window, directory)
    dialog = wait_for_dialog(user, ImportDialog)
    assert dialog.frame_count_label.text() == "Duration 2.5 s. 3 of 25 frames will be imported."
    assert "pass_LABELS.mat: it may hold labels" in dialog.problem_list.toPlainText()
    dialog.stride.setValue(4)
    assert "7 of 25 frames" in dialog.frame_count_label.text()
    user.click(dialog.submit_button)
    user.wait_until(lambda: "Imported 7 images" in window.dataset_tab.result_panel.summary.toPlainText())
    assert [len(project.boxes(image.id)) for image in project.images()] == [1] * 7
