"""Gives composited targets the compression artefacts of the footage, without compressing it twice."""

import cv2
import numpy as np

from studio.capture.rendering.clips import H264RoundTrip
from studio.capture.scene.camera_model import VideoFormat
from studio.dataset.media.images import ImageArray


def create_codec(image: ImageArray, quantizer: int) -> H264RoundTrip:
    """Return a codec for frames like `image`, with the constant quantization parameter `quantizer`."""
    return H264RoundTrip(VideoFormat(frame_rate=30, crf=quantizer), image.shape[1], len(image), "qp")


def compress_changes(background: ImageArray, composite: ImageArray, quantizer: int) -> ImageArray:
    """Return `background` plus its difference from `composite`, as H.264 codes that at `quantizer`.

    `composite` is a frame predicted from `background`, as when a target enters a real camera's view. The
    encoder skips the unchanged macroblocks, so they keep the footage's own pixels.
    """
    codec = create_codec(background, quantizer)
    keyframe, predicted_frame = codec.compress_frame(background), codec.compress_frame(composite)
    change = cv2.subtract(predicted_frame, keyframe, dtype=cv2.CV_16S)
    return np.asarray(cv2.add(background, change, dtype=cv2.CV_8U), np.uint8)
