"""The zoom and pan transform between image and screen coordinates."""

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QTransform

MAX_ZOOM = 64
ZOOM_TO_FRACTION, ZOOM_TO_MAX_SCALE = 0.35, 24


class Viewport:
    def __init__(self) -> None:
        self.zoom = 1.0
        self._centre = QPointF()
        self._image, self._screen = QSizeF(1, 1), QSizeF(1, 1)

    @property
    def to_screen(self) -> QTransform:
        corner = QPointF(self._screen.width(), self._screen.height()) / 2 - self._centre * self.zoom
        return QTransform(self.zoom, 0, 0, self.zoom, corner.x(), corner.y())

    @property
    def to_image(self) -> QTransform:
        return self.to_screen.inverted()[0]

    @property
    def _fit_zoom(self) -> float:
        return min(self._screen.width() / self._image.width(), self._screen.height() / self._image.height())

    def fit_image(self, image: QSizeF | None = None) -> None:
        self._image = image or self._image
        self._set_view(self._centre, 0)

    @property
    def is_fitted(self) -> bool:
        return self.zoom <= self._fit_zoom

    def keep_view(self, image: QSizeF) -> None:
        """Set the image size to `image`, keeping the centre and zoom. A fitted view stays fitted."""
        zoom, self._image = 0 if self.is_fitted else self.zoom, image
        self._set_view(self._centre, zoom)

    def centre_on(self, point: QPointF, zoom: float | None = None) -> None:
        self._set_view(point, zoom or self.zoom)

    def resize(self, screen: QSizeF) -> None:
        was_fitted = self.is_fitted
        self._screen = screen.expandedTo(QSizeF(1, 1))
        self._set_view(self._centre, 0 if was_fitted else self.zoom)

    def zoom_by(self, factor: float, screen_point: QPointF) -> None:
        """Multiply the zoom by `factor`, keeping the image point under `screen_point` fixed."""
        anchor, zoom = self.to_image.map(screen_point), self._clamp_zoom(self.zoom * factor)
        self._set_view(anchor + (self._centre - anchor) * (self.zoom / zoom), zoom)

    def pan(self, screen_offset: QPointF) -> None:
        self._set_view(self._centre - screen_offset / self.zoom, self.zoom)

    def zoom_to(self, rect: QRectF, fraction: float = ZOOM_TO_FRACTION) -> None:
        """Centre on `rect` and zoom so that it fills `fraction` of the view, up to `ZOOM_TO_MAX_SCALE`."""
        zoom = fraction * min(
            self._screen.width() / max(rect.width(), 1), self._screen.height() / max(rect.height(), 1)
        )
        self._set_view(rect.center(), min(zoom, ZOOM_TO_MAX_SCALE))

    def _clamp_zoom(self, zoom: float) -> float:
        return max(min(zoom, MAX_ZOOM), self._fit_zoom)

    def _set_view(self, centre: QPointF, zoom: float) -> None:
        self.zoom = self._clamp_zoom(zoom)
        width, height = self._image.width(), self._image.height()
        if self.zoom == self._fit_zoom:
            centre = QPointF(width, height) / 2
        self._centre = QPointF(min(max(centre.x(), 0), width), min(max(centre.y(), 0), height))
