"""Pre-labelling: storing a model's detections on unlabelled images as proposals."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby, pairwise, starmap
from statistics import median
from typing import Any

from studio.dataset.database.predictions import get_predicted_image_ids, map_detector_classes
from studio.dataset.database.project import Project
from studio.dataset.database.review import accepts_proposals
from studio.dataset.database.selection import Selection
from studio.dataset.records import Image, Proposal
from studio.errors import JobStoppedError, StudioError
from studio.inference.cache import (
    detect_readable_images,
    get_detector_key,
    read_cached_predictions,
    require_shared_class,
)
from studio.inference.streams.client import SubmittedFrame, TrackingClient
from studio.inference.streams.messages import FrameResult
from studio.inference.video.records import Track
from studio.jobs import Job
from studio.models.registry import Model
from studio.models.thresholds import Thresholds, format_thresholds
from studio.review.clips import get_interval_s, is_video, read_frame
from studio.review.model_tracks import link_model_proposals, store_tracks
from studio.review.proposals import store_proposals

# In a clip that is sparser or shorter than this, each frame is detected alone and the boxes are then linked.
MAX_TRACKING_INTERVAL_S, MIN_TRACKING_S = 0.45, 2.0
_STOP_MESSAGE = "Pre-labelling was stopped. The boxes proposed so far are kept."


@dataclass(frozen=True)
class PrelabelReport:
    image_count: int
    proposal_count: int
    unreadable_count: int
    thresholds: dict[str, float]
    track_count: int = 0

    def to_dict(self) -> dict[str, Any]:
        return {
            "images": self.image_count,
            "proposals": self.proposal_count,
            "tracks": self.track_count,
            "unreadable": self.unreadable_count,
            "thresholds": self.thresholds,
        }

    @property
    def summary(self) -> str:
        tracks = f"Tracks proposed: {self.track_count:,}. " * bool(self.track_count)
        return (
            f"Processed {self.image_count:,} unlabelled images. {tracks}"
            f"Boxes proposed: {self.proposal_count:,}, from {format_thresholds(self.thresholds)}. "
            "They become labels when accepted in Review."
        ) + f" Missing or damaged files: {self.unreadable_count:,}." * bool(self.unreadable_count)


def prelabel_images(
    project: Project,
    model: Model,
    selection: Selection | None = None,
    confidence: float | None = None,
    job: Job | None = None,
) -> PrelabelReport:
    """Store the detections of `model` on the unlabelled images of `selection` as proposals. Return a report.

    The proposals on the frames of a clip form tracks. An image's earlier proposals are replaced, unless they
    have been edited. `confidence` replaces the model's thresholds.
    """
    thresholds = model.thresholds.override(confidence)
    job, selection = job or Job(), (selection or Selection()).resolve_names(project.db)
    unlabelled_images = project.images(replace(selection, statuses=("unlabelled",)))
    if not (images := [image for image in unlabelled_images if accepts_proposals(project, image.id)]):
        raise StudioError(
            "No unlabelled images in the selection need proposals. Import images or videos that have no "
            "labels, or check labelled ones for label issues."
        )
    dense_clips: list[list[Image]] = []
    sparse_clips: list[list[Image]] = []
    for _, group in groupby(images, lambda image: (image.sequence_id, image.camera)):
        job.raise_if_stopping(_STOP_MESSAGE)
        if is_video(project, frames := list(group)):
            intervals_s = list(starmap(get_interval_s, pairwise(frames)))
            is_dense = median(intervals_s) <= MAX_TRACKING_INTERVAL_S and sum(intervals_s) >= MIN_TRACKING_S
            (dense_clips if is_dense else sparse_clips).append(frames)
    tracked_ids = {image.id for frames in dense_clips for image in frames}
    counts = _track_clips(project, model, dense_clips, thresholds, job)
    counts += _detect_images(
        project, model, [image for image in images if image.id not in tracked_ids], thresholds, job
    )
    for frames in sparse_clips:
        counts["tracks"] += link_model_proposals(project, frames)
    by_class = thresholds.get_thresholds(project.classes().values())
    return PrelabelReport(
        counts["images"], counts["proposals"], len(images) - counts["images"], by_class, counts["tracks"]
    )


def _detect_images(
    project: Project, model: Model, images: list[Image], thresholds: Thresholds, job: Job
) -> Counter[str]:
    counts: Counter[str] = Counter()
    cached_ids = get_predicted_image_ids(project, get_detector_key(model))
    cached_results = (
        (image, read_cached_predictions(project, model, [image])[image.id])
        for image in images
        if image.id in cached_ids
    )
    with closing(
        detect_readable_images(project, model, [image for image in images if image.id not in cached_ids], job)
    ) as new_results:
        for image, detections in chain(cached_results, new_results):
            job.raise_if_stopping(_STOP_MESSAGE)
            detections = thresholds.filter_detections(detections)
            counts.update(images=1, proposals=store_proposals(project, image, detections, model.name, 0))
    return counts


def _track_clips(
    project: Project, model: Model, clips: list[list[Image]], thresholds: Thresholds, job: Job
) -> Counter[str]:
    counts: Counter[str] = Counter()
    if not clips:
        return counts
    total_count = sum(map(len, clips))
    job.report_progress("Loading the detector")
    with TrackingClient(model, job, thresholds) as client:
        class_names = map_detector_classes(project, client.class_names)
        require_shared_class(project, model, class_names)
        class_ids = {name: class_id for class_id, name in project.classes().items()}
        for frames in clips:
            tracks: list[Track] = []
            try:
                for message in client.iterate_results(_read_frames(project, frames)):
                    tracks += message.ended_tracks
                    if isinstance(message, FrameResult):
                        counts["images"] += 1
                        job.report_image_progress(
                            f"Tracking with {model.name}", counts["images"], total_count
                        )
            except JobStoppedError:
                frames = frames[: max((track.boxes[-1].frame_index + 1 for track in tracks), default=0)]
            proposed_tracks = [
                {
                    frames[index].id: Proposal(
                        class_id, *corners, confidence=track.confidence, detector=model.name
                    )
                    for index, _, corners in track.boxes
                }
                for track in tracks
                if (class_id := class_ids.get(class_names[track.class_name])) is not None
            ]
            if frames:
                track_count, proposal_count = store_tracks(project, frames, proposed_tracks)
                counts.update(tracks=track_count, proposals=proposal_count)
            job.raise_if_stopping(_STOP_MESSAGE)
    return counts


def _read_frames(project: Project, frames: list[Image]) -> Iterator[SubmittedFrame]:
    """Yield the index, time and pixels of each of `frames` that is readable."""
    times_s = accumulate(starmap(get_interval_s, pairwise(frames)), initial=0.0)
    for index, (frame, time_s) in enumerate(zip(frames, times_s, strict=True)):
        if (pixels := read_frame(project, frame)).size:
            yield index, time_s, pixels
