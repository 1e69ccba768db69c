"""The objects that may be real targets: the regions that hide them, and the questions about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from studio.capture.footage.records import ExcludedRegion, Segment
from studio.dataset.boxes import box_iou, enclose_boxes, expand_corners
from studio.workflows.adaptation.footage import Footage
from studio.workflows.adaptation.records import DoubtfulTrack, TrackCrop
from studio.workflows.adaptation.survey import MAX_DOUBTFUL_COUNT, FootageObject

MARGIN_SIZES = 0.25  # for faint parts, such as rotors
HOVER_MARGIN_S = 30  # a hovering object is followed only briefly, but may be there much longer
TAIL_S, MIN_TAIL_RADIUS_PX, MIN_TAILED_DURATION_S = 1.0, 10, 0.5  # before it was found and after it was lost
SAME_OBJECT_IOU = 0.3

Sighting = tuple[Segment, FootageObject]


@dataclass(frozen=True)
class Doubt:
    """One question to the user. A static object has a sighting in each of several segments."""

    track: DoubtfulTrack
    sightings: list[Sighting]


def list_excluded_regions(item: FootageObject) -> list[ExcludedRegion]:
    """Return the regions in which `item` is, or may be while it is not followed."""
    start_s, end_s, margin = item.times_s[0], item.times_s[-1], MARGIN_SIZES * item.size
    if not item.has_moved and (item.is_isolated or item.score):
        box = expand_corners(enclose_boxes(item.boxes), margin)
        return [ExcludedRegion(start_s - HOVER_MARGIN_S, end_s + HOVER_MARGIN_S, box)]
    keyframes = list(zip(item.times_s, item.boxes, strict=True))
    regions = [
        ExcludedRegion(first_s, last_s, expand_corners(enclose_boxes([first_box, last_box]), margin))
        for (first_s, first_box), (last_s, last_box) in pairwise([keyframes[0], *keyframes])
    ]
    if item.duration_s >= MIN_TAILED_DURATION_S:
        radius = max(2 * margin, MIN_TAIL_RADIUS_PX)
        regions.append(ExcludedRegion(start_s - TAIL_S, start_s, expand_corners(item.boxes[0], radius)))
        regions.append(ExcludedRegion(end_s, end_s + TAIL_S, expand_corners(item.boxes[-1], radius)))
    return regions


def exclude_objects(segment: Segment, sightings: Sequence[Sighting]) -> Segment:
    """Return `segment` with the regions of those `sightings` that are in its view and are not scenery."""
    regions = [
        region
        for other, item in sightings
        if not item.is_scenery and other.view.key == segment.view.key
        if other.start_s - HOVER_MARGIN_S <= segment.end_s and segment.start_s <= other.end_s + HOVER_MARGIN_S
        for region in list_excluded_regions(item)
        if region.start_s <= segment.end_s and segment.start_s <= region.end_s
    ]
    return segment.replace(excluded=regions)


def list_doubts(footage: Footage, sightings: Sequence[Sighting]) -> list[Doubt]:
    """Return the most useful questions, in that order."""
    groups: list[list[Sighting]] = []
    candidates = [sighting for sighting in sightings if sighting[1].crops and not sighting[1].is_scenery]
    for sighting in sorted(candidates, key=lambda sighting: -sighting[1].priority):
        if group := next((group for group in groups if _is_same_static_object(group[0], sighting)), None):
            group.append(sighting)
        elif len(groups) < MAX_DOUBTFUL_COUNT:
            groups.append([sighting])
    return [Doubt(_build_track(index + 1, footage, group), group) for index, group in enumerate(groups)]


def _is_same_static_object(first: Sighting, second: Sighting) -> bool:
    return (
        first[0].view.key == second[0].view.key
        and not (first[1].has_moved or second[1].has_moved)
        and box_iou(first[1].boxes[-1], second[1].boxes[-1]) > SAME_OBJECT_IOU
    )


def _build_track(track_id: int, footage: Footage, group: Sequence[Sighting]) -> DoubtfulTrack:
    segment, item = group[0]
    return DoubtfulTrack(
        id=track_id,
        video_name=footage.get_video(segment.view).name,
        start_s=min(member.times_s[0] for _, member in group),
        end_s=max(member.times_s[-1] for _, member in group),
        class_name=item.class_name,
        confidence=round(item.confidence, 3),
        crops=[TrackCrop(image_name=crop.image_name, box=crop.box) for crop in item.crops],
    )
