"""Capture time on a two-node loopback Ray cluster against local workers, and the driver's CPU cost."""

import argparse
import tempfile
import time

import psutil

from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.dataset.database.project import Project
from studio.jobs import Job, Progress
from tests.loopback import start_loopback_cluster
from tests.samples import read_labels_by_name


def time_capture(plan_name: str, image_count: int, **capture_options: object) -> tuple[float, dict]:
    """Return the wall time, and the labels by image name."""
    with tempfile.TemporaryDirectory() as directory, Project(directory, create=True) as project:
        start_time = time.perf_counter()
        capture_campaign(project, load_plan(plan_name), image_count, workers=2, **capture_options)
        return time.perf_counter() - start_time, read_labels_by_name(project)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", default="simd3")
    parser.add_argument("--images", type=int, default=1500)
    options = parser.parse_args()
    samples: list[tuple[float, float]] = []  # stored image count, and the driver's CPU time

    def sample_driver(progress: Progress) -> None:
        if progress.done:
            driver = max(psutil.Process().children(), key=psutil.Process.create_time)
            samples.append((progress.done, sum(driver.cpu_times()[:2])))

    local_s, local_labels = time_capture(options.plan, options.images)
    with start_loopback_cluster() as cluster:
        cluster.add_node()
        cluster_s, cluster_labels = time_capture(
            options.plan, options.images, ray=cluster.address, job=Job(sample_driver)
        )
    assert cluster_labels == local_labels
    (first_count, first_cpu_s), (last_count, last_cpu_s) = samples[0], samples[-1]
    driver_ms = 1000 * (last_cpu_s - first_cpu_s) / (last_count - first_count)
    print(f"local: {local_s:.0f} s; cluster: {cluster_s:.0f} s, {cluster_s / local_s:.2f}×, same labels")
    print(f"driver: {driver_ms:.2f} CPU-ms per image, polling included")
