"""The sites, actor models and features that a simulator supports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict, TypeVar, get_args

import numpy as np
from pydantic import Field

from studio.capture.frozen_model import FrozenModel
from studio.capture.scene.actors import Actor, ActorClass, ActorKind
from studio.capture.scene.free_flight import FlightStyle
from studio.capture.scene.paths import PathKind
from studio.capture.scene.scenario import Site
from studio.errors import StudioError

T = TypeVar("T")


class ActorModelFields(TypedDict):
    """The fields of an `Actor` that its model determines."""

    model: str
    actor_class: ActorClass
    payload: str | None


class ActorModel(FrozenModel):
    """A drone, bird or distractor model. If `payloads` is not empty, an actor always carries one of them.

    `content_hash` changes with the geometry. `required_objects` names exclusive resources, such as an actor
    placed in a level. A `by_name_only` model is used only by plans that list it.
    """

    name: str
    actor_class: ActorClass
    payloads: tuple[str, ...] = ()
    # The campaign key hashes the serialized names and their order.
    required_objects: tuple[str, ...] = Field(default=(), serialization_alias="needs")
    content_hash: str = Field(default="", serialization_alias="edition")
    by_name_only: bool = Field(default=False, exclude=True)  # not part of the campaign key
    size_m: float = Field(default=1, exclude=True)
    distractor_style: FlightStyle = Field(default="drift", exclude=True)
    is_grounded: bool = Field(default=False, exclude=True)  # rendered on the ground, at any path altitude
    flap_hz: float = Field(default=0, exclude=True)
    glide_fraction: float = Field(default=0, exclude=True)

    @property
    def flight_style(self) -> FlightStyle:
        if self.actor_class == "distractor":
            return self.distractor_style
        return "bird" if self.actor_class == "bird" else "multirotor"

    def sample_actor_fields(self, rng: np.random.Generator, payloads: Sequence[str] = ()) -> ActorModelFields:
        """Return the `Actor` fields for this model, with a random payload if the model carries payloads.

        A non-empty `payloads` replaces `self.payloads` as the choices.
        """
        choices = (payloads or self.payloads) if self.payloads else (None,)
        payload = choices[int(rng.random() * len(choices))]
        return {"model": self.name, "actor_class": self.actor_class, "payload": payload}


class SimulatorCapabilities(FrozenModel):
    """The sites, actor models and features that a simulator supports.

    `payloads` maps the name of each payload that any payload-carrying drone accepts to its content hash.
    `site_aliases` maps further accepted names to site names. With `varies_heading`, the seed of an AirSim
    site selects the rig's heading.
    """

    sites: tuple[Site, ...]
    models: tuple[ActorModel, ...]
    payloads: dict[str, str] = Field(default_factory=dict)
    supports_flocks: bool = Field(default=False, serialization_alias="flocks")
    supports_perches: bool = Field(default=False, serialization_alias="perches")
    site_aliases: dict[str, str] = Field(default_factory=dict, exclude=True)
    varies_heading: bool = Field(default=False, exclude=True)
    by_name_only_sites: tuple[str, ...] = Field(default=(), exclude=True)

    def get_sites(self, names: Sequence[str] = ()) -> list[Site]:
        """Return the sites called `names`, or all except `by_name_only_sites` if `names` is empty.

        Raise `StudioError` for an unknown name.
        """
        if not names:
            return [site for site in self.sites if site.environment not in self.by_name_only_sites]
        aliases = {alias.casefold(): name for alias, name in self.site_aliases.items()}
        names = [aliases.get(name.casefold(), name) for name in names]
        return _select_by_name(names, {site.environment: site for site in self.sites}, "environment")

    def apply_site_seed(self, site: Site, seed: int) -> Site:
        if self.varies_heading and site.spot:
            site = site.replace(spot=site.spot.replace(heading_deg=seed % 3600 / 10))
        return site.replace(seed=seed)

    def get_models(self, actor_class: ActorClass, names: Sequence[str] = ()) -> list[ActorModel]:
        return _select_by_name(
            names,
            {model.name: model for model in self.models if model.actor_class == actor_class},
            actor_class,
        )

    def get_payloads(self, names: Sequence[str]) -> list[str]:
        """Return each of `names` as spelled in `payloads`. Raise `StudioError` for an unknown name."""
        return _select_by_name(names, {name: name for name in self.payloads}, "payload") if names else []

    def get_path_kinds(self, kind: ActorKind) -> list[PathKind]:
        unsupported_kinds = [] if kind == "bird" and self.supports_perches else ["perch", "rest"]
        if kind == "flock":
            unsupported_kinds.append("hover")
        return [path_kind for path_kind in get_args(PathKind) if path_kind not in unsupported_kinds]

    def get_available_models(
        self, actor_class: ActorClass, active_actors: Iterable[Actor]
    ) -> list[ActorModel]:
        """Return the models of `actor_class` whose `required_objects` no actor in `active_actors` uses."""
        active_models = {actor.model for actor in active_actors}
        used_objects = {
            name for model in self.models if model.name in active_models for name in model.required_objects
        }
        return [
            model for model in self.get_models(actor_class) if used_objects.isdisjoint(model.required_objects)
        ]

    def remove_conflicting_actors(self, actors: Iterable[Actor]) -> tuple[Actor, ...]:
        """Return `actors`, omitting each whose model needs `required_objects` that an earlier actor uses."""
        accepted_actors: list[Actor] = []
        for actor in actors:
            if any(
                model.name == actor.model
                for model in self.get_available_models(actor.actor_class, accepted_actors)
            ):
                accepted_actors.append(actor)
        return tuple(accepted_actors)


def _select_by_name(names: Sequence[str], items: Mapping[str, T], kind: str) -> list[T]:
    by_folded_name = {name.casefold(): item for name, item in items.items()}
    for name in names:
        if name.casefold() not in by_folded_name:
            raise StudioError(f"the {kind} '{name}' is unknown. Choose from: {', '.join(items) or 'none'}.")
    return [by_folded_name[name.casefold()] for name in names] or list(items.values())
