"""Warnings about properties of a dataset that degrade training or evaluation."""

from studio.dataset.database.project import Project
from studio.dataset.database.splits import Assigner, has_layouts
from studio.dataset.database.statistics import (
    Counts,
    DatasetStatistics,
    count_cross_split_duplicates,
    list_unannotated_classes,
)
from studio.dataset.snapshots import TEMPORAL_SPLIT_WARNING

MIN_VAL_LABEL_COUNT = 20
MAX_CLASS_RATIO = 10
MAX_LISTED_NAMES = 5


def list_training_warnings(project: Project, statistics: DatasetStatistics) -> list[str]:
    """Return the warnings for `project` and its `statistics`, most severe first."""
    if not statistics.images or statistics.splits.get("unassigned") == statistics.images:
        return []
    train_counts, val_counts = statistics.split_boxes["train"], statistics.split_boxes["val"]
    warnings = [
        f"The {split} split has no labels, so training cannot run."
        for split in ("train", "val")
        if not any(statistics.split_boxes[split].values())
    ]
    if warnings and any(train_counts.values()) and has_layouts(project, Assigner.IMPORT, "train"):
        warnings = ["The val split has no labels, so training will move part of the train split there."]
    warnings = warnings or _list_class_warnings(train_counts, val_counts)
    if statistics.split_by_time:
        warnings.append(TEMPORAL_SPLIT_WARNING)
    if count := count_cross_split_duplicates(project):
        warnings.append(f"Duplicate images in more than one split, which inflates metrics: {count:,}.")
    if names := [
        f"{source_name} ({class_name})"
        for source_name, class_name in list_unannotated_classes(project)
        if class_name in ("drone", "bird") and train_counts[class_name]
    ]:
        warnings.append(
            f"Not labelled for every class, so those objects count as background: {_format_names(names)}."
        )
    if count := statistics.statuses["flagged"] + statistics.statuses["unlabelled"]:
        warnings.append(f"Unlabelled or flagged images, excluded until they are reviewed: {count:,}.")
    if count := statistics.unsure:
        warnings.append(f"Unsure boxes, excluded from training until they are reviewed: {count:,}.")
    return warnings


def _list_class_warnings(train_counts: Counts, val_counts: Counts) -> list[str]:
    warnings = []
    if names := [name for name, count in train_counts.items() if count and not val_counts[name]]:
        warnings.append(f"Missing from val, and so never evaluated: {_format_names(names)}.")
    if names := [name for name, count in val_counts.items() if count and not train_counts[name]]:
        warnings.append(f"Missing from train, and so never learnt: {_format_names(names)}.")
    if names := [name for name, count in val_counts.items() if 0 < count < MIN_VAL_LABEL_COUNT]:
        warnings.append(
            f"Under {MIN_VAL_LABEL_COUNT} labels in val, so metrics will be noisy: {_format_names(names)}."
        )
    majority_class, max_count = max(train_counts.items(), key=lambda item: item[1])
    if names := [name for name, count in train_counts.items() if 0 < count * MAX_CLASS_RATIO < max_count]:
        warnings.append(
            f"In train, {majority_class} outnumbers {_format_names(names)} more than {MAX_CLASS_RATIO} to 1."
        )
    return warnings


def _format_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
