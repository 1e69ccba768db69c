"""The status text and metric tables of a run."""

from dataclasses import replace

from studio.evaluation.metrics.slices import SliceMetrics
from studio.evaluation.metrics.weak_slices import WeakSlice, find_weak_slices
from studio.evaluation.reports.elements import Table
from studio.evaluation.reports.tables import (
    MetricsDict,
    build_clip_tables,
    build_metrics_table,
    describe_images,
    get_domain_metrics,
)
from studio.models.runs import ACTIVE_STATUSES, Run

MAX_WEAK_SLICES = 3
_SLICE_METRIC_KEYS = ("precision", "recall", "map50", "map50_95", "labels", "images")  # as stored with a run


def has_final_weights(run: Run) -> bool:
    """Return whether `run` has a weights file and is not training."""
    return run.status not in ACTIVE_STATUSES and run.weights.exists()


def describe_run(run: Run) -> str:
    if run.scores:
        domain, metrics = next(iter(get_domain_metrics(run.scores).items()))
        lines = [
            f"Evaluated on {describe_images(metrics, domain, run.scores['split'])}.",
            *run.scores["notes"],
        ]
        lines += [
            f"\nWeak {weak_slice.kind.replace('_', ' ')}, {weak_slice}."
            for weak_slice in _find_weak_slices(metrics)[:MAX_WEAK_SLICES]
        ]
    elif run.status in ACTIVE_STATUSES:
        lines = ["The curves update after each epoch. Full frames are evaluated at the end."]
    elif run.is_resumable:
        lines = [
            "Waiting in the queue."
            if run.status == "queued"
            else "Resume continues from the last checkpoint."
        ]
    else:
        lines = [
            "Not evaluated yet. More ▸ Evaluate does that."
            if run.weights.exists()
            else "It ended before saving any weights."
        ]
    lines += filter(None, map(run.settings.get, ("device_warning", "split_note")))
    paths = [f"runs/{run.key}/{path.name}" for path in (run.weights, run.onnx_path) if path.exists()]
    return " ".join(lines) + f"\nWeights: {', '.join(paths)}" * bool(paths)


def _find_weak_slices(metrics: MetricsDict) -> list[WeakSlice]:
    def parse_metrics(stored: MetricsDict) -> SliceMetrics:
        return SliceMetrics(*(stored[key] for key in _SLICE_METRIC_KEYS))

    groups = metrics["slices"].items()
    return find_weak_slices(
        {kind: {name: parse_metrics(values) for name, values in slices.items()} for kind, slices in groups}
    )


def build_metric_tables(run: Run | None) -> list[Table]:
    """Return the metrics tables of each image domain that `run` was evaluated on.

    If `run` is None or has no scores, return one empty table titled "Not evaluated yet".
    """
    if not (run and run.scores):
        return [
            replace(
                build_metrics_table({"labels": 0, "classes": {}, "slices": {}}, "Not evaluated yet"), rows=[]
            )
        ]
    tables, split = [], run.scores["split"]
    for domain, metrics in get_domain_metrics(run.scores).items():
        title = f"On the full frames of {describe_images(metrics, domain, split)}"
        tables += [
            build_metrics_table(metrics, title, domain, split),
            *build_clip_tables(metrics, domain, split),
        ]
    return tables
