"""Reading the frames of a file, a network stream or a camera. A live source's late frames are dropped."""

import errno
import math
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

import av
import cv2
import numpy as np

from studio.dataset.media.video import SELF_CONTAINED_FORMATS, VideoFrame, VideoReader, open_video
from studio.errors import ParseError
from studio.inference.streams.clips import ClipRecorder
from studio.inference.streams.read_ahead import QueueEntry, ReadAheadQueue, StopRequestedError
from studio.inference.streams.sources import VideoSource

NETWORK_TIMEOUT_S = 10
MAX_FRAME_DELAY_S = 1  # a later frame is decoded but not processed
MAX_DECODING_DELAY_S = 4  # after a later packet, decoding resumes at a keyframe
MAX_DROPPED_INTERVAL_S = 0.5  # one frame in this interval is processed even if it is late
MAX_UNDECODABLE_S = 60  # longer than any camera's keyframe interval
_TIMEOUT_MESSAGE = "it sent no video before the timeout"
_HTTP_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,crypto",
    "format_whitelist": f"{SELF_CONTAINED_FORMATS},hls,aac,mp3,webvtt",
    "fpsprobesize": "0",
}
_RTSP_OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls,udp",
    "format_whitelist": "rtsp,mpegts",
    "rtsp_flags": "prefer_tcp",  # UDP loses packets whenever the machine is busy
    "allowed_media_types": "video+data",
    "fpsprobesize": "0",
}
_FORMATS_WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")


class SourceLostError(Exception):
    """Raised when a live source cannot be opened, or ends. The message is a clause without credentials."""


class AccessDeniedError(SourceLostError):
    """Raised when a server refuses the credentials."""


class SourceReader:
    """Reads `source`, and passes its video to `recorder`, if any. Setting `stop_event` ends any wait.

    `duration_s` is the length of a recording. `dropped_count` counts the dropped frames of every connection.
    """

    def __init__(
        self, source: VideoSource, stop_event: threading.Event, recorder: ClipRecorder | None
    ) -> None:
        self._source, self._stop_event, self._recorder = source, stop_event, recorder
        self.duration_s = 0.0
        self.dropped_count = 0

    def read_frames(self) -> Generator[VideoFrame, None, None]:
        """Open the source, and yield its frames with times from 0.

        Raise `ParseError` for a damaged recording, `SourceLostError` at the end of a live source, and
        `StopRequestedError` when the stop event is set.
        """
        readers = {"file": self._read_file, "stream": self._read_stream, "camera": self._read_camera}
        try:
            with closing(readers[self._source.kind]()) as frames:
                for frame in frames:
                    if self._stop_event.is_set():
                        raise StopRequestedError
                    yield frame
        except TimeoutError:
            raise SourceLostError(_TIMEOUT_MESSAGE) from None

    def _read_file(self) -> Generator[VideoFrame, None, None]:
        with open_video(self._source.location) as video:
            self.duration_s = video.duration_s
            yield from video.decode_frames(self._record_packets(video, video.demux_packets()))

    def _record_packets(self, video: VideoReader, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        for packet in packets:
            if self._stop_event.is_set():
                raise StopRequestedError
            if self._recorder:
                self._recorder.add_packet(packet, video.stream)
            yield packet

    def _read_stream(self) -> Generator[VideoFrame, None, None]:
        is_released = threading.Event()
        queue = ReadAheadQueue(lambda: _receive_stream(self._source.location, is_released), self._stop_event)
        try:
            with queue:
                video, is_recording = queue.get_item(math.inf)  # FFmpeg applies the timeout
                packets = self._record_packets(video, _get_packets(queue, self._source.location))
                if is_recording:
                    self.duration_s = video.duration_s
                    yield from video.decode_frames(packets)
                else:
                    yield from self._decode_live_packets(video, packets, queue)
        finally:
            is_released.set()

    def _decode_live_packets(
        self, video: VideoReader, packets: Iterable[av.Packet], queue: ReadAheadQueue[Any]
    ) -> Iterator[VideoFrame]:
        last_frame_time = time.monotonic()

        def skip_late_packets() -> Iterator[av.Packet | None]:
            is_skipping = False
            for packet in packets:
                is_skipping = queue.delay_s > MAX_DECODING_DELAY_S or (is_skipping and not packet.is_keyframe)
                self.dropped_count += is_skipping
                if not is_skipping:
                    yield packet
                    if time.monotonic() - queue.delay_s > last_frame_time + MAX_UNDECODABLE_S:
                        raise SourceLostError("its video cannot be decoded")
            yield None
            raise SourceLostError("the stream ended")

        for frame in self._drop_late_frames(video.decode_frames(skip_late_packets()), queue):
            yield frame
            last_frame_time = time.monotonic()

    def _read_camera(self) -> Generator[VideoFrame, None, None]:
        def get_frames() -> Iterator[VideoFrame]:
            while True:
                frame = queue.get_item(NETWORK_TIMEOUT_S)
                if queue.delay_s > MAX_DECODING_DELAY_S:
                    self.dropped_count += 1
                    continue
                if self._recorder:
                    self._recorder.add_raw_frame(frame)
                yield frame

        with ReadAheadQueue(lambda: _capture_frames(int(self._source.location)), self._stop_event) as queue:
            yield from self._drop_late_frames(get_frames(), queue)

    def _drop_late_frames(
        self, frames: Iterable[VideoFrame], queue: ReadAheadQueue[Any]
    ) -> Iterator[VideoFrame]:
        previous_time_s = -math.inf
        for frame in frames:
            if queue.delay_s > MAX_FRAME_DELAY_S and frame.time_s < previous_time_s + MAX_DROPPED_INTERVAL_S:
                self.dropped_count += 1
            else:
                previous_time_s = frame.time_s
                yield frame


def _get_timeout_s(url: str) -> float:
    return NETWORK_TIMEOUT_S * (3 if ".m3u8" in url else 1)  # an HLS segment may last 10 s


def _get_packets(queue: ReadAheadQueue[Any], url: str) -> Iterator[av.Packet]:
    while (packet := queue.get_item(_get_timeout_s(url))) is not None:
        yield packet


def _receive_stream(url: str, is_released: threading.Event) -> Generator[QueueEntry[Any], None, None]:
    """Connect to `url`, and yield (reader, whether it is a recording), then each packet, then None.

    The connection stays open until `is_released` is set, because the consumer decodes with the reader.
    """
    container = _open_url(url)
    format_name, byte_count = container.format.name, container.size or 0
    has_timestamps = format_name not in _FORMATS_WITHOUT_TIMESTAMPS
    has_duration = (container.duration or 0) > 0
    # Some cameras declare a huge Content-Length for an endless stream.
    is_recording = (
        has_duration
        if format_name == "hls"
        else has_timestamps and 0 < byte_count < (math.inf if has_duration else 2**30)
    )
    try:
        video = VideoReader(container, uses_arrival_times=not has_timestamps)
    except ParseError as error:
        raise SourceLostError(str(error)) from None
    try:
        yield QueueEntry((video, is_recording))
        previous_dts = None
        for packet in video.demux_packets():
            interval_s = 0.0
            if has_timestamps and packet.dts is not None and previous_dts is not None and packet.time_base:
                interval_s = (packet.dts - previous_dts) * float(packet.time_base)
            previous_dts = packet.dts
            yield QueueEntry(packet, packet.size, min(max(interval_s, 0), 1))
            if is_released.is_set():
                return
        yield QueueEntry(None)
    finally:
        is_released.wait()
        video.close()


def _open_url(url: str) -> av.container.InputContainer:
    options = _RTSP_OPTIONS if url.startswith("rtsp") else _HTTP_OPTIONS
    # The consumer must time out first: an interrupted read flushes the parser, which looks like a new packet.
    timeouts_s = _get_timeout_s(url), 1.5 * _get_timeout_s(url)
    try:
        return av.open(url, "r", container_options=options, timeout=timeouts_s)
    # FFmpeg's exceptions quote the URL, so none is kept as a cause.
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        raise AccessDeniedError("the server refused the user name or password") from None
    except av.error.ExitError:
        raise SourceLostError(_TIMEOUT_MESSAGE) from None
    except (av.error.InvalidDataError, av.error.EOFError, av.error.ArgumentError):
        raise SourceLostError("it is not a video stream") from None
    except av.FFmpegError as error:
        # FFmpeg has one code for an unknown host, a failed TLS handshake and an early end of the response.
        cause = "unknown host, or a broken connection" if error.errno == errno.EIO else error.strerror
        raise SourceLostError(f"it cannot be opened ({cause})") from None


def _capture_frames(camera_number: int) -> Generator[QueueEntry[VideoFrame], None, None]:
    """Yield the frames of a camera. OpenCV numbers the cameras on every platform, and FFmpeg does not."""
    capture = cv2.VideoCapture(camera_number)
    try:
        if not capture.isOpened():
            raise SourceLostError("there is no such camera, or another program is using it")
        # The driver selects the nearest mode. Its default is often 640 × 480, and raw frames are slow on USB.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1920)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 1080)
        start_time, frame_index, time_s = None, 0, -1.0
        while (image := capture.read()[1]) is not None:
            start_time = start_time or time.perf_counter()
            time_s = max(round(time.perf_counter() - start_time, 3), time_s + 0.001)
            frame = VideoFrame(
                frame_index, time_s, av.VideoFrame.from_ndarray(np.asarray(image, np.uint8), "bgr24")
            )
            yield QueueEntry(frame, image.nbytes)
            frame_index += 1
        raise SourceLostError("the camera was disconnected")
    finally:
        capture.release()
