"""The capture rate at full HD, and the agreement of pixels and labels with the software renderer."""

import os
import shutil
import time

import cv2
import numpy as np

from benchmarks.support.gpu.common import GpuMonitor, Setup, compute_rate
from benchmarks.support.gpu.reference import capture_small_plan, get_renderer_name
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.dataset.database.project import Project
from studio.dataset.media.images import read_image
from studio.jobs import Job

SOFTWARE_RENDERER_NAMES = "llvmpipe", "softpipe", "Software"
MAX_EDGE_ERROR_PX = 1.5


def measure_capture(setup: Setup) -> None:
    samples: list[tuple[float, float]] = []
    job = Job(lambda progress: samples.append((time.monotonic(), progress.done)))
    directory, start_cpu_s = setup.directory / "partial", sum(os.times()[:4])
    shutil.rmtree(directory, ignore_errors=True)
    with Project(directory, create=True) as project, GpuMonitor() as monitor:
        report = capture_campaign(project, load_plan(), 6 if setup.is_cpu else setup.image_count, job=job)
        image_count, renderer_name = len(project.list_image_ids()), get_renderer_name(project)
    cpu_ms = 1000 * (sum(os.times()[:4]) - start_cpu_s) / image_count
    middle_samples = [sample for sample in samples if 0.1 <= sample[1] / image_count <= 0.8] or samples
    print(f"  {renderer_name}")
    print(
        f"  {image_count:,} full-HD images in {report.seconds:.1f} s: {image_count / report.seconds:.0f} "
        f"images/s, {compute_rate(middle_samples):.0f} with every worker active; "
        f"{cpu_ms:.0f} CPU-ms per image; {monitor.describe()}"
    )
    if not setup.is_cpu:
        is_software = any(name in renderer_name for name in SOFTWARE_RENDERER_NAMES)
        setup.check("software renderers in use", is_software, maximum=0)
        shutil.rmtree(setup.capture_directory, ignore_errors=True)
        directory.rename(setup.capture_directory)


def read_views(project: Project) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Map each image's path to its pixels, blurred to remove noise, and its labels as (class, *corners)."""
    return {
        image.path: (
            cv2.blur(read_image(project.file_of(image)), (5, 5)),
            np.reshape(
                [(100 * box.class_id, *box.corners) for box in project.boxes(image.id) if not box.ignored],
                (-1, 5),
            ),
        )
        for image in project.images()
    }


def compare_with_reference(setup: Setup) -> None:
    shutil.rmtree(directory := setup.directory / "small", ignore_errors=True)
    capture_small_plan(directory)
    with Project(directory) as project, Project(setup.reference_directory) as reference_project:
        views, reference_views = read_views(project), read_views(reference_project)
    # A label at the detectability threshold can change which frames are kept.
    pairs = [(views[path], reference_views[path]) for path in views.keys() & reference_views.keys()]
    setup.check("fraction of the same frames", len(pairs) / len(reference_views), minimum=0.75)
    pixel_errors = [cv2.absdiff(view[0], reference[0]).mean() for view, reference in pairs]
    setup.check("mean pixel difference, in grey levels,", np.mean(pixel_errors), maximum=2)
    setup.check("mean pixel difference of the worst image", max(pixel_errors), maximum=5)
    edge_errors = [
        np.abs(others - label).max(axis=1).min(initial=np.inf)
        for (_, labels), (_, reference_labels) in pairs
        for own, others in ((labels, reference_labels), (reference_labels, labels))
        for label in own
    ]
    matched_fraction = np.mean(np.less_equal(edge_errors, MAX_EDGE_ERROR_PX))
    setup.check(f"fraction of {len(edge_errors)} labels within 1.5 px", matched_fraction, minimum=0.93)


def run_check(setup: Setup) -> None:
    measure_capture(setup)
    compare_with_reference(setup)
