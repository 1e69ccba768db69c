"""Fine-tuning the starter on an adaptation's sources, and recording the result as a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from studio import __version__
from studio.capture.footage.records import FootageView
from studio.capture.footage.tiles import find_tile
from studio.capture.scene.layered_image import Rect
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import Source
from studio.dataset.records import BIRD, DRONE, Box, Image
from studio.dataset.snapshots import DatasetSnapshot, load_snapshot
from studio.errors import StudioError
from studio.jobs import Job
from studio.models.architectures import STARTER
from studio.models.metadata import ModelMetadata, write_metadata
from studio.models.process import start_ultralytics_process
from studio.models.registry import Model, get_starter_model
from studio.models.runs import Run, add_run
from studio.models.training_data import TrainingData, describe_training_data
from studio.models.training_options import TrainingOptions
from studio.processes import WorkerResult, WorkerWarning
from studio.train.adaptation.spec import MAX_SPOT_PX, FineTuningSpec, StepFinished
from studio.train.data.samples import TrainingSample
from studio.workflows.adaptation.records import Adaptation, AdaptationSettings
from studio.workflows.adaptation.scenery import is_near_sky

MAX_CROP_COUNT = 1000  # of false alarms, and of confirmed targets: the newest are used
_CLASS_IDS = {DRONE, BIRD}


@dataclass(frozen=True)
class TrainingSet:
    """The train images of `snapshot`, by their role in `FineTuningSpec`."""

    snapshot: DatasetSnapshot
    synthetic: list[Image]
    scenery: list[Image]
    confirmed: list[Image]
    false_alarms: list[Image]

    @property
    def images(self) -> list[Image]:
        return self.synthetic + self.scenery + self.confirmed + self.false_alarms


def load_training_set(
    project: Project,
    synthetic: Sequence[Source],
    scenery: Source,
    confirmed: Sequence[Source],
    false_alarms: Sequence[Source],
    views: Sequence[FootageView],
) -> TrainingSet:
    """Return the train images of the sources. `synthetic` were captured over `views`."""
    groups = synthetic, [scenery], confirmed, false_alarms
    selection = Selection(sources=tuple(source.name for group in groups for source in group))
    snapshot = load_snapshot(project, selection, "adapt with")
    images = sorted(snapshot.get_split_images("train"), key=lambda image: image.id)
    synthetic_images, scenery_images, *crop_lists = (
        [image for image in images if snapshot.sources[image.sequence_id] in group] for group in groups
    )
    for image in synthetic_images:
        if tile := find_tile(views, image):
            snapshot.boxes[image.id] = [_ignore_ground_spot(box, *tile) for box in snapshot.boxes[image.id]]
    if not scenery_images or not any(map(snapshot.get_labels, synthetic_images)):
        raise StudioError(
            f"{synthetic[0].name} or {scenery.name} has no usable train images. Remove both, and adapt again."
        )
    return TrainingSet(
        snapshot, synthetic_images, scenery_images, *(crops[-MAX_CROP_COUNT:] for crops in crop_lists)
    )


def _ignore_ground_spot(box: Box, view: FootageView, tile: Rect) -> Box:
    """Return `box`, ignored if it is a spot on the ground, where it would look like a stone or a flower."""
    is_ground_spot = box.size < MAX_SPOT_PX and not is_near_sky(view, tile.x1 + box.x1, tile.y1 + box.y1)
    return replace(box, ignored=True) if is_ground_spot else box


def fine_tune_starter(
    project: Project, training_set: TrainingSet, settings: AdaptationSettings, weights_path: Path, job: Job
) -> None:
    """Write `weights_path`, unless it exists. Training resumes from a checkpoint beside it."""
    if weights_path.is_file():
        return
    starter, snapshot = get_starter_model(), training_set.snapshot

    def build_samples(images: Sequence[Image]) -> list[TrainingSample]:
        return [
            TrainingSample(
                project.file_of(image),
                [box for box in snapshot.boxes[image.id] if box.class_id in _CLASS_IDS],
                snapshot.get_annotated_classes(image) & _CLASS_IDS,
            )
            for image in images
        ]

    training_data = describe_training_data(project, training_set.images)
    spec = FineTuningSpec(
        starter.path,
        weights_path,
        weights_path.with_suffix(".checkpoint"),
        replace(
            starter.metadata, training_data=training_data | (starter.metadata.training_data or TrainingData())
        ),
        build_samples(training_set.synthetic),
        build_samples(training_set.confirmed),
        build_samples(training_set.scenery),
        build_samples(training_set.false_alarms),
        settings.step_count,
        settings.seed,
    )
    entry_point = "studio.train.adaptation.trainer:fine_tune"
    with start_ultralytics_process("training", entry_point, spec) as (processes, _):
        while not isinstance(message := processes.receive()[1], WorkerResult):
            job.raise_if_stopping()
            if isinstance(message, WorkerWarning):
                job.warn(message.text)
            elif isinstance(message, StepFinished):
                note = f"step {message.step_count:,} of {spec.step_count:,}"
                job.report_progress("Training", message.step_count, spec.step_count, note)
    spec.checkpoint_path.unlink(missing_ok=True)


def add_adapted_run(
    project: Project,
    adaptation: Adaptation,
    training_set: TrainingSet,
    model: Model,
    thresholds: dict[str, float],
) -> Run:
    """Store `model` with `thresholds` as a finished run."""
    snapshot = training_set.snapshot
    selection = Selection(
        sources=tuple(dict.fromkeys(snapshot.sources[image.sequence_id].name for image in snapshot.images))
    )
    settings = TrainingOptions(STARTER, selection=selection, seed=adaptation.settings.seed).to_settings() | {
        "software": __version__,
        "start": STARTER,
        "start_sha256": get_starter_model().digest,
        "steps": adaptation.settings.step_count,
        "adaptation": adaptation.name,
    }
    image_ids = [image.id for image in training_set.images + snapshot.get_split_images("val")]
    # A run without weights is never left behind, since `simd3 resume` would train it.
    with project.transaction():
        run = add_run(project, image_ids, settings, "finished")
        metadata = ModelMetadata(thresholds, "validation", model.metadata.training_data)
        write_metadata(run.weights, metadata, model.path)
    return run
