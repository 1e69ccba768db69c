"""Writing a copy of a video with its tracks drawn on it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import av

from studio.dataset.media.video import open_video
from studio.dataset.records import Detection
from studio.errors import ParseError
from studio.inference.drawing import draw_boxes
from studio.inference.streams.encoding import add_h264_stream, encode_image
from studio.inference.video.records import Track
from studio.jobs import Job


def write_annotated_video(
    source_path: str,
    output_path: Path,
    tracks: Sequence[Track],
    class_names: Sequence[str],
    stride: int,
    job: Job,
) -> None:
    """Write every `stride`th frame of `source_path`, with `tracks`, to the MP4 file `output_path`.

    This is a second pass, because a track's first frames and its final class are known only afterwards. If
    `job` is stopped or the source is damaged, the output has the frames up to that point.
    """
    detections_by_frame: dict[int, dict[int, Detection]] = defaultdict(dict)
    for track in tracks:
        for frame_index, _, box in track.boxes:
            detections_by_frame[frame_index][track.id] = Detection(track.class_name, track.confidence, box)
    classes, stream = dict(enumerate(class_names)), None
    try:
        with open_video(source_path) as video, av.open(f"file:{output_path}", "w", format="mp4") as output:
            with suppress(ParseError):  # tracking has reported it
                for frame in (frame for frame in video if frame.index % stride == 0):
                    image, detections = frame.to_bgr(), detections_by_frame.get(frame.index, {})
                    draw_boxes(image, [], list(detections.values()), classes, track_ids=list(detections))
                    if stream is None:
                        stream = add_h264_stream(output, frame.size, video.frame_rate / stride)
                        if (pixel_aspect := video.stream.sample_aspect_ratio) and not frame.rotation % 180:
                            stream.codec_context.sample_aspect_ratio = pixel_aspect
                    output.mux(encode_image(stream, image, frame.time_s))
                    job.report_progress(f"Drawing {output_path.name}", frame.time_s, video.duration_s)
                    if job.is_stopping:
                        break
            if stream:
                output.mux(stream.encode())
    except av.FFmpegError as error:
        output_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(output_path)) from error
