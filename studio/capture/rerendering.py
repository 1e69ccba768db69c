"""Re-rendering of captured images from the scenarios stored with their sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pydantic import ValidationError

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.rendering.clips import ClipRenderer
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.worker import RenderWorkers, WorkerIdle
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.scenario import Scenario
from studio.capture.simulator_selection import build_builtin_spec
from studio.dataset.database.project import Project
from studio.dataset.database.sources import (
    NewImage,
    get_sequence_scenario,
    get_source_details,
    get_sources_by_sequence,
)
from studio.dataset.records import Image
from studio.jobs import Job
from studio.processes import count_usable_cores

MAX_WORKERS = 4


@dataclass(frozen=True)
class RerenderedImage:
    original: Image
    replacement: NewImage


@dataclass(frozen=True)
class RerenderTask:
    """A task that re-renders `images`, which belong to one sequence.

    Frame times are `image.step * interval_s`. For a recording, `interval_s` is None and `image.time_s` is
    used. A clip has its own frame rate.
    """

    scenario: Scenario
    label_faint: bool
    interval_s: float | None
    images: list[Image]

    def run(self, pipeline: CapturePipeline) -> Iterator[RerenderedImage]:
        if self.scenario.video:
            clip_renderer = ClipRenderer(pipeline, self.scenario, self.label_faint)
            for image in self.images:
                [frame] = clip_renderer.capture_frames(image.step, [image.camera])
                yield RerenderedImage(image, frame.to_new_image(image.step))
            return
        for image in self.images:
            scenario = apply_image_conditions(self.scenario, image)
            time_s = image.step * self.interval_s if self.interval_s else image.time_s or 0
            [frame] = pipeline.capture_frames(scenario, time_s, [image.camera], label_faint=self.label_faint)
            yield RerenderedImage(image, frame.to_new_image(image.step))


def apply_image_conditions(scenario: Scenario, image: Image) -> Scenario:
    """Return `scenario` with the weather and light of `image`.

    Conditions vary during a recording, and the sequence stores only the final values.
    """
    conditions = {
        name: value for name in Conditions.model_fields if (value := getattr(image, name)) is not None
    }
    return scenario.replace(conditions=scenario.conditions.replace(**conditions))


def rerender_images(project: Project, images: Sequence[Image], job: Job) -> Iterator[RerenderedImage]:
    """Yield a new rendering of each image whose site and actors the built-in simulator supports.

    `images` must be grouped by sequence.
    """
    spec, sources, tasks = build_builtin_spec(project.directory), get_sources_by_sequence(project), []
    for sequence_id, sequence_images in groupby(images, key=lambda image: image.sequence_id):
        if scenario := _load_renderable_scenario(project, sequence_id, spec.capabilities):
            plan = get_source_details(project, sources[sequence_id]).get("plan", {})
            rig_images = [image for image in sequence_images if image.camera < scenario.rig.cameras]
            tasks.append(
                RerenderTask(scenario, plan.get("label_faint", False), plan.get("interval_s"), rig_images)
            )
    image_count = sum(len(task.images) for task in tasks)
    with RenderWorkers(spec, job) as pool:
        for _ in range(min(len(tasks), count_usable_cores(), MAX_WORKERS)):
            pool.start_worker()
        for index in range(image_count):
            job.report_image_progress("Re-rendering", index, image_count)
            while not isinstance((worker_and_message := pool.receive())[1], RerenderedImage):
                job.raise_if_stopping("Stopped. The images rendered so far are kept.")
                if worker_and_message[0] and isinstance(worker_and_message[1], WorkerIdle) and tasks:
                    worker_and_message[0].send(tasks.pop())
            yield worker_and_message[1]


def _load_renderable_scenario(
    project: Project, sequence_id: int, capabilities: SimulatorCapabilities
) -> Scenario | None:
    try:
        scenario_json = get_sequence_scenario(project, sequence_id)
        scenario = Scenario.model_validate_json(scenario_json or "")
    except ValidationError:
        return None
    model_names = {model.name for model in capabilities.models}
    has_actors = all(
        actor.model in model_names and actor.payload in (None, *capabilities.payloads)
        for actor in scenario.actors
    )
    return scenario if has_actors and scenario.site.replace(seed=0) in capabilities.sites else None
