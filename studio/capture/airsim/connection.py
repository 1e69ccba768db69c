"""Inspection of a running AirSim simulator, and construction of its `SimulatorSpec`.

RPC calls run in a child process, so that a blocked call cannot delay stopping the job.
"""

import re
from dataclasses import dataclass
from itertools import cycle

from studio.capture.airsim.address import SCHEME, Address
from studio.capture.airsim.dialects import Dialect
from studio.capture.airsim.settings import build_settings_error
from studio.capture.airsim.setup import (
    AirSimSetup,
    FoundSites,
    Role,
    infer_roles,
    load_found_sites,
    load_setup,
    save_found_sites,
    save_setup,
)
from studio.capture.assets.catalogue import ENVIRONMENTS, Catalogue, load_catalogue
from studio.capture.frozen_model import hash_values
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.scene.rig import CameraArray
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.jobs import Job
from studio.processes import ProcessGroup, WorkerResult

CALL_TIMEOUT_S = 30  # twelve full-size images can take a real simulator six seconds
RETRY_TIMEOUT_S = 60
BLANK_MASK_WARNING = "the mask is blank; the level may lack AirSim's content or a custom depth stencil"
_PLUGIN_DRONE = Role(name="Quadrotor1", kind="drone")  # every level has this asset


@dataclass(frozen=True)
class SimulatorInfo:
    """The dialect, spawnable `assets` and placed `actors` of a running simulator.

    `problems` lists settings errors that prevent a capture. `warnings` lists findings that may not prevent
    one.
    """

    address: Address
    dialect: Dialect
    assets: list[str]
    actors: list[str]
    problems: list[str]
    warnings: list[str]

    @property
    def level_hash(self) -> str:
        """Return a hash that identifies the running level, which no call names.

        Numbers are removed from the actor names, because those of spawned actors differ between runs.
        """
        return hash_values(sorted({re.sub(r"\d+", "", name) for name in self.actors}))

    def get_warnings(self, setup: AirSimSetup) -> list[str]:
        """Return the `warnings` that concern a capture with `setup`."""
        return [
            text for text in self.warnings if not (setup.uses_studio_actors and text == BLANK_MASK_WARNING)
        ]

    def require_valid_settings(self) -> None:
        if self.problems:
            raise build_settings_error(self.address, self.problems)


def inspect_airsim(
    address: Address, rig: CameraArray, job: Job, timeout_s: int = CALL_TIMEOUT_S
) -> SimulatorInfo:
    job.report_progress(f"Connecting to AirSim at {address}")
    with ProcessGroup("AirSim") as process_group:
        process_group.start("studio.capture.airsim.inspection:inspect_simulator", address, rig, timeout_s)
        return process_group.wait_for_message(WorkerResult, job).result


def connect_airsim(project: Project, address: Address, rig: CameraArray, job: Job) -> SimulatorSpec:
    simulator_info = inspect_airsim(address, rig, job)
    simulator_info.require_valid_settings()
    return configure_airsim(project, simulator_info, rig, job)


def configure_airsim(
    project: Project,
    simulator_info: SimulatorInfo,
    rig: CameraArray,
    job: Job,
    retry_timeout_s: float = RETRY_TIMEOUT_S,
) -> SimulatorSpec:
    """Return the spec for the setup of `project`, after storing any roles and sites that it lacks."""
    setup, notes = load_or_infer_setup(project, simulator_info)
    if not setup.uses_studio_actors:
        return build_airsim_spec(simulator_info.address, setup, notes, retry_timeout_s)
    if _needs_site_search(project, simulator_info):
        setup = find_sites(project, simulator_info, rig, job)
        site_count = f"{len(setup.sites)} open site{'s' * (len(setup.sites) > 1)}"
        notes += (f"The studio draws its own actors into this level, at {site_count} that it has found.",)
    own_roles = *setup.roles, *infer_roles([], simulator_info.actors, can_spawn=False)
    return build_scenery_spec(
        simulator_info.address,
        setup,
        load_catalogue(project.directory),
        hidden_actors=tuple(sorted({role.name for role in own_roles if role.placed})),
        varies_heading=setup.sites == load_found_sites(project).sites,
        notes=notes,
        retry_timeout_s=retry_timeout_s,
    )


def load_or_infer_setup(
    project: Project, simulator_info: SimulatorInfo
) -> tuple[AirSimSetup, tuple[str, ...]]:
    """Return the AirSim setup stored in `project`, and notes for the user about inferred roles.

    If the stored setup has no roles and does not select the studio's actors, infer roles from the asset and
    actor names in `simulator_info` and save them. The notes are empty if no role was inferred.
    """
    setup = load_setup(project)
    if setup.roles or setup.actors == "studio":
        return setup, ()
    roles = infer_roles(simulator_info.assets, simulator_info.actors, not simulator_info.dialect.is_cosys)
    has_plugin_drone = _PLUGIN_DRONE in roles
    if not roles or (has_plugin_drone and len(roles) == 1 and setup.actors is None):
        return setup, ()
    save_setup(project, setup := setup.replace(roles=roles))
    role_list = ", ".join(f"{role.name} as a {role.kind}" for role in roles)
    notes = [f"Based on their names, the project now uses {role_list}."]
    if has_plugin_drone:
        notes.append("The plugin's Quadrotor1 mesh has no propellers. Place a complete drone in the level.")
    return setup, tuple(notes)


def _needs_site_search(project: Project, simulator_info: SimulatorInfo) -> bool:
    """Return whether `project` has no sites, or only those that were found in another level."""
    sites, found_sites = load_setup(project).sites, load_found_sites(project)
    return sites == AirSimSetup().sites or (
        sites == found_sites.sites and found_sites.level_hash != simulator_info.level_hash
    )


def find_sites(project: Project, simulator_info: SimulatorInfo, rig: CameraArray, job: Job) -> AirSimSetup:
    """Search the level for sites, store them in `project`, and return its new setup.

    Sites that the user has entered are kept, and each level that they name is searched.
    """
    setup = load_setup(project)
    are_sites_automatic = setup.sites in (AirSimSetup().sites, load_found_sites(project).sites)
    kept_sites = {} if are_sites_automatic else setup.sites
    levels = sorted({placement.level for placement in setup.sites.values()})
    job.report_progress("Finding open sites in the level")
    with ProcessGroup("AirSim") as process_group:
        process_group.start(
            "studio.capture.airsim.site_search:search_levels",
            *(simulator_info.address, rig, levels, RETRY_TIMEOUT_S, CALL_TIMEOUT_S),
        )
        sites = process_group.wait_for_message(WorkerResult, job).result
    save_found_sites(project, FoundSites(level_hash=simulator_info.level_hash, sites=sites))
    new_sites = {name: placement for name, placement in sites.items() if name not in kept_sites}
    save_setup(project, setup := setup.replace(sites=kept_sites | new_sites))
    return setup


def build_scenery_spec(
    address: Address,
    setup: AirSimSetup,
    catalogue: Catalogue,
    *,
    hidden_actors: tuple[str, ...] = (),
    varies_heading: bool = False,
    notes: tuple[str, ...] = (),
    retry_timeout_s: float = RETRY_TIMEOUT_S,
    timeout_s: int = CALL_TIMEOUT_S,
) -> SimulatorSpec:
    """Return the `SimulatorSpec` that draws the actors of `catalogue` at the sites of `setup`.

    The names of the built-in environments stand for those sites in turn, so that the bundled plans run.
    Workers share the server unless the sites name levels, which would be loaded back and forth.
    """
    site_names = {name.casefold() for name in setup.sites}
    capabilities = catalogue.build_capabilities().replace(
        sites=setup.build_sites(),
        site_aliases={
            alias: name
            for alias, name in zip(ENVIRONMENTS, cycle(setup.sites))
            if alias.casefold() not in site_names
        },
        varies_heading=varies_heading,
    )
    is_exclusive = any(placement.level for placement in setup.sites.values())
    return SimulatorSpec(
        f"{SCHEME}-scenery",
        capabilities,
        is_exclusive,
        "studio.capture.airsim.scenery_simulator:ScenerySimulator",
        (address, catalogue, hidden_actors, not is_exclusive, retry_timeout_s, timeout_s),
        notes,
        address.host,
    )


def build_airsim_spec(
    address: Address,
    setup: AirSimSetup,
    notes: tuple[str, ...] = (),
    retry_timeout_s: float = RETRY_TIMEOUT_S,
    timeout_s: int = CALL_TIMEOUT_S,
) -> SimulatorSpec:
    """Return the `SimulatorSpec` for the simulator at `address` with the roles and sites of `setup`.

    `retry_timeout_s` limits the total retry time after a failure, and `timeout_s` limits each RPC call. Raise
    `StudioError` if `setup` has no drone or bird role, or would spawn a blueprint.
    """
    setup.require_spawnable()
    if not setup.get_model_roles():
        raise StudioError(
            f"No actor or asset in AirSim at {address} has the role of a drone or bird.\n"
            "Assign roles or select the studio's actors, in the Capture tab or with `simd3 airsim-setup`."
        )
    factory_name = "studio.capture.airsim.simulator:AirSimSimulator"
    return SimulatorSpec(
        SCHEME,
        setup.build_capabilities(),
        True,
        factory_name,
        (address, setup, retry_timeout_s, timeout_s),
        notes,
        address.host,
    )
