"""A run's dataset snapshot: selection of its image ids, and loading as training samples."""

import math
from dataclasses import replace

from studio.dataset.database.project import Project
from studio.dataset.database.runs import list_usable_image_ids, replace_run_snapshot
from studio.dataset.database.selection import Selection
from studio.dataset.database.snapshots import get_snapshot_image_ids, save_snapshot_ids
from studio.dataset.mixing import create_mixing_error, sample_in_ratio
from studio.dataset.records import IMPORTED_SUBSET, Image
from studio.dataset.snapshots import DatasetSnapshot, load_snapshot
from studio.evaluation.metrics.slices import group_by_domain
from studio.evaluation.validation import find_validation_selection, require_labels, require_usable_images
from studio.models.runs import Run
from studio.models.training_options import MAX_STRIDE_PX, PAPER_VAL_FRACTION, TrainingOptions
from studio.train.data.samples import Size, TrainingSample

MAX_CANVAS_PX = 1920  # in training on whole images, larger images are downscaled to this longer side


def select_image_ids(project: Project, options: TrainingOptions) -> dict[str, list[int]]:
    """Return the train and val image ids for a run, by split. The splits must be finalized."""
    selection = options.get_image_selection()
    require_usable_images(project, selection, "train on")
    require_labels(project, selection, "train")
    train_ids = list_usable_image_ids(project, options.get_image_selection("train"))
    val_ids = list_usable_image_ids(project, find_validation_selection(project, options))
    if options.real_share is not None:
        train_ids = _filter_by_real_fraction(project, train_ids, options.real_share)
    if options.preset == "paper":
        sampled_ids = set(sample_in_ratio(val_ids, train_ids, PAPER_VAL_FRACTION, options.seed))
        train_ids, val_ids = (
            [image_id for image_id in image_ids if image_id in sampled_ids] or image_ids[:1]
            for image_ids in (train_ids, val_ids)
        )
    return {"train": train_ids, "val": val_ids}


def _filter_by_real_fraction(project: Project, image_ids: list[int], real_fraction: float) -> list[int]:
    """Return `image_ids` without the real images if `real_fraction` is 0, or the synthetic ones if it is 1.

    Raise `StudioError` if `real_fraction` requires a domain that has no images.
    """
    imported_ids = set(project.list_image_ids(Selection(subsets=(IMPORTED_SUBSET,))))
    real_ids = [image_id for image_id in image_ids if image_id in imported_ids]
    synthetic_ids = [image_id for image_id in image_ids if image_id not in imported_ids]
    if (real_fraction > 0 and not real_ids) or (real_fraction < 1 and not synthetic_ids):
        raise create_mixing_error(len(real_ids), len(synthetic_ids), real_fraction)
    return synthetic_ids if real_fraction == 0 else real_ids if real_fraction == 1 else image_ids


def load_run_snapshot(project: Project, run: Run, options: TrainingOptions) -> DatasetSnapshot:
    """Return the dataset snapshot of `run`, without images since rejected, deleted or moved to another split.

    A split that is left without labels is selected again, and the run gets a new snapshot.
    """
    snapshot = load_snapshot(project, Selection(splits=("train", "val")), "train on")

    def filter_images(split: str, image_ids: set[int]) -> list[Image]:
        return [image for image in snapshot.get_split_images(split) if image.id in image_ids]

    images = {
        split: filter_images(split, get_snapshot_image_ids(project, run.snapshot_id, split))
        for split in ("train", "val")
    }
    if empty_splits := [split for split in images if not any(map(snapshot.get_labels, images[split]))]:
        current_ids = select_image_ids(project, options)
        images |= {split: filter_images(split, set(current_ids[split])) for split in empty_splits}
        with project.transaction():
            snapshot_id = save_snapshot_ids(project, [image.id for image in images["train"] + images["val"]])
            replace_run_snapshot(project, run.id, run.snapshot_id, snapshot_id)
    return replace(snapshot, images=images["train"] + images["val"])


def build_samples(
    project: Project, snapshot: DatasetSnapshot, options: TrainingOptions
) -> tuple[list[TrainingSample], list[TrainingSample]]:
    """Return the train samples, and the val samples of the primary domain."""
    train_images, val_images = snapshot.get_split_images("train"), snapshot.get_split_images("val")
    real_weight = synthetic_weight = 1.0
    if options.real_share is not None:
        # The smaller domain is oversampled, so that no image of the larger one is discarded.
        real_count = sum(image.subset == IMPORTED_SUBSET for image in train_images)
        real_weight = options.real_share / max(real_count, 1)
        synthetic_weight = (1 - options.real_share) / max(len(train_images) - real_count, 1)

    def build_sample(image: Image) -> TrainingSample:
        weight = real_weight if image.subset == IMPORTED_SUBSET else synthetic_weight
        annotated_classes = snapshot.get_annotated_classes(image)
        return TrainingSample(project.file_of(image), snapshot.boxes[image.id], annotated_classes, weight)

    primary_val_images = next(iter(group_by_domain(snapshot, val_images).values()))
    return [*map(build_sample, train_images)], [*map(build_sample, primary_val_images)]


def compute_canvas_size(images: list[Image], options: TrainingOptions) -> Size:
    """Return the smallest width and height, in multiples of MAX_STRIDE_PX, that contain every image."""
    max_side = MAX_CANVAS_PX if options.uses_whole_images else math.inf
    scaled_sizes = [
        (round(width * scale), round(height * scale))
        for width, height in {(image.width, image.height) for image in images}
        for scale in [min(1, max_side / max(width, height))]
    ]
    width, height = (
        MAX_STRIDE_PX * math.ceil(max(sides) / MAX_STRIDE_PX) for sides in zip(*scaled_sizes, strict=True)
    )
    return width, height
