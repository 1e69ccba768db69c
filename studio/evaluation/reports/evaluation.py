"""The evaluation report of one detector."""

from studio.dataset.database.project import Project
from studio.dataset.records import get_class_colour
from studio.evaluation.evaluator import Evaluation
from studio.evaluation.metrics.errors import ErrorAnalysis, ErrorCounts
from studio.evaluation.reports.elements import Chart, Line, Report, Section, ThresholdSweep
from studio.evaluation.reports.gallery import GALLERIES, build_error_gallery
from studio.evaluation.reports.tables import (
    MetricsDict,
    build_clip_tables,
    build_error_tables,
    build_metrics_table,
    build_settings_table,
    describe_images,
    get_domain_metrics,
)

_SWEEP_THRESHOLDS = [step / 20 for step in range(1, 20)]


def format_metrics(stored_metrics: MetricsDict) -> str:
    tables = [
        table
        for domain, metrics in get_domain_metrics(stored_metrics).items()
        for table in (
            build_metrics_table(metrics, describe_images(metrics, domain, stored_metrics["split"])),
            *build_error_tables(metrics["mistakes"]),
            *build_clip_tables(metrics, domain, stored_metrics["split"]),
        )
    ]
    return Report("", tables, stored_metrics["notes"]).to_text()


def build_precision_recall_chart(analysis: ErrorAnalysis, error_counts: ErrorCounts) -> Chart:
    """Return a chart of each class's precision-recall curve, marked at its values in `error_counts`."""
    lines = []
    for class_id, name in analysis.classes.items():
        if (class_counts := error_counts["classes"][name])["labels"]:
            recall, precision = class_counts["recall"], class_counts["precision"]
            markers = ([], []) if recall is None or precision is None else ([recall], [precision])
            curve = analysis.compute_precision_recall_curve(class_id)
            lines.append(Line(name, get_class_colour(class_id), curve, markers))
    return Chart("Precision against recall", "Recall", lines)


def build_evaluation_report(project: Project, evaluation: Evaluation) -> Report:
    sections: list[Section] = []
    thresholds = evaluation.thresholds
    for domain, result in evaluation.domains.items():
        metrics = result.to_dict()
        # In the sweep, the model's per-class thresholds are placed at their minimum.
        min_threshold = metrics["mistakes"]["confidence"]
        steps = {
            value: result.error_analysis.count_errors(thresholds.override(value))
            for value in _SWEEP_THRESHOLDS
        }
        steps[min_threshold] = metrics["mistakes"]
        sweep_counts = [steps[value] for value in sorted(steps)]
        title = f"Metrics on {describe_images(metrics, domain, evaluation.split)}"
        sections += [
            build_metrics_table(metrics, title, domain, evaluation.split),
            *build_clip_tables(metrics, domain, evaluation.split),
            ThresholdSweep(
                f"Error analysis of the {domain} images",
                {
                    error_counts["confidence"]: [
                        build_precision_recall_chart(result.error_analysis, error_counts),
                        *build_error_tables(error_counts),
                    ]
                    for error_counts in sweep_counts
                },
                min_threshold,
            ),
            *(
                build_error_gallery(project, evaluation, result.error_analysis, gallery_title, thresholds)
                for gallery_title in GALLERIES
            ),
        ]
    if evaluation.model.run:
        sections.append(build_settings_table(evaluation.model.run))
    method_note = (
        f"Whole images, evaluated with pycocotools. Precision and recall are at {thresholds}. "
        "Images show labels in white, and detections that reach the thresholds in colour."
    )
    return Report(
        f"{evaluation.model.name} on {project.directory.name}", sections, [*evaluation.notes, method_note]
    )
