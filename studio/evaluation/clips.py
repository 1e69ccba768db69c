"""Evaluation of a detector's tracks on the video clips among a project's images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from studio.dataset.database.predictions import map_detector_classes
from studio.dataset.database.project import Project
from studio.dataset.records import IMPORTED_SUBSET, Image
from studio.dataset.snapshots import DatasetSnapshot
from studio.evaluation.metrics.tracks import ConfirmedTrack, TrackCollector, TrackCounts
from studio.inference.streams.client import TrackingClient
from studio.inference.streams.messages import FrameResult
from studio.jobs import Job
from studio.models.registry import Model
from studio.models.thresholds import Thresholds

MAX_FRAME_INTERVAL_S = 0.105  # the median interval of a clip: 10 frames a second
MAX_GAP_S = 0.5  # a longer gap between frames starts a new clip
MIN_CLIP_DURATION_S = 1

ClipTracks = dict[str, list[ConfirmedTrack]]  # by the project's class name


@dataclass(frozen=True)
class Clip:
    """Consecutive `images` of one camera, with their increasing `times_s`."""

    images: list[Image]
    times_s: list[float]

    @property
    def duration_s(self) -> float:
        return (self.times_s[-1] - self.times_s[0]) * len(self.times_s) / (len(self.times_s) - 1)


@dataclass(frozen=True)
class ClipEvaluation:
    clip_count: int
    duration_s: float
    class_counts: dict[str, TrackCounts]

    def to_dict(self) -> dict[str, Any]:
        return {
            "count": self.clip_count,
            "duration_s": self.duration_s,
            "classes": {name: counts.to_dict() for name, counts in self.class_counts.items()},
        }


def find_clips(images: Sequence[Image]) -> list[Clip]:
    """Return the runs of `images` that are consecutive frames of one camera at video rate."""
    frames_by_camera: dict[tuple[int, int], dict[float, Image]] = defaultdict(dict)
    for image in images:
        if image.time_s is not None:
            frames_by_camera[image.sequence_id, image.camera][image.time_s] = image
    clips = []
    for frames in frames_by_camera.values():
        all_times_s = np.sort(list(frames))
        for times_s in np.split(all_times_s, np.flatnonzero(np.diff(all_times_s) > MAX_GAP_S) + 1):
            if np.ptp(times_s) >= MIN_CLIP_DURATION_S and np.median(np.diff(times_s)) <= MAX_FRAME_INTERVAL_S:
                clips.append(Clip([frames[time_s] for time_s in times_s], times_s.tolist()))
    return clips


def _has_track_ids(snapshot: DatasetSnapshot, clip: Clip) -> bool:
    """Return whether most labels of `clip` belong to a track. A clip without labels needs none."""
    labels = [box for image in clip.images for box in snapshot.get_labels(image)]
    return 2 * sum(box.track is not None for box in labels) >= len(labels)


def select_clips(snapshot: DatasetSnapshot, images: Sequence[Image]) -> tuple[list[Clip], list[str]]:
    """Return the clips among `images` whose tracks can be scored, and notes on the videos that cannot."""
    all_clips, notes = find_clips(images), []
    clips = [clip for clip in all_clips if _has_track_ids(snapshot, clip)]
    if skipped_count := len(all_clips) - len(clips):
        notes.append(
            f"Tracks are not evaluated in {skipped_count:,} of {len(all_clips):,} clips, "
            "whose labels have no track ids."
        )
    video_frames = (image for image in images if image.subset == IMPORTED_SUBSET and image.time_s is not None)
    if not all_clips and any(box.track for image in video_frames for box in snapshot.get_labels(image)):
        notes.append(
            "Tracks are not evaluated, because no video is labelled at 10 frames a second for a second. "
            "Import the videos with --stride 1."
        )
    return clips, notes


def track_clips(
    project: Project, model: Model, thresholds: Thresholds, clips: Sequence[Clip], job: Job
) -> Iterator[ClipTracks]:
    """Run the video pipeline with `model` on each of `clips`, and yield its tracks."""
    job.report_progress("Loading the detector")
    frame_count, tracked_count = sum(len(clip.images) for clip in clips), 0
    with TrackingClient(model, job, thresholds) as client:
        class_names = map_detector_classes(project, client.class_names)
        for clip in clips:
            collector = TrackCollector()
            paths = map(project.file_of, clip.images)
            for message in client.iterate_results(
                zip(range(len(clip.images)), clip.times_s, paths, strict=True)
            ):
                time_s = message.time_s if isinstance(message, FrameResult) else clip.times_s[-1]
                collector.add_update(time_s, message.update)
                tracked_count += isinstance(message, FrameResult)
                job.report_image_progress(f"Tracking with {model.name}", tracked_count, frame_count)
            tracks: ClipTracks = defaultdict(list)
            for confirmed in collector.tracks:
                tracks[class_names[confirmed.track.class_name]].append(confirmed)
            yield tracks


def score_clips(
    snapshot: DatasetSnapshot, clips: Sequence[Clip], tracks: Sequence[ClipTracks]
) -> ClipEvaluation:
    """Return the metrics of the `tracks` of each of `clips`, for the classes that it is annotated for."""
    counts: dict[int, TrackCounts] = defaultdict(TrackCounts)
    for clip, clip_tracks in zip(clips, tracks, strict=True):
        for class_id in set().union(*map(snapshot.get_annotated_classes, clip.images)):
            boxes = [
                [box for box in snapshot.boxes[image.id] if box.class_id == class_id] for image in clip.images
            ]
            counts[class_id].add_clip(clip.times_s, boxes, clip_tracks.get(snapshot.classes[class_id], []))
    return ClipEvaluation(
        len(clips),
        sum(clip.duration_s for clip in clips),
        {snapshot.classes[class_id]: counts[class_id] for class_id in sorted(counts)},
    )
