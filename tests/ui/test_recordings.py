from PySide6.QtCore import Qt

from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import list_sources
from studio.ui.capture.recordings_dialog import RecordingsDialog
from studio.ui.capture.replay_dialog import ReplayDialog
from tests.samples import add_layout, make_small_plan
from tests.ui.lookup import wait_for_dialog


def test_recordings_are_queued_renamed_and_replayed(open_window, project, qtbot):
    add_layout(project, "take2", 1)
    user, window = open_window(project, make_small_plan())
    tab = window.capture_tab
    user.wait_until(lambda: tab.views.frame)
    tab.session.paused, recordings = True, []
    for fog, step_count in ((0.1, 3), (0.2, 2)):
        tab.session.set_conditions(fog=fog)
        user.click(tab.recorder.record_action)
        recordings.append(recording := tab.session.recording)
        user.wait_until(lambda recording=recording: recording.step_count)
        recording.enqueue_due_steps(tab.session.scenario, tab.session.time_s + 0.5 * step_count - 0.4)
        user.click(tab.recorder.record_action)
    assert recordings[0] is not recordings[1] and not recordings[0].all_rendered
    user.wait_for_jobs()
    assert [source.name for source in list_sources(project)] == ["take2", "take3", "take4"]
    for name, expected_fogs in (("take3", [0.1] * 18), ("take4", [0.2] * 12)):
        assert [image.fog for image in project.images(Selection(sources=(name,)))] == expected_fogs

    user.click(tab.recordings_action)
    dialog = wait_for_dialog(user, RecordingsDialog)
    user.wait_until(dialog.table.get_rows)
    qtbot.keyClick(dialog.table, Qt.Key.Key_Down)
    user.click(dialog.rename_button)
    user.enter_name("light fog")
    user.wait_until(lambda: dialog.table.get_rows()[1][0] == "light-fog")
    user.click(dialog.submit_button)
    replay = wait_for_dialog(user, ReplayDialog)
    end_s = recordings[0].next_time_s - 0.5
    user.wait_until(lambda: replay.views.frame and abs(replay.views.frame.time_s - end_s) < 1e-6)
    assert [view.pixels.shape[0] > 1 for view in replay.views.frame.views] == [True] * 6
    assert replay.time_label.text() == "1.0 of 1.0 s"
    user.click(replay.load_button)
    assert tab.conditions.sliders["fog"].value_edit.text() == "10 %"
