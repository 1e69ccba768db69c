"""Square crops around boxes, and paging through them."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import JpegImagePlugin

from studio.dataset.boxes import box_centre, box_max_side
from studio.dataset.database.id_queries import IdArray, create_empty_ids
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.media.images import ImageArray, read_image
from studio.dataset.records import Box, Corners, Image, Proposal
from studio.review.editor import Editor
from studio.review.geometry import is_same_object

CROP_SCALE, MIN_CROP_PX = 1.5, 14
_BASELINE_FRAME, _SCAN = 0xC0, 0xDA
_SMOOTHED_ROWS = 16  # chroma upsampling reads the rows below

Square = tuple[int, int, int]  # left, top and side


@dataclass(frozen=True)
class Tile:
    image: Image
    box: Box
    is_deleted: bool = False

    @property
    def is_accepted(self) -> bool:
        return self.box.checked or (self.image.status == "accepted" and not isinstance(self.box, Proposal))


def get_crop_square(corners: Corners) -> Square:
    side, centre = round(max(CROP_SCALE * box_max_side(corners), MIN_CROP_PX)), box_centre(corners)
    return round(centre.real - side / 2), round(centre.imag - side / 2), side


def read_crops(path: Path, squares: Sequence[Square]) -> list[ImageArray]:
    """Return a crop for each of `squares` from the image at `path`. Areas outside the image are black."""
    with suppress(OSError, SyntaxError):  # Pillow's errors; reading the whole file will name the cause
        if top_image := _open_jpeg_top(path, max(y + side for _, y, side in squares) + _SMOOTHED_ROWS):
            crops = (top_image.crop((x, y, x + side, y + side)).convert("RGB") for x, y, side in squares)
            return [np.ascontiguousarray(np.asarray(crop)[..., ::-1]) for crop in crops]
    pixels = read_image(path)
    return [crop_square(pixels, square) for square in squares]


def crop_square(pixels: ImageArray, square: Square) -> ImageArray:
    x, y, side = square
    crop, visible_pixels = (
        np.zeros((side, side, 3), np.uint8),
        pixels[max(y, 0) : y + side, max(x, 0) : x + side],
    )
    crop[max(-y, 0) :, max(-x, 0) :][: visible_pixels.shape[0], : visible_pixels.shape[1]] = visible_pixels
    return crop


def _open_jpeg_top(path: Path, row_count: int) -> JpegImagePlugin.JpegImageFile | None:
    """Open the JPEG at `path` with its height limited to `row_count`, so that lower rows are not decoded.

    Return None if the file is not a baseline JPEG.
    """
    content, position = bytearray(path.read_bytes()), 2
    while len(header := content[position : position + 7]) == 7 and header[0] == 0xFF and header[1] != _SCAN:
        if header[1] == _BASELINE_FRAME:
            content[position + 5 : position + 7] = min(row_count, int.from_bytes(header[5:])).to_bytes(2)
            return JpegImagePlugin.JpegImageFile(io.BytesIO(content))
        position += 2 + int.from_bytes(header[2:4])
    return None


class CropPager:
    """Pages through a list of box ids as tiles. Edits never reorder tiles: a deleted box keeps its tile."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.box_ids = create_empty_ids()
        self.start_index, self.page_size = 0, 100
        self._tiles_by_id: dict[int, Tile] = {}

    def reset(self, box_ids: IdArray, box_id: int | None = None) -> None:
        self.box_ids, self.start_index = box_ids, 0
        if box_id:
            self.go_to_box(box_id)

    def update(self, box_ids: IdArray) -> None:
        """Append the ids in `box_ids`, a newer result of the same selection, that are not listed yet."""
        self.box_ids = np.concatenate([self.box_ids, box_ids[~np.isin(box_ids, self.box_ids)]])

    def go_to(self, start_index: int) -> None:
        if start_index < len(self.box_ids):
            self.start_index = max(start_index, 0)

    def go_to_box(self, box_id: int) -> None:
        matches = np.flatnonzero(self.box_ids == box_id)
        if len(matches) and not self.start_index <= matches[0] < self.start_index + self.page_size:
            self.start_index = int(matches[0])

    def load_tiles(self) -> list[Tile]:
        box_ids = self.box_ids[self.start_index : self.start_index + self.page_size].tolist()
        existing_tiles = self._read_tiles(box_ids)
        self._tiles_by_id = {
            box_id: existing_tiles.get(box_id) or self._find_replacement_tile(self._tiles_by_id[box_id])
            for box_id in box_ids
            if box_id in existing_tiles or box_id in self._tiles_by_id
        }
        return list(self._tiles_by_id.values())

    def accept_page(self, editor: Editor, tiles: Sequence[Tile]) -> str | None:
        """Accept the boxes of `tiles`, except deleted and unsure ones, and go to the next page.

        Return a status message on the last page, and None otherwise.
        """
        editor.accept([tile.box.id for tile in tiles if not (tile.is_deleted or tile.box.unsure)])
        if self.start_index + self.page_size >= len(self.box_ids):
            return "That was the last page."
        self.go_to(self.start_index + self.page_size)
        return None

    def load_next_tiles(self) -> list[Tile]:
        return list(
            self._read_tiles(
                self.box_ids[self.start_index + self.page_size :][: self.page_size].tolist()
            ).values()
        )

    def _find_replacement_tile(self, tile: Tile) -> Tile:
        """Return the tile to show in place of `tile`, whose box no longer exists.

        If the box was a proposal that became a label, the result shows that label. Otherwise it is marked as
        deleted.
        """
        labels = self.project.boxes(tile.image.id) if tile.box.origin in ("model", "interpolation") else []
        label = next((box for box in labels if box.corners == tile.box.corners), None)
        if label is None and isinstance(tile.box, InterpolatedProposal):  # moving it made it a label
            label = next(
                (box for box in labels if box.origin == "person" and is_same_object(box, tile.box)), None
            )
        return Tile(tile.image, label or tile.box, is_deleted=label is None)

    def _read_tiles(self, box_ids: list[int]) -> dict[int, Tile]:
        with self.project.read_transaction():
            matches = self.project.find_boxes(box_ids)
            images = {
                image.id: image
                for image in self.project.list_images_by_id([image_id for image_id, _ in matches.values()])
            }
        return {box_id: Tile(images[image_id], box) for box_id, (image_id, box) in matches.items()}
