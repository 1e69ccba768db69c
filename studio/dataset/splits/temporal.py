"""Splitting one group of layouts by time, when no other group can be used for validation."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from studio.dataset.database.project import Project
from studio.dataset.database.selection import GAP_SPLIT
from studio.dataset.database.splits import (
    ClusteredImage,
    assign_steps,
    has_val_images,
    list_clustered_images,
    list_unassigned_steps,
    set_image_splits,
)

VAL_FRACTION, GAP_FRACTION = 0.2, 0.1


def split_by_time(project: Project, layout_ids: Sequence[int]) -> None:
    """Divide the unassigned steps of each sequence of `layout_ids` into train, a gap, and val."""
    for sequence_id, steps, is_imported in list_unassigned_steps(project, layout_ids):
        step_count = len(steps)
        val_count = max(1, round(step_count * VAL_FRACTION)) if step_count > 1 else 0
        # Numbered files may be unrelated still images, so an import has no gap.
        gap_count = max(1, round(step_count * GAP_FRACTION)) if step_count > 2 and not is_imported else 0
        needs_leading_gap = not is_imported and has_val_images(project, sequence_id)
        for split, end_index in (
            (GAP_SPLIT, max(gap_count, 1) if needs_leading_gap else 0),
            ("train", step_count - val_count - gap_count),
            (GAP_SPLIT, step_count - val_count),
            ("val", step_count),
        ):
            if end_index:
                assign_steps(project, sequence_id, steps[end_index - 1], split)
    _group_duplicates(project, layout_ids)


def _group_duplicates(project: Project, layout_ids: Sequence[int]) -> None:
    """Move each near-duplicate cluster of `layout_ids` into one split.

    If that leaves no usable val split, as with a static camera, only exact duplicates are kept together.
    """
    images = list_clustered_images(project, layout_ids)
    for get_key in (attrgetter("cluster"), attrgetter("fingerprint")):
        clusters = defaultdict(list)
        for image in images:
            clusters[get_key(image)].append(image)
        if val_ids := _select_val_images(list(clusters.values()), len(images)):
            for split in ("train", "val"):
                changed_ids = [
                    image.id
                    for image in images
                    if image.split != split and (image.id in val_ids) == (split == "val")
                ]
                set_image_splits(project, changed_ids, split)
            return


def _select_val_images(clusters: list[list[ClusteredImage]], image_count: int) -> set[int]:
    """Return the image ids of the whole `clusters` that are chosen for val.

    Return an empty set if they amount to less than half of `VAL_FRACTION` of `image_count`, or to all of the
    images.
    """
    target_count = image_count * VAL_FRACTION
    val_clusters = (cluster for cluster in clusters if all(image.split == "val" for image in cluster))
    val_ids = {image.id for cluster in val_clusters for image in cluster}
    if len(val_ids) < target_count / 2:
        for cluster in reversed(clusters):
            if len(val_ids) < target_count and len(val_ids) + len(cluster) <= image_count / 2:
                val_ids.update(image.id for image in cluster)
    return val_ids if target_count / 2 <= len(val_ids) < image_count else set()
