"""Rendering of a few downscaled sample images of a campaign, which are not stored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from studio.capture.campaigns.schedule import build_schedule
from studio.capture.live.preview import PreviewFrame, PreviewOptions
from studio.capture.plans.plan import Plan
from studio.capture.plans.routing.router import ActorRouter
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.rendering.worker import RenderWorkers, WorkerIdle
from studio.capture.scene.scenario import Scenario
from studio.jobs import Job

MAX_SEARCH_STEPS = 20


@dataclass(frozen=True)
class SampleTask:
    """Renders the first view of `scenario` that has a label, or cam0 after `MAX_SEARCH_STEPS` steps."""

    scenario: Scenario
    interval_s: float
    width: int
    router: ActorRouter

    def run(self, pipeline: CapturePipeline) -> Iterator[PreviewFrame]:
        scenario = self.router.route_actors(self.scenario, pipeline.survey_site(self.scenario, self.width))
        # Downscaling reduces contrast, so detectability at full size cannot be measured here.
        frames = (
            frame
            for step in range(MAX_SEARCH_STEPS)
            for frame in pipeline.capture_frames(
                scenario, step * self.interval_s, label_faint=True, preview_width=self.width, view_filter=bool
            )
            if frame.has_targets
        )
        frame = next(frames, None) or next(
            pipeline.capture_frames(scenario, 0, [0], preview_width=self.width)
        )
        options = PreviewOptions((frame.view.camera,), self.width)
        yield PreviewFrame.from_frames(scenario, frame.time_s, [frame], options)


def render_samples(
    plan: Plan,
    seed: int,
    simulator: SimulatorSpec,
    sample_count: int,
    width: int,
    on_sample: Callable[[PreviewFrame], object],
    job: Job,
) -> None:
    """Call `on_sample` with a view, `width` pixels wide, of each of the first `sample_count` layouts."""
    images_per_layout = plan.rig.cameras * (plan.clips.frames if plan.clips else plan.images_per_backdrop)
    schedule = build_schedule(plan, 10 * sample_count * images_per_layout, simulator.capabilities)
    with RenderWorkers(simulator, job) as workers:
        worker = workers.start_worker()
        for *_, sequence in schedule[:sample_count]:
            scenario = plan.sample_scenario(
                seed, sequence.layout_index, simulator.capabilities, sequence.environment
            )
            if level := sequence.weather_level:
                scenario = scenario.replace(conditions=scenario.conditions.replace(**dict(level)))
            workers.wait_for_message(WorkerIdle, job)
            worker.send(
                SampleTask(scenario, plan.interval_s, width, ActorRouter(plan, simulator.capabilities))
            )
            on_sample(workers.wait_for_message(PreviewFrame, job))
