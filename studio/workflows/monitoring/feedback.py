"""Storing an event's frames in the project, as a false alarm or as a track for review."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from studio.dataset.boxes import clip_corners, crop_boxes
from studio.dataset.database.classes import add_class
from studio.dataset.database.imports import open_sequence
from studio.dataset.database.project import Project
from studio.dataset.database.review import replace_model_proposals
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import (
    NewImage,
    Source,
    add_images,
    add_sequence,
    add_source,
    get_sequence_progress,
    list_sources,
    lock_source,
)
from studio.dataset.database.splits import get_layout_keys_by_sequence
from studio.dataset.fingerprints import compute_fingerprint
from studio.dataset.media.images import ImageArray, encode_jpeg
from studio.dataset.records import IMPORTED_SUBSET, Box, Image, Proposal, ReviewStatus
from studio.dataset.splits.assignment import assign_splits
from studio.errors import StudioError
from studio.jobs import Job
from studio.review.editor import Editor
from studio.workflows.monitoring.events import Event, TrackedFrame, compute_square_region

Verdict = Literal["false alarm", "review"]

MAX_FRAME_COUNTS: dict[Verdict, int] = {"false alarm": 8, "review": 40}
CROP_CONTEXT_RATIO, MIN_CROP_SIDE_PX = 3, 160
JPEG_QUALITY = 95


@dataclass(frozen=True)
class Submission:
    """The images that an event added to `source_name`. There are none if it had been stored before."""

    verdict: Verdict
    source_name: str
    image_ids: list[int]

    @property
    def summary(self) -> str:
        if not self.image_ids:
            return f"This event is already in {self.source_name}."
        next_step = "Check them in Review" if self.verdict == "review" else "The next training uses them"
        return f"Images added to {self.source_name}: {len(self.image_ids):,}. {next_step}."


def store_false_alarm(
    project: Project, video_name: str, event: Event, frames: Iterable[TrackedFrame], job: Job
) -> Submission:
    """Store crops around `event` in the train split, as images without an object of the event's class.

    Real targets are not learnt as background: the rest of the frame is not stored, the source is annotated
    only for the event's class, and crops that contain another track are omitted. If every crop contains one,
    the other tracks are stored as ignored boxes of any class.
    """
    project.require_writable()
    class_id, crops = add_class(project, event.class_name), []
    for frame in frames:
        job.raise_if_stopping()
        if crop := _crop_false_alarm(frame, event, class_id):
            crops.append(crop)
    _require_images(crops, event)
    name = f"false-{event.class_name}-alarms"
    source = add_source(project, "import", name, {}, key=f"events:{name.casefold()}", class_ids=[class_id])
    crops = [crop for crop in crops if not crop.boxes] or crops
    image_ids = store_new_images(project, source, video_name, "train", crops)
    return Submission("false alarm", source.name, list(image_ids.values()))


def list_false_alarm_sources(project: Project) -> list[Source]:
    """Return the sources that `store_false_alarm` has created."""
    return [
        source
        for source in list_sources(project)
        if source.kind == "import" and re.fullmatch(r"false-.+-alarms(-\d+)?", source.name)
    ]


def store_track_for_review(
    project: Project, video_name: str, event: Event, frames: Iterable[TrackedFrame], model_name: str, job: Job
) -> Submission:
    """Store the whole `frames` of `event` as unlabelled images, with a proposal for every track in them."""
    project.require_writable()
    images, proposal_lists = [], []
    for frame in frames:
        job.raise_if_stopping()
        images.append(_encode_image(frame.image, frame.time_s, "unlabelled"))
        proposal_lists.append(_build_proposals(project, frame, model_name))
    _require_images(images, event)
    source = add_source(
        project, "import", "tracks-for-review", {}, key="events:review", class_ids=list(project.classes())
    )
    image_ids = store_new_images(project, source, video_name, None, images)
    with project.transaction():
        for index, image_id in image_ids.items():
            replace_model_proposals(project, image_id, proposal_lists[index])
    assign_splits(project)
    return Submission("review", source.name, list(image_ids.values()))


def retract_submission(project: Project, submission: Submission) -> None:
    """Reject the images that `submission` added, which excludes them from training and exports."""
    if images := project.list_images_by_id(submission.image_ids):
        Editor(project).set_statuses([image.id for image in images], "rejected")


def _require_images(images: Sequence[NewImage], event: Event) -> None:
    if not images:
        raise StudioError(f"Event {event.id} has no frame that can be read, so nothing was stored.")


def _encode_image(
    pixels: ImageArray, time_s: float, status: ReviewStatus, boxes: Sequence[Box] = ()
) -> NewImage:
    height, width = pixels.shape[:2]
    image = Image(width, height, time_s=round(time_s, 6), subset=IMPORTED_SUBSET, status=status)
    return NewImage(image, encode_jpeg(pixels, JPEG_QUALITY), boxes)


def _crop_false_alarm(frame: TrackedFrame, event: Event, class_id: int) -> NewImage | None:
    """Return the crop of `frame` around `event`, or None if the event has no box in that frame."""
    if not (corners := frame.find_box(event.id)):
        return None
    height, width = frame.image.shape[:2]
    x1, y1, x2, y2 = compute_square_region(corners, width, height, CROP_CONTEXT_RATIO, MIN_CROP_SIDE_PX)
    other_boxes = [
        Box(class_id, *track.corners, origin="model", ignored=True, unsure=True)
        for track in frame.tracks
        if track.id != event.id
    ]
    boxes = crop_boxes(other_boxes, x1, y1, x2 - x1, y2 - y1)
    return _encode_image(frame.image[y1:y2, x1:x2], frame.time_s, "accepted", boxes)


def _build_proposals(project: Project, frame: TrackedFrame, model_name: str) -> list[Proposal]:
    height, width = frame.image.shape[:2]
    return [
        Proposal(
            add_class(project, track.class_name),
            *corners,
            track=str(track.id),
            confidence=track.confidence,
            detector=model_name,
        )
        for track in frame.tracks
        if (corners := clip_corners(track.corners, width, height))
    ]


def get_ids_by_fingerprint(project: Project, source: Source) -> dict[int, int]:
    """Return the ids of the images of `source` that are not rejected."""
    images = project.images(Selection(sources=(source.name,)))
    return {image.fingerprint: image.id for image in images if image.status != "rejected"}


def store_new_images(
    project: Project, source: Source, video_name: str, split: str | None, images: Sequence[NewImage]
) -> dict[int, int]:
    """Store those of `images` that `source` lacks as a new sequence. Return their ids by index in `images`.

    The sequences of `video_name` share a layout, and therefore a split. If `split` is None, it is automatic.
    """
    with lock_source(project, source):
        stored_ids = get_ids_by_fingerprint(project, source)
        fingerprints = [compute_fingerprint(image.jpeg) for image in images]
        indices = {key: index for index, key in enumerate(fingerprints) if key not in stored_ids}
        if not indices:
            return {}
        with project.transaction():
            cursor = open_sequence(project, source, video_name, split)  # creates the layout
            sequence_id = cursor.sequence_id
            if cursor.last_step >= 0:
                layout_key = get_layout_keys_by_sequence(project)[sequence_id]
                number = max(get_sequence_progress(project, source)) + 1
                sequence_id = add_sequence(project, source, number, layout_key)
        batch = [
            replace(images[index], image=replace(images[index].image, step=step))
            for step, index in enumerate(indices.values())
        ]
        add_images(project, sequence_id, batch)
        stored_ids = get_ids_by_fingerprint(project, source)
    return {index: stored_ids[fingerprint] for fingerprint, index in indices.items()}
