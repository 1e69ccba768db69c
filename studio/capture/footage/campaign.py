"""Capture of composites over footage into a project, as a seeded campaign that can be resumed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from studio.capture.assets.catalogue import Catalogue, load_catalogue
from studio.capture.footage.decoding import read_segment_frames
from studio.capture.footage.records import Segment, TargetConfig
from studio.capture.footage.schedule import SequenceSpec, build_schedule
from studio.capture.frozen_model import hash_values
from studio.capture.rendering.worker import ImageBatch, RenderWorkers
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source, add_source, get_sequence_progress, lock_source
from studio.dataset.database.splits import Assigner, add_layout
from studio.dataset.files import require_free_space
from studio.errors import StudioError
from studio.jobs import Job
from studio.processes import count_usable_cores

MAX_WORKERS = 4
_MAX_TOTAL_FRAME_PIXELS = 16e6  # over all workers, since each holds a window of frames
_MAX_IMAGE_BYTES = 300_000


@dataclass(frozen=True)
class FootageReport:
    """The result of `capture_footage`. `image_count` is below `requested_count` if the job was stopped."""

    source: Source
    image_count: int
    requested_count: int


def capture_footage(
    project: Project,
    segments: Sequence[Segment],
    image_count: int = 300,
    seed: int = 0,
    job: Job | None = None,
    *,
    name: str = "footage",
    split: str = "train",
    targets: TargetConfig | None = None,
) -> FootageReport:
    """Start, resume or extend a campaign of `image_count` composites over `segments`, all in `split`.

    `segments`, `seed`, `split` and `targets` identify the campaign. Stopping `job` keeps the stored images.
    """
    job, targets = job or Job(), targets or TargetConfig()
    # A segment can lie in a gap of a recording.
    if not (segments := [segment for segment in segments if next(read_segment_frames(segment), None)]):
        raise StudioError("The selected parts of the footage have no frames. Give a continuous recording.")
    catalogue = load_catalogue(project.directory)
    key = hash_values(
        "footage", [segment.model_dump_json() for segment in segments], seed, split, targets.model_dump_json()
    )
    details = {"seed": seed, "footage": list(dict.fromkeys(str(segment.view.path) for segment in segments))}
    source = add_source(project, "campaign", name, details, key=key)
    with lock_source(project, source):
        counts = {number: count for number, (count, _) in get_sequence_progress(project, source).items()}
        specs = [
            replace(spec, steps=steps)
            for spec in build_schedule(segments, image_count, seed)
            if (steps := spec.steps[counts.get(spec.number, 0) :])
        ]
        stored_count, layout = sum(counts.values()), f"footage-{key}"
        if specs:
            require_free_space(
                project.directory, _MAX_IMAGE_BYTES * (image_count - stored_count), "this capture"
            )
            with project.transaction():
                add_layout(project, layout, split, Assigner.USER)
            with RenderWorkers(job=job) as workers:
                _start_workers(workers, catalogue, specs, (targets, seed, layout))
                while stored_count < image_count and not job.is_stopping:
                    if isinstance(batch := workers.receive()[1], ImageBatch):
                        batch.save(project, source)
                        stored_count += len(batch.images)
                    job.report_image_progress("Capturing", stored_count, image_count)
    return FootageReport(source, stored_count, image_count)


def _start_workers(
    workers: RenderWorkers, catalogue: Catalogue, specs: Sequence[SequenceSpec], arguments: tuple[object, ...]
) -> None:
    frame_pixels = max(spec.window.view.width * spec.window.view.height for spec in specs)
    max_count = min(count_usable_cores(), MAX_WORKERS, math.ceil(_MAX_TOTAL_FRAME_PIXELS / frame_pixels))
    worker_count = min(max_count, math.ceil(len(specs) / 2))
    for index in range(worker_count):
        workers.start(
            "studio.capture.footage.worker:run_capture_worker",
            catalogue,
            specs[index::worker_count],
            *arguments,
        )
