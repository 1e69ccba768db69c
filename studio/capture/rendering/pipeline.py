"""The capture pipeline shared by campaigns, recordings and the preview: render, post-process, label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from studio.capture.rendering.labeller import CLASS_IDS, label_view
from studio.capture.rendering.simulator import MaskPatch, ObstacleSource, Simulator, View, ViewFilter
from studio.capture.scene.camera_model import CameraModel, ImageProcessor, ProcessedImage
from studio.capture.scene.scenario import Scenario, SceneState
from studio.capture.scene.site_survey import Obstacles, SiteSurvey, estimate_height_map
from studio.dataset.database.sources import NewImage
from studio.dataset.media.images import ImageArray, encode_jpeg
from studio.dataset.records import Box, Image, get_class_colour

_BACKGROUND_GAIN = 0.45
_SURVEY_MARGIN_M = 15
CLIP_JPEG_QUALITY = 95  # high, so that a stored frame shows the artefacts of H.264 rather than of JPEG


def overlay_masks(pixels: ImageArray, patches: Sequence[MaskPatch]) -> ImageArray:
    """Return a darkened copy of `pixels` with each mask patch filled in its class colour."""
    overlay = np.asarray(cv2.convertScaleAbs(pixels, alpha=_BACKGROUND_GAIN), np.uint8)
    for patch in (patch for patch in patches if patch.pose.actor.actor_class in CLASS_IDS):
        rect = patch.rect
        coverage_mask = patch.visible.reshape(rect.height, patch.scale, rect.width, patch.scale).any(
            axis=(1, 3)
        )
        colour = get_class_colour(CLASS_IDS[patch.pose.actor.actor_class])
        overlay[rect.to_slices()][coverage_mask] = list(bytes.fromhex(colour[1:]))[::-1]
    return overlay


@dataclass(frozen=True)
class LabelledFrame:
    """A rendered camera view with its bounding boxes. `pixels` is computed on first use.

    `decoded_pixels` is set for a frame of a clip, and is the image after video compression.
    """

    scenario: Scenario
    time_s: float
    view: View
    boxes: list[Box]
    image: ProcessedImage
    unsupported_conditions: dict[str, str]
    decoded_pixels: ImageArray | None = None

    @property
    def has_targets(self) -> bool:
        return any(not box.ignored for box in self.boxes)

    @property
    def pixels(self) -> ImageArray:
        return self.image.pixels if self.decoded_pixels is None else self.decoded_pixels

    def render_preview(self, width: int, show_masks: bool = False) -> ImageArray:
        pixels = overlay_masks(self.pixels, self.view.masks) if show_masks else self.pixels
        if (scale := width / pixels.shape[1]) > 0.75:
            return pixels
        return np.asarray(
            cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8
        )

    def to_new_image(self, step: int) -> NewImage:
        """Return the frame as a JPEG-encoded `NewImage` at sequence step `step`.

        Conditions that the simulator does not support are None in its metadata.
        """
        scenario = self.scenario
        conditions = scenario.conditions.replace(**dict.fromkeys(self.unsupported_conditions, 0))
        clear_subset = "vfx" if scenario.has_unlabelled_flocks else "non_vfx"
        image = Image(
            width=scenario.rig.width,
            height=scenario.rig.height,
            camera=self.view.camera,
            step=step,
            time_s=round(self.time_s, 6),
            subset=clear_subset if conditions.weather == "clear" else "weather",
            environment=scenario.site.environment,
            background_key=scenario.get_backdrop_hash(self.view.camera),
            weather=conditions.weather,
            camera_pose=self.view.camera_pose,
            **{**dict(conditions), **dict.fromkeys(self.unsupported_conditions)},
        )
        quality = CLIP_JPEG_QUALITY if scenario.video else scenario.camera_model.jpeg_quality
        return NewImage(image, encode_jpeg(self.pixels, quality), self.boxes)


class CapturePipeline:
    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self._loaded: tuple[Scenario, int | None] | None = None
        self._next_state: SceneState | None = None
        self._processors: dict[int, tuple[CameraModel, int, ImageProcessor]] = {}

    def capture_frames(
        self,
        scenario: Scenario,
        time_s: float,
        cameras: Sequence[int] | None = None,
        *,
        label_faint: bool = False,
        preview_width: int | None = None,
        next_time_s: float | None = None,
        view_filter: ViewFilter | None = None,
    ) -> Iterator[LabelledFrame]:
        """Yield a labelled frame of `scenario` at `time_s` for each of `cameras`, by default all cameras.

        `preview_width` allows downscaled frames. `next_time_s` lets the simulator prefetch the next step, and
        `view_filter` lets it skip views that would be rejected.
        """
        self._load_scenario(scenario, preview_width)
        cameras = range(scenario.rig.cameras) if cameras is None else cameras
        state = (
            self._next_state
            if self._next_state and self._next_state.time_s == time_s
            else scenario.compute_state(time_s)
        )
        self._next_state = None if next_time_s is None else scenario.compute_state(next_time_s)
        for view in self.simulator.render(state, cameras, self._next_state, view_filter):
            noise_seed = scenario.site.seed + round(abs(time_s) * 1e6) + view.camera
            image = ProcessedImage(view.image, self._get_processor(scenario, view), noise_seed)
            boxes = label_view(view, image, scenario.rig, label_faint=label_faint)
            yield LabelledFrame(scenario, time_s, view, boxes, image, self.simulator.unsupported_conditions)

    def survey_site(self, scenario: Scenario, preview_width: int | None = None) -> SiteSurvey:
        """Return the geometry of the site of `scenario`, up to the distance of its farthest actor.

        Unless the simulator is an `ObstacleSource`, the only known obstacles are those that the cameras see.
        """
        self._load_scenario(scenario, preview_width)
        radius_m = _SURVEY_MARGIN_M + max(
            (
                np.hypot(*(actor.flight or actor.path).sample_trajectory()[:, :2].T).max()
                for actor in scenario.actors
            ),
            default=0,
        )
        depths = self.simulator.render_scenery_depths() or []
        obstacles = (
            self.simulator.survey_obstacles(radius_m)
            if isinstance(self.simulator, ObstacleSource)
            else Obstacles(scenario.site, estimate_height_map(scenario.rig, depths, radius_m))
        )
        return SiteSurvey(scenario.rig, obstacles, np.stack(depths) if depths else None)

    def _load_scenario(self, scenario: Scenario, preview_width: int | None) -> None:
        if self._loaded != (scenario, preview_width):
            self.simulator.load(scenario, preview_width)
            self._loaded, self._next_state = (scenario, preview_width), None

    def _get_processor(self, scenario: Scenario, view: View) -> ImageProcessor:
        model, width = scenario.camera_model, view.image.rect.width
        if self._processors.get(view.camera, ())[:2] != (model, width):
            self._processors[view.camera] = (
                model,
                width,
                ImageProcessor(model.rescale(width / scenario.rig.width)),
            )
        return self._processors[view.camera][2]
