"""The report that compares several detectors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from studio.dataset.database.project import Project
from studio.evaluation.evaluator import Evaluation
from studio.evaluation.metrics.bootstrap import RESAMPLE_COUNT
from studio.evaluation.metrics.errors import DetectionError
from studio.evaluation.metrics.matching import Metrics
from studio.evaluation.metrics.slices import SliceKey
from studio.evaluation.reports.elements import Gallery, Report, Section, Table
from studio.evaluation.reports.gallery import render_error_tile, sample_across_views
from studio.evaluation.reports.tables import METRIC_NAMES, format_metric, format_metric_cells
from studio.evaluation.studies.comparison import Comparison

MAX_GALLERY_REGIONS = 12
BOOTSTRAP_NOTE = (
    f"Intervals contain 95 % of {RESAMPLE_COUNT:,} resamples of the sequences. "
    "They exclude variance between seeds."
)


def format_model_title(evaluation: Evaluation) -> str:
    model = evaluation.model
    return f"{model.name} ({model.run.model})" if model.run else model.name


def build_difference_table(comparison: Comparison, domain: str, title: str = "") -> Table:
    differences = {
        difference.model: difference for difference in comparison.differences if difference.kind == domain
    }
    rows = []
    for evaluation in comparison.evaluations:
        cells = ["", "", "baseline"]
        if gain := differences.get(evaluation.model.name):
            interval_text = f"{gain.interval[0]:+.3f} to {gain.interval[1]:+.3f}" if gain.interval else "–"
            cells = [f"{gain.map50:+.3f}", interval_text, gain.verdict]
        rows.append(
            [
                format_model_title(evaluation),
                *format_metric_cells(evaluation.domains[domain].overall_metrics.to_dict()),
                *cells,
            ]
        )
    baseline, sequence_count = comparison.evaluations[0], next(iter(differences.values())).sequences
    image_count = len(baseline.domains[domain].images)
    counts = f"{image_count:,} {domain} {baseline.split} images in {sequence_count:,} sequence"
    counts += "s" * (sequence_count != 1)
    headings = ["Model", "Labels", *METRIC_NAMES.values(), "mAP50 gain", "95 % interval", "Verdict"]
    return Table(f"{title}: {counts}" if title else counts, headings, rows)


def _build_slice_table(comparison: Comparison, domain: str) -> Table:
    results = [evaluation.domains[domain] for evaluation in comparison.evaluations]
    groups: list[dict[str, Mapping[str, Metrics]]] = [
        {"class": result.class_metrics, **result.slices} for result in results
    ]
    rows = [
        [
            dimension.replace("_", " ") if index == 0 else "",
            name,
            f"{metrics.labels:,}",
            *(format_metric(group[dimension][name].map50) for group in groups),
        ]
        for dimension, slices in groups[0].items()
        for index, (name, metrics) in enumerate(slices.items())
    ]
    names = [evaluation.model.name for evaluation in comparison.evaluations]
    split = comparison.evaluations[0].split
    keys = [
        SliceKey(split, domain, dimension, name) for dimension, slices in groups[0].items() for name in slices
    ]
    title, headings = f"mAP50 by slice of the {domain} images", ["By", "Slice", "Labels", *names]
    return Table(title, headings, rows, text_column_count=2, slice_keys=keys)


def build_comparison_gallery(project: Project, comparison: Comparison, domain: str) -> Gallery:
    """Return a gallery of the differences between the models of `comparison` in `domain`.

    It shows the labels whose confidence differs most between the models, and each model's most confident
    false alarms.
    """
    analyses = [evaluation.domains[domain].error_analysis for evaluation in comparison.evaluations]
    confidences = np.maximum([analysis.label_confidences for analysis in analyses], 0)
    pairs = [
        (evaluation.domains[domain].error_analysis, evaluation.thresholds)
        for evaluation in comparison.evaluations
    ]
    is_detected = np.array([analysis.get_detected_mask(thresholds) for analysis, thresholds in pairs])
    is_disputed = np.ptp(is_detected.astype(int), axis=0) > 0
    label_indices = [
        index for index in np.argsort(-np.ptp(confidences, axis=0), kind="stable") if is_disputed[index]
    ]
    labels = (analyses[0].labels[index] for index in label_indices)
    regions = [DetectionError(image_id, box.corners, box.class_id, "", box.id) for image_id, box in labels]
    regions = sample_across_views(comparison.evaluations[0], regions, MAX_GALLERY_REGIONS)
    regions += [
        alarm for analysis, thresholds in pairs for alarm in analysis.list_false_alarms(thresholds, 2)
    ]
    tiles = [
        render_error_tile(
            project, evaluation, replace(region, caption=evaluation.model.name), evaluation.thresholds
        )
        for region in regions
        for evaluation in comparison.evaluations
    ]
    return Gallery(
        f"Where they differ on the {domain} images, each at its own thresholds", tiles, len(analyses)
    )


def build_comparison_report(project: Project, comparison: Comparison) -> Report:
    sections: list[Section] = []
    for domain in dict.fromkeys(difference.kind for difference in comparison.differences):
        sections += [
            build_difference_table(comparison, domain),
            build_comparison_gallery(project, comparison, domain),
            _build_slice_table(comparison, domain),
        ]
    title = " against ".join(evaluation.model.name for evaluation in comparison.evaluations)
    thresholds = [
        f"{evaluation.model.name} counts detections from {evaluation.thresholds}."
        for evaluation in comparison.evaluations
    ]
    return Report(title, sections, [*comparison.notes, *thresholds, BOOTSTRAP_NOTE])
