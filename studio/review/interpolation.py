"""Linear interpolation between the keyframes of a track. Its boxes are proposals until accepted.

A gap is the set of proposals that were interpolated between one pair of keyframe boxes.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, pairwise

from studio.dataset.boxes import box_centre, box_iou, interpolate_corners
from studio.dataset.database.journal import list_promoted_proposals
from studio.dataset.database.journal_format import CorruptJournalError, decode_state
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import (
    InterpolatedProposal,
    read_interpolated_proposals,
)
from studio.dataset.linking import Track
from studio.dataset.records import Box
from studio.errors import StudioError
from studio.review.changes import Change
from studio.review.editor import Editor
from studio.review.geometry import SAME_OBJECT_IOU, clip_to_image, is_same_object
from studio.review.tracks import MAX_KEYFRAME_DISTANCE, Timeline, load_track

_TOLERANCE_PX = 0.01  # a label this close to the interpolated corners gets no proposal

Keyframe = tuple[int, Box]  # an index into the timeline's frames, and the box there


def interpolate_track(editor: Editor, box_id: int) -> int:
    """Propose boxes from `box_id` to the nearest keyframe on each side, as one undo step.

    Returns the number of frames that got a new or changed proposal.
    """
    project = editor.project
    with project.transaction():
        image_id, box = editor.get_box(box_id)
        image = project.get_image(image_id)
        timeline, track = load_track(project, image, box, MAX_KEYFRAME_DISTANCE, with_proposals=False)
        if not track:
            raise StudioError("A proposal is not a keyframe. Accept it first.")
        neighbours = [_find_next_keyframe(timeline, track, direction) for direction in (-1, 1)]
        if not any(neighbours):
            raise StudioError(
                "There is no corrected box of this track to interpolate to. "
                "Draw, adjust or accept one on another frame of the clip first."
            )
        keyframes = sorted(
            [(timeline.index, box), *filter(None, neighbours)], key=lambda keyframe: keyframe[0]
        )
        new_ids = count(-project.get_last_id("proposals") - 1, -1)
        changes = [
            change
            for start, end in pairwise(keyframes)
            for change in _fill_gap(project, timeline, start, end, new_ids)
        ]
        editor.record_changes("interpolate", changes)
    return len({change.image_id for change in changes if change.after})


def _fill_gap(
    project: Project, timeline: Timeline, start: Keyframe, end: Keyframe, new_ids: Iterator[int]
) -> Iterator[Change]:
    """Yield a change for each frame between `start` and `end` whose proposal differs from the stored one."""
    (first_index, start_box), (last_index, end_box), frames = start, end, timeline.frames
    # Boxes without a track name may have been linked into two tracks.
    tracks = [
        track
        for track in timeline.tracks
        if track.get(first_index) is start_box or track.get(last_index) is end_box
    ]
    stored_by_image = read_interpolated_proposals(
        project.db, [frame.image_id for frame in frames[first_index:last_index]]
    )
    keyframe_ids = {start_box.id, end_box.id}
    for index, box in (start, end):
        keyframe_ids |= _find_source_keyframe_ids(project, frames[index].image_id, box)
    for index in range(first_index + 1, last_index):
        frame = frames[index]
        fraction = (frame.number - frames[first_index].number) / (
            frames[last_index].number - frames[first_index].number
        )
        corners = clip_to_image(
            interpolate_corners(start_box.corners, end_box.corners, fraction),
            project.get_image(frame.image_id),
        )
        if not corners:
            continue
        overlapping_boxes = (box for box in frame.boxes if box_iou(box.corners, corners) >= SAME_OBJECT_IOU)
        target = next((track[index] for track in tracks if index in track), next(overlapping_boxes, None))
        if target and target.id in timeline.keyframe_box_ids:
            continue
        template = target or start_box
        interpolated_box = Box(template.class_id, *corners, track=template.track)
        outdated_proposals = (
            proposal
            for proposal in stored_by_image.get(frame.image_id, [])
            if keyframe_ids & {proposal.start_box_id, proposal.end_box_id}
            or (target and proposal.target_box_id == target.id)
            or is_same_object(proposal, interpolated_box)
        )
        stored_proposal = next(outdated_proposals, None)
        new_proposal = None
        if not target or math.dist(target.corners, corners) > _TOLERANCE_PX:
            new_proposal = InterpolatedProposal(
                template.class_id,
                *corners,
                track=template.track,
                id=stored_proposal.id if stored_proposal else next(new_ids),
                start_box_id=start_box.id,
                end_box_id=end_box.id,
                target_box_id=target.id if target else None,
            )
        if stored_proposal != new_proposal and (proposal := new_proposal or stored_proposal):
            yield Change(frame.image_id, proposal.id, stored_proposal, new_proposal)


def _find_source_keyframe_ids(project: Project, image_id: int, box: Box) -> set[int]:
    """If `box` was made from an interpolated proposal, return the keyframe box ids of that proposal."""
    # `promote_proposal` journals the deletion of the proposal directly before the label.
    box_ids: set[int] = set()
    for proposal_id, text in list_promoted_proposals(project, image_id, box.id):
        with suppress(CorruptJournalError):
            if isinstance(proposal := decode_state(text, proposal_id), InterpolatedProposal):
                box_ids.update(filter(None, (proposal.start_box_id, proposal.end_box_id)))
    return box_ids


def _find_next_keyframe(timeline: Timeline, track: Track, direction: int) -> Keyframe | None:
    """Return the nearest keyframe of `track` in `direction` (1 or -1), or None.

    If `track` is unnamed and has no such keyframe, search the unnamed tracks of the same class that do not
    overlap it in time.
    """
    current_index, box = timeline.index, track[timeline.index]

    def list_keyframes(candidate_track: Track) -> list[Keyframe]:
        return [
            (index, candidate)
            for index, candidate in candidate_track.items()
            if (index - current_index) * direction > 0 and candidate.id in timeline.keyframe_box_ids
        ]

    keyframes = list_keyframes(track)
    if not keyframes and not box.track:
        disjoint_tracks = (
            other_track
            for other_track in timeline.tracks
            if max(other_track) < min(track) or min(other_track) > max(track)
        )
        keyframes = [
            (index, candidate)
            for other_track in disjoint_tracks
            for index, candidate in list_keyframes(other_track)
            if candidate.class_id == box.class_id
            and not candidate.track
            and abs(index - current_index) <= MAX_KEYFRAME_DISTANCE
        ]
    centre = box_centre(box.corners)
    return min(
        keyframes,
        key=lambda keyframe: (
            abs(keyframe[0] - current_index),
            abs(box_centre(keyframe[1].corners) - centre),
        ),
        default=None,
    )
