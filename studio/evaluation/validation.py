"""Selection of a run's validation images, which training and evaluation share."""

from contextlib import suppress
from dataclasses import replace

from studio.dataset.database.project import Project
from studio.dataset.database.runs import has_usable_images
from studio.dataset.database.selection import Selection
from studio.dataset.database.splits import count_images_in_split
from studio.dataset.snapshots import DatasetSnapshot, load_snapshot
from studio.dataset.splits.assignment import finalize_splits
from studio.errors import StudioError
from studio.models.training_options import TrainingOptions

_PURPOSE = "validate on in the val split"


def find_validation_selection(project: Project, options: TrainingOptions) -> Selection:
    """Return a selection of the validation images for a run with `options`.

    This is the val split of the selection in `options`, or the whole project's val split if the former has no
    labels. The splits must be finalized.
    """
    with suppress(StudioError):  # the selection may name a source that has been deleted
        selection = options.get_image_selection("val").resolve_names(project.db)
        if has_usable_images(project, selection, require_label=True):
            return selection
    selection = Selection(splits=("val",))
    if count_images_in_split(project, "val") or not project.has_images():
        require_usable_images(project, selection, _PURPOSE)
    require_labels(project, selection, "val")
    return selection


def load_validation_snapshot(project: Project, options: TrainingOptions) -> DatasetSnapshot:
    finalize_splits(project)
    return load_snapshot(project, find_validation_selection(project, options), _PURPOSE)


def require_usable_images(project: Project, selection: Selection, purpose: str) -> None:
    """Raise `StudioError` if `selection` has no usable image. `load_snapshot` supplies the message."""
    if not has_usable_images(project, selection):
        load_snapshot(project, selection, purpose)


def require_labels(project: Project, selection: Selection, split: str) -> None:
    """Raise StudioError if the usable images of `selection` in `split` have no label."""
    selection = replace(selection, splits=(split,))
    if not has_usable_images(project, selection, require_label=True):
        missing_noun = "labels" if has_usable_images(project, selection) else "images"
        raise StudioError(
            f"The {split} split has no {missing_noun}, and training needs some. "
            f"Capture or import more, or move a source or clip with `simd3 split PROJECT SOURCE {split}`."
        )
