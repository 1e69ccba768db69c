"""The division of a view into the tiles that are stored as images."""

import math
from collections.abc import Sequence

import numpy as np

from studio.capture.footage.records import FootageView
from studio.capture.frozen_model import hash_values
from studio.capture.scene.layered_image import Rect
from studio.dataset.records import Image

TILE_WIDTH_PX, TILE_HEIGHT_PX = 640, 512
MACROBLOCK_PX = 16
_MAX_OVERSIZE = 1.2  # tiles grow by up to this factor, if that saves a row or a column


def list_tiles(view: FootageView) -> list[Rect]:
    """Return tiles that cover `view` without overlap. Their origins are on the codec's macroblock grid."""
    columns, rows = _divide_side(view.width, TILE_WIDTH_PX), _divide_side(view.height, TILE_HEIGHT_PX)
    return [Rect(x1, y1, x2, y2) for y1, y2 in rows for x1, x2 in columns]


def get_tile_key(view: FootageView, tile_index: int) -> str:
    """Return the `Image.background_key` of the images of a tile. Their `camera` is `tile_index`."""
    return hash_values(view.key, tile_index)


def find_tile(views: Sequence[FootageView], image: Image) -> tuple[FootageView, Rect] | None:
    """Return the view that `image` was captured from and its rectangle there, or None if not in `views`."""
    view = next((view for view in views if get_tile_key(view, image.camera) == image.background_key), None)
    return (view, list_tiles(view)[image.camera]) if view else None


def _divide_side(side_px: int, tile_side_px: int) -> list[tuple[int, int]]:
    count = math.ceil(side_px / (tile_side_px * _MAX_OVERSIZE))
    starts = [int(start) // MACROBLOCK_PX * MACROBLOCK_PX for start in np.arange(count) * side_px / count]
    return list(zip(starts, [*starts[1:], side_px], strict=True))
