"""Plots of the loss and validation metrics per epoch, for one or more runs."""

from typing import Any

import pyqtgraph
from PySide6.QtWidgets import QVBoxLayout, QWidget

from studio.evaluation.reports.tables import METRIC_NAMES
from studio.models.runs import Run
from studio.ui.plots import ThemedPlot

_COLOURS = ("#d9730d", "#2a9d8f", "#c9a400", "#3b82f6", "#a855f7", "#e5487f")


class TrainingCurves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, Any] = {}
        self._loss_plot = ThemedPlot("Training loss", "Epoch")
        self._metrics_plot = ThemedPlot("Validation during training", "Epoch")
        self._loss_plot.addLegend(offset=(-8, 8), colCount=4)
        self._metrics_plot.addLegend(offset=(-8, -8), colCount=4)
        self._metrics_plot.setYRange(0, 1)
        layout = QVBoxLayout(self)
        for plot in (self._loss_plot, self._metrics_plot):
            plot.showGrid(y=True, alpha=0.15)
            plot.getAxis("left").setWidth(3 * self.fontMetrics().height())
            layout.addWidget(plot)

    def set_runs(self, runs: list[Run]) -> None:
        """Plot the loss of each of `runs`, with all validation metrics for one run or mAP50 for several."""
        for plot in (self._loss_plot, self._metrics_plot):
            plot.plotItem.clear()
        self.lines = {}
        if len(runs) == 1:
            for index, key in enumerate(("loss", *METRIC_NAMES)):
                self.lines[key] = self._plot_curve(runs[0], key, METRIC_NAMES.get(key), index)
        else:
            for index, run in enumerate(runs):
                self._plot_curve(run, "loss", run.name, index)
                self._plot_curve(run, "map50", f"{run.name} mAP50", index)
        epoch_count = max((len(run.curve) for run in runs), default=0)
        for plot in (self._loss_plot, self._metrics_plot):
            plot.setXRange(1, max(epoch_count, 5))
            plot.getAxis("bottom").setTickSpacing(levels=[(1 + epoch_count // 10, 0)])
            plot.apply_palette()

    def _plot_curve(self, run: Run, key: str, name: str | None, colour_index: int) -> Any:
        colour = _COLOURS[colour_index % len(_COLOURS)]
        marker_style = {
            "symbol": "o",
            "symbolSize": 6,
            "symbolPen": None,
            "symbolBrush": colour,
            "antialias": True,
        }
        points = [point["epoch"] for point in run.curve], [point[key] for point in run.curve]
        plot = self._loss_plot if key == "loss" else self._metrics_plot
        return plot.plot(*points, name=name, pen=pyqtgraph.mkPen(colour, width=2), **marker_style)
