"""Grouping the images of an export into clips, and numbering their tracks."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from studio.dataset.exporting.contents import ExportItem
from studio.dataset.formats.file_index import CONTENT_TYPE_DIRECTORIES, parse_split_name
from studio.dataset.formats.writing import ExportEntry
from studio.dataset.linking import Frame, link_whole_tracks
from studio.dataset.names import fold_case, generate_numbered_names, slugify_name

_GENERIC_NAMES = {"", "frame", "img1", *CONTENT_TYPE_DIRECTORIES}


def assign_clips(items: Sequence[ExportItem], requires_tracks: bool) -> None:
    """Set the clip name, frame index and track ids of the entries of `items`, which are not crops.

    A clip is the images of one sequence, camera and split. If `requires_tracks` is true, it also has one
    image size and file type, every image is in a clip, boxes without a track are linked, and track ids
    restart in each clip. Otherwise a single image is no clip, and track ids are unique in the export.
    """
    items_by_key: dict[tuple[object, ...], list[ExportItem]] = defaultdict(list)
    for item in items:
        image, [entry] = item.image, item.entries
        shape = (image.width, image.height, entry.suffix) if requires_tracks else None
        items_by_key[image.sequence_id, image.camera, image.split, shape].append(item)
    track_ids, used_names, name_generators = count(1), set[str](), dict[str, Iterator[str]]()
    for clip_items in items_by_key.values():
        clip_items.sort(key=lambda item: item.image.step)
        entries = [item.entries[0] for item in clip_items]
        if requires_tracks:
            _number_linked_tracks(entries, [item.image.step for item in clip_items])
        else:
            _number_named_tracks(entries, track_ids)
        if requires_tracks or len(entries) > 1:
            stem = _get_clip_stem(clip_items[0].image.name)
            names = name_generators.setdefault(fold_case(stem), generate_numbered_names(stem))
            name = next(name for name in names if fold_case(name) not in used_names)
            used_names.add(fold_case(name))
            for index, entry in enumerate(entries):
                entry.clip_name, entry.frame_index = name, index


def _get_clip_stem(image_name: str) -> str:
    """Return a directory name for the clip whose first image is `image_name`."""
    *directories, file_name = image_name.split("/")
    prefix = os.path.splitext(file_name)[0].rstrip("0123456789").rstrip("-_. ")
    names = [
        name
        for name in (*directories, prefix)
        if fold_case(name) not in _GENERIC_NAMES and not parse_split_name(name)
    ]
    return slugify_name(names[-1] if names else "") or "clip"


def _number_named_tracks(entries: Sequence[ExportEntry], track_ids: Iterator[int]) -> None:
    ids_by_name: dict[str, int] = defaultdict(lambda: next(track_ids))
    for entry in entries:
        if any(box.track for box in entry.boxes):
            # An unsure box is repeated for each class, and only its first copy continues the track.
            first_boxes = {box.track: box for box in reversed(entry.boxes)}
            entry.track_ids = [
                ids_by_name[box.track] if box.track and first_boxes[box.track] is box else 0
                for box in entry.boxes
            ]


def _number_linked_tracks(entries: Sequence[ExportEntry], steps: Sequence[int]) -> None:
    box_ids = count(1)
    frames = [
        Frame(
            entry.id, step, entry.width, "unreviewed", [replace(box, id=next(box_ids)) for box in entry.boxes]
        )
        for entry, step in zip(entries, steps, strict=True)
    ]
    track_ids = {
        box.id: track_id
        for track_id, track in enumerate(link_whole_tracks(frames), start=1)
        for box in track.values()
    }
    for entry, frame in zip(entries, frames, strict=True):
        entry.track_ids = [track_ids[box.id] for box in frame.boxes]
