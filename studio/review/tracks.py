"""The timeline of a clip, and the tracks on it."""

from dataclasses import dataclass

from studio.dataset.database.project import Project
from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.database.review import find_adjacent_ids, find_named_track_box_ids, list_open_proposals
from studio.dataset.linking import MAX_FRAGMENT_GAP, Frame, Track, link_whole_tracks, load_frames
from studio.dataset.records import Box, Image
from studio.review.history import read_original_states

MAX_KEYFRAME_DISTANCE = 300  # frames that are searched for a keyframe which is not linked to the track
_INITIAL_RADIUS = 128  # frames


@dataclass(frozen=True)
class Timeline:
    """The frames of one camera around the image at `index`.

    `keyframe_box_ids` are the boxes that a person drew, moved or accepted. `proposed_box_ids` are the
    proposals, and the labels that one would move.
    """

    frames: list[Frame]
    tracks: list[Track]
    index: int
    keyframe_box_ids: set[int]
    proposed_box_ids: set[int]

    def get_track(self, box_id: int | None, index: int | None = None) -> Track:
        """Return the track that has the box `box_id` in the frame `index`, by default `self.index`."""
        index = self.index if index is None else index
        return next((track for track in self.tracks if index in track and track[index].id == box_id), {})

    def pack_rows(self, selected: Track, max_rows: int) -> list[list[Track]]:
        """Return at most `max_rows` timeline rows, each a list of tracks that are separated in time.

        The track `selected` has the highest priority, and tracks that do not fit are omitted.
        """

        def get_priority(track: Track) -> tuple:
            return track is selected, not all(box.ignored for box in track.values()), len(track)

        rows: list[list[Track]] = []
        occupied_masks: list[int] = []  # a bit for each frame
        for track in sorted(self.tracks, key=get_priority, reverse=True):
            span_mask = (1 << next(reversed(track)) + 2) - (1 << next(iter(track)))
            row_index = next(
                (row for row, mask in enumerate(occupied_masks) if not mask & span_mask), len(rows)
            )
            if row_index == len(rows) < max_rows:
                rows.append([])
                occupied_masks.append(0)
            if row_index < len(rows):
                rows[row_index].append(track)
                occupied_masks[row_index] |= span_mask
        # Sorted again, so that selecting a box does not reorder the rows.
        rows.sort(key=lambda row: min((box.track or "", box.id) for box in max(row, key=len).values()))
        return rows

    def list_key_indices(self, track: Track) -> set[int]:
        """Return the frame indices at which `track` has a keyframe, or a run of its boxes starts or ends."""
        return {
            index
            for index, box in track.items()
            if box.id in self.keyframe_box_ids or index - 1 not in track or index + 1 not in track
        }


def load_timeline(project: Project, image: Image, radius: int, *, with_proposals: bool = True) -> Timeline:
    """Return the timeline of up to `radius` frames on each side of `image`.

    If `with_proposals` is true, the tracks include proposals, except those of a model that have no track.
    """
    image_ids = [
        *find_adjacent_ids(project, image, -radius),
        image.id,
        *find_adjacent_ids(project, image, radius),
    ]
    frames = load_frames(project, project.list_images_by_id(image_ids))
    edited_ids = [frame.image_id for frame in frames if any(box.origin == "person" for box in frame.boxes)]
    original_states = read_original_states(project, edited_ids, skip_corrupt=True).values()
    original_corners = {box.id: box.corners for box in original_states if isinstance(box, Box)}
    keyframe_ids = {
        box.id
        for frame in frames
        for box in frame.boxes
        if box.checked or (box.origin == "person" and box.corners != original_corners.get(box.id))
    }
    proposals, proposed_ids = list_open_proposals(project, image_ids) if with_proposals else {}, set()
    for frame in frames:
        for proposal in proposals.get(frame.image_id, []):
            if isinstance(proposal, InterpolatedProposal) and proposal.target_box_id:
                proposed_ids.add(proposal.target_box_id)
            elif isinstance(proposal, InterpolatedProposal) or proposal.track:
                proposed_ids.add(proposal.id)
                frame.boxes.append(proposal)
    index = [frame.image_id for frame in frames].index(image.id)
    return Timeline(frames, link_whole_tracks(frames), index, keyframe_ids, proposed_ids)


def find_track_box_ids(project: Project, image: Image, box: Box) -> list[int]:
    """Return the box ids of the track of `box` in the sequence and camera of `image`.

    They include its labels, and its proposals that would add a new label.
    """
    if box.track:
        return find_named_track_box_ids(project, image, box.track)
    _, track = load_track(project, image, box, _INITIAL_RADIUS)
    return [member.id for member in track.values()] or [box.id]


def load_track(
    project: Project, image: Image, box: Box, radius: int, *, with_proposals: bool = True
) -> tuple[Timeline, Track]:
    """Return (timeline, track) for `box`, increasing `radius` until the timeline contains the whole track."""
    while True:
        timeline = load_timeline(project, image, radius, with_proposals=with_proposals)
        track = timeline.get_track(box.id)
        if all(abs(index - timeline.index) < radius - MAX_FRAGMENT_GAP - 1 for index in track):
            return timeline, track
        radius *= 4
