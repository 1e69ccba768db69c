"""Filtering of partly labelled images, whose source does not label every exported class.

A trainer would treat the unlabelled objects in such images as background.
"""

from collections import Counter
from collections.abc import Mapping, Set

from studio.dataset.records import BIRD, DRONE, IMPORTED_SUBSET, Image
from studio.dataset.snapshots import DatasetSnapshot
from studio.errors import StudioError

_REMEDY = "Export with --drone-only, or with --keep-partial if those images show none."


def filter_partial_images(
    snapshot: DatasetSnapshot, classes: Mapping[int, str], keep_partial: bool
) -> tuple[list[Image], list[str]]:
    """Return the images of `snapshot` to export, and notes about the partly labelled images.

    An image is partly labelled if it is not annotated for one of `classes` that has a box in `snapshot`. Such
    images are excluded unless `keep_partial` is true. They are also kept in the val split if it would
    otherwise be empty, which trainers reject.
    """
    class_ids = {
        box.class_id for image in snapshot.images for box in snapshot.get_labels(image)
    } & classes.keys()
    unlabelled_ids = _find_unlabelled_classes(snapshot, class_ids)
    complete_splits = {image.split for image in snapshot.images if image.id not in unlabelled_ids}
    kept_images, excluded_images, kept_partial_images = [], [], []
    for image in snapshot.images:
        if image.id not in unlabelled_ids:
            kept_images.append(image)
        elif keep_partial or (image.split == "val" and "val" not in complete_splits):
            kept_images.append(image)
            kept_partial_images.append(image)
        else:
            excluded_images.append(image)

    def describe_images(images: list[Image]) -> str:
        image_counts_by_source = Counter(snapshot.sources[image.sequence_id].name for image in images)
        class_names = [
            classes[class_id]
            for class_id in sorted({class_id for image in images for class_id in unlabelled_ids[image.id]})
        ]
        sources_text = ", ".join(f"{count:,} of {name}" for name, count in image_counts_by_source.items())
        return f"Images that are not labelled for {', '.join(class_names)} ({sources_text})"

    if excluded_images and not kept_images:
        raise StudioError(f"{describe_images(excluded_images)} leave nothing to export.\n{_REMEDY}")
    if any(image.split == "train" for image in excluded_images) and "train" not in complete_splits:
        raise StudioError(f"{describe_images(excluded_images)} leave the train split empty.\n{_REMEDY}")
    notes = []
    if excluded_images:
        notes.append(f"{describe_images(excluded_images)} are left out, not taught as background. {_REMEDY}")
    if kept_partial_images:
        notes.append(
            f"{describe_images(kept_partial_images)} are included. Other tools see background there."
        )
    return kept_images, notes


def _find_unlabelled_classes(snapshot: DatasetSnapshot, class_ids: Set[int]) -> dict[int, Set[int]]:
    """Return a dict from image id to the `class_ids` for which that image is not annotated.

    Fully annotated images are omitted. Captured images are checked only for the drone and bird classes.
    """
    captured_class_ids = class_ids & {DRONE, BIRD}
    unlabelled_ids = {}
    for image in snapshot.images:
        required_ids = class_ids if image.subset == IMPORTED_SUBSET else captured_class_ids
        if missing_ids := required_ids - snapshot.get_annotated_classes(image):
            unlabelled_ids[image.id] = missing_ids
    return unlabelled_ids
