"""False boxes per image of empty scenery, and recall on real images, at a model's own thresholds."""

from collections import Counter
from pathlib import Path

from benchmarks.support.processes import run_simd3
from benchmarks.support.real_dataset import evaluate_on_real_images, format_ap50, get_project_directory
from benchmarks.support.training_sets import create_parser


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("real_dataset", type=Path, help="a YOLO dataset of drones (0) and birds (1)")
    parser.add_argument("negatives", type=Path, help="a directory of JPEG images with no drone or bird")
    parser.add_argument("--model", default="starter")
    options = parser.parse_args()

    paths = sorted(options.negatives.glob("*.jpg"))
    counts = Counter(row["class"] for row in run_simd3("detect", options.model, *paths).output)
    print(f"False boxes: {counts.total() / len(paths):.3f} per image, {dict(counts)} in {len(paths)} images")
    for partition in ("all", "tuning", "holdout"):
        ap50 = evaluate_on_real_images(
            options.working_directory, options.real_dataset, options.model, partition
        )
        print(f"AP50, {partition}: {format_ap50(ap50)}", flush=True)
    project_directory = get_project_directory(options.working_directory)
    evaluation = run_simd3("evaluate", project_directory, options.model, "--split", "test").output
    for name, metrics in evaluation["classes"].items():
        threshold = evaluation["thresholds"][name]
        print(f"{name} at {threshold}: recall {metrics['recall']:.3f}, precision {metrics['precision']:.3f}")
