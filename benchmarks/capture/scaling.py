"""Capture rate and memory by worker count and campaign size, and the writer's maximum throughput."""

import argparse
import pickle
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby, islice

import numpy as np
import psutil

from studio.capture.assets.catalogue import get_builtin_capabilities
from studio.capture.campaigns.campaign import capture_campaign, estimate_campaign
from studio.capture.campaigns.progress import CampaignProgress
from studio.capture.campaigns.tasks import MAX_BATCH_IMAGES
from studio.capture.plans.plan import Plan
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.worker import ImageBatch
from studio.dataset.database.project import Project
from studio.dataset.database.sources import NewImage, add_source
from studio.dataset.media.images import encode_jpeg
from studio.jobs import Job, Progress

PLANNED_IMAGE_COUNT = 2_000_000


@dataclass
class ProgressSampler:
    """Samples each second: time, stored image count, and the MB of the writer and of the largest worker."""

    samples: list[tuple[float, float, float, float]] = field(default_factory=list)

    def __call__(self, progress: Progress) -> None:
        if not self.samples or time.perf_counter() > self.samples[-1][0] + 1:
            writer = psutil.Process()
            worker_bytes = max((child.memory_info().rss for child in writer.children()), default=0)
            self.samples.append(
                (time.perf_counter(), progress.done, writer.memory_info().rss / 1e6, worker_bytes / 1e6)
            )

    def format_range(self, min_count: float, max_count: float) -> str:
        times, counts, writer_mb, worker_mb = zip(
            *(sample for sample in self.samples if min_count <= sample[1] <= max_count), strict=True
        )
        rate = (counts[-1] - counts[0]) / (times[-1] - times[0])
        return f"{rate:.1f} images/s, writer {max(writer_mb):.0f} MB, worker {max(worker_mb):.0f} MB"


@contextmanager
def create_temporary_project() -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as directory, Project(directory, create=True) as project:
        yield project


def measure_capture(
    project: Project, plan: Plan, seed: int, image_count: int, worker_count: int
) -> tuple[float, ProgressSampler]:
    sampler, start_cpu_s = ProgressSampler(), time.process_time()
    report = capture_campaign(project, plan, image_count, seed, worker_count, job=Job(sampler))
    writer_ms = 1000 * (time.process_time() - start_cpu_s) / image_count
    print(f"{image_count:,} images, {worker_count} workers: {report.seconds:.0f} s")
    print(f"  {sampler.format_range(0, image_count)}, writer {writer_ms:.2f} CPU-ms per image", flush=True)
    return report.seconds, sampler


def measure_writer(project: Project, image_count: int) -> None:
    """Store prepared batches without waiting for a renderer, as with unlimited workers."""
    batches = []
    for sequence_id, images in groupby(project.images()[:image_count], key=lambda image: image.sequence_id):
        while chunk := list(islice(images, MAX_BATCH_IMAGES)):
            new_images = [
                NewImage(image, project.file_of(image).read_bytes(), project.boxes(image.id))
                for image in chunk
            ]
            batches.append(
                pickle.dumps(ImageBatch(sequence_id, str(sequence_id), {"cursor": "{}"}, new_images))
            )
    source = add_source(project, "take", "copy", {})
    start_time, start_cpu_s = time.perf_counter(), time.process_time()
    for batch in batches:
        pickle.loads(batch).save(project, source)
    wall_s, cpu_s = time.perf_counter() - start_time, time.process_time() - start_cpu_s
    print(
        f"writer alone: {image_count / wall_s:,.0f} images/s, "
        f"{sum(map(len, batches)) / wall_s / 1e6:.0f} MB/s, {1000 * cpu_s / image_count:.2f} CPU-ms per image"
    )


def measure_encoding_rate(thread_count: int) -> float:
    """The reference for the machine's own scaling, since its cores may be SMT siblings."""
    pixels = np.random.default_rng(0).integers(110, 122, (1080, 1920, 3), np.uint8)
    with ThreadPoolExecutor(thread_count) as pool:
        start_time = time.perf_counter()
        image_count = sum(pool.map(lambda _: bool(encode_jpeg(pixels, 92)), range(400 * thread_count)))
    return image_count / (time.perf_counter() - start_time)


def measure_planning(project: Project, plan: Plan, seed: int) -> None:
    start_time = time.perf_counter()
    summary = estimate_campaign(project, plan, PLANNED_IMAGE_COUNT, seed + 1).summary
    print(f"{time.perf_counter() - start_time:.1f} s to schedule and estimate: {summary}")
    start_time, capabilities = time.perf_counter(), get_builtin_capabilities()
    layouts = CampaignProgress(plan, PLANNED_IMAGE_COUNT, capabilities, {}).pending_layouts
    for sequences in layouts:
        spec = sequences[0].sampler.spec
        plan.sample_scenario(seed, spec.layout_index, capabilities, spec.environment)
    print(f"{time.perf_counter() - start_time:.1f} s to sample its {len(layouts):,} scenarios")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", default="simd3")
    parser.add_argument("--images", type=int, default=3000, help="the large campaign has ten times as many")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    plan, large_count = load_plan(options.plan), 10 * options.images

    speedup = measure_encoding_rate(options.workers) / measure_encoding_rate(1)
    print(f"JPEG encoding on {options.workers} threads: {speedup:.2f}× the rate of one")
    with create_temporary_project() as project:
        serial_s, _ = measure_capture(project, plan, options.seed, options.images, 1)
    with create_temporary_project() as project:
        parallel_s, _ = measure_capture(project, plan, options.seed, options.images, options.workers)
    print(f"  {serial_s / parallel_s:.2f}× the rate of one worker")
    with create_temporary_project() as project:
        _, sampler = measure_capture(project, plan, options.seed, large_count, options.workers)
        for start in range(0, large_count, large_count // 3):
            end = start + large_count // 3
            print(f"  from {start:,} to {end:,}: {sampler.format_range(start, end)}")
        measure_writer(project, options.images)
        measure_planning(project, plan, options.seed)
