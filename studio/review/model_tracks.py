"""Storing a model's proposals on a clip as tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from studio.dataset.database.project import Project
from studio.dataset.database.review import (
    accepts_proposals,
    generate_track_names,
    list_open_proposals,
    replace_model_proposals,
)
from studio.dataset.linking import link_whole_tracks, load_frames
from studio.dataset.records import Image, Proposal
from studio.review.geometry import clip_to_image, with_corners
from studio.review.proposals import is_duplicate

ProposedTrack = Mapping[int, Proposal]  # by image id


def store_tracks(
    project: Project, images: Sequence[Image], tracks: Sequence[ProposedTrack]
) -> tuple[int, int]:
    """Replace the model proposals of `images`, which are frames of one clip, with `tracks`.

    A track is dropped if most of its boxes are on the object of a label or of a longer track. Return the
    numbers of tracks and of proposals that were stored.
    """
    track_count = 0
    with project.transaction():
        open_images = {image.id: image for image in images if accepts_proposals(project, image.id)}
        labels = project.get_boxes_by_image(open_images)
        proposals: dict[int, list[Proposal]] = {image_id: [] for image_id in open_images}
        for image_id in open_images:
            replace_model_proposals(project, image_id, [])
        names = generate_track_names(project, images[0])
        for track in sorted(tracks, key=len, reverse=True):
            new_boxes = {
                image_id: with_corners(proposal, corners)
                for image_id, proposal in track.items()
                if image_id in open_images
                and (corners := clip_to_image(proposal.corners, open_images[image_id]))
            }
            duplicate_count = sum(
                any(
                    is_duplicate(box.corners, other.corners)
                    for other in (*labels[image_id], *proposals[image_id])
                )
                for image_id, box in new_boxes.items()
            )
            if 2 * duplicate_count < len(new_boxes):
                track_count, name = track_count + 1, next(names)
                for image_id, box in new_boxes.items():
                    proposals[image_id].append(replace(box, track=name))
        for image_id, image_proposals in proposals.items():
            if image_proposals:
                replace_model_proposals(project, image_id, image_proposals)
    return track_count, sum(map(len, proposals.values()))


def link_model_proposals(project: Project, images: Sequence[Image]) -> int:
    """Link the model proposals of `images`, which are frames of one clip, and return the number of tracks."""
    with project.transaction():
        proposals = list_open_proposals(project, [image.id for image in images])
        frames = [
            replace(frame, boxes=[box for box in proposals.get(frame.image_id, []) if box.origin == "model"])
            for frame in load_frames(project, images)
        ]
        image_ids = [frame.image_id for frame in frames]
        tracks = [
            {image_ids[index]: box for index, box in track.items() if isinstance(box, Proposal)}
            for track in link_whole_tracks(frames)
        ]
        return store_tracks(project, images, tracks)[0]
