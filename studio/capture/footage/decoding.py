"""Reading selected frames of footage, at a cost that does not depend on the video's duration."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import av

from studio.capture.footage.records import Segment
from studio.dataset.media.video import VideoFrame, open_video
from studio.errors import ParseError, StudioError

MAX_DECODED_GAP_S = 4  # a longer gap between two requested frames is skipped by a seek
_TIME_TOLERANCE_S = 1e-3


@contextmanager
def convert_parse_errors(path: Path) -> Iterator[None]:
    """Raise a `ParseError` of the video at `path` as a `StudioError`."""
    try:
        yield
    except ParseError as error:
        raise StudioError(f"{path} cannot be used as footage: {error}.") from error


def read_frames_from(path: Path, start_s: float) -> Generator[VideoFrame, None, None]:
    """Yield the frames of the video at `path` from `start_s` until its end or its last decodable frame.

    A video that does not support seeking, such as a raw bitstream, is decoded from its start.
    """
    for seek_s in dict.fromkeys((start_s, 0)):
        has_frames = False
        with convert_parse_errors(path), open_video(path) as video:
            try:
                for frame in video.iterate_from(seek_s):
                    has_frames = True
                    if frame.time_s >= start_s - _TIME_TOLERANCE_S:
                        yield frame
            except ParseError:
                if not has_frames and seek_s:
                    continue
                if not has_frames:
                    raise
        return


def read_segment_frames(segment: Segment) -> Generator[VideoFrame, None, None]:
    """Yield every frame from `segment.start_s` up to, but not including, `segment.end_s`."""
    with closing(read_frames_from(segment.view.path, segment.start_s)) as frames:
        for frame in frames:
            if frame.time_s >= segment.end_s - _TIME_TOLERANCE_S:
                return
            yield frame


def read_frames_at(path: Path, times_s: Iterable[float]) -> Generator[VideoFrame, None, None]:
    """Yield the first frame at or after each of the increasing `times_s`, but no frame twice."""
    frames, position_s = None, -float("inf")
    try:
        for time_s in times_s:
            if position_s >= time_s - _TIME_TOLERANCE_S:
                continue
            if frames is None or time_s - position_s > MAX_DECODED_GAP_S:
                frames = read_frames_from(path, time_s)
            frame = next((frame for frame in frames if frame.time_s >= time_s - _TIME_TOLERANCE_S), None)
            if frame is None:
                return
            position_s = frame.time_s
            yield frame
    finally:
        if frames:
            frames.close()


def find_keyframe_time(path: Path, start_s: float, end_s: float) -> float:
    """Return the time of the first keyframe from `start_s` to `end_s`, or `start_s` if there is none.

    A seek to a keyframe decodes no other frame.
    """
    try:
        with open_video(path) as video:
            video.stream.codec_context.skip_frame = "NONKEY"
            keyframe = next(video.iterate_from(start_s), None)
    except ParseError:
        return start_s
    return keyframe.time_s if keyframe and keyframe.time_s <= end_s else start_s


def supports_seeking(path: Path) -> bool:
    try:
        with open_video(path) as video:
            next(video.iterate_from(_TIME_TOLERANCE_S), None)
            return not video.stream.container.format.flags & av.format.Flags.no_timestamps.value
    except ParseError:
        return False
