"""Dispatch of a campaign's layouts to workers, with reassignment after a worker fails."""

from collections import Counter, deque
from collections.abc import Callable

from studio.capture.campaigns.progress import CampaignProgress
from studio.capture.campaigns.tasks import LayoutTask, PendingSequence
from studio.capture.campaigns.worker_pool import WorkerPool
from studio.capture.rendering.simulator import Notice
from studio.capture.rendering.worker import ImageBatch, WorkerIdle
from studio.errors import StudioError
from studio.processes import ProcessLostError

MAX_CONSECUTIVE_FAILURES = 3  # per worker or per layout; reset by each stored batch


class Dispatcher:
    """Assigns pending layouts to idle workers, and reassigns the layout of a worker that fails.

    `transient_status` says why the capture is stalled, if it is. `notes` collects messages for the final
    report.
    """

    def __init__(
        self,
        pool: WorkerPool,
        worker_count: int,
        progress: CampaignProgress,
        create_task: Callable[[list[PendingSequence]], LayoutTask],
    ) -> None:
        self._pool, self._create_task = pool, create_task
        self._pending_layouts = deque(progress.pending_layouts)
        self._worker_indices = set(range(min(worker_count, len(progress.pending_layouts))))
        self._idle_workers: list[int] = []
        self._assignments: dict[int, list[PendingSequence]] = {}
        self._worker_failures, self._layout_failures = Counter[int](), Counter[int]()
        self.transient_status = ""
        self.notes: list[str] = []
        for worker_index in self._worker_indices:
            pool.start_worker(worker_index)

    @property
    def busy_worker_count(self) -> int:
        return len(self._assignments)

    def receive_batch(self) -> ImageBatch | None:
        """Handle at most one worker message, and return it if it is an `ImageBatch`; otherwise return None.

        Pass a returned batch to `CampaignProgress.record_batch` before calling this method again.
        """
        worker_index, message = self._pool.receive() or (0, None)
        if isinstance(message, ImageBatch):
            self._worker_failures[worker_index] = 0
            self._layout_failures[_get_layout_index(self._assignments[worker_index])] = 0
            self.transient_status = ""
            return message
        if isinstance(message, WorkerIdle):
            self._assignments.pop(worker_index, None)
            self._idle_workers.append(worker_index)
        elif isinstance(message, Notice) and message.is_transient:
            self.transient_status = message.text
        elif isinstance(message, Notice):
            self._add_note(message.text)
        elif isinstance(message, StudioError):
            self._handle_failure(worker_index, message)
        elif isinstance(message, Exception):
            raise message
        while self._idle_workers and self._pending_layouts:
            self._assign_layout(self._idle_workers.pop(), self._pending_layouts.popleft())
        return None

    def _assign_layout(self, worker_index: int, sequences: list[PendingSequence]) -> None:
        self._assignments[worker_index] = sequences
        self._pool.send(worker_index, self._create_task(sequences))

    def _handle_failure(self, worker_index: int, error: StudioError) -> None:
        """Requeue the unfinished sequences of worker `worker_index`, which failed with `error`.

        Restart the worker after a `ProcessLostError`, unless it has failed `MAX_CONSECUTIVE_FAILURES` times;
        otherwise remove it. Raise `error` if no worker remains or the layout has failed that many times.
        """
        self._idle_workers = [index for index in self._idle_workers if index != worker_index]
        if unfinished_sequences := [
            sequence for sequence in self._assignments.pop(worker_index, []) if sequence.remaining_count
        ]:
            self._pending_layouts.appendleft(unfinished_sequences)
            self._layout_failures[_get_layout_index(unfinished_sequences)] += not isinstance(
                error, ProcessLostError
            )
            if self._layout_failures[_get_layout_index(unfinished_sequences)] >= MAX_CONSECUTIVE_FAILURES:
                raise error
        self._worker_failures[worker_index] += 1
        if (
            isinstance(error, ProcessLostError)
            and self._worker_failures[worker_index] < MAX_CONSECUTIVE_FAILURES
        ):
            self._pool.start_worker(worker_index)
            self._add_note("A worker was lost, and another resumed its work.")
            return
        self._worker_indices.remove(worker_index)
        if not self._worker_indices:
            raise error
        self._add_note(f"A worker failed, and the others continued. {str(error).splitlines()[0]}")

    def _add_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _get_layout_index(sequences: list[PendingSequence]) -> int:
    return sequences[0].sampler.spec.layout_index
