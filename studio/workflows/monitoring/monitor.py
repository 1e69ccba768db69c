"""The state that the Detect tab displays, and the interface that files and streams share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace

from studio.errors import StudioError
from studio.inference.streams.client import POLL_INTERVAL_S, TrackingClient
from studio.inference.streams.masks import load_masks, save_masks
from studio.inference.streams.messages import FrameResult, SourceEnded, SourceOptions, TrackingMessage
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job
from studio.models.registry import Model
from studio.workflows.monitoring.events import Event, EventLog, TrackedFrame

PLAYBACK_POLL_INTERVAL_S = 0.02
MAX_THUMBNAIL_DELAY_S = 0.1  # after the last measurement of a track, its box is only a prediction


class Monitor(ABC):
    """One open video source. `run_tracking` and `run_playback` each run on a thread until their job stops.

    `run_playback` calls `on_frame` with each frame to display. The playback controls never block.
    """

    def __init__(self, source: VideoSource, name: str, on_frame: Callable[[TrackedFrame], None]) -> None:
        self.source, self.name, self._on_frame = source, name, on_frame
        self.masks, self._masks_lock = load_masks(source), threading.Lock()
        self.event_log = EventLog()
        self.is_playing, self.is_tracking = True, False
        self.position_s = self.duration_s = 0.0
        self._tracking_status = ""

    def store_masks(self) -> None:
        """Write the current `masks` to the user's masks file. Any thread may call this."""
        with self._masks_lock:
            save_masks(self.source, self.masks)

    def reset_tracking(self) -> None:
        """Discard the events. Call this before each `run_tracking`, once the previous one has returned."""
        self.event_log, self.is_tracking = self._create_event_log(), True
        self._tracking_status = "Loading the model…"

    def run_tracking(self, model: Model, job: Job) -> None:
        """Add the tracks that `model` finds to `event_log`. If the source fails, raise `StudioError`."""
        event_log = self.event_log
        try:
            with TrackingClient(model, job, is_real_time=True) as client:
                masks = self.masks
                options = SourceOptions(masks, images="all" if self.source.is_live else "events")
                client.open_source(None, self.source, options)
                while not job.is_stopping:
                    if masks != self.masks:
                        client.set_masks(None, masks := self.masks)
                    if not (message := client.poll_message(POLL_INTERVAL_S)):
                        continue
                    time_s = message.time_s if isinstance(message, FrameResult) else event_log.time_s
                    event_log.apply_update(time_s, message.update)
                    self._handle_message(message)
                    self._create_thumbnails(message, job)
                    if isinstance(message, SourceEnded):
                        if message.error:
                            raise StudioError(f"{self.name}: {message.error}.")
                        break
        finally:
            event_log.end_all_events()

    def format_timestamp(self, time_s: float) -> str:
        """Return `time_s` for a file of events. For a live source it includes the date."""
        return self.format_time(time_s)

    def _create_thumbnails(self, message: TrackingMessage, job: Job) -> None:
        """Give each event that `message` confirms a thumbnail, from the message's own frame if possible."""
        for track in (event.track for event in message.update.events if event.state == "confirmed"):
            if job.is_stopping or not (event := self.event_log.find_event(track.id)):
                continue
            if (
                isinstance(message, FrameResult)
                and message.image is not None
                and message.time_s <= track.end_s + MAX_THUMBNAIL_DELAY_S
                and any(box.track_id == track.id for box in message.update.boxes)
            ):
                tracks = self.event_log.list_tracks(message.time_s)
                frames = [TrackedFrame(message.time_s, message.image, tracks)]
            else:  # the target had gone by the time its track was confirmed
                frames = list(self.read_event_frames(replace(event, end_s=track.end_s), 1))
            for frame in frames:
                self.event_log.create_thumbnail(event.id, frame)

    @abstractmethod
    def run_playback(self, job: Job) -> None: ...

    @abstractmethod
    def toggle_playback(self) -> None: ...

    @abstractmethod
    def play_event(self, event: Event) -> None: ...

    @abstractmethod
    def read_event_frames(self, event: Event, max_count: int) -> Iterator[TrackedFrame]:
        """Return a lazy iterator over at most `max_count` frames, centred in equal parts of `event`."""

    @abstractmethod
    def format_time(self, time_s: float) -> str: ...

    @abstractmethod
    def describe_status(self) -> str:
        """Return the state of tracking, in a few words."""

    @abstractmethod
    def describe_frame(self) -> str:
        """Return a caption for the displayed frame, or "" if it needs none."""

    @abstractmethod
    def _create_event_log(self) -> EventLog: ...

    @abstractmethod
    def _handle_message(self, message: TrackingMessage) -> None:
        """Process `message`, after its update has been applied to `event_log`."""
