"""Widgets for the elements of a report: charts, tables and galleries."""

from html import escape

import pyqtgraph
from PySide6.QtCore import QModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from studio.evaluation.reports.elements import Chart, Table, Tile
from studio.evaluation.reports.gallery import TILE_PX
from studio.ui.plots import ThemedPlot
from studio.ui.review.views.overlays import create_untinted_icon
from studio.ui.widgets import TextTable, create_action, create_label


class ChartView(ThemedPlot):
    """A plot of a report's `Chart`. Names are escaped, since pyqtgraph interprets all text as HTML."""

    def __init__(self, chart: Chart) -> None:
        super().__init__(escape(chart.title), escape(chart.x_label))
        self.addLegend(offset=(8, -8))
        self.showGrid(x=True, y=True, alpha=0.15)
        self.setMinimumHeight(13 * self.fontMetrics().height())
        self.set_chart(chart)

    def set_chart(self, chart: Chart) -> None:
        self.plotItem.clear()
        for line in chart.lines:
            pen = pyqtgraph.mkPen(line.colour, width=2)
            self.plot(*line.points, name=escape(line.name), pen=pen, antialias=True)
            marker_style = {"symbol": "o", "symbolSize": 10, "symbolBrush": line.colour, "symbolPen": "#444"}
            self.plot(*line.markers, pen=None, **marker_style)
        self.setRange(xRange=(0, chart.x_max), yRange=(0, 1))
        self.apply_palette()


class TableView(QWidget):
    """A titled report table. With `fit_to_rows`, it is as tall as its rows and does not scroll."""

    slice_activated = Signal(object)  # a SliceKey

    def __init__(self, table: Table, fit_to_rows: bool = False) -> None:
        super().__init__()
        self._fit_to_rows = fit_to_rows
        self._displayed_table: Table | None = None
        self.title_label = create_label(wrap=True, bold=True)
        self.table = TextTable(table.headings, table.text_column_count)
        self.table.setUniformRowHeights(True)
        self.table.clicked.connect(self._activate_slice)
        enter_action = create_action(
            self.table, "", lambda: self._activate_slice(self.table.currentIndex()), "Return", "Enter"
        )
        enter_action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.table.addAction(enter_action)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.title_label)
        layout.addWidget(self.table)
        self.set_table(table)

    def set_table(self, table: Table) -> None:
        if table == self._displayed_table:
            return
        self._displayed_table, view, header = table, self.table, self.table.header()
        self.title_label.setText(table.title)
        view.setToolTip("Click a row to open its images in Review" * bool(table.slice_keys))
        view.viewport().setCursor(
            Qt.CursorShape.PointingHandCursor if table.slice_keys else Qt.CursorShape.ArrowCursor
        )
        view.setColumnCount(len(table.headings))
        view.set_headings(table.headings)
        header.setSectionResizeMode(header.ResizeMode.ResizeToContents)
        # A stretched numeric column would move its values far from the row names.
        header.setStretchLastSection(table.text_column_count == len(table.headings))
        view.set_rows(table.rows)
        if self._fit_to_rows:
            rows_height = len(table.rows) * view.sizeHintForRow(0)
            view.setFixedHeight(header.sizeHint().height() + rows_height + 2 * view.frameWidth() + 2)

    def _activate_slice(self, index: QModelIndex) -> None:
        if (table := self._displayed_table) and table.slice_keys and index.isValid():
            self.slice_activated.emit(table.slice_keys[index.row()])


class TableListView(QWidget):
    """A vertical list of report tables, which reuses its views."""

    slice_activated = Signal(object)  # a SliceKey

    def __init__(self) -> None:
        super().__init__()
        self.views: list[TableView] = []
        self._layout = QVBoxLayout(self)

    def set_tables(self, tables: list[Table]) -> None:
        for table in tables[len(self.views) :]:
            self.views.append(TableView(table))
            self.views[-1].slice_activated.connect(self.slice_activated)
            self._layout.addWidget(self.views[-1])
        for view, table in zip(self.views, tables, strict=False):
            view.set_table(table)
            self._layout.setStretchFactor(view, min(len(table.rows), 16) + 4)  # title and header included
        for index, view in enumerate(self.views):
            view.setVisible(index < len(tables))


class GalleryView(QListWidget):
    """Thumbnails of detection errors. Activating one emits `error_activated`."""

    error_activated = Signal(object)  # a DetectionError

    def __init__(self) -> None:
        super().__init__()
        self.tiles: list[Tile] = []
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setIconSize(QSize(TILE_PX, TILE_PX))
        self.setSpacing(3)
        self.setToolTip("Double-click an image, or press Enter, to open it in Review")
        self.itemActivated.connect(lambda item: self.error_activated.emit(self.tiles[self.row(item)].error))

    def set_tiles(self, tiles: list[Tile]) -> None:
        self.tiles = tiles
        self.clear()
        for tile in tiles:
            self.addItem(QListWidgetItem(create_untinted_icon(QImage.fromData(tile.jpeg)), tile.caption))
