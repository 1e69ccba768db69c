"""A pyqtgraph plot that uses the application's palette."""

import pyqtgraph
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication


class ThemedPlot(pyqtgraph.PlotWidget):
    def __init__(self, title: str, x_label: str = "") -> None:
        self._titles: tuple[str, str] | None = None
        super().__init__()
        self._titles = title, x_label
        self.setMouseEnabled(x=False, y=False)
        self.setMenuEnabled(False)
        self.hideButtons()
        self.apply_palette()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._titles:
            self.apply_palette()

    def apply_palette(self) -> None:
        assert self._titles
        (title, x_label), palette = self._titles, QApplication.palette()
        text_colour = palette.text().color()
        self.setBackground(palette.base().color())
        self.setTitle(title, color=text_colour.name(), size=f"{self.font().pointSize()}pt")
        if x_label:
            self.setLabel("bottom", x_label, color=text_colour.name())
        for axis_name in ("left", "bottom"):
            self.getAxis(axis_name).setPen(text_colour)
            self.getAxis(axis_name).setTextPen(text_colour)
        if legend := self.plotItem.legend:
            legend.setLabelTextColor(text_colour)
            for _, legend_label in legend.items:
                legend_label.setText(legend_label.text)
