"""Steps of the starter recipe that are not `simd3` commands. resources/starter/card.md gives their order."""

import csv
import os
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path

import cv2
import typer

from studio import api
from studio.capture.custom_assets import add_backdrop
from studio.dataset.media.images import read_image
from studio.inference.client import DetectorClient
from studio.models.metadata import read_metadata, write_metadata
from studio.models.process import run_in_ultralytics_process
from studio.models.registry import find_model
from studio.models.training_data import TrainingData

PHOTOGRAPHS_PER_SITE = 16
HOLDOUT_PERIOD = 5  # one photographer in five is held out, for choosing thresholds
FALSE_BOXES_PER_IMAGE = 0.05  # for each class

app = typer.Typer(help=__doc__, add_completion=False)


def split_backgrounds(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the photographs to train on and the held-out ones. No photographer is in both."""
    training_paths: list[Path] = []
    holdout_paths: list[Path] = []
    with (directory / "ATTRIBUTION.csv").open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream):
            is_holdout = zlib.crc32(row["author"].encode()) % HOLDOUT_PERIOD == 0
            (holdout_paths if is_holdout else training_paths).append(directory / row["file"])
    return training_paths, holdout_paths


@app.command("add-scenery")
def add_scenery(project_directory: Path, backgrounds: Path, scenery: Path, panoramas: Path) -> None:
    """Add the photographs and panoramas as sites, and import the photographs as images without targets."""
    paths = split_backgrounds(backgrounds)[0] + sorted(scenery.rglob("*.jpg"))
    site_count = len(paths) // PHOTOGRAPHS_PER_SITE
    with api.Project(project_directory, create=True) as project, tempfile.TemporaryDirectory() as name:
        for index in range(site_count):
            add_backdrop(project, paths[index::site_count], f"photographs-{index + 1}", panorama=False)
        for path in sorted(panoramas.glob("*.jpg")):
            add_backdrop(project, [path])
        Path(name, "classes.txt").write_text("drone\nbird\n")
        for path in paths:
            Path(name, path.name).write_bytes(path.read_bytes())
            Path(name, path.name).with_suffix(".txt").touch()
        api.import_(project, name, name="scenery", split="train")


@app.command("extract-proposer")
def extract_proposer(cascade_path: Path, output_path: Path) -> None:
    """Write the proposer of a `cascade` as `mobilenet` weights, so that it can be trained by itself."""
    _run_step("save_proposer", cascade_path, output_path)
    write_metadata(output_path, read_metadata(cascade_path))


def _run_step(function_name: str, *paths: Path) -> None:
    search_paths = str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_paths))
    resolved_paths = [path.resolve() for path in paths]
    run_in_ultralytics_process("assembly", f"build_starter:{function_name}", *resolved_paths, job=api.Job())


def save_proposer(_: object, cascade_path: Path, output_path: Path) -> None:
    import torch

    from studio.models.network.weights import load_weights

    cascade, checkpoint = load_weights(cascade_path)
    cascade.proposer.args = cascade.args
    torch.save(checkpoint | {"model": cascade.proposer.half()}, output_path)


@app.command("assemble")
def assemble_cascade(main_path: Path, proposer_path: Path, output_path: Path) -> None:
    """Join `convnext` and `mobilenet` weights into one `cascade`, with the training records of both."""
    _run_step("save_cascade", main_path, proposer_path, output_path)
    main_data, proposer_data = (
        read_metadata(path).training_data or TrainingData() for path in (main_path, proposer_path)
    )
    write_metadata(output_path, replace(read_metadata(main_path), training_data=main_data | proposer_data))


def save_cascade(_: object, main_path: Path, proposer_path: Path, output_path: Path) -> None:
    import torch

    from studio.models.network.builder import build_model, load_model_config
    from studio.models.network.weights import load_weights

    main_network, checkpoint = load_weights(main_path)
    cascade = build_model(load_model_config("cascade"), main_network.names)
    cascade.model.load_state_dict(main_network.model.state_dict())
    proposer = load_weights(proposer_path)[0]
    cascade.proposer.load_state_dict(getattr(proposer, "proposer", proposer).state_dict())
    cascade.args = main_network.args
    torch.save(checkpoint | {"model": cascade.half()}, output_path)


@app.command("calibrate")
def calibrate_thresholds(weights_path: Path, backgrounds: Path) -> None:
    """Store thresholds that give FALSE_BOXES_PER_IMAGE on the held-out photographs, plain and mirrored."""
    images = [read_image(path) for path in split_backgrounds(backgrounds)[1]]
    images += [cv2.flip(image, 1) for image in images]
    with DetectorClient(find_model(None, weights_path), api.Job()) as client:
        detections = [row for _, result in client.detect_all(enumerate(images)) for row in result.detections]
    thresholds = {}
    for name in client.class_names:
        confidences = sorted((row.confidence for row in detections if row.class_name == name), reverse=True)
        thresholds[name] = round(confidences[int(FALSE_BOXES_PER_IMAGE * len(images))] + 0.005, 2)
    metadata = replace(read_metadata(weights_path), thresholds=thresholds, threshold_source="validation")
    write_metadata(weights_path, metadata)
    print(thresholds)


if __name__ == "__main__":
    app()
