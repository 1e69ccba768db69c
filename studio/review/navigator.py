"""The view mode, the selection and the position within it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

from studio.dataset.database.id_queries import (
    BoxOrder,
    IdArray,
    count_images_by_choice,
    query_box_ids,
    query_image_ids,
)
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection, list_choices
from studio.review.collaboration.conflicts import list_open_conflicts
from studio.review.crops import CropPager
from studio.review.label_issues.findings import MIN_LISTED_SCORE, query_ranked_image_ids
from studio.review.session import ReviewSession

Mode = Literal["images", "thumbnails", "crops", "label_issues"]


@dataclass(frozen=True)
class Location:
    """A view mode, selection and position. `box_id` is the first box on the current page of crops.

    `box_order` applies to crops, and `includes_low_scores` to label issues.
    """

    mode: Mode = "images"
    selection: Selection = field(default_factory=Selection)
    image_id: int | None = None
    box_id: int | None = None
    box_order: BoxOrder = field(default_factory=BoxOrder)
    includes_low_scores: bool = False

    def has_same_listing(self, other: Self) -> bool:
        """Return whether `other` differs from this location only in its position."""
        return replace(other, image_id=self.image_id, box_id=self.box_id) == self

    def query_ids(self, project: Project) -> IdArray:
        """Return the ids of the selected images, or boxes in crops mode. This is slow in a large project."""
        if self.mode == "crops":
            return query_box_ids(project, self.selection, self.box_order)
        if self.mode == "label_issues":
            min_score = 0 if self.includes_low_scores else MIN_LISTED_SCORE
            return query_ranked_image_ids(project, self.selection, min_score)
        return query_image_ids(project, self.selection)

    def to_json(self) -> str:
        return json.dumps(
            {
                "mode": self.mode,
                "selection": self.selection.to_dict(),
                "image_id": self.image_id,
                "box_id": self.box_id,
                "box_order": [self.box_order.measure, self.box_order.is_descending],
                "includes_low_scores": self.includes_low_scores,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse `text`, a result of `to_json`. Return the default location if it is empty or invalid."""
        try:
            stored_fields = json.loads(text)
            mode: Mode = stored_fields["mode"] if stored_fields["mode"] in get_args(Mode) else "images"
            return cls(
                mode,
                Selection.from_dict(stored_fields["selection"]),
                stored_fields["image_id"],
                stored_fields["box_id"],
                BoxOrder(*stored_fields.get("box_order", ())),
                bool(stored_fields.get("includes_low_scores")),
            )
        except (ValueError, TypeError, KeyError):
            return cls()


@dataclass(frozen=True)
class Overview:
    """Filter choices, image counts by status, and the open conflict count.

    The counts ignore the filters that an image stops matching when it is accepted: status and proposals.
    """

    choices: dict[str, list[str]]
    status_counts: dict[str, int]
    conflict_count: int

    @classmethod
    def load(cls, project: Project, selection: Selection, fields: Sequence[str]) -> Self:
        values = {name: list_choices(project.db, name) for name in fields}
        if selection.is_for_proposals:
            selection = selection.remove_box_filters()
        return cls(
            values, count_images_by_choice(project, selection, "statuses"), len(list_open_conflicts(project))
        )


class Navigator:
    """Tracks the view mode, selection and position of a review session.

    It calls `request_listing` when it needs the ids for `get_location()`, and the caller passes them to
    `apply_listing`. `is_listed` is true once the loaded ids belong to the current mode and selection.
    """

    def __init__(
        self, session: ReviewSession, start: Location, request_listing: Callable[[], object]
    ) -> None:
        self.session, self.cursor, self.pager = session, session.cursor, CropPager(session.project)
        self.is_listed, self.thumbnail_page_size = False, 1
        self._requested, self._request_listing = start, request_listing

    @property
    def mode(self) -> Mode:
        return self._requested.mode

    @property
    def selection(self) -> Selection:
        return self._requested.selection

    @property
    def is_crop_mode(self) -> bool:
        return self.mode == "crops"

    def get_location(self) -> Location:
        if not self.is_listed:
            return self._requested
        first_box_ids = self.pager.box_ids[self.pager.start_index :][:1].tolist() or [self._requested.box_id]
        return replace(self._requested, image_id=self.cursor.image_id, box_id=first_box_ids[0])

    def set_mode(self, mode: Mode) -> None:
        if mode != self.mode:
            location = replace(self.get_location(), mode=mode)
            self._request_location(replace(location, image_id=None) if mode == "label_issues" else location)

    def set_selection(self, selection: Selection) -> None:
        self._request_location(replace(self.get_location(), selection=selection, box_id=None))

    def set_box_order(self, box_order: BoxOrder) -> None:
        self._request_location(replace(self.get_location(), box_order=box_order, box_id=None))

    def include_low_scores(self, is_included: bool) -> None:
        self._request_location(replace(self.get_location(), includes_low_scores=is_included))

    def restart_label_issues(self) -> None:
        if self.mode == "label_issues":
            self._request_location(replace(self._requested, image_id=None))

    def open_image(self, image_id: int, box_id: int | None = None) -> None:
        """Switch to images mode and go to `image_id`, even if it is outside the selection."""
        self.set_mode("images")
        self._requested = replace(self._requested, image_id=image_id)
        self.session.open_image(image_id, box_id)

    def apply_listing(self, queried_location: Location, ids: IdArray) -> bool:
        """Load `ids`, the result of querying `queried_location`, into the cursor or the pager.

        Return True if they are the first result for the requested location, and False for a refresh. A result
        for another mode, selection or order is ignored, and returns False.
        """
        requested_location, is_new = self._requested, not self.is_listed
        if not queried_location.has_same_listing(requested_location):
            return False
        self.is_listed = True
        if not is_new:
            (self.pager if self.is_crop_mode else self.cursor).update(ids)
        elif self.is_crop_mode:
            self.pager.reset(ids, requested_location.box_id)
        else:
            self.cursor.reset(ids, requested_location.image_id)
            if self.mode == "label_issues" and self.cursor.image_id != requested_location.image_id:
                self.cursor.go_to(self.cursor.find_first_unreviewed() or 0)
        return is_new

    def move_by(self, offset: int) -> None:
        if self.is_crop_mode:
            self.pager.go_to(self.pager.start_index + offset * self.pager.page_size)
        else:
            self.session.move_by(offset * (self.thumbnail_page_size if self.mode == "thumbnails" else 1))

    def go_to(self, position: int) -> None:
        (self.pager if self.is_crop_mode else self.session).go_to(position)

    def go_to_last(self) -> None:
        pager = self.pager
        self.go_to(len(pager.box_ids) - pager.page_size if self.is_crop_mode else len(self.cursor.image_ids))

    def _request_location(self, location: Location) -> None:
        self._requested, self.is_listed = location, False
        self._request_listing()
