"""A grid of whole images with their boxes and review status. It does not write to the database."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRect, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QTransform

from studio.dataset.database.project import Project
from studio.dataset.records import Box, Image, get_class_colour
from studio.review.navigator import Navigator
from studio.ui.painting import BACKGROUND_COLOUR, TEXT_COLOUR, get_pen_style, to_qrect
from studio.ui.review.views.grid import TileGrid
from studio.ui.review.views.image_cache import Tone
from studio.ui.review.views.overlays import STATUS_COLOURS
from studio.ui.review.views.thumbnails import ThumbnailKey

MIN_OUTLINE_SIZE = QSizeF(8, 8)  # a distant target is smaller than a pixel of its thumbnail
_STATUS_MARKS = {"accepted": "✓ ", "rejected": "✕ "}


@dataclass(frozen=True)
class ImageTile:
    image: Image
    boxes: Sequence[Box]


class ImageGrid(TileGrid[ImageTile]):
    """Shows the page of the navigator's images that contains the current one, and changes that image."""

    ASPECT_RATIO = 1.55

    def __init__(self, project: Project, navigator: Navigator) -> None:
        super().__init__("Thumbnails", min_tile_count=24)
        self._project, self._navigator = project, navigator

    def show_current_page(self, tone: Tone) -> None:
        cursor, page_size = self._navigator.cursor, self.page_size
        self._navigator.thumbnail_page_size = page_size
        start_index = cursor.position // page_size * page_size
        tiles = self._read_page(start_index) if self._navigator.is_listed else []
        self.show_tiles(tiles, tone, lambda: self._read_page(start_index + page_size))
        index = next((index for index, tile in enumerate(tiles) if tile.image.id == cursor.image_id), None)
        if index is not None and index != self.cursor_index:
            self.selected_indices, self.cursor_index, self._anchor = {index}, index, index

    def get_selected_image_ids(self) -> list[int]:
        return [tile.image.id for tile in self.get_selected_tiles()]

    def _read_page(self, start_index: int) -> list[ImageTile]:
        project, image_ids = (
            self._project,
            self._navigator.cursor.image_ids[start_index:][: self.page_size].tolist(),
        )
        with project.read_transaction():
            images = {image.id: image for image in project.list_images_by_id(image_ids)}
            labels = project.get_boxes_by_image(images)
            return [
                ImageTile(images[image_id], [*labels[image_id], *project.list_proposals(image_id)])
                for image_id in image_ids
                if image_id in images
            ]

    def _get_thumbnail_key(self, tile: ImageTile) -> ThumbnailKey:
        return self._project.file_of(tile.image), None

    def _draw_tile(self, painter: QPainter, cell: QRect, tile: ImageTile, key: ThumbnailKey) -> None:
        image, available_area = tile.image, cell.adjusted(0, 0, 0, -painter.fontMetrics().height())
        size = QSize(image.width, image.height).scaled(
            available_area.size(), Qt.AspectRatioMode.KeepAspectRatio
        )
        area = QRect(available_area.topLeft(), size)
        area.moveCenter(available_area.center())
        if self._draw_thumbnail(painter, area, key) and self.shows_outlines:
            scale = area.width() / image.width
            to_screen = QTransform(scale, 0, 0, scale, area.x(), area.y())
            for box in tile.boxes:
                _draw_outline(painter, box, to_screen.mapRect(to_qrect(box.corners)))
        if image.status == "rejected":
            painter.fillRect(area, QColor(0, 0, 0, 150))

    def _draw_caption(self, painter: QPainter, cell: QRect, tile: ImageTile) -> None:
        metrics, status = painter.fontMetrics(), tile.image.status
        rect = cell.adjusted(0, cell.height() - metrics.height(), 0, 0)
        painter.fillRect(rect, QColor(STATUS_COLOURS[status]).darker(400 if status == "unreviewed" else 220))
        painter.setPen(TEXT_COLOUR)
        text = _STATUS_MARKS.get(status, "") + tile.image.name.rpartition("/")[2]
        elided_text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, cell.width() - 10)
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, elided_text)


def _draw_outline(painter: QPainter, box: Box, rect: QRectF) -> None:
    outline = QRectF(QPointF(), (rect.size() + QSizeF(3, 3)).expandedTo(MIN_OUTLINE_SIZE))
    outline.moveCenter(rect.center())
    painter.setPen(QPen(BACKGROUND_COLOUR, 2))
    painter.drawRect(outline.toRect().adjusted(-1, -1, 1, 1))
    painter.setPen(QPen(QColor(get_class_colour(box.class_id)), 2, get_pen_style(box)))
    painter.drawRect(outline.toRect())
