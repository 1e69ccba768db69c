"""The inputs of a training: a small request from the supervisor, which the training process expands."""

from dataclasses import dataclass
from pathlib import Path

from studio.dataset.database.project import Project
from studio.dataset.records import IMPORTED_SUBSET
from studio.models.architectures import ARCHITECTURES
from studio.models.metadata import ModelMetadata
from studio.models.pretrained import find_downloaded_backbones, require_backbone
from studio.models.registry import Model, find_model, load_training_data
from studio.models.runs import Run
from studio.models.thresholds import Thresholds
from studio.models.training_data import describe_training_data
from studio.models.training_options import TrainingOptions
from studio.train.data.samples import Size, TrainingSample
from studio.train.snapshot import build_samples, compute_canvas_size, load_run_snapshot


@dataclass(frozen=True)
class TrainingRequest:
    """A run to train, with its paths resolved, because the training process has another working directory.

    `previous_model` is the model that it starts from or, when resuming, its own latest weights.
    `thresholds` are stored in the weights until the run is evaluated.
    """

    project_directory: Path
    run: Run
    initial_weights_path: Path | None
    backbone_paths: dict[str, Path]
    previous_model: Model | None
    thresholds: Thresholds


@dataclass(frozen=True)
class TrainingSpec:
    """The trainer's complete input. If `architecture` is None, the initial weights define the network."""

    options: TrainingOptions
    architecture: str | None
    initial_weights_path: Path | None
    backbone_paths: dict[str, Path]
    classes: dict[int, str]
    train_samples: list[TrainingSample]
    val_samples: list[TrainingSample]
    has_real_labels: bool  # in `train_samples`
    canvas_size: Size
    weights_path: Path
    checkpoint_path: Path
    metadata: ModelMetadata


def build_training_request(project: Project, run: Run) -> TrainingRequest:
    """Return the `TrainingRequest` for `run`. This resolves its weights files but reads no images."""
    architecture = ARCHITECTURES.get(run.settings["model"])
    is_resuming = run.checkpoint_path.is_file()
    for name in architecture.backbone_names if architecture and not is_resuming else ():
        require_backbone(name)
    initial_name = run.settings.get("parent") or run.settings.get("start")
    initial_model = find_model(project, initial_name) if initial_name and not is_resuming else None
    previous_model = (
        Model(run.name, run.weights, run) if is_resuming and run.weights.is_file() else initial_model
    )
    return TrainingRequest(
        project.directory,
        run,
        initial_model.path if initial_model else None,
        find_downloaded_backbones(),
        previous_model,
        previous_model.thresholds if previous_model and (is_resuming or not architecture) else Thresholds(),
    )


def load_training_spec(request: TrainingRequest) -> TrainingSpec:
    """Return the `TrainingSpec` for `request`, with the run's dataset snapshot read from the database.

    This runs in the training process.
    """
    run, options = request.run, TrainingOptions.from_settings(request.run.settings)
    with Project(request.project_directory) as project:
        snapshot = load_run_snapshot(project, run, options)
        train_images = snapshot.get_split_images("train")
        training_data = describe_training_data(project, train_images)
        if request.previous_model:
            training_data |= load_training_data(project, request.previous_model)
        train_samples, val_samples = build_samples(project, snapshot, options)
    metadata = ModelMetadata(
        request.thresholds.get_thresholds(snapshot.classes.values()),
        "default" if request.thresholds.source == "default" else "inherited",
        training_data,
    )
    return TrainingSpec(
        options,
        options.model if options.model in ARCHITECTURES else None,
        request.initial_weights_path,
        request.backbone_paths,
        snapshot.classes,
        train_samples,
        val_samples,
        any(image.subset == IMPORTED_SUBSET and snapshot.get_labels(image) for image in train_images),
        compute_canvas_size(snapshot.images, options),
        run.weights,
        run.checkpoint_path,
        metadata,
    )
