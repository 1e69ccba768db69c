"""Recall of label errors injected into 5 % of a dataset's images, in the top 10 % of `simd3 suspects`."""

import argparse
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.support.label_errors import ERROR_TYPES, inject_label_errors, shuffle_images
from benchmarks.support.processes import run_simd3
from studio.dataset.database.project import Project

ERROR_FRACTION = 0.05


def measure_recall(
    label: str,
    clean_directory: Path,
    seeds: Sequence[int],
    arguments: Sequence[object],
    shuffle: bool = False,
) -> None:
    injected_counts, detected_counts, recalls = Counter(), Counter(), []
    for seed in seeds:
        project_directory = shutil.copytree(clean_directory, clean_directory.with_name(f"{label} {seed}"))
        with Project(project_directory) as project:
            if shuffle:
                shuffle_images(project, seed)
            error_types = inject_label_errors(project, ERROR_FRACTION, seed)
        result = run_simd3("suspects", project_directory, *arguments)
        detected_types = [error_types[entry["id"]] for entry in result.output if entry["id"] in error_types]
        injected_counts.update(error_types.values())
        detected_counts.update(detected_types)
        recalls.append(len(detected_types) / len(error_types))
    type_text = ", ".join(f"{name} {detected_counts[name]}/{injected_counts[name]}" for name in ERROR_TYPES)
    print(
        f"{label}: {detected_counts.total() / injected_counts.total():.1%} "
        f"(by seed {min(recalls):.0%} to {max(recalls):.0%}); {type_text}; {result.wall_s:.1f} s per search"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="any source that `simd3 import` reads")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 106))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as working_directory:
        clean_directory = Path(working_directory, "clean")
        image_count = run_simd3("import", clean_directory, options.dataset, "--link").output["images"]
        limit, model = ("--limit", image_count // 10), ("--model", options.model)
        # The cached detections do not depend on the labels, so every seed shares them.
        first_search = run_simd3("suspects", clean_directory, *model)
        print(f"{image_count:,} images, first search: {first_search.wall_s:.0f} s")
        with Project(clean_directory) as project, project.transaction():
            project.db.execute("DELETE FROM looks")  # these were computed from the clean labels
        measure_recall("with the model", clean_directory, options.seeds, limit + model)
        measure_recall(
            "with the model, shuffled", clean_directory, options.seeds, limit + model, shuffle=True
        )
        measure_recall("no model", clean_directory, options.seeds, limit)
