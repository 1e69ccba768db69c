"""Tracking one camera or source. The tracking process and the deployment bundle both run this."""

import math
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.errors import ParseError
from studio.inference.detector import Detector
from studio.inference.streams.clips import ClipRecorder
from studio.inference.streams.messages import (
    LIVE_HISTORY_S,
    FrameResult,
    SourceEnded,
    SourceOptions,
    SourceStatus,
    TrackingMessage,
)
from studio.inference.streams.read_ahead import StopRequestedError
from studio.inference.streams.readers import AccessDeniedError, SourceLostError, SourceReader
from studio.inference.streams.sources import VideoSource
from studio.inference.video.pipeline import TrackingPipeline
from studio.inference.video.records import Polygon, TrackingUpdate
from studio.models.thresholds import Thresholds

Message = TypeVar("Message", bound=TrackingMessage)

MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S = 0.5, 5
DENIED_RETRY_DELAY_S = 60  # cameras lock an account after a few failed logins


class CameraTracker:
    """A `TrackingPipeline` with rectangular `masks`, which any thread may replace between frames."""

    def __init__(
        self,
        detector: Detector,
        thresholds: Thresholds,
        masks: tuple[Corners, ...] = (),
        history_s: float = math.inf,
    ) -> None:
        self._pipeline = TrackingPipeline(detector, thresholds, history_s=history_s)
        self._regions: list[Polygon] = []
        self.masks = masks

    def process_frame(
        self, frame_index: int, time_s: float, image: ImageArray, work_fraction: float = 1
    ) -> FrameResult:
        height, width = image.shape[:2]
        if (
            regions := [convert_mask_to_polygon(mask, width, height) for mask in self.masks]
        ) != self._regions:
            self._regions = regions
            self._pipeline.set_ignore_regions(regions)
        update = self._pipeline.process(frame_index, time_s, image, work_fraction)
        return FrameResult(frame_index=frame_index, time_s=time_s, size=(width, height), update=update)

    def end_tracks(self) -> TrackingUpdate:
        return self._pipeline.finish()


class SourceTracker(CameraTracker):
    """Tracks `source` until it ends or `stop` is called. A live source is reconnected whenever it is lost."""

    def __init__(
        self, detector: Detector, thresholds: Thresholds, source: VideoSource, options: SourceOptions
    ) -> None:
        default_history_s = LIVE_HISTORY_S if source.is_live else math.inf
        super().__init__(detector, thresholds, options.masks, options.history_s or default_history_s)
        self._options, self._stop_event = options, threading.Event()
        self._recorder = ClipRecorder(options.clip_directory, source) if options.clip_directory else None
        self._reader = SourceReader(source, self._stop_event, self._recorder)
        self._start_time: float | None = None  # of the first frame
        self._frame_index, self._time_s = -1, 0.0

    def stop(self) -> None:
        """End `generate_messages` after the current frame. Any thread may call this."""
        self._stop_event.set()

    def generate_messages(self) -> Generator[TrackingMessage, None, None]:
        """Yield status changes and a result for each processed frame, and finally `SourceEnded`."""
        yield SourceStatus(state="connecting")
        retry_delay_s, error_text = MIN_RETRY_DELAY_S, None
        while True:
            previous_index = self._frame_index
            try:
                yield from self._track_connection()
            except StopRequestedError:
                pass
            except ParseError as error:
                error_text = str(error)
            except SourceLostError as error:
                is_denied = isinstance(error, AccessDeniedError)
                if is_denied and self._start_time is None:
                    error_text = str(error)
                    break
                yield self._attach_clips(
                    SourceStatus(state="reconnecting", cause=str(error), update=self.end_tracks())
                )
                is_first_failure = self._frame_index > previous_index
                retry_delay_s = (
                    MIN_RETRY_DELAY_S if is_first_failure else min(2 * retry_delay_s, MAX_RETRY_DELAY_S)
                )
                if not self._stop_event.wait(DENIED_RETRY_DELAY_S if is_denied else retry_delay_s):
                    continue
            break
        yield self._attach_clips(SourceEnded(error=error_text, update=self.end_tracks()))

    def _track_connection(self) -> Iterator[TrackingMessage]:
        if self._recorder:
            self._recorder.reset()
        index_offset, time_offset_s = self._frame_index + 1, None
        with closing(self._reader.read_frames()) as frames:
            for frame in frames:
                if time_offset_s is None:
                    time_offset_s = self._get_resumption_time_s()
                    yield SourceStatus(state="connected", duration_s=self._reader.duration_s)
                self._frame_index, self._time_s = (
                    index_offset + frame.index,
                    round(time_offset_s + frame.time_s, 6),
                )
                if self._recorder:
                    self._recorder.handle_frame(self._time_s, frame.rotation)
                if self._frame_index % self._options.stride == 0:
                    result = self.process_frame(self._frame_index, self._time_s, image := frame.to_bgr())
                    images = self._options.images
                    has_image = images == "all" or (images == "events" and result.has_confirmation)
                    result = replace(
                        result, image=image if has_image else None, dropped_count=self._reader.dropped_count
                    )
                    yield self._attach_clips(result)

    def _get_resumption_time_s(self) -> float:
        """Return the time of a connection's first frame, which includes the time spent disconnected."""
        if self._start_time is None:
            self._start_time = time.monotonic()
            return 0
        return round(max(time.monotonic() - self._start_time, self._time_s + MIN_RETRY_DELAY_S), 3)

    def _attach_clips(self, message: Message) -> Message:
        if not self._recorder:
            return message
        clip_paths = self._recorder.handle_events(message.update.events)
        warning, self._recorder.warning = self._recorder.warning, None
        return replace(message, clip_paths=clip_paths, warning=warning)


def convert_mask_to_polygon(mask: Corners, width: int, height: int) -> Polygon:
    x_scale, y_scale = (width, height) if max(mask) <= 1 else (1, 1)
    x1, y1, x2, y2 = mask[0] * x_scale, mask[1] * y_scale, mask[2] * x_scale, mask[3] * y_scale
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
