"""The highest-priority message about the current image, and the actions that it offers."""

from dataclasses import dataclass, field
from typing import Literal

from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.database.review import find_adjacent_ids
from studio.dataset.records import Box, Corners, Image, Proposal
from studio.review.collaboration.conflicts import list_open_conflicts
from studio.review.session import ReviewSession
from studio.review.track_commands import find_selected_proposal_ids
from studio.review.weather_variants import build_variant_corrections

NoticeAction = Literal[
    "finding", "variants", "ours", "theirs", "prelabel", "accept_gap", "reject_gap", "follow"
]
_CORRECTION_LABELS = {"add": "Add it", "delete": "Delete it", "move": "Move it", "reclassify": "Change it"}


@dataclass(frozen=True)
class Notice:
    """A message about the current image.

    `actions` maps each offered action to its button label. `suggested_boxes` are drawn but not stored.
    """

    text: str = ""
    actions: dict[NoticeAction, str] = field(default_factory=dict)
    suggested_boxes: list[tuple[Corners, str]] = field(default_factory=list)


def build_notice(session: ReviewSession, image: Image) -> Notice:
    project = session.project
    if session.range_anchor:
        frame_count = abs(session.range_anchor.step - image.step) + 1
        return Notice(f"Frames selected: {frame_count:,}. Press 0 if they are empty")
    if conflicts := list_open_conflicts(project, image.id):
        conflict = conflicts[0]
        text = "Conflict. Ours: {ours}. {author}: {theirs}".format(**conflict.to_dict(project.classes()))
        suggested_boxes = (
            [(conflict.theirs.corners, conflict.author)] if isinstance(conflict.theirs, Box) else []
        )
        return Notice(text, {"ours": "Keep ours", "theirs": "Take theirs"}, suggested_boxes)
    if session.findings:
        return _build_finding_notice(session)
    if proposal_ids := find_selected_proposal_ids(session):
        proposal = project.find_boxes(proposal_ids[:1]).get(proposal_ids[0], (0, None))[1]
        kind, scope = "Proposed", "track"
        if isinstance(proposal, InterpolatedProposal):
            kind, scope = "Followed" if proposal.is_followed else "Interpolated", "all"
        text = f"{kind} boxes to accept or reject: {len(proposal_ids):,}"
        return Notice(text, {"accept_gap": f"Accept {scope}", "reject_gap": f"Reject {scope}"})
    if variant_count := len({change.image_id for change in build_variant_corrections(session.editor, image)}):
        return Notice(
            f"Weather variants that lack this correction: {variant_count}", {"variants": "Correct them"}
        )
    if not project.has_complete_file(image):
        return Notice("Its file is missing, or has changed since it was stored")
    if any(isinstance(box, Proposal) and box.track for box in session.boxes):
        return Notice("Select a proposed track with E. Y accepts it, and Z rejects it")
    if any(isinstance(box, Proposal) for box in session.boxes):
        return Notice("Dotted boxes are proposals. Space accepts them all, Enter the selected one")
    if session.box and _is_followable(session, image, session.box):
        return Notice("This box can be followed through the clip", {"follow": "Follow"})
    if image.status == "unlabelled":
        return Notice("Draw its boxes, or press 0 if it is empty", {"prelabel": "Pre-label…"})
    return Notice(image.problem or "" if image.status == "flagged" else "")


def _is_followable(session: ReviewSession, image: Image, box: Box) -> bool:
    """Return whether `box` was drawn by a person next to an unlabelled frame."""
    project = session.project
    return box.origin == "person" and any(
        project.get_image(image_id).status == "unlabelled"
        for direction in (1, -1)
        for image_id in find_adjacent_ids(project, image, direction)
    )


def _build_finding_notice(session: ReviewSession) -> Notice:
    finding, other_count = session.finding, len(session.findings) - 1
    if not finding or finding not in session.findings:
        return Notice("This image has another label issue", {"finding": "Show it"})
    text = finding.reason + f" (and {other_count} more)" * bool(other_count)
    if not finding.correction:
        return Notice(text, {"finding": "Show the next"} if other_count else {})
    suggested_boxes = [(finding.corners, "suggested")] if finding.corners else []
    return Notice(text, {"finding": _CORRECTION_LABELS[finding.correction]}, suggested_boxes)
