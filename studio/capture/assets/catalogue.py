"""The built-in simulator's catalogue of drones, birds, payloads and sites, bundled and custom."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from studio.capture.assets.capabilities import ActorModel, SimulatorCapabilities
from studio.capture.assets.entries import BackdropImages, BirdModel, DroneModel, ModelFile
from studio.capture.frozen_model import hash_values
from studio.capture.scene.free_flight import FlightStyle
from studio.capture.scene.scenario import Site
from studio.capture.toml_config import TomlTable, parse_toml, read_toml_text, validate_model
from studio.dataset.fingerprints import compute_legacy_file_fingerprint
from studio.errors import StudioError
from studio.resource_files import read_resource_text

ENVIRONMENTS = (
    "CityPark",
    "CityCreator",
    "Downtown",
    "DynamicCity",
    "RuralAustralia",
    "Bridge",
    "WildWestTown",
)
PAYLOADS = ("box", "bag", "gun", "sprayer")
DEFAULT_DISTRACTORS = ("aeroplane", "hot-air-balloon", "kite", "toy-balloon")
STATIC_DISTRACTORS = (
    "street-lamp",
    "floodlight",
    "sign",
    "lettering",
    "mast",
    "cctv-camera",
    "wire-loop",
    "insulator",
    "conifer-top",
    "tuft",
    "branch",
)
GROUND_DISTRACTORS = ("person", "animal", "car")
DISTRACTORS = (
    *DEFAULT_DISTRACTORS,
    *("litter", *GROUND_DISTRACTORS, "helicopter"),
    *STATIC_DISTRACTORS,
    "insect",
)
_DISTRACTOR_STYLES: dict[str, FlightStyle] = {
    **dict.fromkeys(("aeroplane", "helicopter", *GROUND_DISTRACTORS), "cruise"),
    **dict.fromkeys(STATIC_DISTRACTORS, "sway"),
    "insect": "insect",
}
ANY_PAYLOAD = "any"
CATALOGUE_DIRECTORY = "catalogue"

_ENTRY_CLASSES: dict[str, type[TomlTable]] = {
    "drones": DroneModel,
    "birds": BirdModel,
    "payloads": ModelFile,
    "backdrops": BackdropImages,
}


@dataclass(frozen=True)
class Catalogue:
    drones: dict[str, DroneModel | ModelFile]
    birds: dict[str, BirdModel]
    payloads: dict[str, ModelFile]
    backdrops: dict[str, BackdropImages]

    def get_reserved_names(self) -> set[str]:
        """Return every asset name in use, case-folded."""
        names = (
            *ENVIRONMENTS,
            *PAYLOADS,
            *DISTRACTORS,
            ANY_PAYLOAD,
            *self.drones,
            *self.birds,
            *self.payloads,
            *self.backdrops,
        )
        return {name.casefold() for name in names}

    def relative_to(self, directory: Path) -> "Catalogue":
        """Return a copy of the catalogue whose file paths are relative to `directory`.

        A cluster worker resolves these paths in its own copy of `directory`.
        """
        return Catalogue(
            **{
                kind: {
                    name: _make_paths_relative(entry, directory)
                    for name, entry in getattr(self, kind).items()
                }
                for kind in _ENTRY_CLASSES
            }
        )

    def build_capabilities(self) -> SimulatorCapabilities:
        payloads = dict.fromkeys(PAYLOADS, "") | {
            name: _hash_entry(entry) for name, entry in self.payloads.items()
        }
        drones = (
            ActorModel(
                name=name,
                actor_class="drone",
                payloads=tuple(payloads) if ANY_PAYLOAD in entry.payloads else entry.payloads,
                content_hash=_hash_entry(entry),
                by_name_only=_is_by_name_only(entry),
                size_m=entry.size_m,
            )
            for name, entry in self.drones.items()
        )
        birds = (
            ActorModel(
                name=name,
                actor_class="bird",
                content_hash=_hash_entry(bird),
                by_name_only=bird.by_name_only,
                size_m=bird.size_m,
                flap_hz=bird.flap_hz,
                glide_fraction=bird.glide_share,
            )
            for name, bird in self.birds.items()
        )
        distractors = (
            ActorModel(
                name=name,
                actor_class="distractor",
                by_name_only=name not in DEFAULT_DISTRACTORS,
                distractor_style=_DISTRACTOR_STYLES.get(name, "drift"),
                is_grounded=name in GROUND_DISTRACTORS,
            )
            for name in DISTRACTORS
        )
        sites = [Site(environment=name) for name in ENVIRONMENTS]
        sites += [
            Site(environment=name, photographs=_hash_entry(entry)) for name, entry in self.backdrops.items()
        ]
        return SimulatorCapabilities(
            sites=sites,
            models=(*drones, *birds, *distractors),
            payloads=payloads,
            supports_flocks=True,
            supports_perches=True,
            by_name_only_sites=[name for name, entry in self.backdrops.items() if entry.by_name_only],
        )


@cache
def load_bundled_catalogue() -> Catalogue:
    drones, birds = (
        _parse_entries(kind, read_resource_text("catalogues", f"{kind}.toml"), Path(f"{kind}.toml"))
        for kind in ("drones", "birds")
    )
    return Catalogue(drones, birds, {}, {})


@cache
def get_builtin_capabilities() -> SimulatorCapabilities:
    return load_bundled_catalogue().build_capabilities()


def get_catalogue_path(project_directory: Path, kind: str) -> Path:
    return project_directory / CATALOGUE_DIRECTORY / f"{kind}.toml"


def load_catalogue(project_directory: Path) -> Catalogue:
    """Return the bundled catalogue merged with the custom entries in `project_directory`.

    Custom entries follow the bundled entries, and override those of the same name.
    """
    paths = {kind: get_catalogue_path(project_directory, kind) for kind in _ENTRY_CLASSES}
    catalogue = Catalogue(
        **{
            kind: _merge_entries(
                getattr(load_bundled_catalogue(), kind),
                _parse_entries(kind, read_toml_text(path), path) if path.exists() else {},
            )
            for kind, path in paths.items()
        }
    )
    payload_names = (*PAYLOADS, *catalogue.payloads, ANY_PAYLOAD)
    for name, drone in catalogue.drones.items():
        for payload in set(drone.payloads).difference(payload_names):
            raise StudioError(
                f"{paths['drones']}: {name}'s payload '{payload}' is not one of: {', '.join(payload_names)}."
            )
    return catalogue


def _is_by_name_only(entry: TomlTable) -> bool:
    return isinstance(entry, DroneModel | BirdModel) and entry.by_name_only


def _merge_entries(bundled: dict[str, Any], custom: dict[str, Any]) -> dict[str, Any]:
    """Return `bundled` updated with `custom`, in the order in which plans cycle through models.

    A custom entry takes the position of the bundled entry that it overrides, unless that entry is
    `by_name_only`. All other custom entries are appended.
    """
    retained_entries = {
        name: entry for name, entry in bundled.items() if not (name in custom and _is_by_name_only(entry))
    }
    return retained_entries | custom


def _parse_entries(kind: str, text: str, path: Path) -> dict[str, Any]:
    entries = {}
    for name, values in parse_toml(text, path).items():
        is_mesh = kind == "drones" and isinstance(values, dict) and "file" in values
        entry = validate_model(ModelFile if is_mesh else _ENTRY_CLASSES[kind], values, path, name)
        if isinstance(entry, ModelFile):
            entry = entry.replace(file=path.parent / entry.file)
        elif isinstance(entry, BackdropImages):
            entry = entry.replace(files=[path.parent / asset_path for asset_path in entry.files])
        for missing_path in (
            asset_path for asset_path in _get_entry_paths(entry) if not asset_path.is_file()
        ):
            raise StudioError(
                f"{path}: {name} needs {missing_path}, which is missing. Restore it, or delete the entry."
            )
        entries[name] = entry
    return entries


def _get_entry_paths(entry: TomlTable) -> tuple[Path, ...]:
    if isinstance(entry, BackdropImages):
        return entry.files
    return (entry.file,) if isinstance(entry, ModelFile) else ()


def _make_paths_relative(entry: Any, directory: Path) -> Any:
    absolute_paths = [Path(os.path.normpath(path)) for path in _get_entry_paths(entry)]
    for outside_path in (path for path in absolute_paths if not path.is_relative_to(directory)):
        raise StudioError(
            f"{outside_path} is outside {directory}, so it cannot be sent to a cluster. "
            "Add it with `simd3 add`."
        )
    relative_paths = [path.relative_to(directory) for path in absolute_paths]
    if not relative_paths:
        return entry
    return (
        entry.replace(file=relative_paths[0])
        if isinstance(entry, ModelFile)
        else entry.replace(files=relative_paths)
    )


def _hash_entry(entry: TomlTable) -> str:
    return hash_values(
        entry.model_dump(exclude={"file", "files"}),
        *map(compute_legacy_file_fingerprint, _get_entry_paths(entry)),
    )
