"""Storing a model's proposals, and turning proposals of either kind into labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from studio.dataset.boxes import box_ioa, box_iou, box_max_side
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import (
    InterpolatedProposal,
    read_interpolated_proposals,
)
from studio.dataset.database.review import accepts_proposals, replace_model_proposals
from studio.dataset.records import Box, Corners, Detection, Image, Proposal
from studio.review.changes import Change
from studio.review.geometry import SAME_OBJECT_IOU, clip_to_image, is_same_object, with_corners

NESTED_AREA_FRACTION = 0.7  # of a box inside a larger one, from which it marks a part of the same object
MAX_NESTED_SIZE_RATIO = 5  # a smaller box is another object in front of or behind the larger one


def is_duplicate(first: Corners, second: Corners) -> bool:
    """Return whether the boxes `first` and `second` overlap closely, or one is nested in the other."""
    smaller, larger = sorted((first, second), key=box_max_side)
    return box_iou(first, second) >= SAME_OBJECT_IOU or (
        box_ioa(smaller, larger) >= NESTED_AREA_FRACTION
        and box_max_side(larger) <= MAX_NESTED_SIZE_RATIO * box_max_side(smaller)
    )


def store_proposals(
    project: Project, image: Image, detections: Sequence[Detection], detector: str, min_confidence: float
) -> int:
    """Replace the model proposals of `image` with `detections`, and return the number stored.

    One proposal is stored for each object that is detected with at least `min_confidence` and has no box.
    """
    class_ids = {name.casefold(): class_id for class_id, name in project.classes().items()}
    with project.transaction():
        if not accepts_proposals(project, image.id):
            return 0
        labels = project.boxes(image.id)
        proposals: list[Proposal] = []
        for detection in sorted(detections, key=lambda detection: -detection.confidence):
            if detection.confidence < min_confidence:
                break
            class_id = class_ids.get(detection.class_name.casefold())
            corners = clip_to_image(detection.corners, image)
            if class_id is None or not corners:
                continue
            if not any(is_duplicate(corners, box.corners) for box in (*labels, *proposals)):
                proposals.append(
                    Proposal(class_id, *corners, confidence=detection.confidence, detector=detector)
                )
        replace_model_proposals(project, image.id, proposals)
    return len(proposals)


def copy_box(box: Box, corners: Corners, box_id: int) -> Box:
    """Return a new label for the same object, without the measurements that belong to `box`'s image."""
    return Box(
        box.class_id,
        *corners,
        ignored=box.ignored,
        unsure=box.unsure,
        track=box.track,
        actor_model=box.actor_model,
        payload=box.payload,
        id=box_id,
    )


def is_confirmed(proposal: Proposal, edited: Box) -> bool:
    """Return whether `edited`, the edited version of `proposal`, should become a label.

    That is the case if it is checked or ignored, or is a moved interpolated proposal, which becomes a
    keyframe.
    """
    is_keyframe = isinstance(proposal, InterpolatedProposal) and edited.corners != proposal.corners
    return edited.checked or edited.ignored or is_keyframe


def promote_proposal(
    project: Project, image_id: int, proposal: Proposal, edited: Box, new_ids: Iterator[int]
) -> list[Change]:
    """Return the changes that delete `proposal` and then store `edited`, its final version, as a label."""
    target, template, origin = None, edited, proposal.origin
    if isinstance(proposal, InterpolatedProposal):
        related_ids = [box_id for box_id in (proposal.target_box_id, proposal.start_box_id) if box_id]
        related_boxes = {box.id: box for _, box in project.find_boxes(related_ids).values()}
        target = related_boxes.get(proposal.target_box_id or 0)
        template = related_boxes.get(proposal.start_box_id or 0, edited)
        origin = origin if edited.corners == proposal.corners else "person"
    if target:
        label = with_corners(target, edited.corners)
    else:
        label = replace(copy_box(template, edited.corners, next(new_ids)), track=edited.track)
    label = replace(label, class_id=edited.class_id, origin=origin, checked=edited.checked)
    if edited.ignored:
        label = replace(label, ignored=True, unsure=edited.unsure)
    return [Change(image_id, proposal.id, proposal, None), Change(image_id, label.id, target, label)]


def find_duplicate_proposals(proposals: Sequence[Proposal], labels: Sequence[Box]) -> set[int]:
    """Return the ids of the `proposals` that would add a second label to an object in one image."""
    label_ids, duplicate_ids = {label.id for label in labels}, set()
    model_proposals = [proposal for proposal in proposals if not isinstance(proposal, InterpolatedProposal)]
    for proposal in proposals:
        other_boxes = labels
        if isinstance(proposal, InterpolatedProposal):
            other_boxes = [] if proposal.target_box_id in label_ids else [*labels, *model_proposals]
        # A model names its tracks independently of the labels, so the names do not identify the object.
        if any(
            is_same_object(
                replace(proposal, track=None) if "model" in (proposal.origin, other_box.origin) else proposal,
                other_box,
            )
            for other_box in other_boxes
        ):
            duplicate_ids.add(proposal.id)
    return duplicate_ids


def reconcile_proposals(project: Project, changes: Sequence[Change]) -> list[Change]:
    """Return the changes that keep interpolated proposals consistent with the label `changes`.

    A proposal is deleted when its target is moved or deleted, or when its object gets a new label. It
    follows a change of its target's class.
    """
    label_changes = [change for change in changes if (change.box_id or 0) > 0]
    proposals = read_interpolated_proposals(project.db, [change.image_id for change in label_changes])
    changed_ids, updates = {change.box_id for change in changes}, []
    for change in label_changes:
        label = change.after if isinstance(change.after, Box) else None
        for proposal in proposals.get(change.image_id, []):
            updated_proposal: Box | None = proposal
            if proposal.target_box_id == change.box_id and isinstance(change.before, Box):
                if label is None or label.corners != change.before.corners:
                    updated_proposal = None
                elif label.class_id != change.before.class_id:
                    updated_proposal = replace(proposal, class_id=label.class_id)
            elif label and change.before is None and is_same_object(proposal, label):
                updated_proposal = None
            if updated_proposal != proposal and proposal.id not in changed_ids:
                changed_ids.add(proposal.id)
                updates.append(Change(change.image_id, proposal.id, proposal, updated_proposal))
    return updates
