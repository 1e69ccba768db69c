"""Operates the window and writes tour.webp and a screenshot of three tabs, all from the built-in simulator.

Usage: .venv/bin/python -m scripts.readme_media [DIRECTORY]

Each frame of the animation is a step of simulated or video time, so the machine's speed does not show.
"""

import argparse
import os
import tempfile
from pathlib import Path

import av
from PIL import Image, ImageQt
from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication

from benchmarks.support.qt_automation import run_in_window, wait_seconds, wait_until
from studio.capture.live.preview import PreviewFrame, PreviewOptions, PreviewTask
from studio.capture.live.session import LiveSession
from studio.capture.rendering.worker import RenderWorkers, WorkerIdle
from studio.capture.scene.actors import Actor
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.scenario import Scenario
from studio.dataset.records import BIRD, DRONE
from studio.review.editor import Editor
from studio.ui.settings import get_settings
from studio.ui.theme import apply_theme
from studio.ui.window import MainWindow

WINDOW_SIZE = (1366, 768)
FRAME_RATE, VIDEO_FRAME_RATE, VIDEO_WIDTH = 12, 24, 1280
CAPTURE_DURATION_S, RECORD_START_S, FOG_START_S, VIDEO_DURATION_S = 5, 1, 3.5, 4
MAX_FOG = 0.06
WEBP_QUALITY, JPEG_QUALITY = 72, 88
SETTLING_TIME_S = 1.5  # for the panels that update after a delay
ENVIRONMENT, SITE_SEED = "WildWestTown", 3
# (class, model, payload, path centre east and north, radius, altitude, speed), in metres and seconds.
FLIGHTS = (
    ("drone", "cargo-hexa", "box", (0, 12), 3, 7.5, 3),
    ("drone", "camera-quad", None, (0, 0), 8, 6, 4),
    ("drone", "sprayer-octo", None, (0, 0), 12, 7.5, 5),
    ("bird", "crow", None, (-4, 20), 4, 9.5, 5),
    ("bird", "stork", None, (0, 0), 14, 8, 7),
    ("bird", "buzzard", None, (0, 0), 11, 7, 4),
)


class Animation:
    """The frames grabbed from `window`, and their durations."""

    def __init__(self, window: MainWindow) -> None:
        self._window = window
        self._frames: list[Image.Image] = []
        self._durations_ms: list[int] = []

    def add_frame(self, duration_s: float = 1 / FRAME_RATE) -> None:
        self._frames.append(grab_window(self._window))
        self._durations_ms.append(round(1000 * duration_s))

    def save(self, path: Path) -> None:
        first_frame, *other_frames = self._frames
        first_frame.save(
            path,
            save_all=True,
            append_images=other_frames,
            duration=self._durations_ms,
            quality=WEBP_QUALITY,
            minimize_size=True,
        )


def grab_window(window: MainWindow) -> Image.Image:
    window.statusBar().clearMessage()  # it names temporary paths
    QApplication.processEvents()
    return ImageQt.fromqimage(window.grab().toImage()).convert("RGB")


def save_screenshot(window: MainWindow, path: Path) -> None:
    window.guide.hide()
    wait_seconds(SETTLING_TIME_S)
    grab_window(window).save(path, quality=JPEG_QUALITY)
    window.guide.show()


def build_scenario() -> Scenario:
    (session := LiveSession(seed=0)).move_to_site(ENVIRONMENT)
    session.set_rig(height_m=4, tilt_deg=[9])
    session.set_camera_model(noise=0)  # noise would change every pixel of every frame
    actors: list[Actor] = []
    for index, (actor_class, model, payload, centre_m, radius_m, altitude_m, speed_m_s) in enumerate(FLIGHTS):
        path = FlightPath(
            centre_m=centre_m,
            radius_m=radius_m,
            altitude_m=altitude_m,
            speed_m_s=speed_m_s,
            climb_m=0,
            start_bearing_deg=50 * index,
        )
        name = f"{actor_class} {1 + sum(actor.actor_class == actor_class for actor in actors)}"
        actors.append(
            Actor(name=name, actor_class=actor_class, model=model, payload=payload, seed=index, path=path)
        )
    return session.scenario.replace(site=session.scenario.site.replace(seed=SITE_SEED), actors=actors)


def write_video(scenario: Scenario, path: Path) -> None:
    """Render `VIDEO_DURATION_S` of the first camera of `scenario` to `path`."""
    options = PreviewOptions((0,), VIDEO_WIDTH)
    tasks = [
        PreviewTask(scenario, index / VIDEO_FRAME_RATE, options)
        for index in range(VIDEO_DURATION_S * VIDEO_FRAME_RATE)
    ]
    with RenderWorkers() as pool, av.open(path, "w") as container:
        stream, worker = container.add_stream("h264", VIDEO_FRAME_RATE, {"crf": "16"}), pool.start_worker()
        while not isinstance(message := pool.receive()[1], WorkerIdle) or tasks:
            if isinstance(message, WorkerIdle):
                worker.send(tasks.pop(0))
            elif isinstance(message, PreviewFrame):
                frame = av.VideoFrame.from_ndarray(message.views[0].pixels, "bgr24")
                if not (encoder := stream.codec_context).is_open:
                    encoder.width, encoder.height = frame.width, frame.height
                container.mux(stream.encode(frame))
        container.mux(stream.encode())


def show_capture(
    window: MainWindow, animation: Animation, scenario: Scenario, output_directory: Path
) -> None:
    tab, session = window.capture_tab, window.capture_tab.session

    def wait_for_preview() -> None:
        wait_until(
            lambda: (
                (frame := tab.views.frame)
                and (frame.scenario, frame.time_s) == (session.scenario, session.time_s)
            )
        )

    wait_until(lambda: tab.preview.is_running)
    session.paused = True  # the script sets the clock
    session.time_s, session.scenario = 0, scenario
    tab.presets.restored.emit()
    for label in (tab.count_label, tab.rate_label):  # they show this machine's speed
        label.hide()
    wait_for_preview()
    wait_seconds(SETTLING_TIME_S)
    wait_until(lambda: session.overview)
    save_screenshot(window, output_directory / "capture.jpg")
    wait_seconds(SETTLING_TIME_S)
    for index in range(CAPTURE_DURATION_S * FRAME_RATE):
        session.time_s = time_s = index / FRAME_RATE
        if index == RECORD_START_S * FRAME_RATE:
            tab.recorder.record_action.trigger()
        if time_s >= FOG_START_S:  # in a few steps, since each changes every pixel
            level = min(0.02 * (1 + int(3 * (time_s - FOG_START_S))), MAX_FOG)
            tab.conditions.sliders["fog"].slider.setValue(round(100 * level))
        wait_for_preview()
        wait_until(lambda: not any(recording.pending_tasks for recording in session.unrendered_recordings))
        animation.add_frame()
    tab.recorder.record_action.trigger()
    wait_until(lambda: not window.tasks.running_tasks)


def show_review(window: MainWindow, animation: Animation, output_directory: Path) -> None:
    tab, project = window.review_tab, window.project
    window.tabs.setCurrentWidget(tab)
    wait_until(lambda: tab.navigator.is_listed and tab.canvas.image)
    drone_boxes = [
        (image.id, box)
        for image in project.images()
        for box in project.boxes(image.id)
        if image.camera == 0 and box.track == "drone 1" and box.class_id == DRONE
    ]
    for image_id, box in drone_boxes[:3]:
        tab.navigator.session.open_image(image_id, box.id)
        tab.refresh()
        wait_seconds(SETTLING_TIME_S)
        animation.add_frame(0.7)
    tab.set_mode("crops")
    wait_seconds(SETTLING_TIME_S)
    tab.grid.step_zoom(zoom_in=True)
    wait_until(lambda: tab.navigator.is_listed and tab.grid.tiles and tab.grid.is_loaded)
    wait_seconds(SETTLING_TIME_S)
    animation.add_frame(2)

    Editor(project).reclassify([drone_boxes[2][1].id], BIRD)  # an error for the label issue search to find
    tab.find_label_issues()
    wait_seconds(SETTLING_TIME_S)
    wait_until(lambda: not window.tasks.running_tasks and tab.navigator.is_listed)
    wait_seconds(SETTLING_TIME_S)
    tab.canvas.fit_image()
    save_screenshot(window, output_directory / "review.jpg")


def show_detection(
    window: MainWindow, animation: Animation, video_path: Path, output_directory: Path
) -> None:
    tab, controller = window.detect_tab, window.detect_tab.controller
    window.tabs.setCurrentWidget(tab)
    wait_seconds(SETTLING_TIME_S)
    tab.source_bar.submit_text(str(video_path))
    wait_until(lambda: controller.monitor)
    (monitor := controller.monitor).is_playing = False
    wait_until(lambda: not monitor.is_tracking)
    wait_seconds(SETTLING_TIME_S)
    for index in range(VIDEO_DURATION_S * FRAME_RATE):
        monitor.seek((time_s := index / FRAME_RATE) - 0.5 / VIDEO_FRAME_RATE)
        wait_until(
            lambda time_s=time_s: (frame := controller.latest_frame) and abs(frame[0].time_s - time_s) < 1e-3
        )
        animation.add_frame()
    save_screenshot(window, output_directory / "detect.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs")
    output_directory = parser.parse_args().directory.resolve()
    directory = tempfile.TemporaryDirectory()
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, directory.name)
    os.chdir(directory.name)
    get_settings().setValue("live detections", False)  # they run in real time
    scenario, video_path = build_scenario(), Path("street.mp4")
    write_video(scenario, video_path)

    def record_media(window: MainWindow) -> None:
        with directory:  # `run_in_window` exits without unwinding
            apply_theme("dark")
            window.resize(*WINDOW_SIZE)
            wait_until(lambda: window.all_tabs_created)
            animation = Animation(window)
            show_capture(window, animation, scenario, output_directory)
            show_review(window, animation, output_directory)
            show_detection(window, animation, video_path, output_directory)
            animation.save(output_directory / "tour.webp")
            window.close()

    run_in_window(Path("project").resolve(), record_media)


if __name__ == "__main__":
    main()
