"""The render task of a campaign."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from studio.capture.campaigns.frame_sampler import FrameSampler
from studio.capture.plans.routing.router import ActorRouter
from studio.capture.rendering.clips import ClipRenderer
from studio.capture.rendering.pipeline import CapturePipeline, LabelledFrame
from studio.capture.rendering.worker import ImageBatch
from studio.capture.scene.scenario import Scenario

MAX_BATCH_IMAGES = 12
MAX_BATCH_AGE_S = 0.5


@dataclass
class PendingSequence:
    """A sequence's sampler, and the number of images that remain to be captured."""

    sampler: FrameSampler
    remaining_count: int


@dataclass(frozen=True)
class LayoutTask:
    """A task that captures the remaining images of one layout's `sequences`, reusing cached backdrops.

    `router` adapts the paths of `scenario` to its site. It is None if they are adapted already.
    """

    scenario: Scenario
    sequences: Sequence[PendingSequence]
    router: ActorRouter | None = None

    def run(self, pipeline: CapturePipeline) -> Iterator[ImageBatch]:
        routed_scenario = self.scenario
        if self.router and self.scenario.actors:
            routed_scenario = self.router.route_actors(self.scenario, pipeline.survey_site(self.scenario))
        for sequence in self.sequences:
            sampler, remaining_count = sequence.sampler, sequence.remaining_count
            scenario, spec = routed_scenario, sampler.spec
            if spec.weather_level:
                scenario = scenario.replace(
                    conditions=scenario.conditions.replace(**dict(spec.weather_level))
                )
            if scenario.video or not scenario.actors:
                sampler.cursor = sampler.cursor.replace(keep_all=True)
            batch, last_batch_time = [], time.monotonic()
            for captured_count, frame in enumerate(
                _capture_accepted_frames(pipeline, scenario, sampler, remaining_count), start=1
            ):
                batch.append(frame.to_new_image(sampler.cursor.step))
                if (
                    captured_count == remaining_count
                    or len(batch) == MAX_BATCH_IMAGES
                    or time.monotonic() - last_batch_time > MAX_BATCH_AGE_S
                ):
                    cursor = sampler.cursor.model_dump_json()
                    yield ImageBatch.from_images(pipeline, spec.number, scenario, batch, cursor=cursor)
                    batch, last_batch_time = [], time.monotonic()


def _capture_accepted_frames(
    pipeline: CapturePipeline, scenario: Scenario, sampler: FrameSampler, remaining_count: int
) -> Iterator[LabelledFrame]:
    """Render `scenario`, and yield the next `remaining_count` frames that `sampler` accepts."""
    plan = sampler.plan
    clip_renderer = ClipRenderer(pipeline, scenario, plan.label_faint) if scenario.video else None
    for step in count(sampler.cursor.step):
        cameras = sampler.get_pending_cameras(step)
        next_time_s = (step + 1) * plan.interval_s if remaining_count > len(cameras) else None
        frames = (
            clip_renderer.capture_frames(step, cameras)
            if clip_renderer
            else pipeline.capture_frames(
                scenario,
                step * plan.interval_s,
                cameras,
                label_faint=plan.label_faint,
                next_time_s=next_time_s,
                view_filter=partial(sampler.should_render, step),
            )
        )
        for frame in frames:
            if sampler.accept_frame(step, frame.view.camera, frame.boxes):
                yield frame
                if not (remaining_count := remaining_count - 1):
                    return
