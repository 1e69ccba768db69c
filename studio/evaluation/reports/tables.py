"""Tables of stored metrics and of a project's runs."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from studio.evaluation.metrics.errors import MISSED, ErrorCounts
from studio.evaluation.metrics.slices import SliceKey
from studio.evaluation.reports.elements import Table
from studio.models.architectures import ARCHITECTURES, C3B_VARIANTS
from studio.models.runs import Run
from studio.models.thresholds import format_thresholds

METRIC_NAMES = {"precision": "Precision", "recall": "Recall", "map50": "mAP50", "map50_95": "mAP50-95"}

MetricsDict = dict[str, Any]


def format_metric(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def format_metric_cells(metrics: MetricsDict) -> list[str]:
    return [f"{metrics['labels']:,}", *(format_metric(metrics.get(key)) for key in METRIC_NAMES)]


def get_domain_metrics(stored_metrics: MetricsDict) -> dict[str, MetricsDict]:
    """Return the stored metrics by domain. Runs from early releases have one domain, with an empty name."""
    return stored_metrics.get("kinds") or {stored_metrics.get("kind", ""): stored_metrics}


def describe_images(metrics: MetricsDict, domain: str, split: str) -> str:
    return " ".join(filter(None, [f"{metrics['images']:,}", domain, split, "images"]))


def build_metrics_table(domain_metrics: MetricsDict, title: str, domain: str = "", split: str = "") -> Table:
    """Return a table with an overall row, then a row for each class and each slice.

    If `split` is given, the table has the slice keys of `domain` in that split.
    """
    groups = {
        "": {"all": domain_metrics},
        "class": {name: metrics | {"images": None} for name, metrics in domain_metrics["classes"].items()},
        **domain_metrics["slices"],
    }
    rows = [
        [
            dimension.replace("_", " ") if index == 0 else "",
            name,
            f"{image_count:,}" if image_count else "",
            *format_metric_cells(metrics),
        ]
        for dimension, group in groups.items()
        for index, (name, metrics) in enumerate(group.items())
        for image_count in [metrics.get("images")]
    ]
    if "thresholds" in domain_metrics.get("mistakes", {}):
        title += f", at {describe_thresholds(domain_metrics['mistakes'])}"
    keys = [
        SliceKey(split, domain, dimension, name)
        for dimension in groups
        for name in groups[dimension]
        if split
    ]
    headings = ["By", "Slice", "Images", "Labels", *METRIC_NAMES.values()]
    return Table(title, headings, rows, text_column_count=2, slice_keys=keys)


def build_clip_tables(domain_metrics: MetricsDict, domain: str, split: str) -> list[Table]:
    """Return a list with the table of track metrics, or [] if `domain_metrics` has no clips."""
    if not (clips := domain_metrics.get("clips")):
        return []
    rows = [
        [
            name,
            f"{metrics['targets_found']:,} of {metrics['targets']:,}",
            "–" if (delay_s := metrics["time_to_first_detection_s"]) is None else f"{delay_s:.2f} s",
            "–" if (fraction := metrics["tracked_fraction"]) is None else f"{fraction:.0%}",
            f"{metrics['track_switches']:,}",
            f"{metrics['false_tracks']:,}",
            f"{metrics['false_tracks_per_hour']:,.1f}",
        ]
        for name, metrics in clips["classes"].items()
    ]
    clip_text = f"{clips['count']:,} {domain} {split} clip{'s' * (clips['count'] > 1)}"
    headings = [
        "Class",
        "Targets found",
        "First detection",
        "Tracked",
        "Switches",
        "False tracks",
        "per hour",
    ]
    return [Table(f"Tracks in {clip_text}, {clips['duration_s']:,.0f} s in all", headings, rows)]


def describe_thresholds(error_counts: ErrorCounts) -> str:
    """Return the confidence thresholds of `error_counts` as text.

    Database formats 1 to 4 stored a single threshold for all classes.
    """
    return format_thresholds(error_counts.get("thresholds") or {"": error_counts["confidence"]})


def get_summary_metrics(metrics: MetricsDict) -> tuple[dict[str, float | None], str]:
    """Return the four overall metrics, and the thresholds of precision and recall as text.

    Precision and recall come from the error counts: database formats 1 to 4 stored them at the best F1.
    """
    summary = {key: metrics[key] for key in METRIC_NAMES}
    if not (error_counts := metrics.get("mistakes")):
        return summary | {"precision": None, "recall": None}, ""
    classes = [counts for counts in error_counts["classes"].values() if counts["labels"]]
    rates = {key: fmean(counts[key] or 0 for counts in classes) for key in ("precision", "recall")}
    return summary | rates, describe_thresholds(error_counts)


def build_error_tables(error_counts: ErrorCounts) -> list[Table]:
    threshold_text, classes = f"at {describe_thresholds(error_counts)}", error_counts["classes"]
    rates = [
        [
            name,
            format_metric(counts["precision"]),
            format_metric(counts["recall"]),
            f"{counts['false_alarms']:,}",
            f"{counts['false_alarms_per_1000_frames']:,.1f}",
        ]
        for name, counts in classes.items()
    ]
    confusion = [
        [name, *(f"{counts[column]:,}" if column in counts else "" for column in (*classes, MISSED))]
        for name, counts in error_counts["confusion"].items()
    ]
    return [
        Table(
            f"Errors {threshold_text}",
            ["Class", "Precision", "Recall", "False alarms", "per 1,000 frames"],
            rates,
        ),
        Table(
            f"Confusion {threshold_text}. {describe_bird_confusion(error_counts)}".strip(),
            ["Actual", *(f"Predicted {name}" for name in classes), "Not detected"],
            confusion,
        ),
    ]


def describe_bird_confusion(error_counts: ErrorCounts) -> str:
    bird_count, confused_count = error_counts["birds"], error_counts["birds_called_drones"]
    return (
        f"Birds predicted as drones: {confused_count:,} of {bird_count:,} ({confused_count / bird_count:.1%})"
        if bird_count
        else ""
    )


def describe_model(name: str) -> str:
    variant = ARCHITECTURES[name].c3b if name in ARCHITECTURES else None
    return f"{name} (C3b variant {variant.upper()}: {C3B_VARIANTS[variant]})" if variant else name


def build_runs_table(runs: Sequence[Run]) -> Table:
    rows = [
        [
            run.name,
            run.model,
            run.status_text + (", labels changed since" if run.labels_changed else ""),
            format_metric(run.scores["map50"] if run.scores else None),
        ]
        for run in runs
    ]
    return Table("Runs", ["Run", "Model", "State", "mAP50"], rows, text_column_count=3)


def build_settings_table(run: Run) -> Table:
    settings = {**run.settings, "selection": run.selection, "created": run.created}
    if "architecture" in settings:
        settings["architecture"] = describe_model(run.model)
    rows = [
        [key.replace("_", " "), f"{value:,}" if type(value) is int and key != "seed" else str(value)]
        for key, value in settings.items()
        if value is not None
    ]
    return Table(f"How {run.name} was trained", ["Setting", "Value"], rows, text_column_count=2)
