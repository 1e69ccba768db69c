"""The plots of the Dataset tab. A click on a bar or a cell opens its images."""

import math
from collections.abc import Iterator
from functools import partial
from html import escape
from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QLabel, QSizePolicy, QVBoxLayout, QWidget

from studio.dataset.database.histograms import (
    GRID_COLUMNS,
    GRID_ROWS,
    UNBOUNDED,
    Distributions,
    Histogram,
    get_cell_selection,
)
from studio.dataset.database.selection import IMAGE_MEASURES
from studio.dataset.records import get_class_colour
from studio.ui.plots import ThemedPlot
from studio.ui.scheduling import IncrementalRunner
from studio.ui.widgets import create_label, create_row

_POSITION_PLOT_KEY = "position"
IMAGES_COLOUR = "#5b8def"
_HINT = "Click a bar or a cell to review its images."
MAX_LEGEND_CLASSES = 6  # the size of the class colour palette


class ChartsPage(QWidget):
    """A page with a heatmap of label positions and a histogram of each measurement that has values."""

    review_requested = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.plots: dict[str, ThemedPlot] = {}
        self._histograms: dict[str, Histogram] = {}
        self._grid, self._legend, self._runner = QGridLayout(), QLabel(), IncrementalRunner(self)
        self._hint = create_label()
        self._heatmap = pyqtgraph.ImageItem(axisOrder="row-major")
        self._heatmap.setColorMap(pyqtgraph.colormap.get("viridis"))
        layout = QVBoxLayout(self)
        layout.addLayout(create_row(self._legend, None, self._hint))
        layout.addLayout(self._grid, 1)
        layout.addStretch()

    def show_charts(self, distributions: Distributions, classes: dict[int, str]) -> None:
        swatches = (
            f'<font color="{get_class_colour(class_id)}">■</font> {escape(name[:30])}'
            for class_id, name in list(classes.items())[:MAX_LEGEND_CLASSES]
        )
        self._legend.setText("&emsp;".join(swatches))
        self._histograms = {
            histogram.measure: histogram for histogram in distributions.histograms if histogram.counts.any()
        }
        self._runner.run_steps(self._draw_plots(distributions))

    def _draw_plots(self, distributions: Distributions) -> Iterator[None]:
        names = [*[_POSITION_PLOT_KEY] * bool(distributions.position_counts.any()), *self._histograms]
        self._hint.setText(_HINT if names else "There are no labels to plot yet.")
        for name, plot in self.plots.items():
            plot.setVisible(name in names)
        column_count = math.ceil(len(names) / 2) if len(names) > 3 else len(names)
        for column in range(max(self._grid.columnCount(), column_count)):
            self._grid.setColumnStretch(column, int(column < column_count))
        for row in range(2):
            self._grid.setRowStretch(row, int(row * column_count < len(names)))
        for index, name in enumerate(names):
            if histogram := self._histograms.get(name):
                _draw_histogram(
                    plot := self.plots.get(name) or self._add_plot(name, histogram.title), histogram
                )
            else:
                plot, intensities = (
                    self.plots.get(name) or self._add_position_plot(),
                    np.sqrt(distributions.position_counts),
                )
                self._heatmap.setImage(intensities, levels=(0, max(intensities.max(), 1)))
            self._grid.addWidget(plot, *divmod(index, column_count))
            yield

    def _add_position_plot(self) -> ThemedPlot:
        plot = self._add_plot(_POSITION_PLOT_KEY, "Label positions in the image")
        plot.addItem(self._heatmap)
        plot.invertY()
        plot.setRange(xRange=(0, GRID_COLUMNS), yRange=(0, GRID_ROWS), padding=0)
        for axis_name in ("left", "bottom"):
            plot.hideAxis(axis_name)
        return plot

    def _add_plot(self, name: str, title: str) -> ThemedPlot:
        plot = self.plots[name] = ThemedPlot(title)
        plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        plot.setCursor(Qt.CursorShape.PointingHandCursor)
        plot.scene().sigMouseClicked.connect(partial(self._handle_click, name))
        return plot

    def _handle_click(self, name: str, event: Any) -> None:
        point = self.plots[name].getViewBox().mapSceneToView(event.scenePos())
        column, row = math.floor(point.x()), math.floor(point.y())
        if histogram := self._histograms.get(name):
            if 0 <= column < histogram.counts.shape[1] and histogram.counts[:, column].any():
                self.review_requested.emit(histogram.get_bin_selection(column))
        elif 0 <= column < GRID_COLUMNS and 0 <= row < GRID_ROWS:
            self.review_requested.emit(get_cell_selection(column, row))


def _draw_histogram(plot: ThemedPlot, histogram: Histogram) -> None:
    plot.clear()
    bin_indices, stack_heights = np.arange(histogram.counts.shape[1]), np.zeros(histogram.counts.shape[1])
    for class_id, bin_counts in enumerate(histogram.counts):
        if bin_counts.any():
            colour = IMAGES_COLOUR if histogram.measure in IMAGE_MEASURES else get_class_colour(class_id)
            style = {"width": 0.86, "brush": colour, "pen": pyqtgraph.mkPen(None)}
            plot.addItem(
                pyqtgraph.BarGraphItem(x=bin_indices + 0.5, y0=stack_heights, height=bin_counts, **style)
            )
            stack_heights = stack_heights + bin_counts
    ticks = [
        (tick, f"{round(edge, 3):g}".removeprefix("0") or "0")
        for tick, edge in enumerate(histogram.edges)
        if edge < UNBOUNDED
    ]
    plot.getAxis("bottom").setTicks([ticks[:: 1 + len(ticks) // 12]])
    plot.getAxis("left").setTicks(
        [[(tick, f"{tick:,.0f}") for tick in {0, stack_heights.max() // 2, stack_heights.max()}]]
    )
    plot.setRange(xRange=(-0.3, len(bin_indices)), yRange=(0, 1.06 * stack_heights.max()), padding=0.01)
