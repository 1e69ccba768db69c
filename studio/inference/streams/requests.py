"""The requests that `TrackingClient` sends to the tracking process."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.streams.messages import SourceOptions
from studio.inference.streams.sources import VideoSource


@dataclass(frozen=True)
class Request:
    key: Hashable


@dataclass(frozen=True)
class OpenSource(Request):
    source: VideoSource
    options: SourceOptions


@dataclass(frozen=True)
class SubmitFrame(Request):
    frame_index: int
    time_s: float
    image: ImageArray | Path
    history_s: float
    work_fraction: float


@dataclass(frozen=True)
class SetMasks(Request):
    masks: tuple[Corners, ...]


@dataclass(frozen=True)
class AcknowledgeImage(Request):
    pass


@dataclass(frozen=True)
class Finish(Request):
    pass
