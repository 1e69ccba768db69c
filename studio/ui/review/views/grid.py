"""Paged grids of thumbnails, selectable by mouse and keyboard. They do not write to the database."""

import math
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from PySide6.QtCore import QPoint, QRect, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from studio.dataset.database.project import Project
from studio.dataset.records import Image, Proposal, get_class_colour
from studio.review.crops import Tile, get_crop_square
from studio.ui.painting import BACKGROUND_COLOUR, TEXT_COLOUR, get_pen_style, to_qrect
from studio.ui.review.views.canvas import ARROW_DIRECTIONS
from studio.ui.review.views.image_cache import Tone
from studio.ui.review.views.overlays import STATUS_COLOURS, format_caption
from studio.ui.review.views.thumbnails import ThumbnailCache, ThumbnailKey
from studio.ui.widgets import Throttle

PAGE_SIZES = (12, 24, 50, 100, 200, 400)  # minimum tile counts
GAP_PX, CAPTION_PX = 2, 14
_REPAINT_MS = 60
_SELECTION_COLOUR = QColor("#3b9dff")


class _HasImage(Protocol):
    @property
    def image(self) -> Image: ...


TileT = TypeVar("TileT", bound=_HasImage)


class TileGrid(QWidget, Generic[TileT]):
    """The layout, selection and thumbnail loading of a page of tiles. A subclass draws each tile."""

    ASPECT_RATIO = 1.0  # of a cell, before its caption is added

    selected = Signal()
    opened = Signal()
    page_stepped = Signal(int)
    layout_changed = Signal()
    menu_requested = Signal(QPoint)

    def __init__(self, accessible_name: str, min_tile_count: int) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName(accessible_name)
        self.tiles: list[TileT] = []
        self.selected_indices: set[int] = set()  # positions on the page
        self.cursor_index: int | None = None
        self.min_tile_count, self.column_count, self.row_count, self.tile_px = min_tile_count, 1, 1, 1
        self.shows_outlines, self._tone = True, Tone()
        self._keys: list[ThumbnailKey] = []
        self._scaled_images: dict[ThumbnailKey, QImage] = {}
        self._unpainted: list[int] = []
        self._anchor, self._scrolled = 0, 0
        self._rubber_band: tuple[QPoint, set[int]] | None = None  # drag origin, prior selection
        self._next_page: Callable[[], list[TileT]] | None = None
        self.thumbnails = ThumbnailCache(self)
        self._repaint = Throttle(self, _REPAINT_MS, self._repaint_loaded)
        self.thumbnails.loaded.connect(self._handle_loaded)

    @property
    def page_size(self) -> int:
        return self.column_count * self.row_count

    @property
    def is_loaded(self) -> bool:
        """Return whether every tile of the page has been painted with its thumbnail."""
        return not self._unpainted

    @property
    def current_tile(self) -> TileT | None:
        return self.tiles[self.cursor_index] if self.cursor_index is not None else None

    def get_selected_tiles(self) -> list[TileT]:
        return [self.tiles[index] for index in sorted(self.selected_indices)]

    def get_loaded_tiles(self) -> list[TileT]:
        """Return the tiles whose image could be decoded."""
        tile_key_pairs = zip(self.tiles, self._keys, strict=True)
        return [tile for tile, key in tile_key_pairs if self.thumbnails.get(key) is not None]

    def show_tiles(self, tiles: list[TileT], tone: Tone, next_page: Callable[[], list[TileT]]) -> None:
        """Display `tiles` with `tone` applied.

        Once they have loaded, prefetch the tiles that `next_page` returns.
        """
        if [tile.image.id for tile in tiles] != [tile.image.id for tile in self.tiles]:
            self.selected_indices, self.cursor_index = set(), None
        keys = [self._get_thumbnail_key(tile) for tile in tiles]
        self._scaled_images = {
            key: self._scaled_images[key] for key in keys if key in self._scaled_images and tone == self._tone
        }
        self.tiles, self._tone = tiles, tone
        if keys != self._keys:
            self._keys, self._next_page, self._unpainted = keys, next_page, [*range(len(keys))]
            self.thumbnails.retain(keys)
        self.update()

    def select_tiles(self, indices: set[int], cursor_index: int | None) -> None:
        self.selected_indices, self.cursor_index = indices, cursor_index
        self.update()
        self.selected.emit()

    def select_all(self) -> None:
        self.select_tiles(set(range(len(self.tiles))), self.cursor_index)

    def step_zoom(self, zoom_in: bool) -> None:
        index = PAGE_SIZES.index(self.min_tile_count) + (-1 if zoom_in else 1)
        self.min_tile_count = PAGE_SIZES[min(max(index, 0), len(PAGE_SIZES) - 1)]
        self._update_layout()

    def get_cell_rect(self, index: int) -> QRect:
        """Return the rectangle of cell `index`, with up to `CAPTION_PX` of extra height for a caption."""
        row, column = divmod(index, self.column_count)
        height = self.height() // self.row_count
        max_height = round(self.tile_px / self.ASPECT_RATIO) + CAPTION_PX
        return QRect(column * self.tile_px, row * height, self.tile_px, min(height, max_height))

    def _handle_loaded(self) -> None:
        if all(self.thumbnails.is_loaded(self._keys[index]) for index in reversed(self._unpainted)):
            self._repaint_loaded()
        else:
            self._repaint.schedule()

    def _repaint_loaded(self) -> None:
        """Repaint only the newly loaded tiles: a full repaint slows decoding by a third."""
        for index in self._unpainted:
            if self.thumbnails.is_loaded(self._keys[index]):
                self.update(self.get_cell_rect(index))

    def _prefetch_next_page(self) -> None:
        if self.is_loaded and self._next_page and self.isVisible():
            next_page, self._next_page = self._next_page, None
            self.thumbnails.retain([*self._keys, *map(self._get_thumbnail_key, next_page())])

    def _update_layout(self) -> None:
        """Set `tile_px` to the largest size that fits `min_tile_count` tiles, and emit `layout_changed`."""
        height = round(self.height() * self.ASPECT_RATIO)
        side_px = max(math.isqrt(self.width() * height // self.min_tile_count), 8)
        while side_px > 8 and (self.width() // side_px) * (height // side_px) < self.min_tile_count:
            side_px -= 1
        self.tile_px = side_px
        self.column_count, self.row_count = max(self.width() // side_px, 1), max(height // side_px, 1)
        self._scaled_images = {}
        self.layout_changed.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._scrolled += event.angleDelta().y()
        if abs(self._scrolled) >= 120:  # a touchpad sends a notch in many parts
            is_scroll_up, self._scrolled = self._scrolled > 0, 0
            if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
                self.step_zoom(is_scroll_up)
            else:
                self.page_stepped.emit(-1 if is_scroll_up else 1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.select_tiles(set(), None)
        elif event.key() in ARROW_DIRECTIONS and self.tiles:
            dx, dy = ARROW_DIRECTIONS[Qt.Key(event.key())]
            index = 0 if self.cursor_index is None else self.cursor_index + dx + dy * self.column_count
            self._move_cursor(min(max(index, 0), len(self.tiles) - 1), event.modifiers())
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point, is_additive = (
            event.position().toPoint(),
            event.modifiers() & Qt.KeyboardModifier.ControlModifier,
        )
        if event.button() == Qt.MouseButton.RightButton:
            if not (hits := self._find_tiles_in(QRect(point, point))) <= self.selected_indices:
                self.select_tiles(hits, min(hits))
            self.menu_requested.emit(event.globalPosition().toPoint())
            return
        self._rubber_band = point, set(self.selected_indices) if is_additive else set()
        if hits := self._find_tiles_in(QRect(point, point)):
            self._move_cursor(min(hits), event.modifiers())
        elif not is_additive:
            self.select_tiles(set(), None)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._rubber_band:
            hits = self._find_tiles_in(QRect.span(self._rubber_band[0], event.position().toPoint()))
            if len(hits) > 1 and self._rubber_band[1] | hits != self.selected_indices:
                self.select_tiles(
                    self._rubber_band[1] | hits, min(hits) if self.cursor_index is None else self.cursor_index
                )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._rubber_band = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.modifiers() or self.current_tile is None:
            self.mousePressEvent(event)
        else:
            self.opened.emit()

    def _find_tiles_in(self, area: QRect) -> set[int]:
        return {index for index in range(len(self.tiles)) if self.get_cell_rect(index).intersects(area)}

    def _move_cursor(self, index: int, modifiers: Qt.KeyboardModifier) -> None:
        if modifiers & modifiers.ShiftModifier and self.cursor_index is not None:
            first_index, last_index = sorted((min(self._anchor, len(self.tiles) - 1), index))
            self.select_tiles(set(range(first_index, last_index + 1)), index)
        else:
            self._anchor = index
            self.select_tiles(
                self.selected_indices ^ {index} if modifiers & modifiers.ControlModifier else {index}, index
            )

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), BACKGROUND_COLOUR)
            font = painter.font()
            font.setPointSizeF(font.pointSizeF() * (0.8 if self.tile_px < 110 else 1))
            painter.setFont(font)
            for index, tile in enumerate(self.tiles):
                if not event.region().intersects(self.get_cell_rect(index)):
                    continue
                if index in self._unpainted and self.thumbnails.is_loaded(self._keys[index]):
                    self._unpainted.remove(index)
                area = self.get_cell_rect(index).adjusted(
                    GAP_PX // 2, GAP_PX // 2, -GAP_PX // 2, -GAP_PX // 2
                )
                self._draw_tile(painter, area, tile, self._keys[index])
                if index in self.selected_indices:
                    painter.setPen(QPen(_SELECTION_COLOUR, 4, j=Qt.PenJoinStyle.MiterJoin))
                    painter.drawRect(area.adjusted(1, 1, -1, -1))
                if index == self.cursor_index:
                    painter.setPen(QPen(QColor("white"), 1))
                    painter.drawRect(area.adjusted(3, 3, -4, -4))
                if self.shows_outlines:
                    self._draw_caption(painter, area, tile)
        if self.is_loaded and self._next_page:
            QTimer.singleShot(0, self, self._prefetch_next_page)

    def _get_thumbnail_key(self, tile: TileT) -> ThumbnailKey:
        raise NotImplementedError

    def _draw_tile(self, painter: QPainter, cell: QRect, tile: TileT, key: ThumbnailKey) -> None:
        raise NotImplementedError

    def _draw_caption(self, painter: QPainter, cell: QRect, tile: TileT) -> None:
        """Draw what must not be covered by the selection frame."""

    def _draw_thumbnail(self, painter: QPainter, area: QRect, key: ThumbnailKey) -> bool:
        """Draw the thumbnail `key` in `area` and return True, or draw a placeholder and return False."""
        if key not in self._scaled_images and (pixels := self.thumbnails.get(key)) is not None:
            self._scaled_images[key] = self._tone.render(pixels).scaled(
                area.size() * self.devicePixelRatioF(), mode=Qt.TransformationMode.SmoothTransformation
            )
        if qimage := self._scaled_images.get(key):
            painter.drawImage(area, qimage)
            return True
        painter.fillRect(area, BACKGROUND_COLOUR.lighter(170))
        painter.setPen(TEXT_COLOUR)
        text = "missing or\ndamaged" * self.thumbnails.is_loaded(key)
        painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)
        return False


class CropGrid(TileGrid[Tile]):
    """A grid of magnified box crops."""

    def __init__(self, project: Project, classes: dict[int, str]) -> None:
        super().__init__("Crops", min_tile_count=100)
        self._project, self._classes = project, classes

    def get_selected_tiles(self) -> list[Tile]:
        return [tile for tile in super().get_selected_tiles() if not tile.is_deleted]

    def _get_thumbnail_key(self, tile: Tile) -> ThumbnailKey:
        return self._project.file_of(tile.image), get_crop_square(tile.box.corners)

    def _draw_tile(self, painter: QPainter, cell: QRect, tile: Tile, key: ThumbnailKey) -> None:
        area, box = QRect(cell.x(), cell.y(), cell.width(), cell.width()), tile.box
        has_thumbnail = self._draw_thumbnail(painter, area, key)
        if tile.is_deleted:
            painter.fillRect(area, QColor(0, 0, 0, 190))
            painter.setPen(TEXT_COLOUR)
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, "deleted")
        elif self.shows_outlines and has_thumbnail:
            x, y, side_px = get_crop_square(box.corners)
            zoom, rect = area.width() / side_px, to_qrect(box.corners).translated(-x, -y)
            outline = QRectF(rect.topLeft() * zoom + area.topLeft(), rect.size() * zoom)
            pens = [QPen(BACKGROUND_COLOUR, 2)] if isinstance(box, Proposal) else []
            for pen in (
                *pens,
                QPen(QColor(get_class_colour(box.class_id)), 1 + len(pens), get_pen_style(box)),
            ):
                painter.setPen(pen)
                painter.drawRect(outline.adjusted(-1, -1, 0, 0))

    def _draw_caption(self, painter: QPainter, cell: QRect, tile: Tile) -> None:
        if tile.is_deleted:
            return
        background = cell.adjusted(0, cell.height() - painter.fontMetrics().height() + 2, 0, 0)
        text = format_caption(tile.box, self._classes).removesuffix(" ✓") + " ✓" * tile.is_accepted
        background.setWidth(min(painter.fontMetrics().horizontalAdvance(text) + 6, cell.width()))
        painter.fillRect(
            background,
            QColor(STATUS_COLOURS["accepted"]).darker(200) if tile.is_accepted else BACKGROUND_COLOUR,
        )
        painter.setPen(QColor(get_class_colour(tile.box.class_id)))
        painter.drawText(background, Qt.AlignmentFlag.AlignCenter, text)
