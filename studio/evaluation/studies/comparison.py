"""Comparison of several models on the same images, with bootstrap confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.errors import StudioError
from studio.evaluation.evaluator import Evaluation, evaluate_snapshot, load_evaluation_snapshot
from studio.evaluation.metrics.bootstrap import (
    compute_confidence_interval,
    compute_resampled_map50,
    resample_sequences,
)
from studio.jobs import Job
from studio.models.registry import find_model
from studio.models.runs import Run

MIN_SEQUENCE_COUNT = 5  # with fewer, a bootstrap interval is unreliable


@dataclass(frozen=True)
class MetricDifference:
    """A model's mAP50 minus the baseline's, in the domain `kind`, with its 95 % confidence interval."""

    model: str
    kind: str
    map50: float
    interval: tuple[float, float] | None
    sequences: int

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "too few sequences to tell"
        return (
            "better" if self.interval[0] > 0 else "worse" if self.interval[1] < 0 else "no clear difference"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "kind": self.kind,
            "map50": self.map50,
            "interval": self.interval,
            "sequences": self.sequences,
            "verdict": self.verdict,
        }


@dataclass(frozen=True)
class Comparison:
    evaluations: list[Evaluation]
    differences: list[MetricDifference]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for evaluation in self.evaluations for note in evaluation.notes))

    def to_dict(self) -> dict[str, Any]:
        return {
            "baseline": self.evaluations[0].model.name,
            "models": {evaluation.model.name: evaluation.to_dict() for evaluation in self.evaluations},
            "differences": [difference.to_dict() for difference in self.differences],
            "notes": self.notes,
        }


@dataclass(frozen=True)
class Experiment:
    """The runs of the baseline-against-C3b experiment, and their comparison on each test set, by name."""

    runs: list[Run]
    comparisons: dict[str, Comparison]

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": {run.name: run.settings for run in self.runs},
            "tests": {name: comparison.to_dict() for name, comparison in self.comparisons.items()},
        }


def compare_models(
    project: Project,
    models: Sequence[str | Path],
    split: str = "val",
    selection: Selection | None = None,
    job: Job | None = None,
    blend: bool = False,
) -> Comparison:
    """Evaluate `models` on the same images, and compare each with the first, which is the baseline."""
    job, resolved_models = job or Job(), [find_model(project, model) for model in models]
    if len({model.name for model in resolved_models}) < max(len(resolved_models), 2):
        raise StudioError("Give two or more different models to compare. The first is the baseline.")
    snapshot = load_evaluation_snapshot(project, split, selection)
    evaluations = [evaluate_snapshot(project, model, snapshot, job, blend) for model in resolved_models]
    job.report_progress("Resampling")
    differences = []
    for domain, baseline in evaluations[0].domains.items():
        if not baseline.class_metrics:
            continue
        sequence_ids, indices = np.unique(
            [image.sequence_id for image in baseline.images], return_inverse=True
        )
        sequence_indices = {image.id: index for image, index in zip(baseline.images, indices, strict=True)}
        resamples = resample_sequences(len(sequence_ids))
        baseline_map50s, *other_map50s = (
            compute_resampled_map50(evaluation.domains[domain].error_analysis, sequence_indices, resamples)
            for evaluation in evaluations
        )
        for evaluation, map50s in zip(evaluations[1:], other_map50s, strict=True):
            gain = evaluation.domains[domain].overall_metrics.map50 - baseline.overall_metrics.map50
            interval = (
                compute_confidence_interval(map50s - baseline_map50s)
                if len(sequence_ids) >= MIN_SEQUENCE_COUNT
                else None
            )
            differences.append(
                MetricDifference(evaluation.model.name, domain, gain, interval, len(sequence_ids))
            )
    return Comparison(evaluations, differences)
