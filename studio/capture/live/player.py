"""The event loop of a live session, which advances its clock and renders its preview and recording."""

import time
from collections.abc import Callable
from dataclasses import replace

from studio.capture.live.preview import OverviewTask, PreviewFrame, PreviewTask
from studio.capture.live.recording import Recording
from studio.capture.live.session import LiveSession
from studio.capture.rendering.simulator import Notice, SiteOverview
from studio.capture.rendering.worker import ImageBatch, RenderTask, RenderWorkers, WorkerIdle
from studio.capture.scene.scenario import Site
from studio.capture.scene.site_survey import Obstacles
from studio.jobs import Job
from studio.processes import WorkerProcess

FRAME_INTERVAL_S = 1 / 30
MAX_TICK_S = 0.25  # limits the simulated time that a slow frame advances
MAX_UNSTORED_BATCHES = 4
FINAL_STEP_TIMEOUT_S = 1.0  # for an exclusive simulator's last frames, in case it hangs


def play_session(session: LiveSession, on_frame: Callable[[PreviewFrame], None], job: Job) -> None:
    """Run `session` and call `on_frame` with each preview frame, until `job` is stopped."""
    with RenderWorkers(session.simulator, job) as pool:
        player = _Player(session, pool, on_frame)
        try:
            while not job.is_stopping:
                player.step()
        finally:
            session.end_recordings()


class _Player:
    """Advances a session's clock and sends its preview and recording tasks to rendering workers.

    Recordings share a second worker, oldest first, so that they do not reduce the preview's frame rate. An
    exclusive (external) simulator allows only one worker. Session time then follows the recording's steps,
    and the recorded frames are also shown as the preview.
    """

    def __init__(
        self, session: LiveSession, pool: RenderWorkers, on_frame: Callable[[PreviewFrame], None]
    ) -> None:
        self._session, self._pool, self._on_frame = session, pool, on_frame
        self._exclusive = session.simulator.exclusive
        self._preview_worker = pool.start_worker()
        self._recording_worker: WorkerProcess | None = None
        self._idle_workers: set[WorkerProcess] = set()
        self._rendering_for: Recording | None = None  # the owner of the task in progress
        self._last_preview_task: PreviewTask | None = None
        self._overview_site: Site | None = None
        self._stale_cameras: set[int] = set()  # not yet rendered for the last preview task
        self._last_tick_time = self._last_recording_time = time.monotonic()

    def step(self) -> None:
        recordings = self._session.unrendered_recordings
        for index, recording in enumerate(recordings.copy()):  # the UI thread may append one
            self._update_recording(recording, is_oldest=index == 0)
        if not (self._exclusive and recordings):
            self._update_preview()
        remaining_s = self._last_tick_time + FRAME_INTERVAL_S - time.monotonic()
        self._handle_message(remaining_s if remaining_s > 0 else FRAME_INTERVAL_S)

    def _update_preview(self) -> None:
        session, now = self._session, time.monotonic()
        if self._preview_worker not in self._idle_workers or now < self._last_tick_time + FRAME_INTERVAL_S:
            return
        if not session.paused:
            session.time_s += min(now - self._last_tick_time, MAX_TICK_S)
        self._last_tick_time, scenario, options = now, session.scenario, session.preview_options
        if options and max(options.cameras) >= scenario.rig.cameras:  # the camera count was just reduced
            options = replace(options, cameras=tuple(range(scenario.rig.cameras)))
        if self._last_preview_task and (site := self._last_preview_task.scenario.site) != self._overview_site:
            self._overview_site, session.overview = site, None
            self._send_task(self._preview_worker, OverviewTask())
        elif options:
            task = PreviewTask(scenario, session.time_s, options)
            if task != self._last_preview_task:
                self._last_preview_task, self._stale_cameras = task, set(options.cameras)
            if self._stale_cameras:
                self._send_task(self._preview_worker, task)

    def _update_recording(self, recording: Recording, is_oldest: bool) -> None:
        session = self._session
        worker = self._recording_worker = self._recording_worker or (
            self._preview_worker if self._exclusive else self._pool.start_worker()
        )
        is_ready = (
            is_oldest
            and worker in self._idle_workers
            and len(recording.rendered_batches) < MAX_UNSTORED_BATCHES
        )
        if recording.is_active:
            self._last_recording_time = time.monotonic()
            if self._exclusive and is_ready and not session.paused:
                session.time_s = recording.next_time_s
            if is_ready or not self._exclusive:
                recording.enqueue_due_steps(session.scenario, session.time_s)
        is_aborted = recording.truncated or (
            self._exclusive and time.monotonic() > self._last_recording_time + FINAL_STEP_TIMEOUT_S
        )
        if (
            recording.discarded
            or is_aborted
            or not (recording.is_active or recording.pending_tasks or self._rendering_for is recording)
        ):
            self._end_recording(recording, worker)
        elif is_ready and recording.pending_tasks:
            options = session.preview_options if self._exclusive else None
            self._rendering_for = recording
            self._send_task(worker, replace(recording.pending_tasks.popleft(), preview_options=options))

    def _end_recording(self, recording: Recording, worker: WorkerProcess) -> None:
        recording.all_rendered = True
        self._session.unrendered_recordings.remove(recording)
        if self._rendering_for is recording:
            self._rendering_for = None
        if self._session.unrendered_recordings:
            return
        self._recording_worker = None
        if worker is not self._preview_worker:
            self._pool.shutdown(worker)
            self._idle_workers.discard(worker)

    def _send_task(self, worker: WorkerProcess, task: RenderTask) -> None:
        self._idle_workers.remove(worker)
        worker.send(task)

    def _handle_message(self, timeout: float) -> None:
        worker, message = self._pool.receive(timeout)
        if isinstance(message, PreviewFrame):
            if current_cameras := {view.camera for view in message.views if not view.is_outdated}:
                self._stale_cameras -= current_cameras
                self._session.status = ""
            self._on_frame(message)
        elif isinstance(message, SiteOverview):
            self._session.overview = message
        elif isinstance(message, Obstacles):
            self._session.obstacles = message
        elif isinstance(message, Notice) and message.is_transient:
            self._session.status = message.text
        elif isinstance(message, Notice):
            self._session.notes = list(dict.fromkeys([*self._session.notes, message.text]))
        elif isinstance(message, ImageBatch) and self._rendering_for and worker is self._recording_worker:
            self._rendering_for.rendered_batches.append(message)
        elif worker and isinstance(message, WorkerIdle):
            self._idle_workers.add(worker)
            self._session.unsupported_conditions = message.unsupported_conditions
            if worker is self._recording_worker:
                self._rendering_for = None
