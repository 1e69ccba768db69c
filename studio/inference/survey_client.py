"""Surveying videos in a child process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.video.survey import SurveyedObject
from studio.jobs import Job
from studio.models.process import start_model_process
from studio.models.registry import Model
from studio.models.thresholds import Thresholds
from studio.processes import ProcessGroup, WorkerProcess

MAX_PENDING_FRAMES = 4


class SurveyClient:
    """Surveys one video after another. Every wait ends when `job` is stopped."""

    def __init__(self, processes: ProcessGroup, worker: WorkerProcess, job: Job) -> None:
        self._processes, self._worker, self._job = processes, worker, job
        self._pending_count = 0

    def add_frame(self, time_s: float, image: ImageArray, masks: Sequence[Corners]) -> None:
        """Submit the next frame. The `masks` of a video's first frame apply to all of it."""
        self._job.raise_if_stopping()
        self._worker.send((time_s, image, masks))
        self._pending_count += 1
        while self._pending_count >= MAX_PENDING_FRAMES:
            self._receive_reply()

    def finish_video(self) -> list[SurveyedObject]:
        self._worker.send(None)
        self._pending_count += 1
        return [self._receive_reply() for _ in range(self._pending_count)][-1]

    def _receive_reply(self) -> list[SurveyedObject]:
        self._pending_count -= 1
        return self._processes.wait_for_message(list, self._job)


@contextmanager
def start_survey_client(model: Model, thresholds: Thresholds, job: Job) -> Iterator[SurveyClient]:
    arguments = model.path, model.digest, thresholds
    with start_model_process("tracking", "studio.inference.survey_worker:serve_surveys", *arguments) as child:
        yield SurveyClient(*child, job)
