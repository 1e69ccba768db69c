"""The JSON records of `detect` and `watch`, which the deployment bundle returns too."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from studio.dataset.records import Detection
from studio.inference.streams.messages import TrackingMessage
from studio.inference.video.records import Track
from studio.models.thresholds import Thresholds

Record = dict[str, Any]


def build_detection_record(
    path: str, detection: Detection, thresholds: Thresholds, **fields: float
) -> Record:
    return {
        "image": path,
        "class": detection.class_name,
        "confidence": detection.confidence,
        "box": detection.corners,
        "threshold": thresholds.get_threshold(detection.class_name),
        **fields,
    }


def build_track_records(path: str, tracks: Iterable[Track], thresholds: Thresholds) -> list[Record]:
    """Return one record for each box of `tracks`, in order of frame and track."""
    records = (
        build_detection_record(
            path,
            Detection(track.class_name, track.confidence, box),
            thresholds,
            frame=frame_index,
            time_s=time_s,
            track=track.id,
        )
        for track in tracks
        for frame_index, time_s, box in track.boxes
    )
    return sorted(records, key=lambda record: (record["frame"], record["track"]))


def build_event_records(source_name: str, message: TrackingMessage) -> list[Record]:
    """Return one record for each event in `message`. `box` and `frame` are those at `end_s`."""
    return [
        {
            "source": source_name,
            "track": event.track.id,
            "state": event.state,
            "class": event.track.class_name,
            "confidence": event.track.confidence,
            "start_s": event.track.start_s,
            "end_s": event.track.end_s,
            "box": event.track.boxes[-1].box,
            "frame": event.track.boxes[-1].frame_index,
            "reported_at": datetime.now(UTC).isoformat(timespec="milliseconds"),
        }
        | ({"clip": str(path)} if (path := message.clip_paths.get(event.track.id)) else {})
        for event in message.update.events
    ]
