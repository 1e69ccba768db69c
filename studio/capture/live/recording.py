"""Full-resolution recording of a live session."""

import re
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from studio.capture.live.preview import PreviewFrame, PreviewOptions
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.worker import ImageBatch
from studio.capture.scene.scenario import Scenario
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, add_source, get_source_ids_by_name, lock_source
from studio.dataset.database.trash import list_trash
from studio.dataset.splits.assignment import assign_splits
from studio.dataset.trash import delete_source
from studio.jobs import Job

_POLL_INTERVAL_S = 0.02


@dataclass(frozen=True)
class RecordingStepTask:
    """Renders one step of a recording. With `preview_options`, it also yields a preview frame."""

    scenario: Scenario
    time_s: float
    next_time_s: float
    sequence_number: int
    step: int
    keep_empty: bool
    preview_options: PreviewOptions | None = None

    def run(self, pipeline: CapturePipeline) -> Iterator[ImageBatch | PreviewFrame]:
        frames = list(pipeline.capture_frames(self.scenario, self.time_s, next_time_s=self.next_time_s))
        if self.preview_options:
            yield PreviewFrame.from_frames(self.scenario, self.time_s, frames, self.preview_options)
        if images := [
            frame.to_new_image(self.step) for frame in frames if self.keep_empty or frame.has_targets
        ]:
            yield ImageBatch.from_images(pipeline, self.sequence_number, self.scenario, images)


class Recording:
    """The state of a recording, shared by the thread that renders it and the thread that stores it.

    `play_session` renders `pending_tasks` into `rendered_batches`, which `store_recording` consumes.
    """

    def __init__(self, start_s: float, interval_s: float, keep_empty: bool) -> None:
        self.interval_s = interval_s
        self.pending_tasks: deque[RecordingStepTask] = deque()
        self.rendered_batches: deque[ImageBatch] = deque()
        self.is_active = True
        self.all_rendered = False
        self.discarded = self.truncated = False
        self.step_count = self.image_count = self.label_count = 0
        self._start_s = start_s
        self._keep_empty = keep_empty
        self._layouts: list[str] = []  # indexed by sequence number

    @property
    def next_time_s(self) -> float:
        return self._start_s + self.step_count * self.interval_s

    def enqueue_due_steps(self, scenario: Scenario, now_s: float) -> None:
        """Append a task with `scenario` for every step whose time is at most `now_s`."""
        while self.is_active and (time_s := self.next_time_s) <= now_s:
            if scenario.layout not in self._layouts:
                self._layouts.append(scenario.layout)
            number, step = self._layouts.index(scenario.layout), self.step_count
            self.step_count += 1
            self.pending_tasks.append(
                RecordingStepTask(scenario, time_s, self.next_time_s, number, step, self._keep_empty)
            )

    @property
    def backlog_s(self) -> float:
        """Return the simulated duration, in seconds, of the steps that are queued but not yet rendered."""
        return len(self.pending_tasks) * self.interval_s

    def finish(self) -> None:
        self.is_active = False

    def truncate(self) -> None:
        """Stop recording, keep the rendered frames and drop the pending tasks."""
        self.is_active, self.truncated = False, True

    def discard(self) -> None:
        self.is_active, self.discarded = False, True


@dataclass(frozen=True)
class RecordingReport:
    """The result of `store_recording`. `source` is None if the recording was empty or discarded."""

    source: Source | None
    image_count: int


def store_recording(project: Project, recording: Recording, job: Job | None = None) -> RecordingReport:
    """Save the batches of `recording` to `project` as they are rendered, and return a `RecordingReport`.

    Saving ends when `recording` is complete or discarded, or when `job` is stopped.
    """
    job = job or Job()
    source = None
    try:
        with project.transaction():
            name = _find_next_name(project)
            source = add_source(project, "take", name, {"interval_s": recording.interval_s})
        with lock_source(project, source):
            _store_batches(project, source, recording, job)
    finally:
        is_kept = recording.image_count > 0 and not recording.discarded
        recording.discard()  # stops the player from rendering frames that would not be stored
        if source and not is_kept:
            delete_source(project, source)
    assign_splits(project)
    return RecordingReport(source, recording.image_count) if is_kept else RecordingReport(None, 0)


def _find_next_name(project: Project) -> str:
    """Return "takeN", with N above that of every existing, renamed or trashed source."""
    names = [*get_source_ids_by_name(project), *(entry.name for entry in list_trash(project))]
    matches = (re.fullmatch(r"take(\d{1,9})", name, re.IGNORECASE) for name in names)
    return f"take{1 + max((int(match[1]) for match in matches if match), default=0)}"


def _store_batches(project: Project, source: Source, recording: Recording, job: Job) -> None:
    while not (recording.discarded or job.is_stopping) and (
        not recording.all_rendered or recording.rendered_batches
    ):
        if recording.rendered_batches:
            (batch := recording.rendered_batches.popleft()).save(project, source)
            recording.image_count += len(batch.images)
            recording.label_count += sum(not box.ignored for image in batch.images for box in image.boxes)
        else:
            time.sleep(_POLL_INTERVAL_S)
        if recording.is_active:
            job.report_progress("Recording", note=f"{recording.image_count:,} images")
        else:
            job.report_progress(
                "Storing the recording",
                recording.step_count - len(recording.pending_tasks),
                recording.step_count,
                f"{recording.image_count:,} images",
            )
