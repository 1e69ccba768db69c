"""A project's AirSim configuration: the roles of assets and actors, and the rig's sites."""

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from studio.capture.assets.capabilities import ActorModel, SimulatorCapabilities
from studio.capture.frozen_model import FrozenModel
from studio.capture.scene.scenario import RigPlacement, Site
from studio.dataset.database.project import Project
from studio.errors import StudioError

SPAWNED_PREFIX = "sd3_"
MAX_SETUP_BYTES = 1_000_000

ActorSource = Literal["studio", "level"]
RoleKind = Literal["drone", "bird", "birds", "payload"]

_KEYWORDS_BY_KIND: dict[RoleKind, set[str]] = {
    "drone": {"drone", "uav", "quadrotor", "quadcopter", "hexacopter", "octocopter", "multirotor", "mavic"},
    "bird": {"bird", "crow", "gull", "seagull", "pigeon", "eagle", "hawk", "sparrow", "raven", "buzzard"},
}
# A name denotes a target only if all its other words are these, unlike "BirdBath" or "DronePad".
_IGNORED_WORDS = {"sm", "sk", "bp", "mesh", "actor", "placed", "dji", "quad", "hexa", "octo", "flying"}


class Role(FrozenModel):
    """The assignment of a `kind` to an asset to spawn or, if `placed`, to an actor in the level.

    Kind `birds` is one actor that shows several birds, each of which gets its own box. Kind `payload` is
    attached `drop_m` below a drone. The field `payload` names the payload type, either of a `payload` role or
    of a drone whose mesh includes a payload. `blueprint` marks an asset that cannot be spawned;
    `AirSimSetup.require_spawnable` rejects it.
    """

    name: str = Field(min_length=1)
    kind: RoleKind
    placed: bool = False
    blueprint: bool = False
    payload: str | None = None
    scale: float = Field(default=1, gt=0, le=1000)
    drop_m: float = Field(default=0.3, ge=0, le=50)

    @property
    def vertical_offset_m(self) -> float:
        return self.drop_m if self.kind == "payload" else 0


class AirSimSetup(FrozenModel):
    """The source of a project's `actors`, the `roles` of a level's own actors, and the rig's `sites`.

    If `actors` is None, the level's are used if any drone or bird has a role, and otherwise the studio's.
    """

    actors: ActorSource | None = Field(default=None, exclude_if=lambda actors: actors is None)
    roles: tuple[Role, ...] = ()
    # With any constraint, pydantic also checks that a name is valid Unicode.
    sites: dict[Annotated[str, Field(max_length=200)], RigPlacement] = Field(
        default_factory=lambda: {"AirSim": RigPlacement()}
    )

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if not self.sites:
            raise ValueError("there must be at least one site")
        if len({role.name.casefold() for role in self.roles}) < len(self.roles):
            raise ValueError("each asset or actor can have only one role")
        if len({bool(placement.level) for placement in self.sites.values()}) > 1:
            raise ValueError("name the level of every site, or of none")
        if not all(name.strip() for name in self.sites):
            raise ValueError("each site needs a name")
        return self

    @property
    def uses_studio_actors(self) -> bool:
        return self.actors == "studio" if self.actors else not self.get_model_roles()

    def require_spawnable(self) -> None:
        """Raise `StudioError` if any role would spawn a blueprint asset.

        This is not a pydantic validator, because a stored setup with such a role must load so that the user
        can correct it.
        """
        for role in self.roles:
            if role.blueprint and not role.placed:
                raise StudioError(describe_blueprint_error(role.name))

    def get_model_roles(self) -> dict[str, tuple[Role, ...]]:
        """Return a mapping from model name to roles: a drone or bird role, then an optional payload role."""
        model_roles: dict[str, tuple[Role, ...]] = {}
        for role in self.roles:
            if role.kind != "payload":
                model_roles[role.name] = (role,)
            if role.kind == "drone" and not role.payload:
                model_roles |= {
                    f"{role.name} with {payload_role.name}": (role, payload_role)
                    for payload_role in self.roles
                    if payload_role.kind == "payload"
                }
        return model_roles

    def build_capabilities(self) -> SimulatorCapabilities:
        models = (
            ActorModel(
                name=name,
                actor_class="drone" if roles[0].kind == "drone" else "bird",
                payloads=[roles[-1].payload or roles[-1].name] if roles[-1].payload or roles[1:] else [],
                required_objects=tuple(role.name for role in roles if role.placed),
            )
            for name, roles in self.get_model_roles().items()
        )
        return SimulatorCapabilities(sites=self.build_sites(), models=tuple(models))

    def build_sites(self) -> tuple[Site, ...]:
        return tuple(Site(environment=name, spot=placement) for name, placement in self.sites.items())


class FoundSites(FrozenModel):
    """The `sites` that were last found automatically, in the level whose actor names hash to `level_hash`."""

    level_hash: str = ""
    sites: dict[str, RigPlacement] = Field(default_factory=lambda: AirSimSetup().sites)


def read_setup(path: Path) -> AirSimSetup:
    if path.stat().st_size > MAX_SETUP_BYTES:
        raise StudioError(f"{path} is too large for a setup: the limit is {MAX_SETUP_BYTES:,} bytes.")
    try:
        return validate_setup(json.loads(path.read_bytes()), path)
    except (ValueError, RecursionError) as error:
        raise StudioError(f"{path} is not valid JSON: {error}.") from None


def validate_setup(values: object, source: object) -> AirSimSetup:
    try:
        return AirSimSetup.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        raise StudioError(
            f"{source}: {key}{': ' * bool(key)}{first_error['msg'].removeprefix('Value error, ')}."
        ) from None


def load_setup(project: Project) -> AirSimSetup:
    return AirSimSetup.model_validate_json(project.get_setting("airsim") or "{}")


def save_setup(project: Project, setup: AirSimSetup) -> None:
    project.set_setting("airsim", setup.model_dump_json())


def load_found_sites(project: Project) -> FoundSites:
    return FoundSites.model_validate_json(project.get_setting("airsim found sites") or "{}")


def save_found_sites(project: Project, found_sites: FoundSites) -> None:
    project.set_setting("airsim found sites", found_sites.model_dump_json())


def get_short_level_name(level: str) -> str:
    """Return `level` without directory and suffix: `Downtown` for `/Game/Maps/Downtown.umap`."""
    return PurePosixPath(level).stem


def is_same_level(first: str, second: str) -> bool:
    """Return whether `first` and `second` name the same level, ignoring letter case.

    A name without a directory matches any level path that ends in that name.
    """
    if "/" not in first or "/" not in second:
        first, second = get_short_level_name(first), get_short_level_name(second)
    return first.casefold() == second.casefold()


def describe_blueprint_error(asset: str) -> str:
    return (
        f"'{asset}' is a blueprint, and spawning a blueprint crashes a packaged level.\n"
        "Place it in the level with Movable mobility, and give the placed actor its role."
    )


def is_blueprint_name(name: str) -> bool:
    return "bp" in _split_words(name)


def infer_role_kind(name: str) -> RoleKind | None:
    words = {word for word in _split_words(name) if len(word) > 1} - _IGNORED_WORDS
    return next((kind for kind, keywords in _KEYWORDS_BY_KIND.items() if words and words <= keywords), None)


def infer_roles(assets: Iterable[str], actors: Iterable[str], can_spawn: bool) -> tuple[Role, ...]:
    """Return a `Role` for each name in `actors` or `assets` that denotes only a drone or only a bird.

    An asset is skipped if it is a blueprint, which cannot be spawned, or if a placed actor has the same kind.
    If `can_spawn` is False, assets are used only when no placed actor has a role.
    """
    placed_roles = [
        Role(name=name, kind=kind, placed=True) for name in sorted(actors) if (kind := infer_role_kind(name))
    ]
    if placed_roles and not can_spawn:
        return tuple(placed_roles)
    placed_kinds = {role.kind for role in placed_roles}
    spawned_roles = (
        Role(name=name, kind=kind)
        for name in sorted(set(assets))
        if (kind := infer_role_kind(name)) and kind not in placed_kinds and not is_blueprint_name(name)
    )
    return (*placed_roles, *spawned_roles)


def _split_words(name: str) -> list[str]:
    name = re.sub(r"_UAID_\w+", "", name)  # the suffix that Unreal 5 gives placed actors
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
