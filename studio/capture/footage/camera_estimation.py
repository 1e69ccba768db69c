"""Estimation of a camera's blur, sharpening, noise and compression from its video."""

import math
from contextlib import suppress
from itertools import chain, dropwhile, islice, product
from pathlib import Path

import cv2
import numpy as np
from av.sidedata.encparams import VideoEncParams

from studio.capture.footage.compression import create_codec
from studio.capture.scene.camera_model import MAX_NOISE, SHARPEN_SIGMA_PX
from studio.dataset.media.images import ImageArray
from studio.dataset.media.video import open_video
from studio.errors import ParseError

DEFAULT_OPTICS = 0.6, 0.4  # `blur_px` and `sharpen` of a view without edges
MIN_QUANTIZER, MAX_QUANTIZER = 10, 40

_BLURS_PX, _SHARPENINGS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.5, 1.9, 2.4, 3), (0, 0.3, 0.6, 1, 1.5)
_PROFILE_OFFSETS_PX = np.arange(-6, 7)
_MIN_EDGE_STEP, _MIN_EDGE_COUNT, _MAX_EDGE_COUNT = 25, 20, 3000
_SHARPEST_EDGE_FRACTION = 0.4
_NOISE_BLOCK_PX, _NOISE_QUANTILE = 16, 0.35
_QUANTIZER_FRAME_COUNT = 12
_MATCHED_QUANTIZERS = 18, 22, 26, 30, 34
# The size of a keyframe, relative to that of H.264 at the same quality. The legacy codecs are JPEG and MPEG.
_RELATIVE_KEYFRAME_SIZES, _LEGACY_KEYFRAME_SIZE = {"hevc": 0.9, "vp9": 0.9, "av1": 0.9, "libdav1d": 0.9}, 1.6
_MAX_GREY_CHROMA = 2


def estimate_optics(image: ImageArray) -> tuple[float, float]:
    """Return the `blur_px` and `sharpen` whose step response best fits the sharpest edges of `image`."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    profiles = np.vstack([_extract_edge_profiles(grey), _extract_edge_profiles(np.ascontiguousarray(grey.T))])
    if len(profiles) < _MIN_EDGE_COUNT:
        return DEFAULT_OPTICS
    # Oblique, defocused and soft edges are wider than the camera's step response.
    centre = len(_PROFILE_OFFSETS_PX) // 2
    slopes = profiles[:, centre + 1] - profiles[:, centre - 1]
    mean_profile = profiles[slopes >= np.quantile(slopes, 1 - _SHARPEST_EDGE_FRACTION)].mean(axis=0)
    return min(
        product(_BLURS_PX, _SHARPENINGS),
        key=lambda optics: np.square(_compute_step_response(*optics) - mean_profile).sum(),
    )


def _extract_edge_profiles(grey: np.ndarray) -> np.ndarray:
    """Return the profiles, scaled to rise from 0 to 1, across the isolated vertical edges of `grey`."""
    radius = _PROFILE_OFFSETS_PX[-1]
    gradient = np.abs(cv2.Sobel(grey, -1, 1, 0, scale=1 / 8))
    is_peak = (gradient >= cv2.dilate(gradient, np.ones((1, 2 * radius + 1), np.uint8))) & (gradient > 4)
    is_peak &= gradient > 3 * np.abs(cv2.Sobel(grey, -1, 0, 1, scale=1 / 8))
    is_peak[:, :radius] = is_peak[:, -radius:] = False
    rows, columns = np.nonzero(is_peak)
    profiles = grey[rows[:, None], columns[:, None] + _PROFILE_OFFSETS_PX]
    low, high = profiles[:, :2].mean(axis=1), profiles[:, -2:].mean(axis=1)
    is_step = np.abs(high - low) > _MIN_EDGE_STEP
    steps = (high - low)[is_step]
    profiles = (profiles[is_step] - low[is_step, None]) / steps[:, None]
    is_isolated = np.abs(np.diff(profiles)).sum(axis=1) < 1.7
    return profiles[is_isolated][np.argsort(-np.abs(steps[is_isolated]))[:_MAX_EDGE_COUNT]]


def _compute_step_response(blur_px: float, sharpen: float) -> np.ndarray:
    """Return the mean edge profile of a camera, over all subpixel positions of the edge."""
    pixel_variance = 2 / 12  # the pixel's aperture, and the edge's position within the pixel
    blurred, twice_blurred = (
        np.array([(1 + math.erf(offset / math.sqrt(2 * variance))) / 2 for offset in _PROFILE_OFFSETS_PX])
        for variance in (blur_px**2 + pixel_variance, blur_px**2 + pixel_variance + SHARPEN_SIGMA_PX**2)
    )
    return blurred + sharpen * (blurred - twice_blurred)


def estimate_noise(image: ImageArray) -> float:
    """Return the standard deviation, in grey levels, of the pixel noise in the smooth blocks of `image`."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    second_difference = np.array([1, -2, 1], np.float32)
    residual = (
        cv2.sepFilter2D(grey, -1, second_difference, second_difference) / 6
    )  # unit gain for white noise
    size = max(grey.shape[1] // _NOISE_BLOCK_PX, 1), max(len(grey) // _NOISE_BLOCK_PX, 1)
    variances, means = (
        cv2.resize(values, size, interpolation=cv2.INTER_AREA) for values in (residual**2, grey)
    )
    unclipped_variances = variances[(means > 4) & (means < 250)]
    variance = np.quantile(unclipped_variances, _NOISE_QUANTILE) if unclipped_variances.size else 0
    return min(round(math.sqrt(variance), 2), MAX_NOISE)


def is_grey(image: ImageArray) -> bool:
    chroma = cv2.cvtColor(image[::4, ::4], cv2.COLOR_BGR2YCrCb)[..., 1:].astype(np.int16) - 128
    return bool(np.quantile(np.abs(chroma), 0.98) <= _MAX_GREY_CHROMA)


def estimate_quantizer(path: Path) -> int:
    """Return the H.264 quantization parameter that matches the compression of the video at `path`.

    H.264 frames state it. For another codec it follows from the size of a keyframe.
    """
    with open_video(path) as video:
        decoder = video.stream.codec_context
        decoder.options = {**decoder.options, "export_side_data": "venc_params"}
        packets = dropwhile(lambda packet: not packet.is_keyframe, video.demux_packets())
        first_packets = list(islice(packets, _QUANTIZER_FRAME_COUNT))
        frames = video.decode_frames(first_packets)
        keyframe = next(frames)
        if decoder.name != "h264":
            byte_count = first_packets[0].size / _RELATIVE_KEYFRAME_SIZES.get(
                decoder.name, _LEGACY_KEYFRAME_SIZE
            )
            return _match_quantizer(keyframe.to_bgr(), byte_count)
        quantizers = []
        with suppress(ParseError):  # `first_packets` end before the video does
            for frame in chain([keyframe], frames):
                if isinstance(parameters := frame.decoded.side_data.get("VIDEO_ENC_PARAMS"), VideoEncParams):
                    quantizers.append(np.median(parameters.qp_map()))
    return int(np.clip(round(np.median(quantizers or _MATCHED_QUANTIZERS)), MIN_QUANTIZER, MAX_QUANTIZER))


def _match_quantizer(image: ImageArray, byte_count: float) -> int:
    """Return the one of `_MATCHED_QUANTIZERS` at which H.264 codes `image` in about `byte_count` bytes."""

    def measure_size_error(quantizer: int) -> float:
        codec = create_codec(image, quantizer)
        codec.compress_frame(image)
        return abs(math.log(codec.byte_count / byte_count))

    return min(_MATCHED_QUANTIZERS, key=measure_size_error)
