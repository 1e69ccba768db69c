"""Renders actors over a background from footage, and labels them. It runs in a rendering process."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import moderngl
import numpy as np

from studio.capture.assets.catalogue import Catalogue
from studio.capture.builtin.actor_mesh_set import ActorMeshSet
from studio.capture.builtin.camera import PinholeCamera
from studio.capture.builtin.compositing import StaticLayers, find_visible_instances, render_patches
from studio.capture.builtin.gl import Uniforms, create_clamped_texture, create_context
from studio.capture.builtin.light_estimation import estimate_light
from studio.capture.builtin.lighting import compute_weather_uniforms
from studio.capture.builtin.mesh import normalize
from studio.capture.builtin.sprites import MeshInstance, Sprite, SpriteRenderer
from studio.capture.footage.actor_sampling import Placement
from studio.capture.footage.appearance import SceneLevels, sample_colour_matrix
from studio.capture.footage.camera_estimation import estimate_noise, is_grey
from studio.capture.footage.compression import compress_changes
from studio.capture.footage.records import FootageView, TargetConfig
from studio.capture.rendering.labeller import label_view
from studio.capture.rendering.simulator import MaskPatch, View
from studio.capture.scene.actors import Actor
from studio.capture.scene.camera_model import SHARPEN_SIGMA_PX, CameraModel
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.layered_image import ImagePatch, LayeredImage, Rect
from studio.capture.scene.rig import MAX_TILT_DEG, MIN_FOV_DEG, MIN_TILT_DEG, Rig
from studio.capture.scene.scenario import Scenario, SceneState, Site
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Box

# The scene's sharpest edges are an upper bound on the camera's blur.
_BLUR_FACTOR_RANGE = 0.3, 1.0
_MAX_EXTRA_SHARPENING = 0.6  # natural edges are too soft to reveal moderate sharpening
_QUANTIZER_OFFSET_RANGE = -4, 2  # a real encoder refines a slow target over several frames
_SUN_ELEVATION_RANGE_RAD = 0.1, 0.9
_EXPOSURE_RANGE_S = 1 / 4000, 1 / 300
_SUN_BEARING_STD_RAD = 1.5  # around the direction behind the camera
_NEGLIGIBLE_NOISE = 0.3
_CAMERA_HEIGHT_M = 300  # high enough that no actor is near the ground


@dataclass(frozen=True)
class Composite:
    """The final `pixels` of an image, with the `layers` before compression. The labeller measures it."""

    pixels: ImageArray
    layers: LayeredImage
    jpeg_quality: None = None

    def render_background(self, region: Rect) -> ImageArray:
        return self.layers.base[region.to_slices()]


class _ColourSpriteRenderer(SpriteRenderer):
    """Transforms each sprite by its actor's entry in `colour_matrices`."""

    def __init__(self, context: moderngl.Context) -> None:
        super().__init__(context)
        self.colour_matrices: dict[str, np.ndarray] = {}

    def render_sprite(
        self,
        instance: MeshInstance,
        camera: PinholeCamera,
        background_texture: moderngl.Texture,
        rect: Rect,
        scale: int,
    ) -> Sprite:
        sprite = super().render_sprite(instance, camera, background_texture, rect, scale)
        bgra = cv2.transform(sprite.bgra, self.colour_matrices[instance.pose.actor.name])
        return replace(sprite, bgra=np.minimum(bgra, bgra[..., 3:]))  # the sensor clips at white


class FootageCompositor:
    def __init__(self, catalogue: Catalogue) -> None:
        self._context = create_context()
        self.renderer = self._context.info["GL_RENDERER"]
        self._sprite_renderer, self._meshes = _ColourSpriteRenderer(self._context), ActorMeshSet(catalogue)
        self._empty_textures: dict[tuple[int, int], moderngl.Texture] = {}

    def load_scene(self, view: FootageView, frame: ImageArray, actors: Sequence[Actor], seed: int) -> None:
        """Prepare to composite `actors` in the light of `frame`, which is a whole frame of `view`."""
        low, high = _EXPOSURE_RANGE_S
        self._view, self._light = view, estimate_light(frame)
        self._levels = SceneLevels.measure(frame, is_grey(frame))
        self._noise = estimate_noise(frame)  # like the colour, it changes with the light
        self._exposure_s = low * (high / low) ** np.random.default_rng(seed).random()
        scenario = Scenario(
            site=Site(environment="footage"),
            rig=_create_rig(view, Rect(0, 0, 640, 512)),
            conditions=Conditions(),
            camera_model=CameraModel(exposure_s=self._exposure_s),
            actors=tuple(actors),
        )
        self._actor_meshes = self._meshes.load_scenario(scenario, None)

    def composite_actors(
        self,
        background: ImageArray,
        tile: Rect,
        placements: Sequence[Placement],
        config: TargetConfig,
        seed: Sequence[int],
    ) -> tuple[ImageArray, list[Box]]:
        """Return `background`, which is `tile` of the loaded view, with `placements`, and their boxes.

        `seed` determines the sun's direction and the variation of the camera's parameters.
        """
        view, rng, rig = self._view, np.random.default_rng(seed), _create_rig(self._view, tile)
        camera = PinholeCamera.from_rig(rig, 0)
        self._sprite_renderer.upload_meshes(self._actor_meshes, self._sample_uniforms(rng))
        self._sprite_renderer.colour_matrices = {
            placement.actor.name: sample_colour_matrix(
                self._levels,
                _measure_surround(background, placement),
                placement.size_px,
                np.random.default_rng(placement.seed),
            )
            for placement in placements
        }
        instances = [self._create_instance(placement, camera) for placement in placements]
        layers = StaticLayers(
            camera=camera,
            background_texture=self._get_empty_texture(camera.size),
            base_image=background,
            precipitation=None,
            exposure_s=self._exposure_s,
            blur_px=_to_sprite_blur_px(view.blur_px * rng.uniform(*_BLUR_FACTOR_RANGE)),
            sun_direction=None,
        )
        patches, masks = render_patches(
            self._sprite_renderer, instances, find_visible_instances(instances, camera), layers
        )
        image = LayeredImage(background, patches)
        sharpen = view.sharpen * rng.uniform(0.6, 1.1) + rng.uniform(0, _MAX_EXTRA_SHARPENING)
        quantizer = view.quantizer + int(rng.integers(*_QUANTIZER_OFFSET_RANGE))
        # A still has less noise than a frame.
        noise = min(self._noise, estimate_noise(background)) if self._noise > _NEGLIGIBLE_NOISE else 0
        pixels = image.crop(image.rect)
        for mask in masks:
            patch = _apply_sensor_effects(pixels, background, mask, sharpen, noise, rng)
            pixels[patch.rect.to_slices()] = patch.pixels
        pixels = compress_changes(background, pixels, max(quantizer, 1))
        boxes = label_view(
            View(0, image, masks),
            Composite(pixels, image),
            rig,
            label_faint=False,
            min_size_px=config.min_label_px,
            min_detectability=config.min_detectability,
        )
        return pixels, boxes

    def _sample_uniforms(self, rng: np.random.Generator) -> Uniforms:
        """Return the frame's light with a random sun direction, which a flat image does not reveal."""
        bearing, elevation = rng.normal(math.pi, _SUN_BEARING_STD_RAD), rng.uniform(*_SUN_ELEVATION_RANGE_RAD)
        sun_direction = normalize(np.array([math.sin(bearing), math.cos(bearing), math.tan(elevation)]))
        weather_uniforms = compute_weather_uniforms(Conditions(), self._light)
        return self._light | weather_uniforms | {"sun_direction": sun_direction}

    def _create_instance(self, placement: Placement, camera: PinholeCamera) -> MeshInstance:
        """Return the instance of `placement`, at the distance that gives it `placement.size_px`."""
        offset = np.array([placement.x, placement.y]) - np.array(camera.size) / 2
        ray = np.array([*offset / camera.focal_px, 1]) @ camera.axes
        pose = replace(placement.actor.compute_pose(placement.time_s), position=camera.position + ray)
        [instance] = self._meshes.get_instances(SceneState(placement.time_s, [pose]))
        points = camera.axes[:2] @ instance.pose.rotation @ instance.actor_mesh.mesh.positions.T
        low, high = points.min(axis=1), points.max(axis=1)
        depth_m = camera.focal_px * (high - low).max() / placement.size_px
        position = camera.position + depth_m * ray - (low + high) / 2 @ camera.axes[:2]
        return MeshInstance(
            replace(instance.pose, position=position),
            instance.actor_mesh,
            np.array([[*position, instance.member_states[0, 3]]]),
        )

    def _get_empty_texture(self, size: tuple[int, int]) -> moderngl.Texture:
        """Return a background texture of `size` without distances, which occludes nothing."""
        if size not in self._empty_textures:
            self._empty_textures[size] = create_clamped_texture(self._context, size)
            self._empty_textures[size].write(bytes(4 * size[0] * size[1]))
        return self._empty_textures[size]


def _create_rig(view: FootageView, tile: Rect) -> Rig:
    """Return a camera with the focal length of `view` that looks at the centre of `tile`."""
    fov_deg = math.degrees(2 * math.atan(tile.width / 2 / view.focal_px))
    return Rig(
        cameras=1,
        width=tile.width,
        height=tile.height,
        fov_deg=min(max(fov_deg, MIN_FOV_DEG), view.fov_deg),
        tilt_deg=(min(max(view.get_elevation_deg((tile.y1 + tile.y2) / 2), MIN_TILT_DEG), MAX_TILT_DEG),),
        height_m=_CAMERA_HEIGHT_M,
    )


def _measure_surround(background: ImageArray, placement: Placement) -> np.ndarray:
    """Return the mean linear BGR colour of `background` behind `placement`."""
    side = math.ceil(placement.size_px) + 4
    return np.square(
        cv2.getRectSubPix(background, (side, side), (placement.x, placement.y)).mean((0, 1)) / 255
    )


def _to_sprite_blur_px(sigma_px: float) -> float:
    """Return the `StaticLayers.blur_px` whose triangular kernel has the standard deviation `sigma_px`."""
    variance = sigma_px**2
    half_width = (2 - 2 * variance) / (2 - 3 * variance) if variance < 0.5 else math.sqrt(6 * variance + 1)
    return (half_width - 1) / 1.5


def _apply_sensor_effects(
    pixels: ImageArray,
    background: ImageArray,
    mask: MaskPatch,
    sharpen: float,
    noise: float,
    rng: np.random.Generator,
) -> ImagePatch:
    """Return `pixels` around `mask`, with the sharpening and noise that `background` already has."""
    region = mask.rect.expand(math.ceil(4 * SHARPEN_SIGMA_PX)).intersect(Rect(0, 0, *pixels.shape[1::-1]))
    coverage = np.zeros((region.height, region.width), np.float32)
    coverage[mask.rect.to_slices(region)] = cv2.resize(
        mask.visible.astype(np.float32), (mask.rect.width, mask.rect.height), interpolation=cv2.INTER_AREA
    )
    values, original = (image[region.to_slices()].astype(np.float32) for image in (pixels, background))
    # The background's detail is hidden behind the actor, so it is no part of the actor's signal.
    hidden_detail = coverage[..., None] * (original - cv2.GaussianBlur(original, (0, 0), SHARPEN_SIGMA_PX))
    signal = values - original + hidden_detail
    values += sharpen * (signal - cv2.GaussianBlur(signal, (0, 0), SHARPEN_SIGMA_PX))
    values += (noise * coverage * rng.standard_normal(coverage.shape, np.float32))[..., None]
    return ImagePatch(region, np.clip(values + 0.5, 0, 255).astype(np.uint8))
