"""The page that compares the starter with the adapted model."""

from statistics import median_low

from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QImage, QPainter, QPen
from PySide6.QtWidgets import QGridLayout, QToolTip, QVBoxLayout, QWidget

from studio.jobs import format_duration
from studio.ui.detect.adaptation.geometry import compute_distance_m
from studio.ui.detect.adaptation.image_view import CameraImageView
from studio.ui.painting import get_caption_size
from studio.ui.widgets import create_label, create_push_button, create_row
from studio.workflows.adaptation.records import AdaptationReport, CameraView, SiteScore

REFERENCE_DRONE_WIDTH_M, MIN_PRECISE_DURATION_S = 0.35, 600
CELL_ALPHA, MAX_HUE, MIN_HUE = 50, 0.36, 0.08  # from green for the smallest size to orange for the largest
NOT_FOUND_COLOUR = QColor("#ff6b6b")


def describe_size(view: CameraView, size_px: float) -> str:
    distance_m = compute_distance_m(view, REFERENCE_DRONE_WIDTH_M, size_px)
    return f"{size_px:.3g} px is a {100 * REFERENCE_DRONE_WIDTH_M:.0f} cm drone at about {distance_m:,.0f} m"


class SensitivityMap(CameraImageView):
    """A grid over the camera's image, with the size of the smallest drone that is found in each cell."""

    def __init__(self, accessible_name: str) -> None:
        super().__init__(accessible_name)
        self._rows: tuple[tuple[float | None, ...], ...] = ()
        self._tested_sizes_px: tuple[float, ...] = ()

    def set_sizes(
        self, rows: tuple[tuple[float | None, ...], ...], tested_sizes_px: tuple[float, ...]
    ) -> None:
        if (rows, tested_sizes_px) != (self._rows, self._tested_sizes_px):
            self._rows, self._tested_sizes_px = rows, tested_sizes_px
            self.update()

    def list_cells(self) -> list[tuple[QRectF, float | None]]:
        rect, cells = self.image_rect, []
        for row_index, row in enumerate(self._rows):
            for column_index, size_px in enumerate(row):
                width, height = rect.width() / len(row), rect.height() / len(self._rows)
                left, top = rect.left() + column_index * width, rect.top() + row_index * height
                cells.append((QRectF(left, top, width, height), size_px))
        return cells

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.view:
            for rect, size_px in self.list_cells():
                if rect.contains(event.pos()):
                    text = describe_size(self.view, size_px) if size_px else "No tested size is found here"
                    QToolTip.showText(event.globalPos(), text, self, rect.toRect())
            return True
        return super().event(event)

    def draw_overlay(self, painter: QPainter, view: CameraView) -> None:
        for rect, size_px in self.list_cells():
            colour = self._get_colour(size_px)
            painter.setPen(QPen(QColor(0, 0, 0, 110), 1))
            painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), CELL_ALPHA))
            painter.drawRect(rect)
            text = f"{size_px:.3g} px" if size_px else "none"
            if get_caption_size(painter, text).width() > rect.width():
                text = text.removesuffix(" px") if size_px else "×"
            caption_rect = QRectF(rect.topLeft(), get_caption_size(painter, text))
            caption_rect.adjust(-2, -2, 2, 2)
            caption_rect.moveCenter(rect.center())
            painter.setBrush(colour)
            painter.drawRect(caption_rect)
            painter.setPen(QColor("black"))
            painter.drawText(caption_rect, Qt.AlignmentFlag.AlignCenter, text)

    def _get_colour(self, size_px: float | None) -> QColor:
        if size_px is None:
            return NOT_FOUND_COLOUR
        rank = sum(size < size_px for size in self._tested_sizes_px) / max(len(self._tested_sizes_px) - 1, 1)
        return QColor.fromHsvF(MAX_HUE + (MIN_HUE - MAX_HUE) * min(rank, 1), 0.75, 1)


class ScoreColumn(QWidget):
    def __init__(self, title: str) -> None:
        super().__init__()
        self._title, self.title_label = title, create_label(wrap=True, bold=True)
        self.false_alarm_label, self.recall_label = create_label(font_scale=1.7), create_label(font_scale=1.7)
        self.false_alarm_caption = create_label(wrap=True)
        self.map = SensitivityMap(f"{title}: smallest drone found")
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(2)
        layout.addWidget(self.title_label, 0, 0, 1, 2)
        layout.addWidget(self.false_alarm_label, 1, 0)
        layout.addWidget(self.recall_label, 1, 1)
        layout.addWidget(self.false_alarm_caption, 2, 0)
        layout.addWidget(create_label("of simulated drones found", wrap=True), 2, 1)
        layout.addWidget(self.map, 3, 0, 1, 2)
        layout.setRowStretch(3, 1)
        layout.setColumnStretch(0, 3)
        layout.setColumnStretch(1, 2)

    def show_score(self, model_name: str, score: SiteScore, report: AdaptationReport) -> None:
        self.title_label.setText(f"{self._title}: {model_name}")
        rate = score.false_alarms_per_hour
        self.false_alarm_label.setText(f"{rate:.1f}" if 0 < rate < 10 else f"{rate:,.0f}")
        self.false_alarm_caption.setText(
            f"false alarms an hour ({score.false_alarm_count:,} in {format_duration(report.held_back_s)})"
        )
        self.recall_label.setText(f"{score.drone_recall:.0%}")
        self.map.set_sizes(score.smallest_drones_px, report.drone_sizes_px)


class ResultPage(QWidget):
    detection_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.title_label, self.reason_label = create_label(font_scale=1.3), create_label(wrap=True)
        self.legend_label = create_label(wrap=True)
        self.detect_button = create_push_button("", self.detection_requested.emit)
        self.before, self.after = ScoreColumn("Before"), ScoreColumn("After")
        layout = QVBoxLayout(self)
        layout.addLayout(create_row(self.title_label, None, self.detect_button))
        layout.addWidget(self.reason_label)
        layout.addSpacing(6)
        (columns := create_row(self.before, self.after)).setSpacing(12)
        for index in range(2):
            columns.setStretch(index, 1)
        layout.addLayout(columns, 1)
        layout.addWidget(self.legend_label)

    def show_report(self, report: AdaptationReport, view: CameraView, image: QImage) -> None:
        is_kept = report.is_starter_kept
        self.title_label.setText(
            "The starter is kept" if is_kept else f"Use {report.run_name} for this camera"
        )
        self.reason_label.setText(report.reason)
        self.detect_button.setText(f"Detect with {'the starter' if is_kept else 'the adapted model'}")
        self.before.show_score("starter", report.before, report)
        self.after.show_score(report.run_name, report.after, report)
        for column in (self.before, self.after):
            column.map.show_view(view, image)
        legend = (
            "Each cell gives the smallest simulated drone that is found there, on footage that was held back."
        )
        if report.drone_sizes_px:
            example = describe_size(view, median_low(report.drone_sizes_px))
            legend += f" If the field of view is {view.field_of_view_deg:.0f}°, {example}."
        if 0 < report.held_back_s < MIN_PRECISE_DURATION_S:
            legend += (
                f" In {format_duration(report.held_back_s)}, one false alarm counts as "
                f"{3600 / report.held_back_s:,.0f} an hour: longer footage gives a more precise rate."
            )
        self.legend_label.setText(legend)
