"""The widget that displays the live camera views."""

import math
import time
from collections import deque

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent, QTransform
from PySide6.QtWidgets import QWidget

from studio.capture.live.preview import PreviewFrame, PreviewView
from studio.capture.live.visibility import describe_absence
from studio.capture.scene.rig import Rig
from studio.ui.painting import (
    BACKGROUND_COLOUR,
    TEXT_COLOUR,
    draw_box,
    draw_caption,
    get_caption_size,
    to_qimage,
    to_qrect,
)
from studio.ui.track_painting import draw_track
from studio.workflows.live_detection import LiveTracks

GAP_PX = 4
MIN_CAPTIONED_WIDTH_PX = 240
RECORDING_COLOUR = QColor("#e5383b")
NOTICE_COLOUR = QColor("#ffd166")
_RATE_WINDOW_S = 2


class LiveViews(QWidget):
    """Shows all cameras as a grid, as a strip above the focused camera, or only one camera enlarged."""

    layout_changed = Signal()
    actor_clicked = Signal(str)
    painted = Signal(object)

    def __init__(self, rig: Rig) -> None:
        super().__init__(
            toolTip="Click a target to select it. Double-click a view to enlarge it, or to go back."
        )
        self.setAccessibleName("Live views")
        self.setMinimumSize(360, 200)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._rig, self._is_strip, self._is_enlarged, self._focused_camera = rig, False, False, 0
        self.frame: PreviewFrame | None = None
        self.show_boxes = True
        self._is_recording = False
        self._selected_actor_name = ""
        self._views: dict[int, PreviewView] = {}
        self._images: dict[int, QImage] = {}
        self._placeholder = ""
        self.tracks: LiveTracks = {}
        self._has_unpainted_frame = False
        self._paint_times: deque[float] = deque(maxlen=200)

    @property
    def visible_cameras(self) -> tuple[int, ...]:
        return (self._focused_camera,) if self._is_enlarged else tuple(range(self._rig.cameras))

    def set_strip_layout(self, is_strip: bool) -> None:
        self._is_strip, self._is_enlarged = is_strip, False
        self.layout_changed.emit()
        self.update()

    def show_frame(self, frame: PreviewFrame) -> None:
        self.frame, self._has_unpainted_frame = frame, True
        previous_rig, self._rig = self._rig, frame.scenario.rig
        if (previous_rig.cameras, previous_rig.width, previous_rig.height) != (
            self._rig.cameras,
            self._rig.width,
            self._rig.height,
        ):
            self._focused_camera, self._views = 0, {}
            self.layout_changed.emit()
        self._views |= {view.camera: view for view in frame.views}  # a frame may hold only some cameras
        self._images |= {view.camera: to_qimage(view.pixels) for view in frame.views}
        self.update()

    def select_actor(self, actor_name: str) -> None:
        self._selected_actor_name = actor_name
        self.update()

    def set_recording(self, is_recording: bool) -> None:
        self._is_recording = is_recording
        self.update()

    def set_tracks(self, tracks: LiveTracks) -> None:
        self.tracks = tracks
        self.update()

    def clear(self, placeholder: str) -> None:
        self.frame, self._views, self._placeholder = None, {}, placeholder
        self._paint_times.clear()
        self.update()

    def get_selection_notice(self) -> str:
        """Return why no displayed view shows the selected actor, or "" if one does."""
        views = [self._views.get(camera) for camera in self.visible_cameras]
        if not self.frame or any(not view or self._selected_actor_name in view.actor_names for view in views):
            return ""
        return describe_absence(self.frame, self._selected_actor_name, self.visible_cameras)

    def get_frame_rate(self) -> float:
        now, paint_times = time.monotonic(), list(self._paint_times)
        recent_times = [paint_time for paint_time in paint_times if paint_time > now - _RATE_WINDOW_S]
        samples = recent_times if len(recent_times) > 2 else [*paint_times[-3:], now]  # for a slow simulator
        return (len(samples) - 1) / (samples[-1] - samples[0]) if len(samples) > 2 else 0

    def get_cells(self) -> list[tuple[int, QRectF]]:
        """Return (camera index, screen rectangle) for each view. The last rectangle is the largest."""
        cameras, area = self.visible_cameras, QRectF(self.rect())
        if not self._is_strip or self._is_enlarged:
            return self._compute_grid(cameras, math.ceil(math.sqrt(len(cameras))), area, GAP_PX)
        strip_area = QRectF(
            0, 0, area.width(), min(area.width() / len(cameras) / self._aspect_ratio, area.height() / 2)
        )
        lower_area = area.adjusted(0, strip_area.height() + GAP_PX, 0, 0)
        return [
            *self._compute_grid(cameras, len(cameras), strip_area, 0),
            *self._compute_grid((self._focused_camera,), 1, lower_area, 0),
        ]

    def get_view_width(self) -> int:
        """Return the width of the largest view, in device pixels."""
        return max(round(self.get_cells()[-1][1].width() * self.devicePixelRatioF()), 1)

    @property
    def _aspect_ratio(self) -> float:
        return self._rig.width / self._rig.height

    def _compute_grid(
        self, cameras: tuple[int, ...], column_count: int, area: QRectF, gap: int
    ) -> list[tuple[int, QRectF]]:
        row_count = math.ceil(len(cameras) / column_count)
        width = int(
            min(area.width() / column_count - gap, (area.height() / row_count - gap) * self._aspect_ratio)
        )
        height = round(width / self._aspect_ratio)
        left = (area.width() - column_count * (width + gap) + gap) // 2
        top = int(area.top()) + (area.height() - row_count * (height + gap) + gap) // 2
        return [
            (
                camera,
                QRectF(
                    left + index % column_count * (width + gap),
                    top + index // column_count * (height + gap),
                    width,
                    height,
                ),
            )
            for index, camera in enumerate(cameras)
        ]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.layout_changed.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for view, cell in self._get_view_cells():
            if cell.contains(event.position()):
                self._focused_camera = view.camera
            for box in view.boxes:
                outline = self._get_cell_transform(cell).mapRect(to_qrect(box.corners))
                if outline.adjusted(-10, -10, 10, 10).contains(event.position()):
                    self.actor_clicked.emit(box.track)
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        hit_cameras = [camera for camera, cell in self.get_cells() if cell.contains(event.position())]
        self._is_enlarged = bool(hit_cameras) and not self._is_enlarged
        self._focused_camera = hit_cameras[0] if hit_cameras else self._focused_camera
        self.layout_changed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), BACKGROUND_COLOUR)
            if self.frame is None:
                painter.setPen(TEXT_COLOUR)
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self._placeholder)
            for view, cell in self._get_view_cells():
                self._draw_view(painter, view, cell)
            if notice := self.get_selection_notice():
                painter.setClipping(False)
                size = get_caption_size(painter, notice)
                position = QPointF((self.width() - size.width()) / 2, self.height() - size.height() - GAP_PX)
                draw_caption(painter, position, notice, NOTICE_COLOUR)
        if self._has_unpainted_frame:
            self._has_unpainted_frame = False
            self._paint_times.append(time.monotonic())
            self.painted.emit(self.frame)

    def _get_view_cells(self) -> list[tuple[PreviewView, QRectF]]:
        return [(self._views[camera], cell) for camera, cell in self.get_cells() if camera in self._views]

    def _get_cell_transform(self, cell: QRectF) -> QTransform:
        return QTransform(
            cell.width() / self._rig.width, 0, 0, cell.height() / self._rig.height, cell.x(), cell.y()
        )

    def _draw_view(self, painter: QPainter, view: PreviewView, cell: QRectF) -> None:
        painter.setClipRect(cell)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(cell, self._images[view.camera])
        show_captions = cell.width() > MIN_CAPTIONED_WIDTH_PX
        name = (
            f"cam{view.camera}  {self._rig.get_bearing_deg(view.camera):.0f}°"
            if show_captions
            else str(view.camera)
        )
        draw_caption(painter, cell.topLeft() + QPointF(4, 4), name, QColor("white"))
        for box in view.boxes if self.show_boxes else ():
            is_selected = box.track == self._selected_actor_name
            caption = (
                f"{box.track}, {box.range_m:.0f} m"
                if is_selected
                else box.track or ""
                if show_captions
                else ""
            )
            draw_box(painter, box, self._get_cell_transform(cell).mapRect(to_qrect(box.corners)), caption)
        for track in self.tracks.get(view.camera, ()):
            overlay = track.extrapolate_to(self.frame.time_s if self.frame else 0)
            marker_rect = draw_track(painter, overlay, self._get_cell_transform(cell), QColor("white"), 1.5)
            if show_captions and marker_rect.intersects(cell):
                caption = f"{overlay.class_name} {overlay.confidence:.0%}"
                draw_caption(painter, marker_rect.bottomLeft() + QPointF(0, 4), caption, QColor("white"))
        if (
            self._is_strip
            and not self._is_enlarged
            and view.camera == self._focused_camera
            and cell.top() < 2
        ):
            painter.setPen(QPen(Qt.GlobalColor.white, 3))
            painter.drawRect(cell)
        if self._is_recording:
            painter.setPen(QPen(RECORDING_COLOUR, 4))
            painter.drawRect(cell)
