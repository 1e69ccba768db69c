"""Saving the video around each event, by copying the source's packets without re-encoding them."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import av

from studio.dataset.media.video import DEFAULT_FRAME_RATE, MAX_TIMESTAMP_GAP_S, FrameClock, VideoFrame
from studio.dataset.names import generate_numbered_names, slugify_name
from studio.inference.streams.encoding import TIME_BASE, add_h264_stream, encode_image
from studio.inference.streams.sources import VideoSource
from studio.inference.video.records import TrackEvent

PRE_ROLL_S = 2  # before the start of the track
BUFFER_S, MAX_BUFFER_BYTES = 12, 2**26
MAX_CLIP_S = 300
MAX_OPEN_CLIPS = 32
_MP4_CODECS = ("h264", "hevc", "av1", "vp9", "mpeg4")
# A fragmented MP4 file is playable while it is written, and after a crash.
_MP4_OPTIONS = {"movflags": "frag_keyframe+delay_moov+default_base_moof"}


@dataclass(frozen=True, slots=True)
class _Packet:
    content: bytes
    decoding_time_s: float
    presentation_time_s: float
    is_keyframe: bool


@dataclass
class _GroupOfPictures:
    """The packets from one keyframe to the next. `time_s` is on the clock of the tracks."""

    time_s: float
    packets: list[_Packet] = field(default_factory=list)
    byte_count: int = 0


class _ClipWriter:
    def __init__(self, path: Path, template: av.VideoStream, rotation: int) -> None:
        options = _MP4_OPTIONS if path.suffix == ".mp4" else {}
        self._container = av.open(f"file:{path}", "w", container_options=options)
        self._stream = self._container.add_stream_from_template(template, opaque=True)
        self._stream.time_base = TIME_BASE
        if rotation:
            self._stream.set_display_rotation(rotation)
        self._start_s: float | None = None

    def write_packet(self, source_packet: _Packet) -> None:
        if self._start_s is None:
            self._start_s = source_packet.decoding_time_s
        if source_packet.decoding_time_s <= self._start_s + MAX_CLIP_S:
            packet = av.Packet(source_packet.content)
            packet.stream, packet.time_base, packet.is_keyframe = (
                self._stream,
                TIME_BASE,
                source_packet.is_keyframe,
            )
            packet.dts = round((source_packet.decoding_time_s - self._start_s) / TIME_BASE)
            packet.pts = round((source_packet.presentation_time_s - self._start_s) / TIME_BASE)
            self._container.mux(packet)

    def close(self) -> None:
        self._container.close()


class ClipRecorder:
    """Buffers the last seconds of one source, and writes a file in `directory` for each confirmed track.

    A clip that cannot be written sets `warning`, and does not stop tracking.
    """

    def __init__(self, directory: Path, source: VideoSource) -> None:
        self._directory = directory
        names = {"file": Path(source.name).stem, "stream": source.name.partition("://")[2]}
        self._name = slugify_name(names.get(source.kind, f"camera {source.location}"))
        self._writers: dict[int, _ClipWriter] = {}
        self._paths: dict[int, Path] = {}
        self.warning: str | None = None
        self.reset()

    def reset(self) -> None:
        """Discard the buffered video, after the source was disconnected."""
        self._groups: deque[_GroupOfPictures] = deque()
        self._clock = FrameClock(0, 1 / DEFAULT_FRAME_RATE, MAX_TIMESTAMP_GAP_S)
        self._template: av.VideoStream | None = None
        self._time_s, self._rotation = 0.0, 0

    def add_packet(self, packet: av.Packet, stream: av.VideoStream) -> None:
        if self._template is None:
            # This copy of the codec parameters outlives the input, since its end may confirm a track.
            self._template = av.open("", "w", format="null").add_stream_from_template(stream, opaque=True)
        time_base = float(packet.time_base or 0)
        decoding_time_s = self._clock.advance(None if packet.dts is None else packet.dts * time_base)
        delay_s = (
            0 if packet.pts is None or packet.dts is None else max(packet.pts - packet.dts, 0) * time_base
        )
        copy = _Packet(bytes(packet), decoding_time_s, decoding_time_s + delay_s, packet.is_keyframe)
        if copy.is_keyframe:
            self._groups.append(_GroupOfPictures(self._time_s))
        if self._groups:
            self._groups[-1].packets.append(copy)
            self._groups[-1].byte_count += packet.size
        while (len(self._groups) > 1 and self._groups[1].time_s < self._time_s - BUFFER_S) or sum(
            group.byte_count for group in self._groups
        ) > MAX_BUFFER_BYTES:
            self._groups.popleft()
        for track_id in list(self._writers):
            self._write_packets(track_id, [copy])

    def add_raw_frame(self, frame: VideoFrame) -> None:
        """Encode and add `frame`, which comes from a camera that delivers no packets."""
        if self._template is None:
            self._template = add_h264_stream(av.open("", "w", format="null"), frame.size, is_live=True)
        stream = self._template
        for packet in encode_image(stream, frame.to_bgr(), frame.time_s):
            self.add_packet(packet, stream)

    def handle_frame(self, time_s: float, rotation: int) -> None:
        """Record that the latest packets belong to the frame at `time_s`, on the clock of the tracks."""
        self._time_s, self._rotation = time_s, rotation

    def handle_events(self, events: Iterable[TrackEvent]) -> dict[int, Path]:
        """Start or finish the clip of each of `events`, and return the clips' paths by track id."""
        paths = {}
        for event in events:
            if event.state == "confirmed":
                self.start_clip(event.track.id, event.track.start_s)
            else:
                self.close_clip(event.track.id)
            if event.track.id in self._paths:
                paths[event.track.id] = self._paths[event.track.id]
                if event.state == "ended":
                    del self._paths[event.track.id]
        return paths

    def start_clip(self, track_id: int, start_s: float) -> Path | None:
        """Start writing the video from shortly before `start_s`. Return its path, or None after a warning."""
        if len(self._writers) >= MAX_OPEN_CLIPS:
            self.warning = f"More than {MAX_OPEN_CLIPS} tracks are live at once, so some have no clip."
            return None
        assert self._template
        suffix = ".mp4" if self._template.codec_context.codec.canonical_name in _MP4_CODECS else ".mkv"
        try:
            path = _create_unused_file(
                self._directory, f"{self._name}-{datetime.now():%Y%m%d-%H%M%S}-track{track_id}", suffix
            )
            self._writers[track_id] = _ClipWriter(path, self._template, self._rotation)
        except (OSError, ValueError, av.FFmpegError) as error:
            self._report_error(error)
            return None
        self._paths[track_id] = path
        earlier_count = sum(group.time_s <= start_s - PRE_ROLL_S for group in self._groups)
        groups = list(self._groups)[max(earlier_count - 1, 0) :]
        self._write_packets(track_id, [packet for group in groups for packet in group.packets])
        return path

    def _write_packets(self, track_id: int, packets: Iterable[_Packet]) -> None:
        try:
            for packet in packets:
                self._writers[track_id].write_packet(packet)
        except (OSError, av.FFmpegError) as error:
            self._report_error(error)
            with suppress(OSError, av.FFmpegError):
                self._writers.pop(track_id).close()

    def close_clip(self, track_id: int) -> None:
        try:
            if writer := self._writers.pop(track_id, None):
                writer.close()
        except (OSError, av.FFmpegError) as error:
            self._report_error(error)

    def _report_error(self, error: Exception) -> None:
        self.warning = f"A clip cannot be written to {self._directory}: {getattr(error, 'strerror', error)}."


def _create_unused_file(directory: Path, stem: str, suffix: str) -> Path:
    """Create an empty file with an unused name, which another camera's thread cannot then take."""
    names = generate_numbered_names(stem)
    while True:
        with suppress(FileExistsError):
            (path := directory / f"{next(names)}{suffix}").touch(exist_ok=False)
            return path
