"""A top-down map of the site, with the cameras' fields of view and draggable flight paths."""

import math
from functools import lru_cache

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPainterPathStroker,
    QPaintEvent,
    QPen,
    QPixmap,
    QPolygonF,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from studio.capture.live.handles import (
    Handle,
    MapPoint,
    PathChanges,
    drag_handle,
    get_handles,
    insert_waypoint,
    remove_waypoint,
)
from studio.capture.live.session import LiveSession
from studio.capture.rendering.labeller import CLASS_IDS
from studio.capture.scene.actors import Actor
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.perching import NO_PERCHES, compute_perch_offsets
from studio.dataset.records import get_class_colour
from studio.ui.painting import BACKGROUND_COLOUR, draw_caption, to_qimage

HIT_RADIUS_PX = 9
MIN_VIEW_RADIUS_M, MAX_VIEW_RADIUS_M = 8, 2500
_GUIDE_COLOUR, _DISABLED_OVERLAY_COLOUR = QColor(255, 255, 255, 90), QColor(22, 24, 28, 215)


class SiteMap(QWidget):
    """A top-down map of the site, with north at the top and the camera rig at the centre."""

    actor_clicked = Signal(str)
    path_dragged = Signal()

    def __init__(self, session: LiveSession) -> None:
        super().__init__(
            toolTip="Drag a path or its handles. Scroll to zoom.\n"
            "With waypoints, double-click to add one and right-click one to remove it."
        )
        self.setAccessibleName("Map")
        self.setMinimumSize(200, 150)
        self.setMouseTracking(True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._session, self.selected_actor_name = session, ""
        self._view_radius_m = 60.0  # from the rig to the nearer edge
        self._drag_state: tuple[Handle, QPointF] | None = None  # the handle and its offset from the pointer
        self._background_cache: tuple[object, QPixmap] | None = None
        self._perch_offset_cache: tuple[object, dict[str, QPointF]] = None, {}

    def select_actor(self, name: str) -> None:
        """Select the actor `name`, and zoom if its path is out of view or too small to drag."""
        self.selected_actor_name = name
        if (actor := self._get_selected_actor()) and not self._drag_state:
            self._view_radius_m = min(
                max(self._view_radius_m, required_radius_m := self._get_required_radius(actor)),
                max(2.5 * required_radius_m, 20),
            )
        self.update()

    def zoom_to_fit(self) -> None:
        self._view_radius_m = max([30, *map(self._get_required_radius, self._session.scenario.actors)])

    def map_to_screen(self, position: MapPoint) -> QPointF:
        return self._get_transform().map(QPointF(*position))

    def wheelEvent(self, event: QWheelEvent) -> None:
        radius_m = self._view_radius_m * 0.8 ** (event.angleDelta().y() / 120)
        self._view_radius_m = min(max(radius_m, MIN_VIEW_RADIUS_M), MAX_VIEW_RADIUS_M)
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not (hit := self._hit_test(event.position())):
            return
        actor, handle = hit
        if event.button() == Qt.MouseButton.RightButton and isinstance(handle, int):
            self._update_path(remove_waypoint(actor.path, handle))
        elif event.button() == Qt.MouseButton.LeftButton:
            self._drag_state = handle, self.map_to_screen(get_handles(actor.path)[handle]) - event.position()
            self.actor_clicked.emit(actor.name)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_state and (actor := self._get_selected_actor()):
            handle, offset = self._drag_state
            self._update_path(drag_handle(actor.path, handle, self._map_to_ground(event.position() + offset)))
        else:
            self.setCursor(
                Qt.CursorShape.OpenHandCursor
                if self._hit_test(event.position())
                else Qt.CursorShape.ArrowCursor
            )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._drag_state = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (actor := self._get_selected_actor()) and actor.path.kind == "waypoints":
            self._update_path(insert_waypoint(actor.path, self._map_to_ground(event.position())))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._get_background())
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for actor in sorted(
                self._session.scenario.actors, key=lambda actor: actor.name == self.selected_actor_name
            ):
                self._draw_actor(painter, actor)
            if not self.isEnabled():
                painter.fillRect(self.rect(), _DISABLED_OVERLAY_COLOUR)

    def _get_selected_actor(self) -> Actor | None:
        return next(
            (actor for actor in self._session.scenario.actors if actor.name == self.selected_actor_name), None
        )

    def _update_path(self, changes: PathChanges) -> None:
        self._session.update_path(self.selected_actor_name, **changes)
        self.path_dragged.emit()
        self.update()

    def _get_transform(self) -> QTransform:
        zoom = min(self.width(), self.height()) / 2 / self._view_radius_m
        return QTransform(zoom, 0, 0, -zoom, self.width() / 2, self.height() / 2)

    def _map_to_ground(self, point: QPointF) -> MapPoint:
        position = self._get_transform().inverted()[0].map(point)
        return position.x(), position.y()

    def _get_required_radius(self, actor: Actor) -> float:
        bounds = _get_path_polygon(actor.path).boundingRect()
        return 1.12 * max(
            abs(bounds.top()), abs(bounds.bottom()), abs(bounds.left()) / 2, abs(bounds.right()) / 2
        )

    def _get_perch_offset(self, actor: Actor) -> QPointF:
        """Return the offset in metres from the requested to the actual perch position of `actor`.

        The offset is zero if `actor` does not perch.
        """
        actors, overview = self._session.scenario.actors, self._session.overview
        if self._perch_offset_cache[0] != (actors, overview):
            offsets = compute_perch_offsets(actors, overview.perches if overview else NO_PERCHES)
            self._perch_offset_cache = (
                (actors, overview),
                {name: QPointF(*offset[:2]) for name, offset in offsets.items()},
            )
        return self._perch_offset_cache[1].get(actor.name, QPointF())

    def _get_screen_polygon(self, actor: Actor) -> QPolygonF:
        return self._get_transform().map(
            _get_path_polygon(actor.path).translated(self._get_perch_offset(actor))
        )

    def _hit_test(self, point: QPointF) -> tuple[Actor, Handle] | None:
        """Return the (actor, handle) at the screen position `point`, or None if no path is there.

        The handles of the selected actor's path take priority. If `point` is elsewhere on any path, return
        the first handle of that path.
        """
        if selected_actor := self._get_selected_actor():
            distances = {
                handle: (self.map_to_screen(position) - point).manhattanLength()
                for handle, position in get_handles(selected_actor.path).items()
            }
            if distances[nearest_handle := min(distances, key=distances.__getitem__)] <= 1.5 * HIT_RADIUS_PX:
                return selected_actor, nearest_handle
        stroker = QPainterPathStroker(
            QPen(Qt.GlobalColor.black, 2 * HIT_RADIUS_PX, c=Qt.PenCapStyle.RoundCap)
        )
        for actor in sorted(
            self._session.scenario.actors, key=lambda actor: actor.name != self.selected_actor_name
        ):
            (painter_path := QPainterPath()).addPolygon(polygon := self._get_screen_polygon(actor))
            if (
                stroker.createStroke(painter_path).contains(point)
                or (polygon.at(0) - point).manhattanLength() < HIT_RADIUS_PX
            ):
                return actor, next(iter(get_handles(actor.path)))
        return None

    def _draw_actor(self, painter: QPainter, actor: Actor) -> None:
        colour = QColor(
            get_class_colour(CLASS_IDS[actor.actor_class]) if actor.kind != "distractor" else "white"
        )
        is_selected = actor.name == self.selected_actor_name
        line_colour = QColor(colour)
        line_colour.setAlpha(255 if is_selected else 150)
        painter.setPen(
            QPen(
                line_colour,
                2 if is_selected else 1,
                Qt.PenStyle.DashLine if actor.members else Qt.PenStyle.SolidLine,
            )
        )
        painter.drawPolyline(self._get_screen_polygon(actor))
        painter.setPen(QPen(Qt.GlobalColor.black, 1))
        painter.setBrush(Qt.GlobalColor.white)
        for position in get_handles(actor.path).values() if is_selected else ():
            painter.drawRect(QRectF(-4, -4, 8, 8).translated(self.map_to_screen(position)))
        east_m, north_m, altitude_m = actor.path.get_position(self._session.time_s)
        screen_position = self._get_transform().map(QPointF(east_m, north_m) + self._get_perch_offset(actor))
        radius = 6 if actor.members else 4
        painter.setBrush(colour)
        painter.drawEllipse(screen_position, radius, radius)
        if is_selected:
            caption = actor.name if actor.path.kind == "perch" else f"{actor.name}, {altitude_m:.0f} m up"
            draw_caption(painter, screen_position + QPointF(8, 6), caption, colour)

    def _get_background(self) -> QPixmap:
        rig = self._session.scenario.rig
        overview = self._session.overview
        pixel_ratio = self.devicePixelRatioF()
        cache_key = rig.cameras, rig.fov_deg, overview, self._view_radius_m, self.size(), pixel_ratio
        if not self._background_cache or self._background_cache[0] != cache_key:
            pixmap = QPixmap(self.size() * pixel_ratio)
            pixmap.setDevicePixelRatio(pixel_ratio)
            pixmap.fill(BACKGROUND_COLOUR)
            with QPainter(pixmap) as painter:
                painter.setFont(self.font())
                painter.setRenderHints(
                    QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
                )
                if overview:
                    painter.drawImage(self._get_centred_square(overview.radius_m), to_qimage(overview.pixels))
                self._draw_guides(painter)
            self._background_cache = cache_key, pixmap
        return self._background_cache[1]

    def _get_centred_square(self, radius_m: float) -> QRectF:
        return self._get_transform().mapRect(QRectF(-radius_m, -radius_m, 2 * radius_m, 2 * radius_m))

    def _draw_guides(self, painter: QPainter) -> None:
        rig, centre = self._session.scenario.rig, self.map_to_screen((0, 0))
        ring_spacing_m = next(
            spacing_m
            for spacing_m in (5, 10, 25, 50, 100, 250, 500, 1000, 2500)
            if spacing_m > self._view_radius_m / 2.5
        )
        for camera in range(rig.cameras):
            bearing_deg = rig.get_bearing_deg(camera)
            painter.setPen(QPen(_GUIDE_COLOUR, 1))
            painter.setBrush(QColor(255, 255, 255, 22 * (camera % 2)))
            painter.drawPie(
                self._get_centred_square(12 * self._view_radius_m),
                round(16 * (90 - bearing_deg - rig.fov_deg / 2)),
                round(16 * rig.fov_deg),
            )
            east_m, north_m = math.sin(math.radians(bearing_deg)), math.cos(math.radians(bearing_deg))
            label_distance = min(
                (centre.x() - 26) / max(abs(east_m), 1e-6), (centre.y() - 12) / max(abs(north_m), 1e-6)
            )
            painter.setPen(Qt.GlobalColor.white)
            label_rect = QRectF(-30, -10, 60, 20).translated(
                centre + QPointF(label_distance * east_m, -label_distance * north_m)
            )
            painter.drawText(label_rect, Qt.AlignmentFlag.AlignCenter, f"cam{camera}")
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for distance_m in range(ring_spacing_m, 5 * ring_spacing_m, ring_spacing_m):
            painter.setPen(QPen(_GUIDE_COLOUR, 1, Qt.PenStyle.DotLine))
            painter.drawEllipse(self._get_centred_square(distance_m))
            painter.setPen(QColor(255, 255, 255, 190))
            if (label_position := self.map_to_screen((-distance_m, 0))).x() >= 0:
                painter.drawText(label_position + QPointF(3, -4), f"{distance_m} m")
        painter.setBrush(Qt.GlobalColor.white)
        painter.drawEllipse(centre, 3, 3)


@lru_cache(maxsize=128)
def _get_path_polygon(path: FlightPath) -> QPolygonF:
    return QPolygonF([QPointF(east_m, north_m) for east_m, north_m, _ in path.sample_points(0)])
