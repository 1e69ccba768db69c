"""Resolution of simulator names (`builtin`, `airsim://HOST:PORT`) to `SimulatorSpec` objects."""

from collections.abc import Sequence
from pathlib import Path

from studio.capture.airsim.address import SCHEME, Address
from studio.capture.airsim.connection import connect_airsim
from studio.capture.assets.catalogue import load_catalogue
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.scene.rig import CameraArray
from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.jobs import Job

SimulatorSelection = str | SimulatorSpec | Sequence[str | SimulatorSpec]  # a sequence has one kind


def build_builtin_spec(project_directory: Path) -> SimulatorSpec:
    """Return the built-in simulator's spec, including the project's custom assets."""
    catalogue = load_catalogue(project_directory)
    return SimulatorSpec(capabilities=catalogue.build_capabilities(), arguments=(catalogue,))


def resolve_simulators(
    project: Project, selection: SimulatorSelection, rig: CameraArray, job: Job
) -> list[SimulatorSpec]:
    """Return a spec for each simulator in `selection`. AirSim instances are validated against `rig`."""
    specs = [
        _resolve_simulator(project, simulator, rig, job) if isinstance(simulator, str) else simulator
        for simulator in ([selection] if isinstance(selection, str | SimulatorSpec) else selection)
    ]
    if len({spec.kind for spec in specs}) != 1:
        raise StudioError("A campaign has one kind of simulator: builtin, or one or more AirSim instances.")
    if len({spec.capabilities.sites for spec in specs}) != 1:
        raise StudioError("The AirSim instances run different levels. Start the same level in each of them.")
    return specs


def _resolve_simulator(project: Project, name: str, rig: CameraArray, job: Job) -> SimulatorSpec:
    if name == "builtin":
        return build_builtin_spec(project.directory)
    if name.partition(":")[0].lower() == SCHEME:
        return connect_airsim(project, Address.parse(name), rig, job)
    raise StudioError(f"'{name}' is not a simulator. Give builtin, or {SCHEME}://HOST:PORT.")
