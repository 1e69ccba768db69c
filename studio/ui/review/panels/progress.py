"""A progress bar of the selection's image counts by review status."""

from collections.abc import Mapping

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from studio.ui.review.views.overlays import STATUS_COLOURS

BAR_PX = 5
# At full opacity, a selection that is all unreviewed would look like a completed bar.
PENDING_STATUSES, PENDING_OPACITY = ("unlabelled", "unreviewed"), 0.3


class ProgressByStatus(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("000,000 of 000,000 reviewed"))
        self.counts: Mapping[str, int] = {}

    @property
    def text(self) -> str:
        reviewed_count = self.counts.get("accepted", 0) + self.counts.get("rejected", 0)
        return (
            f"{reviewed_count:,} of {sum(self.counts.values()):,} reviewed"
            if any(self.counts.values())
            else ""
        )

    def show_counts(self, counts: Mapping[str, int]) -> None:
        self.counts = counts
        self.setToolTip("\n".join(f"{status.capitalize()}: {counts[status]:,}" for status in STATUS_COLOURS))
        self.setAccessibleName(self.text)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (total_count := sum(self.counts.values())):
            return
        with QPainter(self) as painter:
            painter.drawText(self.rect().adjusted(0, 0, 0, -BAR_PX), Qt.AlignmentFlag.AlignCenter, self.text)
            left = 0.0
            for status, colour in STATUS_COLOURS.items():
                width = self.width() * self.counts[status] / total_count
                painter.setOpacity(PENDING_OPACITY if status in PENDING_STATUSES else 1)
                painter.fillRect(QRectF(left, self.height() - BAR_PX - 1, width, BAR_PX), QColor(colour))
                left += width
