"""The window's part of adapting. A scripted workflow writes real records, and waits before each step."""

import threading

import cv2
import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QFileDialog, QLabel, QPushButton, QToolButton

from studio.errors import StudioError
from studio.models.runs import add_run
from studio.ui.detect.adaptation.geometry import compute_distance_m, compute_elevation_row, compute_tilt_deg
from studio.workflows.adaptation import store, workflow
from studio.workflows.adaptation.progress import STAGE
from studio.workflows.adaptation.records import (
    Adaptation,
    AdaptationReport,
    CameraView,
    DoubtfulTrack,
    SiteScore,
    Step,
    TrackCrop,
)
from tests.samples import make_small_plan
from tests.ui.detect.sources import HEIGHT, PASSWORD, WIDTH, drop_file, enter_source
from tests.ui.lookup import select_page

NAME, Key = "gate", Qt.Key
VIEW = CameraView(
    width=WIDTH,
    height=HEIGHT,
    image_name="view.png",
    sky_mask_name="sky.png",
    horizon=0.75,
    field_of_view_deg=60,
)
TRACKS = [
    DoubtfulTrack(
        id=track_id,
        video_name="<b>gate.mp4",
        start_s=track_id,
        end_s=track_id + 1,
        class_name="drone",
        confidence=0.4,
        crops=[TrackCrop(image_name=name, box=(20, 20, 30, 26)) for name in ("view.png", "missing.jpg")],
    )
    for track_id in (4, 7, 9)
]


def make_report(run_name, is_starter_kept):
    def make_score(false_alarm_count, sizes_px):
        return SiteScore(
            thresholds={"drone": 0.5},
            false_alarm_count=false_alarm_count,
            false_alarms_per_hour=60 * false_alarm_count,
            drone_recall=0.5,
            smallest_drones_px=sizes_px,
        )

    return AdaptationReport(
        run_name=run_name,
        is_starter_kept=is_starter_kept,
        reason="The scores decide.",
        held_back_s=60,
        drone_sizes_px=(4, 8, 16),
        before=make_score(3, [[8, 8], [16, None]]),
        after=make_score(1, [[4, 4], [8, 16]]),
    )


class ScriptedWorkflow:
    """Runs up to `last_step` and waits there. `inputs` has the record that each completed run trained on."""

    def __init__(self):
        self.last_step, self.is_starter_kept, self.error = None, False, None
        self.sources, self.inputs = [], []

    def adapt_to_footage(self, project, sources, job, on_start):
        assert threading.current_thread() is not threading.main_thread()
        self.sources = sources
        if self.error:
            raise self.error
        names = [source.name for source in sources]
        store.save_adaptation(project, Adaptation(name=NAME, created="", video_names=names, footage_key=""))
        on_start(NAME)
        return self.resume_adaptation(project, NAME, job)

    def resume_adaptation(self, project, name, job):
        def update_record(**changes):
            return store.update_adaptation(project, name, lambda record: record.replace(**changes))

        record = store.load_adaptation(project, name)
        for index, step in enumerate(Step):
            job.report_progress(STAGE, index, len(Step), step.value, step)
            while step == self.last_step:
                job.raise_if_stopping()
                threading.Event().wait(0.01)
            if step == Step.ANALYSIS and not record.view:
                image = np.zeros((HEIGHT, WIDTH), np.uint8)
                image[: HEIGHT // 2] = 255
                for image_name in (VIEW.image_name, VIEW.sky_mask_name):
                    cv2.imwrite(str(store.get_adaptation_directory(project, name) / image_name), image)
                update_record(view=VIEW, doubtful_tracks=TRACKS)
        self.inputs.append(record)
        run = add_run(project, [], {"model": "starter"}, "finished")
        run.weights.parent.mkdir(parents=True, exist_ok=True)
        run.weights.write_bytes(b"")
        return update_record(report=make_report(run.name, self.is_starter_kept), is_outdated=False)


@pytest.fixture
def script(monkeypatch):
    script = ScriptedWorkflow()
    monkeypatch.setattr(workflow, "adapt_to_footage", script.adapt_to_footage)
    monkeypatch.setattr(workflow, "resume_adaptation", script.resume_adaptation)
    return script


def find_by_text(parent, widget_class, text):
    return next((child for child in parent.findChildren(widget_class) if child.text().startswith(text)), None)


def test_one_click_adapts_to_the_open_video_and_corrections_reach_the_next_run(
    detect_tab, video_path, script, project
):
    user, tab = detect_tab
    page, panel = tab.adaptation_page, tab.adaptation_page.status_panel
    drop_file(tab, video_path)
    user.click(tab.commands.adapt)
    user.wait_until(page.result_page.isVisible)
    assert [source.location for source in script.sources] == [str(video_path)]
    run_name = store.load_adaptation(project, NAME).report.run_name
    assert tab.models.model_name == tab.controller.model_name == run_name
    before, after = page.result_page.before, page.result_page.after
    assert (before.false_alarm_label.text(), after.false_alarm_label.text()) == ("180", "60")
    assert [size_px for _, size_px in before.map.list_cells()] == [8, 8, 16, None]
    assert before.map.list_cells()[3][0].bottomRight() == before.map.image_rect.bottomRight()
    assert not panel.resume_button.isVisible()
    assert user.window.minimumSizeHint().width() <= 1366 and user.window.minimumSizeHint().height() <= 700

    select_page(user, page.pages, "Doubtful tracks (3)")
    for key in (Key.Key_D, Key.Key_N, Key.Key_B, Key.Key_Up, Key.Key_Delete):
        user.press_key(key)
    for row_index, verdict in ((1, "neither"), (2, "drone"), (0, "drone")):  # the last click clears it
        user.click(page.track_page.rows[row_index].verdict_actions[verdict])
    select_page(user, page.pages, "View")
    view, wedge = page.view_page.horizon_view, page.view_page.wedge
    assert view.sky_path.contains(QPointF(0.5, 0.48)) and not view.sky_path.contains(QPointF(0.5, 0.52))
    centre = view.image_rect.center()
    user.drag(view, QPointF(centre.x(), view.horizon_y), centre)
    user.drag(wedge, wedge.locate_edge(30), wedge.locate_edge(45))
    user.wait_until(lambda: panel.resume_button.text() == "Adapt again")
    user.click(panel.resume_button)
    user.wait_until(page.result_page.isVisible)
    record = script.inputs[-1]
    assert [track.verdict for track in record.doubtful_tracks] == [None, "neither", "drone"]
    assert record.view.horizon == pytest.approx(0.5, abs=0.01)
    assert record.view.field_of_view_deg == pytest.approx(90, abs=1)

    user.click(page.result_page.detect_button)
    assert tab.page.isVisible() and tab.controller.model_name not in (run_name, "starter")


def test_stopped_adaptation_is_resumed_after_reopening(open_window, project, script, video_path, monkeypatch):
    user, window = open_window(project, make_small_plan(), "Detect")
    tab, script.last_step, script.is_starter_kept = window.detect_tab, Step.TRAINING, True
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(video_path)] * 2, ""))
    user.click(find_by_text(tab.empty_page, QPushButton, "Adapt"))
    user.wait_until(tab.adaptation_page.view_page.isVisible)
    user.wait_until(lambda: find_by_text(window.tasks, QLabel, "Adapting: Fine-tuning"))
    assert len(script.sources) == 2 and not tab.commands.adapt.isEnabled()
    user.click(find_by_text(window.tasks, QToolButton, "Stop"))
    user.wait_for_jobs()
    assert window.close()

    user, window = open_window(project, make_small_plan(), "Detect")
    tab, page = window.detect_tab, window.detect_tab.adaptation_page
    user.click(page.status_panel.resume_button)
    user.wait_until(lambda: tab.adapter.step == Step.TRAINING)
    first_task, box = tab.adapter.task, page.view_page.field_of_view_box
    box.selectAll()
    user.qtbot.keyClicks(box, "25")
    user.qtbot.keyClick(box, Key.Key_Return)
    assert page.status_panel.resume_button.text() == "Apply them now"
    user.click(page.status_panel.resume_button)
    user.wait_until(lambda: tab.adapter.task not in (None, first_task))
    script.last_step = None
    user.wait_until(page.result_page.isVisible)
    assert [record.view.field_of_view_deg for record in script.inputs] == [25]
    assert (page.result_page.title_label.text(), tab.models.model_name) == ("The starter is kept", "starter")

    user.click(page.status_panel.delete_button)
    user.answer_message_box("Delete")
    user.wait_until(tab.empty_page.isVisible)
    assert not store.list_adaptations(project)


def test_bad_footage_shows_its_message_and_the_stream_is_tracked_again(detect_tab, camera_server, script):
    user, tab = detect_tab
    script.error = StudioError("The camera moves. Use footage of a fixed camera.")
    enter_source(user, tab, f"http://admin:{PASSWORD}@{camera_server}/live")
    user.wait_until(lambda: tab.page.video.tracks)
    user.click(tab.commands.adapt)
    label = tab.adaptation_page.placeholder.text_label
    user.wait_until(lambda: label.isVisible() and label.text() == str(script.error))
    assert PASSWORD in script.sources[0].location
    assert PASSWORD not in str([label.text() for label in tab.findChildren(QLabel)])
    user.click(tab.commands.show_video)
    user.wait_until(lambda: tab.page.status_label.text().startswith("Live"))


def test_angles_and_distances_follow_the_pinhole_model():
    view = VIEW.replace(width=200, height=200, horizon=1, field_of_view_deg=90)  # the focal length is 100 px
    assert compute_tilt_deg(view) == pytest.approx(45)
    assert compute_elevation_row(view, 45) == pytest.approx(0.5)
    assert compute_elevation_row(view.replace(horizon=0.5), 50) is None
    assert compute_distance_m(view, 0.5, 5) == pytest.approx(10)
