"""Decoding videos with PyAV, for both import and detection."""

import math
import os
import stat
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from studio.dataset.media.images import ImageArray
from studio.dataset.media.value_range import (
    MAX_SHARED_WIDTH_RATIO,
    ValueRange,
    measure_value_range,
    scale_to_uint8,
)
from studio.errors import ParseError

DEFAULT_STRIDE = 10
DEFAULT_FRAME_RATE = 25.0  # FFmpeg's, for a video that declares none
MAX_FRAME_PIXELS = 2**26  # twice an 8K frame
MAX_TIMESTAMP_GAP_S = 10  # in a format that allows discontinuities, a longer gap is one
# FFmpeg selects a demuxer by content. These read nothing but their own input, unlike playlists (HLS, DASH,
# concat), SDP files and image sequences, which name other files and hosts.
SELF_CONTAINED_FORMATS = (
    "mov,avi,matroska,mpegts,mpeg,asf,flv,live_flv,ogg,mxf,nut,dv,dhav,rm,ivf,gif,apng,yuv4mpegpipe,"
    "h264,hevc,obu,av1,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe"
)
_UNDECODABLE_MESSAGE = "it is not a video that can be decoded, or is damaged"
_DEEP_GREY_FORMATS = {f"gray{depth}{order}" for depth in (10, 12, 14, 16, "f32") for order in ("le", "be")}
_ROTATE_CODES = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}
_ARRIVAL_TIME_BASE = Fraction(1, 1000)
_MIN_INTERVAL_S = 1e-4
_MIN_RANGE_OVERLAP = 0.8  # as a fraction of the narrower range


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.reformatter = VideoReformatter()  # caches the conversion tables, and is not thread-safe


_THREAD_STATE = _ThreadState()


@dataclass(frozen=True, slots=True)
class VideoFrame:
    """A decoded frame that is not yet converted to BGR.

    `index` counts the displayed frames from 0, and `time_s` is the presentation time since the first one.
    `rotation` is in degrees, counterclockwise. `grey_range` is the range of a frame with more than 8 bits of
    grey that maps to 0–255.
    """

    index: int
    time_s: float
    decoded: av.VideoFrame
    rotation: int = 0
    grey_range: ValueRange | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the upright frame."""
        width, height = self.decoded.width, self.decoded.height
        return (height, width) if self.rotation % 180 else (width, height)

    def to_bgr(self) -> ImageArray:
        """Return the upright frame as a new, contiguous array. Any thread may call this."""
        if self.grey_range:
            grey_image = scale_to_uint8(self.decoded.to_ndarray(), self.grey_range)
            image = cv2.cvtColor(grey_image, cv2.COLOR_GRAY2BGR)
        else:
            converted = _THREAD_STATE.reformatter.reformat(self.decoded, format="bgr24", threads=1)
            image = converted.to_ndarray()
            if converted is self.decoded:  # the decoder may still use this buffer as a reference frame
                image = image.copy()
        if self.rotation in _ROTATE_CODES:
            image = cv2.rotate(image, _ROTATE_CODES[self.rotation])
        return np.ascontiguousarray(image, np.uint8)


@dataclass(frozen=True)
class VideoInfo:
    """The size of a video's upright frames, and the estimates of `VideoReader`."""

    width: int
    height: int
    frame_rate: float
    duration_s: float
    frame_count: int


class VideoReader:
    """The frames of the first video stream in `container`. It is a context manager, and is iterated once.

    Iteration yields every frame that can be decoded, and then raises `ParseError` if the video is truncated
    or damaged. `thread_count` is the number of decoder threads: 1 costs the least CPU time, and 0 uses every
    core. `frame_rate`, `duration_s` and `frame_count` are estimates from the header; the last two are 0 if
    they are unknown. `uses_arrival_times` is for a live stream whose format has no timestamps.
    """

    def __init__(
        self, container: InputContainer, thread_count: int = 1, uses_arrival_times: bool = False
    ) -> None:
        self._container, self._uses_arrival_times = container, uses_arrival_times
        streams = [
            stream
            for stream in container.streams.video
            if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
        ]
        if not streams:
            container.close()
            raise ParseError("it has no video stream that can be decoded")
        self.stream = streams[0]
        self._decoder = self.stream.codec_context
        self._decoder.thread_type, self._decoder.thread_count = "AUTO", thread_count
        self._decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._time_base = float(_ARRIVAL_TIME_BASE if uses_arrival_times else self.stream.time_base or 0)
        # The average rate of a raw bitstream is only FFmpeg's default.
        average_rate = (
            None if self._has_format_flag(av.format.Flags.no_timestamps) else self.stream.average_rate
        )
        rates = (
            float(rate) for rate in (average_rate, self._decoder.framerate, self.stream.guessed_rate) if rate
        )
        self.frame_rate = next((rate for rate in rates if 0 < rate <= 1000), DEFAULT_FRAME_RATE)
        stream_duration_s = (self.stream.duration or 0) * self._time_base
        self.duration_s = max(stream_duration_s or (container.duration or 0) / av.time_base, 0)
        self.frame_count = round(self.duration_s * self.frame_rate)
        self._is_avi = container.format.name == "avi"
        self._demuxed_end_s, self._is_demuxing_incomplete = 0.0, False
        self._damaged_packet_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[VideoFrame]:
        return self.iterate_from(0)

    def iterate_from(self, start_s: float) -> Iterator[VideoFrame]:
        """Yield the frames from `start_s` on. After a seek, their indices are estimated from their times."""
        return self.decode_frames(self.demux_packets(), start_s)

    def decode_frames(self, packets: Iterable[av.Packet | None], start_s: float = 0) -> Iterator[VideoFrame]:
        """Yield the frames of `packets`, which are some or all of those from `demux_packets`."""
        decoded_frames = self._decode_packets(packets)
        if (first := next(decoded_frames, None)) is None:
            raise ParseError(_UNDECODABLE_MESSAGE)
        rotation, origin_s = round(first.rotation / 90) * 90 % 360, self._get_timestamp_s(first)
        decoded_frames, first_time_s = chain([first], decoded_frames), 0.0
        if start_s > 0 and origin_s is not None:
            timestamp_s, decoded_frames = self._seek(origin_s + start_s, origin_s)
            first_time_s = timestamp_s - origin_s
        self._damaged_packet_count = 0  # a recording may start between two keyframes
        max_gap_s = MAX_TIMESTAMP_GAP_S if self._has_format_flag(av.format.Flags.ts_discont) else math.inf
        clock = FrameClock(first_time_s, 1 / self.frame_rate, max_gap_s)
        frame_index, grey_range = round(first_time_s * self.frame_rate), None
        for decoded in decoded_frames:
            if decoded.format.name in _DEEP_GREY_FORMATS:
                grey_range = _update_grey_range(grey_range, decoded)
            if (time_s := clock.advance(self._get_timestamp_s(decoded))) > start_s - _MIN_INTERVAL_S:
                yield VideoFrame(frame_index, time_s, decoded, rotation, grey_range)
            frame_index += 1
        if self._is_truncated(clock.max_interval_s):
            declared_count = max(self.stream.frames if self._is_avi else self.frame_count, frame_index + 1)
            raise ParseError(f"it ends after {frame_index:,} of its {declared_count:,} frames")
        if self._damaged_packet_count or self._is_demuxing_incomplete:
            raise ParseError(f"it is damaged, and only {frame_index:,} of its frames can be decoded")

    def _has_format_flag(self, flag: av.format.Flags) -> bool:
        return bool(self._container.format.flags & flag.value)

    def _get_timestamp_s(self, decoded: av.VideoFrame) -> float | None:
        # AVI stores no presentation times, and FFmpeg's guesses are out of order if there are B-frames.
        timestamp = decoded.dts if self._is_avi else decoded.pts
        return None if timestamp is None else timestamp * self._time_base

    def _seek(self, target_s: float, origin_s: float) -> tuple[float, Iterator[av.VideoFrame]]:
        """Return the timestamp of a keyframe at or before `target_s`, and the frames from that one on."""
        # In a container without an index, a seek may end after the keyframe.
        for margin_s in (0, 2, 20, math.inf):
            with suppress(av.FFmpegError):
                offset = round(max(target_s - margin_s, origin_s - 1, 0) / self._time_base)
                self._container.seek(offset, stream=self.stream)
                decoded_frames = self._decode_packets(self.demux_packets())
                first = next(decoded_frames, None)
                if (
                    first
                    and (timestamp_s := self._get_timestamp_s(first)) is not None
                    and timestamp_s <= target_s
                ):
                    return timestamp_s, chain([first], decoded_frames)
        raise ParseError("it does not support seeking")

    def _decode_packets(self, packets: Iterable[av.Packet | None]) -> Iterator[av.VideoFrame]:
        for packet in chain(packets, [None]):  # None flushes the decoder
            try:
                yield from self._decoder.decode(packet)
            except av.FFmpegError:
                self._damaged_packet_count += 1

    def demux_packets(self) -> Iterator[av.Packet]:
        """Yield the video stream's packets. This may run on another thread than `decode_frames`."""
        try:
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    end_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                    self._demuxed_end_s = max(self._demuxed_end_s, end_s)
                if packet.size and packet.stream_index == self.stream.index:
                    if self._uses_arrival_times:
                        packet.time_base = _ARRIVAL_TIME_BASE
                        packet.pts = packet.dts = round(time.perf_counter() / _ARRIVAL_TIME_BASE)
                    yield packet
        except av.FFmpegError:
            self._is_demuxing_incomplete = True

    def _is_truncated(self, max_interval_s: float) -> bool:
        """Return whether the header declares data beyond the end of the file.

        The declared frame count is no evidence: it includes frames that an edit list hides or that the camera
        dropped.
        """
        if self._container.format.name.startswith("mov"):
            entries, file_size = self.stream.index_entries, self._container.size or math.inf
            return len(entries) > 0 and entries[-1].pos + entries[-1].size > file_size
        if self._is_avi:
            declared_end_s = self.stream.frames * self._time_base
        elif self._container.duration_estimation_method == "stream":
            declared_end_s = (self._container.duration or 0) / av.time_base
        else:
            return False
        return self._demuxed_end_s < 0.98 * declared_end_s - 2 * max_interval_s


class FrameClock:
    """Converts a stream's timestamps, which may be missing or restart, to increasing times."""

    def __init__(self, first_time_s: float, default_interval_s: float, max_gap_s: float) -> None:
        self._default_interval_s = self.max_interval_s = default_interval_s
        self._max_gap_s = max(max_gap_s, 2 * default_interval_s)
        self._time_s = first_time_s - default_interval_s
        self._offset_s: float | None = None

    def advance(self, timestamp_s: float | None) -> float:
        """Return the time of the next frame, whose timestamp is `timestamp_s`."""
        interval_s = self._default_interval_s
        if timestamp_s is not None:
            step_s = math.inf if self._offset_s is None else timestamp_s + self._offset_s - self._time_s
            if -interval_s < step_s < self._max_gap_s:
                # A repeated or slightly early timestamp does not shift the later ones.
                interval_s = max(step_s, _MIN_INTERVAL_S)
            else:
                self._offset_s = self._time_s + interval_s - timestamp_s
        self._time_s += interval_s
        self.max_interval_s = max(self.max_interval_s, interval_s)
        return round(self._time_s, 6)


def _update_grey_range(grey_range: ValueRange | None, decoded: av.VideoFrame) -> ValueRange:
    """Return the range of values to display, for a thermal camera that uses few of its 16 bits.

    The previous `grey_range` is kept while it fits, because a change of contrast looks like motion.
    """
    measured = measure_value_range(decoded.to_ndarray())
    if grey_range:
        overlap = min(grey_range.high, measured.high) - max(grey_range.low, measured.low)
        min_width, max_width = sorted([grey_range.width, measured.width])
        if overlap >= _MIN_RANGE_OVERLAP * min_width and max_width <= MAX_SHARED_WIDTH_RATIO * min_width:
            return grey_range
    return measured


def open_video(path: Path | str, thread_count: int = 1) -> VideoReader:
    """Return a reader of the video file at `path`, or raise `ParseError`. No other file or host is opened."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ParseError("it is not a regular file")
        if status.st_size == 0:
            raise ParseError("it is empty")
        options = {"protocol_whitelist": "file", "format_whitelist": SELF_CONTAINED_FORMATS}
        container = av.open(f"file:{os.fspath(path)}", "r", container_options=options)
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise ParseError(f"it cannot be read ({error.strerror})") from error
    except av.FFmpegError as error:
        raise ParseError(_UNDECODABLE_MESSAGE) from error
    return VideoReader(container, thread_count)


def probe_video(path: Path | str) -> VideoInfo:
    """Return the properties of the video file at `path`, from its header and its first frame."""
    with open_video(path) as video:
        return VideoInfo(*next(iter(video)).size, video.frame_rate, video.duration_s, video.frame_count)


def read_frames(path: Path | str, stride: int) -> Generator[tuple[int, ImageArray], None, None]:
    """Yield the index and image of every `stride`th frame of the video at `path`.

    If the video is truncated or damaged, raise `ParseError` after yielding the frames that can be decoded.
    """
    with open_video(path, thread_count=0) as video:
        yield from ((frame.index, frame.to_bgr()) for frame in video if frame.index % stride == 0)
