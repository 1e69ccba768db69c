"""A worker pool on a Ray cluster. Ray runs in a child process, so it cannot delay stopping a job."""

import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from studio.capture.assets.catalogue import CATALOGUE_DIRECTORY, Catalogue
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.rendering.worker import RenderTask
from studio.errors import StudioError
from studio.jobs import Job
from studio.processes import ProcessGroup


@dataclass(frozen=True)
class DriverConfig:
    """The cluster address, simulators and memory per worker that are passed to `run_driver`.

    `asset_directory`, if set, is uploaded to every node as the workers' working directory.
    """

    address: str
    simulators: list[SimulatorSpec]
    worker_bytes: float
    asset_directory: Path | None


@dataclass(frozen=True)
class Connected:
    """Sent by the driver once it has connected to a cluster with `core_count` CPUs."""

    core_count: int


@dataclass(frozen=True)
class StartWorker:
    worker_index: int


@dataclass(frozen=True)
class WorkerMessage:
    """A message to or from a worker. `payload` stays pickled, so that the driver does not decode it."""

    worker_index: int
    payload: bytes


class ClusterWorkerPool:
    def __init__(
        self,
        address: str,
        simulators: Sequence[SimulatorSpec],
        worker_bytes: float,
        project_directory: Path,
        job: Job,
    ) -> None:
        """Connect to the Ray cluster at `address`, and upload the custom assets in `project_directory`."""
        if not find_spec("ray"):
            raise StudioError(
                f'A cluster needs Ray. Install it: "{sys.executable}" -m pip install "ray[client]"'
            )
        asset_directory = project_directory / CATALOGUE_DIRECTORY
        portable_specs = [_make_portable(spec, asset_directory) for spec in simulators]
        config = DriverConfig(
            address,
            portable_specs,
            worker_bytes,
            asset_directory if portable_specs != list(simulators) else None,
        )
        job.report_progress(f"Connecting to the cluster at {address}")
        self._processes = ProcessGroup("cluster", {"RAY_USAGE_STATS_ENABLED": "0"})
        try:
            self._driver = self._processes.start("studio.capture.cluster.driver:run_driver", config)
            self.capacity = self._processes.wait_for_message(Connected, job).core_count
        except BaseException:
            self.close()
            raise

    def start_worker(self, worker_index: int) -> None:
        self._driver.send(StartWorker(worker_index))

    def send(self, worker_index: int, task: RenderTask) -> None:
        self._driver.send(WorkerMessage(worker_index, pickle.dumps(task)))

    def receive(self) -> tuple[int, object] | None:
        message: WorkerMessage | None = self._processes.receive()[1]
        return (message.worker_index, pickle.loads(message.payload)) if message else None

    def close(self) -> None:
        self._processes.close()


def _make_portable(spec: SimulatorSpec, asset_directory: Path) -> SimulatorSpec:
    arguments = (
        argument.relative_to(asset_directory) if isinstance(argument, Catalogue) else argument
        for argument in spec.arguments
    )
    return replace(spec, arguments=tuple(arguments))
