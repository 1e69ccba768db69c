"""Encoding images as H.264 video that ordinary players accept."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace

from studio.dataset.media.images import ImageArray

TIME_BASE = Fraction(1, 90_000)
_QUALITY_OPTIONS = {"crf": "20", "preset": "superfast"}
_LIVE_OPTIONS = {"crf": "23", "preset": "ultrafast", "tune": "zerolatency", "g": "30"}


def add_h264_stream(
    container: OutputContainer, size: tuple[int, int], frame_rate: float = 30, is_live: bool = False
) -> av.VideoStream:
    """Add a stream for images of `size` (width, height), which is rounded up to even numbers.

    If `is_live`, each frame is encoded at once, and as fast as possible.
    """
    rate = Fraction(frame_rate).limit_denominator(1001) or 1
    stream = container.add_stream("libx264", rate, _LIVE_OPTIONS if is_live else _QUALITY_OPTIONS)
    encoder = stream.codec_context
    encoder.width, encoder.height = (side + side % 2 for side in size)
    encoder.pix_fmt, encoder.time_base = "yuv420p", TIME_BASE
    encoder.colorspace, encoder.color_range = Colorspace.ITU601, ColorRange.MPEG  # OpenCV's conversion
    return stream


def encode_image(stream: av.VideoStream, image: ImageArray, time_s: float) -> list[av.Packet]:
    """Encode the BGR `image`, to be shown at `time_s`, and return the packets that are complete."""
    bottom, right = (side % 2 for side in image.shape[:2])
    padded = (
        cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE) if bottom or right else image
    )
    frame = av.VideoFrame.from_ndarray(
        np.asarray(cv2.cvtColor(padded, cv2.COLOR_BGR2YUV_I420), np.uint8), "yuv420p"
    )
    frame.pts, frame.time_base = round(time_s / TIME_BASE), TIME_BASE
    return stream.encode(frame)
