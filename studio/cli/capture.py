"""The commands that capture images and configure simulators."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from studio.cli.options import AsJson, PlanName, ProjectDirectory, Seed
from studio.cli.output import open_terminal_job, print_result


def capture_images(
    project_directory: ProjectDirectory,
    plan: PlanName = "default",
    images: Annotated[
        int | None, typer.Option(metavar="N", help="The campaign's total image count. [default: the plan's]")
    ] = None,
    seed: Seed = 0,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Rendering processes. [default: one per core]")
    ] = None,
    simulator: Annotated[
        list[str] | None,
        typer.Option(
            metavar="builtin|airsim://HOST:PORT",
            help="The simulator. Repeat it for several AirSim instances. [default: builtin]",
        ),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Render on this Ray cluster: HOST:PORT, ray://HOST:PORT or auto."
        ),
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Only estimate the time and disk space.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Capture a plan, or resume or extend its campaign."""
    from studio.capture.campaigns.campaign import capture_campaign, estimate_campaign
    from studio.capture.plans.plan_file import load_plan
    from studio.dataset.database.project import Project

    loaded_plan, simulators = load_plan(plan, project_directory), simulator or "builtin"
    with Project(project_directory, create=True) as project, open_terminal_job() as job:
        if estimate:
            campaign_estimate = estimate_campaign(
                project, loaded_plan, images, seed, workers, simulators, job, ray=ray
            )
            print_result(as_json, campaign_estimate.to_dict(), campaign_estimate.summary)
            return
        report = capture_campaign(project, loaded_plan, images, seed, workers, simulators, job, ray=ray)
    job.raise_if_stopping(report.summary)
    print_result(as_json, report.to_dict(), report.summary)


def add_asset(
    project_directory: ProjectDirectory,
    kind: Annotated[
        Literal["drone", "payload", "backdrop"], typer.Argument(metavar="drone|payload|backdrop")
    ],
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILES...", help="One glTF, COLLADA, OBJ or STL model, or photographs or videos."
        ),
    ],
    name: Annotated[
        str, typer.Option(metavar="TEXT", help="Its name in plans. [default: the file name]")
    ] = "",
    size: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="A model's longest side. [default: 0.6; 0.25 for a payload]"),
    ] = None,
    up: Annotated[
        Literal["x", "y", "z"] | None, typer.Option(help="A model's upward axis. [default: detected]")
    ] = None,
    carries: Annotated[bool, typer.Option("--carries", help="The drone carries payloads.")] = False,
    panorama: Annotated[
        bool | None,
        typer.Option("--panorama/--flat", help="Whether photographs are 360°. [default: by aspect ratio]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add a custom airframe, payload or site to the built-in simulator."""
    from studio.capture.custom_assets import add_backdrop, add_model
    from studio.dataset.database.project import Project

    if kind != "backdrop" and len(paths) > 1:
        raise typer.BadParameter(f"a {kind} is one file")
    with Project(project_directory, create=True) as project, open_terminal_job() as job:
        if kind == "backdrop":
            asset_name = add_backdrop(project, paths, name, panorama, job)
        else:
            asset_name = add_model(project, kind, paths[0], name, size, up, carries, job)
    print_result(
        as_json,
        {"name": asset_name},
        f"Added the {kind} '{asset_name}'. Plans and the Capture tab now offer it.",
    )


def print_airsim_settings(
    dialect: Annotated[str, typer.Argument(metavar="DIALECT", help="airsim, colosseum, cosys3 or cosys4.")],
    plan: PlanName = "default",
) -> None:
    """Print a settings.json that configures a simulator with a plan's rig."""
    from studio.capture.airsim.dialects import get_dialect
    from studio.capture.airsim.settings import format_settings
    from studio.capture.plans.plan_file import load_plan

    print(format_settings(get_dialect(dialect), load_plan(plan).rig), end="")


def manage_airsim_setup(
    project_directory: ProjectDirectory,
    setup_path: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A setup to store, as JSON.")
    ] = None,
    actors: Annotated[
        Literal["auto", "studio", "level"] | None,
        typer.Option(help="Whose drones and birds to capture. auto: the level's, if any has a role."),
    ] = None,
    find_sites_at: Annotated[
        str | None,
        typer.Option(
            "--find-sites", metavar="airsim://HOST:PORT", help="Find open sites in this simulator's level."
        ),
    ] = None,
    plan: PlanName = "default",
) -> None:
    """Print or change a project's AirSim actors and sites."""
    from studio.capture.airsim.address import Address
    from studio.capture.airsim.connection import find_sites, inspect_airsim
    from studio.capture.airsim.setup import load_setup, read_setup, save_setup
    from studio.capture.plans.plan_file import load_plan
    from studio.dataset.database.project import Project

    new_setup = read_setup(setup_path) if setup_path else None
    if new_setup:
        new_setup.require_spawnable()
    address = None if find_sites_at is None else Address.parse(find_sites_at)
    with Project(project_directory, create=bool(new_setup or actors or address)) as project:
        if actors:
            new_setup = (new_setup or load_setup(project)).replace(
                actors=None if actors == "auto" else actors
            )
        if new_setup:
            save_setup(project, new_setup)
        if address:
            rig = load_plan(plan, project_directory).rig
            with open_terminal_job() as job:
                simulator_info = inspect_airsim(address, rig, job)
                simulator_info.require_valid_settings()
                find_sites(project, simulator_info, rig, job)
        print_result(True, load_setup(project).model_dump(mode="json"), "")
