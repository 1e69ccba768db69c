"""Fetching and decoding images, with retries for malformed replies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.airsim.client import AirSimClient, RetryableError
from studio.capture.airsim.dialects import DEPTH_PLANAR, QUATERNION, VECTOR, NedPose
from studio.dataset.media.images import ImageArray

MAX_FETCH_ATTEMPTS = 5
_MIN_PEAK_INTENSITY = 8
_MAX_DEPTH_M = np.float32(65504)  # the server reads depth back as float16, where the sky can overflow


@dataclass(frozen=True)
class ImageResponse:
    """A decoded image, with the pose of the camera that rendered it.

    `pixels` is BGR in every dialect, or float32 metres for a depth image.
    """

    pixels: NDArray[Any]
    camera_pose: NedPose


def fetch_images(
    client: AirSimClient, requests: Sequence[tuple[str, int]], size: tuple[int, int]
) -> list[ImageResponse]:
    """Fetch the (camera, image type) `requests` in one RPC call, and return the decoded images.

    Repeat the call while any reply is malformed or a colour image is not of `size` (width, height). Raise
    `RetryableError` after `MAX_FETCH_ATTEMPTS` attempts.
    """
    for _ in range(MAX_FETCH_ATTEMPTS):
        replies = client.get_images(requests)
        if not (problem := _validate_replies(replies, requests, size)):
            return [_decode_reply(client, reply) for reply in replies]
    raise RetryableError(
        f"AirSim at {client.address} keeps sending invalid images: {problem}. Restart the simulator."
    )


def fetch_depth(client: AirSimClient, camera: str) -> ImageResponse:
    return fetch_images(client, [(camera, DEPTH_PLANAR)], size=(0, 0))[0]  # depth may have any size


def fetch_after_warmup(
    client: AirSimClient, requests: Sequence[tuple[str, int]], size: tuple[int, int]
) -> list[NDArray[Any]]:
    """Fetch `requests` twice, and return the pixel arrays of the second fetch.

    The first images after a scene change are often dark or stale.
    """
    fetch_images(client, requests, size)
    return [image.pixels for image in fetch_images(client, requests, size)]


def is_blank(pixels: ImageArray) -> bool:
    """Return whether `pixels` is nearly black or has a single colour."""
    return is_black(pixels) or not cv2.meanStdDev(pixels[::8])[1].any()


def is_black(pixels: ImageArray) -> bool:
    return bool(pixels[::8].max() < _MIN_PEAK_INTENSITY)


def _validate_replies(
    replies: list[dict[str, Any]], requests: Sequence[tuple[str, int]], size: tuple[int, int]
) -> str:
    if len(replies) != len(requests):
        return f"{len(replies)} replies for {len(requests)} requests"
    for reply, (camera, image_type) in zip(replies, requests, strict=True):
        byte_count = len(reply["image_data_uint8"])
        if image_type == DEPTH_PLANAR:  # may have any size
            depth = reply["image_data_float"]
            if len(depth) != reply["width"] * reply["height"] or not any(depth):
                return f"{camera} gave an empty or incomplete depth image"
        elif (reply["width"], reply["height"]) != size or byte_count != 3 * size[0] * size[1]:
            message = f" and the message '{reply['message']}'" if reply["message"] else ""
            actual_description = f"{reply['width']}×{reply['height']} in {byte_count} bytes{message}"
            return f"{camera} gave {actual_description}, not {size[0]}×{size[1]}"
        if (reply["camera_name"], reply["image_type"]) != (camera, image_type):
            return (
                f"type {reply['image_type']} of {reply['camera_name']} came for type {image_type} of {camera}"
            )
    return ""


def _decode_reply(client: AirSimClient, reply: dict[str, Any]) -> ImageResponse:
    shape = reply["height"], reply["width"]
    pixels: NDArray[Any]
    if reply["image_type"] == DEPTH_PLANAR:
        pixels = np.fromiter(reply["image_data_float"], np.float32, math.prod(shape)).reshape(shape)
        pixels = np.fmin(pixels, _MAX_DEPTH_M)  # also replaces NaN
    else:
        pixels = np.frombuffer(reply["image_data_uint8"], np.uint8).reshape(*shape, 3)
        if client.dialect.is_cosys:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    unpack_floats = client.dialect.unpack_floats
    return ImageResponse(
        pixels,
        NedPose(
            unpack_floats(VECTOR, reply["camera_position"]),
            unpack_floats(QUATERNION, reply["camera_orientation"]),
        ),
    )
