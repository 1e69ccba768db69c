"""Watching files, network streams and cameras for events."""

import logging
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from studio.errors import JobStoppedError, StudioError
from studio.inference.streams.client import TrackingClient
from studio.inference.streams.masks import MaskSelection
from studio.inference.streams.messages import (
    LIVE_HISTORY_S,
    FrameResult,
    SourceEnded,
    SourceOptions,
    SourceStatus,
    TrackingMessage,
)
from studio.inference.streams.output_records import Record, build_event_records
from studio.inference.streams.sources import VideoSource, parse_source
from studio.jobs import Job
from studio.models.registry import Model
from studio.processes import ProcessLostError

CONNECTION_TIMEOUT_S = 3  # for retrying a first connection
DROP_REPORT_INTERVAL_S = 600
_LOGGER = logging.getLogger("studio")


class _SourceMonitor:
    """The state of one watched source, from which its log lines and its last events are derived."""

    def __init__(self, source: VideoSource, log: Callable[[str], object]) -> None:
        self.name, self._is_live, self._log = source.name, source.is_live, log
        self.has_connected = self.has_ended = False
        self.cause = ""  # of the current disconnection
        self.live_records: dict[int, Record] = {}
        self._dropped_count, self._next_drop_report_time = 0, 0.0

    def handle_message(self, message: TrackingMessage) -> list[Record]:
        """Update the state with `message`, and return the records of its events."""
        records = build_event_records(self.name, message)
        for record in records:
            self.live_records[record["track"]] = record.copy()
            if record["state"] == "ended":
                del self.live_records[record["track"]]
        match message:
            case FrameResult():
                self._handle_frame(message)
            case SourceStatus(state="connected"):
                if self._is_live:
                    self._log(f"{self.name}: connected.")
                self.has_connected, self.cause = True, ""
            case SourceStatus(state="reconnecting", cause=cause) if cause != self.cause:
                self.cause = cause
                self._log(f"{self.name}: {cause}. Reconnecting.")
            case SourceEnded():
                self.has_ended = True
        return records

    def _handle_frame(self, result: FrameResult) -> None:
        for box in result.update.boxes:
            if record := self.live_records.get(box.track_id):
                record.update(end_s=result.time_s, box=box.box, frame=result.frame_index)
        if result.dropped_count > self._dropped_count and time.monotonic() >= self._next_drop_report_time:
            self._dropped_count = result.dropped_count
            self._next_drop_report_time = time.monotonic() + DROP_REPORT_INTERVAL_S
            self._log(f"{self.name}: dropping frames to keep up ({result.dropped_count:,} so far).")


def watch_sources(
    model: Model,
    source_texts: Sequence[str | Path | int],
    confidence: float | None = None,
    masks: MaskSelection | None = None,
    clip_directory: Path | None = None,
    wait: bool = False,
    job: Job | None = None,
    log: Callable[[str], object] = _LOGGER.warning,
) -> Generator[Record, None, None]:
    """Yield the event records of `source_texts` until every source has ended or `job` is stopped.

    Every confirmed track is also reported as ended. `log` receives the changes of each connection. After the
    last event, raise `StudioError` if a source failed. Unless `wait` is true, watching also fails when the
    only remaining sources have never connected.
    """
    job, masks, thresholds = job or Job(), masks or MaskSelection(), model.thresholds.override(confidence)
    sources = _parse_sources(source_texts)
    options = SourceOptions(history_s=LIVE_HISTORY_S, clip_directory=clip_directory)
    requests = [(source, replace(options, masks=masks.get_masks(source, job))) for source in sources]
    if clip_directory:
        clip_directory.mkdir(parents=True, exist_ok=True)
    monitors, errors = {index: _SourceMonitor(source, log) for index, source in enumerate(sources)}, []
    with (
        suppress(JobStoppedError),
        TrackingClient(model, job, thresholds, is_real_time=True) as client,
        closing(client.track_sources(requests)) as messages,
    ):
        deadline = time.monotonic() + CONNECTION_TIMEOUT_S
        try:
            for message in messages:
                assert isinstance(message.key, int)
                yield from (monitor := monitors[message.key]).handle_message(message)
                if message.warning:
                    job.warn(message.warning)
                remaining = [other for other in monitors.values() if not other.has_ended]
                if isinstance(message, SourceEnded) and message.error:
                    errors.append(f"{monitor.name}: {message.error}.")
                    if remaining:
                        log(errors[-1])
                is_unreachable = all(other.cause and not other.has_connected for other in remaining)
                if is_unreachable and not wait and not job.is_stopping and time.monotonic() > deadline:
                    remedy = "Check the source, or use --wait to keep trying."
                    errors += [f"{other.name}: {other.cause}. {remedy}" for other in remaining]
                    break
        except ProcessLostError:
            for monitor in monitors.values():
                yield from (record | {"state": "ended"} for record in monitor.live_records.values())
            raise
    if errors:
        raise StudioError("\n".join(errors))


def _parse_sources(source_texts: Sequence[str | Path | int]) -> list[VideoSource]:
    """Return the sources with distinct names, since two URLs may differ only in their redacted parts."""
    if not source_texts:
        raise StudioError("Give at least one video file, stream URL or camera number.")
    sources: dict[str, VideoSource] = {}
    for source in map(parse_source, source_texts):
        name, number = source.name, 1
        while name in sources:
            name = f"{source.name} ({(number := number + 1)})"
        sources[name] = replace(source, name=name)
    return list(sources.values())
