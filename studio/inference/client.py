"""The client of the detection process, which is used for files, project images and live frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Detection
from studio.jobs import Job
from studio.models.process import start_model_process
from studio.models.registry import Model

Key = TypeVar("Key")

MAX_PENDING_PATHS, MAX_PENDING_ARRAYS = 32, 8


@dataclass(frozen=True)
class DetectionResult:
    """The detections in one image, most confident first, or the `error` that prevented them."""

    detections: list[Detection] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class DetectorReady:
    class_names: list[str]


class DetectorClient:
    """A client that runs `model` in a low-priority child process, and returns results in submission order.

    An input is a BGR array, or the path of a project's image, which the child decodes. Entering the context
    waits for the model to load. Every wait ends when `job` is stopped.
    """

    def __init__(self, model: Model, job: Job, min_confidence: float = 0) -> None:
        self._model, self._job, self._min_confidence = model, job, min_confidence
        self.pending_count = 0

    def __enter__(self) -> Self:
        arguments = self._model.path, self._model.digest, self._min_confidence
        with ExitStack() as stack:
            self._processes, self._worker = stack.enter_context(
                start_model_process("detection", "studio.inference.worker:serve_requests", *arguments)
            )
            self.class_names = self._processes.wait_for_message(DetectorReady, self._job).class_names
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def submit(self, image: ImageArray | Path) -> None:
        self._worker.send(image)
        self.pending_count += 1

    def poll_result(self, timeout_s: float = 0) -> DetectionResult | None:
        result = self._processes.receive(timeout_s)[1]
        self.pending_count -= result is not None
        return result

    def wait_for_result(self) -> DetectionResult:
        while True:
            self._job.raise_if_stopping("Detection was stopped. What it found is kept.")
            if result := self.poll_result(0.1):
                return result

    def detect_all(
        self, inputs: Iterable[tuple[Key, ImageArray | Path]]
    ) -> Iterator[tuple[Key, DetectionResult]]:
        """Yield each input's key with its result. Inputs are read ahead, so decoding overlaps detection."""
        keys: deque[Key] = deque()
        for key, image in inputs:
            self.submit(image)
            keys.append(key)
            if len(keys) >= (MAX_PENDING_PATHS if isinstance(image, Path) else MAX_PENDING_ARRAYS):
                yield keys.popleft(), self.wait_for_result()
        for key in keys:
            yield key, self.wait_for_result()
