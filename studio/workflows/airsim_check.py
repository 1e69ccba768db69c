"""The AirSim probe of `doctor`: check the settings, then capture one image into a temporary project."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from studio.capture.airsim.address import Address
from studio.capture.airsim.connection import configure_airsim, inspect_airsim, load_or_infer_setup
from studio.capture.airsim.setup import load_found_sites, load_setup, save_found_sites, save_setup
from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan import Plan, RigPlan
from studio.capture.plans.plan_file import load_plan
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.jobs import Job

_MAX_ACTORS_PER_CLASS = 100  # a plan's limit
_RETRY_TIMEOUT_S = 30


def check_airsim(
    address: Address, plan: Plan, project_directory: Path | None, job: Job
) -> tuple[str, list[str]]:
    """Test the AirSim server at `address`, and return its description and the capture's limitations.

    Raise `StudioError` if the test fails. The setup is read from the project in `project_directory`, which
    is not changed. Without a project, it is that of a new project.
    """
    simulator_info = inspect_airsim(address, plan.rig, job)
    simulator_info.require_valid_settings()
    with (
        TemporaryDirectory(prefix="simd3-doctor-") as directory,
        Project(directory, create=True) as trial_project,
    ):
        if project_directory:
            with Project(project_directory) as project:
                save_setup(trial_project, load_setup(project))
                save_found_sites(trial_project, load_found_sites(project))
        setup, _ = load_or_infer_setup(trial_project, simulator_info)
        if warnings := simulator_info.get_warnings(setup):
            raise StudioError(f"AirSim at {address} answers, but {'; '.join(warnings)}.")
        spec = configure_airsim(trial_project, simulator_info, plan.rig, job, _RETRY_TIMEOUT_S)
        trial_plan = (
            load_plan().replace(rig=plan.rig, keep="all")
            if setup.uses_studio_actors
            else _build_trial_plan(plan.rig, spec.capabilities)
        )
        report = capture_campaign(
            trial_project, trial_plan, images=1, simulator=replace(spec, notes=()), job=job
        )
    job.raise_if_stopping()
    missing_classes = [
        name
        for name in ("drone", "bird")
        if all(model.actor_class != name for model in spec.capabilities.models)
    ]
    site_count = len(spec.capabilities.sites)
    actors = (
        f"the studio's actors, with {site_count} site{'s' * (site_count > 1)} available"
        if setup.uses_studio_actors
        else ", ".join(role.name for role in setup.roles)
    )
    return (
        f"{simulator_info.dialect.title} at {address}, with the rig's {plan.rig.cameras} cameras; "
        f"captured {actors}",
        [*(f"No {name} has a role, so no image will show one." for name in missing_classes), *report.notes],
    )


def _build_trial_plan(rig: RigPlan, offer: SimulatorCapabilities) -> Plan:
    """Return a plan with `rig` and one actor for each drone and bird model of `offer`.

    A capture of this plan calibrates the roles of those models. Each class has at most
    `_MAX_ACTORS_PER_CLASS` actors.
    """
    plan = load_plan()
    drone_count = min(len(offer.get_models("drone")), _MAX_ACTORS_PER_CLASS)
    bird_count = min(len(offer.get_models("bird")), _MAX_ACTORS_PER_CLASS)
    return plan.replace(
        rig=rig,
        keep="all",
        drones=plan.drones.replace(count=drone_count),
        birds=plan.birds.replace(count=bird_count),
    )
