"""Pools of rendering workers, addressed by index. A worker's exception is returned as a message."""

from collections.abc import Sequence
from typing import Protocol

from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.rendering.worker import RenderTask, RenderWorkers
from studio.jobs import Job
from studio.processes import WorkerProcess


class WorkerPool(Protocol):
    capacity: int
    """The default worker count for the available cores and memory."""

    def start_worker(self, worker_index: int) -> None:
        """Start or replace worker `worker_index`. Simulators are assigned to indices round-robin."""

    def send(self, worker_index: int, task: RenderTask) -> None: ...

    def receive(self) -> tuple[int, object] | None:
        """Return `(worker_index, message)` for the next message, or None if none arrives before a timeout."""

    def close(self) -> None: ...


class LocalWorkerPool:
    def __init__(
        self, simulators: Sequence[SimulatorSpec], capacity: int, job: Job, low_priority: bool = False
    ) -> None:
        self.capacity = capacity
        self._simulators, self._workers = simulators, RenderWorkers(job=job, low_priority=low_priority)
        self._processes: dict[int, WorkerProcess] = {}

    def start_worker(self, worker_index: int) -> None:
        self._processes[worker_index] = self._workers.start_worker(
            self._simulators[worker_index % len(self._simulators)]
        )

    def send(self, worker_index: int, task: RenderTask) -> None:
        self._processes[worker_index].send(task)

    def receive(self) -> tuple[int, object] | None:
        sender, message = self._workers.poll_message()
        if sender and isinstance(message, Exception):
            self._workers.shutdown(sender)
        return next(
            ((index, message) for index, process in self._processes.items() if process is sender), None
        )

    def close(self) -> None:
        self._workers.close()
