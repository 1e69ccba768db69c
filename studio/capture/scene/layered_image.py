"""A layered image representation, which lets the static background be processed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray


class Rect(NamedTuple):
    """An integer pixel rectangle. `x2` and `y2` are exclusive."""

    x1: int
    y1: int
    x2: int
    y2: int

    @property
    def width(self) -> int:
        return self.x2 - self.x1

    @property
    def height(self) -> int:
        return self.y2 - self.y1

    @property
    def is_empty(self) -> bool:
        return self.x2 <= self.x1 or self.y2 <= self.y1

    def expand(self, margin: int) -> "Rect":
        return Rect(self.x1 - margin, self.y1 - margin, self.x2 + margin, self.y2 + margin)

    def intersect(self, other: "Rect") -> "Rect":
        return Rect(
            max(self.x1, other.x1), max(self.y1, other.y1), min(self.x2, other.x2), min(self.y2, other.y2)
        )

    def to_slices(self, origin: "Rect | None" = None) -> tuple[slice, slice]:
        """Return row and column slices into an array that covers `origin`, by default the full image."""
        x, y = (origin.x1, origin.y1) if origin else (0, 0)
        return slice(self.y1 - y, self.y2 - y), slice(self.x1 - x, self.x2 - x)


@dataclass(frozen=True)
class ImagePatch:
    rect: Rect
    pixels: ImageArray


@dataclass(frozen=True)
class PrecipitationLayer:
    """Defocused snow and rain near the lens, as sparse pixels of one `colour`."""

    indices: NDArray[np.intp]  # row × width + column
    opacity: NDArray[np.float32]
    colour: ImageArray

    def crop(self, region: Rect, image_width: int) -> "PrecipitationLayer":
        """Return a layer with only the pixels inside `region`, whose indices are relative to `region`."""
        row_range_indices = np.flatnonzero(
            (self.indices >= region.y1 * image_width) & (self.indices < region.y2 * image_width)
        )
        rows, columns = np.divmod(self.indices[row_range_indices], image_width)
        inside_mask = (columns >= region.x1) & (columns < region.x2)
        indices = (rows[inside_mask] - region.y1) * region.width + columns[inside_mask] - region.x1
        return PrecipitationLayer(indices, self.opacity[row_range_indices[inside_mask]], self.colour)


@dataclass(frozen=True)
class LayeredImage:
    """A `base` image with `patches` drawn over it. Caches compare `base` by identity."""

    base: ImageArray
    patches: Sequence[ImagePatch] = ()
    precipitation: Callable[[], PrecipitationLayer] | None = None  # lazy, since many views are rejected

    @property
    def rect(self) -> Rect:
        return Rect(0, 0, self.base.shape[1], self.base.shape[0])

    def crop(self, rect: Rect) -> ImageArray:
        """Return a copy of the pixels of `base` inside `rect`, with `patches` drawn over them."""
        pixels = self.base[rect.to_slices()].copy()
        for patch in self.patches:
            if not (intersection := patch.rect.intersect(rect)).is_empty:
                pixels[intersection.to_slices(rect)] = patch.pixels[intersection.to_slices(patch.rect)]
        return pixels
