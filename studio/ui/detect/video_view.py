"""The widget that displays a video frame with its tracks, their close-ups and the masks."""

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from studio.dataset.boxes import box_max_side
from studio.ui.detect.mask_editor import MaskEditor
from studio.ui.painting import BACKGROUND_COLOUR, TEXT_COLOUR, draw_caption, to_qrect
from studio.ui.review.views.viewport import Viewport
from studio.ui.track_painting import compute_marker_rect, draw_track, get_track_colour
from studio.workflows.monitoring.events import TrackOverlay, compute_square_region

MAX_CLOSE_UP_COUNT, MAX_CAPTION_COUNT = 3, 8
MAX_CLOSE_UP_SIDE_PX, MARGIN_PX = 150, 8
ZOOM_PER_WHEEL_STEP = 1.25


class VideoView(QWidget):
    """Shows one frame. The wheel zooms and a drag pans, or draws a mask while `mask_editor` is active."""

    track_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Video")
        self.setMinimumSize(360, 200)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.viewport = Viewport()
        self.mask_editor = MaskEditor(self, self.viewport)
        self.image: QImage | None = None
        self.tracks: list[TrackOverlay] = []
        self._selected_id: int | None = None
        self._caption, self._show_close_ups, self._close_ups_on_left = "", True, False
        self._drag_position: QPointF | None = None

    def show_frame(self, image: QImage | None, tracks: list[TrackOverlay]) -> None:
        if image and (not self.image or image.size() != self.image.size()):
            self.mask_editor.frame_size = QSizeF(image.size())
            self.viewport.fit_image(QSizeF(image.size()))
        self.image, self.tracks = image, tracks
        self.update()

    def set_caption(self, caption: str) -> None:
        """Show `caption` at the top of the frame, or in the centre if there is no frame."""
        if caption != self._caption:
            self._caption = caption
            self.update()

    def select_track(self, track_id: int | None) -> None:
        self._selected_id = track_id
        self.update()

    def set_close_ups_visible(self, is_visible: bool) -> None:
        self._show_close_ups = is_visible
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.viewport.resize(QSizeF(self.size()))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.viewport.zoom_by(ZOOM_PER_WHEEL_STEP ** (event.angleDelta().y() / 120), event.position())
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self.image:
            return
        if self.mask_editor.is_active and event.button() == Qt.MouseButton.LeftButton:
            self.mask_editor.press_at(event.position())
            return
        self._drag_position = event.position()
        targets = [(track, compute_marker_rect(track, self.viewport.to_screen)) for track in self.tracks]
        for track, rect in (*self._layout_close_ups(), *targets):
            if rect.contains(event.position()):
                self.track_clicked.emit(track.id)
                break

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_position is not None:
            self.viewport.pan(event.position() - self._drag_position)
            self._drag_position = event.position()
            self.update()
        elif self.mask_editor.is_active:
            self.mask_editor.move_to(event.position())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._drag_position = None
        if self.mask_editor.is_active and event.button() == Qt.MouseButton.LeftButton:
            self.mask_editor.release_at(event.position())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self.mask_editor.is_active:
            self.viewport.fit_image()
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), BACKGROUND_COLOUR)
            if not self.image:
                painter.setPen(TEXT_COLOUR)
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, self._caption)
                return
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(self.viewport.to_screen.mapRect(QRectF(self.image.rect())), self.image)
            self.mask_editor.draw_masks(painter)
            self._draw_tracks(painter)
            for track, rect in self._layout_close_ups():
                self._draw_close_up(painter, self.image, track, rect)
            if caption := self._caption:
                left = (self.width() - self.fontMetrics().horizontalAdvance(caption)) / 2
                draw_caption(painter, QPointF(left, MARGIN_PX), caption, QColor("white"))

    def _rank_tracks(self) -> list[TrackOverlay]:
        """Return the tracks by priority: the selected one, then drones, then the oldest."""
        return sorted(
            self.tracks,
            key=lambda track: (track.id != self._selected_id, track.class_name != "drone", track.id),
        )

    def _draw_tracks(self, painter: QPainter) -> None:
        for rank, track in reversed(list(enumerate(self._rank_tracks()))):
            colour, line_width = get_track_colour(track.class_name), 3 if track.id == self._selected_id else 2
            marker_rect = draw_track(painter, track, self.viewport.to_screen, colour, line_width)
            if rank < MAX_CAPTION_COUNT and marker_rect.intersects(QRectF(self.rect())):
                top = marker_rect.top() - self.fontMetrics().height() - 6
                top_left = QPointF(marker_rect.left(), top if top >= 0 else marker_rect.bottom() + 5)
                draw_caption(painter, top_left, f"{track.class_name} {track.id}", colour)

    def _layout_close_ups(self) -> list[tuple[TrackOverlay, QRectF]]:
        """Return the close-up rectangles of the small tracks. They change sides to uncover a track."""
        if not self._show_close_ups or self.mask_editor.is_active:
            return []
        side = min(MAX_CLOSE_UP_SIDE_PX, (self.height() - MARGIN_PX) // MAX_CLOSE_UP_COUNT - MARGIN_PX)
        tracks = [
            track
            for track in self._rank_tracks()
            if box_max_side(track.corners) * self.viewport.zoom < side / 2.5
        ][:MAX_CLOSE_UP_COUNT]
        marker_rects = [compute_marker_rect(track, self.viewport.to_screen) for track in self.tracks]

        def compute_rects(on_left: bool) -> list[QRectF]:
            left = MARGIN_PX if on_left else self.width() - side - MARGIN_PX
            return [
                QRectF(left, MARGIN_PX + index * (side + MARGIN_PX), side, side)
                for index in range(len(tracks))
            ]

        def covers_track(on_left: bool) -> bool:
            return any(rect.intersects(marker) for rect in compute_rects(on_left) for marker in marker_rects)

        if covers_track(self._close_ups_on_left) and not covers_track(not self._close_ups_on_left):
            self._close_ups_on_left = not self._close_ups_on_left
        return list(zip(tracks, compute_rects(self._close_ups_on_left), strict=True))

    def _draw_close_up(self, painter: QPainter, image: QImage, track: TrackOverlay, rect: QRectF) -> None:
        colour = get_track_colour(track.class_name)
        painter.drawImage(
            rect, image, to_qrect(compute_square_region(track.corners, *image.size().toTuple()))
        )
        caption = f"{track.class_name} {track.id}  {track.confidence:.0%}"
        draw_caption(
            painter, rect.bottomLeft() - QPointF(0, self.fontMetrics().height() + 1), caption, colour
        )
        painter.setPen(QPen(colour, 2))
        painter.drawRect(rect)
