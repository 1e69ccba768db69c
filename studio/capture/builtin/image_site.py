"""A site whose background is the user's images or panorama.

An image has no depth, so it never occludes an actor. Its distances are estimated only for fog.
"""

import cv2
import moderngl
import numpy as np

from studio.capture.assets.backdrop_images import read_backdrop_image
from studio.capture.assets.entries import BackdropImages
from studio.capture.builtin.background import Background
from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.depth_estimation import load_distance_map
from studio.capture.builtin.light_estimation import estimate_light
from studio.capture.builtin.mesh import FloatArray
from studio.capture.scene.perching import NO_PERCHES
from studio.dataset.media.images import ImageArray

UNSUPPORTED_CONDITIONS = dict.fromkeys(
    ("hour", "cloud", "sun_turn_deg", "sun_strength"), "The lighting of a backdrop image is fixed."
)
MAX_BLUR_PX = 0.9
# An image with excess resolution is cropped, so that each layout shows a different region.
MAX_SHARP_ZOOM, MAX_CROP_ZOOM = 0.8, 3

_LINEAR_LOOKUP_TABLE = ((np.arange(256) / 255) ** 2).astype(np.float16)


class ImageSite:
    """A site that renders its backgrounds from the image files of `entry`.

    `seed` selects a panorama and its yaw, or assigns the flat images to cameras and selects their crops.
    """

    def __init__(self, entry: BackdropImages, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._image_paths = [entry.files[index] for index in rng.permutation(len(entry.files))]
        self.is_panorama, self._yaw_fraction = entry.panorama, rng.random()
        self._horizons = entry.horizons
        self._crop_parameters = rng.random((len(self._image_paths), 3))
        # The ground plane is known only in a panorama.
        self.perches = NO_PERCHES if self.is_panorama else None
        self._zoom_by_camera: dict[int, float] = {}
        self.light_uniforms = estimate_light(
            read_backdrop_image(self._image_paths[0]), self.is_panorama, self._yaw_fraction
        )

    def render_background(
        self, context: moderngl.Context, camera: PinholeCamera, camera_index: int
    ) -> Background:
        path = self._image_paths[0 if self.is_panorama else camera_index % len(self._image_paths)]
        image, distance_map = read_backdrop_image(path), load_distance_map(path, self.is_panorama)
        zoom, map_scale = self._compute_zoom(image, camera), len(image) / len(distance_map)
        if self.is_panorama:
            rays = camera.compute_rays()
            coordinates = self._compute_panorama_coordinates(rays)
            pixels = _sample_panorama(image, coordinates, zoom)
            ground_distances = camera.position[2] / np.maximum(-rays[..., 2], 1e-6)
            distances = np.minimum(
                _sample_panorama(distance_map, coordinates, zoom * map_scale), ground_distances
            )
        else:
            zoom_exponent, *crop_position = self._crop_parameters[camera_index % len(self._image_paths)]
            zoom *= min(max(MAX_SHARP_ZOOM / zoom, 1), MAX_CROP_ZOOM) ** zoom_exponent
            if (horizon := self._horizons.get(path.name)) is not None:
                crop_position[1] = _align_horizon(horizon, zoom * len(image), camera)
            pixels = _crop_and_resize(image, camera.size, zoom, crop_position)
            distances = _crop_and_resize(distance_map, camera.size, zoom * map_scale, crop_position)
        self._zoom_by_camera[camera_index] = zoom
        background = Background.create_empty(context, camera.size)
        background.colour_texture.write(
            np.dstack([_LINEAR_LOOKUP_TABLE[pixels[..., ::-1]], -distances.astype(np.float16)]).tobytes()
        )
        background.snow_texture.write(bytes(2 * distances.size))
        return background

    def get_blur_px(self, camera_index: int) -> float:
        """Return the blur, in pixels, that upscaling adds to the background of camera `camera_index`.

        Actors get the same blur, so that a detector cannot identify them by their sharpness.
        """
        return min(max(0.4 * (self._zoom_by_camera[camera_index] - 1), 0), MAX_BLUR_PX)

    def _compute_zoom(self, image: ImageArray, camera: PinholeCamera) -> float:
        """Return the scale factor from the pixels of `image` to those of `camera`."""
        height, width = image.shape[:2]
        return (
            2 * np.pi * camera.focal_px / width
            if self.is_panorama
            else max(camera.size[0] / width, camera.size[1] / height)
        )

    def _compute_panorama_coordinates(self, rays: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the panorama column and row of each of `rays`, as fractions of the width and height."""
        columns = (np.arctan2(rays[..., 0], rays[..., 1]) / (2 * np.pi) + self._yaw_fraction) % 1
        return columns, np.arccos(np.clip(rays[..., 2], -1, 1)) / np.pi


def _sample_panorama(
    panorama: ImageArray, coordinates: tuple[FloatArray, FloatArray], zoom: float
) -> ImageArray:
    source = (
        panorama if zoom > 0.8 else cv2.resize(panorama, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    )
    height, width = source.shape[:2]
    columns, rows = coordinates[0] * width - 0.5, np.clip(coordinates[1] * height - 0.5, 1, height - 3)
    coordinate_maps = columns.astype(np.float32), rows.astype(np.float32)
    return np.asarray(
        cv2.remap(source, *coordinate_maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP), np.uint8
    )


def _align_horizon(horizon: float, scaled_height: float, camera: PinholeCamera) -> float:
    """Return the vertical crop position, from 0 to 1, that puts `horizon` nearest to that of `camera`.

    `horizon` is a fraction of the image's height, which is `scaled_height` in the pixels of `camera`.
    """
    height, (_, down_z, forward_z) = camera.size[1], camera.axes[:, 2]
    camera_row = height / 2 + camera.focal_px * forward_z / max(-down_z, 1e-6)
    return float(np.clip((horizon * scaled_height - camera_row) / max(scaled_height - height, 1), 0, 1))


def _crop_and_resize(
    image: ImageArray, size: tuple[int, int], zoom: float, crop_position: list[float]
) -> ImageArray:
    """Return a crop of `image` scaled by `zoom` to `size`. `crop_position` is (x, y), each from 0 to 1."""
    width, height = np.clip(np.rint(np.divide(size, zoom)), 1, image.shape[1::-1]).astype(int)
    left = int((image.shape[1] - width) * crop_position[0])
    top = int((image.shape[0] - height) * crop_position[1])
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return np.asarray(
        cv2.resize(image[top : top + height, left : left + width], size, interpolation=interpolation),
        np.uint8,
    )
