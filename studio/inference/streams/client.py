"""The client of the tracking process, which is used for files, live sources and submitted frames."""

import math
import threading
from collections import deque
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.errors import StudioError
from studio.inference.client import MAX_PENDING_ARRAYS, DetectorReady
from studio.inference.streams.messages import FrameResult, SourceEnded, SourceOptions, TrackingMessage
from studio.inference.streams.requests import (
    AcknowledgeImage,
    Finish,
    OpenSource,
    Request,
    SetMasks,
    SubmitFrame,
)
from studio.inference.streams.sources import VideoSource
from studio.inference.video.records import Track
from studio.jobs import Job
from studio.models.process import start_model_process
from studio.models.registry import Model
from studio.models.thresholds import Thresholds
from studio.processes import count_usable_cores

SubmittedFrame = tuple[int, float, ImageArray | Path]  # frame index, time in seconds, image

POLL_INTERVAL_S = 0.1


class TrackingClient:
    """A client that runs one tracking pipeline per key in a child process, with `model` loaded once.

    A key is any hashable, picklable value. Its frames come either from a source that the child reads
    (`open_source`) or from the caller (`submit`). Its messages arrive in order, and end with `SourceEnded`;
    the key may then be used again. Entering the context waits for the model to load, or for `job` to stop.
    One thread receives messages, and any thread may send requests. The child has a low priority unless
    `is_real_time`.
    """

    def __init__(
        self, model: Model, job: Job, thresholds: Thresholds | None = None, is_real_time: bool = False
    ) -> None:
        self._model, self._job, self._thresholds = model, job, thresholds or model.thresholds
        self._is_real_time, self._send_lock = is_real_time, threading.Lock()

    def __enter__(self) -> Self:
        arguments = self._model.path, self._model.digest, self._thresholds
        with ExitStack() as stack:
            self._processes, self._worker = stack.enter_context(
                start_model_process(
                    "detection",
                    "studio.inference.streams.worker:serve_requests",
                    *arguments,
                    is_low_priority=not self._is_real_time,
                )
            )
            self.class_names = self._processes.wait_for_message(DetectorReady, self._job).class_names
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def open_source(self, key: Hashable, source: VideoSource, options: SourceOptions | None = None) -> None:
        """Start tracking `source`. A file is read as fast as possible, and none of its frames is dropped."""
        options = options or SourceOptions()
        if options.clip_directory:  # the child has another working directory
            options = replace(options, clip_directory=options.clip_directory.resolve())
        self._send(OpenSource(key, source, options))

    def submit(
        self,
        key: Hashable,
        frame_index: int,
        time_s: float,
        image: ImageArray | Path,
        history_s: float = math.inf,
        work_fraction: float = 1,
    ) -> None:
        """Submit a BGR array or the absolute path of a project's image. Exactly one `FrameResult` follows.

        A track keeps the boxes of its last `history_s` seconds, as given with the first frame of `key`. See
        `TrackingPipeline.process` for `work_fraction`.
        """
        self._send(SubmitFrame(key, frame_index, time_s, image, history_s, work_fraction))

    def set_masks(self, key: Hashable, masks: Iterable[Corners]) -> None:
        """Replace the masks of the active `key`. See `SourceOptions`."""
        self._send(SetMasks(key, tuple(masks)))

    def finish(self, key: Hashable) -> None:
        """Stop the source `key`, or end its submitted frames. If it was active, `SourceEnded` follows."""
        self._send(Finish(key))

    def poll_message(self, timeout_s: float = 0) -> TrackingMessage | None:
        message = self._processes.receive(timeout_s)[1]
        if isinstance(message, FrameResult) and message.image is not None:
            self._send(AcknowledgeImage(message.key))
        return message

    def track_sources(
        self, sources: Sequence[tuple[VideoSource, SourceOptions]]
    ) -> Generator[TrackingMessage, None, None]:
        """Track `sources`, and yield their messages, keyed by index, until all have ended.

        Live sources run at once, and files a few at a time. If the job is stopped, the running sources still
        end their tracks, and the generator then returns normally.
        """
        waiting_files = deque(index for index, (source, _) in enumerate(sources) if not source.is_live)
        live_keys: set[Hashable] = {index for index, (source, _) in enumerate(sources) if source.is_live}
        file_keys: set[Hashable] = set()

        def receive_message() -> TrackingMessage | None:
            if isinstance(message := self.poll_message(POLL_INTERVAL_S), SourceEnded):
                live_keys.discard(message.key)
                file_keys.discard(message.key)
            return message

        def stop_sources() -> Iterator[TrackingMessage]:
            for key in live_keys | file_keys:
                self.finish(key)
            while live_keys or file_keys:
                if message := receive_message():
                    yield message

        for index, (source, options) in enumerate(sources):
            if source.is_live:
                self.open_source(index, source, options)
        try:
            while (live_keys or file_keys or waiting_files) and not self._job.is_stopping:
                while waiting_files and len(file_keys) < max(count_usable_cores() // 2, 1):
                    file_keys.add(index := waiting_files.popleft())
                    self.open_source(index, *sources[index])
                if message := receive_message():
                    yield message
        except GeneratorExit:
            if any(options.clip_directory for _, options in sources):
                deque(stop_sources(), 0)  # the open clips are completed
            raise
        yield from stop_sources()

    def iterate_results(self, frames: Iterable[SubmittedFrame]) -> Iterator[TrackingMessage]:
        """Track the `frames` of one clip, and yield a `FrameResult` for each and then `SourceEnded`.

        No other key may be active. Raise `StudioError` if an image is unreadable, and `JobStoppedError` if
        the job is stopped; the client is then unusable.
        """
        pending_count = 0
        for frame in frames:
            self.submit(None, *frame)
            if (pending_count := pending_count + 1) > MAX_PENDING_ARRAYS:
                pending_count -= 1
                yield self._wait_for_message()
        if pending_count:
            self.finish(None)
            yield from (self._wait_for_message() for _ in range(pending_count + 1))

    def track_frames(self, frames: Iterable[SubmittedFrame]) -> list[Track]:
        """Return the tracks of `iterate_results(frames)`, in order of id."""
        tracks = (track for message in self.iterate_results(frames) for track in message.ended_tracks)
        return sorted(tracks, key=lambda track: track.id)

    def _wait_for_message(self) -> TrackingMessage:
        while True:
            self._job.raise_if_stopping("Detection was stopped.")
            if message := self.poll_message(POLL_INTERVAL_S):
                if message.warning:
                    raise StudioError(message.warning)
                return message

    def _send(self, request: Request) -> None:
        with self._send_lock:
            self._worker.send(request)
