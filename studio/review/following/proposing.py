"""Following a label through its clip, and storing the result as proposals."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, takewhile, tee

from studio.dataset.boxes import box_iou
from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.database.review import generate_track_names
from studio.dataset.media.images import ImageArray, read_image
from studio.dataset.records import Box, Corners, Image, Proposal
from studio.errors import StudioError
from studio.jobs import Job
from studio.review.changes import Change
from studio.review.clips import iterate_frames, read_frame
from studio.review.editor import Editor
from studio.review.following.follower import follow_box
from studio.review.geometry import clip_to_image
from studio.review.proposals import is_duplicate
from studio.review.track_edits import build_renames, load_track_boxes

REFERENCE_OFFSETS_S = (0.3, 0.6, 1.3, 2.6, 5, 10)
MIN_AGREEMENT_IOU = 0.7  # an accepted box that agrees this well with the new position is left as it is


@dataclass(frozen=True)
class FollowReport:
    """`lost_directions` has 1 if the target was lost going forwards, and -1 if going backwards."""

    proposal_count: int
    lost_directions: tuple[int, ...]

    @property
    def summary(self) -> str:
        names = " and ".join(
            "forwards" if direction > 0 else "backwards" for direction in self.lost_directions
        )
        loss = f" The target was lost going {names}; draw or correct it there, and follow it again." * bool(
            names
        )
        return f"Frames followed: {self.proposal_count:,}.{loss}"


@dataclass
class _Path:
    """The positions that were found in `direction`, nearest first, and the box at which they end, if any."""

    direction: int
    positions: list[tuple[Image, Corners]] = field(default_factory=list)
    obstacle: tuple[Image, Box] | None = None
    is_lost: bool = False


def follow_label(editor: Editor, box_id: int, job: Job | None = None) -> FollowReport:
    """Follow the label `box_id` forwards and backwards, and propose its boxes as one undo step.

    Following ends where the target is lost or already has a box. A track that it runs into is joined. If
    `job` is stopped, the frames so far are kept.
    """
    following = _Following(editor, box_id, job or Job())
    paths = following.find_paths()
    with editor.project.transaction():
        proposal_count = following.store_paths(paths)
    return FollowReport(proposal_count, tuple(path.direction for path in paths if path.is_lost))


class _Following:
    def __init__(self, editor: Editor, box_id: int, job: Job) -> None:
        self._editor, self._project, self._job = editor, editor.project, job
        self._project.require_writable()
        image_id, self._box = editor.get_box(box_id)
        if isinstance(self._box, Proposal):
            raise StudioError("A proposal cannot be followed. Accept or adjust it first.")
        self._image = self._project.get_image(image_id)
        self._members = load_track_boxes(self._project, self._image, self._box)
        self._member_ids = {box.id for _, box in self._members}
        self._followed_count = 0

    def find_paths(self) -> list[_Path]:
        pixels = read_image(self._project.file_of(self._image))
        references = [frame for direction in (1, -1) for frame in self._read_references(direction)]
        return [self._find_path(pixels, references, direction) for direction in (1, -1)]

    def _find_path(self, pixels: ImageArray, references: list[ImageArray], direction: int) -> _Path:
        path = _Path(direction)
        inputs, outputs = tee(self._iterate_frames(direction))
        frames = ((interval_s, read_frame(self._project, image)) for interval_s, image in inputs)
        boxes = follow_box(
            pixels, self._box.corners, takewhile(lambda frame: frame[1].size, frames), references
        )
        for _, image in outputs:
            if self._job.is_stopping:
                break
            if own_label := self._find_fixed_label(image):
                path.obstacle = image, own_label
                break
            if not (corners := next(boxes, None)) or not (corners := clip_to_image(corners, image)):
                path.is_lost = True
                break
            if other_box := self._find_other_box(image, corners):
                path.obstacle = image, other_box
                break
            path.positions.append((image, corners))
            self._followed_count += 1
            self._job.report_progress("Following", note=f"{self._followed_count:,} frames")
        return path

    def _iterate_frames(self, direction: int) -> Iterator[tuple[float, Image]]:
        size = self._image.width, self._image.height
        frames = iterate_frames(self._project, self._image, direction)
        return takewhile(lambda frame: (frame[1].width, frame[1].height) == size, frames)

    def _read_references(self, direction: int) -> Iterator[ImageArray]:
        offsets_s, elapsed_s = list(REFERENCE_OFFSETS_S), 0.0
        for interval_s, image in self._iterate_frames(direction):
            if (elapsed_s := elapsed_s + interval_s) >= offsets_s[0]:
                if (pixels := read_frame(self._project, image)).size:
                    yield pixels
                if not (offsets_s := offsets_s[1:]):
                    return

    def _find_own_label(self, image: Image) -> Box | None:
        return next((box for box in self._project.boxes(image.id) if box.id in self._member_ids), None)

    def _find_fixed_label(self, image: Image) -> Box | None:
        """Return the track's label on `image`, unless it was followed or interpolated and is unchecked."""
        label = self._find_own_label(image)
        return label if label and (label.checked or label.origin != "interpolation") else None

    def _find_other_box(self, image: Image, corners: Corners) -> Box | None:
        """Return a label or a followed box of another track that marks the object at `corners`."""
        for box in (*self._project.boxes(image.id), *self._project.list_proposals(image.id)):
            is_followed = isinstance(box, InterpolatedProposal) and box.is_followed and not box.target_box_id
            if (
                box.id not in self._member_ids
                and (box.id > 0 or is_followed)
                and box.ignored == self._box.ignored
                and is_duplicate(box.corners, corners)
            ):
                return box
        return None

    def store_paths(self, paths: list[_Path]) -> int:
        """Record `paths`, and return the number of proposals. The caller must hold a transaction."""
        project = self._project
        if self._editor.get_box(self._box.id)[1].corners != self._box.corners:
            raise StudioError("The box was moved while it was being followed. Follow it again.")
        # The annotator may have edited the clip meanwhile.
        members = list(project.find_boxes(list(self._member_ids)).values())
        for path in paths:
            members += self._find_joined_boxes(path, members, paths)
        name = next((box.track for _, box in members if box.track), None)
        name = name or next(generate_track_names(project, self._image))
        new_ids = count(-project.get_last_id("proposals") - 1, -1)
        proposal_changes = [change for path in paths for change in self._build_changes(path, name, new_ids)]
        if proposal_changes or len(members) > len(self._member_ids):
            changes = {change.box_id: change for change in (*build_renames(members, name), *proposal_changes)}
            self._editor.record_changes("follow box", list(changes.values()))
        return sum(bool(change.after) for change in proposal_changes)

    def _find_joined_boxes(
        self, path: _Path, members: list[tuple[int, Box]], paths: list[_Path]
    ) -> list[tuple[int, Box]]:
        """Return the boxes of the track at which `path` ends, unless they are of a second object."""
        if not path.obstacle or path.obstacle[1].class_id != self._box.class_id:
            return []
        boxes = load_track_boxes(self._project, *path.obstacle)
        image_ids = {image_id for image_id, _ in members}
        image_ids.update(image.id for other_path in paths for image, _ in other_path.positions)
        return boxes if image_ids.isdisjoint(image_id for image_id, _ in boxes) else []

    def _build_changes(self, path: _Path, track_name: str, new_ids: Iterator[int]) -> Iterator[Change]:
        box, is_diverging = self._box, False
        for image, corners in path.positions:
            if self._find_fixed_label(image) or self._find_other_box(image, corners):
                return
            label, stored = self._find_own_label(image), self._find_own_proposal(image)
            is_diverging = bool(stored and not is_duplicate(stored.corners, corners))
            if not label or box_iou(label.corners, corners) < MIN_AGREEMENT_IOU:
                proposal = InterpolatedProposal(
                    (label or box).class_id,
                    *corners,
                    track=track_name,
                    id=stored.id if stored else next(new_ids),
                    start_box_id=box.id,
                    end_box_id=box.id,
                    target_box_id=label.id if label else None,
                )
                yield Change(image.id, proposal.id, stored, proposal)
            elif stored:
                yield Change(image.id, stored.id, stored, None)
        if is_diverging and path.is_lost:
            # The earlier proposals were on another object, and still are beyond the end of `path`.
            for _, image in iterate_frames(self._project, path.positions[-1][0], path.direction):
                if not (stored := self._find_own_proposal(image)) or not stored.is_followed:
                    return
                yield Change(image.id, stored.id, stored, None)

    def _find_own_proposal(self, image: Image) -> InterpolatedProposal | None:
        for proposal in self._project.list_proposals(image.id):
            if isinstance(proposal, InterpolatedProposal) and self._member_ids & {
                proposal.id,
                proposal.target_box_id,
            }:
                return proposal
        return None
