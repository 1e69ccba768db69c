"""The rendering worker process. It runs tasks sequentially and never accesses the database."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from studio import __version__
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import RENDERING_ENVIRONMENT, SimulatorSpec
from studio.capture.scene.scenario import Scenario
from studio.dataset.database.project import Project
from studio.dataset.database.sources import NewImage, Source, add_images, add_sequence
from studio.jobs import Job
from studio.processes import ParentConnection, ProcessGroup, WorkerProcess, lower_priority

STOP_TIMEOUT_S = 1.2


@dataclass(frozen=True)
class WorkerIdle:
    """Sent when a worker has started or has completed a task."""

    renderer: str
    unsupported_conditions: dict[str, str]


@dataclass(frozen=True)
class ImageBatch:
    """Consecutive images of one sequence. `metadata` holds column values for the sequence's row."""

    sequence_number: int
    layout: str
    metadata: dict[str, str]
    images: list[NewImage]

    @classmethod
    def from_images(
        cls,
        pipeline: CapturePipeline,
        sequence_number: int,
        scenario: Scenario,
        images: list[NewImage],
        **extra_metadata: str,
    ) -> "ImageBatch":
        simulator = pipeline.simulator
        metadata = {
            "scenario": scenario.model_dump_json(),
            "software": __version__,
            "renderer": simulator.renderer,
            "measured": json.dumps({**simulator.measurements, "limits": simulator.unsupported_conditions}),
        }
        return cls(sequence_number, scenario.layout, metadata | extra_metadata, images)

    def save(self, project: Project, source: Source) -> None:
        add_images(
            project,
            add_sequence(project, source, self.sequence_number, self.layout),
            self.images,
            **self.metadata,
        )


class RenderTask(Protocol):
    def run(self, pipeline: CapturePipeline) -> Iterable[object]: ...


class RenderWorkers(ProcessGroup):
    def __init__(
        self, simulator: SimulatorSpec | None = None, job: Job | None = None, low_priority: bool = False
    ) -> None:
        """Create an empty group of rendering processes.

        `simulator` is the default for `start_worker`. `low_priority` lowers the CPU priority of the workers.
        """
        super().__init__("rendering", RENDERING_ENVIRONMENT)
        self._low_priority = low_priority
        self._simulator, self._job = simulator or SimulatorSpec(), job or Job()

    def start_worker(self, simulator: SimulatorSpec | None = None) -> WorkerProcess:
        return self.start(f"{__name__}:run_worker", simulator or self._simulator, self._low_priority)

    def _can_abandon(self, elapsed_s: float) -> bool:
        return self._job.is_stopping and elapsed_s > STOP_TIMEOUT_S  # a hung simulator must not block Stop


def run_worker(parent: ParentConnection, spec: SimulatorSpec, low_priority: bool) -> None:
    if low_priority:
        lower_priority()
    simulator = spec.open(parent.send)
    if spec.is_external:  # external state is not released when this process exits
        parent.cleanup = simulator.close
    pipeline = CapturePipeline(simulator)
    while True:
        parent.send(WorkerIdle(simulator.renderer, simulator.unsupported_conditions))
        task: RenderTask = parent.receive()
        for result in task.run(pipeline):
            parent.send(result)
