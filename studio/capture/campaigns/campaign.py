"""Capture and estimation of campaigns. Workers render; only the calling process writes the project."""

import shutil
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.campaigns.dispatch import Dispatcher
from studio.capture.campaigns.estimates import (
    CampaignEstimate,
    compute_work_cost,
    estimate_disk_bytes,
    estimate_work,
    estimate_worker_bytes,
    get_default_worker_count,
    save_measured_rate,
)
from studio.capture.campaigns.progress import CampaignProgress, ProgressCount
from studio.capture.campaigns.schedule import get_part_name, get_sequence_numbers
from studio.capture.campaigns.tasks import LayoutTask, PendingSequence
from studio.capture.campaigns.worker_pool import LocalWorkerPool, WorkerPool
from studio.capture.cluster.worker_pool import ClusterWorkerPool
from studio.capture.frozen_model import hash_values
from studio.capture.plans.availability import check_actor_availability
from studio.capture.plans.flights import MAX_SEED
from studio.capture.plans.plan import MAX_IMAGES, Plan
from studio.capture.plans.plan_file import list_plan_names, load_plan
from studio.capture.plans.routing.router import ActorRouter
from studio.capture.rendering.labeller import MIN_LABEL_PX
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.scene.scenario import Scenario
from studio.capture.simulator_selection import SimulatorSelection, resolve_simulators
from studio.dataset.database.project import Project
from studio.dataset.database.scenarios import find_stored_scenario
from studio.dataset.database.sources import (
    Source,
    add_source,
    find_source_by_key,
    get_sequence_progress,
    get_source_details,
    has_labels,
    lock_source,
)
from studio.dataset.database.splits import Assigner, add_layout
from studio.dataset.files import require_free_space
from studio.dataset.splits.assignment import assign_splits
from studio.errors import DISK_FULL_MESSAGE, StudioError
from studio.jobs import Job

MAX_WORKERS = 10_000
MIN_FREE_BYTES = 8e6  # free space reserved for the database
MAX_IMAGES_WITHOUT_TARGET = 1000


@dataclass(frozen=True)
class CampaignState:
    """A campaign's name, busy worker count and image counts, reported as `Progress.detail`."""

    campaign: str
    worker_count: int
    counts: list[ProgressCount]


@dataclass(frozen=True)
class CampaignReport:
    """The result of `capture_campaign`.

    `images` is the campaign's total stored image count, and `added` is the number that this call captured.
    """

    campaign: str
    seed: int
    images: int
    requested_count: int
    added: int
    seconds: float
    notes: list[str]

    @property
    def summary(self) -> str:
        return "\n".join([self._format_outcome(), *self.notes])

    def to_dict(self) -> dict[str, object]:
        """Return the `--json` output of `simd3 capture`."""
        return {
            "campaign": self.campaign,
            "seed": self.seed,
            "images": self.images,
            "wanted": self.requested_count,
            "added": self.added,
            "seconds": self.seconds,
            "notes": self.notes,
            "message": self.summary,
        }

    def _format_outcome(self) -> str:
        if self.images < self.requested_count:
            return (
                f"Stopped with {self.images:,} of {self.requested_count:,} images. "
                "Repeat the capture to resume."
            )
        if not self.added:
            return (
                f"Campaign {self.campaign} is already finished, with {self.images:,} images. "
                f"Request more images, or use a new seed, such as {self.seed + 1}."
            )
        rate = self.added / self.seconds
        return (
            f"Captured {self.added:,} images in {self.seconds:.0f} s ({rate:.0f} a second). "
            f"Campaign {self.campaign} holds {self.images:,}."
        )


def capture_campaign(
    project: Project,
    plan: Plan,
    images: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    simulator: SimulatorSelection = "builtin",
    job: Job | None = None,
    *,
    ray: str | None = None,
    low_priority: bool = False,
) -> CampaignReport:
    """Start, resume or extend the campaign identified by `plan`, `seed` and `simulator`.

    Return a `CampaignReport`. `images` is the total image count, by default `plan.images`. `ray` is the
    address of a Ray cluster. `low_priority` lowers the CPU priority of local workers. Stopping `job` keeps
    the stored images.
    """
    job, start_time = job or Job(), time.monotonic()
    requested_count, specs = _validate_arguments(project, plan, images, seed, workers, simulator, job)
    spec = specs[0]
    availability_notes = check_actor_availability(plan, spec.capabilities)
    for note in availability_notes:
        job.warn(note)
    plan, plan_notes = _resolve_stored_plan(project, plan, seed, spec)
    details = {"plan": plan.model_dump(mode="json"), "seed": seed, "simulator": spec.kind}
    with closing(_create_worker_pool(project, plan, specs, ray, job, low_priority)) as pool:
        worker_count = _get_worker_count(pool, specs, workers, bool(ray))
        source = add_source(
            project,
            "campaign",
            f"{plan.name}-seed{seed}",
            details,
            key=_compute_campaign_key(plan, seed, spec),
        )
        with lock_source(project, source):
            progress = CampaignProgress(
                plan, requested_count, spec.capabilities, get_sequence_progress(project, source)
            )
            initial_count = progress.stored_count
            cost = compute_work_cost(plan, progress.pending_layouts, spec, worker_count)
            if progress.pending_layouts:
                require_free_space(
                    project.directory,
                    MIN_FREE_BYTES + estimate_disk_bytes(plan, requested_count - initial_count),
                    "this capture",
                )
            dispatcher = Dispatcher(
                pool,
                worker_count,
                progress,
                partial(_create_layout_task, project, source, plan, seed, spec.capabilities),
            )
            _store_batches(project, source, progress, dispatcher, job)
    seconds = time.monotonic() - start_time
    if progress.stored_count >= requested_count:
        assign_splits(project)
        if not ray:
            save_measured_rate(project, spec, cost, seconds)
    notes = [*spec.notes, *availability_notes, *plan_notes, *dispatcher.notes]
    return CampaignReport(
        source.name,
        seed,
        progress.stored_count,
        requested_count,
        progress.stored_count - initial_count,
        seconds,
        notes,
    )


def estimate_campaign(
    project: Project,
    plan: Plan,
    images: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    simulator: SimulatorSelection = "builtin",
    job: Job | None = None,
    *,
    ray: str | None = None,
) -> CampaignEstimate:
    """Return the image count, disk usage and duration that `capture_campaign` would still need.

    With `ray`, the estimate assumes that each cluster node is as fast as this machine.
    """
    job = job or Job()
    requested_count, specs = _validate_arguments(project, plan, images, seed, workers, simulator, job)
    plan, _ = _resolve_stored_plan(project, plan, seed, specs[0])
    source = find_source_by_key(project, _compute_campaign_key(plan, seed, specs[0]))
    progress = CampaignProgress(
        plan, requested_count, specs[0].capabilities, get_sequence_progress(project, source) if source else {}
    )
    with closing(_create_worker_pool(project, plan, specs, ray, job)) as pool:
        return estimate_work(
            project,
            plan,
            progress.pending_layouts,
            specs[0],
            _get_worker_count(pool, specs, workers, bool(ray)),
        )


def _validate_arguments(
    project: Project,
    plan: Plan,
    images: int | None,
    seed: int,
    workers: int | None,
    simulator: SimulatorSelection,
    job: Job,
) -> tuple[int, list[SimulatorSpec]]:
    """Check the ranges of `images`, `seed` and `workers`; return the image count and simulator specs."""
    requested_count = plan.images if images is None else images
    _require_in_range("number of images", requested_count, 1, MAX_IMAGES)
    _require_in_range("seed", seed, 0, MAX_SEED)
    if workers is not None:
        _require_in_range("number of workers", workers, 1, MAX_WORKERS)
    return requested_count, resolve_simulators(project, simulator, plan.rig, job)


def _compute_campaign_key(plan: Plan, seed: int, spec: SimulatorSpec) -> str:
    """Return the hash that identifies the campaign of `plan`, `seed` and `spec` in the database.

    The hash must not change between releases, or stored campaigns could not be resumed.
    """
    unset_keys = {"clutter_share"} if plan.clutter_share == "any" else set()
    plan_json = plan.model_dump_json(exclude={"name", "images", *unset_keys})
    return hash_values(
        plan_json, seed, spec.kind, plan.restrict_capabilities(spec.capabilities).model_dump_json()
    )


def _resolve_stored_plan(
    project: Project, plan: Plan, seed: int, spec: SimulatorSpec
) -> tuple[Plan, list[str]]:
    """Return the plan with which to capture `plan` in `project`, and notes for the user.

    A campaign stored without the key `clutter_share` continues without it, unless a plan file sets it.
    """
    stored_plan = plan.replace(clutter_share="any")
    source = find_source_by_key(project, _compute_campaign_key(stored_plan, seed, spec))
    if (
        source is None
        or "clutter_share" in get_source_details(project, source)["plan"]
        or plan.clutter_share
        != load_plan(plan.name if plan.name in list_plan_names() else "default").clutter_share
    ):
        return plan, []
    return stored_plan, [
        f"Campaign {source.name} predates the plan key clutter_share, and continues without it. "
        "Use a new seed for a campaign with that share of targets against scenery."
    ]


def _create_layout_task(
    project: Project,
    source: Source,
    plan: Plan,
    seed: int,
    capabilities: SimulatorCapabilities,
    sequences: list[PendingSequence],
) -> LayoutTask:
    """Return the task that captures `sequences`, which share a layout.

    A layout that has stored images keeps their routes, which another release or renderer may not reproduce.
    """
    spec = sequences[0].sampler.spec
    scenario = plan.sample_scenario(seed, spec.layout_index, capabilities, spec.environment)
    if stored_json := find_stored_scenario(project, source, get_sequence_numbers(plan, spec.layout_index)):
        return LayoutTask(
            scenario.replace(actors=Scenario.model_validate_json(stored_json).actors), sequences
        )
    return LayoutTask(scenario, sequences, ActorRouter(plan, capabilities))


def _create_worker_pool(
    project: Project,
    plan: Plan,
    specs: Sequence[SimulatorSpec],
    ray: str | None,
    job: Job,
    low_priority: bool = False,
) -> WorkerPool:
    if ray:
        return ClusterWorkerPool(ray, specs, estimate_worker_bytes(plan), project.directory, job)
    return LocalWorkerPool(specs, get_default_worker_count(plan), job, low_priority)


def _get_worker_count(
    pool: WorkerPool, specs: Sequence[SimulatorSpec], workers: int | None, is_cluster: bool
) -> int:
    # Workers share an external simulator through a lock file, which other machines cannot see.
    has_one_worker_each = specs[0].exclusive or (is_cluster and specs[0].is_external)
    if worker_count := len(specs) if has_one_worker_each else workers or pool.capacity:
        return worker_count
    raise StudioError("The cluster has no cores. Add nodes, or give --workers to wait for them.")


def _store_batches(
    project: Project, source: Source, progress: CampaignProgress, dispatcher: Dispatcher, job: Job
) -> None:
    plan, requested_count, counts = progress.plan, progress.requested_count, progress.get_counts()
    while progress.stored_count < requested_count and not job.is_stopping:
        if batch := dispatcher.receive_batch():
            if shutil.disk_usage(project.directory).free < MIN_FREE_BYTES:
                raise StudioError(DISK_FULL_MESSAGE)
            if split := plan.get_parts()[get_part_name(plan, batch.sequence_number)].split:
                with project.transaction():
                    add_layout(project, batch.layout, split, Assigner.USER)
            batch.save(project, source)
            progress.record_batch(batch)
            counts = progress.get_counts()
            if progress.stored_count >= min(requested_count, MAX_IMAGES_WITHOUT_TARGET):
                _require_targets(project, source, plan, progress.stored_count)
        state = CampaignState(source.name, dispatcher.busy_worker_count, counts)
        note = dispatcher.transient_status or ("" if dispatcher.busy_worker_count else "waiting for a worker")
        job.report_image_progress("Capturing", progress.stored_count, requested_count, note, state)


def _require_targets(project: Project, source: Source, plan: Plan, stored_count: int) -> None:
    if (
        plan.keep == "targets"
        and not plan.clips
        and stored_count * (1 - plan.empty_share) >= 1
        and not has_labels(project, source)
    ):
        raise StudioError(
            f"In plan '{plan.name}', no camera sees a target of {MIN_LABEL_PX} px or more. "
            "Check radius_m and altitude_m against the rig."
        )


def _require_in_range(name: str, value: int, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise StudioError(f"The {name} must be between {minimum:,} and {maximum:,}, not {value:,}.")
