"""A background thread that keeps a model's process open between requests."""

import queue
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from studio.dataset.database.project import Project
from studio.jobs import Job
from studio.ui.tasks import ProjectTask

IDLE_TIMEOUT_S, POLL_INTERVAL_S = 120, 0.1

RequestHandler = Callable[[Any], object]
HandlerFactory = Callable[[Project, Job], AbstractContextManager[RequestHandler]]


class ModelRequestQueue(QObject):
    """Passes requests, in order, to the handler that `start_handler` yields, and emits its results.

    The handler starts with the first request, and ends after `IDLE_TIMEOUT_S` without one. No result is
    emitted once the queue or the window has stopped it.
    """

    result_ready = Signal(object)
    failed = Signal(object)
    _handled = Signal(object, object)  # the job, and a result

    def __init__(self, parent: QObject, project_directory: Path, start_handler: HandlerFactory) -> None:
        super().__init__(parent)
        self._project_directory, self._start_handler = project_directory, start_handler
        self._requests: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._job: Job | None = None
        self._handled.connect(self._emit_result)

    def submit(self, request: object) -> None:
        self._requests.put(request)
        if not self._job:
            self._start_task()

    def discard_pending(self) -> None:
        with suppress(queue.Empty):
            while True:
                self._requests.get_nowait()

    def stop(self) -> None:
        self.discard_pending()
        if self._job:
            self._job.stop()

    def _start_task(self) -> None:
        task = ProjectTask(self, self._project_directory, self._serve_requests)
        self._job = task.job
        task.succeeded.connect(self._handle_timeout)
        task.aborted.connect(self._handle_abort)
        task.failed.connect(self.failed)
        task.start()

    def _serve_requests(self, project: Project, job: Job) -> None:
        with self._start_handler(project, job) as handle_request:
            deadline = time.monotonic() + IDLE_TIMEOUT_S
            while time.monotonic() < deadline:
                with suppress(queue.Empty):
                    self._handled.emit(job, handle_request(self._requests.get(timeout=POLL_INTERVAL_S)))
                    deadline = time.monotonic() + IDLE_TIMEOUT_S
                job.raise_if_stopping()

    def _emit_result(self, job: Job, result: object) -> None:
        if not job.is_stopping:
            self.result_ready.emit(result)

    def _handle_timeout(self) -> None:
        job, self._job = self._job, None
        if job and not job.is_stopping and not self._requests.empty():  # submitted while the task ended
            self._start_task()

    def _handle_abort(self) -> None:
        self._job = None
        self.discard_pending()
