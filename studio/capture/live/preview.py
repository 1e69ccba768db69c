"""Render tasks and result types of the live preview."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from studio.capture.rendering.labeller import merge_flock_boxes
from studio.capture.rendering.pipeline import CapturePipeline, LabelledFrame
from studio.capture.rendering.simulator import ObstacleSource, SiteOverview
from studio.capture.scene.scenario import Scenario
from studio.capture.scene.site_survey import Obstacles
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Box

OVERVIEW_RADIUS_M, OVERVIEW_SIDE_PX = 240, 960


@dataclass(frozen=True)
class PreviewOptions:
    """The `cameras` to preview, and the approximate `width` of each view in pixels."""

    cameras: tuple[int, ...]
    width: int
    show_masks: bool = False


@dataclass(frozen=True)
class PreviewView:
    """One camera's preview image. `boxes` are in pixels of the full-size image, not of `pixels`.

    `actor_names` holds every actor with a visible pixel, including distractors, which have no box.
    """

    camera: int
    pixels: ImageArray
    boxes: list[Box]
    actor_names: frozenset[str] = frozenset()
    is_outdated: bool = False  # see `View.is_outdated`


@dataclass(frozen=True)
class PreviewFrame:
    scenario: Scenario
    time_s: float
    views: list[PreviewView]

    @classmethod
    def from_frames(
        cls, scenario: Scenario, time_s: float, frames: Iterable[LabelledFrame], options: PreviewOptions
    ) -> "PreviewFrame":
        views = [
            PreviewView(
                frame.view.camera,
                frame.render_preview(options.width, options.show_masks),
                merge_flock_boxes(frame.boxes),
                frozenset(patch.pose.actor.name for patch in frame.view.masks if patch.visible.any()),
                frame.view.is_outdated,
            )
            for frame in frames
        ]
        return cls(scenario, time_s, views)


@dataclass(frozen=True)
class PreviewTask:
    scenario: Scenario
    time_s: float
    options: PreviewOptions

    def run(self, pipeline: CapturePipeline) -> Iterator[PreviewFrame]:
        # Downscaling reduces contrast, so detectability at full size cannot be measured here.
        frames = pipeline.capture_frames(
            self.scenario,
            self.time_s,
            self.options.cameras,
            label_faint=True,
            preview_width=self.options.width,
        )
        yield PreviewFrame.from_frames(self.scenario, self.time_s, frames, self.options)


@dataclass(frozen=True)
class OverviewTask:
    """Renders a top-down image of the most recently previewed site, and surveys its obstacles."""

    def run(self, pipeline: CapturePipeline) -> Iterator[SiteOverview | Obstacles]:
        if isinstance(pipeline.simulator, ObstacleSource):
            yield pipeline.simulator.survey_obstacles(OVERVIEW_RADIUS_M)
        if overview := pipeline.simulator.render_overview(OVERVIEW_RADIUS_M, OVERVIEW_SIDE_PX):
            yield overview
