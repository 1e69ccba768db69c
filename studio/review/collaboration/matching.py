"""Finding a hand-over's images and boxes in the project, where an import may have changed their ids."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from studio.dataset.boxes import box_iou
from studio.dataset.database.handovers import find_reimport_candidates
from studio.dataset.database.project import Project
from studio.dataset.records import Box, Image
from studio.review.collaboration.handover_reader import ReturnedHandover
from studio.review.geometry import SAME_OBJECT_IOU
from studio.review.history import read_original_states


@dataclass(frozen=True)
class ImageMatch:
    """The project's `image` that corresponds to an image of a hand-over.

    `is_modified` is true if their fingerprints differ, so the annotator may have labelled different content.
    """

    image: Image
    is_modified: bool = False


@dataclass(frozen=True)
class BoxMatch:
    """The project's box that corresponds to a box of a hand-over.

    `is_certain` is false if their IoU is below `SAME_OBJECT_IOU`, so they may be on different objects.
    """

    box_id: int
    is_certain: bool


def match_images(
    project: Project, handover: ReturnedHandover, image_ids: Collection[int]
) -> dict[int, ImageMatch]:
    """Return the matching project image for each of the hand-over's `image_ids` that has one.

    Images are matched by id first, and then by size, fingerprint and name.
    """
    matches = {}
    for image in project.list_images_by_id(list(image_ids)):
        their_image = handover.images[image.id]
        is_modified = image.fingerprint != their_image.fingerprint
        if _get_size(image) == _get_size(their_image) and (image.name == their_image.name or not is_modified):
            matches[image.id] = ImageMatch(image, is_modified)
    missing_images = [handover.images[image_id] for image_id in sorted(image_ids) if image_id not in matches]
    return (
        matches | _match_reimported_images(project, handover, missing_images) if missing_images else matches
    )


def match_boxes(
    project: Project, handover: ReturnedHandover, image_id: int, versions: Mapping[int, Sequence[Box]]
) -> dict[int, BoxMatch]:
    """Return the imported box that replaced each hand-over box that is missing from `image_id`.

    `versions` has the states to compare, and has the same keys as the result: the hand-over's box ids. The
    matching is one-to-one, by descending IoU, and earlier ids in `versions` win ties.
    """
    boxes = project.boxes(image_id)
    missing_ids = [box_id for box_id in versions if all(box.id != box_id for box in boxes)]
    new_boxes = [box for box in boxes if box.id not in handover.box_ids]
    if not (missing_ids and new_boxes):
        return {}
    original_states = read_original_states(project, [image_id], skip_corrupt=True)
    imported_boxes = [
        box
        for box in new_boxes
        if box.origin in ("import", "simulator") or original_states.get((image_id, box.id), box)
    ]
    pairs = [
        (max(_score_pair(version, box) for version in versions[box_id]), box_id, box.id)
        for box_id in missing_ids
        for box in imported_boxes
    ]
    matches: dict[int, BoxMatch] = {}
    matched_ids = set()
    for (iou, _), box_id, our_id in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if iou > 0 and box_id not in matches and our_id not in matched_ids:
            matches[box_id] = BoxMatch(our_id, iou >= SAME_OBJECT_IOU)
            matched_ids.add(our_id)
    return matches


def _score_pair(theirs: Box, ours: Box) -> tuple[float, bool]:
    """Return the IoU of `theirs` and `ours`, and whether their classes are equal.

    Boxes with the same track name count as having an IoU of 1.
    """
    iou = 1.0 if theirs.track and theirs.track == ours.track else box_iou(theirs.corners, ours.corners)
    return iou, theirs.class_id == ours.class_id


def _match_reimported_images(
    project: Project, handover: ReturnedHandover, missing: Sequence[Image]
) -> dict[int, ImageMatch]:
    """Return matches, by image id, for the `missing` images among those added after the hand-over.

    An image with several candidates gets no match.
    """
    images_by_key: dict[object, list[Image]] = defaultdict(list)
    for image in find_reimport_candidates(project, handover.key, missing):
        for key in _list_content_keys(image):
            images_by_key[key].append(image)
    matches, matched_ids = {}, set()
    for their_image in missing:
        candidates = next(
            (images_by_key[key] for key in _list_content_keys(their_image) if key in images_by_key), []
        )
        if len(candidates) == 1 and (image := candidates[0]).id not in matched_ids:
            matches[their_image.id] = ImageMatch(
                image, is_modified=image.fingerprint != their_image.fingerprint
            )
            matched_ids.add(image.id)
    return matches


def _list_content_keys(image: Image) -> list[tuple]:
    """Return lookup keys for `image`, from the most to the least specific."""
    size = _get_size(image)
    return [(size, image.fingerprint, image.name), (size, image.fingerprint), (size, image.name)]


def _get_size(image: Image) -> tuple[int, int]:
    return image.width, image.height
