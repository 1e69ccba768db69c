"""The reports of the weather study and of the paper's experiment."""

import math

from studio.dataset.database.project import Project
from studio.dataset.records import get_class_colour
from studio.evaluation.reports.comparison import (
    BOOTSTRAP_NOTE,
    build_comparison_gallery,
    build_difference_table,
)
from studio.evaluation.reports.elements import Chart, Line, Report, Section, Table
from studio.evaluation.reports.tables import METRIC_NAMES, format_metric_cells
from studio.evaluation.studies.comparison import Experiment
from studio.evaluation.studies.weather import WeatherStudy
from studio.models.architectures import C3B_VARIANTS

# Values as published in the paper.
_PAPER_SIZES = [
    ["The paper's YOLOv5m", "378", "35.25", "48.9"],
    ["The paper's YOLOv5m+C3b", "707", "46.00", "51.8"],
]
_PAPER_METRICS = [
    ["SimD3", "SimD3", ".963 / .931 / .961 / .836", ".982 / .956 / .975 / .877"],
    ["SimD3 + DUT Anti-UAV", "both", ".904 / .811 / .885 / .711", ".967 / .910 / .948 / .813"],
    ["SimD3 + DUT Anti-UAV", "DUT Anti-UAV", ".736 / .577 / .645 / .386", ".901 / .732 / .823 / .499"],
    ["SimD3 + DUT Anti-UAV", "VisioDECT", ".371 / .376 / .192 / .048", ".424 / .368 / .218 / .054"],
    ["SimD3 + DUT Anti-UAV", "LRDD", ".406 / .251 / .232 / .107", ".554 / .366 / .379 / .159"],
]
C3B_VARIANT_NOTES = [
    f"C3b variant {variant.upper()}: {description}." for variant, description in C3B_VARIANTS.items()
]


def build_size_table(sizes: dict[str, dict[str, float]]) -> Table:
    rows = [
        [name, f"{size['layers']:,}", f"{size['parameters'] / 1e6:.2f}", f"{size['gflops']:.1f}"]
        for name, size in sizes.items()
    ]
    return Table("Sizes", ["Model", "Layers", "Parameters, M", "GFLOPs at 640 px"], rows + _PAPER_SIZES)


def build_experiment_report(project: Project, experiment: Experiment) -> Report:
    domains = {name: comparison.differences[0].kind for name, comparison in experiment.comparisons.items()}
    comparisons = [(name, comparison, domains[name]) for name, comparison in experiment.comparisons.items()]
    sections: list[Section] = [
        *(build_difference_table(comparison, domain, name) for name, comparison, domain in comparisons),
        build_size_table({run.model: run.settings for run in experiment.runs}),
        Table(
            "The paper's results, on its own data: precision / recall / mAP50 / mAP50-95",
            ["Trained on", "Tested on", "YOLOv5m", "YOLOv5m+C3b"],
            _PAPER_METRICS,
            text_column_count=2,
        ),
        *(build_comparison_gallery(project, comparison, domain) for _, comparison, domain in comparisons),
    ]
    training_summary = "; ".join(
        f"{run.name}: {len(run.curve)} epochs, {run.settings['steps']:,} steps" for run in experiment.runs
    )
    warnings = dict.fromkeys(
        note for comparison in experiment.comparisons.values() for note in comparison.notes
    )
    return Report(
        "Baseline against C3b",
        sections,
        [
            *C3B_VARIANT_NOTES,
            f"Trained with the same settings. {training_summary}.",
            *warnings,
            BOOTSTRAP_NOTE,
        ],
    )


def build_weather_report(project: Project, study: WeatherStudy) -> Report:
    charts, tables = [], []
    for weather, curve in study.curves.items():
        counts = f"the same {curve.view_count:,} views of {curve.layout_count:,} layouts at each level"
        percents = [100 * level for level in curve.levels]
        lines = []
        for class_id, name in project.classes().items():
            if class_points := [
                (100 * level, by_class[name].map50)
                for level, (_, by_class) in curve.levels.items()
                if name in by_class
            ]:
                points = [x for x, _ in class_points], [y for _, y in class_points]
                lines.append(Line(name, get_class_colour(class_id), points, points))
        x_max = 5 * math.ceil(round(max(percents) / 5, 6)) or 5
        charts.append(Chart(f"AP50 against {weather}", f"{weather.capitalize()}, %", lines, x_max))
        rows = [
            [f"{percent:.3g} %" if percent else "clear", *format_metric_cells(overall_metrics.to_dict())]
            for percent, (overall_metrics, _) in zip(percents, curve.levels.values(), strict=True)
        ]
        tables.append(
            Table(f"{weather.capitalize()}: {counts}", ["Level", "Labels", *METRIC_NAMES.values()], rows)
        )
    return Report(f"{study.model} in fog and snow", [*charts, *tables], study.notes)
