"""Rendering of consecutive video frames, which pass through an H.264 encoder and decoder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Literal

import cv2
import numpy as np

from studio.capture.rendering.pipeline import CapturePipeline, LabelledFrame
from studio.capture.scene.camera_model import VideoFormat
from studio.capture.scene.scenario import Scenario
from studio.dataset.media.images import ImageArray

GOP_FRAMES = 60


class H264RoundTrip:
    """Compresses one group of pictures (GOP) as a live camera does: one keyframe, then predicted frames.

    The encoder has no lookahead, so each frame's pixels depend only on the frames before it. With the
    `rate_control` "qp", `video.crf` is a constant quantization parameter.
    """

    def __init__(
        self, video: VideoFormat, width: int, height: int, rate_control: Literal["crf", "qp"] = "crf"
    ) -> None:
        import av  # a capture of still images does not load FFmpeg

        self._create_frame = av.VideoFrame.from_ndarray
        self._encoder = av.CodecContext.create("libx264", "w")
        self._encoder.width, self._encoder.height = width + width % 2, height + height % 2  # for 4:2:0
        self._encoder.pix_fmt, self._encoder.gop_size = "yuv420p", GOP_FRAMES
        self._encoder.framerate = Fraction(video.frame_rate).limit_denominator(1001)
        self._encoder.time_base = 1 / self._encoder.framerate
        self._encoder.options = {rate_control: str(video.crf), "preset": "veryfast", "tune": "zerolatency"}
        self._decoder = av.CodecContext.create("h264", "r")
        self._encoder.thread_count = self._decoder.thread_count = 1  # the output depends on the thread count
        self.frame_count = self.byte_count = 0

    def compress_frame(self, pixels: ImageArray) -> ImageArray:
        """Encode the next BGR frame `pixels`, and return it as decoded."""
        height, width = pixels.shape[:2]
        padded = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = self._create_frame(
            np.asarray(cv2.cvtColor(padded, cv2.COLOR_BGR2YUV_I420), np.uint8), "yuv420p"
        )
        frame.pts, self.frame_count = self.frame_count, self.frame_count + 1
        packets = self._encoder.encode(frame)
        self.byte_count += sum(packet.size for packet in packets)
        [decoded] = (image for packet in packets for image in self._decoder.decode(packet))
        return np.ascontiguousarray(
            cv2.cvtColor(decoded.to_ndarray(), cv2.COLOR_YUV2BGR_I420)[:height, :width]
        )


class ClipRenderer:
    """Renders the frames of a `scenario` that has a `video` format.

    A frame's pixels are the same in whatever order frames are requested: after a seek, the earlier frames of
    its GOP are rendered again.
    """

    def __init__(self, pipeline: CapturePipeline, scenario: Scenario, label_faint: bool = False) -> None:
        assert scenario.video, "the scenario has no video format"
        self._pipeline, self._scenario, self._video = pipeline, scenario, scenario.video
        self._label_faint = label_faint
        self._codecs: dict[int, tuple[int, H264RoundTrip]] = {}  # by camera, with the GOP's first step

    def capture_frames(self, step: int, cameras: Sequence[int]) -> Iterator[LabelledFrame]:
        """Yield the compressed frame number `step` of each of `cameras`."""
        for camera in cameras:
            self._seek(step, camera)
        yield from self._render_step(step, cameras)

    def _seek(self, step: int, camera: int) -> None:
        """Make `step` the next frame of the codec of `camera`."""
        gop_step, rig = step - step % GOP_FRAMES, self._scenario.rig
        codec_step, codec = self._codecs.get(camera, (-1, None))
        if codec is None or codec_step != gop_step or gop_step + codec.frame_count > step:
            codec = H264RoundTrip(self._video, rig.width, rig.height)
            self._codecs[camera] = gop_step, codec
        for earlier_step in range(gop_step + codec.frame_count, step):
            list(self._render_step(earlier_step, [camera]))

    def _render_step(self, step: int, cameras: Sequence[int]) -> Iterator[LabelledFrame]:
        for frame in self._pipeline.capture_frames(
            self._scenario, step / self._video.frame_rate, cameras, label_faint=self._label_faint
        ):
            yield replace(
                frame, decoded_pixels=self._codecs[frame.view.camera][1].compress_frame(frame.pixels)
            )
