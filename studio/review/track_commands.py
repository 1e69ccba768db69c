"""Commands on the track of the selected box, and on the selected range of frames."""

from studio.dataset.database.review import (
    find_adjacent_ids,
    find_clip_end_id,
    list_open_proposals,
    list_proposed_track_starts,
)
from studio.dataset.records import ReviewStatus
from studio.review.interpolation import interpolate_track
from studio.review.session import ReviewSession, StatusMessage
from studio.review.track_edits import (
    accept_proposals,
    find_nearest_fragment,
    find_proposed_ids,
    merge_tracks,
    reject_proposals,
    split_track,
)
from studio.review.tracks import MAX_KEYFRAME_DISTANCE, find_track_box_ids, load_timeline


class TrackCommands:
    def __init__(self, session: ReviewSession) -> None:
        self._session, self._editor, self._project = session, session.editor, session.project

    def set_class(self, class_id: int) -> StatusMessage:
        box_ids = self._find_track_box_ids()
        self._editor.reclassify(box_ids, class_id)
        return f"The track is now {self._project.classes()[class_id]}. Frames: {len(box_ids):,}."

    def delete_track(self) -> StatusMessage:
        box_ids = self._find_track_box_ids()
        self._editor.delete(box_ids)
        return f"Deleted the track. Frames: {len(box_ids):,}."

    def interpolate_track(self) -> StatusMessage:
        return f"Frames interpolated: {interpolate_track(self._editor, self._session.require_box().id):,}."

    def merge_tracks(self) -> StatusMessage:
        """Merge the marked tracks into the selected one. If none is marked, merge the nearest in time."""
        session, box = self._session, self._session.require_box()
        if not (other_ids := sorted(session.marked_box_ids)):
            if not (nearest := find_nearest_fragment(self._project, session.require_image(), box)):
                return "No other track starts after this one or ends before it."
            other_ids = [nearest.id]
        frame_count = merge_tracks(self._editor, box.id, other_ids)
        session.marked_box_ids = set()
        return f"Merged the tracks. Frames: {frame_count:,}."

    def toggle_mark(self, box_id: int) -> None:
        """Mark the track of `box_id` for merging, or remove that mark."""
        image_id, box = self._editor.get_box(box_id)
        marked_ids = self._session.marked_box_ids
        member_ids = find_track_box_ids(self._project, self._project.get_image(image_id), box)
        marked_ids.symmetric_difference_update(marked_ids.intersection(member_ids) or {box_id})

    def split_track(self) -> StatusMessage:
        earlier_count, later_count = split_track(self._editor, self._session.require_box().id)
        return f"Split the track. Frames: {earlier_count:,} before this one, and {later_count:,} from it."

    def resolve_proposals(self, is_accepted: bool) -> StatusMessage:
        """Accept or reject the selected track's proposals. After a model's track, go to the next one."""
        session = self._session
        if not (proposal_ids := self._find_proposal_ids()):
            return self.go_to_proposed_track()
        is_from_model = self._editor.get_box(proposal_ids[0])[1].origin == "model"
        count = (accept_proposals if is_accepted else reject_proposals)(self._editor, proposal_ids)
        message = f"Boxes {'accepted' if is_accepted else 'rejected'}: {count:,}."
        if is_from_model and not session.range_anchor:
            return f"{message} {self.go_to_proposed_track()}"
        if session.box and session.box.id < 0:
            session.go_to_frame(session.require_image().id)
        return message

    def go_to_proposed_track(self) -> StatusMessage:
        """Select the first box of the next proposed track among the listed images, wrapping around."""
        session, image = self._session, self._session.require_image()
        starts = list_proposed_track_starts(self._project)
        listed_ids = set(session.cursor.image_ids.tolist())
        starts = [start for start in starts if start.image_id in listed_ids]
        if not starts:
            return "No proposed tracks are left."
        clip, track_name = (image.sequence_id, image.camera), session.box and session.box.track
        current_indices = (
            index for index, start in enumerate(starts) if (start.clip, start.track) == (clip, track_name)
        )
        later_indices = (index for index, start in enumerate(starts) if start.clip >= clip)
        current_index = next(current_indices, None)
        start = starts[next(later_indices, 0) if current_index is None else (current_index + 1) % len(starts)]
        session.open_image(start.image_id, start.proposal_id)
        return f"Proposed tracks left: {len(starts):,}."

    def go_to_key_frame(self, direction: int, extends_range: bool = False) -> None:
        """Go to the nearest keyframe or track end in `direction` (1 or -1), of the selected track or any."""
        session = self._session
        timeline = load_timeline(self._project, session.require_image(), MAX_KEYFRAME_DISTANCE)
        selected_track = timeline.get_track(session.box_id)
        offsets = [
            offset
            for track in ([selected_track] if selected_track else timeline.tracks)
            for index in timeline.list_key_indices(track)
            if (offset := (index - timeline.index) * direction) > 0
        ]
        index = timeline.index + direction * min(offsets, default=MAX_KEYFRAME_DISTANCE)
        index = min(max(index, 0), len(timeline.frames) - 1)
        (session.extend_range if extends_range else session.go_to_frame)(timeline.frames[index].image_id)
        if index in selected_track:
            session.select_box(selected_track[index].id)

    def extend_range(self, direction: int) -> None:
        for image_id in find_adjacent_ids(self._project, self._session.require_image(), direction):
            self._session.extend_range(image_id)

    def extend_range_to_end(self, direction: int) -> None:
        self._session.extend_range(find_clip_end_id(self._project, self._session.require_image(), direction))

    def select_clip(self) -> None:
        first_id = find_clip_end_id(self._project, self._session.require_image(), -1)
        self._session.range_anchor = self._project.get_image(first_id)
        self.extend_range_to_end(1)

    def mark_range_empty(self) -> StatusMessage:
        image_ids = self._session.list_range_ids()
        deleted_count = self._editor.mark_images_empty(image_ids)
        self._session.range_anchor = None
        return f"Frames marked as empty: {len(image_ids):,}. Boxes deleted: {deleted_count:,}."

    def set_range_status(self, status: ReviewStatus) -> StatusMessage:
        image_ids = self._session.list_range_ids()
        self._editor.set_statuses(image_ids, status)
        self._session.range_anchor = None
        return f"Frames {status}: {len(image_ids):,}."

    def _find_proposal_ids(self) -> list[int]:
        """Return the selected track's proposals. In a range with no box selected, return all of its own."""
        session = self._session
        if session.range_anchor and not session.box:
            proposals = list_open_proposals(self._project, session.list_range_ids())
            return [proposal.id for image_proposals in proposals.values() for proposal in image_proposals]
        return self._limit_to_range(find_selected_proposal_ids(session))

    def _find_track_box_ids(self) -> list[int]:
        session = self._session
        return self._limit_to_range(
            find_track_box_ids(self._project, session.require_image(), session.require_box())
        )

    def _limit_to_range(self, box_ids: list[int]) -> list[int]:
        if not (image_ids := set(self._session.list_range_ids())):
            return box_ids
        return [
            box.id for image_id, box in self._project.find_boxes(box_ids).values() if image_id in image_ids
        ]


def find_selected_proposal_ids(session: ReviewSession) -> list[int]:
    """Return the ids of the proposals that the accept and reject commands apply to.

    They are those of the selected box. If it has none, they are those of all boxes of the current image,
    unless that would include a model's track together with anything else.
    """
    project, image = session.project, session.require_image()
    if session.box and (proposal_ids := find_proposed_ids(project, image, [session.box])):
        return proposal_ids
    proposals = [box for box in session.boxes if box.id < 0]
    if len(proposals) > 1 and any(box.origin == "model" and box.track for box in proposals):
        return []
    return find_proposed_ids(project, image, session.boxes)
