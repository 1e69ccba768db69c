"""Distributions of label measures and capture conditions. Each bin maps to a `Selection` of its images."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from studio.dataset.database.project import Project
from studio.dataset.database.selection import BOX_MEASURES, BOXES_WITH_IMAGES, IMAGE_MEASURES, Selection

UNBOUNDED = 1e9  # the upper edge of a last bin
GRID_COLUMNS, GRID_ROWS = 16, 8  # powers of two, so that cell edges are exact floats
_WEATHER_LEVEL_EDGES = (1e-9, 0.05, 0.1, 0.2, 0.3, 0.5, UNBOUNDED)
# Measure: (title, bin edges)
_HISTOGRAMS = {
    "size": ("Labels by longer side, px", (0, 5, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, UNBOUNDED)),
    "range": ("Labels by range, m", (0, 10, 15, 20, 30, 45, 60, 90, 130, UNBOUNDED)),
    "contrast": ("Labels by contrast", (0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, UNBOUNDED)),
    "hour": ("Images by hour of the day", (0, 4, 6, 8, 10, 12, 14, 16, 18, 20, UNBOUNDED)),
    "fog": ("Images by fog level", _WEATHER_LEVEL_EDGES),
    "snow": ("Images by snow level", _WEATHER_LEVEL_EDGES),
    "rain": ("Images by rain level", _WEATHER_LEVEL_EDGES),
}


@dataclass(frozen=True)
class Histogram:
    """The histogram of one `measure`, with bin boundaries `edges`.

    `counts` has shape (classes, bins) for a box measure, and (1, bins) for an image measure.
    """

    title: str
    measure: str
    edges: tuple[float, ...]
    counts: NDArray[np.int_]

    def get_bin_selection(self, bin_index: int) -> Selection:
        return Selection(intervals=((self.measure, *list(pairwise(self.edges))[bin_index]),))


@dataclass(frozen=True)
class Distributions:
    """The histograms of a project's labels and images.

    `position_counts` is a 2D histogram of label centres, with shape (`GRID_ROWS`, `GRID_COLUMNS`).
    """

    histograms: list[Histogram]
    position_counts: NDArray[np.int_]


def get_cell_selection(column: int, row: int) -> Selection:
    """Return the selection of images with a label centred in the grid cell at `column` and `row`."""
    x_interval = "x", column / GRID_COLUMNS, (column + 1) / GRID_COLUMNS
    y_interval = "y", row / GRID_ROWS, (row + 1) / GRID_ROWS
    return Selection(intervals=(x_interval, y_interval))


def compute_distributions(project: Project) -> Distributions:
    def query_columns(expressions: dict[str, str], from_clause: str) -> dict[str, NDArray[np.float64]]:
        rows = project.db.execute(f"SELECT {', '.join(expressions.values())} FROM {from_clause}")
        return dict(zip(expressions, np.fromiter(rows, np.dtype((float, len(expressions)))).T, strict=True))

    with project.read_transaction():
        labels = query_columns({"class": "class_id"} | BOX_MEASURES, f"{BOXES_WITH_IMAGES} WHERE ignored = 0")
        images = query_columns(IMAGE_MEASURES, "images WHERE environment NOT NULL")
        class_ids = list(project.classes())
    histograms = []
    for measure, (title, edges) in _HISTOGRAMS.items():
        series = (
            [labels[measure][labels["class"] == class_id] for class_id in class_ids]
            if measure in labels
            else [images[measure]]
        )
        counts = np.array([np.histogram(values[~np.isnan(values)], edges)[0] for values in series])
        histograms.append(Histogram(title, measure, edges, counts))
    position_counts = np.histogram2d(labels["y"], labels["x"], (GRID_ROWS, GRID_COLUMNS), ((0, 1), (0, 1)))[0]
    return Distributions(histograms, position_counts.astype(int))
