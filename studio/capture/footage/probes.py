"""Short synthetic flights over footage, which measure the smallest drone that a detector finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from studio.capture.assets.catalogue import load_catalogue
from studio.capture.footage.records import Segment
from studio.capture.rendering.worker import RenderWorkers
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Box
from studio.jobs import Job
from studio.processes import WorkerResult


class ProbeDrone(NamedTuple):
    """A drone with a longer side of `size_px`, which is at (`x`, `y`) in the middle of its flight."""

    x: float
    y: float
    size_px: float


@dataclass(frozen=True)
class ProbeRequest:
    """`frame_count` consecutive frames of `segment`, with all `drones` in each."""

    segment: Segment
    drones: Sequence[ProbeDrone]
    frame_count: int = 1
    seed: int = 0


@dataclass(frozen=True)
class ProbeFrame:
    """A whole BGR frame. The `track` of each box is the index of its drone in the request, as a string."""

    request_index: int
    time_s: float
    image: ImageArray
    boxes: list[Box]


def render_probes(
    project_directory: Path, requests: Sequence[ProbeRequest], job: Job | None = None
) -> Iterator[ProbeFrame]:
    """Yield the frames of `requests` in order. The next frame renders while the caller uses this one."""
    job = job or Job()
    with RenderWorkers(job=job) as workers:
        worker = workers.start(
            "studio.capture.footage.worker:run_probe_worker", load_catalogue(project_directory), requests
        )
        worker.send(None)
        while not isinstance(message := workers.receive()[1], WorkerResult):
            job.raise_if_stopping()
            if isinstance(message, ProbeFrame):
                worker.send(None)
                yield message
