"""Merging and splitting tracks, and accepting or rejecting proposed ones. Each edit is one undo step."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from studio.dataset.boxes import box_centre
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.database.review import (
    find_gap_proposal_ids,
    find_proposed_track_ids,
    generate_track_names,
)
from studio.dataset.linking import Track
from studio.dataset.records import Box, Image, Proposal
from studio.errors import StudioError
from studio.review.changes import Change
from studio.review.editor import Editor
from studio.review.proposals import is_duplicate, promote_proposal
from studio.review.tracks import MAX_KEYFRAME_DISTANCE, find_track_box_ids, load_track


def load_track_boxes(project: Project, image: Image, box: Box) -> list[tuple[int, Box]]:
    """Return (image id, box) for each label and proposal of the track of `box`, which is on `image`."""
    return list(project.find_boxes(find_track_box_ids(project, image, box)).values())


def build_renames(boxes: Iterable[tuple[int, Box]], track_name: str) -> list[Change]:
    """Return the changes that put `boxes`, which are (image id, box) pairs, in the track `track_name`."""
    return [Change(image_id, box.id, box, replace(box, track=track_name)) for image_id, box in boxes]


def merge_tracks(editor: Editor, box_id: int, other_box_ids: Sequence[int]) -> int:
    """Merge the tracks of `other_box_ids` into that of `box_id`, and return its number of frames.

    They take its class. Where two have a box on the same object, one is deleted. Raise `StudioError` if two
    are different objects in one frame.
    """
    project = editor.project
    with project.transaction():
        image_id, box = editor.get_box(box_id)
        image = project.get_image(image_id)
        members = load_track_boxes(project, image, box)
        name = box.track or next(generate_track_names(project, image))
        changes, boxes_by_image = build_renames(members, name), dict(members)
        member_ids = {member.id for _, member in members}
        for other_image_id, other_box in project.find_boxes(other_box_ids).values():
            if other_box.id in member_ids:
                continue
            other_image = project.get_image(other_image_id)
            if (other_image.sequence_id, other_image.camera) != (image.sequence_id, image.camera):
                raise StudioError("Only the tracks of one clip can be merged.")
            for frame_id, member in load_track_boxes(project, other_image, other_box):
                member_ids.add(member.id)
                existing_box = boxes_by_image.setdefault(frame_id, member)
                if existing_box is not member and not is_duplicate(existing_box.corners, member.corners):
                    raise StudioError(
                        f"The tracks are different objects in {project.get_image(frame_id).name}. "
                        "Split one of them first."
                    )
                is_kept = existing_box is member or existing_box.id < 0 < member.id  # a label is never lost
                merged_box = replace(member, track=name, class_id=box.class_id) if is_kept else None
                changes.append(Change(frame_id, member.id, member, merged_box))
                if is_kept and existing_box is not member:
                    boxes_by_image[frame_id] = member
                    changes.append(Change(frame_id, existing_box.id, existing_box, None))
        editor.record_changes("merge tracks", list({change.box_id: change for change in changes}.values()))
    return len(boxes_by_image)


def find_nearest_fragment(project: Project, image: Image, box: Box) -> Box | None:
    """Return a box of the track that most likely continues or precedes that of `box`, or None."""
    timeline, track = load_track(project, image, box, MAX_KEYFRAME_DISTANCE)
    start, end = min(track, default=0), max(track, default=0)

    def get_cost(other: Track) -> tuple[bool, float]:
        index, other_index = (end, min(other)) if min(other) > end else (start, max(other))
        own_box, other_box = track[index], other[other_index]
        distance = abs(box_centre(own_box.corners) - box_centre(other_box.corners))
        return other_box.class_id != box.class_id, abs(other_index - index) + distance / max(own_box.size, 1)

    candidates = [other for other in timeline.tracks if track and (min(other) > end or max(other) < start)]
    nearest = min(candidates, key=get_cost, default=None)
    return nearest[min(nearest)] if nearest else None


def split_track(editor: Editor, box_id: int) -> tuple[int, int]:
    """Start a new track at the box `box_id`, and return the numbers of frames in the two parts."""
    project = editor.project
    with project.transaction():
        image_id, box = editor.get_box(box_id)
        image = project.get_image(image_id)
        members = load_track_boxes(project, image, box)
        frames = project.list_images_by_id([frame_id for frame_id, _ in members])
        earlier_ids = {frame.id for frame in frames if frame.step < image.step}
        if not earlier_ids:
            raise StudioError(
                "The track starts on this frame. Split it on the first frame of its second part."
            )
        earlier = [member for member in members if member[0] in earlier_ids]
        later = [member for member in members if member[0] not in earlier_ids]
        names = generate_track_names(project, image)
        # Unnamed boxes would be linked again.
        changes = build_renames(earlier, box.track or next(names)) + build_renames(later, next(names))
        editor.record_changes("split track", changes)
    return len(earlier), len(later)


def find_proposed_ids(project: Project, image: Image, boxes: Sequence[Box]) -> list[int]:
    """Return the ids of the proposals that are accepted or rejected together with `boxes` of `image`.

    They are the interpolated gaps that `boxes` belong to or bound, and the boxes of their tracks that were
    followed or that a model proposed.
    """
    gap_ids, followed_ids = find_gap_proposal_ids(project, boxes)
    is_proposed = followed_ids or any(isinstance(box, Proposal) for box in boxes)
    track_names = [box.track for box in boxes if box.track and is_proposed]
    return gap_ids + (find_proposed_track_ids(project, image, track_names) if track_names else [])


def accept_proposals(editor: Editor, proposal_ids: Sequence[int]) -> int:
    """Convert the proposals with `proposal_ids` to labels, and return their number.

    The labels are not marked as checked, so they are not keyframes and their images still await review. A
    model's or a followed box never adds a second box to an object.
    """
    project = editor.project
    with project.transaction():
        proposals, new_ids = project.find_boxes(proposal_ids), editor.generate_box_ids()
        changes: list[Change] = []
        resolved_ids: set[int | None] = set()
        for image_id, proposal in proposals.values():
            assert isinstance(proposal, Proposal)
            if proposal.id in resolved_ids:
                continue
            duplicates = [
                other
                for other in (*project.boxes(image_id), *project.list_proposals(image_id))
                if _is_detected(proposal)
                and other.id != proposal.id
                and other.id not in resolved_ids
                and not other.ignored
                and is_duplicate(other.corners, proposal.corners)
            ]
            if any(other.id > 0 for other in duplicates):
                deleted_boxes: list[Box] = [proposal]
            else:
                changes += promote_proposal(project, image_id, proposal, proposal, new_ids)
                deleted_boxes = [other for other in duplicates if _is_detected(other)]
            changes += [Change(image_id, box.id, box, None) for box in deleted_boxes]
            resolved_ids.update(box.id for box in (proposal, *deleted_boxes))
        editor.record_changes(f"accept {_name_proposals(proposals.values())}", changes)
    return len(proposals)


def reject_proposals(editor: Editor, proposal_ids: Sequence[int]) -> int:
    """Delete the proposals with `proposal_ids`, and return their number."""
    with editor.project.transaction():
        proposals = editor.project.find_boxes(proposal_ids).values()
        changes = [Change(image_id, proposal.id, proposal, None) for image_id, proposal in proposals]
        editor.record_changes(f"reject {_name_proposals(proposals)}", changes)
    return len(proposals)


def _is_detected(proposal: Box) -> bool:
    """Return whether `proposal` would add a label at a position that was found in the image."""
    if isinstance(proposal, InterpolatedProposal):
        return proposal.is_followed and not proposal.target_box_id
    return True


def _name_proposals(proposals: Iterable[tuple[int, Box]]) -> str:
    is_gap = all(isinstance(box, InterpolatedProposal) and not box.is_followed for _, box in proposals)
    return "interpolation" if is_gap else "track"
