"""Rule-based checks of boxes, within one image and along a track."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise

from studio.dataset.boxes import box_centre, box_ioa, box_iou, box_max_side, interpolate_corners
from studio.dataset.linking import Frame, Track, link_tracks
from studio.dataset.records import Box, Corners, Image
from studio.review.label_issues.findings import Correction, Finding

DUPLICATE_IOU = 0.8
MIN_THICKNESS_PX, MAX_ASPECT_RATIO, MAX_AREA_FRACTION = 1.5, 15, 0.98
VOTE_RADIUS, MIN_VOTE_COUNT = 4, 3
# In box sizes: the neighbours' maximum deviation from a linear path, and a jump's minimum.
MAX_PATH_DEVIATION, MIN_JUMP_DISTANCE = 0.25, 0.45

Classes = Mapping[int, str]


def check_image(image: Image, boxes: Sequence[Box], classes: Classes) -> Iterator[Finding]:
    if image.status == "flagged":
        yield Finding("flagged", f"Its labels were imported with a problem: {image.problem}", 0.95)
    labels = [box for box in boxes if not box.ignored]
    # The simulator's boxes are exact: two birds may overlap, and a wing seen edge-on is a line.
    for first_box, second_box in combinations(labels, 2):
        if (
            second_box.origin != "simulator"
            and box_iou(first_box.corners, second_box.corners) >= DUPLICATE_IOU
        ):
            names = " and a ".join(dict.fromkeys(classes[box.class_id] for box in (first_box, second_box)))
            correction: Correction | None = "delete" if first_box.class_id == second_box.class_id else None
            yield Finding(
                "duplicate",
                f"Two boxes on one object, a {names}",
                0.99,
                second_box.corners,
                second_box.id,
                correction,
            )
    for box in labels:
        min_side = min(box.width, box.height)
        edges = box.x1, box.y1, image.width - box.x2, image.height - box.y2
        is_too_thin = min_side < MIN_THICKNESS_PX or (
            box.size > MAX_ASPECT_RATIO * min_side and min(edges) > 0
        )
        covers_image = box.width * box.height > MAX_AREA_FRACTION * image.width * image.height
        if box.origin != "simulator" and (is_too_thin or covers_image):
            shape = (
                "covers the whole image" if covers_image else f"is only {box.width:.3g}×{box.height:.3g} px"
            )
            reason = f"A {classes[box.class_id]}'s box {shape}"
            yield Finding("degenerate", reason, 0.97, box.corners, box.id, "delete")


def check_tracks(frames: Sequence[Frame], classes: Classes) -> Iterator[tuple[int, Finding]]:
    """Yield (index into `frames`, finding) for each class change, jump or missing box along a track."""
    tracks = link_tracks(frames)
    short_track_box_ids = {
        box.id for track in tracks if len(track) < MIN_VOTE_COUNT for box in track.values()
    }
    for track in tracks:
        if len(track) > MIN_VOTE_COUNT:
            yield from _find_class_changes(track, classes)
            yield from _find_jumps_and_gaps(frames, track, short_track_box_ids, classes)


def _find_class_changes(track: Track, classes: Classes) -> Iterator[tuple[int, Finding]]:
    if len(class_counts := Counter(box.class_id for box in track.values())) == 1:
        return
    boxes = list(track.values())
    for box_index, (index, box) in enumerate(track.items()):
        neighbours = boxes[max(box_index - VOTE_RADIUS, 0) : box_index] + boxes[box_index + 1 :][:VOTE_RADIUS]
        [(majority_class_id, vote_count)] = Counter(other.class_id for other in neighbours).most_common(1)
        if vote_count == len(neighbours) and majority_class_id != box.class_id:
            score = 0.98 if box.track else 1 - 0.6 ** (vote_count - 1.5)
        elif box_index and boxes[box_index - 1].class_id != box.class_id and (box.track or len(boxes) > 8):
            # For a lasting change of class, report the frame on the side of the rarer class.
            if class_counts[boxes[box_index - 1].class_id] < class_counts[box.class_id]:
                index, box, majority_class_id = list(track)[box_index - 1], boxes[box_index - 1], box.class_id
            else:
                majority_class_id = boxes[box_index - 1].class_id
            score = 0.9 if box.track else 0.5
        else:
            continue
        if not box.ignored:
            reason = (
                f"A {classes[box.class_id]} here, but a {classes[majority_class_id]} in the frames beside it"
            )
            finding = Finding(
                "class change", reason, score, box.corners, box.id, "reclassify", majority_class_id
            )
            yield index, finding


def _find_jumps_and_gaps(
    frames: Sequence[Frame], track: Track, short_track_box_ids: set[int], classes: Classes
) -> Iterator[tuple[int, Finding]]:
    for index in range(min(track) + 2, max(track) - 1):
        box, frame = track.get(index), frames[index]
        if box and (box.ignored or box.origin == "simulator"):
            continue
        if not (expected := _predict_corners(frames, track, index)):
            continue
        neighbour = track[index - 1]
        name = classes[neighbour.class_id]

        def get_deviation(box: Box, expected: Corners = expected) -> float:
            return abs(box_centre(box.corners) - box_centre(expected)) / box_max_side(expected)

        if box is None:
            if neighbour.ignored or neighbour.origin == "simulator":  # it may have passed behind something
                continue
            if any(box_ioa(expected, other_box.corners) > 0.7 for other_box in frame.boxes):
                continue
            box = min(
                (other_box for other_box in frame.boxes if other_box.id in short_track_box_ids),
                key=get_deviation,
                default=None,
            )
        if box is None:
            reason = f"A {name} is labelled in the frames before and after, but not here"
            gap = Finding("gap", reason, 0.9, expected, None, "add", neighbour.class_id, expected)
            yield index, gap
        elif get_deviation(box) > MIN_JUMP_DISTANCE and get_deviation(box) * box_max_side(expected) > 2:
            reason = (
                f"A {name}'s box jumps {get_deviation(box) * box_max_side(expected):.0f} px off its track"
            )
            score = min(0.7 + 0.3 * get_deviation(box), 0.95)
            yield index, Finding("jump", reason, score, box.corners, box.id, "move", None, expected)


def _predict_corners(frames: Sequence[Frame], track: Track, index: int) -> Corners | None:
    """Return the corners of `track` interpolated at the frame `index`.

    Return None unless the track's boxes in the two frames on each side exist and lie on a linear path.
    """
    neighbours = [index + offset for offset in (-2, -1, 1, 2)]
    if not all(other in track for other in neighbours):
        return None

    def interpolate_at(first: int, last: int, target: int) -> Corners:
        fraction = (frames[target].number - frames[first].number) / (
            frames[last].number - frames[first].number
        )
        return interpolate_corners(track[first].corners, track[last].corners, fraction)

    for (first, middle), (_, last) in pairwise(pairwise(neighbours)):
        if (
            abs(box_centre(interpolate_at(first, last, middle)) - box_centre(track[middle].corners))
            > MAX_PATH_DEVIATION * track[middle].size
        ):
            return None
    return interpolate_at(neighbours[1], neighbours[2], index)
