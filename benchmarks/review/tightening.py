"""Accuracy of Tighten on a dataset's labels: loosened, untouched, and moved onto the background.

A label is loosened by moving each edge outwards by its own uniformly random fraction of the label's width
or height, between the two values of --margins. The labels are a seeded random sample.
"""

import argparse
import random
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.support.processes import run_simd3
from studio.dataset.boxes import box_iou, clip_corners, translate_corners
from studio.dataset.database.project import Project
from studio.dataset.media.images import read_image
from studio.dataset.records import Box, Corners, Image
from studio.inference.box_refinement import ObjectLocator, start_object_locator
from studio.jobs import Job
from studio.models.registry import find_model
from studio.review.box_fitting import compute_tight_corners
from studio.review.geometry import with_corners

TARGET_IOU = 0.8

Case = tuple[Image, Box, Corners]  # a label, and the corners that Tighten starts from


def loosen_label(image: Image, label: Box, margins: list[float], rng: random.Random) -> Corners:
    left, top, right, bottom = (rng.uniform(*margins) * side for side in (label.width, label.height) * 2)
    corners = label.x1 - left, label.y1 - top, label.x2 + right, label.y2 + bottom
    return clip_corners(corners, image.width, image.height) or label.corners


def list_background_cases(
    project: Project, labels: list[tuple[Image, Box]], rng: random.Random
) -> list[Case]:
    """Move each label to a random position, and keep those that then intersect no label."""
    cases = []
    for image, label in labels:
        dx, dy = (
            rng.uniform(-label.x1, image.width - label.x2),
            rng.uniform(-label.y1, image.height - label.y2),
        )
        corners = translate_corners(label.corners, dx, dy, image.width, image.height)
        if not any(box_iou(corners, box.corners) for box in project.boxes(image.id)):
            cases.append((image, label, corners))
    return cases


def tighten_boxes(project: Project, locate_object: ObjectLocator, cases: list[Case]) -> list[Corners]:
    results = []
    for image, label, corners in cases:
        pixels = read_image(project.file_of(image))
        box = with_corners(label, corners)
        results.append(compute_tight_corners(pixels, box, locate_object(pixels, corners)) or corners)
    return results


def print_scores(title: str, cases: list[Case], results: list[Corners], classes: dict[int, str]) -> None:
    rows = [
        (label.class_id, box_iou(start, label.corners), box_iou(result, label.corners))
        for (_, label, start), result in zip(cases, results, strict=True)
    ]
    print(title)
    for class_id, name in {None: "all", **classes}.items():
        if ious := [(before, after) for row_class, before, after in rows if class_id in (None, row_class)]:
            print(
                f"  {name}: IoU {TARGET_IOU} on "
                f"{sum(after >= TARGET_IOU for _, after in ious)} of {len(ious)} "
                f"(before: {sum(before >= TARGET_IOU for before, _ in ious)}); "
                f"median IoU {median(before for before, _ in ious):.2f} "
                f"to {median(after for _, after in ious):.2f}; "
                f"unchanged {sum(after == before for before, after in ious)}; "
                f"made worse {sum(after < before for before, after in ious)}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="any source that `simd3 import` reads")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--margins", type=float, nargs=2, default=[0.1, 0.3], metavar=("MIN", "MAX"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as working_directory:
        run_simd3(
            "import", project_directory := Path(working_directory, "project"), options.dataset, "--link"
        )
        with (
            Project(project_directory) as project,
            start_object_locator(find_model(project, options.model), Job()) as locate_object,
        ):
            labels = [(image, box) for image in project.images() for box in project.boxes(image.id)]
            labels = rng.sample(labels, min(options.count, len(labels)))
            for title, margins in (
                (
                    "Each edge loosened by {:.0%} to {:.0%} of the side".format(*options.margins),
                    options.margins,
                ),
                ("Untouched", [0.0, 0.0]),
            ):
                cases = [(image, label, loosen_label(image, label, margins, rng)) for image, label in labels]
                print_scores(title, cases, tighten_boxes(project, locate_object, cases), project.classes())
            cases = list_background_cases(project, labels, rng)
            results = tighten_boxes(project, locate_object, cases)
            unchanged_count = sum(result == case[2] for case, result in zip(cases, results, strict=True))
            print(f"On the background: unchanged {unchanged_count} of {len(cases)}")
