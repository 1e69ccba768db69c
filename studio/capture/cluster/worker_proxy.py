"""The Ray actor that runs one rendering worker process on its node and forwards its messages."""

import hashlib
import pickle
import socket
from functools import cache
from pathlib import Path

from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.rendering.worker import RenderWorkers
from studio.errors import StudioError
from studio.resource_files import list_resource_names, read_resource_text


@cache
def compute_software_digest() -> str:
    """Return the SHA-256 hex digest of the capture package's source files and the shaders.

    Comparing digests detects a node whose code differs from the driver's despite an equal version number.
    """
    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    texts = [path.read_text(encoding="utf-8") for path in sources]
    texts += [read_resource_text("shaders", name) for name in list_resource_names("shaders", "")]
    return hashlib.sha256("".join(texts).encode()).hexdigest()


class WorkerProxy:
    def __init__(self, simulator: SimulatorSpec, digest: str) -> None:
        self._workers = RenderWorkers(simulator)
        self._worker = self._workers.start_worker() if digest == compute_software_digest() else None

    def send(self, task: bytes) -> None:
        assert self._worker, "tasks are sent only after WorkerIdle"
        self._worker.send(pickle.loads(task))

    def receive(self) -> tuple[bytes, bool]:
        """Wait for the worker's next message, and return it pickled with a flag that it is the last one."""
        if not self._worker:
            return _serialize_message(
                StudioError("SimD3 Studio differs from the driver's version. Install the same one.")
            )
        while (message := self._workers.poll_message()[1]) is None:
            pass
        if isinstance(message, Exception):
            self._workers.shutdown(self._worker)
        return _serialize_message(message)

    def close(self) -> None:
        self._workers.close()


def _serialize_message(message: object) -> tuple[bytes, bool]:
    if isinstance(message, StudioError):
        message = type(message)(f"On the node {socket.gethostname()}: {message}")
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL), isinstance(message, Exception)
