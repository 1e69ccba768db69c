"""The tracking process: one loaded detector, and a thread with a pipeline for each source or camera."""

import queue
import signal
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2

from studio.dataset.media.images import read_image
from studio.errors import StudioError
from studio.inference.client import DetectorReady
from studio.inference.detector import Detector
from studio.inference.loading import load_detector
from studio.inference.streams.messages import FrameResult, SourceEnded, TrackingMessage
from studio.inference.streams.requests import (
    AcknowledgeImage,
    Finish,
    OpenSource,
    Request,
    SetMasks,
    SubmitFrame,
)
from studio.inference.streams.runner import CameraTracker, SourceTracker
from studio.models.thresholds import Thresholds
from studio.processes import ParentConnection

MAX_UNACKNOWLEDGED_IMAGES = 2  # per source


@dataclass
class _Session:
    """The tracker of one key. `frames` holds the submitted frames, and None after the last one."""

    tracker: CameraTracker
    frames: queue.SimpleQueue[SubmitFrame | None] = field(default_factory=queue.SimpleQueue)
    sent_image_count: int = 0
    acknowledged_image_count: int = 0

    def generate_messages(self) -> Iterator[TrackingMessage]:
        if isinstance(self.tracker, SourceTracker):
            yield from map(self._limit_images, self.tracker.generate_messages())
        else:
            yield from map(self._process_frame, iter(self.frames.get, None))
            yield SourceEnded(update=self.tracker.end_tracks())

    def finish(self) -> None:
        self.frames.put(None)
        if isinstance(self.tracker, SourceTracker):
            self.tracker.stop()

    def _process_frame(self, frame: SubmitFrame) -> FrameResult:
        try:
            image = read_image(frame.image) if isinstance(frame.image, Path) else frame.image
        except (StudioError, OSError) as error:
            return FrameResult(
                frame_index=frame.frame_index, time_s=frame.time_s, size=(0, 0), warning=str(error)
            )
        return self.tracker.process_frame(frame.frame_index, frame.time_s, image, frame.work_fraction)

    def _limit_images(self, message: TrackingMessage) -> TrackingMessage:
        if isinstance(message, FrameResult) and message.image is not None:
            is_behind = self.sent_image_count - self.acknowledged_image_count >= MAX_UNACKNOWLEDGED_IMAGES
            if is_behind and not message.has_confirmation:
                return replace(message, image=None)
            self.sent_image_count += 1
        return message


@dataclass(frozen=True)
class _SessionEnded:
    key: Hashable
    session: _Session
    thread: threading.Thread


class _Server:
    def __init__(self, parent: ParentConnection, detector: Detector, thresholds: Thresholds) -> None:
        self._parent, self._detector, self._thresholds = parent, detector, thresholds
        self._inbox: queue.SimpleQueue[Request | _SessionEnded | Exception] = queue.SimpleQueue()
        self._sessions: dict[Hashable, _Session] = {}
        self._threads: dict[Hashable, threading.Thread] = {}

    def serve_forever(self) -> None:
        threading.Thread(target=self._receive_requests, daemon=True).start()
        while True:
            match item := self._inbox.get():
                case Exception():
                    raise item
                case _SessionEnded(key, session, thread):
                    if self._threads[key] is thread:
                        del self._threads[key]
                    if self._sessions.get(key) is session:
                        del self._sessions[key]
                case _:
                    self._handle_request(item)

    def _receive_requests(self) -> None:
        while True:
            self._inbox.put(self._parent.receive())

    def _handle_request(self, request: Request) -> None:
        match request, self._sessions.get(key := request.key):
            case OpenSource(source=source, options=options), session:
                if session:
                    session.finish()
                self._start_session(key, SourceTracker(self._detector, self._thresholds, source, options))
            case SubmitFrame() as frame, session:
                session = session or self._start_session(
                    key, CameraTracker(self._detector, self._thresholds, history_s=frame.history_s)
                )
                session.frames.put(frame)
            case SetMasks(masks=masks), _Session() as session:
                session.tracker.masks = masks
            case AcknowledgeImage(), _Session() as session:
                session.acknowledged_image_count += 1
            case Finish(), _Session():
                self._sessions.pop(key).finish()

    def _start_session(self, key: Hashable, tracker: CameraTracker) -> _Session:
        session = self._sessions[key] = _Session(tracker)
        arguments = key, session, self._threads.get(key)
        self._threads[key] = threading.Thread(target=self._run_session, args=arguments, daemon=True)
        self._threads[key].start()
        return session

    def _run_session(
        self, key: Hashable, session: _Session, previous_thread: threading.Thread | None
    ) -> None:
        try:
            if previous_thread:  # so that the messages of one key stay in order
                previous_thread.join()
            for message in session.generate_messages():
                self._parent.send(replace(message, key=key))
            self._inbox.put(_SessionEnded(key, session, threading.current_thread()))
        except Exception as error:
            self._inbox.put(error)


def serve_requests(parent: ParentConnection, model_path: Path, digest: str, thresholds: Thresholds) -> None:
    """Load the model in `model_path`, send `DetectorReady`, and serve the requests of a `TrackingClient`."""
    # A service manager signals every process at once, and the parent still needs this one to end its tracks.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Cameras run in parallel. On a frame's small operations, thread pools cost more CPU time than they save.
    cv2.setNumThreads(1)
    detector = load_detector(model_path, digest, parent.warn, thread_count=1)[0]
    parent.send(DetectorReady(list(detector.class_names.values())))
    _Server(parent, detector, thresholds).serve_forever()
