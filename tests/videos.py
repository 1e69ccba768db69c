"""Encoding small videos for tests."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, images, codec="libx264", frame_rate=10, times_ms=None, rotation=0, **options):
    """Encode `images` (BGR, or 16-bit grey) to `path`, and return `path`. `options` go to the muxer."""
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, frame_rate)
        encoder, is_grey = stream.codec_context, images[0].ndim == 2
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = "gray16le" if is_grey else "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.gop_size, encoder.thread_count = frame_rate, 1
        if times_ms:
            encoder.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "gray16le" if is_grey else "bgr24")
            frame.pts = times_ms[index] if times_ms else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def render_ramp(frame_count, width=64, height=48):
    """Return noisy images whose mean brightness is five times their index."""
    noise = np.random.default_rng(0).integers(0, 20, (frame_count, height, width, 1)).repeat(3, axis=3)
    return [(image + 5 * index).astype(np.uint8) for index, image in enumerate(noise)]
