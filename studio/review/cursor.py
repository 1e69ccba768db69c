"""The current position in the list of selected images."""

from collections.abc import Callable

import numpy as np

from studio.dataset.database.id_queries import IdArray, create_empty_ids
from studio.dataset.database.project import Project
from studio.dataset.database.review import (
    find_first_unreviewed,
    find_first_with_boxes,
    query_image_ids_by_name,
)
from studio.dataset.records import Image

MAX_SCAN_IMAGES = 10_000  # per key press, so that the window stays responsive


class ImageCursor:
    """A position in a list of image ids. Moving it never changes a label."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.image_ids = create_empty_ids()
        self.position = 0
        self._direction = 1

    @property
    def image_id(self) -> int | None:
        return int(self.image_ids[self.position]) if len(self.image_ids) else None

    def read_image(self) -> Image | None:
        """Return the current image, or None if the list is empty or the image has been removed."""
        return None if self.image_id is None else self.project.find_image(self.image_id)

    def reset(self, image_ids: IdArray, image_id: int | None = None) -> None:
        """Replace the id list with `image_ids` and go to `image_id`, or to the first image if not listed."""
        self.image_ids = image_ids
        self.position = self._find_position(image_id) or 0

    def update(self, image_ids: IdArray) -> None:
        """Replace the id list with `image_ids`, a newer result of the same selection.

        The cursor stays on the current image, which stays listed even if an edit has removed it from the
        selection.
        """
        current_image, preceding_ids = self.read_image(), self.image_ids[: self.position]
        self.image_ids = image_ids
        preceding_indices = np.flatnonzero(np.isin(image_ids, preceding_ids))
        self.position = int(preceding_indices[-1]) + 1 if len(preceding_indices) else 0
        if current_image:
            self.go_to_image(current_image.id)
        else:
            self.go_to(self.position)

    def go_to(self, position: int) -> None:
        self._direction = -1 if position < self.position else 1
        self.position = max(0, min(position, len(self.image_ids) - 1))

    def go_to_image(self, image_id: int) -> None:
        """Go to `image_id`, inserting it into the list if it is outside the selection."""
        if (position := self._find_position(image_id)) is None:
            self.image_ids = np.insert(self.image_ids, self.position, image_id)
        else:
            self.position = position

    def find_by_name(self, name: str) -> int | None:
        """Return the position of the next image whose name contains `name`, wrapping around, or None."""
        matches = np.flatnonzero(np.isin(self.image_ids, query_image_ids_by_name(self.project, name)))
        return (
            int(matches[np.searchsorted(matches, self.position, "right") % len(matches)])
            if len(matches)
            else None
        )

    def find_next_with_boxes(self, direction: int) -> int | None:
        """Return the position of the nearest image in `direction` (1 or -1) with a box to review, or None."""
        return self._find_first(find_first_with_boxes, self.position + direction, direction)

    def find_first_unreviewed(self) -> int | None:
        return self._find_first(find_first_unreviewed, 0, 1)

    def read_neighbours(self) -> list[Image]:
        """Return the images to prefetch: two in the direction of the last move, and one in the other."""
        positions = (self.position + self._direction * offset for offset in (1, 2, -1))
        images = (
            self.project.find_image(int(self.image_ids[position]))
            for position in positions
            if 0 <= position < len(self.image_ids)
        )
        return [image for image in images if image]

    def _find_first(
        self, find_index: Callable[[Project, list[int]], int | None], start: int, direction: int
    ) -> int | None:
        image_ids = self.image_ids[start::direction][:MAX_SCAN_IMAGES].tolist() if start >= 0 else []
        offset = find_index(self.project, image_ids)
        return None if offset is None else start + direction * offset

    def _find_position(self, image_id: int | None) -> int | None:
        matches = np.flatnonzero(self.image_ids == (image_id or 0))
        return int(matches[0]) if len(matches) else None
