"""The options of a tracked source, and the messages that tracking it produces."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.errors import StudioError
from studio.inference.video.records import Track, TrackingUpdate

ConnectionState = Literal["connecting", "connected", "reconnecting"]

LIVE_HISTORY_S = 60


@dataclass(frozen=True)
class SourceOptions:
    """How a source is tracked.

    `masks` are rectangles to ignore: in fractions of the frame if no value exceeds 1, otherwise in pixels.
    Every `stride`th frame is processed. `images` selects the results that carry their frame: none, those with
    a `confirmed` event, or all that the receiver has time for. A track keeps the boxes of its last
    `history_s` seconds; the default is all of them for a file, and a minute for a live source.
    """

    masks: tuple[Corners, ...] = ()
    stride: int = 1
    images: Literal["none", "events", "all"] = "none"
    history_s: float | None = None
    clip_directory: Path | None = None


def parse_mask(mask: str | Sequence[float]) -> Corners:
    """Return the corners of `mask`, which is four numbers or the text "X1,Y1,X2,Y2"."""
    try:
        x1, y1, x2, y2 = map(float, mask.split(",") if isinstance(mask, str) else mask)
        if 0 <= x1 < x2 < math.inf and 0 <= y1 < y2 < math.inf:
            return x1, y1, x2, y2
    except (TypeError, ValueError):
        pass
    raise StudioError(f"{mask!r} is not a mask. Write X1,Y1,X2,Y2, with 0 <= X1 < X2 and 0 <= Y1 < Y2.")


@dataclass(frozen=True, kw_only=True)
class TrackingMessage:
    """A message about the source or camera `key`. Every subclass may carry events in `update`.

    `clip_paths` has the saved clip of each of those events, by track id. `warning` is a complete sentence.
    """

    key: Hashable = None
    update: TrackingUpdate = field(default_factory=TrackingUpdate)
    clip_paths: Mapping[int, Path] = field(default_factory=dict)
    warning: str | None = None

    @property
    def ended_tracks(self) -> list[Track]:
        return [event.track for event in self.update.events if event.state == "ended"]

    @property
    def has_confirmation(self) -> bool:
        return any(event.state == "confirmed" for event in self.update.events)


@dataclass(frozen=True, kw_only=True)
class FrameResult(TrackingMessage):
    """The result for one frame. `size` is its width and height, or zeros if it is an unreadable file.

    `frame_index`, `time_s` and track ids continue across reconnections. `dropped_count` is the number of
    frames of a live source that were dropped so far.
    """

    frame_index: int
    time_s: float
    size: tuple[int, int]
    image: ImageArray | None = None
    dropped_count: int = 0


@dataclass(frozen=True, kw_only=True)
class SourceStatus(TrackingMessage):
    """A change of a source's connection. `cause` is a clause that says why it is reconnecting.

    `duration_s` is the length of a connected recording, or 0 if that is unknown.
    """

    state: ConnectionState
    cause: str = ""
    duration_s: float = 0


@dataclass(frozen=True, kw_only=True)
class SourceEnded(TrackingMessage):
    """The last message of a source, which ends its tracks. `error` is a clause that says why it failed."""

    error: str | None = None
