"""The base class of the widgets that draw over the camera's image."""

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from studio.ui.painting import BACKGROUND_COLOUR
from studio.workflows.adaptation.records import CameraView


class CameraImageView(QWidget):
    def __init__(self, accessible_name: str) -> None:
        super().__init__()
        self.setAccessibleName(accessible_name)
        self.setMinimumSize(240, 160)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.view: CameraView | None = None
        self._image = QImage()

    @property
    def image_rect(self) -> QRectF:
        """The largest rectangle that has the aspect ratio of the view, centred at the top."""
        size = QSizeF(self.view.width, self.view.height) if self.view else QSizeF(self.size())
        rect = QRectF(0, 0, *size.scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio).toTuple())
        rect.moveLeft((self.width() - rect.width()) / 2)
        return rect

    def show_view(self, view: CameraView, image: QImage) -> None:
        if view != self.view or image.cacheKey() != self._image.cacheKey():
            self.view, self._image = view, image
            self.update()

    def draw_overlay(self, painter: QPainter, view: CameraView) -> None:
        raise NotImplementedError

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.view:
                painter.fillRect(self.image_rect, BACKGROUND_COLOUR)
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(self.image_rect, self._image)
                painter.setClipRect(self.image_rect)
                self.draw_overlay(painter, self.view)
