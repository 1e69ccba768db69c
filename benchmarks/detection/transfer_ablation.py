"""Ablation of the starter's training: accuracy on real images with each component removed in turn.

Training is limited by steps, not time, so the results do not depend on the machine's load.
"""

from pathlib import Path

from benchmarks.support.processes import run_simd3
from benchmarks.support.real_dataset import evaluate_on_real_images, format_ap50
from benchmarks.support.transfer_sets import create_transfer_parser, prepare_transfer_set

IMAGE_STRIDE = 2  # adjacent frames of a clip are nearly identical


def disable_crop_refinement(weights_path: str, output_path: Path) -> str:
    import torch

    checkpoint = torch.load(weights_path, weights_only=False)
    checkpoint["model"].yaml["inference"] = "plain"
    torch.save(checkpoint, output_path)
    return str(output_path)


def main() -> None:
    parser = create_transfer_parser(__doc__)
    parser.add_argument("--images", type=int, default=1600)
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args()

    def train_model(project_directory: Path, model: str = "resnet18", preset: str = "transfer") -> str:
        arguments = "--model", model, "--preset", preset, "--epochs", options.epochs, "--seed", options.seed
        return run_simd3("train", project_directory, *arguments).output["weights"]

    def print_accuracy(label: str, weights_path: str) -> None:
        metrics = evaluate_on_real_images(
            options.working_directory, options.real_dataset, weights_path, "tuning", IMAGE_STRIDE
        )
        print(f"{label}: {format_ap50(metrics)}", flush=True)

    baseline_directory = prepare_transfer_set(options, options.images)
    print_accuracy("all components", weights_path := train_model(baseline_directory))
    unrefined_path = disable_crop_refinement(weights_path, options.working_directory / "no-refinement.pt")
    print_accuracy("no crop refinement", unrefined_path)
    print_accuracy("default preset, no crop refinement", train_model(baseline_directory, preset="default"))
    project_directory = prepare_transfer_set(options, options.images, use_photographs=False)
    print_accuracy("no photographed sites", train_model(project_directory))
    project_directory = prepare_transfer_set(options, options.images, ["distractors.count=0"])
    print_accuracy("no distractors", train_model(project_directory))
    overrides = [f"{group}.relatives_share=0" for group in ("drones", "birds", "flocks")]
    print_accuracy(
        "no randomized models", train_model(prepare_transfer_set(options, options.images, overrides))
    )
    print_accuracy("no ImageNet backbone", train_model(baseline_directory, model="compact"))
