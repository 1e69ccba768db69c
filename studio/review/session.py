"""The state of one annotator's review: the current image, its boxes, and what is selected."""

from studio.dataset.database.project import Project
from studio.dataset.database.review import find_adjacent_ids, find_range_ids
from studio.dataset.records import Box, Image
from studio.review.cursor import MAX_SCAN_IMAGES, ImageCursor
from studio.review.editor import Editor, needs_review
from studio.review.label_issues.findings import Finding, read_image_issues
from studio.review.tracks import load_timeline

StatusMessage = str | None  # what a command reports in the status bar, such as why it did nothing
_FOLLOW_RADIUS = 3  # frames that are linked to follow the selected box to another image


class ReviewSession:
    """The current image, boxes and findings of one annotator's review.

    `reload` sets `image`, `boxes` (including proposals), `box` (the selected one) and `findings`. `finding`
    is the active one of the open `findings`. It stays active while its box is corrected, so that the
    selection does not move to another box in the middle of an edit.

    A frame range runs from `range_anchor` to `image`. As in a text editor, going elsewhere deselects it.
    """

    def __init__(self, project: Project, author: str | None = None) -> None:
        self.project, self.cursor, self.editor = project, ImageCursor(project), Editor(project, author)
        self.image: Image | None = None
        self.boxes: list[Box] = []
        self.box: Box | None = None
        self.box_id: int | None = None
        self.grid_selection: list[Box] | None = None  # replaces `box` while the crop grid is shown
        self.drawing_class = 0
        self.follows_track = False  # whether a change of image selects the next box of the same track
        self.findings: list[Finding] = []
        self.finding: Finding | None = None
        self.range_anchor: Image | None = None
        self._range_end_id: int | None = None
        self.marked_box_ids: set[int] = set()  # a box of each track that is marked for merging

    @property
    def selected_boxes(self) -> list[Box]:
        return self.grid_selection if self.grid_selection is not None else [self.box] if self.box else []

    def require_image(self) -> Image:
        assert self.image, "commands are disabled without an image"
        return self.image

    def require_box(self) -> Box:
        assert self.box, "commands are disabled without a selected box"
        return self.box

    def reload(self, with_findings: bool = False) -> None:
        previous_id, previous_sequence_id = (self.image.id, self.image.sequence_id) if self.image else (0, 0)
        with self.project.read_transaction():
            self.image = image = self.cursor.read_image()
            self.boxes = self._read_boxes(image.id) if image else []
            issues = read_image_issues(self.project, image.id) if image and with_findings else None
        if not image or image.id != self._range_end_id or (self.range_anchor or image).id == image.id:
            self.range_anchor = None
        if not image or image.sequence_id != previous_sequence_id:
            self.marked_box_ids = set()
        findings = issues.findings if issues else []
        self.findings = [finding for finding in findings if finding.is_open(self.boxes)]
        if not issues or issues.image_id != previous_id:
            self.finding = None
        if self.findings and not self.finding:
            self.activate_finding(self.findings[0])
        self.box = next((box for box in self.boxes if box.id == self.box_id), None)

    def copy_selection(self, source: "ReviewSession") -> None:
        """Take the image, box, range and marks of `source`, which may belong to another thread's project."""
        if not len(self.cursor.image_ids):
            self.cursor.image_ids = source.cursor.image_ids
        if source.cursor.image_id is not None:
            self.cursor.go_to_image(source.cursor.image_id)
        self.image, self.boxes = source.image, source.boxes
        self.box, self.box_id, self.finding = source.box, source.box_id, source.finding
        self.range_anchor, self._range_end_id = source.range_anchor, source._range_end_id
        self.marked_box_ids = set(source.marked_box_ids)

    def is_clip_longer_than(self, frame_count: int) -> bool:
        image = self.require_image()
        limits = frame_count, -frame_count
        return sum(len(find_adjacent_ids(self.project, image, limit)) for limit in limits) >= frame_count

    def activate_finding(self, finding: Finding) -> None:
        self.finding, self.box_id = finding, finding.box_id

    def select_box(self, box_id: int | None) -> None:
        self.box_id = box_id

    def open_image(self, image_id: int, box_id: int | None = None) -> None:
        """Go to `image_id`, even if it is outside the selection, and select the box `box_id`."""
        self.cursor.go_to_image(image_id)
        self.box_id = box_id

    def go_to(self, position: int) -> None:
        self.cursor.go_to(position)
        self.box_id = self._find_next_box_id() if self.follows_track else None

    def go_to_frame(self, image_id: int, track_name: str | None = None) -> None:
        """Go to the frame `image_id`, and select its box of the selected track, or else of `track_name`."""
        self.cursor.go_to_image(image_id)
        self.box_id = self._find_next_box_id(track_name)

    def extend_range(self, image_id: int) -> None:
        """Go to the frame `image_id`, and select the frames from the anchor, or the current one, to it."""
        self.range_anchor, self._range_end_id = self.range_anchor or self.require_image(), image_id
        self.go_to_frame(image_id)

    def list_range_ids(self) -> list[int]:
        """Return the image ids of the frame range, or an empty list if none is selected."""
        return (
            find_range_ids(self.project, self.range_anchor, self.require_image()) if self.range_anchor else []
        )

    def clear_selection(self) -> None:
        self.box_id, self.range_anchor, self.marked_box_ids = None, None, set()

    def _find_next_box_id(self, track_name: str | None = None) -> int | None:
        """Return the id of the box at the cursor that continues the track of `self.box` or `track_name`."""
        image, new_image = self.image, self.cursor.read_image()
        if not image or not new_image or image.sequence_id != new_image.sequence_id:
            return None
        if track_name := self.box.track if self.box else track_name:
            return next((box.id for box in self._read_boxes(new_image.id) if box.track == track_name), None)
        if self.box:
            timeline = load_timeline(self.project, image, _FOLLOW_RADIUS)
            for index, box in timeline.get_track(self.box.id).items():
                if timeline.frames[index].image_id == new_image.id:
                    return box.id
        return None

    def move_by(self, image_count: int) -> None:
        self.go_to(self.cursor.position + image_count)

    def go_to_name_or_number(self, text: str) -> StatusMessage:
        """Go to the image that `text` identifies.

        `text` is a 1-based position in the selection; any other text is searched for in the file names.
        Return a status message if no image matches, and None otherwise.
        """
        number = text.strip().replace(",", "")
        if number.isdecimal() and number[0] != "0" and int(number) <= len(self.cursor.image_ids):
            position: int | None = int(number) - 1
        elif (position := self.cursor.find_by_name(text.strip())) is None:
            return f"No selected image has '{text}' in its name."
        self.go_to(position or 0)
        return None

    def cycle_boxes(self, direction: int) -> None:
        """Select the current image's next box in `direction` (1 or -1), wrapping around."""
        if boxes := self._list_following_boxes(direction) or self.boxes[::direction]:
            self.box_id = boxes[0].id

    def go_to_next_box(self, direction: int) -> StatusMessage:
        """Select the next box in `direction` (1 or -1) that needs review, changing image if necessary.

        Return a status message if no such box was found, and None otherwise.
        """
        if not (boxes := [*filter(needs_review, self._list_following_boxes(direction))]):
            if (position := self.cursor.find_next_with_boxes(direction)) is None:
                return self._skip_empty_images(direction)
            self.cursor.go_to(position)
            image_id = int(self.cursor.image_ids[position])
            boxes = [*filter(needs_review, self._read_boxes(image_id)[::direction])]
        self.box_id = boxes[0].id if boxes else None
        return None

    def _read_boxes(self, image_id: int) -> list[Box]:
        return [*self.project.boxes(image_id), *self.project.list_proposals(image_id)]

    def _list_following_boxes(self, direction: int) -> list[Box]:
        """Return the boxes that follow `self.box_id` in `direction`, even if that box was just deleted.

        Proposals sort after labels.
        """
        boxes = self.boxes[::direction]
        if self.box_id is None:
            return boxes
        sort_key = self.box_id < 0, abs(self.box_id)
        is_following = sort_key.__lt__ if direction > 0 else sort_key.__gt__
        return [box for box in boxes if is_following((box.id < 0, abs(box.id)))]

    def _skip_empty_images(self, direction: int) -> StatusMessage:
        if not 0 <= self.cursor.position + direction * MAX_SCAN_IMAGES < len(self.cursor.image_ids):
            return "There are no more boxes."
        self.move_by(direction * MAX_SCAN_IMAGES)
        return f"Passed {MAX_SCAN_IMAGES:,} images with no box."
