"""Running the tracking pipeline on every camera of the live preview.

A fast target is followed only if frames are frequent and results arrive soon. So the cameras take turns, each
with its newest preview image, and the pipelines' budget shrinks until a round fits `TARGET_ROUND_S`. Between
results, a track moves at its last velocity.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from studio.capture.live.preview import PreviewFrame, PreviewOptions, PreviewTask, PreviewView
from studio.capture.live.session import LiveSession
from studio.capture.rendering.worker import RenderWorkers
from studio.dataset.boxes import box_centre, scale_corners
from studio.dataset.media.images import ImageArray
from studio.inference.streams.client import TrackingClient
from studio.inference.streams.messages import LIVE_HISTORY_S, FrameResult
from studio.jobs import Job
from studio.models.registry import Model
from studio.processes import WorkerProcess, count_usable_cores
from studio.workflows.monitoring.events import TRAIL_DURATION_S, EventLog, TrackOverlay

MIN_STEP_INTERVAL_S = 0.09  # of one camera
TARGET_ROUND_S, MIN_WORK_FRACTION, WORK_ADJUSTMENT_RATE = 0.15, 0.25, 0.05
PREVIEW_CORE_COUNT = 2  # for the preview's renderer and the window
MIN_PREVIEW_WIDTH_PX, RENDERED_WIDTH_PX = 480, 640  # a narrower preview is rendered again
MAX_EXTRAPOLATION_S = 1.0
# A paused scene is submitted repeatedly with an advancing clock, because confirming a track takes time.
PAUSED_STEP_S, PAUSED_STEP_COUNT = 0.25, 24
_POLL_INTERVAL_S = 0.02


@dataclass(frozen=True)
class MovingTrack:
    """A track at the session time `time_s`, with its `velocity` in pixels per second."""

    overlay: TrackOverlay
    time_s: float
    velocity: complex = 0

    def extrapolate_to(self, time_s: float) -> TrackOverlay:
        offset = self.velocity * min(max(time_s - self.time_s, 0), MAX_EXTRAPOLATION_S)
        x1, y1, x2, y2 = self.overlay.corners
        corners = x1 + offset.real, y1 + offset.imag, x2 + offset.real, y2 + offset.imag
        return replace(self.overlay, corners=corners, trail=(*self.overlay.trail, box_centre(corners)))


LiveTracks = dict[int, list[MovingTrack]]  # by camera, in pixels of the full-size image


@dataclass
class _CameraState:
    """One camera's last submission, which was `frame` at `submitted_at` on the monotonic clock."""

    frame: PreviewFrame | None = None
    submitted_at: float = -math.inf
    step: int = 0
    repeat_count: int = 0
    clock_s: float = 0  # the pipeline's time, which also advances during a pause
    elapsed_s: float = 0  # the session time since the submission before
    event_log: EventLog = field(default_factory=lambda: EventLog(TRAIL_DURATION_S, max_event_count=0))

    def is_due(self, frame: PreviewFrame, is_paused: bool) -> bool:
        has_work = frame is not self.frame or (is_paused and self.repeat_count < PAUSED_STEP_COUNT)
        return has_work and time.monotonic() >= self.submitted_at + MIN_STEP_INTERVAL_S

    def advance(self, frame: PreviewFrame) -> None:
        self.elapsed_s = frame.time_s - self.frame.time_s if self.frame else 0
        self.clock_s += self.elapsed_s if self.elapsed_s > 0 else PAUSED_STEP_S
        self.repeat_count = self.repeat_count + 1 if frame is self.frame else 0
        self.frame, self.submitted_at, self.step = frame, time.monotonic(), self.step + 1

    def apply_result(self, result: FrameResult) -> list[MovingTrack]:
        """Return the camera's tracks after `result`, which answers the last submission."""
        assert self.frame
        self.event_log.apply_update(result.time_s, result.update)
        scale, tracks = self.frame.scenario.rig.width / result.size[0], []
        previous_overlays = self.event_log.list_tracks(result.time_s - self.elapsed_s)
        previous_centres = {overlay.id: box_centre(overlay.corners) for overlay in previous_overlays}
        for overlay in self.event_log.list_tracks(result.time_s):
            velocity = 0j
            if self.elapsed_s > 0 and overlay.id in previous_centres:
                velocity = (box_centre(overlay.corners) - previous_centres[overlay.id]) / self.elapsed_s
            trail = tuple(centre * scale for centre in overlay.trail)
            scaled = replace(overlay, corners=scale_corners(overlay.corners, scale), trail=trail)
            tracks.append(MovingTrack(scaled, self.frame.time_s, velocity * scale))
        return tracks


class _ImageSource:
    """Provides a view's image: the preview's own, unless that is too small or shows masks."""

    def __init__(self, session: LiveSession, pool: RenderWorkers, job: Job) -> None:
        self._session, self._pool, self._job = session, pool, job
        self._renderer: WorkerProcess | None = None

    def get_image(self, frame: PreviewFrame, view: PreviewView) -> ImageArray:
        options, full_width = self._session.preview_options, frame.scenario.rig.width
        is_usable = view.pixels.shape[1] >= min(MIN_PREVIEW_WIDTH_PX, full_width)
        # An exclusive simulator allows no second worker.
        if self._session.simulator.exclusive or (is_usable and not (options and options.show_masks)):
            return view.pixels
        self._renderer = self._renderer or self._pool.start_worker()
        width = min(max(view.pixels.shape[1], RENDERED_WIDTH_PX), full_width)
        self._renderer.send(PreviewTask(frame.scenario, frame.time_s, PreviewOptions((view.camera,), width)))
        return self._pool.wait_for_message(PreviewFrame, self._job).views[0].pixels


def adjust_work_fraction(work_fraction: float, round_s: float) -> float:
    """Return the pipelines' next `work_fraction`, given that a round of all cameras takes `round_s`."""
    adjusted = work_fraction * (TARGET_ROUND_S / max(round_s, 1e-3)) ** WORK_ADJUSTMENT_RATE
    return min(max(adjusted, MIN_WORK_FRACTION), 1)


class _RigTracker:
    """Submits views to one pipeline per camera, with no more in progress than there are spare cores."""

    def __init__(self, client: TrackingClient, images: _ImageSource) -> None:
        self._client, self._images = client, images
        self._max_pending_count = max(count_usable_cores() - PREVIEW_CORE_COUNT, 1)
        self._scene: object = None  # everything whose change makes earlier frames irrelevant
        self._cameras: dict[int, _CameraState] = {}
        self._pending: dict[int, _CameraState] = {}
        self._work_fraction = 1.0
        self.tracks: LiveTracks = {}

    def submit_views(self, frame: PreviewFrame, is_paused: bool) -> None:
        """Submit the due views of `frame`, least recently submitted first."""
        if self._scene != (scene := (frame.scenario.site, frame.scenario.rig)):
            for camera in self._cameras:
                self._client.finish(camera)
            self._scene, self._cameras, self.tracks = scene, {}, {}
        states = [(self._cameras.setdefault(view.camera, _CameraState()), view) for view in frame.views]
        for state, view in sorted(states, key=lambda pair: pair[0].submitted_at):
            is_free = len(self._pending) < self._max_pending_count and view.camera not in self._pending
            if is_free and state.is_due(frame, is_paused):
                state.advance(frame)
                image = self._images.get_image(frame, view)
                work_fraction = 1 if is_paused else self._work_fraction
                self._client.submit(
                    view.camera, state.step, state.clock_s, image, LIVE_HISTORY_S, work_fraction
                )
                self._pending[view.camera] = state

    def receive_result(self, timeout_s: float) -> bool:
        """Wait up to `timeout_s` for one camera's result, and return whether `tracks` was updated."""
        if not isinstance(result := self._client.poll_message(timeout_s), FrameResult):
            return False
        camera = result.key
        assert isinstance(camera, int)
        if (state := self._pending.pop(camera)) is not self._cameras.get(camera):  # the scene has changed
            return False
        assert state.frame
        turn_count = max(len(state.frame.views) / self._max_pending_count, 1)
        round_s = turn_count * (time.monotonic() - state.submitted_at)
        self._work_fraction = adjust_work_fraction(self._work_fraction, round_s)
        self.tracks[camera] = state.apply_result(result)
        return True


def run_live_detection(
    session: LiveSession,
    model: Model,
    get_latest_frame: Callable[[], PreviewFrame | None],
    publish: Callable[[LiveTracks], None],
    job: Job,
) -> None:
    """Track the previewed cameras until `job` is stopped.

    `publish` gets an empty dictionary for each scene, whose entries are set as results arrive. It is called
    again at the first result, and then only during a pause, when no preview frame would repaint the tracks.
    """
    with (
        TrackingClient(model, job) as client,
        RenderWorkers(session.simulator, job, low_priority=True) as pool,
    ):
        tracker, published_tracks = _RigTracker(client, _ImageSource(session, pool, job)), None
        while not job.is_stopping:
            if session.preview_options and (frame := get_latest_frame()):
                tracker.submit_views(frame, session.paused)
            if tracker.tracks is not published_tracks:
                publish(published_tracks := tracker.tracks)
            was_empty = not tracker.tracks
            if tracker.receive_result(_POLL_INTERVAL_S) and (was_empty or session.paused):
                publish(tracker.tracks)
