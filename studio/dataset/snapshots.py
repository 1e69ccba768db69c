"""Dataset snapshots: the images and labels of an export or a run, as of one journal position."""

from dataclasses import dataclass, replace

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.snapshots import get_journal_position, insert_snapshot, list_usable_images
from studio.dataset.database.sources import Source, get_annotated_classes_by_source, get_sources_by_sequence
from studio.dataset.database.splits import is_split_by_time
from studio.dataset.records import Box, Image
from studio.dataset.splits.assignment import finalize_splits
from studio.errors import StudioError

TEMPORAL_SPLIT_WARNING = (
    "One layout is split by time between train and val, so metrics are optimistic. "
    "Add a second site or clip for independent validation."
)


@dataclass(frozen=True)
class DatasetSnapshot:
    """The `images` that are usable for training and evaluation, with their `boxes` by image id.

    Unlabelled, rejected and flagged images, and images without a split, are excluded.
    """

    images: list[Image]
    boxes: dict[int, list[Box]]
    classes: dict[int, str]
    sources: dict[int, Source]  # by sequence id
    source_classes: dict[int, set[int]]  # annotated class ids, by source id
    journal_position: int
    is_split_by_time: bool

    def get_split_images(self, split: str) -> list[Image]:
        return [image for image in self.images if image.split == split]

    def get_labels(self, image: Image) -> list[Box]:
        """Return the boxes of `image` that are not ignored."""
        return [box for box in self.boxes[image.id] if not box.ignored]

    def get_annotated_classes(self, image: Image) -> set[int]:
        """Return the class ids that `image` is annotated for. Objects of other classes may be unlabelled."""
        source_class_ids = self.source_classes[self.sources[image.sequence_id].id]
        return source_class_ids | {box.class_id for box in self.boxes[image.id]}


def load_snapshot(project: Project, selection: Selection | None, purpose: str) -> DatasetSnapshot:
    """Finalize the splits, and return a snapshot of the usable images of `selection`.

    The images are read in one transaction. If there are none, raise `StudioError` with the verb `purpose` in
    its message, as in "no images to export".
    """
    selection = (selection or Selection()).resolve_names(project.db)
    finalize_splits(project)
    with project.read_transaction():
        images = list_usable_images(project, selection)
        if not images:
            if not project.has_images():
                raise StudioError(
                    f"{project.directory} has no images to {purpose}. Capture or import some first."
                )
            if not project.list_image_ids(selection):
                raise StudioError(
                    f"There are no images to {purpose}: none is selected. `simd3 stats` counts the images "
                    "in each split, and `simd3 split` moves them."
                )
            raise StudioError(
                f"There are no images to {purpose}: those selected are unlabelled, flagged or rejected, "
                "or have an interpolated box to accept."
            )
        snapshot = DatasetSnapshot(
            images,
            project.get_boxes_by_image(image.id for image in images),
            project.classes(),
            get_sources_by_sequence(project),
            get_annotated_classes_by_source(project),
            get_journal_position(project),
            is_split_by_time(project),
        )
    for image in images:
        # An unsure box may be of any class, so it becomes an ignored region for every annotated class.
        boxes = snapshot.boxes[image.id]
        boxes += [
            replace(box, class_id=class_id)
            for box in boxes
            if box.unsure
            for class_id in sorted(snapshot.get_annotated_classes(image) - {box.class_id})
        ]
    return snapshot


def save_snapshot(project: Project, snapshot: DatasetSnapshot) -> int:
    """Store the image ids, splits and journal position of `snapshot`, and return its id."""
    return insert_snapshot(project, snapshot.journal_position, snapshot.images)
