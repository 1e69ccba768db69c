"""Detection and tracking in the caller's process. This module is the interface of the deployment bundle.

The bundle consists of this module and of everything that it imports.
"""

import json
import logging
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Detection
from studio.errors import StudioError
from studio.inference.streams.messages import (
    LIVE_HISTORY_S,
    SourceEnded,
    SourceOptions,
    SourceStatus,
    TrackingMessage,
    parse_mask,
)
from studio.inference.streams.output_records import Record, build_event_records, build_track_records
from studio.inference.streams.runner import CameraTracker, SourceTracker
from studio.inference.streams.sources import VideoSource, parse_source
from studio.models.thresholds import Thresholds

Masks = Iterable[Sequence[float]]

MODEL_NAME, THRESHOLDS_NAME = "model.onnx", "thresholds.json"
_LOGGER = logging.getLogger("studio")


class StandaloneModel:
    """The detector of the bundle in `directory`. `confidence` replaces its thresholds.

    Each camera may run on its own thread. `ignore` holds masks (x1, y1, x2, y2): in fractions of the frame if
    no value exceeds 1, otherwise in pixels. Invalid input raises `StudioError`.
    """

    def __init__(self, directory: Path | str, confidence: float | None = None) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # which ONNX Runtime reads when it is imported
        from studio.inference.onnx_runtime import build_onnx_detector

        self._detector = build_onnx_detector(Path(directory, MODEL_NAME).read_bytes())
        stored_thresholds = Thresholds(**json.loads(Path(directory, THRESHOLDS_NAME).read_bytes()))
        self.thresholds = stored_thresholds.override(confidence)

    def watch(
        self, source: str | Path | int, ignore: Masks = (), clips: str | Path | None = None
    ) -> Generator[Record, None, None]:
        """Yield the events of a file, stream URL or camera number, as `simd3 watch` prints them."""
        video_source, clip_directory = parse_source(source), Path(clips).resolve() if clips else None
        if clip_directory:
            clip_directory.mkdir(parents=True, exist_ok=True)
        options = SourceOptions(
            tuple(map(parse_mask, ignore)), history_s=LIVE_HISTORY_S, clip_directory=clip_directory
        )
        with closing(self._generate_messages(video_source, options)) as messages:
            for message in messages:
                yield from build_event_records(video_source.name, message)

    def detect_in_video(self, path: str | Path, ignore: Masks = ()) -> list[Record]:
        """Return the tracks of the video file at `path`, as `simd3 detect --json` prints them."""
        messages = self._generate_messages(
            VideoSource.from_path(path), SourceOptions(tuple(map(parse_mask, ignore)))
        )
        tracks = [track for message in messages for track in message.ended_tracks]
        return build_track_records(str(path), tracks, self.thresholds)

    def detect_in_image(self, image: ImageArray) -> list[Detection]:
        """Return the detections in the BGR `image`, most confident first."""
        [detections] = self._detector.detect([image], self.thresholds.minimum)
        return self.thresholds.filter_detections(detections.to_records(self._detector.class_names))

    def create_tracker(self, ignore: Masks = ()) -> CameraTracker:
        """Return a tracker for frames that the caller decodes."""
        return CameraTracker(self._detector, self.thresholds, tuple(map(parse_mask, ignore)), LIVE_HISTORY_S)

    def _generate_messages(
        self, source: VideoSource, options: SourceOptions
    ) -> Generator[TrackingMessage, None, None]:
        """Yield the messages of `source`, and log its problems. A source that gave no frame raises."""
        has_connected = False
        with closing(
            SourceTracker(self._detector, self.thresholds, source, options).generate_messages()
        ) as messages:
            for message in messages:
                match message:
                    case SourceStatus(state="connected"):
                        has_connected = True
                    case SourceStatus(state="reconnecting"):
                        _LOGGER.warning("%s: %s. Reconnecting.", source.name, message.cause)
                    case SourceEnded(error=str(error)):
                        if not has_connected:
                            raise StudioError(f"{source.name}: {error}.")
                        _LOGGER.warning("%s: %s.", source.name, error)
                if message.warning:
                    _LOGGER.warning(message.warning)
                yield message
