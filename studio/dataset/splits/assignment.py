"""Assigning whole layouts to train, val and test, so that no scene is in two splits."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from operator import attrgetter

from studio.dataset.database.project import Project
from studio.dataset.database.split_moves import extend_source_moves
from studio.dataset.database.splits import (
    Assigner,
    Layout,
    compute_image_checksums,
    count_distinct_images,
    count_images_by_environment,
    count_labels_by_class,
    count_layout_images,
    find_forced_train_layout_ids,
    find_used_layout_ids,
    has_layouts,
    list_layouts,
    set_layout_assigner,
    set_layout_split,
)
from studio.dataset.near_duplicates import update_clusters
from studio.dataset.records import SPLITS
from studio.dataset.splits.groups import LayoutGroup, group_layouts
from studio.dataset.splits.policy import IMAGE_COUNT, ContentCounts, SplitUnit, choose_splits
from studio.dataset.splits.temporal import split_by_time
from studio.jobs import Job

MAX_BYTES_COMPARED_EAGERLY = 50_000_000
MIN_DIVISIBLE_IMAGE_COUNT, MIN_DISTINCT_FRACTION = 500, 0.9
_STATE_SETTING = "splits-state"


def assign_splits(project: Project, job: Job | None = None) -> None:
    """Assign a split to every image.

    Near-duplicate detection is deferred to `finalize_splits` if it would read more than
    `MAX_BYTES_COMPARED_EAGERLY`.
    """
    _update_splits(project, job or Job(), MAX_BYTES_COMPARED_EAGERLY)


def finalize_splits(project: Project, job: Job | None = None) -> None:
    """Complete near-duplicate detection, then assign splits. Call this before the splits are used."""
    _update_splits(project, job or Job(), None)


def ensure_validation_split(project: Project, job: Job | None = None) -> str | None:
    """Move some imported train images to val if val has no labelled real image.

    Return a message with the number moved, or None if none was moved. Sources imported with `--split train`
    are used only if val would otherwise be empty.
    """
    finalize_splits(project, job)
    with project.transaction():
        layouts = [layout for layout in list_layouts(project) if layout.has_labels]
        val_layouts = [layout for layout in layouts if layout.split in ("val", None)]
        if any(layout.is_real for layout in val_layouts):
            return None
        excluded_ids = find_forced_train_layout_ids(project) if val_layouts else set()
        candidate_ids = [
            layout.id
            for layout in layouts
            if (layout.is_real, layout.assigner, layout.split) == (True, Assigner.IMPORT, "train")
            and layout.id not in excluded_ids
        ]
        if len(candidate_ids) < (2 if val_layouts else 1):
            return None
        set_layout_assigner(project, candidate_ids, Assigner.STUDIO)
    finalize_splits(project, job)
    if moved_count := count_layout_images(project, candidate_ids, "val"):
        return (
            f"The imported images had no val split, so {moved_count:,} of them were moved there from train."
        )
    return None


def _update_splits(project: Project, job: Job, max_compared_bytes: int | None) -> None:
    if has_layouts(project, Assigner.STUDIO):
        update_clusters(project, job, max_compared_bytes)
    with project.derived_data_transaction():
        extend_source_moves(project)
        layouts = list_layouts(project)
        if all(layout.assigner != Assigner.STUDIO for layout in layouts):
            return
        if project.get_setting(_STATE_SETTING) != _hash_state(project, layouts):
            _assign_groups(project, layouts)
            project.set_derived_setting(_STATE_SETTING, _hash_state(project, list_layouts(project)))


def _hash_state(project: Project, layouts: list[Layout]) -> str:
    """Return a hash of `layouts` and the image checksums, so that an unchanged project is not reassigned."""
    rows = [compute_image_checksums(project), *map(attrgetter(*Layout.__slots__), layouts)]
    return hashlib.sha256(repr(rows).encode()).hexdigest()


def _assign_groups(project: Project, layouts: list[Layout]) -> None:
    contents = _count_contents(project) if len(layouts) > 1 else defaultdict(ContentCounts)
    groups = group_layouts(project, layouts)
    get_used_layout_ids = cache(lambda: find_used_layout_ids(project))
    units = [_create_unit(group, contents, _resolve_split(group, get_used_layout_ids)) for group in groups]
    real_groups = [
        (group, unit) for group, unit in zip(groups, units, strict=True) if unit.is_real and unit.has_labels
    ]
    if len(real_groups) == 1:
        [(group, unit)] = real_groups
        unit.is_divisible = _is_still_image_collection(project, group, unit)
    fixed_units = [
        SplitUnit(contents[layout.id], layout.split, False, layout.is_real, layout.has_labels)
        for layout in layouts
        if layout.assigner != Assigner.STUDIO
    ]
    shared_unit = choose_splits([*units, *fixed_units])
    for group, unit in zip(groups, units, strict=True):
        split = None if unit is shared_unit else unit.split
        for layout in group.layouts:
            if layout.split != split:
                set_layout_split(project, layout.id, split, Assigner.STUDIO)
        if unit is shared_unit:
            split_by_time(project, [layout.id for layout in group.layouts])


def _resolve_split(group: LayoutGroup, get_used_layout_ids: Callable[[], set[int]]) -> str | None:
    """Return the current split of `group`, or None if the group needs a new assignment.

    If its layouts have different splits, only those used by a run or an export count. Train takes precedence,
    because a model may have been trained on them.
    """
    split_by_layout_id = {
        layout.id: layout.split or "train" for layout in group.layouts if layout.has_assigned_images
    }
    splits = group.fixed_splits or set(split_by_layout_id.values())
    if len(splits) > 1 and not group.fixed_splits:
        splits = {
            split for layout_id, split in split_by_layout_id.items() if layout_id in get_used_layout_ids()
        }
    return min(splits, key=SPLITS.index, default=None)


def _create_unit(group: LayoutGroup, contents: dict[int, ContentCounts], split: str | None) -> SplitUnit:
    total_counts = ContentCounts()
    for layout in group.layouts:
        total_counts.update(contents[layout.id])
    return SplitUnit(
        total_counts,
        split=split,
        is_movable=not group.fixed_splits,
        is_real=all(layout.is_real for layout in group.layouts),
        has_labels=any(layout.has_labels for layout in group.layouts),
    )


def _is_still_image_collection(project: Project, group: LayoutGroup, unit: SplitUnit) -> bool:
    """Return whether `group` consists of many distinct scenes, unlike the frames of a clip."""
    if unit.image_count < MIN_DIVISIBLE_IMAGE_COUNT:
        return False
    distinct_count = count_distinct_images(project, [layout.id for layout in group.layouts])
    return distinct_count >= MIN_DISTINCT_FRACTION * unit.image_count


def _count_contents(project: Project) -> dict[int, ContentCounts]:
    contents: dict[int, ContentCounts] = defaultdict(ContentCounts)
    for layout_id, environment, count in count_images_by_environment(project):
        contents[layout_id].update({IMAGE_COUNT: count, ("environment", environment): count})
    for layout_id, class_id, count in count_labels_by_class(project):
        contents[layout_id]["class", class_id] = count
    return contents
