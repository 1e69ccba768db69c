"""Accuracy on real images of a detector trained only on a captured plan.

`--setting quick` is for experiments, and does not evaluate on the holdout set.
"""

from benchmarks.support.processes import run_simd3
from benchmarks.support.real_dataset import evaluate_on_real_images, format_ap50
from benchmarks.support.transfer_sets import create_transfer_parser, prepare_transfer_set

SETTINGS = {"quick": (2400, 3), "full": (9000, 70)}  # image count, and minutes of training


def main() -> None:
    parser = create_transfer_parser(__doc__)
    parser.add_argument("--setting", choices=SETTINGS, default="quick")
    parser.add_argument("--plan", default="transfer")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="overrides a plan key"
    )
    parser.add_argument("--model", default="convnext")
    parser.add_argument("--preset", default="transfer")
    parser.add_argument("--images", type=int)
    parser.add_argument("--minutes", type=float)
    options = parser.parse_args()
    image_count, minutes = SETTINGS[options.setting]

    project_directory = prepare_transfer_set(
        options, options.images or image_count, options.set, plan_name=options.plan
    )
    arguments = "--model", options.model, "--preset", options.preset, "--seed", options.seed
    run = run_simd3("train", project_directory, *arguments, "--minutes", options.minutes or minutes).output
    print(f"{run['weights']}: {run['settings']['steps']:,} steps; val mAP50 {run['scores']['map50']:.3f}")
    for partition in ("tuning", "holdout", "all") if options.setting == "full" else ("tuning",):
        metrics = evaluate_on_real_images(
            options.working_directory, options.real_dataset, run["weights"], partition
        )
        print(f"{partition}: {format_ap50(metrics)}", flush=True)
